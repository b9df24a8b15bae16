"""Retraces the network's interfaces on the image itself, where they keep their sharp edges.

The network rounds a step off, and carries a band across a defect or a narrow gap. Here it only says where to
look, and what bone and cartilage look like in this frame.
"""

import cv2
import numba
import numpy as np

from ..core.contours import LEAST_CONFIDENCE, LIKELY, Candidates, Echoes
from ..core.tissues import Interface
from .interfaces import smooth
from .paths import best_path

_AXIAL_BLUR_MM = 0.12  # evens out speckle, and keeps a thin echo
_LATERAL_BLUR_MM = 0.12  # likewise, and keeps an edge
_LEAST_LINES = 8  # that the network must show, for their grey levels to be typical
_SPECKLE_LINES = 4  # about a millimetre; scan lines this far apart share no speckle
_SHADOW_MM = (0.9, 3.5)  # the depths under an echo at which its shadow is read
_SHADOW_WEIGHT = 1.0  # of the brightness there that a bone's shadow would not have; a tendon has it
_SEARCH_LINES = 4  # to either side, among whose depths the echo is sought; a step is rounded off over them
_SEARCH_MM = 0.8  # above and below those depths
_DEEPEST_FLOOR_MM = 6.0  # further down, where the network sees no bone; a narrow fragment may lie there
_ECHO_MM = 0.4  # from the middle of the bone's echo to where it has faded
_PRIOR = 0.25  # for following the network, on a scale where a usual echo scores 1 on each scan line
_FLOOR_JUMP = 0.8  # on that scale, the cost of a step
_TOP_PENALTY = 0.6  # on that scale, for an echo in the upper half of a sure band, such as its own top's
_HIGHEST_LIFT_MM = 3.5  # above the network's top, where the top of a flap may be
_DOUBT_SHARE = 0.35  # of the way between two greys; a pixel overrules the network only outside this middle
_MOST_DARK = 0.35  # that a pixel adds to a band, so that one black streak does not draw it out
_MOST_BRIGHT = 2.0  # that a pixel takes off, so that a band does not leap a bright layer for a dark one
_TOP_JUMP_MM = 0.25  # the cost of a step in the top, in millimetres of such darkness on one scan line
_BRIGHT_LAYER = 0.6  # in such steps' cost; the search for a top ends once so much is lost
_SHARPEST_BEND_MM = 0.35  # a larger second difference between scan lines is a step, and is not smoothed


def retrace(image: np.ndarray, found: Candidates, row_mm: float, column_mm: float) -> Echoes | None:
    """Follow the bone's echo, and the top of the dark band on it. None if the network shows too little.

    Args:
        image: 8-bit, with a column for each scan line, from the skin down.
        found: The network's interfaces, in its pixels.
        row_mm: A pixel's height.
        column_mm: And its width.
    """
    rows, probability = found.rows, found.probability * np.isfinite(found.rows)
    top, underside, bone = rows[[Interface.ARTICULAR, Interface.BONE_SIDE, Interface.BONE]]
    is_covered = probability[Interface.BONE_SIDE] > np.minimum(probability[Interface.BONE], LEAST_CONFIDENCE)
    floor = np.where(is_covered, underside, bone)
    is_likely = (probability.max(0) > LIKELY) & np.isfinite(floor)
    if is_likely.sum() < _LEAST_LINES:
        return None
    grey = cv2.GaussianBlur(
        cv2.transpose(image).astype(np.float32),
        (0, 0),
        sigmaX=_AXIAL_BLUR_MM / row_mm,
        sigmaY=_LATERAL_BLUR_MM / column_mm,
    )
    lines = np.arange(len(floor))
    guide = np.interp(lines, lines[is_likely], floor[is_likely]).clip(0, len(image) - 1)
    is_sure = (probability[Interface.ARTICULAR] > LEAST_CONFIDENCE) & ((floor - top) * row_mm > _ECHO_MM)
    middle = np.where(is_sure, (top + floor) / 2, 0)
    echo, strength = _bone_echo(grey, guide, middle, is_likely, row_mm, column_mm)
    band_top, edge, contrast = echo, np.zeros_like(strength), 0.0
    if is_sure.sum() >= _LEAST_LINES:
        thickness = np.interp(lines, lines[is_sure], (echo - top)[is_sure]).clip(0)
        band_top, edge, contrast = _band_top(grey, echo, guide, thickness, is_sure, row_mm, column_mm)
    return Echoes(np.array([band_top, echo], np.float32), np.array([edge, strength]), contrast)


@numba.njit(cache=True, nogil=True)
def _bone_echo(
    grey: np.ndarray,
    guide: np.ndarray,
    middle: np.ndarray,
    is_likely: np.ndarray,
    row_mm: float,
    column_mm: float,
) -> tuple[np.ndarray, np.ndarray]:
    """On each scan line, the row that is brightest against the shadow under it, and by how much."""
    count, height = grey.shape
    echo_rows, shadow = round(_ECHO_MM / row_mm), np.empty_like(grey)
    spans, peaks, shadows = np.empty((count, 2), np.int64), np.empty(count), np.empty(count)
    for line in range(count):
        near, row = slice(max(line - _SEARCH_LINES, 0), line + _SEARCH_LINES + 1), round(guide[line])
        reach_mm = _SEARCH_MM if is_likely[near].all() else _DEEPEST_FLOOR_MM
        spans[line, 0] = max(round(guide[near].min() - _SEARCH_MM / row_mm), 0)
        spans[line, 1] = min(round(guide[near].max() + reach_mm / row_mm) + 1, height)
        _write_shadow(shadow[line], grey[line], spans[line], row_mm)
        shadows[line] = shadow[line, row]
        peaks[line] = grey[line, max(row - echo_rows, 0) : row + echo_rows + 1].max() - shadows[line]
    usual_peak, usual_shadow = max(np.median(peaks[is_likely]), 1.0), np.median(shadows[is_likely])

    strength, scores = np.empty_like(grey), np.empty_like(grey)
    for line in range(count):
        # Where the network rounds a step off, its band lies across the echo of the higher side.
        highest_middle = middle[max(line - _SEARCH_LINES + 1, 0) : line + _SEARCH_LINES].min()
        for row in range(spans[line, 0], spans[line, 1]):
            under = shadow[line, row] + _SHADOW_WEIGHT * max(shadow[line, row] - usual_shadow, 0)
            strength[line, row] = (grey[line, row] - under) / usual_peak
            is_guided = is_likely[line] and abs(row - guide[line]) <= echo_rows
            scores[line, row] = (
                strength[line, row] + _PRIOR * is_guided - _TOP_PENALTY * (row < highest_middle)
            )
    rows, strengths = np.empty(count), np.empty(count, np.float32)
    for line, row in enumerate(best_path(scores, spans, guide, _FLOOR_JUMP, row_mm / column_mm)):
        first, stop = spans[line]
        rows[line] = row + _peak_offset(strength[line, first:stop], row - first)
        strengths[line] = strength[line, row]
    smooth(rows, _SHARPEST_BEND_MM / row_mm)
    return rows, strengths


@numba.njit(cache=True, nogil=True)
def _write_shadow(shadow: np.ndarray, grey: np.ndarray, span: np.ndarray, row_mm: float) -> None:
    """The mean grey under each row of a span on one scan line. The last row stands for any deeper."""
    first, stop, last = round(_SHADOW_MM[0] / row_mm), round(_SHADOW_MM[1] / row_mm), len(grey) - 1
    total = 0.0
    for row in range(span[0] + first, span[0] + stop):
        total += grey[min(row, last)]
    for row in range(span[0], span[1]):
        shadow[row] = total / (stop - first)
        total += grey[min(row + stop, last)] - grey[min(row + first, last)]


@numba.njit(cache=True, nogil=True)
def _band_top(
    grey: np.ndarray,
    echo: np.ndarray,
    guide: np.ndarray,
    thickness: np.ndarray,
    is_sure: np.ndarray,
    row_mm: float,
    column_mm: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The band's top, which is the echo on bare bone; that edge's strength; and the band's contrast."""
    echo_rows, sure = round(_ECHO_MM / row_mm), np.flatnonzero(is_sure)
    within = np.array([grey[n, max(round(echo[n] - (thickness[n] + echo_rows) / 2), 0)] for n in sure])
    above = np.array([grey[n, max(round(echo[n] - thickness[n] - echo_rows), 0)] for n in sure])
    band_grey, tissue_grey = np.median(within), np.median(above)
    difference = max(tissue_grey - band_grey, 1.0)
    speckle = _speckle(within) + _speckle(above)

    floors = np.clip(np.round(echo), 0, grey.shape[1] - 1).astype(np.int64)
    scores, spans = np.empty_like(grey), np.column_stack((floors, floors + 1))
    for line, floor in enumerate(floors):
        total, highest, drawn = 0.0, 0.0, echo[line] - thickness[line]
        scores[line, floor] = 0
        scores[line, max(floor - echo_rows, 0) : floor] = -np.inf
        for row in range(floor - echo_rows, max(round(drawn - _HIGHEST_LIFT_MM / row_mm), 0), -1):
            limit = 0.5 + (_DOUBT_SHARE / 2 if row > drawn else -_DOUBT_SHARE / 2)
            darkness = limit - (grey[line, row] - band_grey) / difference
            total += min(max(darkness, -_MOST_BRIGHT), _MOST_DARK) * row_mm / _TOP_JUMP_MM
            scores[line, row], spans[line, 0], highest = total, row, max(highest, total)
            if row < drawn and total < highest - _BRIGHT_LAYER:
                break
    path = best_path(scores, spans, guide - thickness, 1.0, row_mm / column_mm)
    edges = np.empty(len(grey), np.float32)
    for line, row in enumerate(path):
        stop = max(row - (echo_rows if row == floors[line] else 1), 1)
        edges[line] = (grey[line, max(stop - 2 * echo_rows, 0) : stop].mean() - band_grey) / difference
    rows = path - 0.5
    smooth(rows, _SHARPEST_BEND_MM / row_mm)
    return np.where(path == floors, echo, rows), edges, difference / max(speckle, 1.0)


@numba.njit(cache=True, nogil=True)
def _speckle(greys: np.ndarray) -> float:
    """The median deviation of greys along a contour, apart from their slow changes."""
    return np.median(np.abs(greys[_SPECKLE_LINES:] - greys[:-_SPECKLE_LINES])) / np.sqrt(2)


@numba.njit(cache=True, nogil=True)
def _peak_offset(values: np.ndarray, row: int) -> float:
    """How far from a row the parabola through it and its neighbours peaks, up to half a row."""
    if not 0 < row < len(values) - 1:
        return 0.0
    bend = values[row - 1] - 2 * values[row] + values[row + 1]
    return min(max((values[row - 1] - values[row + 1]) / (2 * bend), -0.5), 0.5) if bend < 0 else 0.0
