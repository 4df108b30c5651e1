from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import houdini
from helpers import dataset_of, layout_of, random_rows, scope, training_data_of, trial
from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.language.checker import check
from houdini.library.compiler import Population
from houdini.library.forward import predict
from houdini.outcomes.protocol import Targets
from houdini.outcomes.real import Real
from houdini.synthesis.causes.gradient_norms import _donor_rows
from houdini.synthesis.training.data import TrainingData, encode
from houdini.synthesis.training.hyperparameters import Hyperparameters, hyperparameters_for
from houdini.synthesis.training.objectives import gradient_penalty
from houdini.synthesis.training.trainer import train
from houdini.tasks.data.dataset import load_dataset
from houdini.tasks.data.environments import Environments
from houdini.tasks.data.splits import Split


def trained(programs, seeds, data, steps=40, hyperparameters=None):
    population = Population([check(p, data.scope) for p in programs], seeds, data.layout)
    return population, train(
        population, data, hyperparameters or Hyperparameters(weight_decay=0.1), steps, seed=7
    ).losses


def collection_data(within, target, rows=300):
    inputs = random_rows(within, rows)
    scores = target(*inputs.take(torch.arange(rows)).structured.values())[0].double().numpy()
    split = Split(np.arange(240), np.arange(240, rows), np.arange(0))
    outcome, median = Real(Column("y", "Real", scores)), np.median(scores[split.train])
    encoding = Encoding(name="y", kind="Real")  # which leaves the values as they are
    targets = Targets(encoding, scores.astype(np.float32), np.array([median]), split.train)
    environments = Environments(("a", "b"), np.arange(rows) % 2)
    return TrainingData(
        within,
        layout_of(within),
        inputs,
        outcome,
        targets,
        split,
        environments,
        np.arange(len(inputs)),
        {},
    )


@pytest.mark.parametrize(
    "shape",
    [
        "mlp(filter(softmax, filter({}, columns)))",
        "branch(hard(mlp), filter({}, columns), linear(columns), mlp(columns))",
    ],
)
def test_a_member_trains_as_it_would_alone(tmp_path, shape):
    data = training_data_of(tmp_path, trial())
    programs = [shape.format(s) for s in ("{dose, arm}", "{noise, arm}", "{dose, smoker}")]
    together, losses = trained(programs, [1, 2, 3], data)
    alone, loss = trained(programs[1:2], [2], data)
    assert torch.allclose(losses[1], loss[0], atol=1e-4)
    assert torch.allclose(
        predict(together, data.inputs)[1], predict(alone, data.inputs)[0], atol=1e-3
    )
    assert abs(losses[0] - losses[1]) > 1e-3


def test_a_diverging_member_is_reported_and_harms_no_other(tmp_path):
    data = training_data_of(tmp_path, trial())
    population = Population([check("mlp(columns)", data.scope)] * 2, [1, 2], data.layout)
    with torch.no_grad():
        next(population.parameters())[0] = torch.nan
    losses = train(population, data, Hyperparameters(weight_decay=0.1), 40, seed=7).losses
    assert losses[0] == torch.inf
    assert torch.allclose(losses[1], trained(["mlp(columns)"], [2], data)[1][0], atol=1e-4)


def test_the_penalty_is_equation_11():
    x = torch.tensor([[[1.0, 5], [2, 5], [4, 5]]], requires_grad=True)
    f = x[..., 0] ** 2 + 3 * x[..., 1]  # the second variable is held fixed, so it goes free
    expected = (1 - np.tanh(0.7 / 2)) * np.tanh(np.std([1, 2, 4], ddof=1)) * np.mean([2, 4, 8])
    assert gradient_penalty(f, x, 0.7, 2).item() == pytest.approx(expected, rel=1e-6)


def test_the_paper_preset_is_algorithm_1_in_the_datas_own_units(tmp_path):
    """Against the algorithm written out plainly, on raw columns and with the same batches."""
    table = trial()
    inputs, rest = 'dose = "Real"\nnoise = "Real"', '[training]\npreset = "paper"\nk = 8'
    dataset = dataset_of(tmp_path, table, inputs=inputs, rest=rest)
    data, hyperparameters = encode(dataset)[1], hyperparameters_for(dataset)
    population = Population([check("mlp(columns)", data.scope)], [1], data.layout)
    plain = Population([check("mlp(columns)", data.scope)], [1], data.layout)
    train(population, data, hyperparameters, 10, seed=7)

    x, y = torch.tensor(table[["dose", "noise"]].to_numpy()), torch.tensor(table.y.to_numpy())
    rows, sites = torch.from_numpy(data.split.train), data.training_rows_by_environment

    def f(raw):
        standard = (raw - x[rows].mean(0)) / x[rows].std(0, correction=0)
        scores = plain(replace(data.inputs, variables=standard[None].float()))[0, :, 0]
        return y[rows].mean() + y[rows].std(correction=0) * scores

    def update(loss):
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    optimiser = torch.optim.Adam(plain.parameters(), lr=0.03)
    torch.manual_seed(7)
    for _ in range(10):
        batch = rows[torch.randint(len(rows), (hyperparameters.batch_size,))]
        update(2 * (y[batch] - f(x[batch])).abs().mean())
        site = sites[int(torch.multinomial(torch.ones(3), 1))]
        batch = site[torch.randint(len(site), (hyperparameters.batch_size,))]
        raw = x[batch].requires_grad_()
        (slopes,) = torch.autograd.grad(f(raw).sum(), raw, create_graph=True)
        k_hat = 1 - torch.tanh(y[batch].std() / 8)
        penalty = k_hat * (torch.tanh(x[batch].std(0)) * slopes).norm(dim=1).mean()
        update(2 * (y[batch] - f(raw)).abs().mean() + 5 * penalty)
    assert torch.allclose(predict(population, data.inputs), predict(plain, data.inputs), atol=2e-3)


def test_a_list_program_learns_a_sum_of_the_positive_items():
    data = collection_data(
        scope(xs="List[Real]"), lambda xs: (xs.values[..., 0].relu() * xs.weights).sum(-1)
    )
    programs = ["fold(add(linear), zeros, filter(hard(linear), xs))"] * 3
    _, losses = trained(programs, [0, 1, 2], data, 200, Hyperparameters(0.05, penalty=0.0))
    _, unfiltered = trained(["fold(add(linear), zeros, xs)"], [0], data, 200, Hyperparameters(0.05))
    assert losses.min() < unfiltered[0] / 3


def test_a_graph_program_learns_to_count_edges():
    data = collection_data(scope(g="Graph[Real]"), lambda g: (g.neighbours >= 0).sum((-1, -2)) / 2)
    program = "fold(add(linear), zeros, conv(fold(add(linear[Real]), zeros), g))"
    assert trained([program], [0], data, 300, Hyperparameters(0.05))[1][0] < 0.1


def test_a_cnn_learns_inside_a_list_program():
    within = scope(xs="List[Image[1, 2, 2]]")
    (image_bank,) = layout_of(within).image_banks.values()
    brightness = (image_bank.pixels(torch.arange(image_bank.size)) - 0.5).mean((1, 2, 3)) * 4
    data = collection_data(
        within, lambda xs: (brightness[xs.values[..., 0].long()] * xs.weights).sum(-1)
    )
    _, loss = trained(["fold(add(cnn), zeros, xs)"], [0], data, 60, Hyperparameters(batch_size=32))
    assert loss[0] < np.abs(data.targets.values).mean() / 3


def test_weight_decay_does_not_cap_a_linear_models_coefficients(tmp_path):
    table = trial().assign(y=lambda t: t.dose + 3 * t.noise > 60)
    data = training_data_of(tmp_path, table, inputs='dose = "Real"', outcome='y = "Bool"')
    population, _ = trained(["linear(columns)"], [0], data, 400, Hyperparameters(weight_decay=2))
    assert next(population.parameters()).item() > 2


def test_a_decoy_keeps_what_a_group_shares():
    groups = np.random.default_rng(0).integers(30, size=200)
    rows = np.arange(20, 200)
    donors = _donor_rows(rows, groups, torch.Generator().manual_seed(0))
    pairs = set(zip(groups[rows], groups[donors], strict=True))
    assert set(donors) <= set(rows)
    assert len(pairs) == len({own for own, _ in pairs}) == len({other for _, other in pairs})
    assert sum(own == other for own, other in pairs) < 5


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", (158, 256, 0.04)),
        ("steps = 300", (150, 128, 0.02)),
        ("batch_size = 32", (630, 32, 0.01)),
        ("learning_rate = 0.02", (630, 64, 0.02)),
        ('objective = "v-rex"', (630, 64, 0.01)),
    ],
)
def test_a_tables_steps_are_merged_unless_that_would_override_the_user(
    tmp_path, settings, expected
):
    found = hyperparameters_for(dataset_of(tmp_path, trial(), rest=f"[training]\n{settings}"))
    assert (found.steps, found.batch_size, found.learning_rate) == expected


def test_a_large_table_keeps_every_step(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(70_000, 2)), columns=["x", "y"])
    dataset = load_dataset(houdini.init_task(table, "y"), 0)
    assert len(dataset.split.train) > 630 * 64
    assert hyperparameters_for(dataset).steps == 630
