"""The seeded recipe of the bundled model.

python -m UltrasoundCartilageSegLib.training.bundled_recipe OUT.safetensors [STEPS]
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from ..networks import build_network
from ..segmentation.model_file import ModelCard, model_bytes, standardise
from ..simulation.random_frames import random_frame

SEED = 1
STEPS = 14_400
BATCH = 16
PIXEL_MM = (0.12, 0.24)
_SHAPES = [(288, 144), (224, 176), (384, 112), (256, 160)]
_BATCHES_PER_ROUND, _PASSES_PER_ROUND = 120, 4


def _batches(rng: np.random.Generator) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Drawing a frame costs as much as learning from it, so each is used a few times."""
    while True:
        drawn = []
        for index in range(_BATCHES_PER_ROUND):
            shape = _SHAPES[index % len(_SHAPES)]
            frames, masks = zip(*(random_frame(rng, shape, PIXEL_MM) for _ in range(BATCH)), strict=True)
            drawn.append((torch.from_numpy(np.stack(frames)), torch.from_numpy(np.stack(masks))))
        for repeat in range(_PASSES_PER_ROUND):
            for index in rng.permutation(len(drawn)):
                grey, truth = drawn[index]
                gamma = torch.from_numpy(np.exp(rng.normal(0, 0.2, (BATCH, 1, 1, 1)))).float()
                grey = (grey[:, None] / 255) ** gamma * 255
                yield (grey.flip(-1), truth.flip(-1)) if repeat % 2 else (grey, truth)


def _loss(logits: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """Cross-entropy keeps edges sub-pixel; a light Dice term keeps thin bands from being ignored."""
    chance = logits.sigmoid()
    overlap = (chance * truth).sum((0, 2, 3))
    size = (chance.square() + truth.square()).sum((0, 2, 3))
    dice = (2 * overlap + 1) / (size + 1)
    return 20 * functional.binary_cross_entropy_with_logits(logits, truth) + (1 - dice).mean()


def train_bundled(out: Path, steps: int = STEPS) -> None:
    # One thread makes the run repeatable on a given kind of processor.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    torch.manual_seed(SEED)
    card = ModelCard("scanline", ["cartilage", "bone"], PIXEL_MM)
    card.training = {"data": "simulation only", "seed": SEED, "steps": steps, "batch": BATCH}
    network = build_network(card.architecture, len(card.classes))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 100, math.cos(step / steps * math.pi / 2))
    )
    recent = []
    for step, (grey, truth) in zip(range(steps), _batches(np.random.default_rng(SEED)), strict=False):
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(standardise(grey))
        loss = _loss(logits.float(), truth / 255)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        recent.append(loss.item())
        if (step + 1) % 480 == 0 or step + 1 == steps:
            card.scores = {"training_loss": round(float(np.mean(recent)), 4)}
            print(f"step {step + 1}: loss {card.scores['training_loss']}", flush=True)
            recent.clear()
            out.write_bytes(model_bytes(network, card))


if __name__ == "__main__":
    train_bundled(Path(sys.argv[1]), *map(int, sys.argv[2:]))
