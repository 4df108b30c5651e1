"""The parts of reading a bag that need torch: its files, and pretrained networks."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from houdini.common.pixels import Bytes
from houdini.library.devices import resolve_device
from houdini.library.modules.backbones import Backbone


def load(path: Path) -> dict[str, NDArray[Any]]:
    """The tensors of a file, by name. No code in it is run."""
    stored: object
    if path.suffix.casefold() == ".safetensors":
        stored = load_file(path)
    else:
        try:
            stored = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:  # whose own advice is to run the file's code
            raise ValueError("it is damaged, or holds other objects than tensors") from None
    named = stored if isinstance(stored, Mapping) else {"features": stored}
    tensors = {str(k): v.detach() for k, v in named.items() if isinstance(v, torch.Tensor)}
    return {k: (v.float() if v.is_floating_point() else v).numpy() for k, v in tensors.items()}


class Pretrained:
    """Embeds images with a backbone's published weights, or with a run's copy of them."""

    def __init__(
        self, name: str, shape: tuple[int, ...], weights: Mapping[str, NDArray[Any]], device: str
    ) -> None:
        self.network = Backbone(name, shape, 1, pretrained=not weights).eval()
        if weights:
            self.network.features.load_state_dict({k: torch.tensor(v) for k, v in weights.items()})
        self.weights = {k: v.numpy() for k, v in self.network.features.state_dict().items()}
        self.network.to(resolve_device(device))

    @torch.no_grad()
    def __call__(self, pixels: Bytes) -> NDArray[Any]:
        return self.network.embed(torch.tensor(pixels) / 255).cpu().numpy()
