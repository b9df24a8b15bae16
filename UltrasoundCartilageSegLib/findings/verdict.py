"""What a scan says about fractures, as data and in words."""

from dataclasses import asdict, dataclass, replace
from enum import Enum, IntEnum
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .limits import LIMITS, Limits

if TYPE_CHECKING:
    from .fragments import Fragment

_ONE_DIRECTION_SHARE = 0.05  # of the surface; a hand that wavers in one sweep crosses up to this much
_LEAST_BOUND_MM = 0.3  # a smaller lower bound is within any measurement's error
_MEASURED_SHARE = 0.7  # of a break's length; with less, its largest size may lie in the rest

Verdict = Literal["found", "suspected", "incomplete", "clear"]
Size = Literal["step", "gap"]

HEADLINES: dict[Verdict, str] = {
    "found": "Break found",
    "suspected": "Break suspected",
    "incomplete": "Scan incomplete",
    "clear": "Scanned area intact",
}


class Continuity(IntEnum):
    """The values of a surface's `continuity` map."""

    INTACT = 0
    NOT_ASSESSED = 1
    SUSPECT = 2
    BROKEN = 3


class Doubt(Enum):
    """Why a place is suspect. The name, in lower case, is its `reason` in results.json."""

    OUT_OF_LINE = "the surface is out of line"
    STEPS = "the surface steps between one frame and the next"
    ENDS = "the surface stops abruptly"
    RUNS_ON = "the break runs on where it could not be measured"
    MOVED = "the surface stepped during the scan, as it would if a fragment moved"
    OFF_REFERENCE = "the surface lies off the reference model"


@dataclass(frozen=True, eq=False)
class FractureLine:
    """Each figure is given at every point, and is NaN where it was not measured."""

    points: np.ndarray  # (points, 3) reference millimetres, midway between the two edges and in order
    step_mm: np.ndarray
    gap_mm: np.ndarray
    step_uncertainty_mm: np.ndarray  # half the width of the range
    gap_uncertainty_mm: np.ndarray
    step_at_least_mm: np.ndarray  # where only a bound is known
    gap_at_least_mm: np.ndarray
    is_in_cartilage: bool = False  # whether the bone under it runs on, as in a defect or under a flap

    def to_dict(self) -> dict[str, Any]:
        """The line as results.json holds it, with null where nothing was measured."""
        figures = {
            name: [None if np.isnan(value) else round(value, 3) for value in values.tolist()]
            for name, values in vars(self).items()
            if name.endswith("_mm")
        }
        kind = "cartilage" if self.is_in_cartilage else "fracture"
        return {"points_ras_mm": self.points.round(3).tolist(), "kind": kind, **figures}


@dataclass(frozen=True, eq=False)
class Suspect:
    """A place that cannot be explained as intact, and could not be measured."""

    points: np.ndarray  # (points, 3) reference millimetres
    doubt: Doubt


@dataclass(frozen=True, eq=False)
class Findings:
    """The breaks that a scan shows, and how much surface it shows to be intact."""

    lines: tuple[FractureLine, ...]
    suspects: tuple[Suspect, ...]
    field_area_mm2: float  # the surface with the holes in it
    assessed_area_mm2: float  # the part that frames show surely
    crossed_area_mm2: float  # and in two directions
    unseen: tuple[np.ndarray, ...] = ()  # the rim's points, for each hole that could hide a break
    is_in_one_piece: bool = True  # whether all large parts were shown to join
    has_conflict: bool = False  # whether passes were left out because they disagree with the rest
    fragments: tuple["Fragment", ...] = ()
    is_angulation_assessed: bool = False  # whether a reference fits well enough to show a tilted fragment
    limits: Limits = LIMITS

    @property
    def verdict(self) -> Verdict:
        """Only a scan that shows the surface continuous is clear."""
        if self.lines or self.fragments:
            return "found"
        if self.suspects:
            return "suspected"
        return "incomplete" if self._shortcomings else "clear"

    @property
    def unresolved(self) -> list[np.ndarray]:
        """The points of each suspect place."""
        return [each.points for each in self.suspects]

    def joined(self, other: "Findings") -> "Findings":
        """These findings and those of a surface that could not be joined to this one.

        Args:
            other: Of a surface that shares no frames with this one.
        """
        added = ("lines", "suspects", "unseen", "field_area_mm2", "assessed_area_mm2", "crossed_area_mm2")
        sums = {name: getattr(self, name) + getattr(other, name) for name in added}
        return replace(self, **sums, is_in_one_piece=False)

    def largest(self, name: Size) -> tuple[float, float] | tuple[None, None]:
        """The largest measurement and its uncertainty, in millimetres.

        Both are None if there is none, or if a place that could not be measured may exceed it.

        Args:
            name: "step" or "gap".
        """
        sizes_mm, errors_mm = self._along_lines(f"{name}_mm"), self._along_lines(f"{name}_uncertainty_mm")
        is_partial = any(each.doubt in (Doubt.RUNS_ON, Doubt.OUT_OF_LINE) for each in self.suspects)
        if not len(sizes_mm) or is_partial or np.isfinite(sizes_mm).mean() < _MEASURED_SHARE:
            return None, None
        index = np.nanargmax(sizes_mm)
        if (self._along_lines(f"{name}_at_least_mm") > sizes_mm[index] + errors_mm[index]).any():
            return None, None
        return float(sizes_mm[index]), float(errors_mm[index])

    def at_least(self, name: Size) -> float | None:
        """A lower bound in millimetres where `largest` gives nothing, or None.

        Args:
            name: "step" or "gap".
        """
        measured_mm = self._along_lines(f"{name}_mm") - self._along_lines(f"{name}_uncertainty_mm")
        bound_mm = np.nanmax(np.fmax(measured_mm, self._along_lines(f"{name}_at_least_mm")), initial=0)
        return float(bound_mm) if bound_mm >= _LEAST_BOUND_MM and self.largest(name)[0] is None else None

    @property
    def headline(self) -> str:
        """The verdict in a few words."""
        return HEADLINES[self.verdict]

    @property
    def message(self) -> str:
        """The verdict, what it rests on, and what to do if a break could have been missed."""
        say = {
            "found": self._found,
            "suspected": self._suspected,
            "incomplete": self._incomplete,
            "clear": self._clear,
        }
        return " ".join([f"{self.headline}.", *say[self.verdict]()])

    def to_dict(self) -> dict[str, Any]:
        """The `fracture` section of results.json."""
        names = ("max_step_mm", "step_uncertainty_mm", "max_gap_mm", "gap_uncertainty_mm")
        return {
            "verdict": self.verdict,
            "headline": self.headline,
            "message": self.message,
            **dict(zip(names, (*self.largest("step"), *self.largest("gap")), strict=True)),
            "step_at_least_mm": self.at_least("step"),
            "gap_at_least_mm": self.at_least("gap"),
            "field_area_mm2": self.field_area_mm2,
            "assessed_area_mm2": self.assessed_area_mm2,
            "crossed_area_mm2": self.crossed_area_mm2,
            "angulation_assessed": self.is_angulation_assessed,
            "fragments": [each.to_dict() for each in self.fragments],
            "lines": [line.to_dict() for line in self.lines],
            "unresolved": [points.round(3).tolist() for points in self.unresolved],
            "unresolved_reasons": [each.doubt.name.lower() for each in self.suspects],
            "unseen": [points.round(3).tolist() for points in self.unseen],
            "limits": asdict(self.limits),
        }

    def _along_lines(self, name: str) -> np.ndarray:
        return np.concatenate([np.zeros(0), *(getattr(line, name) for line in self.lines)])

    @property
    def _crossed_share(self) -> float:
        return self.crossed_area_mm2 / self.field_area_mm2 if self.field_area_mm2 else 0.0

    @property
    def _shortcomings(self) -> list[str]:
        """Each way in which the scan could have missed a break, with its remedy."""
        limits, said = self.limits, []
        if not self.assessed_area_mm2:
            said.append("No part was seen clearly. Sweep again with the beam square to the surface.")
        elif self._crossed_share < _ONE_DIRECTION_SHARE:
            said.append("The surface was swept in one direction only. Turn the probe 90° and sweep it again.")
        elif self._crossed_share < limits.least_crossed_share:
            said.append(
                f"Only {int(100 * self._crossed_share)}% of the surface was seen clearly in two directions, "
                f"and {limits.least_crossed_share:.0%} is needed. Sweep the grey part again, both ways."
            )
        elif self.crossed_area_mm2 < limits.least_area_mm2:
            said.append(f"Only {self.crossed_area_mm2:.0f} mm² was scanned. Sweep more of the surface.")
        if self.unseen:
            said.append(
                "Part of the field was in shadow, out of view or cut away. Sweep over the holes again."
            )
        if not self.is_in_one_piece:
            said.append(
                "The surface is in separate parts, and a break could lie between them. Sweep across there."
            )
        if self.has_conflict:
            said.append(
                "Passes disagree, so the limb or a fragment may have moved. Hold it still, and scan again."
            )
        return said

    def _size(self, name: Size) -> str:
        size_mm, error_mm = self.largest(name)
        if size_mm is not None:
            return f"Largest {name} {size_mm:.1f} ± {error_mm:.1f} mm."
        if bound_mm := self.at_least(name):
            return f"The {name} is at least {np.floor(10 * bound_mm) / 10:.1f} mm."
        return f"The {name} could not be measured."

    def _doubts(self) -> str:
        return ", and ".join(
            doubt.value for doubt in Doubt if any(each.doubt is doubt for each in self.suspects)
        )

    def _found(self) -> list[str]:
        said = []
        if self.lines and all(line.is_in_cartilage for line in self.lines):
            said += ["The cartilage is missing or lifted, over bone that runs on.", self._size("step")]
        elif self.lines:
            said += [self._size("step"), self._size("gap")]
        said += [each.message for each in self.fragments]
        if self.suspects:
            said.append(f"Elsewhere {self._doubts()}, so the injury may be larger.")
        return said

    def _suspected(self) -> list[str]:
        return [
            f"At the marked place {self._doubts()}.",
            "Sweep there again in two directions, with the beam square to the surface.",
        ]

    def _incomplete(self) -> list[str]:
        return ["No break was seen, but one could have been missed.", *self._shortcomings]

    def _clear(self) -> list[str]:
        limits = self.limits
        angulation = (
            f"No part is tilted by {limits.excluded_rotation_deg:g}° or more against the reference model."
            if self.is_angulation_assessed
            else "Angulation was not assessed, as that needs a reference model that fits."
        )
        return [
            f"The {self.crossed_area_mm2:.0f} mm² scanned in two directions shows no step of "
            f"{limits.excluded_step_mm:g} mm or more, and no gap of {limits.excluded_gap_mm:g} mm or more.",
            f"A break at the scan's edge or under {limits.excluded_length_mm:g} mm long can be missed, "
            "as can a low flap of cartilage.",
            angulation,
        ]
