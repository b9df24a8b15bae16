"""Checks what one frame shows against the frames that cross it.

A beam that meets the surface at a slant makes a ridge look like a wall, and smears the bone's echo into the
cartilage. That depends on the probe's direction, whereas a real injury is there from any.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from .limits import Limits
from .profiles import LEAST_EDGE, Profiles, row_means
from .sightings import Kind, Sightings

_INSIDE_MM = 1.0  # from an edge, where each side is looked at; nearer, the beam's thickness spans the edge
_REACH_MM = 1.0  # from there, within which another frame's scan lines count
_MOST_LINES = 128  # of those; the nearest are taken
_CONFIRMING_SHARE = 0.4  # of a change in thickness; some of the scan lines lie across the edge
_MATCHED_MM = 0.25  # two bands whose thickness differs by less are the same cartilage
_SHEER_MM = 1.0  # of a wall down to bare bone; the natural edge seems to end in a lower one
_FLAP_RATIO = 1.8  # of the thicknesses at a wall; dark tissue on real cartilage gives up to 1.6
_FLAP_MM = 1.2  # and their least difference, for the same reason
_MIDDLE_SHARE = 0.2  # of a break's size; a surface this near its middle belongs to neither side
_LEAST_SIZE_MM = 1.5  # of a break whose middle can be told from its sides, despite the tracker's error
_LEAST_DENYING_LINES = 4  # a frame that runs along a break may stray through its middle on one or two


def cross_checked(
    sightings: Sightings, profiles: Profiles, is_continuous: np.ndarray, limits: Limits
) -> Sightings:
    """Without those that crossing frames deny. What only the image shows is plain only if they do too.

    Args:
        sightings: From single frames.
        profiles: Those frames.
        is_continuous: (frames, scan lines): where they show the surface running on.
        limits: They say how far two directions must be apart.
    """
    is_lesion, is_fracture = (sightings.kinds == each for each in (Kind.LESION, Kind.FRACTURE))
    # The network overlooks a narrow fragment, whose band then matches the one beside it.
    is_matched = (sightings.thickness_mm.min(1) > 0) & (np.ptp(sightings.thickness_mm, axis=1) < _MATCHED_MM)
    needs_witness = is_lesion | (is_fracture & ~sightings.is_drawn & ~is_matched)
    seen_mm, is_denied = np.zeros((len(sightings), 2)), np.zeros(len(sightings), bool)
    seen_mm[needs_witness] = _witnessed_thickness_mm(sightings.at(needs_witness), profiles, limits)
    is_alone = np.isnan(seen_mm).any(1)
    seen_change_mm, change_mm = np.diff([seen_mm, sightings.thickness_mm])[..., 0]
    is_unconfirmed = seen_change_mm * np.sign(change_mm) < _CONFIRMING_SHARE * np.abs(change_mm)
    is_denied[is_fracture] = _is_spanned(sightings.at(is_fracture), profiles, is_continuous, limits)
    is_denied |= is_lesion & (is_unconfirmed | (is_alone & ~_stands_alone(sightings)))
    return replace(sightings, is_plain=sightings.is_plain & ~is_alone).at(~is_denied)


def _stands_alone(sightings: Sightings) -> np.ndarray:
    """Whether a lesion is suspect with no second view: a high wall, or a defect from wall to wall."""
    thin_mm, thick_mm = np.sort(sightings.thickness_mm).T
    is_flap = (thin_mm > 0) & (thick_mm > np.maximum(_FLAP_RATIO * thin_mm, thin_mm + _FLAP_MM))
    is_sheer = (thin_mm == 0) & (thick_mm > _SHEER_MM)
    return ((is_flap | is_sheer) & sightings.is_plain) | sightings.is_walled


def _witnessed_thickness_mm(sightings: Sightings, profiles: Profiles, limits: Limits) -> np.ndarray:
    """(sightings, 2) the band's thickness on each side as crossing frames show it, or NaN if none does."""
    sides = sightings.edges + sightings.thickness_mm[..., None] * sightings.beams[:, None]
    sides += _INSIDE_MM * sightings.tangents[:, None] * np.c_[[-1, 1]]
    floor_mm = np.where(profiles.top_strength > LEAST_EDGE, profiles.floor_mm, np.nan)
    apart_mm, lines = _crossing_lines(sides, sightings.frames, profiles, floor_mm, limits)
    thickness_mm = np.where(np.isfinite(apart_mm), (profiles.floor_mm - profiles.top_mm)[lines], np.nan)
    return row_means(thickness_mm.reshape(-1, _MOST_LINES)).reshape(-1, 2)


def _is_spanned(
    breaks: Sightings, profiles: Profiles, is_continuous: np.ndarray, limits: Limits
) -> np.ndarray:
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
