"""Groups and orders points that lie along lines."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import cKDTree

from ..core.transforms import longest_axis


def chains(points: np.ndarray, link_mm: float, shortest_mm: float) -> list[np.ndarray]:
    """The indices of each connected group of points, in order along its longest axis.

    Args:
        points: (points, 3) millimetres.
        link_mm: Points this close belong to one group.
        shortest_mm: A group that spans less is left out.
    """
    if not len(points):
        return []
    pairs = cKDTree(points).query_pairs(link_mm, output_type="ndarray")
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(points),) * 2)
    count, labels = csgraph.connected_components(graph, directed=False)
    found = []
    for group in (np.flatnonzero(labels == label) for label in range(count)):
        if np.ptp(along_mm := points[group] @ longest_axis(points[group])) >= shortest_mm:
            found.append(group[np.argsort(along_mm)])
    return found


def spaced(points: np.ndarray, apart_mm: float) -> np.ndarray:
    """The indices of some points that lie apart, so that every other one is near one of them.

    Args:
        points: (points, 3) millimetres.
        apart_mm: How far apart, and how near.
    """
    tree, is_free, chosen = cKDTree(points), np.ones(len(points), bool), []
    for index, point in enumerate(points):
        if is_free[index]:
            chosen.append(index)
            is_free[tree.query_ball_point(point, apart_mm)] = False
    return np.array(chosen, int)


def is_near(points: np.ndarray, places: Sequence[np.ndarray], reach_mm: float) -> np.ndarray:
    """Whether each point lies near any of some places.

    Args:
        points: (points, 3) millimetres.
        places: The points of each. There may be none.
        reach_mm: How near.
    """
    tree = cKDTree(np.vstack([np.zeros((0, 3)), *places]))
    return np.isfinite(tree.query(points, distance_upper_bound=reach_mm)[0])
