"""A paper's paragraph of methods, from what a run really did."""

from collections.abc import Iterator

from houdini.causal.imputation import IMPUTATIONS
from houdini.causal.records import Causes
from houdini.errors import counted, listing
from houdini.runs.result import Result
from houdini.runs.validation.records import Validation
from houdini.tasks.spec.schema import TaskFile

_REGRESSIONS = {
    "difference": "linear regression, with robust standard errors",
    "odds_ratio": "logistic regression",
    "hazard_ratio": "Cox regression, with Efron's method for ties",
    "rate_ratio": "Poisson regression, with robust standard errors",
}
_TESTS = {
    "linear": "the test of Peters et al. (2016)",
    "nonlinear": "the residual test of Heinze-Deml et al. (2018)",
}


def methods_paragraph(result: Result, spec: TaskFile, validation: Validation | None) -> str:
    parts = [_data(result, spec), _images(result), _causes(result.causes, spec)]
    parts += [_effects(result.causes, spec), _programs(result, validation)]
    return " ".join(sentence for part in parts for sentence in part)


def _images(result: Result) -> Iterator[str]:
    for check in (check for check in result.images if check.chosen):
        yield (
            f"A convolutional network on {check.image} was searched for shortcuts, which were "
            "proposed on training rows and tested on validation rows. It gave the variables "
            f"{listing(check.variables)}."
        )
        if check.chosen and check.chosen.erased:
            yield "The shortcuts were erased from the others by regression at a fixed outcome."


def _data(result: Result, spec: TaskFile) -> Iterator[str]:
    data, target = result.data, spec.target
    rows = counted(sum(data.rows.values()), "row")
    if spec.data.environment:
        rows += f" from {counted(len(data.environments), 'environment')} ({spec.data.environment})"
    yield (
        f"We analysed {rows} "
        f"with Houdini {result.version} and seed {result.seed}. The outcome was {data.outcome}."
    )
    if spec.landmark is not None:
        yield (
            f"Only visits up to a landmark of {spec.landmark:g} were read. Time counted from then, "
            "for those who were still followed."
        )
    if target.entry:
        yield f"Rows were at risk from {target.entry}."
    if target.competing:
        yield f"Hazards were cause-specific; {listing(target.competing)} marked competing events."
    if target.exposure:
        yield f"Counts were taken in proportion to {target.exposure}."
    if spec.data.group:
        yield f"Rows with the same {spec.data.group} were treated as one cluster throughout."


def _causes(causes: Causes, spec: TaskFile) -> Iterator[str]:
    if spec.causes.follow:
        yield f"What followed the outcome was excluded: {listing(spec.causes.follow, 40)}."
    if causes.summaries:
        yield (
            f"Lists entered as the summaries {listing(causes.summaries, 40)}. Any that were chosen "
            "from the data were chosen on other rows than those that tested them."
        )
    if causes.sets_tested:
        test = _TESTS.get(causes.method, "score tests of the environments' intercepts and slopes")
        screened = "" if causes.screened is None else " after screening"
        yield (
            f"Invariant causal prediction tested {counted(causes.sets_tested, 'set')} of inputs"
            f"{screened}, by {test}."
        )
    if causes.sets_tested and causes.tolerance is not None:
        source = "chosen from the data" if spec.causes.tolerance is None else "fixed in the task"
        yield (
            f"Environments could shift the outcome by {causes.tolerance:.2g} residual standard "
            f"deviations, a bound that was {source}."
        )
    if causes.probabilities:
        yield (
            "A Bayesian model of all variables, with random shifts between environments, gave the "
            "plausible causes and the likely effects of the outcome."
        )
    if causes.adjustment and causes.adjustment.design:
        yield f"The assignment by {listing(causes.adjustment.design)} was taken into account."
    if causes.randomised:
        earlier = listing(spec.causes.precede, 40)
        adjusted = f", adjusted for {earlier}" if earlier else ""
        within = " within environments" if spec.data.environment else ""
        yield f"The randomised {listing(causes.randomised, 40)} had score tests{within}{adjusted}."
    if causes.sets_tested or causes.randomised:
        yield f"The familywise error rate for certifying a cause was {causes.alpha:g}."


def _effects(causes: Causes, spec: TaskFile) -> Iterator[str]:
    if not causes.effects:
        return
    model = _REGRESSIONS[causes.effects[0].measure]
    if spec.target.kind == "Ordinal" and not spec.target.event:
        model = f"proportional-odds {model}"
    if any(effect.by_environment for effect in causes.effects):
        model += ", and a term for each environment"
    # Results from 0.1.0 record no adjustment.
    yield f"Effects were estimated {'' if causes.adjustment else 'on complete rows '}by {model}."
    if any(effect.imputed_rows for effect in causes.effects):
        yield (
            f"Missing inputs were imputed {IMPUTATIONS} times by chained regressions, and the "
            "estimates pooled by Rubin's rules."
        )
    if spec.causes.adjust is not None:
        yield f"They were adjusted for {listing(spec.causes.adjust, 40) or 'nothing'}, as declared."
    elif any(not effect.is_randomised for effect in causes.effects):
        others = (
            "predictors that were no likely effects" if causes.adjustment else "plausible causes"
        )
        yield (
            f"Variables that were not randomised were adjusted for the other {others}, and "
            "their intervals do not allow for that selection."
        )
    if any(effect.either_way for effect in causes.effects):
        yield "Where a variable's time order was unclear, intervals span both analyses."


def _programs(result: Result, validation: Validation | None) -> Iterator[str]:
    rows, best = result.data.rows, result.programs[0]
    yield (
        f"For prediction, {counted(result.search.trained, 'program')} were fitted to "
        f"{rows['train']:,} rows and ranked on {rows['validation']:,}, by the {result.data.loss}."
    )
    if set(result.data.incomplete) & set(best.reads):
        yield "Missing inputs were replaced by their training means or typical levels."
    if validation:
        yield (
            f"The whole analysis was repeated in {counted(len(validation.folds), 'fold')}, each "
            "scored on environments that it had left out (internal–external cross-validation)."
        )
    elif result.performance and (folds := result.performance.random_folds):
        yield (
            f"The choice of formula was repeated in {folds}-fold cross-validation, with no "
            "external validation."
        )
    elif result.performance:
        yield f"The best was tested on {rows['test']:,} other rows, with no external validation."
    if validation or result.performance:
        yield "Intervals for performance came from a grouped jackknife."
    if best.is_shrunk:
        yield "Its coefficients had a ridge penalty, which was chosen by marginal likelihood."
    if result.refitted:
        yield "The final program was chosen and fitted on all rows."
