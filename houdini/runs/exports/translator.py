"""What the targets of a stored formula share beyond the language's own interpreter."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeVar

from houdini.errors import HoudiniError
from houdini.language.arithmetic import SCORES
from houdini.language.lists.interpreter import Interpreter
from houdini.language.operators import OPERATIONS, OPERATORS
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Levels
from houdini.runs.exports.formula import StoredFormula

T = TypeVar("T")


class Translator(Interpreter[T]):
    """Translates a formula into values of type `T`. A subclass is one target language."""

    def __init__(self, formula: StoredFormula) -> None:
        super().__init__(formula.model.encodings | formula.model.items, OPERATORS)
        self.formula = formula

    @abstractmethod
    def scores(self, log_odds: Mapping[str, T]) -> T:
        """Classes, from the log odds of every one."""

    @abstractmethod
    def ordinal(self, score: T, thresholds: Sequence[T]) -> T:
        """Classes, under proportional odds. The thresholds may be in any order."""

    def translated(self) -> T:
        for node in self.formula.node:
            primitive = node.primitive
            if primitive and primitive.operation and primitive is not OPERATORS.get(primitive.name):
                raise HoudiniError(f"{show(node.term)} cannot be written out. Export a .pt2 file.")
        return self.value(self.formula.node.term)

    def operation(self, term: Call) -> T:
        if term.name == "ordinal":
            score, *thresholds = map(self.value, term.args)
            return self.ordinal(score, thresholds)
        if term.name == SCORES:
            pairs = zip(term.args[::2], term.args[1::2], strict=True)
            given = {c.names[0]: self.value(score) for c, score in pairs if isinstance(c, Levels)}
            return self.scores({c: given.get(c, self.literal(0)) for c in self.formula.classes})
        if term.name not in OPERATIONS:
            raise HoudiniError(f"{show(term)} cannot be written out. Export a .pt2 file.")
        return super().operation(term)
