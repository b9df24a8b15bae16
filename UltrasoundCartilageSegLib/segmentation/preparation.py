"""A frame at a model's working resolution, and the way back. Training and inference share this."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.resample import resize, to_8_bits
from ..io.device_set import Clipping
from ..io.images import to_grey
from ..networks.registry import ARCHITECTURES
from .imaging_region import find_imaging_region
from .model_card import ModelCard

PixelSize = tuple[float, float]  # (row, column), in millimetres
_FIELD_RANGE_MM = (4.0, 400.0)
_USUAL_DEPTH_MM = 40.0
UNKNOWN_SIZE_NOTE = (
    f"With no pixel size, each picture was taken as {_USUAL_DEPTH_MM:g} mm high. Give --pixel-size."
)
_clip_mask = lru_cache(4)(Clipping.mask)


@dataclass
class PreparedFrame:
    picture: np.ndarray  # padded to a size that the network takes
    frame_shape: tuple[int, ...]
    working_shape: tuple[int, int]  # of the whole frame
    region: tuple[slice, slice]  # the picture's place in that
    frame_pixel_mm: PixelSize

    @property
    def shape(self) -> tuple[int, int]:
        """The picture's, without the padding."""
        return self.region[0].stop - self.region[0].start, self.region[1].stop - self.region[1].start

    @property
    def step(self) -> tuple[float, float]:
        """Frame pixels to one of the picture's."""
        return self.frame_shape[0] / self.working_shape[0], self.frame_shape[1] / self.working_shape[1]

    def to_working(self, mask: np.ndarray) -> np.ndarray:
        """A frame's mask as each picture pixel's covered share, out of 255."""
        return resize(mask.view(np.uint8) * np.uint8(255), *self.working_shape)[self.region]

    def to_frame(self, logits: np.ndarray) -> np.ndarray:
        """The frame's mask for one of the network's maps."""
        whole = np.full(self.working_shape, -9, np.float32)
        whole[self.region] = logits[: self.shape[0], : self.shape[1]]
        return cv2.resize(whole, self.frame_shape[::-1], interpolation=cv2.INTER_LINEAR) > 0


def prepare(
    card: ModelCard, pixels: np.ndarray, pixel_mm: PixelSize | None, clipping: Clipping | None = None
) -> PreparedFrame:
    if pixels.ndim == 3:
        pixels = to_grey(pixels)
    if clipping:
        pixels = pixels * _clip_mask(clipping, pixels.shape)
    pixel_mm = pixel_mm or (_USUAL_DEPTH_MM / len(pixels),) * 2
    shape = card.input_size or _working_shape(card, pixels.shape, pixel_mm)
    picture, region = resize(to_8_bits(pixels), *shape), np.s_[0 : shape[0], 0 : shape[1]]
    if card.pixel_size_mm:
        picture = picture - picture.min()  # so that the padding matches a screen whose black is grey
        picture = picture[region := find_imaging_region(picture, card.pixel_size_mm)]
    multiple = ARCHITECTURES[card.architecture].size_multiple
    below, beside = (-size % n for size, n in zip(picture.shape, multiple, strict=True))
    padded = cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_CONSTANT)
    return PreparedFrame(padded, pixels.shape, shape, region, pixel_mm)


def _working_shape(card: ModelCard, shape: tuple[int, ...], pixel_mm: PixelSize) -> tuple[int, int]:
    field_mm = np.multiply(shape, pixel_mm)
    if not _FIELD_RANGE_MM[0] <= field_mm.min() <= field_mm.max() <= _FIELD_RANGE_MM[1]:
        raise InputError(
            f"Pixels of {pixel_mm[1]:.3g} mm make the frame {field_mm[1]:.3g} x {field_mm[0]:.3g} mm, "
            f"outside {_FIELD_RANGE_MM[0]:g} to {_FIELD_RANGE_MM[1]:g} mm a side. "
            "Check the pixel size or the calibration."
        )
    rows, columns = np.round(field_mm / np.array(card.pixel_size_mm)).astype(int).tolist()
    return rows, columns
