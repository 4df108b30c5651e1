"""Lists in the verdict: their summaries as variables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Column, Flags, Indices
from houdini.common.encoding import Encoding
from houdini.common.seeds import seed_for
from houdini.formulas.additive import linear_terms
from houdini.formulas.algebra import FILLED, among, call, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Atoms
from houdini.formulas.lists.frame import Frame
from houdini.formulas.lists.grammar import Source
from houdini.formulas.lists.pursuit import Pursuit, with_summands
from houdini.formulas.lists.sources import plain_summaries, sources_of
from houdini.formulas.presentation import presented, printed_form
from houdini.formulas.structure.features import Input
from houdini.language import types
from houdini.language.lists.terms import summaries_in
from houdini.language.primitives import BUILT_IN
from houdini.language.scope import item_name, reference
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import show
from houdini.language.terms import Term, leaf_names
from houdini.regression.likelihoods import Gaussian, Hyperbolic
from houdini.tasks.data.cohort import Cohort

_CHOOSING_SHARE, _MOST_CHOOSING_ROWS = 1 / 3, 2000
_MOST_CHOSEN, _MOST_COLUMNS = 4, 12
_FEWEST_CHOOSING_ROWS = 20


@dataclass(frozen=True)
class Summarised:
    """What a cohort's structured inputs add to a study of its causes."""

    columns: Sequence[Column] = ()
    reads: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """The lists that each of them reads."""
    chosen: Sequence[str] = ()
    """Those that some rows chose. They are missing in these rows."""


def frame_of(cohort: Cohort) -> Frame:
    """Its variables and its plain lists."""
    spec, rows = cohort.task.spec, np.arange(len(cohort))
    encodings = {
        n: Encoding.fit(c, rows, groups=cohort.groups) for n, c in cohort.variables.items()
    }
    columns, lengths, paths = dict(cohort.variables), {}, dict[str, tuple[str, ...]]()
    for name, declared in spec.plain_lists.items():
        lengths[name] = cohort.structures[name].lengths
        owners = cohort.groups.repeat(lengths[name])
        own: list[tuple[str, ...]] = [(name, label) for label in declared.fields]
        for path, column in zip(own or [(name,)], cohort.components[name], strict=True):
            key = item_name(*path)
            encodings[key] = Encoding.fit_items(column, np.arange(len(owners)), owners)
            columns[key], paths[key] = column, path
    values = {name: encodings[name].raw(column) for name, column in columns.items()}
    return Frame(len(cohort), encodings, values, lengths, paths)


def column_of(frame: Frame, text: str, levels: tuple[str, ...] = (), kind: str = "Real") -> Column:
    """A summary's values."""
    term = parse(text)
    with np.errstate(all="ignore"):
        if not levels:
            values = frame.compute(term, types.NUMBER)
            return Column(text, "Real", np.where(np.isfinite(values), values, np.nan))
    tests = [frame.compute(among(term, level), types.CONDITION) for level in levels]
    return Column(text, kind, np.argmax(tests, axis=0).astype(float), levels)


def plain_columns(cohort: Cohort, frame: Frame) -> Iterator[tuple[Column, frozenset[str]]]:
    """The summaries that need no choosing: each field's last value, and a plain list's mean."""
    for source in _sources(cohort, frame):
        name = "last" if len(next(iter(source.cells))) > 1 else "mean"
        for given in plain_summaries(source, name):
            kind = "Ordinal" if given.is_ordered else "Category" if given.levels[2:] else "Bool"
            yield column_of(frame, show(given.term), given.levels, kind), given.reads


def named_columns(cohort: Cohort, frame: Frame, names: Sequence[str]) -> list[Column]:
    """The values, in all rows, of the summaries that a verdict names."""
    plain = {column.name: column for column, _ in plain_columns(cohort, frame)}
    return [plain.get(name) or column_of(frame, name) for name in names]


def summarised(
    cohort: Cohort, frame: Frame, study: Study, rows: Indices, seed: int, chooses: bool
) -> Summarised:
    """A third of these rows chooses summaries, which are then tested on the others."""
    plain = list(plain_columns(cohort, frame))
    columns, reads = [column for column, _ in plain], {c.name: own for c, own in plain}
    draws = np.random.default_rng(seed_for(seed, "summaries")).random(cohort.groups.max() + 1)
    share = min(_CHOOSING_SHARE, _MOST_CHOOSING_ROWS / len(cohort))
    choosing, chosen = rows[draws[cohort.groups[rows]] < share], []
    with np.errstate(all="ignore"):
        terms = _chosen(cohort, frame, study, choosing) if chooses else []
    for term in (term for term in terms if show(term) not in reads):
        column = column_of(frame, show(term))
        if not any(_are_alike(column, other) for other in columns):
            is_hidden: Flags = np.isin(np.arange(len(cohort)), choosing)
            columns.append(replace(column, values=np.where(is_hidden, np.nan, column.values)))
            reads[column.name] = frozenset(leaf_names(term) & frame.lengths.keys())
            chosen.append(column.name)
    return Summarised(columns, reads, chosen)


def _sources(cohort: Cohort, frame: Frame) -> list[Source]:
    spec = cohort.task.spec
    inputs = {name: declared.parsed for name, declared in spec.plain_lists.items()}
    return sources_of(frame, frame.lengths.keys() - {*spec.causes.follow}, inputs)


def _are_alike(one: Column, other: Column) -> bool:
    both = one.known & other.known
    if both.sum() < 3 or not np.ptp(one.values[both]) or not np.ptp(other.values[both]):
        return False
    return bool(abs(np.corrcoef(one.values[both], other.values[both])[0, 1]) > 0.999)


def _chosen(cohort: Cohort, frame: Frame, study: Study, choosing: Indices) -> list[Term]:
    """Those that predict alone, which an effect of theirs would hide, and then beside columns."""
    chosen, sources = dict[str, Term](), _sources(cohort, frame)
    for response in study.outcome.regressions() if sources else ():
        if len(rows := response.rows(choosing)) < _FEWEST_CHOOSING_ROWS:
            continue
        own = frame.take(rows)
        table = Atoms(len(rows), BUILT_IN, own.compute, partial(own.compared, registry=BUILT_IN))
        # A description length needs the scale of the noise, which least squares leaves out.
        family = Hyperbolic if response.family is Gaussian else response.family
        likelihood = replace(response, family=family).likelihood(rows)
        problem = Problem(table, likelihood, len(frame.values))
        if not likelihood.information or (start := fit(call(FILLED, free(0)), problem)) is None:
            continue
        pursuit = Pursuit(problem, own, sources, [], start)
        fits = pursuit.run(start)[-1:]
        columns = _strongest_columns(cohort, problem)
        if columns and (beside := fit(with_summands(fits[0].term, columns), problem)):
            fits += pursuit.run(beside)[1:][-1:]
        for found in fits:
            for summary in summaries_in(presented(rounded(found.term, problem), ())):
                chosen.setdefault(printed_form(summary), summary)
    return list(chosen.values())[:_MOST_CHOSEN]


def _strongest_columns(cohort: Cohort, problem: Problem) -> list[Term]:
    inputs = [
        Input(reference(name, BUILT_IN), frozenset([name]), not c.levels, c.levels[:_MOST_COLUMNS])
        for name, c in cohort.variables.items()
        if name not in cohort.task.spec.causes.follow
    ]
    residuals = problem.likelihood.at(np.zeros(problem.table.rows)).residuals

    def strength(term: Term) -> float:
        return float(abs(np.nan_to_num(np.corrcoef(problem.table.values(term), residuals)[0, 1])))

    return sorted(linear_terms(inputs, problem.table), key=strength, reverse=True)[:_MOST_COLUMNS]
