"""The optimiser, against torch's AdamW."""

from copy import deepcopy

import pytest
import torch
from torch import nn

from houdini.library.modules.layers import NoWeightDecay
from houdini.synthesis.training.optimiser import Optimiser

RATE, DECAY = 0.05, 0.3


class Exempt(nn.Linear, NoWeightDecay):
    pass


def test_it_is_adamw_with_capped_rates_and_exempt_weights():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 4), Exempt(4, 1))
    ours[0].max_lr, ours[2].max_lr = 0.01, 9.0
    ours[3].requires_grad_(False)
    theirs, x, y = deepcopy(ours), torch.randn(16, 3), torch.randn(16, 1)
    groups = [
        {"params": theirs[0].parameters(), "lr": 0.01},
        {"params": theirs[2].parameters()},
        {"params": theirs[4].parameters(), "weight_decay": 0},
    ]
    optimiser = Optimiser(ours, RATE, DECAY)
    reference = torch.optim.AdamW(groups, RATE, weight_decay=DECAY)
    for _ in range(25):
        optimiser.minimise((ours(x) - y).square().mean())
        reference.zero_grad()
        (theirs(x) - y).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_rate_warms_up_and_then_follows_a_cosine():
    """Under a constant gradient, each of Adam's steps is as long as the rate."""
    layer, rates = nn.Linear(1, 1, bias=False).double(), []
    optimiser = Optimiser(layer, RATE, 0)
    for step in range(100):
        before = layer.weight.item()
        optimiser.anneal(step, 100)
        optimiser.minimise(layer.weight.sum())
        rates.append((before - layer.weight.item()) / RATE)
    assert [rates[step] for step in (0, 5, 50, 99)] == pytest.approx([1 / 6, 1, 0.5, 0], abs=0.01)
    assert rates[:6] == sorted(rates[:6])
    assert rates[5:] == sorted(rates[5:], reverse=True)


def test_muon_steps_along_the_gradients_singular_vectors_alike_and_leaves_the_rest_to_adam():
    torch.manual_seed(0)
    layer, gradient = nn.Conv2d(2, 4, 3), torch.randn(4, 18) * torch.tensor([[1], [2], [4], [8]])
    kernel, bias = (weight.detach().clone() for weight in layer.parameters())
    loss = (layer.weight.flatten(1) * gradient).sum() + 3 * layer.bias.sum()
    Optimiser(layer, RATE, 0, muon=True).minimise(loss)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    step = left.T @ (kernel - layer.weight).flatten(1).detach() @ right.T / (RATE * 18**0.5 / 4)
    torch.testing.assert_close(step, step.diag().diag(), atol=1e-3, rtol=0)
    assert step.diag().tolist() == pytest.approx([1] * 4, abs=0.35)
    assert (bias - layer.bias).tolist() == pytest.approx([RATE] * 4)
