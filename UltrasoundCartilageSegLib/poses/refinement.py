"""What the estimate of the poses found, and what was done about it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..core.contours import Placed
from ..core.rejections import Rejection
from .windows import Window


@dataclass(frozen=True)
class FoundMotion:
    """A rigid motion of the limb against its marker, which has been undone."""

    sweep: int  # counted from 1
    frame: int  # the first that had moved, within its sweep
    shift_mm: float  # of the middle of the scanned surface
    rotation_deg: float
    could_be_calibration: bool
    step: "DoubtfulStep | None"  # if only a step in the last pass shows it

    @property
    def could_be_fragment(self) -> bool:
        """Whether a fragment that shifted during the scan would look the same."""
        return self.step is not None

    @property
    def message(self) -> str:
        """That, in words."""
        place = _place(self.sweep, self.frame)
        size = f"{self.shift_mm:.1f} mm and {self.rotation_deg:.1f}°"
        if self.could_be_calibration:
            return (
                f"From {place} on, the surface lay {size} off, and was moved back. The scan cannot tell "
                "whether the limb moved or the calibration is wrong, so the calibration was "
                "not changed for it."
            )
        text = f"The limb moved by {size} at {place}. The later frames were moved back to where it first lay."
        if self.could_be_fragment:
            text += (
                " A fragment that shifted during the scan would look the same. If one could have, scan again."
            )
        return text

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `refinement.motions` in results.json."""
        names = ("sweep", "frame", "shift_mm", "rotation_deg", "could_be_calibration", "could_be_fragment")
        return {name: getattr(self, name) for name in (*names, "message")}


@dataclass(frozen=True, eq=False)
class DoubtfulStep:
    """A step in the surface that the passes disagree about, so that it is neither a motion nor steady."""

    sweep: int  # counted from 1
    frame: int  # the first beyond it, within its sweep
    size_mm: float
    points: np.ndarray  # (points, 3) reference millimetres along it

    @property
    def message(self) -> str:
        """That, in words."""
        return (
            f"The surface steps by {self.size_mm:.1f} mm at {_place(self.sweep, self.frame)}. This may be a "
            "fracture whose fragment moved during the scan, so no motion within a sweep was corrected. "
            "Hold the limb still, and scan that place again in two directions."
        )


def _place(sweep: int, frame: int) -> str:
    return f"frame {frame}" + (f" of sweep {sweep}" if sweep > 1 else "")


@dataclass(frozen=True, eq=False)
class Refinement:
    """The frames with their corrected poses, and the corrections."""

    placed: Sequence[Placed]  # the frames to use
    passes: Sequence[str] = ()
    before_mm: float | None = None  # the passes' disagreement; None if they do not overlap
    after_mm: float | None = None
    lag_s: float | None = None
    correction: Mapping[str, Any] | None = None  # of the calibration and the lag
    motions: Sequence[FoundMotion] = ()
    windows: Sequence[Window] = ()  # one for each sweep after the first
    drift_mm: float | None = None  # the RMS of what was taken out, or None if none was
    jitter_mm: float | None = None  # likewise
    is_changed: bool = False  # whether any frame was moved or left out
    kept_apart: Mapping[int, Sequence[Placed]] = field(default_factory=dict)  # by their sweep, from 0
    rejected: Mapping[Rejection, int] = field(default_factory=dict)
    doubtful_step: DoubtfulStep | None = None  # it stops all corrections but the windows'
    conflict: str | None = None  # why passes were left out

    def without(self, left_out: Mapping[Rejection, int]) -> "Refinement":
        """A copy that counts further frames as left out.

        Args:
            left_out: How many there are, by reason.
        """
        return replace(self, rejected=Counter(self.rejected) + Counter(left_out), is_changed=True)

    @property
    def applied(self) -> bool:
        """Whether the calibration or the lag was corrected."""
        return self.correction is not None

    @property
    def could_use_reference(self) -> bool:
        """Whether there is a sweep that no overlap places."""
        return not all(each.is_checked for each in self.windows)

    @property
    def unexplained_steps(self) -> list[DoubtfulStep]:
        """Those that a fragment may have made by moving, whether or not they were undone."""
        return [each for each in (self.doubtful_step, *(motion.step for motion in self.motions)) if each]

    @property
    def notes(self) -> list[str]:
        """What changes how the surface should be read."""
        step = self.doubtful_step and self.doubtful_step.message
        return [each for each in (step, *(window.message for window in self.windows), self.conflict) if each]

    @property
    def message(self) -> str:
        """The motions that were undone, and how well the passes agree."""
        return " ".join([*(each.message for each in self.motions), self._agreement])

    def to_dict(self) -> dict[str, Any]:
        """The `refinement` section of results.json."""
        names = (
            "applied",
            "lag_s",
            "before_mm",
            "after_mm",
            "correction",
            "drift_mm",
            "jitter_mm",
            "message",
        )
        return {name: getattr(self, name) for name in names} | {
            "passes": list(self.passes),
            "motions": [each.to_dict() for each in self.motions],
            "windows": [each.to_dict() for each in self.windows],
        }

    @property
    def _agreement(self) -> str:
        if self.after_mm is None:
            return "No two passes overlap, so calibration, lag and motion of the limb could not be checked."
        if not self.is_changed:
            return f"Overlapping passes agree to {self.after_mm:.2f} mm, and nothing was changed."
        corrected = []
        if self.correction and self.correction["mean_mm"]:
            corrected.append(f"the calibration by {self.correction['mean_mm']:.2f} mm")
        if self.lag_s is not None:
            corrected.append(f"{1000 * self.lag_s:+.0f} ms of lag")
        if self.drift_mm is not None:
            corrected.append(f"{self.drift_mm:.2f} mm of slow drift")
        how = f" after correcting {' and '.join(corrected)}" if corrected else ""
        before = "" if self.before_mm is None else f"disagreed by {self.before_mm:.2f} mm, and "
        return f"Overlapping passes {before}agree to {self.after_mm:.2f} mm{how}."
