"""A break's step and gap along its line, from the frames that cross it."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.transforms import longest_axis, unit
from .limits import Limits
from .sightings import Kind, Sightings

_LEAST_FRAMES = 2  # that must measure a size
_SINE_SLACK = 0.2  # frames that cross the break this much less squarely than the best are left out
_ECHO_DEPTH_MM = 0.2  # by which a bare floor looks too deep, since its echo is traced at its peak
_FADING_MM = 0.15  # by which a gap looks too wide, as the echo fades before the edge
_SLANT_MM = 0.6  # and by more when the edges cross the beam's thickness at a slant
_LEAST_STEP_ERROR_MM = 0.27  # about the depth of an echo
_LEAST_GAP_ERROR_MM = 0.48  # about the width of a beam
_ERROR_SHARE = 0.04  # of either size; an error of 2° in the surface's direction gives nearly this
_DOUBT_RATIO = 1.5  # times a sighting's own doubt, which is about one standard deviation
_BOUND_ERRORS = 1.5  # taken off for a lower bound; where the range is wide, its tails are long too
_COURSE_IN_REACHES = 1.5  # sightings this near a station give the line's direction there
_STEADYING_STATIONS = 3  # the nearest, whose middle size a station gets, so that the largest is no stray one
_BED_SHARE = 0.25  # of a line's sightings; one with more on bare bone is the rim of a hole, and has no gap
_TREND_MM = 5.0  # of a line, over which the size's trend at its end is taken
_END_OFFSET_MM = 1.2  # a station whose neighbours there lie this much to one side is at an end


class Sizes(NamedTuple):
    """A step or a gap at each station of a line. Both arrays are NaN where nothing is known."""

    values_mm: np.ndarray
    errors_mm: np.ndarray  # half the width of the range; infinite if the value is only a lower bound

    def stated(self, widest_mm: float, widest_share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sizes and the errors where these are small enough, and a lower bound everywhere else.

        Args:
            widest_mm: The largest error with which a size is given.
            widest_share: Or this share of the size, where that is more.
        """
        values_mm, errors_mm = self
        is_known = errors_mm <= np.maximum(widest_mm, widest_share * values_mm)
        bounds_mm = (values_mm - _BOUND_ERRORS * np.nan_to_num(errors_mm, posinf=0)).clip(0)
        sizes_mm, errors_mm = np.where(is_known, self, np.nan)
        return sizes_mm, errors_mm, np.where(is_known, np.nan, bounds_mm)


class _Size(NamedTuple):
    """As in `Sizes`, at one station."""

    value: float
    error: float


_UNKNOWN = _Size(np.nan, np.nan)


def sizes_along(places: np.ndarray, own: Sightings, reach_mm: float, limits: Limits) -> tuple[Sizes, Sizes]:
    """The step and the gap. Each frame measures them by itself, so the tracker's error hardly matters.

    Args:
        places: (stations, 3) along a break.
        own: Its sightings.
        reach_mm: Those this near a station count there.
        limits: They say how squarely a frame must meet the surface and cross the break.
    """
    tree = cKDTree(own.middles)
    nears, courses = (tree.query_ball_point(places, each * reach_mm) for each in (1, _COURSE_IN_REACHES))
    sizes = np.array(
        [
            _measure(own.at(near), longest_axis(tree.data[course]), limits)
            for near, course in zip(nears, courses, strict=True)
        ]
    )
    if np.isnan(own.holes_mm).mean() > _BED_SHARE:
        sizes[:, 1] = np.nan
    return _steadied(places, sizes[:, 0]), _steadied(places, sizes[:, 1])


def _steadied(places: np.ndarray, sizes: np.ndarray) -> Sizes:
    """A break runs on past its last station, so a size that still grows there gets a wider range."""
    known, steadied = np.flatnonzero(np.isfinite(sizes[:, 0])), np.full_like(sizes, np.nan)
    if len(known) < _STEADYING_STATIONS:
        return Sizes(*steadied.T)
    places = places[known]
    values_mm, errors_mm = np.median(sizes[known[cKDTree(places).query(places, _STEADYING_STATIONS)[1]]], 1).T
    is_around = np.linalg.norm(places[:, None] - places, axis=2) < _TREND_MM
    weights = is_around / is_around.sum(1, keepdims=True)
    is_end = np.linalg.norm(weights @ places - places, axis=1) > _END_OFFSET_MM
    growth_mm = is_end * (values_mm - weights @ values_mm).clip(0)
    steadied[known] = np.column_stack([values_mm + growth_mm / 2, np.hypot(errors_mm, 2 * growth_mm)])
    return Sizes(*steadied.T)


def _measure(near: Sightings, along: np.ndarray, limits: Limits) -> tuple[_Size, _Size]:
    """At one station, where the break runs in a given direction."""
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
    is_pit = (near.thickness_mm > 0).sum(1) == 1
    step = _agreed((np.abs(rises_mm) - _ECHO_DEPTH_MM * is_pit).clip(0), step_errors_mm, _LEAST_STEP_ERROR_MM)
    # The beam's thickness smears the top of a flap, which lowers it.
    if np.mean((near.kinds == Kind.LESION) & (near.thickness_mm.min(1) > 0)) > 0.5:
        step = _Size(step.value - step.error, np.inf)
    has_gap = np.isfinite(near.holes_mm)
    if has_gap.sum() < max(_LEAST_FRAMES, len(near) / 2):
        return step, _UNKNOWN

    # Where the edges meet in the image, any gap lies somewhere within the higher side's shadow.
    is_closed = near.is_closed
    shaded_mm = rises_mm * (near.beams * across).sum(1) / (near.beams * normals).sum(1)
    hidden_mm = np.where(is_closed, np.clip(shaded_mm, 0, gaps_mm.clip(0)), 0)
    slant_mm = np.where(is_closed, 0, _SLANT_MM * (1 - sines**2))
    hidden_mm = np.maximum(hidden_mm, near.dim_mm * sines)
    gaps_mm = (gaps_mm - hidden_mm / 2 - slant_mm - _FADING_MM * ~is_closed).clip(0)
    parts_mm = [hidden_mm / 2, slant_mm, turns * np.abs(rises_mm), _DOUBT_RATIO * near.doubts_mm]
    gap_errors_mm = np.linalg.norm(parts_mm, axis=0)
    return step, _agreed(gaps_mm[has_gap], gap_errors_mm[has_gap], _LEAST_GAP_ERROR_MM)


def _agreed(values_mm: np.ndarray, errors_mm: np.ndarray, least_error_mm: float) -> _Size:
    """Neighbouring frames share their errors, so their number does not narrow the range."""
    low, middle, high = np.quantile(values_mm, (0.2, 0.5, 0.8)).tolist()
    parts_mm = [least_error_mm, _ERROR_SHARE * middle, np.median(errors_mm), (high - low) / 2]
    return _Size(middle, float(np.linalg.norm(parts_mm)))
