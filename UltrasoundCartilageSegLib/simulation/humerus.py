"""Seeded distal humeri.

The joint's axis is x, from medial to lateral; y is anterior and z proximal. Surfaces are radii about
that axis, at angles that run from anterior (0) towards distal.
"""

import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

from ..core.surface import Surface, grid_triangles

# The next five are from Giannicola et al., doi:10.1016/j.jse.2016.10.012.
MEAN_WIDTH_MM = 42.9  # of the articular surface
_WIDTH_RANGE_MM = (35.8, 50.2)  # likewise
_BONE_DIAMETERS_MM = (25.1, 16.9, 21.0, 19.6)  # medial ridge, groove, lateral ridge and capitellum
_THINNEST_MM = 0.4  # cartilage at its edges
_THICKEST_MM = 1.8  # and anywhere
_THICKENING_MM = 2.5  # the distance from its edge over which cartilage gains its thickness
_RIM_MM = 0.6  # over which the last of the cartilage runs out
JOINT_RADIUS_MM = 11  # a typical radius of the articular surface
SHAFT_HALF_DEPTH_MM = 7  # the bone is flat just above the joint
SHAFT_BEHIND_MM = 2  # the joint juts forward of the shaft's middle by this much

# Radii are kept in tables, with a row for each position along the axis and a column for each angle.
_STEP_MM = 0.25  # between rows; finer than the voxels that are made from them
_POSITIONS_MM = np.arange(-40, 40.01, _STEP_MM)  # past both epicondyles of the widest joint
_ANGLES = np.radians(np.arange(-120.0, 240.0))  # one a degree, with the seam inside the shaft
_SMOOTHING_ROWS = 4  # a sigma of 1 mm rounds the profile's ridges

_GRID_START_MM = (-38.0, -18.0, -30.5)  # the voxels hold the epicondyles and the forearm's bones
_GRID_STOP_MM = (38, 20, 34)  # and the start of the shaft
_SHEET_SHAPE = (100, 120)  # a mesh's vertices along and around the axis, about 0.4 mm apart
_BARE_VOXEL_MM = 0.6  # of the grid from which a bare bone is meshed; about a CT's


@dataclass
class Anatomy:
    """Tissues as fields on a grid, negative inside and roughly in millimetres near the surface."""

    outer: np.ndarray  # bone with its cartilage, indexed [x, y, z]
    bone: np.ndarray  # bone alone
    origin_mm: np.ndarray  # the first voxel's centre
    voxel_mm: float
    # Both are (walls, 3, 4); see `walls.py`. Tissue is gone outside any wall, or inside the whole hollow.
    walls: np.ndarray = field(default_factory=lambda: np.zeros((0, 3, 4)))
    hollow: np.ndarray = field(default_factory=lambda: np.zeros((0, 3, 4)))
    is_bone_cut: bool = True  # if not, they remove only cartilage
    motion: np.ndarray = field(default_factory=lambda: np.eye(4))  # of what is left, from its place

    def axes(self) -> tuple[np.ndarray, ...]:
        """The grid's x, y and z in millimetres, shaped to broadcast."""
        lines = (
            start + self.voxel_mm * np.arange(n)
            for start, n in zip(self.origin_mm, self.outer.shape, strict=True)
        )
        return np.ix_(*(line.astype(np.float32) for line in lines))

    def bone_surface(self) -> Surface:
        """The whole bone as a mesh, closed where it leaves the grid. Walls and motion are left out."""
        import igl

        padded = np.pad(self.bone, 1, constant_values=self.voxel_mm).astype(float)
        voxels = np.column_stack([axis.ravel("F") for axis in np.indices(padded.shape)]) - 1
        points = self.origin_mm + self.voxel_mm * voxels
        vertices, triangles, _ = igl.marching_cubes(padded.ravel("F"), points, *padded.shape, 0.0)
        return Surface(vertices, triangles)


class Layers(NamedTuple):
    """A joint as tables, with a row for each position along its axis and a column for each angle."""

    x_mm: np.ndarray
    angle: np.ndarray  # in radians
    inside_mm: np.ndarray  # from the cartilage's edge, and negative beyond it
    bone_mm: np.ndarray  # radius
    articular_mm: np.ndarray  # radius


def table_places() -> tuple[np.ndarray, ...]:
    """The millimetres along the axis, and the radians about it, of each entry of a table of radii."""
    return np.meshgrid(_POSITIONS_MM, _ANGLES, indexing="ij")


class Humerus:
    """Trochlea, capitellum, epicondyles and shaft, with published dimensions and their spread.

    Args:
        seed: Decides every dimension.

    Attributes:
        width_mm: Of the articular surface, along the joint's axis.
        scale: Its size against an average adult's, by which whatever lies around it is sized.
        is_bare: Whether it has no cartilage, so that the whole bone's surface stands for the articular one.
    """

    scale = 1.0
    is_bare = False
    _sunk_mm: np.ndarray | None = None  # a table of how far the shaft gives way to a joint that lies deeper

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 0])
        self.width_mm = float(np.clip(rng.normal(MEAN_WIDTH_MM, 3), *_WIDTH_RANGE_MM))
        self._shape(rng)

    def _shape(self, rng: np.random.Generator) -> None:
        """Draw the tables of radii for a joint of this width."""
        x, angle = table_places()
        across = x / self.width_mm + 0.5  # 0 to 1 over the cartilage
        on_capitellum = 1 / (1 + np.exp(-(across - 0.62) * 20))  # rises from 0 to 1 at the trough
        self._bone_radius = self._draw_bone_radius(rng, across, angle, on_capitellum)

        # Cartilage starts on a wavy line at the front, and wraps less far around the capitellum.
        start_deg = rng.uniform(-62, -48) + 6 * np.sin(7 * across[:, 0] + rng.uniform(0, 6))
        end_deg = 215 - on_capitellum[:, 0] * rng.uniform(80, 100)
        self._outline(start_deg, end_deg)
        self._cover(self._draw_thickness(rng, across, angle))

    def _outline(self, start_deg: np.ndarray, end_deg: np.ndarray) -> None:
        """Set the arc that cartilage covers in each row."""
        x, angle = table_places()
        self._arc_start = np.radians(start_deg)
        self._arc_end = np.radians(end_deg)
        inside_arc = np.minimum(angle - self._arc_start[:, None], self._arc_end[:, None] - angle)
        self._inside_mm = np.minimum(self.width_mm / 2 - np.abs(x), inside_arc * JOINT_RADIUS_MM)

    def _cover(self, thickness_mm: np.ndarray) -> None:
        """Lay cartilage over the bone, with this thickness along the normal."""
        slope = np.gradient(self._bone_radius, _STEP_MM, axis=0)
        self._radial_thickness = thickness_mm * np.hypot(1, slope)

    def _draw_bone_radius(
        self, rng: np.random.Generator, across: np.ndarray, angle: np.ndarray, on_capitellum: np.ndarray
    ) -> np.ndarray:
        # The groove winds slightly, like a screw's thread.
        near_groove = np.exp(-((across - 0.3) ** 2) / 0.08)
        wound = across + rng.uniform(0.01, 0.03) * np.sin(angle) * near_groove
        profile = self._draw_profile(rng)
        radius_mm = profile(np.clip(wound, profile.x[0], profile.x[-1]))
        # The capitellum sits forward of the trochlea's axis, and neither is quite round.
        forward_mm = rng.uniform(0.4, 1.1)
        radius_mm += on_capitellum * forward_mm * np.cos(angle - rng.uniform(0, 0.6))
        ovality_mm = rng.uniform(0.1, 0.35)
        radius_mm += ovality_mm * np.cos(2 * angle + rng.uniform(0, 2) + 2 * across)
        return ndimage.gaussian_filter(radius_mm, (_SMOOTHING_ROWS, 0))

    def _draw_profile(self, rng: np.random.Generator) -> PchipInterpolator:
        """The bone's radius in millimetres, against the share of the way across the cartilage."""
        scale = self.width_mm / MEAN_WIDTH_MM
        medial, groove, ridge, capitellum = (
            (diameter / 2 + rng.normal(0, 0.3)) * scale for diameter in _BONE_DIAMETERS_MM
        )
        knots = {
            -0.45: -4.0,  # past the bone's end
            -0.3: 5.0,  # the medial epicondyle
            -0.1: medial - 4.5,
            0.03: medial,
            0.29 + rng.normal(0, 0.015): groove,
            0.52 + rng.normal(0, 0.01): ridge,
            0.63: capitellum - 0.7,  # the trough between trochlea and capitellum
            0.8 + rng.normal(0, 0.01): capitellum + 0.3,
            1.0: capitellum - 2.2,
            1.16: 5.0,  # the lateral epicondyle
            1.45: -8.0,  # past the bone's end
        }
        return PchipInterpolator(list(knots), list(knots.values()))

    def _draw_thickness(self, rng: np.random.Generator, across: np.ndarray, angle: np.ndarray) -> np.ndarray:
        """Cartilage's thickness in millimetres, along the normal."""
        # It peaks between trochlea and capitellum, at 1.27 ± 0.17 mm (doi:10.2106/jbjs.oa.19.00011).
        peak_mm = np.clip(rng.normal(1.3, 0.17), 1.0, 1.7)
        near_peak = np.exp(-((across - 0.57) ** 2) / 0.03)
        thickness_mm = peak_mm * (0.78 + 0.22 * near_peak)
        thickness_mm *= 1 + 0.1 * np.sin(1.5 * angle + 5 * across + rng.uniform(0, 6))  # a gentle ripple
        from_edge = np.tanh(np.maximum(self._inside_mm, 0) / _THICKENING_MM)
        return np.minimum(_THINNEST_MM + (thickness_mm - _THINNEST_MM) * from_edge, _THICKEST_MM)

    def layers(self) -> Layers:
        """The joint's shape."""
        x, angle = table_places()
        return Layers(
            x, angle, self._inside_mm, self._bone_radius, self._bone_radius + self._radial_thickness
        )

    def with_radii(self, bone_mm: np.ndarray, articular_mm: np.ndarray) -> "Humerus":
        """The same bone with a joint of another shape.

        Args:
            bone_mm: A table like those of `layers`.
            articular_mm: Likewise.
        """
        other = copy.copy(self)
        vars(other).pop("_articular", None)
        other._bone_radius, other._radial_thickness = bone_mm, articular_mm - bone_mm
        sunk_mm = np.maximum(self._bone_radius - bone_mm, 0)
        other._sunk_mm = sunk_mm if self._sunk_mm is None else sunk_mm + self._sunk_mm
        return other

    def bared(self) -> "Humerus":
        """The same bone without its cartilage."""
        other = self.with_radii(self._bone_radius, self._bone_radius)
        other._articular = other.anatomy(_BARE_VOXEL_MM).bone_surface()
        other.is_bare = True
        return other

    def anatomy(self, voxel_mm: float = 0.35) -> Anatomy:
        """The bone and its cartilage as fields for ray casting.

        Args:
            voxel_mm: The grid's spacing.
        """
        origin, far_corner = self._grid_mm()
        x, y, z = (
            np.arange(start, stop, voxel_mm, dtype=np.float32)
            for start, stop in zip(origin, far_corner, strict=True)
        )
        radius = np.hypot(y[:, None], z)
        from_seam = (np.arctan2(-z, y[:, None]) - _ANGLES[0]) % (2 * np.pi)
        from_seam_deg = np.minimum(np.degrees(from_seam), len(_ANGLES) - 1.001)  # so a next column exists
        column = from_seam_deg.astype(int)
        share = (from_seam_deg % 1).astype(np.float32)

        def height_above(radii: np.ndarray) -> np.ndarray:
            rows = ndimage.map_coordinates(
                radii.astype(np.float32),
                np.meshgrid(_table_row(x), np.arange(len(_ANGLES)), indexing="ij"),
                order=1,
            )
            return radius - rows[:, column] * (1 - share) - rows[:, column + 1] * share

        covering = self._radial_thickness * np.clip(self._inside_mm / _RIM_MM + 0.5, 0, 1)
        shaft = self._shaft(x, y, z)
        if self._sunk_mm is not None:
            shaft = shaft + radius - height_above(self._sunk_mm)
        outer = np.minimum(height_above(self._bone_radius + covering), shaft)
        bone = np.minimum(height_above(self._bone_radius), shaft)
        return Anatomy(outer, bone, origin, voxel_mm)

    def _grid_mm(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners of the box that the voxels fill."""
        return np.array(_GRID_START_MM), np.array(_GRID_STOP_MM, float)

    def _shaft(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return shaft_field(x, y, z, SHAFT_HALF_DEPTH_MM)

    def radius_mm(self, x_mm: float, angle_deg: float) -> float:
        """The articular surface's distance from the joint's axis.

        Args:
            x_mm: Along the axis, from the joint's middle towards lateral.
            angle_deg: About the axis, from anterior towards distal.
        """
        index = [[_table_row(x_mm)], [angle_deg - np.degrees(_ANGLES[0])]]
        return float(ndimage.map_coordinates(self._bone_radius + self._radial_thickness, index, order=1)[0])

    def articular_surface(self) -> Surface:
        """The top of the cartilage, as an open mesh."""
        return self._articular

    @cached_property
    def _articular(self) -> Surface:
        return self._sheet(self._bone_radius + self._radial_thickness)

    def bone_side_surface(self) -> Surface:
        """The cartilage's underside, whose vertices pair with the articular surface's."""
        return self._articular if self.is_bare else self._sheet(self._bone_radius)

    def cartilage_solid(self) -> Surface:
        """The closed shell that segmenting an MRI would give. Of a bare bone, it is the whole bone."""
        top = self.articular_surface()
        if self.is_bare:
            return top
        bottom = self.bone_side_surface()
        count = len(top.vertices)
        # Two triangles join each edge of the top's border to the one beneath it.
        a, b = top.edges[top.open_edges.ravel()].T
        rim = np.column_stack([b, a, a + count, b, a + count, b + count]).reshape(-1, 3)
        triangles = np.vstack([top.triangles, bottom.triangles[:, ::-1] + count, rim])
        return Surface(np.vstack([top.vertices, bottom.vertices]), triangles)

    def _sheet(self, radii: np.ndarray) -> Surface:
        """Mesh a table of radii over the part that cartilage covers."""
        along, around = _SHEET_SHAPE
        x = np.linspace(-0.5, 0.5, along)[:, None] * self.width_mm
        start = np.interp(x, _POSITIONS_MM, self._arc_start)
        end = np.interp(x, _POSITIONS_MM, self._arc_end)
        angle = start + (end - start) * np.linspace(0, 1, around)
        x = np.broadcast_to(x, angle.shape)
        radius = ndimage.map_coordinates(radii, [_table_row(x), np.degrees(angle - _ANGLES[0])], order=1)
        points = np.stack([x, radius * np.cos(angle), -radius * np.sin(angle)], -1)
        return Surface(points.reshape(-1, 3), grid_triangles(*angle.shape))


def _table_row(x_mm: np.ndarray | float) -> np.ndarray:
    return (x_mm - _POSITIONS_MM[0]) / _STEP_MM


def shaft_field(x: np.ndarray, y: np.ndarray, z: np.ndarray, half_depth_mm: np.ndarray | float) -> np.ndarray:
    """The field of an elliptical shaft, set back from the joint's axis and starting 2 mm above it.

    Args:
        x: The grid's positions along the joint's axis, in millimetres.
        y: And forwards.
        z: And proximally.
        half_depth_mm: From the shaft's middle to its front or back, which may differ from voxel to voxel.
    """
    half_width_mm = 22 - 0.3 * np.clip(z, 0, 30)  # it narrows proximally
    ellipse = np.hypot(x[:, None, None] / half_width_mm, (y[:, None] + SHAFT_BEHIND_MM) / half_depth_mm)
    return np.maximum((ellipse - 1) * half_depth_mm, 2 - z)
