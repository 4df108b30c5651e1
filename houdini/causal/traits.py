"""The traits that nobody can set, and that no outcome can change, by their English names."""

import re

_TRAIT = re.compile(
    r"(age|\w*age(?=_?y)|sex|gender|(fe)?male|race|ethnicity|ancestry|height|birth_?year)"
    r"_?(y|yrs?|years|months|group|band|cat|class|cm|at_\w+|\d+)?"
)
_FILLER = re.compile(r"^(is|patient|baseline|maternal)_?")


def is_trait(name: str) -> bool:
    return bool(_TRAIT.fullmatch(_FILLER.sub("", "_".join(re.findall(r"[^\W_]+", name.lower())))))
