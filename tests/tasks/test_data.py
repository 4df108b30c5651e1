import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import dataset_of, trial
from houdini import HoudiniError
from houdini.tasks.builtin import intervened_mnist

TABLE = trial(60).assign(arm=lambda t: t.arm.replace("c", "Café"), dose=lambda t: t.dose * 31)
TABLE = TABLE.round(3)
TABLE.loc[3, "dose"] = np.nan
CLEAN = TABLE.to_csv(index=False)
SAVED_AS = {
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "tabs in UTF-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title and empty rows": "Trial export, March\n\n" + CLEAN.replace("\n", "\n,,,,,\n", 3),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "upper-case header": CLEAN.replace("site,dose", "SITE,Dose"),
    "yes and no": TABLE.assign(smoker=TABLE.smoker.map(["No", "YES"].__getitem__)),
    "1.0 and 0.0": TABLE.assign(smoker=TABLE.smoker * 1.0),
    "a row of totals": CLEAN + "Total,99,,30,1.5,800\n",
    "NA": TABLE.to_csv(index=False, na_rep="N/A"),
    "thousands": TABLE.assign(dose=TABLE.dose.map("{:,.2f}".format)),
    "other column order": TABLE[TABLE.columns[::-1]],
}


def values(dataset):
    cohort = dataset.cohort
    columns = [*cohort.variables.values(), cohort.outcome, cohort.environment]
    return np.array([column.values for column in columns]), cohort.variables["arm"].levels


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    numbers, levels = values(dataset_of(tmp_path, SAVED_AS[form]))
    np.testing.assert_array_equal(numbers, values(dataset_of(tmp_path, CLEAN))[0])
    np.testing.assert_array_equal(numbers[0], TABLE.dose)
    assert levels == ("a", "b", "Café")


def with_cell(column, cell, row=4):
    table = trial(60).astype(object)
    table.loc[row, column] = cell
    return table


@pytest.mark.parametrize(
    ("table", "words"),
    [
        (with_cell("dose", "12 mg"), "line 6, column 'dose': expected a finite number"),
        (with_cell("dose", "inf"), "line 6, column 'dose'"),
        (with_cell("dose", "1e999"), "line 6, column 'dose'"),
        (with_cell("smoker", "ex"), "a Bool has two values"),
        (trial(60).assign(dose="1,234", noise=0, y=range(60)), "decimals or thousands"),
        (trial(60).assign(dose=None), "column 'dose': every cell is empty"),
        (trial(60).assign(y=1), "the same in every row"),
        (trial(60).rename(columns={"dose": "doze"}), "no column 'dose'. Did you mean 'doze'?"),
        (pd.concat([trial(60), trial(60).dose], axis=1), "several columns are called 'dose'"),
        (CLEAN + "north,1\n", "line 62 has 2 cells"),
        (trial(4), "4 rows are too few"),
        ("", "the file is empty"),
        (b"PK\x03\x04\x00\x00\x81\x8d\x00", "not a readable workbook"),
        (b"\x89PNG\x00\x00\x81\x8d\x00", "not a text file"),
    ],
    ids=range(14),
)
def test_bad_data_is_named_with_its_place(tmp_path, table, words):
    with pytest.raises(HoudiniError) as caught:
        dataset_of(tmp_path, table)
    assert "data.csv" in str(caught.value)
    assert words in str(caught.value)


def test_none_is_a_level_and_so_is_na_when_it_is_listed(tmp_path):
    table = trial(60).assign(arm=["None", "NA", "mild"] * 20)
    assert dataset_of(tmp_path, table).cohort.variables["arm"].levels == ("mild", "None")
    listed = 'arm = { type = "Category", levels = ["None", "NA", "mild"] }'
    assert not dataset_of(tmp_path, table, inputs=listed).cohort.variables["arm"].missing.any()


def test_levels_that_differ_in_case_merge_with_a_note_unless_listed(tmp_path):
    table = trial(60).assign(arm=["AA", "Aa", "bb"] * 20)
    assert "AA = Aa" in dataset_of(tmp_path, table).notes[0]
    listed = 'arm = { type = "Category", levels = ["AA", "Aa", "bb"] }'
    column = dataset_of(tmp_path, table, inputs=listed).cohort.variables["arm"]
    assert column.values[:3].tolist() == [0, 1, 2]


def test_an_ordinal_is_ordered_by_number_and_never_by_guess(tmp_path):
    numbered = dataset_of(tmp_path, trial(60).assign(arm=[10, 9, 1] * 20), inputs='arm = "Ordinal"')
    assert numbered.cohort.variables["arm"].levels == ("1", "9", "10")
    with pytest.raises(HoudiniError, match="lowest first"):
        dataset_of(tmp_path, trial(60), inputs='arm = "Ordinal"')


def test_events_coded_1_and_2_must_be_explained(tmp_path):
    table, outcome = trial(60).assign(status=[1, 2] * 30), 'type = "Survival", event = "status"'
    with pytest.raises(HoudiniError, match="which of 1, 2 marks an event"):
        dataset_of(tmp_path, table, outcome=f"y = {{ {outcome} }}")
    dataset = dataset_of(tmp_path, table, outcome=f"y = {{ {outcome}, levels = [1, 2] }}")
    assert dataset.cohort.outcome.events.tolist() == [0, 1] * 30


def test_rows_without_an_outcome_are_counted(tmp_path):
    dataset = dataset_of(tmp_path, with_cell("y", ""))
    assert len(dataset.cohort) == 59
    assert dataset.notes == ("Left out 1 row without 'y' (line 6).",)


def test_groups_never_straddle_a_split(tmp_path):
    table = trial(300).assign(patient=np.random.default_rng(0).integers(70, size=300))
    split = dataset_of(tmp_path, table, data='environment = "site"\ngroup = "patient"').split
    patients = [set(table.patient[rows]) for _, rows in split.items()]
    assert sum(map(len, patients)) == table.patient.nunique()
    assert [round(len(p) / table.patient.nunique(), 1) for p in patients] == [0.6, 0.2, 0.2]


def test_a_split_column_is_obeyed_unless_it_divides_a_group(tmp_path):
    table = trial(60).assign(part=["Train", "val", "test"] * 20)
    assert dataset_of(tmp_path, table, data='split = "part"').split.test.tolist()[:2] == [2, 5]
    with pytest.raises(HoudiniError, match="in a different split"):
        dataset_of(tmp_path, table, data='split = "part"\ngroup = "site"')


def test_controls_make_environments_at_their_extremes(tmp_path):
    table = trial(400)
    dataset = dataset_of(tmp_path, table, data='controls = ["dose", "smoker"]')
    low, high = table.dose[dataset.split.train].quantile([0.25, 0.75])
    expected = np.select([table.dose <= low, table.dose >= high], [0, 2], -9) + table.smoker
    assert dataset.environments.codes.tolist() == expected.clip(lower=-1).tolist()
    assert dataset.environments.names[1] == f"dose ≤ {low:.4g}, smoker = 1"


def test_images_of_any_size_and_depth_are_read_alike_and_bad_ones_are_named(tmp_path):
    Image.new("RGB", (9, 5), (100, 100, 100)).save(tmp_path / "colour.png")
    Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)).save(tmp_path / "deep.tif")
    (tmp_path / "broken.png").write_bytes(b"no image")
    table, inputs = (
        trial(60).assign(scan=["colour.png", "deep.tif", ""] * 20),
        'scan = "Image[1, 4, 4]"',
    )
    images = dataset_of(tmp_path, table, inputs=inputs).images["scan"]
    assert (images.pixels[images.present] == 100).all()
    assert images.present.sum() == 40
    for cell, words in [("broken.png", "not a readable image"), ("lost.png", "there is no file")]:
        with pytest.raises(HoudiniError, match=f"line 3, column 'scan': .*{words}"):
            dataset_of(tmp_path, table.replace("deep.tif", cell), inputs=inputs)


def test_intervened_mnist_follows_the_papers_design():
    digits = np.arange(20_000, dtype=np.uint8) % 10
    table = pd.DataFrame(intervened_mnist.draw_table(digits, np.random.default_rng(0)))
    student = table.occupation == "student"
    assert np.allclose(table.y0, table.digit * np.where(student, 1, 0.45))
    observed = table[table.experiment == "observational"]
    assert observed.groupby("occupation").age.agg(["min", "max"]).to_numpy().tolist() == [
        [19, 57],
        [14, 18],
    ]
    assert table[table.experiment == "shift_x high"].shift_x.unique() == pytest.approx(
        [8 / 3**0.5], abs=0.1
    )
    assert student[table.experiment == "occupation high"].all()


def test_only_a_bool_takes_f_for_no_and_1_for_yes(tmp_path):
    sexes = dataset_of(tmp_path, trial(60).assign(arm=["M", "F", "f"] * 20)).cohort.variables["arm"]
    assert (sexes.levels, sexes.values[:3].tolist()) == (("F", "M"), [1, 0, 0])
    listed = 'smoker = { type = "Category", levels = ["No", "Yes", "Maybe"] }'
    with pytest.raises(HoudiniError, match="is not among its declared levels"):
        dataset_of(tmp_path, trial(60), inputs=listed)
