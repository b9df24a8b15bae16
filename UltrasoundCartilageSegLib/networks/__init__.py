"""Network architectures, built by name."""

from collections.abc import Callable

from torch import nn

from ..core.errors import InputError
from .scanline_net import ScanlineNet

ARCHITECTURES: dict[str, Callable[[int], nn.Module]] = {"scanline": ScanlineNet}

# Every architecture takes (batch, 1, rows, columns) whose sides are multiples of these.
SIZE_MULTIPLE = (32, 16)


def build_network(architecture: str, class_count: int) -> nn.Module:
    """A network with fresh weights and one logit map for each class."""
    if architecture not in ARCHITECTURES:
        raise InputError(
            f"There is no network named '{architecture}'. Choose from: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[architecture](class_count)
