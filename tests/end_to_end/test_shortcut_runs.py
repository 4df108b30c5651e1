"""Runs on images whose mark agrees with the outcome at the training sites, and not at the next."""

import re

import numpy as np
import pytest
import torch

import houdini
import shapes
from houdini.report.terminal import describe_summary
from houdini.report.text import console

WITH_REPORTS = True
TRAINING_SITES = shapes.marked([0.7, 0.98], flipped=0.2)
NEW_SITE = shapes.marked([0.05], seed=1, flipped=0.2)


def run(folder, frame=TRAINING_SITES, inputs=(), outcome="Bool", library=None, **parts):
    inputs = {"image": shapes.IMAGE, **dict(inputs)}
    task = shapes.task(frame, inputs, {"y": outcome}, environment="site", **parts)
    return houdini.run(task, folder, library=library, report=False)


def accuracy(finished):
    return np.mean((finished.predict(NEW_SITE).probability_1 > 0.5) == NEW_SITE.y)


def summary(finished):
    with (terminal := console()).capture() as captured:
        terminal.print(describe_summary(finished.result, None))
    return " ".join(captured.get().split())


@pytest.fixture(scope="module")
def cleaned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shortcut")
    return run(
        folder / "run", inputs={"dose": "Real"}, library=folder / "library", search={"keep": 6}
    )


def test_the_shortcut_is_named_tested_on_other_rows_and_left_out(cleaned):
    (check,), causes = cleaned.result.images, cleaned.result.causes
    assert (check.finding, check.variables) == ("removed", ["image_feature", "image_shortcut"])
    assert [s.agreement for s in check.shortcuts[0].sites] == pytest.approx([0.7, 0.98], abs=0.08)
    assert cleaned.program().reads == ["image_feature"]
    assert "image_shortcut" in causes.unstable
    assert "image_shortcut" not in causes.plausible
    assert {*check.variables} <= {*causes.gradients}
    held_out = cleaned.result.data.rows["test"]
    assert f"'image_feature' were tested on the {held_out} rows" in " ".join(causes.notes)
    assert accuracy(cleaned) > 0.75
    assert "is the plain model, which keeps the shortcut" in summary(cleaned)


def test_no_formula_curves_the_feature_in_search_of_the_shortcuts_traces(cleaned):
    formulas = [c.program for c in cleaned.result.search.candidates if c.kind == "formula"]
    curved = r"(abs|hinge|exp|log|sqrt)\([^)]*image_feature|image_feature[^*+]*[<>^]"
    assert any("image_feature" in formula for formula in formulas)
    assert not any(re.search(curved, formula) for formula in formulas)


def test_the_summary_and_the_report_show_it(cleaned):
    assert "A shortcut was found in 'image'" in summary(cleaned)
    assert "with the shortcut, and" in summary(cleaned)
    page = cleaned.write_report().read_text(encoding="utf-8")
    private = (cleaned.folder / "private.html").read_text(encoding="utf-8")
    assert [text.count("data:image/png") for text in (page, private)] == [0, 2 * 2 * 8]
    assert "Agreement" in page


def test_its_torch_module_and_a_what_if_need_no_labels(cleaned):
    pixels = torch.tensor(np.stack(NEW_SITE.image))[:, None]
    exported = cleaned.to_module()({"image": pixels})[:, 1].detach()
    assert exported.numpy() == pytest.approx(cleaned.predict(NEW_SITE).probability_1, abs=1e-4)
    assert "image" in " ".join(cleaned.whatif(TRAINING_SITES, {"dose": 1}, {"dose": 0}).warnings)


def test_the_library_gets_the_clean_encoder_and_a_later_run_still_looks(cleaned, tmp_path):
    library = houdini.Library(cleaned.result.library.path)
    ((name, entry),) = library.modules().items()
    assert (entry.origin.shortcuts, entry.output.type) == ("removed", "Tensor[1]")
    later = run(tmp_path, shapes.marked([0.7, 0.98], seed=2, flipped=0.2), library=library)
    assert later.result.images[0].finding == "removed"
    assert accuracy(later) > 0.75
    unmarked = run(tmp_path / "b", shapes.marked([0.5, 0.5], seed=2), library=library)
    assert (unmarked.result.images[0].finding, name in unmarked.result.library.offered) == (
        "none",
        True,
    )


@pytest.mark.verify
def test_a_lone_image_gives_a_module_to_the_outcome_that_a_later_run_does_not_spoil(tmp_path):
    library = houdini.Library(tmp_path / "library")
    run(tmp_path / "first", library=library, search={"keep": 5})
    assert library.module("y").signature == "Image[1, 6, 6] -> Bool"
    later = shapes.marked([0.7, 0.98], seed=3, flipped=0.2)
    assert (
        accuracy(run(tmp_path / "a", later, library=library, search={"program": "@y(image)"}))
        > 0.75
    )
    assert accuracy(run(tmp_path / "b", later, library=library)) > 0.75


@pytest.mark.verify
def test_with_three_classes_the_cause_is_not_erased_as_one_more_shortcut(tmp_path):
    coin = np.random.default_rng(0).integers(2, size=len(TRAINING_SITES))
    finished = run(
        tmp_path, TRAINING_SITES.assign(y=np.where(TRAINING_SITES.y, 2, coin)), outcome="Category"
    )
    assert np.mean((finished.predict(NEW_SITE).probability_2 > 0.5) == NEW_SITE.y) > 0.75


@pytest.mark.verify
def test_many_small_sites_can_reveal_a_shortcut(tmp_path):
    assert (
        run(tmp_path, shapes.marked([0.6, 1.0] * 20, rows=35, flipped=0.2))
        .result.images[0]
        .shortcuts
    )


def test_plain_training_follows_the_shortcut_and_warns(tmp_path):
    plain = run(tmp_path, training={"shortcuts": "ignore"})
    assert accuracy(plain) < 0.6
    assert "Warning: the top program may mislead" in summary(plain)


def test_a_harmless_mark_is_no_shortcut(tmp_path):
    finished = run(tmp_path, shapes.marked([0.5, 0.5], flipped=0.2))
    assert finished.result.images[0].finding == "none"
    assert "would pass unseen" in summary(finished)
    assert accuracy(finished) > 0.75


@pytest.mark.verify
def test_where_sites_only_record_the_outcome_differently_the_image_is_kept(tmp_path):
    finished = run(tmp_path, shapes.marked([0.5, 0.5], flipped=[0.02, 0.3]))
    (check,) = finished.result.images
    assert (check.finding, check.chosen.erased) == ("remains", False)
    assert {"v-rex", "irm", "group-dro"} < {attempt.objective for attempt in check.attempts}
    assert accuracy(finished) > 0.75


@pytest.mark.parametrize("outcome", ["Real", {"type": "Survival", "time": "y", "event": "event"}])
@pytest.mark.verify
def test_numbers_and_times_lose_their_shortcut_too(tmp_path, outcome):
    noise = np.random.default_rng(0).normal(0, 0.3, len(TRAINING_SITES))
    frame = TRAINING_SITES.assign(y=np.exp(TRAINING_SITES.y + noise), event=1 * (noise < 0.4))
    finished = run(tmp_path, frame, outcome=outcome)
    predicted = finished.predict(NEW_SITE).iloc[:, 0] * (1 if outcome == "Real" else -1)
    assert finished.result.images[0].shortcuts
    assert np.corrcoef(predicted, NEW_SITE.y)[0, 1] > 0.5


def test_one_site_cannot_reveal_a_shortcut(tmp_path):
    finished = run(tmp_path, shapes.marked([0.9], rows=200))
    assert "only two or more environments can reveal one" in summary(finished)


def test_test_rows_have_no_part_in_the_discovery(tmp_path):
    frame = TRAINING_SITES.assign(split=np.resize(["train"] * 3 + ["validation", "test"], 1400))
    changed = frame.assign(y=frame.y.where(frame.split != "test", frame.mark))
    first, second = run(tmp_path / "a", frame), run(tmp_path / "b", changed)
    assert first.result.images == second.result.images
    assert first.predict(NEW_SITE).equals(second.predict(NEW_SITE))


def test_a_formula_on_a_discovered_variable_is_no_python_file(cleaned, tmp_path):
    rank = next(p.rank for p in cleaned.result.programs if p.formula and "image_feature" in p.reads)
    with pytest.raises(houdini.HoudiniError, match="only the run's CNN can supply"):
        cleaned.export(tmp_path / "model.py", rank=rank)
