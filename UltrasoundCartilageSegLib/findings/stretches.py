"""Cuts contours into the stretches along which they run on smoothly."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

SHORTEST_LINES = 5  # about 1.2 mm; a shorter stretch has no dependable slope
_SPAN = 3  # spacings of scan lines over which a step is blurred
_FLANK = 4  # and those on either side that give the surface's own slope
_WALL_MM = 0.7  # between two scan lines; no surface that gives an echo is so steep


class Stretches(NamedTuple):
    """Runs of scan lines, in the order of their frames and of their places in them."""

    frames: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray

    @classmethod
    def of(cls, is_seen: np.ndarray, is_cut: np.ndarray) -> "Stretches":
        """Find every run.

        Args:
            is_seen: (frames, scan lines): whether each belongs to one.
            is_cut: Likewise: whether each is parted from the one before it.
        """
        is_joined = is_seen[:, 1:] & is_seen[:, :-1] & ~is_cut[:, 1:]
        frames, firsts = np.nonzero(is_seen & ~np.pad(is_joined, ((0, 0), (1, 0))))
        return cls(frames, firsts, np.nonzero(is_seen & ~np.pad(is_joined, ((0, 0), (0, 1))))[1])

    @property
    def counts(self) -> np.ndarray:
        """Each one's number of scan lines."""
        return self.lasts - self.firsts + 1

    def ends(self, way: int) -> np.ndarray:
        """Each one's scan line at one end.

        Args:
            way: 1 for the first, from which the rest lies on higher scan lines, or -1 for the last.
        """
        return self.firsts if way > 0 else self.lasts

    def at(self, chosen: np.ndarray) -> "Stretches":
        """Some of them.

        Args:
            chosen: A mask or indices.
        """
        return Stretches(*(each[chosen] for each in self))

    def narrowed(self, lines: int) -> "Stretches":
        """Each without its ends. A short one is left with a count under 1.

        Args:
            lines: How many scan lines go at either end.
        """
        return Stretches(self.frames, self.firsts + lines, self.lasts - lines)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum along each.

        Args:
            values: (frames, scan lines), without NaNs.
        """
        sums = np.pad(np.cumsum(values, 1, dtype=float), ((0, 0), (1, 0)))
        return sums[self.frames, self.lasts + 1] - sums[self.frames, self.firsts]

    def is_among(self, is_chosen: np.ndarray) -> np.ndarray:
        """Whether each lies from its frame's first chosen one to its last.

        Args:
            is_chosen: For each.
        """
        chosen = np.pad(self.frames[is_chosen], 1, constant_values=-1)
        so_far = np.cumsum(is_chosen)
        return is_chosen | ((chosen[so_far] == self.frames) & (chosen[so_far + 1] == self.frames))

    def rejoined(self, is_apart: np.ndarray) -> "Stretches":
        """These with some neighbours joined, and the scan lines between them taken in.

        Args:
            is_apart: For each pair of `neighbours`, whether it stays two.
        """
        is_joined = np.zeros(len(self.frames), bool)  # to the next
        is_joined[np.flatnonzero(np.diff(self.frames) == 0)] = ~is_apart
        is_first = ~np.roll(is_joined, 1)
        return Stretches(self.frames[is_first], self.firsts[is_first], self.lasts[~is_joined])

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Whether each scan line lies in one.

        Args:
            shape: The numbers of frames and of scan lines.
        """
        changes = np.zeros((shape[0], shape[1] + 1), int)
        frames, firsts, lasts = self.at(self.counts > 0)
        np.add.at(changes, (frames, firsts), 1)
        np.subtract.at(changes, (frames, lasts + 1), 1)
        return np.cumsum(changes, 1)[:, :-1] > 0

    def neighbours(self) -> tuple["Stretches", "Stretches"]:
        """Each one that another follows in its frame, and that other."""
        before = np.flatnonzero(np.diff(self.frames) == 0)
        return self.at(before), self.at(before + 1)


def jumps_mm(depths_mm: np.ndarray, span: int = _SPAN) -> np.ndarray:
    """How far a contour drops just before each scan line, beyond the steeper of its slopes on either side.

    A kink gives 0, and a smooth ridge little, whereas a step gives its height.

    Args:
        depths_mm: (frames, scan lines), with NaN where there is none.
        span: The odd number of spacings over which the drop is taken.
    """
    before, after = span // 2 + 1, span // 2
    far_left, left, right, far_right = (
        shifted(depths_mm, each) for each in (-before - _FLANK, -before, after, after + _FLANK)
    )
    flanks_mm = (left - far_left) * span / _FLANK, (far_right - right) * span / _FLANK
    return np.nan_to_num(right - left - np.clip(right - left, np.fmin(*flanks_mm), np.fmax(*flanks_mm)))


def cuts(depths_mm: np.ndarray, least_mm: float) -> np.ndarray:
    """Whether each scan line's depth is out of line with the one before it.

    Args:
        depths_mm: (frames, scan lines), with NaN where there is none.
        least_mm: The jump from which it is.
    """
    rises_mm, jump_mm = np.nan_to_num(depths_mm - shifted(depths_mm, -1)), jumps_mm(depths_mm)
    # A jump shows over the whole span, and is cut once, where it is steepest.
    steepness = np.where(np.abs(jump_mm) > least_mm, np.abs(jump_mm) + rises_mm * np.sign(jump_mm), 0)
    is_steepest = (steepness > 0) & (steepness == ndimage.maximum_filter1d(steepness, 2 * _SPAN + 1, axis=1))
    return is_steepest | (np.abs(rises_mm) > _WALL_MM)


def peaks(heights: np.ndarray, half_span: int) -> np.ndarray:
    """Whether each scan line is the middle of a hump.

    Args:
        heights: (frames, scan lines), none below 0.
        half_span: The scan lines to either side of its middle that a hump takes up.
    """
    broad = ndimage.uniform_filter1d(heights, 2 * half_span + 1, axis=1)
    return broad == ndimage.maximum_filter1d(broad, 4 * half_span + 1, axis=1)


def shifted(values: np.ndarray, lines: int) -> np.ndarray:
    """Each scan line gets the value of the one so many further on, or NaN.

    Args:
        values: (frames, scan lines).
        lines: How many, which may be negative.
    """
    reach = abs(lines)
    padded = np.pad(values, ((0, 0), (reach, reach)), constant_values=np.nan)
    return padded[:, reach + lines :][:, : values.shape[1]]
