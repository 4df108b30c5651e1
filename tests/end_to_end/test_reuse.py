"""Runs that build on a library."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import houdini
import shapes
from helpers import trial
from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.synthesis.transfer.adapters import conversion
from houdini.tasks.spec.settings import SearchSettings

COLUMNS = {"dose": "Real", "arm": "Category"}


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return houdini.run_sequence(
        [shapes.recognising(), shapes.counting()], tmp_path_factory.mktemp("sequence")
    )


@pytest.fixture
def library(counted, tmp_path):
    return houdini.Library(
        shutil.copytree(counted[0].folder.parent / "library", tmp_path / "library")
    )


def fixed(program, steps=1):
    return {"search": {"program": program}, "training": {"steps": steps}}


def test_counting_builds_on_recognising_and_holds_for_longer_lists(counted, library):
    best, summary = counted[1].program(), counted[1].result.library
    assert "map(@is_first, images)" in best.program
    assert best.metrics["rmse"].test < 0.15
    assert (summary.used, summary.added, summary.warnings) == (["is_first"], ["count"], [])
    assert {name: entry.signature for name, entry in library.modules().items()} == {
        "count": "List[Bool] -> Real",
        "is_first": "Image[1, 6, 6] -> Bool",
    }


def test_a_counter_teaches_a_new_cnn_which_then_recognises(library, tmp_path):
    """On images of another kind, and with no label but the counts."""
    search, training = {"programs": 1}, {"image_steps": 120}
    task = shapes.counting(shapes.lists(background=120), search=search, training=training)
    run = houdini.run(task, tmp_path / "count", library=library)
    assert "look unlike those that trained it" in run.result.library.passed_over["is_first"]
    assert run.program().program == "@count(map(cnn[Bool], images))"
    assert run.result.library.added == ["count_reader"]
    task = shapes.recognising(
        shapes.singles(seed=5, background=120), **fixed("@count_reader(image)")
    )
    assert (
        houdini.run(task, tmp_path / "one", library=library).program().metrics["accuracy"].test == 1
    )


def test_a_tuned_copy_leaves_the_original_and_earlier_runs_as_they_were(counted, library, tmp_path):
    stored = {path: path.read_bytes() for path in library.folder.glob("*/*")}
    frame = shapes.lists(seed=2)
    program = "@count.tuned(map(@is_first.tuned, images))"
    run = houdini.run(shapes.counting(frame, **fixed(program)), tmp_path / "tuned", library=library)
    assert run.result.library.added == ["count_reader", "count_2"]
    assert all(path.read_bytes() == contents for path, contents in stored.items())
    before = run.predict(frame)
    library.remove("count")
    library.remove("is_first")
    assert run.predict(frame).equals(before)
    copies = shapes.counting(frame, **fixed("@count_2(map(@count_reader, images))"))
    again = houdini.run(copies, tmp_path / "copies", library=library)
    shutil.rmtree(library.folder)
    assert np.allclose(again.predict(frame), before, atol=1e-5)
    assert again.result.library.added == []


def test_a_declared_meaning_decides(library, tmp_path):
    other = shapes.counting(meaning="cells", **fixed("@count(map(@is_first, images))"))
    with pytest.raises(houdini.HoudiniError, match=r"@is_first cannot be used: it reads 'image'"):
        houdini.run(other, tmp_path / "other", library=library)
    brighter = shapes.counting(
        shapes.lists(background=120), "image", **fixed(other.spec.search.program)
    )
    assert (
        houdini.run(brighter, tmp_path / "same", library=library).result.library.passed_over == {}
    )


def test_held_out_images_that_trained_a_module_are_counted(counted, library, tmp_path):
    frame, seen = shapes.lists(), shapes.singles()
    split = pd.read_csv(counted[0].folder / "split.csv").split
    for row, image in zip((0, 60, 110, 111), seen.image[split == "train"], strict=False):
        frame.images[row][0] = image
    frame.images[112][0] = seen.image[split == "test"].iloc[0]
    task = shapes.counting(frame, **fixed("fold(add(linear), zeros, map(@is_first, images))"))
    (warning,) = houdini.run(task, tmp_path / "run", library=library).result.library.warnings
    assert "@is_first was trained on rows that this task holds out: 3 validation or" in warning


def constant(bias):
    network = nn.Sequential(nn.Flatten(), nn.Linear(36, 1))
    nn.init.constant_(network[1].bias, bias)
    return network


def test_the_right_module_is_found_among_many_of_its_type(library, tmp_path):
    houdini.register_primitive(
        "plain", f"{shapes.IMAGE} -> Bool", lambda: constant(0), search=False
    )
    torch.manual_seed(0)
    for number in range(12):
        library.add_network(f"random_{number}", constant(number / 10), "plain")
    summary = houdini.run(
        shapes.counting(shapes.lists(seed=3)), tmp_path / "run", library=library
    ).result.library
    assert len(summary.offered) == 14
    assert "is_first" in summary.used
    assert not any(name.startswith("random") for name in summary.used)


@pytest.fixture(scope="module")
def tabular(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tabular")
    parts = {"search": {"program": "mlp(columns)"}, "training": {"seeds": 1}}
    run = houdini.run(
        shapes.task(trial(), COLUMNS, {"y": "Real"}, **parts),
        folder / "run",
        library=folder / "library",
    )
    return run, folder / "library"


def test_a_module_on_columns_predicts_the_same_under_another_encoding(tabular, tmp_path):
    earlier, library = tabular[0], shutil.copytree(tabular[1], tmp_path / "library")
    table = trial(300, seed=1).query("dose > 52 and arm != 'a'")
    renamed = table.rename(columns={"dose": "mg"}).assign(arm=lambda t: t.arm.str.upper())
    inputs = {"noise": "Real", "arm": "Category", "mg": {"type": "Real", "meaning": "dose"}}
    run = houdini.run(
        shapes.task(renamed, inputs, {"y": "Real"}), tmp_path / "run", library=library
    )
    rank = next(p.rank for p in run.result.programs if p.program == "@y(columns)")
    assert run.program(rank).reads == ["arm", "mg"]
    assert np.allclose(
        run.predict(renamed[["mg", "arm"]], rank=rank), earlier.predict(table), atol=1e-4
    )
    assert run.result.library.warnings == []
    run.export(tmp_path / "model.pt2", rank=rank)
    levels = run.to_module(rank).description["inputs"]["arm"]["levels"]
    raw = {"arm": renamed.arm.map(levels.index), "mg": renamed.mg}
    exported = torch.export.load(tmp_path / "model.pt2").module()
    outputs = exported({name: torch.tensor(raw[name].to_numpy(float)) for name in raw})
    assert np.allclose(outputs.detach(), earlier.predict(table), atol=1e-4)


def test_modules_on_columns_displace_no_fresh_program(tabular, tmp_path):
    parts = {"search": {"programs": 10}, "training": {"seeds": 1, "steps": 9}}
    task = shapes.task(trial(300, seed=1), COLUMNS, {"y": "Real"}, **parts)
    library = shutil.copytree(tabular[1], tmp_path / "library")
    alone, lent = (
        {c.program for c in houdini.run(task, out, library=given).result.search.candidates}
        for out, given in ((tmp_path / "alone", None), (tmp_path / "lent", library))
    )
    assert len(alone) == 10
    networks = {program for program in alone if "columns" in program}
    assert networks < lent
    assert len(lent) == 12
    assert all("@y" in program for program in lent - alone if "columns" in program)


@pytest.mark.parametrize(
    ("changed", "words"),
    [
        (
            lambda t: t.rename(columns={"dose": "age"}),
            "reads the Real 'dose', which the task lacks",
        ),
        (lambda t: t.assign(dose=1000 * t.dose), "the units may differ"),
        (lambda t: t.assign(arm=t.site), "knows 'arm' as a, b, c, and not as north"),
    ],
)
def test_a_module_is_not_offered_because_shapes_match(tabular, tmp_path, changed, words):
    table = changed(trial(seed=1))
    inputs = {name: kind for name, kind in {**COLUMNS, "age": "Real"}.items() if name in table}
    task = shapes.task(table, inputs, {"y": "Real"}, **fixed("linear(columns)"))
    library = shutil.copytree(tabular[1], tmp_path / "library")
    summary = houdini.run(task, tmp_path / "run", library=library).result.library
    assert summary.offered == {}
    assert words in summary.passed_over["y"]


def test_held_out_rows_are_recognised_by_their_values(tabular, tmp_path):
    table = pd.concat([trial(100, seed=1), trial()[::-1]])
    task = shapes.task(table, COLUMNS, {"y": "Real"}, **fixed("@y(columns)"))
    run = houdini.run(
        task, tmp_path / "run", library=shutil.copytree(tabular[1], tmp_path / "library")
    )
    trained = (pd.read_csv(tabular[0].folder / "split.csv").split == "train").to_numpy()[::-1]
    held_out = (pd.read_csv(run.folder / "split.csv").split != "train").to_numpy()[100:]
    (warning,) = run.result.library.warnings
    count = int(warning.partition("holds out: ")[2].split()[0])
    assert (trained & held_out).sum() <= count <= (trained & held_out).sum() + 8  # equal by chance


@pytest.mark.parametrize("seed", range(6))
def test_a_conversion_gives_what_the_other_encoding_would(seed):
    rng = np.random.default_rng(seed)
    kind = ["Real", "Category", "Ordinal"][seed % 3]
    values = rng.normal(5, 3, 90) if kind == "Real" else rng.integers(4, size=90).astype(float)
    values[rng.choice(45, 5) if seed < 3 else slice(None, None, 9)] = np.nan
    column = Column("x", kind, values, () if kind == "Real" else tuple("abcd"))
    source, target = Encoding.fit(column, np.arange(45)), Encoding.fit(column, np.arange(45, 90))
    affine = conversion([source], [target])
    assert np.allclose(source.encode(column) @ affine[:-1] + affine[-1], target.encode(column))


def labelled(seed, visible, program="linear(cnn(image))", **training):
    frame = shapes.singles(300, seed)
    frame["mean"] = [image.mean() for image in frame.image]
    frame["y"] = frame.corner * 2.0
    inputs = {"image": {"type": shapes.IMAGE, "visible": visible}}
    return shapes.task(frame, inputs, {"y": "Real"}, search={"program": program}, training=training)


def test_a_cnn_for_visible_variables_is_reused_or_taught_more(tmp_path):
    library = tmp_path / "library"
    both = {"mean": "Real", "corner": "Category"}
    first = houdini.run(labelled(0, both, image_steps=150), tmp_path / "first", library=library)
    assert first.result.library.added == ["image_reader", "y"]
    reordered = {"corner": {"type": "Category", "levels": [2, 0, 1]}, "mean": "Real"}
    second = houdini.run(
        labelled(1, reordered, image_steps=1), tmp_path / "second", library=library
    ).result
    assert (second.library.used, second.library.added) == (["image_reader"], ["y_2", "index"])
    assert second.data.readings["corner"].value == 1
    assert second.data.readings["mean"].value < 1.5 * first.result.data.readings["mean"].value
    whole = labelled(3, both, "@y(cnn(image))", image_steps=1)
    assert houdini.run(whole, tmp_path / "whole", library=library).program().loss.test < 0.3
    third = houdini.run(
        labelled(2, both | {"is_first": "Bool"}), tmp_path / "third", library=library
    )
    assert third.result.library.added[0] == "image_reader_2"
    assert third.result.data.readings["is_first"].value == 1


def test_an_unlabelled_image_beside_columns_is_read_by_a_module(library, tmp_path):
    frame = shapes.singles(seed=4).assign(dose=np.random.default_rng(0).normal(size=200))
    frame["y"] = 3 * frame.is_first + frame.dose
    task = shapes.task(frame, {"image": shapes.IMAGE, "dose": "Real"}, {"y": "Real"})
    run = houdini.run(task, tmp_path / "run", library=library)
    assert (run.result.library.used, run.program().reads) == (["is_first"], ["image", "dose"])
    assert run.program().loss.test < 0.15 * run.result.baseline.loss.test
    assert library.module("y").signature == "Variables -> Bool -> Real"
    rerun = houdini.run(task, tmp_path / "rerun", library=library).result
    assert rerun.library.offered["y"] > 0.9
    stored = shapes.task(
        frame, task.spec.inputs, {"y": "Real"}, **fixed("@y(columns, @is_first(image))")
    )
    again = houdini.run(stored, tmp_path / "again", library=library)
    assert again.program().loss.test < 0.2 * run.result.baseline.loss.test


def trained_then_frozen(folder, first, second, program):
    houdini.run(first, folder / "first", library=folder / "library")
    again = replace(
        second, declared=second.spec.model_copy(update={"search": SearchSettings(program=program)})
    )
    return houdini.load_run(folder / "first"), houdini.run(
        again, folder / "again", library=folder / "library", seed=1
    )


def test_a_survival_module_gives_its_risks_under_any_outcome_name(tmp_path):
    table = trial().assign(died=1, days=lambda t: np.exp(-t.y / 3))
    tasks = (
        shapes.task(
            table,
            COLUMNS,
            {name: {"type": "Survival", "time": "days", "event": "died"}},
            **fixed("linear(columns)", 30),
        )
        for name in ("dfs", "os")
    )
    first, again = trained_then_frozen(tmp_path, *tasks, "@dfs(columns)")
    assert np.corrcoef(first.predict(table).risk, again.predict(table).risk)[0, 1] > 0.99


@pytest.mark.parametrize(
    ("kind", "program", "call"),
    [
        ("Real", "linear(columns)", "@y(columns)"),
        ("Tensor[1]", "linear(concat(linear(a), linear(b)))", "@y(a, b)"),
    ],
)
def test_inputs_of_one_meaning_are_told_apart_by_name(tmp_path, kind, program, call):
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    frame, declared = pd.DataFrame({"a": a, "b": b, "y": a - b}), {"type": kind, "meaning": "eye"}
    task = shapes.task(frame, dict.fromkeys("ab", declared), {"y": "Real"}, **fixed(program, 200))
    assert trained_then_frozen(tmp_path, task, task, call)[1].program().loss.test < 0.1
    renamed = shapes.task(
        frame.rename(columns={"a": "c"}),
        dict.fromkeys("cb", declared),
        {"y": "Real"},
        **fixed(call),
    )
    with pytest.raises(houdini.HoudiniError, match="not clear which is which"):
        houdini.run(renamed, tmp_path / "renamed", library=tmp_path / "library")


def test_another_outcome_on_the_same_table_is_warned_of(tmp_path):
    inputs, table = {"arm": "Category"}, trial()
    tasks = (
        shapes.task(table, inputs, {name: "Real"}, **fixed("linear(columns)"))
        for name in ("y", "dose")
    )
    (warning,) = trained_then_frozen(tmp_path, *tasks, "@y(columns)")[1].result.library.warnings
    assert "are the same rows of the same table" in warning


def test_two_cnns_of_one_spelling_stay_apart(tmp_path):
    frame = shapes.lists().assign(others=shapes.lists(seed=7).images, dose=range(150))
    inputs = {"images": f"List[{shapes.IMAGE}]", "others": f"List[{shapes.IMAGE}]", "dose": "Real"}
    pooled = [f"pool(map(cnn[Real], {name}))" for name in ("images", "others")]
    program = f"linear(concat({pooled[0]}, concat({pooled[1]}, columns)))"
    task = shapes.task(frame, inputs, {"count": "Real"}, search={"program": program})
    call = "@count(columns, map(@count_reader, images), map(@count_reader{}, others))"
    first, again = trained_then_frozen(tmp_path, task, task, call.format("_2"))
    assert np.allclose(first.predict(frame), again.predict(frame), atol=1e-4)
    miswired = shapes.task(frame, inputs, {"count": "Real"}, **fixed(call.format("")))
    with pytest.raises(houdini.HoudiniError, match="is given something else"):
        houdini.run(miswired, tmp_path / "miswired", library=tmp_path / "library")


def test_a_repeated_sequence_does_not_build_on_its_earlier_self(tmp_path):
    name = "a very long outcome " * 4
    frame = shapes.lists().rename(columns={"count": name})
    task = shapes.task(
        frame,
        {"images": f"List[{shapes.IMAGE}]"},
        {name.strip(): "Real"},
        search={"sketch": "fold(?, zeros, ?)"},
        training={"image_steps": 4},
    )
    first, again = (houdini.run_sequence([task], tmp_path, overwrite=True)[0].result for _ in "ab")
    assert first.library == again.library
    assert set(houdini.Library(tmp_path / "library").modules()) == set(first.library.added)
    assert len(first.library.added) == 2


def test_a_sketch_around_a_module_is_filled_only_with_what_it_reads(tmp_path):
    frame = pd.DataFrame({"xs": [[x, x + 1.0] for x in range(60)], "y": range(60)})

    def run(name, **search):
        task = shapes.task(frame, {"xs": "List[Real]"}, {"y": "Real"}, search, {"steps": 1})
        return houdini.run(task, tmp_path / name, library=tmp_path / "library").result.search

    run("first", program="pool(xs)")
    tried = [attempt.program for attempt in run("again", sketch="@y(?)").candidates]
    assert tried[0] == "@y(xs)"
    assert not any("map" in program or "conv" in program for program in tried)
