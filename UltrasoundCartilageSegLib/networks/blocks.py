"""Layers that several architectures share."""

from torch import nn


def conv_block(
    inputs: int, outputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1, dimensions: int = 2
) -> nn.Sequential:
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if dimensions == 2 else (nn.Conv3d, nn.BatchNorm3d)
    return nn.Sequential(
        conv(inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, bias=False),
        norm(outputs),
        nn.ReLU(inplace=True),
    )
