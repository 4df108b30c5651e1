"""Networks that read images: a feature extractor, and then one dense layer."""

from contextlib import suppress
from copy import deepcopy
from hashlib import sha256

import torch
from torch import Tensor, nn
from torch.nn import functional

from houdini.common.backbones import DEFAULT_BACKBONE, SYNTHESIS, TIMM
from houdini.common.pixels import images_per_batch
from houdini.errors import HoudiniError, suggestion
from houdini.library.devices import mixed_precision
from houdini.library.generative.synthesis import ClassCosts
from houdini.library.modules.batch_norm import allow_batch_of_one

# The highest learning rates of a backbone, from scratch and from trained weights.
FRESH_RATE = 0.005
TUNING_RATE = 0.001

_CHANNELS = (16, 32, 64)
_LARGEST_MAP = 6  # the side below which a feature map is flattened
_FEATURES = 128
_SMALLEST_SIDE = 32  # the deep networks halve an image five times
# Tried in turn for a timm network, from its least side on. Stored runs depend on them.
_SMALLEST_TIMM_SIDES = (_SMALLEST_SIDE, 64, 128, 256)
# Each with its name in torchvision, the name of its classifier, and the width of its features.
_TORCHVISION = {
    "resnet50": ("resnet50", "fc", 2048),
    "mobilenetv2": ("mobilenet_v2", "classifier", 1280),
    "shufflenetv2": ("shufflenet_v2_x1_0", "fc", 1024),
    "densenet121": ("densenet121", "classifier", 1024),
}


class Backbone(nn.Module):
    """The named network, from `[batch, *shape]` pixels in 0 to 1 to `[batch, outputs]` scores.

    `shape` is `(channels, height, width)`. Without `pretrained`, nothing is downloaded. If it is
    `frozen`, only the last layer trains, and each image's features are computed once.
    """

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        outputs: int,
        pretrained: bool,
        frozen: bool = False,
    ) -> None:
        super().__init__()
        if name == DEFAULT_BACKBONE:
            self.features, width = _small(shape)
        elif name == SYNTHESIS:
            self.features, width = ClassCosts(shape, outputs), outputs
        elif name == "dropconnect":
            self.features, width = _dropconnect(shape)
        elif name in _TORCHVISION:
            self.features, width = _torchvision(name, shape)
        else:
            self.features, width = _timm(name.removeprefix(TIMM), shape, pretrained)
        sizes = (layer.size for layer in self.features.modules() if isinstance(layer, _Preprocess))
        self.batch_size = images_per_batch((shape[0], *next(sizes, shape[1:])))
        self.name, self.last = name, nn.Linear(width, outputs)
        self.max_lr = FRESH_RATE if frozen or name == DEFAULT_BACKBONE else TUNING_RATE
        self.features.requires_grad_(not frozen)
        self._cache: dict[bytes, Tensor] | None = {} if frozen else None

    def forward(self, pixels: Tensor) -> Tensor:
        """The scores, on the same device as the pixels, wherever the weights are."""
        scores: Tensor = self.last(self.embed(pixels)).to(pixels.device)
        return scores

    def embed(self, pixels: Tensor) -> Tensor:
        """`[batch, features]`: what the last layer reads, on the device of the weights."""
        if self._cache is None:
            return self._extract(pixels)
        keys = [sha256(image.tobytes()).digest() for image in pixels.cpu().numpy()]
        if new := [index for index, key in enumerate(keys) if key not in self._cache]:
            self.features.eval()
            for index, features in zip(new, self._extract(pixels[new]).cpu(), strict=True):
                self._cache[keys[index]] = features
        return torch.stack([self._cache[key] for key in keys]).to(self.last.weight.device)

    def _extract(self, pixels: Tensor) -> Tensor:
        # In training, the batch is the user's, and normalisation needs all of it.
        is_split = not (self.features.training or torch.compiler.is_exporting())
        if is_split and len(pixels) > self.batch_size:
            return torch.cat([self._extract(batch) for batch in pixels.split(self.batch_size)])
        device = self.last.weight.device
        # With one channel both layouts count as contiguous, and only `to` restrides.
        channels_last = pixels.to(device, memory_format=torch.channels_last, copy=True)
        with mixed_precision(device), allow_batch_of_one(self, pixels):
            features: Tensor = self.features(channels_last)
        return features.float()


class _Flatten(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).flatten(1)  # which copies nothing, with channels last


def _small(shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    """Strided convolutions, as many as the image needs.

    The last map is flattened and not pooled, so that position can be read as well as content.
    """
    channels, height, width = shape
    layers: list[nn.Module] = []
    stage = 0
    while stage == 0 or max(height, width) > _LARGEST_MAP:
        out_channels = _CHANNELS[min(stage, len(_CHANNELS) - 1)]
        layers += _block(channels, out_channels, kernel=5 if stage == 0 else 3, stride=2)
        if stage in (1, 2):
            layers += _block(out_channels, out_channels, kernel=3, stride=1)
        channels, height, width, stage = out_channels, -(-height // 2), -(-width // 2), stage + 1
    dense = nn.Linear(channels * height * width, _FEATURES)
    return nn.Sequential(*layers, _Flatten(), dense, nn.ReLU()), _FEATURES


def _block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class DropConnect(nn.Linear):
    """A dense layer that drops half of its weights, afresh for each row (Wan et al., 2013).

    The sum over a random half is drawn from the Gaussian with its mean and variance.
    """

    def forward(self, input: Tensor) -> Tensor:
        mean = super().forward(input)
        if not self.training:
            return mean
        variance = functional.linear(input.square(), self.weight.square())
        return mean + (variance + 1e-8).sqrt() * torch.randn_like(mean)


def _dropconnect(shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    side, units = 7, 150
    layers: list[nn.Module] = []
    for inputs, outputs in ((shape[0], 32), (32, 64)):
        convolution = nn.Conv2d(inputs, outputs, 5, padding=2)
        layers += [convolution, nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)]
    dense = [_Flatten(), DropConnect(64 * side * side, units), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(side), *dense), units


class _Preprocess(nn.Module):
    """Gives an image the three channels, the size and the range that a published network takes."""

    def __init__(
        self, size: tuple[int, ...], mean: tuple[float, ...], spread: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.size, self.mean, self.spread = size, mean, spread

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.shape[2:] != self.size:
            pixels = functional.interpolate(pixels, self.size, mode="bilinear", antialias=True)
        mean, spread = (pixels.new_tensor(v)[:, None, None] for v in (self.mean, self.spread))
        return (pixels - mean) / spread


def _large_enough(shape: tuple[int, ...], smallest: int = _SMALLEST_SIDE) -> tuple[int, ...]:
    return tuple(max(side, smallest) for side in shape[1:])


@torch.no_grad()
def _accepted_size(
    network: nn.Module, shape: tuple[int, ...], least: int
) -> tuple[int, ...] | None:
    """The image's size, enlarged until the network takes it. Few of timm's state their minimum."""
    trial = deepcopy(network).eval()  # some networks cache what they compute from their weights
    for size in dict.fromkeys(
        _large_enough(shape, max(side, least)) for side in _SMALLEST_TIMM_SIDES
    ):
        with suppress(RuntimeError, AssertionError, ValueError):
            trial(torch.zeros(2, 3, *size))
            return size
    return None


def _torchvision(name: str, shape: tuple[int, ...]) -> tuple[nn.Module, int]:
    from torchvision.models import get_model

    published, classifier, width = _TORCHVISION[name]
    network = get_model(published, weights=None)
    setattr(network, classifier, nn.Identity())
    return nn.Sequential(_Preprocess(_large_enough(shape), (0.5,) * 3, (0.25,) * 3), network), width


def _timm(name: str, shape: tuple[int, ...], pretrained: bool) -> tuple[nn.Module, int]:
    name, _, least = name.partition("@")
    try:
        import timm
    except ImportError:
        raise HoudiniError(
            f"The backbone {TIMM}{name} needs timm. Install Houdini's timm extra, or: "
            "pip install timm"
        ) from None
    published = timm.list_pretrained()
    if name not in published and not any(known.startswith(f"{name}.") for known in published):
        raise HoudiniError(f"timm has no pretrained '{name}'. {suggestion(name, published)}")
    try:
        network = timm.create_model(name, pretrained=pretrained, num_classes=0)
    except Exception as error:  # the hub's client has many kinds, from several packages
        raise HoudiniError(
            f"The weights of {TIMM}{name} cannot be fetched ({type(error).__name__}: {error}). "
            "Connect to the Hugging Face Hub once, or point HF_HOME at a cache that holds them."
        ) from None
    config = timm.data.resolve_model_data_config(network)  # type: ignore[attr-defined, no-untyped-call]
    is_fixed = timm.get_pretrained_cfg_value(name, "fixed_input_size")
    accepted = None if is_fixed else _accepted_size(network, shape, int(least or 0))
    size = accepted or tuple(config["input_size"][1:])
    width = getattr(network, "head_hidden_size", network.num_features)
    assert isinstance(width, int)
    return nn.Sequential(_Preprocess(size, config["mean"], config["std"]), network), width
