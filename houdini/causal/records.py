"""The verdict on causes, as `result.json` and `houdini causes --json` give it."""

from collections.abc import Collection
from html import escape
from typing import TYPE_CHECKING, Literal, TypeAlias

from pydantic import Field

from houdini.common.files import Record
from houdini.regression.likelihoods import Measure

if TYPE_CHECKING:
    import pandas as pd

# Only stored results have any but the first.
PlausibleBasis: TypeAlias = Literal[
    "joint_model", "smallest_passing_set", "within_environments", "gradient", "nearest_set"
]
Ground: TypeAlias = Literal["invariance", "randomisation"]
Standing: TypeAlias = Literal[
    "certified", "plausible", "unstable", "likely_effect", "predictor", "no_evidence"
]
Status: TypeAlias = Literal["identified", "undetermined", "no_invariant_set"]


class TestedSet(Record):
    """A set of variables, with the p-value of its invariance test."""

    variables: list[str]
    p_value: float


class EnvironmentShift(Record):
    """How far one environment's outcome lies from the others', given a set of variables."""

    environment: str
    shift: float
    spread: float | None
    """The ratio of standard deviations, if the test compares them."""
    z: float


class NearestSet(TestedSet):
    """The set nearest to passing when none passes, and the environments that break it."""

    breaking: list[EnvironmentShift]
    unit: str
    passes_without_them: bool


class Experiment(Record):
    """What to intervene on next."""

    variables: list[str]
    """The candidates, best first."""
    ruled_out: dict[str, list[str]]
    """For each policy of active ICP, the variables that it excludes."""
    traits: list[str] = Field(default_factory=list)
    """Candidates that nobody can set, such as age. A site with other people can still move them."""
    done: list[str] = Field(default_factory=list)
    """Candidates that the study has already randomised or intervened on."""


class Certificate(Record):
    """How firmly one cause is certified."""

    lost_at_shift: float | None = None
    """The tolerance at which invariance would no longer certify it."""
    depends_on: list[str] = Field(default_factory=list)
    """Environments of which leaving out any one would undo the certificate."""


class Probabilities(Record):
    """What the joint model makes of one variable. What is left is the chance of no link."""

    cause: float
    confounded: float
    """That it acts like a cause within environments, and not between them."""
    effect: float
    """That it follows from the outcome, directly or not."""


class Size(Record):
    """An effect and its 95% interval: for one unit, and for the step that the text shows."""

    estimate: float | None
    """None, like `interval`, where a ratio for one unit is beyond what a float can hold."""
    interval: tuple[float, float] | None
    step_estimate: float
    step_interval: tuple[float, float]


class SiteEffect(Size):
    """An effect, estimated in one environment alone."""

    environment: str
    rows: int


class SubgroupEffect(Size):
    """An effect at one level, or in one range, of the variable that modifies it."""

    variable: str
    level: str
    rows: int


class Heterogeneity(Record):
    """How far an effect differs between environments: a score test, and Higgins's I² from it."""

    p_value: float
    i_squared: float


class Effect(Size):
    """The outcome's change for one unit of a number, or for a `level` against the `reference`."""

    variable: str
    level: str | None
    measure: Measure
    of: str | None = None
    """What a ratio is the odds or the hazard of, such as `death = died`."""
    step: float = 1.0
    reference: str | None = None
    classes: str | None = None
    """For an outcome of several unordered classes, the two that are compared."""
    p_value: float
    rows: int
    adjusted_for: list[str]
    either_way: list[str] = Field(default_factory=list)
    """Variables of unknown time order. The interval spans the analyses with and without each."""
    imputed_rows: int = 0
    """How many of the rows had a value imputed."""
    is_randomised: bool = False
    is_curved: bool = False
    """Whether a curve fits clearly better, so that the estimate is only an average slope."""
    e_value: tuple[float, float] | None = None
    """For the estimate and its interval's nearer end. For a number, for one standard deviation."""
    by_environment: list[SiteEffect] = Field(default_factory=list)
    heterogeneity: Heterogeneity | None = None
    by_subgroup: list[SubgroupEffect] = Field(default_factory=list)


class Adjustment(Record):
    """What is known of the variables' time order, which decides what an effect is adjusted for."""

    earlier: list[str]
    """For an effect that was not randomised."""
    baseline: list[str]
    """For an arm: what cannot have come after it."""
    unordered: list[str] = Field(default_factory=list)
    """The variables that may come before the outcome or after it."""
    doubtful: list[str] = Field(default_factory=list)
    """The variables that may come before an arm or after it."""
    randomised: list[str] = Field(default_factory=list)
    design: list[str] = Field(default_factory=list)
    """The clusters and periods by which an arm was assigned."""

    def of(self, names: Collection[str]) -> tuple[set[str], set[str]]:
        """What these variables' effect is adjusted for, and the variables that may change sides."""
        if all(name in self.randomised for name in names):
            return {*self.baseline} - {*names}, {*self.doubtful} - {*names}
        return {*self.earlier} - {*names}, {*self.unordered} - {*names}


class Gradient(Record):
    """One variable's gradient norm and its rank among the variables, each with its spread."""

    norm: float
    spread: float
    rank: float
    rank_spread: float
    by_environment: dict[str, float] = Field(default_factory=dict)


class Gradients(Record):
    """The gradient norms of all variables, the threshold ε, and the rule that set it."""

    variables: dict[str, Gradient]
    """Ordered by norm, largest first."""
    epsilon: float
    rule: str

    @property
    def above_epsilon(self) -> list[str]:
        return [name for name, gradient in self.variables.items() if gradient.norm > self.epsilon]


class Causes(Record):
    """The result of invariant causal prediction (ICP): which inputs cause the outcome.

    `certified` lists the variables that are in every invariant set, and the randomised ones that
    change the outcome. Under the `assumptions`, it holds a false cause with probability at most
    `alpha`. `plausible` is the best estimate of the causes, and has no error rate. `status` says
    whether a cause was certified, and if not, why.
    """

    status: Status
    """`identified`, `undetermined` or `no_invariant_set`."""
    certified: list[str]
    plausible: list[str]
    basis: PlausibleBasis
    """What `plausible` rests on."""
    method: str
    alpha: float
    p_values: dict[str, float]
    """For each variable, the smallest `alpha` at which these tests would count it as a cause."""
    probabilities: dict[str, Probabilities] = Field(default_factory=dict)
    """From the joint model, for the variables that screening kept."""
    certified_by: dict[str, Ground] = Field(default_factory=dict)
    randomised: list[str] = Field(default_factory=list)
    """The variables that were tested as randomised."""
    summaries: list[str] = Field(default_factory=list)
    """The variables that summarise a list. Each is named by its formula."""
    certificates: dict[str, Certificate] = Field(default_factory=dict)
    withheld: dict[str, str] = Field(default_factory=dict)
    """The variables whose evidence is too fragile for a certificate, each with the reason."""
    unstable: list[str] = Field(default_factory=list)
    """The variables whose relation to the outcome differs between environments."""
    likely_effects: list[str] = Field(default_factory=list)
    """The variables that behave as effects of the outcome do, or are declared to follow it."""
    unordered: list[str] = Field(default_factory=list)
    """The possible causes whose time order is not declared, and would change the verdict."""
    predictors: list[str] = Field(default_factory=list)
    """The variables that clearly predict the outcome, alone or beside others."""
    adjustment: Adjustment | None = None
    """What effects are adjusted for."""
    stable_predictors: list[str] | None = None
    """The inputs that predict best without evidence of instability. They need not be causes."""
    tolerance: float | None = None
    """The error rate holds if environments shift the outcome by no more noise deviations."""
    least_shift: float | None = None
    """The smallest tolerance at which a set passes."""
    effects: list[Effect] = Field(default_factory=list)
    """Those of the plausible and the randomised variables, and of the earlier predictors."""
    outcome_level: str | None = None
    """The level whose odds or hazard the ratios are of. For ordered classes, it is the highest."""
    unestimated: list[str] = Field(default_factory=list)
    """A sentence on each effect that the rows cannot determine."""
    rows_tested: tuple[int, int] | None = None
    """The fewest and the most rows of a set's test, which needs all of the set's variables."""
    sets_tested: int = 0
    sets_passed: int = 0
    passing_sets: list[TestedSet] = Field(default_factory=list)
    """The smallest sets that passed an informative test."""
    screened: list[str] | None = None
    """The variables that screening kept, if there were too many to test every set."""
    nearest: NearestSet | None = None
    intervals: dict[str, tuple[float, float]] | None = None
    """Confidence intervals of the coefficients, if the `method` gives them."""
    next_experiment: Experiment | None = None
    assumptions: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    epsilon: float | None = None
    """The threshold for the norms in `gradients`, chosen as `epsilon_rule` says."""
    epsilon_rule: str | None = None
    gradients: dict[str, Gradient] | None = None

    def standing(self, name: str) -> Standing:
        """The strongest thing that the verdict says of a variable."""
        lists: dict[Standing, list[str]] = {
            "certified": self.certified,
            "plausible": self.plausible,
            "likely_effect": self.likely_effects,
            "unstable": self.unstable,
            "predictor": [*self.predictors, *(self.stable_predictors or ())],
        }
        return next((word for word, names in lists.items() if name in names), "no_evidence")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each variable."""
        import pandas as pd

        gradients = self.gradients or {}
        rows = {
            name: {
                "certified": name in self.certified,
                "plausible": name in self.plausible,
                "p_value": self.p_values.get(name),
                "standing": self.standing(name),
                "probability": chances.cause if (chances := self.probabilities.get(name)) else None,
                **({"gradient_norm": gradients[name].norm} if name in gradients else {}),
            }
            for name in dict.fromkeys([*self.p_values, *gradients])
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("variable")

    def _repr_html_(self) -> str:
        lead = (
            f"Status: {self.status}. Certified causes have an error rate of {self.alpha:g}, and "
            "plausible ones have no guaranteed rate."
        )
        lines = (f"<p>{escape(line)}</p>" for line in (lead, *self.notes, *self.assumptions))
        return self.to_frame().to_html() + "".join(lines)
