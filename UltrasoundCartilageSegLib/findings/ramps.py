"""Steps whose wall slopes, so that the bone's echo runs on across them, as at the rim of a dent."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from .profiles import Profiles
from .seams import Seams
from .sightings import Kind, Sightings
from .stretches import Stretches, jumps_mm, peaks

_HALF_SPAN = 4  # scan lines to either side of a wall's middle, about a millimetre
_SIDE_LINES = 10  # beyond those, that give each side's course
_RIDGE_LINES = 22  # about 5 mm; within them, a ridge or a groove comes back to its level
_SUPPORT_SHARE = (
    0.35  # of the drop; if the top, which is traced more smoothly, has less, the bone is only uneven
)
_RETURN_SHARE = 0.45  # of the drop; a wall that is answered by this much is the flank of one
_FACING_RAD = np.radians(25)  # on a steeper surface, a gentle flank looks like a wall
_STRAIGHT_MM = 0.05  # the RMS misfit of a side; a flank that eases off has more


def find_ramps(profiles: Profiles, bones: Stretches, least_mm: float) -> Sightings:
    """Where bone and cartilage go down to another level within two millimetres. None is plain.

    Args:
        profiles: The frames.
        bones: Along which the bone runs on.
        least_mm: The height from which a ramp counts.
    """
    floor_mm, top_mm = (jumps_mm(each, 2 * _HALF_SPAN + 1) for each in (profiles.floor_mm, profiles.top_mm))
    heights_mm = np.abs(floor_mm) * (top_mm * np.sign(floor_mm) > _SUPPORT_SHARE * np.abs(floor_mm))
    heights_mm *= (
        bones.narrowed(_HALF_SPAN + _SIDE_LINES).mask(heights_mm.shape) & ~profiles.is_faint[:, None]
    )
    falls_mm, rises_mm = (
        ndimage.maximum_filter1d(way * floor_mm, 2 * _RIDGE_LINES + 1, 1) for way in (1, -1)
    )
    is_one_way = np.where(floor_mm > 0, rises_mm, falls_mm) < _RETURN_SHARE * heights_mm
    frames, lines = np.nonzero(peaks(heights_mm, _HALF_SPAN) & (heights_mm > least_mm) & is_one_way)
    seams = Seams.around(profiles, frames, lines, _HALF_SPAN, _SIDE_LINES)
    every = seams.sightings(np.full(len(frames), Kind.RAMP), np.ones(len(frames), bool))
    is_ramp = (np.abs(seams.angles).max(1) < _FACING_RAD) & ~seams.is_bare.any(1)
    is_ramp &= np.maximum(*(each.misfits_mm for each in seams.floors)) < _STRAIGHT_MM
    is_ramp &= np.abs(seams.drops_mm(seams.floors)) > least_mm
    return replace(every, is_plain=np.zeros(len(frames), bool)).at(is_ramp)
