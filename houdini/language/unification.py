"""Solving for type and dimension variables."""

from typing import TypeAlias

from houdini.language.types import Constructed, Type, TypeVariable, variables_in

Substitution: TypeAlias = dict[TypeVariable, Type]


def resolve(type_: Type, solved: Substitution) -> Type:
    """Replace every solved variable by its solution."""
    if isinstance(type_, TypeVariable):
        return resolve(solved[type_], solved) if type_ in solved else type_
    if isinstance(type_, Constructed) and type_.args:
        return Constructed(type_.name, tuple(resolve(arg, solved) for arg in type_.args))
    return type_


def unify(left: Type, right: Type, solved: Substitution) -> Substitution | None:
    """Extend `solved` so that the two types are equal, or return None if nothing can."""
    left, right = resolve(left, solved), resolve(right, solved)
    if left == right:
        return solved
    if isinstance(left, TypeVariable):
        return None if left in variables_in(right) else {**solved, left: right}
    if isinstance(right, TypeVariable):
        return unify(right, left, solved)
    if isinstance(left, int) or isinstance(right, int):
        return None
    if left.name != right.name or len(left.args) != len(right.args):
        return None
    for one, other in zip(left.args, right.args, strict=True):
        if (extended := unify(one, other, solved)) is None:
            return None
        solved = extended
    return solved
