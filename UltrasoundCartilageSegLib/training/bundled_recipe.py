"""The seeded recipe of the bundled model.

python -m UltrasoundCartilageSegLib.training.bundled_recipe OUT.safetensors TEXTURES

TEXTURES is a folder of real frames, which lend soft tissue's texture to the last two stages.
"""

import itertools
import math
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ..io.images import read_image
from ..networks.registry import build_network
from ..segmentation.devices import has_fast_bfloat16
from ..segmentation.model_card import ModelCard
from ..segmentation.model_file import model_bytes, standardise
from ..simulation.random_frames import Breadth, random_frame
from ..simulation.soft_tissue import texture_of
from .muon import Muon
from .splits import folds_of_frames

SEED = 1
BATCH = 16
PIXEL_MM = (0.12, 0.24)
_SHAPES = [(288, 144), (224, 176), (384, 112), (256, 160)]
_BATCHES_PER_ROUND = 120


class Stage(NamedTuple):
    steps: int
    learning_rate: float
    breadth: Breadth
    passes: int = 4  # drawing a frame costs nearly as much as learning from it
    muon_rate: float = 0.0  # if given, AdamW keeps only the head and the normalisations


STAGES = (
    Stage(14_400, 3e-3, Breadth.CRISP),
    Stage(1_440, 1.5e-3, Breadth.SUBTLE),
    Stage(3_840, 1.5e-3, Breadth.UNEVEN),
    Stage(7_200, 7e-4, Breadth.CLUTTERED, 3, 4e-3),
)


def read_textures(folder: Path) -> list[np.ndarray]:
    """Not of the frames that `train` holds out by default, so that they stay a fair test for it."""
    paths = sorted(folder.iterdir())
    return [
        texture_of(read_image(path)) for path in itertools.compress(paths, folds_of_frames(len(paths), 5))
    ]


def _batches(
    rng: np.random.Generator, stage: Stage, textures: Sequence[np.ndarray]
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    breadth = stage.breadth
    while True:
        drawn = []
        for index in range(_BATCHES_PER_ROUND):
            shape = _SHAPES[index % len(_SHAPES)]
            frames, masks = zip(
                *(random_frame(rng, shape, PIXEL_MM, breadth, textures) for _ in range(BATCH)), strict=True
            )
            drawn.append((torch.from_numpy(np.stack(frames)), torch.from_numpy(np.stack(masks))))
        for repeat in range(stage.passes):
            for index in rng.permutation(len(drawn)):
                grey, truth = drawn[index]
                gamma = torch.from_numpy(np.exp(rng.normal(0, 0.2, (BATCH, 1, 1, 1)))).float()
                grey = (grey[:, None] / 255) ** gamma * 255
                grey = standardise(grey)
                if breadth >= Breadth.UNEVEN:  # as if more, or less, of the frame were black
                    black = torch.from_numpy(rng.uniform(-0.3, 1, (BATCH, 1, 1, 1))).float()
                    grey = grey * (1 + 0.3 * black * torch.from_numpy(rng.random(black.shape)).float())
                    grey = grey + 0.4 * black
                yield (grey.flip(-1), truth.flip(-1)) if repeat % 2 else (grey, truth)


def _loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Cross-entropy keeps edges sub-pixel; a light Dice term keeps thin bands from being ignored."""
    chance = logits.sigmoid()
    overlap = (chance * truth).sum((0, 2, 3))
    size = (chance.square() + truth.square()).sum((0, 2, 3))
    dice = (2 * overlap + 1) / (size + 1)
    return 20 * functional.binary_cross_entropy_with_logits(logits, truth) + (1 - dice).mean()


def _optimisers(network: nn.Module, stage: Stage) -> list[torch.optim.Optimizer]:
    weights = dict(network.named_parameters())
    hidden = [name for name in weights if stage.muon_rate and weights[name].ndim == 4 and "head" not in name]
    muon = [Muon([weights.pop(name) for name in hidden], stage.muon_rate)] if hidden else []
    return [torch.optim.AdamW(weights.values(), stage.learning_rate, weight_decay=0.03, fused=True), *muon]


def train_stage(network: nn.Module, stage: Stage, seed: int, textures: Sequence[np.ndarray] = ()) -> float:
    """Returns the mean loss of the last steps."""
    network.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers = _optimisers(network, stage)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            each, lambda step: min((step + 1) / 100, math.cos(step / stage.steps * math.pi / 2))
        )
        for each in optimisers
    ]
    losses = []
    lent = textures if stage.breadth >= Breadth.UNEVEN else ()
    batches = _batches(np.random.default_rng(seed), stage, lent)
    for grey, truth in itertools.islice(batches, stage.steps):
        with torch.autocast("cpu", torch.bfloat16, has_fast_bfloat16()):
            logits = network(grey)
        loss = _loss(logits.float(), truth / 255)
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        losses.append(loss.item())
        if len(losses) % 480 == 0:
            print(f"step {len(losses)} of {stage.steps}: loss {np.mean(losses[-480:]):.3f}", flush=True)
    return float(np.mean(losses[-480:]))


def bundled_card(stages: tuple[Stage, ...], loss: float) -> ModelCard:
    training = {
        "data": "simulation, with soft-tissue texture from tmkand/usgra-seg (CC BY 4.0)",
        "seed": SEED,
        "steps": sum(each.steps for each in stages),
        "batch": BATCH,
    }
    return ModelCard(
        "scanline",
        ["cartilage", "bone"],
        PIXEL_MM,
        training=training,
        scores={"training_loss": round(loss, 4)},
    )


def train_bundled(out: Path, textures: Sequence[np.ndarray], stages: tuple[Stage, ...] = STAGES) -> None:
    torch.manual_seed(SEED)
    network = build_network("scanline", 2)
    losses = [train_stage(network, stage, SEED + number, textures) for number, stage in enumerate(stages)]
    out.write_bytes(model_bytes(network, bundled_card(stages, losses[-1])))


if __name__ == "__main__":
    # One thread makes the run repeatable on a given kind of processor.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    train_bundled(Path(sys.argv[1]), read_textures(Path(sys.argv[2])))
