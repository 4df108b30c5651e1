"""The contents of `result.json`."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from houdini.causal.records import Causes
from houdini.causal.structure.records import Graph
from houdini.common.files import Record

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
Status: TypeAlias = Literal["kept", "halved", "failed", "untrained"]
Stop: TypeAlias = Literal["budget", "exhausted", "time_limit"]


class BySplit(Record):
    train: float | None = None
    validation: float | None = None
    test: float | None = None


class Fid(Record):
    environments: float | None
    train_validation: float | None
    train_test: float | None


class Scores(Record):
    loss: BySplit
    spread: BySplit
    fid: Fid
    metrics: dict[str, BySplit]


class CurvePoint(Record):
    """The mean loss of a program's seeds: on its latest batches, and on validation rows."""

    step: int
    train: float
    validation: float


class _Identity(Record):
    rank: int
    program: str
    size: int
    reads: list[str]
    invariant: bool | None
    """Whether the variables that it reads pass the test, or None if they cannot be tested."""
    frontier: bool
    steps: int
    seeds: int
    best_seed: int
    """The one with the lowest validation loss, whose modules a library takes."""


class RankedProgram(Scores, _Identity):
    """A program that was kept. Its figures are those of the mean prediction over its seeds."""

    curve: list[CurvePoint]


class CandidateRecord(Record):
    program: str
    fate: Status
    steps: int
    validation_loss: float | None
    failure: str | None


class SearchSummary(Record):
    stopped: Stop
    enumerated: int
    pruned: int
    trained: int
    failed: int
    pruned_by_rule: dict[str, int]
    candidates: list[CandidateRecord]


class Reading(Record):
    image: str
    measure: str
    value: float


class DataSummary(Record):
    outcome: str
    outcome_type: str
    loss: str
    rows: dict[str, int]
    environments: list[str]
    readings: dict[str, Reading]
    notes: list[str]
    unused_columns: list[str]


class LibrarySummary(Record):
    path: str
    offered: dict[str, float | None]
    """Each module that fits, with the share of the outcome that it explained in a probe."""
    passed_over: dict[str, str]
    used: list[str]
    added: list[str]
    warnings: list[str]


class Result(Record):
    format: int = FORMAT
    version: str
    task: str
    seed: int
    programs: list[RankedProgram]
    baseline: Scores
    causes: Causes
    neighbourhood: Graph | None = None
    """The outcome's, where there are no environments to compare."""
    search: SearchSummary
    data: DataSummary
    library: LibrarySummary | None = None
    timings: dict[str, float]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each ranked program, and one for the constant predictor."""
        import pandas as pd

        records = [program.model_dump(exclude={"curve"}) for program in self.programs]
        records.append({"program": "constant baseline", **self.baseline.model_dump()})
        counts = dict.fromkeys(("rank", "size", "steps", "seeds", "best_seed"), "Int64")
        return pd.json_normalize(records, sep="_").astype(counts).set_index("rank")
