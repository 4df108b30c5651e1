"""Training on a device other than the CPU."""

import networkx as nx
import numpy as np
import pytest

import houdini
from helpers import trial, write_task
from stand_in_device import DEVICE, StandIn

SEARCH = "[search]\nprograms = 12\nkeep = 3\n[training]\nsteps = 135\nseeds = 2\n"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return write_task(tmp_path_factory.mktemp("task"), trial(), rest=SEARCH)


def test_training_keeps_every_tensor_on_its_device(tmp_path, monkeypatch):
    rng, table = np.random.default_rng(0), trial(60)
    graphs = [nx.path_graph(n) for n in rng.integers(2, 5, 60)]
    for graph in graphs:
        nx.set_node_attributes(graph, {n: rng.normal() for n in graph}, "g")
    scans = list(rng.integers(256, size=(60, 8, 8), dtype=np.uint8))
    table = table.assign(g=graphs, scan=scans, scans=[[own, own[::-1]] for own in scans])
    image, columns = "Image[1, 8, 8]", {"dose": "Real", "arm": "Category"}
    cases = [
        (
            columns,
            {"y": {"type": "Survival", "event": "smoker"}},
            "spline(filter(softmax, columns))",
        ),
        (
            {"scan": {"type": image, "visible": {"arm": "Category"}}},
            {"y": "Real"},
            "mlp(cnn(scan))",
        ),
        ({"scan": {"type": image, "meaning": "scan"}}, {"noise": "Real"}, "cnn(scan)"),
        (
            {"scans": {"type": f"List[{image}]", "meaning": "scan"}},
            {"y": "Real"},
            "fold(add(mlp), zeros, map(@noise, scans))",
        ),
        ({"g": "Graph[Real]"}, {"arm": "Category"}, "mlp(fold(add(mlp), zeros, conv(pool, g)))"),
    ]

    def losses(folder):
        for number, (inputs, outcome, program) in enumerate(cases):
            quick = {"steps": 3, "seeds": 2, "image_steps": 2}
            task = houdini.make_task(
                table, inputs, outcome, search={"program": program}, training=quick
            )
            library = folder / "library" if number in (2, 3) else None
            yield houdini.run(task, folder / str(number), library=library).program().loss.test

    expected = list(losses(tmp_path / "here"))
    monkeypatch.setattr("houdini.synthesis.pipeline.resolve_device", lambda name: DEVICE)
    with StandIn() as device:
        assert list(losses(tmp_path / "there")) == pytest.approx(expected, rel=1e-3)
    assert device.calls > 1000
    assert houdini.load_run(tmp_path / "there/0").predict(table).risk.notna().all()
