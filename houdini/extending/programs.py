"""Type-checking and compiling a program, given only the types of its inputs and its outcome."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING

from houdini.errors import HoudiniError
from houdini.extending.signature import TypeSpec, model_of
from houdini.language.checker import check
from houdini.language.registry import Node
from houdini.language.scope import Scope
from houdini.language.syntax.parser import parse
from houdini.language.terms import Term, modules_in

if TYPE_CHECKING:
    from torch import nn


def type_check(
    program: str | Term | Node, inputs: Mapping[str, TypeSpec], outcome: TypeSpec = "Real"
) -> Node:
    """The program as a tree with every type solved. It raises a `HoudiniError` if there is none.

    `program` is text, or what `parse` or this function returned. `inputs` has a type for each
    input's name, and `outcome` is the type to return. Each is written as in a task file, such as
    `"Real"` or `"List[Image[1, 28, 28]]"`, or is the list of a Category's levels.
    """
    return _checked(str(program), model_of(inputs, outcome, "type_check").scope)


def compile_program(
    program: str | Term | Node,
    inputs: Mapping[str, TypeSpec],
    outcome: TypeSpec = "Real",
    *,
    seed: int = 0,
) -> nn.Module:
    """The program as an untrained torch module. The arguments are those of `type_check`.

    `seed` fixes its initial weights. It takes a dict with a tensor for each input that it reads:
    `[rows]` for numbers or the indices of levels, `[rows, *sizes]` for a Tensor, and the same in
    `uint8` for an Image. A List or a Graph is padded to `[rows, length, ...]`, and has a Boolean
    `NAME.mask`, `[rows, length]`. A Graph also has `NAME.neighbours`, `[rows, length, degree]`.

    It returns `[rows, 1]` for a number or a log hazard, and `[rows, classes]` for probabilities.
    A List or a Graph outcome has the items' axis after the rows.
    """
    model = model_of(inputs, outcome, "compile_program")
    node = _checked(str(program), model.scope)
    from houdini.extending.compiled import CompiledProgram

    return CompiledProgram(node, model, operator.index(seed))


def _checked(text: str, scope: Scope) -> Node:
    if modules := modules_in(parse(text)):
        raise HoudiniError(
            f"@{min(modules)} is a library's module, which is fitted to a task's data. Run a task "
            "that has this program, and call Run.to_module."
        )
    return check(text, scope)
