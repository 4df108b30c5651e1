"""Visible variables for an image without labels: its shortcuts, and what is left without them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from houdini.causal.shortcuts.conditioning import site_relations
from houdini.causal.shortcuts.directions import Direction, FeatureSpace
from houdini.causal.shortcuts.erasure import erased_directions, main_directions, oriented
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.shortcuts.records import Attempt, Finding, ImageCheck, Shortcut
from houdini.causal.shortcuts.search import find_shortcuts
from houdini.common.choices import DEFAULT_OBJECTIVE, ROBUST_PENALTIES
from houdini.common.columns import Column, Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.encoding import Encoding
from houdini.common.thinning import thinned
from houdini.library.devices import on_device
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.synthesis.causes.analysis import study_of
from houdini.synthesis.perception.end_to_end import OutcomeNetwork
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder, free_names
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.discoveries import reason_not_to_discover

_MOST_ROWS = 10_000
_LEAST_KEPT = 0.1  # of the variance that the network explains with its shortcuts
_SHARPNESS = 40  # the log odds that a binary variable gains from a score of 0 to one of 1


@dataclass(frozen=True)
class _Embedding:
    """A trained CNN, with its features for training and for validation rows."""

    objective: str
    encoder: ImageEncoder
    train: Readings
    validation: Readings
    has_other_inputs: bool

    @property
    def learnt(self) -> Floats:
        return self.encoder.backbone.last.weight.detach().double().numpy().T


@dataclass(frozen=True)
class _Option:
    """The variables that a CNN could yield, and their test."""

    embedding: _Embedding
    features: Sequence[Direction]
    shortcuts: Sequence[Direction]
    attempt: Attempt

    @staticmethod
    def of(embedding: _Embedding, shortcuts: Sequence[Direction] = ()) -> "_Option":
        train, validation, learnt = embedding.train, embedding.validation, embedding.learnt
        features = plain = main_directions(learnt, train, embedding.has_other_inputs)
        if shortcuts:
            features = erased_directions(shortcuts, learnt, train, validation)
        # Features that hardly predict after erasure suggest that the cause itself was erased.
        is_substantial = validation.explained(features) >= _LEAST_KEPT * validation.explained(plain)
        attempt = Attempt(
            objective=embedding.objective,
            erased=bool(shortcuts),
            p_value=validation.p_value(features),
            predicts=is_substantial and validation.predicts(features, shortcuts),
        )
        return _Option(embedding, features, shortcuts, attempt)

    def passes(self, alpha: float) -> bool:
        return self.attempt.p_value is None or self.attempt.p_value > alpha


class WithoutShortcuts(EncoderSource):
    """Trains a CNN on the outcome, and turns what it reads into a few named variables."""

    def applies(self, image: str) -> bool:
        is_unlabelled = not self.model.task.images[image].visible
        is_free = is_unlabelled and not self.model.has_image_modules
        return is_free and not reason_not_to_discover(self.dataset, image)

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        spec = self.model.task
        network = OutcomeNetwork(self, image, data, shifts=not spec.training.freeze_backbone)
        network.fit()
        first = self._embed(network, spec.training.objective or DEFAULT_OBJECTIVE)
        metrics = network.metrics(data.split.validation)
        alpha = spec.causes.alpha / 2  # for a shortcut, and as much for the whole prediction
        with one_thread():
            plain = _Option.of(first)
            found = find_shortcuts(
                first.train, first.validation, first.learnt, plain.features, alpha
            )
        shortcuts = [oriented(shortcut.direction, first.train) for shortcut in found]
        # The cause can be mistaken for a further shortcut while it holds traces of an earlier one.
        while len(shortcuts) > 1 and not _Option.of(first, shortcuts).attempt.predicts:
            found, shortcuts = found[:-1], shortcuts[:-1]
        options = [replace(plain, shortcuts=shortcuts)]
        finding: Finding = "none"
        if shortcuts or not plain.passes(alpha):
            finding = "remains"
            for option in self._remedies(network, first, shortcuts):
                options.append(option)
                if option.passes(alpha) and option.attempt.predicts:
                    finding = "removed"
                    break
        erased = [o for o in options if o.attempt.erased and o.attempt.predicts]
        chosen = options[-1] if finding == "removed" else [*erased, *options][0]

        features = free_names(spec, f"{image}_feature", len(chosen.features))
        names = free_names(spec, f"{image}_shortcut", len(found))
        validation = first.validation
        check = ImageCheck(
            image=image,
            finding=finding,
            features=features,
            shortcuts=[
                Shortcut(
                    variable=name,
                    p_value=shortcut.p_value,
                    sites=[*site_relations(d.column(name, validation.features), validation.study)],
                )
                for name, shortcut, d in zip(names, found, shortcuts, strict=True)
            ],
            attempts=[o.attempt.model_copy(update={"chosen": o is chosen}) for o in options],
            plain_metrics=metrics,
            shows_site=chosen.embedding.train.reveals_outcome_by_site(alpha),
        )
        return self._fitted(chosen, check, data.device)

    def _remedies(
        self, network: OutcomeNetwork, first: _Embedding, shortcuts: Sequence[Direction]
    ) -> Iterator[_Option]:
        """Erasure alone, and then each robust objective with it."""
        if shortcuts:
            yield _Option.of(first, shortcuts)
        variables = [shortcut.column("", first.train.features) for shortcut in shortcuts]
        for objective in (name for name in ROBUST_PENALTIES if name != first.objective):
            network.tune(objective)
            tuned = self._embed(network, objective)
            space = FeatureSpace(tuned.train.features, tuned.learnt, tuned.train.study)
            yield _Option.of(tuned, [oriented(space.reading(v), tuned.train) for v in variables])

    def _embed(self, network: OutcomeNetwork, objective: str) -> _Embedding:
        dataset, image, encoder = self.dataset, network.image, network.encoder()
        study, later = study_of(dataset.cohort), {*self.model.task.causes.follow}
        columns = study.subset({*self.model.scope.columns} - later)
        study = replace(study, variables=study.columns(columns))
        self.context.progress.start(f"Looking for shortcuts in {image}", 2)

        def readings(rows: Indices) -> Readings:
            rows = dataset.images_in(image, rows[dataset.environments.usable[rows] >= 0])
            rows = thinned(rows, _MOST_ROWS, dataset.cohort.outcome.cases())
            with on_device(encoder, network.data.device):
                features = encoder.embed(dataset.images[image].pixels, rows)
            if not features.isfinite().all():
                raise self.diverged(image)
            self.context.progress.advance()
            return Readings(study.take(rows), features.double().numpy())

        train, validation = readings(dataset.split.train), readings(dataset.split.validation)
        return _Embedding(objective, encoder, train, validation, len(self.model.task.inputs) > 1)

    def _fitted(self, chosen: _Option, check: ImageCheck, device: torch.device) -> FittedEncoder:
        """The CNN with a last layer that gives the variables, as if they had had labels."""
        directions, train = [*chosen.features, *chosen.shortcuts], chosen.embedding.train
        encodings, rows = [], list[Floats]()
        for name, direction in zip(check.variables, directions, strict=True):
            encodings.append(_encoding(direction.column(name, train.features)))
            row = np.r_[direction.weights, direction.bias - direction.is_binary / 2]
            rows += [0 * row, _SHARPNESS * row] if direction.is_binary else [row]
        encoder = chosen.embedding.encoder
        encoder.yield_variables(encodings, torch.tensor(np.array(rows)).float())
        with on_device(encoder, device):
            features = self.features(encoder, check.image)
        return FittedEncoder(encoder, features, check=check, discovered=encodings)


def _encoding(column: Column) -> Encoding:
    if not column.levels:
        return Encoding(name=column.name, kind="Real")
    share = float((column.values.sum() + 1) / (len(column.values) + 2))
    return Encoding(name=column.name, kind="Bool", levels=column.levels, shares=(1 - share, share))
