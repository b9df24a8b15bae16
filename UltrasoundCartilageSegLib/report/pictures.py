"""The report's still pictures of a surface, which show where it is broken and where a model misfits it."""

from typing import NamedTuple

import numpy as np

from ..core.surface import Surface
from .appearance import BROKEN, CONTINUITY, NOT_ASSESSED, SUSPECT, Section, Swatch
from .overlays import Mark, shaded


class Picture(NamedTuple):
    """A surface seen face on."""

    jpeg: bytes
    legend: tuple[Swatch, ...]


def continuity_picture(surface: Surface, fracture: Section) -> Picture:
    """The surface in the colours of its continuity, with dots on breaks, suspect places and fragments.

    Args:
        surface: Without the map `continuity`, none of it counts as assessed.
        fracture: The results' `fracture` section.
    """
    unassessed = np.full(len(surface.vertices), CONTINUITY.index(NOT_ASSESSED))
    marks = [Mark(points, SUSPECT, is_ringed_in_black=True) for points in fracture["unresolved"]]
    marks += [Mark(line["points_ras_mm"], BROKEN, is_ringed_in_black=False) for line in fracture["lines"]]
    for number, fragment in enumerate(fracture.get("fragments", ()), 1):
        marks.append(Mark([fragment["centre_ras_mm"]], BROKEN, is_ringed_in_black=False, label=str(number)))
    return Picture(shaded(surface, surface.maps.get("continuity", unassessed), CONTINUITY, marks), CONTINUITY)


def misfit_picture(surface: Surface, limit_mm: float) -> Picture:
    """Where a scan lies further from a model than their errors explain, and on which side.

    Args:
        surface: A comparison's, with its maps.
        limit_mm: The distance that the errors explain.
    """
    legend = (
        Swatch(f"Within {limit_mm:.2f} mm of the model", "#f0e1be"),
        Swatch("Not compared", "#8b929b"),
        Swatch("Below the model", "#2166ac"),
        Swatch("Above the model", "#d55e00"),
    )
    maps = surface.maps
    cases = [maps["compared"] == 0, maps["misfit_mm"] < -limit_mm, maps["misfit_mm"] > limit_mm]
    entries = np.select(cases, [1, 2, 3], 0)
    return Picture(shaded(surface, entries, legend), legend)
