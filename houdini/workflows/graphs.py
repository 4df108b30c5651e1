"""A causal graph for a table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import networkx as nx
import numpy as np

from houdini.causal.structure.discovery import TESTS, GraphOptions, discover
from houdini.causal.structure.interaction import Posterior
from houdini.causal.structure.knowledge import knowledge_of
from houdini.causal.structure.records import Graph, TestName
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError, listing, suggestion
from houdini.report.structure.files import as_networkx
from houdini.tasks.data.observations import Observations, observations_of
from houdini.tasks.data.sources import Source, open_source
from houdini.tasks.inputs.columns import is_missing, level_key, with_missing
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.numbers import read_number
from houdini.tasks.tables.routes import Route

_MOST_VARIABLES = 1000
_MOST_MEMBERS = 6


@dataclass(frozen=True)
class GraphQuery:
    """The arguments of `learn_graph`."""

    options: GraphOptions
    columns: Sequence[str] | None
    exclude: Sequence[str]
    tiers: Sequence[Sequence[str]]
    required: Iterable[tuple[str, str] | str]
    forbidden: Iterable[tuple[str, str] | str]
    lags: int
    time: str | None
    group: str | None
    missing: Sequence[object]
    reading: ReadOptions
    as_is: Sequence[str] = ()

    def answer(self, source: Source, progress: Progress = SILENT) -> tuple[Graph, Observations]:
        """Read the table, and return its graph with the observations that it was learnt from."""
        self._check()
        observed = self._observations(source)
        if len(observed.variables) > _MOST_VARIABLES:
            raise HoudiniError(
                f"The graph would have {len(observed.variables):,} variables, and "
                f"{_MOST_VARIABLES:,} is the most. Choose fewer columns or lags."
            )
        required, forbidden = (
            [
                (observed.named(source), observed.named(target))
                for source, target in map(_pair, pairs)
            ]
            for pairs in (self.required, self.forbidden)
        )
        tiers = [list(map(observed.named, _listed(tier))) for tier in self.tiers]
        names = [variable.name for variable in observed.variables]
        knowledge = knowledge_of(names, tiers, required, forbidden, observed.lags)
        graph = discover(observed.variables, knowledge, self.options, observed.notes, progress)
        return graph, observed

    def _check(self) -> None:
        options = self.options
        if options.test is not None and options.test not in TESTS:
            raise HoudiniError(
                f"There is no test '{options.test}'. {suggestion(options.test, TESTS)}"
            )
        faults = {
            "Give an alpha between 0 and 1.": not 0 < options.alpha < 1,
            f"Give an order from 2 to {_MOST_MEMBERS}.": not 2 <= options.order <= _MOST_MEMBERS,
            "Give a depth of 0 or more.": (options.max_depth or 0) < 0,
            f"Give from 0 to {_MOST_VARIABLES} lags.": not 0 <= self.lags <= _MOST_VARIABLES,
            "A column of times serves only lags. Give some, or exclude it.": self.time
            and not self.lags,
        }
        for fault in filter(faults.__getitem__, faults):
            raise HoudiniError(fault)

    def _observations(self, source: Source) -> Observations:
        roles = [*_listed(self.exclude), *filter(None, (self.time, self.group))]
        chosen = _listed(self.columns or ())
        table = open_source(source, [*chosen, *roles], self.reading, not chosen)
        table = replace(table, as_is=_listed(self.as_is))
        missing_codes = Declaration(type="Real", missing=tuple(_listed(self.missing)))
        table = with_missing(
            table, {name: missing_codes for name in table.cells if name not in roles}
        )
        names = [name for name in table.cells if name not in roles]
        if not chosen:
            table.notes.extend(f"Set aside '{name}': {why}." for name, why in table.unused.items())
        return observations_of(table, names, bool(chosen), self.group, self.time, self.lags)


def learn_graph(
    table: Source,
    *,
    test: TestName | None = None,
    alpha: float = 0.05,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    tiers: Sequence[Sequence[str]] = (),
    required: Iterable[tuple[str, str] | str] = (),
    forbidden: Iterable[tuple[str, str] | str] = (),
    lags: int = 0,
    time: str | None = None,
    group: str | None = None,
    max_depth: int | None = None,
    order: int = 3,
    sheet: str | None = None,
    missing: Sequence[object] = (),
    as_is: Sequence[str] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> nx.DiGraph[str]:
    """The equivalence class of causal graphs that fits an observational table, by PC.

    An undirected edge runs both ways, and has `directed=False`. Each edge has its `strength`, with
    `low` and `high`. The graph's own attributes hold the assumptions and the notes.
    """
    options = GraphOptions(test, alpha, max_depth, order)
    query = GraphQuery(
        options,
        columns,
        exclude,
        tiers,
        required,
        forbidden,
        lags,
        time,
        group,
        missing,
        ReadOptions(sheet, decimal, encoding, Route.GRAPH),
        as_is,
    )
    return as_networkx(query.answer(table)[0])


class Interaction:
    """The invariant interaction test I²: the posterior of an interaction's strength S.

    `variables` names two to six binary columns, and `given` the columns whose values define the
    strata. Only counts are kept, so rows can be added with `update` as they arrive.
    """

    def __init__(self, variables: Sequence[str], given: Sequence[str] = ()) -> None:
        self.variables, self.given = _listed(variables), _listed(given)
        if not 2 <= len(set(self.variables)) == len(self.variables) <= _MOST_MEMBERS:
            raise HoudiniError(f"Name from 2 to {_MOST_MEMBERS} different variables.")
        self._counts = Counter[tuple[str, ...]]()

    def update(self, rows: Source) -> Self:
        """Add rows. Those with a missing value in one of the columns are left out."""
        names = [*self.variables, *self.given]
        table = open_source(rows, names, ReadOptions(route=Route.NEW_ROWS))
        counts = self._counts.copy()
        for cells, count in Counter(zip(*(table.cells[n] for n in names), strict=True)).items():
            if not any(map(is_missing, cells)):
                counts[tuple(level_key(cell, yes_no=True) for cell in cells)] += count
        for name, levels in zip(self.variables, self._levels(counts), strict=True):
            if len(levels) > 2:
                problem = f"I² takes two values, and this has {listing(levels, 5)}. Cut it in two."
                raise table.error(name, None, problem)
        self._counts = counts
        return self

    @property
    def rows(self) -> int:
        return self._counts.total()

    @property
    def strength(self) -> float:
        """The median of S, from −1 to 1. The later of a column's two values counts as 1."""
        return self._posterior().strength().strength

    @property
    def tail_mass(self) -> float:
        """The posterior probability that S lies on the other side of zero."""
        return self._posterior().tail_mass

    @property
    def p_value(self) -> float:
        return self._posterior().p_value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The central credible interval of S."""
        if not 0 < level < 1:
            raise HoudiniError(f"The level is {level}. Give one between 0 and 1, such as 0.95.")
        strength = self._posterior().strength(level)
        return strength.low, strength.high

    def _levels(self, counts: Counter[tuple[str, ...]]) -> list[list[str]]:
        def order(key: str) -> tuple[Any, ...]:
            return (1, key) if (number := read_number(key, ".")) is None else (0, number)

        return [sorted({k[i] for k in counts}, key=order) for i in range(len(self.variables))]

    def _posterior(self) -> Posterior:
        size, levels = len(self.variables), self._levels(self._counts)
        strata = {key: i for i, key in enumerate(sorted({key[size:] for key in self._counts}))}
        tables = np.zeros((len(strata), 2**size), np.intp)
        for key, count in self._counts.items():
            cell = sum(values.index(key[bit]) << bit for bit, values in enumerate(levels))
            tables[strata[key[size:]], cell] = count
        return Posterior(tables)


def _listed(names: Sequence[object]) -> list[str]:
    return [names] if isinstance(names, str) else list(map(str, names))


def _pair(edge: object) -> Sequence[str]:
    ends = [end.strip() for end in edge.split("->")] if isinstance(edge, str) else edge
    if not isinstance(ends, Sequence) or len(ends) != 2:
        raise HoudiniError(f"{edge!r} is no edge. Write it as 'A->B', in quotes.")
    return list(map(str, ends))
