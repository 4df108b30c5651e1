"""From an analysis to the verdict that is reported."""

from collections.abc import Iterable, Iterator

import numpy as np

from houdini.causal.icp import active, data_checks
from houdini.causal.icp.analysis import Analysis
from houdini.causal.icp.certificates import invariance_certificates
from houdini.causal.icp.nearest import explain_rejection, nearest_set
from houdini.causal.records import Causes, Certificate, Experiment, Gradients, TestedSet
from houdini.causal.selection.selector import CauseSelection
from houdini.common.cores import one_thread

MOST_SETS_LISTED = 100


def verdict(analysis: Analysis, gradients: Gradients | None, notes: Iterable[str] = ()) -> Causes:
    """The certified and plausible causes. `notes` follow those of the analysis."""
    search, study, options = analysis.search, analysis.study, analysis.options
    results, is_tested = search.results, analysis.has_environments
    selection, certified = analysis.selection(gradients), analysis.certified
    effects = {*study.names(selection.effects), *options.follow}
    advise = analysis.status == "undetermined" or analysis.method.always_advises
    shift = search.least_shift
    with one_thread():
        return Causes(
            status=analysis.status,
            certified=certified,
            plausible=analysis.plausible(gradients),
            basis=analysis.selector.basis,
            method=options.method,
            alpha=options.alpha,
            p_values=_p_values(analysis),
            certified_by=analysis.certified_by,
            randomised=analysis.trial.arms,
            certificates=_certificates(analysis),
            withheld={
                study.variables[index].name: reason
                for index, reason in sorted(analysis.withheld.items())
                if study.variables[index].name not in certified
            },
            unstable=study.names(selection.unstable),
            likely_effects=[name for name in analysis.names if name in effects],
            stable_predictors=study.names(selection.stable),
            tolerance=None if shift is None else search.score_test.tolerance,
            least_shift=shift if shift is not None and np.isfinite(shift) else None,
            sets_tested=len(results.p_values) * is_tested,
            sets_passed=len(results.passing) * is_tested,
            passing_sets=[
                TestedSet(variables=study.names(results.subset(row)), p_value=results.p_values[row])
                for row in results.informative[: MOST_SETS_LISTED * is_tested]
            ],
            screened=None if results.screened is None else study.names(results.screened),
            nearest=None
            if len(results.passing)
            else explain_rejection(
                search.test, nearest_set(search.score_test, results), results.alpha
            ),
            intervals=search.intervals or None,
            next_experiment=_advice(analysis, selection) if advise else None,
            assumptions=list(_assumptions(analysis)),
            notes=[*analysis.notes, *notes, *(data_checks.caveats(study) if is_tested else ())],
            epsilon=gradients.epsilon if gradients else None,
            epsilon_rule=gradients.rule if gradients else None,
            gradients=gradients.variables if gradients else None,
        )


def _p_values(analysis: Analysis) -> dict[str, float]:
    """Each variable's smaller p-value from the two routes, corrected for their sharing α."""
    study, arms = analysis.study, analysis.trial.p_values
    of_sets = analysis.results.variable_p_values.copy()
    of_sets[list(analysis.withheld)] = 1
    by_name = dict(zip(study.names(study.all_variables), of_sets.tolist(), strict=True))
    return {
        name: min(1.0, min(by_name.get(name, 1.0), arms.get(name, 1.0)) / analysis.share)
        for name in analysis.names
    }


def _advice(analysis: Analysis, selection: CauseSelection) -> Experiment:
    doubted = (selection.effects | selection.unstable) - selection.plausible
    found = active.candidates(analysis)
    return active.advice(found, analysis.options, analysis.study.names(doubted))


def _certificates(analysis: Analysis) -> dict[str, Certificate]:
    study, trial = analysis.study, analysis.trial
    invariant = analysis.invariant_causes - study.subset(trial.certified)
    by_index = invariance_certificates(analysis.search, invariant)
    by_name = {study.variables[index].name: found for index, found in by_index.items()}
    return {name: by_name.get(name) or trial.certificate(name) for name in analysis.certified}


def _assumptions(analysis: Analysis) -> Iterator[str]:
    study, search = analysis.study, analysis.search
    if analysis.options.randomised:
        yield (
            "Each randomised variable was assigned at random within environments, after the "
            "variables under `precede` were fixed, and does not decide whose outcome is recorded."
        )
        if not analysis.has_environments:
            return
    if search.least_shift is None:
        yield "No environment acts on the outcome itself, only on the inputs."
    else:
        yield (
            "What the environments do to the outcome itself, and not through the inputs, varies "
            f"by at most {search.score_test.tolerance:.2g} residual standard deviations."
        )
    yield (
        "Every cause is among the inputs, and nothing unrecorded drives both the outcome and an "
        "input. Otherwise a certified variable is at best an indirect cause, and no error rate is "
        "promised."
    )
    yield from (*search.test.assumptions, *study.outcome.assumptions)
    if search.followers:
        yield "The variables that were set aside for following the outcome are not its causes."
    if not study.complete(study.all_variables).all():
        yield "Whether a cause is recorded does not depend on the outcome."
    if search.results.screened is not None:
        yield (
            "Screening kept every cause. It can miss a weak one, which then acts like an "
            "unrecorded variable."
        )
