"""Images keep their contrast and orientation on every route, or the user is told."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

import houdini
import shapes
from houdini.tasks.inputs import images
from houdini.tasks.inputs.decoding import upright_shape
from houdini.tasks.tables.typed import table_of_frame

GREY = np.linspace(0, 255, 60).round().astype(np.uint8).reshape(6, 10)
COLOUR = np.dstack([GREY, GREY[::-1], GREY[:, ::-1]])
OPAQUE = np.where(GREY < 128, 255, 0).astype(np.uint8)
# How each EXIF orientation stores an upright picture.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def read(cells, bits=None, shape=(3, 6, 10)):
    """The pixels as `[images, height, width, channels]`, and the notes."""
    column = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        column[row] = cell
    table = table_of_frame(pd.DataFrame({"scan": column}), ["scan"])
    pixels = images.read_images(table, "scan", shape, bits=bits).pixels[np.arange(len(cells))]
    return pixels.transpose(0, 2, 3, 1), table.notes


def routes(path):
    """A file by its path, and as a Pillow image that is still open and one that is loaded."""
    with Image.open(path) as loaded:
        loaded.load()
    return [path, Image.open(path), loaded]


def deep(pixels, bits=12):
    return (pixels / 255 * (2**bits - 1)).round().astype(np.uint16)


def chunk(body):
    return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))


def png(path, samples, extra=None):
    data = imagecodecs.png_encode(np.ascontiguousarray(samples))
    path.write_bytes(data[:33] + (chunk(extra) if extra else b"") + data[33:])  # after the header
    return path


def tiff(path, samples, **options):
    tifffile.imwrite(path, samples, **options)
    return path


def assert_all(pixels, expected, within=0):
    assert np.abs(pixels.astype(int) - np.atleast_3d(expected)).max() <= within


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
def test_deep_images_fill_the_range_on_every_route(tmp_path, picture, bits):
    samples = deep(picture, bits)
    np.save(tmp_path / "one.npy", samples)
    np.save(tmp_path / "all.npy", [samples])
    cells = [tmp_path / "one.npy", f"{tmp_path}/all.npy#0"]
    cells += [samples.astype(dtype) for dtype in ("<u2", ">u2", "i4", "u4", "i8")]
    cells += routes(png(tmp_path / "a.png", samples))
    cells += routes(tiff(tmp_path / "a.tif", samples))
    cells += routes(tiff(tmp_path / "lzw.tif", samples, compression="lzw", byteorder=">"))
    photometric = "rgb" if picture is COLOUR else "minisblack"
    for dtype in ("i4", "u4", "f4", "f8"):
        values = (picture / 255 if "f" in dtype else samples).astype(dtype)
        cells += [tiff(tmp_path / f"{dtype}.tif", values, photometric=photometric)]
    if picture is COLOUR:
        planes = samples.transpose(2, 0, 1)
        cells += routes(tiff(tmp_path / "p.tif", planes, photometric="rgb", planarconfig=2))
    pixels, notes = read(cells, bits)
    assert_all(pixels, picture)
    assert notes == []


def test_a_tiff_that_says_it_has_twelve_bits_needs_no_declaration(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path, mode="r+b") as file:
        tags, offset = file.pages.first.tags, file.pages.first.dataoffsets[0]
        tags["BitsPerSample"].overwrite(12)
        tags["StripByteCounts"].overwrite(90)
    bits = np.unpackbits(deep(GREY).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    path.write_bytes(path.read_bytes()[:offset] + np.packbits(bits).tobytes())
    assert_all(read(routes(path))[0], GREY)


def test_an_edited_pillow_image_is_not_read_from_its_file_and_lost_bits_are_noted(tmp_path):
    image = Image.open(png(tmp_path / "a.png", deep(COLOUR)))
    image.putpixel((0, 0), (1, 2, 3))
    pixels, (note,) = read([image], 12)
    assert pixels[0, 0, 0].tolist() == [1, 2, 3]
    assert "1 image in 8 bits and nearly black" in note


@pytest.mark.parametrize("order", "<>")
def test_white_is_zero_is_inverted_at_any_depth(tmp_path, order):
    options = {"photometric": "miniswhite", "byteorder": order}
    cells = routes(tiff(tmp_path / "8.tif", 255 - GREY, **options))
    cells += [path := tiff(tmp_path / "12.tif", deep(255 - GREY), **options)]
    cells += routes(tiff(tmp_path / "f.tif", (1 - GREY / 255).astype("f4"), **options))
    if order == "<":  # Pillow cannot open the other
        cells += [*routes(path), Image.open(io.BytesIO(path.read_bytes()))]
    assert_all(read(cells, 12)[0], GREY)


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4"])
def test_negative_values_are_refused_with_a_remedy_that_works(tmp_path, dtype):
    signed = (GREY // 2).astype(dtype) - 100
    for cell in (signed, *routes(tiff(tmp_path / "ct.tif", signed))):
        with pytest.raises(houdini.HoudiniError, match=r"from -100 to 27.*to one window"):
            read([cell])
    windowed = (np.clip(signed, -100, 27) + 100) / 127
    assert_all(read([windowed, tiff(tmp_path / "new.tif", windowed)])[0], GREY, within=1)


def test_values_past_white_are_refused_and_never_clipped(tmp_path):
    for cell, words in [
        (tiff(tmp_path / "wide.tif", GREY.astype("i4") * 1000), "0 to 255000.*one window"),
        (Image.fromarray(GREY.astype("i4") * 1000), "0 to 255000.*one window"),
        (deep(GREY).astype("i2"), "between 0 and 255.*bits = 12"),
        (np.where(GREY, 0.5, np.nan), "Replace each NaN"),
        (GREY.astype(complex), "are not pixels"),
    ]:
        with pytest.raises(houdini.HoudiniError, match=f"position 0, column 'scan'.*{words}"):
            read([cell])


def test_damaged_deep_files_are_named(tmp_path):
    samples = deep(COLOUR)
    for path in (
        png(tmp_path / "a.png", samples),
        tiff(tmp_path / "a.tif", samples),
        tiff(tmp_path / "zip.tif", samples, compression="zlib"),
    ):
        whole = path.read_bytes()
        for size in (4, 8, 30, 100, len(whole) - 40):
            path.write_bytes(whole[:size])
            with pytest.raises(houdini.HoudiniError, match="not a readable image"):
                read([path])


def test_whatever_is_transparent_is_white(tmp_path):
    ink = np.where(OPAQUE, GREY, 0).astype(np.uint8)
    keyed = np.where(OPAQUE, GREY, 1).astype(np.uint8)
    cells = []
    for name, samples in {"la": [ink, OPAQUE], "rgba": [ink, ink, ink, OPAQUE]}.items():
        samples = np.dstack(samples)
        full_alpha = np.dstack([deep(samples[..., :-1]), deep(OPAQUE, 16)])
        photometric = "rgb" if name == "rgba" else "minisblack"
        cells += [samples, samples / 255, Image.fromarray(samples), deep(samples), full_alpha]
        for index, stored in enumerate((samples, full_alpha)):
            cells += routes(png(tmp_path / f"{name}{index}.png", stored))
            for kind in ("unassalpha", "assocalpha"):
                path = tmp_path / f"{name}{index}{kind}.tif"
                cells += [tiff(path, stored, photometric=photometric, extrasamples=[kind])]
    for mode in ("L", "RGB", "P"):
        key = (1, 1, 1) if mode == "RGB" else 1
        Image.fromarray(keyed).convert(mode).save(tmp_path / f"{mode}.png", transparency=key)
        cells += routes(tmp_path / f"{mode}.png")
    Image.open(tmp_path / "P.png").save(tmp_path / "P.gif")
    cells += routes(tmp_path / "P.gif")
    for count in (1, 3):
        samples, key = deep(np.dstack([keyed] * count)), struct.pack(">H", 16) * count
        cells += routes(png(tmp_path / f"key{count}.png", samples, b"tRNS" + key))
    pixels, (note,) = read(cells, 12)
    assert_all(pixels, np.where(OPAQUE, GREY, 255))
    assert f"{len(cells)} images with transparent pixels (positions 0, 1, 2," in note


def test_a_transparent_grey_of_four_bits_is_white(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 2, 1, 4, 0, 0, 0, 0)
    chunks = (header, b"tRNS\0\1", b"IDAT" + zlib.compress(b"\0\x12"), b"IEND")
    (path := tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    assert read([path], shape=(1, 1, 2))[0].ravel().tolist() == [255, 34]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_opaque_8_bit_images_are_only_converted_and_resized(tmp_path, mode):
    Image.fromarray(COLOUR).convert(mode).save(path := tmp_path / "a.tif")
    for channels, target in ((1, "L"), (3, "RGB")):
        expected = Image.open(path).convert(target).resize((7, 5), Image.Resampling.BILINEAR)
        pixels, notes = read(routes(path), shape=(channels, 5, 7))
        assert_all(pixels, np.asarray(expected))
        assert notes == []


@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_is_turned_upright(tmp_path, orientation):
    exif, tag = Image.Exif(), [(274, "H", 1, orientation)]
    exif[274] = orientation
    for picture in (GREY, COLOUR):
        stored, name = np.ascontiguousarray(STORED[orientation](picture)), f"{picture.ndim}"
        paths = [tmp_path / f"{name}.{suffix}" for suffix in ("jpg", "png")]
        for path in paths:
            Image.fromarray(stored).save(path, exif=exif, quality=100, subsampling=0)
        paths += [
            png(tmp_path / f"{name}deep.png", deep(stored), b"eXIf" + exif.tobytes()[6:]),
            tiff(tmp_path / f"{name}.tif", stored, extratags=tag),
            tiff(tmp_path / f"{name}zip.tif", stored, extratags=tag, compression="zlib"),
            tiff(tmp_path / f"{name}deep.tif", deep(stored), extratags=tag),
        ]
        for path in paths:
            assert upright_shape(path) == (1 if picture is GREY else 3, 6, 10)
            assert_all(read(2 * routes(path), 12)[0], picture, within=4 * (path.suffix == ".jpg"))


def test_a_narrow_array_is_read_in_its_declared_shape():
    narrow = COLOUR[:, :4]
    assert_all(read([narrow, narrow.transpose(2, 0, 1)], shape=(3, 6, 4))[0], narrow)


def test_further_pages_frames_and_channels_are_noted(tmp_path):
    first, second = Image.fromarray(GREY), Image.fromarray(255 - GREY)
    cells = routes(tiff(tmp_path / "deep.tif", deep(np.array([GREY, 255 - GREY]), 16)))
    for suffix in ("tif", "gif", "png"):
        first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second])
        cells += routes(tmp_path / f"a.{suffix}")
    for samples in (np.dstack([GREY] * 4), deep(np.dstack([GREY] * 4), 16)):
        path = tmp_path / f"{samples.dtype}.tif"
        cells += [tiff(path, samples, photometric="rgb", extrasamples=["unspecified"])]
    pixels, (frames, channels) = read(cells)
    assert_all(pixels, GREY)
    assert "12 images with several pages or frames" in frames
    assert "2 images with extra channels (positions 12, 13)" in channels


def test_undeclared_bits_are_noted_with_advice_that_suits_the_whole_column():
    cells = [deep(GREY, 10), GREY, deep(GREY), 0 * deep(GREY)]
    (note,) = read(cells)[1]
    assert "2 images with values in only 12 or fewer of 16 bits (positions 0, 2)" in note
    assert "bits = 12" in note
    assert read(cells, 12)[1] == []
    cells.append(deep(GREY, 16))
    assert "bits = 16" in read(cells)[1][0]
    assert read(cells, 16)[1] == []


@pytest.mark.parametrize("limit", ["_SLOW_FILE_BYTES", "MOST_BYTES_IN_MEMORY"])
def test_pixels_and_notes_are_the_same_from_the_cache(tmp_path, monkeypatch, limit):
    cells = [
        png(tmp_path / "ink.png", np.dstack([GREY, OPAQUE])),
        tiff(tmp_path / "pages.tif", deep(np.array([GREY, GREY]))),
    ]
    pixels, notes = read(cells)
    assert len(notes) == 3
    monkeypatch.setattr(images, limit, 0)
    assert read(cells, 16)[1] == notes[:2]
    for _ in range(2):
        again, notes_again = read(cells)
        assert np.array_equal(again, pixels)
        assert notes_again == notes
        monkeypatch.setattr(images, "open_image", None)


@pytest.mark.parametrize("in_list", [False, True])
def test_notes_reach_a_run_and_its_predictions(tmp_path, in_list):
    cells = [deep(np.roll(GREY, row), 12 if row == 3 else 16) for row in range(40)]
    frame = pd.DataFrame({"scan": [[c, c] if in_list else c for c in cells], "y": range(40)})
    inputs = {"scan": "List[Image[1, 6, 10]]" if in_list else "Image[1, 6, 10]"}
    training = {"steps": 2, "image_steps": 2}
    task = shapes.task(frame, inputs, {"y": "Real"}, {"programs": 1}, training)
    run = houdini.run(task, tmp_path / "run")
    (note,) = (note for note in run.result.data.notes if "nearly black" in note)
    assert ("2 images" if in_list else "1 image") in note
    assert "(position 3)" in note
    assert note in run.predict(frame).attrs["notes"]
