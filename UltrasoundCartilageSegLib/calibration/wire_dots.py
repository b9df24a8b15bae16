"""Finds an N-wire phantom's dots in a frame, with nothing to tune."""

import itertools

import cv2
import numpy as np

from ..core.resample import resize, to_8_bits
from .phantom import Phantom

_WORKING_WIDTH = 400
_MOST_DOTS, _MOST_ROWS = 26, 14
# The picture may show the Ns and their wires in either order.
ORDERS = {
    (upside_down, mirrored): np.s_[..., :: -1 if upside_down else 1, :: -1 if mirrored else 1, :]
    for upside_down in (False, True)
    for mirrored in (False, True)
}


def find_dots(pixels: np.ndarray, phantom: Phantom) -> np.ndarray | None:
    """(Ns from the top, three dots from the right, column and row), as PLUS orders them; or None."""
    shape = np.maximum(np.round(np.multiply(pixels.shape, _WORKING_WIDTH / pixels.shape[1])), 8).astype(int)
    dots, strengths = _candidates(resize(to_8_bits(pixels), *shape.tolist()).astype(np.float32))
    rows, row_strengths = _rows_of_three(dots, strengths)
    count = len(phantom.wires)
    choices = np.array(list(itertools.combinations(range(len(rows)), count)), int).reshape(-1, count)
    used = np.sort(rows[choices].reshape(len(choices), 3 * count), axis=1)
    choices = choices[(np.diff(used) > 0).all(1)]
    if not len(choices):
        return None
    patterns = dots[rows[choices]]
    misfit = np.min(
        [_misfit(patterns[:, :, ::2], phantom.cross_section[each]) for each in ORDERS.values()], 0
    )
    if misfit.min() > 0.03:
        return None
    # Echoes of the wires repeat the pattern more faintly.
    best = np.argmax(np.where(misfit <= 0.03, row_strengths[choices].mean(1) - 30 * misfit, -np.inf))
    return (patterns[best] + 0.5) * (pixels.shape / shape)[::-1] - 0.5


def _candidates(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres of small bright spots, and their strengths."""
    soft = cv2.GaussianBlur(picture, (0, 0), sigmaX=2.5, sigmaY=1.2)
    # Opening with a bar leaves the tank's floor and walls, which are then taken away.
    soft -= np.maximum(
        *(cv2.morphologyEx(soft, cv2.MORPH_OPEN, np.ones(bar, np.uint8)) for bar in ((1, 51), (25, 1)))
    )
    is_peak = (soft == cv2.dilate(soft, np.ones((11, 17), np.uint8))) & (soft > max(2, 0.02 * soft.max()))
    peaks = np.argwhere(is_peak)[np.argsort(-soft[is_peak])[:_MOST_DOTS]]
    centres = []
    for row, column in peaks:
        top, left = max(row - 8, 0), max(column - 20, 0)
        window = soft[top : row + 9, left : column + 21] - 0.3 * soft[row, column]
        spots = cv2.connectedComponents((window > 0).view(np.uint8))[1]
        moments = cv2.moments(window * (spots == spots[row - top, column - left]))
        centres.append((left + moments["m10"] / moments["m00"], top + moments["m01"] / moments["m00"]))
    return np.reshape(centres, (-1, 2)), soft[tuple(peaks.T)]


def _rows_of_three(dots: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest straight triples, each from the right, and ordered from the top."""
    triples = np.array(list(itertools.combinations(np.argsort(-dots[:, 0]), 3)), int).reshape(-1, 3)
    first, middle, last = (dots[each] @ (1, 1j) for each in triples.T)
    place = (middle - first) / (last - first + 1e-9)
    is_row = (np.abs(place.imag) < 0.03) & (np.abs(place.real - 0.5) < 0.46)
    is_row &= (first - last).real > np.maximum(0.5 * np.abs(first - last), _WORKING_WIDTH / 12)
    strength = np.log(strengths[triples[is_row]]).mean(1) - 15 * np.abs(place.imag[is_row])
    best = np.argsort(-strength)[:_MOST_ROWS]
    best = best[np.argsort(dots[triples[is_row][best][:, ::2], 1].mean(1))]
    return triples[is_row][best], strength[best]


def _misfit(sides: np.ndarray, cross_section: np.ndarray) -> np.ndarray:
    """How far each set of side dots is from a slanted view of the phantom, as a share of its width."""
    nominal = cross_section.reshape(-1, 2)
    design, seen = np.column_stack([nominal, np.ones(len(nominal))]), sides.reshape(len(sides), -1, 2)
    views = np.linalg.pinv(design) @ seen
    stretch = np.linalg.svd(views[:, :2], compute_uv=False)
    misfit = np.linalg.norm(design @ views - seen, axis=-1).max(1) / np.ptp(seen[..., 0], axis=1)
    return np.where(stretch[:, 0] < 1.7 * stretch[:, 1], misfit, np.inf)
