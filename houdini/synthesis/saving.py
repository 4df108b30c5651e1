"""Writing a finished run to its folder."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from houdini.bags.learning import Learnt
from houdini.common.columns import Indices
from houdini.common.files import as_json, sha256
from houdini.common.output.staging import open_stage
from houdini.common.output.writer import Writer
from houdini.language.primitives import PRIMITIVES, users_primitives
from houdini.language.terms import modules_in
from houdini.library.store.row_hashes import SEEN
from houdini.library.weights import Weights, as_bytes
from houdini.outcomes.censoring import Hazard
from houdini.runs.diagnostics import Diagnostics
from houdini.runs.folder import RunFolder
from houdini.runs.model import Model, StoredModule
from houdini.runs.result import Result
from houdini.runs.validation.comparators import Comparators
from houdini.synthesis.perception.protocol import FittedEncoder
from houdini.synthesis.scheduling.candidates import Finalist
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.reuse import LibrarySelection
from houdini.tasks.data.dataset import Dataset


def completed_model(
    model: Model,
    data: TrainingData,
    finalists: Sequence[Finalist],
    encoders: Mapping[str, FittedEncoder],
    selection: LibrarySelection,
    bags: Mapping[str, Learnt],
) -> Model:
    """The model with what training added: baseline hazards, and the modules that programs call."""
    hazards = [baseline_hazards(data, finalist, data.targets.train) for finalist in finalists]
    programs = [finalist.candidate.program for finalist in finalists]
    called = sorted(set[str]().union(*(modules_in(program.term) for program in programs)))
    predictors = [*programs, *(finalist.predictor.program for finalist in finalists)]
    primitives = {node.name for program in predictors for node in program if node.name}
    registered = sorted(primitives & users_primitives().keys())
    update = {
        "hazards": [hazard for each in hazards for hazard in each],
        "modules": {name: _stored(selection.adapted[name]) for name in called},
        "readers": {image: fitted.origin for image, fitted in encoders.items() if fitted.origin},
        "kinds": {name: learnt.kinds for name, learnt in bags.items()},
        "registered": {name: PRIMITIVES[name].signature for name in registered},
    }
    return model.model_copy(update=update)


def baseline_hazards(data: TrainingData, finalist: Finalist, rows: Indices) -> list[Hazard]:
    """The finalist's baseline hazard on these rows, if the outcome has one."""
    if not data.outcome.predicts_times:
        return []
    risks = finalist.predictions.mean(dim=0).double().numpy()
    return data.outcome.take(rows).baseline_hazards(risks[rows])


def save_run(
    folder: RunFolder,
    result: Result,
    model: Model,
    comparators: Comparators,
    diagnostics: Diagnostics,
    dataset: Dataset,
    finalists: Sequence[Finalist],
    encoders: Mapping[str, FittedEncoder],
    bags: Mapping[str, Learnt],
    selection: LibrarySelection,
    rows_seen: Weights,
) -> None:
    """Store all that predicting needs, with copies of the library's modules."""
    files = {folder.fingerprints: rows_seen}
    for index, image in enumerate(model.task.images):
        if image in encoders:
            files[folder.encoder_weights(index)] = encoders[image].encoder.state_dict()
    for index, learnt in enumerate(bags.values()):
        arrays = learnt.coding.arrays | learnt.embedder.arrays
        files[folder.bag_weights(index)] = {k: torch.tensor(v) for k, v in arrays.items()}
    for index, name in enumerate(model.modules):
        files[folder.module_weights(index)] = dict(selection.adapted[name].module.weights)
    for position, finalist in enumerate(finalists, start=1):
        files[folder.program_weights(position)] = finalist.candidate.weights or {}
    contents = {path: as_bytes(tensors) for path, tensors in files.items()}
    hashes = {folder.name_of(path): sha256(weights) for path, weights in contents.items()}
    contents |= {
        folder.split: _split_as_csv(dataset).encode(),
        folder.model: as_json(model.model_copy(update={"weights": hashes})),
        folder.comparators: comparators.model_dump_json().encode() + b"\n",
        folder.diagnostics: as_json(diagnostics),
        folder.result: as_json(result),
    }
    open_stage(folder.path)
    folder.update(contents, Writer())


def _stored(adapted: AdaptedModule) -> StoredModule:
    architecture, digest = adapted.module.architecture, adapted.match.entry.hash
    return StoredModule(architecture=architecture, output=adapted.output, hash=digest)


def training_hashes(
    rows: Fingerprints, model: Model, finalists: Sequence[Finalist], selection: LibrarySelection
) -> Weights:
    """Hashes of the training rows, for the modules that a library may later take from this run."""
    by_key = {"groups": rows.trained(rows.of_groups)}
    for position, finalist in enumerate(finalists, start=1):
        reads = finalist.candidate.program.reads
        by_key[f"values/{position}"] = rows.trained(rows.of_values(reads), rows.of_table(reads))
    for image in rows.dataset.images:
        hashes = [rows.trained(rows.of_images(image))]
        if origin := model.readers.get(image):
            hashes.append(selection.adapted[origin.module].match.training_hashes)
        by_key[f"image/{image}"] = np.concatenate(hashes)
    return {f"{SEEN}/{name}": torch.from_numpy(hashes) for name, hashes in by_key.items()}


def _split_as_csv(dataset: Dataset) -> str:
    table, parts = dataset.cohort.table, np.empty(len(dataset.cohort), dtype=object)
    for name, rows in dataset.split.items():
        parts[rows] = name
    columns = {"line": table.lines, "split": parts.tolist()}
    if table.files:
        numbers = {path: number for number, path in enumerate(dict.fromkeys(table.files), 1)}
        columns["table"] = [numbers[path] for path in table.files]
    records = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, record)) + "\n" for record in records)
