"""Many frames' scan lines, packed so that compiled code can look along them."""

from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from scipy.special import logit

from .contours import LEAST_CONFIDENCE, Candidates, Contour
from .tissues import Interface, tissue_with
from .transforms import unit

_SUREST = 0.9995  # keeps log-odds finite


class Views(NamedTuple):
    """What some frames show of one interface. Their scan lines lie end to end, and lengths are millimetres.

    A frame's plane has the axes across, down and off the image. Its origin is a fan's apex, or else pixel 0.
    """

    plane_to_reference: np.ndarray  # (frames, 4, 4)
    reference_to_plane: np.ndarray
    is_fan: np.ndarray  # for each frame
    first_lines: np.ndarray  # where each frame's first scan line lies: across, or in a fan at this angle
    line_steps: np.ndarray  # from there to the next
    shallowest: np.ndarray  # the depth at which each frame's image starts
    deepest: np.ndarray  # and ends
    starts: np.ndarray  # (frames + 1): the index of each frame's first scan line
    depths: np.ndarray  # for each scan line; NaN where it has no interface
    confidence: np.ndarray  # likewise, from 0 to 1
    thickness: np.ndarray  # of the layer there, as displayed; 0 for a single surface
    is_vouched: np.ndarray  # whether its frame is sure of it without the others

    @classmethod
    def of(
        cls, contours: Sequence[Contour], poses: np.ndarray, interface: Interface, ratio: float
    ) -> "Views":
        """Pack some frames, with their faint candidates.

        Args:
            contours: One for each frame.
            poses: (frames, 4, 4), from pixels to reference millimetres.
            interface: The one to take.
            ratio: A layer's true thickness divided by its displayed one.
        """
        across, down, corner = (poses[:, :3, axis] for axis in (0, 1, 3))
        column_mm, row_mm = np.linalg.norm(across, axis=1), np.linalg.norm(down, axis=1)
        is_fan = np.array([each.fan is not None for each in contours])
        apex_column, apex_row, aspect = np.array([each.fan or (0, 0, 1) for each in contours], float).T
        planes = poses.astype(float)
        planes[:, :3, 0] = across * np.where(is_fan, aspect / row_mm, 1 / column_mm)[:, None]
        planes[:, :3, 1] = unit(down)
        planes[:, :3, 2] = unit(np.cross(across, down))
        planes[:, :3, 3] = corner + across * apex_column[:, None] + down * apex_row[:, None]
        line_unit = np.where(is_fan, 1, column_mm)
        counts = [each.rows.shape[1] for each in contours]
        rows = np.hstack([each.rows for each in contours])
        confidence = np.concatenate([each.confidence[interface] for each in contours])
        is_vouched = (confidence > LEAST_CONFIDENCE) & np.isfinite(rows[interface])
        candidates = [each.candidates or Candidates(each.rows, each.confidence) for each in contours]
        rows = np.where(is_vouched, rows, np.hstack([each.rows for each in candidates]))
        probability = np.concatenate([each.probability[interface] for each in candidates])
        confidence = np.where(is_vouched, confidence, np.where(np.isfinite(rows[interface]), probability, 0))
        sides = tissue_with(interface).interfaces
        thickness = np.nan_to_num(rows[sides[-1]] - rows[sides[0]]) * row_mm.repeat(counts)
        if interface != sides[0]:
            # The scanner draws cartilage too thin, because sound crosses it faster than it assumes.
            rows[interface] += (rows[interface] - rows[sides[0]]) * (ratio - 1)
        depths = rows[interface] * row_mm.repeat(counts)
        return cls(
            planes,
            np.linalg.inv(planes),
            is_fan,
            line_unit * [each.first_column for each in contours],
            line_unit * [each.column_step for each in contours],
            row_mm * [each.row_range[0] for each in contours],
            row_mm * [each.row_range[1] for each in contours],
            np.cumsum([0, *counts]),
            depths.astype(np.float32),
            confidence.astype(np.float32),
            thickness.astype(np.float32),
            is_vouched,
        )

    @property
    def log_odds(self) -> np.ndarray:
        """Each scan line's confidence, on a scale where sure and surer still differ."""
        return logit(np.clip(self.confidence, 1 - _SUREST, _SUREST))

    @property
    def clarity(self) -> np.ndarray:
        """For each scan line, the log-odds of its frame's surest lines: their mean, weighted by the odds."""
        frames, log_odds = self.frames, self.log_odds
        odds = np.exp(log_odds)
        return np.bincount(frames, odds * log_odds)[frames] / np.bincount(frames, odds)[frames]

    @property
    def frames(self) -> np.ndarray:
        """The frame of each scan line."""
        return np.arange(len(self.is_fan)).repeat(np.diff(self.starts))


@numba.njit(cache=True, nogil=True)
def points_of(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Where each scan line meets the interface, and its beam's direction. Both are NaN where it does not.

    Args:
        views: The frames.
    """
    points, beams = np.full((len(views.depths), 3), np.nan), np.full((len(views.depths), 3), np.nan)
    for frame, plane in enumerate(views.plane_to_reference):
        for line in range(views.starts[frame], views.starts[frame + 1]):
            if np.isnan(views.depths[line]):
                continue
            place = views.first_lines[frame] + views.line_steps[frame] * (line - views.starts[frame])
            across, sine, cosine = (
                (0.0, np.sin(place), np.cos(place)) if views.is_fan[frame] else (place, 0.0, 1.0)
            )
            for axis in range(3):
                beams[line, axis] = plane[axis, 0] * sine + plane[axis, 1] * cosine
                points[line, axis] = (
                    plane[axis, 3] + plane[axis, 0] * across + beams[line, axis] * views.depths[line]
                )
    return points, beams


@numba.njit(cache=True, nogil=True, inline="always")
def coordinate(transform: np.ndarray, axis: int, points: np.ndarray, index: int) -> float:
    """One coordinate of one transformed point.

    Args:
        transform: 4x4.
        axis: Which coordinate.
        points: (points, 3).
        index: Which point.
    """
    x, y, z = points[index, 0], points[index, 1], points[index, 2]
    return transform[axis, 0] * x + transform[axis, 1] * y + transform[axis, 2] * z + transform[axis, 3]


@numba.njit(cache=True, nogil=True, inline="always")
def line_through(views: Views, frame: int, across: float, down: float) -> tuple[int, float, float]:
    """The scan line through a place in a frame's plane.

    Args:
        views: The frames.
        frame: Which of them.
        across: The place's first coordinate in that plane.
        down: Its second.

    Returns:
        The line's index, which is -1 outside the image; the depth along it; and its angle from straight down.
    """
    place, depth, angle = across, down, 0.0
    if views.is_fan[frame]:
        angle = np.arctan2(across, down)
        place, depth = angle, np.hypot(across, down)
    line = views.starts[frame] + int(
        np.floor((place - views.first_lines[frame]) / views.line_steps[frame] + 0.5)
    )
    is_beside = not views.starts[frame] <= line < views.starts[frame + 1]
    if is_beside or not views.shallowest[frame] <= depth <= views.deepest[frame]:
        return -1, depth, angle
    return line, depth, angle
