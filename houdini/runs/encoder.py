"""From a table's values to the tensors that programs read, as a run's `Model` prescribes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from houdini.common.columns import Column, Flags, Floats
from houdini.common.encoding import Encoding
from houdini.language import types
from houdini.language.types import Type
from houdini.library.image_bank import ImageBank
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.values import Layout, Ragged, Rows
from houdini.runs.model import Model
from houdini.runs.validation.comparators import list_features
from houdini.tasks.inputs.images import Images
from houdini.tasks.inputs.structures import Structure
from houdini.tasks.spec.declaration import Declaration


def layout_of(model: Model) -> Layout:
    """Where each variable lies in a row. It has no images; `encode_rows` adds those."""
    widths = {name: encoding.width for name, encoding in model.encodings.items()}
    in_order = {name: widths.get(name, types.HIDDEN_WIDTH) for name in model.scope.variables}
    return Layout(
        in_order,
        backbone=model.backbone,
        encodings=model.encodings | model.items,
        outcome=model.outcome,
        freezes_backbone=model.task.training.freeze_backbone,
    )


def encode_rows(
    model: Model,
    count: int,
    columns: Mapping[str, Column],
    structures: Mapping[str, Structure],
    components: Mapping[str, Sequence[Column]],
    images: Mapping[str, Images],
) -> tuple[Layout, Rows]:
    """Encode `count` rows, and return them with the layout that holds their images.

    Variables that are not given stay zero. So do those that an image encoder must read.
    """
    scope = model.scope
    items = {types.item_of(scope.inputs[name]) for name in scope.structured}
    banks: dict[Type, ImageBank] = {
        item: ImageBank(types.dimensions(item)) for item in items if types.is_a(item, "Image")
    }
    layout = replace(layout_of(model), image_banks=banks)
    variables = torch.zeros(1, count, layout.width(types.VARIABLES))
    raw = torch.full((1, count, len(layout.widths)), torch.nan, dtype=torch.float64)
    for index, name in enumerate(scope.variables):
        if name in columns and name in scope.columns:
            raw[0, :, index] = torch.tensor(model.encodings[name].raw(columns[name]))
            encoded = model.encodings[name].encode(columns[name])
            variables[0, :, layout.slices[name]] = torch.from_numpy(encoded)
    structured: dict[str, Tensor | Ragged] = {}
    for name in sorted(scope.structured & {*components, *images}):
        type_ = scope.inputs[name]
        if name in images:
            values = layout.image_banks[types.item_of(type_)].add(images[name].pixels)
        else:
            pairs = zip(model.item_encodings[name], components[name], strict=True)
            values = torch.from_numpy(np.hstack([e.encode(c) for e, c in pairs])).float()
        structured[name] = values[None]
        if types.has_items(type_):
            lengths = torch.from_numpy(structures[name].lengths)
            structured[name] = Ragged(values, lengths, structures[name].neighbours)
    return layout, Rows(variables, structured, raw)


def new_image_encoder(
    model: Model, image: str, backbone: str, pretrained: bool = False
) -> ImageEncoder:
    """An untrained encoder for one of the task's images."""
    declared = model.task.images[image]
    encodings = [model.encodings[name] for name in declared.visible]
    is_frozen = pretrained and model.task.training.freeze_backbone
    return ImageEncoder(
        types.dimensions(declared.parsed), encodings, backbone, pretrained, is_frozen
    )


def with_features(model: Model, inputs: Rows, image: str, present: Flags, features: Tensor) -> Rows:
    """A copy of the rows with an image's variables filled in. A row without an image keeps zeros.

    `features` is `[images, width]`: an encoder's outputs for the rows that are `present`.
    """
    start = layout_of(model).slices[model.scope.visible[image][0]].start
    variables = inputs.variables.clone()
    variables[0, torch.from_numpy(present), start : start + features.shape[1]] = features
    return replace(inputs, variables=variables)


class ColumnEncoder(nn.Module):
    """`Encoding.encode` as a module, since `torch.export` cannot trace NumPy.

    It maps `[rows, ...]` numbers in their own units, or indices of levels, to `[rows, ..., width]`.
    NaN is a missing value. The table of codes comes from the `Encoding` itself.
    """

    mean: Tensor
    scale: Tensor
    cuts: Tensor
    codes: Tensor
    seen: Tensor

    def __init__(self, encodings: list[Encoding], declared: Declaration) -> None:
        super().__init__()
        first = encodings[0]
        self.is_real, self.flags_missing = first.kind == "Real", first.flags_gaps
        self.axes = len(types.dimensions(declared.item)) if declared.item.name == "Tensor" else 0
        levels = declared.classes if declared.cuts else first.levels
        all_levels = Column(first.name, first.kind, np.r_[np.arange(len(levels)), np.nan], levels)
        self.register_buffer("codes", torch.from_numpy(first.encode(all_levels)).float())
        numbers = {
            "mean": [encoding.mean for encoding in encodings],
            "scale": [encoding.scale for encoding in encodings],
            "cuts": declared.cuts,
            "seen": first.raw(all_levels).tolist(),
        }
        for name, values in numbers.items():
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))

    def forward(self, raw: Tensor) -> Tensor:
        values = (raw.flatten(-self.axes) if self.axes else raw[..., None]) + 0 * self.mean
        missing = values.isnan()
        if self.is_real:
            scores = ((values - self.mean) / self.scale).masked_fill(missing, 0).float()
            return torch.cat([scores, missing.float()], dim=-1) if self.flags_missing else scores
        return self.codes[self._indices(values)[..., 0]]

    def exact(self, raw: Tensor) -> Tensor:
        """`Encoding.raw` of a column, `[rows]`."""
        return raw.double() if self.is_real else self.seen[self._indices(raw[:, None])[:, 0]]

    def _indices(self, values: Tensor) -> Tensor:
        indices = (values > self.cuts).sum(-1, keepdim=True) if len(self.cuts) else values
        missing_code = len(self.codes) - 1
        is_unknown = values.isnan() | (indices < 0) | (indices > missing_code)
        return indices.masked_fill(is_unknown, missing_code).long()


class RecordEncoder(nn.Module):
    """A `ColumnEncoder` for each field, from `[..., fields]` to `[..., width]`."""

    def __init__(self, encodings: Sequence[Encoding], declared: Declaration) -> None:
        super().__init__()
        pairs = zip(encodings, declared.fields.values(), strict=True)
        self.fields = nn.ModuleList(ColumnEncoder([encoding], field) for encoding, field in pairs)

    def forward(self, raw: Tensor) -> Tensor:
        return torch.cat([field(raw[..., n]) for n, field in enumerate(self.fields)], dim=-1)


def plain_features(model: Model, layout: Layout, inputs: Rows, names: Sequence[str]) -> Floats:
    """What a plain regression reads: variables, a list's mean item, and the last of its records."""
    blocks = [np.zeros((len(inputs), 0))]
    for name in names:
        if isinstance(ragged := inputs.structured.get(name), Ragged):
            items = ragged.values.double().numpy()
            blocks.append(list_features(model, name, items, ragged.lengths.numpy()))
        else:
            blocks.append(inputs.variables[0, :, layout.slices[name]].double().numpy())
    return np.hstack(blocks)
