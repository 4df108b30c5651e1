"""Opening what earlier releases stored. Each step fills in a key that they did not write.

A key whose absence means its default needs no step, and task files and libraries have only those.
"""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeAlias

Document: TypeAlias = dict[str, Any]


def migrate_result(result: Document) -> None:
    causes = result["causes"]
    # Before randomisation could be declared, every certificate rested on invariance.
    causes.setdefault("certified_by", dict.fromkeys(causes["certified"], "invariance"))


def migrate_model(model: Document, folder: Path) -> None:
    if "weights" not in model:
        model["weights"] = _hashes_of_weights(model, folder)
    if "constant" not in model:
        model["constant"] = _neutral_outputs(model["outcome"])


def _hashes_of_weights(model: Document, folder: Path) -> dict[str, str]:
    """No hashes were stored, so the files that the run must have written are taken as they are."""
    counts = {
        "reader": sum(
            given["type"].startswith("Image") for given in model["task"]["inputs"].values()
        ),
        "module": len(model["modules"]),
    }
    with suppress(OSError, ValueError):  # reading the result reports this
        counts["program"] = len(json.loads((folder / "result.json").read_bytes())["programs"])
    names = ["fingerprints.safetensors"]
    for kind, count in counts.items():
        names += [f"weights/{kind}-{number}.safetensors" for number in range(1, count + 1)]
    present = (name for name in names if (folder / name).is_file())
    return {name: sha256((folder / name).read_bytes()).hexdigest() for name in present}


def _neutral_outputs(outcome: Document) -> list[float]:
    """The constant predictor was not stored. This is the mean, or an equal chance of each class."""
    classes = len(outcome["levels"])
    if outcome["kind"] == "Bool":
        return [0.5]
    return [1 / classes] * classes if classes else [0.0]
