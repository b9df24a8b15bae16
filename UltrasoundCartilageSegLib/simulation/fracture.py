"""A humerus broken along a plane, with the fragment shifted."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.surface import Surface
from ..core.transforms import unit
from .humerus import Anatomy, Humerus


@dataclass
class Fracture:
    plane: np.ndarray  # the fragment was where this is positive
    shift_mm: np.ndarray

    @classmethod
    def random(cls, rng: np.random.Generator, humerus: Humerus, step_mm: float, gap_mm: float) -> "Fracture":
        """Through a place on the front of the joint, in any direction. Step and gap hold at that place."""
        x_mm, angle = rng.uniform(-10, 10), np.radians(rng.uniform(-22, 8))
        surface = humerus.articular_surface()
        wanted = [
            x_mm,
            *humerus.radius_mm(x_mm, np.degrees(angle)) * np.array([np.cos(angle), -np.sin(angle)]),
        ]
        vertex = np.linalg.norm(surface.vertices - wanted, axis=1).argmin()
        point, normal = surface.vertices[vertex], surface.normals[vertex]
        across = unit(np.cross(normal, rng.normal(size=3)))
        across *= np.sign(across @ (point - (0, 11, 2)))  # the fragment is the smaller part
        shift_mm = rng.choice([-1, 1]) * step_mm * normal + gap_mm * across
        return cls(np.append(across, -across @ point), shift_mm)

    def parts(self, anatomy: Anatomy) -> list[Anatomy]:
        moved_plane = np.append(-self.plane[:3], self.plane[:3] @ self.shift_mm - self.plane[3])
        fragment = replace(anatomy, origin_mm=anatomy.origin_mm + self.shift_mm, cut=moved_plane)
        return [replace(anatomy, cut=self.plane), fragment]

    def broken(self, surface: Surface) -> Surface:
        is_fragment = self._heights(surface) > 0
        moved = Surface(surface.vertices + is_fragment[:, None] * self.shift_mm, surface.triangles)
        return moved.with_triangles(np.ptp(is_fragment[surface.triangles].astype(int), axis=1) == 0)

    def along_the_line(self, surface: Surface) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Points midway between the two edges of an intact `surface`, and the true step and gap at each."""
        heights = self._heights(surface)
        a, b = surface.edges[(heights[surface.edges[:, 0]] < 0) & (heights[surface.edges[:, 1]] >= 0)].T
        share = (heights[a] / (heights[a] - heights[b]))[:, None]
        edge, normals = (
            each[a] + share * (each[b] - each[a]) for each in (surface.vertices, surface.normals)
        )
        facing = np.linalg.norm(edge[:, None] - edge - self.shift_mm, axis=-1).argmin(1)
        between, normal = edge[facing] + self.shift_mm - edge, unit(normals + normals[facing])
        across = unit(self.plane[:3] - normal * (normal @ self.plane[:3])[:, None])
        return edge + between / 2, np.abs((between * normal).sum(1)), (between * across).sum(1).clip(0)

    def _heights(self, surface: Surface) -> np.ndarray:
        return surface.vertices @ self.plane[:3] + self.plane[3]
