"""A device that computes on the CPU, and is as strict as a GPU about mixing with it."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")
aten = torch.ops.aten
TAKE_INDICES_FROM_THE_CPU = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        made = torch.Tensor._make_wrapper_subclass(
            cls,
            inner.shape,
            inner.stride(),
            inner.storage_offset(),
            dtype=inner.dtype,
            device=DEVICE,
        )
        made.inner = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return dispatch(function, args, kwargs or {})


class StandIn(TorchDispatchMode):
    calls = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.calls += any(isinstance(leaf, Elsewhere) for leaf in tree_leaves(args))
        return dispatch(function, args, kwargs or {})


def dispatch(function, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    is_there = any(isinstance(tensor, Elsewhere) for tensor in tensors)
    if not is_there and kwargs.get("device") != DEVICE:
        return function(*args, **kwargs)
    here = [tensor for tensor in tensors if not isinstance(tensor, Elsewhere) and tensor.ndim]
    if function.overloadpacket in TAKE_INDICES_FROM_THE_CPU and isinstance(args[0], Elsewhere):
        here = [tensor for tensor in here if tensor.is_floating_point()]
    assert not (is_there and here) or function is aten.copy_.default, f"{function} mixes devices"
    own, options = tree_map_only(Elsewhere, lambda tensor: tensor.inner, (args, kwargs))
    target = options.get("device") or DEVICE
    result = function(*own, **options | ({"device": "cpu"} if "device" in options else {}))
    if function._schema.is_mutable:
        return None if result is None else args[0]
    if target != DEVICE:
        return result
    return tree_map_only(torch.Tensor, Elsewhere, result)
