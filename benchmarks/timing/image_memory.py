"""A run's peak memory with 200 and with 2,000 images of 3,000 × 3,000, read at 512 × 512.

python benchmarks image_memory
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE, DISTINCT = 3000, 20
COUNTS = (200, 2000)
MOST_GROWTH = 1.25
TASK = """
[data]
table = "{count}.csv"
[inputs]
slide = {{ type = "Image[3, 512, 512]", visible = {{ stain = "Real" }} }}
[outcome]
y = "Real"
[search]
programs = 2
[training]
image_steps = 20
batch_size = 8
"""


def write_slides(folder: Path) -> None:
    """Links to a few files spare the disk. Each is decoded and cached as an image of its own."""
    rng = np.random.default_rng(0)
    for number in range(max(COUNTS)):
        path = folder / f"{number}.jpg"
        if number < DISTINCT:
            cells = rng.integers(100 + 7 * number, size=(300, 300, 3), dtype=np.uint8)
            Image.fromarray(cells).resize((SIDE, SIDE)).save(path)
        else:
            path.hardlink_to(folder / f"{number % DISTINCT}.jpg")


def peak_megabytes(folder: Path, count: int) -> float:
    rows = (f"{n}.jpg,{n % DISTINCT},{2 * (n % DISTINCT)}\n" for n in range(count))
    (folder / f"{count}.csv").write_text("slide,stain,y\n" + "".join(rows), encoding="utf-8")
    (task := folder / f"{count}.toml").write_text(TASK.format(count=count), encoding="utf-8")
    command = [sys.executable, "-m", "houdini", "run", task, "--out", folder / str(count)]
    cache, start = folder / f"cache-{count}", time.perf_counter()
    environment = {**os.environ, "HOUDINI_CACHE": str(cache)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    assert sum(path.is_file() for path in cache.rglob("*")) == count
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{count:,} images: {peak:,.0f} MB, {time.perf_counter() - start:.0f} s", flush=True)
    return peak


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_slides(Path(scratch))
        few, many = (peak_megabytes(Path(scratch), count) for count in COUNTS)
    sys.exit(None if many <= MOST_GROWTH * few else "short of target")
