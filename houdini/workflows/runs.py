"""Opening a finished run, and using it. Only networks and torch's exports import torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from houdini.common.choices import imported
from houdini.common.files import read_record
from houdini.common.output.writer import Ledger, Writer
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError
from houdini.runs.exports.formats import FORMULA_FORMATS
from houdini.runs.exports.formula import StoredFormula
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.result import RankedProgram, Result
from houdini.runs.validation.records import Performance, Validation
from houdini.tasks.data.sources import Source
from houdini.tasks.tables.formats import ReadOptions

if TYPE_CHECKING:
    import pandas as pd
    import sympy

    from houdini.causal.effects.records import WhatIf
    from houdini.runs.exports.torch_module import Predictor
    from houdini.vision.explaining.records import Explanation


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
        harmonise: str | PathLike[str] | None = None,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
        visits: Mapping[str, Source] | None = None,
        progress: Progress = SILENT,
    ) -> pd.DataFrame:
        """Apply a ranked program to each row. The table needs only the columns that it reads.

        For a Survival outcome, `times` adds the survival probability at each, and with competing
        events the cumulative incidence. `harmonise` is the folder of a library's module that images
        go through first. `visits` gives each `List[Record]` input its table. What was imputed or
        lies outside the training range is listed in the frame's `attrs["notes"]`.
        """
        ranked = self.program(rank)
        from houdini.runs.predicting.outputs import apply_program, open_program

        moments = np.array(times, dtype=float, ndmin=1).tolist()
        reading = ReadOptions(sheet, decimal, encoding, visits=visits or {})
        return apply_program(
            open_program(RunFolder(self.folder), ranked, harmonise),
            table,
            reading,
            moments,
            progress,
        )

    def score(
        self,
        table: Source,
        *,
        rank: int = 1,
        time: float | None = None,
        threshold: float | None = None,
        harmonise: str | PathLike[str] | None = None,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
        visits: Mapping[str, Source] | None = None,
        progress: Progress = SILENT,
    ) -> Performance:
        """Judge a ranked program on other rows, by environment and beside simple models.

        Survival is judged `time` after each row's entry, by default at the median follow-up. The
        net benefit is that of acting on a risk of `threshold` or more, by default the mean risk.
        """
        ranked = self.program(rank)
        from houdini.runs.predicting.outputs import open_program
        from houdini.workflows.validation.scoring import score

        stored = open_program(RunFolder(self.folder), ranked, harmonise)
        return score(
            stored,
            table,
            ReadOptions(sheet, decimal, encoding, visits=visits or {}),
            time,
            threshold,
            progress,
        )

    def explain(
        self,
        table: Source | None = None,
        *,
        rank: int = 1,
        image: str | None = None,
        method: Literal["concepts", "hybrids"] | None = None,
        rows: Sequence[int] = (),
        concepts: int = 12,
        modules: int = 3,
        out: str | PathLike[str] | None = None,
        seed: int = 0,
        device: str = "auto",
        overwrite: bool = False,
        progress: Progress = SILENT,
    ) -> Explanation:
        """Find what in an image causes a program's prediction, and write a page about it in `out`.

        It learns from the images of `table`, by default the task's own. `rows` are lines of that
        file, or positions in a DataFrame, to explain one by one. By default both methods are used,
        and `out` is the folder `explanation` in the run's.
        """
        ranked = self.program(rank)
        from houdini.vision.explaining.explain import Request, explain

        request = Request(image, method, tuple(rows), concepts, modules)
        folder = Path(out) if out else RunFolder(self.folder).explanation
        run = RunFolder(self.folder), self.result, ranked
        return explain(*run, table, request, folder, seed, device, overwrite, progress)

    @property
    def validation(self) -> Validation | None:
        """What `validate` found, if it made this run."""
        path = RunFolder(self.folder).validation
        return read_record(path, Validation, REMEDY) if path.exists() else None

    def whatif(
        self,
        table: Source,
        set: Mapping[str, object],
        versus: Mapping[str, object] | None = None,
        *,
        adjust: Sequence[str] | None = None,
        time: float | None = None,
        sheet: str | None = None,
        decimal: Literal[".", ","] | None = None,
        encoding: str | None = None,
        visits: Mapping[str, Source] | None = None,
        seed: int = 0,
        progress: Progress = SILENT,
    ) -> WhatIf:
        """The mean effect of setting variables, adjusted for `adjust`, or else as in the verdict.

        It is fitted on the table, which needs the outcome too. A variable that `versus` does not
        name is compared with each row's observed value.
        """
        from houdini.workflows.whatif import estimate

        folder = RunFolder(self.folder)
        reading, arms = (
            ReadOptions(sheet, decimal, encoding, visits=visits or {}),
            (set, versus or {}),
        )
        return estimate(self.result, folder, table, reading, arms, adjust, time, seed, progress)

    def to_module(self, rank: int = 1) -> Predictor:
        """A torch module from raw values, which its `description` lists, to predictions."""
        ranked = self.program(rank)
        from houdini.runs.exports.torch_module import Predictor
        from houdini.runs.predicting.networks import CompiledProgram

        return Predictor(CompiledProgram(RunFolder(self.folder), ranked))

    def to_sympy(self, rank: int = 1) -> sympy.Expr | dict[str, sympy.Expr]:
        """A program's formula as a SymPy expression. Classes give a dict of log odds.

        A test of a level is a symbol that is 0 or 1, such as `[arm = a]`.
        """
        formula = self._formula(rank)
        from houdini.runs.exports.symbolic import SympyTranslator

        return SympyTranslator(formula).expression()

    def to_latex(self, rank: int = 1) -> str:
        """A program's formula as equations, for LaTeX's math mode with amsmath."""
        formula = self._formula(rank)
        from houdini.runs.exports.latex import latex

        return latex(formula)

    def export(self, path: str | PathLike[str], *, rank: int = 1, overwrite: bool = False) -> None:
        """Write a program as a file that needs no Houdini. The suffix chooses its format.

        A formula can be a `.py` file with `predict(frame)`, or a `.tex` document. It or a network
        can be a `.pt2` file for `torch.export.load`, which holds `to_module(rank)`. An unedited
        export is replaced, and any other file only with `overwrite`.
        """
        path, writer = Path(path), Writer(RunFolder(self.folder).files(), overwrite)
        ledger = Ledger("export")
        if render := FORMULA_FORMATS.get(path.suffix):
            writer.write({path: imported(render)(self._formula(rank)).encode()}, ledger)
        elif path.suffix == ".pt2":
            from houdini.runs.exports.torch_module import exported

            writer.check(path, ledger)
            writer.write({path: exported(self.to_module(rank))}, ledger)
        else:
            raise HoudiniError(
                f"{path}: expected the suffix .pt2 for torch, or {' or '.join(FORMULA_FORMATS)} "
                "for a formula. End the name in one of them."
            )

    def write_report(self, *, overwrite: bool = False, progress: Progress = SILENT) -> Path:
        """Write `report.html` and the plots afresh, from what the folder holds.

        A file of the same name that is not as Houdini wrote it is replaced only with `overwrite`.
        """
        from houdini.report.page import report_files

        folder = RunFolder(self.folder)
        files = report_files(folder, self.result, self.validation, progress)
        folder.update(files, Writer(overwrite=overwrite), folder.report_files())
        return folder.report

    def to_frame(self) -> pd.DataFrame:
        """A row for each ranked program, and one for the constant predictor."""
        return self.result.to_frame()

    def _repr_html_(self) -> str:
        from houdini.report.page import notebook_html

        return notebook_html(self.result, self.validation)

    def program(self, rank: int = 1) -> RankedProgram:
        """The record of one ranked program, by default the top one."""
        if not 1 <= rank <= len(self.result.programs):
            raise HoudiniError(
                f"{self.folder}: there is no program of rank {rank}. Choose one from 1 to "
                f"{len(self.result.programs)}."
            )
        return self.result.programs[rank - 1]

    def _formula(self, rank: int) -> StoredFormula:
        return StoredFormula.load(RunFolder(self.folder), self.program(rank), self.result.programs)


def load_run(folder: str | PathLike[str]) -> Run:
    """Open a run folder."""
    return Run(Path(folder), RunFolder(Path(folder)).read_result())
