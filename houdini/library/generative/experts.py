"""Competing experts, each of which undoes one change to images (Parascandolo et al., 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from houdini.common.pixels import working_size
from houdini.library.generative.autoencoders import shrunk

_WIDTH = 8
_CRITIC_PIXELS = 64 * 64
# These few weights must move far, so they move faster than those of the convolutions.
_WARP_GAIN, _COLOUR_GAIN = 2.0, 8.0


class Expert(nn.Module):
    """Moves an image, maps its colours and filters it. It starts as the identity.

    It sees too little at once to draw an image of its own, and so it keeps the content.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.warp = nn.Parameter(torch.zeros(2, 3))
        self.colours = nn.Conv2d(channels, channels, 1)
        last = nn.Conv2d(_WIDTH, channels, 3, padding=1)
        self.filter = nn.Sequential(
            nn.Conv2d(channels, _WIDTH, 5, padding=2),
            nn.LeakyReLU(0.1),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.LeakyReLU(0.1),
            last,
        )
        for parameter in (*self.colours.parameters(), *last.parameters()):
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def start_from(self, gains: Tensor, offsets: Tensor, shift: Tensor) -> None:
        """Make it multiply each channel and add to it, and move the image by `shift`.

        That is down and across, in halves of the image's sides.
        """
        self.warp[:, 2] = -shift.flip(0) / _WARP_GAIN
        self.colours.weight[..., 0, 0] = torch.diag(gains - 1) / _COLOUR_GAIN
        self.colours.get_parameter("bias").copy_((offsets + (gains - 1) / 2) / _COLOUR_GAIN)

    def forward(self, pixels: Tensor) -> Tensor:
        matrix = torch.eye(2, 3, device=pixels.device) + _WARP_GAIN * self.warp
        grid = functional.affine_grid(matrix[None], [1, *pixels.shape[1:]], align_corners=False)
        grid = grid.expand(pixels.shape[0], -1, -1, -1)
        moved = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        moved = moved.contiguous(memory_format=torch.channels_last) - 0.5
        changed: Tensor = 0.5 + moved + _COLOUR_GAIN * self.colours(moved) + self.filter(moved)
        # A little gradient gets past the ends of the range, or a saturated expert would be stuck.
        return changed.clamp(0, 1).detach() + (leaky := _leaky(changed)) - leaky.detach()


def _leaky(values: Tensor) -> Tensor:
    return 0.9 * values.clamp(0, 1) + 0.1 * values


class Critic(nn.Module):
    """Gives the log odds that an image is one of the reference images."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.size = working_size(shape, _CRITIC_PIXELS)
        height, width = (-(-side // 4) for side in self.size)
        self.layers = nn.Sequential(
            nn.Conv2d(shape[0], 16, 5, 2, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(16, 32, 3, 2, 1),
            nn.LeakyReLU(0.2),
            nn.Flatten(),
            nn.Linear(32 * height * width, 64),
            nn.LeakyReLU(0.2),
            nn.Linear(64, 1),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        scores: Tensor = self.layers(2 * shrunk(pixels, self.size) - 1)[:, 0]
        return scores


class Harmoniser(nn.Module):
    """Gives each image to the expert whose output the critic finds most like the reference.

    Pixels are from 0 to 1. The choice after the last expert is to leave the image as it is.
    """

    def __init__(self, shape: tuple[int, ...], experts: int) -> None:
        super().__init__()
        self.experts = nn.ModuleList(Expert(shape[0]) for _ in range(experts))
        self.critic = Critic(shape)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.compete(pixels)[1]

    def outputs(self, pixels: Tensor) -> Tensor:
        """`[experts + 1, images, ...]`."""
        return torch.stack([*(expert(pixels) for expert in self.experts), pixels])

    def compete(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Each image's winner, and that one's output, rounded to what a file of bytes can hold."""
        outputs = self.outputs(pixels)
        winners = torch.stack([self.critic(output) for output in outputs]).argmax(dim=0)
        is_winner = winners == torch.arange(len(self.experts) + 1, device=pixels.device)[:, None]
        chosen = (outputs * is_winner[:, :, None, None, None]).sum(dim=0)
        return winners, (255 * chosen).round() / 255
