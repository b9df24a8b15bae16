"""The geometry of the places where one stretch of a frame's contour ends and the next begins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.transforms import unit
from .profiles import SIDE_LINES, Edges, Profiles, row_means
from .sightings import Sightings
from .stretches import SHORTEST_LINES, Stretches

# Each of these is a range of scan lines, counted from an edge, to which a straight line is fitted.
_FLOOR_FIT = (1, 9)  # the outermost may hold the echo of a broken face
_RIM_FIT = (1, 5)  # short enough to follow a rim that rounds off
_NEAR_FIT = (0, 4)  # about the last millimetre
_FAR_FIT = (4, 12)  # and the two before it
_TOP_FIT = (3, 13)  # the top of a band is rounded off further than the bone under it
_BARE_SHARE = 0.3  # of a side's scan lines; with a band on fewer, it is bare
_PLAIN_STRENGTH = 0.6  # of the usual echo; a weaker one may be a tendon, or the edge of a shadow
_PLAIN_SURE_SHARE = 0.4  # of a side's scan lines; with no band to go by, the network must vouch for so many
_LIKELY_SHARE = 0.7  # or think so many likely
_FULL_STRENGTH = 0.8  # while their echo is this strong
_DRAWN_SHARE = 0.3  # of them; if the network shows fewer, only the image shows that side
_BEND_SHARE = 0.2  # of the angle between two sides, by which their mean direction may be wrong

Facing = tuple[Edges, Edges]  # on the left and on the right


@dataclass(frozen=True, eq=False)
class Seams:
    """Each array has one row for each pair of neighbouring stretches. Angles are in radians."""

    profiles: Profiles
    left: Stretches
    right: Stretches
    top_fit: tuple[int, int] = _TOP_FIT

    @classmethod
    def around(
        cls, profiles: Profiles, frames: np.ndarray, lines: np.ndarray, half_span: int, side_lines: int
    ) -> "Seams":
        """Seams across some walls that are too broad to cut a contour.

        Args:
            profiles: The frames.
            frames: Each wall's frame.
            lines: And the scan line just past its middle.
            half_span: The scan lines to either side of that which it takes up.
            side_lines: Those beyond them that give each side's course.
        """
        left = Stretches(frames, lines - half_span - side_lines, lines - half_span)
        right = Stretches(frames, lines + half_span - 1, lines + half_span + side_lines - 1)
        return cls(profiles, left, right, top_fit=(0, side_lines))

    @property
    def holes(self) -> Stretches:
        """The scan lines between the two, which may be none."""
        return Stretches(self.left.frames, self.left.lasts + 1, self.right.firsts - 1)

    @cached_property
    def floors(self) -> Facing:
        """The bone's edges."""
        return self._facing(self.profiles.floor_mm, _FLOOR_FIT)

    @cached_property
    def tops(self) -> Facing:
        """The outer surface's edges, which are the bone's where there is no band."""
        pairs = zip(
            self._facing(self.profiles.top_mm, self.top_fit), self.floors, self.has_band.T, strict=True
        )
        left, right = (
            Edges(*np.where(has_band, top, floor))._replace(frames=top.frames)
            for top, floor, has_band in pairs
        )
        return left, right

    @cached_property
    def has_band(self) -> np.ndarray:
        """(seams, 2) whether each side has cartilage on it."""
        return self.beside(self.profiles.floor_mm > self.profiles.top_mm, SIDE_LINES) > _BARE_SHARE

    @cached_property
    def is_bare(self) -> np.ndarray:
        """(seams, 2) whether each side lacks the scanned tissue."""
        return self.beside(self.profiles.is_covered, SIDE_LINES) <= _BARE_SHARE

    @cached_property
    def thickness_mm(self) -> np.ndarray:
        """(seams, 2) of the band at each edge."""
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
        """(seams, 2) of each side's descent to the right: the bone's, unless that is far less even."""
        return np.column_stack(
            [
                np.where(top.misfits_mm < floor.misfits_mm / 2, top.angles, floor.angles)
                for top, floor in zip(self.tops, self.floors, strict=True)
            ]
        )

    @cached_property
    def dives(self) -> np.ndarray:
        """(seams, 2) each side's steepest descent into the seam."""
        fits = (self._facing(self.profiles.floor_mm, _RIM_FIT), self.floors, self.tops)
        return (np.transpose([[each.angles for each in edges] for edges in fits]) * np.c_[[1, -1]]).max(2)

    @cached_property
    def rounding(self) -> np.ndarray:
        """How much more steeply the sides descend at the seam than further out, as on a ridge's flank."""
        near, far = (self._facing(self.profiles.floor_mm, fit) for fit in (_NEAR_FIT, _FAR_FIT))
        steeper = np.mean([inner.angles - outer.angles for inner, outer in zip(near, far, strict=True)], 0)
        return np.nan_to_num(steeper) * np.sign(self.drops_mm(self.floors))

    def beside(self, values: np.ndarray, count: int = SHORTEST_LINES) -> np.ndarray:
        """(seams, 2) the mean of something on each side.

        Args:
            values: (frames, scan lines).
            count: Over at most so many scan lines from the edge.
        """
        return np.column_stack(
            [
                row_means(self.profiles.beside(values, side.frames, edge, way, side.counts.clip(0, count)))
                for side, edge, way in self._ends
            ]
        )

    def drops_mm(self, edges: Facing) -> np.ndarray:
        """How far the right side lies under the left, square to their mean course.

        Args:
            edges: `floors` or `tops`.
        """
        angle = self.angles.mean(1)
        return (edges[1].depths_mm - edges[0].depths_mm) * np.cos(angle) - self.width_mm * np.sin(angle)

    def sightings(self, kinds: np.ndarray, is_through: np.ndarray) -> Sightings:
        """Every seam, in three dimensions.

        Args:
            kinds: Of each.
            is_through: Whether it parts the bone and the tissue alike. The bone then shows its size best.
        """
        tops, beams, across = self._placed(self.tops)
        shown = np.where(is_through[:, None, None], self._placed(self.floors)[0], tops)
        angles = self.angles[..., None]
        floor_misfit_mm, top_misfit_mm = (
            np.hypot(a.misfits_mm, b.misfits_mm) for a, b in (self.floors, self.tops)
        )
        difference_mm = self.drops_mm(self.floors) - self.drops_mm(self.tops)
        bends = np.abs(self.angles[:, 0] - self.angles[:, 1])
        floor_angle, top_angle = ((a.angles + b.angles) / 2 for a, b in (self.floors, self.tops))
        holes, is_dim = self.holes, self.profiles.is_likely & self.profiles.is_covered
        return Sightings(
            frames=self.left.frames,
            kinds=kinds,
            edges=tops,
            thickness_mm=self.thickness_mm,
            between=shown[:, 1] - shown[:, 0],
            tangents=unit((across * np.cos(angles) + beams * np.sin(angles)).sum(1)),
            beams=unit(beams.sum(1)),
            holes_mm=np.where(is_through, self.width_mm, np.nan),
            dim_mm=self.width_mm * holes.sums(is_dim) / np.maximum(holes.counts, 1),
            doubts_mm=np.where(is_through, np.hypot(floor_misfit_mm, difference_mm / 2), top_misfit_mm),
            bends=bends,
            turns=np.hypot(_BEND_SHARE * bends, floor_angle - top_angle),
            is_drawn=self.beside(self.profiles.is_likely, SIDE_LINES).min(1) > _DRAWN_SHARE,
            is_plain=self._is_plain,
        )

    @property
    def _is_plain(self) -> np.ndarray:
        """Whether both sides are known to be bone: by strong echoes, and by a band or the network's word."""
        profiles = self.profiles
        sure, likely = (self.beside(each, 2 * SIDE_LINES) for each in (profiles.is_sure, profiles.is_likely))
        strength, is_vouched = self.beside(profiles.strength, SIDE_LINES), sure > _PLAIN_SURE_SHARE
        is_known = (
            is_vouched
            | self.has_band.any(1, keepdims=True)
            | ((likely > _LIKELY_SHARE) & (strength > _FULL_STRENGTH))
        )
        return ((is_known & (strength > _PLAIN_STRENGTH)) | (is_vouched & self.has_band)).all(1)

    @property
    def _ends(self) -> tuple[tuple[Stretches, np.ndarray, int], ...]:
        """Each side, with its scan line at the seam and the way from there into it."""
        return (self.left, self.left.lasts, -1), (self.right, self.right.firsts, 1)

    def _facing(self, depths_mm: np.ndarray, fit: tuple[int, int]) -> Facing:
        left, right = (self.profiles.edges(depths_mm, side, way, fit) for side, _, way in self._ends)
        return left, right

    def _placed(self, edges: Facing) -> list[np.ndarray]:
        """(seams, 2, 3) points, beams and directions across them."""
        sides = (self.profiles.placed(each.frames, each.lines, each.depths_mm) for each in edges)
        return [np.stack(each, 1) for each in zip(*sides, strict=True)]
