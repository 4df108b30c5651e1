"""The result of a what-if query: the estimated effect of an intervention."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal

from houdini.causal.records import Effect

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Contrast:
    """One measure of the outcome under both settings, and their difference with its interval."""

    measure: str
    with_set: float
    with_versus: float
    effect: float
    low: float
    high: float
    conclusion: Literal["higher", "lower", "inconclusive"]

    @staticmethod
    def of(
        measure: str, with_set: float, with_versus: float, below: float, above: float
    ) -> Contrast:
        """The interval reaches so far below the effect, and so far above it."""
        effect = with_set - with_versus
        return Contrast(
            measure,
            float(with_set),
            float(with_versus),
            float(effect),
            float(effect - below),
            float(effect + above),
            "higher" if effect > below else "lower" if effect < -above else "inconclusive",
        )


@dataclass(frozen=True)
class WhatIf:
    """The effect of setting variables, averaged over a table's rows."""

    set: dict[str, str]
    """The value given to each variable."""
    versus: dict[str, str]
    """The values to compare with. A variable that is not here keeps each row's observed value."""
    held_fixed: list[str]
    """The variables that were adjusted for."""
    time: float | None
    """For a Survival outcome, the time at which survival is compared."""
    level: float
    """The confidence level of the intervals."""
    contrasts: list[Contrast]
    """One for each class of a Category or an Ordinal, and otherwise one."""
    groups: int
    """The number of independent groups of rows, which the bootstrap draws `resamples` times."""
    resamples: int
    warnings: list[str]
    notes: list[str]
    rows: pd.DataFrame = field(compare=False, repr=False)
    """Each row's expected outcome under both settings, and if it is Real, its `counterfactual`."""
    effects: list[Effect] = field(default_factory=list)
    """The effects of the variables that are set, as the verdict estimates them."""
    kind: Literal["direct", "total", "adjusted"] = "direct"
    """Total if they were randomised, and adjusted if the user chose what to hold fixed."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each contrast."""
        import pandas as pd

        return pd.DataFrame(map(asdict, self.contrasts)).set_index("measure")

    def _repr_html_(self) -> str:
        from html import escape

        lines = (f"<p>{escape(line)}</p>" for line in (self.scope, *self.warnings))
        return self.to_frame().to_html() + "".join(lines)

    @property
    def scope(self) -> str:
        """A sentence that says what was held fixed."""
        held = ", ".join(self.held_fixed)
        if self.kind != "direct":
            effect = (
                "the total effect of what was randomised" if self.kind == "total" else "the effect"
            )
            return f"This is {effect}, adjusted for {held or 'nothing'}."
        return (
            f"This is the direct effect, with the other earlier predictors held fixed: {held}."
            if held
            else "This is the direct effect. There is no other earlier predictor to hold fixed."
        )
