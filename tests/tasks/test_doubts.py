"""A doubtful reading reaches the user by every route, with a remedy that works on that route."""

import json
import re
import shlex

import numpy as np
import pytest

import houdini
from helpers import Notes, command, dataset_of, trial, write_task
from houdini import HoudiniError
from houdini.tasks.data.cohort import read_cohort

WITH_REPORTS = True
SURVIVAL = 'y = {{ type = "Survival", event = "{}"{} }}'
WORDS = "'y' is 99 in 1 row"


def with_code(rows=200):
    return trial(rows).assign(y=lambda t: t.y.mask(t.index < 3, -999))


def doubts_on(values, name="x"):
    frame = trial(len(values)).assign(**{name: values})
    return read_cohort(houdini.make_task(frame, {name: "Real"}, {"y": "Real"})).doubts


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([*range(50, 90), 999], 999),
        ([*range(50, 90), 998, 999], 998),
        ([*range(18, 81), 99, 99], 99),
        ([*range(18, 81), -1, -1], -1),
    ],
)
def test_a_likely_code_for_missing_is_refused(values, code):
    assert f"it is {code} in" in refusal(doubts_on, values)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5] * 9 + [99.9], [99.9]),
        ([*range(100)] * 2, []),
        ([*range(-9, 30)] * 2, []),
        ([*range(18, 81), 99], []),
    ],
)
def test_a_possible_code_for_missing_is_told_from_an_ordinary_value(values, codes):
    assert [float(doubt.split()[2]) for doubt in doubts_on(values)] == codes


def test_every_command_and_the_private_page_tell_of_a_possible_code(tmp_path):
    frame = trial(200).assign(y=lambda t: t.y.mask(t.index == 0, 99))
    task = write_task(tmp_path, frame, rest="[search]\nprograms = 1\n[training]\nsteps = 9")
    table, said = tmp_path / "data.csv", {}
    calls = {
        "init": lambda p: houdini.init_task(
            table, "y", "site", out=tmp_path / "t.toml", progress=p
        ),
        "run": lambda p: houdini.run(task, tmp_path / "run", progress=p),
    }
    for name, call in calls.items():
        call(heard := Notes())
        said[name] = heard.notes
    run = houdini.load_run(tmp_path / "run")
    said |= {
        "verdict": run.result.causes.notes,
        "causes": houdini.find_causes(frame, "y", "site").notes,
        "whatif": run.whatif(table, {"arm": "a"}).notes,
        "graph": houdini.learn_graph(table).graph["notes"],
        "check": [command("check", task).stderr],
    }
    assert [name for name, notes in said.items() if WORDS not in " ".join(notes)] == []
    assert "is 99 in 1 row" in (tmp_path / "run/private.html").read_text(encoding="utf-8")
    assert "bear on the verdict" in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert "is 9999 in 1 row" in refusal(run.predict, trial(1).assign(dose=9999))


def refusal(call, *arguments):
    with pytest.raises(HoudiniError) as refused:
        call(*arguments)
    return str(refused.value)


def test_each_routes_remedy_can_be_followed(tmp_path):
    table = with_code()
    keys = re.search(
        r"declare it with (.*?) in the task file", refusal(dataset_of, tmp_path, table)
    )[1]
    assert (
        len(dataset_of(tmp_path, table, outcome=f'y = {{ type = "Real", {keys} }}').cohort) == 197
    )

    message = refusal(read_cohort, houdini.make_task(table, {"dose": "Real"}, {"y": "Real"}))
    keys = json.loads(re.search(r"declare it with (.*) in make_task", message)[1])
    task = houdini.make_task(table, {"dose": "Real"}, {"y": {"type": "Real", **keys}})
    assert len(read_cohort(task)) == 197

    line = ["causes", tmp_path / "data.csv", "--outcome", "y", "--environment", "site", "--json"]
    flag, codes = re.search(
        r"give (\S+) \(in Python, missing=(.*?)\)", command(*line).stderr
    ).groups()
    fixed = json.loads(command(*line, *shlex.split(flag)).stdout)
    assert (fixed["notes"], fixed["certified"]) == ([], ["dose"])
    task = houdini.init_task(tmp_path / "data.csv", "y", missing=json.loads(codes))
    assert len(read_cohort(task)) == 197

    assert "empty those cells" in refusal(houdini.find_causes, table, "y", "site")


def test_an_ambiguous_decimal_mark_can_be_settled_without_a_task_file(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "x;y\n" + "".join(f"{n}.521;{n % 7}\n" for n in range(1, 30))
    )
    with pytest.raises(HoudiniError, match=r'--decimal=\. \(in Python, decimal="\."\)'):
        read_cohort(houdini.init_task(path, "y"))
    assert read_cohort(houdini.init_task(path, "y", decimal=",")).variables["x"].values[0] == 1521


@pytest.mark.parametrize("name", ["censored", "is_censored", "CNSR", "alive"])
def test_a_column_that_means_censored_is_not_read_as_the_event(tmp_path, name):
    table = trial(60).assign(**{name: [0, 0, 1] * 20})
    for task in (
        houdini.init_task(table, "y", event=name),
        houdini.init_task(table.rename(columns={"y": "days"}), "days"),
    ):
        cohort = read_cohort(task)
        assert cohort.outcome.events.tolist() == [1, 1, 0] * 20
        assert f"'{name}' is read as 1 for a censored time" in " ".join(cohort.doubts)
    with pytest.raises(HoudiniError, match="not clear which") as asked:
        dataset_of(tmp_path, table, outcome=SURVIVAL.format(name, ""))
    levels = re.search(
        r"If 0 marks an event, declare the outcome with (positive = \S+)", str(asked.value)
    )[1]
    cohort = dataset_of(tmp_path, table, outcome=SURVIVAL.format(name, f", {levels}")).cohort
    assert cohort.outcome.events.tolist() == [1, 1, 0] * 20


def test_an_event_with_three_values_gets_advice_that_can_be_followed():
    task = houdini.init_task(trial(60).assign(status=[0, 1, 2] * 20), "y", event="status")
    with pytest.raises(HoudiniError, match=r'has 0, 1, 2\..*"competing": \["2"\]'):
        read_cohort(task)
    task = houdini.init_task(task.frame, "y", event="status", competing=[2])
    assert read_cohort(task).outcome.summary().endswith("20 events and 20 competing")


@pytest.mark.parametrize(
    ("time", "event"), [("OS.time", "OS"), ("PFI_days", "PFI"), ("time", "status")]
)
def test_a_time_and_its_event_go_together(time, event):
    table = (
        trial(90).rename(columns={"y": time}).assign(**{event: [0, 1] * 45, "DSS": [0, 0, 1] * 30})
    )
    assert houdini.init_task(table, time).spec.target.event == event
    assert time not in houdini.init_task(table, event).spec.inputs
    for inputs in (["dose"], ["dose", event]):
        notes = houdini.find_causes(table, time, "site", inputs=inputs).notes
        assert f"'{event}' may say where it is censored" in notes[0]


def test_years_of_a_habit_are_no_censored_time():
    table = trial(60).rename(columns={"y": "smoking_years", "smoker": "smoking"})
    assert houdini.init_task(table, "smoking_years").spec.target.type == "Real"


def test_a_measurement_named_like_an_identifier_is_an_input():
    table = trial(120).assign(ID1=lambda t: t.pop("noise").round(1))
    task = houdini.init_task(table, "y", "site")
    assert (task.spec.data.group, task.spec.inputs["ID1"].type) == (None, "Real")
    assert "'ID1' is named like an identifier, but holds fractions" in read_cohort(task).doubts[0]
    grouped = read_cohort(houdini.init_task(table.assign(ID1=np.arange(120) // 2), "y", "site"))
    assert "are taken as one group" in grouped.doubts[0]


@pytest.mark.parametrize(
    ("name", "first", "is_doubted"),
    [
        ("seen", 45_000, True),
        ("birth_date", 20_000, True),
        ("income", 20_000, False),
        ("date_rank", 1, False),
    ],
)
def test_serial_dates(name, first, is_doubted):
    assert (
        any("serial numbers" in d for d in doubts_on(first + 7 * np.arange(60), name)) == is_doubted
    )
