import json
import os

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import houdini
from causes import active_icp, linear_icp
from helpers import chain, command, process, write_task
from houdini.causal.invariance.residual import residual_p_value
from simulations import problems

METHODS = ["auto", "linear", "nonlinear"]
INPUTS = "\n".join(f'{name} = "Real"' for name in ("moved", "unmoved", "effect", "noise"))


def causes(table, **options):
    return houdini.find_causes(table, "y", "site", **options)


@pytest.mark.parametrize("method", METHODS)
def test_a_moved_cause_is_certified_and_an_unmoved_one_is_plausible(method):
    found = causes(chain(), method=method)
    assert (found.status, found.basis) == ("identified", "joint_model")
    assert (found.certified, found.plausible) == (["moved"], ["moved", "unmoved"])
    assert found.p_values["moved"] < 1e-6
    assert found.p_values["effect"] > 0.05
    assert found.sets_tested == (8 if method == "auto" else 16)  # which sets the effect aside
    assert found.passing_sets[0].variables == ["moved"]


@pytest.mark.parametrize("family", ["nonlinear", "curved-binary", "curved-survival", "wide"])
@pytest.mark.verify
def test_other_mechanisms_outcomes_and_widths(family, tmp_path):
    exact = certified = false = 0
    for problem in (problems.make(family, seed) for seed in range(1000, 1006)):
        found = houdini.find_causes(problem.write(tmp_path))
        exact += set(found.plausible) == problem.parents
        certified += set() < set(found.certified) <= problem.parents
        false += not set(found.certified) <= problem.parents
    assert false == 0
    assert exact >= 4
    assert certified >= 3
    assert any("Screening" in text for text in found.assumptions) == (family == "wide")


@pytest.mark.parametrize("ordered", [False, True])
def test_an_outcome_with_several_classes(ordered):
    table = chain(3000).drop(columns="effect")
    table["y"] = pd.qcut(table.y, 5, labels=list("vwxyz")).astype(
        pd.CategoricalDtype(list("vwxyz"), ordered)
    )
    assert causes(table).certified == ["moved"]


def test_a_categorical_input_is_one_variable():
    table = chain()
    table["moved"] = pd.cut(table.moved, [-9, -0.5, 0.5, 1.5, 9], labels=list("pqrs")).astype(str)
    table["y"] = table.moved.map({"p": 0, "q": -2, "r": 1, "s": 3}) + table.pop("noise")
    table["effect"] = table.y + chain(seed=2).noise + (table.site == "c")
    found = houdini.linear_icp(table, "y", "site", inputs=["moved", "unmoved"])
    assert causes(table, precede="moved").certified == found.certified == ["moved"]
    low, high = found.intervals["moved=s"]
    assert 2.5 < low < 3 < high < 3.5


@pytest.mark.verify
def test_more_causes_than_screening_keeps_are_still_found():
    rng = np.random.default_rng(0)
    site = np.arange(2400) % 20
    x = rng.normal(size=(2400, 30)) + rng.normal(size=(20, 30))[site]
    table = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(site=site, y=x[:, :14].sum(axis=1) + rng.normal(size=2400))
    )
    found = causes(table)
    assert found.plausible == [f"x{place}" for place in range(14)]
    assert found.certified == found.screened  # the four weakest are in every set


def test_a_noise_free_outcome_passes_within_the_tolerance():
    table = (
        chain().assign(y=lambda t: np.exp(t.moved / 2) * t.unmoved + t.moved).drop(columns="effect")
    )
    assert "moved" in causes(table).certified


def test_a_close_copy_of_the_outcome_is_not_taken_for_its_cause():
    found = causes(chain().assign(effect=lambda t: t.y + 0.01 * t.noise))
    assert (found.status, found.plausible) == ("undetermined", ["moved", "unmoved"])


@pytest.mark.parametrize("method", METHODS)
def test_an_environment_that_acts_on_the_outcome_is_named(method):
    table = chain().drop(columns="effect").assign(site=lambda t: t.site + (t.index % 2).astype(str))
    table.loc[table.site == "c1", "y"] += 1
    found = causes(table, method=method)
    assert (found.status, found.certified) == ("no_invariant_set", [])
    assert (found.basis, found.plausible) == ("joint_model", ["moved", "unmoved"])
    assert [miss.environment for miss in found.nearest.breaking] == ["c1"]
    assert found.nearest.breaking[0].shift == pytest.approx(1 / table.y.std(), rel=0.2)
    assert found.nearest.passes_without_them


def test_alike_environments_certify_nothing_but_still_show_an_effect():
    found = causes(chain(shift=0))
    assert (found.status, found.certified, found.likely_effects) == ("undetermined", [], ["effect"])
    assert set(found.plausible) == {"moved", "unmoved"}
    assert found.next_experiment.variables


def test_a_variable_declared_to_precede_the_outcome_is_never_its_effect():
    found = causes(chain(), precede=["effect"])
    assert (found.probabilities["effect"].effect, found.standing("effect")) == (0, "plausible")


@pytest.mark.parametrize("method", METHODS)
class TestAwkwardData:
    def test_a_constant_column(self, method):
        found = causes(chain().assign(fixed=3.0), method=method)
        assert (found.certified, found.p_values["fixed"]) == (["moved"], 1)
        assert "one value throughout: fixed" in found.notes[0]

    def test_a_duplicated_cause(self, method):
        found = causes(chain().assign(twin=lambda t: 2 * t.moved + 1), method=method)
        assert (found.status, found.certified) == ("undetermined", [])
        assert "duplicated or collinear: moved, twin" in found.notes[0]

    def test_collinear_bystanders(self, method):
        found = causes(chain().assign(total=lambda t: t.noise + t.unmoved), method=method)
        assert found.certified == ["moved"]
        assert "collinear: unmoved, noise, total" in found.notes[0]

    def test_a_one_row_environment(self, method):
        table = chain()
        table.loc[0, "site"] = "lonely"
        found = causes(table, method=method)
        assert found.certified == ["moved"]
        assert "lonely" in found.notes[0]

    def test_a_single_environment(self, method, tmp_path):
        task = write_task(tmp_path, chain(300).assign(site="only"), inputs=INPUTS)
        found = houdini.find_causes(task, method=method)
        assert (found.status, found.certified, found.sets_tested) == ("undetermined", [], 0)
        assert "only one environment" in found.notes[0]

    def test_more_inputs_than_rows(self, method, tmp_path):
        rng = np.random.default_rng(0)
        table = pd.DataFrame(rng.normal(size=(9, 11))).add_prefix("x")
        table = table.assign(site=list("abc") * 3, y=table.x0 + 9 * (np.arange(9) % 3))
        assert causes(table, method=method).certified == []


def test_missing_values_that_follow_the_outcome_are_pointed_out():
    table = chain()
    table.loc[table.y > table.y.quantile(0.8), "moved"] = np.nan
    assert any(
        "whether 'moved' is recorded goes with the outcome" in n for n in causes(table).notes
    )


def test_stratified_environments_certify_nothing(tmp_path):
    found = houdini.find_causes(write_task(tmp_path, chain(), 'controls = ["moved"]', INPUTS))
    assert (found.status, found.certified) == ("undetermined", [])
    assert "stratifying" in found.notes[0]


@pytest.mark.parametrize("seed", range(2, 5))
def test_linear_icp_matches_causalicp(seed):
    table = linear_icp.make(6, 60, seed).iloc[seed * 5 :]
    ours, theirs = houdini.linear_icp(table, "y", "site"), linear_icp.reference(table)
    assert list(ours.p_values.values()) == pytest.approx(
        [theirs.pvalues[j] for j in range(6)], abs=1e-9
    )
    passing = {frozenset(int(name[1:]) for name in s.variables) for s in ours.passing_sets}
    assert set() != passing == set(map(frozenset, theirs.accepted_sets))
    np.testing.assert_allclose(
        np.array([*ours.intervals.values()]).T, theirs.conf_intervals[:, :-1], atol=1e-9
    )


def test_linear_icp_gives_the_same_in_several_batches(monkeypatch):
    table = linear_icp.make(8, 100, 0)
    whole = houdini.linear_icp(table, "y", "site")
    monkeypatch.setattr("houdini.causal.invariance.linear._BATCH", 4)
    assert houdini.linear_icp(table, "y", "site").p_values == pytest.approx(whole.p_values)


@pytest.mark.parametrize(("shift", "stretch"), [(0.4, 1), (0, 1.4)])
def test_the_residual_test_matches_scipys_wilcoxon_and_levene(shift, stretch):
    codes = np.repeat([0, 1, 2], [80, 120, 60])
    residuals = np.random.default_rng(0).normal(size=260)
    residuals = np.where(codes == 1, stretch * residuals + shift, residuals).round(1)
    pairs = [(residuals[codes == code], residuals[codes != code]) for code in range(3)]
    location = 3 * min(stats.mannwhitneyu(*pair, use_continuity=False).pvalue for pair in pairs)
    scale = stats.levene(*(inside for inside, _ in pairs)).pvalue
    assert residual_p_value(residuals, codes) == pytest.approx(2 * min(location, scale))


@pytest.mark.verify
def test_active_icp_needs_fewer_experiments_than_chance():
    needed = {
        name: sum(
            active_icp.experiments_needed(seed, active_icp.POLICIES[name], 6) for seed in range(6)
        )
        for name in ("random", "all three")
    }
    assert needed["all three"] < needed["random"]


def test_each_policy_rules_out_what_it_should(tmp_path):
    table = chain(seed=5).assign(
        site=lambda t: t.site.map({"a": "none", "b": "on moved", "c": "on effect"})
    )
    rest = '[causes]\nmethod = "active"\n'
    rest += 'interventions = { "on moved" = "moved", "on effect" = "effect" }'
    advice = houdini.find_causes(
        write_task(tmp_path, table, inputs=INPUTS, rest=rest)
    ).next_experiment
    assert advice.ruled_out == {"empty-set": ["effect"], "ratio": ["effect"], "markov": ["noise"]}
    assert advice.variables == ["unmoved"]


def test_the_top_program_reads_the_causes_and_the_most_accurate_is_marked(tmp_path):
    rest = "[search]\nprograms = 12\nkeep = 6\n[training]\nsteps = 180"
    result = houdini.run(
        write_task(tmp_path, chain(), inputs=INPUTS, rest=rest), tmp_path / "run"
    ).result
    best, accurate = result.programs[0], min(result.programs, key=lambda p: p.loss.validation)
    assert (best.reads, best.invariant) == (["moved", "unmoved"], True)
    assert "effect" in accurate.reads
    assert accurate.invariant is False
    assert result.causes.p_values == houdini.find_causes(tmp_path / "task.toml").p_values


def test_the_command_explains_itself_and_needs_no_torch(tmp_path):
    task = write_task(tmp_path, chain(), inputs=INPUTS)
    done = process("causes", task, "--json", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout)["certified"] == ["moved"]
    assert "torch" not in done.stderr
    text = " ".join(command("causes", task, "--method", "linear", "--alpha", 0.01).stdout.split())
    for words in ("Certified causes: moved.", "at most 1% of studies", "99% interval", "assumes"):
        assert words in text
    assert command("causes", task, "--alpha", 2).returncode == 2


def test_a_published_method_refuses_an_outcome_that_it_cannot_take():
    with pytest.raises(houdini.HoudiniError, match="needs a Real outcome, and 'y' is Bool"):
        houdini.linear_icp(chain().assign(y=lambda t: t.y > 0), "y", "site")


def test_the_light_tunnel(public_data):
    table = pd.read_csv(public_data / "light_tunnel/light_tunnel.csv")
    inputs = ["red", "green", "blue", "current", "vis_1", "ir_2", "vis_2", "ir_3"]
    assert houdini.find_causes(table, "ir_1", "experiment", inputs=inputs).certified == inputs[:3]
    assert (
        houdini.linear_icp(table, "ir_1", "experiment", inputs=inputs).status == "no_invariant_set"
    )


def with_close_effect(table, rng):
    return table.assign(effect=table.y + 0.1 * rng.normal(size=len(table)))


def test_a_cause_that_is_fixed_within_environments_lets_no_effect_be_certified():
    rng, site = np.random.default_rng(0), np.arange(2400) % 8
    table = (
        pd.DataFrame(rng.normal(size=(2400, 12))).add_prefix("x").assign(site=site, dose=site / 3)
    )
    found = causes(with_close_effect(table.assign(y=table.dose + rng.normal(size=2400)), rng))
    assert "constant within each environment: dose" in found.notes[0]
    assert "effect" not in found.certified


@pytest.mark.parametrize("mechanism", ["interacting categories", "a fast wave"])
@pytest.mark.verify
def test_a_mechanism_beyond_the_usual_fit_gets_a_finer_one(mechanism):
    false = 0
    for seed in range(10):
        rng, site = np.random.default_rng(seed), np.arange(3000) % 3
        if mechanism == "a fast wave":
            x = rng.normal(np.array([0, 0.5, 1])[site], np.array([1, 0.1, 1.5])[site])
            table = pd.DataFrame({"x": x, "y": 2 * np.sin(4 * x)})
        else:
            a, b = ((rng.integers(5, size=3000) + step * site) % 8 for step in (1, 3))
            table = (
                pd.DataFrame({"a": a, "b": b})
                .astype(str)
                .assign(y=2 * rng.normal(size=(8, 8))[a, b])
            )
        table = table.assign(site=site, y=table.y + rng.normal(size=3000))
        false += "effect" in causes(with_close_effect(table, rng)).certified
    assert false <= 2


JUNK = {
    "few rows": lambda t: t.noise.where(t.index < 30),
    "one site": lambda t: t.noise.where(t.site == "a"),
    "ward": lambda t: "ward " + (t.index % 300).astype(str),
    "site size": lambda t: t.site.map({"a": 120, "b": 800, "c": 450}),
}


@pytest.mark.parametrize("kind", JUNK)
def test_a_column_that_blinds_the_test_is_named_and_never_certified(kind):
    table = chain(900).assign(junk=JUNK[kind])
    sound = causes(table)
    assert sound.plausible == ["moved", "unmoved"]
    assert any("junk" in note and ("rop" in note or "Not tested" in note) for note in sound.notes)
    broken = causes(table.assign(y=table.y + (table.site == "c") * 0.7).drop(columns="effect"))
    assert broken.certified == []


def test_a_frame_is_never_mistyped_silently():
    table = chain(300)
    with pytest.raises(houdini.HoudiniError, match=r"'id': it has 300 levels.*identifier"):
        causes(table.assign(id="p" + table.index.astype(str)))
    as_text = table.assign(moved=table.moved.astype(str))
    assert causes(as_text).p_values == causes(table).p_values
    as_text.loc[4, "moved"] = "<0.5"
    with pytest.raises(houdini.HoudiniError, match=r"position 4, column 'moved'.*'<0\.5'"):
        causes(as_text)
    assert houdini.find_causes(table.set_axis(range(6), axis=1), 5, 0).certified == ["1"]


def test_causes_whose_shifts_cancel_are_plausible_and_an_effect_is_not():
    rng, site = np.random.default_rng(0), np.arange(3000) % 3
    moved, up, down = rng.normal(size=(3, 3000)) + np.array([site == 1, site == 2, site == 2])
    y = moved + up - down + 0.3 * rng.normal(size=3000)
    effect = y + rng.normal(size=3000) + (site == 1)
    columns = {"moved": moved, "up": up, "down": down, "effect": effect, "y": y, "site": site}
    found = houdini.find_causes(pd.DataFrame(columns), "y", "site")
    assert found.passing_sets[0].variables == ["moved"]
    assert found.plausible == ["moved", "up", "down"]


def test_a_weak_cause_is_plausible_and_an_effect_as_weak_is_in_doubt():
    rng, site = np.random.default_rng(0), np.arange(3000) % 3
    moved, weak, noise = rng.normal(size=(3, 3000))
    moved += site == 1
    weak += 0.5 * (site == 2)
    # Residuals that are centred in each site leave the p-values nothing to owe to luck.
    noise, other = (
        e - pd.Series(e).groupby(site).transform("mean") for e in (noise, rng.normal(size=3000))
    )
    y = moved + 0.12 * weak + noise
    effect = 0.12 * y + other - 0.5 * (site == 2)
    columns = {"moved": moved, "weak": weak, "effect": effect, "y": y, "site": site}
    found = houdini.find_causes(pd.DataFrame(columns), "y", "site")
    assert found.certified == ["moved"]
    assert "weak" in found.plausible
    assert "effect" in found.unordered
    assert found.probabilities["effect"].cause < found.probabilities["weak"].cause
