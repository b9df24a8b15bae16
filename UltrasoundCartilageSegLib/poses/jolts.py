"""Sudden motions that the tracker's own poses give away.

When the limb slips against its marker while the probe rests on it, the pose jumps and the image does not.
No step in the anatomy does that, so such a motion is known even where no other pass overlaps.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.robust import robust_sd
from ..core.transforms import apply
from .frames import Frames
from .seams import LASTING_FRAMES
from .twists import IN_MM, to_matrices

_LEAST_JUMP_SDS = 3.0  # a smaller jump of the pose is the tracker's noise
_LEAST_JUMP_MM = 0.3  # and so is one under this, however steady the tracker
_LONGEST_WAIT = 2.5  # frame periods; after a longer wait, the hand could have gone anywhere
_MENDED_SHARE = 0.5  # undoing a jolt must at least halve the surface's jump
_SHOWN_SHARE = 0.15  # of the jolt must show in the surface; a probe that skips along it also leaves a little


class Jolts(NamedTuple):
    """What `find_jolts` gives."""

    corrections: np.ndarray  # (frames, 4, 4): each takes its frame back to where the limb lay at first
    frames: list[int]  # the first after each jolt
    other_jumps: dict[int, np.ndarray]  # what would undo each jump that the surface does not bear out

    def with_leaps(self, leaps: dict[int, np.ndarray]) -> "Jolts":
        """These and some large motions, which are as good as jolts once they are undone.

        Args:
            leaps: From `find_leaps`, in order.
        """
        corrections = self.corrections.copy()
        for frame, matrix in leaps.items():
            corrections[frame:] = matrix @ corrections[frame:]
        return Jolts(corrections, sorted({*self.frames, *leaps}), self.other_jumps)


def find_jolts(frames: Frames) -> Jolts:
    """Find where the pose jumps, and undoing that mends the surface.

    Args:
        frames: As tracked.
    """
    undoing = _undoing_jumps(frames)
    kept = _mending(undoing, frames) if undoing else {}
    return Jolts(
        _chained(kept, len(frames)),
        list(kept),
        {frame: undoing[frame] for frame in undoing if frame not in kept},
    )


def _mending(undoing: dict[int, np.ndarray], frames: Frames) -> dict[int, np.ndarray]:
    """Those of the transforms that close a seam, and leave none open nearby."""
    before, after = frames.seams, frames.with_poses(_chained(undoing, len(frames)) @ frames.poses).seams
    before_mm = np.minimum(before.sizes_mm, before.lasting_mm)
    is_mended = before.is_break & (after.sizes_mm < _MENDED_SHARE * before_mm)
    middle = frames.points.positions.mean(0)
    for frame, matrix in undoing.items():
        # Under a lag, a jerk of the probe itself breaks the image a few frames from where the pose jumps.
        is_mended[frame] &= after.carries_on_near(frame)
        is_mended[frame] &= before_mm[frame] > _SHOWN_SHARE * np.linalg.norm(apply(matrix, middle) - middle)
    return {frame: matrix for frame, matrix in undoing.items() if is_mended[frame]}


def _undoing_jumps(frames: Frames) -> dict[int, np.ndarray]:
    """For each frame whose pose jumps, the transform to where the probe's usual velocity would put it."""
    poses, middle = frames.poses, frames.points.places.mean(0)
    steps, usual = frames.steps
    jumps_mm = (steps - usual) * IN_MM
    noise_mm = np.linalg.norm([robust_sd(each, 0) for each in jumps_mm.T])
    # One bad pose jumps out and back, which cancels over a few frames.
    lasting_mm = ndimage.convolve1d(jumps_mm, np.ones(LASTING_FRAMES), axis=0, mode="constant")
    sizes_mm = np.linalg.norm([jumps_mm, lasting_mm], axis=2).min(0)
    is_jump = sizes_mm > max(_LEAST_JUMP_SDS * noise_mm, _LEAST_JUMP_MM)
    waits_s = np.diff(frames.times_s)
    before = np.flatnonzero(is_jump & (waits_s < _LONGEST_WAIT * np.median(waits_s)))
    if not len(before):
        return {}
    matrices = poses[before] @ to_matrices(usual[before], middle) @ np.linalg.inv(poses[before + 1])
    return dict(zip((before + 1).tolist(), matrices, strict=True))


def _chained(undoing: dict[int, np.ndarray], count: int) -> np.ndarray:
    corrections = np.tile(np.eye(4), (count, 1, 1))
    for frame, matrix in undoing.items():
        corrections[frame:] = corrections[frame:] @ matrix
    return corrections
