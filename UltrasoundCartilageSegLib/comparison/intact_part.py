"""Registers a model to the intact part of a scan, so that no error is split across a break."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.surface import Surface
from ..core.transforms import longest_axis
from .bodies import Sites
from .matching import Match, match_bone
from .real_bodies import real_bodies
from .registration import Registration, register

_BREAK_EXTENSION_MM = 8  # beyond each end of a fracture line, so that the cut reaches the scan's edge
_EXTENSION_STEP_MM = 0.5  # between the points of that extension; well under the cut's width
_CUT_RADIUS_MM = 2  # the surface this near a fracture line is removed, which parts the fragments
_MOST_CUT_SHARE = 0.7  # of the vertices; a larger cut would leave too little to register, and is not made
_HINTED_SIDES = 4  # the largest sides of the known breaks, each of which is tried as one body


class Piece(NamedTuple):
    """The intact part of a scan, or one fragment."""

    vertices: np.ndarray  # whether each of the scan's belongs to it
    to_home: np.ndarray  # (4, 4) lays it on the model where that was placed, in the scan's RAS mm


def register_scan(
    scan: Surface, model: Surface, start: np.ndarray | None, breaks: np.ndarray | None, all_parts: bool
) -> tuple[Match, tuple[Piece, ...]]:
    """Place a model on a scan or, if that is broken, on the largest part that has stayed in one piece.

    Args:
        scan: In RAS mm.
        model: The side of the reference that the scan shows, in any pose.
        start: A (4, 4) model-to-scan transform from landmarks, which replaces the global search.
        breaks: (n, 3) points of the fracture lines that are known. If given, even empty, the scan counts
            as broken whether or not the model shows a fragment.
        all_parts: Whether parts that seem to be other bones count too.

    Returns:
        The model's place. Then the part that it was fitted to and each fragment, or nothing for a whole scan.
    """

    def fit(parts: Surface) -> Registration:
        if breaks is None:
            return register(parts, model, start)
        return replace(
            register(parts.with_vertices(_sides(parts, breaks) == 1), model, start), on_intact_part=True
        )

    nothing = np.zeros(len(scan.vertices), bool)
    first, is_other = Match(fit(scan), nothing) if all_parts else match_bone(scan, model, start, fit)
    pieces = rigid_pieces(scan, ~is_other, model.moved(first.reference_to_us), breaks, start is None)
    if not pieces:
        if breaks is not None:
            own, numbers = _numbered(scan, ~is_other)
            pieces = (Piece(np.isin(np.arange(len(nothing)), numbers[_sides(own, breaks) == 1]), np.eye(4)),)
        return Match(first, is_other), pieces
    intact = pieces[0]
    start = np.linalg.inv(intact.to_home) @ first.reference_to_us if start is None else start
    final = register(scan.with_vertices(intact.vertices), model, start)
    change = final.reference_to_us @ np.linalg.inv(first.reference_to_us)
    fragments = (piece._replace(to_home=change @ piece.to_home) for piece in pieces[1:])
    final = replace(final, method=first.method, on_intact_part=True)
    return Match(final, is_other), (intact._replace(to_home=np.eye(4)), *fragments)


def rigid_pieces(
    scan: Surface,
    is_own: np.ndarray,
    model: Surface,
    breaks: np.ndarray | None = None,
    may_search: bool = False,
) -> tuple[Piece, ...]:
    """A scan's intact part and then its fragments, or nothing if the model shows no fragment.

    Args:
        scan: In RAS mm.
        is_own: Whether each vertex can be the modelled bone's.
        model: The side of the reference that the scan shows, roughly in place.
        breaks: (n, 3) points of the fracture lines that are known.
        may_search: Whether the model's place may be wholly wrong.
    """
    own, numbers = _numbered(scan, is_own)
    breaks = np.zeros((0, 3)) if breaks is None else breaks
    sites, sides = Sites(own, model), _sides(own, breaks)
    hints = [sides[sites.vertices] == side for side in range(1, min(sides.max(), _HINTED_SIDES) + 1)]
    return tuple(
        Piece(np.isin(np.arange(len(is_own)), numbers[body.sites[sites.of_vertex]]), body.pose)
        for body in real_bodies(sites, np.eye(4), breaks, hints if len(hints) > 1 else [], may_search)
    )


def _numbered(surface: Surface, keep: np.ndarray) -> tuple[Surface, np.ndarray]:
    """A part of a surface, and the number that each of its vertices has in the whole."""
    numbers = np.arange(len(keep))
    if keep.all():
        return surface, numbers
    part = surface.with_maps(number=numbers).with_vertices(keep)
    return part, part.maps["number"]


def _sides(surface: Surface, breaks: np.ndarray) -> np.ndarray:
    """Each vertex's piece once the fracture lines are extended and cut: 1 the largest, and 0 in the cut."""
    if len(breaks) < 2:
        return surface.parts
    direction = longest_axis(breaks)
    first, last = breaks[np.argsort(breaks @ direction)[[0, -1]]]
    onwards = np.arange(0, _BREAK_EXTENSION_MM, _EXTENSION_STEP_MM)[:, None] * direction
    line = np.vstack([breaks, first - onwards, last + onwards])
    is_cut = cKDTree(line).query(surface.vertices)[0] < _CUT_RADIUS_MM
    if is_cut.mean() >= _MOST_CUT_SHARE:
        return surface.parts
    left, numbers = _numbered(surface, ~is_cut)
    sides = np.zeros(len(is_cut), int)
    sides[numbers] = left.parts
    return sides
