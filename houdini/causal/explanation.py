"""From an analysis to the verdict that is reported: its certificates, notes and assumptions."""

from collections.abc import Iterable, Iterator

import numpy as np

from houdini.causal import active
from houdini.causal.analysis import Analysis
from houdini.causal.evidence import data_checks
from houdini.causal.records import (
    Causes,
    Certificate,
    EnvironmentShift,
    Gradients,
    NearestSet,
    Probabilities,
    TestedSet,
)
from houdini.common.cores import one_thread
from houdini.errors import counted, listing

MOST_SETS_LISTED = 100
_RIVALS = 4


def verdict(analysis: Analysis, gradients: Gradients | None, notes: Iterable[str] = ()) -> Causes:
    """The certified and plausible causes. `notes` follow those of the analysis."""
    study, options = analysis.study, analysis.options
    evidence, decision, pool = analysis.evidence, analysis.decision, analysis.measured.pool
    effects = {*study.names(decision.effects), *options.follow}
    advises = analysis.status == "undetermined" or analysis.method.always_advises
    causes = Causes(
        status=analysis.status,
        certified=analysis.certified,
        plausible=analysis.plausible,
        basis="joint_model",
        method=options.method,
        alpha=options.alpha,
        p_values=_p_values(analysis),
        probabilities={
            study.variables[index].name: Probabilities(**chances._asdict())
            for index, chances in evidence.chances.items()
        },
        certified_by=analysis.certified_by,
        randomised=analysis.trial.arms,
        summaries=list(options.summaries),
        withheld={n: why for n, why in _withheld(analysis) if n not in analysis.certified},
        unstable=study.names(decision.unstable),
        likely_effects=[name for name in analysis.names if name in effects],
        unordered=[
            name
            for name in study.names(decision.unordered | decision.plausible)
            if name not in analysis.measured.earlier
        ],
        predictors=study.names(evidence.predictors | analysis.measured.lone_predictors),
        stable_predictors=study.names(decision.stable),
        next_experiment=active.advice(analysis) if advises else None,
        assumptions=list(_assumptions(analysis)),
        notes=[*analysis.notes, *notes],
        epsilon=gradients.epsilon if gradients else None,
        epsilon_rule=gradients.rule if gradients else None,
        gradients=gradients.variables if gradients else None,
    )
    with one_thread():
        update: dict[str, object] = {
            "certificates": {name: _certificate(analysis, name) for name in analysis.certified}
        }
        if not analysis.has_environments:
            return causes.model_copy(update=update)
        if not analysis.method.is_classical:
            shifts = evidence.shifts[decision.counted & evidence.testable]
            update["tolerance"] = decision.tolerance
            update["least_shift"] = float(shifts.min()) if len(shifts) else None
        update |= {
            "rows_tested": (int(study.complete(analysis.subset(-1)).sum()), len(study)),
            "sets_tested": int(decision.counted.sum()),
            "sets_passed": int(decision.passing.sum()),
            "passing_sets": [
                TestedSet(
                    variables=study.names(analysis.subset(row)), p_value=analysis.p_values[row]
                )
                for row in analysis.informative[:MOST_SETS_LISTED]
            ],
            "screened": study.names(frozenset(pool)) if len(pool) < len(study.variables) else None,
            "nearest": None if decision.passing.any() else _nearest_set(analysis),
            "intervals": analysis.test.intervals(pool, decision.passing, analysis.alpha) or None,
            "notes": [
                *causes.notes,
                *_untestable(analysis),
                *data_checks.caveats(study, analysis.options.wholes),
            ],
        }
    return causes.model_copy(update=update)


def _p_values(analysis: Analysis) -> dict[str, float]:
    """Each variable's smaller p-value from the two routes, corrected for their sharing α."""
    decision, of_sets = analysis.decision, dict.fromkeys(analysis.names, 1.0)
    vetoed = decision.in_every_set - decision.certified
    for index in set(analysis.measured.pool) - vetoed if len(analysis.informative) else ():
        lacking = decision.counted & ~analysis.evidence.members[:, index]
        of_sets[analysis.study.variables[index].name] = float(analysis.p_values[lacking].max())
    arms = analysis.trial.p_values
    return {n: min(1.0, min(p, arms.get(n, 1.0)) / analysis.share) for n, p in of_sets.items()}


def _withheld(analysis: Analysis) -> Iterator[tuple[str, str]]:
    yield from analysis.trial.withheld.items()
    for index in sorted(analysis.decision.in_every_set - analysis.decision.certified):
        name, chances = analysis.study.variables[index].name, analysis.evidence.chances.get(index)
        if name in analysis.options.shortcuts:
            yield (
                name,
                "It is a shortcut: its relation to the outcome differs by environment.",
            )
        elif name in analysis.options.explained:
            yield (
                name,
                f"It may stand in for something in {analysis.options.explained[name]}, which "
                "predicts it and is not wholly among the variables that were tested.",
            )
        elif chances is not None and index not in analysis.measured.cut:
            rivals = {
                "it may follow the outcome. If not, list it under `precede`": chances.effect,
                "something unrecorded may drive both it and the outcome": chances.confounded,
                "it may do no more than mark the environments": 1 - sum(chances),
            }
            yield (
                name,
                f"Every set that passes holds it, but its probability of being a cause is only "
                f"{chances.cause:.2f}: {max(rivals, key=rivals.__getitem__)}.",
            )


def _certificate(analysis: Analysis, name: str) -> Certificate:
    """How much it can bear: a larger shift, or the loss of one environment."""
    if name in analysis.trial.certified:
        return analysis.trial.certificate(name)
    study, test, evidence = analysis.study, analysis.test, analysis.evidence
    (index,) = study.subset([name])
    lacking = np.flatnonzero(analysis.decision.counted & ~evidence.members[:, index])
    nearest = lacking[np.lexsort((evidence.shifts[lacking], -analysis.p_values[lacking]))[:_RIVALS]]
    rivals = [analysis.subset(analysis.informative[0]) - {index}, *map(analysis.subset, nearest)]
    needed = set()
    # With two environments, every comparison needs both.
    for rival in dict.fromkeys(rivals) if len(np.unique(study.environments)) > 2 else ():
        worst = int(np.abs(test.departures(rival).z_scores).argmax())
        rest = study.without_environment(worst)
        if not rest.outcome.column.varies or test.on(rest).p_value(rival) > analysis.alpha:
            needed.add(worst)
    return Certificate(
        lost_at_shift=None if analysis.method.is_classical else evidence.shifts[lacking].min(),
        depends_on=[study.environment_names[code] for code in sorted(needed)],
    )


def _nearest_set(analysis: Analysis) -> NearestSet:
    """The likeliest causes, without the worst environments until they pass, or half are gone."""
    test, study, subset = analysis.test, analysis.study, analysis.evidence.likeliest
    breaking, passes = [], False
    for _ in range(len(np.unique(study.environments)) // 2):
        shifts, z_scores, spreads = test.departures(subset)
        worst = int(np.abs(z_scores).argmax())
        name, spread = study.environment_names[worst], None if spreads is None else spreads[worst]
        breaking.append(
            EnvironmentShift(
                environment=name, shift=shifts[worst], spread=spread, z=z_scores[worst]
            )
        )
        study = study.without_environment(worst)
        if np.ptp(study.environments) == 0 or np.ptp(study.outcome.values) == 0:
            break
        test = test.on(study)
        if passes := test.p_value(subset) > analysis.alpha:
            break
    return NearestSet(
        variables=study.names(subset),
        p_value=analysis.test.p_value(subset),
        breaking=breaking,
        unit=test.unit,
        passes_without_them=passes,
    )


def _untestable(analysis: Analysis) -> Iterator[str]:
    """Notes on the sets that pass only for lack of evidence."""
    study, evidence, cut = analysis.study, analysis.evidence, analysis.measured.cut
    for name in study.names(cut):
        yield (
            f"The environments seem to be cut from '{name}': no two share a range of its values. "
            "Any set that holds it can then pass, so it is not certified. Name a column of sites "
            "or experiments as the environment, or name the experiments that set it under "
            "`interventions`."
        )
    tested = evidence.members[evidence.testable].sum(axis=0)
    if names := study.names(frozenset(i for i in analysis.measured.pool if not tested[i]) - cut):
        yield (
            f"No set that holds any of these can be tested: {listing(names)}. Each gives the "
            "environment away, or has too many levels or too few rows. Such sets pass, which keeps "
            "other variables from being certified. Drop those that cannot be causes."
        )
    elif not cut and (count := int((analysis.decision.passing & ~evidence.testable).sum())):
        yield (
            f"{counted(count, 'set')} passed untested, for too few rows or because their variables "
            "together give the environment away."
        )


def _assumptions(analysis: Analysis) -> Iterator[str]:
    study, decision = analysis.study, analysis.decision
    if analysis.options.randomised:
        yield (
            "Each randomised variable was assigned at random within environments, after the "
            "variables under `precede` were fixed, and does not decide whose outcome is recorded."
        )
        if not analysis.has_environments:
            return
    if analysis.method.is_classical or not analysis.has_environments:
        yield "No environment acts on the outcome itself, only on the inputs."
    else:
        yield (
            "What the environments do to the outcome itself, and not through the inputs, varies "
            f"by at most {decision.tolerance:.2g} residual standard deviations."
        )
    yield (
        "Every cause is among the inputs, and nothing unrecorded drives both the outcome and an "
        "input. Otherwise no error rate is promised, and a certified variable need not even be an "
        "indirect cause."
    )
    yield from (*analysis.test.assumptions, *study.outcome.assumptions)
    if not decision.counted.all():
        aside = listing(study.names(decision.effects))
        yield f"These were set aside as effects of the outcome, and are no causes: {aside}."
    if not study.complete(study.all_variables).all():
        yield "Whether a cause is recorded does not depend on the outcome."
    if analysis.has_environments and len(analysis.measured.pool) < len(study.variables):
        yield (
            "Screening kept every cause. It can miss a weak one, which then acts like an "
            "unrecorded variable."
        )
