"""Contours: all that is kept of a frame once the network has seen it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .fan import Fan

BONE_LINE_MM = 1.0  # masks show bone as a line this thick, centred on its surface


LEAST_CONFIDENCE = 0.8  # a frame vouches for a scan line above this; any other needs its neighbours' support
LIKELY = 0.5  # a candidate above even odds counts as seen


class Candidates(NamedTuple):
    """Where each interface most likely lies on each scan line, however faint it is there."""

    rows: np.ndarray  # as in a `Contour`
    probability: np.ndarray


class Echoes(NamedTuple):
    """The interfaces as the image itself shows them, with the sharp edges that the network rounds off."""

    rows: np.ndarray  # (2, scan lines): the top of the dark band, and the bone's echo; equal on bare bone
    strength: np.ndarray  # likewise: the tissue against the band, and the echo against its shadow; 1 is usual
    contrast: float  # of the band against the tissue above it, in units of their speckle


@dataclass
class Contour:
    """Each interface's depth on evenly spaced scan lines, in the frame's own pixels.

    In a fan, a "column" is a scan line's angle in radians, and a "row" is a distance from the apex.
    """

    rows: np.ndarray  # (interfaces, scan lines); NaN where there is none
    confidence: np.ndarray  # likewise, from 0 to 1
    first_column: float
    column_step: float
    row_range: tuple[float, float]  # the imaged depths
    brightness: np.ndarray | None = None  # of each scan line's overlying tissue, which a shadow dims
    fan: Fan | None = None  # None where the scan lines run straight down the columns
    candidates: Candidates | None = None  # None if there are none besides `rows`
    echoes: Echoes | None = None  # None if the contour was drawn, or the network shows too little

    @property
    def columns(self) -> np.ndarray:
        """Each scan line's place across the frame."""
        return self.first_column + self.column_step * np.arange(self.rows.shape[1])

    def to_pixels(self, lines: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The frame's columns and rows of places on the scan lines.

        Args:
            lines: Each place's scan line, counted from 0. It may be fractional.
            rows: Its depth along that line, as in `rows`.
        """
        columns = self.first_column + self.column_step * lines
        return self.fan.to_pixels(columns, rows) if self.fan else (columns, rows)

    def beam_angles_rad(self, lines: np.ndarray) -> np.ndarray:
        """The angle of scan lines from straight down, towards higher columns.

        Args:
            lines: Counted from 0.
        """
        return self.first_column + self.column_step * lines if self.fan else np.zeros(len(lines))

    def with_depths_scaled(self, ratio: float, face_row: float) -> "Contour":
        """The contour as it would be for another speed of sound.

        Args:
            ratio: The true depth divided by the displayed depth.
            face_row: That of the probe's face, which stays in place.
        """

        def scaled(rows: np.ndarray) -> np.ndarray:
            return face_row + (rows - face_row) * ratio

        top, bottom = scaled(np.array(self.row_range)).tolist()
        candidates = self.candidates and self.candidates._replace(rows=scaled(self.candidates.rows))
        echoes = self.echoes and self.echoes._replace(rows=scaled(self.echoes.rows))
        return replace(
            self, rows=scaled(self.rows), row_range=(top, bottom), candidates=candidates, echoes=echoes
        )


class Placed(NamedTuple):
    """A frame's contour with its ImageToReference."""

    number: int  # within its sweep
    contour: Contour
    pose: np.ndarray
    time_s: float | None = None


def label_map(*masks: np.ndarray) -> np.ndarray:
    """Masks numbered from 1, as in (cartilage, bone). Where they overlap, the earlier one wins.

    Args:
        *masks: Boolean arrays of one shape.
    """
    labels = np.zeros(masks[0].shape, np.uint8)
    for value in range(len(masks), 0, -1):
        np.copyto(labels, value, where=masks[value - 1])
    return labels
