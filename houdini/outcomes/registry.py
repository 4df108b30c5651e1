"""The table from the types in a task file to the classes that implement them."""

from houdini.outcomes.classes import Bool, Category, Ordinal
from houdini.outcomes.count import Count
from houdini.outcomes.protocol import OutcomeDeclaration, OutcomeType
from houdini.outcomes.real import Real
from houdini.outcomes.survival import CensoredOrdinal, Survival

OUTCOME_TYPES: dict[str, type[OutcomeType]] = {
    "Real": Real,
    "Bool": Bool,
    "Category": Category,
    "Ordinal": Ordinal,
    "Survival": Survival,
    "Count": Count,
}


def outcome_type_of(declared: OutcomeDeclaration) -> type[OutcomeType] | None:
    """The class for a declaration, or None if its type cannot be an outcome's."""
    if declared.cuts and declared.event:
        return CensoredOrdinal
    return OUTCOME_TYPES.get(declared.item.name)
