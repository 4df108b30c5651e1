"""Choosing the torch device, seeding it, and moving networks to it."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from houdini.errors import HoudiniError

CPU = torch.device("cpu")


def resolve_device(name: str) -> torch.device:
    """The device for `auto`, `cpu`, `cuda` or `cuda:N`, checked to be available."""
    if name == "auto":
        is_usable = torch.cuda.is_available() and _runs_kernels(torch.device("cuda"))
        return torch.device("cuda" if is_usable else "cpu")
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise HoudiniError(f"There is no device '{name}'. Give auto, cpu, cuda, or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise HoudiniError(f"torch finds no device '{name}' on this machine. Give auto or cpu.")
    if device.type == "cuda" and not _runs_kernels(device):
        raise HoudiniError(
            f"This build of torch has no kernels for '{name}'. Install one that has, or give cpu."
        )
    return device


def _runs_kernels(device: torch.device) -> bool:
    """A wheel reports a GPU as available even if it was not compiled for it."""
    try:
        return bool(torch.ones(1, device=device).add(1).item())
    except RuntimeError:
        return False


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the generators of the CPU and of `device` for the block, and then restore them."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        # `torch.manual_seed` would reseed every GPU, including those of the user's other work.
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Autocast to bfloat16 on a GPU that has it. Unlike float16, it needs no loss scaling."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # both calls ask the current GPU what it supports
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


@contextmanager
def on_device(module: torch.nn.Module, device: torch.device) -> Iterator[None]:
    """Move the module to `device` for the block, then back to the CPU, where weights are kept."""
    if device == CPU:
        yield
        return
    module.to(device)
    try:
        yield
    finally:
        module.to(CPU)
