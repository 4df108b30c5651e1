"""Houdini: neural-symbolic program synthesis for causal discovery.

The names in `__all__` are the public API. Each is imported on first use, so that the command
starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from houdini.causal.effects.records import WhatIf
    from houdini.causal.records import Causes
    from houdini.common.progress import Progress
    from houdini.errors import HoudiniError
    from houdini.extending.programs import compile_program, type_check
    from houdini.extending.registration import register_objective, register_strategy
    from houdini.language.registry import Node
    from houdini.language.syntax.parser import parse
    from houdini.library.custom import register_primitive
    from houdini.synthesis.search.strategies import ScoredProgram, Strategy
    from houdini.synthesis.training.objectives import Objective, Sampler, Update
    from houdini.tasks.drafting.frames import make_task
    from houdini.tasks.spec.task import Task, load_task
    from houdini.vision.harmonising.harmonise import harmonise
    from houdini.workflows.active_icp import Campaign, active_icp
    from houdini.workflows.causes import find_causes, linear_icp, nonlinear_icp
    from houdini.workflows.drafting import init_task
    from houdini.workflows.enumeration import enumerate_programs
    from houdini.workflows.estimators import HoudiniClassifier, HoudiniRegressor, InvariantSelector
    from houdini.workflows.graphs import Interaction, learn_graph
    from houdini.workflows.libraries import Library
    from houdini.workflows.running import demo, run
    from houdini.workflows.runs import Run, load_run
    from houdini.workflows.sequences import demo_sequence, run_sequence
    from houdini.workflows.validation.folds import validate

__all__ = [
    "Campaign",
    "Causes",
    "HoudiniClassifier",
    "HoudiniError",
    "HoudiniRegressor",
    "Interaction",
    "InvariantSelector",
    "Library",
    "Node",
    "Objective",
    "Progress",
    "Run",
    "Sampler",
    "ScoredProgram",
    "Strategy",
    "Task",
    "Update",
    "WhatIf",
    "active_icp",
    "compile_program",
    "demo",
    "demo_sequence",
    "enumerate_programs",
    "find_causes",
    "harmonise",
    "init_task",
    "learn_graph",
    "linear_icp",
    "load_run",
    "load_task",
    "make_task",
    "nonlinear_icp",
    "parse",
    "register_objective",
    "register_primitive",
    "register_strategy",
    "run",
    "run_sequence",
    "type_check",
    "validate",
]

_NAMES_BY_MODULE = {
    "causal.records": ("Causes",),
    "workflows.causes": ("find_causes", "linear_icp", "nonlinear_icp"),
    "workflows.active_icp": ("Campaign", "active_icp"),
    "causal.effects.records": ("WhatIf",),
    "workflows.drafting": ("init_task",),
    "workflows.estimators": ("HoudiniClassifier", "HoudiniRegressor", "InvariantSelector"),
    "workflows.graphs": ("Interaction", "learn_graph"),
    "errors": ("HoudiniError",),
    "common.progress": ("Progress",),
    "workflows.enumeration": ("enumerate_programs",),
    "workflows.runs": ("Run", "load_run"),
    "workflows.running": ("demo", "run"),
    "library.custom": ("register_primitive",),
    "workflows.libraries": ("Library",),
    "workflows.sequences": ("demo_sequence", "run_sequence"),
    "workflows.validation.folds": ("validate",),
    "vision.harmonising.harmonise": ("harmonise",),
    "tasks.drafting.frames": ("make_task",),
    "tasks.spec.task": ("Task", "load_task"),
    "language.syntax.parser": ("parse",),
    "language.registry": ("Node",),
    "extending.programs": ("compile_program", "type_check"),
    "extending.registration": ("register_objective", "register_strategy"),
    "synthesis.search.strategies": ("ScoredProgram", "Strategy"),
    "synthesis.training.objectives": ("Objective", "Sampler", "Update"),
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"houdini.{module}"), name)
        raise AttributeError(f"module 'houdini' has no attribute '{name}'")
