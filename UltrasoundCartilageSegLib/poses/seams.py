"""How well each frame's contour carries on from the one before it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from ..core.contour_points import ContourPoints
from ..core.robust import robust_sd
from ..core.transforms import unit
from .twists import moved, rotated

_ZONES = 3  # parts of a contour that are measured apart; three show a shift, a tilt and a sideways slip
_BREAK_SDS = 4.0  # a seam that is out by more is a break in the surface, and not noise
_MOST_SKIPPED = 3  # frames without tissue between two that are still compared
_SAME_PLANE_COS = np.cos(np.radians(12))  # frames that differ by a larger angle are not compared
_FURTHEST_MM = 6.0  # nor are those that lie further apart than this
_WIDEST_HOLE_MM = 1.5  # a contour is not interpolated across a wider hole
_STEEPEST_SLOPE = 1.0  # 45°; on a steeper part, a small sideways error makes a large one in depth
_LEAST_POINTS = 3  # in a zone, so that its median can outvote one of them
_NEIGHBOURS = 5  # seams on each side that give the surface's own slope; more would span its curves
SLOPE_FRAMES = 2 * _NEIGHBOURS + 1  # the seams that give one slope
LASTING_FRAMES = 5  # a jump that still shows over so many is no single bad frame
_FIT_ROUNDS = 3  # of reweighting, which keeps a break out of its neighbours' slopes
_LEAST_SD_MM = 0.02  # no contour is traced more finely than this
_FRAME_SPACING = 1e4  # millimetres between frames when all contours are laid end to end; wider than any image


@dataclass
class Seams:
    """Each row is a frame, and each column a zone of its contour. NaN marks what could not be measured."""

    before: np.ndarray  # (frames,): the frame that each is compared with, or -1
    jumps_mm: np.ndarray  # (frames, zones): how far the surface rose from the frame before, beyond its slope
    positions: np.ndarray  # (frames, zones, 3) reference millimetres
    normals: np.ndarray  # (frames, zones, 3), facing the probe
    sd_mm: float  # the jumps' usual size

    @cached_property
    def sizes_mm(self) -> np.ndarray:
        """Each frame's RMS jump, or NaN."""
        return _rms(self.jumps_mm)

    @cached_property
    def is_break(self) -> np.ndarray:
        """Whether each frame's contour lies out of line with the one before."""
        return self.sizes_mm > _BREAK_SDS * self.sd_mm

    @cached_property
    def is_closed(self) -> np.ndarray:
        """(frames, zones): whether each was measured, and is in line."""
        return (np.abs(self.jumps_mm) < _BREAK_SDS * self.sd_mm) & ~self.is_break[:, None]

    @cached_property
    def lasting_mm(self) -> np.ndarray:
        """Each frame's RMS jump with those of its neighbours, in which one bad frame's two jumps cancel."""
        sums_mm = ndimage.convolve1d(np.nan_to_num(self.jumps_mm), np.ones(LASTING_FRAMES), axis=0)
        return _rms(np.where(np.isnan(self.jumps_mm), np.nan, sums_mm))

    @cached_property
    def is_step(self) -> np.ndarray:
        """Whether each frame starts a break that lasts."""
        return self.is_break & (self.lasting_mm > self.sizes_mm / 2)

    def carries_on_near(self, frame: int) -> bool:
        """Whether the contours run on without a break or a pause.

        Args:
            frame: The one around which to look.
        """
        return bool(self.is_closed[max(frame - _NEIGHBOURS, 0) : frame + _NEIGHBOURS].any(1).all())


def _rms(jumps_mm: np.ndarray) -> np.ndarray:
    counts = np.isfinite(jumps_mm).sum(1)
    return np.sqrt(np.nansum(jumps_mm**2, 1) / np.where(counts, counts, np.nan))


def measure_seams(points: ContourPoints, sweep_of: np.ndarray) -> Seams:
    """Compare each frame's contour with the one before it.

    Args:
        points: All frames' contour points and poses.
        sweep_of: (frames,) each frame's sweep.
    """
    count, seen = len(sweep_of), np.unique(points.frames)
    before = np.full(count, -1)
    is_next = (np.diff(seen) <= _MOST_SKIPPED + 1) & (np.diff(sweep_of[seen]) == 0)
    before[seen[1:][is_next]] = seen[:-1][is_next]
    frames, places, rises, tilts = _over_the_frame_before(points, before)
    totals = np.bincount(frames, minlength=count)
    ranks = np.arange(len(frames)) - (np.cumsum(totals) - totals)[frames]
    zones = frames * _ZONES + ranks * _ZONES // totals[frames]
    sizes = np.bincount(zones, minlength=count * _ZONES)

    def means(values: np.ndarray) -> np.ndarray:
        sums = np.bincount(zones, values, len(sizes))
        return (sums / np.where(sizes >= _LEAST_POINTS, sizes, np.nan)).reshape(count, _ZONES)

    rise_mm = _medians(rises, zones, sizes).reshape(count, _ZONES)
    across, down, travel_mm = map(means, places.T)
    slopes = _own_slopes(rise_mm, travel_mm)
    normals = unit(np.stack([means(tilts), -np.ones_like(slopes), -slopes], -1))
    jumps_mm = (rise_mm - slopes * travel_mm) * -normals[..., 1]
    poses = points.plane_to_reference[before, None]
    positions = moved(poses, np.stack([across, down, travel_mm], -1))
    return Seams(before, jumps_mm, positions, rotated(poses, normals), robust_sd(jumps_mm, _LEAST_SD_MM))


def _over_the_frame_before(points: ContourPoints, before: np.ndarray) -> tuple[np.ndarray, ...]:
    """The points that lie opposite the contour before theirs.

    Returns:
        Each one's frame; its place in the frame before; its height above that contour; and the contour's
        slope there.
    """
    poses = points.plane_to_reference
    steps = np.linalg.inv(poses[before]) @ poses
    is_compared = (before >= 0) & (np.minimum(steps[:, 0, 0], steps[:, 1, 1]) > _SAME_PLANE_COS)
    chosen = np.flatnonzero(is_compared[points.frames])
    frames = points.frames[chosen]
    places = moved(steps[frames], points.places[chosen])

    keys = points.frames * _FRAME_SPACING + points.places[:, 0]
    order = np.argsort(keys, kind="stable")
    keys, depths = keys[order], points.places[order, 1]
    wanted = before[frames] * _FRAME_SPACING + places[:, 0]
    right = np.searchsorted(keys, wanted).clip(1, max(len(keys) - 1, 1))
    left_mm, width_mm = wanted - keys[right - 1], keys[right] - keys[right - 1]
    tilts = (depths[right] - depths[right - 1]) / np.maximum(width_mm, 1e-6)
    rises = depths[right - 1] + tilts * left_mm - places[:, 1]
    is_over = (left_mm >= 0) & (left_mm <= width_mm) & (width_mm < _WIDEST_HOLE_MM)
    is_over &= (np.abs(tilts) < _STEEPEST_SLOPE) & (np.abs(places[:, 2]) < _FURTHEST_MM)
    return frames[is_over], places[is_over], rises[is_over], tilts[is_over]


def _medians(values: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    ordered, starts = values[np.lexsort((values, groups))], np.cumsum(sizes) - sizes
    medians, is_full = np.full(len(sizes), np.nan), sizes >= _LEAST_POINTS
    starts, sizes = starts[is_full], sizes[is_full]
    medians[is_full] = (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2
    return medians


def _own_slopes(rise_mm: np.ndarray, travel_mm: np.ndarray) -> np.ndarray:
    """The surface's slope across the frames at each seam, from its neighbours: a line fitted to theirs."""

    def around(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, ((_NEIGHBOURS, _NEIGHBOURS), (0, 0)))
        return sliding_window_view(padded, SLOPE_FRAMES, axis=0)

    is_known = np.isfinite(rise_mm + travel_mm)
    rises, travels = (np.where(is_known, each, 0) for each in (rise_mm, travel_mm))
    offsets = np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1) / _NEIGHBOURS
    design = np.stack([around(travels), around(travels) * offsets], -1)
    misfit_mm = rises - np.median(around(rises), axis=-1)
    for _ in range(_FIT_ROUNDS):
        sd_mm = robust_sd(misfit_mm[is_known], _LEAST_SD_MM)
        weights = around(is_known / (1 + (misfit_mm / (_BREAK_SDS * sd_mm)) ** 2) ** 2)
        weighted = (design * weights[..., None]).swapaxes(-1, -2)
        # The ridge says that slopes are about 1, which decides while the probe stands still.
        normal = weighted @ design + sd_mm**2 * np.eye(2)
        slopes = np.linalg.solve(normal, weighted @ around(rises)[..., None])[..., 0, 0]
        misfit_mm = rises - slopes * travels
    return slopes
