"""Effect sizes: adjusted differences and ratios, by environment too, with E-values."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from houdini.causal.effects.coefficients import Coefficient, Regressor
from houdini.causal.effects.model import EffectModel
from houdini.causal.imputation import IMPUTATIONS, imputations
from houdini.causal.records import Adjustment, Effect, SiteEffect, SubgroupEffect
from houdini.causal.study import Study
from houdini.common.columns import Column, Floats
from houdini.errors import listing
from houdini.regression.likelihoods import Measure, Response

_USUAL_SPREAD = (0.3, 100)  # standard deviations for which one unit is a step to report
_LARGEST_LOG = 700
_COMMON = 0.15  # the share of rows with the outcome, above which odds and hazards are not risks


def effects_of(
    study: Study,
    names: Collection[str],
    adjustment: Adjustment,
    environment: str | None,
    seed: int = 0,
    auxiliary: Collection[str] = (),
) -> tuple[list[Effect], list[str]]:
    """The effect of each named variable, and a sentence on each that the rows cannot determine.

    `environment` is the environments' name. Each gets its own intercept, unless it fixes the
    variable. The `auxiliary` variables only help to impute the others.
    """
    models, used = defaultdict(list), {*auxiliary}
    for variable in study.columns(study.subset(names)):
        adjusted, unsure = adjustment.of([variable.name])
        strata = environment if study.varies_within(variable) else None
        members = frozenset({variable.name, *adjusted})
        unordered = frozenset(unsure | {variable.name}.intersection(adjustment.unordered))
        models[members, unordered, strata].append(variable.name)
        used |= members | unsure
    copies = imputations(study, study.subset(used), IMPUTATIONS, seed) if models else []
    effects: list[Effect] = []
    for (members, unordered, strata), own in models.items():
        for classes, response in study.outcome.effect_regressions().items():
            model = EffectModel(copies, response, members, strata)
            others = {
                name: EffectModel(copies, response, members ^ {name}, strata)
                for name in study.names(study.subset(unordered))
            }
            effects += _effects(study, model, others, own, classes, adjustment.randomised)
    order = [variable.name for variable in study.variables]
    effects.sort(key=lambda effect: order.index(effect.variable))
    variables = study.columns(study.subset(names))
    return effects, [note for v in variables if (note := _why_unestimated(study, v, effects))]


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
    return f"The rows cannot tell the effect of {subject} from what it is adjusted for."


def _effects(
    study: Study,
    model: EffectModel,
    others: dict[str, EffectModel],
    names: Collection[str],
    classes: str | None,
    randomised: Collection[str],
) -> Iterator[Effect]:
    """`others` are the models in which one variable of unknown time order changes sides."""
    response, measure = model.response, model.response.family.measure
    rows = response.rows(np.arange(len(study)))
    for term, estimate in model.overall.items():
        if term.variable not in names or estimate is None:
            continue
        rivals = {
            name: rival
            for name, other in others.items()
            if (rival := other.overall.get(term)) and _matters(estimate, rival)
        }
        lows, highs = np.array([each.interval for each in (estimate, *rivals.values())]).T
        spanned, step = (lows.min(), highs.max()), _step(term, measure)
        is_randomised, modifier = term.variable in randomised, model.modifier(term)
        yield Effect(
            variable=term.variable,
            level=term.level,
            reference=term.reference,
            classes=classes,
            measure=measure,
            of=study.outcome.ratios_are_of,
            step=step,
            **_size(estimate, step, measure, spanned),
            p_value=max(each.p_value for each in (estimate, *rivals.values())),
            rows=model.rows_compared(term.variable),
            imputed_rows=int((~study.complete(study.subset(model.names))[rows]).sum()),
            adjusted_for=[*(name for name in model.names if name != term.variable), *model.strata],
            either_way=list(rivals),
            is_randomised=is_randomised,
            is_curved=model.is_curved(term),
            e_value=None if is_randomised else _e_values(estimate, spanned, term, study, response),
            by_environment=[
                SiteEffect(environment=name, **_size(own, step, measure), rows=count)
                for name, (count, estimates) in model.by_environment.items()
                if (own := estimates[term])
            ],
            heterogeneity=model.heterogeneity(term, modifier),
            by_subgroup=[
                SubgroupEffect(
                    variable=modifier, level=level, **_size(own, step, measure), rows=count
                )
                for level, (count, estimates) in model.by_subgroup(modifier).items()
                if (own := estimates[term])
            ]
            if modifier
            else [],
        )


def _matters(estimate: Coefficient, rival: Coefficient) -> bool:
    """A smaller difference costs the interval under 3% of its coverage."""
    return abs(rival.value - estimate.value) > estimate.error / 2


def _step(term: Regressor, measure: Measure) -> float:
    """One unit, or a power of ten if a ratio for one would be too near 1 or too far from it."""
    if measure == "difference" or _USUAL_SPREAD[0] <= term.unit < _USUAL_SPREAD[1]:
        return 1.0
    return float(f"1e{np.floor(np.log10(term.unit)):.0f}")


def _size(
    estimate: Coefficient,
    step: float,
    measure: Measure,
    interval: tuple[float, float] | None = None,
) -> dict[str, Any]:
    """The fields of a `Size`."""
    for_one = np.array([estimate.value, *(interval or estimate.interval)])
    for_step, fits = step * for_one, np.ones(3, bool)
    if measure != "difference":
        fits = np.abs(for_one) < _LARGEST_LOG
        for_one, for_step = np.exp(np.clip([for_one, for_step], -_LARGEST_LOG, _LARGEST_LOG))
    return {
        "estimate": for_one[0] if fits[0] else None,
        "interval": tuple(for_one[1:]) if fits.all() else None,
        "step_estimate": for_step[0],
        "step_interval": tuple(for_step[1:]),
    }


def _e_values(
    estimate: Coefficient,
    interval: tuple[float, float],
    term: Regressor,
    study: Study,
    response: Response,
) -> tuple[float, float]:
    low, high = interval
    nearer = 0.0 if low <= 0 <= high else min(abs(low), abs(high))
    sizes, cases = np.array([abs(estimate.value), nearer]) * term.unit, study.outcome.cases()
    is_common = cases is None or float(np.mean(cases > 0)) > _COMMON
    ratios = _risk_ratios(response.family.measure, (sizes / response.scale).clip(max=50), is_common)
    own, limit = (ratios + np.sqrt(ratios * (ratios - 1).clip(min=0))).tolist()
    return own, limit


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
