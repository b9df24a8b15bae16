"""Smooth random fields."""

import cv2
import numpy as np


def smooth_field(
    rng: np.random.Generator, shape: tuple[int, int], grain_px: tuple[float, float]
) -> np.ndarray:
    """Roughly unit-variance noise whose features are `grain_px` (rows, columns) across."""
    coarse = [max(2, round(size / grain)) for size, grain in zip(shape, grain_px, strict=True)]
    noise = rng.standard_normal(coarse, dtype=np.float32)
    return cv2.resize(noise, shape[::-1], interpolation=cv2.INTER_CUBIC)


def smooth_curve(rng: np.random.Generator, count: int, grain: float) -> np.ndarray:
    """The same along a line, with features `grain` samples long."""
    spare = int(2 * grain) + 1
    start = rng.integers(spare)
    return smooth_field(rng, (2, count + spare), (1, grain))[0, start : start + count]


def blur_curve(values: np.ndarray, sigma: float) -> np.ndarray:
    row = np.asarray(values, np.float32)[None]
    return cv2.GaussianBlur(row, (0, 1), max(sigma, 0.01), borderType=cv2.BORDER_REPLICATE)[0]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
