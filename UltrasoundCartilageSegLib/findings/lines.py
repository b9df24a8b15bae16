"""Breaks and suspect places, from the sightings that neighbouring frames agree on."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.transforms import unit
from .chains import chains, longest_axis, spaced
from .courses import Courses
from .limits import Limits
from .sightings import Kind, Sightings
from .verdict import Doubt, FractureLine, Suspect

_STATION_MM = 1.0  # between the points at which a line is measured
_LEAST_REACH_MM = 2.0  # sightings this near a station count there; more would blur a changing step
_REACH_IN_SPACINGS = 1.3  # of the frames, where that is more, so that the frames on both sides count
_LEAST_FRAMES = 3  # that must agree at a station
_LEAST_AGREEING_SHARE = 0.5  # of the frames that pass a place in one direction
_SAME_WAY_COS = np.cos(np.radians(30))  # frames that differ by more may run alongside a break, and miss it
_LEAST_STATIONS = 3  # of a line that must each measure a break
_SHORTEST_END_MM = 8.0  # of an open end; a shorter one is usually a few dim frames
_BEAM_MM = 0.2  # added to an open gap, which the beam's width narrows
_SLANT_MM = 0.8  # the most that is taken off it, since edges that cross the slice at a slant fade early
_CLOSED_MM = 0.5  # edges nearer than this in the image count as touching
_MOST_HIDDEN_MM = 0.8  # if the higher side shadows more of the lower, a gap there is not measured


class _Station(NamedTuple):
    """NaN marks what is not known."""

    step_mm: float
    gap_mm: float
    step_at_least_mm: float
    gap_at_least_mm: float
    gap_doubt_mm: float  # what the view adds to the gap's uncertainty


def trace_breaks(
    sightings: Sightings, courses: Courses, frame_gap_mm: float, limits: Limits
) -> tuple[list[FractureLine], list[Suspect]]:
    """Join sightings into lines, and measure those that frames cross.

    Args:
        sightings: On the scanned bone.
        courses: Where the same frames run on, which speaks against a sighting nearby.
        frame_gap_mm: How far apart the frames usually lie.
        limits: The sizes that count.
    """
    reach_mm = max(_LEAST_REACH_MM, _REACH_IN_SPACINGS * frame_gap_mm)
    is_end = sightings.kinds == Kind.OPEN_END
    lines, suspects = [], []
    breaks, ends = sightings.at(sightings.kinds <= Kind.LESION), sightings.at(is_end)
    places = _agreed_places(breaks, breaks, courses, reach_mm)
    for chain in chains(places, 1.5 * reach_mm, limits.shortest_break_mm):
        if line := _measured(places[chain], breaks, reach_mm, limits):
            lines.append(line)
        elif _is_notable(places[chain], breaks, reach_mm):
            suspects.append(Suspect(places[chain], Doubt.OUT_OF_LINE))
    places = _agreed_places(ends, sightings, courses, reach_mm)
    suspects += [
        Suspect(places[each], Doubt.ENDS) for each in chains(places, 1.5 * reach_mm, _SHORTEST_END_MM)
    ]
    return lines, suspects


def _agreed_places(own: Sightings, every: Sightings, courses: Courses, reach_mm: float) -> np.ndarray:
    """Points along the sightings that most frames through the same place repeat."""
    middles, places = own.middles, []
    by_middle, by_edge = cKDTree(middles), cKDTree(every.edges.reshape(-1, 3))
    for index in spaced(middles, _STATION_MM):
        edges, is_alike = (
            own.edges[index],
            np.abs(courses.ways @ courses.ways[own.frames[index]]) > _SAME_WAY_COS,
        )
        agreeing = np.unique(own.frames[by_middle.query_ball_point(middles[index], reach_mm)])
        if len(agreeing) < _LEAST_FRAMES:
            continue
        interrupted = every.frames[
            np.concatenate(by_edge.query_ball_point(edges, 2 * reach_mm)).astype(int) // 2
        ]
        denying = np.setdiff1d(courses.frames_near(edges, reach_mm / 2 + 0.3), interrupted)
        denying = denying[~courses.is_faint[denying]]
        support, against = is_alike[agreeing].sum(), is_alike[denying].sum()
        if support >= _LEAST_AGREEING_SHARE * (support + against):
            places.append(middles[by_middle.query_ball_point(middles[index], _STATION_MM)].mean(0))
    return np.reshape(places, (-1, 3))


def _is_notable(places: np.ndarray, sightings: Sightings, reach_mm: float) -> bool:
    return True


def _measured(
    places: np.ndarray, sightings: Sightings, reach_mm: float, limits: Limits
) -> FractureLine | None:
    tree = cKDTree(sightings.middles)
    near = [sightings.at(each) for each in tree.query_ball_point(places, reach_mm)]
    alongs = [longest_axis(tree.data[each]) for each in tree.query_ball_point(places, 1.5 * reach_mm)]
    figures = np.array([_station(own, along, limits) for own, along in zip(near, alongs, strict=True)])
    # Each figure is the median of the stations around, so that the largest is not just the noisiest.
    is_near = np.linalg.norm(places[:, None] - places, axis=-1) < 1.5 * reach_mm
    around = np.ma.masked_invalid(np.where(is_near[..., None], figures, np.nan))
    is_known = np.isfinite(figures) & (around.count(1) >= min(_LEAST_STATIONS, 2))
    step, gap, least_step, least_gap, doubt = np.where(
        is_known, np.ma.median(around, 1).filled(np.nan), np.nan
    ).T
    step_sd, gap_sd = around[..., :2].std(1).filled(np.nan).T
    is_broken = (np.fmax(step, least_step) >= limits.least_step_mm) | (
        np.fmax(gap, least_gap) >= limits.least_gap_mm
    )
    if is_broken.sum() < _LEAST_STATIONS:
        return None
    step_error = np.hypot(0.2 + 0.03 * step + 0.05 * np.nan_to_num(gap), step_sd)
    gap_error = np.sqrt((0.35 + 0.03 * gap + 0.03 * np.nan_to_num(step)) ** 2 + gap_sd**2 + doubt**2)
    is_lesion = np.concatenate([each.kinds for each in near]) == Kind.LESION
    return FractureLine(
        places, step, gap, step_error, gap_error, least_step, least_gap, bool(is_lesion.mean() > 0.7)
    )


def _station(near: Sightings, along: np.ndarray, limits: Limits) -> _Station:
    """Each frame measures the break by itself, so the tracker's error hardly matters."""
    normals = np.cross(near.tangents, along)
    sines = np.linalg.norm(normals, axis=1)
    is_crossing = sines > np.sin(np.radians(limits.least_turn_deg / 2))
    normals = unit(normals) * np.sign(-(normals * near.beams).sum(1, keepdims=True))
    across = unit(near.tangents - np.outer(near.tangents @ along, along))
    rises_mm, gaps_mm = (near.between * normals).sum(1), (near.between * across).sum(1)
    is_closed = near.holes_mm < _CLOSED_MM
    # Where the edges meet in the image, any gap lies somewhere within the higher side's shadow.
    shaded_mm = rises_mm * (near.beams * across).sum(1) / (near.beams * normals).sum(1)
    hidden_mm = np.where(is_closed, np.clip(shaded_mm, 0, gaps_mm.clip(0)), 0)
    slant_mm = np.where(is_closed, 0, _SLANT_MM * (1 - sines**2))
    gaps_mm = (gaps_mm - hidden_mm / 2 + np.where(is_closed, 0, _BEAM_MM - slant_mm)).clip(0)

    def median(values: np.ndarray, is_usable: np.ndarray) -> float:
        usable = values[is_usable & is_crossing]
        return float(np.median(usable)) if len(usable) >= 2 else np.nan

    step_mm = median(np.abs(rises_mm), is_crossing)
    has_gap = np.isfinite(near.holes_mm) & (hidden_mm < _MOST_HIDDEN_MM)
    if has_gap.mean() < 0.5:
        has_gap[:] = False
    least_step_mm = median(np.abs(rises_mm), ~is_crossing) if np.isnan(step_mm) else np.nan
    return _Station(
        step_mm, median(gaps_mm, has_gap), least_step_mm, np.nan, median(hidden_mm / 2 + slant_mm, has_gap)
    )
