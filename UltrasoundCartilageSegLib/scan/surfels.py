"""Contour points, and the surface between adjacent frames, averaged in a sparse grid."""

from typing import NamedTuple

import numpy as np

from ..core.views import Views
from .cells import point_keys
from .continuity import bridged_log_odds
from .tracks import Tracks

CELL_MM = 0.4  # also the mesh's spacing; memory and time grow with its inverse square
_FAINT_WEIGHT = 0.5  # of a point that its frame does not vouch for, whose depth is less exact


class Surfels(NamedTuple):
    """Small patches of surface. Each value but the weight is a weighted mean over the patch."""

    positions: np.ndarray  # (surfels, 3) reference millimetres
    beams: np.ndarray  # (surfels, 3): the direction that they were seen from
    log_odds: np.ndarray  # of the network's probability
    bridged_log_odds: np.ndarray  # the same, without the dips that runs of faint frames leave
    thickness_mm: np.ndarray  # of the layer, as displayed
    vouched: np.ndarray  # the share that single frames were sure of
    prominence: np.ndarray  # of their bands within their frames, from 0 to 1
    views: np.ndarray  # how many frames agree
    weights: np.ndarray

    def at(self, chosen: np.ndarray) -> "Surfels":
        """Some of the surfels.

        Args:
            chosen: Their indices, or a mask.
        """
        return Surfels(*(each[chosen] for each in self))


def surfels_of(views: Views, tracks: Tracks, prominence: np.ndarray) -> Surfels:
    """One surfel for each cell that a contour, or a track between two frames, passes through.

    Tracks fill the space between frames as densely as the frames themselves. The blend that follows can
    therefore be narrow, however far apart the frames lie.

    Args:
        views: The frames, with only the points that count.
        tracks: Through those points.
        prominence: Of each scan line.
    """
    lines = np.flatnonzero(np.isfinite(views.depths))
    # Each point fills its own half of the way to each partner.
    counts = np.floor(np.where(tracks.partners >= 0, tracks.spans_mm, 0) / (2 * CELL_MM) + 0.5).astype(int)
    ways, starts = np.nonzero(counts)
    counts = counts[ways, starts]
    ends, starts = tracks.partners[ways, starts].repeat(counts), starts.repeat(counts)
    steps = np.arange(1, len(starts) + 1) - (np.cumsum(counts) - counts).repeat(counts)
    shares = (steps / (2 * counts + 1).repeat(counts))[:, None]
    between = (1 - shares) * tracks.points[starts] + shares * tracks.points[ends]
    positions, lines = np.vstack([tracks.points[lines], between]), np.concatenate([lines, starts])
    is_vouched = views.is_vouched[lines]
    return merged(
        Surfels(
            positions=positions,
            beams=tracks.beams[lines],
            log_odds=views.log_odds[lines],
            bridged_log_odds=bridged_log_odds(views, tracks)[lines],
            thickness_mm=views.thickness[lines],
            vouched=is_vouched,
            prominence=prominence[lines],
            views=views.confidence[lines],
            weights=np.where(is_vouched, 1, _FAINT_WEIGHT),
        )
    )


def merged(*parts: Surfels) -> Surfels:
    """Average the surfels that share a cell.

    Args:
        *parts: At least one set.
    """
    surfels = Surfels(*map(np.concatenate, zip(*parts, strict=True)))
    _, cells = np.unique(point_keys(surfels.positions, CELL_MM), return_inverse=True)
    weights = np.bincount(cells, surfels.weights).astype(float)

    def mean(values: np.ndarray) -> np.ndarray:
        if values.ndim > 1:
            return np.column_stack([mean(each) for each in values.T])
        return np.bincount(cells, values * surfels.weights) / weights

    return Surfels(*map(mean, surfels))._replace(weights=weights)
