"""Users' own primitives and networks."""

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import houdini
import shapes
from helpers import process, write_task
from houdini.language.primitives import PRIMITIVES


def fixed(program, steps=1):
    return {"search": {"program": program}, "training": {"steps": steps}}


class Largest(nn.Module):
    max_lr = 0.03

    def __init__(self):
        super().__init__()
        self.scale = nn.Linear(1, 1)

    def forward(self, values, weights):
        return self.scale(values[..., 0].masked_fill(weights == 0, -9).amax(1, keepdim=True))


def test_a_users_primitive_joins_the_search_and_is_needed_to_predict(tmp_path):
    houdini.register_primitive("largest", "List[Real] -> Real", Largest)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"xs": [rng.normal(size=rng.integers(1, 9)) for _ in range(150)]})
    frame["y"] = [xs.max() for xs in frame["xs"]]
    search = {"programs": 3, "primitives": ["largest", "pool", "mlp"]}
    task = shapes.task(
        frame, {"xs": "List[Real]"}, {"y": "Real"}, search=search, training={"steps": 270}
    )
    run = houdini.run(task, tmp_path / "run", library=tmp_path / "library")
    assert run.program().program == "largest(xs)"
    assert np.allclose(run.predict(frame).prediction, frame.y, atol=0.05)
    del PRIMITIVES["largest"]
    with pytest.raises(houdini.HoudiniError, match=r"'largest', which is not registered.*--plugin"):
        run.predict(frame)
    quick = shapes.task(frame, {"xs": "List[Real]"}, {"y": "Real"}, **fixed("pool(xs)"))
    summary = houdini.run(quick, tmp_path / "again", library=tmp_path / "library").result.library
    assert "'largest', which is not registered" in summary.passed_over["y"]


@pytest.mark.parametrize(
    ("name", "signature", "words"),
    [
        ("map", "Real -> Real", "is taken"),
        ("own", "a -> Real", "every size stated"),
        ("own", "Tensor[3] -> Real", r"fails on a batch of shape \[2, 3\]"),
        ("own", "Tensor[2] -> Category[3]", r"returns \[2, 1\], and Category\[3\] needs \[2, 3\]"),
    ],
)
def test_a_primitive_is_checked_as_it_is_registered(name, signature, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        houdini.register_primitive(name, signature, lambda: nn.Linear(2, 1))


def test_a_users_network_is_added_from_the_command_line_and_keeps_its_units(tmp_path):
    plugin, network = tmp_path / "networks.py", nn.Linear(2, 1)
    plugin.write_text(
        "import houdini, torch\n"
        'houdini.register_primitive("own", "Tensor[2] -> Real", lambda: torch.nn.Linear(2, 1))\n',
        encoding="utf-8",
    )
    save_file(network.state_dict(), tmp_path / "score.safetensors")
    add = [
        "library",
        "add",
        tmp_path / "library",
        tmp_path / "score.safetensors",
        "--primitive",
        "own",
    ]
    assert process("--plugin", plugin, *add, "--reads", "xs").stdout == "Added score.\n"
    xs = np.random.default_rng(0).normal([500, -3], [40, 0.1], (40, 2))
    table = pd.DataFrame({"xs": [str(row.tolist()) for row in xs], "y": xs[:, 0]})
    task = write_task(
        tmp_path, table, data="", inputs='xs = "Tensor[2]"', rest='[search]\nprogram = "@score(xs)"'
    )
    with pytest.raises(houdini.HoudiniError, match="'own', which is not registered"):
        houdini.run(task, tmp_path / "run", library=tmp_path / "library")
    houdini.register_primitive("own", "Tensor[2] -> Real", lambda: nn.Linear(2, 1))
    predicted = houdini.run(task, tmp_path / "run", library=tmp_path / "library").predict(table)
    assert np.allclose(predicted, network(torch.tensor(xs).float()).detach(), atol=1e-3)


def test_a_network_that_its_constructor_does_not_rebuild_is_refused(tmp_path):
    houdini.register_primitive("own", "Real -> Real", lambda: nn.Sequential(nn.Linear(1, 1)))
    library, squashed = houdini.Library(tmp_path), nn.Sequential(nn.Linear(1, 1), nn.Sigmoid())
    with pytest.raises(houdini.HoudiniError, match="computes something else"):
        library.add_network("score", squashed, "own")
    with pytest.raises(houdini.HoudiniError, match="Did you mean 'own'"):
        library.add_network("score", squashed, "onw")
    assert library.modules() == {}
