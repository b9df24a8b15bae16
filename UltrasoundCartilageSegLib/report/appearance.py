"""The colours and words in which both the report and the panel show a scan's findings.

It reads results.json's `fracture` section, as this or an earlier release wrote it.
"""

import math
from typing import Any, NamedTuple

Section = dict[str, Any]  # of results.json
_SIZES = ("step", "gap")


class Swatch(NamedTuple):
    """One entry of a legend."""

    label: str
    colour: str  # as #rrggbb

    @property
    def rgb(self) -> tuple[int, ...]:
        """Each from 0 to 255."""
        return tuple(bytes.fromhex(self.colour[1:]))


class Banner(NamedTuple):
    """A verdict as it is announced."""

    headline: str
    detail: str  # the rest of its message
    colour: str  # dark enough for white text
    caveat: str = ""  # what the result's own message does not say


# These differ in lightness and along blue to yellow, so they stay apart without red or green vision.
INTACT = Swatch("Intact", "#6cb8ea")
NOT_ASSESSED = Swatch("Not assessed", "#d9d6d0")
SUSPECT = Swatch("Suspect", "#ffb000")
BROKEN = Swatch("Broken", "#a81616")
CONTINUITY = (INTACT, NOT_ASSESSED, SUSPECT, BROKEN)  # in the order of the `continuity` map's values

GREY = "#4b5563"
GREEN = "#15803d"
AMBER = "#b45309"
RED = "#b91c1c"
_VIOLET = "#5b3fa8"
_VERDICT_COLOURS = {"found": RED, "suspected": AMBER, "incomplete": _VIOLET, "clear": GREEN}
_NO_VERDICT = (
    "An earlier release made this result. It could miss a break, so this does not show that the surface is "
    "intact. Rebuild the scan for a verdict."
)


def banner(fracture: Section) -> Banner:
    """How to announce a result. One without a verdict is never announced as clear.

    Args:
        fracture: Its `fracture` section.
    """
    message = fracture.get("message", "")
    if "verdict" not in fracture:
        return Banner("No verdict", message, GREY, _NO_VERDICT)
    headline = fracture["headline"]
    return Banner(headline, message.removeprefix(f"{headline}. "), _VERDICT_COLOURS[fracture["verdict"]])


def largest_size(fracture: Section, name: str) -> str:
    """The largest measurement with its range, or its lower bound, or that there is neither.

    Args:
        fracture: A result's `fracture` section.
        name: "step" or "gap".
    """
    keys = (f"max_{name}_mm", f"{name}_uncertainty_mm", f"{name}_at_least_mm")
    return _size(*map(fracture.get, keys))


def point_labels(line: Section) -> list[str]:
    """The step and the gap at each point of a line.

    Args:
        line: One of `fracture.lines`.
    """
    steps, gaps = (_along(line, name) for name in _SIZES)
    return [f"step {_size(*step)}, gap {_size(*gap)}" for step, gap in zip(steps, gaps, strict=True)]


def worst_point(line: Section) -> int:
    """The index of the point whose step and gap, measured or bounded, are together the largest.

    Args:
        line: One of `fracture.lines`.
    """
    steps, gaps = ([size or bound or 0 for size, _, bound in _along(line, name)] for name in _SIZES)
    sizes_mm = list(map(math.hypot, steps, gaps))
    return sizes_mm.index(max(sizes_mm))


def fragment_figures(fragment: Section) -> tuple[str, str, str]:
    """How a fragment lies, its shift and its rotation. Each is a bound unless its shape fixes it.

    Args:
        fragment: One of `fracture.fragments`.
    """
    position, shift_mm, turn_deg = fragment["position"], fragment["shift_mm"], fragment["rotation_deg"]
    if position in ("sunk", "proud"):
        position += f" by {abs(fragment['height_mm']):.1f} mm"
    return (
        position,
        _bound(fragment["shift_at_least_mm"], 1, " mm") if shift_mm is None else f"{shift_mm:.1f} mm",
        _bound(fragment["rotation_at_least_deg"], 0, "°") if turn_deg is None else f"{turn_deg:.0f}°",
    )


def misfit_warning(results: Section) -> str:
    """The comparison's message if the model misfits by more than the errors explain, and otherwise nothing.

    Args:
        results: What results.json holds. Two scans around a reduction are meant to differ.
    """
    comparison = results.get("comparison") or {}
    is_misfit = comparison.get("exceeds_scan_error") and "reduction" not in results
    return comparison["misfit"]["message"] if is_misfit else ""


def _along(line: Section, name: str) -> list[tuple[float | None, ...]]:
    """Each point's measurement, uncertainty and lower bound."""
    unknown = [None] * len(line["points_ras_mm"])
    keys = (f"{name}_mm", f"{name}_uncertainty_mm", f"{name}_at_least_mm")
    return list(zip(*(line.get(key, unknown) for key in keys), strict=True))


def _size(size_mm: float | None, uncertainty_mm: float | None, at_least_mm: float | None) -> str:
    if size_mm is not None:
        return f"{size_mm:.1f} ± {uncertainty_mm:.1f} mm"
    return _bound(at_least_mm, 1, " mm")


def _bound(value: float | None, digits: int, unit: str) -> str:
    """Rounded down, so that it stays a bound. One of zero says nothing."""
    bound = math.floor(10**digits * (value or 0)) / 10**digits
    return f"at least {bound:.{digits}f}{unit}" if bound else "not measured"
