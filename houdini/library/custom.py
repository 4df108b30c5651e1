"""Primitives that users define and register."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, suggestion
from houdini.language import types
from houdini.language.operators import OPERATORS
from houdini.language.parser import parse_type
from houdini.language.primitives import BUILT_IN, PRIMITIVES, users_primitives
from houdini.language.printer import is_identifier, show_type
from houdini.language.registry import Primitive
from houdini.language.scope import COLUMNS
from houdini.language.terms import LanguageError
from houdini.library.devices import seeded
from houdini.library.modules.backbones import FRESH_RATE
from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import ModuleStack, output_activation

TRIAL_SEED = seed_for(0, "trial")
"""For a user's network that is built only to be checked. It is no seed that a user would pick."""

_TRIAL_ROWS = 2


def register_primitive(
    name: str, signature: str, constructor: Callable[[], nn.Module], *, search: bool = True
) -> None:
    """Add a primitive, such as `("gru", "List[Real] -> Tensor[32]", MyGru)`, to the language.

    The constructor's network maps a batch to a batch: images come as `[batch, channels, height,
    width]` from 0 to 1, and a list as its padded values and a weight for each. For `Bool` and for
    classes it returns logits. With `search` false, only sketches and libraries use it.
    """
    location = f"register_primitive('{name}')"
    if not is_identifier(name) or name in (*(BUILT_IN.keys() - OPERATORS.keys()), COLUMNS):
        raise HoudiniError(f"{location}: the name is taken, or is no identifier. Choose another.")
    try:
        type_ = parse_type(signature)
    except LanguageError as error:
        raise HoudiniError(f"{location}: the signature, {error}") from None
    if not (types.is_a(type_, types.FUNCTION) and _is_supported(type_)):
        raise HoudiniError(
            f"{location}: '{signature}' is not a signature that it can have. Write argument -> "
            "result with every size stated. Both may be Real, Bool, Category, Ordinal or Tensor, "
            "and the argument also an Image or a List of those others."
        )
    if isinstance(constructor, nn.Module):
        raise HoudiniError(
            f"{location}: this is a network. Give the class or function that builds it."
        )
    _check_constructor(constructor, type_, location)
    build = partial(_build, constructor)
    PRIMITIVES[name] = Primitive(name, show_type(type_), build, cost=0.5, searched=search)


def registered(name: str) -> tuple[Primitive, Callable[[], nn.Module]]:
    """A user's primitive, and its constructor."""
    primitive = PRIMITIVES.get(name)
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


def _is_supported(signature: types.Constructed) -> bool:
    argument, result = signature.args
    item = types.item_of(argument)
    fits = types.is_output(item) and argument in (item, types.collection(types.LIST, item))
    is_image = types.is_a(argument, "Image")
    return (fits or is_image) and types.is_output(result) and not types.variables_in(signature)


def trial_batch(argument: types.Type) -> list[Tensor]:
    """Arguments that a user's network of this type must accept."""
    shape, generator = types.dimensions(types.item_of(argument)) or (1,), torch.Generator()
    if not types.is_list_or_graph(argument):
        return [torch.rand(_TRIAL_ROWS, *shape, generator=generator)]
    return [torch.rand(_TRIAL_ROWS, 3, *shape, generator=generator), torch.ones(_TRIAL_ROWS, 3)]


@torch.no_grad()
def _check_constructor(
    constructor: Callable[[], nn.Module], type_: types.Constructed, location: str
) -> None:
    argument, result = type_.args
    batch = trial_batch(argument)
    given = " and ".join(str(list(tensor.shape)) for tensor in batch)
    wanted = torch.Size(types.dimensions(result) or (1,))
    try:
        with seeded(TRIAL_SEED):
            found = constructor().eval()(*batch).shape
    except (RuntimeError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise HoudiniError(
            f"{location}: its network fails on a batch of shape {given} ({error}). Give a "
            "constructor without arguments, of a torch module that fits the signature."
        ) from error
    if found[:1] != (_TRIAL_ROWS,) or found[1:].numel() != wanted.numel():
        raise HoudiniError(
            f"{location}: for a batch of shape {given} its network returns {list(found)}, and "
            f"{show_type(result)} needs {[_TRIAL_ROWS, *wanted]}. Correct one of the two."
        )


def _build(constructor: Callable[[], nn.Module], context: BuildContext) -> nn.Module:
    return nn.Sequential(
        ModuleStack(context, constructor, FRESH_RATE), output_activation(context.result)
    )
