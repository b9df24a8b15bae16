"""A bone's label as a line."""

import numpy as np

from .errors import import_extra


def thinned(mask: np.ndarray) -> np.ndarray:
    return import_extra("skimage.morphology").skeletonize(mask)


def thick_line(mask: np.ndarray, width_mm: float, pixel_mm: tuple[float, ...]) -> np.ndarray:
    """A line of one pixel is too rare a class to learn."""
    from scipy import ndimage

    return ndimage.distance_transform_edt(~thinned(mask), pixel_mm) <= width_mm / 2 if mask.any() else mask
