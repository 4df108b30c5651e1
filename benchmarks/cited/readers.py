"""Training a reader of labelled images, through an ordinary run."""

import numpy as np
import pandas as pd

import houdini
from houdini.runs.folder import RunFolder
from houdini.runs.predicting.networks import CompiledProgram

TRAINING_DIGITS = 60_000


def frame_of(images, **columns):
    return pd.DataFrame({"image": list(images), **columns})


def reader_run(images, labels, folder, seed, reader=None):
    """A run whose one program gives the class that the image's reader sees."""
    image = {"type": "Image[1, 28, 28]", "visible": {"seen": "Category"}, "reader": reader}
    task = houdini.make_task(
        frame_of(images, seen=labels, label=labels),
        {"image": image},
        {"label": "Category"},
        data={"split": [0.9, 0.1, 0.0]},
        search={"program": "linear(cnn(image))"},
    )
    return houdini.run(task, folder, seed=seed, report=False)


def accuracy(run, images, labels, **options):
    predicted = run.predict(frame_of(images), **options).prediction
    return float(np.mean(predicted.astype(int) == labels))


def network_of(run):
    """From pixels between 0 and 1 to the log odds of the classes 0 to 9, in that order."""
    stored = CompiledProgram(RunFolder(run.folder), run.program())
    backbone = stored.image_encoder("image").backbone.eval().requires_grad_(False)
    order = np.argsort(list(map(int, stored.model.encodings["seen"].levels)))
    return backbone, order.tolist()
