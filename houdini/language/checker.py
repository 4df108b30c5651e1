"""Type inference: from a term to a tree in which every type is solved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from houdini.errors import counted, listing, suggestion
from houdini.language import types
from houdini.language.arithmetic import FIELD, is_call
from houdini.language.lists.terms import ACC, ITEM, fused, has_item_formula, mentions
from houdini.language.lists.typing import scalar_of, value_type
from houdini.language.operators import CONVERSION, ITEM_FORMULA, WITH_FORMULAS
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import FORMULA_ROLES, Node, Primitive, Registry, Requirement, Role
from houdini.language.scope import COLUMNS, Scope
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import is_identifier, show, show_type
from houdini.language.terms import (
    MODULE,
    Call,
    Hole,
    LanguageError,
    Levels,
    Number,
    Quoted,
    Selection,
    Span,
    Term,
)
from houdini.language.types import Type, TypeVariable
from houdini.language.unification import Substitution, resolve, unify

# The types that one number stands for: as the outcome's value, its log odds or its log hazard.
_LINKED = (types.REAL, types.BOOL, types.SURVIVAL)


def check(program: str | Term, scope: Scope, registry: Registry = PRIMITIVES) -> Node:
    """Type a whole program, or raise a `LanguageError`."""
    with _parsed(program, registry) as term:
        inference = _Inference(scope, registry)
        draft = inference.program(term)
        inference.apply_defaults()
        inference.check_requirements()
        return inference.finish(draft)


def check_sketch(sketch: str | Term, scope: Scope, registry: Registry = PRIMITIVES) -> Term:
    """Check as much of a program with holes as does not depend on how they are filled."""
    with _parsed(sketch, registry) as term:
        _Inference(scope, registry).program(term)
        return term


def leaf(term: Term, scope: Scope) -> Node:
    """Type an input or a literal."""
    if isinstance(term, Number):
        return Node(term, types.COUNT if isinstance(term.value, int) else types.NUMBER)
    if isinstance(term, Levels):
        return Node(term, types.LEVELS)
    if isinstance(term, Selection):
        if unknown := sorted(term.names.difference(scope.variables)):
            hint = suggestion(unknown[0], scope.variables)
            raise LanguageError(f"expected a variable, found '{unknown[0]}'. {hint}", term.span)
        return Node(term, types.SELECTION)
    if isinstance(term, Hole):
        raise LanguageError(
            "expected a whole program, found a hole. Give it as a sketch.", term.span
        )
    if (source := scope.lookup(term)) is None:
        hint = suggestion(term.name, scope.names)
        raise LanguageError(f"expected an input, found '{term.name}'. {hint}", term.span)
    return Node(term, source.type, frozenset(source.variables))


def value_leaf(term: Term, scope: Scope) -> Node | None:
    """Type a literal or a variable as a part of a formula. None for any other term."""
    if isinstance(term, Number):
        return Node(term, types.NUMBER)
    if term in scope.bound:
        return Node(term, scope.bound[term])
    if (scalar := scope.scalar(term)) is None:
        return None
    assert isinstance(term, Call | Quoted)
    return Node(
        term, types.NUMBER if scalar.kind == "Real" else types.LEVEL, frozenset([term.name])
    )


def _item_formula(use: Call, type_: Type, scope: Scope, registry: Registry) -> Node:
    """Type the formula of a `map`, a `filter` or a `fold`, in a scope that also has the item."""
    assert isinstance(type_, types.Constructed)
    term, given = use.args[0], type_.args[0]
    item = given.args[1] if types.is_a(given, types.TUPLE) else given
    result = types.CONDITION if types.is_a(type_, "Pred") else types.NUMBER
    scope = replace(scope, outcome=result, item=fused(use.args[-1]).value, bound={})
    bound: dict[Term, Type] = {ITEM: value_type(item, replace(ITEM, span=term.span), scope)}
    if use.name == "fold":
        bound[ACC] = types.NUMBER
    body = check(term, replace(scope, bound=bound), registry)
    for node in (node for node in body if node.primitive and mentions(node.term, *bound)):
        assert node.primitive
        if not (node.primitive.operation or node.name in ("", "in", "missing", FIELD)):
            reason = f"expected only arithmetic and tests on the item, found {node.name}."
            raise LanguageError(f"{reason} Apply it with a map of its own.", node.term.span)
    return Node(term, type_, body.reads, ITEM_FORMULA, (body,))


def primitive_of(term: Term, scope: Scope, registry: Registry) -> Primitive | None:
    """The primitive that a term calls. An input hides an operator of the same name."""
    if has_item_formula(term):
        return WITH_FORMULAS[term.name]
    if term in scope.bound:
        return None
    if not isinstance(term, Call) or (primitive := registry.get(term.name)) is None:
        return None
    is_input = not term.args and (term.name in scope.inputs or scope.scalar(term))
    return None if is_input and primitive.role in FORMULA_ROLES else primitive


def starts_formula(term: Term, scope: Scope, registry: Registry) -> bool:
    """Whether the term is an operator's use, a literal, a variable or a hole for a Number."""
    if primitive := primitive_of(term, scope, registry):
        return primitive.role in FORMULA_ROLES
    return term == Hole(types.NUMBER) or (term != Call(COLUMNS) and bool(value_leaf(term, scope)))


def gives_number(term: Term, scope: Scope, registry: Registry) -> bool:
    """Whether the term starts a formula, or is a choice with such a term as a branch."""
    branches = _branches(term, primitive_of(term, scope, registry))
    return starts_formula(term, scope, registry) or any(
        gives_number(branch, scope, registry) for branch in branches
    )


def _branches(term: Term, primitive: Primitive | None) -> list[Term]:
    """The arguments among which a choice, such as `if` or `branch`, takes its result."""
    if not (isinstance(term, Call) and primitive and isinstance(primitive.result, TypeVariable)):
        return []
    pairs = zip(primitive.parameters, term.args, strict=False)
    branches = [arg for parameter, arg in pairs if parameter == primitive.result]
    return branches if len(branches) > 1 else []


@contextmanager
def _parsed(program: str | Term, registry: Registry) -> Iterator[Term]:
    """Yield the parsed and unfolded term. Errors in the block are made to point into its text."""
    term = parse(program) if isinstance(program, str) else program
    try:
        yield _unfolded(term, registry)
    except LanguageError as error:
        raise (error.within(program) if isinstance(program, str) else error) from None


def _unfolded(term: Term, registry: Registry) -> Term:
    if not isinstance(term, Call):
        return term
    primitive = registry.get(term.name)
    is_applied = primitive and len(term.args) == len(primitive.parameters)
    if is_applied and primitive and primitive.unfold and (plainer := primitive.unfold(term)):
        return _unfolded(plainer, registry)
    return replace(term, args=tuple(_unfolded(arg, registry) for arg in term.args))


@dataclass(frozen=True)
class _Draft:
    """A node whose type may still hold unsolved type variables."""

    term: Term
    type: Type
    primitive: Primitive | None = None
    children: tuple["_Draft", ...] = ()
    leaf: Node | None = None


@dataclass(frozen=True)
class _Obligation:
    """A requirement at one use of a primitive, to be checked once its type is solved."""

    primitive: Primitive
    requirement: Requirement
    type: Type
    span: Span


class _Inference:
    def __init__(self, scope: Scope, registry: Registry) -> None:
        self.scope = scope
        self.registry = registry
        self.solved: Substitution = {}
        self.obligations: list[_Obligation] = []
        self.open_results: list[Type] = []
        self.serial = count()

    def program(self, term: Term) -> _Draft:
        outcome, where = self.scope.outcome, " (the outcome's type)"
        if outcome in _LINKED and gives_number(term, self.scope, self.registry):
            draft = _Draft(term, outcome, CONVERSION, (self.as_type(term, types.NUMBER, where),))
        else:
            draft = self.as_type(term, outcome, where)
        self.check_requirements()
        return draft

    def as_type(self, term: Term, expected: Type, where: str) -> _Draft:
        """Type a term whose context expects a type, converting it if that is allowed."""
        expected = resolve(expected, self.solved)
        is_value = expected in types.FORMULA_TYPES and starts_formula(
            term, self.scope, self.registry
        )
        if is_value and not primitive_of(term, self.scope, self.registry):
            node = value_leaf(term, self.scope)
        else:
            node = None
        draft = _Draft(term, node.type, leaf=node) if node else self.infer(term)
        if self.converts(term, resolve(draft.type, self.solved), expected):
            return _Draft(term, expected, CONVERSION, (draft,))
        self.expect(expected, draft.type, term.span, where)
        return draft

    def converts(self, term: Term, found: Type, expected: Type) -> bool:
        """Whether a term of one type can be read as another."""
        scalar = scalar_of(term, self.scope)
        if expected == types.LEVEL and scalar is None:
            reason = f"expected the name of a variable, found {show(term)}."
            raise LanguageError(reason, term.span)
        if scalar is None or found not in (types.LEVEL, types.NUMBER) or found == expected:
            return expected == types.NUMBER and found in (*_LINKED, types.CONDITION)
        if expected == types.NUMBER and scalar.numbers is None:
            example = show(Call("in", (term, Levels(scalar.levels[:1]))))
            reason = f"expected a number, found the levels {listing(scalar.levels, 5)}."
            raise LanguageError(f"{reason} Test them, as in ({example}).", term.span)
        is_flag = expected == types.CONDITION and scalar.kind == "Bool"
        return is_flag or expected in (types.NUMBER, types.LEVEL)

    def infer(self, term: Term) -> _Draft:
        if term in self.scope.bound:
            return _Draft(term, self.scope.bound[term], leaf=value_leaf(term, self.scope))
        if isinstance(term, Hole):
            stated = TypeVariable("a") if term.type is None else term.type
            return _Draft(term, resolve(stated, self.renaming(stated)))
        if isinstance(term, Call) and (primitive := primitive_of(term, self.scope, self.registry)):
            return self.infer_call(term, primitive)
        if isinstance(term, Call) and term.name.startswith(MODULE):
            modules = [name for name in self.registry if name.startswith(MODULE)]
            hint = suggestion(term.name, modules) if modules else "Give its library with --library."
            reason = f"expected a module that fits the task, found '{term.name}'. {hint}"
            raise LanguageError(reason, _name_span(term))
        if isinstance(term, Call) and (term.args or self.scope.lookup(term) is None):
            names = dict.fromkeys(() if term.args else (*self.scope.names, *self.scope.scalars))
            known = [*filter(is_identifier, self.registry), *names]
            wanted = "a function" if term.args else "an input or a primitive"
            reason = f"expected {wanted}, found '{term.name}'. {suggestion(term.name, known)}"
            raise LanguageError(reason, _name_span(term))
        node = leaf(term, self.scope)
        if isinstance(term, Call) and term.result is not None:
            self.expect(term.result, node.type, term.span, "")
        return _Draft(term, node.type, leaf=node)

    def infer_call(self, term: Call, primitive: Primitive) -> _Draft:
        parameters = primitive.parameters_for(len(term.args))
        given, arity = len(term.args), len(parameters)
        if given != arity and not (given == arity - 1 and primitive.is_passable):
            reason = (
                f"expected {counted(arity, 'argument')} to {term.name}, found {given}. "
                f"Its type is {primitive.signature}."
            )
            raise LanguageError(reason, term.span)
        if primitive.typed:
            children = tuple(map(self.infer, term.args))
            found = [resolve(child.type, self.solved) for child in children]
            return _Draft(term, primitive.typed(term, found, self.scope), primitive, children)
        fresh = self.renaming(*primitive.parameters, primitive.result)
        result = resolve(primitive.result, fresh)
        if term.result is not None:
            stated = resolve(term.result, self.renaming(term.result))
            self.expect(stated, result, _name_span(term), f" as the result of {term.name}")
        if primitive.chooses_result:
            self.open_results.append(result)
        spans = {p: arg.span for p, arg in zip(primitive.parameters, term.args, strict=False)}
        self.obligations += [
            _Obligation(
                primitive,
                requirement,
                resolve(requirement.type, fresh),
                spans.get(requirement.type, _name_span(term)),
            )
            for requirement in primitive.requires
        ]
        pairs = list(zip(parameters, term.args, strict=False))
        if any(gives_number(b, self.scope, self.registry) for b in _branches(term, primitive)):
            self.expect(types.NUMBER, result, term.span, f" as the result of {term.name}")
        children = tuple(
            _Draft(term, resolve(parameter, fresh), ITEM_FORMULA)
            if index == 1 and has_item_formula(term)
            else self.as_type(
                arg, resolve(parameter, fresh), f" as argument {index} of {term.name}"
            )
            for index, (parameter, arg) in enumerate(pairs, start=1)
        )
        return _Draft(term, resolve(primitive.type_with(given), fresh), primitive, children)

    def renaming(self, *signature: Type) -> Substitution:
        """Map each type variable of the signature to a fresh one."""
        serial = next(self.serial)
        variables = (v for part in signature for v in types.variables_in(part))
        return {v: TypeVariable(f"{v.name}'{serial}") for v in variables}

    def expect(self, expected: Type, found: Type, span: Span, where: str) -> None:
        solved = unify(expected, found, self.solved)
        if solved is None:
            reason = f"expected {self.shown(expected)}{where}, found {self.shown(found)}."
            if found == types.NUMBER and types.is_a(expected, "Ordinal"):
                reason += (
                    " Give it a threshold between each two classes, as in ordinal(2 * x, -1, 1)."
                )
            elif found == types.NUMBER and types.is_a(expected, "Category"):
                reason += " Give classes their log odds, as in {mild: 2 * x, severe: 3 * x - 1}."
            raise LanguageError(reason, span)
        self.solved = solved

    def shown(self, type_: Type) -> str:
        return show_type(resolve(type_, self.solved))

    def unmet(self, solved: Substitution) -> Iterator[_Obligation]:
        for obligation in self.obligations:
            type_ = resolve(obligation.type, solved)
            if not types.variables_in(type_) and not obligation.requirement.holds(type_):
                yield obligation

    def check_requirements(self) -> None:
        for obligation in self.unmet(self.solved):
            reason = (
                f"{obligation.primitive.name} expected {obligation.requirement.expected}, "
                f"found {self.shown(obligation.type)}."
            )
            raise LanguageError(reason, obligation.span)

    def apply_defaults(self) -> None:
        for result in self.open_results:
            attempts = (unify(result, type_, self.solved) for type_ in types.DEFAULT_RESULTS)
            if options := [solved for solved in attempts if solved is not None]:
                self.solved = min(options, key=lambda solved: len(list(self.unmet(solved))))

    def finish(self, draft: _Draft) -> Node:
        if draft.primitive is None:
            return draft.leaf or leaf(draft.term, self.scope)
        children = tuple(self.finish(child) for child in draft.children)
        type_ = resolve(draft.type, self.solved)
        if draft.primitive is ITEM_FORMULA:
            assert isinstance(draft.term, Call)
            return _item_formula(draft.term, type_, self.scope, self.registry)
        if types.variables_in(type_):
            reason = f"expected a type with every size stated, found {show_type(type_)}."
            raise LanguageError(reason, draft.term.span)
        primitive = draft.primitive
        node = Node(draft.term, type_, primitive.reads(children), primitive, children)
        if primitive.usage_error and (usage_error := primitive.usage_error(node, self.scope)):
            raise LanguageError(f"{primitive.name} {usage_error}", draft.term.span)
        if primitive.role is not Role.OPERATOR and (made := [*filter(_is_for_formulas, children)]):
            reason = f"expected a list that a network can read, found {made[0]}. Map it to numbers."
            raise LanguageError(reason, made[0].term.span)
        return node


def _is_for_formulas(node: Node) -> bool:
    """Whether it is a list of records or levels that an operator made, and so has no encoding."""
    while node.name == "filter" and len(node.children) == 2:
        node = node.children[1]
    is_made = is_call(node.term, "zip", "pairs", FIELD) and types.has_items(node.type)
    return is_made and types.item_of(node.type) != types.NUMBER


def _name_span(term: Call | Quoted) -> Span:
    return term.span[0], term.span[0] + len(term.name)
