"""A network that was trained outside a run, as a library's entry."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from houdini.common.encoding import Encoding
from houdini.common.pixels import Bytes
from houdini.errors import HoudiniError, counted
from houdini.language import types
from houdini.language.syntax.printer import show_type
from houdini.library.custom import TRIAL_SEED, registered, trial_batch
from houdini.library.devices import seeded
from houdini.library.generative.experts import Harmoniser
from houdini.library.store.entries import EXPERTS, Architecture, Entry, Port, single_network
from houdini.library.trained import plain_weights
from houdini.library.weights import as_bytes
from houdini.runs.ports import histogram_of
from houdini.synthesis.transfer.extraction import new_origin
from houdini.tasks.tables.table import normalise_name


def import_network(
    network: nn.Module | Mapping[str, Tensor] | str | PathLike[str],
    name: str,
    reads: str | None,
    gives: str,
    levels: Sequence[str] | None,
) -> tuple[Entry, bytes]:
    """The library entry and safetensors bytes for weights of the registered primitive `name`.

    `reads` and `gives` are the meanings of its input and output, and `levels` the output's classes.
    """
    primitive, constructor = registered(name)
    with seeded(TRIAL_SEED):
        rebuilt = constructor()
    try:
        rebuilt.load_state_dict(_state(network))
    except RuntimeError as error:
        raise HoudiniError(
            f"The weights do not fit what '{name}' builds: {' '.join(str(error).split())} Register "
            "the constructor of the network that they come from."
        ) from None
    (argument,), result = primitive.parameters, primitive.result
    if isinstance(network, nn.Module) and not _agree(network, rebuilt, trial_batch(argument)):
        raise HoudiniError(
            f"With these weights, what '{name}' builds computes something else than your network "
            "does. Register the constructor of that very network."
        )
    architecture = single_network(name, argument, result)
    entry = Entry(
        architecture=architecture.model_copy(update={"registered": {name: primitive.signature}}),
        inputs={"x": _port(argument, reads, None)},
        output=_port(result, gives, levels),
        origin=new_origin(),
    )
    return entry, as_bytes(plain_weights(rebuilt.cpu()))


def harmoniser_entry(harmoniser: Harmoniser, new: Bytes, reference: Bytes) -> tuple[Entry, bytes]:
    """The library entry and weights of experts that make the `new` images like the `reference`."""
    type_ = show_type(types.Constructed("Image", tuple(new.shape[1:])))
    program = f"{EXPERTS}({len(harmoniser.experts)}, x)"
    looks = [histogram_of(images, np.arange(len(images))) for images in (new, reference)]
    entry = Entry(
        architecture=Architecture(
            program=program, result=type_, arguments=("x",), inputs={"x": type_}
        ),
        inputs={"x": Port(type=type_, look=looks[0])},
        output=Port(type=type_, meaning="harmonised images", look=looks[1]),
        origin=new_origin().model_copy(update={"training_rows": len(new)}),
    )
    return entry, as_bytes(plain_weights(harmoniser))


@torch.no_grad()
def _agree(network: nn.Module, rebuilt: nn.Module, batch: list[Tensor]) -> bool:
    expected, actual = (
        module.cpu().float().eval()(*batch) for module in (deepcopy(network), rebuilt)
    )
    return expected.shape == actual.shape and torch.allclose(
        expected, actual, atol=1e-5, equal_nan=True
    )


def _state(network: nn.Module | Mapping[str, Tensor] | str | PathLike[str]) -> Mapping[str, Tensor]:
    if isinstance(network, nn.Module):
        return network.state_dict()
    if isinstance(network, Mapping):
        return network
    try:
        return load(Path(network).read_bytes())
    except (OSError, SafetensorError) as error:
        raise HoudiniError(
            f"{network}: cannot be read as safetensors ({error}). Save the weights with "
            "safetensors.torch.save_file(network.state_dict(), path)."
        ) from None


def _port(type_: types.Type, meaning: str | None, levels: Sequence[str] | None) -> Port:
    """The port of an imported network, which takes and gives numbers in their own units."""
    item, meaning = types.item_of(type_), meaning and normalise_name(meaning)
    assert isinstance(item, types.Constructed)
    size, encodings = math.prod(types.dimensions(item)), list[Encoding]()
    if levels is not None:
        if item == types.BOOL:
            size = 2
        elif not types.is_a(item, "Category", "Ordinal"):
            size = 0
        if len(set(levels)) != len(levels) or len(levels) != size:
            raise HoudiniError(
                f"A {show_type(item)} has {counted(size, 'level')}. List each once, or none at all."
            )
        named = tuple(map(str, levels))
        encodings = [
            Encoding(name=meaning or "", kind=item.name, levels=named, as_probabilities=True)
        ]
    elif types.is_a(item, "Real", "Tensor"):
        encodings = [Encoding(name=meaning or "", kind="Real")] * size
    return Port(type=show_type(type_), meaning=meaning, declared=True, encodings=tuple(encodings))
