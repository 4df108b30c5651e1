"""Opening what earlier releases stored. Each step fills in what they did not write.

A key whose absence means its default needs no step, and task files and libraries have only those.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from houdini.common.files import hash_of
from houdini.library.store.row_hashes import SEEN, keyed

Document: TypeAlias = dict[str, Any]

_OLD_RECORDS = ("result", "model", "diagnostics", "comparators", "validation")
_PLAIN_HASHES = re.compile(r"(?P<parts>(part/[^/]+/)*)rows|groups|values/\d+|image/.*", re.DOTALL)


def migrate_result(result: Document) -> None:
    causes = result["causes"]
    # Before randomisation could be declared, every certificate rested on invariance.
    causes.setdefault("certified_by", dict.fromkeys(causes["certified"], "invariance"))
    for effect in causes.get("effects", ()):
        for each in (effect, *effect.get("by_environment", ())):  # all were shown for one unit
            each.setdefault("step_estimate", each["estimate"])
            each.setdefault("step_interval", each["interval"])
    odds = re.fullmatch(r"log odds\((.* = (.*))\)", result.get("data", {}).get("predictor") or "")
    if odds and "outcome_level" not in causes:
        causes["outcome_level"] = odds[2]
        for effect in causes.get("effects", ()):
            effect["of"] = odds[1]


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
    return {name: digest for name in names if (digest := hash_of(folder / name))}


def _neutral_outputs(outcome: Document) -> list[float]:
    """The constant predictor was not stored. This is the mean, or an equal chance of each class."""
    classes = len(outcome["levels"])
    if outcome["kind"] == "Bool":
        return [0.5]
    return [1 / classes] * classes if classes else [0.0]


def files_of_old_run(folder: Path) -> dict[Path, str]:
    """The hashes that a manifest would have, for a run from before there was one."""
    try:
        result, model = (json.loads((folder / f"{n}.json").read_bytes()) for n in _OLD_RECORDS[:2])
        migrate_result(result)
        migrate_model(model, folder)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    paths = [folder / "split.csv", *(folder / f"{name}.json" for name in _OLD_RECORDS)]
    with suppress(OSError):
        page = (folder / "report.html").read_bytes()
        if b"? A Houdini report</title>" in page:
            # The page holds each plot, and the hash of each table.
            plots, tables = folder.glob("plots/*.svg"), folder.glob("report-tables/*.csv")
            paths.append(folder / "report.html")
            paths += [p for p in plots if b"<svg" + p.read_bytes().split(b"<svg", 1)[-1] in page]
            paths += [p for p in tables if str(hash_of(p)).encode() in page]
    weights = {folder / name: digest for name, digest in model["weights"].items()}
    return weights | {path: digest for path in paths if (digest := hash_of(path))}


def with_keyed_hashes(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """A module's weights or a run's fingerprints, with any plain hashes of rows keyed.

    Version 0.1.0 stored hashes from which anyone could compute the rows.
    """

    migrated = {}
    for name, tensor in tensors.items():
        if plain := _PLAIN_HASHES.fullmatch(name):
            new_name = f"{SEEN}/{name}" if plain["parts"] is None else plain["parts"] + SEEN
            migrated[new_name] = tensor.new_tensor(keyed(tensor.numpy(), marked=True))
        else:
            migrated[name] = tensor
    return migrated
