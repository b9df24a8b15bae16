"""Where the cartilage alone steps, on bone that runs on: the wall of a defect, or the free edge of a flap.

The beam's thickness smears such a wall over a millimetre or two, so it is sought over a wider span than a
step in the bone's echo is.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .limits import Limits
from .profiles import Profiles
from .seams import Seams
from .sightings import Kind, Sightings
from .stretches import SHORTEST_LINES, Stretches, jumps_mm, shifted

_HALF_SPAN = 3  # scan lines to either side of a wall, over which it may be smeared
_SIDE_LINES = 7  # beyond those, that give each side's course
_LEAST_EDGE = 0.55  # of the band's usual contrast at its top; with less, dark tissue may continue it
_BARE_EDGE = 0.55
_TAPER_SHARE = 0.75  # of its thickness further in; cartilage that ends thinner than this tapers out naturally
_STEEPEST_RAD = np.radians(45)  # on a steeper surface, the bone's echo smears into the band


def find_lesions(profiles: Profiles, bones: Stretches, least_mm: float) -> tuple[Sightings, np.ndarray]:
    """The walls that single frames show, and the scan lines that these take up.

    Args:
        profiles: The frames.
        bones: Along which the bone runs on.
        least_mm: The height from which a wall counts.
    """
    thickness_mm = profiles.floor_mm - profiles.top_mm
    thinning_mm = shifted(thickness_mm, -_HALF_SPAN - 1) - shifted(thickness_mm, _HALF_SPAN)
    # Uneven bone changes the thickness alone, and a ridge the top alone.
    drops_mm = jumps_mm(profiles.top_mm, 2 * _HALF_SPAN + 1)
    heights_mm = np.nan_to_num(np.minimum(np.abs(drops_mm), thinning_mm * np.sign(drops_mm)))
    room = _HALF_SPAN + SHORTEST_LINES
    heights_mm *= Stretches(bones.frames, bones.firsts + room, bones.lasts + 1 - room).mask(heights_mm.shape)
    heights_mm[profiles.is_faint[:, None] | profiles.is_shadow] = 0
    # The wall's middle is where the heights around it balance.
    broad_mm = ndimage.uniform_filter1d(heights_mm.clip(0), 2 * _HALF_SPAN + 1, axis=1)
    is_middle = broad_mm == ndimage.maximum_filter1d(broad_mm, 4 * _HALF_SPAN + 1, axis=1)
    frames, lines = np.nonzero(is_middle & (heights_mm > least_mm))
    left = Stretches(frames, lines - _HALF_SPAN - _SIDE_LINES, lines - _HALF_SPAN)
    right = Stretches(frames, lines + _HALF_SPAN - 1, lines + _HALF_SPAN + _SIDE_LINES - 1)
    seams = Seams(profiles, left, right, (0, _SIDE_LINES))
    is_tapering = (seams.thickness_mm.min(1) < least_mm / 2) & (
        seams.beside(thickness_mm, 2).max(1) < _TAPER_SHARE * _further_in_mm(profiles, seams, thickness_mm)
    )
    is_left_thicker = seams.thickness_mm[:, 0] > seams.thickness_mm[:, 1]
    is_rim = (seams.thickness_mm.min(1) < least_mm / 2) & (np.where(is_left_thicker, *seams.dives.T) > np.radians(30))
    is_wall = (
        (seams.beside(profiles.top_strength).min(1) > _LEAST_EDGE)
        & (np.abs(seams.angles.mean(1)) < _STEEPEST_RAD)
        & (np.abs(np.diff(seams.thickness_mm)[:, 0]) > least_mm)
        & ~is_tapering
        & ~is_rim
        & (np.where(seams.has_band, 1, seams.beside(profiles.top_strength)).min(1) > _BARE_EDGE)
    )
    every = seams.sightings(np.full(len(frames), Kind.LESION), np.zeros(len(frames), bool))
    thin_mm, thick_mm = np.sort(seams.thickness_mm).T
    is_high = seams.has_band.all(1) & (thick_mm > np.maximum(1.8 * thin_mm, thin_mm + 1.2))
    every = replace(every, is_plain=is_high & (seams.beside(profiles.top_strength).min(1) > 0.7))
    walls = Stretches(frames, lines - _HALF_SPAN, lines + _HALF_SPAN - 1).at(is_wall)
    return every.at(is_wall), walls.mask(heights_mm.shape)


def _further_in_mm(profiles: Profiles, seams: Seams, thickness_mm: np.ndarray) -> np.ndarray:
    """The thicker side's thickness at the far end of its stretch."""
    frames, last = seams.left.frames, thickness_mm.shape[1] - 1
    ends = (seams.left.firsts, seams.right.lasts)
    return np.fmax(*(thickness_mm[frames, each.clip(0, last)] for each in ends))
