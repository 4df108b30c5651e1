"""Seeding and mixed precision. The GPUs are mocks, so this shows only which calls reach which."""

import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import houdini
from houdini.library.devices import CPU, mixed_precision, seeded


@pytest.fixture
def gpus(monkeypatch):
    """Two GPUs, of which the first is the current one."""
    gpus = SimpleNamespace(current=0, states=["first", "second"])

    def index(device):
        return gpus.current if device.index is None else device.index

    @contextmanager
    def choose(device):
        before, gpus.current = gpus.current, index(device)
        yield
        gpus.current = before

    mocks = {
        "device": choose,
        "get_rng_state": lambda device: gpus.states[index(device)],
        "set_rng_state": lambda state, device: gpus.states.__setitem__(index(device), state),
        "manual_seed": lambda seed: gpus.states.__setitem__(gpus.current, seed),
        "manual_seed_all": lambda seed: setattr(gpus, "states", [seed, seed]),
    }
    for name, mock in mocks.items():
        monkeypatch.setattr(torch.cuda, name, mock)
    return gpus


@pytest.mark.parametrize(
    ("device", "states"),
    [("cpu", ["first", "second"]), ("cuda", [7, "second"]), ("cuda:1", ["first", 7])],
)
def test_only_the_cpu_and_the_device_in_use_are_seeded_and_both_are_restored(gpus, device, states):
    before = torch.get_rng_state()
    with pytest.raises(KeyboardInterrupt), seeded(7, torch.device(device)):
        assert gpus.states == states
        assert torch.rand(3).equal(torch.rand(3, generator=torch.Generator().manual_seed(7)))
        raise KeyboardInterrupt
    assert (gpus.states, gpus.current) == (["first", "second"], 0)
    assert torch.get_rng_state().equal(before)


def test_no_other_code_seeds_the_global_generators():
    files = Path(houdini.__file__).parent.rglob("*.py")
    seeding = re.compile(r"fork_rng|(torch|cuda|random|default_generator)\.manual_seed")
    assert [f.name for f in files if seeding.search(f.read_text("utf-8"))] == ["devices.py"]


@pytest.mark.parametrize("capable", [0, 1])
def test_bfloat16_is_checked_on_the_gpu_in_use(gpus, monkeypatch, capable):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: gpus.current == capable)
    monkeypatch.setattr(torch, "autocast", lambda *_: f"autocast on {gpus.current}")
    assert mixed_precision(torch.device("cuda", capable)) == f"autocast on {capable}"
    for other in (torch.device("cuda", 1 - capable), CPU):
        assert not isinstance(mixed_precision(other), str)
    assert gpus.current == 0
