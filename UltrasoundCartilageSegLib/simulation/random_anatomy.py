"""Random 2D cross-sections of bone, with or without cartilage."""

import numpy as np

from .bmode import Interfaces
from .noise import log_uniform, smooth_curve

_SLICE_OFFSETS = np.array([-1.0, 0.0, 1.0])[:, None]


def random_interfaces(
    rng: np.random.Generator, across_mm: np.ndarray, depth_range_mm: tuple[float, float]
) -> Interfaces:
    """One or two bones, or none, whose highest point lies within `depth_range_mm`."""
    kind = rng.choice(["cartilage", "bare", "nothing"], p=[0.46, 0.42, 0.12])
    top, bone, cosine = np.full((3, len(across_mm)), np.inf)
    depth_mm = rng.uniform(*depth_range_mm)
    bodies = 0 if kind == "nothing" else 1 + (rng.random() < 0.22)
    for body in range(bodies):
        covered = kind == "cartilage" and (body == 0 or rng.random() < 0.7)
        outline = _outline(rng, across_mm, covered, rounded=body > 0)
        slope_cos = 1 / np.hypot(1, np.gradient(outline, across_mm))
        outline = np.where(slope_cos > 0.15, outline, np.inf)
        if not np.isfinite(outline).any():
            continue
        outline += depth_mm + body * rng.uniform(-2, 6) - outline.min()
        thickness = _thickness(rng, across_mm) / np.maximum(slope_cos, 0.6) if covered else 0.0
        if covered and rng.random() < 0.08:
            lost = thickness * _defect(rng, across_mm)
            outline, thickness = outline + lost, thickness - lost
        for _ in range(rng.choice(3, p=[0.85, 0.11, 0.04])):  # two breaks leave a fragment
            outline += _fracture(rng, across_mm)
        nearer = outline < top
        top, bone = np.where(nearer, outline, top), np.where(nearer, outline + thickness, bone)
        cosine = np.where(nearer, slope_cos, cosine)
    # Tilt out of the plane both dims an interface and smears it over the slice's thickness.
    step_mm = across_mm[1] - across_mm[0]
    tilt = rng.normal(0, 0.28) + 0.1 * smooth_curve(rng, len(across_mm), 12 / step_mm)
    shift = _SLICE_OFFSETS * rng.uniform(0.2, 0.55) * np.tan(np.clip(tilt, -0.9, 0.9))
    cosine = np.tile(np.where(np.isfinite(cosine), cosine, 0) * np.cos(tilt), (3, 1))
    return Interfaces(top + shift, bone + shift, cosine, cosine)


def _outline(rng: np.random.Generator, x: np.ndarray, covered: bool, rounded: bool) -> np.ndarray:
    """Depth of a bone's outer surface, up to a constant. It plunges where the bone ends."""
    step_mm, half = x[1] - x[0], x[-1]
    weights = [0.3, 0.37, 0.25, 0.08, 0] if covered else [0.06, 0.12, 0.27, 0.15, 0.4]
    shape = rng.choice(["groove", "ridges", "round", "flat", "crest"], p=weights)
    u = x - rng.uniform(-0.5, 0.5) * half
    if rounded:
        shape, u = "round", x - rng.choice([-1, 1]) * rng.uniform(0.5, 1.2) * half
    if shape == "groove":
        reach = rng.uniform(9, 28)
        wall = np.hypot(u, rng.uniform(1.5, 7))
        depth = -rng.uniform(0.2, 0.8) * reach / 1.57 * np.sin(np.minimum(wall / reach, 2) * 1.57)
    elif shape == "ridges":
        grain_mm = rng.uniform(6, 14)
        depth = smooth_curve(rng, len(x), grain_mm / step_mm) * grain_mm * rng.uniform(0.1, 0.3)
    elif shape == "round":
        radius = log_uniform(rng, 7 if covered else 3, 35)
        depth = -radius * rng.uniform(0.6, 1.3) * np.sqrt(np.maximum(1 - (u / radius) ** 2, 0))
        depth += 20 * np.maximum(np.abs(u) - radius, 0)
    elif shape == "crest":
        flank = np.where(u < 0, log_uniform(rng, 0.3, 3.5), log_uniform(rng, 0.3, 3.5))
        depth = flank * (np.hypot(u, tip := log_uniform(rng, 0.7, 5)) - tip)
        depth += 3 * np.maximum(np.abs(u) - rng.uniform(4, 14), 0) ** 2
    else:
        depth = np.zeros_like(x)
    depth = depth + rng.normal(0, 0.16) * x
    depth += smooth_curve(rng, len(x), rng.uniform(3, 9) / step_mm) * rng.uniform(0, 0.3)
    for side in (-1, 1):
        if shape in ("groove", "ridges", "flat") and rng.random() < 0.35:
            depth += np.maximum(side * u - rng.uniform(3, 20), 0) ** 2 * log_uniform(rng, 0.08, 1.5)
    return depth


def _thickness(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    step_mm = x[1] - x[0]
    variation = rng.uniform(0.03, 0.25) * smooth_curve(rng, len(x), rng.uniform(7, 16) / step_mm)
    thickness = np.clip(log_uniform(rng, 0.55, 3.6) * np.exp(variation), 0.35, 4.5)
    for side in (-1, 1):
        if rng.random() < 0.25:
            edge_mm = rng.uniform(-0.1, 0.9) * x[-1]
            thickness *= np.sqrt(np.clip((edge_mm - side * x) / rng.uniform(1, 7), 0, 1))
    return np.where(thickness > 0.25, thickness, 0)


def _defect(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """The share of the cartilage that a focal lesion has taken."""
    from_centre = np.abs(x - rng.uniform(-0.7, 0.7) * x[-1])
    return np.clip((rng.uniform(1, 5) - from_centre) / 0.8, 0, 1) * rng.choice([0.5, 1.0])


def _fracture(rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """Added depth: a step, a gap, or both."""
    beyond = (x - rng.uniform(-0.7, 0.7) * x[-1]) * rng.choice([-1, 1])
    gap_mm = rng.uniform(0.6, 5) if rng.random() < 0.55 else 0.0
    step = np.where(beyond > 0, rng.uniform(0, 4), 0.0)
    return np.where(np.abs(beyond) < gap_mm / 2, np.inf, step)


def break_across_slices(rng: np.random.Generator, interfaces: Interfaces, x: np.ndarray) -> None:
    """A fracture that crosses the beam at any angle, and so lies elsewhere in each of its slices."""
    slant_mm = _SLICE_OFFSETS * min(0.4 * np.tan(rng.uniform(0, 1.5)), 6) * rng.choice([-1, 1])
    beyond = (x + slant_mm - rng.uniform(-0.7, 0.7) * x[-1]) * rng.choice([-1, 1])
    gap_mm = log_uniform(rng, 0.7, 6) if rng.random() < 0.6 else 0.0
    step_mm = log_uniform(rng, 0.3, 4.5) if not gap_mm or rng.random() < 0.6 else 0.0
    added = np.where(np.abs(beyond) < gap_mm / 2, np.inf, np.where(beyond > 0, step_mm, 0.0))
    interfaces.articular_mm += added
    interfaces.bone_mm += added
