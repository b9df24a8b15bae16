"""Breaks and suspect places, from the sightings that neighbouring frames agree on."""

import numpy as np
from scipy.spatial import cKDTree

from .chains import chains, longest_axis, spaced
from .courses import Courses
from .limits import Limits
from .sightings import Kind, Sightings
from .sizes import measure
from .verdict import Doubt, FractureLine, Suspect

DBG=[]
_LEN=4.0
_SUS=0.7
_STATION_MM = 1.0  # between the points at which a line is measured
_LEAST_REACH_MM = 2.0  # sightings this near a station count there; more would blur a changing step
_REACH_IN_SPACINGS = 1.3  # of the frames, where that is more, so that the frames on both sides count
_LINK_IN_REACHES = 1.5  # stations this near each other lie on one line
_DENYING_IN_REACHES = 0.65  # frames this near an edge pass through it, and not beside a short break
_LEAST_FRAMES = 3  # that must agree at a station
_LEAST_AGREEING_SHARE = 0.5  # of the frames that pass a place in one direction
_SAME_WAY_COS = np.cos(np.radians(30))  # frames that differ by more may run alongside a break, and miss it
_LEAST_STATIONS = 3  # of a line that must each measure a break
_LEAST_SUSPECT_FRAMES = 6  # that plainly show a place too short to measure; fewer may share a streak of speckle
_SHORTEST_END_MM = 8.0  # of an open end; a shorter one is usually a few dim frames
_LESION_SHARE = 0.7  # of a line's sightings; the bed of a missing fragment can look level in the rest
_BED_SHARE = 0.25  # of them; a line with more on bare bone is the rim of a hole, and has no gap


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
    least_frames = np.clip(_LEN / max(frame_gap_mm, 1e-3), 4, 12)
    breaks = sightings.at(np.isin(sightings.kinds, (Kind.FRACTURE, Kind.LESION)))
    places, lines, suspects = _agreed_places(breaks, sightings, courses, reach_mm), [], []
    for chain in chains(places, _LINK_IN_REACHES * reach_mm, 0):
        near = sightings.at(cKDTree(places[chain]).query(sightings.middles)[0] < reach_mm)
        own = near.at(near.kinds <= Kind.LESION)
        explaining = len(np.setdiff1d(near.frames[near.kinds >= Kind.JOINT_LINE], own.frames))
        is_certain = len(set(own.frames[own.is_plain])) >= max(least_frames, explaining)
        if is_certain and (line := _measured(places[chain], own, reach_mm, limits)):
            lines.append(line)
        elif _is_notable(own, explaining, least_frames, limits):
            suspects.append(Suspect(places[chain], Doubt.OUT_OF_LINE))
    places = _agreed_places(sightings.at(sightings.kinds == Kind.OPEN_END), sightings, courses, reach_mm)
    ends = chains(places, _LINK_IN_REACHES * reach_mm, _SHORTEST_END_MM)
    return lines, suspects + [Suspect(places[each], Doubt.ENDS) for each in ends]


def _agreed_places(own: Sightings, every: Sightings, courses: Courses, reach_mm: float) -> np.ndarray:
    """Points along the sightings that most clear frames through the same place repeat."""
    middles, places = own.middles, []
    by_middle, by_edge = cKDTree(middles), cKDTree(every.edges.reshape(-1, 3))
    for index in spaced(middles, _STATION_MM):
        agreeing = np.unique(own.frames[by_middle.query_ball_point(middles[index], reach_mm)])
        if len(agreeing) < _LEAST_FRAMES:
            continue
        edges = own.edges[index]
        nearby = np.concatenate(by_edge.query_ball_point(edges, 2 * reach_mm)).astype(int) // 2
        interrupted = every.frames[nearby[every.kinds[nearby] < Kind.JOINT_LINE]]
        denying = np.setdiff1d(courses.frames_near(edges, _DENYING_IN_REACHES * reach_mm), interrupted)
        is_alike = np.abs(courses.ways @ courses.ways[own.frames[index]]) > _SAME_WAY_COS
        support, against = is_alike[agreeing].sum(), (is_alike & ~courses.is_faint)[denying].sum()
        if support >= _LEAST_AGREEING_SHARE * (support + against):
            places.append(middles[by_middle.query_ball_point(middles[index], _STATION_MM)].mean(0))
    return np.reshape(places, (-1, 3))


def _is_notable(own: Sightings, explaining, least_frames, limits: Limits) -> bool:
    """Whether a place that could not be measured may hold what a clear scan excludes."""
    sizes_mm = np.where(own.kinds == Kind.LESION, np.ptp(own.thickness_mm, axis=1), np.linalg.norm(own.between, axis=1))
    is_large = (sizes_mm > 0.9 * limits.excluded_step_mm) & (own.doubts_mm < 0.5)
    global DBG; DBG.append((len(set(own.frames[is_large])), len(set(own.frames[is_large&own.is_plain])), int(explaining), round(float((own.kinds==1).mean()),1), round(float(np.ptp(own.middles@longest_axis(own.middles))),1)))
    return len(set(own.frames[is_large])) >= max(least_frames * _SUS, explaining)


def _steadied(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each station gets the middle one of the three nearest sizes, so that the largest is no stray one."""
    known = np.flatnonzero(np.isfinite(sizes[:, 0]))
    steadied = np.full_like(sizes, np.nan)
    if len(known) >= _LEAST_STATIONS:
        nearest = known[cKDTree(places[known]).query(places[known], _LEAST_STATIONS)[1]]
        steadied[known] = np.median(sizes[nearest], 1)
    return steadied


def _measured(places: np.ndarray, own: Sightings, reach_mm: float, limits: Limits) -> FractureLine | None:
    """The line through some stations, if enough of them measure a break."""
    tree = cKDTree(own.middles)
    nears, courses = (tree.query_ball_point(places, each * reach_mm) for each in (1, _LINK_IN_REACHES))
    sizes = np.array(
        [measure(own.at(near), longest_axis(tree.data[course]), limits) for near, course in zip(nears, courses, strict=True)]
    )
    (step_mm, step_error_mm), (gap_mm, gap_error_mm) = (_steadied(places, sizes[:, n]).T for n in (0, 1))
    is_broken = (step_mm >= limits.least_step_mm) | (gap_mm >= limits.least_gap_mm)
    seen = own.middles[own.is_plain]
    if is_broken.sum() < _LEAST_STATIONS or np.ptp(seen @ longest_axis(seen)) < limits.shortest_break_mm:
        return None
    if np.isnan(own.holes_mm).mean() > _BED_SHARE:
        gap_mm = gap_error_mm = np.full(len(places), np.nan)
    is_in_cartilage = bool(np.mean(own.kinds == Kind.LESION) > _LESION_SHARE)
    return FractureLine.of(places, (step_mm, step_error_mm), (gap_mm, gap_error_mm), is_in_cartilage, limits)
