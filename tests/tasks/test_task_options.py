import numpy as np
import pandas as pd
import pytest
from PIL import Image

import houdini
from helpers import INPUTS, censored, command, dataset_of, training_data_of, trial, write_task
from houdini import HoudiniError

ONE = '[search]\nprogram = "linear(columns)"\n[training]\nsteps = 200\nseeds = 1\n'
CENSORED = 'dfs = { type = "Ordinal", time = "time", event = "event", cuts = [1, 3] }'


def test_a_hidden_variable_is_as_if_never_named(tmp_path):
    hidden = write_task(tmp_path / "a", trial(), 'environment = "site"\nhide = ["dose"]')
    absent = write_task(tmp_path / "b", trial(), inputs=INPUTS.replace('dose = "Real"', ""))
    assert houdini.find_causes(hidden) == houdini.find_causes(absent)
    assert "dose" not in " ".join(houdini.find_causes(hidden).p_values)
    both = command("causes", hidden, "--hide", "noise", "--json")
    assert "Hidden from this analysis: dose, noise." in both.stderr
    assert "noise" not in both.stdout


def test_an_image_goes_with_its_last_visible_variable(tmp_path):
    inputs = (
        'dose = "Real"\nscan = { type = "Image[1, 8, 8]", visible = { a = "Real", b = "Real" } }'
    )
    task = houdini.load_task(write_task(tmp_path, "", inputs=inputs))
    assert list(task.with_settings(data={"hide": ["a"]}).spec.scalars) == ["b", "dose"]
    assert list(task.with_settings(data={"hide": ["a", "b"]}).spec.inputs) == ["dose"]
    for names, words in ((["dos"], "Did you mean 'dose'"), (["dose", "scan"], "no input is left")):
        with pytest.raises(HoudiniError, match=words):
            task.with_settings(data={"hide": names})


def test_a_smaller_share_keeps_some_of_a_larger_ones_environments(tmp_path):
    table = trial().assign(site=np.arange(400) % 10)
    used = []
    for share in (1, 0.8, 0.4, 0):
        data = f'environment = "site"\nenvironment_share = {share}'
        problem = training_data_of(tmp_path, table, data=data)
        rows = problem.training_rows_by_environment
        used.append({int(table.site[int(own[0])]) for own in rows})
        assert len(problem.split.train) == 240
    assert list(map(len, used)) == [10, 8, 4, 0]
    assert used[0] > used[1] > used[2]


def test_without_environments_nothing_is_certified_and_their_labels_change_nothing(tmp_path):
    table = trial().assign(split=["train", "train", "validation", "test"] * 100)
    data = 'environment = "site"\nsplit = "split"\nenvironment_share = 0'
    shuffled = table.assign(site=np.random.default_rng(0).permutation(table.site))
    first, second = (
        houdini.run(write_task(tmp_path / name, own, data, rest=ONE), tmp_path / name).result
        for name, own in (("a", table), ("b", shuffled))
    )
    assert first.causes.status == "undetermined"
    assert first.programs[0].loss == second.programs[0].loss
    assert first.programs[0].fid.environments != second.programs[0].fid.environments
    curve = first.programs[0].curve
    assert curve[-1].step == 200
    assert min(point.validation for point in curve) < 0.6 < curve[0].validation


def test_cuts_and_missing_values_hold_for_training_and_for_new_rows(tmp_path):
    table = trial().assign(dose=lambda t: t.dose.round())
    table["y"] = 10.0 * (table.dose > 55) + 10 * (table.dose > 65)
    table.loc[:3, "dose"] = 999
    inputs = 'dose = { type = "Ordinal", cuts = [55, 65], missing = [999] }'
    task = write_task(tmp_path, table, inputs=inputs, rest=ONE)
    dose = dataset_of(tmp_path, table, inputs=inputs, rest=ONE).cohort.variables["dose"]
    assert dose.levels == ("up to 55", "55 to 65", "over 65")
    expected = pd.cut(table.dose.replace(999, np.nan), [0, 55, 65, 200], labels=False)
    assert np.array_equal(dose.values, expected, equal_nan=True)
    new = pd.DataFrame({"dose": [55, 55.5, 65, 66, 999, np.nan]})
    found = houdini.run(task, tmp_path).predict(new).prediction.tolist()
    assert found[:4] == pytest.approx([0, 10, 10, 20], abs=0.5)
    assert found[4] == found[5]


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ('{ type = "Real", cuts = [1] }', "cuts make ordered classes"),
        ('{ type = "Ordinal", cuts = [2, 1] }', "do not rise"),
        ('{ type = "Ordinal", cuts = [1], levels = ["a", "b", "c"] }', "make 2 classes"),
        ('{ type = "Ordinal", cuts = [1], event = "e" }', "only the outcome"),
        ('{ type = "Real", bits = 12 }', "only images"),
        ('{ type = "Image[1, 8, 8]", missing = [9] }', "an image has no 'missing'"),
    ],
)
def test_keys_that_do_not_suit_are_refused(tmp_path, declared, words):
    with pytest.raises(HoudiniError, match=words):
        houdini.load_task(write_task(tmp_path, "", inputs=f"dose = {declared}"))


def test_twelve_bits_in_sixteen_fill_the_range(tmp_path):
    Image.fromarray(np.full((4, 4), 4095, np.uint16)).save(tmp_path / "scan.png")
    table, inputs = trial(40).assign(scan="scan.png"), 'scan = { type = "Image[1, 4, 4]"%s }'
    for keys, white in (("", 16), (", bits = 12", 255)):
        assert (
            dataset_of(tmp_path, table, inputs=inputs % keys).images["scan"].pixels.max() == white
        )
    with pytest.raises(HoudiniError, match="between 0 and 1023"):
        dataset_of(tmp_path, table, inputs=inputs % ", bits = 10")


def test_censored_classes_are_learnt_without_bias(tmp_path):
    table = censored(4000)
    task = write_task(tmp_path, table, "", 'treated = "Bool"', CENSORED, ONE)
    run = houdini.run(task, tmp_path, library=tmp_path / "library")
    assert sum(run.result.data.rows.values()) == 4000
    found = run.predict(pd.DataFrame({"treated": [0, 1]})).filter(like="probability").to_numpy()
    alive = 1 / (1 + np.array([0, 1, 3, np.inf]) / (np.exp(0.4) * np.array([[1], [2]])))
    assert found == pytest.approx(-np.diff(alive), abs=0.04)
    # Leaving the censored out would have been far off.
    known = table[(table.event == 1) | (table.time > 3)]
    assert (known.time > 3).mean() < alive[:, 2].mean() - 0.1
