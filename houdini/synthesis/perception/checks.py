"""The last test for shortcuts: that of the predictions of the programs that read images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from houdini.causal.invariance.protocol import CLEARLY
from houdini.causal.shortcuts.directions import Direction
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.shortcuts.records import ImageCheck
from houdini.common.columns import Indices
from houdini.regression.basis import LINEAR_LIMITS
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.evaluation.ranking import rank
from houdini.synthesis.perception.pretraining import Perception
from houdini.synthesis.scheduling.candidates import Finalist
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.discoveries import reason_not_to_discover


def checked_for_shortcuts(
    finalists: Sequence[Finalist], perception: Perception
) -> tuple[list[Finalist], list[ImageCheck]]:
    """The finalists in their order, and what is known of each unlabelled image's shortcuts.

    A program fails if its prediction's slope differs between environments, or if it moves with a
    shortcut that was erased, whose traces a nonlinear program can find. It then yields to one that
    reads the same images and passes. If the top program fails, a shortcut counts as remaining.
    """
    dataset, model, data = perception.dataset, perception.model, perception.data
    checks = dict(perception.checks)
    for name in dataset.images:
        if name not in checks and not model.declared.inputs[name].visible:
            reason = reason_not_to_discover(dataset, name) or "it is read as one of a few classes."
            checks[name] = ImageCheck(image=name, finding="not_sought", reason=reason)
    rows = dataset.split.validation[dataset.environments.usable[dataset.split.validation] >= 0]
    if not (checks and dataset.cohort.environment and len(rows)) or data.known is not None:
        return [finalists[i] for i in rank([f.score for f in finalists])], list(checks.values())

    study = replace(study_of(dataset.cohort).take(rows), variables=())
    # Where the search cleared the features, a second test would add to the error rate.
    doubted = [n for n, check in checks.items() if check.finding != "none" or not check.features]
    reads, failed, sound = list[set[str]](), list[set[str]](), []
    for finalist in finalists:
        program = finalist.candidate.program
        reads.append({n for n in doubted if program.reads & {*model.scope.visible.get(n, [n])}})
        predictions = finalist.predictions.mean(dim=0)[rows].double().numpy()
        # Only a line is fitted, since a curve could repair the prediction that is being tested.
        readings = Readings(study, data.outcome.link(data.targets, predictions)[0], LINEAR_LIMITS)
        failed.append({n for n in reads[-1] if _fails(checks[n], readings, dataset, rows)})
        if not failed[-1]:
            sound.append(len(reads) - 1)

    scores = [finalist.score for finalist in finalists]
    for index, score in enumerate(scores):
        rivals = (i for i in sound if reads[i] >= reads[index] and scores[i].tier == score.tier)
        if index not in sound and next(rivals, None) is not None:
            scores[index] = replace(score, tier=score.tier + 1, roles=frozenset())
    order = rank(scores)
    for name, check in checks.items():
        relying = [position for position, i in enumerate(order, start=1) if name in failed[i]]
        finding = "remains" if 1 in relying else check.finding
        checks[name] = check.model_copy(update={"finding": finding, "relying": relying})
    return [replace(finalists[i], score=scores[i]) for i in order], list(checks.values())


def _fails(check: ImageCheck, predictors: Readings, dataset: Dataset, rows: Indices) -> bool:
    alpha = dataset.cohort.task.spec.causes.alpha
    if check.chosen and check.chosen.erased:
        columns = (dataset.cohort.variables[s.variable].take(rows) for s in check.shortcuts)
        marks = [np.where(c.known, c.values, c.values[c.known].mean()) for c in columns]
        return predictors.leak_p_value(np.array(marks).T) <= alpha / CLEARLY
    axes = np.eye(predictors.features.shape[1])
    p_value = predictors.p_value([Direction(axis, 0.0) for axis in axes])
    return p_value is not None and p_value <= alpha
