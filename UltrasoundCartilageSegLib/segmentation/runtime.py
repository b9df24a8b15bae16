"""Runs a network quickly on whichever device there is."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..core.errors import InputError
from .model_file import standardise

Device = Literal["auto", "cpu", "cuda"]


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"There is no device '{name}'. Choose auto, cpu or cuda.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError(
            "PyTorch finds no CUDA device. Install its CUDA build and driver, or use --device cpu."
        )
    return torch.device("cpu")


@contextmanager
def sharing_the_processor() -> Iterator[None]:
    """Leaves half of the cores to receiving and display. Threads that wait on a busy core stall."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads // 2))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def has_fast_bfloat16() -> bool:
    # Elsewhere PyTorch emulates bfloat16, which is slower than float32.
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    return any(getattr(torch.cpu, check, bool)() for check in checks)


def _fold_normalisation(network: nn.Module) -> None:
    for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index in range(len(block) - 1):
            conv, norm = block[index], block[index + 1]
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                block[index], block[index + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()


class Runtime:
    """Takes over `network`, which is of no use for training afterwards."""

    def __init__(self, network: nn.Module, device: str) -> None:
        self.device = choose_device(device)
        fast = self.device.type == "cpu" and has_fast_bfloat16()
        self.dtype = torch.bfloat16 if fast else torch.float32
        _fold_normalisation(network.eval())
        self._network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):  # normalisations stay in float32
                module.to(self.dtype)

    def logits(self, frames: np.ndarray) -> np.ndarray:
        """(frames, classes, rows, columns) for 8-bit (frames, rows, columns)."""
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, self.dtype == torch.bfloat16):
            # DLPack, because the torch 2.2 of Slicer on macOS has no bridge to numpy 2.
            batch = standardise(torch.from_dlpack(frames).to(self.device)[:, None])
            return np.from_dlpack(self._network(batch.to(self.dtype)).float().cpu())
