import pytest
import torch

import houdini
from houdini.library.devices import seeded
from houdini.runs.checkpoints import Checkpoints
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.resumable import Fitter


class Noisy(ModelObjective):
    def __init__(self, most=1000):
        self.steps, self.most = 0, most

    def updates(self, model, sampler):
        if self.steps == self.most:
            raise KeyboardInterrupt
        self.steps += 1
        loss = (model(torch.randn(8, 3)) - 1).square().mean()[None]
        yield Update(loss, loss)


def fitted(fitter, objective, rate=0.01):
    with seeded(0):
        model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    fitter.fit("A stage", model, objective, Sampler(torch.arange(1), 1), rate, 500)
    return {name: tensor.tolist() for name, tensor in model.state_dict().items()}


def test_a_fit_resumes_from_its_last_checkpoint_and_ends_as_it_would_have(tmp_path):
    fitter = Fitter(checkpoints=Checkpoints(tmp_path))
    with pytest.raises(KeyboardInterrupt):
        fitted(fitter, Noisy(most=450))
    assert fitted(fitter, rest := Noisy()) == fitted(Fitter(), Noisy())
    assert rest.steps == 100
    fitted(fitter.of("other data"), other := Noisy())
    assert other.steps == 500


def test_divergence_is_an_error():
    with pytest.raises(houdini.HoudiniError, match="A stage: training diverged"):
        fitted(Fitter(), Noisy(), rate=1e38)
