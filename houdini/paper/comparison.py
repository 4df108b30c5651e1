"""Vanilla, nonlinear and active ICP on Intervened MNIST's labels."""

from functools import partial
from itertools import product

import pandas as pd

from houdini.causal.records import Causes
from houdini.common.files import Record
from houdini.paper.tables import ResultTable
from houdini.paper.trials import VARIABLES, PaperRun
from houdini.paper.workspace import Workspace
from houdini.tasks.builtin.intervened_mnist import CAUSES, OUTCOMES
from houdini.workflows.active_icp import active_icp
from houdini.workflows.causes import find_causes

_METHODS: dict[str, str] = {
    "linear": "vanilla ICP",
    "nonlinear": "nonlinear ICP",
    "active": "active ICP",
    "auto": "Houdini",
}
_MOST_OBSERVED = 5000


class _Verdict(Record):
    format: int = 1
    causes: Causes


def compare_methods(workspace: Workspace) -> ResultTable:
    """Run each ICP method on each outcome, and tabulate what it certifies."""
    rows = []
    for outcome, (method, label) in product(OUTCOMES, _METHODS.items()):
        trial = PaperRun(workspace.size, workspace.seeds[0], outcome, from_images=False)
        workspace.progress.start(f"{label} on {outcome}", 1)
        compute = partial(_verdict, workspace, trial, method)
        causes = workspace.checkpoints.record(
            f"{trial.data}-{outcome}-{method}", _Verdict, compute
        ).causes
        workspace.progress.advance()
        false = [name for name in causes.certified if name not in CAUSES[outcome]]
        named = (", ".join(names) or "none" for names in (causes.certified, false))
        rows.append([outcome, label, causes.status, f"{causes.sets_passed}", *named])
    headers = ["Outcome", "Method", "Status", "Sets passed", "Certified", "Of those, false"]
    return ResultTable("Other kinds of ICP, on the first seed's labels", headers, rows)


def _verdict(workspace: Workspace, trial: PaperRun, method: str) -> _Verdict:
    if method != "active":
        return _Verdict(causes=find_causes(workspace.task(trial), method=method, seed=trial.seed))
    table = pd.read_csv(workspace.table(trial), dtype={"digit": "category"})
    observational = table[table.experiment == "observational"]
    observed, held_out = observational[::2][:_MOST_OBSERVED], observational[1::2][:_MOST_OBSERVED]

    def experiment(name: str) -> pd.DataFrame:
        if name == "digit":  # the data hold no experiment on it, so high digits are selected
            return held_out[held_out.digit.astype(int) >= 5]
        return table[table.experiment == f"{name} high"]

    campaign = active_icp(
        observed,
        trial.outcome,
        experiment,
        inputs=VARIABLES,
        rounds=len(VARIABLES),
        policies=["empty-set"],
        seed=trial.seed,
    )
    return _Verdict(causes=campaign.causes)
