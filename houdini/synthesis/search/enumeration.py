"""Top-down refinement of typed holes: lazy, smallest first, and skipping equivalent programs."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from houdini.language import terms, types
from houdini.language.checker import check, gives_number, leaf, primitive_of, value_leaf
from houdini.language.lists.terms import has_item_formula
from houdini.language.operators import ITEM_FORMULA
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Registry, Role, Rule, RuleContext
from houdini.language.scope import Scope, reference
from houdini.language.terms import Call, Hole, LanguageError, Number, Selection, Term
from houdini.language.unification import unify
from houdini.synthesis.search.productions import Goal, Production, intermediate_types, productions

REPEAT_COUNTS = (2, 3)
ANYTHING = Hole()


@dataclass(frozen=True)
class Grammar:
    """The programs to enumerate: a sketch, and what may fill its holes."""

    scope: Scope
    max_size: int
    """The largest total size of the terms that fill the sketch's holes."""
    sketch: Term = ANYTHING
    selections: Sequence[frozenset[str]] = ()
    """The fixed sets of variables that may serve as a PRED."""
    allowed: Collection[str] | None = None
    """The primitives that may fill a hole; None for all."""
    readable: frozenset[str] | None = None
    """The only variables that a network may read; None for all."""
    rules_off: Collection[str] = ()
    counts: Sequence[int] = REPEAT_COUNTS
    most_learnt: int | None = None
    """The highest total cost of a program's networks and learnt PREDs. An MLP costs 1."""


class _Formula(Call):
    """Marks a sketch's formula of `item`, which is checked once the whole program is built."""


class _Stream:
    """Remembers an iterator's items, so that many holes can share work that is done lazily."""

    def __init__(self, source: Iterator[Node]) -> None:
        self._source = source
        self._seen: list[Node] = []

    def __iter__(self) -> Iterator[Node]:
        index = 0
        while index < len(self._seen) or self._advance():
            yield self._seen[index]
            index += 1

    def __bool__(self) -> bool:
        return bool(self._seen) or self._advance()

    def _advance(self) -> bool:
        node = next(self._source, None)
        if node is not None:
            self._seen.append(node)
        return node is not None


class Enumerator:
    """Iterates over the well-typed programs of a grammar, smallest first."""

    def __init__(self, grammar: Grammar, registry: Registry = PRIMITIVES) -> None:
        self.grammar = grammar
        self.registry = registry
        self.pruned: Counter[str] = Counter()
        """How many terms each symmetry-breaking rule removed. Nothing is built on those."""
        leaf_terms: list[Term] = [
            *grammar.scope.references(registry),
            *map(Selection, dict.fromkeys(grammar.selections)),
            *map(Number, grammar.counts),
        ]
        self._leaves = [leaf(term, grammar.scope) for term in leaf_terms]
        scope = grammar.scope
        variables = (value_leaf(reference(name, registry), scope) for name in scope.variables)
        self._leaves += filter(None, variables)
        self._allowed = registry if grammar.allowed is None else grammar.allowed
        named = terms.called_names(grammar.sketch)
        used = (p for name, p in registry.items() if name in self._allowed or name in named)
        used = (p for p in used if p.result not in types.FORMULA_TYPES)
        stated = [*_stated_types(grammar.sketch), *(types.item_of(p.result) for p in used)]
        calls = (part for part in terms.subterms(grammar.sketch) if isinstance(part, Call))
        if any(call.args and gives_number(call, scope, registry) for call in calls):
            stated.append(types.NUMBER)
        self._intermediates = intermediate_types(grammar.scope, registry, stated)
        self._productions = cache(self._find_productions)
        self._stream = cache(self._open_stream)

    def __iter__(self) -> Iterator[Node]:
        sketch = self.grammar.sketch
        fixed_size = sum(not isinstance(part, Hole) for part in terms.subterms(sketch))
        scope, registry = self.grammar.scope, self.registry
        is_formula = gives_number(sketch, scope, registry)
        is_number = is_formula and not types.is_a(scope.outcome, "Category", "Ordinal")
        goal = Goal(types.NUMBER if is_number else scope.outcome, is_implied=True)
        for size in range(terms.size(sketch), fixed_size + self.grammar.max_size + 1):
            for node in self._refine(goal, sketch, size):
                if not (is_formula or any(part.role is Role.OPERATOR for part in node)):
                    yield node
                    continue
                with suppress(LanguageError):  # what signatures cannot tell, such as a field's type
                    yield check(node.term, scope, registry)

    def _open_stream(self, goal: Goal, pattern: Term, size: int) -> _Stream:
        return _Stream(self._refine(goal, pattern, size))

    def _refine(self, goal: Goal, pattern: Term, size: int) -> Iterator[Node]:
        """Every term of this type and size that the pattern allows."""
        if isinstance(pattern, _Formula):
            if size == terms.size(pattern.args[0]):
                yield Node(pattern.args[0], goal.type, primitive=ITEM_FORMULA)
            return
        if isinstance(pattern, Hole):
            if pattern.type is not None and unify(pattern.type, goal.type, {}) is None:
                return
            leaves = self._leaves
        elif self._is_fixed_formula(goal, pattern):
            scope = replace(self.grammar.scope, outcome=goal.type)
            with suppress(LanguageError):  # it has another type
                if size == terms.size(pattern):
                    yield check(pattern, scope, self.registry)
            return
        elif primitive_of(pattern, self.grammar.scope, self.registry):
            leaves = []
        else:
            leaves = [leaf(pattern, self.grammar.scope)]
        if size == 1:
            yield from (node for node in leaves if node.type == goal.type)
        for production, patterns in self._productions(goal, pattern):
            holes = tuple(zip(production.arguments, patterns, strict=True))
            for children in self._arguments(holes, size - 1):
                if node := self._build(goal, production, children, pattern):
                    yield node

    def _is_fixed_formula(self, goal: Goal, pattern: Term) -> bool:
        primitive = primitive_of(pattern, self.grammar.scope, self.registry)
        is_operator = primitive is not None and primitive.role is Role.OPERATOR
        return (is_operator or goal.type in types.FORMULA_TYPES) and not terms.has_holes(pattern)

    def _find_productions(
        self, goal: Goal, pattern: Term
    ) -> list[tuple[Production, tuple[Term, ...]]]:
        """The productions that the pattern allows, each with the patterns of its arguments."""
        if isinstance(pattern, Hole):
            return [
                (production, (ANYTHING,) * len(production.arguments))
                for name, primitive in self.registry.items()
                if name in self._allowed
                and (primitive.role is not Role.OPERATOR or goal.type in types.FORMULA_TYPES)
                for production in productions(goal, primitive, self._intermediates)
            ]
        primitive = primitive_of(pattern, self.grammar.scope, self.registry)
        if not isinstance(pattern, Call) or primitive is None:
            return []
        result = goal.type.args[1] if types.is_a(goal.type, types.FUNCTION) else goal.type
        if pattern.result is not None and unify(pattern.result, result, {}) is None:
            return []
        patterns = pattern.args
        if has_item_formula(pattern):
            patterns = (_Formula("", patterns[:1]), *patterns[1:])
        return [
            (production, patterns)
            for production in productions(goal, primitive, self._intermediates, len(pattern.args))
            if len(production.arguments) == len(pattern.args)
        ]

    def _arguments(
        self, holes: tuple[tuple[Goal, Term], ...], size: int
    ) -> Iterator[tuple[Node, ...]]:
        """Every way to fill the holes with terms whose sizes add up to `size`."""
        for streams in self._divisions(holes, size):
            yield from _lazy_product(streams)

    def _divisions(
        self, holes: tuple[tuple[Goal, Term], ...], size: int
    ) -> Iterator[tuple[_Stream, ...]]:
        if not holes:
            if size == 0:
                yield ()
            return
        rest = holes[1:]
        for first_size in range(1 if rest else max(size, 1), size - len(rest) + 1):
            if stream := self._stream(*holes[0], first_size):
                for others in self._divisions(rest, size - first_size):
                    yield (stream, *others)

    def _build(
        self, goal: Goal, production: Production, children: tuple[Node, ...], pattern: Term
    ) -> Node | None:
        primitive, scope = production.primitive, self.grammar.scope
        term = Call(primitive.name, tuple(child.term for child in children), production.annotation)
        node = Node(term, goal.type, primitive.reads(children), primitive, children)
        if primitive.usage_error and primitive.usage_error(node, scope):
            return None
        if (most := self.grammar.most_learnt) and sum(map(_learnt_cost, node)) > most:
            return None
        readable = self.grammar.readable
        if readable is not None and goal.type != types.VARIABLES and not node.reads <= readable:
            return None
        junction = primitive.junction(node)
        contexts = [RuleContext(*junction, scope)] if junction else []
        if not junction or junction[0] is not node:
            contexts.append(RuleContext(node, None, scope))
        for context in contexts:
            for rule in context.node.primitive.rules if context.node.primitive else ():
                if rule.matches(context) and self._may_apply(rule, pattern):
                    self.pruned[rule.name] += 1
                    return None
        return node

    def _may_apply(self, rule: Rule, pattern: Term) -> bool:
        """Whether this search reaches the equivalent program that the rule prefers."""
        if rule.name in self.grammar.rules_off or (rule.needs and rule.needs not in self._allowed):
            return False
        if isinstance(pattern, Call):
            return rule.keeps_head and all(arg == ANYTHING for arg in pattern.args)
        return True


def _learnt_cost(node: Node) -> float:
    is_learnt = node.is_network or types.is_a(node.type, "Pred")
    return node.primitive.cost if node.primitive and is_learnt else 0.0


def _lazy_product(streams: tuple[_Stream, ...]) -> Iterator[tuple[Node, ...]]:
    # itertools.product would exhaust each stream before it yields anything.
    if not streams:
        yield ()
        return
    for others in _lazy_product(streams[:-1]):
        for last in streams[-1]:
            yield (*others, last)


def _stated_types(sketch: Term) -> Iterator[types.Type]:
    for part in terms.subterms(sketch):
        stated = part.result if isinstance(part, Call) else getattr(part, "type", None)
        if stated is not None:
            yield from filter(types.is_output, types.parts(stated))
