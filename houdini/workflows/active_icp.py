"""Active ICP in a loop with a simulator, or with a laboratory."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import pandas as pd
from narwhals.typing import IntoFrame

from houdini.causal.active import candidates
from houdini.causal.options import POLICIES, Policy
from houdini.causal.records import Causes
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError, listing
from houdini.synthesis.causes.analysis import analyse, verdict_on
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.data.events import OutcomeColumns
from houdini.tasks.drafting.frames import pandas_frame, task_of_frame
from houdini.tasks.tables.typed import as_pandas

_ENVIRONMENT = "(experiment)"


@dataclass(frozen=True)
class Campaign:
    """The result of `active_icp`: a series of experiments, and what they showed."""

    causes: Causes
    """The verdict after the last experiment."""
    interventions: list[str]
    """The variable of each experiment, in order."""
    certified: list[list[str]]
    """What was certified after each experiment."""


def active_icp(
    observed: IntoFrame | pd.DataFrame,
    outcome: str,
    experiment: Callable[[str], IntoFrame | pd.DataFrame],
    *,
    inputs: Sequence[str] | None = None,
    event: str | None = None,
    rounds: int = 10,
    policies: Collection[Policy] = POLICIES,
    alpha: float = 0.05,
    seed: int = 0,
) -> Campaign:
    """Choose experiments until no candidate is left, or `rounds` have been made.

    `experiment(name)` returns rows gathered under an intervention on that variable. Each round is
    tested at `alpha / rounds`, so that `alpha` holds over the whole campaign. With no `policies`,
    variables are chosen at random.
    """
    if rounds < 1:
        raise HoudiniError(f"rounds is {rounds}. Allow at least one experiment.")
    observed = pandas_frame(observed)
    frames = [observed.assign(**{_ENVIRONMENT: "observational"})]
    columns = OutcomeColumns.of(event, None, None, None)
    interventions: dict[str, str] = {}
    certified = []
    while True:
        task = task_of_frame(pd.concat(frames), outcome, _ENVIRONMENT, inputs, columns)
        settings = {"alpha": alpha / rounds, "policies": policies, "interventions": interventions}
        cohort = read_cohort(task.with_settings(causes={"method": "active", **settings}))
        analysis = analyse(cohort, seed=seed_for(seed, len(frames)))
        certified.append(analysis.certified)
        # A simulator can set any variable, and a repeated experiment adds rows.
        choices = candidates(analysis).variables
        if not choices or len(interventions) == rounds:
            causes = verdict_on(cohort, analysis)
            return Campaign(causes, list(interventions.values()), certified[1:])
        name, rows = f"{len(frames)}: {choices[0]}", as_pandas(experiment(choices[0]))
        if rows is None or rows.empty:
            raise HoudiniError(
                f"The experiment on '{choices[0]}' gave no rows. Return a DataFrame."
            )
        needed = [*task.spec.inputs, *task.spec.outcome_columns]
        if lacking := [column for column in needed if column not in map(str, rows.columns)]:
            raise HoudiniError(
                f"The experiment on '{choices[0]}' returned no {listing(lacking)}. Return the "
                "columns of the observed rows."
            )
        interventions[name] = choices[0]
        frames.append(rows.reindex(columns=observed.columns).assign(**{_ENVIRONMENT: name}))
