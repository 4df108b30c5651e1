"""The built-in tasks: their labels against the pictures that they name."""

import gzip
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import bellman_ford

import houdini
from helpers import command, trial, write_task
from houdini.tasks.builtin import intervened_mnist, lifelong, mnist
from houdini.tasks.builtin.lifelong import Stage
from houdini.tasks.builtin.mnist import load_digits, load_fashion
from houdini.tasks.data.splits import NAMES


@pytest.fixture(scope="module")
def idx(tmp_path_factory):
    """Each picture is as bright as its label says, so that a label can be checked."""
    folder = tmp_path_factory.mktemp("idx")
    for part, count in (("train", 100), ("t10k", 60)):
        labels = (np.arange(count) // 2 % 10).astype(np.uint8)
        pixels = np.broadcast_to(20 * labels[:, None, None], (count, 28, 28))
        for kind, array in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )
    return folder


def drawn(step, idx, folder):
    domain = load_digits(idx)
    (task,) = lifelong.write_tasks([step], folder, {step.domain: domain}, 0)
    houdini.load_task(task)
    stack = np.load(folder / f"{step.domain}.npy")

    def labels(cells, split):
        places = [int(cell.partition("#")[2]) for cell in cells]
        assert {NAMES[part] for part in domain.parts[places]} == {split}
        return stack[places, 0, 0] // 20

    return pd.read_csv(task.with_suffix(".csv")), labels


@pytest.mark.parametrize(
    ("step", "truth"),
    [(Stage("count", label=3), lambda xs: (xs == 3).sum()), (Stage("sum"), np.sum)],
)
def test_lists_are_short_in_training_and_long_in_the_test(idx, tmp_path, step, truth):
    table, labels = drawn(step, idx, tmp_path)
    lists = [labels(row.images.split("; "), row.split) for row in table.itertuples()]
    assert list(map(truth, lists)) == table[step.outcome].tolist()
    lengths = table.assign(n=list(map(len, lists))).groupby("split").n.agg(["min", "max", "size"])
    assert lengths.loc["train"].tolist() == [2, 5, 120]
    assert lengths.loc["test"].tolist()[:2] == [6, 8]


def test_distances_agree_with_bellman_ford(idx, tmp_path):
    table, labels = drawn(Stage("path", rows=20), idx, tmp_path)
    for row in table.itertuples():
        grid = nx.node_link_graph(json.loads(row.grid), edges="edges")
        assert len(grid) in ((25,) if row.split == "test" else (9, 16))
        costs = labels([cell for _, cell in grid.nodes(data="grid")], row.split)
        (source,) = np.flatnonzero(costs == 0)
        expected = bellman_ford(nx.to_numpy_array(grid) * costs, indices=source)
        assert [distance for _, distance in grid.nodes(data="distance")] == expected.tolist()


def test_the_long_sequence_has_nine_tasks_and_names_are_checked(tmp_path):
    assert len({step.outcome for step in lifelong.sequence_named("long")}) == 9
    with pytest.raises(houdini.HoudiniError, match="Did you mean 'summing'"):
        houdini.demo_sequence("suming", tmp_path)
    with pytest.raises(houdini.HoudiniError, match="there is no train-images-idx3-ubyte"):
        houdini.demo_sequence("summing", tmp_path, mnist=tmp_path)


def test_fashion_comes_through_torchvisions_cache(idx, tmp_path, monkeypatch):
    raw = tmp_path / "houdini/FashionMNIST/raw"
    raw.mkdir(parents=True)
    for path in idx.iterdir():
        (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    monkeypatch.setenv("HOUDINI_CACHE", str(tmp_path / "houdini"))
    monkeypatch.setattr(mnist, "_DEBIAN_FASHION", tmp_path / "absent")
    assert np.array_equal(load_fashion().pixels, load_fashion(idx).pixels)


def test_y1_adds_the_papers_table_of_age_and_gender():
    digits = np.arange(4000, dtype=np.uint8) % 10
    y1 = pd.DataFrame(intervened_mnist.draw_table(digits, np.random.default_rng(0)))
    added = (y1.y1 - y1.y0).round(2)
    for gender, age, expected in (("male", 14, 3.67), ("female", 15, 3.89), ("male", 45, 10.29)):
        assert set(added[(y1.gender == gender) & (y1.age == age)]) == {expected}


@pytest.mark.verify
def test_a_sequence_runs_with_one_command_and_checks_every_task_first(tmp_path):
    rest = "[search]\nprograms = 3\n[training]\nsteps = 60\nseeds = 1"
    tasks = [write_task(tmp_path / str(seed), trial(seed=seed), rest=rest) for seed in range(2)]
    broken = write_task(tmp_path / "broken", trial().drop(columns="dose"))
    with pytest.raises(houdini.HoudiniError, match="no column 'dose'"):
        houdini.run_sequence([*tasks, broken], tmp_path / "out")
    assert not (tmp_path / "out").exists()
    done = command("sequence", *tasks, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    second = houdini.load_run(tmp_path / "out/2-y")
    assert second.result.library.offered["y"] > 0.9
    assert second.program().program in done.stdout
