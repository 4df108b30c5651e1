"""Effect sizes: adjusted differences and ratios, by environment too, with E-values."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from houdini.causal.effects.coefficients import Coefficient, Regressor, coefficients, terms_of
from houdini.causal.records import Effect, Heterogeneity, SiteEffect
from houdini.causal.study import Study
from houdini.common.columns import Column, Floats
from houdini.errors import listing
from houdini.regression.likelihoods import Measure, Response

_MOST_ENVIRONMENTS = 30
_FEWEST_IN_AN_ENVIRONMENT = 10
_CURVED = 0.001
_USUAL_SPREAD = (0.3, 100)  # standard deviations for which one unit is a step to report
_LARGEST_LOG = 700
_COMMON = 0.15  # the share of rows with the outcome, above which odds and hazards are not risks


@dataclass(frozen=True)
class Adjustment:
    """What is known of a study's variables, which decides what an effect is adjusted for."""

    plausible: Collection[str]
    randomised: Collection[str]
    precede: Collection[str]

    def of(self, names: Collection[str]) -> set[str]:
        """Randomised variables are adjusted only for what cannot have come after them."""
        is_randomised = all(name in self.randomised for name in names)
        others = {*self.randomised, *self.precede, *(() if is_randomised else self.plausible)}
        return others.difference(names)


def effects_of(
    study: Study,
    adjusted_for: Mapping[str, Collection[str]],
    randomised: Collection[str],
    environment: str | None,
) -> tuple[list[Effect], list[str]]:
    """The effect of each key of `adjusted_for`, on the rows that are complete for its regression.

    `environment` is the environments' name. Each gets its own intercept, unless it fixes the
    variable. For what the rows cannot determine, a sentence gives the reason.
    """
    models = defaultdict(list)
    for variable in study.columns(study.subset(adjusted_for)):
        members = study.subset({variable.name, *adjusted_for[variable.name]})
        is_stratified = environment and varies_within(variable, study)
        models[members, environment if is_stratified else None].append(variable.name)
    found: list[Effect] = []
    for (members, strata), names in models.items():
        complete = replace(study, variables=study.columns(members))
        complete = complete.take(np.flatnonzero(study.complete(members)))
        if len(complete) and complete.outcome.column.varies:
            for classes, response in complete.outcome.effect_regressions().items():
                found += _Model(complete, response, strata).effects(names, classes, randomised)
    order = [variable.name for variable in study.variables]
    found.sort(key=lambda effect: order.index(effect.variable))
    variables = study.columns(study.subset(adjusted_for))
    return found, [note for v in variables if (note := _why_unestimated(study, v, found))]


def _why_unestimated(study: Study, variable: Column, effects: Sequence[Effect]) -> str | None:
    own = [effect for effect in effects if effect.variable == variable.name]
    covered = {level for effect in own for level in (effect.level, effect.reference)}
    rows = {level: variable.values == code for code, level in enumerate(variable.levels)}
    lacking = [level for level in rows if level not in covered and rows[level].any()]
    if own and not lacking:
        return None
    if (cases := study.outcome.cases()) is not None:
        counts = {
            level: (int(np.count_nonzero(cases[r])), int(r.sum())) for level, r in rows.items()
        }
        if extreme := [level for level in lacking if counts[level][0] in (0, counts[level][1])]:
            others = [level for level in rows if level not in extreme and rows[level].any()]
            shown = {
                level: f"{n:,} of {total:,} in {level}" for level, (n, total) in counts.items()
            }
            sides = (listing(map(shown.__getitem__, side), 6) for side in (extreme, others) if side)
            kind = "only events" if counts[extreme[0]][0] else "no events"
            return (
                f"'{variable.name}': {listing(extreme, 6)} had {kind}, so there is no finite "
                f"ratio: {', against '.join(sides)}."
            )
    subject = f"'{variable.name}'" + (f" at {listing(lacking, 6)}" if own else "")
    return f"The complete rows cannot tell the effect of {subject} from what it is adjusted for."


def varies_within(variable: Column, study: Study) -> bool:
    """Whether some environment has more than one value of the variable."""
    pairs = np.unique([study.environments[variable.known], variable.values[variable.known]], axis=1)
    return len(pairs[0]) > len(np.unique(pairs[0]))


class _Model:
    """One regression on all of a study's variables, which have no missing values."""

    def __init__(self, study: Study, response: Response, strata: str | None) -> None:
        self.study, self.response, self.rows = study, response, np.arange(len(study))
        self.terms = [term for variable in study.variables for term in terms_of(variable)]
        self.intercepts = terms_of(study.environment) if strata else []
        self.strata = [strata] if strata and self.intercepts else []
        self.measure = response.family.measure

    def effects(
        self, names: Collection[str], classes: str | None, randomised: Collection[str]
    ) -> Iterator[Effect]:
        study, by_site = self.study, self._by_environment()
        overall = coefficients(study, self.response, [*self.terms, *self.intercepts], self.rows)
        variables = [variable.name for variable in study.variables]
        for position, (term, found) in enumerate(zip(self.terms, overall, strict=False)):
            if term.variable not in names or found is None:
                continue
            sites = {site: each for site, fit in by_site.items() if (each := fit[position])}
            is_randomised, step = term.variable in randomised, self._step(term)
            yield Effect(
                variable=term.variable,
                level=term.level,
                reference=term.reference,
                classes=classes,
                measure=self.measure,
                of=study.outcome.ratios_are_of,
                step=step,
                **self._size(found, step),
                p_value=found.p_value,
                rows=self._rows_compared(term.variable, overall),
                adjusted_for=[*(name for name in variables if name != term.variable), *self.strata],
                is_randomised=is_randomised,
                is_curved=term.level is None and self._is_curved(term),
                e_value=None if is_randomised else self._e_values(found, term),
                by_environment=[
                    self._site_effect(code, each, step) for code, each in sites.items()
                ],
                heterogeneity=_heterogeneity(sites.values()),
            )

    def _by_environment(self) -> dict[int, Sequence[Coefficient | None]]:
        study = self.study
        if not self.strata:
            return {}
        sizes = np.bincount(study.environments)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]
        least = max(_FEWEST_IN_AN_ENVIRONMENT, 2 * len(self.terms))
        return {
            code: coefficients(
                study, self.response, self.terms, np.flatnonzero(study.environments == code)
            )
            for code in sorted(largest.tolist())
            if sizes[code] >= least
        }

    def _site_effect(self, code: int, found: Coefficient, step: float) -> SiteEffect:
        return SiteEffect(
            environment=self.study.environment_names[code],
            **self._size(found, step),
            rows=int((self.study.environments == code).sum()),
        )

    def _is_curved(self, term: Regressor) -> bool:
        bends = [term._replace(values=np.abs(term.values - knot)) for knot in (-0.7, 0.7)]
        terms = [*bends, *self.terms, *self.intercepts]
        if len(np.unique(term.values)) <= len(bends) + 1:
            return False
        found = coefficients(self.study, self.response, terms, self.rows)[: len(bends)]
        return any(bend and bend.p_value < _CURVED for bend in found)

    def _rows_compared(self, name: str, overall: Sequence[Coefficient | None]) -> int:
        """The regression's rows, without those at a level of the variable that has no estimate."""
        rows = self.response.rows(self.rows)
        pairs = zip(self.terms, overall, strict=False)
        apart = (
            term.values[rows].sum() for term, fit in pairs if term.variable == name and not fit
        )
        return len(rows) - int(sum(apart))

    def _step(self, term: Regressor) -> float:
        """One unit, or a power of ten if a ratio for one would be too near 1 or too far from it."""
        if self.measure == "difference" or _USUAL_SPREAD[0] <= term.unit < _USUAL_SPREAD[1]:
            return 1.0
        return float(f"1e{np.floor(np.log10(term.unit)):.0f}")

    def _size(self, found: Coefficient, step: float) -> dict[str, Any]:
        """The fields of a `Size`."""
        for_one = np.array([found.value, *found.interval])
        for_step, fits = step * for_one, np.ones(3, bool)
        if self.measure != "difference":
            fits = np.abs(for_one) < _LARGEST_LOG
            for_one, for_step = np.exp(np.clip([for_one, for_step], -_LARGEST_LOG, _LARGEST_LOG))
        return {
            "estimate": for_one[0] if fits[0] else None,
            "interval": tuple(for_one[1:]) if fits.all() else None,
            "step_estimate": for_step[0],
            "step_interval": tuple(for_step[1:]),
        }

    def _e_values(self, found: Coefficient, term: Regressor) -> tuple[float, float]:
        low, high = found.interval
        nearer = 0.0 if low <= 0 <= high else min(abs(low), abs(high))
        outcome, sizes = self.study.outcome, np.array([abs(found.value), nearer]) * term.unit
        cases = outcome.cases()
        is_common = cases is None or float(np.mean(cases > 0)) > _COMMON
        ratios = _risk_ratios(self.measure, (sizes / self.response.scale).clip(max=50), is_common)
        estimate, limit = (ratios + np.sqrt(ratios * (ratios - 1).clip(min=0))).tolist()
        return estimate, limit


def _risk_ratios(measure: Measure, sizes: Floats, is_common: bool) -> Floats:
    """VanderWeele and Ding's (2017) conversions, from log ratios or standardised differences."""
    if measure == "difference":
        return np.exp(0.91 * sizes)
    if measure == "odds_ratio" and is_common:
        return np.exp(sizes / 2)
    if measure == "hazard_ratio" and is_common:
        ratios: Floats = np.expm1(-np.log(2) * np.exp(sizes / 2)) / np.expm1(
            -np.log(2) * np.exp(-sizes / 2)
        )
        return ratios
    return np.exp(sizes)


def _heterogeneity(sites: Iterable[Coefficient]) -> Heterogeneity | None:
    pairs = np.array([(site.value, site.error**-2) for site in sites if site.error > 0])
    if len(pairs) < 2:
        return None
    (values, weights), dof = pairs.T, len(pairs) - 1
    q = float(weights @ np.square(values - np.average(values, weights=weights)))
    return Heterogeneity(
        p_value=float(chdtrc(dof, q)), i_squared=max(0.0, 1 - dof / q) if q else 0.0
    )
