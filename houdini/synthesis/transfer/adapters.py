"""A library's modules as one task's primitives, each converted to that task's encodings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from houdini.common.columns import Column, Floats
from houdini.common.encoding import Encoding
from houdini.errors import listing
from houdini.language import types
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Primitive, Registry, Role
from houdini.language.scope import Scope
from houdini.language.syntax.parser import parse_type
from houdini.language.terms import TUNED
from houdini.library.store.entries import Port
from houdini.library.trained import RESULT, UNITS, TrainedModule
from houdini.library.values import Layout
from houdini.runs.encoder import layout_of
from houdini.runs.model import Model
from houdini.runs.ports import outcome_port
from houdini.synthesis.transfer.matching import Matches, ModuleMatch, is_unscaled, level_index
from houdini.tasks.spec.task import Task

_MOST_RESCALING = 30
_UNCONVERTED = (types.VARIABLES, types.SURVIVAL)  # a whole row, and a log hazard, have no units


@dataclass(frozen=True, eq=False)
class AdaptedModule:
    """A matched module, between affine maps from this task's encodings and back to them."""

    match: ModuleMatch
    module: TrainedModule
    accepts: Mapping[str, Port]
    """For each argument but the variables, what it takes once it is converted."""
    variables: frozenset[str]
    output: Port

    @property
    def name(self) -> str:
        return self.match.name

    @cached_property
    def primitives(self) -> dict[str, Primitive]:
        plain = self.module.primitives(self.name)
        # Tuning would let it learn the shortcut again.
        if self.match.entry.origin.shortcuts == "removed":
            plain |= {n: replace(p, searched=False) for n, p in plain.items() if n.endswith(TUNED)}
        if not self.module.architecture.takes_variables:
            return plain
        return {
            name: replace(primitive, reads=self._reads, usage_error=self._usage_error)
            for name, primitive in plain.items()
        }

    def _reads(self, children: tuple[Node, ...]) -> frozenset[str]:
        if not children:
            return frozenset()
        return self.variables.union(*(child.reads for child in children[1:]))

    def _usage_error(self, node: Node, scope: Scope) -> str | None:
        if not node.children:
            return "must be given its variables directly."
        if absent := self.variables - node.children[0].reads:
            return f"expected variables that include {listing(sorted(absent))}."
        if any(part.role is Role.FILTER for part in node.children[0]):
            return "selects its own variables. Remove the filter."
        return None


def adapt_modules(matches: Matches, model: Model, task: Task) -> dict[str, AdaptedModule]:
    """Convert the modules for the task, and check its sketch against them before training."""
    encodings = _Encodings(model)
    adapted = {match.name: _adapt(match, model, encodings) for match in matches.modules}
    task.sketch(model.scope, {**PRIMITIVES, **primitives_of(adapted.values())})
    return adapted


def primitives_of(modules: Iterable[AdaptedModule]) -> Registry:
    """`@name` and `@name.tuned` for each module."""
    return {name: p for module in modules for name, p in module.primitives.items()}


class _Encodings:
    """One encoding for each meaning, so that any two modules agree on what passes between them."""

    def __init__(self, model: Model) -> None:
        self.outcome = outcome_port(model)
        inputs = [model.ports[name] for name in sorted(model.scope.structured)]
        self.by_meaning = {self._key(p): p.encodings for p in (self.outcome, *inputs[::-1])}

    def __call__(self, port: Port) -> tuple[Encoding, ...]:
        if port.meaning is None or parse_type(port.type) in _UNCONVERTED or not port.encodings:
            return ()
        shared = self.by_meaning.setdefault(self._key(port), self._first_choice(port.encodings))
        return shared if _are_alike(port.encodings, shared) else port.encodings

    def _first_choice(self, trained: tuple[Encoding, ...]) -> tuple[Encoding, ...]:
        """Prefer the outcome's encoding if similar, so that a module can be a whole program."""
        if not _are_alike(trained, self.outcome.encodings):
            return trained
        stretch = trained[0].scale / self.outcome.encodings[0].scale
        is_near = is_unscaled(trained[0]) or 1 / _MOST_RESCALING < stretch < _MOST_RESCALING
        return self.outcome.encodings if is_near else trained

    @staticmethod
    def _key(port: Port) -> tuple[str | None, tuple[str, ...]]:
        return port.meaning, tuple(encoding.kind for encoding in port.encodings)


def _are_alike(one: Sequence[Encoding], other: Sequence[Encoding]) -> bool:
    return len(one) == len(other) and all(
        (a.kind, len(a.levels)) == (b.kind, len(b.levels))
        and all(level_index(level, b) is not None for level in a.levels)
        for a, b in zip(one, other, strict=True)
    )


def _adapt(match: ModuleMatch, model: Model, encodings: _Encodings) -> AdaptedModule:
    entry, architecture = match.entry, match.entry.architecture
    variables = {
        name: match.sources[name][0] for name in entry.inputs if name not in architecture.arguments
    }
    conversions = (
        {"0": _of_variables(match, variables, model)} if architecture.takes_variables else {}
    )
    accepts = {}
    for index, name in enumerate(architecture.arguments, start=architecture.takes_variables):
        wanted = entry.inputs[name]
        if wanted.inner or not wanted.encodings:
            given = wanted.model_copy(update={"encodings": encodings(wanted)})
        else:
            given = model.ports[match.sources[name][0]]
        accepts[name] = given
        if given.encodings and given.encodings != wanted.encodings:
            conversions[str(index)] = _affine(given.encodings, wanted.encodings)
    output = entry.output.model_copy(update={"encodings": encodings(entry.output)})
    if output.encodings and output.encodings != entry.output.encodings:
        conversions[RESULT] = _affine(entry.output.encodings, output.encodings)
    if output.type == "Real" and output.encodings:
        (units,) = output.encodings
        conversions[UNITS] = torch.tensor([[units.scale], [units.mean]], dtype=torch.float64)
    module = match.module.converting(conversions)
    return AdaptedModule(match, module, accepts, frozenset(variables.values()), output)


def _affine(source: Sequence[Encoding], target: Sequence[Encoding]) -> Tensor:
    return torch.from_numpy(conversion(source, target)).float()


def _of_variables(match: ModuleMatch, variables: Mapping[str, str], model: Model) -> Tensor:
    """The affine map from this task's row to the row of the task that trained the module."""
    task_layout, module_layout = layout_of(model), Layout(match.entry.architecture.widths)
    matrix = torch.zeros(
        task_layout.width(types.VARIABLES) + 1, module_layout.width(types.VARIABLES)
    )
    for module_input, task_input in variables.items():
        affine = _affine(
            model.ports[task_input].encodings, match.entry.inputs[module_input].encodings
        )
        matrix[task_layout.slices[task_input], module_layout.slices[module_input]] = affine[:-1]
        matrix[-1, module_layout.slices[module_input]] = affine[-1]
    return matrix


def conversion(source: Sequence[Encoding], target: Sequence[Encoding]) -> Floats:
    """The affine map, `[width + 1, width]`, from values as `source` encodes them to `target`'s."""
    maps = [_conversion(*pair) for pair in zip(source, target, strict=True)]
    matrix = block_diag(*(affine[:-1] for affine in maps))
    return np.vstack([matrix, np.concatenate([affine[-1] for affine in maps])])


def _conversion(source: Encoding, target: Encoding) -> Floats:
    """The affine map for one variable, fitted on its levels or two numbers, and any missing value.

    Those points are affinely independent, so the fit is exact.
    """
    missing = [np.nan] if source.flags_gaps else []
    if source.kind == "Real":
        in_source = in_target = Column(
            "", "Real", np.array([source.mean, source.mean + source.scale, *missing])
        )
    else:
        indices = [level_index(level, target) for level in source.levels]
        in_source = Column(
            "", source.kind, np.array([*range(len(indices)), *missing], float), source.levels
        )
        in_target = Column("", target.kind, np.array([*indices, *missing], float), target.levels)
    points = np.column_stack([source.encode(in_source), np.ones(len(in_source.values))])
    affine: Floats = np.linalg.lstsq(points, target.encode(in_target))[0]
    return affine
