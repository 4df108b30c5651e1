"""Random programs over lists, each with its meaning in plain Python, written without Houdini."""

import math
import statistics
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

FIELDS = {"day": "Real", "bili": "Real", "sick": "Bool", "ward": "Category"}
INPUTS = {"a": "Real", "arm": "Bool", "xs": "List[Real]", "ws": "List[Real]"}
INPUTS["visits"] = {"type": "List[Record]", "fields": FIELDS}


def cohort(rows=80, seed=0):
    """Lists of any length from 0, and visits with gaps. Whole quarters keep comparisons exact."""
    rng = np.random.default_rng(seed)

    def numbers(count):
        return (rng.integers(1, 40, count) / 4).tolist()

    def visit(day):
        known = {"day": day, "bili": numbers(1)[0], "sick": int(rng.integers(2))}
        known["ward"] = str(rng.choice(["a", "b", "c"], p=[0.6, 0.2, 0.2]))
        return {name: None if rng.random() < 0.2 else value for name, value in known.items()}

    table = pd.DataFrame({"a": numbers(rows), "arm": rng.integers(2, size=rows)})
    for name in ("xs", "ws"):
        table[name] = [numbers(rng.integers(6)) for _ in range(rows)]
    table["visits"] = [[*map(visit, sorted(numbers(rng.integers(6))))] for _ in range(rows)]
    return table.assign(y=rng.normal(size=rows))


class Part(NamedTuple):
    """`meaning` takes a row, and an item if the part is a formula of one."""

    text: str
    meaning: object
    fields: frozenset = frozenset()


class Listed(NamedTuple):
    text: str
    items: object
    """From a row, and the fields that the whole summary reads, to its items."""
    leaves: list
    """The numbers of an item."""
    typical: object
    fields: frozenset = frozenset()


class Programs:
    def __init__(self, rng, typical):
        self.rng, self.typical = rng, typical

    def summary(self, depth=2):
        listed, name = self.listed(depth), self.rng.choice([*REDUCERS, "count", "fold", "slope"])
        value, other = self.number(listed, depth - 1), self.number(listed, 0)
        fields = listed.fields | value.fields
        fields |= other.fields if name == "slope" else frozenset()

        def meaning(row, _=None):
            items = listed.items(row, fields)
            values = [] if name == "count" else [value.meaning(row, item) for item in items]
            if name == "count":
                return len(items)
            if name == "fold":
                acc = row.a
                for each in values:
                    acc = 0.5 * acc + each if acc > 3 else each - acc
                return acc
            if name == "slope":
                times = [other.meaning(row, item) for item in items]
                return statistics.linear_regression(times, values)[0] if len({*times}) > 1 else 0
            if values:
                return REDUCERS[name](values)
            is_typical = name in ("first", "last", "max", "min") or (
                name == "mean" and value.fields
            )
            return value.meaning(row, listed.typical) if is_typical and listed.typical else 0

        texts = {
            "fold": f"fold(if acc > 3 then 0.5 * acc + {value.text} else {value.text} - acc, "
            f"a, {listed.text})",
            "slope": f"slope(map({value.text}, {listed.text}), map({other.text}, {listed.text}))",
        }
        return Part(texts.get(name) or f"{name}(map({value.text}, {listed.text}))", meaning)

    def listed(self, depth):
        kind = self.rng.choice(["xs", "zip", "visits", *["filter", "pairs", "map"] * (depth > 0)])
        typical = self.typical
        if kind == "xs":
            leaf = Part("item", lambda _, item: item)
            return Listed("xs", lambda row, _: row.xs, [leaf], typical["xs"])
        if kind == "zip":
            leaves = [Part(f"item.{n}", lambda _, item, n=n: item[n]) for n in ("xs", "ws")]

            def zipped(row, _):
                return [{"xs": x, "ws": w} for x, w in zip(row.xs, row.ws, strict=False)]

            return Listed("zip(xs, ws)", zipped, leaves, typical)
        if kind == "visits":
            leaves = [
                Part(f"item.{n}", lambda _, item, n=n: item[n], frozenset([n]))
                for n in ("day", "bili", "sick")
            ]
            leaves.append(
                Part("(item.ward = a)", lambda _, i: i["ward"] == "a", frozenset(["ward"]))
            )

            def known(row, fields):
                return [visit for visit in row.visits if None not in map(visit.get, fields)]

            return Listed("visits", known, leaves, {n: typical[f"visits.{n}"] for n in FIELDS})
        return getattr(self, kind)(self.listed(depth - 1), depth)

    def filter(self, source, depth):
        value, cut = self.number(source, 0), self.rng.choice([0.4, 3.1, 5.1])

        def kept(row, fields):
            return [item for item in source.items(row, fields) if value.meaning(row, item) > cut]

        text = f"filter({value.text} > {cut}, {source.text})"
        return source._replace(text=text, items=kept, fields=source.fields | value.fields)

    def pairs(self, source, depth):
        leaves = [
            Part(
                leaf.text.replace("item", f"item.{side}"),
                lambda row, pair, leaf=leaf, index=index: leaf.meaning(row, pair[index]),
                leaf.fields,
            )
            for leaf in source.leaves
            for index, side in enumerate(("before", "after"))
        ]

        def paired(row, fields):
            return list(pairwise(source.items(row, fields)))

        return Listed(f"pairs({source.text})", paired, leaves, None, source.fields)

    def map(self, source, depth):
        """Its items wait to be computed, since a map that nothing reads skips no record."""
        value = self.number(source, depth - 1)
        leaf = Part("item", value.meaning, value.fields)
        return source._replace(text=f"map({value.text}, {source.text})", leaves=[leaf])

    def number(self, source, depth):
        leaf = self.rng.choice(source.leaves)
        if depth <= 0 or self.rng.random() < 0.3:
            return leaf
        other = self.rng.choice(
            [
                self.rng.choice(source.leaves),
                Part("a", lambda row, _: row.a),
                Part("arm", lambda row, _: row.arm),
                Part("count(ws)", lambda row, _: len(row.ws)),
            ]
        )
        template, compute = self.rng.choice(
            [
                ("({} - {})", lambda x, z: x - z),
                ("({} * {})", lambda x, z: x * z),
                ("hinge({} - {})", lambda x, z: max(x - z, 0)),
                ("({} > {})", lambda x, z: x > z),
                ("exp(-abs({} - {}))", lambda x, z: math.exp(-abs(x - z))),
            ]
        )
        return Part(
            template.format(leaf.text, other.text),
            lambda row, item: 1 * compute(leaf.meaning(row, item), other.meaning(row, item)),
            leaf.fields | other.fields,
        )


REDUCERS = {
    "sum": sum,
    "mean": statistics.fmean,
    "max": max,
    "min": min,
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "spread": lambda values: float(np.std(values)),
}
