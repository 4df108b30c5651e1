"""Plain charts, each with a panel for every entry of a mapping."""

from collections.abc import Mapping, Sequence

import numpy as np

from houdini.report.figures.canvas import COLOURS, canvas, label
from houdini.runs.result import CurvePoint

_Samples = Sequence[Sequence[float]]
"""Some values for each name."""


def bar_panels(
    panels: Mapping[str, Mapping[str, _Samples]], names: Sequence[str], unit: str
) -> str:
    """Bar charts, as SVG, of the mean and the standard deviation of each series."""
    with canvas(len(panels), 2) as drawing:
        for axes, (title, series) in zip(drawing.panels, panels.items(), strict=True):
            height = 0.8 / len(series)
            for index, (name, samples) in enumerate(series.items()):
                means, spreads = (
                    [f(values or [0]) for values in samples] for f in (np.mean, np.std)
                )
                positions = np.arange(len(names)) - 0.4 + (index + 0.5) * height
                axes.barh(positions, means, height, xerr=spreads, label=name)
            axes.set_yticks(range(len(names)), map(label, names))
            axes.set(title=title, xlabel=unit, ylim=(len(names) - 0.5, -0.5))
            if len(series) > 1:
                axes.legend()
        return drawing.svg()


def box_panels(
    panels: Mapping[str, tuple[_Samples, float]], names: Sequence[str], unit: str, mark: str
) -> str:
    """Box plots, as SVG. Each panel has its samples, and a value to mark with a line."""
    with canvas(len(panels), 2) as drawing:
        for axes, (title, (samples, marked)) in zip(drawing.panels, panels.items(), strict=True):
            axes.boxplot(samples, orientation="horizontal", tick_labels=list(map(label, names)))
            axes.axvline(marked, color=COLOURS[1], linestyle="--", label=mark)
            axes.set(title=title, xlabel=unit, ylim=(len(names) + 0.5, 0.5))
            axes.legend()
        return drawing.svg()


def curve_panels(panels: Mapping[str, Sequence[CurvePoint]], unit: str) -> str:
    """Training and validation curves, as SVG."""
    with canvas(len(panels), 2) as drawing:
        for axes, (title, curve) in zip(drawing.panels, panels.items(), strict=True):
            steps = [point.step for point in curve]
            axes.plot(steps, [point.train for point in curve], ".-", label="training batches")
            axes.plot(steps, [point.validation for point in curve], ".-", label="validation rows")
            axes.set(title=title, xlabel="Step", ylabel=unit)
            axes.legend()
        return drawing.svg()
