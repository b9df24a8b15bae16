"""Frames of any size in, contours out."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..core.contours import Contour, Interface
from ..core.errors import InputError
from ..core.resample import resize, to_8_bits
from ..io.device_set import Clipping
from ..io.images import to_grey
from ..networks import SIZE_MULTIPLE
from .imaging_region import find_imaging_region
from .interfaces import trace_band
from .model_file import BUNDLED_MODEL, load_model
from .runtime import Runtime

_FIELD_RANGE_MM = (4.0, 400.0)
_clip_mask = lru_cache(4)(Clipping.mask)


@dataclass
class PreparedFrame:
    """A frame's picture at the model's pixel size, and where that lies in the frame."""

    picture: np.ndarray  # padded to a size that the network takes
    shape: tuple[int, int]  # without the padding
    origin: tuple[float, float]  # the frame's (row, column) of the picture's first pixel
    step: tuple[float, float]  # frame pixels to one of the picture's


class Segmenter:
    """The bundled model, or any model file, at its own working pixel size."""

    def __init__(self, model: Path | str | None = None, device: str = "auto") -> None:
        self.model_path = Path(model or BUNDLED_MODEL)
        network, self.card = load_model(self.model_path)
        self.runtime = Runtime(network, device)

    def contour(self, pixels: np.ndarray, pixel_mm: float | tuple[float, float]) -> Contour:
        """The interfaces in one grey frame. `pixel_mm` is one size, or (row, column)."""
        size = pixel_mm if isinstance(pixel_mm, tuple) else (pixel_mm, pixel_mm)
        return self.contours([self.prepare(pixels, size)])[0]

    def require_class(self, name: str) -> None:
        if name not in self.card.classes:
            raise InputError(
                f"{self.model_path.name} segments {', '.join(self.card.classes)}, but not {name}. "
                "Choose another model or tissue."
            )

    def describe(self) -> dict[str, Any]:
        model: dict[str, Any] = {"file": self.model_path.name, "architecture": self.card.architecture}
        model |= {"pixel_size_mm": list(self.card.pixel_size_mm), "training": self.card.training}
        precision = str(self.runtime.dtype).removeprefix("torch.")
        return {"model": model, "device": self.runtime.device.type, "precision": precision}

    def prepare(
        self, pixels: np.ndarray, pixel_mm: tuple[float, float], clipping: Clipping | None = None
    ) -> PreparedFrame:
        if pixels.ndim == 3:
            pixels = to_grey(pixels)
        if clipping:
            pixels = pixels * _clip_mask(clipping, pixels.shape)
        field_mm = (pixels.shape[0] * pixel_mm[0], pixels.shape[1] * pixel_mm[1])
        if not all(_FIELD_RANGE_MM[0] <= side <= _FIELD_RANGE_MM[1] for side in field_mm):
            raise InputError(
                f"Pixels of {pixel_mm[1]:.3g} mm make the frame {field_mm[1]:.3g} x "
                f"{field_mm[0]:.3g} mm, outside {_FIELD_RANGE_MM[0]:g} to {_FIELD_RANGE_MM[1]:g} mm "
                "a side. Check the pixel size or the calibration."
            )
        working_mm = self.card.pixel_size_mm
        rows, columns = round(field_mm[0] / working_mm[0]), round(field_mm[1] / working_mm[1])
        picture = resize(to_8_bits(pixels), rows, columns)
        region = find_imaging_region(picture, working_mm)
        picture = picture[region]
        step = (pixels.shape[0] / rows, pixels.shape[1] / columns)
        origin = [(span.start + 0.5) * size - 0.5 for span, size in zip(region, step, strict=True)]
        below, beside = (-size % n for size, n in zip(picture.shape, SIZE_MULTIPLE, strict=True))
        padded = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_CONSTANT)
        return PreparedFrame(padded, picture.shape[:2], (origin[0], origin[1]), step)

    def contours(self, frames: Sequence[PreparedFrame]) -> list[Contour]:
        found = []
        for _, group in itertools.groupby(frames, lambda frame: frame.picture.shape):
            batch = list(group)
            logits = self.runtime.logits(np.stack([frame.picture for frame in batch]))
            found += [self._trace(frame, maps) for frame, maps in zip(batch, logits, strict=True)]
        return found

    def _trace(self, frame: PreparedFrame, logits: np.ndarray) -> Contour:
        height, width = frame.shape
        rows = np.full((len(Interface), width), np.nan, np.float32)
        confidence = np.zeros_like(rows)
        for name, values in zip(self.card.classes, logits, strict=True):
            band = np.ascontiguousarray(values[:height, :width])
            upper, lower, peak = trace_band(band, *self.card.pixel_size_mm)
            if name == "cartilage":
                rows[: Interface.BONE], confidence[: Interface.BONE] = (upper, lower), peak
            elif name == "bone":
                rows[Interface.BONE], confidence[Interface.BONE] = (upper + lower) / 2, peak
        (top, left), (row_step, column_step) = frame.origin, frame.step
        depths = (top - row_step / 2, top + (height - 0.5) * row_step)
        return Contour(top + np.float32(row_step) * rows, confidence, left, column_step, depths)


def as_segmenter(model: Segmenter | Path | str | None, device: str = "auto") -> Segmenter:
    return model if isinstance(model, Segmenter) else Segmenter(model, device)
