import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from PIL import Image

import houdini
from helpers import Notes, command, dataset_of, trial, values_of, write_task
from houdini import HoudiniError
from houdini.tasks.data.cohort import read_cohort


def types(task):
    return {name: own.type for name, own in (task.spec.inputs | task.spec.outcome).items()}


@pytest.fixture
def clean(tmp_path):
    trial(60).to_csv(tmp_path / "clean.csv", index=False)
    return values_of(houdini.init_task(tmp_path / "clean.csv", "y", "site"))


def labelled(write):
    codes = trial(60).assign(arm=lambda t: t.arm.map({"a": 1, "b": 2, "c": 3}))
    return lambda _, path: write(
        codes, str(path), variable_value_labels={"arm": {1: "a", 2: "b", 3: "c"}}
    )


def workbook(table, path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["A trial"]}).to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "A trial, second wave"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.parquet", lambda table, path: table.to_parquet(path)),
        ("indexed.parquet", lambda table, path: table.set_index("site").to_parquet(path)),
        ("t.xlsx", workbook),
        ("t.sav", labelled(pyreadstat.write_sav)),
        ("t.dta", labelled(pyreadstat.write_dta)),
        ("t.tsv", lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16")),
        ("german.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",")),
        ("text.xls", lambda table, path: table.to_csv(path, sep="\t")),
    ],
)
def test_every_format_gives_what_the_clean_file_does(tmp_path, clean, name, write):
    write(trial(60), tmp_path / name)
    assert (
        values_of(houdini.init_task(tmp_path / name, "y", "site", out=tmp_path / "t.toml")) == clean
    )


def test_a_dataframe_gives_what_the_clean_file_does(clean):
    assert values_of(houdini.init_task(trial(60), "y", "site")) == clean


def test_a_workbooks_numbers_are_not_read_with_its_texts_decimal_comma(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b", "y"], [1.234, "1,5", 1], [2.345, "2,25", 2], [3.456, "oops", 4]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    task = houdini.init_task(tmp_path / "t.xlsx", "y")
    assert read_cohort(task).variables["a"].values.tolist() == [1.234, 2.345, 3.456]
    with pytest.raises(HoudiniError, match=r"t\.xlsx: row 4, column 'b'"):
        read_cohort(task.with_settings(inputs={"b": "Real"}))
    with pytest.raises(HoudiniError, match="Did you mean 'Sheet'"):
        houdini.init_task(tmp_path / "t.xlsx", "y", sheet="Shet")


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"PAR1", b"$FL2"])
def test_a_damaged_file_gets_a_message(tmp_path, start):
    (tmp_path / "t").write_bytes(start + b"\0" * 50)
    with pytest.raises(HoudiniError, match="Save it again"):
        houdini.init_task(tmp_path / "t", "y")


def test_one_file_for_each_environment_each_saved_in_its_own_way(tmp_path):
    table = trial(90).sort_values("site")
    north, south, west = (rows.drop(columns="site") for _, rows in table.groupby("site"))
    paths = [tmp_path / name for name in ("north.csv", "south.csv", "west.parquet")]
    north.assign(extra=1).to_csv(paths[0], index=False)
    south.iloc[:, ::-1].rename(columns=str.upper).to_csv(
        paths[1], index=False, sep=";", decimal=","
    )
    west.to_parquet(paths[2])
    task = houdini.init_task(paths, "y", out=tmp_path / "task.toml", progress=(heard := Notes()))
    assert values_of(task) == values_of(houdini.init_task(table, "y", "site"))
    assert heard.notes == ["Set aside 'extra': not every table has it."]
    north.assign(dose=["?!", *north.dose[1:]]).to_csv(paths[0], index=False)
    with pytest.raises(HoudiniError, match=r"north\.csv: line 2, column 'dose'"):
        read_cohort(task)


def test_init_infers_types_and_says_what_it_set_aside(tmp_path):
    rng, table = np.random.default_rng(0), trial(120)
    Image.new("L", (400, 200)).save(tmp_path / "scan.png")
    table = table.assign(
        row=range(120),
        PatientID=np.arange(120) // 2 * 7,
        barcode=[f"X{n:x}" for n in rng.permutation(9999)[:120]],
        seen=[
            datetime.date(2020, 1, 1) + datetime.timedelta(int(n))
            for n in rng.integers(9, size=120)
        ],
        remark=[f"the patient felt well on day {n % 40}" for n in range(120)],
        y_in_inches=(table.y / 2.54).round(3),
        y_is_high=np.where(table.y > 13, "Yes", "no"),
        hospital=table.site.str[0],
        blank="",
        stage=rng.choice(["III", "I", "II"], 120),
        region=rng.choice(["EU", "NA", "APAC"], 120),
        therapy=rng.choice(["None", "drug", "surgery"], 120),
        weight=[99, *rng.integers(50, 70, 119)],
        scan="scan.png",
        **{'a "b"\n# c': rng.normal(size=120)},
    )
    table.to_csv(tmp_path / "t.csv", index=False)
    out = tmp_path / "elsewhere/task.toml"
    done = command("init", tmp_path / "t.csv", "--outcome", "Y", "--environment", "site", "-o", out)
    task, text = houdini.load_task(out), out.read_text(encoding="utf-8")
    assert types(task) == {
        **dict.fromkeys(["dose", "noise", "weight", 'a "b"\n# c', "Y"], "Real"),
        **dict.fromkeys(["arm", "region", "therapy"], "Category"),
        "smoker": "Bool",
        "stage": "Ordinal",
        "scan": "Image[1, 64, 128]",
    }
    reasons = {"row": "identifier", "barcode": "identifier", "seen": "dates", "remark": "free text"}
    reasons |= {
        "y_in_inches": "copy",
        "y_is_high": "copy",
        "hospital": "renames",
        "blank": "empty",
    }
    for name, word in reasons.items():
        assert word in text.split(f"#   {name}: ")[1].splitlines()[0]
        assert f"Set aside '{name}'" in done.stderr
    assert task.spec.data.group == "PatientID"
    assert "missing = [99]" in text
    levels = {name: column.levels for name, column in read_cohort(task).variables.items()}
    assert levels["stage"] == ("I", "II", "III")
    assert "NA" in levels["region"]
    assert "None" in levels["therapy"]

    out.write_text("# mine", encoding="utf-8")
    assert command("init", tmp_path / "t.csv", "--outcome", "y", "-o", out).returncode == 2
    assert out.read_text(encoding="utf-8") == "# mine"


def test_a_time_with_its_event_is_taken_as_survival():
    rng = np.random.default_rng(0)
    table = trial(80).assign(os_days=rng.integers(900, size=80), os_event=rng.integers(2, size=80))
    assert houdini.init_task(table, "os_days").spec.target.event == "os_event"
    assert "os_days" not in houdini.init_task(table, "os_event").spec.inputs
    assert houdini.init_task(table, "y").spec.target.type == "Real"


def test_rows_that_are_not_data_are_left_out_and_counted(tmp_path):
    header, *rows = trial(60).to_csv(index=False).splitlines()
    text = "\n".join([header, *rows[:9], header, *rows[9:], "", "Source: the trial office"])
    dataset = dataset_of(tmp_path, text)
    assert len(dataset.cohort) == 60
    assert dataset.notes == (
        "Left out line 11, which repeats the header.",
        "Left out line 64, which is a remark under the table.",
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(dose=[np.inf, *t.dose[1:]]), r"line 2, column 'dose'.*missing = \["),
        (lambda t: t.assign(dose=""), "column 'dose': every cell is empty"),
        (lambda t: pd.concat([t, t.dose], axis=1), "several columns are called 'dose'"),
        (lambda t: t.assign(y=1), "the outcome is the same in every row"),
        (lambda t: t.rename(columns={"dose": "doses"}), "Did you mean 'doses'"),
    ],
)
def test_faults_are_found_before_any_training(tmp_path, change, words):
    with pytest.raises(HoudiniError, match=words):
        dataset_of(tmp_path, change(trial(60)))


def test_causes_takes_a_table_in_one_step(tmp_path):
    table = write_task(tmp_path, trial()).with_name("data.csv")
    done = command("causes", table, "--outcome", "y", "--environment", "site", "--json")
    assert json.loads(done.stdout)["certified"] == ["dose"]
    assert "needs --outcome" in command("causes", table).stderr


@pytest.mark.parametrize(
    "last",
    [
        ["Total,1,,2,3,4", "Mean,1,,2,3,4", "SD,1,,2,3,4"],
        ["Total (n=60),1,,2,3,4", "Source: EHR"],
        ["Median:,1,,2,3,4"],
        [",{dose},,{smoker},,{y}".format(**trial(60).sum(numeric_only=True).round(3))],
    ],
)
def test_summary_rows_never_become_patients(tmp_path, last):
    dataset = dataset_of(tmp_path, trial(60).to_csv(index=False) + "\n".join(last))
    assert (len(dataset.cohort), len(dataset.notes)) == (60, len(last))


def test_a_last_row_that_only_sounds_like_a_summary_stays(tmp_path):
    for site in ("Max", "Total hip unit"):
        text = trial(60).to_csv(index=False) + f"{site},50,a,1,0.5,10"
        assert len(dataset_of(tmp_path, text).cohort) == 61


def test_of_a_header_in_two_rows_the_lower_names_the_columns(tmp_path, clean):
    (tmp_path / "t.csv").write_text(
        "Site,Treatment,Arm,Habits,Lab,Y\n" + trial(60).to_csv(index=False)
    )
    task = houdini.init_task(tmp_path / "t.csv", "y", "site")
    assert (values_of(task), "dose" in task.spec.inputs) == (clean, True)


def test_init_makes_no_harmful_guess():
    rng, table = np.random.default_rng(0), trial(120)
    table = table.assign(
        site_code=table.site.map({"north": 3, "south": 1, "west": 2}),
        IDS_score=rng.integers(40, size=120),
        os_months=rng.integers(90, size=120),
        status=rng.integers(1, 3, 120),
        death=rng.choice(["0", "1", "unknown"], 120),
        visit=rng.integers(20200101, 20200129, 120),
    )
    task = houdini.init_task(table, "death", "site")
    assert set(table) - set(task.spec.inputs) == {
        "site",
        "death",
        "site_code",
        "os_months",
        "visit",
    }
    assert (types(task)["death"], len(read_cohort(task))) == (
        "Bool",
        (table.death != "unknown").sum(),
    )
    assert "status" not in houdini.init_task(table.drop(columns="death"), "os_months").spec.inputs


def test_new_rows_are_read_with_the_runs_decimal_mark_and_sheet(tmp_path):
    table = trial(100).assign(cells=lambda t: (200 * t.dose).round().astype(int))
    german = table.assign(cells=table.cells.map(lambda n: f"{n:,}".replace(",", ".")))
    german[["cells", "y"]].to_csv(tmp_path / "de.csv", sep=";", decimal=",", index=False)
    german[["cells"]].to_csv(tmp_path / "bare.csv", index=False)
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        table[["cells", "y"]].assign(cells=1).to_excel(book, sheet_name="Old", index=False)
        table[["cells", "y"]].to_excel(book, sheet_name="New", index=False)
    quick = {"search": {"programs": 1}, "training": {"steps": 9}}
    for source, sheet, new in (("de.csv", None, "bare.csv"), ("book.xlsx", "New", "book.xlsx")):
        task = houdini.init_task(tmp_path / source, "y", sheet=sheet).with_settings(**quick)
        run = houdini.run(task, tmp_path / f"run-{source}")
        both = run.predict([tmp_path / source, tmp_path / "de.csv"] if sheet else tmp_path / new)
        expected = run.predict(table).prediction.tolist()
        assert both.prediction.tolist() == expected * (1 + bool(sheet))
        found = run.whatif(tmp_path / source, {"cells": 12000}, {"cells": 10000})
        assert found.contrasts[0].effect == pytest.approx(2, abs=1)


def test_a_command_that_fails_or_slips_loses_no_file(tmp_path):
    task = write_task(tmp_path, trial(60))
    houdini.run(task, tmp_path)
    trial(60).assign(dose=[np.inf, *range(59)]).to_csv(tmp_path / "bad.csv")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    for arguments, words in [
        (["run", "bad.csv", "--outcome", "y", "--out", ".", "--overwrite"], "--missing=inf"),
        (["predict", ".", "data.csv", "-o", "bad.csv"], "exists already"),
        (["export", ".", "-o", "bad.csv"], "suffix .pt2"),
        (["init", "data.csv", "--outcome", "y", "-o", ".", "--overwrite"], "is a folder"),
    ]:
        done = command(*arguments, cwd=tmp_path)
        assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before


@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "a = " + "9" * 5000])
def test_a_monstrous_value_in_a_task_file_gets_a_message(tmp_path, text):
    (tmp_path / "task.toml").write_text(text)
    with pytest.raises(HoudiniError, match="too long or nested too deeply"):
        houdini.load_task(tmp_path / "task.toml")


def wide(text):
    return "".join(chr(ord(character) + 0xFEE0) for character in str(text))


def with_cell(column, change, rows=60):
    table = trial(rows).astype({column: object})
    table.loc[5, column] = change(table.loc[5, column])
    return table.to_csv(index=False)


@pytest.mark.parametrize(
    "text",
    [
        with_cell("arm", lambda cell: f"{cell}."),
        with_cell("arm", wide),
        with_cell("smoker", wide),
        with_cell("dose", wide),
        trial(60).to_csv(index=False).replace("\n", "\n,(mg),,yes/no,,mmHg\n", 1),
        trial(60).to_csv(index=False).replace("\n", "\n,-,-,-,-,-\n", 1),
    ],
    ids=["full stop", "wide letter", "wide code", "wide number", "units", "dashes"],
)
def test_a_slip_of_the_keyboard_or_a_row_of_units_changes_nothing(tmp_path, clean, text):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8")
    assert values_of(houdini.init_task(tmp_path / "t.csv", "y", "site")) == clean


def test_a_dirty_cell_never_becomes_a_level_unseen(tmp_path):
    def cohort(column, cell):
        (tmp_path / "t.csv").write_text(with_cell(column, lambda _: cell, 200), encoding="utf-8")
        return read_cohort(houdini.init_task(tmp_path / "t.csv", "y", "site"))

    assert (
        "1 empty cell, some or all written as #DIV/0!" in cohort("smoker", "#DIV/0!").table.notes[0]
    )
    assert "in one row each: <b>a</b>" in cohort("arm", "<b>a</b>").table.notes[0]
    with pytest.raises(HoudiniError, match=r"column 'smoker'.*about 1"):
        cohort("smoker", "about 1")


@pytest.mark.parametrize("text", ["x;y\n1.521;1\n3.087;2\n", "x,y\n1.521,1\n968,2\n"])
def test_a_point_that_may_part_thousands_is_not_guessed_at(tmp_path, text):
    with pytest.raises(HoudiniError, match=r"line 2, column 'x': '1\.521' could have decimals"):
        dataset_of(tmp_path, text, data="", inputs='x = "Real"')


def test_a_task_file_may_end_its_lines_in_any_way(tmp_path):
    task = write_task(tmp_path, "")
    expected = houdini.load_task(task).spec
    task.write_bytes(task.read_bytes().replace(b"\n", b"\r"))
    assert houdini.load_task(task).spec == expected
