"""From interfaces in a prepared image to a contour in its frame."""

from dataclasses import replace

import numpy as np

from ..core.contours import Candidates, Contour
from .preparation import PreparedFrame
from .retracing import retrace

_OVERLYING_DEPTH = 0.85  # share of the interfaces' median depth; deeper rows would take in their own echo
_SKIN_SHARE_DIVISOR = 3  # the top third of the overlying rows, nearest the probe, is left out


def in_frame_pixels(
    frame: PreparedFrame, rows: np.ndarray, confidence: np.ndarray, candidates: Candidates
) -> Contour:
    """Make a frame's contour.

    Args:
        frame: As the network saw it.
        rows: (interfaces, scan lines), in the prepared image's pixels.
        confidence: Likewise, from 0 to 1.
        candidates: Likewise, however faint.
    """
    height, width = frame.shape
    image = frame.image[:height, :width]
    contour = _in_frame(frame, rows, confidence, overlying_brightness(image, rows))
    faint = _in_frame(frame, *candidates)
    # Shadows fall down the columns only if the scan lines do.
    echoes = None if frame.fan_as_shown else retrace(image, candidates, *frame.working_pixel_mm)
    echoes = echoes and echoes._replace(rows=_in_frame(frame, echoes.rows, confidence).rows)
    return replace(contour, candidates=Candidates(faint.rows, faint.confidence), echoes=echoes)


def _in_frame(
    frame: PreparedFrame, rows: np.ndarray, confidence: np.ndarray, brightness: np.ndarray | None = None
) -> Contour:
    height, _ = frame.shape
    row_step, column_step = frame.step
    # The centre of the prepared image's first pixel. Pixel centres are at whole numbers in both.
    top, left = ((span.start + 0.5) * step - 0.5 for span, step in zip(frame.region, frame.step, strict=True))
    contour = Contour(
        rows=top + np.float32(row_step) * rows,
        confidence=confidence,
        first_column=left,
        column_step=column_step,
        row_range=(top - row_step / 2, top + (height - 0.5) * row_step),
        brightness=brightness,
    )
    if frame.fan_as_shown:
        return frame.fan_as_shown.retraced(contour, frame.frame_pixel_mm[0])
    return frame.straightening.fanned(contour) if frame.straightening else contour


def overlying_brightness(image: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each scan line's mean grey level between the skin and the interfaces.

    Args:
        image: 8-bit, with a column for each scan line, from the skin down.
        rows: (interfaces, scan lines), in its pixels.
    """
    found = rows[np.isfinite(rows)]
    depth = int(_OVERLYING_DEPTH * np.median(found)) + 1 if len(found) else 1
    above = image[:depth]
    return above[len(above) // _SKIN_SHARE_DIVISOR :].mean(0).astype(np.uint8)
