"""Shows each part of a scanned surface to be intact, broken, suspect or not assessed."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.contours import Placed
from ..core.surface import Surface
from ..core.tissues import Tissue
from .breaks import read_frames
from .chains import is_near
from .courses import Courses
from .limits import LIMITS, Limits
from .lines import trace_breaks
from .openings import Hole, holes_in, steps_between_frames
from .own_bone import is_beyond_joint_line, on_own_bone
from .profiles import Profiles
from .verdict import Continuity, Doubt, Findings, Suspect
from .witnesses import cross_checked

SAME_INJURY_MM = 6.0  # a suspect place this near a measured break is part of it
_MARKED_MM = 2.0  # the surface this near a break or a suspect place is marked with it
_LEAST_VOUCHED_SHARE = 0.5  # of the contours at a place; with fewer, it rests on faint frames alone
_CUT_MM = 1.0  # a hole this near to surface that was removed is where that lay
_LEAST_PART_MM2 = 30.0  # a smaller piece apart from the rest may be a few frames' shared mistake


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
    is_other = is_beyond_joint_line(surface, sightings)
    is_judged = ~is_other & (surface.maps["vouched"] > _LEAST_VOUCHED_SHARE)
    is_seen, is_crossed = courses.over(surface.vertices, surface.normals, limits) & is_judged
    own = surface.with_maps(is_crossed=is_crossed).with_vertices(~is_other)
    # A mask can follow a flank far round, where no beam could show a break.
    is_field = is_crossed | (~is_other & (surface.maps["incidence_deg"] < limits.steepest_deg))
    others = np.vstack([surface.vertices[is_other], *([] if elsewhere is None else [elsewhere])])

    sightings = cross_checked(on_own_bone(sightings, own, others), profiles, is_continuous, limits)
    lines, suspects = trace_breaks(sightings, courses, frame_gap_mm, limits)
    broken = [line.points for line in lines]
    for place in steps_between_frames(own, own.maps["is_crossed"]):
        if is_near(place, broken, SAME_INJURY_MM).mean() < 0.5:
            suspects.append(Suspect(place, Doubt.STEPS))

    # The fusion leaves a hole where frames disagree, even if the clear ones run on across it.
    holes = holes_in(own)
    shares = np.reshape([_shown_shares(each, courses, others, limits) for each in holes], (-1, 2))
    holes_mm2 = np.array([each.area_mm2 for each in holes])
    is_unseen = holes_mm2 * (1 - shares[:, 0]) > limits.largest_unseen_mm2
    assessed_mm2, crossed_mm2 = (
        np.array([is_seen & is_field, is_crossed]) @ surface.vertex_areas + holes_mm2 @ shares
    ).tolist()
    findings = Findings(
        tuple(lines),
        tuple(suspects),
        field_area_mm2=float(surface.vertex_areas @ is_field) + float(holes_mm2.sum()),
        assessed_area_mm2=assessed_mm2,
        crossed_area_mm2=crossed_mm2,
        unseen=tuple(each.rim for each in itertools.compress(holes, is_unseen)),
        is_in_one_piece=bool(own.vertex_areas[own.parts == 2].sum() < _LEAST_PART_MM2),
        limits=limits,
    )
    continuity = np.where(is_crossed, Continuity.INTACT, Continuity.NOT_ASSESSED).astype(np.uint8)
    return Assessment(findings, with_marks(surface.with_maps(continuity=continuity), findings))


def _shown_shares(hole: Hole, courses: Courses, others: np.ndarray, limits: Limits) -> np.ndarray:
    """The shares of a hole that frames run on across, at all and both ways; 0 if it was cut out."""
    points, normals = hole.filling
    return courses.over(points, normals, limits).mean(1) * (not is_near(points, [others], _CUT_MM).any())


def with_marks(surface: Surface, findings: Findings) -> Surface:
    """A surface whose `continuity` map shows the breaks and the suspect places.

    Args:
        surface: With that map. Its earlier marks stay.
        findings: On that surface.
    """
    continuity = surface.maps["continuity"].copy()
    broken = [line.points for line in findings.lines]
    for mark, places in ((Continuity.SUSPECT, findings.unresolved), (Continuity.BROKEN, broken)):
        continuity[is_near(surface.vertices, places, _MARKED_MM) & (continuity < mark)] = mark
    return surface.with_maps(continuity=continuity)
