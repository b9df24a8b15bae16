"""Seeded distal humeri.

The joint's axis is x, from medial to lateral; y is anterior and z proximal. Surfaces are radii about
that axis, at angles that run from anterior (0) towards distal.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from ..core.surface import Surface, grid_triangles

_STEP_MM = 0.25
_ANGLES = np.radians(np.arange(-120.0, 240.0))
_POSITIONS_MM = np.arange(-40, 40.01, _STEP_MM)
_RIM_MM = 0.6  # over which the last of the cartilage runs out
THICKNESS_RANGE_MM = (0.4, 1.8)


@dataclass
class Anatomy:
    """Tissues as fields on a grid, negative inside and roughly in millimetres near the surface."""

    outer: np.ndarray  # bone with its cartilage, indexed [x, y, z]
    bone: np.ndarray
    origin_mm: np.ndarray
    voxel_mm: float
    cut: np.ndarray = field(
        default_factory=lambda: np.array([0, 0, 0, -99.0])
    )  # gone where this plane is > 0

    def axes(self) -> tuple[np.ndarray, ...]:
        """The grid's x, y and z, shaped to broadcast."""
        lines = (
            start + self.voxel_mm * np.arange(n)
            for start, n in zip(self.origin_mm, self.outer.shape, strict=True)
        )
        return np.ix_(*(line.astype(np.float32) for line in lines))


class Humerus:
    """Trochlea, capitellum, epicondyles and shaft, with published dimensions and their spread."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])
        self.width_mm = float(np.clip(rng.normal(42.9, 3), 35.8, 50.2))
        x, angle = np.meshgrid(_POSITIONS_MM, _ANGLES, indexing="ij")
        across = x / self.width_mm + 0.5  # 0 to 1 over the cartilage
        # The groove winds slightly, like a screw's thread.
        wound = across + rng.uniform(0.01, 0.03) * np.sin(angle) * np.exp(-((across - 0.3) ** 2) / 0.08)
        radius = self._profile(rng)(np.clip(wound, -0.45, 1.45))
        # The capitellum sits forward of the trochlea's axis and is not quite round.
        lateral = 1 / (1 + np.exp(-(across - 0.62) * 20))
        radius += lateral * rng.uniform(0.4, 1.1) * np.cos(angle - rng.uniform(0, 0.6))
        radius += rng.uniform(0.1, 0.35) * np.cos(2 * angle + rng.uniform(0, 2) + 2 * across)
        self._bone_radius = ndimage.gaussian_filter(radius, (4, 0))
        self._arc_start = np.radians(rng.uniform(-62, -48) + 6 * np.sin(7 * across[:, 0] + rng.uniform(0, 6)))
        self._arc_end = np.radians(215 - lateral[:, 0] * rng.uniform(80, 100))
        self._inside_mm = np.minimum(
            self.width_mm / 2 - np.abs(x),
            np.minimum(angle - self._arc_start[:, None], self._arc_end[:, None] - angle) * 11,
        )
        peak = np.clip(rng.normal(1.3, 0.17), 1.0, 1.7)
        thickness = peak * (0.78 + 0.22 * np.exp(-((across - 0.57) ** 2) / 0.03))
        thickness *= 1 + 0.1 * np.sin(1.5 * angle + 5 * across + rng.uniform(0, 6))
        thinnest = THICKNESS_RANGE_MM[0]
        thickness = thinnest + (thickness - thinnest) * np.tanh(np.maximum(self._inside_mm, 0) / 2.5)
        slope = np.gradient(self._bone_radius, _STEP_MM, axis=0)
        self._radial_thickness = np.minimum(thickness, THICKNESS_RANGE_MM[1]) * np.hypot(1, slope)

    def _profile(self, rng: np.random.Generator) -> PchipInterpolator:
        """Bone radius across the joint: ridge, groove, ridge, trough, capitellum, then epicondyles."""
        scale = self.width_mm / 42.9
        medial, groove, ridge, capitellum = (
            (diameter / 2 + rng.normal(0, 0.3)) * scale for diameter in (25.1, 16.9, 21.0, 19.6)
        )
        knots = {
            -0.45: -4.0,
            -0.3: 5.0,
            -0.1: medial - 4.5,
            0.03: medial,
            0.29 + rng.normal(0, 0.015): groove,
            0.52 + rng.normal(0, 0.01): ridge,
            0.63: capitellum - 0.7,
            0.8 + rng.normal(0, 0.01): capitellum + 0.3,
            1.0: capitellum - 2.2,
            1.16: 5.0,
            1.45: -8.0,
        }
        return PchipInterpolator(list(knots), list(knots.values()))

    def anatomy(self, voxel_mm: float = 0.35) -> Anatomy:
        origin = np.array([-38.0, -18.0, -30.5])
        x, y, z = (
            np.arange(start, stop, voxel_mm, dtype=np.float32)
            for start, stop in zip(origin, (38, 20, 34), strict=True)
        )
        radius = np.hypot(y[:, None], z)
        turn = (np.arctan2(-z, y[:, None]) - _ANGLES[0]) % (2 * np.pi)
        turn = np.minimum(np.degrees(turn), len(_ANGLES) - 1.001)
        column, share = turn.astype(int), (turn % 1).astype(np.float32)

        def radial(table: np.ndarray) -> np.ndarray:
            rows = ndimage.map_coordinates(
                table.astype(np.float32),
                np.meshgrid((x - _POSITIONS_MM[0]) / _STEP_MM, np.arange(len(_ANGLES)), indexing="ij"),
                order=1,
            )
            return radius - rows[:, column] * (1 - share) - rows[:, column + 1] * share

        half_width = 22 - 0.3 * np.clip(z, 0, 30)
        shaft = (np.hypot(x[:, None, None] / half_width, (y[:, None] + 2) / 7) - 1) * 7
        shaft = np.maximum(shaft, 2 - z)
        covering = self._radial_thickness * np.clip(self._inside_mm / _RIM_MM + 0.5, 0, 1)
        outer, bone = radial(self._bone_radius + covering), radial(self._bone_radius)
        return Anatomy(np.minimum(outer, shaft), np.minimum(bone, shaft), origin, voxel_mm)

    def radius_mm(self, x_mm: float, angle_deg: float) -> float:
        """Of the articular surface."""
        index = [[(x_mm - _POSITIONS_MM[0]) / _STEP_MM], [angle_deg - np.degrees(_ANGLES[0])]]
        return float(ndimage.map_coordinates(self._bone_radius + self._radial_thickness, index, order=1)[0])

    def articular_surface(self) -> Surface:
        return self._articular

    @cached_property
    def _articular(self) -> Surface:
        return self._sheet(self._bone_radius + self._radial_thickness)

    def bone_side_surface(self) -> Surface:
        return self._sheet(self._bone_radius)

    def cartilage_solid(self) -> Surface:
        """The closed shell that segmenting an MRI would give."""
        top, bottom = self.articular_surface(), self.bone_side_surface()
        count = len(top.vertices)
        a, b = top.edges[top.open_edges.ravel()].T
        rim = np.column_stack([b, a, a + count, b, a + count, b + count]).reshape(-1, 3)
        triangles = np.vstack([top.triangles, bottom.triangles[:, ::-1] + count, rim])
        return Surface(np.vstack([top.vertices, bottom.vertices]), triangles)

    def _sheet(self, radii: np.ndarray) -> Surface:
        x = np.linspace(-0.5, 0.5, 100)[:, None] * self.width_mm
        start, end = (np.interp(x, _POSITIONS_MM, arc) for arc in (self._arc_start, self._arc_end))
        angle = start + (end - start) * np.linspace(0, 1, 120)
        x = np.broadcast_to(x, angle.shape)
        index = [(x - _POSITIONS_MM[0]) / _STEP_MM, np.degrees(angle - _ANGLES[0])]
        radius = ndimage.map_coordinates(radii, index, order=1)
        points = np.stack([x, radius * np.cos(angle), -radius * np.sin(angle)], -1)
        return Surface(points.reshape(-1, 3), grid_triangles(*angle.shape))
