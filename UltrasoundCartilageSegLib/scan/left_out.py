"""How much of the tissue that the frames show is not in the surface, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from ..core.contours import LIKELY
from .decision import Decision

_MOST_SAMPLES = 4000  # of the detected points; they give each share to within about 1%
_ON_SURFACE_MM = 1.0  # a point this near a vertex is in the surface, allowing for jitter and the rim
_OPEN_SHARE = 0.4  # of a jump; the middle of one that nothing covers lies half of it from any surface
_NOTABLE_SHARE = 0.1  # the fading ends of good contours lose a few per cent
_NAMED_SHARE = 0.01  # a cause of less is not worth the reader's time


class Cause(Enum):
    """Why detected tissue is not in the surface. The name, in lower case, is its key in results.json."""

    FAINT = "too faint, and not continued by the neighbouring frames"
    CONTRADICTED = "contradicted by other frames"
    STRAY = "in small or doubtful pieces apart from the rest"
    UNJOINED = "at a fading rim, too steep, or too far from other frames to join"


@dataclass(frozen=True)
class LeftOut:
    """Areas are summed over the frames, so a place that two passes show counts twice."""

    tissue: str
    detected_mm2: float
    shares: Mapping[Cause, float]  # of that area
    jumps_mm: tuple[float, ...]  # stretches between two frames of tissue that no frame or surface covers

    @property
    def share(self) -> float:
        """Of all causes together."""
        return sum(self.shares.values())

    @property
    def messages(self) -> list[str]:
        """What is worth the reader's time, in words."""
        messages = []
        if self.share >= _NOTABLE_SHARE:
            largest_first = sorted(self.shares.items(), key=lambda pair: -pair[1])
            causes = [
                f"{share:.0%} was {cause.value}" for cause, share in largest_first if share >= _NAMED_SHARE
            ]
            messages.append(
                f"{self.share:.0%} of what looked like {self.tissue} in single frames is left out: "
                f"{'; '.join(causes)}."
            )
        if count := len(self.jumps_mm):
            places = "1 place, by" if count == 1 else f"{count} places, by up to"
            messages.append(
                f"The probe jumped between usable frames in {places} {max(self.jumps_mm):.0f} mm. "
                "The surface is open there because nothing was scanned."
            )
        return messages

    def to_dict(self) -> dict[str, Any]:
        """The `left_out` section of results.json."""
        return {
            "detected_mm2": self.detected_mm2,
            "area_mm2": self.share * self.detected_mm2,
            "share": self.share,
            "shares": {cause.name.lower(): share for cause, share in self.shares.items()},
            "jumps_mm": list(self.jumps_mm),
            "message": " ".join(self.messages) or None,
        }


def account_for(decision: Decision) -> LeftOut:
    """Trace a sample of the detected points to the surface, or to the step that rejected them.

    Args:
        decision: On the tissue's outer interface.
    """
    tissue, views, tracks, meshed = decision.tissue, decision.candidates, decision.tracks, decision.meshed
    detected = np.flatnonzero(views.confidence > LIKELY)
    stride = len(detected) // _MOST_SAMPLES + 1
    lines = detected[::stride]
    frames, points = views.frames[lines], tracks.points[lines]
    widths_mm = np.abs(views.line_steps[frames]) * np.where(views.is_fan[frames], views.depths[lines], 1)
    areas_mm2 = stride * widths_mm * np.minimum(tracks.spacing_mm[frames], tissue.widest_span_mm)
    vertices = cKDTree(meshed.surface.vertices)
    is_open = ~_is_near(vertices, points, _ON_SURFACE_MM)
    applies = {
        Cause.FAINT: ~decision.is_borne_out[lines],
        Cause.CONTRADICTED: ~decision.votes_at(points, tracks.beams[lines]).are_in_favour,
        Cause.STRAY: _is_near(cKDTree(meshed.dropped), points, _ON_SURFACE_MM),
        Cause.UNJOINED: np.ones(len(lines), bool),
    }
    detected_mm2, shares = float(areas_mm2.sum()), {}
    for cause, is_cause in applies.items():
        shares[cause] = float(areas_mm2[is_open & is_cause].sum()) / (detected_mm2 or 1)
        is_open &= ~is_cause
    return LeftOut(tissue.name, detected_mm2, shares, _jumps_mm(decision, vertices, tissue.widest_span_mm))


def _is_near(tree: cKDTree, points: np.ndarray, within_mm: float) -> np.ndarray:
    return np.isfinite(tree.query(points, distance_upper_bound=within_mm)[0])


def _jumps_mm(decision: Decision, vertices: cKDTree, widest_span_mm: float) -> tuple[float, ...]:
    """Where the surface stops at one frame and goes on at the next, too far off to be joined."""
    views, jumps_mm = decision.accepted, []
    lines = np.flatnonzero(decision.is_borne_out)
    frames, firsts, counts = np.unique(views.frames[lines], return_index=True, return_counts=True)
    middles = decision.tracks.points[lines[firsts + counts // 2]]
    normals = views.plane_to_reference[frames[1:], :3, 2]
    spans_mm = np.abs((np.diff(middles, axis=0) * normals).sum(1))
    for index in np.flatnonzero((np.diff(frames) == 1) & (spans_mm > widest_span_mm)):
        ends = middles[index : index + 2]
        *ends_mm, between_mm = vertices.query([*ends, ends.mean(0)])[0]
        # A probe that goes back to start another stroke has passed over surface that other frames show.
        if max(ends_mm) < widest_span_mm and between_mm > _OPEN_SHARE * spans_mm[index]:
            jumps_mm.append(float(spans_mm[index]))
    return tuple(jumps_mm)
