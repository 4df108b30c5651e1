"""Forest plots, calibration plots and decision curves."""

from matplotlib.ticker import LogLocator, NullFormatter

from houdini.causal.records import Effect
from houdini.report.clinical.effects import contrast, heading
from houdini.report.clinical.performance import PREDICTORS
from houdini.report.figures.canvas import COLOURS, GREY, canvas, height_for, label
from houdini.runs.validation.records import PROGRAM, Performance


def forest(effect: Effect) -> str:
    """The effect in each environment, and overall as a diamond."""
    sites, is_ratio = effect.by_environment, effect.measure != "difference"
    rows = [(site.environment, site.step_estimate, site.step_interval) for site in sites]
    rows.append(("Overall", effect.step_estimate, effect.step_interval))
    with canvas(height=height_for(len(rows) + 1)) as drawing:
        (axes,) = drawing.panels
        axes.axvline(is_ratio, color=GREY, linewidth=0.8)
        for position, (_, estimate, interval) in enumerate(rows):
            colour, marker = (COLOURS[1], "D") if position == len(sites) else (COLOURS[0], "s")
            axes.plot(interval, [position] * 2, color=colour)
            axes.plot(estimate, position, marker, color=colour, markersize=5)
        axes.set_yticks(range(len(rows)), [label(name, 22) for name, *_ in rows])
        title = label(f"{effect.variable}: {contrast(effect)}", 44)
        axes.set(title=title, xlabel=label(heading(effect), 48), ylim=(len(rows) - 0.5, -0.5))
        low, high = min(row[2][0] for row in rows), max(row[2][1] for row in rows)
        if is_ratio and high > 4 * low:
            axes.set_xscale("log")
            ticks = LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5))
            axes.xaxis.set(
                major_locator=ticks, major_formatter="{x:g}", minor_formatter=NullFormatter()
            )
        return drawing.svg()


def calibration(performance: Performance) -> str:
    with canvas() as drawing:
        (axes,) = drawing.panels
        for (name, curve), colour in zip(performance.calibration.items(), COLOURS, strict=False):
            width = 2 if name == PROGRAM else 1
            axes.plot(curve.x, curve.y, ".-", color=colour, label=PREDICTORS[name], linewidth=width)
        start = performance.calibration[PROGRAM].x[0]
        axes.axline((start, start), slope=1, color=GREY, linewidth=0.8, linestyle="--")
        axes.set(xlabel="Expected", ylabel="Observed")
        axes.legend()
        return drawing.svg()


def decision_curves(performance: Performance) -> str:
    with canvas() as drawing:
        (axes,) = drawing.panels
        axes.axhline(0, color=GREY, linewidth=0.8)
        for (name, curve), colour in zip(performance.net_benefit.items(), COLOURS, strict=False):
            width = 2 if name == PROGRAM else 1
            axes.plot(curve.x, curve.y, color=colour, label=PREDICTORS[name], linewidth=width)
        top = max(max(curve.y) for curve in performance.net_benefit.values()) or 1
        axes.set(xlabel="Risk threshold", ylabel="Net benefit", ylim=(-top / 5, 1.05 * top))
        axes.legend()
        return drawing.svg()
