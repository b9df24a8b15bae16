"""4x4 transforms, and chains of them found by name."""

import re
from collections import deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])
_TO = re.compile(r"(?<=.)To(?=[^a-z])")


class Link(NamedTuple):
    name: str
    inverted: bool

    def __str__(self) -> str:
        return f"inverse({self.name})" if self.inverted else self.name


def split_name(name: str) -> tuple[str, str] | None:
    """'ProbeToTracker' as ('Probe', 'Tracker'), by PLUS's rule. None for any other name."""
    ends = _TO.split(name.removesuffix("Transform"))
    return (capitalised(ends[0]), capitalised(ends[1])) if len(ends) == 2 else None


def capitalised(frame: str) -> str:
    return frame[:1].upper() + frame[1:]


def reachable(names: Iterable[str], source: str) -> dict[str, list[Link]]:
    """The shortest chain from `source` to each frame that the named transforms connect it with."""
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
    """The matrix from one frame to another, if named `transforms` connect them."""
    if not (chain := reachable(transforms, start).get(end)):
        return None
    matrix = np.eye(4)
    for name, inverted in chain:
        matrix = (np.linalg.pinv(transforms[name]) if inverted else transforms[name]) @ matrix
    return matrix


def with_depth_scaled(poses: np.ndarray, ratio: float, face_row: float) -> np.ndarray:
    """Images' poses with every depth below the probe's face multiplied by `ratio`."""
    stretch = np.diag([1, ratio, 1, 1.0])
    stretch[1, 3] = face_row * (1 - ratio)
    return poses @ stretch


def parse_matrix(text: str) -> np.ndarray | None:
    """Sixteen row-major numbers as an affine matrix; None if they are not a usable one."""
    try:  # in plain Python, which for sixteen numbers is three times as fast as NumPy
        values = list(map(float, text.split()))
    except ValueError:
        return None
    if len(values) != 16 or not sum(map(abs, values)) < 1e9:
        return None
    return np.array(values).reshape(4, 4) if max(map(abs, (*values[12:15], values[15] - 1))) <= 1e-4 else None


def format_matrix(matrix: np.ndarray) -> str:
    return " ".join(f"{value:.10g}" for value in matrix.flat)


def with_normal(matrix: np.ndarray) -> np.ndarray:
    """A copy whose third column is the image's normal, which 2D calibrations often leave empty."""
    normal = np.cross(matrix[:3, 0], matrix[:3, 1])
    completed = matrix.copy()
    completed[:3, 2] = normal / max(float(np.linalg.norm(normal)) ** 0.5, 1e-30)
    return completed


def with_unit_axes(pose: np.ndarray) -> np.ndarray:
    """An image's pose without its pixel size."""
    unscaled = with_normal(pose)
    unscaled[:3, :3] = unit(unscaled[:3, :3].T).T
    return unscaled


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def rigid(rotation_vector: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """A turn about the origin (axis times radians), then a shift."""
    from scipy.spatial.transform import Rotation

    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec(rotation_vector).as_matrix()
    matrix[:3, 3] = translation
    return matrix


def motion_slopes(points: np.ndarray) -> np.ndarray:
    """How each point moves with a small turn about the origin, and with a shift: (points, 3, 6)."""
    turned = np.cross(np.eye(3), points[:, None]).transpose(0, 2, 1)
    return np.concatenate([turned, np.broadcast_to(np.eye(3), turned.shape)], 2)


def random_rigid(rng: np.random.Generator, reach_mm: float) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_quat(rng.normal(size=4)).as_rotvec()
    return rigid(turn, rng.uniform(-reach_mm, reach_mm, 3))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
