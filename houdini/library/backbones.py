"""Networks that read images."""

import torch
from torch import Tensor, nn

_CHANNELS = (16, 32, 64)
_LARGEST_MAP = 6  # the side below which a feature map is flattened
_FEATURES = 128


class SmallCnn(nn.Module):
    """Strided convolutions, as many as the image needs, and then two dense layers.

    The last map is flattened and not pooled, so that position can be read as well as content.
    """

    def __init__(self, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        channels, height, width = shape
        layers: list[nn.Module] = []
        stage = 0
        while stage == 0 or max(height, width) > _LARGEST_MAP:
            wider = _CHANNELS[min(stage, len(_CHANNELS) - 1)]
            layers += _block(channels, wider, kernel=5 if stage == 0 else 3, stride=2)
            if stage in (1, 2):
                layers += _block(wider, wider, kernel=3, stride=1)
            channels, height, width, stage = wider, -(-height // 2), -(-width // 2), stage + 1
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Sequential(
            nn.Linear(channels * height * width, _FEATURES),
            nn.ReLU(),
            nn.Linear(_FEATURES, outputs),
        )

    def forward(self, images: Tensor) -> Tensor:
        pixels = images / 255 if images.dtype == torch.uint8 else images
        # With one channel both layouts count as contiguous, and only `to` restrides.
        maps = self.convolutions(pixels.to(memory_format=torch.channels_last, copy=True))
        scores: Tensor = self.dense(maps.permute(0, 2, 3, 1).flatten(1))
        return scores


def _block(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
