"""One run of Intervened MNIST, and the task file that describes it."""

import math
import re
import tomllib
from dataclasses import dataclass
from typing import Any

import tomlkit

from houdini.language.primitives import NETWORK_PRIMITIVES
from houdini.paper.published import BASELINE, EPSILON_ICP, EQUATION_12, GROUND_TRUTH, K
from houdini.tasks.builtin.intervened_mnist import TASK_FILE
from houdini.tasks.spec.settings import SearchSettings, TrainingSettings

VARIABLES = ("digit", "shift_x", "shift_y", "rotation", "occupation", "gender", "age", "income")


@dataclass(frozen=True, order=True)
class Size:
    """The scale of a trial: how much data, training and search it gets."""

    name: str
    digits: int | None
    """How many to use, or None for all."""
    image_steps: int
    image_batch_size: int = TrainingSettings().batch_size
    steps: int = TrainingSettings().steps
    programs: int = SearchSettings().programs


FULL = Size("full", None, image_steps=6000)
QUICK = Size("quick", 5000, image_steps=400, steps=180, programs=8)
FOR_DEEP_NETWORKS = Size("cpu", 5000, image_steps=300, image_batch_size=32, steps=90)
QUICK_FOR_DEEP_NETWORKS = Size("quick-cpu", 1000, image_steps=20, image_batch_size=16, steps=30)


@dataclass(frozen=True, order=True)
class PaperRun:
    """One run's settings. Sorting puts together trials that share data and invariance tests."""

    size: Size
    seed: int
    outcome: str = "y0"
    hide: tuple[str, ...] = ()
    share: float = 1.0
    from_images: bool = True
    preset: str = "default"
    program: str = ""
    """A template with {} for all variables. If it is empty, programs are searched for."""
    backbone: str = ""

    @staticmethod
    def of_table_2(size: Size, seed: int, outcome: str, method: str, preset: str) -> "PaperRun":
        share = {EPSILON_ICP: 1.0, GROUND_TRUTH: 1.0, BASELINE: 0.0}[method]
        program = EQUATION_12 if preset == "paper" else ""
        return PaperRun(size, seed, outcome, (), share, method != GROUND_TRUTH, preset, program)

    @property
    def data(self) -> str:
        """The name of the trial's data set."""
        return f"{self.size.name}-seed{self.seed}"

    @property
    def name(self) -> str:
        parts = [
            self.data,
            self.outcome,
            self.preset,
            "images" if self.from_images else "labels",
            *re.findall(r"\w+", self.program),
            self.backbone,
            *(f"no_{name}" for name in self.hide),
            f"share{100 * self.share:.0f}" if self.share < 1 else "",
        ]
        return "-".join(filter(None, parts))

    def task_file(self, table: str, training_rows: int) -> str:
        """The text of the trial's task file, in TOML."""
        document: dict[str, Any] = tomllib.loads(TASK_FILE)
        size, inputs = self.size, document["inputs"]
        document["data"] |= {"table": table, "hide": self.hide, "environment_share": self.share}
        document["outcome"] = {self.outcome: "Real"}
        if not self.from_images:
            document["inputs"] = inputs.pop("image")["visible"] | inputs
        variables = "concat(cnn(image), columns)" if self.from_images else "columns"
        document["search"] = (
            {"program": self.program.format(variables)}
            if self.program
            # The paper compares objectives, which train networks and play no part in a formula.
            else {"programs": size.programs, "primitives": NETWORK_PRIMITIVES}
        )
        document["training"] = {
            "preset": self.preset,
            "steps": size.steps,
            "image_steps": size.image_steps,
            "image_batch_size": size.image_batch_size,
            **({"backbone": self.backbone} if self.backbone else {}),
        }
        if self.preset == "paper":
            epoch = math.ceil(training_rows / TrainingSettings().batch_size)
            document["training"] |= {"steps": epoch, "seeds": 1, "k": K[self.outcome]}
        return tomlkit.dumps(document)
