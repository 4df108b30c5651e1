"""A formula over columns and plain lists, computed by NumPy."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.lists.frame import Frame
from houdini.language import types
from houdini.language.arithmetic import SCORES, is_call
from houdini.language.checker import check
from houdini.language.primitives import BUILT_IN
from houdini.language.queries import is_formula
from houdini.language.scope import item_name
from houdini.language.syntax.parser import parse
from houdini.language.terms import LanguageError, Levels, Term
from houdini.runs.model import Model
from houdini.runs.predicting.inputs import Inputs
from houdini.runs.predicting.program import StoredProgram
from houdini.runs.result import RankedProgram
from houdini.runs.validation.comparators import list_features


def is_plain(ranked: RankedProgram, model: Model) -> bool:
    """Whether it and the run's comparators need no network, and no primitive of a user's."""
    task = model.task
    if ranked.formula is None or task.images or types.has_items(model.scope.outcome):
        return False
    try:
        node = check(ranked.formula, model.scope, BUILT_IN)
    except LanguageError:
        return False
    return is_formula(node) and node.reads <= {*task.scalars, *task.plain_lists}


class PlainFormula(StoredProgram):
    """It gives what the compiled formula gives, without the wait for torch."""

    @property
    def may_be_undefined(self) -> bool:
        return True

    def outputs(self, inputs: Inputs) -> Floats:
        frame, term, outcome = self._frame(inputs), self._term, self.model.outcome

        def values(*parts: Term) -> Floats:
            return np.column_stack([frame.compute(part, types.NUMBER) for part in parts])

        with np.errstate(all="ignore"):
            if is_call(term, SCORES):
                given = dict(zip(term.args[::2], values(*term.args[1::2]).T, strict=True))
                zero = np.zeros(inputs.count)
                scores = np.column_stack([given.get(Levels((n,)), zero) for n in outcome.levels])
                odds = np.exp(scores - scores.max(axis=1, keepdims=True))
                chances: Floats = odds / odds.sum(axis=1, keepdims=True)
                return chances
            if is_call(term, "ordinal"):
                below = _logistic(np.sort(values(*term.args[1:])) - values(term.args[0]))
                return np.diff(below, prepend=0, append=1)
            if self.model.scope.outcome == types.BOOL:
                return _logistic(values(term))
            if self.model.scope.outcome == types.REAL:
                return (values(term) - outcome.mean) / outcome.scale
            return values(term)

    def plain_features(self, inputs: Inputs, names: Sequence[str]) -> Floats:
        model, blocks = self.model, [np.zeros((inputs.count, 0))]
        for name in names:
            # Training saw single precision, and the trees cut between such values.
            if name in inputs.columns:
                blocks.append(model.encodings[name].encode(inputs.columns[name]).astype(np.float32))
                continue
            pairs = zip(model.item_encodings[name], inputs.components[name], strict=True)
            items = np.hstack([e.encode(column) for e, column in pairs]).astype(np.float32)
            lengths = inputs.structures[name].lengths
            blocks.append(list_features(model, name, items.astype(float), lengths))
        return np.hstack(blocks)

    @cached_property
    def _term(self) -> Term:
        return parse(self.text)

    def _frame(self, inputs: Inputs) -> Frame:
        model, paths = self.model, dict[str, tuple[str, ...]]()
        values = {name: model.encodings[name].raw(c) for name, c in inputs.columns.items()}
        for name, columns in inputs.components.items():
            fields: list[tuple[str, ...]] = [(name, f) for f in model.task.inputs[name].fields]
            parts = zip(fields or [(name,)], model.item_encodings[name], columns, strict=True)
            for path, encoding, column in parts:
                paths[item_name(*path)] = path
                # Training read items from their encodings, which keep so many decimals.
                values[item_name(*path)] = encoding.raw(column).round(max(encoding.decimals, 0))
        lengths = {name: structure.lengths for name, structure in inputs.structures.items()}
        return Frame(inputs.count, model.encodings | model.items, values, lengths, paths)


def _logistic(log_odds: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-log_odds))
    return chances
