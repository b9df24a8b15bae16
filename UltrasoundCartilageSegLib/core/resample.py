"""Resizing and rescaling, written once so that training and inference see the same pixels."""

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
