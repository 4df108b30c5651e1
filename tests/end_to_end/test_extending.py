"""Each interface takes a new implementation as one class and one registration."""

import math
import random
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from scipy import stats

import houdini
import shapes
from helpers import chain, trial
from houdini.causal.invariance.protocol import InvarianceTest, residual_departures
from houdini.common.choices import METHODS, Method
from houdini.common.encoding import Encoding
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Primitive, Role
from houdini.library.modules.layers import Dense, head
from houdini.outcomes.protocol import OutcomeType, Targets
from houdini.outcomes.registry import OUTCOME_TYPES
from houdini.regression.likelihoods import Response
from houdini.runs.encoder import new_image_encoder
from houdini.synthesis.perception import pretraining
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.scheduling.executors import EXECUTORS, SerialExecutor

INPUTS = {"dose": "Real", "arm": "Category", "noise": "Real"}


def task_on(table, outcome="Real", inputs=INPUTS, **settings):
    return shapes.task(table, inputs, {"y": outcome}, environment="site", **settings)


class LogNormal(OutcomeType):
    """A positive number with multiplicative noise. Programs predict its centred logarithm."""

    loss_name = "squared error of the logarithm"

    @staticmethod
    def loss(predictions, targets):
        return (predictions[..., 0] - targets).square().mean(dim=1)

    def fit(self, train, has_items):
        logs = np.log(self.values)
        encoding = Encoding(name=self.column.name, kind="Real", mean=logs[train].mean())
        return Targets(encoding, (logs - encoding.mean).astype(np.float32), np.zeros(1), train)

    def residuals(self, targets, predictions):
        return (targets.values[:, None] - predictions).astype(float)

    def main_measure(self, values):
        return {"factor": math.exp(np.abs(np.log(self.values / values[:, 0])).mean())}

    def regressions(self):
        return [Response.standardised(np.log(self.values))]

    @classmethod
    def to_units(cls, encoding, outputs):
        return math.e ** (encoding.mean + outputs)


def test_a_new_outcome_type_is_trained_tested_predicted_and_exported(tmp_path, monkeypatch):
    table = trial().assign(y=lambda t: np.exp(t.y / 4))
    with pytest.raises(houdini.HoudiniError, match="expected a type, found 'LogNormal'"):
        task_on(table, "LogNormal")
    monkeypatch.setitem(OUTCOME_TYPES, "LogNormal", LogNormal)
    run = houdini.run(task_on(table, "LogNormal", training={"steps": 180}), tmp_path)

    result, predicted = run.result, run.predict(table).prediction
    assert (result.data.outcome_type, result.data.loss) == ("LogNormal", LogNormal.loss_name)
    assert (result.causes.certified, set(result.causes.plausible)) == (["dose"], {"dose", "arm"})
    assert run.program().metrics["factor"].test < 1.15 < result.baseline.metrics["factor"].test
    assert np.abs(np.log(predicted / table.y)).mean() < 0.15
    raw = {"dose": table.dose, "arm": table.arm.map({"a": 0, "b": 1, "c": 2}), "noise": table.noise}
    exported = run.to_module()({name: torch.tensor(raw[name].to_numpy(float)) for name in raw})
    assert exported[:, 0].detach().numpy() == pytest.approx(predicted.to_numpy(), rel=1e-5)
    assert run.whatif(table, {"arm": "b"}, {"arm": "a"}).contrasts[0].effect == pytest.approx(
        1, abs=0.05
    )
    with pytest.raises(houdini.HoudiniError, match="only the outcome can be LogNormal"):
        task_on(table, inputs={"dose": "LogNormal"})


class WorstEnvironment(houdini.Objective):
    """Minimises the largest of the environments' losses."""

    def updates(self, model, sampler):
        losses = torch.stack([self.loss(model, rows) for rows in sampler.from_each_environment()])
        yield houdini.Update(losses.amax(dim=0), losses.mean(dim=0))


def test_a_new_objective_decides_what_is_learnt(tmp_path):
    """y is x at the large site and −x at the small one. Only a flat line serves both alike."""
    rng = np.random.default_rng(0)
    site, x = np.arange(600) % 5 == 0, rng.normal(size=600)
    table = pd.DataFrame({"site": site, "x": x, "y": np.where(site, -x, x)})

    def slope(objective):
        training = {"objective": objective, "refit": True}
        settings = {"search": {"program": "linear(columns)"}, "training": training}
        run = houdini.run(task_on(table, inputs={"x": "Real"}, **settings), tmp_path / objective)
        return np.polyfit(x, run.predict(table).prediction, 1)[0]

    with pytest.raises(houdini.HoudiniError, match="there is no objective 'worst'"):
        slope("worst")
    houdini.register_objective("worst", WorstEnvironment)
    assert abs(slope("worst")) < 0.3 < 0.6 < slope("erm")


class RandomSearch(houdini.Strategy):
    """Two generations of two programs, drawn from the smallest."""

    def __init__(self, space, seed):
        super().__init__(space, seed)
        self.pool = random.Random(seed).sample(list(islice(self.programs(), 12)), 4)
        RandomSearch.told = []

    def ask(self):
        programs, self.pool = self.pool[:2], self.pool[2:]
        return programs

    def tell(self, scored):
        self.told.append(scored)


def test_a_new_strategy_chooses_the_programs_and_hears_their_scores(tmp_path):
    houdini.register_strategy("random", RandomSearch)
    result = houdini.run(task_on(trial(), search={"strategy": "random"}), tmp_path).result
    assert (result.search.enumerated, result.search.trained) == (12, 4)
    assert [len(scored) for scored in RandomSearch.told] == [2, 4]
    for scored in RandomSearch.told[-1]:
        assert scored.loss > 0 < scored.fid
        assert scored.size == len(list(scored.program))


class Quadratic(torch.nn.Module):
    """A dense layer on its input and on that input's squares."""

    def __init__(self, context):
        super().__init__()
        scores, self.finish = head(context)
        self.layer = Dense(context, 2 * context.layout.width(context.argument), scores, gain=0.1)

    def forward(self, x):
        return self.finish(self.layer(torch.cat([x, x.square()], dim=-1)))


def test_a_new_primitive_is_searched_built_trained_and_stored(tmp_path, monkeypatch):
    record = Primitive("quadratic", "Variables -> Real", Quadratic, role=Role.DENSE)
    monkeypatch.setitem(PRIMITIVES, "quadratic", record)
    table = trial().assign(y=lambda t: t.noise**2)
    search = {"primitives": ["linear", "quadratic"], "max_size": 2}
    settings = {"search": search, "training": {"steps": 300}}
    run = houdini.run(task_on(table, inputs={"noise": "Real"}, **settings), tmp_path)
    assert run.program().program == "quadratic(columns)"
    assert np.abs(houdini.load_run(tmp_path).predict(table).prediction - table.y).mean() < 0.1


class KruskalTest(InvarianceTest):
    """Kruskal and Wallis' test, on the residuals of a linear fit."""

    assumptions = ("The outcome is linear in its causes.",)

    def residuals(self, subset):
        study = self.study
        x = np.column_stack([np.ones(len(study)), *(study.variables[i].values for i in subset)])
        return study.outcome.values - x @ np.linalg.lstsq(x, study.outcome.values)[0]

    def p_value(self, subset):
        residuals, codes = self.residuals(subset), self.study.environments
        return stats.kruskal(*(residuals[codes == code] for code in np.unique(codes))).pvalue

    def departures(self, subset):
        count = len(self.study.environment_names)
        return residual_departures(self.residuals(subset), self.study.environments, count)


def test_a_new_invariance_test_gives_the_verdict(monkeypatch):
    monkeypatch.setitem(METHODS, "kruskal", Method(KruskalTest, is_classical=True))
    table, options = chain(), {"inputs": ["moved", "unmoved"], "method": "kruskal"}
    found = houdini.find_causes(table, "y", "site", **options)
    assert (found.method, found.certified) == ("kruskal", ["moved"])
    assert KruskalTest.assumptions[0] in found.assumptions
    shifted = table.assign(y=table.y + 5 * (table.site == "c"))
    nearest = houdini.find_causes(shifted, "y", "site", **options).nearest
    assert nearest.breaking[0].environment == "c"


class Backwards(SerialExecutor):
    """Runs the jobs of each round in the opposite order."""

    def map(self, jobs):
        Backwards.most_jobs = max(len(jobs), getattr(Backwards, "most_jobs", 0))
        for index, result in super().map(jobs[::-1]):
            yield len(jobs) - 1 - index, result


def test_another_executor_changes_no_result(trial_run, tmp_path, monkeypatch):
    usual = trial_run.result
    monkeypatch.setitem(EXECUTORS, "serial", Backwards)
    reversed_ = houdini.run(trial_run.folder / "task.toml", tmp_path).result
    assert Backwards.most_jobs > 1
    assert (reversed_.programs, reversed_.search) == (usual.programs, usual.search)


class RandomFeatures(EncoderSource):
    """An untrained CNN, for an image without labels."""

    def applies(self, image):
        return not self.model.task.images[image].visible

    def fit(self, image, data):
        encoder = new_image_encoder(self.model, image, self.model.backbone)
        encoder.standardise(self.features(encoder, image)[data.split.train])
        RandomFeatures.weights = encoder.state_dict()
        return FittedEncoder(encoder, self.features(encoder, image))


def test_a_new_encoder_source_feeds_the_search_and_the_stored_run(tmp_path, monkeypatch):
    sources = {"random": RandomFeatures, **pretraining.ENCODER_SOURCES}
    monkeypatch.setattr(pretraining, "ENCODER_SOURCES", sources)
    images = shapes.singles(400)
    table = trial().assign(scan=images.image, y=5.0 * images.is_first)
    run = houdini.run(task_on(table, inputs={"scan": shapes.IMAGE, "noise": "Real"}), tmp_path)
    stored = load_file(tmp_path / "weights/reader-1.safetensors")
    assert all(torch.equal(stored[name], tensor) for name, tensor in RandomFeatures.weights.items())
    assert np.abs(run.predict(table).prediction - table.y).mean() < 0.5
