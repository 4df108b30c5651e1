"""The contents of the built-in tasks' files, so that they can be compared before any is written."""

import csv
import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def as_csv(rows: Iterable[Iterable[object]]) -> bytes:
    csv.writer(file := io.StringIO()).writerows(rows)
    return file.getvalue().encode()


def as_npy(pixels: NDArray[np.uint8]) -> bytes:
    np.save(file := io.BytesIO(), pixels)
    return file.getvalue()
