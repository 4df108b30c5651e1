"""Tables that could be misread: each gives the right result, or a refusal that says what to do."""

import importlib.util
import json
import os
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import torch
from PIL import Image

import houdini
from helpers import command, process, values_of
from houdini import HoudiniError
from houdini.report.text import with_interval
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.inputs.decoding import decode

ROWS = 450


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(**more):
    """Age raises the hazard, and the drug halves it."""
    rng = np.random.default_rng(0)
    age, drug = rng.normal(65, 9, ROWS).round(), rng.integers(2, size=ROWS)
    end = rng.exponential(900 / np.exp(0.06 * (age - 65) - 0.7 * drug))
    last = rng.uniform(300, 1500, ROWS)
    columns = {"site": np.resize(["north", "south", "west"], ROWS), "age": age, "drug": drug}
    columns |= {"days": np.minimum(end, last).round() + 1, "died": 1 * (end <= last)}
    return pd.DataFrame(columns).assign(**more)


def causes(table, *options, status=0):
    """The verdict as JSON, or the error. The table is a DataFrame or a path."""
    if isinstance(table, pd.DataFrame):
        table.to_csv("table.csv", index=False)
        table = "table.csv"
    done = command("causes", table, "--environment", "site", "--json", *" ".join(options).split())
    assert done.returncode == status, done.stderr
    return done.stderr if status else json.loads(done.stdout)


def sizes(verdict):
    return {(e["variable"], e["level"]): e["estimate"] for e in verdict["effects"]}


def fixed_run(table, program, outcome="y"):
    task = houdini.init_task(table, outcome).with_settings(search={"program": program})
    return houdini.run(task, "run", report=False)


def exported(run):
    run.export("model.py")
    spec = importlib.util.spec_from_file_location("model", "model.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


SURVIVAL = "--outcome days --event died --randomised drug"


def test_ratios_are_of_a_named_level():
    table = study().drop(columns="days")
    (truth,) = (
        e for e in causes(table, "--outcome died --randomised drug")["effects"] if e["level"]
    )
    words = table.assign(died=np.where(table.died, "died", "survived"))
    for options, level, power in (("", "died", 1), ("--positive survived", "survived", -1)):
        verdict = causes(words, "--outcome died --randomised drug", options)
        assert verdict["outcome_level"] == level
        assert sizes(verdict)["drug", "1"] == pytest.approx(truth["estimate"] ** power)
    assert (
        "of died = died"
        in command("causes", "table.csv", "--outcome", "died", "--randomised", "drug").stdout
    )
    assert "no row has the positive level" in causes(words, "--outcome died --positive x", status=2)


def test_every_coding_of_an_event_gives_one_result_or_a_refusal():
    table = study()
    truth = sizes(causes(table, SURVIVAL))
    assert "--positive=2" in causes(table.assign(died=table.died + 1), SURVIVAL, status=2)
    assert sizes(causes(table.assign(died=table.died + 1), SURVIVAL, "--positive 2")) == truth
    other = np.where((table.died == 0) & (table.index % 3 == 0), 1, 2 * table.died)
    assert sizes(causes(table.assign(died=other), SURVIVAL, "--competing 1")) == truth
    doubtful, options = table.rename(columns={"died": "cens"}), SURVIVAL.replace("died", "cens")
    assert "not clear which" in causes(doubtful, options, status=2)
    assert sizes(causes(doubtful, options, "--positive 1")) == truth


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y"])
def test_dates_give_the_days_between_them(form):
    table = study()
    starts = [date(2019, 1, 1) + timedelta(days=7 * row % 700) for row in range(ROWS)]
    ends = [start + timedelta(days=days) for start, days in zip(starts, table.days, strict=True)]
    dated = table.assign(
        days=[d.strftime(form) for d in ends], first=[d.strftime(form) for d in starts]
    )
    verdict = causes(dated, SURVIVAL, "--entry first")
    assert sizes(verdict) == pytest.approx(sizes(causes(table, SURVIVAL)))
    assert "--entry" in causes(dated, SURVIVAL, status=2)


def test_censored_rows_without_a_time_are_refused():
    table = study()
    gappy = table.assign(days=table.days.where(table.died == 1))
    assert "censored rows. Give each" in causes(gappy, SURVIVAL, status=2)
    split = gappy.assign(followed=table.days.where(table.died == 0))
    assert "seem to be in 'followed'" in causes(split, SURVIVAL, status=2)


def test_a_table_without_events_can_be_scored():
    study().to_csv("table.csv", index=False)
    task = houdini.init_task("table.csv", "days", event="died")
    run = houdini.run(task.with_settings(search={"program": "const * age"}), "run", report=False)
    scores = run.score(study().query("died == 0"), time=365).overall.scores["program"]
    assert (scores["observed_over_expected"].value, scores["concordance"]) == (0, None)


def test_a_sas_file_is_read():
    pyreadstat.write_xport(study(), "trial.xpt")
    assert sizes(causes("trial.xpt", SURVIVAL)) == sizes(causes(study(), SURVIVAL))


def test_an_identifier_on_first_rows_is_merged_or_refused():
    table = study(patient_id=np.arange(ROWS) // 3)[["patient_id", "age", "days"]]
    gappy = table.assign(patient_id=table.patient_id.where(table.index % 3 == 0))
    for group in (None, "patient_id"):
        with pytest.raises(HoudiniError, match="may continue the patient above"):
            read_cohort(houdini.init_task(gappy, "days", group=group))
    table.to_excel("merged.xlsx", index=False)
    book = openpyxl.load_workbook("merged.xlsx")
    for row in range(2, ROWS + 2, 3):
        book.active.merge_cells(f"A{row}:A{row + 2}")
    book.save("merged.xlsx")
    assert len(set(read_cohort(houdini.init_task("merged.xlsx", "days")).groups)) == ROWS // 3


def test_cells_shown_as_percentages_join_their_column():
    table = study()[["age", "days"]]
    table.to_excel("table.xlsx", index=False)
    book = openpyxl.load_workbook("table.xlsx")
    for cell in book.active["A"][1::7]:
        cell.value, cell.number_format = cell.value / 100, "0%"
    book.save("table.xlsx")
    assert values_of(houdini.init_task("table.xlsx", "days")) == values_of(
        houdini.init_task(table, "days")
    )


def test_a_site_on_another_scale_and_a_code_for_missing_are_refused_until_declared():
    table = study()
    scaled = table.assign(age=table.age * np.where(table.site == "west", 88, 1))
    assert "on another scale in west" in causes(scaled, SURVIVAL, status=2)
    causes(scaled, SURVIVAL, "--as-is age")
    coded = table.assign(age=table.age.mask(table.index < 9, -999))
    assert "--missing=-999" in causes(coded, SURVIVAL, status=2)
    blank = table.assign(age=table.age.mask(table.index < 9))
    assert sizes(causes(coded, SURVIVAL, "--missing=-999")) == sizes(causes(blank, SURVIVAL))
    causes(coded, SURVIVAL, "--as-is age")


def test_an_unknown_outcome_is_no_class():
    table = study().drop(columns="days").astype({"died": str})
    table.loc[:9, "died"] = "UNK"
    assert causes(table, "--outcome died --randomised drug")["effects"][0]["rows"] == ROWS - 10
    assert "--missing=lost" in causes(table.replace("UNK", "lost"), "--outcome died", status=2)


@pytest.mark.parametrize(("factor", "step"), [(1, 1), (1e4, 1e4), (1e-5, 1e-5)])
def test_a_ratio_is_shown_for_a_step_that_suits_the_variable(factor, step):
    table = study()
    truth = sizes(causes(table, SURVIVAL, "--randomised age"))["age", None]
    effect = causes(table.assign(age=table.age * factor), SURVIVAL, "--randomised age")["effects"][
        0
    ]
    assert (effect["step"], effect["step_estimate"]) == (step, pytest.approx(truth))
    assert effect["estimate"] == (None if factor < 1 else pytest.approx(truth ** (1 / factor)))
    assert with_interval(2.66, (0.534, 13.2)) == "2.7 (0.53 to 13)"


def test_levels_without_an_estimate_are_explained():
    table = study().drop(columns="days")
    table["drug"] = np.where(
        (table.died == 0) & (table.index % 4 == 0), "C", table.drug.map({0: "A", 1: "B"})
    )
    (note,) = causes(table, "--outcome died --randomised drug")["unestimated"]
    assert (
        f"C had no events, so there is no finite ratio: 0 of {sum(table.drug == 'C')} in C" in note
    )
    spelt = study(sex=np.resize(["M", "M", "Male", "F", "F", "Female"], ROWS))
    assert any("Female, Male occur only in west" in n for n in causes(spelt, SURVIVAL)["notes"])


def test_a_laws_input_is_kept_and_a_copy_of_the_outcome_is_not():
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 15, 300).round(1)
    cells = (50 * np.exp(0.8 * hours + rng.normal(0, 0.05, 300))).round()
    copies = {"thousands": cells / 1000, "score": np.log10(cells).round(2), "cells_2": cells**2}
    table = pd.DataFrame({"hours": hours, "temp": rng.normal(size=300), "cells": cells, **copies})
    assert list(houdini.init_task(table, "cells").spec.inputs) == ["hours", "temp"]


def test_new_rows_in_another_unit_or_coding_are_refused():
    table = study(y=lambda t: t.age + 9 * t.drug, smoker=lambda t: t.drug.map({0: "no", 1: "yes"}))
    table = table.assign(crp=table.age.astype(str) + " mg/L")[["crp", "smoker", "y"]]
    run = fixed_run(table, "crp + 9 * (smoker = yes)")
    for crp in ("60 mg/l", 60):
        assert run.predict(pd.DataFrame({"crp": [crp], "smoker": [1]})).prediction[
            0
        ] == pytest.approx(69)
    wrong = {"in mg/dL, and those in training were in mg/L": ("6 mg/dL", 0)}
    wrong |= {
        "coded in another way": (60, [1, 2]),
        "far from": ("-999 mg/L", 0),
        "without a unit": (6, 0),
    }
    for words, (crp, smoker) in wrong.items():
        with pytest.raises(HoudiniError, match=words):
            run.predict(pd.DataFrame({"crp": [crp] * 2, "smoker": smoker}))


def test_a_labelled_files_codes_and_a_new_stage_are_understood():
    table = study(arm=lambda t: t.index % 3 + 1.0, stage=np.resize(["I", "II", "III", "II"], ROWS))
    table = table.assign(y=table.age)[["arm", "stage", "y"]]
    pyreadstat.write_sav(
        table, "coded.sav", variable_value_labels={"arm": {1: "a", 2: "b", 3: "c"}}
    )
    run = fixed_run("coded.sav", "10 * (arm = c) + (stage = III)")
    new = pd.DataFrame({"arm": [1, 3], "stage": ["II", "IV"]})
    assert run.predict(new).prediction.tolist() == pytest.approx([0, 11], abs=1e-4)
    with pytest.raises(ValueError, match="'arm' has 1"):
        exported(run).predict(new)


def test_an_export_takes_only_clean_columns():
    table = study(code=np.resize(["3.1", "3.10", "x"], ROWS), y=lambda t: t.days)[
        ["age", "code", "y"]
    ]
    model = exported(fixed_run(table, 'age + 100 * (code = "3.10")'))
    clean = pd.DataFrame({"age": [1, 2], "code": ["3.1", "3.10"]})
    assert model.predict(clean).prediction.tolist() == [1, 102]
    for changes in ({"code": 3.1}, {"age": "1 y"}, {"age": pd.Timedelta(days=1)}, {"age": np.inf}):
        with pytest.raises(ValueError, match="The column"):
            model.predict(clean.assign(**changes))


def list_run(program, lists=([1.0, 2.0], [], [3.0], None, [1.0, 5.0, 2.0])):
    frame = pd.DataFrame({"xs": list(lists) * 20, "y": np.arange(100.0) % 7})
    search, training = {"program": program}, {"steps": 2}
    task = houdini.make_task(
        frame, {"xs": "List[Real]"}, {"y": "Real"}, search=search, training=training
    )
    return houdini.run(task, "run", report=False)


def test_a_missing_list_is_not_an_empty_one():
    run, new = list_run("count(xs)"), pd.DataFrame({"xs": [[], None, [1, 2]]})
    assert sum(run.result.data.rows.values()) == 80
    for predictions in (run.predict(new), exported(run).predict(new)):
        np.testing.assert_allclose(predictions.prediction, [0, np.nan, 2], atol=1e-5)


@pytest.mark.parametrize("program", ["sum(xs)", "const"])
def test_a_lists_separator_is_not_taken_for_the_files(tmp_path, program):
    for text in ("y,xs\n1,1;2;3;4\n2,5;6\n", "xs\n1;2;3\n4;5\n", "xs\ty\n1,5;2;3\t1\n4;5\t2\n"):
        (tmp_path / "new.csv").write_text(text)
        run = houdini.load_run("run") if (tmp_path / "run").exists() else list_run(program)
        assert len(run.predict("new.csv")) == 2


@pytest.mark.verify
def test_an_exported_pool_takes_the_shortest_lists():
    (run := list_run("pool(xs)")).export("model.pt2")
    module = torch.export.load("model.pt2").module()
    for items in ([2.0], [2.0, 1.0]):
        xs = torch.tensor([items] * 2, dtype=torch.float64)
        expected = run.predict(pd.DataFrame({"xs": [items]})).prediction[0]
        assert module({"xs": xs, "xs.mask": xs > 0})[0, 0].item() == pytest.approx(
            expected, abs=1e-4
        )


def test_long_identifiers_stay_apart_beside_a_null():
    columns = {
        "patient": [None, *(10**17 + row // 2 for row in range(2, 41))],
        "x": np.cos(np.arange(40)),
    }
    columns["y"] = np.sin(np.arange(40))
    pq.write_table(pa.table(columns), "table.parquet")
    for source in ("table.parquet", pa.table(columns), pl.DataFrame(columns)):
        assert len(set(read_cohort(houdini.init_task(source, "y", group="patient")).groups)) == 21
    with pytest.raises(HoudiniError, match="too long for a float"):
        read_cohort(houdini.init_task(pd.DataFrame(columns), "y", group="patient"))


def test_parquet_does_not_reorder_an_outcome():
    grades = pd.Categorical(np.resize([1, 2, 3], ROWS), [3, 2, 1], ordered=True)
    study(grade=grades).to_parquet("table.parquet")
    assert "the order of" in causes("table.parquet", "--outcome grade", status=2)


def test_sparse_and_repeated_columns_and_long_times_are_read():
    table = study()[["age", "days"]]
    sparse = table.astype({"age": pd.SparseDtype(float, 65.0)})
    assert values_of(houdini.init_task(sparse, "days")) == values_of(
        houdini.init_task(table, "days")
    )
    with pytest.raises(HoudiniError, match="several columns are called 'age'"):
        houdini.init_task(table[["age", "age", "days"]], "days")
    pyreadstat.write_sav(
        table.assign(age=table.age * 86400), "t.sav", variable_format={"age": "TIME8"}
    )
    assert values_of(houdini.init_task("t.sav", "days")) == values_of(
        houdini.init_task(table, "days")
    )


def test_standard_output_is_utf_8_under_any_code_page():
    table = study(y=lambda t: t.drug.map({0: "żółw", 1: "αβ"}))[["age", "y"]]
    fixed_run(table, "const")
    table.to_csv("new.csv", index=False)
    done = process("predict", "run", "new.csv", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "probability_αβ" in done.stdout


def test_an_image_that_pillow_turned_is_not_turned_again():
    upright, exif = np.arange(60, dtype=np.uint8).reshape(6, 10), Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(upright)).save("a.png", exif=exif)
    with Image.open("a.png") as image:
        for edited in (image.rotate(-90, expand=True), image.convert("RGB")):
            np.testing.assert_array_equal(decode(edited, (1, 6, 10), None)[0][0], upright)
        with pytest.raises(ValueError, match="may be turned or not"):
            decode(image.convert("RGB"), (1, 8, 8), None)
