"""The best path across an image, with one row on each scan line."""

import numba
import numpy as np

_MOST_SLOPE = 1.5  # by which a path may differ from its guide's course without a step
_SLOPE_COST = 0.05  # on each scan line, for a slope that differs by 1 from that course
_COURSE_LINES = 4  # to either side; the median of the guide's slope over them leaves its steps out


@numba.njit(cache=True, nogil=True)
def best_path(
    scores: np.ndarray, spans: np.ndarray, guide: np.ndarray, jump: float, aspect: float
) -> np.ndarray:
    """The rows that give the highest sum of scores, less the cost of their steps and of leaving a course.

    Args:
        scores: (scan lines, rows). They are overwritten.
        spans: (scan lines, 2) the first row that may be taken, and the one after the last.
        guide: A row on each scan line, whose slope, or any gentler one, costs nothing.
        jump: The cost of a step of any height.
        aspect: A pixel's height divided by its width.
    """
    reach, rises = round(_MOST_SLOPE / aspect), np.diff(guide)
    came_from = np.empty(scores.shape, np.int32)
    for line in range(1, len(scores)):
        before, (first, stop) = scores[line - 1], spans[line - 1]
        highest = first + before[first:stop].argmax()
        course = np.median(rises[max(line - 1 - _COURSE_LINES, 0) : line + _COURSE_LINES])
        # A guide that is drawn across a step slopes where the true contour is level.
        least, most = min(course, 0.0), max(course, 0.0)
        for row in range(spans[line, 0], spans[line, 1]):
            best, source = before[highest] - jump, highest
            for other in range(
                max(row - round(most) - reach, first), min(row - round(least) + reach + 1, stop)
            ):
                excess = max(least - (row - other), row - other - most, 0.0)
                total = before[other] - _SLOPE_COST * (excess * aspect) ** 2
                if total > best:
                    best, source = total, other
            scores[line, row] += best
            came_from[line, row] = source
    path = np.empty(len(scores), np.int64)
    path[-1] = spans[-1, 0] + scores[-1, spans[-1, 0] : spans[-1, 1]].argmax()
    for line in range(len(scores) - 1, 0, -1):
        path[line - 1] = came_from[line, path[line]]
    return path
