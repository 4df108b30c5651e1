"""Which programs a run trains. Like enumeration, this sees signatures and no data."""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from os import PathLike

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check, leaf
from houdini.language.primitives import PRIMITIVES
from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.language.scope import COLUMNS, Scope
from houdini.language.terms import Call, LanguageError, Quoted, Term, has_holes, subterms
from houdini.synthesis.enumeration import Enumerator, Space
from houdini.tasks.task import Task, as_task, scope_of

_PATIENCE = 3000  # programs in a row that read something else, before a set of inputs is given up


@dataclass(frozen=True)
class Proposals:
    programs: list[Node]
    exhausted: bool
    """Whether these are all the programs that the task allows."""
    enumerated: int
    pruned: Counter[str]


def enumerate_programs(task: Task | str | PathLike[str]) -> Iterator[str]:
    """The task's well-typed programs, smallest first. Its table is not opened.

    The selections on offer are each variable alone, and all but each.
    """
    task = as_task(task)
    scope = scope_of(task.spec)
    if not has_holes(task.sketch):
        return iter([show(_fixed_program(task, scope).term)])
    alone = [frozenset([name]) for name in scope.variables]
    selections = [*alone, *(frozenset(scope.variables) - one for one in alone)]
    programs = iter(_enumerator(task, scope, [names for names in selections if names]))
    if (first := next(programs, None)) is None:
        raise _nothing_fits(task)
    return (show(node.term) for node in chain([first], programs))


def propose(task: Task, scope: Scope, input_sets: Sequence[frozenset[str]]) -> Proposals:
    """Take in turn the smallest program over each set of inputs, and the smallest over any."""
    if not has_holes(task.sketch):
        return Proposals([_fixed_program(task, scope)], True, 1, Counter())
    # What the sketch names outright is read whatever fills its holes.
    named = (leaf(term, scope).reads for term in subterms(task.sketch) if _is_column(term, scope))
    fixed = frozenset[str]().union(*named)
    searches = [(_enumerator(task, scope, [names], names | fixed), names) for names in input_sets]
    searches.append((_enumerator(task, scope, input_sets), frozenset()))
    seen: set[Term] = set()
    queues = deque(_reading(names, enumerator, seen) for enumerator, names in searches)
    budget = task.spec.search.programs
    chosen: dict[Term, Node] = {}
    while queues and len(chosen) <= budget:
        queue = queues.popleft()
        if node := next((node for node in queue if node.term not in chosen), None):
            chosen[node.term] = node
            queues.append(queue)
    if not chosen:
        raise _nothing_fits(task)
    pruned = sum((enumerator.pruned for enumerator, _ in searches), Counter[str]())
    programs = list(islice(chosen.values(), budget))
    return Proposals(programs, len(chosen) <= budget, len(seen), pruned)


def reading_everything(scope: Scope) -> Term:
    """`mlp(concat(cnn(image), …, columns))`"""
    operands = [_as_operand(term, scope) for term in scope.references(PRIMITIVES)]
    return Call("mlp", (reduce(lambda right, left: Call("concat", (left, right)), operands[::-1]),))


def _as_operand(term: Term, scope: Scope) -> Term:
    return term if leaf(term, scope).type == types.VARIABLES else Call("cnn", (term,))


def _is_column(term: Term, scope: Scope) -> bool:
    if isinstance(term, Call):
        return term.name in scope.columns and term.name not in (*PRIMITIVES, COLUMNS)
    return isinstance(term, Quoted) and term.name in scope.columns


def _reading(names: frozenset[str], programs: Enumerator, seen: set[Term]) -> Iterator[Node]:
    misses = 0
    for node in programs:
        seen.add(node.term)
        misses = 0 if node.reads >= names else misses + 1
        if misses == 0:
            yield node
        elif misses > _PATIENCE:
            return


def _enumerator(
    task: Task,
    scope: Scope,
    selections: Sequence[frozenset[str]],
    readable: frozenset[str] | None = None,
) -> Enumerator:
    search = task.spec.search
    space = Space(scope, search.max_size, task.sketch, selections, search.primitives, readable)
    return Enumerator(space)


def _fixed_program(task: Task, scope: Scope) -> Node:
    try:
        return check(show(task.sketch), scope)
    except LanguageError as error:
        raise HoudiniError(f"{task.path}: [search] the program, {error}") from None


def _nothing_fits(task: Task) -> HoudiniError:
    return HoudiniError(
        f"{task.path}: [search] no well-typed program fits the sketch, the primitives and "
        f"max_size = {task.spec.search.max_size}. Allow more primitives or a larger size."
    )
