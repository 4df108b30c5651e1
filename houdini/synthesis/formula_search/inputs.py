"""What formulas can read in a data set, and its values as compiled programs see them."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import torch

from houdini.common.columns import Floats, Indices
from houdini.common.ragged import item_indices
from houdini.formulas.algebra import call
from houdini.formulas.fitting.tape import Atoms, Path
from houdini.formulas.lists.frame import Frame
from houdini.formulas.structure.features import Input
from houdini.language import types
from houdini.language.checker import check
from houdini.language.lists.terms import summaries_in
from houdini.language.queries import is_trained
from houdini.language.registry import Node, Registry
from houdini.language.scope import item_name, reference
from houdini.language.terms import Term
from houdini.language.types import Type
from houdini.library.compiler import Population
from houdini.library.devices import on_device
from houdini.library.forward import predict
from houdini.library.modules.formulas import Decoder
from houdini.library.values import Ragged
from houdini.synthesis.search.prefixes import PrefixBuilder
from houdini.synthesis.training.data import TrainingData

_MOST_LEVELS = 40


class SharedAtoms:
    """Tables on subsets of some rows, which share the values of their atoms."""

    def __init__(self, data: TrainingData, registry: Registry, rows: Indices) -> None:
        self.data, self.registry, self.rows = data, registry, np.sort(rows)
        self._values = cache(self._compute)

    def on(self, rows: Indices) -> Atoms:
        positions, registry = self.rows.searchsorted(rows), self.registry
        frame = cache(lambda: self.frame.take(positions))

        def compute(term: Term, type_: Type) -> Floats:
            if summaries_in(term) and self.frame.can_compute(term, registry):
                return frame().compute(term, type_, registry)
            return self._values(term, type_)[positions]

        def compared(summary: Term, path: Path) -> Floats:
            is_plain = self.frame.can_compute(summary, registry)
            return frame().compared(summary, path, registry) if is_plain else np.zeros(0)

        return Atoms(len(rows), registry, compute, compared)

    @cached_property
    def frame(self) -> Frame:
        """The rows' variables and plain lists, as compiled programs read them."""
        data, encodings = self.data, self.data.layout.encodings
        values, lengths, paths = {}, {}, {}
        for name, ragged in data.inputs.structured.items():
            item = types.item_of(data.scope.inputs[name])
            if not isinstance(ragged, Ragged) or types.is_a(item, "Image", "Tensor"):
                continue
            fields = types.fields_of(item) if types.is_a(item, types.RECORD) else {}
            features = ragged.values[item_indices(ragged.lengths.numpy(), self.rows)]
            lengths[name] = ragged.lengths.numpy()[self.rows]
            own_paths: list[tuple[str, ...]] = [(name, label) for label in fields]
            for path in own_paths or [(name,)]:
                encoding = encodings[item_name(*path)]
                own, features = features[:, : encoding.width], features[:, encoding.width :]
                decoded = Decoder(encoding)(own)[:, 0].numpy()
                is_missing = own[:, -1].numpy() > 0.5 if fields else False
                values[item_name(*path)] = np.where(is_missing, np.nan, decoded)
                paths[item_name(*path)] = path
        assert data.inputs.raw is not None
        for index, name in enumerate(data.layout.widths):
            if name in data.scope.columns:
                values[name] = data.inputs.raw[0, self.rows, index].numpy()
            elif name in data.scope.scalars:
                features = data.inputs.variables[0, self.rows, data.layout.slices[name]]
                values[name] = Decoder(encodings[name])(features)[:, 0].numpy()
        return Frame(len(self.rows), encodings, values, lengths, paths)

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
    """The numbers that frozen modules give, and the counts of lists of images or tensors."""
    builder, inputs = PrefixBuilder(data.scope, registry), []
    terms: list[Term] = [
        call("count", source.term)
        for source in builder.inputs()
        if types.is_a(types.item_of(source.type), "Image", "Tensor")
        and not types.is_bag(source.type)
    ]
    for source in (node for node in modules if not any(map(is_trained, node))):
        terms += [source.term, *(call(name, source.term) for name in ("sum", "mean"))]
    for term in terms:
        inputs += [Input(node.term, node.reads) for node in builder.typed(term, types.NUMBER)]
    return inputs
