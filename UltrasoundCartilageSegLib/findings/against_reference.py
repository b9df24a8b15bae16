"""Adds what a reference model shows to a scan's own findings."""

from dataclasses import replace

from scipy.spatial import cKDTree

from ..comparison.distances import Comparison
from ..core.surface import Surface
from .chains import is_near
from .fracture import SAME_INJURY_MM, Assessment, with_marks
from .fragments import find_fragments
from .verdict import Continuity, Doubt, Findings, Suspect


def assess_against(comparison: Comparison, findings: Findings, surface: Surface) -> Assessment:
    """Findings with the fragments and the suspect places that a reference shows, and the surface marked.

    A reference that does not fit the intact part shows only places that lie further off than its own fault
    explains, and leaves angulation not assessed.

    Args:
        comparison: Of that surface, or of the bone under it, with the patient's own or mirrored model.
        findings: The scan's own.
        surface: The one that they are of, with its `continuity` map. It gains the map `fragment`.
    """
    found = find_fragments(comparison)
    broken = [line.points for line in findings.lines]
    places = [each for each in found.unexplained if not is_near(each, broken, SAME_INJURY_MM).any()]
    findings = replace(
        findings,
        fragments=found.fragments,
        suspects=(*findings.suspects, *(Suspect(each, Doubt.OFF_REFERENCE) for each in places)),
        is_angulation_assessed=found.is_angulation_assessed,
    )
    numbers = found.fragment_map[cKDTree(comparison.surface.vertices).query(surface.vertices)[1]]
    continuity = surface.maps["continuity"].copy()
    continuity[numbers > 0] = Continuity.BROKEN
    return Assessment(
        findings, with_marks(surface.with_maps(continuity=continuity, fragment=numbers), findings)
    )
