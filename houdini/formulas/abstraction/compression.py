"""The parts that most shorten a library's formulas together, after Stitch (Bowers et al., 2023).

Two parts are the same if they have the same values on random inputs, up to a factor, however they
are written. They are also alike if they differ only in constants and inputs, which a use pays for.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from houdini.common.columns import Floats
from houdini.common.encoding import Encoding
from houdini.common.seeds import seed_for
from houdini.formulas.abstraction.parts import opposite, parts_of, shape
from houdini.formulas.algebra import constants_in
from houdini.formulas.lists.frame import Frame
from houdini.language import types
from houdini.language.scope import item_name
from houdini.language.terms import Term, leaf_names, size

_PROBES, _LONGEST_LIST, _REACH = 200, 6, 1.5  # the reach is in standard deviations
_SAME = 0.997  # a correlation, which allows for constants that were fitted to other rows


@dataclass(frozen=True, eq=False)
class Stored:
    """A library's formula. `encodings` are those of its variables and of its lists' items."""

    name: str
    term: Term
    encodings: Mapping[str, Encoding]
    lists: Mapping[str, Sequence[str]]
    """Each list with its fields, if it has any."""
    is_abstraction: bool

    @cached_property
    def frame(self) -> Frame:
        """Random inputs over its own range. The draws for a name are the same in every formula."""

        def draws(name: str, count: int) -> Floats:
            return np.random.default_rng(seed_for(0, name)).random(count)

        lengths = (1 + _LONGEST_LIST * draws("", _PROBES)).astype(np.intp)
        paths: dict[str, tuple[str, ...]] = {n: (n,) for n, own in self.lists.items() if not own}
        paths |= {item_name(n, f): (n, f) for n, own in self.lists.items() for f in own}
        values = {}
        for name, encoding in self.encodings.items():
            own = draws(name, lengths.sum() if name in paths else _PROBES)
            numbers = encoding.mean + _REACH * encoding.scale * (2 * own - 1)
            values[name] = np.floor(own * len(encoding.levels)) if encoding.levels else numbers
        return Frame(_PROBES, self.encodings, values, dict.fromkeys(self.lists, lengths), paths)


@dataclass(frozen=True, eq=False)
class Part:
    """A part of one stored formula."""

    term: Term
    source: Stored

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(leaf_names(self.term) & {*self.source.encodings, *self.source.lists})

    @cached_property
    def shape(self) -> tuple[str, int]:
        return shape(self.term), len(self.reads)

    @cached_property
    def values(self) -> Floats:
        return self.source.frame.compute(self.term, types.NUMBER)

    @property
    def positive(self) -> Term:
        """The term or its negative, whichever is mostly above zero."""
        return opposite(self.term) if np.nanmedian(self.values) < 0 else self.term

    def arguments_for(self, other: "Part") -> int | None:
        """How many parameters it takes to stand for the other, if it can."""
        if self.reads == other.reads and are_same(self.values, other.values):
            return 0
        if self.shape != other.shape:
            return None
        return len(self.reads) + constants_in(self.term)


def are_same(one: Floats, other: Floats) -> bool:
    """Whether two terms' values differ only by a factor and an offset."""
    both = np.isfinite(one + other)
    return bool(both.sum() > 2 and abs(np.corrcoef(one[both], other[both])[0, 1]) > _SAME)


def shared_parts(library: Sequence[Stored]) -> Iterator[list[Part]]:
    """New abstractions, the one that saves most first. Each comes with its uses, itself first."""
    ranges: dict[object, Encoding] = {}  # so that a variable has the same probes in every formula
    library = [
        replace(
            own,
            encodings={n: ranges.setdefault((n, e.levels), e) for n, e in own.encodings.items()},
        )
        for own in library
    ]
    formulas = {own.term: own for own in library if not own.is_abstraction}  # a copy shares nothing
    parts = [Part(part, own) for term, own in formulas.items() for part in parts_of(term)]
    for known in (Part(own.term, own) for own in library if own.is_abstraction):
        parts = _outside(parts, [part for part in parts if known.arguments_for(part) is not None])
    while parts:
        alike: dict[object, list[Part]] = {}
        for part in parts:
            for key in (part.reads, part.shape):
                alike.setdefault(key, []).append(part)
        options = (_uses(part, [*alike[part.reads], *alike[part.shape]]) for part in parts)
        saved, uses = max(options, key=lambda option: option[0])
        if saved <= 0:
            return
        yield uses
        parts = _outside(parts, uses)


def _uses(part: Part, others: Sequence[Part]) -> tuple[int, list[Part]]:
    """The nodes that it would save, less its own definition, and its best use in each formula."""
    best: dict[Stored, tuple[int, Part]] = {part.source: (size(part.term) - 1, part)}
    for other in (other for other in others if other.source is not part.source):
        if (arguments := part.arguments_for(other)) is not None:
            saved = size(other.term) - 1 - arguments
            if saved > best.get(other.source, (0, other))[0]:
                best[other.source] = saved, other
    return sum(saved for saved, _ in best.values()) - size(part.term), [u for _, u in best.values()]


def _outside(parts: Sequence[Part], taken: Sequence[Part]) -> list[Part]:
    """The parts that overlap none of those, which an abstraction has replaced."""
    return [
        part
        for part in parts
        if not any(part.source is use.source and part.reads & use.reads for use in taken)
    ]
