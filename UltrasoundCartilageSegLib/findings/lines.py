"""Breaks and suspect places, from the sightings that neighbouring frames agree on."""

import numpy as np

from ..core.transforms import longest_axis
from .agreement import STATION_MM, agreed_places
from .chains import chains, is_near, spaced
from .courses import Courses
from .limits import Limits
from .sightings import Kind, Sightings
from .sizes import sizes_along
from .verdict import Doubt, FractureLine, Suspect

_LEAST_REACH_MM = 2.0  # sightings this near a station count there; more would blur a changing step
_REACH_IN_SPACINGS = 1.3  # of the frames, where that is more, so that the frames on both sides count
_LINK_IN_REACHES = 1.5  # stations this near each other lie on one line
_BREAK_SHARE = 0.5  # of the frames through a place that must show a break there
_END_SHARE = 0.3  # or an open end, which a frame shows only if it meets it squarely
_FEWEST_FRAMES = 4  # that must show a break for it to be certain, however sparse they are
_MOST_FRAMES = 12  # that are asked for, since a slow hand shows the same streak again and again
_ALONE_RATIO = 1.35  # times that number; a streak on bone, or fluid on cartilage, can last for as many
_PLAIN_SHARE = 0.62  # of the frames that show a break; if fewer do so plainly, it may be another echo
_LONG_RATIO = 1.7  # times the frames needed; so many plain ones suffice, whatever the rest show
_EDGE_WEIGHT = 0.48  # of a frame that shows cartilage ending sheer, since its natural edge may do so briefly
_PLAIN_EDGE_WEIGHT = 0.7  # or if crossing frames confirm that end
_SUSPECT_SHARE = 0.8  # of the frames needed, and of the excluded step, which make a place suspect
_EXPLAINING_WEIGHT = (
    0.8  # of a frame that explains a suspect place, since most explanations are only possible
)
_LEAST_STATIONS = 3  # of a line that must each measure a break
_SHORTEST_END_MM = 8.0  # of an open end; a shorter one is usually a few dim frames
_LESION_SHARE = 0.7  # of a line's sightings; the bed of a missing fragment can look level in the rest
_RUNNING_ON_MM = 4.5  # beyond a line's stations, and as long again; there the break is no longer measured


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
    link_mm, length_mm = _LINK_IN_REACHES * reach_mm, limits.excluded_length_mm
    least_frames = max(length_mm / max(frame_gap_mm, length_mm / _MOST_FRAMES), _FEWEST_FRAMES)
    places = agreed_places(sightings.at(sightings.is_break), sightings, courses, reach_mm, _BREAK_SHARE)
    lines, suspects, edges = [], [], []
    for chain in (places[each] for each in chains(places, link_mm, 0)):
        near = sightings.at(is_near(sightings.middles, [chain], reach_mm))
        own = near.at(near.is_break)
        explaining = near.at(near.is_explained & ~np.isin(near.frames, own.frames)).view_count
        if _is_certain(own, least_frames, explaining) and (line := _measured(chain, own, reach_mm, limits)):
            lines.append(line)
        elif _notable_views(own, limits) >= max(
            _SUSPECT_SHARE * least_frames, _EXPLAINING_WEIGHT * explaining
        ):
            suspects.append(Suspect(chain, Doubt.OUT_OF_LINE))
        else:
            continue
        edges.append(np.vstack([own.middles, *own.edges]))
    # Where the far side of a break is barely in view, some frames show it and others only an end.
    is_open = np.isin(sightings.kinds, (Kind.OPEN_END, Kind.FRACTURE)) & ~is_near(
        sightings.middles, edges, reach_mm
    )
    places = agreed_places(sightings.at(is_open), sightings, courses, reach_mm, _END_SHARE)
    suspects += [Suspect(places[each], Doubt.ENDS) for each in chains(places, link_mm, _SHORTEST_END_MM)]
    # Bare bone has creases of its own, which may meet a break.
    could_run_on = sightings.is_through & (sightings.is_break | (sightings.thickness_mm.min(1) > 0))
    return lines, suspects + _unmeasured_parts(lines, sightings.at(is_open | could_run_on), link_mm)


def _is_certain(breaks: Sightings, least_frames: float, explaining: int) -> bool:
    """Whether enough frames show a break plainly, and more than those that explain it otherwise."""
    has_band, views = breaks.thickness_mm > 0, breaks.at(breaks.is_plain).view_count
    # Bone and cartilage that part together vouch for each other. Either alone needs more frames.
    needed = least_frames * (1 if np.mean(breaks.is_through & has_band.all(1)) > 0.5 else _ALONE_RATIO)
    is_mostly_plain = breaks.is_plain.sum() > _PLAIN_SHARE * np.sum(breaks.kinds != Kind.RAMP)
    return bool(views >= max(needed * (1 if is_mostly_plain else _LONG_RATIO), explaining))


def _notable_views(breaks: Sightings, limits: Limits) -> float:
    """How many frames show something that may be as large as a clear scan excludes."""
    is_lesion = breaks.kinds == Kind.LESION
    sizes_mm = np.where(
        is_lesion, np.ptp(breaks.thickness_mm, axis=1), np.linalg.norm(breaks.between, axis=1)
    )
    is_edge = is_lesion & (breaks.thickness_mm.min(1) == 0) & ~breaks.is_walled
    is_large = (sizes_mm > _SUSPECT_SHARE * limits.excluded_step_mm) & ~breaks.is_doubtful
    kinds = ((1, ~is_edge), (_PLAIN_EDGE_WEIGHT, ~is_edge | breaks.is_plain), (_EDGE_WEIGHT, True))
    return max(weight * breaks.at(is_large & is_kind).view_count for weight, is_kind in kinds)


def _measured(places: np.ndarray, own: Sightings, reach_mm: float, limits: Limits) -> FractureLine | None:
    """The line through some stations, if enough of them measure a break."""
    is_in_cartilage = bool(np.mean(own.kinds == Kind.LESION) > _LESION_SHARE)
    step, gap = sizes_along(places, own, reach_mm, limits)
    # Worn cartilage may end in a low wall. A flap's size is a bound, and has had its error taken off.
    least_mm = np.where(
        is_in_cartilage & np.isfinite(step.errors_mm), limits.least_lesion_mm, limits.least_step_mm
    )
    is_broken = (step.values_mm >= least_mm) | (gap.values_mm >= limits.least_gap_mm)
    seen = own.middles[own.is_plain]
    if is_broken.sum() < _LEAST_STATIONS or np.ptp(seen @ longest_axis(seen)) < limits.shortest_break_mm:
        return None
    step_mm, step_error_mm, least_step_mm = step.stated(
        limits.widest_step_range_mm, limits.widest_range_share
    )
    gap_mm, gap_error_mm, least_gap_mm = gap.stated(limits.widest_gap_range_mm, limits.widest_range_share)
    return FractureLine(
        places, step_mm, gap_mm, step_error_mm, gap_error_mm, least_step_mm, least_gap_mm, is_in_cartilage
    )


def _unmeasured_parts(lines: list[FractureLine], sightings: Sightings, link_mm: float) -> list[Suspect]:
    """Where a measured break runs on through places that the frames show too poorly to measure."""
    stations = [line.points for line in lines]
    places = sightings.middles[spaced(sightings.middles, STATION_MM)]
    beyond = []
    for chain in (places[each] for each in chains(places, link_mm, 0)):
        is_measured = is_near(chain, stations, _RUNNING_ON_MM)
        if is_measured.any():
            rest = chain[~is_measured]
            beyond += [rest[each] for each in chains(rest, link_mm, _RUNNING_ON_MM)]
    return [Suspect(each, Doubt.RUNS_ON) for each in beyond]
