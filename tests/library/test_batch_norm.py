"""Batch norm on a batch of one."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import houdini
import shapes
from houdini.library.modules.batch_norm import allow_batch_of_one


def test_a_single_value_is_normalised_by_the_running_statistics_and_leaves_them():
    layer, x = nn.BatchNorm1d(3), torch.rand(1, 3, requires_grad=True)
    layer(torch.rand(5, 3))
    before = deepcopy(layer).eval()
    with allow_batch_of_one(layer, x):
        output = layer(x)
    assert output.equal(before(x))
    assert layer.running_var.equal(before.running_var)
    layer(torch.rand(5, 3))
    output.sum().backward()
    assert x.grad.all()


def test_one_image_with_several_pixels_trains_as_it_does_in_torch():
    layer, x = nn.BatchNorm2d(3), torch.rand(1, 3, 1, 2)
    plain = deepcopy(layer)
    with allow_batch_of_one(layer, x):
        assert layer(x).equal(plain(x))
    assert layer.running_var.equal(plain.running_var)


@pytest.mark.parametrize("program", ["cnn(image)", "own(image)"])
def test_an_environment_may_have_one_training_row(tmp_path, program):
    def own():
        layers = nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1)
        return nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), *layers)

    houdini.register_primitive("own", f"{shapes.IMAGE} -> Bool", own)
    # Every training row has a site of its own, so each batch from one site holds one image.
    split = np.repeat(["train", "validation", "test"], [4, 18, 18])
    frame = shapes.singles(40).assign(split=split, site=np.arange(40) % 4)
    frame["is_first"] = np.arange(40) % 3 == 0
    task = houdini.make_task(
        frame,
        {"image": shapes.IMAGE},
        {"is_first": "Bool"},
        data={"environment": "site", "split": "split"},
        search={"program": program},
        training={"backbone": "shufflenetv2", "image_steps": 2, "seeds": 1},
    )
    assert np.isfinite(houdini.run(task, tmp_path).program().loss.test)
