"""A kept program's formula, with what an export must know of its variables."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.registry import Node
from houdini.language.scope import NUMERAL, item_name
from houdini.runs.folder import RunFolder
from houdini.runs.model import Model
from houdini.runs.result import RankedProgram
from houdini.tasks.spec.declaration import COLLECTIONS, Declaration

OUTCOME_KINDS = ("Real", "Survival", "Count", "Bool", "Category", "Ordinal")
"""The types of outcome for which the exports know how a formula becomes a prediction."""


@dataclass(frozen=True)
class Variable:
    """A column, a visible variable, the items of a list or a graph, or a field of those."""

    name: str
    declared: Declaration
    encoding: Encoding
    field: tuple[str, str] | None = None
    """For a record's field, the names of its list and of itself."""

    @property
    def is_real(self) -> bool:
        return self.encoding.kind == "Real"

    @property
    def is_collection(self) -> bool:
        return self.declared.kind in COLLECTIONS or self.field is not None

    @property
    def levels(self) -> tuple[str, ...]:
        """Those that training saw."""
        return self.encoding.levels

    @property
    def has_numeric_levels(self) -> bool:
        return bool(self.levels) and all(re.fullmatch(NUMERAL, level) for level in self.levels)

    @property
    def fill(self) -> float | str:
        """The number or the level that stands in for a missing value."""
        if self.is_real:
            return self.encoding.fill
        return self.levels[int(self.encoding.fill)] if self.levels else ""


@dataclass(frozen=True)
class StoredFormula:
    """One ranked program's formula, as text and type-checked."""

    text: str
    node: Node
    model: Model

    @classmethod
    def load(cls, folder: RunFolder, ranked: RankedProgram, kept: Iterable[RankedProgram]) -> Self:
        """Raise an error if it has no formula, naming one among `kept` that has."""
        location = f"{folder.result}: program {ranked.rank}"
        if ranked.formula is None:
            remedy = "No kept program has one. Export it as a .pt2 file."
            if other := next((program for program in kept if program.formula is not None), None):
                remedy = (
                    f"The best that has one is of rank {other.rank}: pass --rank {other.rank} "
                    f"(from Python, rank={other.rank}), or export this one as a .pt2 file."
                )
            raise HoudiniError(f"{location} holds a network, so it has no formula. {remedy}")
        model = folder.read_model()
        if (kind := model.task.target.kind) not in OUTCOME_KINDS:
            raise HoudiniError(
                f"{location}: a formula for a {kind} outcome cannot be written out. Export it as "
                "a .pt2 file."
            )
        try:
            return cls(ranked.formula, check(ranked.formula, model.scope), model)
        except HoudiniError as error:
            raise HoudiniError(f"{location} cannot be rebuilt: {error}") from None

    @property
    def outcome_kind(self) -> str:
        return self.model.task.target.kind

    @property
    def classes(self) -> tuple[str, ...]:
        return self.model.outcome.levels

    @property
    def variables(self) -> list[Variable]:
        """Those that it reads, in the task's order."""
        return [self.variable(n) for n in self.model.scope.variables if n in self.node.reads]

    def variable(self, name: str) -> Variable:
        model = self.model
        if name in model.encodings:
            return Variable(name, model.task.scalars[name], model.encodings[name])
        for owner, declared in model.task.inputs.items():
            for label, field in declared.fields.items():
                if name == item_name(owner, label):
                    return Variable(name, field, model.items[name], (owner, label))
        # A list of images has no encoding, and can only be counted.
        encodings = model.item_encodings.get(name) or (Encoding(name=name, kind="Real"),)
        return Variable(name, model.task.inputs[name], encodings[0])
