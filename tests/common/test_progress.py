from itertools import count

from rich.console import Console

import blobs
import houdini
from houdini.common.progress import Progress, tracked
from houdini.report.progress import _Lines
from houdini.tasks.data.dataset import load_dataset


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


class Stages(Progress):
    def __init__(self):
        self.steps = {}

    def start(self, stage, steps):
        self.stage, self.steps[stage] = stage, [steps, 0]

    def advance(self, steps=1):
        self.steps[self.stage][1] += steps


def test_reading_counts_columns_and_images(monkeypatch):
    monkeypatch.setattr("houdini.common.progress._NOTICEABLE_SECONDS", -1)
    images, upright = blobs.bars(40)
    frame = blobs.frame(images, dose=range(40), age=range(40), y=upright)
    inputs = {"image": blobs.IMAGE, "dose": "Real", "age": "Real"}
    load_dataset(houdini.make_task(frame, inputs, {"y": "Bool"}), 0, stages := Stages())
    assert stages.steps == {"Reading the columns": [2, 2], "Reading the images": [40, 40]}
