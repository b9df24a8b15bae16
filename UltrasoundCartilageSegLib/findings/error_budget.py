"""How far each source of error could move the surface, as far as one scan shows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.acoustics import TISSUE_RANGE_M_S, Speeds
from ..core.contour_points import ContourPoints
from ..core.contours import Placed
from ..core.robust import robust_sd
from ..core.surface import Surface

_UNKNOWN_LAG_S = 0.05  # assumed when refinement could not estimate the lag; 1.5 frames of video
_LAG_SDS = 2  # an estimated lag is right to within this many SDs, 95% of the time
_SPEED_SPAN_FRAMES = 4  # the probe's speed is taken over this many frames, so that jitter adds little to it
_THIRD_DIFFERENCE_VARIANCE = 20  # 1² + 3² + 3² + 1²: the factor by which it multiplies white noise's
_RMS_PER_MEDIAN_LENGTH = 1.13  # for a vector of three Gaussian components
_MOST_SAMPLES = 3000  # contour points whose distance to the surface is measured; plenty for a median


def budget_entry(size_mm: float | None, basis: str) -> dict[str, Any]:
    """One source of error, as results.json holds it.

    Args:
        size_mm: How far it could move the surface, or None if the scan does not show that.
        basis: Where the figure comes from, in a sentence for the report.
    """
    return {"mm": None if size_mm is None else float(size_mm), "basis": basis}


def error_budget(
    surface: Surface,
    placed: Sequence[Placed],
    points: ContourPoints,
    speeds: Speeds,
    disagreement_mm: float | None,
    lag_sd_s: float | None,
) -> dict[str, dict[str, Any]]:
    """Estimate each source of error from the scan itself.

    Args:
        surface: The finished surface, in reference millimetres.
        placed: Each frame's contour, with its ImageToReference pose and its time.
        points: The same frames' points on that surface.
        speeds: The speeds of sound that were assumed.
        disagreement_mm: How far overlapping passes lie apart, or None if none overlap.
        lag_sd_s: The standard deviation of the lag that refinement found, or None if it found none.

    Returns:
        A `budget_entry` for each source, by its key in results.json.
    """
    # One fixed place in the image, amid the tissue, followed through the frames.
    path_mm = (points.plane_to_reference @ np.append(points.places.mean(0), 1))[:, :3]
    return {
        "calibration": _calibration(disagreement_mm),
        "lag": _lag(_probe_speed_mm_s(path_mm, placed), lag_sd_s),
        "tracking": _tracking(path_mm),
        "tissue_speed": _tissue_speed(placed, points, speeds),
        "segmentation": _segmentation(surface, points),
    }


def _calibration(disagreement_mm: float | None) -> dict[str, Any]:
    if disagreement_mm is None:
        return budget_entry(None, "Not checked, because no two passes overlap.")
    return budget_entry(
        disagreement_mm,
        "The distance that remains between overlapping passes. "
        "An error that moves all passes equally cannot be detected.",
    )


def _probe_speed_mm_s(path_mm: np.ndarray, placed: Sequence[Placed]) -> float | None:
    """The median speed, or None if the frames have no times."""
    periods_s = np.diff(np.array([each.time_s for each in placed], float))
    periods_s = periods_s[periods_s > 0]
    if not len(periods_s):
        return None
    spans_mm = np.linalg.norm(path_mm[_SPEED_SPAN_FRAMES:] - path_mm[:-_SPEED_SPAN_FRAMES], axis=1)
    return np.median(spans_mm / _SPEED_SPAN_FRAMES) / np.median(periods_s)


def _lag(speed_mm_s: float | None, lag_sd_s: float | None) -> dict[str, Any]:
    if lag_sd_s:
        lag_s = _LAG_SDS * lag_sd_s
        basis = (
            f"How far the probe moves in the {1000 * lag_s:.0f} ms of lag that could remain after refinement."
        )
    else:
        lag_s = _UNKNOWN_LAG_S
        basis = f"How far the probe moves in an assumed lag of {1000 * lag_s:.0f} ms."
    return budget_entry(None if speed_mm_s is None else speed_mm_s * lag_s, basis)


def _tracking(path_mm: np.ndarray) -> dict[str, Any]:
    # A third difference removes the hand's smooth motion, and leaves the noise.
    noise_mm = np.linalg.norm(np.diff(path_mm, 3, axis=0), axis=1)
    jitter_mm = np.median(noise_mm) * _RMS_PER_MEDIAN_LENGTH / np.sqrt(_THIRD_DIFFERENCE_VARIANCE)
    return budget_entry(
        jitter_mm, "The tracker's jitter from frame to frame. Merging many frames reduces it."
    )


def _tissue_speed(placed: Sequence[Placed], points: ContourPoints, speeds: Speeds) -> dict[str, Any]:
    # Depths run along the scan lines, from a fan's apex or else from row 0.
    pixel_mm = np.linalg.norm([each.pose[:3, :2] for each in placed], axis=1)
    apex_mm = pixel_mm * [(each.contour.fan or (0, 0))[:2] for each in placed]
    face_mm = pixel_mm[:, 1] * [each.contour.row_range[0] for each in placed]
    across_mm, down_mm = (points.places[:, :2] - apex_mm[points.frames]).T
    along_mm = across_mm * np.sin(points.beam_angles_rad) + down_mm * np.cos(points.beam_angles_rad)
    depth_mm = np.median(along_mm - face_mm[points.frames])
    speed_share = np.abs(np.divide(TISSUE_RANGE_M_S, speeds.tissue_m_s) - 1).max()
    slowest, fastest = TISSUE_RANGE_M_S
    return budget_entry(
        depth_mm * speed_share,
        f"Sound crosses {depth_mm:.0f} mm of soft tissue at {slowest:.0f}–{fastest:.0f} m/s, and "
        f"{speeds.tissue_m_s:.0f} m/s is assumed. This moves both sides of a fracture together, and changes "
        f"a step by up to {speed_share:.0%}.",
    )


def _segmentation(surface: Surface, points: ContourPoints) -> dict[str, Any]:
    sample = points.positions[:: len(points.positions) // _MOST_SAMPLES + 1]
    apart_mm, triangles, places = surface.closest(sample)
    # Points beyond the rim belong to what was cut away, or to other bones.
    apart_mm = apart_mm[~surface.is_border(triangles, places)]
    scatter_mm = robust_sd(apart_mm, 0) if len(apart_mm) else None
    return budget_entry(
        scatter_mm, "The contours' scatter about the surface, including the tracker's jitter."
    )
