"""Intervened MNIST, written out as an ordinary task: a table, image files and a task file."""

import math
import textwrap
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from houdini.common.columns import Flags, Floats
from houdini.common.output.writer import Writer
from houdini.tasks.builtin.contents import as_csv, as_npy
from houdini.tasks.builtin.mnist import LabelledImages
from houdini.tasks.data.splits import NAMES

OUTCOMES = {
    "y0": "the digit for a student, and 0.45 times the digit for Census staff",
    "y1": "y0 plus a term for age and gender",
    "y2": "y0 plus a term for age and gender times the sizes of the two shifts",
}
CAUSES = {
    "y0": ("digit", "occupation"),
    "y1": ("digit", "occupation", "gender", "age"),
    "y2": ("digit", "shift_x", "shift_y", "occupation", "gender", "age"),
}
_ROWS = 20_000  # digits are repeated in new poses until there are this many rows
_FULL_IMAGE_STEPS = 6000
_AGE_BANDS = (15, 30, 45)
_MEAT = {
    "male": (3.67, 8.3, 8.63, 10.29),
    "female": (3.13, 3.89, 5.64, 8.72),
}  # the paper's Table 3
_SIDE = 40  # wide enough that no shift cuts a digit off
_SHIFT = 8
_ROTATION = 15
_INCOME = (4188.3, 2000.0)
_AGES = {"student": (14, 18), "staff": (19, 57)}
_LEVELS = {"occupation": ("staff", "student"), "gender": ("female", "male")}
_INTERVENED = ("shift_x", "shift_y", "rotation", "occupation", "gender", "age", "income")

TASK_FILE = f"""\
# Intervened MNIST. Copy this file as a start for a task of your own.
format = 1

[data]
table = "data.csv"           # paths are relative to this file
environment = "experiment"   # the condition under which each row was gathered
group = "specimen"           # all poses of one handwritten digit stay in one split
split = "split"              # or shares for training, validation and test: [0.8, 0.1, 0.1]

[inputs]
occupation = "Bool"
gender = "Bool"
age = "Real"
income = "Real"

[inputs.image]               # a column of paths, here of rows in one array file
type = "Image[1, {_SIDE}, {_SIDE}]"
# A CNN learns to read these from the image. Their columns are not needed to predict.
visible = {{ digit = "Category", shift_x = "Real", shift_y = "Real", rotation = "Real" }}

[outcome]
y0 = "Real"
"""


def about(digits: LabelledImages) -> str:
    """A credit that says where the digits and the occupations come from."""
    train, validation, test = np.bincount(digits.parts, minlength=3)
    source = (
        f"The digits are real MNIST (LeCun, Cortes and Burges): {train:,} for training, and "
        f"{validation + test:,} others halved into validation and test."
    )
    if digits.by_student is None:
        return f"{source} They carry no writer labels, so occupation is drawn at random."
    return f"{source} Occupations are those of their writers, from QMNIST (Yadav and Bottou)."


def write_task(
    folder: Path,
    seed: int,
    digits: LabelledImages,
    outcome: str = "y0",
    rows: int = _ROWS,
    overwrite: bool = False,
) -> Path:
    """Write the task into `folder`, and return its task file. The table has all three outcomes."""
    specimens = np.repeat(np.arange(len(digits.labels)), math.ceil(rows / len(digits.labels)))
    by_student = None if digits.by_student is None else digits.by_student[specimens]
    table = draw_table(digits.labels[specimens], np.random.default_rng(seed), by_student)
    poses = zip(specimens, table["shift_x"], table["shift_y"], table["rotation"], strict=True)
    images = (_rotated_and_shifted(digits.pixels[specimen], *pose) for specimen, *pose in poses)
    text = TASK_FILE.replace("y0 =", f"{outcome} =")
    paths = [f"images.npy#{row}" for row in range(len(specimens))]
    files = {folder / "images.npy": as_npy(np.array([np.asarray(image) for image in images]))}
    if len(specimens) > _ROWS:
        text += f"\n[training]\nimage_steps = {_FULL_IMAGE_STEPS}  # as there are many digits\n"
    parts = np.array(NAMES)[digits.parts[specimens]]
    records = zip(specimens, parts, paths, *table.values(), strict=True)
    files[folder / "data.csv"] = as_csv([["specimen", "split", "image", *table], *records])
    task = folder / "task.toml"
    credit = textwrap.fill(about(digits), 100, initial_indent="# ", subsequent_indent="# ")
    files[task] = f"{text}\n{credit}\n".encode()
    Writer(overwrite=overwrite).write_generated(files)
    return task


def draw_table(
    digits: NDArray[np.uint8], rng: np.random.Generator, by_student: Flags | None = None
) -> dict[str, NDArray[np.generic]]:
    """Sample a row for each digit, from the causal model.

    Half of the rows are observational. In each of the rest, one variable is held low or high.
    """
    rows = len(digits)
    target = np.where(rng.random(rows) < 0.5, "", rng.choice(_INTERVENED, rows))
    high = rng.random(rows) < 0.5

    def measured(name: str, natural: Floats) -> Floats:
        held = natural.mean() + np.where(high, 1, -1) * natural.std()
        return np.where(target == name, held, natural).round(2)

    def binary(name: str, natural: Flags | None = None) -> NDArray[np.str_]:
        drawn = rng.random(rows) < 0.5
        is_second_level = np.where(target == name, high, drawn if natural is None else natural)
        return np.where(is_second_level, _LEVELS[name][1], _LEVELS[name][0])

    occupation = binary("occupation", by_student)
    student = occupation == "student"
    ages = {name: rng.integers(*span, rows, endpoint=True) for name, span in _AGES.items()}
    names = [
        f"{name} {'high' if is_high else 'low'}" if name else "observational"
        for name, is_high in zip(target, high, strict=True)
    ]
    table: dict[str, NDArray[Any]] = {
        "experiment": np.array(names),
        "digit": digits,
        "shift_x": measured("shift_x", rng.uniform(-_SHIFT, _SHIFT, rows)),
        "shift_y": measured("shift_y", rng.uniform(-_SHIFT, _SHIFT, rows)),
        "rotation": measured("rotation", rng.uniform(-_ROTATION, _ROTATION, rows)),
        "occupation": occupation,
        "gender": binary("gender"),
        "age": measured("age", np.where(student, ages["student"], ages["staff"]).astype(float)),
        "income": measured("income", rng.normal(*_INCOME, rows)),
    }
    y0 = np.where(student, 1.0, 0.45) * digits
    band = np.digitize(table["age"], _AGE_BANDS)
    male, female = (np.array(_MEAT[gender])[band] for gender in ("male", "female"))
    meat = np.where(table["gender"] == "male", male, female)
    y2 = y0 + meat * np.abs(table["shift_x"] * table["shift_y"]) / 28
    return table | {"y0": y0.round(2), "y1": (y0 + meat).round(2), "y2": y2.round(3)}


def _rotated_and_shifted(
    digit: NDArray[np.uint8], right: float, down: float, degrees: float
) -> Image.Image:
    """Rotate the digit anticlockwise about its centre, and shift it."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y, centre = _SIDE / 2 + right, _SIDE / 2 + down, len(digit) / 2
    # Pillow takes the inverse map, from each output pixel to its source.
    inverse = (cos, -sin, centre - cos * x + sin * y, sin, cos, centre - sin * x - cos * y)
    return Image.fromarray(digit).transform(
        (_SIDE, _SIDE), Image.Transform.AFFINE, inverse, Image.Resampling.BILINEAR
    )
