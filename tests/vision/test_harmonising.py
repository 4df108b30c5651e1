import json

import numpy as np
import pytest
import torch
from PIL import Image
from typer.testing import CliRunner

import blobs
import houdini
import shapes
from houdini.cli.commands import app
from houdini.vision.harmonising import competition
from houdini.vision.harmonising.groups import first_groups, summaries
from houdini.vision.harmonising.objectives import distance

REFERENCE, UPRIGHT = blobs.bars(300)
UNCHANGED, NEW_UPRIGHT = blobs.bars(300, seed=1)
NEW = blobs.changed(UNCHANGED)


def recognising(images, labels, **parts):
    return shapes.task(
        blobs.frame(images, y=labels), {"image": blobs.IMAGE}, {"y": "Bool"}, **parts
    )


def accuracy(run, images, **options):
    return np.mean(
        (run.predict(blobs.frame(images), **options).probability_True > 0.5) == NEW_UPRIGHT
    )


@pytest.fixture(scope="module", autouse=True)
def short_rounds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(competition, "_ROUNDS", [(20, 0.002), (30, 0.002), (50, 0.002)])
        patch.setattr(competition, "_CRITIC_STEPS", 60)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harmonised")
    houdini.run(recognising(REFERENCE, UPRIGHT), folder / "run", library=folder / "library")
    houdini.harmonise(REFERENCE, NEW, folder / "library", folder / "page", name="site")
    return folder


@pytest.mark.verify
def test_each_change_gets_its_own_expert(folder):
    record = json.loads((folder / "page/harmonisation.json").read_text(encoding="utf-8"))
    winners = np.array(list(record["winners"].values())).reshape(-1, 2)
    assert max(np.mean(winners == pair) for pair in ([1, 2], [2, 1])) > 0.97
    assert record["distances"][1] < record["distances"][0] / 4
    page = (folder / "page/harmonisation.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") >= 8 * (1 + 2 * 2)


def test_predict_restores_a_reader_and_leaves_clean_images_readable(folder):
    run, module = houdini.load_run(folder / "run"), folder / "library/site"
    assert accuracy(run, NEW) < 0.85
    assert accuracy(run, NEW, harmonise=module) > 0.95
    assert accuracy(run, UNCHANGED, harmonise=module) > 0.95
    with pytest.raises(houdini.HoudiniError, match="Give a module that `houdini harmonise` made"):
        accuracy(run, NEW, harmonise=folder / "library/y")


@pytest.mark.verify
def test_the_search_puts_it_before_a_stored_reader(folder, tmp_path):
    task = recognising(NEW[:60], NEW_UPRIGHT[:60], training={"image_steps": 2})
    run = houdini.run(task, tmp_path, library=folder / "library")
    assert "@y(@site(image))" in run.program().program
    assert accuracy(run, NEW) > 0.95
    run.export(tmp_path / "model.pt2")
    exported = (
        torch.export.load(tmp_path / "model.pt2")
        .module()({"image": torch.tensor(NEW)[:, None]})[:, 1]
        .detach()
    )
    assert exported.numpy() == pytest.approx(
        run.predict(blobs.frame(NEW)).probability_True, abs=1e-3
    )


def test_the_search_puts_it_before_each_image_of_a_list(folder, tmp_path):
    frame = blobs.frame(
        map(list, NEW.reshape(100, 3, 12, 12)), count=NEW_UPRIGHT.reshape(100, 3).sum(1)
    )
    inputs = {"image": f"List[{blobs.IMAGE}]"}
    task = shapes.task(frame, inputs, {"count": "Real"}, training={"image_steps": 2})
    run = houdini.run(task, tmp_path, library=folder / "library")
    assert "compose(@y, @site)" in run.program().program
    assert np.abs(run.predict(frame).prediction - frame["count"]).mean() < 0.2


class Interrupting(houdini.Progress):
    def start(self, stage, steps):
        if stage == "Round 3 of 3: the critic":
            raise KeyboardInterrupt


def test_an_interrupted_call_resumes_to_the_same_module(folder, tmp_path, monkeypatch):
    arguments = REFERENCE, NEW, tmp_path / "library", tmp_path / "page"
    with pytest.raises(KeyboardInterrupt):
        houdini.harmonise(*arguments, progress=Interrupting())
    monkeypatch.setattr("houdini.vision.harmonising.objectives.MatchReference.updates", None)
    resumed = houdini.Library(tmp_path / "library").module(houdini.harmonise(*arguments).module)
    assert resumed.hash == houdini.Library(folder / "library").module("site").hash
    assert not (tmp_path / "page/unfinished").exists()


@pytest.mark.parametrize(
    ("new", "options", "words"),
    [
        (NEW[:99], {}, "at least 100 images in each set, and finds 99"),
        (
            [*NEW[:150], NEW[0, :8]],
            {},
            r"differ in shape: .* 150 of the new images is \[1, 8, 12\]",
        ),
        (NEW, {"shape": (2, 12, 12)}, "takes 1 or 3 channels"),
        (NEW, {"experts": 0}, "1 to 16 experts"),
        (UNCHANGED, {}, "nothing to learn from"),
        ("nowhere", {}, "expected a folder of images"),
    ],
)
def test_unsuitable_input_is_refused(tmp_path, new, options, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        houdini.harmonise(REFERENCE, new, tmp_path / "library", tmp_path / "page", **options)


def test_the_command_reads_a_folder_of_mixed_sizes_and_a_stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new/deeper").mkdir(parents=True)
    (tmp_path / "new/._hidden.png").write_text("no image")
    for index, image in enumerate(255 - UNCHANGED[:110]):
        Image.fromarray(image).resize((12 + 12 * (index % 2),) * 2).save(
            tmp_path / f"new/deeper/{index}.png"
        )
    np.save(tmp_path / "reference.npy", REFERENCE)
    done = CliRunner().invoke(app, "harmonise reference.npy new --library lib --shape 1,12,12")
    assert "@harmoniser: Image[1, 12, 12] -> Image[1, 12, 12]" in done.stdout, done.exception
    assert "deeper/109.png" in (tmp_path / "houdini-harmonise/harmonisation.json").read_text()


def test_the_distance_is_near_zero_only_between_samples_that_are_alike():
    torch.manual_seed(0)
    reference, same, other = (
        torch.tensor(each)[:, None] / 255 for each in (REFERENCE, UNCHANGED, NEW)
    )
    assert abs(distance(same, reference)) < distance(other, reference) / 20


def test_an_inversion_is_noticed_where_it_keeps_brightness_and_contrast():
    torch.manual_seed(0)
    reference, new = torch.linspace(0.2, 0.8, 12).expand(2, 200, 1, 12, 12) + 0.05 * torch.randn(
        2, 200, 1, 12, 12
    )
    new[:100] = 1 - new[:100]
    groups = first_groups(
        *(summaries(each, reference.mean(dim=0)) for each in (reference, new)), 8, 0
    )
    assert np.mean((groups >= 0) == (np.arange(200) < 100)) > 0.9
