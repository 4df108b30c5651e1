"""The last test for shortcuts: that of the predictions of the programs that read images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from houdini.causal.invariance.results import CLEARLY
from houdini.causal.shortcuts.directions import Direction
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.shortcuts.records import ImageCheck
from houdini.common.columns import Indices
from houdini.runs.model import Model
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.evaluation.ranking import rank
from houdini.synthesis.perception.protocol import FittedEncoder
from houdini.synthesis.scheduling.candidates import Finalist
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.discoveries import reason_not_to_discover


def checked_for_shortcuts(
    finalists: Sequence[Finalist],
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    encoders: Mapping[str, FittedEncoder],
) -> tuple[list[Finalist], list[ImageCheck]]:
    """The finalists in their last order, and what is known of each unlabelled image's shortcuts.

    A program fails if its prediction's slope differs between environments, or if it moves with a
    shortcut that was erased, whose traces a nonlinear program can find. It then yields to one that
    reads the same images and passes. If there is none, the check says that a shortcut remains.
    """
    checks = {image: fitted.check for image, fitted in encoders.items() if fitted.check}
    for name in (name for name in dataset.images if not model.task.inputs[name].visible):
        reason = reason_not_to_discover(dataset, name, model.has_image_modules)
        checks[name] = ImageCheck(image=name, finding="not_sought", reason=reason)
    rows = dataset.split.validation[dataset.environments.usable[dataset.split.validation] >= 0]
    if not (checks and dataset.cohort.environment and len(rows)) or data.known is not None:
        return list(finalists), list(checks.values())

    study = replace(study_of(dataset.cohort).take(rows), variables=())
    # Where the search found nothing, a second test would add to the error rate.
    doubted = [check for check in checks.values() if check.finding != "none"]
    reads, failed = list[set[str]](), list[set[str]]()
    for finalist in finalists:
        variables = finalist.candidate.program.reads
        read = [check for check in doubted if variables & {check.image, *check.variables}]
        predictions = finalist.predictions.mean(dim=0)[rows].double().numpy()
        readings = Readings(study, data.outcome.link(data.targets, predictions)[0])
        reads.append({check.image for check in read})
        failed.append({c.image for c in read if _fails(c, readings, dataset, rows)})

    scores = [finalist.score for finalist in finalists]
    sound = [
        (read, score.tier)
        for read, score, fails in zip(reads, scores, failed, strict=True)
        if not fails
    ]
    for index, score in enumerate(scores):
        if failed[index] and any(
            read >= reads[index] and tier == score.tier for read, tier in sound
        ):
            scores[index] = replace(score, tier=score.tier + 1, roles=frozenset())
    order = rank(scores) if any(failed) else range(len(scores))
    for name, check in checks.items():
        relying = [position for position, i in enumerate(order, start=1) if name in failed[i]]
        finding = "remains" if 1 in relying else check.finding
        checks[name] = check.model_copy(update={"finding": finding, "relying": relying})
    return [replace(finalists[i], score=scores[i]) for i in order], list(checks.values())


def _fails(check: ImageCheck, predictors: Readings, dataset: Dataset, rows: Indices) -> bool:
    alpha = dataset.cohort.task.spec.causes.alpha
    if check.chosen and check.chosen.erased:
        values = np.array([dataset.cohort.variables[s.variable].values for s in check.shortcuts])
        marks = values[:, rows].T
        return (
            predictors.leak_p_value(np.where(np.isnan(marks), np.nanmean(marks, axis=0), marks))
            <= alpha / CLEARLY
        )
    p_value = predictors.p_value(
        [Direction(axis, 0.0) for axis in np.eye(predictors.features.shape[1])]
    )
    return p_value is not None and p_value <= alpha
