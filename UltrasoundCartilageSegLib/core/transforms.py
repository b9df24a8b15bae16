"""4x4 transforms, and chains of them found by name."""

import logging
import re
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # Slicer's axes to ITK's and DICOM's; its own inverse
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])  # swaps left and right
_MAX_MATRIX_SUM = 1e9  # of a matrix's absolute values; far beyond any real pose in millimetres
_LAST_ROW_TOLERANCE = 1e-4  # how far rounding may have moved the last row from 0 0 0 1
_MIN_LENGTH = 1e-30  # keeps a zero vector from dividing by zero
_TO = re.compile(r"(?<=.)To(?=[^a-z])")  # PLUS's rule, under which "ToolToTracker" splits correctly
_logger = logging.getLogger(__name__)


class Link(NamedTuple):
    """One step of a chain: a named transform, applied forwards or inverted."""

    name: str
    inverted: bool

    def __str__(self) -> str:
        return f"inverse({self.name})" if self.inverted else self.name


def split_name(name: str) -> tuple[str, str] | None:
    """The two coordinate frames in a transform's name, or None if it is not such a name.

    Args:
        name: Such as "ProbeToTracker" or "ProbeToTrackerTransform", which give ("Probe", "Tracker").
    """
    ends = _TO.split(name.removesuffix("Transform"))
    return (capitalised(ends[0]), capitalised(ends[1])) if len(ends) == 2 else None


def capitalised(frame: str) -> str:
    """A coordinate frame's name as PLUS spells it, with only the first letter changed to upper case.

    Args:
        frame: Such as "stylusTip".
    """
    return frame[:1].upper() + frame[1:]


def reachable(names: Iterable[str], source: str) -> dict[str, list[Link]]:
    """The shortest chain from one coordinate frame to each that it is connected with.

    Args:
        names: The known transforms, such as "ProbeToTracker". Each can also be inverted.
        source: The frame that every chain starts from.

    Returns:
        For each frame, its links in the order in which they apply. `source` itself has none.
    """
    edges = [(name, ends) for name in names if (ends := split_name(name))]
    chains: dict[str, list[Link]] = {source: []}
    waiting = deque([source])
    while waiting:
        here = waiting.popleft()
        for name, (start, end) in edges:
            for near, far, inverted in ((start, end, False), (end, start, True)):
                if near == here and far not in chains:
                    chains[far] = [*chains[here], Link(name, inverted)]
                    waiting.append(far)
    return chains


def compose(transforms: Mapping[str, np.ndarray], start: str, end: str) -> np.ndarray | None:
    """The (4, 4) matrix from one coordinate frame to another; None if no chain leads there.

    Args:
        transforms: (4, 4) matrices by names such as "ProbeToTracker".
        start: The frame that points are given in.
        end: The frame that they are wanted in. It must differ from `start`.
    """
    if not (chain := reachable(transforms, start).get(end)):
        return None
    matrix = np.eye(4)
    for name, inverted in chain:
        matrix = (np.linalg.pinv(transforms[name]) if inverted else transforms[name]) @ matrix
    return matrix


def with_depth_scaled(poses: np.ndarray, ratio: float, face_row: float) -> np.ndarray:
    """Image poses with every depth below the probe's face rescaled, as for another speed of sound.

    Args:
        poses: (..., 4, 4), each from (column, row, 0, 1) to millimetres.
        ratio: The true depth divided by the displayed depth.
        face_row: The image row of the probe's face, which stays in place.
    """
    stretch = np.diag([1, ratio, 1, 1.0])
    stretch[1, 3] = face_row * (1 - ratio)
    return poses @ stretch


def parse_matrix(text: str) -> np.ndarray | None:
    """A (4, 4) affine matrix from text; None unless it is finite and its last row is 0 0 0 1.

    Args:
        text: Sixteen numbers, row by row, separated by white space.
    """
    try:  # in plain Python, which for sixteen numbers is three times as fast as NumPy
        values = list(map(float, text.split()))
    except ValueError:
        _logger.debug("A matrix holds something other than numbers.")
        return None
    if len(values) != 16 or not sum(map(abs, values)) < _MAX_MATRIX_SUM:  # NaN fails this too
        return None
    last_row_error = max(map(abs, (*values[12:15], values[15] - 1)))
    return np.array(values).reshape(4, 4) if last_row_error <= _LAST_ROW_TOLERANCE else None


def format_matrix(matrix: np.ndarray) -> str:
    """One line of text that PLUS and `parse_matrix` read, with ten significant digits.

    Args:
        matrix: (4, 4).
    """
    return " ".join(f"{value:.10g}" for value in matrix.flat)


def with_normal(matrix: np.ndarray) -> np.ndarray:
    """A copy whose third column is the image's normal, which 2D calibrations often leave empty.

    The normal is as long as the side of a square with a pixel's area.

    Args:
        matrix: (4, 4), from (column, row, 0, 1) to millimetres.
    """
    normal = np.cross(matrix[:3, 0], matrix[:3, 1])
    completed = matrix.copy()
    completed[:3, 2] = normal / max(float(np.linalg.norm(normal)) ** 0.5, _MIN_LENGTH)
    return completed


def with_unit_axes(pose: np.ndarray) -> np.ndarray:
    """An image's pose without its pixel size: each of its three axes has length 1.

    Args:
        pose: (4, 4), from (column, row, 0, 1) to millimetres.
    """
    unscaled = with_normal(pose)
    unscaled[:3, :3] = unit(unscaled[:3, :3].T).T
    return unscaled


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Transform points, keeping their shape.

    Args:
        matrix: (4, 4), affine.
        points: (..., 3), in the matrix's source frame.
    """
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def rigid(rotation_vector: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """The (4, 4) matrix of a rotation about the origin, followed by a translation.

    Args:
        rotation_vector: The unit axis times the angle in radians, (3,).
        translation: In millimetres, (3,).
    """
    from scipy.spatial.transform import Rotation

    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_vector).as_matrix()
    matrix[:3, 3] = translation
    return matrix


def motion_slopes(points: np.ndarray) -> np.ndarray:
    """The Jacobian of points' positions with respect to a small rigid motion.

    Args:
        points: (n, 3), in millimetres from the centre of rotation.

    Returns:
        (n, 3, 6): by the three components of the rotation vector, then the three of the translation.
    """
    by_rotation = np.cross(np.eye(3), points[:, None]).transpose(0, 2, 1)
    by_translation = np.broadcast_to(np.eye(3), by_rotation.shape)
    return np.concatenate([by_rotation, by_translation], 2)


def random_rigid(rng: np.random.Generator, reach_mm: float) -> np.ndarray:
    """A (4, 4) rigid transform, with every rotation equally likely.

    Args:
        rng: The source of randomness.
        reach_mm: The largest translation along each axis.
    """
    from scipy.spatial.transform import Rotation

    rotation_vector = Rotation.from_quat(rng.normal(size=4)).as_rotvec()
    return rigid(rotation_vector, rng.uniform(-reach_mm, reach_mm, 3))


def longest_axis(points: np.ndarray) -> np.ndarray:
    """The direction in which points spread most.

    Args:
        points: (points, 3), at least one.
    """
    offsets = points - points.mean(0)
    return np.linalg.eigh(offsets.T @ offsets)[1][:, -1]


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors scaled to length 1. A zero vector stays zero.

    Args:
        vectors: (..., dimensions).
    """
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _MIN_LENGTH)
