"""What a library says about each of its modules: the contents of `module.json`."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import Annotated

from pydantic import AfterValidator, Field

from houdini.common.backbones import DEFAULT_BACKBONE, known_reader
from houdini.common.encoding import Encoding
from houdini.common.files import Record
from houdini.language.scope import Scalar, Scope
from houdini.language.syntax.parser import parse_type
from houdini.language.syntax.printer import show_type
from houdini.language.types import Type

FORMAT = 1
EXPERTS = "competing_experts"
"""The primitive of a module from images to images. No task can call it directly."""


class Port(Record):
    """The meaning and the encoding of one input or output."""

    type: str
    meaning: str | None = None
    """The meaning that a task declared, or else its name. None matches anything of the type."""
    declared: bool = False
    inner: bool = False
    """Whether another module computed it from images, so that it was not an input of a task."""
    encodings: tuple[Encoding, ...] = ()
    """One for each component."""
    look: tuple[float, ...] = ()
    """For images, a brightness histogram: the share of pixels in each bin."""


class Architecture(Record):
    """A program over named inputs. It is all that is needed to rebuild a module for its weights."""

    program: str
    result: str
    arguments: tuple[str, ...]
    """The inputs that it is given, in order, after the variables if it `takes_variables`."""
    takes_variables: bool = False
    inputs: dict[str, str]
    columns: tuple[str, ...] = ()
    visible: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    widths: dict[str, int] = Field(default_factory=dict)
    backbone: Annotated[str, AfterValidator(known_reader)] = DEFAULT_BACKBONE
    parts: dict[str, Architecture] = Field(default_factory=dict)
    """The other modules that it calls. Their weights are stored with its own."""
    registered: dict[str, str] = Field(default_factory=dict)
    """The user-defined primitives that it calls, with their signatures."""
    # A formula needs these two. They are not stored otherwise, so older modules keep their hash.
    encodings: dict[str, Encoding] = Field(default_factory=dict, exclude_if=operator.not_)
    outcome: Encoding | None = Field(default=None, exclude_if=operator.not_)

    @cached_property
    def scope(self) -> Scope:
        inputs = {name: parse_type(text) for name, text in self.inputs.items()}
        variables = {*self.columns, *(name for seen in self.visible.values() for name in seen)}
        scalars = {n: Scalar(e.kind, e.levels) for n, e in self.encodings.items() if n in variables}
        items = {n: e.levels for n, e in self.encodings.items() if n not in variables}
        classes = self.outcome.levels if self.outcome else ()
        result = parse_type(self.result)
        return Scope(result, self.columns, inputs, self.visible, scalars, classes, items)

    @property
    def is_harmoniser(self) -> bool:
        return self.result.startswith("Image")

    @property
    def signature(self) -> str:
        given = [self.inputs[name] for name in self.arguments]
        if self.takes_variables:
            given.insert(0, "Variables")
        return " -> ".join([*given, self.result])


def single_network(network: str, argument: Type, result: Type) -> Architecture:
    """The architecture that applies the named network to one input, `x`."""
    return Architecture(
        program=f'{network}("x")' if network == "x" else f"{network}(x)",
        result=show_type(result),
        arguments=("x",),
        inputs={"x": show_type(argument)},
    )


class Origin(Record):
    """A module's provenance: when it was added, by which Houdini version, and from what run."""

    added: str
    version: str
    task: str | None = None
    run: str | None = None
    seed: int | None = None
    program: str | None = None
    """The whole program that it was a part of."""
    training_rows: int | None = None
    validation_loss: float | None = None
    built_on: dict[str, str] = Field(default_factory=dict)
    """The names and hashes of the modules that the run used."""
    shortcuts: str | None = Field(default=None, exclude_if=operator.not_)
    """For an encoder whose shortcuts were sought: `none`, `removed` or `remains`."""
    is_abstraction: bool = Field(default=False, exclude_if=operator.not_)
    """Whether it is a part that the formulas under `built_on` share."""


class Entry(Record):
    """A module's `module.json`: its architecture, input and output ports, origin and hash."""

    format: int = FORMAT
    architecture: Architecture
    inputs: dict[str, Port]
    output: Port
    origin: Origin
    hash: str = ""
    """SHA-256 of the architecture, the ports and the weights file."""

    @property
    def signature(self) -> str:
        return f"{self.architecture.signature.rpartition(' -> ')[0]} -> {self.output.type}"
