"""The common injuries of a joint's surface, at random sizes, places and directions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.transforms import rigid, unit
from .fracture import Fracture, Piece
from .humerus import Anatomy, Humerus
from .noise import log_uniform
from .walls import plane, tube

_STEP_MM = (0.5, 10)  # each doubling is as likely, so that six in ten are under 3 mm, as in the clinic
_GAP_MM = (1, 13)  # likewise, so that half are under 4 mm
_HINGE_DEG = (8, 35)  # from barely visible on a radiograph to gross
_HINGE_DEPTH_MM = (4, 12)  # of a deep hinge: from just under the bone's surface to the joint's axis
_IMPACTED_WIDTH_MM = (3, 10)  # up to the face of the radial head, which does it
_IMPACTED_DEPTH_MM = (1, 5)  # on either side of the 2 mm at which surgery is considered
_LENGTH_PER_WIDTH = (1, 1.6)  # of an oval injury
_COMMINUTED_STEP_MM = (0.5, 4)  # of each fragment
_COMMINUTED_SPREAD_MM = (0.5, 3)  # of each fragment, away from where the breaks meet
_COMMINUTED_TURN_DEG = (3, 15)  # of each fragment, about any axis
_COMMINUTED_REACH_MM = (4, 8)  # from the main break to the one beyond it
_COMMINUTED_SKEW_DEG = 30  # the furthest that the further breaks are from square to each other
_LEAST_FRAGMENT_MM2 = 12  # of surface on the joint's front; a smaller one is a crumb
_MISSING_WIDTH_MM = (5, 12)  # a fragment that leaves its bed is seldom smaller
_MISSING_BONE_MM = (1, 4)  # the thickness of the bone that went with it
_DEFECT_WIDTH_MM = (4, 10)  # from the smallest that is treated
_PARTIAL_CHANCE = 0.3  # that a defect leaves some cartilage
_PARTIAL_SHARE = (0.5, 0.8)  # of the thickness that is then lost
_FLAP_WIDTH_MM = (6, 11)  # an assumption
_FLAP_LIFT_MM = (1, 3)  # at its free edge
_FLAP_ATTACHED_SHARE = 0.2  # of its length, which still lies on the bone
_FLOOR_MM = 8  # a local injury ends this far under the surface, short of the joint's far side
_FRONT_DEG = (-60, 50)  # the arc that a scan from the front covers
_PLACES_DEG = (-38, 32)  # the part of that where an injury is centred
_PLACES_MM = 16  # and its furthest from the joint's middle, just within the probe's reach
_EDGE_MM = 3  # how near it comes to the sides of a narrower joint
_AT_RIM_CHANCE = 0.4  # that a missing fragment takes some of the cartilage's edge with it
_DIRECTION_SPREAD_DEG = 6  # of a sagittal or coronal break about its plane
_TRIES = 50  # nearly every draw fits the bone, so this many fail only if none can
_FRONT_MIDDLE_MM = (0, 11, 2)  # of the joint; the side of a break that holds it is the larger, and stays


class _Site(NamedTuple):
    """Where on a bone an injury is, and how it runs."""

    anatomy: Anatomy
    point: np.ndarray  # on the surface
    normal: np.ndarray
    across: np.ndarray  # in the surface, square to the break and towards the joint's smaller part
    is_bare: bool

    @property
    def along(self) -> np.ndarray:
        """The direction of the break."""
        return np.cross(self.normal, self.across)

    def cleft(self) -> np.ndarray:
        """The wall of a break right through the bone, with the fragment inside it."""
        return plane(self.point, -self.across)

    def floor(self) -> np.ndarray:
        """The wall under a local injury."""
        return plane(self.point - _FLOOR_MM * self.normal, -self.normal)

    def oval(self, width_mm: float, length_mm: float) -> list[np.ndarray]:
        """The walls around and under a local injury.

        Args:
            width_mm: Across it.
            length_mm: Along it.
        """
        return [tube(self.point, np.array([self.across, self.along]), (width_mm, length_mm)), self.floor()]

    def moved(self, shift_mm: np.ndarray) -> Anatomy:
        """The bone, shifted.

        Args:
            shift_mm: (3,).
        """
        return replace(self.anatomy, motion=rigid(np.zeros(3), shift_mm))


_Drawn = tuple[list[np.ndarray], list[Piece]]  # a fracture's walls and pieces


def sized_fracture(
    rng: np.random.Generator, humerus: Humerus, anatomy: Anatomy, step_mm: float, gap_mm: float
) -> Fracture:
    """Break the joint through a place in the middle of its front, in any direction.

    Args:
        rng: The source of the place and the direction.
        humerus: The bone to break.
        anatomy: Its fields.
        step_mm: The step at that place, up or down. It differs elsewhere, as the surface curves.
        gap_mm: The gap at that place.
    """
    x_mm = rng.uniform(-10, 10) * humerus.scale
    point, normal = _surface_at(humerus, x_mm, rng.uniform(-22, 8))
    across = unit(np.cross(normal, rng.normal(size=3)))
    across *= np.sign(across @ (point - np.multiply(_FRONT_MIDDLE_MM, humerus.scale)))
    site = _Site(anatomy, point, normal, across, humerus.is_bare)
    kind = "step-and-gap" if step_mm and gap_mm else "step" if step_mm else "gap"
    return _fracture(kind, humerus, anatomy, _shifted(rng, site, step_mm, gap_mm))


def random_injury(rng: np.random.Generator, humerus: Humerus, anatomy: Anatomy, kind: str) -> Fracture:
    """Injure the joint anywhere that a scan from the front reaches.

    Args:
        rng: The source of the size, the place and the direction.
        humerus: The bone to injure.
        anatomy: Its fields.
        kind: One of `hardships.INJURIES`.
    """
    for _ in range(_TRIES):
        at_rim = kind == "missing" and rng.random() < _AT_RIM_CHANCE
        site = _random_site(rng, humerus, anatomy, at_rim)
        fracture = _fracture(kind, humerus, anatomy, _KINDS[kind](rng, site))
        surface, parts = fracture.divided
        front_areas = surface.triangle_areas * _is_in_front(
            humerus, surface.vertices[surface.triangles[:, 0]]
        )
        areas = np.bincount(parts, front_areas, len(fracture.pieces) + 1)
        if areas.min() >= _LEAST_FRAGMENT_MM2 and areas.argmax() == 0:
            return fracture
    raise InputError(f"This bone has no room for an injury of the kind '{kind}'. Choose another seed.")


def _fracture(kind: str, humerus: Humerus, anatomy: Anatomy, drawn: _Drawn) -> Fracture:
    walls, pieces = drawn
    surface, bone_side = humerus.articular_surface(), humerus.bone_side_surface().vertices
    return Fracture(kind, anatomy, surface, bone_side, np.array(walls), pieces)


def _surface_at(humerus: Humerus, x_mm: float, angle_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """The nearest vertex of the articular surface, and its normal."""
    radius_mm, angle = humerus.radius_mm(x_mm, angle_deg), np.radians(angle_deg)
    wanted = [x_mm, radius_mm * np.cos(angle), -radius_mm * np.sin(angle)]
    surface = humerus.articular_surface()
    vertex = np.linalg.norm(surface.vertices - wanted, axis=1).argmin()
    return surface.vertices[vertex], surface.normals[vertex]


def _is_in_front(humerus: Humerus, points: np.ndarray) -> np.ndarray:
    x, y, z = points.T
    angles_deg = np.degrees(np.arctan2(-z, y))
    return (np.abs(x) <= humerus.width_mm / 2) & (angles_deg > _FRONT_DEG[0]) & (angles_deg < _FRONT_DEG[1])


def _random_site(rng: np.random.Generator, humerus: Humerus, anatomy: Anatomy, at_rim: bool) -> _Site:
    """A sagittal, a coronal and an oblique break are equally likely."""
    reach_mm = min(_PLACES_MM, humerus.width_mm / 2 - _EDGE_MM)
    x_mm, angle_deg = rng.uniform(-reach_mm, reach_mm), rng.uniform(*_PLACES_DEG)
    if at_rim and rng.random() < 0.5:
        x_mm = np.sign(x_mm) * (humerus.width_mm / 2 - _EDGE_MM)
    elif at_rim:
        angle_deg = _PLACES_DEG[0] - np.degrees(_EDGE_MM / humerus.radius_mm(x_mm, angle_deg))
    point, normal = _surface_at(humerus, x_mm, angle_deg)
    turn_deg = rng.choice([0, 90, rng.choice([-1, 1]) * rng.uniform(20, 70)])
    turn = np.radians(turn_deg + rng.normal(0, _DIRECTION_SPREAD_DEG))
    around = unit(np.cross(normal, [1, 0, 0]))
    across = np.cos(turn) * np.cross(around, normal) + np.sin(turn) * around
    surface = humerus.articular_surface()
    front_areas = surface.vertex_areas * _is_in_front(humerus, surface.vertices)
    if front_areas @ np.sign((surface.vertices - point) @ across) > 0:
        across = -across
    return _Site(anatomy, point, normal, across, humerus.is_bare)


def _turned(pivot: np.ndarray, axis: np.ndarray, degrees: float) -> np.ndarray:
    motion = rigid(np.radians(degrees) * axis, np.zeros(3))
    motion[:3, 3] = pivot - motion[:3, :3] @ pivot
    return motion


def _random_oval(rng: np.random.Generator, site: _Site, widths_mm: tuple[float, float]) -> list[np.ndarray]:
    width_mm = rng.uniform(*widths_mm)
    return site.oval(width_mm, width_mm * rng.uniform(*_LENGTH_PER_WIDTH))


def _shifted(rng: np.random.Generator, site: _Site, step_mm: float, gap_mm: float) -> _Drawn:
    shift_mm = rng.choice([-1, 1]) * step_mm * site.normal + gap_mm * site.across
    return [site.cleft()], [Piece((1,), site.moved(shift_mm))]


def _hinged(rng: np.random.Generator, site: _Site) -> _Drawn:
    """A hinge on the surface bends either way. A deep one can only open, and so tips the fragment down."""
    is_deep = rng.random() < 0.5
    pivot = site.point - is_deep * rng.uniform(*_HINGE_DEPTH_MM) * site.normal
    degrees = log_uniform(rng, *_HINGE_DEG) * (1 if is_deep else rng.choice([-1, 1]))
    return [site.cleft()], [Piece((1,), replace(site.anatomy, motion=_turned(pivot, site.along, degrees)))]


def _impacted(rng: np.random.Generator, site: _Site) -> _Drawn:
    if rng.random() < 0.5:
        walls = _random_oval(rng, site, _IMPACTED_WIDTH_MM)
    else:
        half_mm = rng.uniform(*_IMPACTED_WIDTH_MM) / 2
        sides = (site.across, -site.across)
        walls = [*(plane(site.point + half_mm * side, side) for side in sides), site.floor()]
    sunk = site.moved(-log_uniform(rng, *_IMPACTED_DEPTH_MM) * site.normal)
    return walls, [Piece((1,) * len(walls), sunk)]


def _comminuted(rng: np.random.Generator, site: _Site) -> _Drawn:
    """The fragment is broken again square to the first break, and then one or both halves once more."""
    reach_mm = rng.uniform(*_COMMINUTED_REACH_MM)
    first, second = np.tan(np.radians(rng.uniform(-1, 1, 2) * _COMMINUTED_SKEW_DEG))
    sideways = unit(site.along + first * site.across)
    onwards = unit(site.across + second * site.along)
    walls = [site.cleft(), plane(site.point, -sideways), plane(site.point + reach_mm * site.across, -onwards)]
    layouts = [[(1, 0), (-1, 0)], [(1, 0), (-1, 1), (-1, -1)], [(1, 1), (1, -1), (-1, 1), (-1, -1)]]
    near_mm, beyond_mm = rng.uniform(*_COMMINUTED_SPREAD_MM, 2)
    pieces = []
    for side, onward in layouts[rng.integers(len(layouts))]:
        middle = site.point + reach_mm * (side * site.along / 2 + (1 + onward / 2) * site.across)
        motion = _turned(middle, unit(rng.normal(size=3)), log_uniform(rng, *_COMMINUTED_TURN_DEG))
        motion[:3, 3] += rng.choice([-1, 1]) * log_uniform(rng, *_COMMINUTED_STEP_MM) * site.normal
        motion[:3, 3] += near_mm * site.across + (onward == 1) * beyond_mm * onwards
        motion[:3, 3] += side * rng.uniform(*_COMMINUTED_SPREAD_MM) / 2 * sideways
        pieces.append(Piece((1, side, onward), replace(site.anatomy, motion=motion)))
    return walls, pieces


def _missing(rng: np.random.Generator, site: _Site) -> _Drawn:
    walls = _random_oval(rng, site, _MISSING_WIDTH_MM)
    bed = replace(site.moved(-log_uniform(rng, *_MISSING_BONE_MM) * site.normal), outer=site.anatomy.bone)
    return walls, [Piece((1, 1), bed, lambda _, bone: bone, is_lost=True, is_surface=site.is_bare)]


def _defect(rng: np.random.Generator, site: _Site) -> _Drawn:
    walls = _random_oval(rng, site, _DEFECT_WIDTH_MM)
    left = 1 - float(rng.uniform(*_PARTIAL_SHARE)) if rng.random() < _PARTIAL_CHANCE else 0.0

    def thinned(outer: np.ndarray, bone: np.ndarray) -> np.ndarray:
        return bone + left * (outer - bone)

    bed = replace(site.anatomy, outer=thinned(site.anatomy.outer, site.anatomy.bone), is_bone_cut=False)
    return walls, [Piece((1, 1), bed, thinned, is_lost=True, is_surface=left > 0)]


def _flap(rng: np.random.Generator, site: _Site) -> _Drawn:
    """The fluid under the flap is as dark as cartilage, so the two show as one thick layer."""
    width_mm, lift_mm = rng.uniform(*_FLAP_WIDTH_MM), rng.uniform(*_FLAP_LIFT_MM)
    length_mm = width_mm * rng.uniform(*_LENGTH_PER_WIDTH)
    towards_edge = rng.choice([-1, 1]) * site.across

    def lift(points: np.ndarray) -> np.ndarray:
        share = (points - site.point) @ towards_edge / width_mm + 0.5
        free = np.clip((share - _FLAP_ATTACHED_SHARE) / (1 - _FLAP_ATTACHED_SHARE), 0, None)
        return lift_mm * free[:, None] ** 2 * site.normal

    anatomy = site.anatomy
    x, y, z = (axis - middle for axis, middle in zip(anatomy.axes(), site.point, strict=True))
    near = np.argwhere(x**2 + y**2 + z**2 < (length_mm / 2) ** 2 + (_FLOOR_MM + 1) ** 2)
    sources = near - lift(anatomy.origin_mm + near * anatomy.voxel_mm) / anatomy.voxel_mm
    outer = anatomy.outer.copy()
    outer[tuple(near.T)] = ndimage.map_coordinates(anatomy.outer, sources.T, order=1, mode="nearest")
    flap = replace(anatomy, outer=np.minimum(outer, anatomy.bone), is_bone_cut=False)
    return site.oval(width_mm, length_mm), [Piece((1, 1), flap, lambda points, _: points + lift(points))]


_KINDS: dict[str, Callable[[np.random.Generator, _Site], _Drawn]] = {
    "step": lambda rng, site: _shifted(rng, site, log_uniform(rng, *_STEP_MM), 0),
    "gap": lambda rng, site: _shifted(rng, site, 0, log_uniform(rng, *_GAP_MM)),
    "step-and-gap": lambda rng, site: _shifted(
        rng, site, log_uniform(rng, *_STEP_MM), log_uniform(rng, *_GAP_MM)
    ),
    "hinged": _hinged,
    "impacted": _impacted,
    "comminuted": _comminuted,
    "missing": _missing,
    "defect": _defect,
    "flap": _flap,
}
