"""Words whose order is common knowledge."""

import re
from collections.abc import Collection

_SCALES = (
    ("0", "i", "ii", "iii", "iv", "v"),
    ("none", "very low", "low", "medium", "moderate", "intermediate", "high", "very high"),
    ("none", "mild", "moderate", "severe", "very severe"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("never", "yearly", "monthly", "weekly", "daily"),
    ("poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
)
_NUMBER = r"-?\d+(\.\d+)?"


def positions(levels: Collection[str]) -> dict[str, float]:
    """Each level's place on one scale of words or of numbers. Empty if they share none."""
    if all(re.fullmatch(_NUMBER, level) for level in levels):
        return {level: float(level) for level in levels}
    words = {level: " ".join(level.casefold().removesuffix(".").split()) for level in levels}
    for scale in _SCALES:
        if set(words.values()) <= set(scale):
            return {level: scale.index(word) for level, word in words.items()}
    return {}
