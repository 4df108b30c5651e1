"""Effect sizes and routine outcomes: on seeded problems, and on real studies.

python benchmarks effects coverage small_samples causes
python benchmarks effects references incidence transfer --data DATA_FOLDER
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from lifelines import AalenJohansenFitter, CoxPHFitter

import houdini
from causes.score import tolerated
from causes.studies import Line, run_parts
from houdini.causal.effects.sizes import effects_of
from houdini.causal.records import Adjustment, Effect
from houdini.synthesis.causes.analysis import study_of
from houdini.tasks.data.cohort import read_cohort
from simulations import outcome_problems

DRAWS, PROBLEMS = 400, 40
COX_ON_GBSG = 0.666


def effects(task: houdini.Task) -> list[Effect]:
    """Each input's effect, adjusted for all others."""
    names, study = list(task.spec.inputs), study_of(read_cohort(task))
    adjustment = Adjustment(earlier=names, baseline=names)
    return effects_of(study, names, adjustment, task.spec.data.environment)[0]


def coverage(_: Path) -> Iterator[Line]:
    truths = {"dose": outcome_problems.DOSE, "arm": outcome_problems.ARM}
    for kind in outcome_problems.DECLARATIONS:
        covered = []
        for seed in range(DRAWS):
            for effect in effects(outcome_problems.make(kind, seed, 600).task(("dose", "arm"))):
                ends = (
                    effect.interval if effect.measure == "difference" else np.log(effect.interval)
                )
                covered.append(ends[0] <= truths[effect.variable] <= ends[1])
        yield f"{kind}: {np.mean(covered):.1%} of {len(covered)}", 0.92 <= np.mean(covered) <= 0.98


def small_samples(_: Path) -> Iterator[Line]:
    """Two exposed clusters of 20, and 30 sites of 12 rows whose effects are all the same."""
    covered, ward = [], np.arange(400) // 20
    for rng in map(np.random.default_rng, range(DRAWS)):
        table = pd.DataFrame(
            {"ward": ward, "arm": ward < 2, "y": rng.normal(rng.normal(size=20)[ward])}
        )
        task = houdini.make_task(table, {"arm": "Bool"}, {"y": "Real"}, data={"group": "ward"})
        low, high = effects(task)[0].interval
        covered.append(low <= 0 <= high)
    yield f"two exposed clusters: {np.mean(covered):.1%} of {DRAWS}", np.mean(covered) >= 0.92
    for kind in ("real", "bool"):
        problems = (outcome_problems.make(kind, seed, 360, 30) for seed in range(DRAWS // 4))
        tests = [effects(problem.task(("dose", "arm")))[0].heterogeneity for problem in problems]
        false = sum(test.p_value < 0.05 for test in tests)
        yield f"{kind}: heterogeneity in {false} of {len(tests)}", false <= tolerated(len(tests))


def causes(_: Path) -> Iterator[Line]:
    for kind in ("count", "competing", "delayed", "tied"):
        tasks = (outcome_problems.make(kind, seed).task() for seed in range(PROBLEMS))
        lists = [set(houdini.find_causes(task).certified) for task in tasks]
        false = sum(bool(certified - {"dose", "arm"}) for certified in lists)
        found = sum("dose" in certified for certified in lists)
        yield (
            f"{kind}: a false cause in {false} of {PROBLEMS}, the moved cause in {found}",
            false <= tolerated(PROBLEMS),
        )


def references(folder: Path) -> Iterator[Line]:
    """The largest gap in an estimate or an interval's end, as a share of the interval's width."""

    def compared(label: str, task: houdini.Task, name: str, ends: np.ndarray) -> Line:
        effect = [effect for effect in effects(task) if effect.variable == name][-1]
        ours = np.array([effect.interval[0], effect.estimate, effect.interval[1]])
        scaled = ours if effect.measure == "difference" else np.log(ours)
        gap = np.abs(scaled - [ends[0], np.mean(ends), ends[1]]).max() / np.ptp(ends)
        return f"{label}: {effect.measure} {ours.round(3)}, off by {gap:.2%}", gap < 0.01

    for file, outcome, site, names, term, fit in [
        ("stroke", "NCB14", "COUNTRY", ["RXASP", "RXHEP"], "RXASP[T.Y]", smf.logit),
        ("indomethacin", "outcome", "site", ["rx"], "rx[T.1_indomethacin]", smf.logit),
        ("periodontal", "V3.PD.avg", "Clinic", ["Group", "BL.PD.avg"], "Group[T.T]", smf.ols),
        ("heart", "disease", "dataset", ["age", "sex"], "age", smf.logit),
        ("nhanes", "BPSysAve", "SurveyYr", ["Age", "BMI", "Gender"], "Age", smf.ols),
    ]:
        table = pd.read_csv(folder / f"studies/{file}.csv")[[outcome, site, *names]].dropna()
        y = table[outcome] if fit == smf.ols else 1 * (table[outcome] == table[outcome].max())
        sides = " + ".join([f"C({site})", *(f"Q('{n}')" if "." in n else n for n in names)])
        options = (
            {"cov_type": "HC3"}
            if fit == smf.ols
            else {"method": "bfgs", "maxiter": 999, "gtol": 1e-7, "disp": 0}
        )
        ends = fit(f"y ~ {sides}", table.assign(y=y)).fit(**options).conf_int().loc[term]
        yield compared(file, houdini.init_task(table, outcome, site), names[0], ends.to_numpy())
    for file, time, event, site, names, competing in [
        ("mgus", "etime", "event", "era", ["mspike", "age"], [2]),
        ("breast", "time", "status", "cohort", ["nodes", "age"], None),
    ]:
        table = pd.read_csv(folder / f"studies/{file}.csv")[[time, event, site, *names]].dropna()
        coded = pd.get_dummies(table.assign(**{event: table[event] == 1}), drop_first=True)
        ends = CoxPHFitter().fit(coded, time, event).confidence_intervals_.loc[names[0]]
        task = houdini.init_task(table, time, site, event=event, competing=competing)
        yield compared(file, task, names[0], ends.to_numpy())


def incidence(folder: Path) -> Iterator[Line]:
    table, times = pd.read_csv(folder / "studies/mgus.csv"), [60, 120, 240]
    task = houdini.init_task(table, "etime", "era", event="event", competing=[2])
    with tempfile.TemporaryDirectory() as out:
        predicted = houdini.run(task, out).predict(table, times=times).mean()
    reference = AalenJohansenFitter(calculate_variance=False, seed=0).fit(
        table.etime, table.event, 1
    )
    for time in times:
        ours, theirs = predicted[f"incidence_{time}"], reference.predict(time + 0.5)
        yield f"at {time} months {ours:.3f}, against {theirs:.3f}", abs(ours - theirs) <= 0.02


def transfer(folder: Path) -> Iterator[Line]:
    table, found = pd.read_csv(folder / "studies/breast.csv"), []
    is_known = table.cohort == "rotterdam"
    # The types are those that a user would declare: Rotterdam alone has only two of the grades.
    spec = houdini.init_task(table, "time", "cohort", event="status").spec
    task = houdini.make_task(table[is_known], spec.inputs, spec.outcome)
    for seed in range(3):
        with tempfile.TemporaryDirectory() as out:
            run = houdini.run(task, out, seed=seed)
            scores = run.score(table[~is_known]).overall.scores
        values = {name: each["concordance"] for name, each in scores.items()}
        found.append(values["program"].value)
        shown = {name: round(metric.value, 3) for name, metric in values.items() if metric}
        yield f"seed {seed}: {shown}, by {run.program().formula or run.program().program}", True
    yield f"mean concordance {statistics.fmean(found):.3f}", statistics.fmean(found) >= COX_ON_GBSG


PARTS = {
    part.__name__: part
    for part in (coverage, small_samples, causes, references, incidence, transfer)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["coverage", "small_samples", "causes"])
    parser.add_argument("--data", type=Path, default=Path())
    args = parser.parse_args()
    run_parts(PARTS, args.parts, args.data)


if __name__ == "__main__":
    main()
