"""The geometry of the places where one stretch of a frame's contour ends and the next begins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.transforms import unit
from .profiles import SIDE_LINES, Edges, Profiles, row_means
from .sightings import Sightings
from .stretches import SHORTEST_LINES, Stretches

_PLAIN_STRENGTH = 0.6  # of the usual echo; a weaker one may be a tendon, or the edge of a shadow

Facing = tuple[Edges, Edges]  # on the left and on the right


@dataclass(frozen=True, eq=False)
class Seams:
    """Each array has one value for each pair of neighbouring stretches."""

    profiles: Profiles
    left: Stretches
    right: Stretches
    rounded: int = 3

    @cached_property
    def floors(self) -> Facing:
        """The bone's edges."""
        return self._facing(self.profiles.floor_mm)

    @cached_property
    def tops(self) -> Facing:
        """The outer surface's edges."""
        left, right = self._sides
        return (
            self.profiles.edges(self.profiles.top_mm, left.frames, left.lasts, -1, left.counts, self.rounded),
            self.profiles.edges(self.profiles.top_mm, right.frames, right.firsts, 1, right.counts, self.rounded),
        )

    @cached_property
    def is_bare(self) -> np.ndarray:
        """(seams, 2) whether each side lacks the tissue."""
        return self.beside(self.profiles.is_covered, SIDE_LINES) < 0.3

    @cached_property
    def thickness_mm(self) -> np.ndarray:
        """(seams, 2) of the tissue at each edge."""
        pairs = zip(self.tops, self.floors, strict=True)
        return np.column_stack([floor.depths_mm - top.depths_mm for top, floor in pairs])

    @cached_property
    def width_mm(self) -> np.ndarray:
        """Across the beams, between the stretches."""
        left, right = self.floors
        line_mm = self.profiles.line_mm(left.frames, (left.depths_mm + right.depths_mm) / 2)
        return (right.lines - left.lines) * line_mm

    @cached_property
    def angles(self) -> np.ndarray:
        """(seams, 2) of each side's descent, on whichever interface runs more evenly there."""
        return np.column_stack(
            [
                np.where(top.misfits_mm < floor.misfits_mm / 2, top.angles, near.angles)
                for top, floor, near in zip(self.tops, self.floors, self._facing(self.profiles.floor_mm, 7), strict=True)
            ]
        )

    @cached_property
    def dives(self) -> np.ndarray:
        """(seams, 2) each side's steepest descent into the seam, in radians, as a rounded rim has it."""
        floors = self._facing(self.profiles.floor_mm, SHORTEST_LINES)
        interfaces = [[each.angles for each in edges] for edges in (floors, self.floors, self.tops)]
        return (np.transpose(interfaces) * np.c_[[1, -1]]).max(2)

    def beside(self, values: np.ndarray, count: int = SHORTEST_LINES) -> np.ndarray:
        """(seams, 2) the mean of something on each side.

        Args:
            values: (frames, scan lines).
            count: Over at most so many scan lines from the edge.
        """
        left, right = self._sides
        return np.column_stack(
            [
                row_means(self.profiles.beside(values, side.frames, edge, way, side.counts.clip(0, count)))
                for side, edge, way in ((left, left.lasts, -1), (right, right.firsts, 1))
            ]
        )

    def drops_mm(self, edges: Facing) -> np.ndarray:
        """How far the right side lies under the left, square to their mean course.

        Args:
            edges: `floors` or `tops`.
        """
        angle = self.angles.mean(1)
        return (edges[1].depths_mm - edges[0].depths_mm) * np.cos(angle) - self.width_mm * np.sin(angle)

    def sightings(self, kinds: np.ndarray, is_by_floor: np.ndarray, holes_mm: np.ndarray) -> Sightings:
        """Every seam, in three dimensions.

        Args:
            kinds: Of each.
            is_by_floor: Whether the bone shows its size better than the outer surface does.
            holes_mm: As in `Sightings`.
        """
        tops, beams, across = self._placed(self.tops)
        shown = np.where(is_by_floor[:, None, None], self._placed(self.floors)[0], tops)
        angles = self.angles[..., None]
        misfits_mm = [np.hypot(left.misfits_mm, right.misfits_mm) for left, right in (self.floors, self.tops)]
        difference_mm = self.drops_mm(self.floors) - self.drops_mm(self.tops)
        return Sightings(
            frames=self.left.frames,
            kinds=kinds,
            edges=tops,
            thickness_mm=self.thickness_mm,
            between=shown[:, 1] - shown[:, 0],
            tangents=unit((across * np.cos(angles) + beams * np.sin(angles)).sum(1)),
            beams=unit(beams.sum(1)),
            holes_mm=holes_mm,
            doubts_mm=np.where(is_by_floor, np.hypot(misfits_mm[0], difference_mm / 2), misfits_mm[1]),
            is_plain=self._is_plain,
            bends=np.abs(self.angles[:, 0] - self.angles[:, 1]),
        )

    @property
    def _is_plain(self) -> np.ndarray:
        """A side is known to be bone by a strong echo, and by a band on it or the network's word."""
        profiles = self.profiles
        is_known = (self.thickness_mm.max(1) > 0) | (self.beside(profiles.is_sure, 2 * SIDE_LINES).min(1) > 0.4)
        return is_known & (self.beside(profiles.strength, SIDE_LINES).min(1) > _PLAIN_STRENGTH)

    @property
    def _sides(self) -> tuple[Stretches, Stretches]:
        return self.left, self.right

    def _facing(self, depths_mm: np.ndarray, most: int | None = None) -> Facing:
        left, right = self._sides
        return (
            self.profiles.edges(depths_mm, left.frames, left.lasts, -1, left.counts.clip(0, most)),
            self.profiles.edges(depths_mm, right.frames, right.firsts, 1, right.counts.clip(0, most)),
        )

    def _placed(self, edges: Facing) -> list[np.ndarray]:
        """(seams, 2, 3) points, beams and directions across them."""
        sides = (self.profiles.placed(each.frames, each.lines, each.depths_mm) for each in edges)
        return [np.stack(each, 1) for each in zip(*sides, strict=True)]
