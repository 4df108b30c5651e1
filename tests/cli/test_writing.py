"""Every command that writes, among a user's own files."""

import errno
import json
import shlex
import shutil
import stat
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure
from safetensors.torch import save_file

import houdini
from helpers import trial, write_task
from houdini import HoudiniError
from houdini.cli.commands import app
from houdini.paper import trials
from houdini.tasks.builtin import intervened_mnist, lifelong, mnist
from houdini.tasks.spec.task import as_task

WITH_REPORTS = True
TINY = "[search]\nprograms = 2\nkeep = 2\n[training]\nsteps = 6\nseeds = 1\n"
STORED = Path(__file__).parents[1] / "format-1"
GRAPHS = " ".join(f"-o g.{end}" for end in ("json", "dot", "graphml", "svg", "png", "pdf"))


def cli(line):
    app(shlex.split(line), standalone_mode=False)


def refused(line, words):
    with pytest.raises(HoudiniError, match=words):
        cli(line)


def snapshot(folder=Path()):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(name, contents="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(contents)
    return Path(name)


def drawn(name):
    figure = Figure((1, 1))
    figure.text(0, 0, "mine", size=9)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(name)
    return Path(name)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writing")
    houdini.run(write_task(folder, trial(200), rest=TINY), folder / "run", library=folder / "lib")
    return folder


@pytest.fixture
def here(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(prepared, tmp_path / "here"))


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr("houdini.report.figures.plots.plots_of", lambda *_: [])


@pytest.fixture
def tiny_demos(monkeypatch):
    """The built-in tasks, on a few random digits and with hardly any training."""
    pixels = np.random.default_rng(0).integers(256, size=(150, 28, 28), dtype=np.uint8)
    digits = mnist.LabelledImages(pixels, np.arange(150, dtype=np.uint8) % 10, np.arange(150) % 3)
    for module in ("workflows.running", "paper.reproduction", "tasks.builtin.lifelong"):
        monkeypatch.setattr(f"houdini.{module}.load_digits", lambda _: digits)
    monkeypatch.setattr(intervened_mnist.write_task, "__defaults__", ("y0", 1, False))
    monkeypatch.setitem(lifelong.SEQUENCES, "two", [lifelong.Stage("classify")] * 2)
    monkeypatch.setattr(trials, "QUICK", trials.Size("tiny", 150, 2, steps=3, programs=1))
    brief = {"search": {"programs": 1}, "training": {"steps": 2, "image_steps": 2, "seeds": 1}}
    for module in ("running", "sequences"):
        monkeypatch.setattr(
            f"houdini.workflows.{module}.as_task", lambda task: as_task(task).with_settings(**brief)
        )


def test_each_command_that_writes_leaves_the_users_files_unchanged(here, tiny_demos, no_plots):
    for name in ("effect-mine.svg", "effect-9.svg", "survival.svg"):
        drawn(f"plots/{name}")
    names = ["weights/program-9.safetensors", "weights/module-mine.safetensors", "notes.txt"]
    names += ["unfinished/draft.json", f"unfinished/{'a' * 32}.png", ".p.csv.partial"]
    names += ["library/mine/weights.safetensors", "library/other/module.json", "tasks/todo.txt"]
    names += ["library/.unfinished/draft.txt", "demo/images/scan.png", "1-y/notes.txt"]
    for name in names:
        put(name)
    for folder in ("run", "lib"):
        shutil.rmtree(folder)
    before = snapshot()
    refused("run task.toml --out .", "program-9.safetensors exists already")
    for line in [
        "run task.toml --out . --library library --overwrite",
        "run data.csv --outcome y --out drafted --overwrite",
        "run task.toml --out . --library library --overwrite",
        *["init data.csv --outcome y -o new.toml"] * 2,
        *["predict . data.csv -o p.csv"] * 2,
        *["whatif . data.csv --set arm=b -o w.csv"] * 2,
        *["export drafted -o model.pt2"] * 2,
        "graph data.csv -o g.json --growth growth.svg",
        "library add library drafted --name copy",
        "library rename library copy renamed",
        "library remove library renamed",
        *["sequence task.toml task.toml --out . --overwrite"] * 2,
        "demo --out demo",
        "demo --out demo --overwrite",
        "demo --sequence two --out .",
        *["reproduce curves --quick --out ."] * 2,
    ]:
        cli(line)
        assert {path: path.read_bytes() for path in before} == before, line
    houdini.load_run(".").write_report()
    frame = trial(60)
    houdini.HoudiniRegressor(programs=1, steps=2).fit(frame[["dose"]], frame.y).save(
        ".", overwrite=True
    )
    assert {path: path.read_bytes() for path in before} == before

    for name in ("demo/task.toml", "tasks/1-digit.toml", "curves.csv"):
        put(name)
    Path("demo/result.json").unlink()
    before = snapshot()
    refused("demo --out demo", "exists already")
    refused("demo --sequence two --out .", "exists already")
    refused("reproduce curves --quick --out .", "curves.csv exists already")
    assert snapshot() == before


def test_an_output_replaces_no_other_file_unless_asked(here):
    table = trial(20).to_csv(index=False)
    put("ragged.csv", table + "north,1,a,1,0,2,an,unquoted,comma\n")
    put("unlabelled.csv", trial(20).drop(columns="y").to_csv(index=False))
    put("scored.csv", "line,prediction,checked\n2,0.5,yes\n")
    put("noted.csv", "line,prediction\n2,0.5\nask the lab,\n")
    put("book.xlsx", "PK"), put("mine.pt2"), put("mine.json", '{"format": 1, "nodes": []}')
    put("mine.dot", "digraph {\n  a -> b;\n}\n"), put("mine.graphml", "<graphml/>")
    own_pictures = [drawn(f"mine.{end}") for end in ("svg", "png", "pdf")]
    tables = ("ragged.csv", "unlabelled.csv", "scored.csv", "noted.csv", "book.xlsx", "task.toml")
    graphs = ("mine.json", "mine.dot", "mine.graphml", "run/result.json", *own_pictures)
    before = snapshot()
    for line in [
        *(f"predict run data.csv -o {name}" for name in tables),
        *(f"graph data.csv -o new.dot -o {name}" for name in graphs),
        "whatif run data.csv --set arm=b -o unlabelled.csv",
        "graph data.csv --growth mine.svg",
        "export run -o mine.pt2",
        "init data.csv --outcome y -o task.toml",
        "run data.csv --outcome y --out .",
    ]:
        refused(line, "exists already.*--overwrite")
    assert snapshot() == before
    cli("predict run data.csv -o scored.csv --overwrite")
    cli("graph data.csv -o mine.dot --overwrite")
    assert {p.name for p in before if p.read_bytes() != before[p]} == {"scored.csv", "mine.dot"}


def test_no_input_is_replaced_even_when_asked(here):
    shutil.copy("data.csv", put("split/split.csv"))
    put("split/task.toml", Path("task.toml").read_text().replace("data.csv", "split.csv"))
    Path("hard.svg").hardlink_to("data.csv")
    Path("soft.csv").symlink_to("data.csv")
    Path("soft.pt2").symlink_to("run/weights/program-1.safetensors")
    Path("linked/plots").mkdir(parents=True)
    Path("linked/plots/effect-1.svg").symlink_to(Path("task.toml").absolute())
    shutil.copytree(STORED, "stored")
    before = snapshot()
    for line in [
        "run split/task.toml --out split",
        "run split/split.csv --outcome y --out split",
        "run task.toml --out linked",
        "predict run data.csv -o soft.csv",
        "predict run data.csv -o run/result.json",
        "predict stored/first stored/data.csv -o stored/scans.npy",
        "whatif run soft.csv --set arm=b -o hard.svg",
        "graph data.csv --growth hard.svg",
        "export run -o soft.pt2",
        "init data.csv --outcome y -o hard.svg",
    ]:
        refused(f"{line} --overwrite", "an input is never replaced")
    assert snapshot() == before


def test_a_graph_replaces_its_earlier_files(here):
    cli(f"graph data.csv {GRAPHS}")
    cli(f"graph data.csv --exclude arm {GRAPHS}")
    assert "arm" not in json.loads(Path("g.json").read_text())["nodes"]


def test_a_replaced_run_keeps_its_modes_and_none_of_its_old_files(here):
    shutil.copytree(STORED / "first", "old")
    houdini.load_run("old").write_report()
    private = [Path("old", name) for name in ("result.json", "split.csv", "report.html")]
    for path in private:
        path.chmod(0o600)
    cli("run task.toml --out old --overwrite")
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    old, new = ({p.relative_to(top) for p in snapshot(Path(top))} for top in ("old", "run"))
    assert old == new
    houdini.run("task.toml", "old", overwrite=True, report=False)
    assert not [*Path("old").glob("report.html"), *Path("old").glob("plots/*")]


def test_a_report_replaces_a_users_page_only_when_asked(here, no_plots):
    page, run = put("run/report.html"), houdini.load_run("run")
    with pytest.raises(HoudiniError, match="overwrite=True"):
        run.write_report()
    assert page.read_text() == "mine"
    assert "Houdini" in run.write_report(overwrite=True).read_text(encoding="utf-8")


def test_a_users_folder_is_no_module_and_a_users_file_in_a_module_stays(here, capsys):
    save_file({"weight": torch.ones(2)}, put("lib/mine/weights.safetensors"))
    put("lib/mine/module.json", '{"name": "mine", "format": 1, "architecture": "resnet"}')
    notes = put("lib/y/notes.txt")
    cli("library list lib")
    assert "mine" not in "".join(capsys.readouterr())
    refused("library remove lib mine", "there is no module 'mine'")
    cli("library remove lib y")
    assert (list(Path("lib/y").iterdir()), houdini.Library("lib").modules()) == ([notes], {})


def test_swapped_weights_are_refused(here):
    task = as_task("task.toml").with_settings(search={"program": "mlp(columns)"})
    run, _ = (houdini.run(task, f"run{seed}", seed=seed, report=False) for seed in (0, 1))
    shutil.copy("run1/weights/program-1.safetensors", "run0/weights")
    with pytest.raises(HoudiniError, match=r"program-1.*does not match its hash"):
        run.predict("data.csv")


def test_written_predictions_read_back_exactly(here):
    cli("predict run data.csv -o p.csv")
    written = pd.read_csv("p.csv", converters={"prediction": float}).prediction
    assert written.tolist() == houdini.load_run("run").predict("data.csv").prediction.tolist()


class Stop(houdini.Progress):
    """Presses Ctrl-C when a stage of one task begins."""

    def __init__(self, task=None, stage=""):
        self.wanted, self.stage, self.tasks = f"Task {task} ", stage, []

    def start(self, stage, steps):
        self.tasks += [stage] * stage.startswith("Task ")
        if self.tasks and self.tasks[-1].startswith(self.wanted) and stage.startswith(self.stage):
            raise KeyboardInterrupt


def sequence(**options):
    runs = houdini.run_sequence(["task.toml"] * 2, "seq", **options)
    return [run.result.model_dump(exclude={"timings"}) for run in runs]


@pytest.mark.parametrize("stage", ["Task", "Round", "Writing the report"])
def test_an_interrupted_sequence_resumes(here, no_plots, stage):
    whole = sequence()
    with pytest.raises(HoudiniError, match="exists already"):
        sequence()
    shutil.rmtree("seq")
    with pytest.raises(KeyboardInterrupt):
        sequence(progress=Stop(2, stage))
    with pytest.raises(HoudiniError, match=r"1-y holds a finished run, and the seed changed"):
        sequence(seed=1)
    assert sequence(progress=(heard := Stop())) == whole
    assert heard.tasks == ["Task 2 of 2: y"]


def test_a_repeat_keeps_the_old_modules_until_it_has_new_ones(here, no_plots):
    fresh = sequence(seed=1)
    modules = {name: entry.hash for name, entry in houdini.Library("seq/library").modules().items()}
    shutil.rmtree("seq")
    sequence()
    before = snapshot(Path("seq/library"))
    with pytest.raises(KeyboardInterrupt):
        sequence(seed=1, overwrite=True, progress=Stop(1, "Round"))
    assert snapshot(Path("seq/library")) == before
    with pytest.raises(KeyboardInterrupt):
        sequence(seed=1, overwrite=True, progress=Stop(2, "Task"))
    assert sequence(seed=1, overwrite=True, progress=(heard := Stop())) == fresh
    assert heard.tasks == ["Task 2 of 2: y"]
    assert {n: e.hash for n, e in houdini.Library("seq/library").modules().items()} == modules
    assert sorted(path.name for path in Path("seq").glob("[!.]*")) == ["1-y", "2-y", "library"]


def test_an_interrupted_demo_sequence_resumes(here, tiny_demos, no_plots):
    with pytest.raises(KeyboardInterrupt):
        houdini.demo_sequence("two", "seq", progress=Stop(2, "Round"))
    assert len(houdini.demo_sequence("two", "seq", progress=(heard := Stop()))) == 2
    assert len(heard.tasks) == 1


def test_a_run_and_its_library_go_on_where_there_is_no_flock(here, monkeypatch):
    def absent(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", absent)
    for name in ("new/.lock", "lib/.lock"):
        put(name, "4242\nanother-node\n")
    summary = houdini.run("task.toml", "new", seed=1, library="lib", report=False).result.library
    assert set(houdini.Library("lib").modules()) == {"y", *summary.added}
    assert not snapshot(Path("lib/.unfinished"))
