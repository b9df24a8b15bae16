"""The tracker's lag behind the video, from a probe moved up and down above a tank's floor."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.resample import to_8_bits
from ..core.trajectory import LONGEST_LAG_S, values_at
from ..core.transforms import longest_axis
from .tracks import Track

_BANDS = 24  # columns are averaged into so many vertical bands, which suppresses speckle
_BACKGROUND_FRAMES = 200  # at most, for the median image; more only take longer
_LIVE_CHANGE_SHARE = 0.05  # of the largest change; columns that change less lie outside the ultrasound
_BLURS_PER_HEIGHT = 200  # the blur along the beam is the image's height over this
_ECHOES_PER_HEIGHT = 20  # likewise, how far the floor's echo may reach from its peak
_TOLERANCES_PER_HEIGHT = 60  # likewise, how far a band's echo may lie from the floor's line
_LIT_SHARE = 0.3  # of the brightest band's peak; a dimmer band does not show the floor
_LEAST_PEAK = 2  # grey levels, so that a black frame shows none
_LEAST_LIT_BANDS = 4  # fewer could lie on a line by chance
_ON_LINE_SHARE = 0.6  # of the lit bands; with fewer on one line, the echo is not a flat floor

_LEAST_SAMPLES = 20  # of images and of poses; too few would correlate by chance
_LEAST_SWING_MM = 5.0  # of the probe; the user is asked for 20
_LEAST_SWING_ROWS = 15.0  # of the floor, between its 5th and 95th percentiles
_TIME_MARGIN_S = 1.0  # poses so far beyond the video's ends are kept, which covers the longest lag
_LEAST_OVERLAP_SHARE = 0.5  # of the images; a lag that leaves fewer with a pose is not scored
_LEAST_OVERLAP_FRAMES = 10  # likewise, since four unknowns are fitted to them
_OUTLIER_ROUNDS = 2  # of fitting, each without the last one's outliers
_OUTLIER_MEDIANS = 6  # a depth with more times the median misfit is not the floor's
_COARSE_STEP_S = 0.02  # far below the motion's period, so that no peak is missed
_FINE_STEP_S = 0.0005  # the resolution of the answer
_RIVAL_RATIO = 2  # a peak that falls short of 1 by at most so many times the best one's shortfall rivals it
_RIVAL_MARGIN = 0.002  # added to that limit, for when the best correlation is nearly 1
_LEAST_CORRELATION = 0.95  # below it, the two motions are not taken to be the same
_SEARCH_EDGE_S = 0.03  # a lag so near the end of the search may really lie beyond it
_HOW_TO_MOVE = "move it up and down by 2 cm about five times"


class Lag(NamedTuple):
    """The delay at which the probe's motion best matches the floor's in the images."""

    lag_s: float  # positive if poses come late
    correlation: float  # of the two motions at that lag, from 0 to 1


def floor_depths(frames: Iterable[np.ndarray]) -> np.ndarray:
    """For each frame, the floor's row in the middle of the ultrasound; NaN where it shows no straight line.

    Args:
        frames: Grey (rows, columns) images of one size, with the beam running down.
    """
    banded_frames, column_means = [], []
    for pixels in map(to_8_bits, frames):
        banded_frames.append(cv2.resize(pixels, (_BANDS, len(pixels)), interpolation=cv2.INTER_AREA))
        column_means.append(pixels.mean(0, dtype=np.float32))
    banded = np.array(banded_frames)
    # Text, bars and the probe's own ringing stand still, and the floor does not.
    background = np.median(banded[:: len(banded) // _BACKGROUND_FRAMES + 1], axis=0).astype(np.float32)
    change = np.std(column_means, axis=0)
    live_columns = np.flatnonzero(change >= _LIVE_CHANGE_SHARE * change.max())
    middle_share = (live_columns[[0, -1]].mean() + 0.5) / len(change)
    band_offsets = np.arange(_BANDS) + 0.5 - middle_share * _BANDS
    return np.array([_floor_row(np.maximum(frame - background, 0), band_offsets) for frame in banded])


def tracker_lag(times_s: np.ndarray, depths: np.ndarray, track: Track) -> Lag:
    """Find the lag, or raise an `InputError` that says why the recording does not show it.

    Args:
        times_s: (frames,) the images' timestamps; NaN where there is none.
        depths: (frames,) in rows, from `floor_depths`.
        track: The probe's poses, on the same clock but at any rate.
    """
    seen = np.isfinite(depths) & np.isfinite(times_s)
    times_s, depths = times_s[seen], depths[seen]
    if len(depths) < _LEAST_SAMPLES or np.ptp(np.percentile(depths, (5, 95))) < _LEAST_SWING_ROWS:
        raise InputError(
            "The images show no floor that moves up and down, or have no timestamps. Point the probe "
            f"straight at the tank's floor, and {_HOW_TO_MOVE}."
        )
    correlation_at = partial(_correlation, times_s, depths, _probe_path(track, times_s))
    lag_s = _best_lag_s(correlation_at)
    correlation = correlation_at(lag_s)
    if correlation < _LEAST_CORRELATION or abs(lag_s) > LONGEST_LAG_S - _SEARCH_EDGE_S:
        raise InputError(
            f"The floor's motion and the probe's do not match at any lag within {LONGEST_LAG_S} s (best "
            f"correlation {correlation:.2f}). Move the probe straight up and down, without tilting it."
        )
    return Lag(round(lag_s, 4), correlation)


def _floor_row(foreground: np.ndarray, band_offsets: np.ndarray) -> float:
    """Where a robust line through the bands' brightest echoes crosses the middle, at offset 0."""
    height = len(foreground)
    blurred = cv2.GaussianBlur(foreground, (1, 0), 0, sigmaY=height / _BLURS_PER_HEIGHT)
    peaks = blurred.max(0)
    lit = peaks > max(_LIT_SHARE * peaks.max(), _LEAST_PEAK)
    if lit.sum() < _LEAST_LIT_BANDS:
        return np.nan
    rows = np.arange(height)[:, None]
    is_near_peak = np.abs(rows - blurred.argmax(0)) < height / _ECHOES_PER_HEIGHT
    echo = np.where(is_near_peak, np.maximum(blurred - peaks / 2, 0), 0)
    offsets = band_offsets[lit]
    echo_rows = (echo * rows).sum(0)[lit] / echo.sum(0)[lit]
    first, second = np.triu_indices(len(offsets), 1)
    slope = np.median((echo_rows[first] - echo_rows[second]) / (offsets[first] - offsets[second]))
    middle_rows = echo_rows - offsets * slope
    on_line = np.abs(middle_rows - np.median(middle_rows)) < height / _TOLERANCES_PER_HEIGHT
    return middle_rows[on_line].mean() if on_line.mean() > _ON_LINE_SHARE else np.nan


class _ProbePath(NamedTuple):
    times_s: np.ndarray  # rising
    positions: np.ndarray  # (n, 3) in mm, about their mean


def _probe_path(track: Track, video_times_s: np.ndarray) -> _ProbePath:
    """The probe's positions during the video."""
    valid = track.is_valid & np.isfinite(track.times_s)
    times_s, order = np.unique(track.times_s[valid], return_index=True)
    start_s = video_times_s.min() - _TIME_MARGIN_S
    end_s = video_times_s.max() + _TIME_MARGIN_S
    during = (times_s > start_s) & (times_s < end_s)
    if during.sum() < _LEAST_SAMPLES:
        raise InputError("The video and the tracking cover different times. Record both on one clock.")
    positions = track.poses[valid, :3, 3][order][during]
    positions = positions - positions.mean(0)
    main_direction = longest_axis(positions)
    swing_mm = np.ptp(positions @ main_direction)
    if swing_mm < _LEAST_SWING_MM:
        raise InputError(f"The probe moved only {swing_mm:.1f} mm. Record again, and {_HOW_TO_MOVE}.")
    return _ProbePath(times_s[during], positions)


def _correlation(times_s: np.ndarray, depths: np.ndarray, path: _ProbePath, lag_s: float) -> float:
    """Of the depths with the probe's height above the floor, whose slope is fitted too."""
    positions = values_at(path.times_s, path.positions, times_s + lag_s)
    kept = np.isfinite(positions).all(1)
    if kept.sum() < max(_LEAST_OVERLAP_SHARE * len(kept), _LEAST_OVERLAP_FRAMES):
        return 0.0
    design = np.column_stack([positions, np.ones(len(positions))])
    for _ in range(_OUTLIER_ROUNDS):
        misfit = np.abs(design @ np.linalg.lstsq(design[kept], depths[kept], rcond=1e-9)[0] - depths)
        kept &= misfit <= _OUTLIER_MEDIANS * np.nanmedian(misfit)
    explained_share = 1 - np.mean(misfit[kept] ** 2) / depths[kept].var()
    return float(np.sqrt(max(explained_share, 0)))


def _best_lag_s(correlation_at: Callable[[float], float]) -> float:
    lags_s = np.arange(-LONGEST_LAG_S, LONGEST_LAG_S, _COARSE_STEP_S)
    scores = np.array([correlation_at(lag_s) for lag_s in lags_s])
    # Half a period away the motions match again, upside down. The smaller lag is the likelier.
    is_peak = (scores >= np.roll(scores, 1)) & (scores >= np.roll(scores, -1))
    is_rival = 1 - scores <= _RIVAL_RATIO * (1 - scores.max()) + _RIVAL_MARGIN
    coarse_s = min(lags_s[is_peak & is_rival], key=abs)
    return float(max(coarse_s + np.arange(-_COARSE_STEP_S, _COARSE_STEP_S, _FINE_STEP_S), key=correlation_at))
