"""Many frames' contours side by side, as depths in millimetres along their scan lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.contours import Placed
from ..core.tissues import Interface, Tissue
from ..core.views import Views

_LINE_MM = 0.24  # between the scan lines that are kept, roughly; the bundled network traces no finer
SIDE_LINES = 10  # of a contour beside an edge that give its course; more would take in the joint's curve
_ROUNDED_LINES = 1  # at an edge, where the contour is rounded off and is left out of that
_LIKELY = 0.5  # a candidate above even odds counts as seen


class Edges(NamedTuple):
    """Where some stretches of contour end, and how they run there. Each array has one value an edge."""

    frames: np.ndarray
    lines: np.ndarray  # halfway between the stretch's last scan line and the next
    depths_mm: np.ndarray
    slopes: np.ndarray  # of the depth, towards higher scan lines

    def at(self, chosen: np.ndarray) -> "Edges":
        """Some of the edges.

        Args:
            chosen: A mask or indices.
        """
        return Edges(*(each[chosen] for each in self))


@dataclass(frozen=True, eq=False)
class Profiles:
    """Arrays are (frames, scan lines). A depth is NaN where nothing is seen, however faintly."""

    top_mm: np.ndarray  # the tissue's outer interface
    floor_mm: np.ndarray  # the bone, whether it is bare or under cartilage
    top_probability: np.ndarray
    floor_probability: np.ndarray
    is_sure: np.ndarray  # whether the frame vouches for the outer interface
    is_floor_sure: np.ndarray  # likewise for the bone
    brightness: np.ndarray  # of the overlying tissue; NaN beside the image, and where it is not known
    line_counts: np.ndarray  # (frames,)
    first_places: np.ndarray  # (frames,) where the first scan line lies: across, or in a fan at this angle
    place_steps: np.ndarray  # (frames,) from there to the next
    views: Views  # of the outer interface, with all scan lines

    @classmethod
    def of(cls, placed: Sequence[Placed], tissue: Tissue) -> "Profiles":
        """Gather some frames.

        Args:
            placed: Each frame's contour, with its ImageToReference pose.
            tissue: The one that was scanned.
        """
        contours, poses = [each.contour for each in placed], np.array([each.pose for each in placed])
        outer = Views.of(contours, poses, tissue.outer, 1)
        bone = outer if tissue.inner is None else Views.of(contours, poses, Interface.BONE, 1)
        middle_mm = np.where(outer.is_fan, (outer.shallowest + outer.deepest) / 2, 1)
        strides = np.round(_LINE_MM / np.abs(outer.line_steps * middle_mm)).clip(1).astype(int)
        counts = -(-np.diff(outer.starts) // strides)
        lines = np.arange(counts.max())
        is_inside = lines < counts[:, None]
        taken = np.where(is_inside, outer.starts[:-1, None] + lines * strides[:, None], 0)

        def gathered(values: np.ndarray, beside: float = np.nan) -> np.ndarray:
            return np.where(is_inside, values[taken], np.float32(beside))

        is_covered = outer.is_vouched | (~bone.is_vouched & (outer.confidence >= bone.confidence))
        brightness = [
            np.full(each.rows.shape[1], np.nan) if each.brightness is None else each.brightness
            for each in contours
        ]
        return cls(
            top_mm=gathered(outer.depths),
            floor_mm=gathered(np.where(is_covered, outer.depths + outer.thickness, bone.depths)),
            top_probability=gathered(outer.confidence, 0),
            floor_probability=gathered(np.maximum(outer.confidence, bone.confidence), 0),
            is_sure=is_inside & outer.is_vouched[taken],
            is_floor_sure=is_inside & (outer.is_vouched | bone.is_vouched)[taken],
            brightness=gathered(np.concatenate(brightness)),
            line_counts=counts,
            first_places=outer.first_lines,
            place_steps=outer.line_steps * strides,
            views=outer,
        )

    @cached_property
    def is_covered(self) -> np.ndarray:
        """Whether the outer interface is more likely there than not."""
        return (self.top_probability > _LIKELY) & np.isfinite(self.top_mm)

    @cached_property
    def has_floor(self) -> np.ndarray:
        """Likewise for the bone."""
        return (self.floor_probability > _LIKELY) & np.isfinite(self.floor_mm)

    def line_mm(self, frames: np.ndarray, depths_mm: np.ndarray) -> np.ndarray:
        """The distance between scan lines, which in a fan grows with the depth.

        Args:
            frames: Each place's frame.
            depths_mm: And its depth.
        """
        return self.place_steps[frames] * np.where(self.views.is_fan[frames], depths_mm, 1)

    def placed(
        self, frames: np.ndarray, lines: np.ndarray, depths_mm: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Places on scan lines, in reference millimetres.

        Args:
            frames: Each place's frame.
            lines: Its scan line, which may be fractional.
            depths_mm: Its depth.

        Returns:
            The points; the beams' directions; and the directions across them, towards higher scan lines.
        """
        planes, is_fan = self.views.plane_to_reference[frames, :3], self.views.is_fan[frames]
        place = self.first_places[frames] + self.place_steps[frames] * lines
        angle, offset_mm = np.where(is_fan, place, 0)[:, None], np.where(is_fan, 0, place)[:, None]
        beams = planes[..., 0] * np.sin(angle) + planes[..., 1] * np.cos(angle)
        across = planes[..., 0] * np.cos(angle) - planes[..., 1] * np.sin(angle)
        return planes[..., 3] + planes[..., 0] * offset_mm + beams * depths_mm[:, None], beams, across

    def beside(
        self, values: np.ndarray, frames: np.ndarray, lines: np.ndarray, way: int, counts: np.ndarray
    ) -> np.ndarray:
        """(places, the largest count) values from each of some scan lines onwards, and NaN beyond its count.

        Args:
            values: (frames, scan lines).
            frames: Each place's frame.
            lines: The scan line to start at.
            way: 1 to go on to higher scan lines, or -1 to lower ones.
            counts: How many to take, as far as the image reaches.
        """
        steps = np.arange(max(np.max(counts, initial=0), 1))
        wanted = lines[:, None] + way * steps
        is_taken = (steps < np.c_[counts]) & (wanted >= 0) & (wanted < self.line_counts[frames, None])
        return np.where(is_taken, values[frames[:, None], np.where(is_taken, wanted, 0)], np.nan)

    def edges(
        self, depths_mm: np.ndarray, frames: np.ndarray, lasts: np.ndarray, way: int, counts: np.ndarray
    ) -> Edges:
        """Fit a line to each of some stretches of contour, near its end.

        Args:
            depths_mm: (frames, scan lines), such as `floor_mm`.
            frames: Each stretch's frame.
            lasts: Its scan line at that end.
            way: 1 if the rest of it lies on higher scan lines, or else -1.
            counts: Its length in scan lines.
        """
        near_mm = self.beside(depths_mm, frames, lasts, way, counts.clip(0, SIDE_LINES + _ROUNDED_LINES))
        near_mm[:, :_ROUNDED_LINES] = np.nan
        offsets = np.where(np.isnan(near_mm), np.nan, np.arange(near_mm.shape[1]) + 0.5)
        middles, levels_mm = row_means(offsets), row_means(near_mm)
        offsets -= middles[:, None]
        with np.errstate(invalid="ignore"):
            rises_mm = row_means(offsets * near_mm) / row_means(offsets**2)
        ends_mm = levels_mm - rises_mm * middles
        return Edges(frames, lasts - way / 2, ends_mm, way * rises_mm / self.line_mm(frames, ends_mm))


def row_means(values: np.ndarray) -> np.ndarray:
    """Each row's mean without its NaNs, and NaN for a row that has nothing else.

    Args:
        values: (rows, columns).
    """
    counts = np.isfinite(values).sum(1)
    return np.nansum(values, 1) / np.where(counts, counts, np.nan)
