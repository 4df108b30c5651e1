"""Predicates (PREDs), and the filter and branch that apply them."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import NoWeightDecay
from houdini.library.values import Items


class Select(nn.Module):
    """The hard predicate `{a, b}`: returns `kept`, a mask of shape `[members, variables]`."""

    kept: Tensor

    def __init__(self, kept: Tensor) -> None:
        super().__init__()
        self.register_buffer("kept", kept, persistent=False)

    def forward(self, present: Tensor) -> Tensor:
        return self.kept


class Gate(NoWeightDecay):
    """The soft predicate over variables: one softmax weight each, scaled to average 1.

    It maps a mask of the variables present, `[members, variables]`, to weights of that shape.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.scores = context.parameter(lambda _: torch.zeros(len(context.layout.widths)))

    def forward(self, present: Tensor) -> Tensor:
        shares = self.scores.masked_fill(present == 0, -torch.inf).softmax(dim=1)
        return shares * present.sum(dim=1, keepdim=True)


class Soft(nn.Module):
    """`soft(f)`: a softmax of `f`'s scores, over a branch's two sides or a collection's items.

    For a branch it returns `[members, rows, ..., 1]`. `filter` reweights `Items`.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.score,) = context.parts

    def forward(self, subject: Tensor) -> Tensor:
        return torch.sigmoid(self.score(subject))

    def filter(self, items: Items) -> Items:
        scores = self.score(items.values)[..., 0]
        top = scores.detach().masked_fill(items.weights == 0, -1e30).amax(-1, keepdim=True)
        shares = items.weights * (scores - top).clamp(max=0).exp()
        total = shares.sum(-1, keepdim=True)
        return replace(items, weights=shares / total.masked_fill(total == 0, 1))


class Hard(nn.Module):
    """`hard(f)`: thresholds the probability `f` to 0 or 1, with a straight-through gradient.

    For a branch it returns `[members, rows, ..., 1]`. `filter` drops items from `Items`.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.probability,) = context.parts

    def forward(self, subject: Tensor) -> Tensor:
        probability: Tensor = self.probability(subject)
        # In training the threshold is random, so that both sides get some rows and gradients.
        threshold = torch.rand_like(probability[:1]) if self.training else 0.5
        return (probability > threshold).float() + (probability - probability.detach())

    def filter(self, items: Items) -> Items:
        return without_dropped(replace(items, weights=items.weights * self(items.values)[..., 0]))


def without_dropped(items: Items) -> Items:
    """A list with its dropped items moved to the end, so that those kept are adjacent."""
    if items.neighbours is not None:
        return items
    return items.gather((items.weights == 0).int().argsort(dim=-1, stable=True))


class _FilterVariables(nn.Module):
    present: Tensor
    owners: Tensor

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.pred,) = context.parts
        every_variable = frozenset(context.layout.widths)
        given = [
            n.children[1].reads if len(n.children) == 2 else every_variable for n in context.nodes
        ]
        self.register_buffer("present", context.layout.membership(given), persistent=False)
        self.register_buffer("owners", context.layout.variable_indices, persistent=False)

    def forward(self, variables: Tensor) -> Tensor:
        weights: Tensor = self.pred(self.present)
        return variables * weights.index_select(1, self.owners)[:, None]


class _FilterItems(nn.Module):
    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.pred: Soft | Hard = context.parts[0]

    def forward(self, items: Items) -> Items:
        return self.pred.filter(items)


def filter_(context: BuildContext) -> nn.Module:
    return _FilterVariables(context) if context.result == types.VARIABLES else _FilterItems(context)


class Branch(nn.Module):
    """`branch(pred)`: mixes two `[members, rows, width]` values by `pred` of the subject."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.pred,) = context.parts

    def forward(self, subject: Tensor, then: Tensor, otherwise: Tensor) -> Tensor:
        choice: Tensor = self.pred(subject)
        return choice * then + (1 - choice) * otherwise
