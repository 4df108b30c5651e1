"""Explaining a prediction from a bag: each item's kind and weight, galleries and maps."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from numpy.typing import NDArray
from PIL import Image

from houdini.bags.survey import Galleries, Surveyed, surveyed
from houdini.common.columns import Floats, Indices
from houdini.common.progress import Progress, tracked
from houdini.report.spreadsheet import as_csv
from houdini.runs.predicting.bags import StoredBag, with_coded_bags
from houdini.runs.predicting.networks import CompiledProgram
from houdini.runs.predicting.outputs import program_outputs
from houdini.tasks.tables.table import Table
from houdini.vision.explaining.records import BagExplanation, ItemMap

_MAP_SIDE = 256


def explain_bag(
    stored: CompiledProgram, bag: StoredBag, table: Table, shown: Indices, progress: Progress
) -> tuple[BagExplanation, dict[str, bytes]]:
    """With `items.csv` and `variables.csv`. Only the rows that are `shown` get weights."""
    bags, names = bag.find(table), np.array([kind.name for kind in bag.kinds.kinds])
    galleries, maps, items, readings = Galleries(bags, bag.coding, bag.kinds), [], [], []
    rows, palette = np.flatnonzero(~bags.absent), colormaps["tab20"]
    colours = palette(np.r_[0:20:2, 1:20:2][np.arange(len(names)) % 20])
    totals, counts = np.zeros((2, len(names)))
    for row in tracked(rows.tolist(), f"Sorting {bag.name} into kinds", progress):
        files = list(surveyed(bags, bag.coding, bag.embedder, [row]))
        readings.append(bag.coding.read(np.vstack([file.embeddings for file in files])))
        weights = _weights(stored, bag, table, files) if row in shown else None
        for index, file in enumerate(files):
            galleries.add(file)
            own = None if weights is None else weights[index]
            items.append(as_csv(_listed(table, file, names, own)).partition("\n")[::2])
            if weights is not None and own is not None:
                totals += np.bincount(file.kinds, np.nan_to_num(own), len(names))
                counts += np.bincount(file.kinds, np.isfinite(own), len(names))
                if file.part.coordinates is not None:
                    maps.append(_map(table, file, colours, own, np.concatenate(weights)))
    variables = {v.name: bag.coding.values(v, readings) for v in bag.kinds.variables}
    lines = pd.Index([table.lines[row] for row in rows.tolist()], name=table.line_name)
    tables = {
        "items.csv": f"{items[0][0]}\n" + "".join(body for _, body in items),
        "variables.csv": as_csv(pd.DataFrame(variables, lines)),
    }
    record = BagExplanation(
        colours=dict(zip(names.tolist(), map(to_hex, colours), strict=True)),
        weights={str(names[k]): totals[k] / counts[k] for k in np.flatnonzero(counts)},
        galleries=galleries.galleries(),
        maps=maps,
    )
    return record, {name: text.encode() for name, text in tables.items()}


def _weights(
    stored: CompiledProgram, bag: StoredBag, table: Table, files: Sequence[Surveyed]
) -> list[Floats]:
    """For each file's items: how the prediction would change if the bag held that item alone."""
    embeddings = np.vstack([file.embeddings for file in files])
    readings = [*(bag.coding.read(item[None]) for item in embeddings), bag.coding.read(embeddings)]
    row = replace(table.take([files[0].row]), notes=[])
    row = bag.with_readings(row, np.arange(1), readings[-1:])
    copies = with_coded_bags(row, stored.folder, stored.model, stored.ranked.rank).take(
        [0] * len(readings)
    )
    copies = bag.with_readings(copies, np.arange(len(readings)), readings)
    model, outputs = stored.model, program_outputs(stored, copies)[0]
    values = model.task.outcome_type.forecast(model.outcome, outputs)
    values = values[:, -1 if model.outcome.levels else 0]
    is_kept = bag.coding.is_kept[np.concatenate([file.kinds for file in files])]
    weights = np.where(is_kept, values[:-1] - values[-1], 0)
    return np.split(weights, np.cumsum([len(file.kinds) for file in files])[:-1])


def _listed(
    table: Table, file: Surveyed, names: NDArray[np.str_], weights: Floats | None
) -> pd.DataFrame:
    count, places = len(file.kinds), file.part.coordinates
    x, y = (None, None) if places is None else places.T
    columns = {"file": file.part.file, "item": np.arange(count) + 1, "x": x, "y": y}
    lines = pd.Index([table.lines[file.row]] * count, name=table.line_name)
    return pd.DataFrame({**columns, "kind": names[file.kinds], "weight": weights}, lines)


def _map(table: Table, file: Surveyed, colours: Floats, own: Floats, every: Floats) -> ItemMap:
    assert file.part.coordinates is not None
    places, every = file.part.coordinates.astype(float), np.nan_to_num(every)
    heat = colormaps["coolwarm"](0.5 + np.nan_to_num(own) / (2 * np.abs(every).max() or 1))
    return ItemMap(
        place=f"{table.where([file.row])}, {file.part.file}",
        kinds=_drawn(places, colours[file.kinds]),
        weights=_drawn(places, heat),
        range=(every.min(), every.max()),
    )


def _drawn(places: Floats, colours: Floats) -> str:
    """A square for each item, as wide as items usually are apart."""
    from scipy.spatial import KDTree

    places = places - places.min(axis=0)
    gaps = KDTree(places).query(places, k=[2], p=np.inf)[0]
    step = np.nan_to_num(np.median(gaps), posinf=1) or 1
    scale = _MAP_SIDE / (places.max() + step)
    width, height = np.ceil((places.max(axis=0) + step) * scale).astype(int)
    canvas, side = np.full((height, width, 3), 255, np.uint8), int(np.ceil(step * scale))
    for (x, y), colour in zip((places * scale).astype(int), colours, strict=True):
        canvas[y : y + side, x : x + side] = 255 * colour[:3]
    Image.fromarray(canvas).save(png := io.BytesIO(), "png")
    return base64.b64encode(png.getvalue()).decode()
