"""Seeded tables of awkward shapes get a verdict that agrees with itself, or a clear refusal."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import houdini
from houdini.report.causes import describe_causes
from houdini.report.text import console


def column(rng, signal, site):
    rows = len(signal)
    noisy = signal * rng.choice([0, 1, 30]) + rng.normal(size=rows)
    values = [
        noisy,
        np.exp(noisy.clip(-9, 9)),
        noisy > np.quantile(noisy, rng.choice([0.5, 0.97])),
        np.array(list("abcde"))[np.digitize(noisy, np.quantile(noisy, [0.02, 0.3, 0.6, 0.99]))],
        noisy.round(),
        site * 1.5,
        signal,
    ][rng.integers(7)]
    is_missing = [False, False, rng.random(rows) < 0.3, rng.random(rows) < 0.9, site == 0]
    return pd.Series(values).mask(is_missing[rng.integers(5)] | np.zeros(rows, bool))


def study(seed):
    rng = np.random.default_rng(seed)
    rows, sites = rng.choice([12, 30, 150, 400]), rng.choice([1, 2, 5, 11])
    site, signal = rng.integers(sites, size=rows), rng.normal(size=rows)
    table = pd.DataFrame({f"x{i}": column(rng, signal, site) for i in range(rng.choice([1, 2, 5]))})
    y, options = signal + rng.choice([0, 1]) * rng.normal(size=rows), {}
    match rng.integers(6):
        case 1:
            y = y > np.quantile(y, rng.choice([0.5, 0.9]))
        case 2:
            y = pd.Categorical(np.digitize(y, [-1, 0, 1.5]), ordered=rng.random() < 0.5)
        case 3:
            y, table["event"] = np.exp(y).round(1), rng.random(rows) < rng.choice([0.15, 0.8, 1])
            options["event"] = "event"
        case 4:
            y, table["years"], options["exposure"] = (
                rng.poisson(np.exp(y)),
                1 + rng.random(rows),
                "years",
            )
    if rng.random() < 0.3:
        table["ward"], options["group"] = np.arange(rows) % rng.choice([2, 6, 40]), "ward"
    if rng.random() < 0.3:
        table["arm"], options["randomised"] = rng.integers(rng.choice([2, 3]), size=rows), ["arm"]
    return table.assign(y=y, site=site), options


@pytest.mark.parametrize("seed", range(40))
def test_a_verdict_agrees_with_itself(seed):
    table, options = study(seed)
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            found = houdini.find_causes(table, "y", "site", **options)
    except houdini.HoudiniError as error:
        assert "the DataFrame" in str(error)
        return
    json.dumps(found.model_dump(), allow_nan=False)
    assert {*found.certified} <= {*found.plausible} - {*found.likely_effects}
    assert found.certified == [name for name, p in found.p_values.items() if p <= found.alpha]
    for chances in found.probabilities.values():
        assert chances.cause + chances.confounded + chances.effect <= 1 + 1e-9
    for effect in found.effects:
        assert effect.step_interval[0] <= effect.step_estimate <= effect.step_interval[1]
        assert {*effect.adjusted_for}.isdisjoint(found.likely_effects)
    with (output := console()).capture() as printed:
        output.print(*describe_causes(found))
    assert "nan" not in printed.get().split()
