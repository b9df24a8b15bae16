"""The tracker's lag behind the video, from a probe bobbed above a tank's floor."""

from collections.abc import Iterable

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.resample import to_8_bits
from ..core.trajectory import LONGEST_LAG_S, values_at
from .tracks import Track

_BANDS = 24
_LEAST_SWING_MM, _LEAST_SWING_ROWS = 5.0, 15.0


def floor_depths(frames: Iterable[np.ndarray]) -> np.ndarray:
    """The floor's row in the middle of the picture; NaN where it shows no straight line."""
    shrunk, profiles = [], []
    for pixels in map(to_8_bits, frames):
        shrunk.append(cv2.resize(pixels, (_BANDS, len(pixels)), interpolation=cv2.INTER_AREA))
        profiles.append(pixels.mean(0, dtype=np.float32))
    # Text, bars and the probe's own ringing stand still, and the floor does not.
    bands, change = np.array(shrunk), np.std(profiles, axis=0)
    still = np.median(bands[:: len(bands) // 200 + 1], axis=0).astype(np.float32)
    middle = (np.flatnonzero(change >= 0.05 * change.max())[[0, -1]].mean() + 0.5) / len(change)
    depths, sides = np.full(len(bands), np.nan), np.arange(_BANDS) + 0.5 - middle * _BANDS
    for index, frame in enumerate(bands):
        moving = cv2.GaussianBlur(np.maximum(frame - still, 0), (1, 0), 0, sigmaY=len(frame) / 200)
        peaks, rows = moving.max(0), np.arange(len(frame))[:, None]
        echo = np.maximum(moving - peaks / 2, 0) * (np.abs(rows - moving.argmax(0)) < len(frame) / 20)
        lit = peaks > max(0.3 * peaks.max(), 2)
        if lit.sum() >= 4:
            x, y = sides[lit], (echo * rows).sum(0)[lit] / echo.sum(0)[lit]
            first, second = np.triu_indices(len(x), 1)
            middles = y - x * np.median((y[first] - y[second]) / (x[first] - x[second]))
            on_line = np.abs(middles - np.median(middles)) < len(frame) / 60
            depths[index] = middles[on_line].mean() if on_line.mean() > 0.6 else np.nan
    return depths


def tracker_lag(times_s: np.ndarray, depths: np.ndarray, track: Track) -> tuple[float, float]:
    """The lag, positive if poses come late, and how well the two motions then correlate."""
    seen = np.isfinite(depths) & np.isfinite(times_s)
    if seen.sum() < 20 or np.ptp(np.percentile(depths[seen], (5, 95))) < _LEAST_SWING_ROWS:
        raise InputError(
            "The pictures show no floor that moves up and down, or have no timestamps. Hold the probe "
            "square above the tank's floor, and bob it by 2 cm about five times."
        )
    valid = track.is_valid & np.isfinite(track.times_s)
    tracked_s, order = np.unique(track.times_s[valid], return_index=True)
    times_s, depths = times_s[seen], depths[seen]
    during = (tracked_s > times_s.min() - 1) & (tracked_s < times_s.max() + 1)
    if during.sum() < 20:
        raise InputError("The video and the tracking cover different times. Record both on one clock.")
    positions = track.poses[valid, :3, 3][order][during]
    positions = positions - positions.mean(0)
    heights = positions @ np.linalg.eigh(np.cov(positions.T))[1][:, -1]
    if np.ptp(heights) < _LEAST_SWING_MM:
        raise InputError(f"The probe moved only {np.ptp(heights):.1f} mm. Bob it by 2 cm about five times.")

    def correlation(lag_s: float) -> float:
        """Against the height above the floor, whose slope to the tracker's axes is fitted too."""
        moved = np.column_stack([values_at(tracked_s[during], positions, times_s + lag_s), depths**0])
        kept = np.isfinite(moved[:, 0])
        if kept.sum() < max(0.5 * len(kept), 10):
            return 0.0
        for _ in range(2):
            misfit = np.abs(moved @ np.linalg.lstsq(moved[kept], depths[kept], rcond=1e-9)[0] - depths)
            kept &= misfit <= 6 * np.nanmedian(misfit)
        return float(np.sqrt(max(1 - np.mean(misfit[kept] ** 2) / depths[kept].var(), 0)))

    lags = np.arange(-LONGEST_LAG_S, LONGEST_LAG_S, 0.02)
    scores = np.array([correlation(each) for each in lags])
    # Half a period away the motions match again, upside down. The smaller lag is the likelier.
    is_peak = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
    coarse = min(lags[is_peak & (1 - scores <= 2 * (1 - scores.max()) + 0.002)], key=abs)
    lag_s = float(max(coarse + np.arange(-0.02, 0.02, 0.0005), key=correlation))
    if correlation(lag_s) < 0.95 or abs(lag_s) > LONGEST_LAG_S - 0.03:
        raise InputError(
            f"The floor's motion and the probe's do not match at any lag within {LONGEST_LAG_S} s (best "
            f"correlation {correlation(lag_s):.2f}). Move the probe straight up and down, without tilting it."
        )
    return round(lag_s, 4), correlation(lag_s)
