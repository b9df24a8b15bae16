"""A dataset at the network's resolution, dealt out in batches."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ..datasets.dataset import Dataset
from ..segmentation.model_card import ModelCard
from ..segmentation.preparation import prepare
from ..simulation.random_frames import random_frame
from .augmentation import AUGMENTATIONS
from .settings import TrainingSettings

_CACHE_BYTES = 1 << 31
_LARGEST_CROP = (320, 192)
_REHEARSED_SHARE, _REHEARSAL_FRAMES = 0.25, 400


class Batch(NamedTuple):
    pictures: torch.Tensor  # (batch, 1, rows, columns), from 0 to 255
    masks: torch.Tensor  # (batch, classes, rows, columns), from 0 to 1
    labelled: torch.Tensor  # (batch, classes): whether a mask says anything


class Samples:
    """Each sample is its picture followed by a mask for each of the model's classes."""

    def __init__(self, dataset: Dataset, card: ModelCard) -> None:
        self._dataset, self.card = dataset, card
        self.labelled = np.array([name in dataset.classes for name in card.classes], np.float32)
        self._cache: dict[int, tuple[np.ndarray, float]] = {}
        self._cached_bytes = 0

    def __len__(self) -> int:
        return len(self._dataset.frames)

    def __getitem__(self, index: int) -> tuple[np.ndarray, float]:
        """The layers, and a pixel's width over its height."""
        if index in self._cache:
            return self._cache[index]
        frame = self._dataset.frames[index]
        pixels, masks = self._dataset.read(frame)
        prepared = prepare(self.card, pixels, frame.pixel_mm)
        blank = np.zeros_like(prepared.picture)
        shares = (prepared.to_working(masks[name]) if name in masks else blank for name in self.card.classes)
        layers = np.stack([prepared.picture, *shares])
        height, width = np.multiply(prepared.step, prepared.frame_pixel_mm)[-2:]
        if self._cached_bytes < _CACHE_BYTES:
            self._cache[index], self._cached_bytes = (
                (layers, width / height),
                self._cached_bytes + layers.nbytes,
            )
        return layers, width / height

    def some(self, count: int = 64) -> list[np.ndarray]:
        return [self[index][0] for index in range(0, len(self), len(self) // count + 1)]


class Batches:
    """A batch depends only on the seed and its number, so runs resume, and processes split it, exactly."""

    def __init__(self, samples: Samples, card: ModelCard, settings: TrainingSettings) -> None:
        self._samples, self._card, self._settings = samples, card, settings
        largest = np.max([layers.shape[1:] for layers in samples.some()], 0)
        self._shape: Any = card.input_size or tuple(np.minimum(largest, _LARGEST_CROP).tolist())
        # A few frames of one scanner would otherwise make the bundled model forget all the others.
        self._rehearses = card.pixel_size_mm is not None and card.classes == ["cartilage", "bone"]
        self._rehearsal: dict[int, np.ndarray] = {}

    def make(self, step: int, rank: int = 0, processes: int = 1) -> Batch:
        size = self._settings.batch
        parts = [self._sample(step * size + place) for place in range(rank, size, processes)]
        pictures, masks, labelled = (torch.from_dlpack(np.stack(each)) for each in zip(*parts, strict=True))
        return Batch(pictures[:, None].float(), masks / 255, labelled)

    def _sample(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        seed, count = self._settings.seed, len(self._samples)
        rng = np.random.default_rng([seed, 1, number])
        if self._rehearses and rng.random() < _REHEARSED_SHARE:
            layers = self._simulated(int(rng.integers(_REHEARSAL_FRAMES)))[..., :: rng.choice([-1, 1])]
            return layers[0].astype(np.float32), layers[1:], np.ones(2, np.float32)
        index = np.random.default_rng([seed, 0, number // count]).permutation(count)[number % count]
        layers, aspect = self._samples[int(index)]
        return *AUGMENTATIONS[self._settings.augmentation](
            rng, layers, self._shape, aspect
        ), self._samples.labelled

    def _simulated(self, number: int) -> np.ndarray:
        if number not in self._rehearsal:
            rng, shape = np.random.default_rng([self._settings.seed, 2, number]), np.maximum(self._shape, 128)
            picture, masks = random_frame(rng, tuple(shape), self._card.pixel_size_mm or (0, 0))
            self._rehearsal[number] = np.vstack([picture[None], masks])[:, : self._shape[0], : self._shape[1]]
        return self._rehearsal[number]
