"""Primitives that users define and register."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from houdini.common.choices import accepts
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, counted, suggestion
from houdini.language import symmetry, types
from houdini.language.operators import OPERATORS
from houdini.language.primitives import BUILT_IN, PRIMITIVES, users_primitives
from houdini.language.registry import FORMULA_ROLES, Operation, Primitive, Role
from houdini.language.scope import COLUMNS
from houdini.language.syntax.parser import parse_type
from houdini.language.syntax.printer import is_identifier, show_type
from houdini.language.terms import LanguageError
from houdini.library.devices import seeded
from houdini.library.modules.backbones import FRESH_RATE
from houdini.library.modules.context import BuildContext
from houdini.library.modules.formulas import Operator
from houdini.library.modules.functions import LearntFunction, elementwise
from houdini.library.modules.layers import ModuleStack, output_activation

TRIAL_SEED = seed_for(0, "trial")
"""For a user's network that is built only to be checked. It is no seed that a user would pick."""

_TRIAL_ROWS = 2
_USERS_ERRORS = (RuntimeError, TypeError, ValueError, AttributeError, IndexError)

_REPLACEABLE = ("tanh", "asin", "mean_pool", "max_pool")
"""Built-in names that users' own primitives may take."""


def register_primitive(
    name: str, signature: str, constructor: Callable[..., Any], *, search: bool = True
) -> None:
    """Add a network or a function of columns to the language.

    A network, such as `("gru", "List[Real] -> Tensor[32]", MyGru)`, is given by a constructor
    without arguments. It maps a batch to a batch: images come as `[batch, channels, height,
    width]` from 0 to 1, and a list as its padded values and a weight for each. For `Bool` and for
    classes it returns logits.

    A function of columns, such as `("bmi", "Real -> Real -> Real", lambda kg, m: kg / m**2)`, is a
    part of formulas. It takes a tensor `[batch, 1]` for each argument, in the data's own units, and
    returns one. If it has weights, give the constructor of its module in its place.

    With `search` false, only sketches, programs and libraries use it.
    """
    location = f"register_primitive('{name}')"
    taken = BUILT_IN.keys() - {*OPERATORS, *_REPLACEABLE}
    if not is_identifier(name) or name in (*taken, COLUMNS):
        raise HoudiniError(f"{location}: the name is taken, or is no identifier. Choose another.")
    try:
        type_ = parse_type(signature)
    except LanguageError as error:
        raise HoudiniError(f"{location}: the signature, {error}") from None
    arity = _numbers_taken(type_)
    if not (types.is_a(type_, types.FUNCTION) and (arity or _is_supported(type_))):
        raise HoudiniError(
            f"{location}: '{signature}' is not a signature that it can have. Write argument -> "
            "result with every size stated. Both may be Real, Bool, Category, Ordinal or Tensor, "
            "and the argument also an Image or a List of those others. A function of several "
            "columns takes and returns only numbers, as in Real -> Real -> Real."
        )
    if isinstance(constructor, nn.Module):
        raise HoudiniError(
            f"{location}: this is a network. Give the class or function that builds it."
        )
    has_weights = not arity or _is_constructor(constructor, arity)
    # A network from one Real reads standard scores, such as the items of a list.
    if has_weights and arity < 2 and type_ != types.function(types.NUMBER, types.NUMBER):
        argument, result = type_.args
        _check_constructor(constructor, trial_batch(argument), result, location)
        primitive = Primitive(name, show_type(type_), partial(_build, constructor), cost=0.5)
    elif name in OPERATORS and name not in _REPLACEABLE:
        raise HoudiniError(f"{location}: formulas have an operator of that name. Choose another.")
    else:
        primitive = _function_of_columns(name, arity, constructor, has_weights, location)
    PRIMITIVES[name] = replace(primitive, searched=search)


def registered(name: str) -> tuple[Primitive, Callable[[], nn.Module]]:
    """A user's primitive, and its constructor."""
    primitive = PRIMITIVES.get(name)
    if name in users_primitives() and PRIMITIVES[name].role in FORMULA_ROLES:
        raise HoudiniError(
            f"'{name}' is a function of columns, and a library takes only a network of one "
            "argument. Call it in a task's program instead."
        )
    if primitive is None or not isinstance(primitive.module, partial):
        custom_names = users_primitives()
        raise HoudiniError(
            f"You have registered no primitive '{name}'. {suggestion(name, sorted(custom_names))}"
            if custom_names
            else f"You have registered no primitive. First call houdini.register_primitive("
            f'"{name}", signature, constructor), or put that call in a file and start the command '
            "with: houdini --plugin FILE"
        )
    return primitive, primitive.module.args[0]


def _function_of_columns(
    name: str, arity: int, given: Callable[..., Any], has_weights: bool, location: str
) -> Primitive:
    signature = " -> ".join(["Number"] * (arity + 1))
    record = partial(Primitive, name, signature, rules=(symmetry.folded_constants,))
    generator = torch.Generator()
    batch = [1 + torch.rand(_TRIAL_ROWS, 1, generator=generator) for _ in range(arity)]
    if has_weights:
        _check_constructor(given, batch, types.NUMBER, location)
        return record(partial(LearntFunction, given), role=Role.LEARNT_FUNCTION)
    _check_function(given, batch, location)
    return record(Operator, role=Role.OPERATOR, operation=Operation(partial(elementwise, given)))


def _numbers_taken(signature: types.Type) -> int:
    """The number of arguments, curried or in a tuple, of a function of numbers. Otherwise 0."""
    arguments: list[types.Type] = []
    while types.is_a(signature, types.FUNCTION):
        argument, signature = signature.args
        arguments += argument.args if types.is_a(argument, types.TUPLE) else [argument]
    return len(arguments) if {*arguments, signature} <= {types.REAL, types.NUMBER} else 0


def _is_constructor(given: Callable[..., Any], arity: int) -> bool:
    """Whether it builds a module, as opposed to computing with `arity` tensors."""
    if isinstance(given, type):
        return True
    if not accepts(given, arity):
        return accepts(given, 0)
    try:  # its parameters may be options with defaults
        with seeded(TRIAL_SEED):
            return isinstance(given(), nn.Module)
    except _USERS_ERRORS:
        return False


def _is_supported(signature: types.Constructed) -> bool:
    argument, result = signature.args
    item = types.item_of(argument)
    fits = types.is_output(item) and argument in (item, types.collection(types.LIST, item))
    is_image = types.is_a(argument, "Image")
    return (fits or is_image) and types.is_output(result) and not types.variables_in(signature)


def trial_batch(argument: types.Type) -> list[Tensor]:
    """Arguments that a user's network of this type must accept."""
    shape, generator = types.dimensions(types.item_of(argument)) or (1,), torch.Generator()
    if not types.has_items(argument):
        return [torch.rand(_TRIAL_ROWS, *shape, generator=generator)]
    return [torch.rand(_TRIAL_ROWS, 3, *shape, generator=generator), torch.ones(_TRIAL_ROWS, 3)]


@torch.no_grad()
def _check_constructor(
    constructor: Callable[[], nn.Module], batch: list[Tensor], result: types.Type, location: str
) -> None:
    given = " and ".join(str(list(tensor.shape)) for tensor in batch)
    wanted = torch.Size(types.dimensions(result) or (1,))
    try:
        with seeded(TRIAL_SEED):
            found = constructor().eval()(*batch).shape
    except _USERS_ERRORS as error:
        raise HoudiniError(
            f"{location}: its network fails on a batch of shape {given} ({error}). Give a "
            "constructor without arguments, of a torch module that fits the signature."
        ) from error
    if found[:1] != (_TRIAL_ROWS,) or found[1:].numel() != wanted.numel():
        raise HoudiniError(
            f"{location}: for a batch of shape {given} its network returns {list(found)}, and "
            f"{show_type(result)} needs {[_TRIAL_ROWS, *wanted]}. Correct one of the two."
        )


@torch.enable_grad()
def _check_function(function: Callable[..., Tensor], batch: list[Tensor], location: str) -> None:
    # Constants are fitted through the function, so it must take tensors that need gradients.
    columns = [column.double().requires_grad_() for column in batch]
    try:
        with seeded(TRIAL_SEED):
            together = elementwise(function, torch, *columns)
            alone = [elementwise(function, torch, *row) for row in zip(*columns, strict=True)]
    except _USERS_ERRORS as error:
        raise HoudiniError(
            f"{location}: the function fails on {counted(len(batch), 'tensor')} of shape "
            f"[batch, 1], or returns no such tensor ({error}). Give it one parameter for each "
            "argument of the signature, and compute with torch."
        ) from error
    if not torch.allclose(together, torch.stack(alone), equal_nan=True):
        raise HoudiniError(
            f"{location}: its result for a row depends on the other rows, or on chance. Compute "
            "each row's result from that row alone."
        )


def _build(constructor: Callable[[], nn.Module], context: BuildContext) -> nn.Module:
    return nn.Sequential(
        ModuleStack(context, constructor, FRESH_RATE), output_activation(context.result)
    )
