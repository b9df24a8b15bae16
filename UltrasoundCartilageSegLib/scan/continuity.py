"""Which faint candidates the neighbouring frames bear out."""

import numba
import numpy as np
from scipy.ndimage import maximum_filter1d

from ..core.contours import LEAST_CONFIDENCE
from ..core.tissues import Tissue
from ..core.views import Views
from .tracks import BACK, ON, Tracks, within

_NEARBY_LINES = (
    12  # to each side, about 3 mm: half of a gap that is too wide for the network to carry on over
)
_SHARED_FRAMES = 2  # to each side; a false band seldom lasts five frames
_LONGEST_FAINT_MM = 10.0  # of a faint stretch between sure ones; a longer track may have strayed
_FADING_PER_MM = 0.2  # of log-odds carried along a track, so that a sure frame speaks only for those near it
_LARGEST_RISE_MM = 0.7  # between neighbouring scan lines of one unbroken band


def borne_out(views: Views, tracks: Tracks, tissue: Tissue) -> np.ndarray:
    """Whether each scan line's point belongs to the surface, as far as its own pass shows.

    A frame that is faint all over says little, and its neighbours decide. A faint place in a sure frame is
    another matter: there the frame shows a gap or the tissue's end, and no neighbour overrules it.

    Args:
        views: Frames in the order of their recording.
        tracks: Through all of their candidates.
        tissue: The one that they show.
    """
    is_likely = views.confidence > max(LEAST_CONFIDENCE, tissue.least_shared_probability)
    tracks = within(tracks, views.is_vouched | is_likely | ~_is_denied(views, tissue.denying_fall))
    is_sure = views.is_vouched | (_shared_probability(views, tracks) >= tissue.least_shared_probability)
    return _stretches_mm(tracks, is_sure) <= _LONGEST_FAINT_MM


def bridged_log_odds(views: Views, tracks: Tracks) -> np.ndarray:
    """Each scan line's log-odds, raised by the dip along its track, as far as its whole frame dips too.

    A run of faint frames leaves no dip in them, while the tissue's ends fade as they do in the frames.

    Args:
        views: Frames in the order of their recording.
        tracks: Through the points that count.
    """
    log_odds = views.log_odds
    return log_odds + np.minimum(_dips(tracks, log_odds), _dips(tracks, views.clarity.astype(log_odds.dtype)))


def prominence(views: Views) -> np.ndarray:
    """For each scan line, the strength of its unbroken band as a share of the strongest in its frame.

    Args:
        views: Frames with all of their candidates.
    """
    starts_band = ~(np.abs(np.diff(views.depths, prepend=np.nan)) < _LARGEST_RISE_MM)
    starts_band[views.starts[:-1][np.diff(views.starts) > 0]] = True
    bands, frames = np.cumsum(starts_band), views.frames
    strength = np.bincount(bands, views.confidence**2)[bands]
    strongest = np.full(len(views.is_fan), np.finfo(float).tiny)
    np.maximum.at(strongest, frames, strength)
    return strength / strongest[frames]


def _is_denied(views: Views, fall: float) -> np.ndarray:
    # Frames are set apart, so that one's last scan lines are not compared with the next one's first.
    places = np.arange(len(views.depths)) + _NEARBY_LINES * views.frames
    log_odds = np.full(places.max(initial=0) + 1, -np.inf, np.float32)
    log_odds[places] = views.log_odds
    return log_odds[places] < maximum_filter1d(log_odds, 2 * _NEARBY_LINES + 1)[places] - fall


def _shared_probability(views: Views, tracks: Tracks) -> np.ndarray:
    """The mean along each track, to which a frame that does not continue it adds 0."""
    # An index of -1 takes the appended values, so a track that has ended stays ended.
    probability = np.append(views.confidence, 0)
    total = views.confidence.copy()
    for partners in tracks.partners:
        onward, lines = np.append(partners, -1), partners
        for _ in range(_SHARED_FRAMES):
            total += probability[lines]
            lines = onward[lines]
    return total / (2 * _SHARED_FRAMES + 1)


@numba.njit(cache=True, nogil=True)
def _dips(tracks: Tracks, log_odds: np.ndarray) -> np.ndarray:
    """How far each point's log-odds lie under what its track reaches both before and after it."""
    count = len(log_odds)
    best = np.empty((2, count))
    best[:] = log_odds
    for step in range(count):
        for way, line in ((BACK, step), (ON, count - 1 - step)):
            partner = tracks.partners[way, line]
            if partner >= 0:
                carried = best[way, partner] - _FADING_PER_MM * tracks.spans_mm[way, line]
                best[way, line] = max(best[way, line], carried)
    return np.minimum(best[BACK], best[ON]) - log_odds


@numba.njit(cache=True, nogil=True)
def _stretches_mm(tracks: Tracks, is_sure: np.ndarray) -> np.ndarray:
    """The length of each point's track between the sure points before and after it, or infinity."""
    count = len(is_sure)
    to_sure = np.full((2, count), np.inf)
    for step in range(count):
        for way, line in ((BACK, step), (ON, count - 1 - step)):
            if is_sure[line]:
                to_sure[way, line] = 0
            elif tracks.partners[way, line] >= 0:
                to_sure[way, line] = to_sure[way, tracks.partners[way, line]] + tracks.spans_mm[way, line]
    return to_sure[BACK] + to_sure[ON]
