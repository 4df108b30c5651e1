"""The rule of the verdict, on tables of evidence that are written by hand."""

import numpy as np
import pytest

from houdini.causal import rules
from houdini.causal.rules import Chances, Evidence, decide

A, B, C = range(3)
CAUSE, EFFECT, IDLE = Chances(0.99, 0.01, 0), Chances(0, 0, 1), Chances(0, 0, 0)
FAILS = 0.8


def table(shifts, chances=(CAUSE, IDLE, IDLE), likeliest=(A,), untestable=(), **more):
    """`shifts` has the least shift of the sets that need less than FAILS, each named as "ab"."""
    names = ["", "a", "b", "ab", "c", "ac", "bc", "abc"]
    least = np.array([shifts.get(name, FAILS) for name in names])
    return Evidence(
        np.array([[letter in name for letter in "abc"] for name in names]),
        least,
        1.2 * least,
        np.array([name not in untestable for name in names]),
        dict(enumerate(chances)),
        frozenset(likeliest),
        **more,
    )


def test_a_cause_in_every_passing_set_is_certified():
    decision = decide(table({"a": 0, "ab": 0, "ac": 0}))
    assert (decision.certified, decision.plausible) == ({A}, {A})
    assert decision.tolerance == rules.LEAST_TOLERANCE


def test_one_passing_set_without_it_is_enough_to_stop_that():
    decision = decide(table({"a": 0, "b": 0}))
    assert (decision.certified, decision.plausible) == (set(), {A})


@pytest.mark.parametrize("chances", [Chances(0.9, 0.1, 0), Chances(0.9, 0, 0.1)])
def test_the_joint_model_vetoes_a_certificate_but_not_a_published_methods(chances):
    evidence = table({"a": 0}, (chances, IDLE, IDLE))
    assert (decide(evidence).in_every_set, decide(evidence).certified) == ({A}, set())
    assert decide(evidence, is_published=True).certified == {A}


def test_the_tolerance_has_a_margin_over_the_likeliest_causes_shift():
    assert decide(table({"a": 0.1, "": 0.17})).certified == {A}
    assert decide(table({"a": 0.1, "": 0.15})).certified == set()
    assert decide(table({"a": 0.1, "": 0.15}), tolerance=0.12).certified == {A}


def test_the_likeliest_causes_pass_unless_a_part_needs_no_tolerance():
    chances = CAUSE, CAUSE, IDLE
    assert decide(table({"a": 0.05, "ab": 0.25}, chances, (A, B))).tolerance == pytest.approx(0.26)
    assert decide(table({"a": 0, "ab": 0.25}, chances, (A, B))).tolerance == pytest.approx(0.01)


def test_a_large_shift_leaves_no_set_passing():
    assert not decide(table({"a": 0.31})).passing.any()


def test_an_effect_that_takes_up_the_shift_neither_passes_nor_sets_the_tolerance():
    decision = decide(table({"a": 0.1, "c": 0, "ac": 0}, (CAUSE, IDLE, EFFECT)))
    assert (decision.certified, decision.effects) == ({A}, {C})
    assert decision.tolerance == pytest.approx(0.16)


def test_an_untestable_set_stops_certificates_and_gives_none():
    assert decide(table({"a": 0, "b": 0}, untestable=["b"])).certified == set()
    assert decide(table({"a": 0}, untestable=["a"])).certified == set()


def test_a_barred_variable_is_not_certified():
    assert decide(table({"a": 0}, barred=frozenset([A]))).certified == set()


def test_a_predictor_that_brings_a_shift_is_unstable_and_one_that_does_not_is_stable():
    evidence = table({"a": 0, "ab": 0}, (CAUSE, EFFECT, EFFECT), predictors=frozenset([A, B, C]))
    assert (decide(evidence).unstable, decide(evidence).stable) == ({C}, {A, B})


def test_the_time_order_is_asked_for_only_where_it_is_open():
    chances = CAUSE, Chances(0.6, 0.1, 0.3), EFFECT
    assert decide(table({"a": 0}, chances, (A, B))).unordered == {B}


def test_there_are_at_most_twelve_thresholds():
    values = [np.size(value) for name, value in vars(rules).items() if name.isupper()]
    assert 0 < sum(values) <= 12
