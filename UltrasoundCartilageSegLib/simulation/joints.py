"""Joints that are intact, but easily taken for broken."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from .humerus import JOINT_RADIUS_MM, Humerus, Layers
from .noise import smooth_field

_CHILD_THICKNESS_MM = (3, 5.5)  # of the cartilage over an ossific nucleus
_CHILD_WAVE_MM = (0.5, 0.9)  # the height of the nucleus's bumps above its mean, and its hollows' depth
_CHILD_GRAIN_MM = (2.5, 5)  # and their width
_CHILD_OUTWARD_SHARE = 0.3  # of the added cartilage that lies outside an adult's; more would leave the grid
_CHILD_TAPER_MM = 6  # from the cartilage's edge, over which it gains that thickness
_LEAST_NUCLEUS_MM = 2  # its radius, where the joint is too slender for the whole thickness
_RIDGE_HEIGHT_MM = (0.8, 1.5)  # as high as a step that matters
_RIDGE_WIDTH_MM = (5, 8)  # at its base
_RIDGE_REACH_MM = (12, 5)  # from the middle of the joint's front: along the axis, and around it
_WORN_THICKNESS_MM = (0.4, 0.6)  # in the middle of a patch
_WORN_RADIUS_MM = (7, 11)  # of a patch, over which it thins
_WORN_WAVE_MM = (0.2, 0.4)  # the height of the bone's bumps
_WORN_GRAIN_MM = (2, 4)  # and their width
_TAPER_MM = 3  # from the cartilage's edge, over which ridges and bumps reach their height
_SLOPE_SMOOTHING_MM = 1.5  # so that a thickness along the normal adds no ripple to the surface


def awkward(rng: np.random.Generator, humerus: Humerus, kind: str) -> Humerus:
    """The same bone with another kind of joint.

    Args:
        rng: The source of its particulars.
        humerus: An adult's smooth and healthy one.
        kind: One of `hardships.JOINTS`.
    """
    if kind == "bare":
        return humerus.bared()
    return humerus.with_radii(*_KINDS[kind](rng, humerus.layers())) if kind in _KINDS else humerus


def _eased(share: np.ndarray) -> np.ndarray:
    """Rises smoothly from 0 to 1 as a share does."""
    return (1 - np.cos(np.pi * share.clip(0, 1))) / 2


def _spacing_mm(layers: Layers) -> np.ndarray:
    """Between a table's rows, and between its columns."""
    return np.array(
        [layers.x_mm[1, 0] - layers.x_mm[0, 0], np.diff(layers.angle[0, :2])[0] * JOINT_RADIUS_MM]
    )


def _bumps(rng: np.random.Generator, layers: Layers, grains_mm: tuple[float, float]) -> np.ndarray:
    """An uneven table, between -1 and 1."""
    rows, columns = rng.uniform(*grains_mm) / _spacing_mm(layers)
    return np.tanh(smooth_field(rng, layers.x_mm.shape, (rows, columns)))


def _radial_per_normal(layers: Layers) -> np.ndarray:
    spacing_mm = _spacing_mm(layers)
    smooth = ndimage.gaussian_filter(layers.articular_mm, _SLOPE_SMOOTHING_MM / spacing_mm)
    slope = np.gradient(smooth, spacing_mm[0], axis=0)
    return np.hypot(1, slope.clip(-1, 1))


def _from_a_place_in_front(rng: np.random.Generator, layers: Layers) -> tuple[np.ndarray, np.ndarray]:
    """Millimetres over the surface from a random place: along the axis, and around it."""
    along_mm, around_mm = rng.uniform(-1, 1, 2) * _RIDGE_REACH_MM
    return layers.x_mm - along_mm, layers.angle * layers.articular_mm[layers.inside_mm > 0].mean() - around_mm


def _child(rng: np.random.Generator, layers: Layers) -> tuple[np.ndarray, np.ndarray]:
    wave_mm = rng.uniform(*_CHILD_WAVE_MM)
    mean_mm = rng.uniform(_CHILD_THICKNESS_MM[0] + wave_mm, _CHILD_THICKNESS_MM[1] - wave_mm)
    thickness_mm = (mean_mm + wave_mm * _bumps(rng, layers, _CHILD_GRAIN_MM)) * _radial_per_normal(layers)
    share = _eased(layers.inside_mm / _CHILD_TAPER_MM)
    articular_mm = layers.articular_mm + share * _CHILD_OUTWARD_SHARE * (mean_mm - 1)
    nucleus_mm = np.maximum(articular_mm - thickness_mm, _LEAST_NUCLEUS_MM)
    return layers.bone_mm + share * (nucleus_mm - layers.bone_mm), articular_mm


def _ridged(rng: np.random.Generator, layers: Layers) -> tuple[np.ndarray, np.ndarray]:
    """Two ridges run side by side, since where they crossed their slopes would add up."""
    along_mm, around_mm = _from_a_place_in_front(rng, layers)
    direction = rng.uniform(0, np.pi)
    across_mm = along_mm * np.cos(direction) + around_mm * np.sin(direction)
    towards_middle = np.sign(across_mm[np.abs(layers.x_mm) + np.abs(layers.angle) < 1].mean())
    relief_mm = np.zeros_like(across_mm)
    for _ in range(rng.integers(1, 3)):
        height_mm = rng.choice([-1, 1]) * rng.uniform(*_RIDGE_HEIGHT_MM)
        relief_mm += height_mm * _eased(1 - np.abs(across_mm) / (rng.uniform(*_RIDGE_WIDTH_MM) / 2))
        across_mm = across_mm - towards_middle * _RIDGE_WIDTH_MM[1] * rng.uniform(1, 1.5)
    relief_mm *= _eased(layers.inside_mm / _TAPER_MM)
    return layers.bone_mm + relief_mm, layers.articular_mm + relief_mm


def _worn(rng: np.random.Generator, layers: Layers) -> tuple[np.ndarray, np.ndarray]:
    spared = np.ones_like(layers.x_mm)
    for _ in range(rng.integers(2, 4)):
        spared *= _eased(np.hypot(*_from_a_place_in_front(rng, layers)) / rng.uniform(*_WORN_RADIUS_MM))
    thickness_mm = layers.articular_mm - layers.bone_mm
    least_mm = np.minimum(rng.uniform(*_WORN_THICKNESS_MM) * _radial_per_normal(layers), thickness_mm)
    articular_mm = layers.bone_mm + least_mm + spared * (thickness_mm - least_mm)
    bumps_mm = rng.uniform(*_WORN_WAVE_MM) * _bumps(rng, layers, _WORN_GRAIN_MM)
    bone_mm = layers.bone_mm + bumps_mm * _eased(layers.inside_mm / _TAPER_MM)
    return np.minimum(bone_mm, articular_mm - least_mm), articular_mm


_KINDS: dict[str, Callable[[np.random.Generator, Layers], tuple[np.ndarray, np.ndarray]]] = {
    "child": _child,
    "ridged": _ridged,
    "worn": _worn,
}
