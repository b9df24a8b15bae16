"""From frames' candidates to one interface's surface, with what was rejected on the way."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..core.surface import Surface
from ..core.tissues import Tissue
from ..core.views import Views, points_of
from .continuity import borne_out, prominence
from .evidence import Votes, votes_at
from .meshing import mesh
from .pieces import in_true_pieces
from .rim import in_fading_rim, in_slanted_rim
from .surfels import Surfels, surfels_of
from .swelling import without_swelling
from .tracks import Tracks, evening_shifts_mm, follow, within

_LEAST_REACH_MM = 1.4  # of the blend between cells; less leaves the contours' noise in the surface
_REACH_IN_JITTERS = 5.0  # so that the blend spans the layer of cells that noisy frames fill
_MOST_REACH_MM = 2.5  # a wider blend would round a fragment away
_STEEPEST_DEG = 72.0  # from the beam; a steeper face gives no echo, so it is a wall drawn across a step


class Meshed(NamedTuple):
    """A surface, and the places where pieces of it were dropped."""

    surface: Surface
    dropped: np.ndarray  # (vertices, 3) reference millimetres


@dataclass(frozen=True, eq=False)
class Decision:
    """Which of an interface's candidates their neighbouring frames bear out, and the surface through them."""

    tissue: Tissue
    candidates: Views
    tracks: Tracks  # through all of them
    is_borne_out: np.ndarray  # for each scan line
    shifts_mm: np.ndarray  # along each, which even out the frames' scatter

    @classmethod
    def of(cls, candidates: Views, tissue: Tissue) -> "Decision":
        """Decide on a tissue's outer interface.

        Args:
            candidates: Frames in the order of their recording.
            tissue: The one that they show.
        """
        candidates = without_swelling(candidates)
        tracks = follow(candidates, tissue)
        is_borne_out = borne_out(candidates, tracks, tissue)
        shifts_mm = evening_shifts_mm(candidates, within(tracks, is_borne_out))
        return cls(tissue, candidates, tracks, is_borne_out, shifts_mm)

    def beneath(self, candidates: Views) -> "Decision":
        """The same decision for a layer's underside.

        Args:
            candidates: For that interface, in the same frames.
        """
        return replace(
            self, candidates=candidates, is_borne_out=self.is_borne_out & np.isfinite(candidates.depths)
        )

    @cached_property
    def accepted(self) -> Views:
        """The frames with only the points that are borne out, evened."""
        depths = np.where(self.is_borne_out, self.candidates.depths + self.shifts_mm, np.float32(np.nan))
        return self.candidates._replace(depths=depths)

    @cached_property
    def surfels(self) -> Surfels:
        """The cells that no more views contradict than support."""
        points, _ = points_of(self.accepted)
        tracks = within(self.tracks, self.is_borne_out)._replace(points=points)
        surfels = surfels_of(self.accepted, tracks, prominence(self.candidates))
        votes = self.votes_at(surfels.positions, surfels.beams)
        return surfels._replace(views=np.maximum(votes.support, surfels.views)).at(votes.are_in_favour)

    @cached_property
    def meshed(self) -> Meshed:
        """The mesh spans the space between frames, but never a place where they saw a gap."""
        surface, seen = mesh(self.surfels, self.reach_mm)
        return trimmed(surface, seen, self.tissue, self.votes_at(seen.positions, seen.beams).are_in_favour)

    @property
    def reach_mm(self) -> float:
        """How far the blend between cells reaches."""
        return float(np.clip(_REACH_IN_JITTERS * self.tracks.jitter_mm, _LEAST_REACH_MM, _MOST_REACH_MM))

    def votes_at(self, points: np.ndarray, beams: np.ndarray) -> Votes:
        """Let every frame vote on whether the interface passes through some points.

        Args:
            points: (points, 3) reference millimetres.
            beams: (points, 3) unit directions from which each was seen.
        """
        return votes_at(self.accepted, points, beams, self.tracks.tolerance_mm)


def trimmed(surface: Surface, seen: Surfels, tissue: Tissue, keep: np.ndarray | bool = True) -> Meshed:
    """A raw mesh without its walls, fading rim and false pieces, and with its maps.

    Args:
        surface: From `mesh`.
        seen: Likewise.
        tissue: The one that it shows.
        keep: Whether each vertex may stay.
    """
    incidence_deg = np.degrees(np.arccos(np.clip(-(surface.normals * seen.beams).sum(1), -1, 1)))
    maps = {
        "views": seen.views,
        "confidence": expit(seen.log_odds),
        "vouched": seen.vouched,
        "incidence_deg": incidence_deg,
    }
    surface = _with_only(surface.with_maps(**maps), keep & (incidence_deg < _STEEPEST_DEG))
    surface = _with_only(surface, ~in_fading_rim(surface, seen, tissue.trim_mm) & ~in_slanted_rim(surface))
    is_true = in_true_pieces(surface, seen, tissue.least_vouched_share)
    return Meshed(surface.with_vertices(is_true), surface.vertices[~is_true & (surface.vertex_areas > 0)])


def _with_only(surface: Surface, keep: np.ndarray) -> Surface:
    """The other vertices lose their triangles, and all keep their numbers."""
    return Surface(surface.vertices, surface.triangles[keep[surface.triangles].all(1)], surface.maps)
