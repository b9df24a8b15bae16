"""How much of an earlier scan's break a later scan assessed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.surface import Surface

_REACH_MM = 2.5  # of a break's edge, within which the later scan counts as being at the same place
_OPENINGS = ("step_mm", "gap_mm", "step_at_least_mm", "gap_at_least_mm")


class BreakPoints(NamedTuple):
    """The points along a scan's breaks."""

    points: np.ndarray  # (n, 3) in RAS mm, midway between the two edges
    to_edges_mm: np.ndarray  # (n,) how far those edges lie, or 0 if that is not known

    @classmethod
    def of(cls, fracture: Mapping[str, Any]) -> "BreakPoints":
        """Those of the fracture lines or, if there are none, of the fragments' edges or the suspect places.

        Args:
            fracture: That section of results.json, from any release.
        """
        if lines := fracture["lines"]:
            points = np.vstack([line["points_ras_mm"] for line in lines])
            openings = [np.array([line[key] for key in _OPENINGS if key in line], float) for line in lines]
            return cls(points, np.hstack([np.sqrt(np.nansum(each**2, 0)) / 2 for each in openings]))
        edges = [point for each in fracture.get("fragments", ()) for point in each["edge_ras_mm"]]
        edges = edges or [point for place in fracture.get("unresolved", ()) for point in place]
        return cls(np.reshape(edges, (-1, 3)), np.zeros(len(edges)))


def rescanned_share(
    earlier: BreakPoints, later: Surface, is_assessed: np.ndarray, later_breaks: np.ndarray
) -> float:
    """The share of a break's points at which a later scan shows assessed surface, or a break again.

    Args:
        earlier: At least one point.
        later: The later surface, laid on the earlier one's intact part.
        is_assessed: For each of its vertices.
        later_breaks: (n, 3) points of its own breaks, likewise placed.
    """
    reach_mm = _REACH_MM + earlier.to_edges_mm
    distances_mm, triangles, places = later.closest(earlier.points)
    is_over = ~later.is_border(triangles, places) & (distances_mm < reach_mm)
    is_shown = is_over & is_assessed[later.triangles[triangles]].any(1)
    return float(np.mean(is_shown | (cKDTree(later_breaks).query(earlier.points)[0] < reach_mm)))
