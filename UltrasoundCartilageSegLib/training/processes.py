"""Several GPUs or machines, as started by torchrun."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

from ..segmentation.devices import choose_device

T = TypeVar("T")


@dataclass
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    def from_first(self, value: T) -> T:
        """The first process's value, so that all take the same decisions."""
        shared = [value]
        if self.count > 1:
            distributed.broadcast_object_list(shared)
        return shared[0]


@contextmanager
def joined(device_name: str) -> Iterator[Processes]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    is_ours = not distributed.is_initialized()
    if is_ours:
        distributed.init_process_group(
            "nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=1)
        )
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        if is_ours:
            distributed.destroy_process_group()
