"""Decoding in parallel, the cache, and streaming."""

import os
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import houdini
import shapes
from helpers import dataset_of, write_task
from houdini.tasks.inputs import images
from houdini.tasks.inputs.image_cache import CachedImages, cache_folder
from houdini.tasks.tables.typed import table_of_frame


def read(paths, shape=(3, 8, 8)):
    return images.read_images(
        table_of_frame(pd.DataFrame({"scan": paths}), ["scan"]), "scan", shape
    )


def noise(path, seed):
    pixels = np.random.default_rng(seed).integers(256, size=(200, 200, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path)
    return path


def deep_colour_png(path, pixels):
    """Pillow reads 16-bit colour, and cannot write it."""
    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 16, 2, 0, 0, 0)
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in pixels)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND")
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(body))


def test_every_format_depth_and_size_gives_the_same_picture(tmp_path):
    def ramp(side):
        return np.tile(255 * (np.arange(side) + 0.5) / side, (side, 1))

    for side, suffix in ((64, "png"), (400, "jpg"), (96, "tif")):
        Image.fromarray(ramp(side).round().astype(np.uint8)).save(tmp_path / f"grey.{suffix}")
        Image.open(tmp_path / f"grey.{suffix}").convert("RGB").save(tmp_path / f"colour.{suffix}")
    for suffix in ("png", "tif"):
        Image.fromarray((257 * ramp(80)).astype(np.uint16)).save(tmp_path / f"deep.{suffix}")
    deep_colour_png(tmp_path / "deep_colour.png", 257 * np.dstack([ramp(48)] * 3))
    pixels = read(sorted(tmp_path.iterdir())).pixels
    assert len(pixels) == 9
    assert np.abs(pixels - ramp(8))[..., 1:-1].max() <= 2


def test_a_large_file_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    paths = [noise(tmp_path / f"{seed}.png", seed) for seed in range(3)]
    first, decoded, decode = read(paths).pixels, [], images.open_image
    monkeypatch.setattr(
        images, "open_image", lambda path, shape: decoded.append(path) or decode(path, shape)
    )
    assert np.array_equal(read(paths[::-1]).pixels, first[::-1])
    assert decoded == []
    os.utime(noise(paths[1], 0), ns=(0, 0))
    assert np.array_equal(read(paths).pixels, first[[0, 0, 2]])
    assert decoded == [paths[1]]
    assert read(paths, (1, 4, 4)).pixels.shape == (3, 1, 4, 4)


def test_the_first_bad_file_is_named_whichever_thread_finds_it(tmp_path):
    paths = [noise(tmp_path / f"{seed}.png", seed) for seed in range(6)]
    paths[2].write_bytes(paths[2].read_bytes()[:-9000])
    paths[4].write_bytes(b"")
    with pytest.raises(houdini.HoudiniError, match=r"position 2, column 'scan': .*2\.png is not"):
        read(paths)


def test_only_streaming_needs_a_cache_that_can_be_written(tmp_path, monkeypatch):
    path = noise(tmp_path / "one.png", 0)
    monkeypatch.setenv("HOUDINI_CACHE", str(path))
    assert read([path]).pixels.any()
    monkeypatch.setattr(images, "MOST_BYTES_IN_MEMORY", 0)
    with pytest.raises(houdini.HoudiniError, match="set HOUDINI_CACHE to another folder"):
        read([path])


@pytest.mark.parametrize("visible", [{}, {"corner": "Category"}])
def test_a_streamed_run_equals_one_in_memory(tmp_path, monkeypatch, visible):
    frame = shapes.singles(60)
    for row, pixels in enumerate(frame.image):
        Image.fromarray(pixels).save(tmp_path / f"{row}.png")
    frame["image"] = [tmp_path / f"{row}.png" if row != 7 else None for row in range(60)]
    inputs = {"image": {"type": shapes.IMAGE, "visible": visible}}
    task = shapes.task(
        frame, inputs, {"is_first": "Bool"}, {"programs": 1}, {"steps": 9, "image_steps": 9}
    )
    held = houdini.run(task, tmp_path / "held")
    expected = held.predict(frame)
    monkeypatch.setattr(images, "MOST_BYTES_IN_MEMORY", 0)
    streamed = houdini.run(task, tmp_path / "streamed")
    assert streamed.result.programs == held.result.programs
    assert streamed.predict(frame).equals(expected)
    stack = read(frame.image, (1, 6, 6)).pixels
    assert isinstance(stack, CachedImages)
    assert stack.files[0].is_relative_to(cache_folder())
    stack.files[0].unlink()
    with pytest.raises(houdini.HoudiniError, match="removed or changed while it was in use"):
        stack[np.arange(2)]


def test_real_tiffs_run_from_a_task_file(public_data, tmp_path):
    tiles = sorted((public_data / "histology").glob("*/*.tif"))
    table = pd.DataFrame({"tile": tiles, "empty": ["EMPTY" in tile.parent.name for tile in tiles]})
    table["split"] = ["train", "validation", "test"] * 8
    rest = "[training]\nbatch_size = 8"
    task = write_task(
        tmp_path, table, 'split = "split"', 'tile = "Image[3, 32, 32]"', 'empty = "Bool"', rest
    )
    run = houdini.run(task, tmp_path / "run")
    assert run.program().loss.train < run.result.baseline.loss.train


def test_a_pattern_leads_from_identifiers_to_files(tmp_path):
    (tmp_path / "scans").mkdir()
    for number in range(30):
        Image.new("L", (6, 6), number).save(tmp_path / f"scans/{number:03}.png")
    table = pd.DataFrame({"id": [f"{number:03}" for number in range(30)], "y": range(30)})
    inputs = f'id = {{ type = "{shapes.IMAGE}", path = "scans/{{}}.png" }}'
    dataset = dataset_of(tmp_path, table, data="", inputs=inputs)
    assert dataset.images["id"].pixels[:, 0, 0, 0].tolist() == list(range(30))
