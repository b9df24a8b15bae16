"""Bands that a faint frame draws thicker than clearer frames show the layer to be."""

import numpy as np
from scipy.special import expit

from ..core.views import Views, points_of
from .nearby import sums_around

_REACH_MM = 4.0  # of the comparison; it spans a run of faint frames from both sides
_CELL_MM = 1.2  # a layer's thickness changes little within this
_LEAST_EXCESS_MM = 0.3  # a true band's thickness scatters by less
_LEAST_FALL = 0.5  # in log-odds; frames that differ by less are equally clear
_KEPT_LOG_ODDS = 0.5  # the share that a swollen band keeps, as only one of its two sides is right


def without_swelling(views: Views) -> Views:
    """The frames, with each swollen band's top lowered to the thickness around it and no longer vouched for.

    Where a layer's top gives little echo, the network takes in the dark tissue above, while the underside
    stays on the bone's bright echo. A thick place in frames as clear as their neighbours is real, and stays.

    Args:
        views: Of a tissue's outer interface, with all candidates.
    """
    lines = np.flatnonzero(np.isfinite(views.depths) & (views.thickness > 0))
    if not len(lines):
        return views
    points, beams = points_of(views)
    thickness_mm, log_odds, clarity = views.thickness[lines], views.log_odds[lines], views.clarity[lines]
    underside = points[lines] + thickness_mm[:, None] * beams[lines]
    total, *sums = sums_around(underside, np.exp(log_odds), (thickness_mm, clarity), _REACH_MM, _CELL_MM)
    usual_mm, usual_clarity = sums / total
    is_swollen = (thickness_mm > usual_mm + _LEAST_EXCESS_MM) & (clarity < usual_clarity - _LEAST_FALL)
    lines, excess_mm = lines[is_swollen], (thickness_mm - usual_mm)[is_swollen]
    depths, thickness, confidence, is_vouched = (
        each.copy() for each in (views.depths, views.thickness, views.confidence, views.is_vouched)
    )
    depths[lines] += excess_mm
    thickness[lines] -= excess_mm
    confidence[lines] = np.minimum(confidence[lines], expit(_KEPT_LOG_ODDS * log_odds[is_swollen]))
    is_vouched[lines] = False
    return views._replace(depths=depths, thickness=thickness, confidence=confidence, is_vouched=is_vouched)
