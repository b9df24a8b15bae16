"""A bone or its cartilage in pieces: where each came from, and where it went."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.surface import Surface, joined
from ..core.transforms import apply, unit
from .humerus import Anatomy
from .walls import heights, split


@dataclass
class Piece:
    """What has become of one part of an injured place, in the humerus's coordinates.

    Attributes:
        sides: For each of the fracture's walls: 1 if the part lay inside it, -1 if outside, which only a
            plane allows, and 0 if it lay on both sides.
        body: The tissue that is there now, with its motion, before any wall cuts it.
        reshaped: Given points of the intact surface and the bone under them, where the piece's surface is
            before its motion. None for a fragment, which keeps its shape.
        is_lost: Whether tissue is gone, so that the piece is the floor of a hole.
        is_surface: Whether it belongs to the true surface, which bone under lost cartilage does not.
    """

    sides: tuple[int, ...]
    body: Anatomy
    reshaped: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    is_lost: bool = False
    is_surface: bool = True

    def displaced(self, intact: Surface) -> Surface:
        """A surface of `Fracture.divided`, as it would lie if it were all part of this piece.

        Args:
            intact: With the maps that `Fracture.divided` gives it.
        """
        points = self.reshaped(intact.vertices, intact.maps["bone"]) if self.reshaped else intact.vertices
        normals = intact.maps["normal"] @ self.body.motion[:3, :3].T
        return Surface(apply(self.body.motion, points), intact.triangles, {"normal": normals})


@dataclass
class Fracture:
    """An injury, in the humerus's coordinates.

    Attributes:
        kind: One of `hardships.INJURIES`.
        intact: The bone as it was.
        surface: Its articular surface as it was.
        bone_side: (vertices, 3) the bone under each of that surface's vertices.
        walls: (walls, 3, 4) the surfaces along which it broke. See `walls.py`.
        pieces: They fill the injured place, which is inside every wall that all of them are inside.
    """

    kind: str
    intact: Anatomy = field(repr=False)
    surface: Surface = field(repr=False)
    bone_side: np.ndarray = field(repr=False)
    walls: np.ndarray
    pieces: list[Piece]

    def bodies(self) -> list[Anatomy]:
        """The part that stays, and then each piece."""
        sides = np.array([each.sides for each in self.pieces])
        is_bone_cut = self.pieces[0].body.is_bone_cut
        rest = replace(self.intact, hollow=self.walls[(sides == 1).all(0)], is_bone_cut=is_bone_cut)
        return [rest] + [
            replace(piece.body, walls=(self.walls * own[:, None, None])[own != 0])
            for piece, own in zip(self.pieces, sides, strict=True)
        ]

    @cached_property
    def divided(self) -> tuple[Surface, np.ndarray]:
        """The intact surface with edges along every wall, and each triangle's part: 0 stays, 1 on are pieces.

        Its maps are `normal` and `bone`, which is the point of the bone beneath.
        """
        levels = heights(self.walls, self.surface.vertices)
        maps = {"normal": self.surface.normals, "bone": self.bone_side, "levels": levels}
        surface = Surface(self.surface.vertices, self.surface.triangles, maps)
        for wall in range(len(self.walls)):
            surface = split(surface, surface.maps["levels"][:, wall])
        levels = surface.maps["levels"][surface.triangles].mean(1)
        parts = np.zeros(len(levels), int)
        for number, piece in enumerate(self.pieces, 1):
            parts[(levels * piece.sides <= 0).all(1)] = number
        return surface.with_maps(normal=unit(surface.maps["normal"])), parts

    @cached_property
    def parts(self) -> list[Surface]:
        """The surface that stays, and then each piece's where it now lies. The floors of holes are there."""
        surface, parts = self.divided
        return [surface.with_triangles(parts == 0)] + [
            piece.displaced(surface.with_triangles(parts == number))
            for number, piece in enumerate(self.pieces, 1)
        ]

    def broken_surface(self) -> Surface:
        """The articular surface as the injury has left it."""
        rest, *others = self.parts
        kept = (part for part, piece in zip(others, self.pieces, strict=True) if piece.is_surface)
        return joined([rest, *kept])
