"""The answer to a what-if."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Contrast:
    measure: str
    with_set: float
    with_versus: float
    effect: float
    low: float
    high: float
    conclusion: Literal["higher", "lower", "inconclusive"]

    @staticmethod
    def of(measure: str, with_set: float, with_versus: float, margin: float) -> Contrast:
        effect = with_set - with_versus
        return Contrast(
            measure,
            float(with_set),
            float(with_versus),
            float(effect),
            float(effect - margin),
            float(effect + margin),
            "inconclusive" if abs(effect) <= margin else "higher" if effect > 0 else "lower",
        )


@dataclass(frozen=True)
class WhatIf:
    """The direct effect of setting variables, averaged over a table's rows."""

    set: dict[str, str]
    versus: dict[str, str]
    """A variable that is not here keeps each row's own value."""
    held_fixed: list[str]
    time: float | None
    level: float
    contrasts: list[Contrast]
    """One for each class of a Category or an Ordinal, and otherwise one."""
    groups: int
    resamples: int
    warnings: list[str]
    notes: list[str]
    rows: pd.DataFrame = field(compare=False, repr=False)
    """What is expected of each row on both sides, and for a Real outcome its `counterfactual`."""

    def to_frame(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(map(asdict, self.contrasts)).set_index("measure")

    def _repr_html_(self) -> str:
        from html import escape

        lines = (f"<p>{escape(line)}</p>" for line in (self.scope, *self.warnings))
        return self.to_frame().to_html() + "".join(lines)

    @property
    def scope(self) -> str:
        held = ", ".join(self.held_fixed)
        return (
            f"This is the direct effect, with the other plausible causes held fixed: {held}."
            if held
            else "This is the direct effect. There is no other plausible cause to hold fixed."
        )
