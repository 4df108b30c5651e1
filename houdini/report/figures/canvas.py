"""Figures as SVG, in one style. They use no window, and no state of the caller's matplotlib."""

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from houdini.report.text import plain

# Okabe and Ito's colours, which colour-blind readers can distinguish.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#8a8f98"
_STYLE: dict[str, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "houdini",
    "text.parse_math": False,  # a column may be called $x$
}
# Without a date, the same figure gives the same bytes.
_METADATA: dict[str, dict[str, str | None]] = {
    ".svg": {"Date": None, "Creator": None},
    ".png": {"Software": "Houdini"},
    ".pdf": {"Creator": "Houdini", "CreationDate": None},
}
_LONGEST_LABEL = 32
_INCHES_A_ROW = 0.24
_PAD = 0.6  # in font sizes


@dataclass
class Canvas:
    """A matplotlib figure and its panels."""

    figure: Figure
    panels: list[Axes]

    def svg(self) -> str:
        return self.saved(".svg").decode()

    def saved(self, suffix: str) -> bytes:
        """The contents of a file in the format that `suffix` names."""
        file, metadata = io.BytesIO(), _METADATA[suffix]
        if layout := self.figure.get_layout_engine():  # or savefig would draw all of it twice
            layout.execute(self.figure)
            self.figure.set_layout_engine(None)
        self.figure.savefig(file, format=suffix[1:], dpi=150, metadata=metadata)
        return file.getvalue()


@contextmanager
def canvas(
    panels: int = 1, columns: int = 1, width: float = 4.6, height: float = 3.0
) -> Iterator[Canvas]:
    """A new figure with a grid of panels. `width` and `height` are one panel's, in inches."""
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Text stays text in the SVG, so the viewer's fonts draw glyphs that matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        figure = Figure((width * columns, height * rows), layout=TightLayoutEngine(pad=_PAD))
        yield Canvas(figure, [figure.add_subplot(rows, columns, n + 1) for n in range(panels)])


def label(text: str, most: int = _LONGEST_LABEL) -> str:
    """A user's text, short enough for an axis."""
    text = re.sub(r"\s+", " ", plain(text))
    return text if len(text) <= most else text[: most - 1] + "…"


def height_for(rows: int) -> float:
    """The height of a panel with that many labelled rows."""
    return max(1.8, 0.8 + _INCHES_A_ROW * rows)
