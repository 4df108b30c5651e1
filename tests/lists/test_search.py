"""Summaries are enumerated, chosen and tested."""

import numpy as np
import pandas as pd
import pytest

import houdini


def cohort(summary, seed=0, rows=900, noise=1.0):
    """A summary causes y and a marker. The sites shift the lists and age."""
    rng = np.random.default_rng(seed)
    site = np.arange(rows) % 3
    lists = [rng.normal(s + rng.normal(), 1, rng.integers(3, 9)).round(2) for s in site]
    cause = np.array([summary(xs) for xs in lists], float)
    cause, age = cause / cause.std(), rng.normal(site == 1)
    columns = {"marker": rng.normal(cause, 0.3), "y": rng.normal(cause + age, noise)}
    return pd.DataFrame({"xs": lists, "age": age, "site": site, **columns})


@pytest.mark.parametrize(
    ("summary", "name"),
    [
        (np.max, "max(xs)"),
        (lambda xs: (xs > 1).sum(), "count(filter(item > "),
        (lambda xs: xs[1], ""),
    ],
)
def test_an_effect_of_a_list_is_not_certified_in_its_place(summary, name):
    causes = houdini.find_causes(cohort(summary), "y", "site")
    assert "marker" not in causes.certified
    assert any(each.startswith(name) for each in causes.plausible)


def test_a_threshold_on_items_is_rounded_to_where_the_data_put_it():
    causes = houdini.find_causes(cohort(lambda xs: (xs > 1).sum(), 4), "y", "site")
    (name,) = [name for name in causes.summaries if name.startswith("count(filter")]
    assert float(name.split(">")[1].split(",")[0]) == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize(
    "summary", [lambda xs: xs[-1] - xs[0], lambda xs: (np.diff(xs) > 0).sum(), lambda xs: xs @ xs]
)
def test_a_short_program_is_on_top_and_holds_on_longer_lists(tmp_path, summary):
    table = cohort(summary, noise=0.05, rows=500)
    inputs, search = {"xs": "List[Real]", "age": "Real"}, {"programs": 8}
    task = houdini.make_task(table, inputs, {"y": "Real"}, search=search, training={"steps": 90})
    run, rng = houdini.run(task, tmp_path), np.random.default_rng(1)
    new = pd.DataFrame({"xs": list(rng.normal(1, 1.5, (50, 20))), "age": 0.0})
    truth = np.array([summary(xs) for xs in new["xs"]]) / np.std(
        [summary(xs) for xs in table["xs"]]
    )
    assert run.program().formula
    assert run.predict(new).prediction.to_numpy() == pytest.approx(truth, rel=0.03, abs=0.05)
