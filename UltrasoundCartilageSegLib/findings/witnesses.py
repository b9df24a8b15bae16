"""Checks a change in the cartilage's thickness against the frames that cross it.

A beam that meets the surface at a slant smears the bone's echo into the band, and can hide it. That depends
on the probe's direction, whereas a real defect is there from any.
"""

import numpy as np
from scipy.spatial import cKDTree

from .limits import Limits
from .profiles import Profiles
from .sightings import Sightings

_INSIDE_MM = 1.3  # from an edge, where each side is looked at; nearer, the beam's thickness spans the edge
_REACH_MM = 0.9  # from there, within which another frame's scan lines count
_MOST_LINES = 32  # of those; the nearest are taken
_CONFIRMING_SHARE = 0.4  # of the change; some of the scan lines lie across the edge


def confirmed_share(sightings: Sightings, profiles: Profiles, limits: Limits) -> np.ndarray:
    """How much of each change in thickness the crossing frames show too. NaN where none is there.

    Args:
        sightings: With a difference in thickness between their sides.
        profiles: The frames.
        limits: They say how far two directions must be apart.
    """
    frames, lines = np.nonzero(np.isfinite(profiles.floor_mm) & ~profiles.is_faint[:, None])
    tree = cKDTree(profiles.placed(frames, lines, profiles.floor_mm[frames, lines])[0], balanced_tree=False)
    sides = sightings.edges + sightings.thickness_mm[..., None] * sightings.beams[:, None]
    sides += _INSIDE_MM * sightings.tangents[:, None] * np.c_[[-1, 1]]
    apart_mm, nearest = tree.query(sides, _MOST_LINES * 4, distance_upper_bound=_REACH_MM)
    frames, lines = (np.append(each, 0)[nearest] for each in (frames, lines))
    ways = profiles.views.plane_to_reference[:, :3, 0]
    cosines = np.abs(np.einsum("nskj,nj->nsk", ways[frames], ways[sightings.frames]))
    is_witness = np.isfinite(apart_mm) & (cosines < np.cos(np.radians(limits.least_turn_deg)))
    thickness_mm = np.where(is_witness, (profiles.floor_mm - profiles.top_mm)[frames, lines], 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        seen_mm = thickness_mm.sum(2) / is_witness.sum(2)
        return np.diff(seen_mm)[:, 0] / np.diff(sightings.thickness_mm)[:, 0]
