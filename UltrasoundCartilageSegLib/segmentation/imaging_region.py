"""Finds the ultrasound picture within a screen capture."""

import cv2
import numpy as np

from ..core.resample import resize

_CELL_MM = 0.5
_SEARCH_MM = (0.12, 0.24)
_FURTHEST_ECHO_MM = 7.0
_NARROWEST_MM = 12.0


def find_imaging_region(frame: np.ndarray, pixel_mm: tuple[float, float]) -> tuple[slice, slice]:
    """The rows and columns of the picture, or of the whole frame if it shows no tissue.

    Tissue is a large patch with no background in it, whereas text and rulers are thin strokes.
    The region runs to the frame's lower edge, because bone can lie under black fluid or cartilage.
    """
    whole = np.s_[0 : frame.shape[0]], np.s_[0 : frame.shape[1]]
    row_step, column_step = (max(1, round(_CELL_MM / size)) for size in pixel_mm)
    rim = np.concatenate([frame[0], frame[-1], frame[::2, 0], frame[::2, -1]])
    counts = np.bincount(rim)
    background = int(counts.argmax())
    if counts[background] < len(rim) / 2 or background > 40:
        return whole
    lit = cv2.compare(frame, np.array([float(background + 1)]), cv2.CMP_GT)
    cells = cv2.erode(lit, np.ones((3, 3), np.uint8))[::row_step, ::column_step]
    solid = cv2.morphologyEx(cells, cv2.MORPH_OPEN, np.ones((5, 7), np.uint8))
    patches = cv2.connectedComponentsWithStats(solid)[2][1:]
    if not len(patches):
        return whole
    left, top, width, height, area = patches[patches[:, cv2.CC_STAT_AREA].argmax()]
    # A shadow or lost contact can split the picture into patches that start at the same depth.
    parts = patches[(patches[:, 4] > area / 4) & (np.abs(patches[:, 1] - top) <= 6)]
    left, right = parts[:, 0].min() * column_step, (parts[:, 0] + parts[:, 2]).max() * column_step
    if (right - left) * pixel_mm[1] < _NARROWEST_MM:
        return whole
    top, bottom = parts[:, 1].min() * row_step, (top + height) * row_step
    left, right = _grow(lit[top:bottom].mean(0) > 100, left, min(right, frame.shape[1]))
    top, _ = _grow(lit[:, left:right].mean(1) > 64, top, top + 1)
    return np.s_[top : frame.shape[0]], np.s_[left:right]


def crop_to_picture(
    frame: np.ndarray, pixel_mm: tuple[float, float]
) -> tuple[np.ndarray, tuple[slice, slice]]:
    """An 8-bit frame's picture alone, with any writing in the blackness under it blanked, and its place."""
    shape = np.maximum(np.round(np.multiply(frame.shape, pixel_mm) / _SEARCH_MM).astype(int), 1)
    rows, columns = (
        slice(round(span.start * whole / small), round(span.stop * whole / small))
        for span, whole, small in zip(
            find_imaging_region(resize(frame, *shape.tolist()), _SEARCH_MM), frame.shape, shape, strict=True
        )
    )
    picture = frame[rows, columns].copy()
    tissue = cv2.blur((picture > 2).astype(np.float32), (25, 25)) > 0.85
    if tissue.any():
        # A bone's echo can lie under black cartilage, but never this far from any tissue.
        apart_mm = cv2.distanceTransform((~tissue).astype(np.uint8), cv2.DIST_L2, 3) * min(pixel_mm)
        picture[apart_mm > _FURTHEST_ECHO_MM] = 0
    return picture, (rows, columns)


def _grow(occupied: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """Widen a range up to the nearest empty entries."""
    before, after = np.flatnonzero(~occupied[:start]), np.flatnonzero(~occupied[stop:])
    return (
        int(before[-1]) + 1 if len(before) else 0,
        int(stop + after[0]) if len(after) else len(occupied),
    )
