"""Measures of performance whose faults show only over many draws."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm

from houdini.outcomes.performance import auc, log_odds_slope
from houdini.runs.validation.assessment import _widened
from houdini.runs.validation.records import Metric


def test_the_calibration_slope_for_classes_is_0_for_noise_and_1_for_the_truth():
    rng, shares = np.random.default_rng(0), np.log([0.7, 0.2, 0.1])
    truth, noise = (softmax(shares + rng.normal(0, 0.4, (20_000, 3)), axis=1) for _ in range(2))
    happened = rng.multinomial(1, truth).astype(float)
    assert log_odds_slope(truth, happened) == pytest.approx(1, abs=0.06)
    assert log_odds_slope(noise, happened) == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("truth", [0.7, 0.9])
def test_an_aucs_interval_covers_with_five_events(truth):
    rng, happened, covered = np.random.default_rng(0), np.arange(100) < 5, []
    for _ in range(400):
        area = auc(rng.normal(happened * 2**0.5 * norm.ppf(truth)), happened.astype(float))
        low, high = _widened(Metric(value=area, interval=(area, area)), 5, 95).interval
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.93
