"""Cheap evidence on which of a library's modules are worth building programs on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Floats
from houdini.common.progress import Progress
from houdini.language import types
from houdini.language.primitives import PRIMITIVES
from houdini.language.queries import is_formula, is_tuned, trains_images
from houdini.language.registry import Node
from houdini.language.terms import MODULE, TUNED, modules_in
from houdini.library.compiler import Population
from houdini.library.forward import chunks, flat_outputs
from houdini.library.values import Items
from houdini.synthesis.search.prefixes import Prefix, PrefixBuilder
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule, primitives_of
from houdini.synthesis.transfer.dataflow import Dataflow
from houdini.synthesis.transfer.matching import Matches

_ITEMS = 1500  # from the training rows, and as many from the validation rows
_SHORTLIST = 3
_LEAST_SCORE = 0.02
_LEAST_SHARE_OF_BEST = 0.25
_RIDGES = (1e-3, 1e-1, 1e1)


@dataclass(frozen=True)
class ProbeResults:
    """The prefixes that are worth searching from, and each module's score."""

    prefixes: list[Prefix]
    """The prefixes that call the library's modules, best first."""
    scores: dict[str, float | None]
    """For each module, the share of the outcome's variance that it explains, if it can be run."""


def probe_modules(
    adapted_modules: Sequence[AdaptedModule],
    matches: Matches,
    dataflow: Dataflow,
    data: TrainingData,
    progress: Progress,
) -> ProbeResults:
    """Probe the modules that read inputs, and then those that can follow the best of them."""
    if not adapted_modules:
        return ProbeResults([], {})
    progress.start("Probing the library", len(adapted_modules))
    registry = {**PRIMITIVES, **primitives_of(adapted_modules)}
    builder, probe = PrefixBuilder(data.scope, registry), _Probe(data)
    uses = Counter(h for entry in matches.entries.values() for h in entry.origin.built_on.values())
    # Where probes cannot decide, what later tasks built on comes first, and then the newest.
    adapted_modules = sorted(
        adapted_modules,
        key=lambda adapted: (uses[adapted.match.entry.hash], adapted.match.entry.origin.added),
    )[::-1]
    scores: dict[str, float | None] = dict.fromkeys(adapted.name for adapted in adapted_modules)

    harmonisers = [a.name for a in adapted_modules if a.module.architecture.is_harmoniser]
    adapted_modules = [adapted for adapted in adapted_modules if adapted.name not in harmonisers]
    progress.advance(len(harmonisers))
    inputs = builder.inputs()
    given = [*inputs, *builder.variables()]

    def applied(
        adapted: AdaptedModule, sources: Sequence[Node], suffix: str = ""
    ) -> Iterator[Node]:
        """The module on any of the task's inputs, and on at least one of the sources."""
        nodes = builder.applications(
            registry[MODULE + adapted.name + suffix], [*dict.fromkeys([*sources, *given])]
        )
        fed = (node for node in nodes if any(child in sources for child in node.children))
        variants = (
            variant
            for node in fed
            for variant in (
                node,
                *(v for h in harmonisers for v in builder.after(MODULE + h, node)),
            )
        )
        return (node for node in variants if dataflow.error(node) is None)

    def best_on(sources: Sequence[Node], first: bool) -> list[Prefix]:
        scored = []
        for adapted in adapted_modules:
            for node in applied(adapted, sources):
                scored.append((score := probe.score(node), node, adapted))
                for name in {adapted.name, *modules_in(node.term).intersection(harmonisers)}:
                    scores[name] = max(score, scores[name] or 0.0)
            progress.advance(first)
        prefixes: list[Prefix] = []
        # Each input gets its own shortlist, as a weak one may add what a strong one lacks.
        for reads in dict.fromkeys(node.reads for _, node, _ in scored):
            ranked = sorted((s for s in scored if s[1].reads == reads), key=lambda s: -s[0])
            best, node, adapted = ranked[0]
            least = max(_LEAST_SCORE, _LEAST_SHARE_OF_BEST * best)
            prefixes += [
                Prefix(n, (s / best) ** 2) for s, n, _ in ranked[:_SHORTLIST] if s >= least
            ]
            same = modules_in(node.term), reads
            copies = (
                n for n in applied(adapted, sources, TUNED) if (modules_in(n.term), n.reads) == same
            )
            is_tunable = registry[MODULE + adapted.name + TUNED].searched
            if is_tunable and not is_formula(adapted.module.program):  # which has nothing to tune
                prefixes += map(Prefix, islice(copies, 1))
        return prefixes

    first = best_on(given, first=True)
    frozen = [prefix.node for prefix in first if not any(map(is_tuned, prefix.node))]
    later = best_on(frozen, first=False)
    # A module that reads an image network's output can also supervise a fresh or tuned network.
    downstream = [
        adapted
        for adapted in adapted_modules
        if any(port.inner for port in adapted.match.entry.inputs.values())
    ]
    downstream.sort(key=lambda adapted: -(scores[adapted.name] or 0.0))
    supervised = []
    for adapted in downstream:
        item = types.item_of(adapted.module.parameters[-1])
        trainable = [prefix.node for prefix in first if trains_images(prefix.node)]
        trainable += [node for source in inputs for node in builder.encoded(source, item)]
        nodes = applied(adapted, trainable)
        supervised += [Prefix(node) for node in nodes if node.type == data.scope.outcome]
    return ProbeResults([*later, *supervised[: _SHORTLIST - 1], *first], scores)


class _Probe:
    """A ridge regression of the outcome on a frozen program's outputs, summed over items.

    It does not use `causal.regression`: one SVD serves several ridge penalties, among which the
    validation rows choose.
    """

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self.rows = [
            data.subsample(rows, _ITEMS) for rows in (data.split.train, data.split.validation)
        ]
        self.targets = [data.constant_residuals[data.cases(rows)].numpy() for rows in self.rows]
        lengths = data.inputs.items.double()
        if data.known is not None:
            lengths = lengths.repeat_interleave(data.inputs.items)[torch.from_numpy(data.known)]
        self.lengths = [lengths[data.cases(rows), None].numpy() for rows in self.rows]
        self.unexplained = self._error(self.lengths)

    def score(self, program: Node) -> float:
        """What the outputs explain on validation rows, beyond the lengths of the lists."""
        if self.data.known is not None and not types.has_items(program.type):
            return 0.0
        population = Population([program], [0], self.data.layout).eval()
        pairs = zip(self.lengths, self.rows, strict=True)
        features = [
            np.hstack([lengths, self._outputs(population, rows)]) for lengths, rows in pairs
        ]
        if not all(np.isfinite(values).all() for values in features) or not self.unexplained:
            return 0.0
        return max(0.0, 1 - self._error(features) / self.unexplained)

    @torch.no_grad()
    def _outputs(self, population: Population, rows: Tensor) -> Floats:
        parts = []
        for chunk in chunks(self.data.inputs, rows):
            value = population(inputs := self.data.inputs.take(chunk))
            if isinstance(value, Items) and self.data.known is None:
                value = (value.values * value.weights[..., None]).sum(-2)
            parts.append(flat_outputs(value, inputs))
        outputs: Floats = self.data.at_cases(torch.cat(parts, dim=1), rows)[0].double().numpy()
        return outputs

    def _error(self, features: Sequence[Floats]) -> float:
        centre, intercept = features[0].mean(axis=0), self.targets[0].mean(axis=0)
        scale = features[0].std(axis=0).clip(min=1e-6)
        train, validation = ((values - centre) / scale for values in features)
        left, singular, right = np.linalg.svd(train / len(train) ** 0.5, full_matrices=False)
        projected = left.T @ (self.targets[0] - intercept) / len(train) ** 0.5
        slopes = (right.T @ ((singular / (singular**2 + r))[:, None] * projected) for r in _RIDGES)
        errors = (self.targets[1] - intercept - validation @ slope for slope in slopes)
        return min(float(np.square(error).mean()) for error in errors)
