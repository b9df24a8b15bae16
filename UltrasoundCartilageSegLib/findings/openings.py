"""What the finished surface shows that no single frame does: holes, and steps between frames."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import cKDTree

from ..core.surface import Surface
from ..core.transforms import unit


class Hole(NamedTuple):
    """An opening that the surface surrounds."""

    rim: np.ndarray  # the numbers of its vertices
    area_mm2: float
    normal: np.ndarray

    def filling(self, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
        """Points spread over the opening, and a normal for each.

        Args:
            surface: The one that surrounds it.
        """
        rim = surface.vertices[self.rim]
        shares = np.sqrt(np.linspace(0.1, 0.9, 5))[:, None, None]
        points = (rim.mean(0) + shares * (rim - rim.mean(0))).reshape(-1, 3)
        return points, np.broadcast_to(self.normal, points.shape)


def holes_in(surface: Surface) -> list[Hole]:
    """Every loop of the surface's border that runs round an opening, and not round a piece.

    Args:
        surface: In millimetres.
    """
    edges = surface.edges[surface.open_edges.ravel()]
    graph = coo_array((np.ones(len(edges), bool), tuple(edges.T)), shape=(len(surface.vertices),) * 2)
    loops = csgraph.connected_components(graph, directed=False)[1][edges[:, 0]]
    holes = []
    for loop in np.unique(loops):
        starts, ends = edges[loops == loop].T
        area = np.cross(surface.vertices[starts], surface.vertices[ends]).sum(0) / 2
        if area @ surface.normals[starts].sum(0) < 0:
            holes.append(Hole(starts, float(np.linalg.norm(area)), -unit(area)))
    return holes


def doubled_places(surface: Surface) -> np.ndarray:
    """(points, 3) where one sheet of the surface ends above another."""
    normals = unit(np.column_stack([surface.smoothed(axis, 3) for axis in surface.normals.T]))
    rim = np.flatnonzero(surface.on_border)[::2]
    first, second = rim[cKDTree(surface.vertices[rim]).query_pairs(12.0, output_type="ndarray").T]
    between = surface.vertices[second] - surface.vertices[first]
    heights = np.abs((between * unit(normals[first] + normals[second])).sum(1))
    is_step = ((normals[first] * normals[second]).sum(1) > 0.9) & (heights > 0.9)
    lengths, is_apart = np.linalg.norm(between, axis=1), surface.pieces[first] != surface.pieces[second]
    is_step &= np.where(
        is_apart & (heights > 2), heights > 0.4 * lengths, (heights > 0.75 * lengths) & (lengths < 5)
    )
    return (surface.vertices[first] + between / 2)[is_step][:: np.count_nonzero(is_step) // 1500 + 1]


def is_on_ramp(surface: Surface) -> np.ndarray:
    """Whether each vertex lies on a sharp ramp, which is how the blend draws a small step."""
    broad = unit(np.column_stack([surface.smoothed(axis, 15) for axis in surface.normals.T]))
    return ((surface.normals * broad).sum(1) < np.cos(np.radians(20))) & (
        surface.smoothed(surface.on_border * 1.0, 2) == 0
    )
