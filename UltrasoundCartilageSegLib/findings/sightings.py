"""Places where single frames show the surface interrupted."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from ..core.transforms import longest_axis

WIDEST_JOINT_LINE_MM = 6.5  # between two bones' echoes, under a child's thick cartilage
_VIEW_MM = 0.25  # along a break; frames that lie closer share their speckle
_CLOSED_MM = 0.4  # edges nearer than this in the image count as touching
_MOST_DOUBT_MM = 0.5  # in a step; beyond it, the two sides are seldom the same surface


class Kind(IntEnum):
    """How a surface is interrupted."""

    FRACTURE = 0  # the bone is out of line or missing, and any cartilage with it
    LESION = 1  # the cartilage is missing, thinner or lifted, on bone that runs on
    OPEN_END = 2  # the surface stops, and nothing is seen beyond
    JOINT_LINE = 3  # the surface dives under another bone
    EXPLAINED = 4  # by a shadow, a slope that faces away from the beam, or the cartilage's natural edge
    RAMP = 5  # the surface runs on, but down a steep wall to another level


@dataclass(frozen=True, eq=False)
class Sightings:
    """One interruption a row. Points and directions are in reference millimetres."""

    frames: np.ndarray
    kinds: np.ndarray
    edges: np.ndarray  # (sightings, 2, 3) on the outer surface; an open end has the same one twice
    thickness_mm: np.ndarray  # (sightings, 2) of the cartilage at each, as displayed; 0 on bare bone
    between: np.ndarray  # (sightings, 3) from one edge to the other, on the interface that shows it best
    tangents: np.ndarray  # (sightings, 3) the two sides' mean direction
    beams: np.ndarray  # (sightings, 3)
    holes_mm: np.ndarray  # the width in which nothing is seen; NaN if that says nothing of a gap
    dim_mm: np.ndarray  # the part of that width which may hold tissue, too dim or short to be a side
    doubts_mm: np.ndarray  # of the step, from how unevenly the sides run and how their interfaces differ
    bends: np.ndarray  # the angle in radians between the sides' directions
    turns: np.ndarray  # the angle by which `tangents` may be wrong
    is_drawn: np.ndarray  # whether the network shows both sides, and not the image alone
    is_plain: np.ndarray  # whether both sides are seen well enough to measure it

    def __len__(self) -> int:
        return len(self.frames)

    def at(self, chosen: np.ndarray) -> "Sightings":
        """Some of them.

        Args:
            chosen: A mask or indices.
        """
        return Sightings(*(getattr(self, each.name)[chosen] for each in fields(self)))

    def joined(self, *others: "Sightings") -> "Sightings":
        """These and some others.

        Args:
            *others: In the same frames.
        """
        return Sightings(
            *(np.concatenate([getattr(part, each.name) for part in (self, *others)]) for each in fields(self))
        )

    @property
    def view_count(self) -> int:
        """How many frames they come from, with those at one place counted once, as when the hand pauses."""
        if not len(self):
            return 0
        places = np.round(self.middles @ longest_axis(self.middles) / _VIEW_MM)
        return min(len(np.unique(self.frames)), len(np.unique(places)))

    @property
    def is_break(self) -> np.ndarray:
        """Whether each has two sides, and nothing but an injury explains it."""
        return np.isin(self.kinds, (Kind.FRACTURE, Kind.LESION, Kind.RAMP))

    @property
    def is_explained(self) -> np.ndarray:
        """Whether an intact joint could look so."""
        return np.isin(self.kinds, (Kind.JOINT_LINE, Kind.EXPLAINED))

    @property
    def is_through(self) -> np.ndarray:
        """Whether each parts the bone and the tissue alike, and is no joint line."""
        return np.isfinite(self.holes_mm) & (self.kinds != Kind.JOINT_LINE)

    @property
    def is_doubtful(self) -> np.ndarray:
        """Whether its sides neither touch in the image nor are alike enough to be parts of one surface."""
        return (self.doubts_mm > _MOST_DOUBT_MM) & ~self.is_closed

    @property
    def is_closed(self) -> np.ndarray:
        """Whether the bone's two edges touch in the image."""
        return self.holes_mm < _CLOSED_MM

    @property
    def is_walled(self) -> np.ndarray:
        """Whether its frame shows bare bone with a wall of cartilage on either side."""
        is_pit = (self.kinds == Kind.LESION) & (self.thickness_mm.min(1) == 0)
        is_falling = self.thickness_mm[:, 0] > 0
        return np.isin(
            self.frames, np.intersect1d(*(self.frames[is_pit & each] for each in (is_falling, ~is_falling)))
        )

    @property
    def chords_mm(self) -> np.ndarray:
        """The distance between each one's edges along the surface, in its frame."""
        return np.abs((self.between * self.tangents).sum(1))

    @property
    def higher_edges(self) -> np.ndarray:
        """Of each one's two, the edge that stands proud of the other."""
        normals = self.tangents * (self.tangents * self.beams).sum(1, keepdims=True) - self.beams
        return np.where(
            (self.between * normals).sum(1, keepdims=True) > 0, self.edges[:, 1], self.edges[:, 0]
        )

    @property
    def middles(self) -> np.ndarray:
        """Halfway between each one's edges."""
        return self.edges.mean(1)
