"""The interface by which an image gets its encoder."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from houdini.causal.shortcuts.records import ImageCheck
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.runs.model import EncoderOrigin, Model
from houdini.synthesis.context import RunContext
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.matching import Matches
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.tables.table import normalise_name


class FittedEncoder(NamedTuple):
    """A trained image encoder, on the CPU, and its outputs."""

    encoder: ImageEncoder
    features: Tensor
    """`[images, width]`, for the rows that have an image."""
    origin: EncoderOrigin | None = None
    """The library's module that it came from, if any."""
    check: ImageCheck | None = None
    discovered: Sequence[Encoding] = ()
    """The variables that it yields, if the task declared none."""


@dataclass(frozen=True)
class EncoderSource(ABC):
    """One way to obtain an image's encoder. The first in `ENCODER_SOURCES` that applies is used."""

    dataset: Dataset
    model: Model
    matches: Matches
    fingerprints: Fingerprints
    context: RunContext

    @abstractmethod
    def applies(self, image: str) -> bool:
        """Whether it can give this input an encoder."""

    @abstractmethod
    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        """Train or load the encoder, without changing `data`. Torch's generator is seeded."""

    def features(self, encoder: ImageEncoder, image: str) -> Tensor:
        """The encoder's outputs for every row that has the image."""
        images = self.dataset.images[image]
        return encoder.read(images.pixels, np.flatnonzero(images.present))

    def diverged(self, image: str) -> HoudiniError:
        return HoudiniError(
            f"{self.context.task.path}: the CNN for '{image}' diverged. Check its labels for "
            "extreme values, or lower learning_rate under [training]."
        )


def free_names(spec: TaskFile, stem: str, wanted: int) -> list[str]:
    """Names for new variables: `stem`, `stem_2` and so on, without those that the task uses."""
    taken = {*spec.inputs, *spec.scalars, *spec.outcome_columns, spec.data.environment or ""}
    numbered = (stem if n == 1 else f"{stem}_{n}" for n in count(1))
    free = (n for n in numbered if normalise_name(n) not in map(normalise_name, taken))
    return list(islice(free, wanted))
