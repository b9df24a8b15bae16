"""Slicer's markups files: .mrk.json, and the older .fcsv."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.transforms import RAS_TO_LPS, apply
from .output import write_json

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def read_points(path: Path | str) -> np.ndarray:
    """The placed control points, in RAS millimetres."""
    path = Path(path)
    try:
        text = path.read_text(encoding="utf-8-sig")
        groups = _from_fcsv(text) if path.suffix.lower() == ".fcsv" else _from_json(text)
        points = np.vstack([apply(RAS_TO_LPS if is_lps else np.eye(4), each) for each, is_lps in groups])
        if len(points) and np.abs(points).max() < 1e6:
            return points
    except json.JSONDecodeError as error:
        raise InputError(f"{path.name} is not valid JSON ({error}). Save it from Slicer again.") from error
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{path.name} holds no markups points. Save them from Slicer as .mrk.json.")


def _from_json(text: str) -> list[tuple[np.ndarray, bool]]:
    groups = []
    for markup in json.loads(text)["markups"]:
        placed = [
            each for each in markup["controlPoints"] if each.get("positionStatus", "defined") == "defined"
        ]
        points = np.array([each["position"] for each in placed], float).reshape(len(placed), 3)
        groups.append((points, {"LPS": True, "RAS": False}[markup.get("coordinateSystem", "LPS").upper()]))
    return groups


def _from_fcsv(text: str) -> list[tuple[np.ndarray, bool]]:
    rows = csv.reader(line for line in text.splitlines() if line.strip() and not line.startswith("#"))
    is_lps = re.search(r"(?i)CoordinateSystem\s*=\s*(LPS|1)", text)
    return [(np.array([row[1:4] for row in rows], float).reshape(-1, 3), bool(is_lps))]


def write_markups(path: Path, kind: str, points: np.ndarray, labels: Sequence[str] = ()) -> None:
    """`kind` is Fiducial, Line, Curve or ClosedCurve."""
    controls = [
        {"label": labels[index] if labels else "", "position": position}
        for index, position in enumerate(apply(RAS_TO_LPS, points).tolist())
    ]
    markup = {"type": kind, "coordinateSystem": "LPS", "controlPoints": controls}
    write_json(path, {"@schema": _SCHEMA, "markups": [markup]})
