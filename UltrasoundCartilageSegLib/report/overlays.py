"""Small pictures of masks and surfaces."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from ..core.resample import stretched_to_8_bits, to_8_bits
from ..core.surface import Surface
from ..core.transforms import unit

HEAT_MAP_TOP_MM = 1.0
_TRUTH_BGR, _FOUND_BGR = (233, 180, 86), (0, 159, 230)
_WIDTH = 420


def jpeg(picture: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()


def outlined(
    pixels: np.ndarray, truth: np.ndarray, found: np.ndarray, around: np.ndarray | None = None
) -> bytes:
    """Truth in blue and the model in orange, cropped to them so that no banner gets in."""
    if pixels.ndim == 3:  # a volume shows its fullest slice
        index = (truth | found).sum((1, 2)).argmax()
        return outlined(stretched_to_8_bits(pixels)[index], truth[index], found[index])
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
    levels = np.clip(surface.maps["distance_mm"][surface.triangles].mean(1) / HEAT_MAP_TOP_MM * 255, 0, 255)
    colours = cv2.applyColorMap(levels.astype(np.uint8)[:, None], cv2.COLORMAP_VIRIDIS)[:, 0]
    return jpeg(_face_on(surface, colours, _WIDTH // 2)[0])


def shaded(surface: Surface, lines: Sequence[Any], unresolved: Sequence[Any]) -> bytes:
    """The surface as the probe saw it, with fracture lines in red, doubts in amber, and a 10 mm bar."""
    axes = _view_axes(surface)
    normals = unit(surface.normals[surface.triangles].mean(1)) @ axes
    light = 0.25 + 0.75 * np.abs(normals @ unit(np.array([-0.45, -0.45, -1.0])))
    picture, project = _face_on(surface, light[:, None] * (190, 225, 240), 900)
    for group, colour in ((lines, (30, 30, 215)), (unresolved, (0, 150, 245))):
        for point in project(np.reshape([point for line in group for point in line], (-1, 3))):
            cv2.circle(picture, point.tolist(), 6, colour, -1, cv2.LINE_AA)
    bar = int(np.ptp(project(np.outer((0, 10), axes[:, 0]))[:, 0]))
    picture = cv2.copyMakeBorder(picture, 0, 30, 0, 0, cv2.BORDER_CONSTANT, value=(255, 255, 255))
    cv2.line(picture, (10, len(picture) - 12), (10 + bar, len(picture) - 12), (0, 0, 0), 3)
    cv2.putText(picture, "10 mm", (20 + bar, len(picture) - 6), 0, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
    return jpeg(picture)


def _view_axes(surface: Surface) -> np.ndarray:
    """Right, down and away, looking at the surface's outside and never at its mirror image."""
    away = -unit(surface.area_vectors.sum(0) + 1e-9)
    longest = np.linalg.eigh(np.cov(surface.vertices.T))[1][:, -1]
    down = unit(np.cross(away, longest))
    return np.column_stack([np.cross(down, away), down, away])


def _face_on(
    surface: Surface, colours: np.ndarray, width: int
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    axes = _view_axes(surface)
    seen = surface.vertices @ axes
    low, scale = seen[:, :2].min(0), width / np.ptp(seen[:, :2], axis=0).max()

    def project(points: np.ndarray) -> np.ndarray:
        return ((points @ axes[:, :2] - low) * scale + 8).astype(np.int32)

    corners, order = project(surface.vertices), np.argsort(-seen[surface.triangles[:, 0], 2])
    picture = np.full((*(corners.max(0)[::-1] + 9), 3), 255, np.uint8)
    for triangle, colour in zip(corners[surface.triangles[order]], colours[order].tolist(), strict=True):
        cv2.fillConvexPoly(picture, triangle, colour)
    return picture, project
