"""What the compiler hands to the builder of a primitive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from houdini.language.registry import Node
from houdini.language.types import Type
from houdini.library.values import Layout


@dataclass(frozen=True)
class BuildContext:
    """One use of a primitive, for every member of a population.

    The first axis of each parameter and buffer that is built from it runs over the members.
    """

    nodes: Sequence[Node]
    generators: Sequence[torch.Generator]
    layout: Layout
    parts: Sequence[Any]
    """The compiled functions and literals among its arguments."""

    @property
    def argument(self) -> Type:
        return self.nodes[0].argument

    @property
    def result(self) -> Type:
        return self.nodes[0].result

    def parameter(self, draw: Callable[[torch.Generator], Tensor]) -> nn.Parameter:
        """Stack one draw per member, each from its own generator and so independent of the rest."""
        return nn.Parameter(torch.stack([draw(generator) for generator in self.generators]))
