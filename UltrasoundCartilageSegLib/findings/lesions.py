"""Where the cartilage alone steps, on bone that runs on: the wall of a defect, or the free edge of a flap.

The beam's thickness smears such a wall over a millimetre or two, so it is sought over a wider span than a
step in the bone's echo is.
"""

from dataclasses import replace

import numpy as np

from .profiles import LEAST_EDGE, Profiles
from .seams import Seams
from .sightings import Kind, Sightings
from .stretches import SHORTEST_LINES, Stretches, jumps_mm, peaks, shifted

_HALF_SPAN = 3  # scan lines to either side of a wall, over which it may be smeared
_SIDE_LINES = 7  # beyond those, that give each side's course
_PLAIN_EDGE = 0.68  # of the band's usual contrast at its top; a wall is measured only between such edges
_TAPER_SHARE = 0.77  # of its thickness further in; cartilage that ends thinner than this tapers out naturally
_PLAIN_SHARE = 0.85  # likewise; one that ends between the two is suspect at most
_STEEPEST_RAD = np.radians(45)  # on a steeper surface, the bone's echo smears into the band
_RIM_RAD = np.radians(30)  # cartilage that ends while it descends so steeply has reached the joint's rim


def find_lesions(profiles: Profiles, bones: Stretches, least_mm: float) -> tuple[Sightings, np.ndarray]:
    """The walls that single frames show, and the scan lines that these take up.

    Args:
        profiles: The frames.
        bones: Along which the bone runs on.
        least_mm: The height from which a wall counts.
    """
    frames, lines = _candidates(profiles, bones, least_mm)
    seams = Seams.around(profiles, frames, lines, _HALF_SPAN, _SIDE_LINES)
    thickness_mm, edge = seams.thickness_mm, seams.beside(profiles.top_strength).min(1)
    is_ending = thickness_mm.min(1) < least_mm / 2
    kept_share = np.where(is_ending, _kept_share(seams), 1)
    thicker_dive = np.where(thickness_mm[:, 0] > thickness_mm[:, 1], *seams.dives.T)
    is_wall = (
        (np.ptp(thickness_mm, axis=1) > least_mm)
        & (edge > LEAST_EDGE)
        & (kept_share > _TAPER_SHARE)
        & (np.abs(seams.angles.mean(1)) < _STEEPEST_RAD)
        & ~(is_ending & (thicker_dive > _RIM_RAD))
    )
    every = seams.sightings(np.full(len(frames), Kind.LESION), np.zeros(len(frames), bool))
    every = replace(every, is_plain=(edge > _PLAIN_EDGE) & (kept_share > _PLAIN_SHARE))
    walls = Stretches(frames, seams.left.lasts, seams.right.firsts).at(is_wall)
    return every.at(is_wall), walls.mask(profiles.top_mm.shape)


def _candidates(profiles: Profiles, bones: Stretches, least_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The frame and the middle scan line of each place where the top drops and the band thins with it."""
    thickness_mm = profiles.floor_mm - profiles.top_mm
    thinning_mm = shifted(thickness_mm, -_HALF_SPAN - 1) - shifted(thickness_mm, _HALF_SPAN)
    # Uneven bone changes the thickness alone, and a ridge the top alone.
    drops_mm = jumps_mm(profiles.top_mm, 2 * _HALF_SPAN + 1)
    heights_mm = np.nan_to_num(np.minimum(np.abs(drops_mm), thinning_mm * np.sign(drops_mm))).clip(0)
    heights_mm *= bones.narrowed(_HALF_SPAN + SHORTEST_LINES).mask(heights_mm.shape)
    heights_mm[profiles.is_faint[:, None] | profiles.is_shadow] = 0
    frames, lines = np.nonzero(peaks(heights_mm, _HALF_SPAN) & (heights_mm > least_mm))
    return frames, lines


def _kept_share(seams: Seams) -> np.ndarray:
    """The thicker side's thickness at the wall, as a share of that at the far end of its stretch."""
    thickness_mm = seams.profiles.floor_mm - seams.profiles.top_mm
    ends = np.clip([seams.left.firsts, seams.right.lasts], 0, thickness_mm.shape[1] - 1)
    far_mm = np.fmax(*thickness_mm[seams.left.frames, ends])
    return np.divide(seams.beside(thickness_mm, 2).max(1), far_mm, out=np.ones(len(far_mm)), where=far_mm > 0)
