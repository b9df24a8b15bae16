"""Contours in, surfaces out, at any moment of a scan."""

from collections.abc import Iterable

import numpy as np

from ..core.acoustics import Speeds
from ..core.contours import LEAST_CONFIDENCE, Contour, Placed
from ..core.surface import Surface
from ..core.tissues import Interface, tissue_named
from ..core.transforms import unit
from ..core.views import Views
from .decision import Decision, trimmed
from .left_out import LeftOut, account_for
from .meshing import mesh
from .surfels import Surfels, merged
from .tracks import usual_spacing_mm

MAX_FRAME_GAP_MM = 2.5  # frames that usually lie further apart could hide a break between any two
_PREVIEW_CONTEXT = 8  # earlier frames that are decided on again with new ones, to speak for them
_NOTHING = Surface(np.zeros((0, 3)), np.zeros((0, 3), np.int64))  # before the first frame


class Fusion:
    """One thread may add frames while another asks for the surface.

    Args:
        tissue: The name of what to reconstruct.
        speeds: Of sound, which set the depth of a layer's underside.
    """

    def __init__(self, tissue: str = "cartilage", speeds: Speeds | None = None) -> None:
        self.tissue = tissue_named(tissue)
        self.outer = self.tissue.outer
        self._ratio = (speeds or Speeds()).refractive_ratio
        self._frames: list[tuple[Contour, np.ndarray]] = []
        self._decided: tuple[int, Decision] | None = None  # with the number of frames that went into it
        self._previewed = 0  # frames
        self._preview_surfels: list[Surfels] = []
        self._preview = _NOTHING
        self._sightings: list[
            tuple[int, float, float]
        ] = []  # a frame that shows the tissue, and a pixel of it

    def add(self, contour: Contour, image_to_reference: np.ndarray) -> None:
        """Take in one frame.

        Args:
            contour: What the network found in it.
            image_to_reference: Its pose, from pixels to millimetres.
        """
        seen = np.flatnonzero(contour.confidence[self.outer] > LEAST_CONFIDENCE)
        if len(seen) and self._frames:
            line = seen[len(seen) // 2]
            column, row = contour.to_pixels(line, contour.rows[self.outer, line])
            self._sightings.append((len(self._frames), float(column), float(row)))
        self._frames.append((contour, image_to_reference))

    @property
    def frame_gap_mm(self) -> float:
        """How far apart the frames that show the tissue usually lie."""
        return usual_spacing_mm(self._steps_mm())

    @property
    def frames_with_tissue(self) -> int:
        """How many frames showed the outer interface."""
        return len(self._sightings)

    @property
    def travel_mm(self) -> float:
        """How far those frames reach across the image's plane."""
        return float(np.ptp(np.cumsum([0.0, *self._steps_mm()])))

    def surface(self, interface: Interface | None = None) -> Surface:
        """An interface as it stands. It may be empty.

        Args:
            interface: The outer one, by default.
        """
        if not (count := len(self._frames)):
            return _NOTHING
        decision = self._decision(count)
        if interface is not None and interface != self.outer:
            decision = decision.beneath(self._views(0, count, interface))
        return decision.meshed.surface

    def left_out(self) -> LeftOut:
        """What the frames show of the outer interface that `surface` lacks. There must be frames."""
        return account_for(self._decision(len(self._frames)))

    def preview(self) -> Surface:
        """The outer interface from only the frames near each other in time, at a cost that stays bounded."""
        if (count := len(self._frames)) > self._previewed:
            first = max(self._previewed - _PREVIEW_CONTEXT, 0)
            decision = Decision.of(self._views(first, count, self.outer), self.tissue)
            surfels = merged(*self._preview_surfels, decision.surfels)
            self._previewed, self._preview_surfels = count, [surfels]
            self._preview = trimmed(*mesh(surfels, decision.reach_mm), self.tissue).surface
        return self._preview

    def _steps_mm(self) -> np.ndarray:
        """How far each frame that shows the tissue lies off the plane of the one before."""
        count = len(self._frames)
        poses = np.reshape([pose for _, pose in self._frames[:count]], (-1, 4, 4))
        frames, columns, rows = np.reshape(
            [each for each in self._sightings[:] if each[0] < count], (-1, 3)
        ).T
        own, before = poses[frames.astype(int), :3], poses[frames.astype(int) - 1, :3]
        pixels = np.column_stack([columns, rows, 0 * rows, 1 + 0 * rows])
        return np.einsum("ni,nij,nj->n", unit(np.cross(own[..., 0], own[..., 1])), own - before, pixels)

    def _decision(self, count: int) -> Decision:
        if self._decided is None or self._decided[0] != count:
            self._decided = count, Decision.of(self._views(0, count, self.outer), self.tissue)
        return self._decided[1]

    def _views(self, start: int, stop: int, interface: Interface) -> Views:
        contours, poses = zip(*self._frames[start:stop], strict=True)
        return Views.of(contours, np.array(poses), interface, self._ratio)


def fuse(tissue: str, frames: Iterable[Placed], speeds: Speeds | None = None) -> Fusion:
    """A fusion of frames that are all at hand.

    Args:
        tissue: The name of what to reconstruct.
        frames: In the order of their recording.
        speeds: Of sound, which set the depth of a layer's underside.
    """
    fusion = Fusion(tissue, speeds)
    for each in frames:
        fusion.add(each.contour, each.pose)
    return fusion
