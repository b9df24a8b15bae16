"""A break's step and gap at one place, from the frames that cross it there."""

from typing import NamedTuple

import numpy as np

from ..core.transforms import unit
from .limits import Limits
from .sightings import Kind, Sightings

_LEAST_FRAMES = 2  # that must measure a size
_SINE_SLACK = 0.2  # frames that cross the break this much less squarely than the best are left out
_CLOSED_MM = 0.4  # edges nearer than this in the image count as touching
_FADING_MM = 0.15  # by which a gap looks too wide, as the echo fades before the edge
_SLANT_MM = 0.6  # and by more when the edges cross the beam's thickness at a slant
_LEAST_STEP_ERROR_MM = 0.2  # about the depth of an echo
_LEAST_GAP_ERROR_MM = 0.4  # about the width of a beam
_ERROR_SHARE = 0.04  # of either size; an error of 2° in the surface's direction gives nearly this
_DOUBT_RATIO = 1.5  # times a sighting's own doubt, which is about one standard deviation


class Size(NamedTuple):
    """Millimetres. Both are NaN where nothing is known."""

    value: float
    error: float  # half the width of its range; infinite if the value is only a lower bound


_UNKNOWN = Size(np.nan, np.nan)


def measure(near: Sightings, along: np.ndarray, limits: Limits) -> tuple[Size, Size]:
    """The step and the gap. Each frame measures them by itself, so the tracker's error hardly matters.

    Args:
        near: The sightings of one place.
        along: The direction of the break there.
        limits: They say how squarely a frame must meet the surface and cross the break.
    """
    normals = np.cross(near.tangents, along)
    sines = np.linalg.norm(normals, axis=1)
    normals = unit(normals) * np.sign(-(normals * near.beams).sum(1, keepdims=True))
    is_usable = near.is_plain & (-(normals * near.beams).sum(1) > np.cos(np.radians(limits.steepest_deg)))
    best_sine = sines[is_usable].max(initial=0)
    is_square = sines > max(best_sine - _SINE_SLACK, np.sin(np.radians(limits.least_turn_deg / 2)))
    is_usable &= is_square
    if is_usable.sum() < max(_LEAST_FRAMES, is_square.sum() / 3):
        return _UNKNOWN, _UNKNOWN
    near, normals, sines = near.at(is_usable), normals[is_usable], sines[is_usable]
    across = unit(near.tangents - np.outer(near.tangents @ along, along))
    rises_mm, gaps_mm = (near.between * normals).sum(1), (near.between * across).sum(1)
    turns = np.hypot(_ERROR_SHARE, near.turns)
    step_errors_mm = np.linalg.norm([_DOUBT_RATIO * near.doubts_mm, turns * near.chords_mm], axis=0)
    step = _agreed(np.abs(rises_mm), step_errors_mm, _LEAST_STEP_ERROR_MM)
    # The beam's thickness smears the top of a flap, which lowers it.
    if np.mean((near.kinds == Kind.LESION) & (near.thickness_mm.min(1) > _CLOSED_MM)) > 0.5:
        step = Size(step.value - step.error, np.inf)
    has_gap = np.isfinite(near.holes_mm)
    if has_gap.sum() < max(_LEAST_FRAMES, len(near) / 2):
        return step, _UNKNOWN

    # Where the edges meet in the image, any gap lies somewhere within the higher side's shadow.
    is_closed = near.holes_mm < _CLOSED_MM
    shaded_mm = rises_mm * (near.beams * across).sum(1) / (near.beams * normals).sum(1)
    hidden_mm = np.where(is_closed, np.clip(shaded_mm, 0, gaps_mm.clip(0)), 0)
    slant_mm = np.where(is_closed, 0, _SLANT_MM * (1 - sines**2))
    hidden_mm = np.maximum(hidden_mm, near.dim_mm * sines)
    gaps_mm = (gaps_mm - hidden_mm / 2 - slant_mm - _FADING_MM * ~is_closed).clip(0)
    parts_mm = [hidden_mm / 2, slant_mm, turns * np.abs(rises_mm), _DOUBT_RATIO * near.doubts_mm]
    gap_errors_mm = np.linalg.norm(parts_mm, axis=0)
    return step, _agreed(gaps_mm[has_gap], gap_errors_mm[has_gap], _LEAST_GAP_ERROR_MM)


def _agreed(values_mm: np.ndarray, errors_mm: np.ndarray, least_error_mm: float) -> Size:
    """Neighbouring frames share their errors, so their number does not narrow the range."""
    low, middle, high = np.quantile(values_mm, (0.2, 0.5, 0.8)).tolist()
    parts_mm = [least_error_mm, _ERROR_SHARE * middle, np.median(errors_mm), (high - low) / 2]
    return Size(middle, float(np.linalg.norm(parts_mm)))
