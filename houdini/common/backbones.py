"""The names of the networks that can read images."""

import re

from houdini.errors import suggestion

DEFAULT_BACKBONE = "small"
BUILT_IN = (
    DEFAULT_BACKBONE,
    "dropconnect",
    "resnet50",
    "mobilenetv2",
    "shufflenetv2",
    "densenet121",
)
TIMM = "timm/"
LEAST_SIDE = 128
"""A pretrained network knows its features at about this scale, so smaller images are enlarged."""
SYNTHESIS = "synthesis"
"""The reader that compares an image with each class's generator. Only labels can train it."""


def known_backbone(name: str) -> str:
    """A validator that returns the name of a built-in or timm backbone, or raises `ValueError`."""
    # timm also takes addresses and folders, which a stored file must not be able to name.
    if name in BUILT_IN or re.fullmatch(rf"{TIMM}\w[\w.-]*(@[1-9]\d{{1,2}})?", name):
        return name
    raise ValueError(
        f"there is no backbone '{name}'. {suggestion(name, BUILT_IN)} A pretrained one is named "
        f"like {TIMM}resnet18.a1_in1k."
    )


def sized(name: str, side: int | None = LEAST_SIDE) -> str:
    """A pretrained backbone's name with its least side, as in `timm/resnet18@128`."""
    return f"{name}@{side}" if side and name.startswith(TIMM) and "@" not in name else name


def known_reader(name: str) -> str:
    """Like `known_backbone`, for a stored module."""
    return name if name == SYNTHESIS else known_backbone(name)
