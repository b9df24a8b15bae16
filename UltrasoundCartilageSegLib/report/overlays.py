"""Small pictures of masks and surfaces."""

import cv2
import numpy as np

from ..core.resample import to_8_bits
from ..core.surface import Surface

HEAT_MAP_TOP_MM = 1.0
_TRUTH_BGR, _FOUND_BGR = (233, 180, 86), (0, 159, 230)
_WIDTH = 420


def jpeg(picture: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def outlined(
    pixels: np.ndarray, truth: np.ndarray, found: np.ndarray, around: np.ndarray | None = None
) -> bytes:
    """Truth in blue and the model in orange, cropped to them so that no banner gets in."""
    left, top, width, height = cv2.boundingRect(
        (truth | found if around is None else around).astype(np.uint8)
    )
    margin = max(pixels.shape) // 14
    crop = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    rows, columns = pixels[crop].shape
    size = np.maximum(np.array([columns, rows]) * _WIDTH // max(rows, columns), 1).tolist()
    picture = cv2.cvtColor(cv2.resize(to_8_bits(pixels)[crop], size), cv2.COLOR_GRAY2BGR)
    for mask, colour in ((truth, _TRUTH_BGR), (found, _FOUND_BGR)):
        scaled = (cv2.resize(mask[crop].astype(np.float32), size) > 0.5).astype(np.uint8)
        cv2.drawContours(
            picture, cv2.findContours(scaled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0], -1, colour
        )
    return jpeg(picture)


def heat_map(surface: Surface) -> bytes:
    """The distance map seen face on, from dark blue at 0 to yellow at `HEAT_MAP_TOP_MM`."""
    flat = surface.vertices @ np.linalg.eigh(np.cov(surface.vertices.T))[1][:, :0:-1]
    corners = ((flat - flat.min(0)) * (_WIDTH / 2 / np.ptp(flat, axis=0).max()) + 2).astype(np.int32)
    levels = np.clip(surface.maps["distance_mm"][surface.triangles].mean(1) / HEAT_MAP_TOP_MM * 255, 0, 255)
    colours = cv2.applyColorMap(levels.astype(np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[:, 0].tolist()
    picture = np.full((*(corners.max(0)[::-1] + 3), 3), 255, np.uint8)
    for triangle, colour in zip(corners[surface.triangles], colours, strict=True):
        cv2.fillConvexPoly(picture, triangle, colour)
    return jpeg(picture)
