"""Random changes to a frame and its masks."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from scipy import ndimage

from ..simulation.noise import log_uniform, smooth_field

Shape = tuple[int, int]
Augment = Callable[[np.random.Generator, np.ndarray, Shape, float], tuple[np.ndarray, np.ndarray]]


def _warp(
    layers: np.ndarray, shape: Shape, linear: np.ndarray, shift: np.ndarray, aspect: float
) -> np.ndarray:
    """About the centres, and in square units: `aspect` is a pixel's width over its height."""
    square = np.diag([aspect, 1.0])
    linear = np.linalg.inv(square) @ linear @ square
    centre, target = (np.array(layers.shape[:0:-1]) - 1) / 2, (np.array(shape[::-1]) - 1) / 2
    matrix = np.column_stack([linear, target + shift - linear @ centre])
    return np.stack([cv2.warpAffine(layer, matrix, shape[::-1]) for layer in layers])


def _turn(degrees: float) -> np.ndarray:
    return cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def ultrasound(
    rng: np.random.Generator, layers: np.ndarray, shape: Shape, aspect: float
) -> tuple[np.ndarray, np.ndarray]:
    """What another probe angle, depth, gain or scanner would do. The beam always points down.

    `layers` holds the picture, then each mask. Returns the picture, as floats, and the masks.
    """
    zoom = log_uniform(rng, 0.72, 1.45)
    linear = _turn(rng.normal(0, 8)) @ np.diag(
        [rng.choice([-1, 1]) * zoom * log_uniform(rng, 0.82, 1.22), zoom]
    )
    spare = np.abs(np.subtract(layers.shape[:0:-1], shape[::-1])) / 2
    shift = rng.uniform(-1, 1, 2) * (spare + np.multiply(shape[::-1], (0.15, 0.1)))
    layers = _warp(layers, shape, linear, shift, aspect)
    if rng.random() < 0.5:
        grain = (shape[0] / 4, shape[1] / 4)
        rows, columns = (
            index + smooth_field(rng, shape, grain) * np.float32(size / 70)
            for index, size in zip(np.indices(shape).astype(np.float32), shape, strict=True)
        )
        layers = np.stack([cv2.remap(layer, columns, rows, cv2.INTER_LINEAR) for layer in layers])
    picture = cv2.LUT(
        layers[0], (255 * (np.arange(256) / 255) ** log_uniform(rng, 0.6, 1.6)).astype(np.float32)
    )
    picture *= np.exp(np.float32(0.18) * smooth_field(rng, shape, (shape[0] / 3, shape[1] / 3)))
    if rng.random() < 0.4:
        soft = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.4))
        picture = soft if rng.random() < 0.6 else 2 * picture - soft
    if rng.random() < 0.4:
        picture *= 1 + np.float32(rng.uniform(0, 0.18)) * smooth_field(rng, shape, (1.5, 1.5))
    return np.clip(picture * np.float32(log_uniform(rng, 0.7, 1.3)), 0, 255), layers[1:]


def elbow_study(
    rng: np.random.Generator, layers: np.ndarray, shape: Shape, aspect: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rotation, flips, noise, blur and CLAHE. The study names them, but not their strengths."""
    flips = np.diag([rng.choice([-1, 1]), rng.choice([-1, 1], p=[0.2, 0.8])])
    layers = _warp(layers, shape, _turn(rng.uniform(-15, 15)) @ flips, np.zeros(2), aspect)
    picture = cv2.createCLAHE(2.0).apply(layers[0]) if rng.random() < 0.3 else layers[0]
    if rng.random() < 0.3:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.5))
    return np.clip(
        picture + rng.standard_normal(shape, np.float32) * np.float32(rng.uniform(0, 8)), 0, 255
    ), layers[1:]


def femur_study(
    rng: np.random.Generator, layers: np.ndarray, shape: Shape, aspect: float
) -> tuple[np.ndarray, np.ndarray]:
    """A mirror flip, brightness, and a crop that is sheared and resized."""
    zoom = rng.uniform(1, 1.3)
    linear = zoom * np.array([[rng.choice([-1, 1]), rng.uniform(-0.1, 0.1)], [rng.uniform(-0.2, 0.2), 1]])
    layers = _warp(layers, shape, linear, rng.uniform(-0.5, 0.5, 2) * (zoom - 1) * shape[::-1], aspect)
    return np.clip(layers[0] * np.float32(log_uniform(rng, 0.6, 1.6)), 0, 255), layers[1:]


def quadriceps_study(
    rng: np.random.Generator, layers: np.ndarray, shape: Shape, aspect: float
) -> tuple[np.ndarray, np.ndarray]:
    """Rotation by 5°, shift and zoom by 7.5%, and a mirror flip."""
    linear = _turn(rng.uniform(-5, 5)) @ np.diag(rng.uniform(0.925, 1.075, 2) * (rng.choice([-1, 1]), 1))
    layers = _warp(layers, shape, linear, rng.uniform(-0.075, 0.075, 2) * shape[::-1], aspect)
    return layers[0].astype(np.float32), layers[1:]


def _window(
    rng: np.random.Generator, layers: np.ndarray, shape: Shape, aspect: float, any_turn: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A window of a volume: moved, zoomed, flipped, turned within its slices, and with noise.

    Most are centred near a class, since small ones would otherwise seldom be seen.
    """
    centre = rng.uniform(0.15, 0.85, 3) * layers.shape[1:]
    inside = np.flatnonzero(layers[rng.integers(1, len(layers))] > 127)
    if len(inside) and rng.random() < 0.7:
        centre = np.unravel_index(rng.choice(inside), layers.shape[1:]) + rng.uniform(-0.3, 0.3, 3) * shape
    linear = np.diag([rng.choice([-1, 1]), rng.choice([-1, 1]) if any_turn else 1, rng.choice([-1.0, 1])])
    linear[1:, 1:] = _turn(rng.uniform(0, 360) if any_turn else rng.normal(0, 6)) @ linear[1:, 1:]
    # An MRI may be stored in any order of axes, but ultrasound's beam always points down.
    linear = linear[:, rng.permutation(3) if any_turn else slice(None)] * log_uniform(rng, 0.87, 1.15)
    offset = centre - linear @ (np.array(shape) - 1) / 2
    picture, *masks = (
        ndimage.affine_transform(each, linear, offset, shape, order=1, mode="nearest") for each in layers
    )
    picture = 255 * (picture / np.float32(255)) ** np.float32(log_uniform(rng, 0.8, 1.25))
    picture += rng.standard_normal(shape, np.float32) * np.float32(rng.uniform(0, 6))
    return picture * np.float32(log_uniform(rng, 0.9, 1.1)), np.array(masks)


AUGMENTATIONS: dict[str, Augment] = {
    "ultrasound": ultrasound,
    "elbow-study": elbow_study,
    "femur-study": femur_study,
    "quadriceps-study": quadriceps_study,
    "ultrasound-volume": partial(_window, any_turn=False),
    "mri-volume": partial(_window, any_turn=True),
}
