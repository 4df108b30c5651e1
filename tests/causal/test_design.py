"""What the table shows of the design: clusters, periods, strata and dependent rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import houdini
from helpers import chain
from simulations import designs


def causes(problem, **options):
    return houdini.find_causes(problem.frame, "y", **problem.arguments | options)


def effect_of(found, name):
    return next(effect for effect in found.effects if effect.variable == name)


@pytest.mark.parametrize("label", ["name", "number", "number in its site"])
def test_wards_that_were_randomised_count_as_if_they_were_declared(label):
    declared = designs.cluster_trial(np.random.default_rng(0), ward="group")
    shown, numbers = designs.cluster_trial(np.random.default_rng(0)), np.arange(1800) // 75
    if label != "name":
        shown.frame["ward"] = numbers if label == "number" else numbers % 4
    found = causes(shown)
    width, expected = (np.ptp(effect_of(f, "arm").interval) for f in (found, causes(declared)))
    assert width == pytest.approx(expected, rel=0.25 if "site" in label else 1e-6)
    assert found.adjustment.design == ["ward"]


@pytest.mark.parametrize("is_dated", [False, True])
def test_a_stepped_wedge_is_adjusted_for_its_time(is_dated):
    problem = designs.stepped_wedge(rng := np.random.default_rng(1))
    problem.frame["y"] += 0.2 * problem.frame.period
    problem.frame["period"] += is_dated * rng.random(1800)
    found = causes(problem)
    assert "arm" not in found.certified
    assert effect_of(found, "arm").adjusted_for == ["period", "site"]


def test_a_stratum_with_its_own_allocation_withholds_the_certificate_until_declared():
    rng = np.random.default_rng(0)
    severe = rng.random(1500) < 0.5
    arm = rng.random(1500) < np.where(severe, 0.75, 0.3)
    table = pd.DataFrame({"severe": severe, "arm": arm, "y": severe + rng.normal(size=1500)})
    found = houdini.find_causes(table, "y", randomised=["arm"])
    low, high = effect_of(found, "arm").interval
    assert (found.certified, low < 0 < 0.4 < high) == ([], True)
    assert "not balanced over 'severe'" in found.withheld["arm"]
    declared = houdini.find_causes(table, "y", randomised=["arm"], precede=["severe"])
    assert (declared.withheld, effect_of(declared, "arm").interval[1] < 0.2) == ({}, True)


def test_a_dose_that_renames_the_arm_is_no_cluster():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.random(400) < 0.5})
    table = table.assign(dose=table.arm * rng.integers(1, 9, 400), y=rng.normal(table.arm))
    assert houdini.find_causes(table, "y", randomised=["arm"]).certified == ["arm"]


def test_a_repeated_identifier_is_the_group():
    problem = designs.repeated(np.random.default_rng(0))
    assert causes(problem).effects == causes(problem, group="patient_id").effects


def test_duplicated_rows_add_no_precision():
    table = chain(300).drop(columns=["effect", "noise"])
    once, twice = (houdini.find_causes(t, "y", "site") for t in (table, pd.concat([table] * 3)))
    widths = [np.ptp(found.effects[0].interval) for found in (once, twice)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)
    assert "600 rows repeat others exactly" in twice.notes[0]


def test_rows_that_are_alike_by_chance_are_no_duplicates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((900, 3)) < 0.3, columns=list("abc"))
    assert (
        houdini.find_causes(table.assign(y=rng.random(900) < expit(3 * table.a - 2)), "y").notes[1:]
        == []
    )


def test_a_time_series_gets_wider_intervals_than_its_shuffled_rows():
    problem = designs.daily(np.random.default_rng(0))
    shuffled = problem._replace(frame=problem.frame.sample(frac=1, random_state=0))
    verdicts = (causes(each, adjust=["x2"]) for each in (problem, shuffled))
    widths = [np.ptp(effect_of(found, "x1").interval) for found in verdicts]
    assert widths[0] > 2 * widths[1]


@pytest.mark.parametrize("keys", [["y"], ["moved"], ["site", "y"], ["effect"]])
def test_a_sorted_table_is_no_time_series(keys):
    plain, ordered = (
        houdini.find_causes(t, "y", "site") for t in (chain(), chain().sort_values(keys))
    )
    assert ordered.notes == plain.notes
    assert ordered.effects[0].interval == pytest.approx(plain.effects[0].interval)


@pytest.mark.parametrize(
    ("design", "name"), [(designs.cluster_trial, "ward"), (designs.stepped_wedge, "period")]
)
def test_a_design_that_the_task_leaves_out_is_refused(design, name):
    with pytest.raises(houdini.HoudiniError, match=f"'{name}'.*not randomised row by row"):
        causes(design(np.random.default_rng(0)), inputs=["x1", "arm"])


def test_row_numbers_of_a_table_that_is_sorted_by_arm_are_no_design():
    problem = designs.unequal_costs(np.random.default_rng(0))
    frame = problem.frame.sort_values(["site", "arm"]).assign(number=range(1000))
    assert causes(problem._replace(frame=frame), inputs=["x1", "arm"]).randomised == ["arm"]
