"""A tool's poses between the moments at which they were measured."""

import numpy as np

LONGEST_LAG_S = 0.6
_LONGEST_GAP_S = 0.5
_NEIGHBOURS = np.arange(-4, 4)


def steady_times(times_s: np.ndarray) -> np.ndarray:
    """Times that always rise. Where the clock stands, steps back or is absent, there is a long gap."""
    steps = np.diff(times_s)
    return np.cumsum([0.0, *np.where(steps > 0, steps, 10.0)])[: len(times_s)]


def values_at(times_s: np.ndarray, values: np.ndarray, wanted_s: np.ndarray) -> np.ndarray:
    """Local parabolas through poses or any other values; NaN where no two samples enclose a moment.

    They smooth about equally at every phase. Plain interpolation averages more noise away midway
    between samples, and so draws an estimated lag there.
    """
    after = np.searchsorted(times_s, wanted_s).clip(1, len(times_s) - 1)
    near = after[:, None] + _NEIGHBOURS
    period_s = np.median(np.diff(times_s))
    offsets = (times_s[near.clip(0, len(times_s) - 1)] - wanted_s[:, None]) / period_s
    width = np.maximum(0.8, 0.6 * (times_s[after] - times_s[after - 1]) / period_s)[:, None]
    weights = np.exp(-np.square((offsets / width).clip(-9, 9)) / 2) * (near >= 0) * (near < len(times_s))
    powers = offsets.clip(-99, 99)[..., None] ** np.arange(3)
    weighted = powers.transpose(0, 2, 1) * weights[:, None]
    shares = np.linalg.solve(weighted @ powers + np.diag([1e-12, 1e-9, 1e-4]), weighted)[:, 0]
    is_known = (wanted_s >= times_s[0]) & (wanted_s <= times_s[-1])
    shares[~is_known | (times_s[after] - times_s[after - 1] > _LONGEST_GAP_S)] = np.nan
    return np.einsum("nk,nk...->n...", shares, values[near.clip(0, len(times_s) - 1)])
