"""Resizing and rescaling, written once so that training and inference see the same pixels."""

from collections.abc import Sequence

import cv2
import numpy as np


def resize(pixels: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Resize with outer edges aligned, averaging first so that speckle does not alias."""
    # An odd box keeps the image centred, and with a linear lookup is 7x faster than INTER_AREA.
    box = (int(pixels.shape[1] / columns) | 1, int(pixels.shape[0] / rows) | 1)
    if box != (1, 1):
        pixels = cv2.blur(pixels, box)
    return cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_LINEAR)


def to_8_bits(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    values = np.maximum(np.nan_to_num(pixels.astype(np.float32), posinf=0), 0)
    brightest = float(values.max())
    # Wide types seldom use all of their bits, and floats often run from 0 to 1.
    full_scale = 1.0 if brightest <= 1 else max(2 ** np.ceil(np.log2(brightest + 1)) - 1, 255)
    return cv2.convertScaleAbs(values, alpha=255 / full_scale)


def resize_volume(voxels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    slices, rows, columns = map(int, shape)
    if voxels.shape[1:] != (rows, columns):
        voxels = np.array([resize(np.ascontiguousarray(each), rows, columns) for each in voxels])
    if len(voxels) != slices:
        voxels = np.stack(
            [resize(np.ascontiguousarray(voxels[:, row]), slices, columns) for row in range(rows)], 1
        )
    return voxels


def stretched_to_8_bits(voxels: np.ndarray) -> np.ndarray:
    """For values with no fixed scale, such as MRI's."""
    values = np.nan_to_num(voxels.astype(np.float32), posinf=0, neginf=0)
    low, high = np.percentile(values.ravel()[:: values.size // 200_000 + 1], (0.5, 99.5)).tolist()
    return np.clip((values - low) * (255 / max(high - low, 1e-9)), 0, 255).astype(np.uint8)
