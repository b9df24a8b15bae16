"""Measures of misfit that a minority of wrong contours cannot sway."""

import numpy as np

_SD_PER_MEDIAN = 1.48  # of a Gaussian's absolute values
_RMS_PER_MEAN = 1.25  # likewise
_CAP_MEDIANS = 4  # a larger misfit counts only as this much


def robust_sd(values: np.ndarray, least: float) -> float:
    """The standard deviation about zero, from the median size.

    Args:
        values: Of any shape. NaN is left out.
        least: What it is never less than, and what it is if there are no values.
    """
    known = np.abs(values[np.isfinite(values)])
    return max(_SD_PER_MEDIAN * float(np.median(known)), least) if len(known) else least


def robust_rms(values: np.ndarray) -> float:
    """The root mean square, in which outliers count only so far.

    Args:
        values: At least one.
    """
    sizes = np.abs(values)
    return _RMS_PER_MEAN * float(np.minimum(sizes, _CAP_MEDIANS * np.median(sizes)).mean())
