"""What formulas can read in a data set, and its values, which the torch compiler computes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch

from houdini.common.columns import Floats, Indices
from houdini.formulas.algebra import among, call
from houdini.formulas.fitting.rounding import significant
from houdini.formulas.fitting.tape import Atoms
from houdini.formulas.structure.features import Feature, Input
from houdini.language import types
from houdini.language.checker import check
from houdini.language.queries import is_trained
from houdini.language.registry import Node, Registry
from houdini.language.scope import ITEM, reference
from houdini.language.terms import Call, Number, Term
from houdini.language.types import Type
from houdini.library.compiler import Population
from houdini.library.devices import on_device
from houdini.library.forward import predict
from houdini.library.modules.formulas import Decoder
from houdini.library.values import Ragged
from houdini.synthesis.search.prefixes import PrefixBuilder
from houdini.synthesis.training.data import TrainingData

_MOST_LEVELS = 40
_ITEM_THRESHOLDS = 100


class SharedAtoms:
    """Tables on subsets of some rows, which share the values of their atoms."""

    def __init__(self, data: TrainingData, registry: Registry, rows: Indices) -> None:
        self.data, self.registry, self.rows = data, registry, np.sort(rows)
        self._values = cache(self._compute)

    def on(self, rows: Indices) -> Atoms:
        positions = self.rows.searchsorted(rows)
        return Atoms(len(rows), self.registry, lambda *atom: self._values(*atom)[positions])

    def _compute(self, term: Term, type_: Type) -> Floats:
        data = self.data
        node = check(term, replace(data.scope, outcome=type_), self.registry)
        with on_device(population := Population([node], [0], data.layout), data.device):
            values = predict(population, data.device_inputs, torch.from_numpy(self.rows))
        return values[0, :, 0].cpu().numpy()


def variable_inputs(
    data: TrainingData, registry: Registry, names: Iterable[str], most_levels: int = _MOST_LEVELS
) -> list[Input]:
    """The columns and visible variables among the names, and whether each is missing."""
    inputs = []
    for name in names:
        if (scalar := data.scope.scalars.get(name)) is None:
            continue
        term, reads = reference(name, registry), frozenset([name])
        shares = dict(zip(scalar.levels, data.layout.encodings[name].shares, strict=True))
        commonest = sorted(shares, key=shares.__getitem__)[-most_levels:]
        levels = tuple(level for level in scalar.levels if level in commonest)
        is_number = scalar.kind == "Real" or (len(levels) > 2 and scalar.numbers is not None)
        inputs.append(Input(term, reads, is_number, levels, scalar.kind == "Ordinal"))
        if data.layout.encodings[name].flags_gaps and name in data.scope.columns:
            inputs.append(Input(call("missing", term), reads, is_combined=False))
    return inputs


def computed_inputs(data: TrainingData, registry: Registry, modules: Iterable[Node]) -> list[Input]:
    """The numbers that frozen modules give, and the sums, means and counts of lists."""
    builder = PrefixBuilder(data.scope, registry)
    frozen = [node for node in modules if not any(map(is_trained, node))]
    inputs = []
    for source in (*frozen, *builder.inputs()):
        terms = [source.term, *(call(name, source.term) for name in ("sum", "mean"))]
        if source.primitive is None and (encoding := data.layout.encodings.get(min(source.reads))):
            tests = (among(Call(ITEM), level) for level in encoding.levels[:_MOST_LEVELS])
            terms += [call("count", call("filter", test, source.term)) for test in tests]
        if source.primitive is None:
            terms.append(call("count", source.term))
        nodes = (node for term in terms for node in builder.typed(term, types.NUMBER))
        inputs += [Input(node.term, node.reads) for node in nodes]
    return inputs


def filtered_totals(
    data: TrainingData, registry: Registry, names: Iterable[str], rows: Indices
) -> Iterator[Feature]:
    """For each list of numbers, the sum and the count of its items beyond many thresholds."""
    for name in names:
        ragged = data.inputs.structured.get(name)
        if not isinstance(ragged, Ragged) or types.item_of(data.scope.inputs[name]) != types.REAL:
            continue
        items, encoding = ragged.take(torch.from_numpy(rows)), data.layout.encodings[name]
        is_item = items.weights[0] > 0
        values = Decoder(encoding)(items.values[0][is_item])[:, 0].numpy()
        row_of_item = is_item.nonzero()[:, 0].numpy()
        for cut in _thresholds(values):
            for relation, holds in ((">", values > cut), ("<=", values <= cut)):
                kept = call(
                    "filter", call(relation, Call(ITEM), Number(cut)), reference(name, registry)
                )
                for total, weights in (("sum", holds * values), ("count", holds * 1.0)):
                    yield Feature(
                        call(total, kept),
                        np.bincount(row_of_item, weights, len(rows)).astype(float),
                    )


def _thresholds(values: Floats) -> Sequence[float]:
    """Round numbers among the values."""
    if not len(values) or not (spread := values.std()):
        return []
    unit = 10 ** np.floor(np.log10(spread / 10))
    quantiles = np.quantile(values, np.linspace(0, 1, 10 * _ITEM_THRESHOLDS), method="lower")
    while len(cuts := np.unique((quantiles / unit).round())) > 1.5 * _ITEM_THRESHOLDS:
        unit *= 5
    return [significant(cut * unit, 12) for cut in cuts[:-1]]
