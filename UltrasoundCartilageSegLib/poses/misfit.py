"""The passes' disagreement, as a linear function of every error that could cause it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from ..comparison.icp import cell_keys
from ..core.robust import robust_sd
from .sheets import Matches, Nodes
from .track import SHARED_COUNT, SLANT, Estimate, Track
from .twists import height_slopes

_REGION_MM = 3.0  # errors of segmentation are alike over about this far, so such a region counts once
_LEAST_SD_MM = 0.05  # two views of one place always differ by about this much
_OUTLIER_SDS = 3.0  # a match that is out by so many keeps a quarter of its weight
_NEARBY_MATCHES = 41  # of neighbouring frames, whose median shows that a whole stretch is out


@dataclass
class Misfit:
    """Weighted least squares, whose unknowns are each frame's twist and then the shared errors."""

    frames: np.ndarray  # (matches, 2): the point's frame, and the sheet's
    twist_slopes: np.ndarray  # (matches, 6): of the height, by the first frame's twist less the second's
    weights: np.ndarray  # one over each height's variance
    normal: sparse.csr_array  # the normal equations' matrix
    pull: np.ndarray  # and their right-hand side, for unknowns that count from no correction at all


def linearise(
    track: Track, estimate: Estimate, nodes: Nodes, matches: Matches, pass_of: np.ndarray
) -> Misfit:
    """Set up the least squares.

    Args:
        track: The scan's frames.
        estimate: The one that the matches were measured under.
        nodes: Those that they refer to.
        matches: At least one.
        pass_of: (frames,) each frame's pass.
    """
    frames, count = nodes.frames[matches.nodes], len(track)
    by_twist = height_slopes(matches.positions - track.centre, matches.normals)
    by_shared = track.shared_slopes(estimate, nodes, matches)
    shared_columns = np.broadcast_to(6 * count + np.arange(SHARED_COUNT), by_shared.shape)
    columns = np.hstack([(6 * frames[..., None] + np.arange(6)).reshape(-1, 12), shared_columns])
    slopes = sparse.csr_array(
        (
            np.hstack([by_twist, -by_twist, by_shared]).ravel(),
            columns.ravel(),
            np.arange(len(matches) + 1) * columns.shape[1],
        ),
        (len(matches), 6 * count + SHARED_COUNT),
    )
    # The slant's bias moves no frame, so the measured heights still hold it.
    heights_mm = matches.heights_mm + by_shared[:, SLANT] @ estimate.shared[SLANT]
    weights = _robust_weights(heights_mm, frames) * _shares(matches, pass_of[frames])
    uncorrected_mm = heights_mm - slopes @ np.append(estimate.twists, estimate.shared)
    weighted = (slopes * weights[:, None]).T.tocsr()
    return Misfit(frames, by_twist, weights, weighted @ slopes, -(weighted @ uncorrected_mm))


def _robust_weights(heights_mm: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """A lone outlier hardly counts. A stretch of frames that is out as a whole counts, but as less exact."""
    usual_mm = robust_sd(heights_mm, _LEAST_SD_MM)
    sd_mm = np.full(len(heights_mm), usual_mm)
    for side in frames.T:
        order = np.argsort(side, kind="stable")
        nearby_mm = ndimage.median_filter(np.abs(heights_mm[order]), _NEARBY_MATCHES, mode="mirror")
        sd_mm[order] = np.maximum(sd_mm[order], nearby_mm)
    return 1 / (usual_mm * sd_mm * (1 + (heights_mm / (_OUTLIER_SDS * sd_mm)) ** 2) ** 2)


def _shares(matches: Matches, passes: np.ndarray) -> np.ndarray:
    """Of one independent measurement. A region that n passes saw holds n - 1 of those."""
    _, region, sizes = np.unique(
        cell_keys(matches.positions, _REGION_MM), return_inverse=True, return_counts=True
    )
    has_seen = np.zeros((len(sizes), passes.max() + 1), bool)
    has_seen[region[:, None], passes] = True
    comparisons = has_seen.sum(1) - 1
    # A sliver of a region, at its grid's edge, holds less than a whole one.
    return (comparisons / np.maximum(sizes, comparisons * np.median(sizes / comparisons)))[region]
