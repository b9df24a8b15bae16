"""Frames of any size in, contours or masks out."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..core.contours import Contour, Interface
from ..core.errors import InputError
from ..io.device_set import Clipping
from .interfaces import trace_band
from .masks import class_masks
from .model_card import ModelCard
from .model_file import BUNDLED_MODEL, load_model
from .preparation import PixelSize, PreparedFrame, prepare
from .runtime import Runtime

_BATCH_PIXELS = 1 << 20  # keeps a large network's memory small
# Dark muscle on bone can look like cartilage, but seldom convincingly for long.
_SURE = {"cartilage": 0.9, "bone": 0.6}
_TRIM_MM = {"cartilage": 3.5}


class Segmenter:
    """The bundled model, a model file, or a network with its card."""

    def __init__(
        self, model: Path | str | tuple[nn.Module, ModelCard] | None = None, device: str = "auto"
    ) -> None:
        self.name = "the new model" if isinstance(model, tuple) else Path(model or BUNDLED_MODEL).name
        network, self.card = model if isinstance(model, tuple) else load_model(model)
        self.runtime = Runtime(network, device)

    def require_class(self, name: str) -> None:
        if name not in self.card.classes:
            raise InputError(
                f"{self.name} segments {', '.join(self.card.classes)}, but not {name}. "
                "Choose another model or tissue."
            )

    def describe(self) -> dict[str, Any]:
        card, precision = self.card, str(self.runtime.dtype).removeprefix("torch.")
        model: dict[str, Any] = {
            "file": self.name,
            "architecture": card.architecture,
            "encoder": card.encoder,
        }
        model |= {
            "pixel_size_mm": card.pixel_size_mm,
            "input_size": card.input_size,
            "training": card.training,
        }
        return {"model": model, "device": self.runtime.device.type, "precision": precision}

    def prepare(
        self, pixels: np.ndarray, pixel_mm: PixelSize | float | None, clipping: Clipping | None = None
    ) -> PreparedFrame:
        """`pixel_mm` is one size, or (row, column)."""
        size = pixel_mm if pixel_mm is None or isinstance(pixel_mm, tuple) else (pixel_mm, pixel_mm)
        return prepare(self.card, pixels, size, clipping)

    def contour(self, pixels: np.ndarray, pixel_mm: PixelSize | float) -> Contour:
        return self.contours([self.prepare(pixels, pixel_mm)])[0]

    def contours(self, frames: Sequence[PreparedFrame]) -> list[Contour]:
        return [self._trace(frame, logits) for frame, logits in self._logits(frames)]

    def masks(self, frames: Sequence[PreparedFrame]) -> list[dict[str, np.ndarray]]:
        """For each frame, a boolean mask of each class."""
        found = []
        for frame, logits in self._logits(frames):
            # The bundled model and its descendants know one band on each scan line, and no more.
            traced = {}
            if self.card.pixel_size_mm:
                traced = class_masks(self._trace(frame, logits), frame.frame_shape, frame.frame_pixel_mm[0])
            maps = zip(self.card.classes, logits, strict=True)
            found.append(
                {name: traced[name] if name in traced else frame.to_frame(each) for name, each in maps}
            )
        return found

    def _logits(self, frames: Sequence[PreparedFrame]) -> Iterator[tuple[PreparedFrame, np.ndarray]]:
        for (rows, columns), group in itertools.groupby(frames, lambda frame: frame.picture.shape):
            while batch := list(itertools.islice(group, max(1, _BATCH_PIXELS // (rows * columns)))):  # noqa: B031
                yield from zip(
                    batch, self.runtime.logits(np.stack([each.picture for each in batch])), strict=True
                )

    def _trace(self, frame: PreparedFrame, logits: np.ndarray) -> Contour:
        (height, width), (row_step, column_step) = frame.shape, frame.step
        working_mm = frame.frame_pixel_mm[0] * row_step, frame.frame_pixel_mm[1] * column_step
        rows = np.full((len(Interface), width), np.nan, np.float32)
        confidence, sure = np.zeros_like(rows), _SURE if self.card.pixel_size_mm else {}
        for name, values in zip(self.card.classes, logits, strict=True):
            upper, lower, peak = trace_band(
                np.ascontiguousarray(values[:height, :width]),
                *working_mm,
                sure.get(name, 0.5),
                _TRIM_MM.get(name, 0.0),
            )
            if name == "cartilage":
                rows[: Interface.BONE], confidence[: Interface.BONE] = (upper, lower), peak
            elif name == "bone":
                rows[Interface.BONE], confidence[Interface.BONE] = (upper + lower) / 2, peak
        top, left = (
            (span.start + 0.5) * step - 0.5 for span, step in zip(frame.region, frame.step, strict=True)
        )
        depths = (top - row_step / 2, top + (height - 0.5) * row_step)
        found = rows[np.isfinite(rows)]
        above = frame.picture[: int(0.85 * np.median(found)) + 1 if len(found) else 1, :width]
        brightness = above[len(above) // 3 :].mean(0).astype(np.uint8)
        return Contour(top + np.float32(row_step) * rows, confidence, left, column_step, depths, brightness)


def as_segmenter(model: Segmenter | Path | str | None, device: str = "auto") -> Segmenter:
    return model if isinstance(model, Segmenter) else Segmenter(model, device)
