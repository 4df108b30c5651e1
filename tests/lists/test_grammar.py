"""The enumerated summaries, against every summary that brute force can write."""

from itertools import product

import numpy as np
import pytest

from houdini.common.encoding import Encoding
from houdini.formulas.lists import grammar
from houdini.formulas.lists.frame import Frame
from houdini.formulas.lists.pool import Pool
from houdini.formulas.lists.sources import sources_of
from houdini.language import types
from houdini.language.syntax.parser import parse, parse_type

NAMES = ("xs", "ws")
FUNCTIONS = ("{}", "({})^2", "abs({})")
LISTS = {
    "xs": ["item"],
    "zip(xs, ws)": [
        "item.xs * item.ws",
        "item.xs / item.ws",
        "item.ws / item.xs",
        "item.xs - item.ws",
    ],
    "pairs(ws)": ["item.after - item.before", "item.after / item.before"],
}


def brute_force():
    for source, operands in LISTS.items():
        for name, operand in product(("sum", "mean", "max", "min"), operands):
            yield from (f"{name}(map({f.format(operand)}, {source}))" for f in FUNCTIONS)
        yield from (f"count(filter({x} > 0, {source}))" for x in operands if " - " in x)
    yield from (f"{name}({xs})" for name in ("first", "last", "count", "spread") for xs in NAMES)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    lengths = rng.integers(2, 7, 60)
    values = {name: rng.uniform(1, 5, lengths.sum()) for name in NAMES}
    encodings = {name: Encoding(name=name, kind="Real", mean=3.0, scale=1.0) for name in NAMES}
    return Frame(60, encodings, values, dict.fromkeys(NAMES, lengths), {n: (n,) for n in NAMES})


@pytest.fixture(scope="module")
def pool(frame):
    pool, (source,) = (
        Pool(frame, np.arange(60), 3.0),
        sources_of(frame, NAMES, dict.fromkeys(NAMES, parse_type("List[Real]"))),
    )
    with np.errstate(all="ignore"):
        for operand in (*source.numbers, *grammar.compound_operands(source, 2)):
            pool.add(source, operand)
    pool.add_plan(grammar.Plan("count", (source.numbers[0],)), 3.0)
    return pool


def test_every_small_summary_is_enumerated_or_is_a_curve_of_one_that_is(frame, pool):
    ranks = pool.values.round(4).argsort(axis=1, kind="stable")
    for text in brute_force():
        values = frame.compute(parse(text), types.NUMBER)
        is_rising = (np.diff(values[ranks], axis=1) > -1e-3).all(axis=1)
        assert is_rising.any(), text


def test_each_entry_has_the_values_of_the_program_that_it_is_printed_as(frame, pool):
    for entry, values in zip(pool.entries, pool.values, strict=True):
        term = grammar.spelt(entry.build())
        if values.any():
            assert frame.compute(term, types.NUMBER) == pytest.approx(values, rel=2e-3, abs=2e-3), (
                term
            )
