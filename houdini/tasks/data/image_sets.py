"""A set of images without a table: a folder, a .npy stack or an array."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from houdini.common.pixels import ImageStack
from houdini.errors import HoudiniError
from houdini.tasks.inputs.decoding import READ_ERRORS, open_stack, upright_shape
from houdini.tasks.inputs.images import read_images
from houdini.tasks.inputs.type_inference import IMAGE_SUFFIXES
from houdini.tasks.tables.typed import table_of_frame

ImageSource: TypeAlias = str | PathLike[str] | NDArray[Any] | Sequence[NDArray[Any]]


@dataclass(frozen=True)
class ImageSet:
    """Images that are not yet decoded, by name. Each is a path or an array."""

    source: str
    images: dict[str, Path | NDArray[Any]]

    @staticmethod
    def of(given: ImageSource, role: str) -> ImageSet:
        """A folder is searched with its subfolders, but for hidden files."""
        if not isinstance(given, str | PathLike):
            return ImageSet(role, {str(n): np.asarray(image) for n, image in enumerate(given)})
        if (path := Path(given)).is_dir():
            files = (f for f in sorted(path.rglob("*")) if f.suffix.casefold() in IMAGE_SUFFIXES)
            named = {file.relative_to(path).as_posix(): file for file in files if file.is_file()}
            return ImageSet(str(path), {n: f for n, f in named.items() if "/." not in f"/{n}"})
        try:
            return ImageSet.of(open_stack(path), str(path))
        except (*READ_ERRORS, TypeError):
            raise HoudiniError(
                f"{path}: expected a folder of images, or a .npy file with a stack of them. "
                "Check the path."
            ) from None

    def shapes(self) -> dict[tuple[int, ...], str]:
        """Each shape that occurs, with where it does first."""
        shapes: dict[tuple[int, ...], str] = {}
        for name, image in self.images.items():
            try:
                shapes.setdefault(upright_shape(image), f"{name} of {self.source}")
            except READ_ERRORS as error:
                raise HoudiniError(
                    f"{self.source}: {name} is not a readable image ({error}). Remove it."
                ) from None
        return shapes

    def read(self, shape: tuple[int, ...]) -> tuple[ImageStack, list[str]]:
        """The images in that shape, and notes on what they lose by it."""
        cells = [str(i.absolute()) if isinstance(i, Path) else i for i in self.images.values()]
        table = table_of_frame(pd.DataFrame({"image": cells}), ["image"], self.source)
        table = replace(table, lines=range(1, len(cells) + 1), line_name="image")
        pixels = read_images(table, "image", shape).pixels
        return pixels, [f"{self.source}: {note}" for note in table.notes]
