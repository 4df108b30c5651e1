"""Running a compiled population over many rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from houdini.library.compiler import Population
from houdini.library.values import Batch, Items, Rows, Value

_ROWS_AT_ONCE = 4096
_ITEMS_AT_ONCE = 1024


def flat_outputs(result: Value, inputs: Batch) -> Tensor:
    """`[members, rows, width]`, or for lists and graphs `[members, items, width]`."""
    if isinstance(result, Items):
        (given,) = (value for value in inputs.structured.values() if isinstance(value, Items))
        return result.values[:, given.weights[0] > 0]
    return result


@torch.no_grad()
def predict(population: Population, inputs: Rows, rows: Tensor | None = None) -> Tensor:
    """The `flat_outputs` outputs for the given rows, or for all."""
    population.eval()
    rows = torch.arange(len(inputs)) if rows is None else rows
    batches = map(inputs.take, chunks(inputs, rows))
    return torch.cat([flat_outputs(population(batch), batch) for batch in batches], dim=1)


def chunks(inputs: Rows, rows: Tensor) -> Iterator[Tensor]:
    """Runs of the rows that stay small once they are padded."""
    if not inputs.structured:
        yield from rows.split(_ROWS_AT_ONCE)
        return
    start = longest = 0
    for place, items in enumerate(inputs.items[rows].tolist()):
        longest = max(longest, items)
        if place > start and (place + 1 - start) * longest > _ITEMS_AT_ONCE:
            yield rows[start:place]
            start, longest = place, items
    yield rows[start:]
