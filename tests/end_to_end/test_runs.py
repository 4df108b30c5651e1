import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import houdini
from helpers import QUICK, network_rank, trial, write_task


def without_timings(run):
    stored = json.loads((run.folder / "result.json").read_text(encoding="utf-8"))
    del stored["timings"], stored["task"]
    return stored


def rows_in(run, part):
    return (pd.read_csv(run.folder / "split.csv").split == part).to_numpy()


def run_on(folder, table, seed=0, **parts):
    return houdini.run(write_task(folder, table, **parts), folder / "run", seed=seed)


@pytest.fixture(scope="module")
def finished(trial_run):
    return trial_run


def test_a_run_finds_the_mechanism(finished):
    result = finished.result
    assert result.programs[0].loss.test < 0.5 < 1.5 < result.baseline.loss.test
    assert set(result.causes.plausible) == {"dose", "arm"}
    assert [program.rank for program in result.programs] == [1, 2, 3]
    assert (result.search.stopped, result.search.trained, result.search.failed) == ("budget", 6, 0)
    assert [attempt.fate for attempt in result.search.candidates].count("halved") == 3


def test_gradient_norms_are_standardised_effects(finished):
    table, gradients = trial(), finished.result.causes.gradients
    effects = {"dose": 0.2 * table.dose.std(), "arm": 4 * (table.arm == "b").std()}
    for name, effect in effects.items():
        assert gradients[name].norm == pytest.approx(effect / table.y.std(), rel=0.15)


@pytest.mark.parametrize("rank", [1, 3])
def test_stored_programs_give_the_reported_loss(finished, rank):
    table, loaded = trial(), houdini.load_run(finished.folder)
    errors = (loaded.predict(table, rank=rank).prediction - table.y).abs()
    reported = loaded.result.programs[rank - 1].loss.test
    assert errors[rows_in(loaded, "test")].mean() == pytest.approx(reported, rel=1e-4)


def test_the_same_seed_gives_the_same_result(finished, tmp_path):
    assert without_timings(run_on(tmp_path / "same", trial())) == without_timings(finished)
    assert run_on(tmp_path / "other", trial(), seed=1).result.programs != finished.result.programs


def test_test_rows_influence_no_choice(finished, tmp_path):
    table, test = trial(), rows_in(finished, "test")
    table.loc[test, ["dose", "y"]] = np.random.default_rng(0).normal(0, 1e3, (test.sum(), 2))
    table.loc[test, "arm"] = "unseen"
    table.loc[test, "noise"] = np.nan
    spoiled = run_on(tmp_path, table)
    assert spoiled.result.search == finished.result.search
    assert spoiled.result.causes.gradients == finished.result.causes.gradients
    for path in (finished.folder / "weights").iterdir():
        assert (spoiled.folder / "weights" / path.name).read_bytes() == path.read_bytes()


def test_units_change_nothing(finished, tmp_path):
    table = trial().assign(dose=lambda t: t.dose * 1024, y=lambda t: t.y / 4096)
    rescaled, original = run_on(tmp_path, table).result, finished.result
    assert rescaled.causes.epsilon == pytest.approx(original.causes.epsilon, rel=0.01)
    for new, old in zip(rescaled.programs, original.programs, strict=True):
        assert (new.kind, new.reads, new.size) == (old.kind, old.reads, old.size)
        assert 4096 * new.loss.test == pytest.approx(
            old.loss.test, rel=0.05 if new.kind == "formula" else 0.01
        )


def test_a_fixed_program_trains_as_it_does_in_a_search(finished, tmp_path):
    best = finished.result.programs[0]
    fixed = QUICK.replace("[search]", f'[search]\nprogram = "{best.program}"')
    result = run_on(tmp_path, trial(), rest=fixed).result
    assert result.search.stopped == "exhausted"
    assert result.programs[0].loss.test == pytest.approx(best.loss.test, rel=1e-3)


@pytest.mark.parametrize("kind", ["Bool", "Category", "Ordinal"])
def test_class_outcomes(tmp_path, kind):
    table = trial()
    labels = ["no", "yes"] if kind == "Bool" else ["low", "mid", "high"]
    table["y"] = pd.qcut(table.y, len(labels), labels=labels).astype(str)
    run = run_on(tmp_path, table, outcome=f'y = {{ type = "{kind}", levels = {labels} }}')
    predicted = run.predict(table)
    accuracy = (predicted.prediction == table.y)[rows_in(run, "test")].mean()
    assert accuracy == run.result.programs[0].metrics["accuracy"].test > 0.75
    assert np.allclose(predicted[[f"probability_{label}" for label in labels]].sum(axis=1), 1)


def test_a_censored_outcome_with_controls_and_missing_values(tmp_path):
    table, rng = trial(800), np.random.default_rng(1)
    log_hazard = (table.y - table.y.mean()) / 3
    days, end = rng.exponential(np.exp(-log_hazard)), rng.exponential(2, 800)
    table = table.assign(days=np.minimum(days, end), died=days <= end)
    table.loc[::20, "dose"] = np.nan
    outcome = 'os = { type = "Survival", time = "days", event = "died" }'
    run = run_on(tmp_path, table, data='controls = ["arm", "smoker"]', outcome=outcome)
    assert np.corrcoef(run.predict(table).risk, log_hazard)[0, 1] > 0.9
    assert len(run.result.data.environments) == 6


@pytest.mark.parametrize("visible", ['{ level = "Real" }', "{}"])
def test_images_are_read_with_labels_or_end_to_end(tmp_path, visible):
    table, rng = trial(300), np.random.default_rng(0)
    table = table.assign(level=rng.uniform(40, 200, 300), scan=[f"{row}.png" for row in range(300)])
    table["y"] = table.level / 20 + 2 * table.smoker
    for name, level in zip(table.scan, table.level, strict=True):
        Image.fromarray(rng.normal(level, 5, (8, 8)).astype(np.uint8)).save(tmp_path / name)
    inputs = f'smoker = "Bool"\nscan = {{ type = "Image[1, 8, 8]", visible = {visible} }}'
    run = run_on(tmp_path, table, inputs=inputs)
    table[["scan", "smoker"]].to_csv(tmp_path / "new.csv", index=False)
    errors = np.abs(run.predict(tmp_path / "new.csv").prediction.to_numpy() - table.y)
    assert errors[rows_in(run, "test")].mean() == pytest.approx(
        run.result.programs[0].loss.test, rel=1e-3
    )
    assert run.result.programs[0].loss.test < 0.25 * run.result.baseline.loss.test


def test_a_time_limit_stops_the_search_and_says_so(tmp_path):
    search = run_on(
        tmp_path, trial(), rest=QUICK.replace("keep = 3", "time_limit = 0.001")
    ).result.search
    assert search.stopped == "time_limit"
    assert {attempt.fate for attempt in search.candidates} == {"kept", "untrained"}


def test_a_program_that_fails_is_counted_and_the_search_goes_on(tmp_path, monkeypatch):
    def out_of_memory(context):
        raise RuntimeError("not enough memory")

    monkeypatch.setattr("houdini.library.modules.networks.linear", out_of_memory)
    result = run_on(tmp_path, trial()).result
    failed = [attempt for attempt in result.search.candidates if attempt.fate == "failed"]
    assert len(failed) == result.search.failed > 0
    assert all("linear" in a.program and "not enough memory" in a.failure for a in failed)
    assert any(program.program.startswith("mlp") for program in result.programs)


def test_a_finished_run_is_replaced_only_when_asked(finished, tmp_path):
    shutil.copytree(finished.folder, tmp_path / "run")
    task = write_task(tmp_path, trial(), rest=QUICK.replace("keep = 3", "keep = 1"))
    with pytest.raises(houdini.HoudiniError, match="--overwrite"):
        houdini.run(task, tmp_path / "run")
    houdini.run(task, tmp_path / "run", overwrite=True)
    assert [path.name for path in (tmp_path / "run/weights").iterdir()] == ["program-1.safetensors"]


@pytest.mark.parametrize(
    ("name", "contents", "words"),
    [
        ("result.json", b'{"format": 2}', "Upgrade Houdini"),
        ("result.json", b'{"format": 1, "prog', "damaged"),
        ("model.json", b"[]", "damaged"),
        ("weights/program-{}.safetensors", b"short", "cannot be loaded"),
    ],
)
def test_a_damaged_run_is_named(finished, tmp_path, name, contents, words):
    shutil.copytree(finished.folder, tmp_path / "run")
    name = name.format(rank := network_rank(finished))
    (tmp_path / "run" / name).write_bytes(contents)
    with pytest.raises(houdini.HoudiniError, match=f"{name}.*{words}"):
        houdini.load_run(tmp_path / "run").predict(trial(), rank=rank)


def test_an_overflowing_value_is_named_and_not_predicted_as_blank(finished):
    with pytest.raises(houdini.HoudiniError, match="position 1, column 'dose'"):
        finished.predict(trial(2).assign(dose=[50, 1e45]), rank=network_rank(finished))
