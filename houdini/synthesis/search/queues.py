"""The queues from which programs are proposed: one for each prefix and each set of inputs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from typing import TypeAlias

from houdini.language import types
from houdini.language.checker import check, primitive_of
from houdini.language.queries import trains_images, with_role
from houdini.language.registry import Node, Registry, Role
from houdini.language.scope import Scope
from houdini.language.terms import Call, Quoted, Term, substitute, subterms
from houdini.language.types import Type
from houdini.synthesis.search.enumeration import ANYTHING, Enumerator, Grammar
from houdini.synthesis.search.functions import programs_calling
from houdini.synthesis.search.prefixes import PLACEHOLDER, Prefix, PrefixBuilder
from houdini.synthesis.search.priority import by_priority
from houdini.synthesis.search.space import SearchSpace

_PATIENCE = 3000  # programs in a row that read something else, before a set of inputs is given up
_MOST_PRIORITISED = 2500  # how many of the smallest programs on a list or graph are sorted
_CONTINUATIONS_OF_A_NETWORK = 3  # as it is, through a linear layer, and through an MLP
_SUMMARIES = 3  # of one input, among those that train no image network
_LONGEST_RECURRENCE = 200  # items. It takes a step for each, and forgets the early ones
_LARGE_BUDGET = 30  # beside formulas, only a larger one is spent on stacks of networks
_PARTIAL_WEIGHT = 0.3  # for programs that leave out some of the inputs

_Search: TypeAlias = tuple[Grammar, frozenset[str]]
"""A grammar, and the variables that its programs must read."""


@dataclass
class Queue:
    """Programs in the order in which to try them, with their share of the budget."""

    programs: Iterator[Node]
    weight: float = 1.0
    trains_images: bool | None = False
    """Whether its programs train an image network. None where only some may."""
    is_extra: bool = False
    """Whether its programs come on top of the budget, and so displace no others."""


class Queues:
    """Builds the queues of a search space, and counts what their enumerators visit."""

    def __init__(self, space: SearchSpace) -> None:
        self.space, self.scope = space, space.scope
        self.builder = PrefixBuilder(space.scope, space.registry)
        self.fresh = {n: p for n, p in space.registry.items() if p.role is not Role.TRAINED_MODULE}
        self.enumerators: list[Enumerator] = []
        self.seen: set[tuple[Type | None, Term]] = set()
        self.is_truncated = False
        self._cached_continuations: dict[Type, list[Node]] = {}

    def all(self) -> list[Queue]:
        space, scope = self.space, self.scope
        prefixes = [
            prefix
            for prefix in (*space.library.prefixes, *self._fresh_prefixes())
            if self._is_allowed(prefix.node)
        ]
        if space.sketch != ANYTHING or (scope.structured and not prefixes):
            return self._filling_the_sketch()
        if len(scope.variables) == 1 and scope.structured:
            return list(map(self._extending, prefixes))
        unstructured_scope = replace(
            scope, inputs={name: scope.inputs[name] for name in scope.visible}
        )
        share = _PARTIAL_WEIGHT if scope.structured else 1.0
        joined = zip_longest(*map(self._joining, self._summaries(prefixes)))
        return [
            *filter(None, chain(*joined)),  # each kind of summary gets its turn in a small budget
            *(replace(q, weight=share) for q in self._by_input_set(unstructured_scope, self.fresh)),
            *(
                self._extending(replace(prefix, weight=share * prefix.weight))
                for prefix in prefixes
            ),
            *(
                Queue(programs_calling(function, space), is_extra=True)
                for function in with_role(self.fresh, Role.LEARNT_FUNCTION)
                if function.name in space.allowed
            ),
        ]

    def _fresh_prefixes(self) -> Iterator[Prefix]:
        """The inputs themselves, and images through each network that could learn to read them."""
        for source in self.builder.inputs():
            if not types.is_a(types.item_of(source.type), "Image"):
                yield from self._widened(Prefix(source))
                continue
            for primitive in self.fresh.values():
                if primitive.is_network and not primitive.chooses_result:
                    yield from map(Prefix, self.builder.each_item(primitive, source))
            results: list[Type] = [types.REAL, types.HIDDEN, types.BOOL]
            if types.has_items(self.scope.outcome):
                results = [types.HIDDEN, types.item_of(self.scope.outcome)]
            elif not types.has_items(source.type):
                results = [self.scope.outcome] if len(self.scope.variables) == 1 else [types.HIDDEN]
            for result in results:
                yield from map(Prefix, self.builder.encoded(source, result))
        frozen = (
            p
            for p in self.space.library.prefixes
            if p.weight == 1 and not (p.node.is_network or trains_images(p.node))
        )
        yield from (wide for prefix in frozen for wide in islice(self._widened(prefix), 1, None))

    def _widened(self, prefix: Prefix) -> Iterator[Prefix]:
        """The prefix, and for message passing also its items mapped to the hidden width."""
        yield prefix
        type_ = prefix.node.type
        if not types.has_items(type_) or type_.args[1] == types.HIDDEN:
            return
        if type_.args[0] == types.GRAPH or types.has_items(self.scope.outcome):
            cheapest = with_role(self.fresh, Role.DENSE)[0]
            wide = self.builder.each_item(cheapest, prefix.node, types.HIDDEN)
            yield from (Prefix(node, prefix.weight) for node in wide)

    def _is_allowed(self, prefix: Node) -> bool:
        return all(node.name in self.space.allowed for node in prefix if node.name)

    def _extending(self, prefix: Prefix) -> Queue:
        """Programs that read nothing but the prefix."""
        slow, type_ = trains_images(prefix.node), prefix.node.type

        def programs() -> Iterator[Node]:
            continuations: Iterable[Node] = self._continuations(type_)
            if self.space.longest > _LONGEST_RECURRENCE:
                continuations = (c for c in continuations if not any(map(_is_recurrent, c)))
            if types.has_items(type_):
                continuations = by_priority(
                    continuations, self.space.registry, self.space.library.patterns
                )
            if prefix.node.is_network:  # after a network, try only the first few continuations
                continuations = islice(continuations, 1 if slow else _CONTINUATIONS_OF_A_NETWORK)
            for continuation in continuations:
                term = substitute(continuation.term, {PLACEHOLDER: prefix.node.term})
                if continuation.term == PLACEHOLDER and isinstance(term, Call):
                    term = replace(term, result=None)  # which the outcome's type now implies
                if (node := check(term, self.scope, self.space.registry)).primitive:
                    yield node

        # Without structured inputs, a module's programs must not displace the fresh ones.
        return Queue(programs(), prefix.weight, slow, is_extra=not self.scope.structured)

    def _continuations(self, type_: Type) -> list[Node]:
        """The smallest programs from a `PLACEHOLDER` of this type to the outcome."""
        if type_ not in self._cached_continuations:
            space, outcome = self.space, self.scope.outcome
            allowed = space.allowed
            if types.has_items(outcome):  # every item needs a prediction, so allow no filter
                allowed = allowed - {p.name for p in with_role(self.fresh, Role.FILTER)}
            grammar = space.grammar(Scope(outcome, inputs={PLACEHOLDER.name: type_}))
            enumerator = self._enumerator(
                replace(grammar, selections=(), allowed=allowed), self.fresh
            )
            most = _MOST_PRIORITISED if types.has_items(type_) else space.settings.programs
            found = self._cached_continuations[type_] = list(islice(enumerator, most))
            self.seen |= {(type_, node.term) for node in found}
            self.is_truncated |= len(found) == _MOST_PRIORITISED
        return self._cached_continuations[type_]

    def _summaries(self, prefixes: Sequence[Prefix]) -> Iterator[dict[Term, Node]]:
        """Ways to make every structured input a tensor: each one's best prefix, then the next."""
        options = {}
        for source in self.builder.inputs():
            nodes = [prefix.node for prefix in prefixes if prefix.node.reads == source.reads]
            nodes = [n for n in nodes if types.has_items(n.type) == types.has_items(source.type)]
            summaries = [
                s for node in nodes for s in self.builder.summaries(node) if self._is_allowed(s)
            ]
            quick = [node for node in summaries if not trains_images(node)][:_SUMMARIES]
            slow = [node for node in summaries if trains_images(node)]
            options[source.term] = quick + slow[:1] + slow[1:][-1:]
        for index in range(max(map(len, options.values()), default=0)):
            if all(options.values()):
                yield {
                    term: ranked[min(index, len(ranked) - 1)] for term, ranked in options.items()
                }

    def _joining(self, summaries: Mapping[Term, Node]) -> Iterator[Queue]:
        """Programs in which each structured input, as a tensor, is joined to the variables."""
        scope = self.scope
        inputs = {n: types.HIDDEN if n in scope.structured else t for n, t in scope.inputs.items()}
        terms = {term: node.term for term, node in summaries.items()}
        slow = any(map(trains_images, summaries.values()))
        for queue in self._by_input_set(replace(scope, inputs=inputs), self.fresh):
            reading_all = (node for node in queue.programs if scope.structured <= node.reads)
            programs = (
                check(substitute(n.term, terms), scope, self.space.registry) for n in reading_all
            )
            yield Queue(programs, trains_images=slow)

    def _filling_the_sketch(self) -> list[Queue]:
        queues = self._by_input_set(self.scope, self.space.registry, self.space.sketch)
        for queue in queues if self.scope.structured else ():
            smallest = list(islice(queue.programs, _MOST_PRIORITISED))
            self.is_truncated |= len(smallest) == _MOST_PRIORITISED
            valid = (node for node in smallest if not self.space.library.dataflow_error(node))
            queue.programs, queue.trains_images = by_priority(valid, self.space.registry), None
        return queues

    def _by_input_set(
        self, scope: Scope, registry: Registry, sketch: Term = ANYTHING
    ) -> list[Queue]:
        """The smallest programs over each set of inputs, and over any."""
        if not scope.variables:
            return []
        # What the sketch names outright is read whatever fills its holes.
        fixed = frozenset[str]().union(*_columns_named(sketch, scope, registry))
        sets = [names | scope.structured for names in self.space.input_sets]
        unrestricted = replace(self.space.grammar(scope, sketch), selections=sets)
        searches = [
            (replace(unrestricted, selections=[names], readable=names | fixed), names)
            for names in sets
        ]
        searches.append((unrestricted, frozenset[str]()))
        if sketch == ANYTHING and self.space.has_formulas:
            searches = self._beside_formulas(searches)
        return [
            Queue(self._reading(names, self._enumerator(grammar, registry)))
            for grammar, names in searches
        ]

    def _beside_formulas(self, searches: list[_Search]) -> list[_Search]:
        """Fewer near copies: two learnt parts on the first set and on all inputs, else one."""
        # The first set proposes twice, so that a small budget tries a regression and a network.
        first, *others, (unrestricted, _) = [searches[0], *searches]
        if self.space.settings.programs > _LARGE_BUDGET:
            return [first, *searches]
        wide = [first, first, (replace(unrestricted, selections=()), frozenset[str]())]
        return [
            *((replace(grammar, most_learnt=2), names) for grammar, names in wide),
            *((replace(grammar, most_learnt=1), names) for grammar, names in others[1:]),
        ]

    def _enumerator(self, grammar: Grammar, registry: Registry) -> Enumerator:
        self.enumerators.append(Enumerator(grammar, registry))
        return self.enumerators[-1]

    def _reading(self, names: frozenset[str], programs: Enumerator) -> Iterator[Node]:
        misses = 0
        for node in programs:
            self.seen.add((None, node.term))
            misses = 0 if node.reads >= names else misses + 1
            if misses == 0:
                yield node
            elif misses > _PATIENCE:
                return


def _is_recurrent(node: Node) -> bool:
    return node.name == "fold" and node.children[0].name != "add"


def _columns_named(sketch: Term, scope: Scope, registry: Registry) -> Iterator[frozenset[str]]:
    for term in subterms(sketch):
        is_input = not primitive_of(term, scope, registry)
        if isinstance(term, Call | Quoted) and is_input and term.name in scope.variables:
            yield frozenset([term.name])
