"""The contents of `result.json`."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import Field

from houdini.bags.records import Kinds
from houdini.causal.records import Causes
from houdini.causal.shortcuts.records import ImageCheck
from houdini.causal.structure.records import Graph
from houdini.common.files import Record
from houdini.runs.validation.records import Performance

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
UNDEFINED = "its formula is undefined or too large for some rows, as a logarithm is for zero"
"""The `failure` of such a candidate."""
Fate: TypeAlias = Literal["kept", "halved", "failed", "untrained"]
ProgramKind: TypeAlias = Literal["formula", "regression", "mixed", "network"]
ProgramRole: TypeAlias = Literal["causes", "stable"]
Stop: TypeAlias = Literal["budget", "exhausted", "time_limit"]


class BySplit(Record):
    """One statistic on the training, validation and test rows."""

    train: float | None = None
    validation: float | None = None
    test: float | None = None


class Fid(Record):
    """Fréchet distances of residuals: the largest for an environment, and between splits."""

    environments: float | None
    train_validation: float | None
    train_test: float | None


class Scores(Record):
    """A predictor's scores. `spread` is the standard deviation of the loss over its seeds."""

    loss: BySplit
    spread: BySplit
    fid: Fid
    metrics: dict[str, BySplit]


class CurvePoint(Record):
    """The mean loss of a program's seeds: on its latest batches, and on validation rows."""

    step: int
    train: float
    validation: float


class Constant(Record):
    """A number in the top formula, with its 95% interval given the formula's form."""

    term: str
    """The summand that it belongs to, without its coefficient. Empty for the intercept."""
    is_coefficient: bool
    value: float
    interval: tuple[float, float]
    folds: int | None = None
    """In how many folds the chosen formula had that summand."""


class Recurrence(Record):
    """How often the top formula's form was chosen again, in folds that each lack some rows."""

    folds: int
    same_form: int
    afresh: bool
    """Whether each fold had its own search. Otherwise it chose among the formulas found."""


class Abbreviation(Record):
    """A formula in terms of what it takes from a library."""

    formula: str
    definitions: dict[str, str]
    modules: dict[str, str]
    """The names and hashes of the modules that the definitions come from."""


class _Identity(Record):
    rank: int
    program: str
    formula: str | None = None
    """What it learnt, in the data's names and units. This is what predicts. None for a network."""
    abbreviation: Abbreviation | None = None
    imputed: dict[str, float | str] = Field(default_factory=dict)
    """The number or level that its formula reads where a variable is missing."""
    kind: ProgramKind = "network"
    """`formula`, `regression`, `network`, or `mixed` for a formula that holds a network."""
    is_shrunk: bool = False
    """Whether it is the additive formula, whose coefficients are drawn towards zero."""
    constants: list[Constant] = Field(default_factory=list)
    """Those of the top formula."""
    fits_as_well: bool | None = None
    """Whether its validation loss is within noise of the top program's, or lower."""
    size: int
    complexity: int | None = None
    """The terms of its formula, or else its size plus its number of weights."""
    reads: list[str]
    """The variables that it needs."""
    invariant: bool | None
    """Whether its variables pass the test. None if that is borderline, or the test has no power."""
    roles: list[ProgramRole] = Field(default_factory=list)
    """Whether it is the best program of the plausible causes, and the best stable predictor."""
    frontier: bool
    """Whether no other kept program is as good in loss, FID and complexity, and better in one."""
    steps: int
    seeds: int
    best_seed: int
    """The seed with the lowest validation loss, whose modules a library takes."""


class RankedProgram(Scores, _Identity):
    """A program that was kept. Its scores are those of the mean prediction over its seeds."""

    curve: list[CurvePoint]


class CandidateRecord(Record):
    """A program that the search proposed, and how far its training got."""

    program: str
    fate: Fate
    steps: int
    validation_loss: float | None
    kind: ProgramKind | None = None
    complexity: int | None = None
    failure: str | None


class SearchSummary(Record):
    """Why the search stopped, and how many programs it enumerated, pruned and trained."""

    stopped: Stop
    """`budget`, `exhausted` or `time_limit`."""
    enumerated: int
    pruned: int
    trained: int
    failed: int
    pruned_by_rule: dict[str, int]
    candidates: list[CandidateRecord]


class Reading(Record):
    """How well an image encoder predicts one visible variable on the validation rows."""

    image: str
    measure: str
    value: float


class DataSummary(Record):
    """A run's data: the outcome, the size of each split, the environments and any notes."""

    outcome: str
    outcome_type: str
    loss: str
    rows: dict[str, int]
    environments: list[str]
    readings: dict[str, Reading]
    notes: list[str]
    unused_columns: list[str]
    predictor: str | None = None
    """What a formula gives, such as the log odds of a class."""
    incomplete: list[str] = Field(default_factory=list)
    """The variables that some training rows lack."""


class LibrarySummary(Record):
    """Which of a library's modules a run could use, passed over, used and added."""

    path: str
    offered: dict[str, float | None]
    """Each module that fits, with the share of the outcome that it explained in a probe."""
    passed_over: dict[str, str]
    used: list[str]
    added: list[str]
    warnings: list[str]


class Result(Record):
    """A run's ranked programs, the constant predictor as `baseline`, and the causal verdict."""

    format: int = FORMAT
    version: str
    task: str
    seed: int
    programs: list[RankedProgram]
    baseline: Scores
    causes: Causes
    neighbourhood: Graph | None = None
    """The outcome's neighbours in a causal graph, where there are no environments to compare."""
    search: SearchSummary
    data: DataSummary
    library: LibrarySummary | None = None
    images: list[ImageCheck] = Field(default_factory=list)
    """For each input of images without labels, what is known of its shortcuts."""
    classes: dict[str, str] = Field(default_factory=dict)
    """The variables that one shared reader gives, each with its image."""
    kinds: dict[str, Kinds] = Field(default_factory=dict)
    """For each bag of images or tensors, its kinds of item and their variables."""
    performance: Performance | None = None
    """That of the top program on rows that it did not see, from the training environments."""
    refitted: bool = False
    """Whether the top program was chosen and fitted again on all rows, after it was scored."""
    scored: RankedProgram | None = None
    """With a library, the top formula before that. The library takes it, since a later task may
    hold out the same rows."""
    recurrence: Recurrence | None = None
    warnings: list[str] = Field(default_factory=list)
    """On the top program."""
    timings: dict[str, float]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each ranked program, and one for the constant predictor."""
        import pandas as pd

        records = [
            program.model_dump(exclude={"curve", "imputed", "constants", "abbreviation"})
            for program in self.programs
        ]
        records.append({"program": "constant baseline", **self.baseline.model_dump()})
        counts = dict.fromkeys(
            ("rank", "size", "complexity", "steps", "seeds", "best_seed"), "Int64"
        )
        return pd.json_normalize(records, sep="_").astype(counts).set_index("rank")
