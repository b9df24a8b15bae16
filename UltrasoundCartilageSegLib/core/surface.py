"""Triangle meshes, in RAS millimetres."""

import atexit
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .transforms import apply, longest_axis, unit

_ON_EDGE = 1e-6  # a barycentric coordinate under this is zero but for rounding

# libigl reports every object of its own that outlives the interpreter as a leak, at length. Its search
# trees are therefore kept here, where they go with their surfaces or at exit, whichever comes first.
_search_trees: "WeakKeyDictionary[Surface, _SearchTree]" = WeakKeyDictionary()
atexit.register(_search_trees.clear)


class _SearchTree(NamedTuple):
    tree: Any  # an igl.AABB
    vertices: np.ndarray
    triangles: np.ndarray


@dataclass(frozen=True, eq=False)
class Surface:
    """A mesh, open or closed. Its methods return new surfaces."""

    vertices: np.ndarray  # (vertices, 3)
    triangles: np.ndarray  # (triangles, 3) indices, anticlockwise when seen from outside
    maps: dict[str, np.ndarray] = field(default_factory=dict)  # one value for each vertex

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each triangle's normal, as long as its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def triangle_areas(self) -> np.ndarray:
        """In mm²."""
        return np.linalg.norm(self.area_vectors, axis=1)

    @property
    def area_mm2(self) -> float:
        """Of all triangles together."""
        return float(self.triangle_areas.sum())

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        """A third of each adjoining triangle's area, in mm²."""
        return self.sum_at_vertices(self.triangle_areas) / 3

    @cached_property
    def normals(self) -> np.ndarray:
        """At each vertex, of unit length and weighted by area."""
        return unit(np.column_stack([self.sum_at_vertices(axis) for axis in self.area_vectors.T]))

    @cached_property
    def edges(self) -> np.ndarray:
        """Three directed edges for each triangle; edge i lies opposite corner i."""
        return self.triangles[:, [[1, 2], [2, 0], [0, 1]]].reshape(-1, 2)

    @cached_property
    def open_edges(self) -> np.ndarray:
        """For each triangle's three edges, whether no other triangle shares it."""
        keys = self.edges.min(1).astype(np.int64) * len(self.vertices) + self.edges.max(1)
        _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        return (counts[inverse] == 1).reshape(-1, 3)

    @cached_property
    def on_border(self) -> np.ndarray:
        """Whether each vertex lies on an open edge."""
        border = np.zeros(len(self.vertices), bool)
        border[self.edges[self.open_edges.ravel()]] = True
        return border

    @cached_property
    def pieces(self) -> np.ndarray:
        """A number for each vertex, shared by all that are connected to it."""
        from scipy.sparse import coo_array, csgraph

        shape = (len(self.vertices),) * 2
        graph = coo_array((np.ones(len(self.edges), bool), tuple(self.edges.T)), shape=shape)
        return csgraph.connected_components(graph, directed=False)[1]

    @cached_property
    def parts(self) -> np.ndarray:
        """The number of each vertex's connected piece, counting from 1 for the largest."""
        largest_first = np.argsort(-np.bincount(self.pieces, self.vertex_areas), kind="stable")
        return np.argsort(largest_first)[self.pieces] + 1

    @property
    def length_mm(self) -> float:
        """The extent along the longest principal axis."""
        axis = longest_axis(self.vertices)
        return float(np.ptp(self.vertices @ axis))

    @property
    def bounds_mm(self) -> list[float]:
        """The least and the greatest R, then A, then S, which is the order of Slicer's bounds."""
        return np.column_stack([self.vertices.min(0), self.vertices.max(0)]).ravel().tolist()

    def sum_at_vertices(self, triangle_values: np.ndarray) -> np.ndarray:
        """For each vertex, the sum over its triangles.

        Args:
            triangle_values: One number for each triangle.
        """
        return np.bincount(self.triangles.ravel(), triangle_values.repeat(3), len(self.vertices))

    def smoothed(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Each vertex's value averaged with its neighbours'.

        Args:
            values: One number for each vertex.
            rounds: How often to average.
        """
        counts = np.maximum(self.sum_at_vertices(np.ones(len(self.triangles))), 1)
        for _ in range(rounds):
            values = self.sum_at_vertices(values[self.triangles].mean(1)) / counts
        return values

    def without_small_pieces(self, least_mm2: float) -> "Surface":
        """Drop specks.

        Args:
            least_mm2: The area of the smallest connected piece that stays.
        """
        if not len(self.triangles):
            return self
        return self.with_vertices(np.bincount(self.pieces, self.vertex_areas)[self.pieces] >= least_mm2)

    def with_triangles(self, keep: np.ndarray) -> "Surface":
        """A part of the surface, with its maps.

        Args:
            keep: Whether each triangle stays.
        """
        triangles = self.triangles[keep]
        used = np.zeros(len(self.vertices), bool)
        used[triangles] = True
        maps = {name: values[used] for name, values in self.maps.items()}
        return Surface(self.vertices[used], (np.cumsum(used) - 1)[triangles], maps)

    def with_vertices(self, keep: np.ndarray) -> "Surface":
        """The triangles whose corners all stay, with their maps.

        Args:
            keep: Whether each vertex stays.
        """
        return self.with_triangles(keep[self.triangles].all(1))

    def with_maps(self, **maps: np.ndarray) -> "Surface":
        """The same mesh with further maps, sharing whatever has been worked out about its shape.

        Args:
            **maps: One value for each vertex, by name.
        """
        mapped = Surface(self.vertices, self.triangles, self.maps | maps)
        vars(mapped).update({name: value for name, value in vars(self).items() if name != "maps"})
        if self in _search_trees:
            _search_trees[mapped] = _search_trees[self]
        return mapped

    def moved(self, matrix: np.ndarray) -> "Surface":
        """The surface under a transform, still facing outwards if that mirrors it.

        Args:
            matrix: 4x4, in millimetres.
        """
        mirrored = np.linalg.det(matrix) < 0
        triangles = self.triangles[:, ::-1] if mirrored else self.triangles
        return Surface(apply(matrix, self.vertices), triangles, dict(self.maps))

    def flipped(self) -> "Surface":
        """The same surface, facing the other way."""
        return Surface(self.vertices, self.triangles[:, ::-1], dict(self.maps))

    def closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: its distance in millimetres, the nearest triangle, and the barycentric place in it.

        Args:
            points: (points, 3), in RAS millimetres.
        """
        tree, vertices, triangles = self._search_tree()
        squared, triangle, nearest = tree.squared_distance(
            vertices, triangles, np.ascontiguousarray(points, np.float64)
        )
        a, b, c = (self.vertices[corner] - nearest for corner in self.triangles[triangle].T)
        normal = self.area_vectors[triangle]
        shares = np.column_stack(
            [np.einsum("ni,ni->n", np.cross(p, q), normal) for p, q in ((b, c), (c, a), (a, b))]
        )
        shares = shares.clip(0) + 1e-30
        return np.sqrt(squared), triangle, shares / shares.sum(1, keepdims=True)

    def first_hits(self, origins: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each ray: the triangle that it meets first, or -1, and how many of its directions away.

        Args:
            origins: (rays, 3), in RAS millimetres.
            directions: (rays, 3), or one for all.
        """
        tree, vertices, triangles = self._search_tree()
        rays = (np.array(each, np.float64, order="C") for each in np.broadcast_arrays(origins, directions))
        return tree.intersect_ray_first(vertices, triangles, *rays)[:2]

    def _search_tree(self) -> _SearchTree:
        if self not in _search_trees:
            import igl

            vertices = np.ascontiguousarray(self.vertices, np.float64)
            triangles = np.ascontiguousarray(self.triangles, np.int64)
            tree = igl.AABB()
            tree.init(vertices, triangles)
            _search_trees[self] = _SearchTree(tree, vertices, triangles)
        return _search_trees[self]

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points spread evenly by area, whatever the triangles' sizes, and the normals there.

        Args:
            count: How many points. The same count gives the same points.
        """
        cumulative = np.cumsum(self.triangle_areas)
        triangle = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
        place = np.random.default_rng(0).dirichlet(np.ones(3), count)
        return self.interpolate(self.vertices, triangle, place), unit(self.area_vectors[triangle])

    def interpolate(self, values: np.ndarray, triangle: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Values at the places that `closest` found.

        Args:
            values: One number or vector for each vertex.
            triangle: The triangle of each place.
            place: Its barycentric coordinates there, (places, 3).
        """
        return np.einsum("nc,nc...->n...", place, values[self.triangles[triangle]])

    def is_border(self, triangle: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Whether places that `closest` found lie on the rim, so that their points lie beyond it.

        Args:
            triangle: The triangle of each place.
            place: Its barycentric coordinates there, (places, 3).
        """
        on_edge = (self.open_edges[triangle] & (place < _ON_EDGE)).any(1)
        return on_edge | (self.on_border[self.triangles[triangle]] & (place > 1 - _ON_EDGE)).any(1)


def joined(surfaces: Sequence[Surface]) -> Surface:
    """Several surfaces as the separate pieces of one, without their maps.

    Args:
        surfaces: At least one.
    """
    starts = np.cumsum([0, *(len(each.vertices) for each in surfaces[:-1])])
    triangles = [each.triangles + start for each, start in zip(surfaces, starts, strict=True)]
    return Surface(np.vstack([each.vertices for each in surfaces]), np.vstack(triangles))


def grid_triangles(rows: int, columns: int) -> np.ndarray:
    """Triangles over row-major grid points, facing along row direction x column direction.

    Args:
        rows: The number of the grid's rows of points.
        columns: And of its columns.
    """
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
