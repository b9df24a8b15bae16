"""Finds text that a scanner burned into its frames, and covers it with plain boxes.

Two kinds of evidence mark a pixel as the edge of a letter:

- Sharpness. The beam's width blurs every echo from side to side, but text is drawn afterwards.
- Steadiness. Text stays put while speckle changes, so a fainter edge counts if other frames share it.

Each is judged against the speckle and noise around it. The beam is taken to run down the image.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import cv2
import numpy as np

from ..core.resample import to_8_bits

BLANK_GREY = 72  # flat and not black, so that a blank is not mistaken for a shadow or for cartilage
FRAMES_COMPARED = 2  # on each side of a frame; with one, speckle agrees by chance too often

_CONTEXT_PX = 24  # searched around a crop, so that letters which the crop cuts are seen whole

# A second difference over two pixels. Over one, it is lost in the noise of a soft video grab.
_CURVATURE = np.array([-0.5, 0, 1, 0, -0.5], np.float32)
_STROKE_PX = 5  # edges are averaged down this many rows, which the smallest letters fill and speckle does not
_SLOPE_SHARE = 0.5  # of the edge down the beam that is discounted; without it a sloping bone passes for text

_SHARP_RATIO = 4.0  # times the usual edge nearby; lower blanks bright speckle, higher misses grey text
_STEADY_RATIO = 1.2  # the same for an edge that other frames share, when their speckle is unrelated
_NOISE_GREY = 1.0  # added to the usual edge, so that JPEG blocks in a black shadow do not count
_ROUGHEST_GREY = 8.0  # caps the usual edge, which a block of text would raise until it hid itself
_FAINT_SHARE = 0.7  # of the threshold; an edge this strong extends text, but does not start any

_TEXTURE_STEP_PX = 4  # the median nearby is taken over every fourth row and column, for speed
_TEXTURE_WINDOW = 15  # in those steps; wider than the largest letters, which then cannot raise it much
_TEXTURE_SCALE = 8  # OpenCV's wide median needs 8 bits, so it works in eighths of a grey level

_RULE_PX = 65  # an upright edge this long is a ruler or the image's border, and not a letter
_RULE_SHARE = 0.2  # of the threshold; low, since the border fades wherever the tissue beside it is dark
_WIDEST_RULE_PX = 9  # a wider band of edges is small text that runs down the image
_STROKE_GAP_PX = (3, 5)  # rows and columns; gaps that are closed before a band is measured
_LETTER_GAP_PX = (7, 13)  # rows and columns; edges this close belong to one word
_LEAST_EDGE_PX = 10  # strong edge pixels in a word; fewer are a speck
_THINNEST_PX = 5.0  # the smallest legible letters; anything thinner is a line
_SHORTEST_PX = 12.0  # two of the smallest letters; anything shorter is a dot, as on a probe's centre line
_TALLEST_PX = 40.0  # of capitals in a 50-pixel font; a taller box is several lines and needs no more margin
_END_MARGIN = 1.0  # of a word's height, added at each end to cover a faint letter and the next space
_SIDE_MARGIN = 0.25  # of a word's height, added above and below to cover accents and tails
_MARGIN_PX = 2.0  # added all round, to cover antialiasing and JPEG ringing
_TILTED_SHARE = 0.6  # a box is tilted if that shrinks it to this share of the upright one's area

_DENOISING_PX = 2.0  # a Gaussian's sigma; with less, a video grab's noise hides the layers of tissue
_BROAD_PX = 11  # lit areas narrower than this may be text, whose edges run every way
_LIT_GREY = 25  # darker pixels are background, where only noise has a direction
_LAYERED_SHARE = 0.42  # of edges that are nearer upright than level: a half in MRI, far fewer in ultrasound


class _Box(NamedTuple):
    """A rectangle as OpenCV describes it, in pixels."""

    centre: Sequence[float]  # column and row
    size: Sequence[float]
    angle_deg: float


def crop_without_text(
    pixels: np.ndarray,
    crop: tuple[slice, slice],
    before: Sequence[np.ndarray] = (),
    after: Sequence[np.ndarray] = (),
) -> np.ndarray:
    """Part of a frame as a new 8-bit image, with any text under boxes of `BLANK_GREY`.

    Args:
        pixels: The whole frame, (rows, columns), of any numeric type. It is not changed.
        crop: The rows and columns to return.
        before: Earlier frames of the same sweep, in order. Those of another shape are ignored.
        after: Later frames, likewise. With no other frames, only sharpness is evidence.
    """
    spans = [range(side)[span] for span, side in zip(crop, pixels.shape, strict=True)]
    searched = tuple(slice(max(span.start - _CONTEXT_PX, 0), span.stop + _CONTEXT_PX) for span in spans)

    def searched_parts(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [to_8_bits(frame[searched]) for frame in frames if frame.shape == pixels.shape]

    image = to_8_bits(pixels).copy()
    part = image[searched]
    evidence = _evidence(
        part, searched_parts(before[-FRAMES_COMPARED:]), searched_parts(after[:FRAMES_COMPARED])
    )
    part[_boxes_over(evidence)] = BLANK_GREY
    return image[crop]


def looks_like_ultrasound(pixels: np.ndarray) -> bool:
    """Whether most edges lie across the beam. In an MRI slice they do not, and anatomy is as sharp as text.

    Args:
        pixels: A whole image, (rows, columns), of any numeric type.
    """
    smooth = cv2.GaussianBlur(to_8_bits(pixels).astype(np.float32), (0, 0), _DENOISING_PX)
    across = np.abs(cv2.Sobel(smooth, -1, 1, 0))
    down = np.abs(cv2.Sobel(smooth, -1, 0, 1))
    lit = cv2.erode(smooth, np.ones((_BROAD_PX, _BROAD_PX), np.uint8)) > _LIT_GREY
    upright = np.count_nonzero(lit & (across > down))
    level = np.count_nonzero(lit & (down > across))
    return bool(upright <= _LAYERED_SHARE * (upright + level))


def _evidence(image: np.ndarray, before: list[np.ndarray], after: list[np.ndarray]) -> np.ndarray:
    """Each pixel's edge as a multiple of the most that ultrasound explains, so that above 1 means text."""
    usual = _usual_edge(image) + _NOISE_GREY
    own = _upright_edges(image)
    strength = np.abs(own)
    evidence = strength / _SHARP_RATIO
    edges = [*map(_upright_edges, before), own, *map(_upright_edges, after)]
    # Each run of frames that includes this one is tried, since the text may just have come or be about to go.
    for first in range(len(edges) - FRAMES_COMPARED):
        run = edges[first : first + FRAMES_COMPARED + 1]
        shared = np.maximum(reduce(np.minimum, run), -reduce(np.maximum, run)).clip(0)
        # The more of the whole image stays put, as under a resting probe, the less steadiness proves.
        stillness = float(shared.sum()) / max(float(strength.sum()), 1)
        ratio = _STEADY_RATIO + (_SHARP_RATIO - _STEADY_RATIO) * stillness**0.5
        np.maximum(evidence, shared / ratio, out=evidence)
    return evidence / usual


def _across_beam(image: np.ndarray) -> np.ndarray:
    """Signed curvature from side to side, in grey levels."""
    return cv2.sepFilter2D(image, cv2.CV_32F, _CURVATURE, np.full(_STROKE_PX, 1 / _STROKE_PX, np.float32))


def _upright_edges(image: np.ndarray) -> np.ndarray:
    """The part of `_across_beam` that a sloping echo does not explain."""
    across = _across_beam(image)
    down = cv2.sepFilter2D(image, cv2.CV_32F, np.full(3, 1 / 3, np.float32), _CURVATURE)
    explained = _SLOPE_SHARE * cv2.blur(np.abs(down), (3, 3))
    return across - np.maximum(np.minimum(across, explained), -explained)


def _usual_edge(image: np.ndarray) -> np.ndarray:
    """The median edge around each pixel, in grey levels. Beside a shadow it is the tissue's."""
    sparse = _across_beam(image)[::_TEXTURE_STEP_PX, ::_TEXTURE_STEP_PX]
    levels = (np.minimum(np.abs(sparse), _ROUGHEST_GREY) * _TEXTURE_SCALE).astype(np.uint8)
    mirrored = np.pad(levels, _TEXTURE_WINDOW // 2, mode="reflect")
    inside = (slice(_TEXTURE_WINDOW // 2, -(_TEXTURE_WINDOW // 2)),) * 2
    median = cv2.medianBlur(mirrored, _TEXTURE_WINDOW)[inside]
    median = cv2.dilate(median, np.ones((_TEXTURE_WINDOW // 2,) * 2, np.uint8))
    return cv2.resize(median.astype(np.float32) / _TEXTURE_SCALE, image.shape[::-1])


def _boxes_over(evidence: np.ndarray) -> np.ndarray:
    """A mask with one box over each line of text, so that its outline spells nothing."""
    words, plain = np.zeros((2, *evidence.shape), np.uint8)
    for box, is_plain in _words(evidence):
        _fill(plain if is_plain else words, _with_margins(box))
    # A faint word counts if it stands next to a plain one, as the rest of a name does.
    labels = cv2.connectedComponents(words | plain)[1]
    words = np.isin(labels, labels[plain > 0]).astype(np.uint8)
    lines = words.copy()
    for outline in _outlines(words):
        _fill(lines, _box_around(outline))
    return lines.astype(bool)


def _words(evidence: np.ndarray) -> list[tuple[_Box, bool]]:
    """Boxes around the clusters of edges that are no specks or lines, and whether each is plainly text."""
    edges = ((evidence > _FAINT_SHARE) & ~_rules(evidence)).astype(np.uint8)
    strong = (evidence > 1) & (edges > 0)
    words = []
    for outline in _outlines(cv2.dilate(edges, np.ones(_LETTER_GAP_PX, np.uint8))):
        left, top, width, height = cv2.boundingRect(outline)
        window = np.s_[top : top + height, left : left + width]
        cluster = np.zeros((height, width), np.uint8)
        cv2.drawContours(cluster, [outline], -1, (1,), cv2.FILLED, offset=(-left, -top))
        if np.count_nonzero(edges[window] & cluster) < _LEAST_EDGE_PX:
            continue
        is_plain = bool(np.count_nonzero(strong[window] & cluster) >= _LEAST_EDGE_PX)
        points = cv2.findNonZero(edges[window] & cluster) + np.array([left, top], np.int32)
        thickness, length = sorted(_Box(*cv2.minAreaRect(points)).size)
        if thickness >= _THINNEST_PX and length >= _SHORTEST_PX:
            words.append((_box_around(points), is_plain))
    return words


def _rules(evidence: np.ndarray) -> np.ndarray:
    """A mask of the long upright lines, which would join all that they touch."""
    edges = (evidence > _RULE_SHARE).astype(np.uint8)
    middles = cv2.erode(edges, np.ones((_RULE_PX, 1), np.uint8), borderValue=(0,))
    rules = cv2.dilate(middles, np.ones((_RULE_PX, len(_CURVATURE)), np.uint8))
    strong = cv2.morphologyEx(
        (evidence > 1).astype(np.uint8), cv2.MORPH_CLOSE, np.ones(_STROKE_GAP_PX, np.uint8)
    )
    lettering = cv2.morphologyEx(strong, cv2.MORPH_OPEN, np.ones((_STROKE_PX, _WIDEST_RULE_PX), np.uint8))
    return rules > lettering


def _outlines(mask: np.ndarray) -> Sequence[np.ndarray]:
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def _box_around(points: np.ndarray) -> _Box:
    """Upright, unless the text is clearly rotated."""
    left, top, width, height = cv2.boundingRect(points)
    tilted = _Box(*cv2.minAreaRect(points))
    if np.prod(tilted.size) < _TILTED_SHARE * (width - 1) * (height - 1):
        return tilted
    return _Box((left + (width - 1) / 2, top + (height - 1) / 2), (width - 1, height - 1), 0.0)


def _with_margins(box: _Box) -> _Box:
    height = min(*box.size, _TALLEST_PX)
    margins = (_END_MARGIN, _SIDE_MARGIN) if box.size[0] > box.size[1] else (_SIDE_MARGIN, _END_MARGIN)
    size = [side + 2 * (share * height + _MARGIN_PX) for side, share in zip(box.size, margins, strict=True)]
    return box._replace(size=size)


def _fill(mask: np.ndarray, box: _Box) -> None:
    corners = np.asarray(cv2.boxPoints(box), float)
    cv2.fillConvexPoly(mask, np.round(corners).astype(np.int32), (1,))
