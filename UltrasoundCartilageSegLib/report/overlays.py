"""Small images of masks and surfaces, for the reports."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.resample import stretched_to_8_bits, to_8_bits
from ..core.surface import Surface
from ..core.transforms import longest_axis, unit
from .appearance import Swatch
from .burned_in_text import crop_without_text, looks_like_ultrasound

HEAT_MAP_TOP_MM = 1.0  # the same for every heat map, so that they can be compared

ORANGE_BGR = (0, 159, 230)  # what the model found, or a layer's top
BLUE_BGR = (233, 180, 86)  # the truth, or a layer's underside
GREEN_BGR = (115, 228, 0)  # a lone surface
_WHITE_BGR = (255, 255, 255)  # the page behind a surface
_BLACK_BGR = (0, 0, 0)  # the scale bar, and the outline of a mark

_JPEG_QUALITY = 90  # of 100; much lower smears the one-pixel outlines
_OUTLINED_PX = 420  # the longer side of an outlined image
_HEAT_MAP_PX = 210  # the longer side of the surface in a heat map
_SHADED_PX = 900  # the longer side of a shaded surface
_MARGINS_PER_SIDE = 14  # an image's longer side over the margin around its masks; fewer take in the banner
_BORDER_PX = 8  # of white around a surface

_TO_LIGHT = np.array([-0.45, -0.45, -1.0])  # right, down and away; oblique, so that a step shows
_AMBIENT_SHARE = 0.55  # of the light, so that a face in the shade keeps its colour
_DOT_RADIUS_PX = 6  # of each marked point
_OUTLINE_PX = 2  # around it, which sets it off from surface of its own colour
_DOT_LABEL_SCALE = 1.0  # of OpenCV's font, to be legible in print

_BAR_MM = 10  # the scale bar's length
_BAR_STRIP_PX = 30  # the height of the strip under the surface that holds the bar
_BAR_INSET_PX = 10  # from the left edge to the bar, and from the bar to its label
_BAR_RISE_PX = 12  # from the bottom edge to the bar
_BAR_THICKNESS_PX = 3  # to stand out from its label's strokes
_LABEL_RISE_PX = 6  # from the bottom edge to the label's baseline, which centres it on the bar
_LABEL_SCALE = 0.6  # of OpenCV's font, to fit the strip


class Mark(NamedTuple):
    """Points to draw over a surface."""

    points: Any  # (n, 3) RAS millimetres
    fill: Swatch
    is_ringed_in_black: bool  # or in white, so that colour alone does not tell two kinds apart
    label: str = ""  # a digit or two, written in each dot


class _View(NamedTuple):
    image: np.ndarray  # (rows, columns, BGR)
    project: Callable[[np.ndarray], np.ndarray]  # from (n, 3) millimetres to (n, 2) columns and rows


def jpeg(image: np.ndarray) -> bytes:
    """Encode an image as the bytes of a JPEG file.

    Args:
        image: 8 bits, (rows, columns) or (rows, columns, BGR).
    """
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def outlined(
    pixels: np.ndarray,
    truth: np.ndarray,
    found: np.ndarray,
    around: np.ndarray | None = None,
    keep_text: bool = False,
) -> bytes:
    """A JPEG with the truth in blue and the model in orange, cropped to them so that no banner gets in.

    Args:
        pixels: An image, (rows, columns), or a volume, (slices, rows, columns), of any numeric type.
            A volume shows the slice that the masks fill most.
        truth: A boolean mask of the same shape.
        found: The model's mask, likewise.
        around: A mask to crop an image to, in place of those two.
        keep_text: Leave burned-in text legible. It is looked for only in 2D ultrasound images.
    """
    if pixels.ndim == 3:
        index = (truth | found).sum((1, 2)).argmax()
        # A slice has no beam that runs down it, so its anatomy can be as sharp as text.
        return outlined(stretched_to_8_bits(pixels)[index], truth[index], found[index], keep_text=True)

    crop = _crop_around(truth | found if around is None else around)
    if keep_text or not looks_like_ultrasound(pixels):
        grey = to_8_bits(pixels)[crop]
    else:
        grey = crop_without_text(pixels, crop)

    size = np.maximum(np.array(grey.shape[::-1]) * _OUTLINED_PX // max(grey.shape), 1).tolist()
    image = cv2.cvtColor(cv2.resize(grey, size), cv2.COLOR_GRAY2BGR)
    for mask, colour in ((truth, BLUE_BGR), (found, ORANGE_BGR)):
        scaled = (cv2.resize(mask[crop].astype(np.float32), size) > 0.5).astype(np.uint8)
        outlines, _ = cv2.findContours(scaled, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(image, outlines, -1, colour)
    return jpeg(image)


def heat_map(surface: Surface) -> bytes:
    """A JPEG of the distance map seen face on, from dark blue at 0 to yellow at `HEAT_MAP_TOP_MM`.

    Args:
        surface: A compared surface, which has the map `distance_mm`.
    """
    distances_mm = surface.maps["distance_mm"][surface.triangles].mean(1)
    levels = np.clip(distances_mm / HEAT_MAP_TOP_MM * 255, 0, 255).astype(np.uint8)
    colours = cv2.applyColorMap(levels[:, None], cv2.COLORMAP_VIRIDIS)[:, 0]
    return jpeg(_face_on(surface, colours, _HEAT_MAP_PX).image)


def shaded(
    surface: Surface, entries: np.ndarray, legend: Sequence[Swatch], marks: Sequence[Mark] = ()
) -> bytes:
    """A JPEG of the surface as the probe saw it, with a scale bar.

    Args:
        surface: The scanned surface, in RAS millimetres.
        entries: Each vertex's place in the legend. A triangle takes the last of its corners'.
        legend: The colours.
        marks: They show even where the surface would hide them.
    """
    axes = _view_axes(surface)
    normals = unit(surface.normals[surface.triangles].mean(1)) @ axes
    light = _AMBIENT_SHARE + (1 - _AMBIENT_SHARE) * np.abs(normals @ unit(_TO_LIGHT))
    colours = np.array([each.rgb[::-1] for each in legend])[entries[surface.triangles].max(1).astype(int)]
    view = _face_on(surface, light[:, None] * colours, _SHADED_PX)
    for mark in marks:
        for point in view.project(np.array(mark.points)).tolist():
            _draw_dot(view.image, point, mark)
    bar_ends = view.project(np.outer((0, _BAR_MM), axes[:, 0]))
    return jpeg(_with_scale_bar(view.image, int(np.ptp(bar_ends[:, 0]))))


def _crop_around(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    margin = max(mask.shape) // _MARGINS_PER_SIDE
    rows = slice(max(top - margin, 0), top + height + margin)
    columns = slice(max(left - margin, 0), left + width + margin)
    return rows, columns


def _draw_dot(image: np.ndarray, centre: list[int], mark: Mark) -> None:
    ring = _BLACK_BGR if mark.is_ringed_in_black else _WHITE_BGR
    font = cv2.FONT_HERSHEY_SIMPLEX, _DOT_LABEL_SCALE
    width, height = cv2.getTextSize(mark.label, *font, _OUTLINE_PX)[0]
    radius = max(width, height) if mark.label else _DOT_RADIUS_PX
    cv2.circle(image, centre, radius, mark.fill.rgb[::-1], cv2.FILLED, cv2.LINE_AA)
    cv2.circle(image, centre, radius, ring, _OUTLINE_PX, cv2.LINE_AA)
    corner = centre[0] - width // 2, centre[1] + height // 2
    cv2.putText(image, mark.label, corner, *font, ring, _OUTLINE_PX, cv2.LINE_AA)


def _with_scale_bar(image: np.ndarray, length_px: int) -> np.ndarray:
    image = cv2.copyMakeBorder(image, 0, _BAR_STRIP_PX, 0, 0, cv2.BORDER_CONSTANT, value=_WHITE_BGR)
    row = len(image) - _BAR_RISE_PX
    end = _BAR_INSET_PX + length_px
    cv2.line(image, (_BAR_INSET_PX, row), (end, row), _BLACK_BGR, _BAR_THICKNESS_PX)
    corner = (end + _BAR_INSET_PX, len(image) - _LABEL_RISE_PX)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(image, f"{_BAR_MM} mm", corner, font, _LABEL_SCALE, _BLACK_BGR, 1, cv2.LINE_AA)
    return image


def _view_axes(surface: Surface) -> np.ndarray:
    """Right, down and away as columns, looking at the surface's outside and never at its mirror image."""
    away = -unit(surface.area_vectors.sum(0) + 1e-9)  # a closed surface's area vectors sum to zero
    longest = longest_axis(surface.vertices)
    down = unit(np.cross(away, longest))
    return np.column_stack([np.cross(down, away), down, away])


def _face_on(surface: Surface, colours: np.ndarray, size_px: int) -> _View:
    """An orthographic view, with each triangle in its own colour."""
    axes = _view_axes(surface)
    seen = surface.vertices @ axes
    in_plane, depths = seen[:, :2], seen[:, 2]
    corner = in_plane.min(0)
    px_per_mm = size_px / np.ptp(in_plane, axis=0).max()

    def project(points: np.ndarray) -> np.ndarray:
        return ((points @ axes[:, :2] - corner) * px_per_mm + _BORDER_PX).astype(np.int32)

    vertices = project(surface.vertices)
    width, height = vertices.max(0) + 1 + _BORDER_PX
    image = np.full((height, width, 3), _WHITE_BGR, np.uint8)
    far_to_near = np.argsort(-depths[surface.triangles[:, 0]])
    triangles = vertices[surface.triangles[far_to_near]]
    for triangle, colour in zip(triangles, colours[far_to_near].tolist(), strict=True):
        cv2.fillConvexPoly(image, triangle, colour)
    return _View(image, project)
