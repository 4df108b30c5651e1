"""The library on disk, and the commands that manage it."""

import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save

import houdini
from helpers import command, process, trial, write_task
from houdini.library.store.folder import Store, slugify

LINEAR = (
    '[search]\nprogram = "linear(filter({dose, arm}, columns))"\n[training]\nsteps = 20\nseeds = 1'
)
KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from houdini.library.store import folder
folder.write_record = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
library = folder.Store(Path(sys.argv[1]))
library.add("late", library.read("y")[0], b"other weights")
"""


class Notes(houdini.Progress):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    task = write_task(folder, trial(), rest=LINEAR)
    houdini.run(task, folder / "run", library=folder / "library")
    houdini.Library(folder / "library").add_run(folder / "run", name="other")
    return folder


@pytest.fixture
def library(ran, tmp_path):
    return houdini.Library(shutil.copytree(ran / "library", tmp_path / "library"))


def test_an_entry_says_what_it_reads_and_where_it_came_from(ran, library):
    entry = json.loads((library.folder / "y/module.json").read_text(encoding="utf-8"))
    assert entry["format"] == 1
    assert list(entry["inputs"]) == ["dose", "arm"]
    assert entry["inputs"]["arm"]["encodings"][0]["levels"] == ["a", "b", "c"]
    assert entry["output"]["encodings"][0]["mean"] == pytest.approx(trial().y.mean(), rel=0.05)
    assert entry["origin"]["run"] == "run"
    assert library.module("y").signature == "Variables -> Real"


def newer(folder):
    path = folder / "module.json"
    path.write_text(path.read_text("utf-8").replace('"format": 1', '"format": 2'), "utf-8")


def edited(folder):
    path = folder / "module.json"
    path.write_text(path.read_text("utf-8").replace('"b"', '"z"'), "utf-8")


def truncated(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-40])


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (newer, "format 2 .* Upgrade Houdini"),
        (edited, "do not match their hash"),
        (truncated("weights.safetensors"), "cut short"),
        (truncated("module.json"), "damaged"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "cannot be read"),
    ],
)
def test_a_damaged_entry_is_named_and_leaves_the_others_usable(ran, library, tmp_path, harm, words):
    harm(library.folder / "other")
    with pytest.raises(houdini.HoudiniError, match=f"other.*{words}"):
        library.module("other")
    frozen = write_task(
        tmp_path, trial(seed=1), rest='[search]\nprogram = "@y(columns)"\n[training]\nsteps = 1'
    )
    summary = houdini.run(frozen, tmp_path / "run", library=library).result.library
    assert summary.used == ["y"]
    assert [str(library.folder / "other") in warning for warning in summary.warnings] == [True]
    library.remove("other")
    assert list(library.modules()) == ["y"]


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_write_harms_nothing_and_is_cleared(library):
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, library.folder], check=False)
    assert killed.returncode == -signal.SIGKILL
    heard = Notes()
    assert list(library.modules(heard)) == ["other", "y"]
    assert ["was killed" in note for note in heard.notes] == [True]
    library.rename("other", "late")
    assert list(library.modules(heard)) == ["late", "y"]
    assert len(heard.notes) == 1


def test_writers_at_once_overwrite_nothing_and_store_nothing_twice(library):
    entry, _ = Store(library.folder).read("y")
    contents = [save({"own/w": np.array([number % 8])}) for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        names = list(pool.map(lambda own: Store(library.folder).add("y", entry, own), contents))
    assert set(names) == {f"y_{number}" for number in range(2, 10)}
    assert [Store(library.folder).read(name)[1] for name in names] == contents


def test_names_are_checked_and_other_folders_left_alone(ran, library):
    (library.folder / "notes").mkdir()
    for action, words in [
        (lambda: library.rename("y", "other"), "is taken"),
        (lambda: library.rename("y", "../up"), "cannot name a module"),
        (lambda: library.add_run(ran / "run", name="y"), "is taken"),
        (lambda: library.remove("notes"), "there is no module 'notes'"),
        (lambda: library.remove("../library/y"), "there is no module"),
        (lambda: library.module("othr"), "Did you mean 'other'"),
        (lambda: houdini.Library(ran / "absent").modules(), "cannot be opened as a library"),
    ]:
        with pytest.raises(houdini.HoudiniError, match=words):
            action()
    assert list(library.modules()) == ["other", "y"]
    assert [slugify(text) for text in ("Größe (cm)", "生存")] == ["grosse_cm", "module"]


def test_the_commands(ran, library):
    def printed(*arguments):
        done = command("library", arguments[0], library.folder, *arguments[1:])
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    printed("rename", "@y", "response")
    printed("remove", "other")
    assert printed("add", ran / "run") == "response is there already."
    assert "response Variables -> Real dose, arm y" in printed("list")
    assert "Input arm Category, meaning arm: (a, b, c)" in printed("show", "response")


def test_other_things_are_not_taken_for_a_library(ran, library, tmp_path):
    for place, words in [
        (ran / "run", "a run's folder"),
        (ran / "data.csv", "is a file"),
        (library.folder / "y", "is one module"),
    ]:
        with pytest.raises(houdini.HoudiniError, match=words):
            houdini.run(ran / "task.toml", tmp_path / "run", library=place)


def test_a_broken_plugin_is_bad_input(library, tmp_path):
    (tmp_path / "networks.py").write_text("\nimport absent_package\n", encoding="utf-8")
    done = process("--plugin", tmp_path / "networks.py", "library", "list", library.folder)
    assert done.returncode == 2
    assert "networks.py: line 2: ModuleNotFoundError" in done.stderr
