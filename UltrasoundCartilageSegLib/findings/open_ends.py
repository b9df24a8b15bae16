"""Where a frame's surface stops for no reason, as at a break whose far side is out of view."""

from collections.abc import Iterator

import numpy as np

from .limits import Limits
from .profiles import SIDE_LINES, Profiles, row_means
from .sightings import Kind, Sightings
from .stretches import SHORTEST_LINES, Stretches

_BORDER_LINES = 3  # a contour that ends this near the image's side has run out of view
_WIDE_LINES = 16  # about 4 mm; across a narrower hole, the far side tells what it is
_FADING_LINES = 7  # about 1.5 mm; a broken edge's echo is gone within them
_CUT_OFF_LINES = 3  # or within these if it descends, since a tight curve's echo is soon gone too
_LEVEL_RAD = np.radians(18)  # the descent from which that holds
_ABRUPT_LOSS = 0.6  # of the usual echo, lost over those; a surface that turns away fades more slowly
_DIVING_RAD = np.radians(40)  # a surface that descends more steeply may be turning away from the beam
_BARE_DIVING_RAD = np.radians(28)  # likewise for bare bone, whose natural edges are sharper
_ROUNDING_RAD = np.radians(15)  # if it steepens by more at its very end, it rounds off into a wall
_LIT_SHARE = 0.8  # of the overlying tissue's brightness before the end; beyond a darker one, the image fades
_LEAST_SURE_LINES = 20  # about 5 mm; a shorter stretch may be something else


def find_open_ends(profiles: Profiles, whole: Stretches, limits: Limits) -> Iterator[Sightings]:
    """The open ends on the stretches' left, and then those on their right.

    Args:
        profiles: The frames.
        whole: Along which their surface runs on.
        limits: They say how steep a surface may be and still be seen.
    """
    for way in (1, -1):
        is_apart = np.ones(len(whole.frames), bool)
        is_apart[1:] = (np.diff(whole.frames) > 0) | (whole.firsts[1:] - whole.lasts[:-1] > _WIDE_LINES)
        is_apart = is_apart if way > 0 else np.roll(is_apart, -1)
        ending = whole.at(is_apart & _is_open(profiles, whole, way, limits))
        frames, lines = ending.frames, ending.ends(way)
        points, beams, across = profiles.placed(frames, lines, profiles.top_mm[frames, lines])
        unknown = np.full(len(frames), np.nan)
        yield Sightings(
            frames=frames,
            kinds=np.full(len(frames), Kind.OPEN_END),
            edges=np.stack([points, points], 1),
            thickness_mm=np.zeros((len(frames), 2)),
            between=np.zeros_like(points),
            tangents=across,
            beams=beams,
            holes_mm=unknown,
            dim_mm=unknown,
            doubts_mm=unknown,
            bends=unknown,
            turns=unknown,
            is_drawn=np.ones(len(frames), bool),
            is_plain=np.zeros(len(frames), bool),
        )


def _is_open(profiles: Profiles, stretches: Stretches, way: int, limits: Limits) -> np.ndarray:
    frames, lines = stretches.frames, stretches.ends(way)

    def mean(values: np.ndarray, towards: int) -> np.ndarray:
        return row_means(profiles.beside(values, frames, lines, towards, SIDE_LINES))

    fits = ((1, SIDE_LINES), (0, SHORTEST_LINES))
    dives, last_dives = (-way * profiles.edges(profiles.floor_mm, stretches, way, fit).angles for fit in fits)
    fading = np.where(dives > _LEVEL_RAD, _CUT_OFF_LINES, _FADING_LINES)
    faded = np.nanmin(profiles.beside(profiles.strength, frames, lines, -way, fading), 1)
    has_band = mean(profiles.top_mm < profiles.floor_mm, way) > 0.5
    return (
        (np.minimum(lines, profiles.line_counts[frames] - 1 - lines) >= _BORDER_LINES)
        & (dives < np.where(has_band, _DIVING_RAD, _BARE_DIVING_RAD))
        & (last_dives < np.maximum(dives, 0) + _ROUNDING_RAD)
        & (dives > -np.radians(limits.steepest_deg))
        & (mean(profiles.strength, way) - faded > _ABRUPT_LOSS)
        & (mean(profiles.is_covered, way) > 0.5)
        & (stretches.sums(profiles.is_sure) >= _LEAST_SURE_LINES)
        & (mean(profiles.is_shadow, -way) < 0.5)
        & ~(mean(profiles.brightness, -way) < _LIT_SHARE * mean(profiles.brightness, way))
    )
