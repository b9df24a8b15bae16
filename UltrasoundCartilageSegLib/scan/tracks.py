"""Each contour point's track through the neighbouring frames, and the spacing and jitter that tracks show."""

from typing import NamedTuple

import numba
import numpy as np
from scipy.ndimage import median_filter

from ..core.tissues import Tissue
from ..core.views import Views, coordinate, line_through, points_of

BACK = 0  # the row of a track's arrays that leads to the frame before
ON = 1  # and to the frame after

_SEARCH_LINES = 2  # to each side; more would let a track jump a narrow gap
_STEEPEST_SLOPE = 1.0  # 45°, between frames; a steeper rise is a step, or another structure
_LEAST_TOLERANCE_MM = 0.4  # between two frames' contours; scan lines alone lie half this far apart
_TOLERANCE_IN_JITTERS = 4.5  # three standard deviations of the difference between two frames
_SPAN_IN_SPACINGS = 4.0  # frames further apart than this many usual spacings belong to separate strokes
_LOCAL_FRAMES = 7  # the spacing at a place is the median over this many, which ignores a jump among them
_USUAL_PERCENTILE = 85  # of a scan's spacings; the median would count mostly the probe's pauses
_JITTER_FRAMES = 5  # to each side of a point; fewer would miss errors that last for a few frames
_JITTER_REACH_MM = 2.0  # and no further, or a joint's own ridges would pass for jitter
_MOST_SAMPLES = 2000  # points from which the jitter is measured; plenty for a median
_RIPPLE_MM = 0.03  # what may remain of the jitter; so little does not show on a shaded surface
_MOST_EVENED_FRAMES = 12  # to each side of a point, to bound the time
_FURTHEST_EVENED_MM = 6.0  # a parabola follows a bone no further than this
_LEAST_FITTED_POINTS = 5  # a parabola through fewer takes out next to no noise
_RIDGE = 1e-3  # keeps the fit solvable where the probe paused
_STEEPEST_CONTOUR_SINE = np.sin(np.radians(60))  # a contour that rises more steeply has a step
_MISFIT_IN_JITTERS = 1.5  # a track that departs further from a parabola, as an RMS, has a real edge


class Tracks(NamedTuple):
    """For each scan line of some `Views`, its point and that point's partners in the adjacent frames."""

    points: np.ndarray  # (lines, 3) reference millimetres; NaN where there is none
    beams: np.ndarray  # (lines, 3) unit directions
    normals: np.ndarray  # (lines, 3): the contour's own, within its frame
    partners: np.ndarray  # (BACK and ON, lines); -1 where the track ends
    spans_mm: np.ndarray  # (BACK and ON, lines): how far off that frame's plane lies
    spacing_mm: np.ndarray  # for each frame: how far apart it and its neighbours lie
    jitter_mm: float  # how far a frame's contour scatters about its neighbours', as a standard deviation

    @property
    def tolerance_mm(self) -> float:
        """How far apart two frames may show the same place."""
        return max(_LEAST_TOLERANCE_MM, _TOLERANCE_IN_JITTERS * self.jitter_mm)


def usual_spacing_mm(steps_mm: np.ndarray) -> float:
    """How far apart frames usually lie, or 0 without frames.

    Args:
        steps_mm: From each frame to the next, with either sign.
    """
    return float(np.percentile(np.abs(steps_mm), _USUAL_PERCENTILE)) if len(steps_mm) else 0.0


def follow(views: Views, tissue: Tissue) -> Tracks:
    """Join each point to the nearest in the frames before and after, where a smooth surface could join them.

    Args:
        views: Frames in the order of their recording.
        tissue: The one that they show.
    """
    points, beams = points_of(views)
    partners, spans_mm, offsets_mm = _nearest(views, points)
    steps_mm, shows_tissue = _steps_mm(views, partners[ON], spans_mm[ON])
    spacing_mm = median_filter(steps_mm, _LOCAL_FRAMES, mode="mirror")
    tracks = Tracks(
        points, beams, _contour_normals(views, points, beams), partners, spans_mm, spacing_mm, 0.0
    )
    jitter_mm = max(_jitter_mm(views, within(tracks, views.is_vouched)), tissue.least_jitter_mm)
    tracks = tracks._replace(jitter_mm=jitter_mm)
    longest_mm = _SPAN_IN_SPACINGS * np.maximum(spacing_mm, usual_spacing_mm(steps_mm[shows_tissue]))
    earlier_frames = np.array([views.frames - 1, views.frames])  # of the two that each span lies between
    is_joined = spans_mm <= np.minimum(longest_mm, tissue.widest_span_mm)[earlier_frames]
    is_joined &= offsets_mm <= tracks.tolerance_mm + _STEEPEST_SLOPE * spans_mm
    return tracks._replace(partners=np.where(is_joined, partners, -1))


def within(tracks: Tracks, keep: np.ndarray) -> Tracks:
    """The tracks that run through some of the points alone.

    Args:
        tracks: From `follow`.
        keep: Whether each scan line's point stays.
    """
    return tracks._replace(partners=np.where(keep & keep[tracks.partners], tracks.partners, -1))


def evening_shifts_mm(views: Views, tracks: Tracks) -> np.ndarray:
    """What to add to each depth to take out the scatter from frame to frame, which would ripple the surface.

    A point moves onto a parabola through its track. The noisier the scan, the longer that is, and it is
    shortened until it fits as well as the jitter allows, so that an edge stays sharp.

    Args:
        views: The frames.
        tracks: Through their points.
    """
    most_frames = min(round((tracks.jitter_mm / _RIPPLE_MM) ** 2), _MOST_EVENED_FRAMES)
    lines = np.flatnonzero((tracks.partners >= 0).any(0))
    limit_mm = _MISFIT_IN_JITTERS * tracks.jitter_mm
    heights_mm, _ = _fits(
        views, tracks, lines, views.frames[lines], most_frames, _FURTHEST_EVENED_MM, limit_mm
    )
    shifts_mm = np.zeros_like(views.depths)
    shifts_mm[lines] = heights_mm / np.einsum("ni,ni->n", tracks.normals[lines], tracks.beams[lines])
    return shifts_mm


def _steps_mm(views: Views, partners: np.ndarray, spans_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's mean distance to the next, and whether any sure point went into that."""
    lines, count = np.flatnonzero(partners >= 0), len(views.is_fan)
    frames = views.frames[lines]
    steps_mm = np.bincount(frames, spans_mm[lines], count) / np.maximum(
        np.bincount(frames, minlength=count), 1
    )
    return steps_mm, np.bincount(frames, views.is_vouched[lines], count) > 0


def _jitter_mm(views: Views, tracks: Tracks) -> float:
    """The usual scatter of a track about its parabola, or 0 if no track is long enough to show any."""
    lines = np.flatnonzero((tracks.partners >= 0).all(0))
    lines = lines[:: len(lines) // _MOST_SAMPLES + 1]
    _, misfits_mm = _fits(views, tracks, lines, views.frames[lines], _JITTER_FRAMES, _JITTER_REACH_MM, np.inf)
    return float(np.nanmedian(misfits_mm)) if np.isfinite(misfits_mm).any() else 0.0


@numba.njit(cache=True, nogil=True)
def _nearest(views: Views, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's nearest in both adjacent frames, and how far that lies off the plane and within it."""
    partners = np.full((2, len(points)), -1)
    spans, offsets = np.full(partners.shape, np.inf), np.full(partners.shape, np.inf)
    for earlier in range(len(views.is_fan) - 1):
        for way, own, other in ((ON, earlier, earlier + 1), (BACK, earlier + 1, earlier)):
            to_plane = views.reference_to_plane[other]
            for line in range(views.starts[own], views.starts[own + 1]):
                if np.isnan(views.depths[line]):
                    continue
                across, down = coordinate(to_plane, 0, points, line), coordinate(to_plane, 1, points, line)
                middle, _, _ = line_through(views, other, across, down)
                if middle < 0:
                    continue
                first = max(middle - _SEARCH_LINES, views.starts[other])
                least = np.inf
                for each in range(first, min(middle + _SEARCH_LINES + 1, views.starts[other + 1])):
                    squared = (coordinate(to_plane, 0, points, each) - across) ** 2
                    squared += (coordinate(to_plane, 1, points, each) - down) ** 2
                    if squared < least:
                        least, partners[way, line] = squared, each
                spans[way, line], offsets[way, line] = (
                    abs(coordinate(to_plane, 2, points, line)),
                    np.sqrt(least),
                )
    return partners, spans, offsets


@numba.njit(cache=True, nogil=True, inline="always")
def _apart_along(points: np.ndarray, start: int, end: int, directions: np.ndarray, index: int) -> float:
    total = 0.0
    for axis in range(3):
        total += (points[end, axis] - points[start, axis]) * directions[index, axis]
    return total


@numba.njit(cache=True, nogil=True)
def _contour_normals(views: Views, points: np.ndarray, beams: np.ndarray) -> np.ndarray:
    """The beam's own direction stands in at a contour's ends and steps."""
    normals = beams.copy()
    for frame in range(len(views.is_fan)):
        for line in range(views.starts[frame] + 1, views.starts[frame + 1] - 1):
            rise, squared = _apart_along(points, line - 1, line + 1, beams, line), 0.0
            for axis in range(3):
                squared += (points[line + 1, axis] - points[line - 1, axis]) ** 2
            if rise**2 < _STEEPEST_CONTOUR_SINE**2 * squared:
                for axis in range(3):
                    normals[line, axis] -= rise * (points[line + 1, axis] - points[line - 1, axis]) / squared
                    normals[line, axis] /= np.sqrt(1 - rise**2 / squared)
    return normals


@numba.njit(cache=True, nogil=True)
def _fits(
    views: Views,
    tracks: Tracks,
    lines: np.ndarray,
    frames: np.ndarray,
    most_frames: int,
    furthest_mm: float,
    limit_mm: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For some points, the height and misfit of the longest parabola that fits their track within a limit.

    They are 0 and NaN where none does.
    """
    heights, misfits = np.zeros(len(lines)), np.full(len(lines), np.nan)
    points, normals, partners = tracks.points, tracks.normals, tracks.partners
    off_plane = views.plane_to_reference[:, :3, 2].copy()
    along, rise = np.zeros((2, 2 * most_frames + 1))  # the point itself lies in the middle
    counts = np.zeros(2, np.int64)
    for index, line in enumerate(lines):
        for way in (BACK, ON):
            counts[way], other = 0, partners[way, line]
            while other >= 0 and counts[way] < most_frames:
                place = most_frames + (counts[way] + 1) * (1 if way == ON else -1)
                along[place] = _apart_along(points, line, other, off_plane, frames[index])
                rise[place] = _apart_along(points, line, other, normals, line)
                if abs(along[place]) > furthest_mm:
                    break
                counts[way], other = counts[way] + 1, partners[way, other]
        back, on = counts[BACK], counts[ON]
        while back + 1 + on >= _LEAST_FITTED_POINTS:
            height, misfit = _parabola(along, rise, most_frames - back, most_frames + on + 1)
            if misfit <= limit_mm:
                heights[index], misfits[index] = height, misfit
                break
            shorter = max(back, on) // 2
            back, on = min(back, shorter), min(on, shorter)
    return heights, misfits


@numba.njit(cache=True, nogil=True, fastmath=True)
def _parabola(along: np.ndarray, rise: np.ndarray, start: int, stop: int) -> tuple[float, float]:
    """The least-squares parabola through some points: its height at 0, and its RMS misfit."""
    n = stop - start
    x1 = x2 = x3 = x4 = y1 = y2 = xy = xxy = 0.0
    for place in range(start, stop):
        x, y = along[place], rise[place]
        x1, x2, x3, x4 = x1 + x, x2 + x * x, x3 + x * x * x, x4 + x * x * x * x
        y1, y2, xy, xxy = y1 + y, y2 + y * y, xy + x * y, xxy + x * x * y
    # About the means, two equations remain.
    a, b, c = x2 - x1 * x1 / n + _RIDGE, x3 - x1 * x2 / n, x4 - x2 * x2 / n + _RIDGE
    first, second = xy - x1 * y1 / n, xxy - x2 * y1 / n
    slope, bend = (c * first - b * second) / (a * c - b * b), (a * second - b * first) / (a * c - b * b)
    squares = y2 - y1 * y1 / n - slope * first - bend * second
    return (y1 - slope * x1 - bend * x2) / n, np.sqrt(max(squares, 0.0) / (n - 3))
