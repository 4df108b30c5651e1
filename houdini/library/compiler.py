"""From typed programs to one torch module."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from houdini.common.choices import imported
from houdini.language import types
from houdini.language.lists.terms import ACC, ITEM, is_summary, mentions
from houdini.language.operators import ITEM_FORMULA, OPERATORS
from houdini.language.queries import only_selects, shape
from houdini.language.registry import FORMULA_ROLES, Node, Primitive, Role
from houdini.language.scope import item_name
from houdini.language.terms import Call, Levels, Number, Quoted, Selection, Term
from houdini.library.modules import formulas
from houdini.library.modules.context import BuildContext
from houdini.library.modules.lists import OverItems, Source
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
        if _works_on_items(node):
            return _ListFormula(self).compiled(nodes)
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
            self.part(argument)
            for argument in _arguments(nodes)
            if not types.is_data(argument[0].type)
        ]
        build = imported(primitive.module)
        module: nn.Module = build(BuildContext(nodes, self.generators, self.layout, parts))
        if nodes[0].is_network:
            self.networks.append((nodes[0], module))
        return module

    def part(self, nodes: Sequence[Node]) -> nn.Module | int | tuple[str, ...]:
        """Compile an argument that is not data: a count, levels, a PRED or a function."""
        if isinstance(nodes[0].term, Number):
            return int(nodes[0].term.value)
        if isinstance(nodes[0].term, Levels):
            return nodes[0].term.names
        if selections := [node.term.names for node in nodes if isinstance(node.term, Selection)]:
            return Select(self.layout.membership(selections))
        return self.function(nodes)


def _works_on_items(node: Node) -> bool:
    """Whether it is an operator on lists, or reads the level that one gives."""
    if node.name == "in" or (node.role is Role.CONVERSION and node.children[0].type == types.LEVEL):
        return is_summary(node.children[0].written.term)
    return bool(node.primitive and node.primitive.module == ITEM_FORMULA.module)


class _ListFormula:
    """Splits a formula over lists into what `OverItems` interprets, and what is compiled."""

    def __init__(self, compiler: _Compiler) -> None:
        self.compiler = compiler
        self.sources: dict[str, Source] = {}
        self.parts: dict[Term, nn.Module] = {}
        self.registry: dict[str, Primitive] = dict(OPERATORS)

    def compiled(self, nodes: Sequence[Node]) -> nn.Module:
        term = self._operator(nodes)
        return OverItems(term, nodes[0].type, [*self.sources.values()], self.parts, self.registry)

    def _operator(self, nodes: Sequence[Node]) -> Term:
        node = nodes[0]
        if node.role is Role.CONVERSION:
            return self._operator(_arguments(nodes)[0])
        if not isinstance(node.term, Call) or node.primitive is None:
            return node.term
        self.registry[node.term.name] = node.primitive
        return replace(node.term, args=tuple(self._argument(a, node) for a in _arguments(nodes)))

    def _argument(self, nodes: Sequence[Node], parent: Node) -> Term:
        node = source = nodes[0]
        if types.has_items(node.type):
            while source.name == "filter":
                source = source.children[1]
            is_learnt = any(each.role is Role.FILTER for each in node if each.type == node.type)
            if node.role is Role.OPERATOR and (
                source.role is Role.OPERATOR or (source.primitive is None and not is_learnt)
            ):
                return self._operator(nodes)
            return self._source(nodes, source)
        if node.primitive is ITEM_FORMULA:
            return self._argument(_arguments(nodes)[0], parent)
        is_subject = node.type == types.LEVEL or types.is_a(node.type, types.RECORD)
        if is_subject or isinstance(node.term, Number | Levels) or mentions(node.term, ITEM, ACC):
            return self._operator(nodes)
        self.parts[placeholder := Quoted(f"\0{len(self.parts)}")] = self.compiler.value(nodes)
        # A filter is known by its being a test, where it does not name the item.
        return Call("and", (placeholder, placeholder)) if parent.name == "filter" else placeholder

    def _source(self, nodes: Sequence[Node], origin: Node) -> Term:
        node, layout = nodes[0], self.compiler.layout
        name = min(node.reads) if node.primitive is None else f"\0list {len(self.sources)}"
        encodings = {name: formulas.units_of(node, layout)}
        if types.is_a(item := types.item_of(node.type), types.RECORD):
            given = min(origin.reads)
            encodings = {
                item_name(name, label): layout.encodings[item_name(given, label)]
                for label in types.fields_of(item)
            }
        self.sources[name] = Source(name, self.compiler.value(nodes), encodings)
        return Quoted(name)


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
