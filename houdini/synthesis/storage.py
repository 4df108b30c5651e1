"""Saving a finished run, and loading its weights back."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from houdini.common.files import write_bytes, write_record, writing
from houdini.errors import HoudiniError
from houdini.library.readers import Reader
from houdini.synthesis.folder import RunFolder
from houdini.synthesis.model import Model
from houdini.synthesis.records import Result
from houdini.tasks.dataset import Dataset


def save_run(
    folder: RunFolder,
    result: Result,
    model: Model,
    dataset: Dataset,
    readers: Mapping[str, Reader],
    programs: Sequence[Mapping[str, Tensor]],
) -> None:
    with writing(folder.path):
        folder.clear()
    for place, name in enumerate(model.task.images):
        _save_weights(folder.reader_weights(place), readers[name].state_dict())
    for rank, weights in enumerate(programs, start=1):
        _save_weights(folder.program_weights(rank), weights)
    parts = np.empty(len(dataset.cohort), dtype=object)
    for name, rows in dataset.split.items():
        parts[rows] = name
    lines = (
        f"{line},{part}\n" for line, part in zip(dataset.cohort.table.lines, parts, strict=True)
    )
    write_bytes(folder.split, "".join(["line,split\n", *lines]).encode())
    write_record(folder.model, model)
    write_record(folder.result, result)


def load_weights(module: nn.Module, path: Path) -> None:
    try:
        module.load_state_dict(load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise HoudiniError(
            f"{path}: the weights cannot be loaded ({' '.join(str(error).split())}). Restore the "
            "file, or run the task again."
        ) from None


def _save_weights(path: Path, weights: Mapping[str, Tensor]) -> None:
    write_bytes(path, save({name: tensor.contiguous() for name, tensor in weights.items()}))
