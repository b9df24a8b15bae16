"""All of a scan's frames in one run, with what their poses and contours show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..core.contour_points import ContourPoints
from ..core.contours import Placed
from ..core.frames import pixel_size_mm
from ..core.robust import robust_sd
from ..core.tissues import Interface
from ..core.trajectory import steady_times
from ..core.transforms import with_normal
from .passes import split_passes
from .seams import Seams, measure_seams
from .twists import from_matrices

_LINE_STRIDE = 2  # neighbouring scan lines are closer than the beam is wide, so every second one is enough
_THICKNESS_SDS = 3.0  # a layer that is thicker than usual by more has probably run into the tissue above
_LEAST_THICKNESS_SD_MM = 0.2  # cartilage varies by at least this much
_USUAL_FRAMES = 9  # the probe's usual velocity is the median over so many frames
_ALONG_BEAM = 4  # the place in a twist of the shift down the image


@dataclass(frozen=True, eq=False)
class Frames:
    """`points` holds the current poses, and `recorded` those that the tracker gave."""

    recorded: list[Placed]
    sweep_of: np.ndarray  # (frames,) counted from 0
    sweep_count: int  # with any that have no frames
    points: ContourPoints

    @classmethod
    def of(cls, sweeps: Sequence[Sequence[Placed]], interface: Interface) -> "Frames":
        """Gather them.

        Args:
            sweeps: Each sweep's frames, in order.
            interface: The one to take points from.
        """
        recorded = [each for sweep in sweeps for each in sweep]
        sweep_of = np.repeat(np.arange(len(sweeps)), [len(sweep) for sweep in sweeps])
        points = ContourPoints.of(recorded, interface, _LINE_STRIDE)
        return cls(recorded, sweep_of, len(sweeps), _of_usual_thickness(points))

    def __len__(self) -> int:
        return len(self.recorded)

    @property
    def poses(self) -> np.ndarray:
        """(frames, 4, 4), from millimetres in each frame's plane."""
        return self.points.plane_to_reference

    @cached_property
    def times_s(self) -> np.ndarray:
        """Always rising, with a long gap between sweeps."""
        times_s = np.array([each.time_s for each in self.recorded], float)
        if np.isnan(times_s).all():  # then the frames' numbers at least show where some were dropped
            times_s = np.array([each.number for each in self.recorded], float)
        return steady_times(times_s, np.diff(self.sweep_of) != 0)

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """The (frames - 1, 6) twists from each pose to the next, and those of the probe's usual velocity.

        They are in the frame's own axes, about the contours' middle.
        """
        steps = from_matrices(np.linalg.inv(self.poses[:-1]) @ self.poses[1:], self.points.places.mean(0))
        waits_s = np.diff(self.times_s)[:, None]
        return steps, ndimage.median_filter(steps / waits_s, (_USUAL_FRAMES, 1), mode="mirror") * waits_s

    @property
    def jitter_mm(self) -> float:
        """How far single frames are out along the beam, as far as both the poses and the seams show it.

        In sparse frames the seams also hold the anatomy's own curves, and the poses hold any tremor.
        """
        steps, usual = self.steps
        along_beam_mm = (steps - usual)[:, _ALONG_BEAM]
        # A step between two frames holds the errors of both.
        return min(self.seams.sd_mm, robust_sd(along_beam_mm, 0)) / 2**0.5

    @cached_property
    def seams(self) -> Seams:
        """How well each contour carries on from the one before."""
        return measure_seams(self.points, self.sweep_of)

    @cached_property
    def pass_of(self) -> np.ndarray:
        """Each frame's pass, counted from 0."""
        return split_passes(self.points, self.sweep_of)

    @property
    def pass_names(self) -> list[str]:
        """Each pass's sweep and frames, in words."""
        spans = (np.flatnonzero(self.pass_of == number)[[0, -1]] for number in np.unique(self.pass_of))
        return [
            (f"sweep {self.sweep_of[first] + 1}, " if self.sweep_of[-1] else "")
            + f"frames {self.recorded[first].number}–{self.recorded[last].number}"
            for first, last in spans
        ]

    def by_sweep(self, chosen: np.ndarray) -> list[list[Placed]]:
        """Some of the frames as they were recorded, in their sweeps.

        Args:
            chosen: A mask over the frames.
        """
        masks = (chosen & (self.sweep_of == sweep) for sweep in range(self.sweep_count))
        return [[self.recorded[index] for index in np.flatnonzero(mask)] for mask in masks]

    def with_poses(self, plane_to_reference: np.ndarray) -> "Frames":
        """The same frames in other places.

        Args:
            plane_to_reference: (frames, 4, 4).
        """
        return replace(self, points=replace(self.points, plane_to_reference=plane_to_reference))

    def placed(self, chosen: np.ndarray) -> list[Placed]:
        """Some of the frames, with their current poses as ImageToReference.

        Args:
            chosen: A mask over the frames.
        """
        pairs = ((self.recorded[index], self.poses[index]) for index in np.flatnonzero(chosen))
        return [
            each._replace(pose=with_normal(pose * [*pixel_size_mm(each.pose)[::-1], 1, 1]))
            for each, pose in pairs
        ]


def _of_usual_thickness(points: ContourPoints) -> ContourPoints:
    """A run of contours that lie too high would pass for a motion there and back."""
    thickness_mm = points.thickness_mm
    if not np.isfinite(thickness_mm).any():
        return points
    excess_mm = thickness_mm - np.nanmedian(thickness_mm)
    return points.only(~(excess_mm > _THICKNESS_SDS * robust_sd(excess_mm, _LEAST_THICKNESS_SD_MM)))
