"""The surfaces along which a bone breaks: planes and oval tubes.

A wall is a (3, 4) array of three affine functions of a point. The height above it, which is negative inside
and at most the distance in millimetres, is the first function plus the hypotenuse of the other two.
"""

import numpy as np

from ..core.surface import Surface


def plane(point: np.ndarray, outwards: np.ndarray) -> np.ndarray:
    """A flat wall.

    Args:
        point: Any point of it.
        outwards: Its unit normal, away from the inside.
    """
    return np.vstack([np.append(outwards, -outwards @ point), np.zeros((2, 4))])


def tube(middle: np.ndarray, axes: np.ndarray, widths_mm: tuple[float, float]) -> np.ndarray:
    """A wall with an oval section.

    Args:
        middle: Any point of its centre line.
        axes: (2, 3) the oval's unit axes, square to each other.
        widths_mm: Its diameters along them.
    """
    least_mm = min(widths_mm)
    scaled = axes * (least_mm / np.array(widths_mm))[:, None]
    return np.vstack([[0, 0, 0, -least_mm / 2], np.column_stack([scaled, -scaled @ middle])])


def heights(walls: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(points, walls) how far outside each wall each point is.

    Args:
        walls: (walls, 3, 4).
        points: (points, 3) millimetres.
    """
    flat, first, second = (walls[..., :3] @ points.T + walls[..., 3:]).transpose(1, 2, 0)
    return flat + np.hypot(first, second)


def split(surface: Surface, levels: np.ndarray) -> Surface:
    """The same surface, with vertices and edges wherever a quantity passes through 0.

    Args:
        surface: Its maps are interpolated, and must have a row for each vertex.
        levels: The quantity at each vertex.
    """
    is_above = (levels > 0)[surface.triangles]
    is_crossed = is_above.any(1) & ~is_above.all(1)
    is_above = is_above[is_crossed]
    alone = (is_above != (is_above.sum(1, keepdims=True) == 2)).argmax(1)
    tip, left, right = np.take_along_axis(
        surface.triangles[is_crossed], (alone[:, None] + np.arange(3)) % 3, 1
    ).T
    crossed = np.sort(np.column_stack([np.tile(tip, 2), np.concatenate([left, right])]), axis=1)
    edges, numbers = np.unique(crossed, axis=0, return_inverse=True)
    on_left, on_right = numbers.reshape(2, -1) + len(levels)
    start, end = edges.T
    share = (levels[start] / (levels[start] - levels[end]))[:, None]

    def extended(values: np.ndarray) -> np.ndarray:
        return np.vstack([values, values[start] + share * (values[end] - values[start])])

    thirds = ((tip, on_left, on_right), (on_left, left, right), (on_left, right, on_right))
    triangles = np.vstack([surface.triangles[~is_crossed], *map(np.column_stack, thirds)])
    maps = {name: extended(values) for name, values in surface.maps.items()}
    return Surface(extended(surface.vertices), triangles, maps)
