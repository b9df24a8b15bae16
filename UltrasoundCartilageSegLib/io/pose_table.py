"""A table of poses beside a folder of pictures."""

import re
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.transforms import format_matrix
from .images import IMAGE_SUFFIXES
from .tables import Row, read_table

_FILE = r"(image|frame)?(file|filename|path)|image|imagename"
_TIME = r"(timestamp|time|t)(s|sec|seconds|ms)?"
_STATUS = r"(tracking|pose)?status|valid"
_POSITION = r"(t|p|pos|position|translation)?{}(mm|cm|m)?"
_QUATERNION = r"(q|quat|quaternion|orientation|rotation){}"
_MATRICES = [[f"m{row + base}{column + base}" for row in range(3) for column in range(4)] for base in (0, 1)]
_TO_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0}


def read_pose_table(path: Path) -> tuple[list[Path], list[dict[str, str]]]:
    """Each frame's picture, and its fields as a PLUS sequence would hold them.

    A matrix that carries a pixel size is an ImageToReference; a rigid pose is a ProbeToReference.
    """
    keys, rows = read_table(path, lambda keys: _find(keys, _FILE) is not None)
    file_key, time_key, status_key = (_find(keys, pattern) for pattern in (_FILE, _TIME, _STATUS))
    # Rows of units, totals and remarks name no picture.
    rows = [row for row in rows if Path(row.cells.get(file_key or "", "")).suffix.lower() in IMAGE_SUFFIXES]
    if file_key is None or not rows:
        raise InputError(
            f"{path.name} is not a pose table with frames. It needs a heading row with 'file', and "
            "either m00 to m23 or x, y, z, qx, qy, qz, qw, then one row for each picture."
        )
    matrices = _matrices(path, keys, rows)
    usable = np.isfinite(matrices).all((1, 2)) & matrices[:, :3, :2].any((1, 2))
    scales = np.linalg.norm(matrices[usable, :3, 0].clip(-1e9, 1e9), axis=1)
    name = "Probe" if len(scales) and abs(np.median(scales) - 1) < 0.02 else "Image"
    frame_fields = []
    for row, matrix, has_pose in zip(rows, matrices, usable, strict=True):
        stated = row.cells.get(status_key, "") if status_key else "OK"
        good = stated.lower() in ("ok", "1", "true", "yes", "valid")
        fields = {
            f"{name}ToReferenceTransform": format_matrix(matrix if has_pose else np.eye(4)),
            f"{name}ToReferenceTransformStatus": "OK" if good and has_pose else "INVALID",
        }
        if time_key and np.isfinite(time := row.number(time_key)):
            fields["Timestamp"] = repr(time / 1000 if time_key.endswith("ms") else time)
        frame_fields.append(fields)
    return [_picture(path, row.cells.get(file_key, "")) for row in rows], frame_fields


def _find(keys: list[str], pattern: str) -> str | None:
    return next((key for key in keys if re.fullmatch(pattern, key)), None)


def _picture(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/").replace("\0", "")[:250]


def _matrices(path: Path, keys: list[str], rows: list[Row]) -> np.ndarray:
    def numbers(columns: list[str]) -> np.ndarray:
        return np.array([[row.number(column) for column in columns] for row in rows])

    matrices = np.tile(np.eye(4), (len(rows), 1, 1))
    for columns in _MATRICES:
        if set(columns) <= set(keys):
            matrices[:, :3] = numbers(columns).reshape(-1, 3, 4)
            return matrices
    position = [key for axis in "xyz" if (key := _find(keys, _POSITION.format(axis)))]
    quaternion = [key for axis in "xyzw" if (key := _find(keys, _QUATERNION.format(axis)))]
    if len(quaternion) == 3 and "q0" in keys:  # NDI's name for the scalar part
        quaternion.append("q0")
    if len(position) < 3 or len(quaternion) < 4:
        raise InputError(
            f"{path.name} has no pose that can be read without guessing. Give m00 to m23, or x, y, "
            "z with qx, qy, qz, qw. Euler angles and q0 to q3 have several possible orders: convert "
            "or rename them."
        )
    from scipy.spatial.transform import Rotation

    turns = numbers(quaternion).clip(-9, 9)
    is_unit = np.abs(np.linalg.norm(turns, axis=1) - 1) < 0.02
    if is_unit.any():
        matrices[is_unit, :3, :3] = Rotation.from_quat(turns[is_unit]).as_matrix()
    matrices[~is_unit] = np.nan
    units = [_TO_MM.get(re.split("[xyz]", key)[-1], 1.0) for key in position]
    matrices[:, :3, 3] = numbers(position).clip(-1e12, 1e12) * units
    return matrices
