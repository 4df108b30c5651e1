"""A library's CNNs as readers of an image's visible variables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from houdini.common.encoding import Encoding
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.entries import Port
from houdini.runs.model import Model
from houdini.synthesis.transfer.matching import conversion, level_index, mismatch
from houdini.synthesis.transfer.shelf import ModuleMatch


@dataclass(frozen=True)
class PretrainedEncoder:
    fit: ModuleMatch
    reader: ImageEncoder
    is_complete: bool
    """Whether it knows every visible variable and level. Scores for any others are untrained."""


def lent_readers(
    image: str, fits: Sequence[ModuleMatch], model: Model
) -> Iterator[PretrainedEncoder]:
    """Each CNN that reads one of these variables, with its last layer re-encoded for this task."""
    visible = {name: model.ports[name] for name in model.scope.visible[image]}
    for fit in fits:
        architecture, output = fit.entry.architecture, fit.entry.output
        is_wanted = model.task.training.backbone in (None, architecture.backbone)
        if not (is_wanted and fit.module.is_plain("cnn") and image in min(fit.sources.values())):
            continue
        # A lone Bool or Ordinal has one score, and not one for each level.
        known = (
            output.encodings if output.type.startswith(("Variables", "Real", "Category")) else ()
        )
        if known and (lent := _re_encoded(fit, known, visible, model, image)):
            yield lent


def _re_encoded(
    fit: ModuleMatch, known: Sequence[Encoding], visible: dict[str, Port], model: Model, image: str
) -> PretrainedEncoder | None:
    state = fit.module.network_state()
    old = torch.cat([state["last.weight"], state["last.bias"][:, None]], dim=1)
    ends = accumulate(len(encoding.levels) or 1 for encoding in known)
    scores = {
        e.name: (e, old[end - (len(e.levels) or 1) : end])
        for e, end in zip(known, ends, strict=True)
    }
    for names in ([e.name for e in known], [port.meaning for port in visible.values()]):
        scores = {name: own for name, own in scores.items() if names.count(name) < 2}  # ambiguous
    rows: list[Tensor | None] = []
    for name, port in visible.items():
        (wanted,), (own, lines) = port.encodings, scores.get(port.meaning or "", (None, old))
        is_same = own is not None and own.kind == wanted.kind
        if not (own and is_same) or mismatch(
            Port(type="", meaning=own.name, encodings=(own,)), port, name
        ):
            rows += [None] * (len(wanted.levels) or 1)
        elif wanted.kind == "Real":
            (slope,), (shift,) = conversion([own], [wanted]).tolist()
            rows.append(torch.cat([slope * lines[0, :-1], slope * lines[0, -1:] + shift]))
        else:
            places = (level_index(level, own) for level in wanted.levels)
            rows += [None if place is None else lines[place] for place in places]
    if all(row is None for row in rows):
        return None
    new = torch.stack([torch.zeros_like(old[0]) if row is None else row for row in rows])
    state |= {"last.weight": new[:, :-1], "last.bias": new[:, -1]}
    reader = model.new_image_encoder(image, fit.entry.architecture.backbone)
    reader.backbone.load_state_dict({key: state[key] for key in reader.backbone.state_dict()})
    return PretrainedEncoder(fit, reader, all(row is not None for row in rows))
