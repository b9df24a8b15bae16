"""Checks what one frame shows against the frames that cross it.

A beam that meets the surface at a slant makes a ridge look like a wall, and smears the bone's echo into the
cartilage. That depends on the probe's direction, whereas a real injury is there from any.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from .limits import Limits
from .profiles import Profiles
from .sightings import Kind, Sightings

_INSIDE_MM = 1.0  # from an edge, where each side is looked at; nearer, the beam's thickness spans the edge
_REACH_MM = 1.0  # from there, within which another frame's scan lines count
_MOST_LINES = 128  # of those; the nearest are taken
_CONFIRMING_SHARE = 0.4  # of a change in thickness; some of the scan lines lie across the edge
_MIDDLE_SHARE = 0.2  # of a break's size; a surface this near its middle belongs to neither side
_LEAST_SIZE_MM = 1.5  # of a break whose middle can be told from its sides, despite the tracker's error
_LEAST_DENYING_LINES = 4  # a frame that runs along a break may stray through its middle on one or two


def cross_checked(
    sightings: Sightings, profiles: Profiles, is_continuous: np.ndarray, limits: Limits
) -> Sightings:
    """Without those that crossing frames deny. A lesion that none confirms is no longer plain.

    Args:
        sightings: From single frames.
        profiles: Those frames.
        is_continuous: (frames, scan lines): where they show the surface running on.
        limits: They say how far two directions must be apart.
    """
    is_lesion, is_fracture = (sightings.kinds == each for each in (Kind.LESION, Kind.FRACTURE))
    share, is_denied = np.full(len(sightings), np.nan), np.zeros(len(sightings), bool)
    share[is_lesion] = _confirmed_share(sightings.at(is_lesion), profiles, limits)
    is_denied[is_fracture] = _is_spanned(sightings.at(is_fracture), profiles, is_continuous, limits)
    is_alone = is_lesion & np.isnan(share)
    is_denied |= (share < _CONFIRMING_SHARE) | (is_alone & ~sightings.is_plain & ~_is_paired(sightings, is_lesion))
    return replace(sightings, is_plain=np.where(is_lesion, ~is_alone, sightings.is_plain)).at(~is_denied)


def _is_paired(sightings: Sightings, is_lesion: np.ndarray) -> np.ndarray:
    """Whether each one's frame shows a lesion from wall to wall, which the cartilage's natural edge is not."""
    thinning = sightings.thickness_mm[:, 0] > sightings.thickness_mm[:, 1]
    is_pit = is_lesion & (sightings.thickness_mm.min(1) == 0)
    return np.isin(sightings.frames, np.intersect1d(*(sightings.frames[is_pit & each] for each in (thinning, ~thinning))))


def _confirmed_share(lesions: Sightings, profiles: Profiles, limits: Limits) -> np.ndarray:
    """How much of each change in thickness the crossing frames show too. NaN where none is there."""
    sides = lesions.edges + lesions.thickness_mm[..., None] * lesions.beams[:, None]
    sides += _INSIDE_MM * lesions.tangents[:, None] * np.c_[[-1, 1]]
    floor_mm = np.where(profiles.top_strength > 0.55, profiles.floor_mm, np.nan)
    apart_mm, lines = _crossing_lines(sides, lesions.frames, profiles, floor_mm, limits)
    thickness_mm = np.where(np.isfinite(apart_mm), (profiles.floor_mm - profiles.top_mm)[lines], 0)
    with np.errstate(invalid="ignore"):
        seen_mm = thickness_mm.sum(2) / np.isfinite(apart_mm).sum(2)
    return np.diff(seen_mm)[:, 0] / np.diff(lesions.thickness_mm)[:, 0]


def _is_spanned(breaks: Sightings, profiles: Profiles, is_continuous: np.ndarray, limits: Limits) -> np.ndarray:
    """Whether crossing frames show surface in the middle of each step or gap."""
    top_mm = np.where(is_continuous & profiles.is_sure, profiles.top_mm, np.nan)
    apart_mm = _crossing_lines(breaks.middles[:, None], breaks.frames, profiles, top_mm, limits)[0][:, 0]
    sizes_mm = np.linalg.norm(breaks.between, axis=1)
    spanning = (apart_mm < _MIDDLE_SHARE * sizes_mm[:, None]).sum(1)
    return (sizes_mm > _LEAST_SIZE_MM) & (spanning >= _LEAST_DENYING_LINES)


def _crossing_lines(
    points: np.ndarray, own_frames: np.ndarray, profiles: Profiles, depths_mm: np.ndarray, limits: Limits
) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """The scan lines of clear, crossing frames that meet an interface near (sightings, sides, 3) points.

    It gives their distances, which are infinite where there is none, and their frames and numbers.
    """
    frames, lines = np.nonzero(np.isfinite(depths_mm) & ~profiles.is_faint[:, None] & bool(len(points)))
    tree = cKDTree(profiles.placed(frames, lines, depths_mm[frames, lines])[0], balanced_tree=False)
    apart_mm, nearest = tree.query(points, _MOST_LINES, distance_upper_bound=_REACH_MM)
    frames, lines = (np.append(each, 0)[nearest] for each in (frames, lines))
    ways = profiles.views.plane_to_reference[:, :3, 0]
    cosines = np.abs(np.einsum("nskj,nj->nsk", ways[frames], ways[own_frames]))
    return np.where(cosines < np.cos(np.radians(limits.least_turn_deg)), apart_mm, np.inf), (frames, lines)
