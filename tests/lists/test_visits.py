"""A table of visits, from every way in to every way out."""

import runpy

import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import command
from houdini import HoudiniError
from houdini.tasks.data.cohort import read_cohort

WITH_REPORTS = True
FIELDS = {"day": "Real", "bili": "Real", "ward": "Category"}
TASK = """[data]
table = "patients.csv"
[inputs]
age = "Real"
[inputs.visits]
type = "List[Record]"
table = "visits.csv"
key = "patient"
order = "day"
fields = { day = "Real", bili = "Real", ward = "Category" }
[outcome]
y = "Real"
[search]
programs = 8
[training]
steps = 90
"""


def tables(count=300, seed=0):
    """The visits are shuffled, and y follows age and the highest bilirubin in the ward icu."""
    rng = np.random.default_rng(seed)
    names, lengths = [f"p{n}" for n in range(count)], rng.integers(2, 7, count)
    visits = pd.DataFrame({"patient": np.repeat(names, lengths)})
    visits["day"] = 100 * visits.groupby("patient").cumcount() + rng.integers(50, size=len(visits))
    visits["bili"] = rng.uniform(1, 9, len(visits)).round(1)
    visits["ward"] = rng.choice(["icu", "general", "home"], len(visits))
    patients = pd.DataFrame({"patient": names, "age": rng.integers(30, 80, count)})
    last = visits.groupby("patient").bili.last()[names].to_numpy()
    in_icu = (visits.ward == "icu").groupby(visits.patient).sum()[names].to_numpy()
    patients["truth"] = 0.1 * patients.age + last + 2 * in_icu
    patients["y"] = patients.truth + rng.normal(0, 0.1, count)
    return patients, visits.sample(frac=1, random_state=0)


def task_of(patients, visits, outcome=None, **keys):
    records = {"type": "List[Record]", "table": visits, "key": "patient", "order": "day"}
    inputs = {"age": "Real", "visits": records | {"fields": FIELDS} | keys}
    return houdini.make_task(patients, inputs, outcome or {"y": "Real"})


def survival(patients):
    rng = np.random.default_rng(0)
    rows = patients.assign(time=rng.uniform(1, 900, len(patients)), died=rng.random(300) < 0.6)
    return rows, {"time": {"type": "Survival", "time": "time", "event": "died"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("visits")
    for name, table in zip(("patients", "visits"), tables(), strict=True):
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "task.toml").write_text(TASK)
    houdini.run(folder / "task.toml", folder / "run", library=folder / "library")
    return folder


def test_the_program_is_found_and_holds_for_new_patients(folder):
    run, (patients, visits) = houdini.load_run(folder / "run"), tables(50, 1)
    assert "last(visits).bili" in run.program().formula
    assert "count(filter(item.ward = icu, visits))" in run.program().formula
    predicted = run.predict(patients, visits={"visits": visits}).prediction
    assert predicted.to_numpy() == pytest.approx(patients.truth, abs=0.1)


def test_the_command_and_the_export_predict_alike(folder, tmp_path):
    run, (patients, visits) = houdini.load_run(folder / "run"), tables(50, 1)
    visits = visits[visits.patient != "p3"].assign(bili=lambda rows: rows.bili.mask(rows.day > 400))
    expected = run.predict(patients, visits={"visits": visits}).prediction.to_numpy()
    patients.to_csv(tmp_path / "new.csv", index=False)
    visits.to_csv(tmp_path / "later.csv", index=False)
    line = ["predict", folder / "run", "new.csv", "-o", "out.csv"]
    assert "--visits" in command(*line, cwd=tmp_path).stderr
    assert command(*line, "--visits", "visits=later.csv", cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / "out.csv").prediction.to_numpy() == pytest.approx(expected)
    run.export(tmp_path / "formula.py")
    exported = runpy.run_path(str(tmp_path / "formula.py"))["predict"](patients, visits)
    assert exported.prediction.to_numpy() == pytest.approx(expected, rel=1e-5)
    assert "bili" in run.to_latex()


def test_new_patients_are_scored_and_set(folder):
    run, (patients, visits) = houdini.load_run(folder / "run"), tables(200, 1)
    score = run.score(patients, visits={"visits": visits})
    assert score.overall.scores["program"]["rmse"].value < 0.12
    answer = run.whatif(patients, {"age": 60}, {"age": 50}, visits={"visits": visits})
    assert answer.contrasts[0].effect == pytest.approx(1, abs=0.05)


def test_the_report_draws_trajectories(folder):
    run = houdini.load_run(folder / "run")
    assert "trajector" in (run.folder / "report.html").read_text().lower()


def test_a_later_task_reuses_the_formula(folder, tmp_path):
    patients, visits = tables(40, 2)
    task = task_of(patients.assign(z=3 * patients.y), visits, {"z": "Real"})
    task = task.with_settings(search={"program": "3 * @y(columns, visits)"})
    run = houdini.run(task, tmp_path, library=folder / "library", report=False)
    predicted = run.predict(patients, visits={"visits": visits}).prediction
    assert predicted.to_numpy() == pytest.approx(3 * patients.truth, abs=0.3)


def test_the_order_of_visits_comes_from_their_column():
    patients, visits = tables()
    cohort = read_cohort(task_of(patients, visits))
    days = np.split(
        cohort.components["visits"][0].values, cohort.structures["visits"].lengths.cumsum()
    )
    for name, own in zip(patients.patient, days, strict=False):
        assert own.tolist() == sorted(visits.day[visits.patient == name])


def test_strange_keys_are_refused_and_patients_without_visits_are_counted():
    patients, visits = tables()
    with pytest.raises(HoudiniError, match=r"no row of .* has .*q7.*Write the keys alike"):
        read_cohort(task_of(patients, visits.replace("p7", "q7")))
    cohort = read_cohort(task_of(patients, visits[~visits.patient.isin(["p1", "p2"])]))
    assert "2 patients had no visit in 'visits'." in cohort.table.notes
    assert len(cohort) == 300


def test_survival_needs_a_landmark_and_counts_from_it():
    (patients, outcome), visits = survival(tables()[0]), tables()[1]
    with pytest.raises(HoudiniError, match="until"):
        task_of(patients, visits, outcome)
    cohort = read_cohort(task_of(patients, visits, outcome, until=250))
    at_risk = patients[patients.time > 250]
    assert cohort.outcome.column.values == pytest.approx(at_risk.time - 250)
    early = visits[(visits.day <= 250) & visits.patient.isin(at_risk.patient)]
    assert cohort.structures["visits"].lengths.sum() == len(early)
    with pytest.raises(HoudiniError, match="one unit"):
        read_cohort(task_of(patients, visits.assign(day=visits.day / 365), outcome, until=250))


def test_init_reads_a_long_table_as_the_two_tables(tmp_path):
    patients, visits = tables()
    visits.merge(patients.drop(columns="truth")).to_csv(tmp_path / "long.csv", index=False)
    done = command("init", "long.csv", "--outcome", "y", "-o", "task.toml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    task = houdini.load_task(tmp_path / "task.toml")
    declared = task.spec.inputs["visits"]
    assert (declared.key, declared.order, [*declared.fields]) == ("patient", "day", [*FIELDS])
    cohort = read_cohort(task)
    assert (len(cohort), cohort.structures["visits"].lengths.sum()) == (300, len(visits))
    hidden = read_cohort(task.with_settings(data={"hide": ["visits"]}))
    assert len(hidden) == 300


def test_each_fold_reads_its_own_patients_visits(tmp_path):
    patients, visits = tables(100)
    formula = (
        "const * age + const * last(visits).bili + const * count(filter(item.ward = icu, visits))"
    )
    task = task_of(patients.assign(site=["a", "b"] * 50), visits)
    task = task.with_settings(data={"environment": "site"}, search={"program": formula})
    performance = houdini.validate(task, tmp_path / "run").validation
    assert performance.overall.scores["program"]["rmse"].value < 0.13
