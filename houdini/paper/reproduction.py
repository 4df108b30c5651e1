"""Running any of the paper's experiments."""

from collections.abc import Sequence
from itertools import chain
from os import PathLike
from pathlib import Path

import pandas as pd

from houdini.common.output.writer import Ledger, Writer
from houdini.common.progress import Progress
from houdini.errors import HoudiniError, suggestion
from houdini.library.devices import resolve_device
from houdini.paper import trials
from houdini.paper.comparison import compare_methods
from houdini.paper.experiments import PARTS
from houdini.paper.tables import ResultTable
from houdini.paper.workspace import Workspace
from houdini.report.spreadsheet import as_csv
from houdini.tasks.builtin import intervened_mnist
from houdini.tasks.builtin.mnist import load_digits, load_qmnist

NAMES = (*PARTS, "icp")
_SEEDS = 4


def reproduce(
    out: Path,
    parts: Sequence[str],
    mnist: str | PathLike[str] | None,
    quick: bool,
    seeds: int | None,
    device: str,
    progress: Progress,
    overwrite: bool = False,
) -> list[ResultTable]:
    """Run the parts, or all of them, and save each table as CSV and each figure as SVG."""
    for name in parts:
        if name not in NAMES:
            raise HoudiniError(f"There is no part '{name}'. {suggestion(name, NAMES)}")
    size = trials.QUICK if quick else trials.FULL
    is_on_gpu = resolve_device(device).type == "cuda"
    backbone_size = size if is_on_gpu else trials.FOR_DEEP_NETWORKS
    if quick and not is_on_gpu:
        backbone_size = trials.QUICK_FOR_DEEP_NETWORKS
    digits = load_digits(mnist) if quick or mnist is not None else load_qmnist()
    progress.note(intervened_mnist.about(digits))
    count = seeds or (1 if quick else _SEEDS)
    writer = Writer(overwrite=overwrite)
    workspace = Workspace(out, digits, size, backbone_size, range(count), device, progress, writer)
    workspace.claim()

    result_tables = []
    for name in dict.fromkeys(parts or NAMES):
        result_tables.append(
            compare_methods(workspace) if name == "icp" else _run_part(workspace, name)
        )
        _save(result_tables[-1], out / name, writer)
    return result_tables


def _run_part(workspace: Workspace, name: str) -> ResultTable:
    conditions = PARTS[name].trials(workspace)
    workspace.run_all(chain(*conditions.values()))
    return PARTS[name].describe(
        {key: list(map(workspace.result, by_seed)) for key, by_seed in conditions.items()}
    )


def _save(result_table: ResultTable, base_path: Path, writer: Writer) -> None:
    table = pd.DataFrame(list(result_table.rows), columns=list(result_table.headers))
    texts = {".csv": as_csv(table.set_index(result_table.headers[0])), ".svg": result_table.svg}
    files = {base_path.with_suffix(end): text.encode() for end, text in texts.items() if text}
    writer.write(files, Ledger("reproduce"))
