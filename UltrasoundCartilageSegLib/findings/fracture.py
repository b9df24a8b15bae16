"""Shows each part of a scanned surface to be intact, broken, suspect or not assessed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.contours import Placed
from ..core.surface import Surface
from ..core.tissues import Tissue
from .breaks import read_frames
from .chains import chains, spaced
from .courses import Courses
from .limits import LIMITS, Limits
from .lines import trace_breaks
from .openings import doubled_places, holes_in, is_on_ramp
from .profiles import Profiles
from .sightings import Kind, Sightings
from .verdict import Continuity, Doubt, Findings, Suspect
from .witnesses import cross_checked

_ON_SURFACE_MM = 2.5  # an edge this near the surface belongs to it, as the mesh stops short of a break
_MARKED_MM = 2.0  # the surface this near a break or a suspect place is marked with it
_SAME_INJURY_MM = 6.0  # a suspect place this near a measured break is part of it


class Assessment(NamedTuple):
    """A surface's findings, and the surface with a `continuity` map."""

    findings: Findings
    surface: Surface


def assess(
    surface: Surface,
    placed: Sequence[Placed],
    tissue: Tissue,
    frame_gap_mm: float = 0.0,
    elsewhere: np.ndarray | None = None,
    limits: Limits = LIMITS,
) -> Assessment:
    """Find and measure the breaks in a surface, and work out how much of it is shown to be intact.

    Args:
        surface: One bone's outer surface, in reference millimetres.
        placed: Each frame's contour, with its ImageToReference pose.
        tissue: The one that was scanned.
        frame_gap_mm: How far apart the frames usually lie.
        elsewhere: (points, 3) on other bones, and on what the user cut away. A joint line is no break.
        limits: The sizes and shares that decide.
    """
    profiles = Profiles.of(placed, tissue)
    sightings, is_continuous = read_frames(profiles, limits)
    courses = Courses.of(profiles, is_continuous)
    is_other = _is_beyond_joint_line(surface, sightings)
    own = surface.with_vertices(~is_other)
    elsewhere = np.vstack([surface.vertices[is_other], *([] if elsewhere is None else [elsewhere])])
    is_seen, is_crossed = (each & ~is_other for each in courses.over(surface.vertices, surface.normals, limits))
    sightings = _on_own_bone(sightings, own, elsewhere)
    sightings = cross_checked(sightings, profiles, is_continuous, limits)
    lines, suspects = trace_breaks(sightings, courses, frame_gap_mm, limits)
    places = np.vstack([doubled_places(own), surface.vertices[is_on_ramp(surface) & ~is_crossed & ~is_other]])
    places = places[spaced(places, 1.0)]
    suspects += [Suspect(places[each], Doubt.MISSING) for each in chains(places, 2.0, 4.0)]
    holes = holes_in(own)
    shares = [np.mean(courses.over(*each.filling(own), limits), 1) for each in holes]
    seen_mm2, crossed_mm2 = np.reshape(shares, (-1, 2)).T * [each.area_mm2 for each in holes]
    broken = [line.points for line in lines]
    suspects = [each for each in suspects if _is_near(each.points, broken, _SAME_INJURY_MM).mean() < 0.5]

    areas_mm2 = surface.vertex_areas
    findings = Findings(
        tuple(lines),
        tuple(suspects),
        field_area_mm2=own.area_mm2 + sum(each.area_mm2 for each in holes),
        assessed_area_mm2=float(areas_mm2 @ is_seen + seen_mm2.sum()),
        crossed_area_mm2=float(areas_mm2 @ is_crossed + crossed_mm2.sum()),
        unseen=tuple(
            own.vertices[each.rim] for each, mm2 in zip(holes, seen_mm2) if each.area_mm2 - mm2 > limits.largest_unseen_mm2
        ),
        is_in_one_piece=bool(own.vertex_areas[own.parts == 2].sum() < 30),
        limits=limits,
    )
    continuity = np.where(is_crossed, Continuity.INTACT, Continuity.NOT_ASSESSED).astype(np.uint8)
    return Assessment(findings, with_marks(surface.with_maps(continuity=continuity), findings))


def with_marks(surface: Surface, findings: Findings) -> Surface:
    """A surface whose `continuity` map shows the breaks and the suspect places.

    Args:
        surface: With that map. Its earlier marks stay.
        findings: On that surface.
    """
    continuity = surface.maps["continuity"].copy()
    broken = [line.points for line in findings.lines]
    for mark, places in ((Continuity.SUSPECT, findings.unresolved), (Continuity.BROKEN, broken)):
        continuity[_is_near(surface.vertices, places, _MARKED_MM) & (continuity < mark)] = mark
    return surface.with_maps(continuity=continuity)


def _is_beyond_joint_line(surface: Surface, sightings: Sightings) -> np.ndarray:
    """Whether each vertex lies on a piece that the rest dives under."""
    upper = sightings.at(np.isin(sightings.kinds, (Kind.FRACTURE, Kind.JOINT_LINE, Kind.OPEN_END)))
    apart_mm, nearest = cKDTree(surface.vertices).query(upper.higher_edges)
    pieces, count = surface.pieces[nearest[apart_mm < _ON_SURFACE_MM]], surface.pieces.max() + 1
    is_joint = (upper.kinds == Kind.JOINT_LINE)[apart_mm < _ON_SURFACE_MM]
    areas_mm2 = np.bincount(surface.pieces, surface.vertex_areas)
    is_other = np.bincount(pieces, is_joint, count) > np.maximum(0.3 * np.bincount(pieces, minlength=count), 3)
    return (is_other & (areas_mm2 < areas_mm2.max() / 2))[surface.pieces]


def _on_own_bone(sightings: Sightings, surface: Surface, elsewhere: np.ndarray | None) -> Sightings:
    own_mm = cKDTree(surface.vertices).query(sightings.edges)[0]
    is_own = own_mm.min(1) < _ON_SURFACE_MM
    is_overhung = cKDTree(surface.vertices).query(sightings.higher_edges)[0] > 1.5
    is_own &= ~((sightings.kinds == Kind.FRACTURE) & is_overhung & (sightings.bends > np.radians(15)))
    if elsewhere is not None and len(elsewhere):
        other_mm = cKDTree(elsewhere).query(sightings.edges)[0]
        is_own &= ~(other_mm < np.minimum(own_mm, _ON_SURFACE_MM)).any(1)
        is_own &= (sightings.kinds != Kind.OPEN_END) | (other_mm[:, 0] > 2 * _ON_SURFACE_MM)
    return sightings.at(is_own)


def _is_near(points: np.ndarray, places: Sequence[np.ndarray], reach_mm: float) -> np.ndarray:
    tree = cKDTree(np.vstack([np.zeros((0, 3)), *places]))
    return np.isfinite(tree.query(points, distance_upper_bound=reach_mm)[0])
