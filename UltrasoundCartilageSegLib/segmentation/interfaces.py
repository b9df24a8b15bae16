"""From the network's maps to one sub-pixel depth for each interface on each scan line."""

import numba
import numpy as np

_SHORTEST_PIECE_MM = 1.5  # of a piece that must be sure; less lets specks through, more loses small fragments
_END_CONFIDENCE = 0.6  # an end is fading where its log-odds are under this share of its piece's median
_SHARPEST_BEND_MM = 0.15  # a larger second difference between scan lines is a step, and is not smoothed
_LARGEST_RISE_MM = 0.7  # between neighbouring scan lines of one piece
_LARGEST_LOGIT = 3  # that a pixel adds to its band's strength, so that a few sure ones cannot outweigh a band
_SMOOTHING_PASSES = 2  # of a 1-2-1 filter; more would flatten real curvature
_HIGHEST_PROBABILITY = 0.9995  # keeps log-odds finite
_FAINTEST_LOGIT = -3.5  # 3%; real bone can sink nearly this low for a few frames


@numba.njit(cache=True, nogil=True)
def trace_band(
    logits: np.ndarray, row_mm: float, column_mm: float, least_peak: float, trim_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the strongest band of one class on each scan line.

    A beam ends at the first bone, so a scan line holds one band at most.

    Args:
        logits: The class's log-odds, (rows, scan lines), in float32.
        row_mm: The distance between rows, in mm.
        column_mm: The distance between scan lines, in mm.
        least_peak: The probability that part of an unbroken piece must reach for the piece to count.
        trim_mm: How much of each fading end of a piece may be trimmed, in mm.

    Returns:
        The upper edge, lower edge and peak probability on each scan line. Edges are in rows, with pixel
        centres at whole numbers, and are NaN where there is no band.
    """
    upper, lower, peak = _strongest_bands(logits, 0.0)
    _drop_doubtful(
        upper,
        lower,
        peak,
        _LARGEST_RISE_MM / row_mm,
        _SHORTEST_PIECE_MM / column_mm,
        least_peak,
        int(trim_mm / column_mm),
    )
    for edge in (upper, lower):
        smooth(edge, _SHARPEST_BEND_MM / row_mm)
    return upper, lower, peak


@numba.njit(cache=True, nogil=True)
def trace_candidates(logits: np.ndarray, row_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the likeliest band of one class on each scan line, however faint or short it is.

    Args:
        logits: The class's log-odds, (rows, scan lines), in float32.
        row_mm: The distance between rows, in mm.

    Returns:
        The upper edge, lower edge and peak probability on each scan line, as from `trace_band`.
    """
    upper, lower, peak = _strongest_bands(logits, _FAINTEST_LOGIT)
    for edge in (upper, lower):
        smooth(edge, _SHARPEST_BEND_MM / row_mm)
    return upper, lower, peak


@numba.njit(cache=True, nogil=True)
def _strongest_bands(logits: np.ndarray, faintest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each scan line's strongest run of positive logits, or else its peak if that is over `faintest`."""
    columns = logits.shape[1]
    strength, last_row, peak_row = _strongest_runs(logits)
    upper = np.full(columns, np.nan, np.float32)
    lower = np.full(columns, np.nan, np.float32)
    peak = np.zeros(columns, np.float32)
    for column in range(columns):
        line = logits[:, column]
        end = start = last_row[column] if strength[column] > 0 else peak_row[column]
        if line[end] > faintest:
            while start > 0 and line[start - 1] > 0:
                start -= 1
            peak[column] = _probability(line[start : end + 1].max())
            upper[column] = _edge(line, start, -1, peak[column] / 2)
            lower[column] = _edge(line, end, 1, peak[column] / 2)
    return upper, lower, peak


@numba.njit(cache=True, nogil=True)
def _strongest_runs(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sum and the last row of each column's strongest run of positive logits, and its highest row."""
    rows, columns = logits.shape
    best = np.zeros(columns, np.float32)
    best_end = np.zeros(columns, np.int32)
    running = np.zeros(columns, np.float32)
    highest = np.full(columns, -np.inf, np.float32)
    highest_row = np.zeros(columns, np.int32)
    for row in range(rows):
        for column in range(columns):
            value = logits[row, column]
            total = running[column] + min(value, np.float32(_LARGEST_LOGIT)) if value > 0 else np.float32(0)
            running[column] = total
            best_end[column] = row if total > best[column] else best_end[column]
            best[column] = max(total, best[column])
            highest_row[column] = row if value > highest[column] else highest_row[column]
            highest[column] = max(value, highest[column])
    return best, best_end, highest_row


@numba.njit(cache=True, nogil=True)
def smooth(edge: np.ndarray, sharpest: float) -> None:
    """Takes out the jitter between scan lines. Slopes stay, and so does a bend as sharp as a step's.

    Args:
        edge: A row for each scan line. It is changed in place.
        sharpest: The second difference, in rows, from which a bend stays.
    """
    for _ in range(_SMOOTHING_PASSES):
        bend = edge[:-2] - 2 * edge[1:-1] + edge[2:]
        edge[1:-1] += np.where(np.abs(bend) < sharpest, bend / 4, 0)


@numba.njit(cache=True, nogil=True)
def _probability(logit: float) -> float:
    return 1 / (1 + np.exp(-logit))


@numba.njit(cache=True, nogil=True)
def _edge(line: np.ndarray, row: int, step: int, level: float) -> float:
    """Where the probability falls to `level`; NaN if the band runs off the image."""
    while 0 <= row + step < len(line):
        inside = _probability(line[row])
        outside = _probability(line[row + step])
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
    least_peak: float,
    most_trimmed: int,
) -> None:
    """Splits the band into unbroken pieces, and erases the faint ones and the others' fading ends.

    `largest_rise` is in rows, and `shortest` and `most_trimmed` are in scan lines.
    """
    middle = (upper + lower) / 2
    start = 0
    for column in range(1, len(middle) + 1):
        # A gap is NaN, which fails the comparison, and so also ends a piece.
        if column == len(middle) or not abs(middle[column] - middle[column - 1]) <= largest_rise:
            first, last = start, start
            if (peak[start:column] >= least_peak).sum() >= shortest:
                first, last = _without_fading_ends(peak, start, column, most_trimmed)
            for dropped in (slice(start, first), slice(last, column)):
                upper[dropped] = lower[dropped] = np.nan
                peak[dropped] = 0
            start = column


@numba.njit(cache=True, nogil=True)
def _without_fading_ends(peak: np.ndarray, start: int, stop: int, most: int) -> tuple[int, int]:
    """A network carries a band on past its true end, with far less confidence than along the rest."""
    usual = min(np.median(peak[start:stop]), _HIGHEST_PROBABILITY)  # at least 0.5, so some line stays
    least = min(_probability(_END_CONFIDENCE * np.log(usual / (1 - usual))), usual)
    sure = np.flatnonzero(peak[start:stop] >= least)
    return min(start + sure[0], start + most), max(start + sure[-1] + 1, stop - most)
