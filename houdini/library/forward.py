"""Running a compiled population over many rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from houdini.library.compiler import Population
from houdini.library.values import Batch, Items, Rows, Value

_ROWS_AT_ONCE = 4096
_ITEMS_AT_ONCE = 1024


def flat_outputs(result: Value, inputs: Batch) -> Tensor:
    """The result as `[members, rows, width]`, or for lists and graphs `[members, items, width]`."""
    if isinstance(result, Items):
        (given,) = (value for value in inputs.structured.values() if isinstance(value, Items))
        return result.values[:, given.weights[0] > 0]
    return result


@torch.no_grad()
def predict(population: Population, inputs: Rows, rows: Tensor | None = None) -> Tensor:
    """The predictions for the given rows, or for all, shaped as by `flat_outputs`."""
    population.eval()
    rows = torch.arange(len(inputs)) if rows is None else rows
    batches = map(inputs.take, chunks(inputs, rows))
    return torch.cat([flat_outputs(population(batch), batch) for batch in batches], dim=1)


def chunks(inputs: Rows, rows: Tensor) -> Iterator[Tensor]:
    """Split the rows into consecutive batches that stay small after padding."""
    if not inputs.structured:
        yield from rows.split(_ROWS_AT_ONCE)
        return
    start = longest = 0
    for index, length in enumerate(inputs.items[rows].tolist()):
        longest = max(longest, length)
        if index > start and (index + 1 - start) * longest > _ITEMS_AT_ONCE:
            yield rows[start:index]
            start, longest = index, length
    yield rows[start:]
