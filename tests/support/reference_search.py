"""An independent account of the search space: brute force, and equivalence by rewriting.

Brute force builds every well-typed tree from the leaves up. The rewriting knows nothing of the
enumerator's rules, which only reject: it turns each program into a chosen representative.
"""

from collections import defaultdict
from contextlib import suppress
from itertools import product

from houdini.language import types
from houdini.language.checker import check, leaf
from houdini.language.primitives import PRIMITIVES
from houdini.language.terms import Call, LanguageError, Number, Selection
from houdini.language.unification import resolve, unify


def brute_force(scope, most, names, selections, between):
    """Every program up to the size whose networks return one of the types `between`."""
    results = list(
        dict.fromkeys([*between, types.VARIABLES, *filter(types.is_output, [scope.outcome])])
    )
    inputs = [
        part for t in scope.inputs.values() for part in types.parts(t) if types.is_a(part, "Image")
    ]
    items = [*results, *inputs]
    pairs = [types.Constructed(types.TUPLE, pair) for pair in product(between, repeat=2)]
    guesses = [*items, *pairs, types.LIST, types.GRAPH]
    trees = defaultdict(lambda: defaultdict(list))  # by size, and then by type
    for term in [*scope.references(PRIMITIVES), *map(Selection, selections), Number(2), Number(3)]:
        trees[1][leaf(term, scope).type].append(term)
    for size in range(1, most + 1):
        for primitive in map(PRIMITIVES.get, names):
            arity = len(primitive.parameters)
            for given in [arity, arity - 1] if primitive.is_passable else [arity]:
                for known, pools in _fillings(primitive.parameters[:given], size - 1, {}, trees):
                    for solved in _guessed(primitive, given, known, guesses, results):
                        stated = (
                            resolve(primitive.result, solved) if primitive.chooses_result else None
                        )
                        trees[size][resolve(primitive.type_with(given), solved)] += [
                            Call(primitive.name, args, stated) for args in product(*pools)
                        ]
        for term in trees[size][scope.outcome]:
            with suppress(LanguageError):
                yield check(term, scope)


def _fillings(parameters, size, solved, trees):
    if not parameters:
        yield from [(solved, ())] if size == 0 else []
        return
    for share in range(1, size + 1):
        for type_, pool in trees[share].items():
            if pool and (extended := unify(parameters[0], type_, solved)) is not None:
                for final, rest in _fillings(parameters[1:], size - share, extended, trees):
                    yield final, (pool, *rest)


def _guessed(primitive, given, known, guesses, results):
    unknown = types.variables_in(resolve(primitive.type_with(given), known))
    for guess in product(guesses, repeat=len(unknown)):
        solved = known | dict(zip(unknown, guess, strict=True))
        if primitive.chooses_result and resolve(primitive.result, solved) not in results:
            continue
        if all(need.holds(resolve(need.type, solved)) for need in primitive.requires):
            yield solved


def meaning(node):
    """A representative that all spellings of the program share."""
    if node.type == types.VARIABLES or types.is_a(node.type, "Visible"):
        # All that matters of a row is which variables it holds, and whether they are gated.
        return ("row", node.reads, _is_gated(node) and len(node.reads) > 1)
    if node.primitive is None:
        return node.term
    data = [meaning(child) for child in node.children if types.is_data(child.type)]
    if node.name == "branch":
        steps = _pipeline(node.children[0].children[0])
        subject = _then(data[0], steps[:-1])
        return ("branch", node.children[0].name, steps[-1], subject, *sorted(data[1:], key=repr))
    return _then(data[0], _pipeline(node))


def _is_gated(node):
    return node.name == "softmax" or any(map(_is_gated, node.children))


def _then(value, steps):
    is_pipeline = isinstance(value, tuple) and value[0] == "pipeline"
    start, before = value[1:] if is_pipeline else (value, ())
    return ("pipeline", start, _simplified(before + steps)) if before + steps else value


def _pipeline(node):
    """A function, as the steps that it takes in turn."""
    parts = [child for child in node.children if not types.is_data(child.type)]
    match node.name:
        case "compose":
            return _simplified(_pipeline(parts[1]) + _pipeline(parts[0]))
        case "linear" | "mlp" | "spline" | "cnn" | "pool":
            return ((node.name, node.argument, node.result),)
        case "filter":
            return (("filter", parts[0].name, _pipeline(parts[0].children[0])),)
        case "fold" if parts[0].name == "add":
            return (("map", _pipeline(parts[0].children[0])), ("sum",))
        case "repeat":
            count, body = parts[0].term.value, _pipeline(parts[1])
            if not types.has_items(node.result) or body[0][0] == "map":
                return _simplified(body * count)
            return body if body[0][:2] == ("filter", "hard") else (("repeat", count, body),)
    return ((node.name, _pipeline(parts[0])),)


def _simplified(steps):
    for place in range(len(steps) - 1):
        if (merged := _merge(*steps[place : place + 2])) is not None:
            return _simplified(steps[:place] + merged + steps[place + 2 :])
    return steps


def _merge(first, second):
    if first[0] == second[0] == "map":
        return (("map", _simplified(first[1] + second[1])),)
    if first[:2] == second[:2] == ("filter", "hard") and repr(first) > repr(second):
        return second, first
    if {first[0], second[0]} <= {"linear", "mlp", "spline", "cnn", "pool"} and first[
        2
    ] != types.BOOL:
        wide = first[2] == types.HIDDEN
        if second[0] == "linear" and (wide or second[1] == second[2]):
            return ((first[0], first[1], second[2]),)
        if first[0] == "linear" and (wide or first[1] == first[2]):
            return ((second[0], first[1], second[2]),)
    return None
