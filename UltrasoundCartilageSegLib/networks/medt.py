"""The Medical Transformer (Valanarasu et al., 2021), written from its equations."""

import torch
from torch import nn
from torch.nn import functional

from .axial_attention import AxialAttention

_GRID = 4
_SIDE_MULTIPLE = 128  # four patches, each halved five times
_GATES_HELD_EPOCHS = 11
Size = tuple[int, int]


def _conv_norm(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, size: Size | None) -> None:
        super().__init__()
        self.narrow, self.widen = _conv_norm(inputs, width), _conv_norm(width, 2 * width)
        self.down = AxialAttention(width, size[0] if size else None)
        self.across = AxialAttention(width, size[1] if size else None)
        self.pool = nn.AvgPool2d(stride) if stride > 1 else nn.Identity()
        reshapes = stride > 1 or inputs != 2 * width
        self.shortcut = _conv_norm(inputs, 2 * width, 1, stride) if reshapes else nn.Identity()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        inner = self.narrow(features).relu()
        batch, channels, rows, columns = inner.shape
        inner = self.down(inner.permute(0, 3, 1, 2).flatten(0, 1)).view(batch, columns, channels, rows)
        inner = self.across(inner.permute(0, 3, 2, 1).flatten(0, 1)).view(batch, rows, channels, columns)
        return (self.widen(self.pool(inner.transpose(1, 2)).relu()) + self.shortcut(features)).relu()


class _Branch(nn.Module):
    """A stem, stages of (width, blocks, stride), and a decoder of (width, stride).

    Given the input's `size`, its attention is gated and positional.
    """

    def __init__(
        self, stem: int, stages: list[tuple[int, int, int]], decoder: list[Size], size: Size | None
    ) -> None:
        super().__init__()
        layers = _conv_norm(1, stem, 7, 2), _conv_norm(stem, 128, 3), _conv_norm(128, stem, 3)
        self.stem = nn.Sequential(*(part for layer in layers for part in (*layer, nn.ReLU(inplace=True))))
        self.stages, self.decoder = nn.ModuleList(), nn.ModuleList()
        channels, reduction = stem, 2
        for width, blocks, first_stride in stages:
            stage = nn.Sequential()
            for stride in [first_stride] + [1] * (blocks - 1):
                stage.append(
                    _Block(channels, width, stride, size and (size[0] // reduction, size[1] // reduction))
                )
                channels, reduction = 2 * width, reduction * stride
            self.stages.append(stage)
        for width, stride in decoder:
            self.decoder.append(nn.Conv2d(channels, width, 3, stride, 1))
            channels = width

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        features, skips = self.stem(frames), []
        for stage in self.stages:
            skips.append(features := stage(features))
        del skips[len(self.decoder) - 1 :]
        for step in self.decoder:
            features = functional.interpolate(step(features), scale_factor=2.0, mode="bilinear").relu()
            features = features + skips.pop() if skips else features
        return features


class MedT(nn.Module):
    """For frames of one `size`, which it pads so that the local branch's patches cover all of it.

    The sixteen patches go through as one batch. In inference that equals taking them in turn; in
    training they share normalisation statistics, where the authors' loop favours the last patches.
    """

    def __init__(self, class_count: int, size: Size) -> None:
        super().__init__()
        self._padded = (size[0] + -size[0] % _SIDE_MULTIPLE, size[1] + -size[1] % _SIDE_MULTIPLE)
        self.whole = _Branch(8, [(16, 1, 1), (32, 2, 2)], [(32, 1), (16, 1)], self._padded)
        stages = [(16, 1, 1), (32, 2, 2), (64, 4, 2), (128, 1, 2)]
        self.local = _Branch(64, stages, [(256, 2), (128, 1), (64, 1), (32, 1), (16, 1)], None)
        self.head = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, class_count, 1))

    def held_back(self, epoch: float) -> list[nn.Parameter]:
        """The parameters that training leaves alone for now."""
        gates = [value for name, value in self.named_parameters() if name.endswith("gates")]
        return gates if epoch < _GATES_HELD_EPOCHS else []

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        batch, _, rows, columns = frames.shape
        frames = functional.pad(frames, (0, self._padded[1] - columns, 0, self._padded[0] - rows))
        patch = (self._padded[0] // _GRID, self._padded[1] // _GRID)
        patches = (
            frames.reshape(batch, _GRID, patch[0], _GRID, patch[1]).transpose(2, 3).reshape(-1, 1, *patch)
        )
        local = self.local(patches).reshape(batch, _GRID, _GRID, -1, *patch).permute(0, 3, 1, 4, 2, 5)
        return self.head(self.whole(frames) + local.reshape(batch, -1, *self._padded))[..., :rows, :columns]
