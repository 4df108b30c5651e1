"""Sources that know their columns' types keep them."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import houdini
from helpers import chain, dataset_of, trial, values_of
from houdini import HoudiniError
from houdini.tasks.data.cohort import read_cohort

ROWS = 80
WORDS = ["Primary", "Secondary", "Bachelor", "Doctorate", "Other trade", "Éducation"]


def random_study(seed):
    """The table, with each column's true levels and values."""
    rng = np.random.default_rng(seed)
    grades = rng.permutation(WORDS)[: rng.integers(3, 7)].tolist()
    wards = sorted(rng.permutation(WORDS)[:3].tolist(), key=str.casefold)
    truth = {
        "x": ((), rng.normal(0, 10.0 ** rng.integers(-3, 6), ROWS)),
        "single": ((), rng.integers(1, 9999, ROWS) / 10),
        "count": ((), rng.integers(0, 60, ROWS) * 1.0),
        "stay": ((), rng.integers(1, 4000, ROWS) / 8),
        "grade": (tuple(grades), rng.permutation(ROWS) % len(grades) * 1.0),
        "ward": (tuple(wards), rng.permutation(ROWS) % 3 * 1.0),
    }
    for _, values in truth.values():
        values[rng.choice(ROWS, rng.integers(8))] = np.nan
    frame = pd.DataFrame({name: values for name, (_, values) in truth.items()})
    for name, levels in (("grade", grades), ("ward", wards)):
        codes = frame[name].fillna(-1).astype(int)
        frame[name] = pd.Categorical.from_codes(codes, levels, ordered=name == "grade")
    types = {"single": "float32", "count": "Int64"}
    frame = frame.astype(types).assign(stay=pd.to_timedelta(frame.stay, unit="D"))
    return frame.assign(y=rng.normal(size=ROWS)), truth


def coded(frame):
    """With codes in place of the categories, and their labels."""
    labels = {
        n: {10 * (i + 1): level for i, level in enumerate(frame[n].cat.categories)}
        for n in ("grade", "ward")
    }
    codes = {n: (10.0 * (frame[n].cat.codes + 1)).where(frame[n].notna()) for n in labels}
    return frame.assign(**codes).astype({"count": float}), labels | {"count": {0: "None"}}


def to_spss(frame, path):
    table, labels = coded(frame)
    table = table.assign(
        stay=table.stay.dt.total_seconds(), single=table.single.astype(str).astype(float)
    )
    options = {"variable_measure": {"grade": "ordinal"}, "variable_format": {"stay": "DTIME23.2"}}
    pyreadstat.write_sav(table, str(path), variable_value_labels=labels, **options)


def to_stata(frame, path):
    """Stata has no durations, and does not say which labels are ordered."""
    table, labels = coded(frame)
    table = table.assign(stay=table.stay / pd.Timedelta(days=1))
    table.to_stata(path, write_index=False, value_labels=labels, version=118)


def to_excel(frame, path):
    book = openpyxl.Workbook()
    book.active.append(list(frame))
    table = frame.assign(single=frame.single.astype(str).astype(float)).astype(object)
    for row in table.where(frame.notna(), None).itertuples(index=False):
        book.active.append([v.to_pytimedelta() if isinstance(v, pd.Timedelta) else v for v in row])
    book.save(path)


def to_csv(frame, path):
    frame.assign(stay=frame.stay / pd.Timedelta(days=1)).to_csv(path, index=False)


def to_polars(frame):
    return pl.from_pandas(frame).with_columns(
        pl.col("grade").cast(pl.String).cast(pl.Enum(list(frame.grade.cat.categories)))
    )


FILES = {
    "sav": to_spss,
    "dta": to_stata,
    "xlsx": to_excel,
    "csv": to_csv,
    "parquet": pd.DataFrame.to_parquet,
}
TABLES = {"pandas": lambda frame: frame, "polars": to_polars, "arrow": pa.Table.from_pandas}


@pytest.mark.parametrize("form", [*FILES, *TABLES])
def test_a_table_reads_back_as_the_same_columns_from_every_format(tmp_path, form):
    for seed in range(8):
        frame, truth = random_study(seed)
        source = TABLES[form](frame) if form in TABLES else tmp_path / f"t.{form}"
        if form in FILES:
            FILES[form](frame, source)
        task = houdini.init_task(source, "y")
        if form in ("xlsx", "csv"):  # these hold no order
            task = task.with_settings(
                inputs={"grade": {"type": "Ordinal", "levels": truth["grade"][0]}}
            )
        variables = read_cohort(task).variables
        assert list(variables) == list(truth)
        for name, (levels, values) in truth.items():
            assert variables[name].levels == levels, (seed, name)
            np.testing.assert_allclose(variables[name].values, values, rtol=1e-14, err_msg=name)
        assert variables["grade"].kind == ("Category" if form == "dta" else "Ordinal")


def spss(tmp_path, table, **labels):
    pyreadstat.write_sav(table, str(path := tmp_path / "t.sav"), variable_value_labels=labels)
    return path


@pytest.mark.parametrize(
    ("labels", "levels"),
    [({1: "Not cured", 2: "Cured"}, ("Not cured", "Cured")), ({1: "Yes", 2: "No"}, ("No", "Yes"))],
)
def test_a_labelled_bool_follows_its_words_or_else_its_codes(tmp_path, labels, levels):
    path = spss(tmp_path, trial(60).assign(y=[1, 2] * 30), y=labels)
    assert read_cohort(houdini.init_task(path, "y")).outcome.column.levels == levels


def test_partly_labelled_numbers_stay_numbers(tmp_path):
    ages = [0, 89, 999, *range(20, 77)]
    path = spss(
        tmp_path, trial(60).assign(dose=ages), dose={0: "None", 89: "89 or older", 999: "Unknown"}
    )
    cohort = read_cohort(houdini.init_task(path, "y"))
    np.testing.assert_array_equal(cohort.variables["dose"].values, [0, 89, np.nan, *ages[3:]])
    assert "0 is 'None', 89 is '89 or older'" in cohort.doubts[0]


@pytest.mark.parametrize(
    "declared", ["levels = [3, 1], missing = [9]", 'levels = ["c", "a"], missing = ["Refused"]']
)
def test_a_task_may_name_labelled_values_by_code_or_by_label(tmp_path, declared):
    path = spss(tmp_path, trial(60).assign(arm=[1, 3, 9] * 20), arm={1: "a", 3: "c", 9: "Refused"})
    dataset = dataset_of(
        tmp_path, path.read_bytes(), inputs=f'arm = {{ type = "Ordinal", {declared} }}'
    )
    np.testing.assert_array_equal(dataset.cohort.variables["arm"].values[:3], [1, 0, np.nan])


@pytest.mark.parametrize(
    ("labels", "events"),
    [
        ({0: "Alive", 1: "Dead"}, [0, 1]),
        ({0: "Dead", 1: "Censored"}, [1, 0]),
        ({0: "Well", 1: "Ill"}, [0, 1]),
    ],
)
def test_labelled_events(tmp_path, labels, events):
    path = spss(tmp_path, trial(60).assign(state=[0, 1] * 30), state=labels)
    assert (
        read_cohort(houdini.init_task(path, "y", event="state")).outcome.events.tolist()
        == events * 30
    )


def test_a_task_file_asks_when_the_label_of_1_is_no_event(tmp_path):
    path = spss(tmp_path, trial(60).assign(state=[0, 1] * 30), state={0: "Dead", 1: "Alive"})
    with pytest.raises(HoudiniError, match="not clear which of Dead, Alive"):
        dataset_of(
            tmp_path, path.read_bytes(), outcome='y = { type = "Survival", event = "state" }'
        )


def test_single_precision_numbers_meet_cuts_and_codes_as_written():
    frame = trial(60).assign(dose=np.float32([1.2, 1.3, 99.9] * 20))
    declared = {"dose": {"type": "Ordinal", "cuts": [1.2], "missing": [99.9]}}
    values = read_cohort(houdini.make_task(frame, declared, {"y": "Real"})).variables["dose"].values
    np.testing.assert_array_equal(values[:3], [0, 1, np.nan])


def test_parquet_is_typed_as_its_dataframe_is(tmp_path):
    frame = trial(60).assign(
        arm=pd.Categorical([30, 1, 2] * 20), code=["01", "02", "03"] * 20, n=range(60)
    )
    frame.set_index("n", drop=False).to_parquet(tmp_path / "t.parquet")
    task = houdini.init_task(tmp_path / "t.parquet", "y", "site")
    assert [task.spec.inputs[name].type for name in ("arm", "code")] == ["Category"] * 2
    assert values_of(task) == values_of(houdini.init_task(frame, "y", "site"))


def test_lists_and_labels_survive_the_joining_of_files(tmp_path):
    frame = trial(30).assign(xs=[[0.5] * (1 + n % 3) for n in range(30)])
    for name in "ab":
        frame.to_parquet(tmp_path / f"{name}.parquet")
    task = houdini.init_task([tmp_path / "a.parquet", tmp_path / "b.parquet"], "y")
    assert task.spec.inputs["xs"].type == "List[Real]"
    assert read_cohort(task).structures["xs"].lengths.tolist() == [1, 2, 3] * 20
    ages = trial(30).assign(dose=range(60, 90))
    ages.to_csv(tmp_path / "c.csv", index=False)
    task = houdini.init_task(
        [spss(tmp_path, ages, dose={89: "89 or older"}), tmp_path / "c.csv"], "y"
    )
    assert read_cohort(task).variables["dose"].values.tolist() == [*range(60, 90)] * 2


def test_long_identifiers_stay_apart():
    frame = trial(60).assign(patient=2**60 + np.arange(60) // 2)
    task = houdini.make_task(frame, {"dose": "Real"}, {"y": "Real"}, data={"group": "patient"})
    assert len(set(read_cohort(task).groups)) == 30


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="openpyxl") as book:
        trial(20).to_excel(book, sheet_name="Old", index=False)
        trial(60).to_excel(book, sheet_name="Data", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    assert len(read_cohort(houdini.init_task(path, "y"))) == 60
    assert len(read_cohort(houdini.init_task(path, "y", sheet="Old"))) == 20


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_polars_and_arrow_go_wherever_a_dataframe_does(tmp_path, convert):
    frame = chain(300).drop(columns="effect")
    x = frame.drop(columns="y")

    def answers(table):
        task = houdini.make_task(
            table(frame),
            {"moved": "Real"},
            {"y": "Real"},
            search={"programs": 1},
            training={"steps": 9},
        )
        run = houdini.run(task, tmp_path, overwrite=True)
        selector = houdini.InvariantSelector().fit(table(x), frame.y, environment="site")
        regressor = houdini.HoudiniRegressor(programs=1, steps=9).fit(table(x), frame.y, "site")
        observed = frame[frame.site == "a"].drop(columns="site")
        campaign = houdini.active_icp(
            table(observed), "y", lambda name: table(frame[frame.site == "b"]), rounds=1
        )
        return (
            houdini.find_causes(table(frame), "y", "site"),
            run.predict(table(frame)).prediction.tolist(),
            run.whatif(table(frame), {"moved": 1}).contrasts,
            list(houdini.learn_graph(table(frame)).edges),
            np.asarray(selector.transform(table(x))).tolist(),
            regressor.predict(table(x)).tolist(),
            campaign.certified,
        )

    assert answers(convert) == answers(lambda table: table)
