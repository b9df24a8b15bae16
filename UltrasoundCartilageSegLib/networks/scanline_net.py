"""The bundled architecture: a small U-Net shaped for ultrasound."""

import torch
from torch import nn
from torch.nn import functional

from .blocks import conv_block

# Interfaces need twice the precision along the beam that they need across it.
_CELL = (4, 2)


def _enlarge(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2.0)


class ScanlineNet(nn.Module):
    """Packs cells of pixels into channels, so that no convolution runs at full resolution.

    The dilated middle sees about 30 mm each way, enough to tell a bone's shadow from a dark muscle.
    """

    def __init__(self, class_count: int) -> None:
        super().__init__()
        cell = _CELL[0] * _CELL[1]
        fine, middle, coarse = 32, 64, 96
        self.down1 = nn.Sequential(conv_block(cell, fine), conv_block(fine, fine))
        self.down2 = nn.Sequential(conv_block(fine, middle, stride=2), conv_block(middle, middle))
        self.down3 = nn.Sequential(conv_block(middle, coarse, stride=2), conv_block(coarse, coarse))
        self.down4 = conv_block(coarse, coarse, stride=2)
        self.context = nn.ModuleList(conv_block(coarse, coarse, dilation=d) for d in (1, 2, 4, 1))
        self.up3 = conv_block(coarse, middle)
        self.up2 = conv_block(middle, fine)
        self.up1 = conv_block(fine, fine)
        self.head = nn.Conv2d(fine, class_count * cell, 3, padding=1)
        if self.head.bias is not None:
            nn.init.constant_(self.head.bias, -4.0)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        batch, _, rows, columns = frames.shape
        grid = (rows // _CELL[0], columns // _CELL[1])
        cells = frames.reshape(batch, grid[0], _CELL[0], grid[1], _CELL[1]).transpose(2, 3)
        fine = self.down1(cells.reshape(batch, *grid, -1).permute(0, 3, 1, 2))
        middle = self.down2(fine)
        coarse = self.down3(middle)
        features = self.down4(coarse)
        for layer in self.context:
            features = features + layer(features)
        features = self.up3(_enlarge(features) + coarse)
        features = self.up2(_enlarge(features) + middle)
        logits = self.head(self.up1(_enlarge(features) + fine))
        logits = logits.reshape(batch, -1, *_CELL, *grid).permute(0, 1, 4, 2, 5, 3)
        return logits.reshape(batch, -1, rows, columns)
