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


def smooth_volume(rng: np.random.Generator, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """The same in 3D, with features `grain` voxels across."""
    coarse = rng.standard_normal([max(3, round(size / grain)) for size in shape], dtype=np.float32)
    slices = np.array([cv2.resize(each, shape[:0:-1], interpolation=cv2.INTER_CUBIC) for each in coarse])
    whole = cv2.resize(
        slices.reshape(len(slices), -1), (slices[0].size, shape[0]), interpolation=cv2.INTER_CUBIC
    )
    return whole.reshape(shape)


def speckled(rng: np.random.Generator, echo_db: np.ndarray, sigma_px: tuple[float, float]) -> np.ndarray:
    """A frame's echo strengths as a scanner would show them."""
    amplitude, power = 10 ** (echo_db.astype(np.float32) / 20), np.float32(1e-4)
    for _ in range(4):
        scatter = amplitude * rng.standard_normal(echo_db.shape, np.float32)
        power = (
            power
            + np.pi
            * np.prod(sigma_px)
            * cv2.GaussianBlur(scatter, (0, 0), sigma_px[1], None, sigma_px[0]) ** 2
        )
    return np.clip(115 + 42 * np.log10(power), 0, 255).astype(np.uint8)


def centred_axes(shape: tuple[int, ...], voxel_mm: tuple[float, ...]) -> tuple[np.ndarray, ...]:
    """Each axis's millimetres from the grid's middle, shaped to broadcast."""
    lines = (
        (np.arange(size, dtype=np.float32) - (size - 1) / 2) * mm
        for size, mm in zip(shape, voxel_mm, strict=True)
    )
    return np.ix_(*lines)
