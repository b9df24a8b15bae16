"""The limb's motions as the user is told of them, and those that a fragment may have made instead."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from ..core.transforms import apply
from .frames import Frames
from .refinement import DoubtfulStep, FoundMotion
from .seams import LASTING_FRAMES
from .sheets import Nodes
from .twists import from_matrices

_SAME_MOTION_FRAMES = 3  # changes this close together are one motion, or cancel as a single bad pose does
_LEAST_NAMED_MM = 0.12  # along the surface's normals; two views differ by nearly this much with no motion
_LEAST_SLIDE_MM = 2.0  # a motion along the surface is named from this size, though it hardly shows
_SAME_PLACE_MM = 2.0  # breaks in two passes that lie this near each other's frames are one
_SAME_SIZE_RATIO = 3.0  # unless one is this many times as high as the other
_CANCELLED_SHARE = 0.4  # two motions cancel if together they do less than this share of what one does
_LEFT_OPEN_SHARE = 0.25  # of a break; a motion that leaves more of it open happened on a step of the anatomy


class _Change(NamedTuple):
    first: int
    last: int
    matrix: np.ndarray  # (4, 4) the limb's motion
    step_frame: int | None  # where the surface stepped with it, as tracked


class Motions:
    """All the changes that undo the limb's motions, whichever way each was found.

    Args:
        tracked: The frames as they were recorded.
        corrected: And with their corrected poses.
        nodes: Places on their surface.
        undoing: (frames, 4, 4) transforms that undo all motions up to each frame.
        spans: The first and the last frame of each change of those.
    """

    def __init__(
        self,
        tracked: Frames,
        corrected: Frames,
        nodes: Nodes,
        undoing: np.ndarray,
        spans: Iterable[tuple[int, int]],
    ) -> None:
        self._tracked, self._corrected, self._undoing = tracked, corrected, undoing
        positions, normals = nodes.placed(corrected.poses)
        is_placed = np.isfinite(positions[:, 0])
        self._positions, self._normals = positions[is_placed], normals[is_placed]
        self._changes = [self._change(*span) for span in _merged(spans)] if is_placed.any() else []

    def named(self, confusable: Collection[int], pose_jumps: Collection[int]) -> list[FoundMotion]:
        """Describe each motion that matters to the surface.

        Args:
            confusable: The frames at which an error of calibration could explain a change too.
            pose_jumps: Those at which the tracker's pose jumps.
        """
        found, frames = [], self._tracked
        for first, last, matrix, step_frame in self._changes:
            rotation, shift = from_matrices(matrix[None], self._positions.mean(0)).reshape(2, 3)
            shift_mm, rotation_deg = float(np.linalg.norm(shift)), float(np.degrees(np.linalg.norm(rotation)))
            if self._lift_mm(matrix) > _LEAST_NAMED_MM or shift_mm > _LEAST_SLIDE_MM:
                place = int(frames.sweep_of[first]) + 1, frames.recorded[first].number
                # Had a fragment moved, any later pass would show its step.
                is_last = frames.pass_of[first] == frames.pass_of[-1]
                is_unchecked = is_last and not any(first <= each <= last for each in pose_jumps)
                step = self._step_at(step_frame) if is_unchecked and step_frame is not None else None
                found.append(FoundMotion(*place, shift_mm, rotation_deg, first in confusable, step))
        return found

    def doubtful_step(self, pass_of: np.ndarray) -> DoubtfulStep | None:
        """A step that was taken for a motion, though a fracture there explains it more simply.

        Args:
            pass_of: (frames,) each frame's pass.
        """
        for change in self._changes:
            frame = change.step_frame
            if frame is None or self._lift_mm(change.matrix) < _LEAST_NAMED_MM:
                continue
            if (
                self._repeats(frame, pass_of)
                or self._is_left_open(frame)
                or self._is_cancelled(change, pass_of)
            ):
                return self._step_at(frame)
        return None

    def _step_at(self, frame: int) -> DoubtfulStep:
        seams = self._tracked.seams
        points = seams.positions[frame]
        place = int(self._tracked.sweep_of[frame]) + 1, self._tracked.recorded[frame].number
        return DoubtfulStep(*place, float(seams.sizes_mm[frame]), points[np.isfinite(points[:, 0])])

    def _change(self, first: int, last: int) -> _Change:
        seams = self._tracked.seams
        near = np.arange(max(first - 1, 0), min(last + 2, len(self._tracked)))
        steps = near[seams.is_step[near]]
        step_frame = int(steps[seams.sizes_mm[steps].argmax()]) if len(steps) else None
        return _Change(first, last, self._undoing[first - 1] @ np.linalg.inv(self._undoing[last]), step_frame)

    def _lift_mm(self, matrix: np.ndarray) -> float:
        lifts_mm = ((apply(matrix, self._positions) - self._positions) * self._normals).sum(1)
        return float(np.sqrt(np.mean(lifts_mm**2)))

    def _repeats(self, frame: int, pass_of: np.ndarray) -> bool:
        """Whether another pass steps at the same place."""
        seams, to_plane = self._tracked.seams, np.linalg.inv(self._corrected.poses[frame])
        is_later_or_earlier = np.abs(np.arange(len(pass_of)) - frame) > LASTING_FRAMES
        for other in np.flatnonzero(seams.is_step & is_later_or_earlier & (pass_of != pass_of[frame])):
            off_plane_mm = apply(to_plane @ self._undoing[other - 1], seams.positions[other])[:, 2]
            ratio = seams.sizes_mm[other] / seams.sizes_mm[frame]
            if np.nanmax(np.abs(off_plane_mm)) < _SAME_PLACE_MM and max(ratio, 1 / ratio) < _SAME_SIZE_RATIO:
                return True
        return False

    def _is_left_open(self, frame: int) -> bool:
        """Whether the motion closes only a part of the step."""
        before, after = self._tracked.seams, self._corrected.seams
        if before.is_step[frame - 1 : frame + 2].sum() > 1:
            return False  # a motion over several frames is never undone exactly in each
        share = after.sizes_mm[frame] / before.sizes_mm[frame]
        return bool(after.is_step[frame] and _LEFT_OPEN_SHARE < share < 1 - _LEFT_OPEN_SHARE)

    def _is_cancelled(self, change: _Change, pass_of: np.ndarray) -> bool:
        """Whether the limb seems to move back between passes, as it does if only one pass has the step."""
        between = (
            each
            for each in self._changes
            if each is not change and pass_of[each.first - 1] != pass_of[each.last]
        )
        limit_mm = _CANCELLED_SHARE * self._lift_mm(change.matrix)
        return any(self._lift_mm(each.matrix @ change.matrix) < limit_mm for each in between)


def _merged(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first - merged[-1][1] <= _SAME_MOTION_FRAMES:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return merged
