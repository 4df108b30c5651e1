"""The choices that a task file has for each interface, and what implements them.

An implementation is given as itself or as `package.module:name`. The built-in ones are named by
strings, so that checking a task file imports neither them nor torch.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, TypeAlias

from houdini.errors import suggestion

Implementation: TypeAlias = str | Callable[..., Any]


@dataclass(frozen=True)
class Method:
    """One way to find causes."""

    test: Implementation
    """An `InvarianceTest`."""
    is_classical: bool = False
    """Whether it needs a Real outcome, and independent rows without missing values."""
    always_advises: bool = False
    """Whether it proposes the next experiment even when it has certified a cause."""


_SCORE_TEST = "houdini.causal.invariance.score:ScoreInvarianceTest"

METHODS: dict[str, Method] = {
    "auto": Method(_SCORE_TEST),
    "linear": Method("houdini.causal.invariance.linear:LinearTest", is_classical=True),
    "nonlinear": Method("houdini.causal.invariance.residual:ResidualTest", is_classical=True),
    "active": Method(_SCORE_TEST, always_advises=True),
}
DEFAULT_OBJECTIVE = "epsilon-icp"
OBJECTIVES: dict[str, Implementation] = {
    DEFAULT_OBJECTIVE: "houdini.synthesis.training.objectives:EpsilonICP",
    "erm": "houdini.synthesis.training.objectives:ERM",
    "v-rex": "houdini.synthesis.training.robust_objectives:VREx",
    "irm": "houdini.synthesis.training.robust_objectives:IRM",
    "group-dro": "houdini.synthesis.training.robust_objectives:GroupDRO",
}
ROBUST_PENALTIES = {"v-rex": 10.0, "irm": 10.0, "group-dro": 0.01}
"""The objectives that compare the environments' losses, each with its default `penalty`."""
STRATEGIES: dict[str, Implementation] = {
    "enumeration": "houdini.synthesis.search.strategies:Enumeration",
    "evolution": "houdini.synthesis.search.evolution:Evolution",
}


def is_robust(objective: str) -> bool:
    """Whether the name is that of a built-in objective which compares the environments' losses."""
    return objective in ROBUST_PENALTIES and isinstance(OBJECTIVES[objective], str)


def imported(implementation: Implementation) -> Callable[..., Any]:
    """The class or function itself, imported if it was given by name."""
    found: Callable[..., Any] = (
        resolve_name(implementation) if isinstance(implementation, str) else implementation
    )
    return found


def accepts(function: Callable[..., Any], count: int) -> bool:
    """Whether a function or class may be called with that many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # one that is written in C has no signature
        return True
    return True


def one_of(table: Mapping[str, object], noun: str) -> Callable[[str], str]:
    """A validator that accepts the names that are in `table` when it runs."""

    def validate(name: str) -> str:
        if name not in table:
            raise ValueError(f"there is no {noun} '{name}'. {suggestion(name, table)}")
        return name

    return validate
