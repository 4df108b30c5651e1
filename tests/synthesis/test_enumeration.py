import re
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import combinations, islice

import pytest

import houdini
from helpers import scope, space_of, trial, write_task
from houdini.language import terms, types
from houdini.language.checker import check, check_sketch
from houdini.language.primitives import NETWORK_PRIMITIVES, PRIMITIVES
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import show
from houdini.synthesis.search.enumeration import Enumerator, Grammar
from houdini.synthesis.search.proposals import propose
from houdini.tasks.builtin import intervened_mnist
from houdini.tasks.spec.task import scope_of
from reference_search import brute_force, meaning

TABLE = scope(columns=["age"], visible={"scan": ["grade", "size"]}, scan="Image[1, 8, 8]")
IMAGES = scope(xs="List[Image[1, 8, 8]]")
NUMBERS = scope(xs="List[Real]")
GRAPH = scope("Graph[Real]", g="Graph[Real]")
SETS = [frozenset(s) for n in (1, 2, 3) for s in combinations(TABLE.variables, n)]
ROWS = ["linear", "mlp", "cnn", "concat", "filter", "softmax"]
PAPER = [
    "mlp(filter(softmax, concat(cnn(image), columns)))",
    "compose(mlp, mlp)(concat(cnn(image), columns))",
    "mlp(concat(cnn(image), columns))",
]


def is_wide_throughout(node):
    """Without lists or graphs, the search passes only rows and wide tensors between networks."""
    if node.name in ("linear", "mlp") and node.argument not in (types.HIDDEN, types.VARIABLES):
        return False
    return all(map(is_wide_throughout, node.children))


def texts(space, limit=None):
    return [show(node.term) for node in islice(Enumerator(space), limit)]


@pytest.mark.parametrize("within", [TABLE, IMAGES, NUMBERS, GRAPH])
@pytest.mark.verify
def test_programs_are_distinct_smallest_first_and_round_trip(within):
    space = Grammar(within, 40, selections=SETS if within is TABLE else ())
    nodes = list(islice(Enumerator(space), 1000))
    sizes = [terms.size(node.term) for node in nodes]
    assert len({show(node.term) for node in nodes}) == 1000
    assert sizes == sorted(sizes)
    assert all(check(show(node.term), within) == node for node in nodes)


large = partial(pytest.param, marks=pytest.mark.verify)


@pytest.mark.parametrize(
    ("within", "most", "names"),
    [
        (TABLE, 5, ROWS[1:]),
        large(IMAGES, 5, NETWORK_PRIMITIVES),
        large(GRAPH, 5, NETWORK_PRIMITIVES),
        large(TABLE, 7, ROWS[1:]),
        large(scope(columns=["a"]), 9, ["mlp", "branch", "hard", "soft"]),
        large(IMAGES, 7, ["mlp", "cnn", "map", "fold", "add", "zeros", "compose"]),
        large(scope("List[Real]", xs="List[Real]"), 7, ["linear", "mlp", "filter", "hard", "soft"]),
    ],
)
def test_brute_force_finds_no_other_program_and_none_is_spelled_twice(within, most, names):
    selections = SETS if within is TABLE else []
    between = [types.HIDDEN, types.REAL, types.BOOL]
    found = brute_force(within, most, names, selections, between)
    everything = {meaning(n) for n in found if within.structured or is_wide_throughout(n)}
    space = Grammar(within, most, selections=selections, allowed=names)
    emitted = [meaning(node) for node in Enumerator(space)]
    assert len(everything) > 10
    assert len(set(emitted)) == len(emitted)
    assert set(emitted) <= everything
    # A repeat on single values is only spelled out at a larger size.
    assert everything <= {meaning(node) for node in Enumerator(replace(space, max_size=most + 2))}


@pytest.mark.parametrize(
    "rule", sorted({rule.name for name in NETWORK_PRIMITIVES for rule in PRIMITIVES[name].rules})
)
def test_each_rule_removes_only_other_spellings(rule):
    spaces = [
        Grammar(TABLE, 8, selections=SETS),
        Grammar(scope(columns=["a"]), 9, allowed=["linear", "mlp", "branch", "hard"]),
        Grammar(NUMBERS, 7, allowed=["mlp", "map", "fold", "add", "zeros"]),
        Grammar(NUMBERS, 7, allowed=["mlp", "map", "fold", "add", "zeros", "compose"]),
        Grammar(GRAPH, 7, allowed=["linear", "mlp", "map", "compose", "filter", "hard"]),
        Grammar(GRAPH, 5, allowed=["linear", "map", "repeat", "filter", "hard"]),
    ]
    if rule == "wide-features":  # its programs are narrower than others, and not equal to them
        both = Grammar(scope(columns=["a"], xs="List[Real]"), 5, allowed=["mlp", "pool", "concat"])
        kept = {str(node) for node in Enumerator(both)}
        removed = {str(node) for node in Enumerator(replace(both, rules_off=[rule]))} - kept
        assert removed
        assert {re.sub(r"\[(Real|Bool)\]", "", text) for text in removed} <= kept
        return
    removed = Counter()
    for space in spaces:
        with_rule = Enumerator(space)
        kept = {meaning(node) for node in with_rule}
        removed += with_rule.pruned
        if rule != "plain-repeat" or space.scope is GRAPH:
            assert {meaning(n) for n in Enumerator(replace(space, rules_off=[rule]))} == kept
    assert removed[rule]


def test_the_papers_programs_are_enumerated_for_the_demo(tmp_path):
    (tmp_path / "task.toml").write_text(intervened_mnist.TASK_FILE, encoding="utf-8")
    task = houdini.load_task(tmp_path / "task.toml")
    first = list(islice(houdini.enumerate_programs(task), 200))
    for program in PAPER:
        assert show(check(program, scope_of(task.spec)).term) in first


def test_a_sketch_is_filled_and_kept():
    sketch = check_sketch("fold(add(?), zeros, filter(hard(?), xs))", IMAGES)
    assert texts(Grammar(IMAGES, 4, sketch), 2) == [
        "fold(add(cnn), zeros, filter(hard(cnn), xs))",
        "fold(add(cnn), zeros, filter(hard(compose(mlp, cnn)), xs))",
    ]


def test_a_sketch_may_state_types_and_use_a_spelling_that_the_search_avoids():
    narrow = check_sketch("mlp(?[Tensor[4]])", TABLE)
    assert texts(Grammar(TABLE, 2, narrow)) == [
        "mlp(linear[Tensor[4]](columns))",
        "mlp(mlp[Tensor[4]](columns))",
        "mlp(spline[Tensor[4]](columns))",
    ]
    assert texts(Grammar(TABLE, 1, check_sketch("linear(mlp(?))", TABLE))) == [
        "linear(mlp(columns))"
    ]


def test_a_sketch_loses_no_program_to_a_spelling_that_it_rules_out():
    assert texts(Grammar(TABLE, 2, check_sketch("linear(?)", TABLE)))[-2:] == [
        "linear(mlp(columns))",
        "linear(spline(columns))",
    ]
    assert len(texts(Grammar(TABLE, 3, check_sketch("mlp(concat(?, ?))", TABLE)))) == 1


def test_only_allowed_primitives_fill_holes():
    assert texts(Grammar(TABLE, 9, allowed=["linear"])) == ["linear(columns)"]


def test_inputs_named_like_primitives_are_quoted():
    within = scope(**{"map": "Tensor[2]", "x y": "Tensor[2]"})
    assert texts(Grammar(within, 2, allowed=["mlp"])) == ['mlp("map")', 'mlp("x y")']


def test_a_list_task_is_enumerated_without_its_table(tmp_path):
    task = write_task(tmp_path, "", data="", inputs='xs = "List[Image[1, 28, 28]]"')
    (tmp_path / "data.csv").unlink()
    assert "fold(add(cnn), zeros, xs)" in list(islice(houdini.enumerate_programs(task), 50))


def test_every_proposed_set_of_inputs_gets_a_share_of_the_budget(tmp_path):
    task = houdini.load_task(write_task(tmp_path, trial(), rest="[search]\nprograms = 9"))
    sets = [frozenset({"dose"}), frozenset({"dose", "arm"})]
    programs, stats = propose(space_of(task, sets), 9)
    assert [sum(node.reads == s for node in programs) for s in sets] == [3, 3]
    assert (len(programs), stats.exhausted) == (9, False)


def test_a_set_of_inputs_fills_every_hole_of_a_sketch(tmp_path):
    rest = '[search]\nsketch = "branch(hard(?), smoker, ?, ?)"'
    task = houdini.load_task(write_task(tmp_path, trial(), rest=rest))
    first = propose(space_of(task, [frozenset({"dose", "arm"})]), 9)[0][0]
    assert first.reads == {"dose", "arm", "smoker"}


def test_sums_and_products_are_enumerated_in_one_order_and_without_constant_parts():
    grammar = Grammar(scope(columns=["a", "b"]), 3, parse("log(?)"), allowed=["+", "exp", "const"])
    found = {str(node) for node in Enumerator(grammar)}
    assert {"log(a + b)", "log(const + a)", "log(exp(a))"} <= found
    assert not {"log(b + a)", "log(a + const)", "log(exp(const))"} & found


def test_a_formula_with_holes_can_feed_a_network():
    grammar = Grammar(scope(columns=["a", "b"]), 1, parse("linear(log(?))"), allowed=[])
    assert [str(node) for node in Enumerator(grammar)] == ["linear(log(a))", "linear(log(b))"]
