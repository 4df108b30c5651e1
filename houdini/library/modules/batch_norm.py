"""Training a network that has batch norm on a batch of one."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def allow_batch_of_one(network: nn.Module, batch: Tensor) -> AbstractContextManager[object]:
    """In the block, batch norm that gets one value per channel uses its running statistics.

    One value has no variance, so torch refuses it. It comes from an environment with one training
    row, for example, since a network runs once for each distinct image.
    """
    return _SingleValues() if network.training and len(batch) == 1 else nullcontext()


class _SingleValues(TorchFunctionMode):
    """Replaces the function, which serves torch's layers, timm's and a user's own alike."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        return (_batch_norm if func is functional.batch_norm else func)(*args, **(kwargs or {}))


def _batch_norm(x: Tensor, mean: Tensor | None, variance: Tensor | None, **options: Any) -> Tensor:
    channels = x.shape[1]
    if x.numel() == channels:
        # Copies, because another batch may update the statistics before the backward pass.
        mean = x.new_zeros(channels).float() if mean is None else mean.clone()
        variance = x.new_ones(channels).float() if variance is None else variance.clone()
        options["training"] = False
    return functional.batch_norm(x, mean, variance, **options)
