"""The true figures of a simulated injury, which owe nothing to any method of finding one."""

import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..core.surface import Surface, joined
from ..core.transforms import apply, unit
from .fracture import Fracture

_FORMAT_VERSION = 1  # of the file of a true fracture
_SPACING_MM = 0.5  # between a line's points
_RIM_SPACING_MM = 0.02  # between the points of a rim among which the facing one is sought
_POINTS_PER_MM2 = 2  # of a fragment's surface
_IN_FIELD_MM = 1.5  # from where a scan line met the surface; about the beam's thickness and a frame's spacing
_ON_SURFACE_MM = 0.3  # a scan line that ended further from the surface met another bone, or the shaft
_ATTACHED_MM = 0.05  # a flap's edge that has risen less is not torn
_WIDTH_DIRECTIONS = 180  # in which a hole's width is tried
_DECIMALS = 6  # in the file; a nanometre


@dataclass
class TrueLine:
    """One break between two parts of the surface, or the rim of a hole.

    Attributes:
        parts: The two that it divides. 0 stays, and fragments count from 1, as does a hole's floor or a flap.
        points: (points, 3) millimetres in order along it, midway between its edges.
        edges: (2, points, 3) the facing points of those two parts.
        step_mm: At each point, along the mean of the edges' normals. A hole's is its depth.
        gap_mm: Across the line and square to that normal, and never below 0. A hole's is its smallest width.
        in_field: Whether both parts were scanned there.
    """

    parts: tuple[int, int]
    points: np.ndarray
    edges: np.ndarray
    step_mm: np.ndarray
    gap_mm: np.ndarray
    in_field: np.ndarray


@dataclass
class TrueFragment:
    """A piece that moved as a whole.

    Attributes:
        motion: (4, 4) from where it belongs to where it lies.
        shift_mm: How far the centroid of its articular surface moved.
        rotation_deg: How far it turned.
        points: (points, 3) millimetres, spread evenly over that surface where it lies.
        in_field: Whether each of them was scanned.
    """

    motion: np.ndarray
    shift_mm: float
    rotation_deg: float
    points: np.ndarray
    in_field: np.ndarray


@dataclass
class TrueFracture:
    """An injury as it really is, in the sweep's coordinates where the limb first lay.

    Attributes:
        kind: One of `hardships.INJURIES`.
        lines: Every break in the articular surface, scanned or not.
        fragments: A hole or a flap has none.
    """

    kind: str
    lines: list[TrueLine]
    fragments: list[TrueFragment]

    @classmethod
    def of(cls, fracture: Fracture, anatomy_to_reference: np.ndarray, met: np.ndarray) -> "TrueFracture":
        """Work out an injury's figures.

        Args:
            fracture: The injury.
            anatomy_to_reference: (4, 4) from its coordinates to the sweep's.
            met: (points, 3) where usable scan lines met anything, in the sweep's coordinates.
        """
        # Each part has its own field, or a break just beyond the scan's edge would count as scanned.
        in_anatomy = apply(np.linalg.inv(anatomy_to_reference), met)
        distances_mm, triangles, _ = joined(fracture.parts).closest(in_anatomy)
        owners = np.concatenate([[n] * len(part.triangles) for n, part in enumerate(fracture.parts)])
        met_parts = np.where(distances_mm < _ON_SURFACE_MM, owners[triangles], -1)
        fields = [KDTree(met[met_parts == number]) for number in range(len(fracture.parts))]
        return cls(
            fracture.kind,
            list(_lines(fracture, anatomy_to_reference, fields)),
            list(_fragments(fracture, anatomy_to_reference, fields)),
        )

    def in_field(self) -> dict[str, float]:
        """The largest step, gap and rotation of which any part was scanned."""
        rotations = [each.rotation_deg for each in self.fragments if each.in_field.any()]
        return {
            name: max(
                (float(getattr(each, name)[each.in_field].max(initial=0)) for each in self.lines), default=0
            )
            for name in ("step_mm", "gap_mm")
        } | {"rotation_deg": max(rotations, default=0)}

    def to_dict(self) -> dict[str, Any]:
        """What true-fracture.json holds."""

        def plain(value: Any) -> Any:
            if isinstance(value, np.ndarray):
                return (value if value.dtype == bool else value.round(_DECIMALS)).tolist()
            return value

        figures = asdict(self, dict_factory=lambda items: {name: plain(value) for name, value in items})
        return {"format_version": _FORMAT_VERSION, "largest_in_field": self.in_field(), **figures}


def _is_scanned(points: np.ndarray, field: KDTree) -> np.ndarray:
    return np.isfinite(field.query(points, distance_upper_bound=_IN_FIELD_MM)[0])


def _fragments(fracture: Fracture, to_reference: np.ndarray, fields: list[KDTree]) -> Iterator[TrueFragment]:
    for piece, part, field in zip(fracture.pieces, fracture.parts[1:], fields[1:], strict=True):
        if piece.reshaped:
            continue
        motion = piece.body.motion
        centroid = np.average(part.vertices, 0, part.vertex_areas)
        points = apply(to_reference, part.sample(round(part.area_mm2 * _POINTS_PER_MM2))[0])
        yield TrueFragment(
            motion=to_reference @ motion @ np.linalg.inv(to_reference),
            shift_mm=float(np.linalg.norm(centroid - apply(np.linalg.inv(motion), centroid))),
            rotation_deg=float(np.degrees(Rotation.from_matrix(motion[:3, :3]).magnitude())),
            points=points,
            in_field=_is_scanned(points, field),
        )


def _lines(fracture: Fracture, to_reference: np.ndarray, fields: list[KDTree]) -> Iterator[TrueLine]:
    surface, parts = fracture.divided
    placed = [surface, *(piece.displaced(surface) for piece in fracture.pieces)]
    for first, second in itertools.combinations(range(len(placed)), 2):
        piece = fracture.pieces[second - 1]
        for chain in _borders(surface, parts == first, parts == second):
            if piece.reshaped:
                chain = _torn(chain, placed[first], placed[second])
            if len(chain) < 2:
                continue
            edges, step_mm, gap_mm = _measured(chain, placed[first], placed[second], not piece.reshaped)
            if piece.is_lost:
                gap_mm[:] = _smallest_width_mm(surface.with_triangles(parts == second))
            edges = apply(to_reference, edges)
            in_field = _is_scanned(edges[0], fields[first]) & _is_scanned(edges[1], fields[second])
            yield TrueLine((first, second), edges.mean(0), edges, step_mm, gap_mm, in_field)


def _borders(surface: Surface, on_left: np.ndarray, on_right: np.ndarray) -> Iterator[np.ndarray]:
    """The chains of vertices between two sets of triangles. A closed one ends where it starts."""
    left, right = (surface.edges[each.repeat(3)] for each in (on_left, on_right))
    count = len(surface.vertices)
    following = dict(left[np.isin(left @ [count, 1], right @ [1, count])].tolist())
    while following:
        chain = [min(following.keys() - following.values() or following)]
        while chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        yield np.array(chain)


def _torn(chain: np.ndarray, rest: Surface, piece: Surface) -> np.ndarray:
    """The longest stretch of a rim along which a piece has come away."""
    is_torn = np.linalg.norm(piece.vertices[chain] - rest.vertices[chain], axis=1) > _ATTACHED_MM
    if chain[0] == chain[-1] and not is_torn.all():
        chain, is_torn = (np.roll(each[:-1], -is_torn.argmin()) for each in (chain, is_torn))
    stretches = np.split(chain, np.flatnonzero(~is_torn))
    return max([stretches[0], *(each[1:] for each in stretches[1:])], key=len)


def _measured(
    chain: np.ndarray, left: Surface, right: Surface, can_slide: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A break's facing edges, steps and gaps, from the two places to which its vertices have gone."""
    middle = (left.vertices[chain] + right.vertices[chain]) / 2
    along_mm = np.append(0, np.cumsum(np.linalg.norm(np.diff(middle, axis=0), axis=1)))

    def resampled(values: np.ndarray, spacing_mm: float) -> np.ndarray:
        places = np.linspace(0, along_mm[-1], max(2, round(along_mm[-1] / spacing_mm) + 1))
        return np.column_stack([np.interp(places, along_mm, axis) for axis in values.T])

    points = resampled(middle, _SPACING_MM)
    edges, normal, tangent = [], np.zeros_like(points), np.zeros_like(points)
    for side in (left, right):
        rim = resampled(side.vertices[chain], _RIM_SPACING_MM)
        # Sliding along the break opens neither a step nor a gap, so each edge is the nearest of its rim.
        facing = KDTree(rim if can_slide else resampled(middle, _RIM_SPACING_MM)).query(points)[1]
        edges.append(rim[facing])
        normal += unit(resampled(side.maps["normal"][chain], _RIM_SPACING_MM))[facing]
        tangent += unit(np.gradient(rim, axis=0))[facing]
    between = edges[1] - edges[0]
    gap_mm = (between * unit(np.cross(tangent, normal))).sum(1).clip(0)
    return np.array(edges), np.abs((between * unit(normal)).sum(1)), gap_mm


def _smallest_width_mm(patch: Surface) -> float:
    """Seen along its mean normal."""
    _, *in_plane = np.linalg.svd(patch.area_vectors.sum(0)[None])[2]
    angles = np.linspace(0, np.pi, _WIDTH_DIRECTIONS)
    directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ in_plane
    return float(np.ptp(patch.vertices @ directions.T, axis=0).min())
