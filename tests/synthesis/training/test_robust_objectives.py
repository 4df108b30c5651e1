from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import houdini
import shapes
from helpers import dataset_of, trial
from houdini.common.choices import ROBUST_PENALTIES, imported
from houdini.language.checker import check
from houdini.library.compiler import Population
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import Hyperparameters, hyperparameters_for
from houdini.synthesis.training.objectives import ERM, Sampler
from houdini.synthesis.training.trainer import train
from houdini.tasks.data.dataset import load_dataset


def unequal_sites(folder, objective):
    """The mark agrees with y in a large site, and says nothing in a small one."""
    rng, site = np.random.default_rng(0), np.repeat([0, 1], [2700, 300])
    cause = rng.normal(size=3000)
    y = cause + rng.logistic(0, 0.5, 3000) > 0
    mark = y ^ (rng.random(3000) > np.where(site, 0.5, 0.97))
    table = pd.DataFrame({"cause": cause, "mark": mark * 1, "y": y * 1, "site": site})
    parts = {"inputs": 'cause = "Real"\nmark = "Bool"', "outcome": 'y = "Bool"'}
    return dataset_of(folder, table, rest=f'[training]\nobjective = "{objective}"', **parts)


@pytest.mark.parametrize("objective", ["erm", *ROBUST_PENALTIES])
@pytest.mark.verify
def test_they_rely_less_on_a_mark_than_erm_does(tmp_path, objective):
    dataset = unequal_sites(tmp_path, objective)
    data = encode(dataset)[1]
    population = Population([check("linear(columns)", data.scope)], [0], data.layout)
    settings = replace(hyperparameters_for(dataset), keeps_best_weights=False)
    train(population, data, settings, 500, 0)
    cause, mark = next(population.parameters()).flatten().tolist()
    assert (mark > 0.7 * cause) == (objective == "erm")


class FixedBatches(Sampler):
    def from_several_environments(self, most):
        return {n: rows[:8].repeat(2) for n, rows in enumerate(self.environments)}


@pytest.mark.parametrize("objective", ROBUST_PENALTIES)
def test_each_minimises_its_published_formula(tmp_path, objective):
    data = encode(unequal_sites(tmp_path, objective))[1]
    population = Population([check("mlp(columns)", data.scope)] * 2, [0, 1], data.layout)
    settings = replace(Hyperparameters().under(objective), penalty=3.0)
    sampler = FixedBatches(torch.arange(9), 16, data.training_rows_by_environment)
    (update,) = imported(settings.objective)(data, settings).updates(population, sampler)

    batches = torch.stack([rows[:8] for rows in sampler.environments])
    chances = torch.stack([data.forward(population, rows)[..., 0] for rows in batches]).detach()
    y = torch.tensor(data.outcome.values).float()[batches][:, None]
    losses = -(y * chances.log() + (1 - y) * (1 - chances).log()).mean(dim=2)
    slopes = ((chances - y) * chances.logit()).mean(dim=2)
    expected = {
        "v-rex": losses.mean(0) + 3 * losses.var(0, correction=0),
        "irm": losses.mean(0) + 3 * slopes.square().mean(0),
        "group-dro": ((3 * losses).softmax(0) * losses).sum(0),
    }
    assert update.minimised.tolist() == pytest.approx(expected[objective].tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("data", "settings", "note"),
    [
        ("", 'objective = "irm"', "objective can have no effect, since irm compares two"),
        ('environment = "site"', 'objective = "irm"\npenalty = 1.0', None),
        ("", 'objective = "erm"\npenalty = 0.0', "penalty can have no effect"),
        ("", "image_steps = 9", "the task has no images"),
    ],
)
def test_a_setting_without_effect_gets_a_note(tmp_path, data, settings, note):
    notes = dataset_of(tmp_path, trial(), data=data, rest=f"[training]\n{settings}").notes
    assert [note in each for each in notes if "no effect" in each] == [True] * bool(note)


def test_the_penalty_gets_a_note_where_it_cannot_reach_the_pixels():
    (note,) = load_dataset(shapes.recognising(training={"penalty": 5.0}), 0).notes
    assert "penalty can have no effect on the CNN" in note


def test_a_users_own_objective_may_keep_the_name_of_one_of_them():
    houdini.register_objective("irm", ERM)
    assert Hyperparameters().under("irm") == Hyperparameters(objective=ERM)
