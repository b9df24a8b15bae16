"""A 3D U-Net, and a relative inspired by MDIFNet's abstract, the only part of it that is public."""

from functools import partial

import torch
from torch import nn
from torch.nn import functional

from .blocks import conv_block

_WIDTHS = (8, 16, 32, 64)
_block = partial(conv_block, dimensions=3)


class UNet3D(nn.Module):
    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_block(inputs, width, stride=1 + (inputs > 1)), _block(width, width))
            for inputs, width in zip((1, *_WIDTHS), _WIDTHS, strict=False)
        )
        pairs = list(zip(_WIDTHS[:0:-1], _WIDTHS[-2::-1], strict=True))
        self.enlarge = nn.ModuleList(nn.ConvTranspose3d(wide, width, 2, 2) for wide, width in pairs)
        self.merge = nn.ModuleList(_block(2 * width, width) for _, width in pairs)
        self.head = nn.Conv3d(_WIDTHS[0], class_count, 1)

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        return self.head(self.scales(volumes)[-1])

    def scales(self, features: torch.Tensor) -> list[torch.Tensor]:
        """The decoder's features, from coarse to fine."""
        skips = [features := stage(features) for stage in self.down][:-1]
        steps = zip(self.enlarge, self.merge, strict=True)
        return [features := merge(torch.cat([enlarge(features), skips.pop()], 1)) for enlarge, merge in steps]


class BoundaryNet3D(UNet3D):
    """Attention chooses among scales, dilated layers refine the result, and in training a map of the
    distance to the boundary follows the logits."""

    auxiliary = "distances"

    def __init__(self, class_count: int) -> None:
        super().__init__(class_count)
        fine = _WIDTHS[0]
        self.votes = nn.ModuleList(nn.Conv3d(width, fine + 1, 1) for width in _WIDTHS[-2::-1])
        self.distances = nn.Conv3d(fine, class_count, 1)
        self.refine = nn.ModuleList(
            _block(2 * class_count + 4 * index, 4, dilation=2**index) for index in range(3)
        )
        self.correction = nn.Conv3d(12, class_count, 1)

    def forward(self, volumes: torch.Tensor) -> torch.Tensor:
        votes = torch.stack(
            [
                functional.interpolate(vote(features), volumes.shape[2:], mode="trilinear")
                for vote, features in zip(self.votes, self.scales(volumes), strict=True)
            ]
        )
        fused = (votes[:, :, :1].softmax(0) * votes[:, :, 1:]).sum(0)
        logits, distances = self.head(fused), self.distances(fused)
        dense = [logits.sigmoid(), distances.tanh()]
        for layer in self.refine:
            dense.append(layer(torch.cat(dense, 1)))
        logits = logits + self.correction(torch.cat(dense[2:], 1))
        return torch.cat([logits, distances], 1) if self.training else logits
