"""A run's whole state in one safetensors file, replaced whole."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from ..io.output import staged

Weights = dict[str, torch.Tensor]


@dataclass
class RunState:
    identity: str  # of the data and settings
    step: int = 0
    elapsed_s: float = 0.0
    best_score: float = -1.0
    best_step: int = 0
    curve: list[dict[str, float]] = field(default_factory=list)  # one entry for each validation


def save_checkpoint(path: Path, state: RunState, groups: dict[str, Weights]) -> None:
    tensors = {
        f"{group}/{name}": value.cpu().contiguous()
        for group, weights in groups.items()
        for name, value in weights.items()
    }
    with staged(path.parent) as folder:
        safetensors.torch.save_file(tensors, folder / path.name, {"state": json.dumps(asdict(state))})


def is_resumable(path: Path, identity: str) -> bool:
    try:
        with safetensors.safe_open(path, "pt") as file:
            return bool(json.loads(file.metadata()["state"])["identity"] == identity)
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
        return False


def load_checkpoint(path: Path) -> tuple[RunState, dict[str, Weights]]:
    groups: dict[str, Weights] = {}
    with safetensors.safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        return RunState(**json.loads(file.metadata()["state"])), groups
