"""What a frame's lists offer to a search: their items, and the summaries that need no choosing."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from houdini.formulas.lists.frame import Frame
from houdini.formulas.lists.grammar import Plan, Source, column_in_formula, spelt
from houdini.formulas.structure.features import Input
from houdini.language import types
from houdini.language.lists.terms import cell
from houdini.language.scope import Scalar
from houdini.language.terms import Term
from houdini.language.types import Type


def sources_of(
    frame: Frame, names: Collection[str], inputs: Mapping[str, Type], columns: Sequence[Input] = ()
) -> list[Source]:
    """One for each list, but one for all plain lists whose lengths agree in every row."""
    kinds = {name: type_.args[0] for name, type_ in inputs.items() if types.has_items(type_)}
    ordered = [name for name, kind in kinds.items() if kind == types.LIST]
    groups: list[list[str]] = []
    for name in (name for name in frame.lengths if name in names and frame.lengths[name].any()):
        for group in groups:
            are_plain = all(each in ordered and each in frame.paths for each in (name, group[0]))
            if are_plain and np.array_equal(frame.lengths[name], frame.lengths[group[0]]):
                group.append(name)
                break
        else:
            groups.append([name])
    numbers = [column_in_formula(given.term) for given in columns if not given.levels]
    return [
        Source(
            dict(_cells(frame, group)), group[0] in ordered, numbers, kinds[group[0]] == types.BAG
        )
        for group in groups
    ]


def plain_summaries(source: Source, name: str) -> Iterator[Input]:
    """The `last` or the `mean` of each cell. The mean of a level's test is that level's share."""
    name = name if source.is_ordered else "mean"
    for path, own in source.cells.items():
        reads, is_number = frozenset(path[:1]), own.kind != "Bool" and own.numbers is not None
        term: Term = spelt(Plan(name, (cell(*path),)))
        if name == "last" and own.levels:
            yield Input(
                term, reads, is_number and len(own.levels) > 2, own.levels, own.kind == "Ordinal"
            )
        elif own.kind in ("Real", "Bool"):
            yield Input(term, reads)
        else:
            tests = Source({path: own}).tests[1:]
            yield from (Input(spelt(Plan(name, (test,))), reads) for test in tests)


def _cells(frame: Frame, names: Collection[str]) -> Iterator[tuple[tuple[str, ...], Scalar]]:
    for name, path in frame.paths.items():
        if path[0] in names and np.isfinite(frame.values[name]).any():
            yield path, Scalar(frame.encodings[name].kind, frame.encodings[name].levels)
