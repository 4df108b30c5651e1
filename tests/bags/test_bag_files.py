"""Every format of a bag gives the same items, and a bad file names its patient."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import houdini
from houdini.bags.files import parts_of
from houdini.tasks.inputs.bags import find_bags
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.table import Table

ITEMS, PLACES = np.arange(12, dtype="f4").reshape(3, 4), np.array([[0, 0], [256, 0], [0, 256]])


def read(folder, path, cells=("p1",), type_="Bag[Tensor[4]]"):
    table = Table("data.csv", [folder], {"tiles": Cells(list(cells))}, range(2, 2 + len(cells)))
    return list(parts_of(find_bags(table, "tiles", Declaration(type=type_, path=path)), 0))


def save_h5(path, key="features", **others):
    with h5py.File(path, "w") as file:
        file.update({key: ITEMS.astype("f2"), "coords": PLACES, **others})


@pytest.mark.parametrize(
    ("suffix", "save", "has_places"),
    [
        ("npy", lambda path: np.save(path, ITEMS), False),
        ("npz", lambda path: np.savez(path, x=ITEMS, coords=PLACES), True),
        ("h5", save_h5, True),
        ("h5", lambda path: save_h5(path, "feats", augmented=np.zeros(3)), True),
        ("pt", lambda path: torch.save(torch.tensor(ITEMS)[None].bfloat16(), path), False),
        ("safetensors", lambda path: save_file({"feats": torch.tensor(ITEMS)}, path), False),
    ],
)
def test_each_format_gives_the_items(tmp_path, suffix, save, has_places):
    save(tmp_path / f"p1.{suffix}")
    (part,) = read(tmp_path, f"{{}}.{suffix}")
    assert (part.values == ITEMS).all()
    assert (part.coordinates == PLACES).all() if has_places else part.coordinates is None


@pytest.mark.parametrize(
    ("path", "cell"),
    [("{}", "p[1]"), ("{}/*.npy", "p[1]"), ("p[[]1]/{}.npy", "a; b"), (None, "p[1]")],
)
def test_a_patient_can_have_several_files(tmp_path, path, cell):
    (folder := tmp_path / "p[1]").mkdir()
    for name in "ab":
        np.save(folder / f"{name}.npy", ITEMS)
    (folder / "._a.npy").write_text("left by a Mac")
    assert [part.file for part in read(tmp_path, path, [cell])] == ["a.npy", "b.npy"]


@pytest.mark.parametrize(
    ("name", "save", "cause"),
    [
        ("p1.npy", lambda path: None, "has no file"),
        ("p1.npy", lambda path: path.write_bytes(b""), "cannot be read"),
        ("p1.h5", lambda path: path.write_text("cut"), "cannot be read"),
        ("p1.safetensors", lambda path: path.write_text("cut"), "cannot be read"),
        ("p1.npy", lambda path: np.save(path, ITEMS.T), "expected items of 4 numbers"),
        ("p1.npy", lambda path: np.save(path, ITEMS[:0]), "no items"),
        ("p1.npy", lambda path: np.save(path, ITEMS * np.nan), "missing or infinite"),
        ("p1.pt", lambda path: torch.save(Path("an object"), path), "other objects than tensors"),
    ],
)
def test_a_bad_file_names_the_patient(tmp_path, name, save, cause):
    save(tmp_path / name)
    with pytest.raises(houdini.HoudiniError, match=f"line 2, column 'tiles': .*'p1'.*{cause}"):
        read(tmp_path, name.replace("p1", "{}"))


def test_a_pattern_that_gives_one_patient_anothers_file_is_refused(tmp_path):
    for name in ("p1", "p10"):
        np.save(tmp_path / f"{name}.npy", ITEMS)
    with pytest.raises(houdini.HoudiniError, match="for both 'p1' and 'p10'"):
        read(tmp_path, "{}*.npy", ["p1", "p10"])


def test_a_large_image_is_cut_into_tiles_without_the_blank_ones(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)
    pixels[:8, :8] = 255
    Image.fromarray(pixels).save(tmp_path / "p1.png")
    (part,) = read(tmp_path, "{}.png", type_="Bag[Image[3, 8, 8]]")
    assert part.coordinates.tolist() == [[8, 0], [16, 0], [0, 8], [8, 8], [16, 8]]
    assert (part.values[-1].transpose(1, 2, 0) == pixels[8:, 16:]).all()


def test_only_an_input_can_be_a_bag():
    with pytest.raises(houdini.HoudiniError, match=r"\[outcome\] y"):
        houdini.make_task(pd.DataFrame(), {"x": "Bag[Real]"}, {"y": "Bag[Real]"})
