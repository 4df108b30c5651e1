"""Explaining a run's predictions from images."""

from __future__ import annotations

import operator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Indices
from houdini.common.output.writer import Writer
from houdini.common.progress import Progress
from houdini.common.seeds import seed_for
from houdini.common.thinning import thinned
from houdini.errors import HoudiniError, listing, suggestion
from houdini.library.devices import resolve_device
from houdini.runs.checkpoints import digest
from houdini.runs.folder import RunFolder
from houdini.runs.predicting.bags import StoredBag, with_coded_bags
from houdini.runs.predicting.networks import CompiledProgram
from houdini.runs.predicting.new_rows import open_for_run
from houdini.runs.result import RankedProgram, Result
from houdini.runs.validation.observed import cohort_of
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.training.resumable import Fitter
from houdini.tasks.data.sources import Source, paths_of
from houdini.tasks.inputs.columns import with_missing
from houdini.tasks.tables.formats import ReadOptions
from houdini.tasks.tables.table import Table, resolve_path
from houdini.vision.explaining.bags import explain_bag
from houdini.vision.explaining.concepts import explain_by_concepts
from houdini.vision.explaining.hybrids import explain_by_hybrids, fit_modules
from houdini.vision.explaining.image_model import ImageModel, unit_of
from houdini.vision.explaining.page import explanation_page
from houdini.vision.explaining.records import Explanation
from houdini.vision.explaining.splicing import find_splice
from houdini.vision.folder import PageFolder

_FEWEST_IMAGES, _MOST_IMAGES = 100, 12_000
_HELD_OUT, _MOST_HELD_OUT = 4, 2000  # a quarter of the images are held out
_ROWS_SHOWN, _MOST_ROWS_SHOWN = 4, 50


@dataclass(frozen=True)
class Request:
    """What to explain, and how. The fields are arguments of `Run.explain`."""

    image: str | None
    method: str | None
    rows: tuple[int, ...]
    concepts: int
    modules: int

    def __post_init__(self) -> None:
        if self.method not in (None, "concepts", "hybrids"):
            raise HoudiniError(f"There is no method '{self.method}'. Give concepts or hybrids.")
        limits = {"concepts": (2, 64), "modules": (2, 16)}
        for name, (low, high) in limits.items():
            if not low <= operator.index(getattr(self, name)) <= high:
                raise HoudiniError(
                    f"There can be {low} to {high} {name}. Give a number in that range."
                )
        if len(self.rows) > _MOST_ROWS_SHOWN:
            raise HoudiniError(f"A page shows at most {_MOST_ROWS_SHOWN} rows. Name fewer.")


def explain(
    run: RunFolder,
    result: Result,
    ranked: RankedProgram,
    source: Source | None,
    request: Request,
    out: Path,
    seed: int,
    device: str,
    overwrite: bool,
    progress: Progress,
) -> Explanation:
    """See `Run.explain`."""
    stored, seed = CompiledProgram(run, ranked), operator.index(seed)
    image, spec = _image(stored, request.image), stored.model.task
    source, folders = (source, []) if source is not None else _own_table(stored, result)
    progress.start("Reading the images", 1)
    table = open_for_run(source, [*stored.inputs_read, image], ReadOptions(), stored.model)
    table = with_missing(replace(table, folders=[*folders, *table.folders]), spec.scalars)
    folder = PageFolder(out, Explanation, Writer([*paths_of(source), *run.files()], overwrite))
    if image in stored.model.bags:
        bag = StoredBag(run, stored.model, image, ranked.rank, device)
        return _of_bag(stored, bag, table, request, folder, seed, progress)
    table = with_coded_bags(table, run, stored.model, ranked.rank)
    model = ImageModel(stored, table, image, resolve_device(device))
    if len(model.rows) < _FEWEST_IMAGES:
        problem = f"explaining needs {_FEWEST_IMAGES} images, and finds {len(model.rows)}."
        raise table.error(image, None, f"{problem} Give a table with more.")
    splice = None if request.method == "hybrids" else find_splice(model)
    lack = f"No CNN reads '{image}' directly, so there is no layer to find concepts in."
    if splice is None and request.method == "concepts":
        raise HoudiniError(f"{run.path}: {lack} Use the method hybrids, which needs none.")
    if splice is None and request.method is None:
        table.notes.append(lack)
    chosen = _chosen(table, model.rows, request.rows)
    shuffled = np.random.default_rng(seed_for(seed, "rows")).permutation(model.rows)[:_MOST_IMAGES]
    held_out, train = np.split(shuffled, [min(_MOST_HELD_OUT, len(shuffled) // _HELD_OUT)])
    stack = model.images[image].pixels
    if not np.ptp(stack[train[:_FEWEST_IMAGES]], axis=0).any():
        raise table.error(image, None, "the images are all the same. Check the column.")
    key = digest(*(digest(stack[rows]) for rows in model.batches(train))), stored.model.weights
    with folder.working() as checkpoints:
        fitter = Fitter(seed, model.device, progress, checkpoints, (*key, ranked.rank))
        concepts = hybrids = None
        if splice:
            shown = chosen if len(chosen) else held_out[:_ROWS_SHOWN]
            study = _study(stored, source, table, held_out)
            parts = train, held_out, shown, request.concepts, fitter, study, spec.causes.alpha
            concepts = explain_by_concepts(splice, *parts)
        if request.method != "concepts":
            modular = fit_modules(stack, train, request.modules, fitter)
            progress.start("Swapping each module", 1)
            hybrids = explain_by_hybrids(model, modular, held_out, chosen)
            progress.advance()
        record = Explanation(
            program=stored.text,
            image=image,
            images=len(shuffled),
            unit=unit_of(stored.model),
            seed=seed,
            concepts=concepts,
            hybrids=hybrids,
            notes=[*dict.fromkeys(table.notes)],
        )
        folder.save(record, explanation_page(record))
    return record


def _of_bag(
    stored: CompiledProgram,
    bag: StoredBag,
    table: Table,
    request: Request,
    folder: PageFolder,
    seed: int,
    progress: Progress,
) -> Explanation:
    if not len(rows := np.flatnonzero(~bag.find(table).absent)):
        raise table.error(bag.name, None, "every cell is empty. Name each row's bag.")
    shown = _chosen(table, rows, request.rows) if request.rows else thinned(rows, _ROWS_SHOWN)
    with folder.working():
        found, tables = explain_bag(stored, bag, table, shown, progress)
        record = Explanation(
            program=stored.text,
            image=bag.name,
            images=len(rows),
            unit=unit_of(stored.model),
            seed=seed,
            bag=found,
            notes=[*dict.fromkeys(table.notes)],
        )
        folder.save(record, explanation_page(record), tables)
    return record


def _image(stored: CompiledProgram, named: str | None) -> str:
    inputs, where = stored.model.task.inputs, f"{stored.folder.path}: program {stored.ranked.rank}"
    bags, columns = stored.model.bags, stored.model.columns_for(stored.inputs_read)
    read = [name for name in columns if name in bags or inputs[name].item.name == "Image"]
    if named in bags:  # whose kinds can be shown whatever the program reads
        return named
    if not read:
        raise HoudiniError(
            f"{where} reads no image, so it has no CNN to explain. Choose another run or rank."
        )
    if many := [name for name in read if inputs[name].kind != "Image" and name not in bags]:
        raise HoudiniError(
            f"{where} reads several images in a row of {listing(many)}. Explain a run that has "
            "one image in each cell."
        )
    if named is None and len(read) > 1:
        raise HoudiniError(f"{where} reads the images {listing(read)}. Name one with --image.")
    if named not in (None, *read):
        raise HoudiniError(f"{where} reads no image '{named}'. {suggestion(str(named), read)}")
    return named or read[0]


def _own_table(stored: CompiledProgram, result: Result) -> tuple[list[Path], list[Path]]:
    """The task's tables and its folder: where the run was started, or else in the run's folder."""
    for folder in (Path(result.task).parent, stored.folder.path, stored.folder.path.parent):
        paths = [resolve_path(table, folder) for table in stored.model.task.data.tables]
        if (folder / Path(result.task).name).is_file() and all(map(Path.is_file, paths)):
            return paths, [folder]
    raise HoudiniError(
        f"{stored.folder.path}: a run keeps no images, and the table of {result.task} is not to be "
        "found from here. Give the table too."
    )


def _chosen(table: Table, usable: Indices, lines: tuple[int, ...]) -> Indices:
    row_of = {table.lines[row]: row for row in usable.tolist()[::-1]}
    if absent := [line for line in lines if line not in row_of]:
        raise HoudiniError(
            f"{table.source}: there is no image at {table.line_name} {absent[0]}. Choose from "
            f"{min(row_of)} to {max(row_of)}."
        )
    return np.array([row_of[line] for line in lines], np.intp)


def _study(stored: CompiledProgram, source: Source, table: Table, rows: Indices) -> Study | None:
    """These rows' outcomes and environments, if the table has both for every row."""
    with suppress(HoudiniError):
        cohort = cohort_of(stored, source, ReadOptions())
        if cohort.environment and len(cohort) == len(table):
            return replace(study_of(cohort).take(rows), variables=())
    return None
