import random
from dataclasses import replace
from functools import cache
from itertools import islice

import networkx as nx
import pytest
import torch

from helpers import collections, layout_of, random_inputs, scope
from houdini.language import terms, types
from houdini.language.checker import check
from houdini.language.operators import OPERATORS
from houdini.language.primitives import PRIMITIVES
from houdini.language.queries import shape
from houdini.language.syntax.printer import show
from houdini.library.compiler import Population
from houdini.library.values import Batch, Items
from houdini.synthesis.search.enumeration import Enumerator, Grammar

ROWS = 24
SCOPES = [
    scope("Category[3]", ["a", "b"], {"scan": ["c", "d"]}, scan="Image[1, 6, 6]"),
    scope("Ordinal[4]", ["a"], scan="Image[3, 5, 9]"),
    scope("Real", xs="List[Image[1, 6, 6]]"),
    scope("Bool", ["a"], xs="List[Tensor[3]]"),
    scope("Real", xs="Bag[Tensor[3]]"),
    scope("Survival", g="Graph[Real]"),
    scope("Graph[Real]", g="Graph[Tensor[2]]"),
    scope("List[Category[3]]", xs="List[Real]"),
]


def sample(within):
    return _sample(SCOPES.index(within))


@cache
def _sample(place):
    """Seeded picks among the first programs, with some for each primitive that occurs."""
    within = SCOPES[place]
    selections = [frozenset(within.variables[::2])]
    nodes = list(islice(Enumerator(Grammar(within, 14, selections=selections)), 8000))
    rng, chosen, names = random.Random(0), nodes[:10], list(map(names_in, nodes))
    for name in PRIMITIVES:
        using = [node for node, own in zip(nodes, names, strict=True) if name in own]
        chosen += rng.sample(using, min(4, len(using)))
    return chosen


def names_in(node):
    return {getattr(part, "name", None) for part in terms.subterms(node.term)}


def compiled(program, within, seeds=(0,)):
    return Population([check(program, within)] * len(seeds), seeds, layout_of(within))


@pytest.mark.parametrize("within", SCOPES, ids=range(len(SCOPES)))
def test_programs_give_their_shape_and_pass_gradients_to_every_part(within):
    torch.manual_seed(0)
    layout, inputs = layout_of(within), random_inputs(within, ROWS)
    for node in sample(within):
        population = Population([node, node], [1, 2], layout)
        output, item = population(inputs), within.outcome
        if isinstance(output, Items):
            item, length = item.args[1], output.weights.shape[-1]
            output = output.values * output.weights[..., None]
            assert output.shape == (2, ROWS, length, layout.width(item)), show(node.term)
        else:
            assert output.shape == (2, ROWS, layout.width(item)), show(node.term)
            if types.is_a(item, "Category", "Ordinal"):
                assert output.min() >= 0
                assert torch.allclose(output.sum(-1), torch.ones(()), atol=1e-5)
        (output * torch.randn_like(output)).sum().backward()
        for part in population.modules():
            if gradients := [p.grad for p in part.parameters(recurse=False)]:
                assert all(g is not None and g.isfinite().all() for g in gradients), show(node.term)
                reached = sum(g.reshape(2, -1).abs().sum(dim=1) for g in gradients)
                assert (reached > 0).all(), show(node.term)


def test_the_sample_covers_every_primitive():
    used = {name for s in SCOPES for node in sample(s) for name in names_in(node)}
    assert PRIMITIVES.keys() - OPERATORS.keys() <= used


@pytest.mark.parametrize("within", SCOPES[2:5], ids=range(3))
def test_padding_changes_nothing(within):
    inputs = random_inputs(within, ROWS)
    ((name, items),) = inputs.structured.items()
    row = int(items.weights[0].sum(-1).argmin())
    length = int(items.weights[0, row].sum())
    cut = (slice(None), slice(row, row + 1), slice(length))
    neighbours = None if items.neighbours is None else items.neighbours[cut]
    unpadded = Items(items.values[cut], items.weights[cut], neighbours)
    alone = Batch(inputs.variables[:, row : row + 1], {name: unpadded})
    for node in sample(within):
        population = Population([node], [3], layout_of(within)).eval()
        together = population(inputs)[0, row]
        assert torch.allclose(together, population(alone)[0, 0], atol=1e-5), show(node.term)


def set_linear(population, *layers):
    parameters = list(population.parameters())
    with torch.no_grad():
        for parameter, value in zip(
            parameters, [v for layer in layers for v in layer], strict=True
        ):
            parameter.copy_(torch.tensor(value).reshape(parameter.shape))
    return population.eval()


def lists(*rows):
    values = [torch.tensor(row, dtype=torch.float32).reshape(-1, 1) for row in rows]
    return Batch(
        torch.zeros(1, len(rows), 32), {"xs": collections(values).take(torch.arange(len(rows)))}
    )


def test_fold_and_hard_filter_compute_what_they_say():
    within, inputs = scope(xs="List[Real]"), lists([1, -2, 3], [-5], [], [4, 4])
    positives = compiled("fold(add(linear), zeros, filter(hard(linear), xs))", within)
    assert set_linear(positives, (1.0, 0), (1.0, 0))(inputs).flatten().tolist() == [4, 0, 0, 8]
    horner = set_linear(compiled("fold(linear, zeros, xs)", within), ([10.0, 1], 0))
    assert horner(inputs).flatten().tolist() == [83, -5, 0, 44]


def test_a_hard_filter_closes_the_gaps_in_a_list():
    population = compiled("filter(hard(linear), xs)", scope("List[Real]", xs="List[Real]"))
    kept = set_linear(population, (1.0, 0))(lists([-1, 2, -3, 4]))
    assert kept.weights.flatten().tolist() == [1, 1, 0, 0]
    assert kept.values.flatten().tolist()[:2] == [2, 4]


def test_repeated_graph_conv_is_a_power_of_the_adjacency_matrix():
    within = scope("Graph[Real]", g="Graph[Real]")
    graph = nx.relabel_nodes(nx.gnp_random_graph(7, 0.4, seed=1), lambda node: f"n{6 - node}")
    values = torch.arange(7.0)[:, None]
    population = compiled("repeat(2, conv(fold(add(linear), zeros)), g)", within)
    inputs = Batch(
        torch.zeros(1, 1, 32), {"g": collections([values], [graph]).take(torch.arange(1))}
    )
    step = torch.tensor(nx.to_numpy_array(graph)).float() + torch.eye(7)
    assert torch.equal(set_linear(population, (1.0, 0))(inputs).values[0, 0], step @ step @ values)


def test_a_hard_branch_takes_one_side_and_a_soft_one_mixes():
    within = scope(x="Real")
    inputs = Batch(torch.zeros(1, 2, 32), {"x": torch.tensor([[[-1.0], [2.0]]])})
    layers = ((1.0, 0), (0.0, 10), (0.0, 20))
    hard, soft = (
        set_linear(compiled(f"branch({pred}(linear), x, linear(x), linear(x))", within), *layers)
        for pred in ("hard", "soft")
    )
    assert hard(inputs).flatten().tolist() == [20, 10]
    assert torch.allclose(soft(inputs), 20 - 10 * inputs.structured["x"].sigmoid())


def test_a_selection_hides_the_other_variables_member_by_member():
    within = scope(columns=["a", "b"])
    nodes = [check(f"mlp(filter(softmax, filter({{{name}}}, columns)))", within) for name in "ab"]
    population, inputs = Population(nodes, [0, 0], layout_of(within)), random_inputs(within, 5)
    moved_b = replace(inputs, variables=inputs.variables + torch.tensor([0.0, 0, 1, 1]))
    changed = (population(inputs) != population(moved_b)).flatten(1).any(dim=1)
    assert changed.tolist() == [False, True]


def test_programs_of_one_shape_compute_together_what_they_do_alone():
    within = scope("Real", ["a", "b"], {"scan": ["c", "d"]}, scan="Image[1, 6, 6]")
    inputs = ["columns", "cnn(scan)", "filter({a, c}, concat(cnn(scan), columns))"]
    inputs += [f"filter(softmax, {each})" for each in inputs]
    inputs += ["concat(linear[Real](a), b)", "concat(linear[Real](b), a)"]
    groups, batch = {}, random_inputs(within, ROWS)
    for program in (check(f"mlp({each})", within) for each in inputs):
        groups.setdefault(shape(program), []).append(program)
    assert list(map(len, groups.values())) == [3, 3, 1, 1]
    for programs in groups.values():
        together = Population(programs, [0] * len(programs), layout_of(within))(batch)
        alone = [Population([program], [0], layout_of(within))(batch) for program in programs]
        torch.testing.assert_close(together, torch.cat(alone))
