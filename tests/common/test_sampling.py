import numpy as np
import pytest

from houdini.common.thinning import thinned
from houdini.regression.resampling import Resampler


@pytest.mark.parametrize(("count", "most"), [(0, 5), (5, 5), (6, 5), (1000, 7), (10, 0.5)])
def test_thinned_rows_are_evenly_spaced_from_the_first(count, most):
    rows = np.arange(count) + 3
    kept = thinned(rows, most)
    assert min(count, most) / 2 <= len(kept) <= max(most, 1)
    assert list(kept[:1]) == list(rows[:1])
    assert len(set(np.diff(kept))) <= 1


@pytest.mark.parametrize(("events", "expected"), [(60, 60), (400, 100), (20_000, 200)])
def test_thinning_keeps_rare_events_and_their_share(events, expected):
    has_event = np.zeros(100_000)
    has_event[np.random.default_rng(0).permutation(100_000)[:events]] = 1
    kept = thinned(np.arange(100_000), 1000, has_event)
    assert has_event[kept].sum() == expected
    assert has_event[kept].mean() == pytest.approx(has_event.mean())


def test_thinning_a_table_of_matched_sets_keeps_cases_and_controls():
    is_case = np.tile([1.0, 0, 0, 0, 0], 2000)
    assert is_case[thinned(np.arange(10_000), 2000, is_case)].mean() == 0.2


def test_resamples_keep_groups_whole():
    groups = np.random.default_rng(0).integers(12, size=100) * 7
    sizes = np.bincount(groups)[::7]
    for sample in Resampler(groups).bootstrap(20):
        copies = np.bincount(groups[sample], minlength=78)[::7] / sizes
        assert (copies % 1 == 0).all()
        assert copies.sum() == 12
    left_out = [set(groups) - set(groups[sample]) for sample in Resampler(groups).jackknife(5)]
    assert len(left_out) == 5
    assert sorted(group for block in left_out for group in block) == sorted(set(groups))
