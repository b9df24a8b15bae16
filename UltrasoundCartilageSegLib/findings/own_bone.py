"""Keeps the joint line, and the bones beyond it, out of the findings."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from ..core.surface import Surface
from .sightings import WIDEST_JOINT_LINE_MM, Kind, Sightings

_ON_SURFACE_MM = 2.5  # an edge this near a surface belongs to it, as the mesh stops short of a break
_OVERHANG_MM = 1.5  # an upper edge further than this from the surface is not on it
_OVERHANG_BEND_RAD = np.radians(15)  # and if it is also turned by more, it is the next bone's
_JOINT_SHARE = 0.3  # of the sightings at a piece's edge; a fragment's hardly ever look like a joint line
_LARGEST_TIP_MM2 = 100.0  # of the coronoid's cartilage; a larger piece beyond a groove may be a fragment
_LEAST_JOINT_FRAMES = 3  # that show one there; fewer may be a fragment seen at a slant


def is_beyond_joint_line(surface: Surface, sightings: Sightings) -> np.ndarray:
    """Whether each vertex lies on a lesser piece that the rest of the surface dives under.

    Args:
        surface: In reference millimetres.
        sightings: From the frames that made it.
    """
    seen = sightings.at(np.isin(sightings.kinds, (Kind.FRACTURE, Kind.JOINT_LINE, Kind.OPEN_END)))
    apart_mm, nearest = cKDTree(surface.vertices).query(seen.higher_edges)
    is_on = apart_mm < _ON_SURFACE_MM
    areas_mm2, pieces = np.bincount(surface.pieces, surface.vertex_areas), surface.pieces[nearest[is_on]]
    joint_counts, counts = (
        np.bincount(pieces, each, len(areas_mm2)) for each in (seen.kinds[is_on] == Kind.JOINT_LINE, None)
    )
    is_other = joint_counts > np.maximum(_JOINT_SHARE * counts, _LEAST_JOINT_FRAMES)
    return (is_other & (areas_mm2 < min(areas_mm2.max() / 2, _LARGEST_TIP_MM2)))[surface.pieces]


def on_own_bone(sightings: Sightings, surface: Surface, elsewhere: np.ndarray) -> Sightings:
    """The sightings that interrupt a surface, and do not merely lead from it to another.

    Args:
        sightings: From the frames that made it.
        surface: One bone's, in reference millimetres.
        elsewhere: (points, 3) on other bones, and on what the user cut away.
    """
    own = cKDTree(surface.vertices)
    own_mm, other_mm = own.query(sightings.edges)[0], cKDTree(elsewhere).query(sightings.edges)[0]
    is_higher_own = own.query(sightings.higher_edges)[0] < _OVERHANG_MM
    is_overhung = ~is_higher_own & (sightings.bends > _OVERHANG_BEND_RAD)
    is_overhung &= ~(sightings.holes_mm > WIDEST_JOINT_LINE_MM)
    # What dives under this surface is no joint line, but may be a groove with a step, or a broken face.
    is_undercut = (sightings.kinds == Kind.JOINT_LINE) & is_higher_own
    kinds = np.where(is_undercut, Kind.FRACTURE, sightings.kinds)
    sightings = replace(sightings, kinds=kinds, is_plain=sightings.is_plain & ~is_undercut)
    return sightings.at(
        (own_mm.min(1) < _ON_SURFACE_MM)
        & ~(other_mm < np.minimum(own_mm, _ON_SURFACE_MM)).any(1)
        & ~((sightings.kinds == Kind.FRACTURE) & is_overhung)
        & ~((sightings.kinds == Kind.OPEN_END) & (other_mm[:, 0] < 2 * _ON_SURFACE_MM))
    )
