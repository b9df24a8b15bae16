"""The places where frames show the surface continuous, and the directions in which they do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from ..core.transforms import unit
from .limits import Limits
from .profiles import Profiles

_STRIDE = 3  # scan lines from one point to the next, about 0.7 mm
_SAME_WAY_COS = np.cos(np.radians(20))  # frames whose widths lie nearer than this count as one direction


@dataclass(frozen=True, eq=False)
class Courses:
    """Points along the continuous stretches of contour, one a row, in reference millimetres."""

    frames: np.ndarray
    points: np.ndarray
    ways: np.ndarray  # (all frames, 3) the direction of each frame's width
    is_faint: np.ndarray  # (all frames,)
    planes: np.ndarray  # (all frames, 3) and the normal of its plane

    @classmethod
    def of(cls, profiles: Profiles, is_continuous: np.ndarray) -> "Courses":
        """Gather the points.

        Args:
            profiles: The frames.
            is_continuous: (frames, scan lines).
        """
        frames, lines = np.nonzero(is_continuous)
        frames, lines = (each[(frames + lines) % _STRIDE == 0] for each in (frames, lines))
        axes = profiles.views.plane_to_reference[:, :3]
        points = profiles.placed(frames, lines, profiles.top_mm[frames, lines])[0]
        return cls(frames, points, axes[..., 0], profiles.is_faint, axes[..., 2])

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False)

    @cached_property
    def _by_direction(self) -> list[tuple[cKDTree, np.ndarray]]:
        """The points of the frames that lie one way, and each one's frame."""
        groups, is_left = [], np.ones(len(self.frames), bool)
        while is_left.any():
            is_alike = np.abs(self.ways @ self.ways[self.frames[is_left.argmax()]]) > _SAME_WAY_COS
            is_own = is_left & is_alike[self.frames]
            is_left &= ~is_own
            groups.append((cKDTree(self.points[is_own], balanced_tree=False), self.frames[is_own]))
        return groups

    def frames_near(self, points: np.ndarray, reach_mm: float) -> np.ndarray:
        """The frames that run on near any of some points, each once.

        Args:
            points: (points, 3).
            reach_mm: How near.
        """
        return np.unique(
            self.frames[np.concatenate(self._tree.query_ball_point(points, reach_mm)).astype(int)]
        )

    def over(self, points: np.ndarray, normals: np.ndarray, limits: Limits) -> np.ndarray:
        """(2, points) whether the frames run on past each point at all, and whether in two directions.

        Args:
            points: (points, 3) on the surface.
            normals: Its normal at each.
            limits: They pass near enough if the shortest break could not lie between two of them.
        """
        directions = []
        for tree, frames in self._by_direction:
            apart_mm, nearest = tree.query(points, distance_upper_bound=limits.shortest_break_mm / 2)
            planes = self.planes[frames[nearest.clip(0, len(frames) - 1)]]
            directions.append(
                np.where(np.isfinite(apart_mm)[:, None], unit(np.cross(planes, normals)), np.nan)
            )
        is_seen, is_crossed = np.zeros((2, len(points)), bool)
        for index, first in enumerate(directions):
            is_seen |= np.isfinite(first[:, 0])
            for second in directions[:index]:
                is_crossed |= np.abs((first * second).sum(1)) < np.cos(np.radians(limits.least_turn_deg))
        return np.array([is_seen, is_crossed])
