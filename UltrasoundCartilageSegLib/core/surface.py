"""Triangle meshes, in RAS millimetres."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .transforms import apply, unit


@dataclass(eq=False)
class Surface:
    vertices: np.ndarray
    triangles: np.ndarray
    maps: dict[str, np.ndarray] = field(default_factory=dict)  # one value for each vertex

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """Each triangle's normal, as long as its area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a) / 2

    @cached_property
    def triangle_areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors, axis=1)

    @property
    def area_mm2(self) -> float:
        return float(self.triangle_areas.sum())

    @cached_property
    def vertex_areas(self) -> np.ndarray:
        return self.sum_at_vertices(self.triangle_areas) / 3

    @cached_property
    def normals(self) -> np.ndarray:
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

    @property
    def length_mm(self) -> float:
        """The extent along the longest principal axis."""
        axis = np.linalg.eigh(np.cov(self.vertices.T))[1][:, -1]
        return float(np.ptp(self.vertices @ axis))

    def sum_at_vertices(self, triangle_values: np.ndarray) -> np.ndarray:
        return np.bincount(self.triangles.ravel(), triangle_values.repeat(3), len(self.vertices))

    def smoothed(self, values: np.ndarray, rounds: int) -> np.ndarray:
        """Each vertex's value averaged with its neighbours', `rounds` times over."""
        counts = np.maximum(self.sum_at_vertices(np.ones(len(self.triangles))), 1)
        for _ in range(rounds):
            values = self.sum_at_vertices(values[self.triangles].mean(1)) / counts
        return values

    def without_small_pieces(self, least_mm2: float) -> "Surface":
        if not len(self.triangles):
            return self
        return self.with_vertices(np.bincount(self.pieces, self.vertex_areas)[self.pieces] >= least_mm2)

    def with_triangles(self, keep: np.ndarray) -> "Surface":
        triangles = self.triangles[keep]
        used = np.zeros(len(self.vertices), bool)
        used[triangles] = True
        maps = {name: values[used] for name, values in self.maps.items()}
        return Surface(self.vertices[used], (np.cumsum(used) - 1)[triangles], maps)

    def with_vertices(self, keep: np.ndarray) -> "Surface":
        return self.with_triangles(keep[self.triangles].all(1))

    def moved(self, matrix: np.ndarray) -> "Surface":
        mirrored = np.linalg.det(matrix) < 0
        triangles = self.triangles[:, ::-1] if mirrored else self.triangles
        return Surface(apply(matrix, self.vertices), triangles, dict(self.maps))

    def flipped(self) -> "Surface":
        return Surface(self.vertices, self.triangles[:, ::-1], dict(self.maps))

    def closest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point: its distance, the nearest triangle, and the barycentric place in it."""
        tree, vertices, triangles = self._search_tree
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

    @cached_property
    def _search_tree(self) -> tuple[Any, np.ndarray, np.ndarray]:
        import igl

        vertices = np.ascontiguousarray(self.vertices, np.float64)
        triangles = np.ascontiguousarray(self.triangles, np.int64)
        tree = igl.AABB()
        tree.init(vertices, triangles)
        return tree, vertices, triangles

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points spread evenly by area, whatever the triangles' sizes, and the normals there."""
        cumulative = np.cumsum(self.triangle_areas)
        triangle = np.searchsorted(cumulative, (np.arange(count) + 0.5) / count * cumulative[-1])
        place = np.random.default_rng(0).dirichlet(np.ones(3), count)
        return self.interpolate(self.vertices, triangle, place), unit(self.area_vectors[triangle])

    def interpolate(self, values: np.ndarray, triangle: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Per-vertex `values` at the places that `closest` found."""
        return np.einsum("nc,nc...->n...", place, values[self.triangles[triangle]])

    def is_border(self, triangle: np.ndarray, place: np.ndarray) -> np.ndarray:
        """Whether places that `closest` found lie on the rim, so that their points lie beyond it."""
        on_edge = (self.open_edges[triangle] & (place < 1e-6)).any(1)
        return on_edge | (self.on_border[self.triangles[triangle]] & (place > 1 - 1e-6)).any(1)


def grid_triangles(rows: int, columns: int) -> np.ndarray:
    """Triangles over row-major grid points, facing along row direction x column direction."""
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]
    return np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
