import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import command, write_task
from houdini import HoudiniError, Progress
from houdini.paper import published, reproduction, trials
from houdini.tasks.builtin import intervened_mnist
from houdini.tasks.builtin.mnist import load_digits, load_qmnist

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = trials.Size("tiny", 400, image_steps=4, steps=9, programs=2)


def idx(array, code=0x08):
    return (
        bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    )


@pytest.fixture
def few_digits():
    digits = load_digits().take(np.arange(0, 5000, 100))
    return digits.pixels, digits.labels, np.where(np.arange(50) % 3, 0, 4)


def test_writers_come_from_label_tables_beside_the_idx_files(tmp_path, few_digits):
    pixels, labels, series = few_digits
    for part, table in (("train", "train"), ("t10k", "test")):
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(idx(pixels))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels))
        np.savetxt(tmp_path / f"qmnist-{table}-labels.tsv", np.c_[labels, series], "%d", "\t")
    found = load_digits(tmp_path)
    assert found.by_student.tolist() == (series == 4).tolist() * 2
    assert np.bincount(found.parts).tolist() == [50, 25, 25]
    np.savetxt(tmp_path / "qmnist-test-labels.tsv", np.c_[labels[::-1], series], "%d", "\t")
    with pytest.raises(HoudiniError, match="not the images'"):
        load_digits(tmp_path)


def test_qmnist_is_read_through_torchvision(tmp_path, few_digits, monkeypatch):
    pixels, labels, series = few_digits
    (raw := tmp_path / "QMNIST/raw").mkdir(parents=True)
    table = np.c_[labels, series, np.zeros((50, 6))].astype(">i4")
    for part in ("train", "test"):
        (raw / f"qmnist-{part}-images-idx3-ubyte").write_bytes(idx(pixels))
        (raw / f"qmnist-{part}-labels-idx2-int").write_bytes(idx(table, 0x0C))
    monkeypatch.setenv("HOUDINI_CACHE", str(tmp_path))
    found = load_qmnist()
    assert np.array_equal(found.pixels[50:], pixels)
    assert found.by_student.tolist() == (series == 4).tolist() * 2


def labelled(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(intervened_mnist.draw_table(rng.integers(10, size=rows), rng))


def test_y2_multiplies_the_term_by_both_shifts():
    table = labelled(500)
    expected = table.y0 + (table.y1 - table.y0) * (table.shift_x * table.shift_y).abs() / 28
    assert np.allclose(table.y2, expected, atol=0.01)


def test_a_value_that_an_experiment_holds_needs_no_smooth_curve():
    rng = np.random.default_rng(0)
    site = rng.choice(["natural", "dose", "arm", "drug"], 6000)
    dose = np.where(site == "dose", 0.5, rng.uniform(0, 1, 6000))
    arm = np.where(site == "arm", 1, rng.integers(2, size=6000))
    drug = rng.normal(size=6000) + (site == "drug")
    y = 3 * (dose >= 0.5) + dose + 2 * arm + drug + rng.normal(0, 0.1, 6000)
    table = pd.DataFrame({"site": site, "dose": dose, "arm": arm, "drug": drug, "y": y})
    found = houdini.find_causes(table.assign(effect=y + rng.normal(size=6000)), "y", "site")
    assert found.passing_sets[0].variables == found.plausible == ["dose", "arm", "drug"]
    assert found.least_shift == 0


def test_a_spline_takes_a_step_that_an_mlp_rounds_off(tmp_path):
    x = np.random.default_rng(0).integers(14, 58, 9000)
    table = pd.DataFrame({"x": x, "y": np.array([4, 8, 5, 9])[np.digitize(x, [15, 30, 45])]})
    rest = "[search]\nprograms = 4\n[training]\nseeds = 1\n"
    run = houdini.run(write_task(tmp_path, table, "", 'x = "Real"', rest=rest), tmp_path)
    errors = {kept.program: kept.loss.test for kept in run.result.programs}
    assert errors["spline(columns)"] < errors["mlp(columns)"] / 3
    assert run.predict(pd.DataFrame({"x": [29, 30]})).prediction.round().tolist() == [8, 5]


class Stages(Progress):
    def __init__(self):
        self.runs = []

    def start(self, stage, steps):
        self.runs += [stage] * stage.startswith("Run ")


@pytest.mark.verify
def test_every_part_is_reproduced_and_an_interrupted_one_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "QUICK", TINY)
    monkeypatch.setattr(trials, "QUICK_FOR_DEEP_NETWORKS", TINY)
    monkeypatch.setattr(published, "BACKBONES", ["dropconnect"])
    monkeypatch.delitem(intervened_mnist.OUTCOMES, "y1")
    monkeypatch.delitem(intervened_mnist.OUTCOMES, "y2")
    first, second = Stages(), Stages()
    result_tables = reproduction.reproduce(tmp_path, (), None, True, None, "cpu", first)
    assert {path.stem for path in tmp_path.glob("*.csv")} == set(reproduction.NAMES)
    assert len([ElementTree.parse(path) for path in tmp_path.glob("*.svg")]) == 4
    table = pd.read_csv(tmp_path / "table2.csv").set_index(["Method", "Preset"])["Test error"]
    stored = houdini.load_run(tmp_path / "runs/tiny-seed0-y0-default-labels").result
    assert table["ε-ICP (GT)", "default"] == pytest.approx(stored.programs[0].loss.test, abs=1e-3)
    assert table["ε-ICP", "as published"] == 2.26

    (tmp_path / "runs/tiny-seed0-y0-default-images/result.json").unlink()
    again = reproduction.reproduce(tmp_path, ["table2", "icp"], None, True, None, "cpu", second)
    assert second.runs == ["Run 1 of 1: tiny-seed0-y0-default-images"]
    assert again == [result_tables[0], result_tables[-1]]


def test_an_unknown_part_gets_a_hint(tmp_path):
    refused = command("reproduce", "tabel2", "--out", tmp_path)
    assert (refused.returncode, "Did you mean 'table2'?" in refused.stderr) == (2, True)


def test_the_simulated_cohort_fits_the_studys_task_file(tmp_path):
    simulation = runpy.run_path(EXAMPLES / "swiss_crc/simulate.py")
    patients = simulation["draw_patients"](20_000, np.random.default_rng(0))
    printed = {"immune": 0.79, "preOP": 0.35, "pM": 0.31, "pT": 0.9, "pN": 1.79}
    assert patients[list(printed)].std().to_dict() == pytest.approx(printed, abs=0.03)
    simulation["simulate"](tmp_path, patients=30, side=32)
    files = len(list(tmp_path.glob("spots/*/*.jpg")))
    assert f"{files} files" in command("check", tmp_path / "task.toml").stdout
    checked = command("check", tmp_path / "paper.toml")
    assert f"{files} rows" in checked.stdout
    assert "up to 65, 65 to 75, over 75" in checked.stdout


@pytest.mark.parametrize(
    ("example", "rows"), [("colon/censored", 929), ("colon/classes", 929), ("chest_xray/task", 243)]
)
def test_the_examples_read_their_public_data(tmp_path, public_data, example, rows):
    shutil.copytree(public_data / example.split("/")[0], tmp_path, dirs_exist_ok=True)
    task = shutil.copy(EXAMPLES / f"{example}.toml", tmp_path)
    assert f"{rows} rows" in command("check", task).stdout
