"""Reading new rows' bags as a finished run does."""

from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load

from houdini.bags.coding import Coding, Embedder, Reading, embedding_of, with_columns
from houdini.common.columns import Indices
from houdini.common.files import hash_of
from houdini.errors import HoudiniError
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.model import Model
from houdini.tasks.inputs.bags import Bags, find_bags
from houdini.tasks.tables.table import Table


class StoredBag:
    """One of a run's bags, with the weights that read it."""

    def __init__(
        self, folder: RunFolder, model: Model, name: str, rank: int, device: str = "cpu"
    ) -> None:
        path = folder.bag_weights(list(model.bags).index(name))
        if hash_of(path) != model.weights.get(folder.name_of(path)):
            raise HoudiniError(f"{path}: the file is missing, or was changed. {REMEDY}")
        arrays = load(path.read_bytes())
        self.name, self.kinds, self.declared = name, model.kinds[name], model.bags[name]
        self.coding = Coding.of(arrays | {"head": arrays["top_head" if rank == 1 else "head"]})
        self.embedder = Embedder(self.declared, model.backbone, arrays, device)

    def find(self, table: Table) -> Bags:
        return find_bags(table, self.name, self.declared)

    def coded(self, table: Table) -> Table:
        bags = self.find(table)
        rows = np.flatnonzero(~bags.absent)
        if not len(rows):
            raise table.error(self.name, None, "every cell is empty. Name each row's bag.")
        each = (embedding_of(bags, self.embedder, row) for row in rows.tolist())
        return self.with_readings(table, rows, list(map(self.coding.read, each)))

    def with_readings(self, table: Table, rows: Indices, readings: Sequence[Reading]) -> Table:
        columns = {v.name: self.coding.values(v, readings) for v in self.kinds.variables}
        return with_columns(table, self.name, rows, [r.items for r in readings], columns)


def with_coded_bags(table: Table, folder: RunFolder, model: Model, rank: int = 1) -> Table:
    """The table with the variables of each bag that it has and that is not coded yet."""
    for name, kinds in model.kinds.items():
        if name in table.columns and kinds.names[0] not in table.columns:
            table = StoredBag(folder, model, name, rank).coded(table)
    return table
