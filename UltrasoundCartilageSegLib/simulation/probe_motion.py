"""How a hand moves a probe over the front of the elbow."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from .noise import smooth_curve

TRACKER_NOISE_MM = 0.12


@dataclass(frozen=True)
class Pass:
    """One stroke along the arm. The probe rocks so as to follow the joint's curve."""

    offset_mm: float  # sideways, from the joint's middle
    start_deg: float  # about the joint's axis, from anterior towards distal
    end_deg: float
    lean_deg: float = 0.0  # within the image plane
    tilt_deg: float = 0.0  # about the joint's axis, beyond the rocking
    spin_deg: float = 0.0  # about the beam: 90 is a long view
    travel_mm: float = 0.0  # sideways during the stroke, centred on its offset


# Ways to scan a joint of a given width.
PROTOCOLS: dict[str, Callable[[float], list[Pass]]] = {
    "side-by-side": lambda width: [Pass(14 - width / 2, -58, 52, -6), Pass(width / 2 - 14, 52, -58, 6)],
    "tilted": lambda width: [
        Pass(0, -55, 50, -11, -11, travel_mm=14),
        Pass(0, 50, -55, 11, 11, travel_mm=-14),
        Pass(0, -55, 50, 11, -11, 15, travel_mm=14),
        Pass(0, 50, -55, -11, 11, -15, travel_mm=-14),
    ],
    "along": lambda width: [Pass(0, 0, 0, spin_deg=90, travel_mm=width)],
    "crossing": lambda width: [Pass(0, -58, 52), Pass(0, -5, -5, spin_deg=90, travel_mm=width - 4)],
}


def hand_path(rng: np.random.Generator, passes: list[Pass], frames: int, skin_radius_mm: float) -> np.ndarray:
    """The pose of the probe's face in each frame: x along the face, y along the beam."""
    progress = np.linspace(0, len(passes), frames, endpoint=False)
    current, within = progress.astype(int), progress % 1
    within = within - 0.07 * np.sin(2 * np.pi * within)  # a stroke starts and ends slowly

    def waver(amount: float) -> np.ndarray:
        drift, tremor = smooth_curve(rng, frames, 45), smooth_curve(rng, frames, 4)
        return amount * (drift + 0.06 * tremor)

    def glide(values: list[float]) -> np.ndarray:
        knots = [index + margin for index in range(len(passes)) for margin in (0.08, 0.92)]
        return np.interp(progress, knots, np.repeat(values, 2))

    start, end = np.array([(each.start_deg, each.end_deg) for each in passes])[current].T
    around = np.radians(start + (end - start) * within + waver(0.8))
    rock = 0.6 * around + np.radians(glide([each.tilt_deg for each in passes]) + waver(1.5))
    lean = np.radians(glide([each.lean_deg for each in passes]) + waver(1.5))
    spin = np.radians(glide([each.spin_deg for each in passes]) + waver(2))
    turns = Rotation.from_euler("XZY", np.column_stack([np.pi - rock, lean, spin]))
    sideways = (within - 0.5) * np.array([each.travel_mm for each in passes])[current]
    aim = np.column_stack(
        [
            glide([each.offset_mm for each in passes]) + sideways + waver(0.6),
            11 * np.cos(around),
            -11 * np.sin(around),
        ]
    )
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = turns.as_matrix()
    poses[:, :3, 3] = aim - poses[:, :3, 1] * (skin_radius_mm - 11 + waver(0.4))[:, None]
    return poses


def random_view(rng: np.random.Generator, depth_mm: float) -> np.ndarray:
    """The probe's face anywhere over the joint, `depth_mm` from it, mostly in a transverse or long view."""
    around = np.radians(rng.uniform(-65, 60))
    spin = np.radians(rng.choice([0, 0, 90, rng.uniform(0, 180)]) + rng.normal(0, 5))
    rock, lean = 0.6 * around + rng.normal(0, 0.15), rng.normal(0, 0.15)
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("XZY", [np.pi - rock, lean, spin]).as_matrix()
    aim = np.array([rng.uniform(-16, 16), 11 * np.cos(around), -11 * np.sin(around)])
    pose[:3, 3] = aim - depth_mm * pose[:3, 1]
    return pose


def delayed(poses: np.ndarray, frames: float) -> np.ndarray:
    index = np.arange(len(poses))
    return CubicSpline(index, poses)(np.clip(index - frames, 0, index[-1])) if frames else poses


def with_tracker_noise(rng: np.random.Generator, poses: np.ndarray) -> np.ndarray:
    """Each pose shifted at random, by the tracker's RMS error."""
    noisy = poses.copy()
    noisy[:, :3, 3] += rng.normal(0, TRACKER_NOISE_MM / np.sqrt(3), (len(poses), 3))
    return noisy
