"""What the finished surface shows that no single frame does: holes, and steps between frames."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import cKDTree

from ..core.surface import Surface
from ..core.transforms import unit
from .chains import chains, spaced

_RINGS = np.sqrt(np.linspace(0.1, 0.9, 5))  # of the way from a hole's middle to its rim; each has equal area
_RIM_SMOOTHING_ROUNDS = 3  # the normals along a border are rough
_HIGHEST_STEP_MM = 12.0  # between two rims; pairs further apart are too many to try
_LEAST_STEP_MM = 0.9  # between them; the surface is blended across a lower one
_PARALLEL_COS = 0.9  # of their normals; more is the turn of a steep flank that was not seen
_STEEP_SHARE = 0.75  # of the way from one rim to the other that is height, within one piece
_NEAREST_MM = 5.0  # and the most that they then lie apart, since a piece curves
_PIECES_SHARE = 0.4  # likewise between two pieces
_PIECES_STEP_MM = 2.0  # that lie at least this far out of line
_MOST_PAIRS = 1500  # that are kept of the rims' vertices; they only have to mark the place
_BROAD_ROUNDS = 15  # of smoothing that takes a ramp out of the normals, and keeps the joint's curve
_RAMP_COS = np.cos(np.radians(20))  # a ramp's normal differs from the broad one by more
_SPACING_MM = 1.0  # between the points that mark a place
_SHORTEST_MM = 4.0  # of a place; a shorter one is usually a ragged rim


class Hole(NamedTuple):
    """An opening that the surface surrounds."""

    rim: np.ndarray  # (points, 3) millimetres
    area_mm2: float
    normal: np.ndarray

    @property
    def filling(self) -> tuple[np.ndarray, np.ndarray]:
        """Points spread over the opening, and a normal for each."""
        middle = self.rim.mean(0)
        points = (middle + _RINGS[:, None, None] * (self.rim - middle)).reshape(-1, 3)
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
            holes.append(Hole(surface.vertices[starts], float(np.linalg.norm(area)), -unit(area)))
    return holes


def steps_between_frames(surface: Surface, is_crossed: np.ndarray) -> list[np.ndarray]:
    """The points of each place where the surface steps although no frame need have crossed it.

    Args:
        surface: In millimetres.
        is_crossed: Whether frames show it continuous at each vertex, in two directions.
    """
    places = np.vstack([_doubled_places(surface), surface.vertices[_is_on_ramp(surface) & ~is_crossed]])
    places = places[spaced(places, _SPACING_MM)]
    return [places[each] for each in chains(places, 2 * _SPACING_MM, _SHORTEST_MM)]


def _smoothed_normals(surface: Surface, rounds: int) -> np.ndarray:
    return unit(np.column_stack([surface.smoothed(axis, rounds) for axis in surface.normals.T]))


def _doubled_places(surface: Surface) -> np.ndarray:
    """(points, 3) where one sheet of the surface ends above another."""
    normals, rim = _smoothed_normals(surface, _RIM_SMOOTHING_ROUNDS), np.flatnonzero(surface.on_border)[::2]
    first, second = rim[cKDTree(surface.vertices[rim]).query_pairs(_HIGHEST_STEP_MM, output_type="ndarray").T]
    between = surface.vertices[second] - surface.vertices[first]
    heights_mm = np.abs((between * unit(normals[first] + normals[second])).sum(1))
    lengths_mm = np.linalg.norm(between, axis=1)
    is_step = ((normals[first] * normals[second]).sum(1) > _PARALLEL_COS) & (heights_mm > _LEAST_STEP_MM)
    is_step &= np.where(
        (surface.pieces[first] != surface.pieces[second]) & (heights_mm > _PIECES_STEP_MM),
        heights_mm > _PIECES_SHARE * lengths_mm,
        (heights_mm > _STEEP_SHARE * lengths_mm) & (lengths_mm < _NEAREST_MM),
    )
    return (surface.vertices[first] + between / 2)[is_step][:: np.count_nonzero(is_step) // _MOST_PAIRS + 1]


def _is_on_ramp(surface: Surface) -> np.ndarray:
    """Whether each vertex lies on a sharp ramp, which is how the blend draws a small step."""
    is_tilted = (surface.normals * _smoothed_normals(surface, _BROAD_ROUNDS)).sum(1) < _RAMP_COS
    return is_tilted & (surface.smoothed(surface.on_border * 1.0, 2) == 0)
