"""Refusing a trial whose table shows a design that the task leaves out."""

import numpy as np

from houdini.causal.design.arms import role_in_assignment
from houdini.tasks.data.cohort import Cohort, read_groups
from houdini.tasks.inputs.columns import read_labels
from houdini.tasks.tables.table import NOT_ASKED_FOR

_MOST_COLUMNS = 300


def check_unused_columns(cohort: Cohort) -> None:
    """Refuse an arm that was assigned by the levels of a column which is no input."""
    task, data = cohort.task, cohort.task.spec.data
    arms = task.spec.causes.randomised
    unused = [name for name, why in cohort.table.unused.items() if why == NOT_ASKED_FOR]
    if not arms or not unused:
        return
    roles = filter(None, [data.environment, data.group])
    table = task.read_table([*arms, *roles, *unused[:_MOST_COLUMNS]])
    groups, sites = read_groups(table, data.group), read_groups(table, data.environment)
    sites = sites if data.environment else np.zeros_like(sites)
    for arm in (read_labels(table, name) for name in arms):
        for name in unused[:_MOST_COLUMNS]:
            role = role_in_assignment(arm, read_labels(table, name), sites, groups)
            if role in ("clusters", "periods"):
                remedy = "name it as the group" if role == "clusters" else "add it as an input"
                raise table.error(
                    name,
                    None,
                    f"rows that share its value always share '{arm.name}', so that was not "
                    f"randomised row by row. If it is the trial's cluster or period, {remedy}. "
                    "If it followed from the arm, remove it from the table.",
                )
