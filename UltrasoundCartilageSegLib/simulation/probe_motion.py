"""How a hand moves a probe over the front of the elbow."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from .humerus import JOINT_RADIUS_MM
from .noise import smooth_curve
from .probe import FIELD_MM

TRACKER_NOISE_MM = 0.12  # RMS of each pose's position; docs/accuracy.md's figures assume it
_ROCKING_SHARE = 0.6  # of the joint's curve that the probe follows; 1 would keep the beam square on
_EASING = 0.07  # slows a stroke's start and end; above 1/2π it would reverse
_STEADY_PART = (0.08, 0.92)  # of a stroke; outside it the hand moves over to the next one's grip
_DRIFT_FRAMES = 45  # the hand wanders over about 1.5 s
_TREMOR_FRAMES = 4  # and trembles far faster
_TREMOR_SHARE = 0.06  # by this share of its drift
_PACE_FRAMES = 20  # a pause or a hurried stretch lasts about two thirds of a second
_LEAST_SPEED = 0.02  # of the mean: even a pausing hand creeps on
_PRESSURE_FRAMES = 60  # the hand's pressure changes over about 2 s


@dataclass(frozen=True)
class Pass:
    """One stroke along the arm. The probe rocks so as to follow the joint's curve."""

    offset_mm: float  # sideways, from the joint's middle
    start_deg: float  # about the joint's axis, from anterior towards distal
    end_deg: float
    lean_deg: float = 0.0  # within the image plane
    tilt_deg: float = 0.0  # about the joint's axis, beyond the rocking
    rotation_deg: float = 0.0  # rotation about the beam: 90 is a long view
    travel_mm: float = 0.0  # sideways during the stroke, centred on its offset
    window_deg: float = 0.0  # about the joint's axis: where the beam is square on, and rocks about
    lead_in_mm: float = 0.0  # further up the arm that the stroke starts, so as to take in the shaft


def _side_by_side(width_mm: float) -> list[Pass]:
    """Down one side of the joint and up the other."""
    offset_mm = width_mm / 2 - 14  # the image then reaches a little past the cartilage's edge
    return [Pass(-offset_mm, -58, 52, lean_deg=-6), Pass(offset_mm, 52, -58, lean_deg=6)]


def _tilted(_width_mm: float) -> list[Pass]:
    """Four overlapping strokes from different angles, which show up calibration error and lag."""
    return [
        Pass(0, -55, 50, lean_deg=-11, tilt_deg=-11, travel_mm=14),
        Pass(0, 50, -55, lean_deg=11, tilt_deg=11, travel_mm=-14),
        Pass(0, -55, 50, lean_deg=11, tilt_deg=-11, rotation_deg=15, travel_mm=14),
        Pass(0, 50, -55, lean_deg=-11, tilt_deg=11, rotation_deg=-15, travel_mm=-14),
    ]


def _along(width_mm: float) -> list[Pass]:
    """A long view, moved from one side of the joint to the other."""
    return [Pass(0, 0, 0, rotation_deg=90, travel_mm=width_mm)]


def _crossing(width_mm: float) -> list[Pass]:
    """A transverse stroke and a long one, so that some frames cross a break in any direction."""
    return [Pass(0, -58, 52), Pass(0, -5, -5, rotation_deg=90, travel_mm=width_mm - 4)]


def _matched(width_mm: float) -> list[Pass]:
    """A transverse stroke and a long one over the same patch, so that nearly all of it is crossed twice."""
    return [Pass(0, -46, 44), Pass(0, -3, -3, rotation_deg=90, travel_mm=min(width_mm, FIELD_MM) + 2)]


def _turned(passes: list[Pass], window_deg: float) -> list[Pass]:
    """The same strokes, further round the joint."""
    return [
        replace(
            each,
            start_deg=each.start_deg + window_deg,
            end_deg=each.end_deg + window_deg,
            window_deg=each.window_deg + window_deg,
        )
        for each in passes
    ]


# Ways to scan a joint of a given width.
PROTOCOLS: dict[str, Callable[[float], list[Pass]]] = {
    "side-by-side": _side_by_side,
    "tilted": _tilted,
    "along": _along,
    "crossing": _crossing,
    "matched": _matched,
    # Windows that flexing the elbow opens. Each shares about a third of its arc with the one before it.
    "distal": lambda width_mm: _turned(_side_by_side(width_mm), 75),
    "posterior": lambda width_mm: _turned(_side_by_side(width_mm), 150),
}


def hand_speeds(rng: np.random.Generator, frames: int, spread: float) -> np.ndarray:
    """The hand's speed in each frame, around 1.

    Args:
        rng: The source of its pauses and hurried stretches.
        frames: The sweep's length.
        spread: The speed's standard deviation, before it is kept from going backwards.
    """
    return np.maximum(1 + spread * smooth_curve(rng, frames, _PACE_FRAMES).astype(float), _LEAST_SPEED)


def hand_pressure(rng: np.random.Generator, frames: int) -> np.ndarray:
    """How much harder the hand presses than in the first frame. Its lightest and firmest are 1 apart.

    Args:
        rng: The source of its slow changes.
        frames: The sweep's length.
    """
    pressure = smooth_curve(rng, max(frames, _PRESSURE_FRAMES), _PRESSURE_FRAMES).astype(float)
    return (pressure[:frames] - pressure[0]) / np.ptp(pressure)


def hand_path(
    rng: np.random.Generator,
    passes: list[Pass],
    speeds: np.ndarray,
    skin_radius_mm: float,
    joint_radius_mm: float,
) -> np.ndarray:
    """Move the probe through its strokes, with a hand's drift and tremor.

    Args:
        rng: The source of that unsteadiness.
        passes: The strokes, which at an even speed share the frames equally.
        speeds: (frames,) the hand's relative speed in each.
        skin_radius_mm: The skin's distance from the joint's axis.
        joint_radius_mm: That of the surface which the probe aims at.

    Returns:
        (frames, 4, 4) transforms from the probe's face to the humerus. The face's x runs along it, and
        its y along the beam.
    """
    frames = len(speeds)
    progress = (np.cumsum(speeds) - speeds) * (len(passes) / speeds.sum())
    current = progress.astype(int)
    within = progress % 1
    within = within - _EASING * np.sin(2 * np.pi * within)

    def waver(amount: float) -> np.ndarray:
        """Unsteadiness of about this size, in the unit of whatever it is added to."""
        drift = smooth_curve(rng, frames, _DRIFT_FRAMES)
        tremor = smooth_curve(rng, frames, _TREMOR_FRAMES)
        return amount * (drift + _TREMOR_SHARE * tremor)

    def glide(values: list[float]) -> np.ndarray:
        """Each stroke's value, changing smoothly to the next one's."""
        knots = [index + share for index in range(len(passes)) for share in _STEADY_PART]
        return np.interp(progress, knots, np.repeat(values, 2))

    start_deg, end_deg = np.array([(each.start_deg, each.end_deg) for each in passes])[current].T
    around = np.radians(start_deg + (end_deg - start_deg) * within + waver(0.8))
    window = np.radians([each.window_deg for each in passes])[current]
    rock = window + _ROCKING_SHARE * (around - window)
    rock += np.radians(glide([each.tilt_deg for each in passes]) + waver(1.5))
    lean = np.radians(glide([each.lean_deg for each in passes]) + waver(1.5))
    about_beam = np.radians(glide([each.rotation_deg for each in passes]) + waver(2))
    travel_mm = (within - 0.5) * np.array([each.travel_mm for each in passes])[current]
    sideways_mm = glide([each.offset_mm for each in passes]) + travel_mm + waver(0.6)
    depth_mm = skin_radius_mm - joint_radius_mm + waver(0.4)

    aim = np.column_stack([sideways_mm, joint_radius_mm * np.cos(around), -joint_radius_mm * np.sin(around)])
    aim[:, 2] += (1 - within) * np.array([each.lead_in_mm for each in passes])[current]
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler(
        "XZY", np.column_stack([np.pi - rock, lean, about_beam])
    ).as_matrix()
    beams = poses[:, :3, 1]
    poses[:, :3, 3] = aim - beams * depth_mm[:, None]
    return poses


def random_view(rng: np.random.Generator, depth_mm: float) -> np.ndarray:
    """Place the probe anywhere over the joint, mostly in a transverse or long view.

    Args:
        rng: The source of randomness.
        depth_mm: From the probe's face to the point of the joint that it aims at.

    Returns:
        The (4, 4) transform from the probe's face to the humerus.
    """
    around = np.radians(rng.uniform(-65, 60))
    view_deg = rng.choice([0, 0, 90, rng.uniform(0, 180)])
    about_beam = np.radians(view_deg + rng.normal(0, 5))
    rock = _ROCKING_SHARE * around + rng.normal(0, 0.15)  # radians
    lean = rng.normal(0, 0.15)  # radians
    sideways_mm = rng.uniform(-16, 16)
    aim = np.array([sideways_mm, JOINT_RADIUS_MM * np.cos(around), -JOINT_RADIUS_MM * np.sin(around)])
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("XZY", [np.pi - rock, lean, about_beam]).as_matrix()
    beam = pose[:3, 1]
    pose[:3, 3] = aim - depth_mm * beam
    return pose


def delayed(poses: np.ndarray, frames: float) -> np.ndarray:
    """The poses that a lagging tracker reports.

    Args:
        poses: (frames, 4, 4) true poses.
        frames: The lag, in frame periods. It may be fractional or negative.
    """
    if not frames:
        return poses
    index = np.arange(len(poses))
    return CubicSpline(index, poses)(np.clip(index - frames, 0, index[-1]))


def with_tracker_noise(rng: np.random.Generator, poses: np.ndarray) -> np.ndarray:
    """Shift each pose at random, by the tracker's RMS error.

    Args:
        rng: The source of the noise.
        poses: (frames, 4, 4) poses, in millimetres.
    """
    noisy = poses.copy()
    noisy[:, :3, 3] += rng.normal(0, TRACKER_NOISE_MM / np.sqrt(3), (len(poses), 3))
    return noisy
