"""A trained module as a primitive: frozen, or copied and fine-tuned."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain

import torch
from torch import Tensor, nn

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Primitive, Role
from houdini.language.terms import MODULE, TUNED, Number
from houdini.library.compiler import Population
from houdini.library.devices import CPU
from houdini.library.generative.experts import Harmoniser
from houdini.library.modules.backbones import TUNING_RATE, Backbone
from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import ModuleStack, NoWeightDecay, stacked_name
from houdini.library.store.entries import EXPERTS, Architecture
from houdini.library.values import Batch, Items, Layout, Value, broadcast_members
from houdini.library.weights import Weights, with_prefix, without_prefix

# The first part of a weight's name says what it belongs to.
OWN_WEIGHTS, PART, CONVERSION = "own/", "part/", "conversion/"
RESULT, UNITS = "result", "units"
_SINGLE_NETWORK_PREFIX = f"{OWN_WEIGHTS}body.function.0."
_EXPERTS = Primitive(
    EXPERTS, "Count -> a -> a", "houdini.library.modules.networks:competing_experts"
)


@dataclass(frozen=True, eq=False)
class TrainedModule:
    """A library module in memory: its architecture and its weights."""

    architecture: Architecture
    weights: Mapping[str, Tensor]

    def primitives(self, name: str) -> dict[str, Primitive]:
        """The primitives that call it: `@name` (frozen) and `@name.tuned` (fine-tuned)."""
        signature = self.architecture.signature
        stored = self.weights.get(CONVERSION + UNITS)
        frozen = Primitive(
            MODULE + name,
            signature,
            partial(_Frozen, self),
            cost=0.2,
            role=Role.TRAINED_MODULE,
            units=None if stored is None else (float(stored[1]), float(stored[0])),
        )
        if self.architecture.is_harmoniser:
            return {frozen.name: frozen}
        tuned = replace(frozen, name=frozen.name + TUNED, module=partial(_Tuned, self), cost=0.7)
        return {frozen.name: frozen, tuned.name: tuned}

    def converting(self, conversions: Mapping[str, Tensor]) -> "TrainedModule":
        """A copy that applies affine maps, `[width + 1, width]`, to its arguments or result.

        Each map's key is an argument's index or `RESULT`. That of `UNITS` is applied only in a
        formula, and takes the result on to its own units.
        """
        return replace(self, weights={**self.weights, **with_prefix(CONVERSION, conversions)})

    @cached_property
    def parameters(self) -> tuple[types.Type, ...]:
        return self.primitives("")[MODULE].parameters

    @cached_property
    def program(self) -> Node:
        """Its program, type-checked together with the modules that it calls."""
        require_registered(self.architecture.registered)
        registry = PRIMITIVES | ({EXPERTS: _EXPERTS} if self.architecture.is_harmoniser else {})
        for name, part in self.architecture.parts.items():
            module = TrainedModule(part, without_prefix(f"{PART}{name}/", self.weights))
            _ = module.program
            registry |= module.primitives(name)
        return check(self.architecture.program, self.architecture.scope, registry)

    def compile(self, layout: Layout, members: int) -> Population:
        """A population of copies of it, which read the image banks of `layout`."""
        architecture = self.architecture
        inner_layout = Layout(
            architecture.widths,
            layout.image_banks,
            architecture.backbone,
            pretrained=False,
            encodings=architecture.encodings,
            outcome=architecture.outcome,
        )
        population = Population([self.program] * members, range(members), inner_layout)
        # A copy tuned inside another module has no weights here: the outer module holds them.
        if weights := without_prefix(OWN_WEIGHTS, self.weights):
            population.load_state_dict(
                {n: broadcast_members(w, members) for n, w in weights.items()}
            )
        return population

    def verify(self) -> None:
        """Raise a `HoudiniError` now if it could not be built later."""
        try:
            population = self.compile(Layout({}), 1)
            for part in population.modules():
                if isinstance(part, _Frozen):
                    part.source.verify()
        except RuntimeError as error:
            raise HoudiniError(
                f"its weights do not fit the network that is built for it ("
                f"{' '.join(str(error).split())}). Register the constructor that trained it."
            ) from None

    @property
    def is_image_encoder(self) -> bool:
        """Whether it is one image encoder on its input, and nothing else."""
        program = self.program
        return program.role is Role.IMAGE_ENCODER and program.children[0].primitive is None

    @cached_property
    def harmoniser(self) -> Harmoniser:
        """Its network, if it is a module from images to images."""
        count = self.program.children[0].term
        assert isinstance(count, Number)
        network = Harmoniser(types.dimensions(self.program.type), int(count.value))
        network.load_state_dict(self.network_state())
        return network.eval().requires_grad_(False)

    def network_state(self) -> Weights:
        """The state dict of its single network: the inverse of `plain_weights`."""
        stacked = without_prefix(_SINGLE_NETWORK_PREFIX + stacked_name(""), self.weights)
        return {name.replace("/", "."): tensor[0] for name, tensor in stacked.items()}


def plain_weights(network: nn.Module) -> Weights:
    """An ordinary network's weights, named as in a module that consists of that network alone."""
    state = chain(network.named_parameters(), network.named_buffers())
    return {_SINGLE_NETWORK_PREFIX + stacked_name(name): tensor[None] for name, tensor in state}


def require_registered(registered: Mapping[str, str]) -> None:
    """Raise a `HoudiniError` unless each named primitive is registered with that signature."""
    for name, signature in registered.items():
        found = PRIMITIVES.get(name)
        if found is None or found.signature != signature:
            state = f"is registered as {found.signature}" if found else "is not registered"
            raise HoudiniError(
                f"it is built by your own primitive '{name}', which {state}. First call "
                f'houdini.register_primitive("{name}", "{signature}", constructor), or put that '
                "call in a file and start the command with: houdini --plugin FILE"
            )


def backbones_in(network: nn.Module) -> Iterator[Backbone]:
    """The CNNs that run when a compiled program does, those of frozen modules included."""
    for part in network.modules():
        if isinstance(part, Backbone):
            yield part
        elif isinstance(part, ModuleStack | _Frozen):
            yield from backbones_in(
                (part.copies if isinstance(part, ModuleStack) else part.held)[0]
            )


class _ModuleCall(nn.Module):
    def __init__(self, module: TrainedModule, context: BuildContext) -> None:
        super().__init__()
        self.source, self.layout = module, context.layout
        self.conversions = without_prefix(CONVERSION, module.weights)

    def call(self, population: Population, *arguments: Value) -> Value:
        """Run the population. It takes rows, so axes added by `map` and `conv` become rows."""
        architecture = self.source.architecture
        arguments = tuple(self._convert(str(n), value) for n, value in enumerate(arguments))
        shapes = [_leading_shape(value) for value in arguments]
        shape = torch.Size([max(shape[0] for shape in shapes), *shapes[0][1:]])
        members = 1 if population.members == 1 else shape[0]
        flat = [_as_rows(value, shape, members) for value in arguments]
        if architecture.takes_variables:
            variables = flat.pop(0)
            assert isinstance(variables, Tensor)
        else:
            rows = math.prod(shape) // members  # `numel` would fix the size in an export
            variables = _tensor_of(flat[0]).new_zeros(1, rows, sum(architecture.widths.values()))
        result = population(Batch(variables, dict(zip(architecture.arguments, flat, strict=True))))
        shape = torch.Size([max(shape[0], population.members), *shape[1:]])
        if isinstance(result, Items):
            (given,) = (value for value in arguments if isinstance(value, Items))
            weights = result.weights.reshape(-1, *shape[1:], result.weights.shape[-1])
            result = Items(_from_rows(result.values, shape), weights, given.neighbours)
        else:
            result = _from_rows(result.float(), shape)
        return self._convert(RESULT, result)

    def _convert(self, key: str, value: Value) -> Value:
        if (affine := self.conversions.get(key)) is None:
            return value
        affine = affine.to(_tensor_of(value).device)
        if isinstance(value, Items):
            return replace(value, values=value.values @ affine[:-1] + affine[-1])
        return value @ affine[:-1] + affine[-1]


class _Frozen(_ModuleCall):
    _device = CPU

    @cached_property
    def held(self) -> tuple[Population]:
        """The compiled module, in a tuple to hide it from the optimiser and from `train()`."""
        return (self.source.compile(self.layout, 1).eval().requires_grad_(False),)

    def forward(self, *arguments: Value) -> Value:
        (first_type, *other_types), images = self.source.parameters, arguments[0]
        if (device := _tensor_of(images).device) != self._device:
            self.held[0].to(device)
            self._device = device
        if other_types or first_type not in self.layout.image_banks:
            return self.call(self.held[0], *arguments)
        assert isinstance(images, Tensor)
        bank = self.layout.image_banks[first_type]
        if self.source.architecture.is_harmoniser:
            return bank.transformed(self.source.harmoniser, images)
        return bank.cached(self.source, self._encode_images, images)

    def _encode_images(self, images: Tensor) -> Tensor:
        result = self.call(self.held[0], images)
        assert isinstance(result, Tensor)
        return result


class _Tuned(_ModuleCall, NoWeightDecay):
    def __init__(self, module: TrainedModule, context: BuildContext) -> None:
        super().__init__(module, context)
        self.copy = module.compile(context.layout, len(context.nodes))
        self.max_lr = TUNING_RATE if context.nodes[0].reads_images else 3 * TUNING_RATE

    def forward(self, *arguments: Value) -> Value:
        return self.call(self.copy, *arguments)


def _leading_shape(value: Value) -> torch.Size:
    if isinstance(value, Tensor):
        return value.shape[:-1]
    return torch.Size([max(len(value.values), len(value.weights)), *value.weights.shape[1:-1]])


def _as_rows(value: Value, shape: torch.Size, members: int) -> Value:
    def fold(tensor: Tensor) -> Tensor:
        rest = tensor.shape[len(shape) :]
        return tensor.expand(*shape, *rest).reshape(members, -1, *rest)

    if isinstance(value, Tensor):
        return fold(value)
    neighbours = value.neighbours
    if neighbours is not None and members == 1:
        neighbours = fold(neighbours)
    return Items(fold(value.values), fold(value.weights), neighbours)


def _from_rows(tensor: Tensor, shape: torch.Size) -> Tensor:
    return tensor.reshape(-1, *shape[1:], *tensor.shape[2:])


def _tensor_of(value: Value) -> Tensor:
    return value.values if isinstance(value, Items) else value
