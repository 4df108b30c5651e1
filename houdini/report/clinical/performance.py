"""How well a program predicts, and how stable a validation found it."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from houdini.errors import counted, listing
from houdini.report.answer import typeset
from houdini.report.clinical.cohort import HIDDEN
from houdini.report.text import add_row, new_table, paragraph, with_interval
from houdini.runs.result import Result
from houdini.runs.validation.records import PROGRAM, Metric, Performance, Validation

PREDICTORS = {
    PROGRAM: "Program",
    "regression": "Plain regression",
    "boosting": "Gradient boosting",
    "constant": "Constant",
    "all": "Act on all",
}
METRICS = {
    "auc": "AUC",
    "brier": "Brier score",
    "rmse": "RMSE",
    "observed_over_expected": "Observed / expected",
    "observed_less_expected": "Observed − expected",
}


def metric_name(key: str) -> str:
    return METRICS.get(key, key.replace("_", " ").capitalize())


def describe_headline(result: Result, validation: Validation | None) -> Iterator[RenderableType]:
    """The top program's performance: at other sites if it was validated, or else on test rows."""
    if validation:
        yield paragraph(
            f"At environments that it never saw, over {counted(len(validation.folds), 'fold')} "
            "that each repeat the whole run:"
        )
        yield from describe_overall(validation)
    elif result.performance:
        has_sites = len(result.data.environments) > 1
        folds = result.performance.random_folds
        rows = counted(result.performance.overall.rows, "row" if folds else "test row")
        if has_sites:
            rows += " from the same environments as it was trained in"
        how = (
            f", each predicted by the one of {folds} folds that chose its formula without it"
            if folds
            else ""
        )
        yield paragraph(f"On {rows}{how}:")
        yield from describe_overall(result.performance)
        command = "validate" if has_sites else "score"
        yield paragraph(
            f"It may do worse at a new site. To find out, use houdini {command}.", "yellow"
        )
    if result.refitted and not (result.performance and result.performance.random_folds):
        yield paragraph("The top program was chosen and fitted on all rows only after that.", "dim")


def describe_overall(performance: Performance) -> Iterator[RenderableType]:
    scores = performance.overall.scores
    names = [name for name in PREDICTORS if name in scores]
    headers = [PREDICTORS[name] for name in names]
    table = new_table("With 95% intervals", *headers, right=headers, name="performance")
    for key in scores[PROGRAM]:
        add_row(table, metric_name(key), *(_cell(scores[name][key]) for name in names))
    if differences := performance.overall.differences:
        label = f"Program's {metric_name(next(iter(scores[PROGRAM])))} less theirs"
        add_row(table, label, *(_cell(differences[n]) if n in differences else "" for n in names))
    yield table
    notes = [f"Risks are those within a time of {performance.time:g}."] if performance.time else []
    if performance.threshold:
        notes.append(
            f"The net benefit is of acting on a risk of {performance.threshold:g} or more."
        )
    if len(names) > 2:
        notes.append("Regression and boosting may read effects of the outcome too.")
    if notes:
        yield paragraph(" ".join(notes), "dim")


def by_environment(performance: Performance, everything: bool) -> Iterator[Table]:
    """All metrics of all predictors, or else just the main one."""
    if not performance.by_environment:
        return
    scores, has_events = performance.overall.scores, performance.overall.events is not None
    names, keys = [name for name in PREDICTORS if name in scores], list(scores[PROGRAM])
    headers = ["Rows", "Events"] if has_events else ["Rows"]
    headers += [PREDICTORS[name] for name in names]
    table = new_table("Environment", "Measure", *headers, right=headers, name="performance-by-site")
    for environment, sample in performance.by_environment.items():
        counts = [f"{sample.rows:,}"]
        if has_events:
            counts.append(HIDDEN if sample.events is None else f"{sample.events:,}")
        for key in keys if everything else keys[:1]:
            cells = (_cell(sample.scores[name][key]) for name in names)
            add_row(table, environment, metric_name(key), *counts, *cells)
    yield table


def describe_performance(performance: Performance, everything: bool) -> Iterator[RenderableType]:
    """What `houdini score` prints."""
    yield paragraph(f"On {counted(performance.overall.rows, 'row')}:", "bold")
    yield from describe_overall(performance)
    yield from by_environment(performance, everything)


def describe_stability(result: Result, validation: Validation) -> Iterator[RenderableType]:
    """In how many folds each variable had each role, and whether the formula kept its form."""
    folds, causes = validation.folds, result.causes
    lists = [[f.certified for f in folds], [f.plausible for f in folds], [f.reads for f in folds]]
    numbers = ("Certified", "Plausible", "In the program")
    table = new_table(f"Of {len(folds)} folds", *numbers, right=numbers, name="stability")
    named = [*causes.plausible, *(name for each in lists for names in each for name in names)]
    for name in dict.fromkeys(named):
        add_row(table, name, *(str(sum(name in names for names in each)) for each in lists))
    if named:
        yield table
    same = sum(fold.has_same_form for fold in folds)
    yield paragraph(
        f"The top program has the same form, constants aside, in {same} of {len(folds)}."
    )


def folds_table(validation: Validation) -> Table:
    table = new_table("Left out", "Certified", "Program", name="folds")
    for fold in validation.folds:
        add_row(
            table, listing(fold.held_out), listing(fold.certified) or "none", typeset(fold.program)
        )
    return table


def _cell(metric: Metric | None) -> str:
    return with_interval(metric.value, metric.interval) if metric else "–"
