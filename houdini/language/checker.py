"""Type inference: from a term to a tree in which every type is solved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from houdini.errors import counted, suggestion
from houdini.language import types
from houdini.language.parser import parse
from houdini.language.primitives import PRIMITIVES
from houdini.language.printer import show_type
from houdini.language.registry import Node, Primitive, Registry, Requirement
from houdini.language.scope import Scope
from houdini.language.terms import (
    MODULE,
    Call,
    Hole,
    LanguageError,
    Number,
    Quoted,
    Selection,
    Span,
    Term,
)
from houdini.language.types import Type, TypeVariable
from houdini.language.unification import Substitution, resolve, unify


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
        return Node(term, types.COUNT)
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
    if primitive and primitive.unfold and len(term.args) == len(primitive.parameters):
        return _unfolded(primitive.unfold(term), registry)
    return replace(term, args=tuple(_unfolded(arg, registry) for arg in term.args))


@dataclass(frozen=True)
class _Draft:
    """A node whose type may still hold unsolved type variables."""

    term: Term
    type: Type
    primitive: Primitive | None = None
    children: tuple["_Draft", ...] = ()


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
        draft = self.infer(term)
        self.expect(self.scope.outcome, draft.type, term.span, " (the outcome's type)")
        self.check_requirements()
        return draft

    def infer(self, term: Term) -> _Draft:
        if isinstance(term, Hole):
            stated = TypeVariable("a") if term.type is None else term.type
            return _Draft(term, resolve(stated, self.renaming(stated)))
        if isinstance(term, Call) and term.name in self.registry:
            return self.infer_call(term, self.registry[term.name])
        if isinstance(term, Call) and term.name.startswith(MODULE):
            modules = [name for name in self.registry if name.startswith(MODULE)]
            hint = suggestion(term.name, modules) if modules else "Give its library with --library."
            reason = f"expected a module that fits the task, found '{term.name}'. {hint}"
            raise LanguageError(reason, _name_span(term))
        if isinstance(term, Call) and (term.args or self.scope.lookup(term) is None):
            known = [*self.registry, *(() if term.args else self.scope.names)]
            wanted = "a function" if term.args else "an input or a primitive"
            reason = f"expected {wanted}, found '{term.name}'. {suggestion(term.name, known)}"
            raise LanguageError(reason, _name_span(term))
        type_ = leaf(term, self.scope).type
        if isinstance(term, Call) and term.result is not None:
            self.expect(term.result, type_, term.span, "")
        return _Draft(term, type_)

    def infer_call(self, term: Call, primitive: Primitive) -> _Draft:
        given, arity = len(term.args), len(primitive.parameters)
        if given != arity and not (given == arity - 1 and primitive.is_passable):
            reason = (
                f"expected {counted(arity, 'argument')} to {term.name}, found {given}. "
                f"Its type is {primitive.signature}."
            )
            raise LanguageError(reason, term.span)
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
        children = tuple(self.infer(arg) for arg in term.args)
        for index, (parameter, child) in enumerate(
            zip(primitive.parameters, children, strict=False)
        ):
            where = f" as argument {index + 1} of {term.name}"
            self.expect(resolve(parameter, fresh), child.type, child.term.span, where)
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
            return leaf(draft.term, self.scope)
        children = tuple(self.finish(child) for child in draft.children)
        type_ = resolve(draft.type, self.solved)
        if types.variables_in(type_):
            reason = f"expected a type with every size stated, found {show_type(type_)}."
            raise LanguageError(reason, draft.term.span)
        primitive = draft.primitive
        node = Node(draft.term, type_, primitive.reads(children), primitive, children)
        if primitive.usage_error and (usage_error := primitive.usage_error(node, self.scope)):
            raise LanguageError(f"{primitive.name} {usage_error}", draft.term.span)
        return node


def _name_span(term: Call | Quoted) -> Span:
    return term.span[0], term.span[0] + len(term.name)
