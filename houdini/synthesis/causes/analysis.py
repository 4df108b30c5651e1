"""Finding the causes, and their effects, in a task's rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from houdini.causal.analysis import Analysis
from houdini.causal.effects.sizes import effects_of
from houdini.causal.evidence.stand_ins import explained_by
from houdini.causal.explanation import verdict
from houdini.causal.invariance.protocol import CLEARLY
from houdini.causal.options import IcpOptions
from houdini.causal.records import Causes, Gradients
from houdini.causal.study import Study
from houdini.common.columns import Column, Indices
from houdini.common.cores import one_thread
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, listing, suggestion
from houdini.outcomes.real import Real
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.synthesis.causes.descriptors import descriptors
from houdini.synthesis.causes.summaries import Summarised, frame_of, summarised
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.environments import withheld

_ROWS_TO_GUIDE = 10_000


def analyse(
    cohort: Cohort,
    rows: Indices | None = None,
    progress: Progress = SILENT,
    seed: int = 0,
    checkpoints: Checkpoints | None = None,
    only_guides: bool = False,
) -> Analysis:
    """Test the sets of the cohort's variables, on the given rows or on all.

    An analysis that `only_guides` the search gives no verdict, so a sample of a large table serves.
    """
    spec, study = cohort.task.spec, study_of(cohort)
    check_interventions(cohort)
    unused = withheld(len(study.environment_names), spec.data, seed_for(seed, "split"))
    settings = spec.causes.model_dump(exclude={"epsilon"}, exclude_none=True)
    options = IcpOptions(**settings, shortcuts=cohort.shortcuts, seed=seed)
    if only_guides:
        options = replace(options, most_rows=_ROWS_TO_GUIDE)
    progress.start("Testing invariance" + ("" if rows is None else ", without the test rows"), 1)
    limitations = _limitations(cohort)
    if spec.structures and cohort.labelled_structure is None:
        with one_thread(), np.errstate(all="ignore"):
            study, options = _with_structures(cohort, study, options, rows, limitations)
    study = study if rows is None else study.take(rows)
    analysis = (checkpoints or Checkpoints()).latest(
        ("analysis", rows is None),
        digest(study, unused, options, limitations),
        lambda: Analysis(study, options, limitations, unused, progress),
    )
    progress.advance()
    return analysis


def _with_structures(
    cohort: Cohort, study: Study, options: IcpOptions, rows: Indices | None, notes: list[str]
) -> tuple[Study, IcpOptions]:
    """With the lists' summaries as variables, and a bar on what else those inputs explain."""
    spec, has_environments = cohort.task.spec, cohort.environment is not None
    # In one environment, an analysis that only guides the search rules out no input.
    chooses, found = has_environments or rows is None, Summarised()
    rows = np.arange(len(cohort)) if rows is None else rows
    if spec.plain_lists:
        found = summarised(cohort, frame_of(cohort), study, rows, options.seed, chooses)
    study = replace(study, variables=(*study.variables, *found.columns))
    if found.chosen:
        notes.append(
            "Up to a third of the rows chose these summaries, and count as lacking them in the "
            f"tests and effects: {listing(found.chosen)}."
        )
    explained: dict[str, str] = {}
    for name in (n for n in spec.structures if has_environments and n not in options.follow):
        own = [summary for summary, reads in found.reads.items() if name in reads]
        own += cohort.of_bags.get(name, ())
        values, level = descriptors(cohort, name)[:, rows], options.alpha / CLEARLY
        explained |= dict.fromkeys(explained_by(values, own, study.take(rows), level), name)

    def with_summaries(names: Collection[str]) -> list[str]:
        return [*names, *(summary for summary, reads in found.reads.items() if reads <= {*names})]

    timed = [name for name in spec.visits if spec.landmark is not None]
    return study, replace(
        options,
        precede=with_summaries(options.precede),
        adjust=None if options.adjust is None else with_summaries(options.adjust),
        summaries=list(found.reads),
        landmarked=with_summaries(timed),
        explained=explained,
        wholes=cohort.wholes,
    )


def check_interventions(cohort: Cohort) -> None:
    """Refuse an intervention in an environment that the table lacks."""
    known = cohort.environment.levels if cohort.environment else ()
    for name in cohort.task.spec.causes.interventions:
        if name not in known:
            raise HoudiniError(
                f"{cohort.task.path}: [causes] interventions: there is no environment '{name}'. "
                f"{suggestion(name, known)}"
            )


def verdict_on(
    cohort: Cohort,
    analysis: Analysis,
    gradients: Gradients | None = None,
    notes: Iterable[str] = (),
) -> Causes:
    """The verdict of an analysis of all rows, with the effects of the variables that it names."""
    causes, adjustment = verdict(analysis, gradients, notes), analysis.adjustment
    earlier = {*causes.predictors}.intersection(adjustment.earlier) - {*adjustment.design}
    with one_thread():
        effects, unestimated = effects_of(
            analysis.design.study,
            {*causes.plausible, *causes.randomised, *earlier},
            adjustment,
            cohort.task.spec.data.environment,
            analysis.options.seed,
            auxiliary=causes.likely_effects,
        )
    update = {"effects": effects, "unestimated": unestimated, "adjustment": adjustment}
    return causes.model_copy(update=update | {"outcome_level": cohort.outcome.positive_level})


def study_of(cohort: Cohort) -> Study:
    """The cohort as the plain arrays that the causal methods take."""
    environment, outcome = cohort.environment, cohort.outcome
    if (items := cohort.labelled_structure) is not None:
        # Such a task has no variable to test, and each row needs only some value.
        row_of_item = np.repeat(np.arange(len(cohort)), items.lengths)[outcome.column.known]
        means = np.bincount(row_of_item, outcome.values[outcome.column.known]) / np.bincount(
            row_of_item
        )
        outcome = Real(Column(outcome.column.name, "Real", means))
    return Study(
        tuple(column for name, column in cohort.variables.items() if name not in cohort.untested),
        outcome,
        environment.values.astype(np.intp) if environment else np.zeros(len(cohort), np.intp),
        environment.levels if environment else ("",),
        cohort.groups,
    )


def _limitations(cohort: Cohort) -> list[str]:
    spec, notes = cohort.task.spec, cohort.doubts
    if spec.data.controls:
        notes.append(
            "Environments made by stratifying on controls certify nothing, since any set that "
            "holds the controls passes. Name a column of sites or experiments as the environment."
        )
    elif cohort.environment is None:
        notes.append("The task names no environment. Name a column of sites or experiments as one.")
    if unlabelled := [name for name, image in spec.images.items() if not image.visible]:
        notes.append(
            f"Images without visible variables cannot be tested: {listing(unlabelled)}. A cause "
            "that only they show acts like an unrecorded variable."
        )
    if cohort.discovered:
        notes.append(
            "These were learnt from other rows, and so are tested on the test rows alone: "
            f"{listing(cohort.discovered)}. Each is a network's reading, and not the thing itself. "
            "What it misses of a cause in the image acts like an unrecorded variable."
        )
    if cohort.of_bags:
        notes.append(
            f"The kinds of item in {listing(cohort.of_bags)} are a model's reading. What they miss "
            "of a cause in the items acts like an unrecorded variable. A bag's shares add up to 1, "
            "so more of one kind is always less of the others."
        )
    if others := [name for name in spec.structures if name not in spec.plain_lists | spec.bags]:
        notes.append(
            f"These inputs have no summaries to test: {listing(others)}. No variable that they "
            "predict is certified by invariance."
        )
    return notes
