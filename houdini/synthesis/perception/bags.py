"""A run's bags of images or tensors: coding them before the search, and describing them after."""

from collections.abc import Mapping
from dataclasses import replace

from houdini.bags.learning import Learnt, with_kinds
from houdini.bags.records import Gallery
from houdini.bags.survey import Galleries, surveyed
from houdini.common.thinning import thinned
from houdini.common.workers import Workers
from houdini.runs.result import Result
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.data.dataset import Dataset, encoded_with

_ROWS_FOR_GALLERIES = 40


def with_coded_bags(
    dataset: Dataset, seed: int, options: RunOptions, workers: Workers
) -> tuple[Dataset, dict[str, Learnt]]:
    if not dataset.cohort.bags:
        return dataset, {}
    cohort, learnt = with_kinds(
        dataset.cohort, dataset.split, seed, options.progress, options.device, workers
    )
    coded = encoded_with(replace(dataset, cohort=cohort), dataset.split)
    return replace(coded, cohort=cohort, notes=dataset.notes), learnt


def galleries_of(dataset: Dataset, learnt: Mapping[str, Learnt]) -> list[Gallery]:
    """Typical items of each kind, from some training rows."""
    rows, galleries = thinned(dataset.split.train, _ROWS_FOR_GALLERIES).tolist(), []
    for name, own in learnt.items():
        nearest = Galleries(bags := dataset.cohort.bags[name], own.coding, own.kinds)
        for file in surveyed(bags, own.coding, own.embedder, rows):
            nearest.add(file)
        galleries += nearest.galleries()
    return galleries


def with_kinds_described(result: Result, learnt: Mapping[str, Learnt]) -> Result:
    """A program that reads a pooled score holds a network, and so has no formula."""
    pooled = {name for own in learnt.values() for name in own.kinds.pooled}
    programs = [
        program.model_copy(update={"formula": None, "kind": "mixed"})
        if program.formula and pooled.intersection(program.reads)
        else program
        for program in result.programs
    ]
    kinds = {name: own.kinds for name, own in learnt.items()}
    return result.model_copy(update={"programs": programs, "kinds": kinds})
