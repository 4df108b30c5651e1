from itertools import count

from rich.console import Console

from houdini.common.progress import tracked
from houdini.report.progress import _Lines


def printed(monkeypatch, seconds_an_item):
    now, output = [0.0], Console(record=True)
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for item, expected in zip(tracked(range(12), "Working", _Lines(output)), count(), strict=False):
        assert item == expected
        now[0] += seconds_an_item
    return output.export_text().splitlines()


def test_slow_work_gets_a_stage_and_an_estimate_and_quick_work_neither(monkeypatch):
    assert printed(monkeypatch, 1) == ["Working", "  30%, about 0:00:07 left"]
    assert printed(monkeypatch, 0.01) == []
