"""Writing out the library's terms that a formula holds, and naming each once."""

from collections.abc import Mapping
from itertools import count

from houdini.formulas.abstraction.known import Known, uses_in
from houdini.language.scope import reference
from houdini.language.syntax.printer import show
from houdini.language.terms import Term, substitute
from houdini.runs.result import Abbreviation
from houdini.synthesis.search.space import SearchSpace


def abbreviated(
    program: Term, offered: Mapping[str, Known], space: SearchSpace
) -> tuple[Term, Abbreviation | None]:
    """The program without its wrappers, and the same in terms of names."""
    if not (uses := uses_in(program)):
        return program, None
    names: dict[Term, str] = {}
    for use in uses:
        known = offered[use.name]
        stem = known.module if known.is_abstraction else f"{known.module}_part"
        options = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
        names[use] = next(n for n in options if n not in (*space.scope.variables, *names.values()))
    short = substitute(program, {use: reference(name, ()) for use, name in names.items()})
    modules = sorted({offered[use.name].module for use in uses})
    return substitute(program, {use: use.args[0] for use in uses}), Abbreviation(
        formula=show(short),
        definitions={names[use]: show(use.args[0]) for use in uses},
        modules={name: space.library.hashes[name] for name in modules},
    )
