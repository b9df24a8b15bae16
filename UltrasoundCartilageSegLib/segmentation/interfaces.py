"""From the network's maps to one sub-pixel depth for each interface on each scan line."""

import numba
import numpy as np

_SHORTEST_PIECE_MM = 1.5
_END_CONVICTION = 0.6  # as a share of a piece's median log-odds
_SHARPEST_BEND_MM = 0.15
_LARGEST_RISE_MM = 0.7  # between neighbouring scan lines of one piece


@numba.njit(cache=True, nogil=True)
def trace_band(
    logits: np.ndarray, row_mm: float, column_mm: float, sure: float, trim_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The upper edge, lower edge and peak probability of the strongest band on each scan line.

    Edges are in rows, with pixel centres at whole numbers; NaN where there is no band. A beam
    ends at the first bone, so a scan line holds one band at most. An unbroken piece counts only
    if a stretch of it reaches the probability `sure`, and loses up to `trim_mm` of each fading end.
    """
    rows, columns = logits.shape
    best = np.zeros(columns, np.float32)
    best_end = np.zeros(columns, np.int32)
    running = np.zeros(columns, np.float32)
    for row in range(rows):
        for column in range(columns):
            value = logits[row, column]
            total = running[column] + min(value, np.float32(3)) if value > 0 else np.float32(0)
            running[column] = total
            best_end[column] = row if total > best[column] else best_end[column]
            best[column] = max(total, best[column])
    upper = np.full(columns, np.nan, np.float32)
    lower = np.full(columns, np.nan, np.float32)
    peak = np.zeros(columns, np.float32)
    for column in range(columns):
        if best[column] > 0:
            line = logits[:, column]
            end = start = best_end[column]
            while start > 0 and line[start - 1] > 0:
                start -= 1
            peak[column] = _chance(line[start : end + 1].max())
            upper[column] = _edge(line, start, -1, peak[column] / 2)
            lower[column] = _edge(line, end, 1, peak[column] / 2)
    _drop_doubtful(
        upper,
        lower,
        peak,
        _LARGEST_RISE_MM / row_mm,
        _SHORTEST_PIECE_MM / column_mm,
        sure,
        int(trim_mm / column_mm),
    )
    for edge in (upper, lower):
        _smooth(edge, _SHARPEST_BEND_MM / row_mm)
    return upper, lower, peak


@numba.njit(cache=True, nogil=True)
def _smooth(edge: np.ndarray, sharpest: float) -> None:
    """Takes out the jitter between scan lines. Slopes stay, and so does a bend as sharp as a step's."""
    for _ in range(2):
        bend = edge[:-2] - 2 * edge[1:-1] + edge[2:]
        edge[1:-1] += np.where(np.abs(bend) < sharpest, bend / 4, 0)


@numba.njit(cache=True, nogil=True)
def _chance(logit: float) -> float:
    return 1 / (1 + np.exp(-logit))


@numba.njit(cache=True, nogil=True)
def _edge(line: np.ndarray, row: int, step: int, level: float) -> float:
    """Where the probability falls to `level`; NaN if the band runs off the picture."""
    while 0 <= row + step < len(line):
        inside, outside = _chance(line[row]), _chance(line[row + step])
        if outside < level:
            return row + step * (inside - level) / (inside - outside)
        row += step
    return np.nan


@numba.njit(cache=True, nogil=True)
def _drop_doubtful(
    upper: np.ndarray,
    lower: np.ndarray,
    peak: np.ndarray,
    largest_rise: float,
    shortest: float,
    sure: float,
    most_trimmed: int,
) -> None:
    middle = (upper + lower) / 2
    start = 0
    for column in range(1, len(middle) + 1):
        if column == len(middle) or not abs(middle[column] - middle[column - 1]) <= largest_rise:
            first, last = start, start
            if (peak[start:column] >= sure).sum() >= shortest:
                first, last = _without_fading_ends(peak, start, column, most_trimmed)
            for dropped in (slice(start, first), slice(last, column)):
                upper[dropped] = lower[dropped] = np.nan
                peak[dropped] = 0
            start = column


@numba.njit(cache=True, nogil=True)
def _without_fading_ends(peak: np.ndarray, start: int, stop: int, most: int) -> tuple[int, int]:
    """A network carries a band on past its true end, with far less conviction than along the rest."""
    usual = min(np.median(peak[start:stop]), 0.9995)  # at least 0.5, so some line always stays
    least = min(_chance(_END_CONVICTION * np.log(usual / (1 - usual))), usual)
    sure = np.flatnonzero(peak[start:stop] >= least)
    return min(start + sure[0], start + most), max(start + sure[-1] + 1, stop - most)
