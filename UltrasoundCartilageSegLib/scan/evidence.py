"""Every frame's vote on whether the interface passes through a place."""

from typing import NamedTuple

import numba
import numpy as np

from ..core.views import Views, coordinate, line_through
from .cells import point_keys

_SLAB_MM = 0.4  # a frame votes on places this near its plane
_LEAST_AGREEMENT_MM = 0.9  # a contour this near a place supports it; less, and passes would veto each other
_SAME_VIEW_COS = np.cos(np.radians(15))  # an empty scan line counts only from within this angle
_EMPTY_VOTE = 0.5  # finding nothing says less than finding the interface elsewhere
_BLOCK_MM = 3.0  # places in one such cube are tested against a frame's plane together; it affects only speed


class Votes(NamedTuple):
    """For each place. Both are 0 where no frame looked, which tells unseen from empty."""

    support: np.ndarray
    against: np.ndarray

    @property
    def are_in_favour(self) -> np.ndarray:
        """A place between frames has no votes, and stays."""
        return self.support >= self.against


def votes_at(views: Views, points: np.ndarray, beams: np.ndarray, tolerance_mm: float) -> Votes:
    """Let every frame vote on the points that lie in its plane.

    Args:
        views: The frames, with only the contour points that count.
        points: (points, 3) reference millimetres.
        beams: (points, 3) unit directions from which each was seen.
        tolerance_mm: How far apart the scan's jitter may put two views of one place.
    """
    keys = point_keys(points, _BLOCK_MM)
    order = np.argsort(keys)
    starts = np.append(np.unique(keys[order], return_index=True)[1], len(keys))
    votes = Votes(np.zeros(len(points)), np.zeros(len(points)))
    votes.support[order], votes.against[order] = _vote(
        views, points[order], beams[order], starts, max(tolerance_mm, _LEAST_AGREEMENT_MM)
    )
    return votes


@numba.njit(cache=True, nogil=True)
def _vote(
    views: Views, points: np.ndarray, beams: np.ndarray, starts: np.ndarray, agrees_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    support, against = np.zeros(len(points)), np.zeros(len(points))
    centres = (np.floor(points[starts[:-1]] / _BLOCK_MM) + 0.5) * _BLOCK_MM
    for frame, to_plane in enumerate(views.reference_to_plane):
        reach = _SLAB_MM + np.abs(to_plane[2, :3]).sum() * _BLOCK_MM / 2
        for block in range(len(centres)):
            if abs(coordinate(to_plane, 2, centres, block)) > reach:
                continue
            for point in range(starts[block], starts[block + 1]):
                if abs(coordinate(to_plane, 2, points, point)) > _SLAB_MM:
                    continue
                across, down = coordinate(to_plane, 0, points, point), coordinate(to_plane, 1, points, point)
                line, depth, angle = line_through(views, frame, across, down)
                if line < 0:
                    continue
                if abs(views.depths[line] - depth) <= agrees_mm:
                    support[point] += max(views.confidence[line], _EMPTY_VOTE)
                elif views.depths[line] > depth:  # the beam went through, and met the interface later
                    against[point] += views.confidence[line]
                elif np.isnan(views.depths[line]):
                    # A true surface gives no echo at a slant, so only a view from a similar angle counts.
                    facing, sine, cosine = 0.0, np.sin(angle), np.cos(angle)
                    for axis in range(3):
                        facing += (to_plane[0, axis] * sine + to_plane[1, axis] * cosine) * beams[point, axis]
                    against[point] += _EMPTY_VOTE if facing > _SAME_VIEW_COS else 0.0
    return support, against
