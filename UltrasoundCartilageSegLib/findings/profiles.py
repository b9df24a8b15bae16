"""Many frames' contours side by side, as depths in millimetres along their scan lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.contours import LIKELY, Placed
from ..core.tissues import Interface, Tissue
from ..core.views import Views
from .stretches import Stretches

_LINE_MM = 0.24  # between the scan lines that are kept, roughly; the bundled network traces no finer
SIDE_LINES = 10  # of a contour beside an edge that give its course; more would take in the joint's curve
LEAST_EDGE = 0.55  # of the band's usual contrast at its top; with less, dark tissue may continue it
_SHADOW_SHARE = 0.6  # of the overlying tissue's usual brightness; where it is darker, no sound came
_EDGE_SHARE = 0.5  # of the echo's strength nearby; the bone ends where it has fallen to this
_FAINTEST_ECHO = 0.15  # of the usual strength; the network may vouch for an echo down to this
_SAME_ECHO_MM = 0.8  # the network's bone and the echo are one if they lie this near
_THINNEST_BAND_MM = 0.3  # a thinner one is lost in the bone's echo
_LEAST_CONTRAST = 1.5  # in units of speckle; the top of a paler band cannot be read from the image
_FAINT_SHARE = 0.6  # of the contrast that is usual in the scan; under it the beam is tilted or weak


class Edges(NamedTuple):
    """Where some stretches of contour end, and how they run there. Each array has one value an edge."""

    frames: np.ndarray
    lines: np.ndarray  # halfway between the stretch's last scan line and the next
    depths_mm: np.ndarray
    angles: np.ndarray  # in radians, by which the contour descends towards higher scan lines
    misfits_mm: np.ndarray  # its RMS distance from that straight course


@dataclass(frozen=True, eq=False)
class Profiles:
    """Arrays are (frames, scan lines). Depths are read from the image where it can be, and NaN if unseen."""

    top_mm: np.ndarray  # the tissue's outer interface, or the bone where that is bare
    floor_mm: np.ndarray  # the bone
    strength: np.ndarray  # of its echo, where 1 is usual in the frame
    top_strength: np.ndarray  # likewise of the tissue just over the top, against the band
    is_covered: np.ndarray  # whether the tissue is there
    is_likely: np.ndarray  # whether the network shows the tissue
    is_sure: np.ndarray  # and vouches for it
    brightness: np.ndarray  # of the overlying tissue; NaN beside the image, and where it is not known
    is_faint: np.ndarray  # (frames,) whether the tissue stands out much less than in the other frames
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

        def gathered(values: np.ndarray) -> np.ndarray:
            return np.where(is_inside, values[taken], np.float32(np.nan))

        is_likely, is_sure = gathered(outer.confidence) > LIKELY, is_inside & outer.is_vouched[taken]
        floor_mm = np.where(is_likely, gathered(outer.depths + outer.thickness), gathered(bone.depths))
        floor_mm[~is_likely & ~(gathered(bone.confidence) > LIKELY)] = np.nan
        drawn = _Reading(
            gathered(outer.depths), floor_mm, np.isfinite(floor_mm).astype(np.float32), is_likely
        )

        readings = np.hstack([_readings(each) for each in placed])
        brightness, top_mm, echo_mm, top_strength, strength = (gathered(each) for each in readings)
        contrast = np.array([each.echoes.contrast if each.echoes else np.nan for each in contours])[:, None]
        is_faint, is_banded = np.zeros((2, *contrast.shape), bool)
        if tissue.inner is None:
            seen = _Reading(echo_mm, echo_mm, strength, np.isfinite(echo_mm)).where_shown(drawn)
        else:
            is_faint = contrast < _FAINT_SHARE * (
                np.median(contrast[contrast > 0]) if (contrast > 0).any() else 0
            )
            is_banded = ~is_faint & (contrast > _LEAST_CONTRAST)
            top_mm = np.where(is_banded, top_mm, drawn.top_mm)
            is_covered = np.where(is_banded, echo_mm - top_mm > _THINNEST_BAND_MM, is_likely)
            seen = _Reading(top_mm, echo_mm, strength, is_covered).where_shown(drawn, is_sure & is_covered)
        best = _Reading(*(np.where(np.isnan(contrast), *pair) for pair in zip(drawn, seen, strict=True)))
        is_covered = best.is_covered & np.isfinite(best.floor_mm) & np.isfinite(best.top_mm)
        return cls(
            top_mm=np.where(is_covered, best.top_mm, best.floor_mm),
            floor_mm=best.floor_mm,
            strength=np.nan_to_num(best.strength),
            top_strength=np.where(is_banded, top_strength, 1),
            is_covered=is_covered,
            is_likely=is_likely,
            is_sure=is_sure,
            brightness=brightness,
            is_faint=is_faint[:, 0],
            line_counts=counts,
            first_places=outer.first_lines,
            place_steps=outer.line_steps * strides,
            views=outer,
        )

    @cached_property
    def is_shadow(self) -> np.ndarray:
        """Whether the tissue above is dark too, so that nothing was scanned there."""
        lit = np.quantile(np.nan_to_num(self.brightness), 0.75, axis=1, method="lower", keepdims=True)
        return self.brightness < _SHADOW_SHARE * lit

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
        self, values: np.ndarray, frames: np.ndarray, lines: np.ndarray, way: int, counts: np.ndarray | int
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
        is_taken = (steps < np.reshape(counts, (-1, 1))) & (wanted >= 0)
        is_taken &= wanted < self.line_counts[frames, None]
        return np.where(is_taken, values[frames[:, None], np.where(is_taken, wanted, 0)], np.nan)

    def edges(self, depths_mm: np.ndarray, stretches: Stretches, way: int, fit: tuple[int, int]) -> Edges:
        """Fit a line to each of some stretches of contour, near one end.

        Args:
            depths_mm: (frames, scan lines), such as `floor_mm`.
            stretches: Of that contour.
            way: 1 for their first ends, or -1 for their last.
            fit: The range of scan lines to use, counted from that end.
        """
        frames, lasts = stretches.frames, stretches.ends(way)
        near_mm = self.beside(depths_mm, frames, lasts, way, stretches.counts.clip(0, fit[1]))
        near_mm[:, : fit[0]] = np.nan
        offsets = np.where(np.isnan(near_mm), np.nan, np.arange(near_mm.shape[1]) + 0.5)
        middles, levels_mm = row_means(offsets), row_means(near_mm)
        offsets -= middles[:, None]
        with np.errstate(invalid="ignore"):
            rises_mm = row_means(offsets * near_mm) / row_means(offsets**2)
        ends_mm = levels_mm - rises_mm * middles
        misfits_mm = np.sqrt(row_means((near_mm - levels_mm[:, None] - rises_mm[:, None] * offsets) ** 2))
        angles = np.arctan(way * rises_mm / self.line_mm(frames, ends_mm))
        return Edges(frames, lasts - way / 2, ends_mm, angles, misfits_mm)


class _Reading(NamedTuple):
    """The frames as the network drew them, or as the image shows them."""

    top_mm: np.ndarray
    floor_mm: np.ndarray
    strength: np.ndarray
    is_covered: np.ndarray

    def where_shown(self, drawn: "_Reading", has_band: np.ndarray | bool = False) -> "_Reading":
        """This without the scan lines that have no bone.

        Args:
            drawn: What the network shows.
            has_band: Where it is sure of a band that the image shows too. The bone's echo may be dim there.
        """
        nearby = ndimage.maximum_filter1d(np.nan_to_num(self.strength), SIDE_LINES + 1, axis=1).clip(0, 1)
        is_drawn = np.abs(self.floor_mm - drawn.floor_mm) < _SAME_ECHO_MM
        least = np.where(is_drawn, np.maximum(_EDGE_SHARE * nearby, _FAINTEST_ECHO), _EDGE_SHARE)
        is_shown = (self.strength > least) | (is_drawn & has_band)
        return self._replace(floor_mm=np.where(is_shown, self.floor_mm, np.nan))


def _readings(frame: Placed) -> np.ndarray:
    """(5, scan lines): the brightness, and the echoes' depths and strengths. NaN where there are none."""
    contour = frame.contour
    readings = np.full((5, contour.rows.shape[1]), np.nan, np.float32)
    if contour.brightness is not None:
        readings[0] = contour.brightness
    if contour.echoes:
        readings[1:3] = contour.echoes.rows * np.linalg.norm(frame.pose[:3, 1])
        readings[3:] = contour.echoes.strength
    return readings


def row_means(values: np.ndarray) -> np.ndarray:
    """Each row's mean without its NaNs, and NaN for a row that has nothing else.

    Args:
        values: (rows, columns).
    """
    counts = np.isfinite(values).sum(1)
    return np.nansum(values, 1) / np.where(counts, counts, np.nan)
