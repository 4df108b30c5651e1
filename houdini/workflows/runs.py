"""Opening a finished run, and using it. Torch is imported only to predict or export."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from houdini.common.files import read_record
from houdini.common.output.writer import Writer
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.model import Model
from houdini.runs.result import RankedProgram, Result
from houdini.tasks.data.sources import Source
from houdini.tasks.tables.formats import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

    from houdini.causal.effects.records import WhatIf
    from houdini.runs.exports.torch_module import Predictor


@dataclass(frozen=True)
class Run:
    """A finished run, stored in `folder`. `result` has the fields of its `result.json`."""

    folder: Path
    result: Result

    def predict(
        self,
        table: Source,
        *,
        rank: int = 1,
        times: float | Sequence[float] = (),
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
        progress: Progress = SILENT,
    ) -> pd.DataFrame:
        """Apply a ranked program to each row. The table needs only the columns that it reads.

        For a Survival outcome, `times` adds the survival probability at each. What was imputed or
        lies outside the training range is listed in the frame's `attrs["notes"]`.
        """
        ranked = self.program(rank)
        from houdini.runs.predict import apply_program

        moments = np.array(times, dtype=float, ndmin=1).tolist()
        reading = ReadOptions(sheet, decimal, encoding)
        return apply_program(RunFolder(self.folder), ranked, table, reading, moments, progress)

    def whatif(
        self,
        table: Source,
        set: Mapping[str, object],
        versus: Mapping[str, object] | None = None,
        *,
        time: float | None = None,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
        seed: int = 0,
        progress: Progress = SILENT,
    ) -> WhatIf:
        """The mean effect of setting variables, with the other plausible causes held fixed.

        It is fitted on the table, which needs the outcome too. A variable that `versus` does not
        name is compared with each row's observed value.
        """
        from houdini.workflows.whatif import estimate

        model = read_record(RunFolder(self.folder).model, Model, REMEDY)
        reading, arms = ReadOptions(sheet, decimal, encoding), (set, versus or {})
        return estimate(self.result, model, table, reading, arms, time, seed, progress)

    def to_module(self, rank: int = 1) -> Predictor:
        """A torch module from raw values, which its `description` lists, to predictions."""
        ranked = self.program(rank)
        from houdini.runs.exports.torch_module import Predictor
        from houdini.runs.program import StoredProgram

        return Predictor(StoredProgram(RunFolder(self.folder), ranked))

    def export(self, path: str | PathLike[str], *, rank: int = 1, overwrite: bool = False) -> None:
        """Write `to_module(rank)` as a file that `torch.export.load` runs without Houdini.

        An earlier export is replaced, and any other file only with `overwrite`.
        """
        if Path(path).suffix != ".pt2":
            raise HoudiniError(f"{path}: torch.export expects the suffix .pt2. End the name in it.")
        from houdini.runs.exports.torch_module import exported, is_export

        writer = Writer(RunFolder(self.folder).files(), overwrite)
        writer.check(Path(path), is_export)
        writer.write(Path(path), exported(self.to_module(rank)), is_export)

    def write_report(self, *, overwrite: bool = False) -> Path:
        """Write `report.html` and the plots afresh, from what the folder holds.

        A file of the same name that Houdini did not write is replaced only with `overwrite`.
        """
        from houdini.report import page

        page.write_report(
            folder := RunFolder(self.folder), self.result, Writer(overwrite=overwrite)
        )
        return folder.report

    def to_frame(self) -> pd.DataFrame:
        """A row for each ranked program, and one for the constant predictor."""
        return self.result.to_frame()

    def _repr_html_(self) -> str:
        from houdini.report.page import notebook_html

        return notebook_html(self.result)

    def program(self, rank: int = 1) -> RankedProgram:
        """The record of one ranked program, by default the top one."""
        if not 1 <= rank <= len(self.result.programs):
            raise HoudiniError(
                f"{self.folder}: there is no program of rank {rank}. Choose one from 1 to "
                f"{len(self.result.programs)}."
            )
        return self.result.programs[rank - 1]


def load_run(folder: str | PathLike[str]) -> Run:
    """Open a run folder."""
    return Run(Path(folder), read_record(RunFolder(Path(folder)).result, Result, REMEDY))
