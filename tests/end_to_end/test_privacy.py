"""Nothing about one patient is in a file that is meant to be shared."""

import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import houdini
from helpers import command, trial
from houdini.report.clinical.cohort import suppressed

WITH_REPORTS = True
TESTS = Path(__file__).parents[1]
BRIEF = {"search": {"programs": 4, "keep": 2}, "training": {"steps": 20, "seeds": 1}}


def planted(folder):
    table = trial(240).assign(patient_id=[f"MRN{row:05}" for row in range(240)])
    table.loc[0, ["site", "dose", "y"]] = "Lonelyville", 73.4567, 19.8765
    table.loc[1, ["arm", "dose"]] = "Rareitis", 131.313
    table.loc[2, "patient_id"] = "MRN00001"  # one patient with two rows
    table.loc[2, "arm"] = "Rareitis"
    table.to_csv(folder / "data.csv", index=False)
    task = houdini.init_task(
        folder / "data.csv", "y", "site", group="patient_id", out=folder / "t.toml"
    )
    return task.with_settings(**BRIEF)


def hashes_in(folder):
    tensors = (t for path in folder.rglob("*.safetensors") for t in load_file(path).values())
    return {
        value
        for t in tensors
        if t.dtype == np.int64
        for value in t.ravel().tolist()
        if abs(value) > 2**32
    }


@pytest.mark.parametrize("job", ["run", pytest.param("validate", marks=pytest.mark.verify)])
def test_no_shareable_file_holds_a_trace_of_one_patient(tmp_path, job):
    run = getattr(houdini, job)(planted(tmp_path), tmp_path / "run")
    houdini.Library(tmp_path / "out/library").add_run(run)
    rank = next(program.rank for program in run.result.programs if program.formula)
    for suffix in ("py", "tex", "pt2") if job == "validate" else ("py",):
        run.export(tmp_path / f"out/model.{suffix}", rank=rank)
    patterns = ("run/report.html", "run/plots/*", "run/report-tables/*", "out/**/*.*")
    files = [path for pattern in patterns for path in tmp_path.glob(pattern)]
    traces = ("Lonelyville", "Rareitis", "MRN0", "73.45", "73.46", "19.87", "19.88", "131.3")
    for path in files:
        contents = path.read_bytes()
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                contents = b"".join(map(archive.read, archive.namelist()))
        if path.suffix in (".svg", ".html"):  # without the coordinates of lines
            contents = re.sub(
                rb'(?s) (d|x|y|transform|width|height|viewBox)="[^"]*"', b"", contents
            )
        leaks = [
            t
            for t in (*traces, str(tmp_path), str(TESTS.parent), "site-packages")
            if t.encode() in contents
        ]
        assert leaks == [], path
    assert len(files) > 15
    private = (tmp_path / "run/private.html").read_text(encoding="utf-8")
    assert all(word in private for word in ("Do not send", "Lonelyville", "Rareitis"))


def test_stored_hashes_depend_on_a_key_that_is_stored_elsewhere(tmp_path, monkeypatch):
    task = planted(tmp_path).with_settings(search={"program": "mlp(columns)"})
    for name in ("ours", "theirs"):
        monkeypatch.setenv("HOUDINI_KEY", str(tmp_path / f"{name}.key"))
        houdini.run(task, tmp_path / name / "run", library=tmp_path / name / "lib", report=False)
    ours, theirs = hashes_in(tmp_path / "ours"), hashes_in(tmp_path / "theirs")
    assert len(ours) > 100
    assert ours.isdisjoint(theirs)
    reusing = task.with_settings(search={"program": "@y(columns)"})
    for name, words in (("ours", "another user's key"), ("theirs", "trained on rows that this")):
        run = houdini.run(
            reusing,
            tmp_path / f"after-{name}",
            seed=1,
            library=tmp_path / name / "lib",
            report=False,
        )
        assert words in run.result.library.warnings[0]


def test_plain_hashes_are_never_copied_and_one_command_removes_them(tmp_path):
    old = shutil.copytree(TESTS / "release-0.1.0", tmp_path / "old")
    plain, before = hashes_in(old), houdini.load_run(old / "formula").predict(old / "data.csv")
    task = houdini.load_task(old / "formula.toml").with_settings(search={"program": "@y(columns)"})
    houdini.Library(tmp_path / "new/lib").add_run(old / "formula")
    houdini.run(task, tmp_path / "new/run", library=old / "library", report=False)
    assert len(plain) > 100
    assert plain.isdisjoint(hashes_in(tmp_path / "new"))

    assert "Scrubbed" in command("scrub", old).stdout
    assert plain.isdisjoint(hashes_in(old))
    assert "Nothing needed" in command("scrub", old).stdout
    assert houdini.load_run(old / "formula").predict(old / "data.csv").equals(before)
    again = houdini.run(task, tmp_path / "again", seed=1, library=old / "library", report=False)
    assert "trained on rows that this task holds out" in again.result.library.warnings[0]


def test_no_hidden_count_follows_from_a_total():
    rng = np.random.default_rng(0)
    for _ in range(200):
        counts = rng.integers(1, 30, (rng.integers(2, 5), rng.integers(2, 5)))
        counts = np.column_stack([counts.sum(axis=1), counts])
        hidden = suppressed(counts, 5)
        assert hidden[counts < 5].all()
        assert 1 not in (*hidden.sum(axis=0), *hidden.sum(axis=1))
        assert hidden.any() == (counts < 5).any()
