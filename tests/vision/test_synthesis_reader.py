import numpy as np
import pytest
import torch

import blobs
import houdini
import shapes
from houdini.report.spreadsheet import as_csv

IMAGES, UPRIGHT = blobs.bars(300)
NEW, NEW_UPRIGHT = blobs.bars(200, seed=1)
NOISE = np.random.default_rng(0).integers(256, size=(20, 12, 12)).astype(np.uint8)
FRAME = blobs.frame(IMAGES, upright=UPRIGHT, y=UPRIGHT)


def task(visible, frame=FRAME, outcome="Bool"):
    image = {"type": blobs.IMAGE, "visible": visible, "reader": "synthesis"}
    return shapes.task(frame, {"image": image}, {"y": outcome}, training={"image_steps": 200})


@pytest.mark.parametrize("visible", [{"upright": "Bool"}, {}])
@pytest.mark.verify
def test_it_reads_classes_and_declines_what_none_explains(tmp_path, visible):
    run = houdini.run(task(visible), tmp_path / "run", library=tmp_path / "library")
    predicted = run.predict(blobs.frame([*NEW, *NOISE]))
    assert np.mean((predicted.probability_True[:200] > 0.5) == NEW_UPRIGHT) > 0.97
    assert predicted.unexplained_image[:200].mean() < 0.1
    assert predicted.unexplained_image[200:].all()
    assert "No class explains 'image'" in predicted.attrs["notes"][0]
    (tmp_path / "out.csv").write_text(as_csv(predicted.rename_axis("line")))
    assert "unexplained_" in (tmp_path / "out.csv").read_text()

    search = {"program": "linear(@image_reader(image))"}
    reuse = shapes.task(FRAME, {"image": blobs.IMAGE}, {"y": "Bool"}, search=search)
    again = houdini.run(reuse, tmp_path / "again", library=tmp_path / "library")
    assert again.program().metrics["accuracy"].test > 0.95
    with pytest.raises(houdini.HoudiniError, match="Use the method hybrids"):
        run.explain(FRAME, method="concepts")
    with pytest.raises(houdini.HoudiniError, match="reads an image by synthesis"):
        run.export(tmp_path / "model.pt2")
    module = run.to_module()
    with torch.inference_mode():
        assert module({"image": torch.tensor(NEW[:3, None])}).shape == (3, 2)
    assert [check.finding for check in run.result.images] == ["not_sought"] * (not visible)


def test_it_needs_classes_and_enough_images_of_each(tmp_path):
    with pytest.raises(houdini.HoudiniError, match="analysis by synthesis reads classes"):
        task({}, outcome="Real")
    with pytest.raises(houdini.HoudiniError, match="20 training images a class"):
        houdini.run(task({}, FRAME[:50]), tmp_path)
