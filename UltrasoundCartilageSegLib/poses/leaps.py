"""Large motions within one sweep, while the probe was off the joint.

The joint estimate only reaches a few millimetres. A pass that lies further off is searched for, as a
later sweep is, but only if it contradicts the earlier passes where it lies. It is moved only if the
overlap determines where to, since all later frames go with it.
"""

import numpy as np

from ..core.tissues import Tissue
from .frames import Frames
from .overlap_search import ORDINARY_MOTION_MM, SAME_FIT_MM, TOUCHING_MM2, OverlapSearch
from .sheets import Sheet, find_nodes

_LEAST_NODES = 100  # a pass with fewer shows too little to be moved far by it
_LEAST_CLOSE_SHARE = 0.9  # of the overlap must fit closely, since one ridge of a joint nearly fits the next
_LEAST_SHARE = 0.3  # of a pass must overlap the earlier ones for such a move


def find_leaps(frames: Frames, tissue: Tissue) -> dict[int, np.ndarray]:
    """For the first frame of each pass that has to move far, the transform that moves it and all later ones.

    Args:
        frames: With their jolts undone.
        tissue: The one that they show.
    """
    turns = np.flatnonzero((np.diff(frames.pass_of) > 0) & (np.diff(frames.sweep_of) == 0)) + 1
    # While contours carry on smoothly from each other, the limb has not gone far.
    gaps = [frame for frame in turns.tolist() if not frames.seams.carries_on_near(frame)]
    if not gaps:
        return {}
    nodes = find_nodes(frames.points, frames.pass_of)
    poses, leaps = frames.poses.copy(), {}
    for frame in gaps:
        is_earlier = (nodes.frames < frame) & (frames.sweep_of[nodes.frames] == frames.sweep_of[frame])
        is_own = frames.pass_of[nodes.frames] == frames.pass_of[frame]
        if min(is_earlier.sum(), is_own.sum()) < _LEAST_NODES:
            continue
        whole = Sheet.of(nodes, poses)
        search = OverlapSearch(whole.only(is_own), whole.only(is_earlier), frames.seams.sd_mm)
        if (matrix := _far_fit(search, tissue)) is not None:
            leaps[frame] = matrix
            poses[frame:] = matrix @ poses[frame:]
    return leaps


def _far_fit(search: OverlapSearch, tissue: Tissue) -> np.ndarray | None:
    tracked = search.judged(np.eye(4))
    if (
        search.lies_within(tissue.passes_conflict_mm)
        or search.agrees_in_part(tracked)
        or search.is_real(tracked)
    ):
        return None
    if max(tracked.area_mm2, search.stacked_mm2()) < TOUCHING_MM2:
        return None
    nearest = search.nearest_fit()
    is_ordinary = search.apart_mm(nearest.matrix, np.eye(4)) < ORDINARY_MOTION_MM
    if is_ordinary and (search.is_real(nearest) or search.agrees_in_part(nearest)):
        return None
    found = search.fits()
    fits = [each for each in found if search.is_real(each) and each.area_mm2 > _LEAST_SHARE * search.area_mm2]
    if not fits or fits[0].close_share < _LEAST_CLOSE_SHARE or search.doubt(fits[0], found):
        return None
    if search.apart_mm(fits[0].matrix, np.eye(4)) < ORDINARY_MOTION_MM:
        return None
    # A fit that only slides further along the same surface is no better an answer than the near one.
    return None if is_ordinary and search.lift_mm(fits[0], nearest.matrix) < SAME_FIT_MM else fits[0].matrix
