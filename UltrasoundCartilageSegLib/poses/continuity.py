"""What each possible motion would do to the smoothness of its own pass.

Undoing a true motion makes the surface smoother, and undoing a false one puts a step or a fold into it.
But a fracture is a step too. So smoothness helps to place and size a motion that overlap has shown, and
is never enough to make one.
"""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from ..core.robust import robust_sd
from ..core.transforms import unit
from .causes import Motion, progress_of
from .seams import SLOPE_FRAMES, Seams
from .twists import IN_MM, from_matrices, height_slopes

_MOST_REWARD = 8.0  # as a logarithm of odds; it is less than any motion costs
_BREAK_REWARD = 2.5  # for closing a break; so little that a motion between two passes is still preferred
_POSE_JUMP_REWARD = 8.0  # for undoing a jump of the pose, which no anatomy can cause
_SAME_WAY_COS = 0.8  # a motion that runs within 37° of such a jump is taken to be it
_LEVEL_FRAMES = 31  # a fold is measured from the mean over so many frames, which is wider than it


class Continuity:
    """Least squares for each candidate's twist, from the seams that it would move.

    Args:
        seams: As measured before any correction. Open ones take no part in the least squares.
        centre: The point that twists rotate about.
        candidates: The motions that may have happened.
        pose_jumps: By frame, the (4, 4) transforms that would undo the jumps of the tracker's pose.

    Attributes:
        normals: (candidates, 6, 6) the normal equations' matrices.
        pulls: (candidates, 6) their right-hand sides.
    """

    def __init__(
        self, seams: Seams, centre: np.ndarray, candidates: list[Motion], pose_jumps: Mapping[int, np.ndarray]
    ) -> None:
        self.candidates, is_closed = candidates, seams.is_closed
        slopes = height_slopes((seams.positions - centre).reshape(-1, 3), seams.normals.reshape(-1, 3))
        self._seams, self._slopes = seams, slopes.reshape(*is_closed.shape, 6)
        self._jump_twists = {
            frame: from_matrices(each[None], centre)[0] for frame, each in pose_jumps.items()
        }
        slopes = np.where(is_closed[..., None], self._slopes, 0)
        jumps_mm = np.where(is_closed, seams.jumps_mm, 0)
        # How far each frame lies above the line through its neighbours, which shows a gradual motion.
        folds_mm = _without_level(np.cumsum(jumps_mm, 0), _LEVEL_FRAMES)
        fold_sd_mm = robust_sd(folds_mm[is_closed], seams.sd_mm / 2)
        # A seam's zones share the frame's jitter, so together they count once.
        shares = is_closed / np.sqrt(is_closed.sum(1, keepdims=True).clip(1))

        self.normals, self.pulls = np.zeros((len(candidates), 6, 6)), np.zeros((len(candidates), 6))
        for index, (frame, duration, _) in enumerate(candidates):
            if duration == 1:
                near = slice(frame, frame + 1)
                rows, misfits_mm, sd_mm = slopes[near], jumps_mm[near], seams.sd_mm
            else:
                near = slice(max(frame - SLOPE_FRAMES, 0), frame + duration + SLOPE_FRAMES)
                progress = progress_of([Motion(frame - near.start, duration)], len(slopes[near]))
                lifts = np.cumsum(slopes[near] * np.diff(progress, axis=0, prepend=0)[..., None], 0)
                rows, misfits_mm, sd_mm = _without_level(lifts, SLOPE_FRAMES), folds_mm[near], fold_sd_mm
            rows = (rows * shares[near, :, None]).reshape(-1, 6) / sd_mm
            self.normals[index] = rows.T @ rows
            self.pulls[index] = -rows.T @ (misfits_mm * shares[near]).ravel() / sd_mm

    def amendment(self, chosen: list[int], twists: np.ndarray) -> float:
        """What to add to the evidence of some fitted motions.

        It takes off what smoothing has earned beyond its limit, rewards a motion for each jump that it
        explains, and charges it for each that it widens.

        Args:
            chosen: Some candidates' places.
            twists: (chosen, 6) their fitted sizes.
        """
        halfway = self.pulls[chosen] - np.einsum("nij,nj->ni", self.normals[chosen], twists) / 2
        excess = float(((halfway * twists).sum(1) - _MOST_REWARD).clip(0).sum())
        motions = [self.candidates[each] for each in chosen]
        return (
            sum(map(self._jump_reward, motions, twists)) - sum(map(self._tearing, motions, twists)) - excess
        )

    def _tearing(self, motion: Motion, twist: np.ndarray) -> float:
        """What it costs to widen open seams, as closing a step in one zone does to the zones beside it."""
        near = slice(motion.frame, motion.frame + motion.duration)
        before_mm = np.where(self._seams.is_closed[near], np.nan, self._seams.jumps_mm[near])
        after_mm = before_mm + self._slopes[near] @ twist / motion.duration
        widened_sds = (np.abs(after_mm) - np.abs(before_mm)).clip(0) / self._seams.sd_mm
        return float(np.nansum(widened_sds**2)) / before_mm.shape[1] / 2

    def _jump_reward(self, motion: Motion, twist: np.ndarray) -> float:
        frame, duration, _ = motion
        jumps = (
            self._jump_twists[each] for each in range(frame, frame + duration) if each in self._jump_twists
        )
        if any(unit(each * IN_MM) @ unit(twist * IN_MM) > _SAME_WAY_COS for each in jumps):
            return _POSE_JUMP_REWARD
        jumps_mm = self._seams.jumps_mm[frame]
        is_mended = np.nansum((jumps_mm + self._slopes[frame] @ twist / duration) ** 2) < np.nansum(
            (jumps_mm / 2) ** 2
        )
        return _BREAK_REWARD * bool(self._seams.is_break[frame : frame + duration].all() and is_mended)


def _without_level(values: np.ndarray, frames: int) -> np.ndarray:
    return values - ndimage.uniform_filter1d(values, frames, axis=0, mode="nearest")
