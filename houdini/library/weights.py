"""Named tensors. In a population's weights, the first axis of each runs over the members."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import torch
from safetensors.torch import save
from torch import Tensor

Weights: TypeAlias = dict[str, Tensor]


def select_members(weights: Mapping[str, Tensor], members: slice) -> Weights:
    return {name: tensor[members].clone() for name, tensor in weights.items()}


def stack_members(stacks: Sequence[Mapping[str, Tensor]]) -> Weights:
    return {name: torch.cat([stack[name] for stack in stacks]) for name in stacks[0]}


def with_prefix(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {prefix + name: tensor for name, tensor in weights.items()}


def without_prefix(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    """The weights whose names have the prefix, with it removed: the inverse of `with_prefix`."""
    return {n.removeprefix(prefix): tensor for n, tensor in weights.items() if n.startswith(prefix)}


def as_bytes(weights: Mapping[str, Tensor]) -> bytes:
    """The weights in the safetensors format."""
    # Copies, because safetensors refuses tensors that share their memory.
    contiguous = torch.contiguous_format
    return save({name: w.detach().clone(memory_format=contiguous) for name, w in weights.items()})
