import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels.duration.hazard_regression import PHReg

import houdini
from causes.simulated_effects import simulate, small_run
from helpers import command, trial
from houdini import HoudiniError

QUICK = {"steps": 30, "seeds": 2, "image_steps": 3}


@pytest.fixture(scope="module")
def numbers(trial_run):
    return trial_run


@pytest.fixture(scope="module")
def survival(tmp_path_factory):
    table = simulate("survival", np.random.default_rng(0), 1500)[0]
    return table, small_run(table, "survival", tmp_path_factory.mktemp("survival"), steps=300)


def test_new_rows_get_an_account_of_what_training_never_saw(numbers):
    new = pd.DataFrame({"arm": ["a", "z", "b"], "dose": [60, 60, 500]})
    assert numbers.predict(new).attrs["notes"] == [
        "'dose' has 1 value outside the training range, {:g} to {:g}, where a prediction is an "
        "extrapolation: position 2.".format(
            *trial().dose[training_rows(numbers)].agg(["min", "max"])
        ),
        "'arm' counts as empty in 1 row with a level that training never saw (z): position 1.",
    ]
    with pytest.raises(HoudiniError, match="Only a Survival outcome"):
        numbers.predict(new, times=[1])


def training_rows(run):
    return pd.read_csv(run.folder / "split.csv").split == "train"


def test_survival_at_a_time_matches_a_reference(survival):
    table, run = survival
    found, train = run.predict(table, times=[0, 0.8]), training_rows(run)
    model = PHReg(table.y[train], found.risk[train], status=table.event[train])
    baseline = model.baseline_cumulative_hazard_function(np.ones(1))[0](0.8)
    assert found["survival_0.8"].to_numpy() == pytest.approx(
        np.exp(-baseline * np.exp(found.risk)), abs=0.005
    )
    assert (found.survival_0 == 1).all()
    with pytest.raises(HoudiniError, match="tell nothing of other times"):
        run.predict(table, times=[1e6])


def test_whatif_finds_the_effect_and_each_rows_counterfactual(numbers, tmp_path):
    table, out = numbers.folder / "data.csv", tmp_path / "rows.csv"
    options = ["--set", "ARM=b", "--versus", "arm=a", "--json", "-o", out]
    found = json.loads(command("whatif", numbers.folder, table, *options).stdout)
    (own,) = found["contrasts"]
    assert own["low"] < 4 < own["high"] < own["low"] + 0.4
    assert (own["conclusion"], found["held_fixed"]) == ("higher", ["dose", "site"])
    assert found["warnings"][0].startswith("Not a certified cause: arm.")
    rows, truth = pd.read_csv(out), trial().y + 4 * (trial().arm != "b")
    assert np.abs(rows.counterfactual - truth).mean() < 0.15
    assert (
        rows.counterfactual[trial().arm == "b"].tolist() == trial().y[trial().arm == "b"].tolist()
    )


def test_whatif_on_a_number_and_on_what_has_no_effect(numbers):
    dose = numbers.whatif(trial(), {"dose": 70}, {"dose": 50})
    assert (dose.contrasts[0].effect, dose.warnings) == (pytest.approx(4, abs=0.25), [])
    assert numbers.whatif(trial(), {"smoker": "yes"}).to_frame().conclusion.item() == "inconclusive"
    assert "outside the table's range" in numbers.whatif(trial(), {"dose": 500}).warnings[0]
    few = trial().assign(
        dose=lambda t: 20 * (t.dose // 20).clip(2, 3), y=lambda t: t.dose / 5 + t.noise
    )
    between = numbers.whatif(few, {"dose": 50}, {"dose": 40})
    assert between.contrasts[0].effect == pytest.approx(2, abs=0.25)
    for setting, words in [
        ({"dos": 1}, "Did you mean 'dose'"),
        ({"arm": "d"}, "The choices are: a, b, c"),
        ({"dose": "much"}, "Give a number"),
    ]:
        with pytest.raises(HoudiniError, match=words):
            numbers.whatif(trial(), setting)


def test_whatif_resamples_whole_groups(tmp_path):
    table = trial(150).assign(patient=range(150))
    task = houdini.init_task(table, "y", "site", group="patient")
    run = houdini.run(task.with_settings(search={"programs": 1}, training=QUICK), tmp_path)
    once, often = (run.whatif(pd.concat([table] * n), {"arm": "b"}).contrasts[0] for n in (1, 6))
    assert often.high - often.low == pytest.approx(once.high - once.low, rel=0.15)


@pytest.mark.parametrize("kind", ["binary", "classes", "survival"])
@pytest.mark.verify
def test_whatif_covers_the_truth_for_other_outcomes(tmp_path, kind):
    table, truth = simulate(kind, np.random.default_rng(1), 1200)
    time = 1.0 if kind == "survival" else None
    found = small_run(table, kind, tmp_path).whatif(
        table, {"treated": 1}, {"treated": 0}, time=time
    )
    last = found.contrasts[-1]
    assert last.low < truth < last.high < last.low + 0.15
    assert "counterfactual" not in found.rows


@pytest.mark.verify
def test_on_the_colon_trial_one_arm_helps_and_the_other_is_inconclusive(tmp_path, public_data):
    table = public_data / "colon/colon_dfs.csv"
    task = houdini.init_task(table, "dfs_days").with_settings(search={"programs": 1})
    run = houdini.run(task, tmp_path)
    both, alone = (run.whatif(table, {"rx": arm}, {"rx": "Obs"}) for arm in ("Lev+5FU", "Lev"))
    assert both.contrasts[0].low > 0
    assert alone.contrasts[0].conclusion == "inconclusive"


ELSEWHERE = """
import json, sys, torch
found = []
for model, inputs in zip(sys.argv[1::2], sys.argv[2::2]):
    about = {"houdini.json": ""}
    module = torch.export.load(model, extra_files=about).module()
    given = torch.load(inputs)
    found.append([module(given).tolist(), module({n: v[:1] for n, v in given.items()}).tolist()])
    assert json.loads(about["houdini.json"])["inputs"]
assert "houdini" not in sys.modules
print(json.dumps(found))
"""


@pytest.mark.verify
def test_the_exported_file_predicts_alike_without_houdini(tmp_path):
    rng, table = np.random.default_rng(0), trial(40)
    pixels, items = rng.integers(256, size=(40, 1, 8, 8), dtype=np.uint8), rng.normal(size=(40, 4))
    lengths = rng.integers(2, 5, 40)
    mask, graphs = np.arange(4) < lengths[:, None], [nx.path_graph(n) for n in lengths]
    neighbours = np.full((40, 4, 2), -1)
    for row, graph in enumerate(graphs):
        nx.set_node_attributes(graph, dict(enumerate(items[row])), "graph")
        for node in graph:
            neighbours[row, node, : graph.degree[node]] = sorted(graph[node])
    table = table.assign(scan=list(pixels), graph=graphs, noise=table.noise.mask(table.index < 9))
    table["xs"] = [own[:n] for own, n in zip(items, lengths, strict=True)]
    tensors = {"scan": pixels, "xs": items, "graph": items, "xs.mask": mask, "graph.mask": mask}
    tensors |= {"graph.neighbours": neighbours, "arm": table.arm.map("abc".index) * 1.0}
    tensors |= {"dose": table.dose, "noise": table.noise}
    columns = {"dose": {"type": "Ordinal", "cuts": [55, 65]}, "arm": "Category", "noise": "Real"}
    seen = {"type": "Image[1, 8, 8]", "visible": {"smoker": "Bool"}}
    cases = [
        (
            columns | {"scan": seen},
            {"y": "Real"},
            "spline(filter(softmax, concat(cnn(scan), columns)))",
        ),
        ({"scan": "Image[1, 8, 8]"}, {"arm": "Category"}, "cnn(scan)"),
        ({"xs": "List[Real]"}, {"y": "Real"}, "fold(add(mlp), zeros, xs)"),
        ({"graph": "Graph[Real]"}, {"y": "Real"}, "fold(add(mlp), zeros, conv(pool, graph))"),
    ]
    files, expected = [], []
    for number, (inputs, outcome, program) in enumerate(cases):
        task = houdini.make_task(
            table, inputs, outcome, search={"program": program}, training=QUICK
        )
        run = houdini.run(task, tmp_path / str(number))
        module = run.to_module()
        given = {name: torch.tensor(np.array(tensors[name])) for name in module.example()}
        expected.append(run.predict(table).select_dtypes("number").to_numpy())
        assert module(given).detach().numpy() == pytest.approx(expected[-1], abs=1e-4)
        files += [run.folder / "model.pt2", run.folder / "inputs.pt"]
        run.export(files[-2])
        torch.save(given, files[-1])
    done = subprocess.run([sys.executable, "-c", ELSEWHERE, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for (found, first), wanted in zip(json.loads(done.stdout), expected, strict=True):
        assert np.array([*found, *first]) == pytest.approx(np.r_[wanted, wanted[:1]], abs=1e-4)


def test_an_arm_without_cases_is_inconclusive(tmp_path):
    table = simulate("binary", np.random.default_rng(0), 300)[0]
    table = table.assign(treated=1 * (table.index < 15), y=1 * (table.index >= 283))
    run = small_run(table, "binary", tmp_path)
    found = run.whatif(table, {"treated": 1}, {"treated": 0})
    assert found.contrasts[0].conclusion == "inconclusive"
    assert "widened" in found.warnings[-1]
    assert set(run.predict(table).prediction) == {0}


def test_a_site_that_moves_both_the_drug_and_the_outcome_is_held_fixed(tmp_path):
    rng = np.random.default_rng(0)
    table = simulate("real", rng, 900)[0]
    table["treated"] = 1 * (rng.random(900) < 0.15 + 0.35 * table.site)
    table["y"] = 10 * table.site + rng.normal(size=900)
    found = small_run(table, "real", tmp_path).whatif(table, {"treated": 1}, {"treated": 0})
    assert "site" in found.held_fixed
    assert abs(found.contrasts[0].effect) < 0.25
