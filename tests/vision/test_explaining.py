import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import blobs
import houdini
import shapes
from helpers import Notes, trial, write_task
from houdini.cli.commands import app
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.explaining.hybrids import activations, fit_modules


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    """A run whose network relies on a patch, which agrees with y at two different rates."""
    folder, rng = tmp_path_factory.mktemp("patched"), np.random.default_rng(0)
    images, upright = blobs.bars(1200)
    y, site = upright ^ (rng.random(1200) < 0.35), np.arange(1200) % 2
    images[y ^ (rng.random(1200) > np.where(site, 0.99, 0.8)), 9:, :3] = 255
    np.save(folder / "images.npy", images)
    table = blobs.frame([f"images.npy#{n}" for n in range(1200)], y=y * 1, site=site)
    rest = '[training]\nimage_steps = 150\nshortcuts = "ignore"\n[search]\nimage_programs = 1'
    task = write_task(
        folder, table, inputs=f'image = "{blobs.IMAGE}"', outcome='y = "Bool"', rest=rest
    )
    return houdini.run(task, folder / "run")


@pytest.mark.verify
def test_the_patch_ranks_first_with_its_heat_on_it_and_is_unstable(patched):
    done = CliRunner().invoke(app, ["explain", str(patched.folder), "--row", "7", "--row", "3"])
    assert "causes of the prediction, and not of the outcome" in done.stdout, done.exception
    record = json.loads((patched.folder / "explanation/explanation.json").read_text("utf-8"))
    first, second, *_ = record["concepts"]["ranked"]
    heat = np.sum([example["values"] for example in first["examples"]], axis=0)
    assert heat[8:, :4].sum() > 0.6 * heat.sum()
    assert first["effect"] > 2 * second["effect"]
    assert first["is_unstable"]
    assert record["concepts"]["agreement"]["value"] > 0.95
    assert [row["place"] for row in record["concepts"]["rows"]] == ["line 7", "line 3"]
    strongest, *_, weakest = record["hybrids"]["ranked"]
    assert strongest["effect"] > 2 * weakest["effect"]
    assert "Counterfactual hybrids" in (patched.folder / "explanation/explanation.html").read_text(
        "utf-8"
    )


def test_a_formula_on_a_visible_variable_and_a_column_can_be_explained(tmp_path):
    images, upright = blobs.bars(200)
    dose = np.random.default_rng(0).normal(size=200)
    frame = blobs.frame(images, upright=upright, dose=dose, y=4 * upright + dose)
    inputs = {"image": {"type": blobs.IMAGE, "visible": {"upright": "Bool"}}, "dose": "Real"}
    run = houdini.run(shapes.task(frame, inputs, {"y": "Real"}), tmp_path)
    found = run.explain(frame, method="concepts", concepts=4).concepts
    assert (found.agreement.measure, found.agreement.value) == ("R²", pytest.approx(1, abs=0.05))
    assert 0.2 < found.ranked[0].effect <= 4.5
    with pytest.raises(houdini.HoudiniError, match="a run keeps no images"):
        run.explain()
    with pytest.raises(houdini.HoudiniError, match="explaining needs 100 images, and finds 99"):
        run.explain(frame[:99])
    task, told = shapes.task(frame, {"dose": "Real"}, {"y": "Real"}), Notes()
    houdini.run(task, tmp_path, overwrite=True, progress=told)
    assert "explains an earlier run" in told.notes[-1]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rows": [1]}, "no image at line 1. Choose from 2 to 1201"),
        ({"image": "imag"}, "Did you mean 'image'"),
        ({"modules": 1}, "2 to 16 modules"),
        ({"method": "shap"}, "Give concepts or hybrids"),
    ],
)
def test_a_wrong_request_is_refused(patched, options, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        patched.explain(**options)


def test_a_run_without_a_cnn_is_refused(tmp_path):
    task = write_task(tmp_path, trial(), rest='[search]\nprogram = "2 * dose"')
    with pytest.raises(houdini.HoudiniError, match="has no CNN to explain"):
        houdini.run(task, tmp_path / "run").explain()


def test_a_module_holds_one_of_two_independent_parts():
    images = np.concatenate([blobs.bars(800, seed)[0] for seed in (0, 1)], axis=2)[:, None]
    found = fit_modules(images, np.arange(800), 2, Fitter())
    original, donor = activations(found.generator, images, np.arange(200)).chunk(2)
    before = found.draw(original, donor, torch.zeros_like(found.modules[0]))
    changes = [(found.draw(original, donor, module) - before).abs() for module in found.modules]
    assert sorted(float(c[..., :12].sum() / c.sum()) for c in changes) == pytest.approx(
        [0, 1], abs=0.15
    )
