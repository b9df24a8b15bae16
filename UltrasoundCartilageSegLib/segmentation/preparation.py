"""A frame at a model's working resolution, and the way back. Training and inference share this."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.resample import resize, resize_volume, stretched_to_8_bits, to_8_bits
from ..core.volume import MAX_VOXELS
from ..io.device_set import Clipping
from ..io.images import to_grey
from ..networks.registry import ARCHITECTURES
from .imaging_region import find_imaging_region
from .model_card import ModelCard

PixelSize = tuple[float, ...]  # (row, column) or (slice, row, column), in millimetres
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
    working_shape: tuple[int, ...]  # of the whole frame
    region: tuple[slice, ...]  # the picture's place in that
    frame_pixel_mm: PixelSize

    @property
    def shape(self) -> tuple[int, ...]:
        """The picture's, without the padding."""
        return tuple(span.stop - span.start for span in self.region)

    @property
    def step(self) -> tuple[float, ...]:
        """Frame pixels to one of the picture's."""
        return tuple(whole / small for whole, small in zip(self.frame_shape, self.working_shape, strict=True))

    def to_working(self, mask: np.ndarray) -> np.ndarray:
        """A frame's mask as each picture pixel's covered share, out of 255, padded like the picture."""
        shares = _resized(mask.view(np.uint8) * np.uint8(255), self.working_shape)[self.region]
        return np.pad(shares, [(0, spare) for spare in np.subtract(self.picture.shape, self.shape)])

    def to_frame(self, logits: np.ndarray) -> np.ndarray:
        """One of the network's maps at the frame's size."""
        whole = np.full(self.working_shape, -9, np.float32)
        whole[self.region] = logits[tuple(map(slice, self.shape))]
        return _resized(whole, self.frame_shape)


def _resized(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return resize(values, *shape) if len(shape) == 2 else resize_volume(values, shape)


def prepare(
    card: ModelCard, pixels: np.ndarray, pixel_mm: PixelSize | None, clipping: Clipping | None = None
) -> PreparedFrame:
    if card.voxel_size_mm:
        return _prepare_volume(card, pixels, pixel_mm)
    if pixels.ndim == 3:
        pixels = to_grey(pixels)
    if clipping:
        pixels = pixels * _clip_mask(clipping, pixels.shape)
    pixel_mm = pixel_mm or (_USUAL_DEPTH_MM / len(pixels),) * 2
    shape = card.input_size or _working_shape(card, pixels.shape, pixel_mm)
    picture, region = resize(to_8_bits(pixels), *shape), tuple(slice(0, side) for side in shape)
    if card.pixel_size_mm:
        picture = picture - picture.min()  # so that the padding matches a screen whose black is grey
        picture = picture[region := find_imaging_region(picture, card.pixel_size_mm)]
    return PreparedFrame(padded(picture, card), pixels.shape, shape, region, pixel_mm)


def padded(picture: np.ndarray, card: ModelCard) -> np.ndarray:
    multiple = ARCHITECTURES[card.architecture].size_multiple
    below, beside = (-size % n for size, n in zip(picture.shape, multiple, strict=True))
    return cv2.copyMakeBorder(picture, 0, below, 0, beside, cv2.BORDER_CONSTANT)


def _prepare_volume(card: ModelCard, voxels: np.ndarray, voxel_mm: PixelSize | None) -> PreparedFrame:
    if voxels.ndim != 3 or voxel_mm is None or len(voxel_mm) != 3:
        raise InputError("This model segments whole volumes. Give a .nrrd, .mha or NIfTI volume.")
    sides = np.maximum(np.round(np.multiply(voxels.shape, voxel_mm) / np.array(card.voxel_size_mm)), 1)
    if sides.prod() > MAX_VOXELS / 8:
        raise InputError("The volume is far larger than those that the model learnt from. Check its spacing.")
    shape = tuple(sides.astype(int).tolist())
    spare = [(0, max(window - side, 0)) for window, side in zip(card.input_size or shape, shape, strict=True)]
    picture = np.pad(resize_volume(stretched_to_8_bits(voxels), shape), spare)
    return PreparedFrame(picture, voxels.shape, shape, tuple(slice(0, side) for side in shape), voxel_mm)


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
