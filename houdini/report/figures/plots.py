"""A run's plots, each as an SVG of its own."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np
from matplotlib.ticker import NullFormatter

from houdini.causal.records import Causes
from houdini.report.figures import clinical
from houdini.report.figures.canvas import COLOURS, GREY, canvas, height_for, label
from houdini.report.figures.charts import curve_panels
from houdini.runs.diagnostics import Dependence, Diagnostics, Trajectory
from houdini.runs.result import ProgramKind, Result
from houdini.runs.validation.records import Performance

_MOST_BARS = 30
_MOST_FORESTS = 8


@dataclass(frozen=True)
class Plot:
    """One plot, and the section of the report that shows it."""

    section: str
    name: str
    """The name of its file, which never contains a user's text."""
    title: str
    draw: Callable[[], str]
    """Returns the SVG."""


def performance_plots(performance: Performance | None) -> Iterator[Plot]:
    if performance and performance.calibration:
        yield Plot(
            "calibration", "calibration", "Calibration", partial(clinical.calibration, performance)
        )
    if performance and performance.net_benefit:
        yield Plot(
            "benefit", "net-benefit", "Net benefit", partial(clinical.decision_curves, performance)
        )


def plots_of(result: Result, diagnostics: Diagnostics) -> Iterator[Plot]:
    causes = result.causes
    by_site = [effect for effect in causes.effects if len(effect.by_environment) > 1]
    by_site.sort(key=lambda e: (not e.is_randomised, e.variable not in causes.certified))
    for number, each in enumerate(by_site[:_MOST_FORESTS], start=1):
        title = f"The effect of {each.variable} by environment"
        yield Plot("forest", f"forest-{number}", title, partial(clinical.forest, each))
    if result.baseline.fid.environments is not None:
        yield Plot("fid", "loss-fid", "Loss against FID", partial(_loss_against_fid, result))
    if any(program.complexity for program in result.programs):
        yield Plot(
            "frontier", "loss-size", "Loss against size", partial(_loss_against_size, result)
        )
    if result.causes.gradients:
        yield Plot("gradients", "gradients", "Gradient norms", partial(_gradients, result.causes))
    yield Plot(
        "residuals", "residuals", "Residuals by environment", partial(_residuals, diagnostics)
    )
    values = [v for e in diagnostics.effects for series in e.predictions.values() for v in series]
    for number, effect in enumerate(diagnostics.effects, start=1):
        draw = partial(_effect, effect, diagnostics.effect_unit, (min(values), max(values)))
        yield Plot("effects", f"effect-{number}", f"The fitted effect of {effect.variable}", draw)
    for number, pair in enumerate(diagnostics.interactions, start=1):
        draw = partial(_effect, pair.effect, result.data.predictor or "", legend=pair.by)
        title = f"The effect of {pair.effect.variable} by {pair.by}"
        yield Plot("interactions", f"interaction-{number}", title, draw)
    for number, course in enumerate(diagnostics.trajectories, start=1):
        title = f"The mean course of {course.variable}, by prediction"
        yield Plot("trajectories", f"trajectory-{number}", title, partial(_trajectory, course))
    if curve := result.programs[0].curve:
        draw = partial(curve_panels, {"": curve}, result.data.loss.capitalize())
        yield Plot("training", "training", "The top program's training", draw)
    if diagnostics.survival:
        yield Plot(
            "survival", "survival", "Survival by predicted risk", partial(_survival, diagnostics)
        )


def _loss_against_fid(result: Result) -> str:
    with canvas() as drawing:
        (axes,) = drawing.panels
        kinds = {"top program": COLOURS[1], "on the frontier": COLOURS[0], "others": GREY}
        top, *rest = result.programs
        members = [[top], [p for p in rest if p.frontier], [p for p in rest if not p.frontier]]
        for index, (kind, colour) in reversed(list(enumerate(kinds.items()))):
            programs = members[index]
            points = [(p.fid.environments or 0.0, p.loss.validation or 0.0) for p in programs]
            if points:
                axes.plot(*zip(*points, strict=True), "o", color=colour, label=kind)
            for program, point in zip(programs, points, strict=True):
                axes.annotate(str(program.rank), point, (4, 4), textcoords="offset points")
        axes.set(xlabel="FID between environments", ylabel="Validation loss")
        axes.margins(0.12)
        axes.legend(reverse=True)
        return drawing.svg()


def _loss_against_size(result: Result) -> str:
    """The kept programs, and the other formulas. Other networks were not trained to the end."""
    kept = [(p.complexity or p.size, p.loss.validation or 0.0, p.kind) for p in result.programs]
    points = kept + [
        (c.complexity or 1, c.validation_loss or 0.0, c.kind)
        for c in result.search.candidates
        if c.kind == "formula" and c.fate == "halved"
    ]
    with canvas() as drawing:
        (axes,) = drawing.panels
        sizes, losses, _ = zip(*sorted(points), strict=True)
        axes.step(sizes, np.minimum.accumulate(losses), where="post", color=GREY, linewidth=0.8)
        for kind, colour in zip(get_args(ProgramKind), COLOURS, strict=False):
            if of_kind := [point[:2] for point in points if point[2] == kind]:
                axes.plot(*zip(*of_kind, strict=True), "o", color=colour, label=kind)
        for rank, point in enumerate(kept, start=1):
            axes.annotate(str(rank), point[:2], (4, 4), textcoords="offset points")
        axes.set(xscale="log", xlabel="Size, in terms and weights", ylabel="Validation loss")
        axes.xaxis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
        axes.margins(0.12)
        axes.legend()
        return drawing.svg()


def _gradients(causes: Causes) -> str:
    shown = dict(list((causes.gradients or {}).items())[:_MOST_BARS])
    with canvas(height=height_for(len(shown))) as drawing:
        (axes,) = drawing.panels
        axes.barh(
            range(len(shown)),
            [gradient.norm for gradient in shown.values()],
            xerr=[gradient.spread for gradient in shown.values()],
            color=[COLOURS[0] if name in causes.plausible else GREY for name in shown],
        )
        axes.axvline(causes.epsilon or 0, color=COLOURS[1], linestyle="--", label="ε")
        axes.set_yticks(range(len(shown)), map(label, shown))
        axes.set(xlabel="Gradient norm", ylim=(len(shown) - 0.5, -0.5))
        axes.legend(loc="lower right")
        return drawing.svg()


def _residuals(diagnostics: Diagnostics) -> str:
    shown = diagnostics.residuals
    if len(shown) > _MOST_BARS:
        shown = sorted(shown, key=lambda summary: -abs(summary.mean) * summary.rows**0.5)[
            :_MOST_BARS
        ]
    boxes = [
        dict(zip(("whislo", "q1", "med", "q3", "whishi"), summary.quantiles, strict=True))
        | {"mean": summary.mean, "label": f"{label(summary.environment, 26)} ({summary.rows:,})"}
        for summary in shown
    ]
    with canvas(height=height_for(len(boxes))) as drawing:
        (axes,) = drawing.panels
        axes.axvline(0, color=GREY, linewidth=0.8)
        if boxes:
            means = {"marker": "D", "markersize": 4, "mfc": COLOURS[0], "mec": COLOURS[0]}
            axes.bxp(
                boxes, orientation="horizontal", showmeans=True, showfliers=False, meanprops=means
            )
        axes.set_xlabel(label(diagnostics.residual_unit, 48))
        axes.invert_yaxis()
        return drawing.svg()


def _effect(effect: Dependence, unit: str, span: Sequence[float] = (), legend: str = "") -> str:
    """Plot one effect. All share a `span`, or a small effect would look as large as any."""
    with canvas(width=3.4, height=2.4) as drawing:
        (axes,) = drawing.panels
        axes.update_datalim(np.reshape([(0, end) for end in span], (-1, 2)), updatex=False)
        positions = effect.numbers or np.arange(len(effect.levels))
        series = list(effect.predictions.items())[: len(COLOURS)]
        lines = [
            axes.plot(positions, values, "o" if effect.levels else "-")[0] for _, values in series
        ]
        if effect.levels:
            names = [label(level, 16) for level in effect.levels]
            rotation, alignment = (40, "right") if sum(map(len, names)) > 30 else (0, "center")
            axes.set_xticks(positions, names, rotation=rotation, ha=alignment)
            axes.set_xlim(-0.5, len(names) - 0.5)
        axes.set(xlabel=label(effect.variable), ylabel=label(unit))
        if legend or unit == "Probability":
            axes.legend(lines, [label(name) for name, _ in series], title=label(legend))
        return drawing.svg()


def _trajectory(trajectory: Trajectory) -> str:
    with canvas(width=3.4, height=2.4) as drawing:
        (axes,) = drawing.panels
        for third, points in trajectory.courses.items():
            axes.plot(*zip(*points, strict=True), ".-", label=third)
        axes.set(xlabel=label(trajectory.along), ylabel=label(trajectory.variable))
        axes.legend(title="Prediction", reverse=True)
        return drawing.svg()


def _survival(diagnostics: Diagnostics) -> str:
    with canvas() as drawing:
        (axes,) = drawing.panels
        for curve, colour in zip(diagnostics.survival, COLOURS, strict=False):
            axes.step(curve.times, curve.observed, where="post", color=colour, label=curve.label)
            if curve.predicted:
                axes.plot(curve.times, curve.predicted, ":", color=colour)
        axes.set(xlabel="Time", ylabel="Share without an event", ylim=(0, 1.02))
        axes.legend()
        return drawing.svg()
