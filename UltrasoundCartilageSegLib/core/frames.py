"""Tracked frames: what every source yields."""

from dataclasses import dataclass, field

import numpy as np

UNVERIFIED = "pose validity is unknown"
PAUSED_FIELD = "ScanPaused"


@dataclass
class TrackedFrame:
    """Grey pixels in MF orientation, and either a valid pose or the reason why there is none."""

    pixels: np.ndarray | None
    time_s: float | None = None
    image_to_reference: np.ndarray | None = None  # takes (column, row, 0, 1) to millimetres
    rejection: str | None = None
    fields: dict[str, str] = field(default_factory=dict)  # as a PLUS sequence stores them
    unverified_pose: np.ndarray | None = None  # one that nothing vouches for or against

    @property
    def any_pose(self) -> np.ndarray | None:
        return self.unverified_pose if self.image_to_reference is None else self.image_to_reference

    def reject(self, reason: str) -> None:
        self.image_to_reference, self.unverified_pose, self.rejection = None, None, reason


def pixel_size_mm(image_to_reference: np.ndarray) -> tuple[float, float]:
    """The (row, column) spacing that a pose carries."""
    column_mm, row_mm = np.sqrt(np.square(image_to_reference[:3, :2]).sum(0))
    return float(row_mm), float(column_mm)


def recorded_time_s(fields: dict[str, str]) -> float | None:
    try:
        time_s = float(fields.get("Timestamp", ""))
    except ValueError:
        return None
    return time_s if abs(time_s) < 1e15 else None
