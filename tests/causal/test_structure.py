import json
from itertools import combinations, product
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.graph.Dag import Dag
from causallearn.graph.GraphNode import GraphNode
from causallearn.utils.DAG2CPDAG import dag2cpdag
from scipy import stats
from scipy.special import expit, logsumexp
from statsmodels.multivariate.cancorr import CanCorr

import houdini
from causes.pc import reference, skeleton
from helpers import command, trial, write_task
from houdini import HoudiniError, Interaction, learn_graph
from houdini.causal.structure.discovery import TESTS
from houdini.causal.structure.interaction import Posterior
from houdini.causal.structure.knowledge import knowledge_of
from houdini.causal.structure.orientation import Orientation
from houdini.causal.structure.skeleton import Skeleton
from houdini.common.columns import Column
from houdini.report.terminal import describe_result
from houdini.report.text import console

TABLE = np.array([56, 36, 44, 64])


class Oracle:
    batch_size = cost = 1

    def __init__(self, dag):
        self.dag = dag

    def p_values(self, x, y, sets):
        return np.array(
            [1.0 * nx.is_d_separator(self.dag, x, y, set(own)) for own in sets.tolist()]
        )


def random_dag(rng, most=9):
    size = rng.integers(3, most)
    order = rng.permutation(size)  # the columns' order says nothing of the causal one
    drawn = np.triu(rng.random((size, size)) < rng.uniform(0.15, 0.6), 1)
    return nx.from_numpy_array(drawn[np.ix_(order, order)], create_using=nx.DiGraph)


def by_oracle(dag, **known):
    found = Skeleton(Oracle(dag), knowledge_of(list(dag), **known), 0.5, None)
    return found.adjacent, Orientation(found).arrows


def test_with_an_oracle_pc_returns_the_true_equivalence_class():
    directed = undirected = 0
    for seed in range(200):
        dag = random_dag(np.random.default_rng(seed))
        nodes = [GraphNode(str(node)) for node in dag]
        theirs = Dag(nodes)
        for source, target in dag.edges:
            theirs.add_directed_edge(nodes[source], nodes[target])
        marks, (adjacent, arrows) = dag2cpdag(theirs).graph, by_oracle(dag)
        assert np.array_equal(adjacent, marks != 0), seed
        assert np.array_equal(arrows, (marks == -1) & (marks.T == 1)), seed
        directed, undirected = (
            directed + arrows.sum(),
            undirected + adjacent.sum() / 2 - arrows.sum(),
        )
    assert min(directed, undirected) > 200


def colliders(dag):
    pairs = ((x, z, y) for z in dag for x, y in combinations(sorted(dag.pred[z]), 2))
    return {(x, z, y) for x, z, y in pairs if not (dag.has_edge(x, y) or dag.has_edge(y, x))}


def test_knowledge_orients_all_that_it_implies_and_no_more():
    for seed in range(120):
        rng = np.random.default_rng(seed)
        dag = random_dag(rng, 6)
        required = [edge for edge in dag.edges if rng.random() < 0.3]
        turned = product(*([e] if e in required else [e, e[::-1]] for e in dag.edges))
        fitting = [g for g in map(nx.DiGraph, turned) if nx.is_directed_acyclic_graph(g)]
        expected = set.intersection(
            *(set(g.edges) for g in fitting if colliders(g) == colliders(dag))
        )
        assert set(map(tuple, np.argwhere(by_oracle(dag, required=required)[1]))) == expected, seed


def linear_table(seed, rows=300):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.uniform(0.2, 0.9, (9, 9)) * (rng.random((9, 9)) < 0.35), 1)
    return pd.DataFrame(rng.normal(size=(rows, 9)) @ np.linalg.inv(np.eye(9) - weights)).add_prefix(
        "x"
    )


@pytest.mark.parametrize("seed", range(8))
def test_fishers_z_gives_causal_learns_skeleton_in_any_order(seed):
    table = linear_table(seed)
    ours = learn_graph(table)
    assert (ours.graph["test"], skeleton(ours)) == ("fisher-z", skeleton(reference(table)))
    assert set(learn_graph(table.sample(frac=1, axis=1, random_state=seed)).edges) == set(
        ours.edges
    )
    arrows = nx.DiGraph([(a, b) for a, b, directed in ours.edges(data="directed") if directed])
    assert nx.is_directed_acyclic_graph(arrows)


def rows_of(table, strata=1):
    cells = np.tile(np.repeat(np.arange(4), table // strata), strata)
    return pd.DataFrame(
        {"a": cells % 2, "b": cells // 2, "z": np.arange(len(cells)) * strata // len(cells)}
    )


def p_value(test, frame, given=(2,)):
    columns = [Column(name, "Real", frame[name].to_numpy(float)) for name in frame]
    return TESTS[test](columns).p_values(0, 1, np.array([given], int))[0]


def test_splitting_a_table_barely_moves_i2_and_dilutes_g2():
    tails = [Interaction(["a", "b"], "z").update(rows_of(TABLE, n)).tail_mass for n in (1, 2, 4)]
    assert tails[0] == pytest.approx(0.0023, abs=1e-4)
    assert max(tails) / min(tails) < 1.1
    assert [round(p_value("g2", rows_of(TABLE, n)), 3) for n in (1, 4)] == [0.004, 0.088]
    assert p_value("i2", rows_of(TABLE, 4)) == 2 * tails[2]


@pytest.mark.parametrize("table", [TABLE, [30, 9, 12, 14], [900, 300, 500, 210]])
def test_the_posterior_is_that_of_integrating_the_margins_out(table):
    grid = (np.arange(160) + 0.5) / 160
    strength, x, y = np.meshgrid(2 * grid - 1, grid, grid, indexing="ij", sparse=True)
    odds = ((1 + strength) / (1 - strength)) ** 2
    b = 1 + (x + y) * (odds - 1)
    both = (b - np.sqrt(b**2 - 4 * odds * (odds - 1) * x * y)) / (2 * (odds - 1))
    cells = (1 - x - y + both, x - both, y - both, both)
    density = logsumexp(sum(n * np.log(p) for n, p in zip(table, cells, strict=True)), axis=(1, 2))
    cumulative = np.cumsum(np.exp(density - logsumexp(density)))
    ours = Posterior(np.array([table]))
    assert ours.tail_mass == pytest.approx(cumulative[79], rel=0.08)
    expected = np.interp([0.025, 0.5, 0.975], cumulative, 2 * grid - 1 + 1 / 160)
    assert ours.quantiles([0.025, 0.5, 0.975]) == pytest.approx(expected, abs=0.006)


def test_three_variables_have_the_stated_s_and_rows_can_arrive_in_batches():
    counts = 400 * np.array([5, 9, 3, 4, 7, 2, 6, 8])
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(8), counts))
    frame = pd.DataFrame({"a": cells & 1, "b": np.where(cells & 2, "yes", "no"), "c": cells >= 4})
    r = (counts[[7, 1, 2, 4]].prod() / counts[[0, 3, 5, 6]].prod()) ** (1 / 4)
    found = Interaction(["a", "b", "c"])
    widths = [np.ptp(found.interval())]
    for part in (frame[:100], frame[100:]):
        widths.append(np.ptp(found.update(part).interval()))
    assert found.strength == pytest.approx((r - 1) / (r + 1), abs=1e-3)
    assert widths[0] == pytest.approx(1.9) and widths[1] > 8 * widths[2]
    with pytest.raises(HoudiniError, match="I² takes two values"):
        found.update(frame.assign(a=7))
    assert found.rows == len(frame)


@pytest.mark.parametrize(("strata", "rows"), [(1, 200), (4, 200), (40, 240)])
@pytest.mark.parametrize("test", ["i2", "exact", "mixed"])
@pytest.mark.verify
def test_under_independence_a_test_keeps_its_level(test, strata, rows):
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(400):
        z = rng.integers(strata, size=rows)
        chances = rng.uniform(0.15, 0.85, strata)[z]
        columns = [Column("", "Bool", 1.0 * (rng.random(rows) < chances)) for _ in "ab"]
        own = TESTS[test]([*columns, Column("", "Category", 1.0 * z)])
        rejected += own.p_values(0, 1, np.array([[2]]))[0] <= 0.05
    assert 4 <= rejected <= stats.binom.ppf(0.99, 400, 0.05)


def test_the_other_tests_match_references():
    rng = np.random.default_rng(0)
    for table in rng.integers(1, 30, (20, 4)):
        square = table.reshape(2, 2)
        assert p_value("exact", rows_of(table)) == pytest.approx(stats.fisher_exact(square).pvalue)
        g2 = stats.chi2_contingency(square, correction=False, lambda_="log-likelihood")
        assert p_value("g2", rows_of(table)) == pytest.approx(g2.pvalue)
    a, b, x = rng.integers(3, size=200), rng.integers(4, size=200), rng.normal(size=200)
    mixed = TESTS["mixed"](
        [Column("", "Category", 1.0 * a), Column("", "Category", 1.0 * b), Column("", "Real", x)]
    )
    nothing = np.zeros((1, 0), int)
    assert mixed.p_values(0, 2, nothing) == pytest.approx(
        stats.f_oneway(*(x[a == n] for n in range(3))).pvalue
    )
    wilks = CanCorr(np.eye(3)[a, 1:], np.eye(4)[b, 1:]).corr_test().stats_mv.loc["Wilks' lambda"]
    assert mixed.p_values(0, 1, nothing) == pytest.approx(wilks["Pr > F"], rel=0.01)


def xor_table(noise=0.1):
    rng = np.random.default_rng(0)
    a, b, other = rng.integers(2, size=(3, 2000))
    y = a ^ b ^ (rng.random(2000) < noise)
    return pd.DataFrame(
        {"a": a, "b": b, "other": other, "y": y, "sign": y ^ (rng.random(2000) < 0.2)}
    )


@pytest.mark.parametrize("noise", [0, 0.1])
def test_an_xor_cause_is_recovered(noise):
    table = xor_table(noise)
    assert skeleton(learn_graph(table, order=2, alpha=0.01)) == {frozenset(["y", "sign"])}
    found = learn_graph(table, alpha=0.01)
    assert [own["variables"] for own in found.graph["interactions"]] == [["a", "b", "y"]]
    assert not any(directed for _, _, directed in found.edges(data="directed"))
    known = learn_graph(table, alpha=0.01, tiers=[["a", "b"], ["y"], ["sign"]])
    assert set(known.edges) == {("a", "y"), ("b", "y"), ("y", "sign")}


def test_a_feedback_loop_is_unrolled_within_each_series():
    rng, series = np.random.default_rng(0), np.zeros((6, 400, 2))
    series[0] = rng.normal(size=(400, 2))
    for step in range(1, 6):
        series[step] = series[step - 1] @ [[0.3, 0.6], [-0.5, 0]] + rng.normal(size=(400, 2))
    table = pd.DataFrame(series.reshape(-1, 2), columns=["prey", "fox"])
    months = [f"2024-0{step + 1}-01" for step in range(6) for _ in range(400)]
    table = (
        table.assign(plot=np.arange(2400) % 400, month=months)
        .drop(800)
        .sample(frac=1, random_state=0)
    )
    found = learn_graph(table, lags=1, time="month", group="plot", alpha=0.01)
    assert set(found.edges) == {("prey[t-1]", "prey"), ("prey[t-1]", "fox"), ("fox[t-1]", "prey")}
    assert found.graph["rows"] == 5 * 400 - 2
    with pytest.raises(HoudiniError, match="an earlier row has the same time"):
        learn_graph(table, lags=1, time="month", exclude=["plot"])


def test_mixed_columns_with_missing_values_constants_and_copies():
    rng = np.random.default_rng(0)
    age, arm = rng.normal(size=1500), rng.choice(["a", "b", "c"], 1500)
    dose = age + (arm == "b") + rng.normal(size=1500)
    table = pd.DataFrame(
        {"age": age, "arm": arm, "dose": dose, "ill": rng.random(1500) < expit(dose)}
    )
    table = table.assign(same=1, blank=np.nan, age=table.age.mask(rng.random(1500) < 0.3))
    found = learn_graph(table, alpha=0.01)
    assert set(found.edges) == {("age", "dose"), ("arm", "dose"), ("dose", "ill")}
    notes = " ".join(found.graph["notes"])
    assert (
        "'same': it has one value" in notes
        and "'blank': it is empty" in notes
        and "missing values: age" in notes
    )
    for test in TESTS.keys() - {"fisher-z"}:
        copied = learn_graph(table.assign(twice=2 * dose), test=test, alpha=0.01)
        assert "collinear: dose, twice" in " ".join(copied.graph["notes"])
        assert frozenset(["dose", "twice"]) in skeleton(copied)
    apart = pd.DataFrame(
        {"a": np.r_[age[:750], [np.nan] * 750], "b": np.r_[[np.nan] * 750, age[750:]]}
    )
    assert (
        "too few varied rows to test, and have no edge: a – b"
        in learn_graph(apart).graph["notes"][-1]
    )
    for options, words in [
        ({"test": "fisher-z"}, "these hold levels: arm"),
        ({"required": [("ill", "age")], "tiers": [["age"], ["ill"]]}, "Take back one"),
        ({"required": [("ill", "age"), ("age", "ill")]}, "form a loop"),
        ({"tiers": [["agee"]]}, "Did you mean 'age'"),
        ({"columns": ["age", "same"]}, "two columns that vary"),
    ]:
        with pytest.raises(HoudiniError, match=words):
            learn_graph(table, **options)
    both_ways = [("age", "dose"), ("dose", "age")]
    known = learn_graph(table, alpha=0.01, forbidden=both_ways, required=[("arm", "age")])
    assert frozenset(["age", "dose"]) not in skeleton(known)
    assert known.edges["arm", "age"]["basis"] == "required"


def test_the_kidney_stones_reversal_is_flagged():
    # Charig and colleagues (1986): successes and failures by treatment and the stone's size.
    cells = product(["open", "puncture"], ["small", "large"], [1, 0])
    rows = np.repeat(list(cells), [81, 6, 192, 71, 234, 36, 55, 25], axis=0)
    (found,) = learn_graph(pd.DataFrame(rows, columns=["treatment", "size", "success"])).graph[
        "reversals"
    ]
    assert (found["variables"], found["within"]) == (("treatment", "success"), "size")
    assert found["overall"] > 0 > max(found["in_strata"])


def test_the_command_writes_every_format_from_an_untidy_table(tmp_path):
    odd, table = '<b>"$x$"\\', linear_table(1).iloc[:, :5]
    table = table.rename(columns={"x0": odd}).round(5)
    text = "A survey, 2024\n\n" + table.to_csv(sep=";", decimal=",")
    (tmp_path / "t.csv").write_text(text, encoding="utf-16")
    files = [part for end in ("json", "dot", "graphml", "svg") for part in ("-o", f"g.{end}")]
    done = command("graph", "t.csv", "--json", *files, "--growth", "growth.svg", cwd=tmp_path)
    edges, expected = json.loads(done.stdout)["edges"], learn_graph(table)
    assert {frozenset([e["source"], e["target"]]) for e in edges} == skeleton(expected) != set()
    assert all(edge["low"] < edge["strength"] < edge["high"] for edge in edges)
    assert (tmp_path / "g.json").read_text(encoding="utf-8") == done.stdout
    assert set(nx.read_graphml(tmp_path / "g.graphml").edges) == set(expected.edges)
    dot = (tmp_path / "g.dot").read_text(encoding="utf-8")
    assert dot.count("dir=none") == sum(not edge["directed"] for edge in edges)
    assert r'"<b>\"$x$\"\\";' in dot
    assert odd in "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    assert "Rows" in "".join(ElementTree.parse(tmp_path / "growth.svg").getroot().itertext())
    assert "could point either way" in command("graph", "t.csv", cwd=tmp_path).stdout


def test_a_run_without_environments_shows_the_outcomes_neighbours(tmp_path):
    result = houdini.run(write_task(tmp_path, trial(), data=""), tmp_path).result
    assert {(e.source, e.target, e.directed) for e in result.neighbourhood.edges} == {
        ("dose", "y", True),
        ("arm", "y", True),
    }
    assert result.causes.certified == []
    with (output := console()).capture() as shown:
        output.print(describe_result(result, None, 132))
    assert "weaker evidence than a certified cause" in " ".join(shown.get().split())


def test_missing_codes_repeated_patients_and_the_coding_of_levels():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=400), rng.choice(["Drug", "Placebo"], 400)
    table = pd.DataFrame({"a": a, "b": b, "c": a + (b == "Placebo") + rng.normal(size=400)})
    coded = table.assign(a=table.a.mask(table.index < 40, -999))
    with pytest.raises(HoudiniError, match=r"missing=\[-999\]"):
        learn_graph(coded)
    found = learn_graph(coded, missing=[-999], forbidden=["a->b", ("b", "a")])
    assert set(found.edges) == {("a", "c"), ("b", "c")}
    assert (found.graph["levels"], found["b"]["c"]["strength"] > 0) == (
        {"b": ["Drug", "Placebo"]},
        True,
    )
    assert learn_graph(pd.concat([table.assign(patient_id=range(400))] * 3)).graph["rows"] == 400
    with pytest.raises(HoudiniError, match="Give a DataFrame"):
        learn_graph(table.to_numpy())


def test_a_search_that_would_take_hours_is_refused_unless_its_depth_is_given(monkeypatch):
    monkeypatch.setattr("houdini.causal.structure.skeleton._MOST_WORK", 20_000)
    monkeypatch.setattr("houdini.causal.structure.skeleton._WORK_SAMPLED", 1000)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 1)) + rng.normal(size=(300, 20))).add_prefix("x")
    with pytest.raises(HoudiniError, match=r"19 neighbours.* given 2 others.*--max-depth 1 "):
        learn_graph(table)
    assert len(learn_graph(table, max_depth=2)) == 20
