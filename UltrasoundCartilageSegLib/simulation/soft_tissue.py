"""Skin, fat, muscle and fascia above the bone, as echo strength in decibels."""

import cv2
import numpy as np

from .noise import blur_curve, log_uniform, smooth_field

_ROW_MM, _COLUMN_MM = 0.1, 0.4
_SHAPE = (600, 140)


class SoftTissue:
    """One random limb: flat layers with their texture, bent over the bone when a frame is drawn."""

    def __init__(self, rng: np.random.Generator, texture: np.ndarray | None = None) -> None:
        self._layers_db = _draw_layers(rng) if texture is None else _spread(rng, texture)
        for _ in range(rng.poisson(1.5)):
            _add_inclusion(rng, self._layers_db)
        self._follows_bone = rng.uniform(0.2, 1.0) if rng.random() < 0.7 else 0.0
        self._waves_mm = smooth_field(rng, (12, 12), (3, 3)) * log_uniform(rng, 0.15, 2.0)
        self._slope = rng.normal(0, 0.12)

    def echo_db(self, depth_mm: np.ndarray, across_mm: np.ndarray, bone_mm: np.ndarray) -> np.ndarray:
        """Echo strength around 0 dB. `depth_mm` is each pixel's depth below the skin."""
        rows, columns = depth_mm.shape
        layer_mm = depth_mm + cv2.resize(
            self._waves_mm, (columns, rows), interpolation=cv2.INTER_CUBIC
        ) * np.minimum(depth_mm / 8, 1)
        layer_mm += np.minimum(depth_mm / 15, 1) * self._slope * (across_mm - across_mm.mean())
        seen = np.isfinite(bone_mm)
        if seen.any():
            floor = np.interp(np.arange(columns), np.flatnonzero(seen), bone_mm[seen])
            floor = np.maximum(blur_curve(floor, columns / 40), 2)
            nearness = np.clip(depth_mm / floor, 0, 1)
            layer_mm -= self._follows_bone * nearness * nearness * (floor - floor.mean())
        column_map = np.tile(across_mm / _COLUMN_MM + _SHAPE[1] / 2, (rows, 1))
        return cv2.remap(
            self._layers_db,
            column_map.astype(np.float32),
            (layer_mm / _ROW_MM).astype(np.float32),
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REFLECT,
        )


def texture_of(picture: np.ndarray) -> np.ndarray:
    """A real frame's shallow half, where no bone lies, with zero mean and unit spread."""
    lit = picture > 8
    top, columns = int(np.argmax(lit.mean(1) > 0.5)), np.flatnonzero(lit.mean(0) > 0.2)
    depth = max(int(np.count_nonzero(lit.mean(1) > 0.5)) // 2, 110)
    tissue = np.log(picture[top + 8 : top + depth, columns[0] + 8 : columns[-1] - 8] + np.float32(25))
    tissue -= blur_curve(tissue.mean(1), 40)[:, None]
    return tissue / tissue.std()


def _spread(rng: np.random.Generator, texture: np.ndarray) -> np.ndarray:
    """A texture at about its true size, mirrored to fill the layers, in decibels."""
    pixel_mm = rng.uniform(0.06, 0.13)
    fx, fy = pixel_mm * rng.uniform(1, 2) / _COLUMN_MM, pixel_mm / _ROW_MM
    small = cv2.resize(texture[:, :: rng.choice([-1, 1])], None, None, fx, fy, cv2.INTER_AREA)
    tiled = np.pad(small, [(0, size + 100) for size in _SHAPE], "symmetric")
    top, left = rng.integers(100, size=2)
    return tiled[top : top + _SHAPE[0], left : left + _SHAPE[1]] * np.float32(rng.uniform(3, 8))


def _field(rng: np.random.Generator, depth_mm: float, across_mm: float) -> np.ndarray:
    return smooth_field(rng, _SHAPE, (depth_mm / _ROW_MM, across_mm / _COLUMN_MM))


def _draw_layers(rng: np.random.Generator) -> np.ndarray:
    level, streaks, fascia = np.zeros((3, _SHAPE[0]), np.float32)
    contrast, streakiness = rng.uniform(1, 6), rng.uniform(2, 11)
    row = round(rng.uniform(0.6, 2) / _ROW_MM)
    level[:row] = rng.uniform(0, 10)
    while row < _SHAPE[0]:
        level[row:] = rng.normal(-1, contrast)
        streaks[row:] = streakiness * rng.uniform(0.3, 1.4)
        if rng.random() < 0.7:
            fascia[row : row + rng.integers(2, 8)] = rng.uniform(4, 18)
        row += round(log_uniform(rng, 0.8, 14) / _ROW_MM)
    grain_mm = log_uniform(rng, 0.2, 0.6)
    fibres = _field(rng, grain_mm, log_uniform(rng, 0.8, 7))
    layers = blur_curve(level, rng.uniform(1, 5))[:, None] + _field(rng, 4, 8) * rng.uniform(0, 3.5)
    layers += streaks[:, None] * np.maximum(fibres - rng.uniform(0, 1), 0)
    layers += _field(rng, 1.8 * grain_mm, log_uniform(rng, 0.7, 4)) * rng.uniform(0.5, 3.5)
    layers += blur_curve(fascia, 1)[:, None] * np.clip(0.8 + 0.45 * _field(rng, 1.5, 6), 0, 1.3)
    return layers


def _add_inclusion(rng: np.random.Generator, layers_db: np.ndarray) -> None:
    """A vessel, muscle belly, fat pad or sliver of fluid: dark shapes that are not cartilage."""
    half_width_mm = log_uniform(rng, 1, 18)
    half_height_mm = min(half_width_mm, log_uniform(rng, 0.4, 8))
    centre = (int(rng.integers(15, 125)), int(rng.integers(30, 350)))
    axes = (round(half_width_mm / _COLUMN_MM), round(half_height_mm / _ROW_MM))
    change = np.zeros(_SHAPE, np.float32)
    angle = rng.normal(0, 12)
    inside_db = rng.uniform(-26, 6) if half_height_mm < 3 else rng.uniform(-14, 6)
    cv2.ellipse(change, centre, axes, angle, 0, 360, (inside_db,), -1)
    if rng.random() < 0.6:
        cv2.ellipse(change, centre, axes, angle, 0, 360, (rng.uniform(2, 14),), 2)
    layers_db += cv2.GaussianBlur(change, (0, 0), 1.0)
