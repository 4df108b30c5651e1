"""How the evidence on causes guides the search."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import houdini
from helpers import chain, scope
from houdini.causal.records import Gradient, Gradients
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.syntax.parser import parse
from houdini.synthesis.causes.analysis import analyse
from houdini.synthesis.causes.guidance import CausalGuidance, repeat_counts
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.data.dataset import load_dataset
from houdini.tasks.drafting.frames import task_of_frame
from houdini.tasks.spec.settings import SearchSettings

NORMS = {"effect": 0.8, "moved": 0.3, "unmoved": 0.2, "noise": 0.01}


def analysis_of(table, **design):
    return analyse(
        read_cohort(task_of_frame(table, "y", "site", None, None, None).with_design(design))
    )


def guidance_for(table, structured=(), prefer=None, **design):
    norms = [pair for pair in NORMS.items() if pair[0] not in design.get("follow", ())]
    found = {n: Gradient(norm=norm, spread=0, rank=0, rank_spread=0) for n, norm in norms}
    gradients = Gradients(variables=found, epsilon=0.05, rule="")
    settings = SearchSettings(prefer=prefer)
    return CausalGuidance(analysis_of(table, **design), gradients, frozenset(structured), settings)


def tiers(guidance, *sets):
    names = scope(**dict.fromkeys([*NORMS, "xs"], "Real"))
    programs = (check(parse(" + ".join(each.split())), names, PRIMITIVES) for each in sets)
    return [guidance.eligibility(program).tier for program in programs]


def test_the_plausible_causes_are_searched_first():
    sets = guidance_for(chain()).input_sets()
    assert sets[0] == {"moved", "unmoved"}
    assert set(NORMS) in sets
    assert len(set(sets)) == len(sets) <= 5


def test_a_predictor_is_given_up_only_on_evidence():
    sets = "moved unmoved", "unmoved", "moved unmoved noise", "moved unmoved effect"
    assert tiers(guidance_for(chain()), *sets) == [0, 0, 0, 2]
    assert tiers(guidance_for(chain(), prefer="causes"), *sets) == [0, 0, 1, 2]


def test_an_input_that_cannot_be_tested_changes_no_tier():
    guidance = guidance_for(chain(), structured=["xs"])
    assert tiers(guidance, "moved unmoved xs", "effect xs") == [0, 2]


def test_an_effect_is_held_back_where_the_sites_move_no_cause():
    guidance = guidance_for(chain(shift=0))
    assert guidance.plausible == {"moved", "unmoved"}
    assert tiers(guidance, "noise", "moved unmoved", "moved effect") == [0, 0, 2]


def test_with_no_invariant_set_only_a_likely_effect_holds_a_program_back():
    table = chain(3000).assign(site=lambda t: t.site + (t.index % 2).astype(str))
    table[["y", "effect"]] = table[["y", "effect"]].add(2.0 * (table.site == "a0"), axis=0)
    guidance = guidance_for(table)
    assert guidance.analysis.status == "no_invariant_set"
    assert tiers(guidance, "moved unmoved", "noise", "moved unmoved effect") == [0, 0, 1]


def test_one_environment_holds_no_predictor_back():
    guidance = guidance_for(chain().assign(site="only"))
    assert (guidance.effects, tiers(guidance, "moved effect")) == ({"effect"}, [0])


def test_the_task_can_prefer_the_stable_predictor():
    table = chain().assign(effect=lambda t: t.y + t.noise)
    sets = "moved unmoved", "moved unmoved effect"
    assert tiers(guidance_for(table.drop(columns="noise")), *sets) == [0, 1]
    guidance = guidance_for(table.drop(columns="noise"), prefer="stable")
    assert tiers(guidance, *sets) == [0, 0]
    assert guidance.formula_sets()[:2] == [set(NORMS), {"moved", "unmoved", "noise"}]


def test_what_follows_the_outcome_is_not_searched_and_ranks_last():
    guidance = guidance_for(chain(), follow=["effect"])
    assert not any("effect" in names for names in guidance.input_sets())
    assert tiers(guidance, "moved unmoved effect", "unmoved") == [3, 0]


def test_a_final_verdict_that_differs_gets_a_note():
    guidance = guidance_for(chain())
    assert guidance.disagreement(guidance.analysis) == []
    (note,) = guidance.disagreement(analysis_of(chain().assign(unmoved=lambda t: t.noise**2)))
    assert "plausible causes were moved, unmoved" in note


@pytest.mark.parametrize(("nodes", "repeats"), [(2, 2), (5, 6), (40, 12)])
def test_repeats_follow_the_widest_training_graph(nodes, repeats):
    graphs = [nx.path_graph(nodes if row < 8 else 60) for row in range(16)]
    for graph in graphs:
        nx.set_node_attributes(graph, 1.0, "g")
    split = np.repeat(["train", "validation", "test"], [8, 4, 4])
    frame = pd.DataFrame({"g": graphs, "y": range(16), "split": split})
    task = houdini.make_task(frame, {"g": "Graph[Real]"}, {"y": "Real"}, data={"split": "split"})
    assert repeat_counts(load_dataset(task, 0)) == (repeats,)
