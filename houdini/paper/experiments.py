"""The paper's tables and figures. Each part names its trials, and then describes their results."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from houdini.causal.records import Gradient
from houdini.common.backbones import DEFAULT_BACKBONE
from houdini.paper import published
from houdini.paper.published import EPSILON_ICP, EQUATION_12, METHODS, Published
from houdini.paper.tables import SCORES, ResultTable, over_seeds, scores_over_seeds
from houdini.paper.trials import FULL, VARIABLES, PaperRun
from houdini.paper.workspace import Workspace
from houdini.report.figures import charts
from houdini.runs.result import Result
from houdini.tasks.builtin.intervened_mnist import CAUSES, OUTCOMES

Trials: TypeAlias = Mapping[Any, Sequence[PaperRun]]
Results: TypeAlias = Mapping[Any, Sequence[Result]]
"""For each condition, a result for each seed."""

_PRESETS = ("default", "paper")
_ALL = "all variables and environments"


@dataclass(frozen=True)
class Part:
    """One table or figure of the paper: the trials that it needs, and how to tabulate them."""

    trials: Callable[[Workspace], Trials]
    describe: Callable[[Results], ResultTable]


def _main_trials(
    workspace: Workspace,
    outcomes: Sequence[str] = tuple(OUTCOMES),
    methods: Sequence[str] = METHODS,
) -> Trials:
    return {
        (outcome, method, preset): [
            PaperRun.of_table_2(workspace.size, seed, outcome, method, preset)
            for seed in workspace.seeds
        ]
        for outcome, preset, method in product(outcomes, _PRESETS, methods)
    }


def _y0_trials(workspace: Workspace) -> Trials:
    return _main_trials(workspace, ["y0"], [EPSILON_ICP])


def _table_2(results: Results) -> ResultTable:
    rows = []
    for outcome in OUTCOMES:
        for preset, method in product(_PRESETS, METHODS):
            runs = results[outcome, method, preset]
            exact = sum(set(r.causes.plausible) == set(CAUSES[outcome]) for r in runs)
            scores = scores_over_seeds([r.programs[0] for r in runs])
            rows.append([outcome, method, preset, *scores, f"{exact} of {len(runs)}"])
        for method in METHODS:
            printed = _published_cells(published.TABLE_2[outcome, method])
            rows.append([outcome, method, "as published", *printed, "–"])
        constant = [r.baseline for r in results[outcome, EPSILON_ICP, "default"]]
        rows.append([outcome, "constant", "–", *scores_over_seeds(constant), "–"])
    headers = ["Outcome", "Method", "Preset", *SCORES, "Plausible set exact"]
    return ResultTable("Table 2: errors and FIDs", headers, rows)


def _published_cells(figures: Published) -> list[str]:
    error, *fids = (f"{value:.2f}" for value in figures)
    return [error, "–", *fids]


def _gradients(results: Results) -> ResultTable:
    rows = [[*condition, *_norm_cells(runs)] for condition, runs in results.items()]
    panels = {
        f"{outcome}, {preset} preset": {m: _norms(results[outcome, m, preset]) for m in METHODS}
        for outcome, preset in product(OUTCOMES, _PRESETS)
    }
    headers = ["Outcome", "Method", "Preset", *VARIABLES, "ε"]
    svg = charts.bar_panels(panels, VARIABLES, "Gradient norm")
    return ResultTable("Fig. 2 and 9: gradient norms", headers, rows, svg)


def _gradients_of(results: Sequence[Result], name: str) -> list[Gradient]:
    return [gradients[name] for r in results if name in (gradients := r.causes.gradients or {})]


def _norms(results: Sequence[Result]) -> list[list[float]]:
    return [[gradient.norm for gradient in _gradients_of(results, name)] for name in VARIABLES]


def _norm_cells(results: Sequence[Result]) -> list[str]:
    columns = [*_norms(results), [r.causes.epsilon or 0.0 for r in results]]
    return [f"{np.mean(values):.3f}" if values else "–" for values in columns]


def _ablation_trials(
    workspace: Workspace, hidden: Sequence[tuple[str, ...]] = published.HIDDEN
) -> Trials:
    changes: dict[Hashable, dict[str, Any]] = {
        _ALL: {},
        **{f"without {' and '.join(names)}": {"hide": names} for names in hidden},
        **{f"{share:.0%} of the environments": {"share": share} for share in published.SHARES},
    }
    return {
        label: [
            PaperRun(workspace.size, seed, from_images=False, program=EQUATION_12, **change)
            for seed in workspace.seeds
        ]
        for label, change in changes.items()
    }


def _ablations(results: Results) -> ResultTable:
    rows = [
        [label, *scores_over_seeds([r.programs[0] for r in runs]), _plausible(runs)]
        for label, runs in results.items()
    ]
    svg = charts.bar_panels(
        {label: {"": _norms(runs)} for label, runs in results.items()}, VARIABLES, "Gradient norm"
    )
    title = "Fig. 3: hidden variables and shares of the environments, for y0"
    return ResultTable(title, ["Data", *SCORES, "Plausible"], rows, svg)


def _plausible(results: Sequence[Result]) -> str:
    sets = Counter(", ".join(sorted(r.causes.plausible)) or "none" for r in results)
    return "; ".join(f"{names} ({count})" for names, count in sets.most_common())


def _stability(results: Results) -> ResultTable:
    def rank(gradients: Sequence[Gradient]) -> str:
        means = np.array([gradient.rank for gradient in gradients])
        within = np.mean([gradient.rank_spread**2 for gradient in gradients])
        return f"{means.mean():.1f} ± {np.sqrt(within + means.var()):.1f}"

    rows = [
        [label, *(rank(_gradients_of(runs, name)) for name in VARIABLES), _norm_cells(runs)[-1]]
        for label, runs in results.items()
    ]
    panels = {
        label: (
            [
                [n for g in _gradients_of(runs, name) for n in g.by_environment.values()]
                for name in VARIABLES
            ],
            float(np.mean([r.causes.epsilon or 0.0 for r in runs])),
        )
        for label, runs in results.items()
    }
    svg = charts.box_panels(panels, VARIABLES, "Gradient norm in each environment", "ε")
    title = "Fig. 4: each variable's rank for y0, ± its spread over seeds and environments"
    return ResultTable(title, ["Data", *VARIABLES, "ε"], rows, svg)


def _curves(results: Results) -> ResultTable:
    curves = {preset: runs[0].programs[0].curve for (_, _, preset), runs in results.items()}
    rows = [
        [preset, str(point.step), over_seeds([point.train]), over_seeds([point.validation])]
        for preset, curve in curves.items()
        for point in (curve[0], curve[len(curve) // 2], curve[-1])
    ]
    svg = charts.curve_panels({f"{p} preset": c for p, c in curves.items()}, "Mean absolute error")
    headers = ["Preset", "Step", "Training error", "Validation error"]
    return ResultTable("Fig. 7: training on y0, for the first seed", headers, rows, svg)


def _runner_up_trials(workspace: Workspace) -> Trials:
    programs = (EQUATION_12, *published.RUNNERS_UP)
    return {
        "": _y0_trials(workspace)["y0", EPSILON_ICP, "default"],
        **{
            p: [PaperRun(workspace.size, s, preset="paper", program=p) for s in workspace.seeds]
            for p in programs
        },
    }


def _runners_up(results: Results) -> ResultTable:
    rows = []
    for program, printed in {
        EQUATION_12: published.TABLE_2["y0", EPSILON_ICP],
        **published.RUNNERS_UP,
    }.items():
        best_by_seed = [r.programs[0] for r in results[program]]
        rows.append([best_by_seed[0].program, "paper", *scores_over_seeds(best_by_seed)])
        rows.append([best_by_seed[0].program, "as published", *_published_cells(printed)])
    for kept in results[""][0].programs[:3]:
        rows.append(
            [kept.program, f"default: rank {kept.rank}, first seed", *scores_over_seeds([kept])]
        )
    return ResultTable("Fig. 8: the runners-up for y0", ["Program", "Preset", *SCORES], rows)


def _backbone_trials(workspace: Workspace) -> Trials:
    size = workspace.backbone_size
    seeds = workspace.seeds if size == FULL else workspace.seeds[:1]
    return {
        name: [
            PaperRun(size, seed, share=0.0, program="linear({})", backbone=name) for seed in seeds
        ]
        for name in (DEFAULT_BACKBONE, *published.BACKBONES)
    }


def _backbones(results: Results) -> ResultTable:
    first = results[DEFAULT_BACKBONE][0].data
    rows = [
        [
            name,
            *(over_seeds(r.data.readings[v].value for r in runs) for v in first.readings),
            f"{np.mean([r.timings['images'] for r in runs]):.0f}",
        ]
        for name, runs in results.items()
    ]
    headers = ["Backbone", *(f"{v}: {r.measure}" for v, r in first.readings.items()), "Seconds"]
    title = f"Fig. 5: backbones on validation rows, trained on {first.rows['train']:,} digits"
    return ResultTable(title, headers, rows)


PARTS = {
    "table2": Part(_main_trials, _table_2),
    "gradients": Part(_main_trials, _gradients),
    "ablations": Part(_ablation_trials, _ablations),
    "stability": Part(lambda workspace: _ablation_trials(workspace, ()), _stability),
    "curves": Part(_y0_trials, _curves),
    "runners-up": Part(_runner_up_trials, _runners_up),
    "backbones": Part(_backbone_trials, _backbones),
}
