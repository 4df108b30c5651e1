"""From typed programs to one torch module."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from houdini.common.choices import imported
from houdini.language import types
from houdini.language.queries import only_selects, shape
from houdini.language.registry import FORMULA_ROLES, Node, Role
from houdini.language.scope import ITEM
from houdini.language.terms import Levels, Number, Selection
from houdini.library.modules import formulas
from houdini.library.modules.context import BuildContext
from houdini.library.modules.predicates import Select
from houdini.library.values import Batch, Layout, Value, broadcast_members
from houdini.library.weights import Weights


class Population(nn.Module):
    """Programs of one shape, each with its own seed, evaluated together and independently.

    Each program is a member. It maps a `Batch` to a `Value`, `[members, rows, ..., width]`.
    """

    def __init__(self, programs: Sequence[Node], seeds: Sequence[int], layout: Layout) -> None:
        super().__init__()
        if len(set(map(shape, programs))) != 1:
            raise ValueError("a population's programs may differ only in their selections")
        self.members = len(programs)
        generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        compiler = _Compiler(generators, layout)
        self.body = compiler.value(programs)
        self.networks = compiler.networks
        """The first program's network nodes, each with the torch module compiled from it."""

    def forward(self, inputs: Batch) -> Value:
        result: Value = self.body(inputs)
        if isinstance(result, Tensor) and len(result) < self.members:  # it has no weights
            return broadcast_members(result, self.members)
        return result

    def weights(self) -> Weights:
        """A copy of the learnt state. The first axis of each tensor runs over the members."""
        return {name: tensor.clone() for name, tensor in self.state_dict().items()}


class _Compiler:
    def __init__(self, generators: Sequence[torch.Generator], layout: Layout) -> None:
        self.generators = generators
        self.layout = layout
        self.networks: list[tuple[Node, nn.Module]] = []

    def value(self, nodes: Sequence[Node]) -> nn.Module:
        """A module that computes the nodes' values from the inputs."""
        node = nodes[0]
        if only_selects(node) or types.is_a(node.type, "Visible"):
            reads = [each.reads for each in nodes]
            kept = self.layout.membership(reads if len(set(reads)) > 1 else reads[:1])
            return _ReadVariables(kept[:, None, self.layout.variable_indices])
        if node.primitive is not None:
            arguments = [a for a in _arguments(nodes) if types.is_data(a[0].type)]
            data = [self.value(argument) for argument in arguments]
            pairs = zip(data, arguments, strict=True)
            data = [self._as_argument(module, argument[0], node) for module, argument in pairs]
            function = self.function(nodes)
            return function if isinstance(function, formulas.Leaf) else _Apply(function, data)
        if isinstance(node.term, Number):
            return formulas.Literal(node.term.value)
        if node.type in types.FORMULA_TYPES:
            return formulas.ReadVariable(min(node.reads), self.layout)
        return _ReadStructured(min(node.reads))

    def _as_argument(self, module: nn.Module, argument: Node, parent: Node) -> nn.Module:
        """A number in the data's units, made to suit what takes it."""
        if parent.role in (*FORMULA_ROLES, Role.CONVERSION):
            return module
        is_joined = parent.type == types.VARIABLES and argument.type in (types.NUMBER, types.REAL)
        is_learnt = is_joined or (argument.type == types.NUMBER and parent.role is Role.DENSE)
        # The output of a new network starts nearly constant, so its spread says nothing yet.
        if is_learnt and not any(
            n.primitive and n.primitive.chooses_result and n.is_network for n in argument
        ):
            return formulas.Standardised(module, len(self.generators))
        return formulas.SinglePrecision(module) if argument.type == types.NUMBER else module

    def function(self, nodes: Sequence[Node]) -> nn.Module:
        """A module that takes the nodes' data arguments."""
        primitive = nodes[0].primitive
        assert primitive is not None
        parts = [
            self.part(argument, nodes[0])
            for argument in _arguments(nodes)
            if not types.is_data(argument[0].type)
        ]
        build = imported(primitive.module)
        module: nn.Module = build(BuildContext(nodes, self.generators, self.layout, parts))
        if nodes[0].is_network:
            self.networks.append((nodes[0], module))
        return module

    def part(self, nodes: Sequence[Node], parent: Node) -> nn.Module | int | tuple[str, ...]:
        """Compile an argument that is not data: a count, levels, a PRED or a function."""
        if isinstance(nodes[0].term, Number):
            return int(nodes[0].term.value)
        if isinstance(nodes[0].term, Levels):
            return nodes[0].term.names
        if nodes[0].role is Role.CONVERSION:
            encoding = formulas.units_of(parent, self.layout)
            layout = Layout({ITEM: encoding.width}, encodings={ITEM: encoding})
            condition = _Compiler(self.generators, layout).value(_arguments(nodes)[0])
            return formulas.ItemTest(condition)
        if selections := [node.term.names for node in nodes if isinstance(node.term, Selection)]:
            return Select(self.layout.membership(selections))
        return self.function(nodes)


def _arguments(nodes: Sequence[Node]) -> list[tuple[Node, ...]]:
    """For each argument, the members' nodes."""
    return list(zip(*(node.children for node in nodes), strict=True))


class _Apply(nn.Module):
    def __init__(self, function: nn.Module, arguments: Sequence[nn.Module]) -> None:
        super().__init__()
        self.function = function
        self.arguments = nn.ModuleList(arguments)

    def forward(self, inputs: Batch) -> Value:
        result: Value = self.function(*(argument(inputs) for argument in self.arguments))
        return result


class _ReadVariables(nn.Module):
    mask: Tensor

    def __init__(self, mask: Tensor) -> None:
        super().__init__()
        self.register_buffer("mask", mask, persistent=False)
        self.whole = bool(mask.all())

    def forward(self, inputs: Batch) -> Tensor:
        return inputs.variables if self.whole else inputs.variables * self.mask


class _ReadStructured(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, inputs: Batch) -> Value:
        return inputs.structured[self.name]
