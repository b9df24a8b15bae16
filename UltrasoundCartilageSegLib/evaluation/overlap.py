"""Overlap of masks."""

import numpy as np


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    """1 for two empty masks, which agree completely."""
    total = np.count_nonzero(found) + np.count_nonzero(truth)
    return 2 * np.count_nonzero(np.logical_and(found, truth)) / total if total else 1.0
