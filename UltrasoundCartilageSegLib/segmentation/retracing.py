"""Retraces the network's interfaces on the image itself, where they keep their sharp edges.

The network rounds a step off, and carries a band across a defect or a narrow gap. Here it only says where to
look, and what bone and cartilage look like in this frame.
"""

import cv2
import numba
import numpy as np
from scipy import ndimage

from ..core.contours import LEAST_CONFIDENCE, LIKELY, Candidates, Echoes
from ..core.tissues import Interface
from .interfaces import smooth

_AXIAL_BLUR_MM = 0.12  # evens out speckle, and keeps a thin echo
_LATERAL_BLUR_MM = 0.12  # likewise, and keeps an edge
_LEAST_LINES = 8  # that the network must show, for their grey levels to be typical
_SHADOW_MM = (0.9, 3.5)  # the depths under an echo at which its shadow is read
_SHADOW_WEIGHT = 0.5  # of the brightness there that a bone's shadow would not have; a tendon has it
_SEARCH_LINES = 4  # to either side, among whose depths the echo is sought; a step is rounded off over them
_SEARCH_MM = 0.8  # above and below those depths
_DEEPEST_FLOOR_MM = 6.0  # further down, where the network sees no bone; a narrow fragment may lie there
_ECHO_MM = 0.4  # from the middle of the bone's echo to where it has faded
_PRIOR = 0.25  # for following the network, on a scale where a usual echo scores 1 on each scan line
_FLOOR_JUMP = 0.8  # on that scale, the cost of a step
_MOST_SLOPE = 1.5  # by which a path may differ from the network's course without a step
_SLOPE_COST = 0.05  # on each scan line, for a slope that differs by 1 from the network's
_COURSE_LINES = 9  # over which the median of the network's slope is taken, which leaves its steps out
_HIGHEST_LIFT_MM = 3.5  # above the network's top, where the top of a flap may be
_DOUBT_SHARE = 0.35  # of the way between two greys; a pixel overrules the network only outside this middle
_MOST_DARK = 0.35  # that a pixel adds to a band, so that one black streak does not draw it out
_MOST_BRIGHT = 2.0  # that a pixel takes off, so that a band does not leap a bright layer for a dark one
_TOP_JUMP_MM = 0.25  # the cost of a step in the top, in millimetres of such darkness on one scan line
_BRIGHT_LAYER = 0.6  # in such steps' cost; the search for a top ends once so much is lost
_SHARPEST_BEND_MM = 0.35  # a larger second difference between scan lines is a step, and is not smoothed
_BARRED = np.float32(-1e3)  # the score outside the search


def retrace(image: np.ndarray, found: Candidates, row_mm: float, column_mm: float) -> Echoes | None:
    """Follow the bone's echo, and the top of the dark band on it. None if the network shows too little.

    Args:
        image: 8-bit, with a column for each scan line, from the skin down.
        found: The network's interfaces, in its pixels.
        row_mm: A pixel's height.
        column_mm: And its width.
    """
    rows, probability = found.rows, found.probability * np.isfinite(found.rows)
    top, underside, bone = rows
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
    echo, strength = _bone_echo(grey, guide, _course(guide), is_likely, row_mm, column_mm)
    is_sure = (probability[Interface.ARTICULAR] > LEAST_CONFIDENCE) & ((floor - top) * row_mm > _ECHO_MM)
    if is_sure.sum() < _LEAST_LINES:
        return Echoes(np.array([echo, echo], np.float32), np.array([0 * strength, strength]), 0.0)
    thickness = np.interp(lines, lines[is_sure], (echo - top)[is_sure])
    course = _course(guide - thickness)
    band_top, edge, contrast = _band_top(grey, echo, thickness, course, is_sure, row_mm, column_mm)
    return Echoes(np.array([band_top, echo], np.float32), np.array([edge, strength]), contrast)


def _course(rows: np.ndarray) -> np.ndarray:
    """By how many rows a contour descends to each scan line, apart from its steps."""
    return ndimage.median_filter(np.diff(rows, prepend=rows[0]), _COURSE_LINES, mode="nearest")


@numba.njit(cache=True, nogil=True)
def _bone_echo(
    grey: np.ndarray, guide: np.ndarray, course: np.ndarray, is_likely: np.ndarray, row_mm: float, column_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """On each scan line, the row that is brightest against the shadow under it, and by how much."""
    count, height = grey.shape
    shadow = _means_under(grey, round(_SHADOW_MM[0] / row_mm), round(_SHADOW_MM[1] / row_mm))
    echo_rows = round(_ECHO_MM / row_mm)
    peaks, shadows = np.empty(count), np.empty(count)
    for line in range(count):
        row = round(guide[line])
        shadows[line] = shadow[line, row]
        peaks[line] = grey[line, max(row - echo_rows, 0) : row + echo_rows + 1].max() - shadows[line]
    usual_peak, usual_shadow = max(np.median(peaks[is_likely]), 1.0), np.median(shadows[is_likely])
    strength = (grey - shadow - _SHADOW_WEIGHT * np.maximum(shadow - usual_shadow, 0)) / usual_peak

    scores = np.full(grey.shape, _BARRED)
    for line in range(count):
        near = slice(max(line - _SEARCH_LINES, 0), line + _SEARCH_LINES + 1)
        reach_mm = _SEARCH_MM if is_likely[near].all() else _DEEPEST_FLOOR_MM
        first = max(round(guide[near].min() - _SEARCH_MM / row_mm), 0)
        for row in range(first, min(round(guide[near].max() + reach_mm / row_mm) + 1, height)):
            is_guided = is_likely[line] and abs(row - guide[line]) <= echo_rows
            scores[line, row] = strength[line, row] + _PRIOR * is_guided
    path = _best_path(scores, course, _FLOOR_JUMP, row_mm / column_mm)
    rows, strengths = np.empty(count), np.empty(count, np.float32)
    for line, row in enumerate(path):
        rows[line], strengths[line] = row + _peak_offset(strength[line], row), strength[line, row]
    smooth(rows, _SHARPEST_BEND_MM / row_mm)
    return rows, strengths


@numba.njit(cache=True, nogil=True)
def _band_top(
    grey: np.ndarray,
    echo: np.ndarray,
    thickness: np.ndarray,
    course: np.ndarray,
    is_sure: np.ndarray,
    row_mm: float,
    column_mm: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Where the band above the echo ends, which is at the echo if there is none; and the band's contrast."""
    echo_rows, sure = round(_ECHO_MM / row_mm), np.flatnonzero(is_sure)
    within = np.array([grey[n, max(round(echo[n] - (thickness[n] + echo_rows) / 2), 0)] for n in sure])
    above = np.array([grey[n, max(round(echo[n] - thickness[n] - echo_rows), 0)] for n in sure])
    band_grey = np.median(within)
    difference = max(np.median(above) - band_grey, 1.0)
    speckle = np.median(np.abs(within - band_grey)) + np.median(np.abs(above - np.median(above)))

    scores = np.full(grey.shape, _BARRED)
    for line in range(len(grey)):
        floor, total, highest = round(echo[line]), 0.0, 0.0
        scores[line, floor] = 0
        drawn = echo[line] - thickness[line]
        for row in range(floor - echo_rows, max(round(drawn - _HIGHEST_LIFT_MM / row_mm), 0), -1):
            limit = 0.5 + (_DOUBT_SHARE / 2 if row > drawn else -_DOUBT_SHARE / 2)
            darkness = limit - (grey[line, row] - band_grey) / difference
            total += min(max(darkness, -_MOST_BRIGHT), _MOST_DARK) * row_mm / _TOP_JUMP_MM
            scores[line, row] = total
            highest = max(highest, total)
            if row < drawn and total < highest - _BRIGHT_LAYER:
                break
    path = _best_path(scores, course, 1.0, row_mm / column_mm)
    is_bare, edges = path == np.round(echo), np.empty(len(grey), np.float32)
    for line, row in enumerate(path):
        stop = max(row - (echo_rows if is_bare[line] else 1), 1)
        edges[line] = (grey[line, max(stop - 2 * echo_rows, 0) : stop].mean() - band_grey) / difference
    rows = path - 0.5
    smooth(rows, _SHARPEST_BEND_MM / row_mm)
    return np.where(is_bare, echo, rows), edges, difference / max(speckle, 1.0)


@numba.njit(cache=True, nogil=True)
def _means_under(grey: np.ndarray, first: int, stop: int) -> np.ndarray:
    """The mean of the rows from `first` to `stop` under each. The last row stands for those off the image."""
    means, last = np.empty_like(grey), grey.shape[1] - 1
    for line, values in enumerate(grey):
        total = 0.0
        for row in range(first, stop):
            total += values[min(row, last)]
        for row in range(last + 1):
            means[line, row] = total / (stop - first)
            total += values[min(row + stop, last)] - values[min(row + first, last)]
    return means


@numba.njit(cache=True, nogil=True)
def _best_path(scores: np.ndarray, course: np.ndarray, jump: float, aspect: float) -> np.ndarray:
    """The row on each scan line that gives the highest sum of scores, less the cost of slopes and steps."""
    count, height = scores.shape
    reach = round(_MOST_SLOPE / aspect)
    totals, came_from = scores.copy(), np.empty(scores.shape, np.int32)
    for line in range(1, count):
        before = totals[line - 1]
        highest = before.argmax()
        for row in range(height):
            if scores[line, row] == _BARRED:
                continue
            best, source = before[highest] - jump, highest
            expected = row - course[line]
            for other in range(max(round(expected) - reach, 0), min(round(expected) + reach + 1, height)):
                total = before[other] - _SLOPE_COST * ((other - expected) * aspect) ** 2
                if total > best:
                    best, source = total, other
            totals[line, row] += best
            came_from[line, row] = source
    path = np.empty(count, np.int64)
    path[-1] = totals[-1].argmax()
    for line in range(count - 1, 0, -1):
        path[line - 1] = came_from[line, path[line]]
    return path


@numba.njit(cache=True, nogil=True)
def _peak_offset(values: np.ndarray, row: int) -> float:
    """How far from a row the parabola through it and its neighbours peaks, up to half a row."""
    if not 0 < row < len(values) - 1:
        return 0.0
    bend = values[row - 1] - 2 * values[row] + values[row + 1]
    return min(max((values[row - 1] - values[row + 1]) / (2 * bend), -0.5), 0.5) if bend < 0 else 0.0
