"""The verdict and the top program on real multi-site studies.

python benchmarks studies DATA_FOLDER [verdicts shuffles polarisers heart]
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import houdini
from causes.score import ALPHA, tolerated
from houdini.causal.design.randomisation import Trial
from houdini.synthesis.causes.analysis import analyse, study_of
from houdini.tasks.data.cohort import read_cohort

SHUFFLES, SAMPLES = 200, 20
POLARISER_CAUSES = ["red", "green", "blue", "pol_1", "pol_2"]
Line = tuple[str, bool]
"""A figure in words, and whether it meets its target."""


class Study(NamedTuple):
    file: str
    outcome: str
    environment: str
    dropped: tuple[str, ...] = ()
    arms: tuple[str, ...] = ()

    def table(self, folder: Path) -> pd.DataFrame:
        return pd.read_csv(folder / "studies" / self.file).drop(columns=list(self.dropped))

    def task(self, table: pd.DataFrame) -> houdini.Task:
        return houdini.init_task(table, self.outcome, self.environment, randomised=self.arms)


TRIALS = [
    Study("stroke.csv", "NCB14", "COUNTRY", ("ID14",), ("RXASP", "RXHEP")),
    Study("indomethacin.csv", "outcome", "site", arms=("rx",)),
    Study("periodontal.csv", "V3.PD.avg", "Clinic", arms=("Group",)),
]
HEART = Study("heart.csv", "disease", "dataset")
EXPECTED: dict[Study, Callable[[houdini.Causes], bool]] = {
    **{trial: lambda c, arms=trial.arms: set(arms) <= set(c.certified) for trial in TRIALS},
    TRIALS[2]._replace(arms=()): lambda c: "V5.PD.avg" not in c.certified,
    HEART: lambda c: "chol" not in c.certified,
    Study("nhanes.csv", "BPSysAve", "SurveyYr"): lambda c: not c.certified,
    Study("stroke.csv", "ID14", "COUNTRY", ("NCB14",)): lambda c: (
        {"RCONSC", "AGE"} <= {*c.plausible}
    ),
}


def verdicts(folder: Path) -> Iterator[Line]:
    for study, is_right in EXPECTED.items():
        found = houdini.find_causes(study.task(study.table(folder)))
        yield (
            f"{study.file} {study.outcome}: {found.status}, certified {found.certified_by}, "
            f"plausible {found.plausible}, unstable {found.unstable}, "
            f"withheld {[*found.withheld]}, shift {found.least_shift:.2f}",
            is_right(found),
        )


def shuffles(folder: Path) -> Iterator[Line]:
    """How often an arm that was shuffled within sites is certified.

    Stroke's 400 full analyses would take hours, so it has the test of randomisation alone.
    """
    for study in TRIALS:
        table, rng, count = study.table(folder), np.random.default_rng(0), 0
        for _ in range(SHUFFLES):
            sites = table.groupby(study.environment)
            arms = {arm: sites[arm].transform(rng.permutation) for arm in study.arms}
            task = study.task(table.assign(**arms))
            if study is TRIALS[0]:
                certified = Trial(study_of(read_cohort(task)), study.arms, (), ALPHA / 2).certified
            else:
                certified = analyse(read_cohort(task)).certified
            count += any(arm in certified for arm in study.arms)
        yield f"{study.file}: certified in {count} of {SHUFFLES}", count <= tolerated(SHUFFLES)


def polarisers(folder: Path) -> Iterator[Line]:
    """1,000 reference rows and 1,000 of the weak experiments, tested on the strong ones."""
    table = pd.read_csv(folder / "light_tunnel/polarisers.csv")
    reference = table[table.experiment == "reference"]
    weak = table[table.experiment.str.endswith("weak")].assign(experiment="weak")
    strong = table[table.experiment.str.endswith("strong")]

    def sample(seed: int) -> pd.DataFrame:
        return pd.concat([part.sample(1000, random_state=seed) for part in (reference, weak)])

    def worst_errors(rows: pd.DataFrame, seed: int) -> list[float]:
        """The top program's, and the causal model's."""
        with tempfile.TemporaryDirectory() as out:
            run = houdini.run(houdini.init_task(rows, "ir_3", "experiment"), out, seed=seed)
            causal = next(p.rank for p in run.result.programs if "causes" in p.roles)
            guesses = [run.predict(strong, rank=rank).iloc[:, 0].to_numpy() for rank in (1, causal)]
        errors = (((guess - strong.ir_3) ** 2).groupby(strong.experiment) for guess in guesses)
        return [float(each.mean().max() / rows.ir_3.var()) for each in errors]

    found = (houdini.find_causes(sample(s), "ir_3", "experiment", seed=s) for s in range(SAMPLES))
    exact = sum(set(causes.plausible) == set(POLARISER_CAUSES) for causes in found)
    yield f"the plausible set is exact in {exact} of {SAMPLES}", exact >= SAMPLES - 1
    top, causal = np.transpose([worst_errors(sample(seed), seed) for seed in range(3)])
    columns = [*POLARISER_CAUSES, "ir_3", "experiment"]
    given = [worst_errors(sample(seed)[columns], seed)[0] for seed in range(3)]
    for name, ours in (("top program", top), ("causal model", causal)):
        yield (
            f"the {name}'s worst errors {ours.round(3)}; with the true causes {np.round(given, 3)}",
            sum(ours) <= 1.1 * sum(given),
        )


def heart(folder: Path) -> Iterator[Line]:
    """The best stable predictor's AUC at each hospital, trained on the others."""
    table, gaps = HEART.table(folder), []
    inputs = table.drop(columns=[HEART.outcome, HEART.environment])
    for hospital in table.dataset.unique():
        new = table.dataset == hospital
        with tempfile.TemporaryDirectory() as out:
            run = houdini.run(HEART.task(table[~new]), out)
            program = next(p for p in run.result.programs if "stable" in p.roles)
            risk = run.predict(table[new], rank=program.rank).select_dtypes(float).iloc[:, -1]
        reference = _logistic_regression().fit(inputs[~new], table.disease[~new])
        ours = roc_auc_score(table.disease[new], risk)
        theirs = roc_auc_score(table.disease[new], reference.predict_proba(inputs[new])[:, 1])
        gaps.append(theirs - ours)
        yield f"{hospital}: AUC {ours:.3f} against {theirs:.3f}, by {program.program}", True
    yield f"behind by {statistics.fmean(gaps):.3f} on average", statistics.fmean(gaps) <= 0.02


def _logistic_regression() -> LogisticRegression:
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, LogisticRegression())


PARTS = {part.__name__: part for part in (verdicts, shuffles, polarisers, heart)}


def run_parts(
    parts: Mapping[str, Callable[[Path], Iterator[Line]]], chosen: list[str], folder: Path
) -> None:
    """Print the chosen parts' figures, and exit with an error if one misses its target."""
    short = False
    for part in chosen:
        for line, holds in parts[part](folder):
            print(f"{part:10} {line}{'' if holds else '  SHORT'}", flush=True)
            short |= not holds
    if short:
        sys.exit("short of target")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    args = parser.parse_args()
    run_parts(PARTS, args.parts, args.folder)


if __name__ == "__main__":
    main()
