"""How far a scan and the right model may lie apart, given the errors of both. Every figure is an RMS."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..core.surface import Surface

Budget: TypeAlias = Mapping[str, Mapping[str, Any]]  # a scan's `error_budget`, as results.json holds it

_UNKNOWN_SCATTER_MM = 0.15  # assumed of a bare mesh; the passes of a sound scan agree a little better
_UNCHECKED_DEG = 0.25  # assumed where no passes overlap: a marker's angular error, which bends a long scan
_PLACEMENT_MM = 0.5  # assumed of a bare mesh; about what lag and the speed of sound come to
_FINEST_MODEL_MM = 0.1  # what voxels of 0.35 mm leave, and clinical MRI or CT seldom has finer ones
_ASYMMETRY_MM = 0.4  # assumed between a person's two elbows, whose surfaces differ by about 0.3-0.5 mm
_RMS_PER_BOUND = 3**-0.5  # of an error that is equally likely anywhere within its bounds
_SAG_PER_TURN = 1 / 8  # an arc rises above its chord by this share of its length times its angle
_POINTS = 2000  # sampled evenly over the scan; plenty for its extent and its spread of normals


class ErrorPart(NamedTuple):
    """One source of error."""

    name: str  # its key in results.json
    size_mm: float
    basis: str  # where the figure comes from, in a sentence
    is_assumed: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Its entry in results.json, where `mm` is null for a figure that was only assumed."""
        measured_mm, assumed_mm = (None, self.size_mm) if self.is_assumed else (self.size_mm, None)
        return {"mm": measured_mm, "assumed_mm": assumed_mm, "basis": self.basis}


@dataclass(frozen=True)
class ExpectedError:
    """The independent errors of a scan and of its reference."""

    scan: tuple[ErrorPart, ...]
    reference: tuple[ErrorPart, ...]

    @property
    def scan_mm(self) -> float:
        """The scan's together."""
        return math.hypot(*(part.size_mm for part in self.scan))

    @property
    def reference_mm(self) -> float:
        """The reference's together."""
        return math.hypot(*(part.size_mm for part in self.reference))

    @property
    def total_mm(self) -> float:
        """The RMS distance that the right model may have from the scan."""
        return math.hypot(self.scan_mm, self.reference_mm)

    @property
    def assumptions(self) -> list[str]:
        """A sentence for each figure that was not measured."""
        return [part.basis for part in (*self.scan, *self.reference) if part.is_assumed]

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds under `comparison.expected_error`."""
        sides = {"scan": self.scan, "reference": self.reference}
        return {side: {part.name: part.to_dict() for part in parts} for side, parts in sides.items()}


def scan_errors(surface: Surface, budget: Budget | None, is_registered: bool) -> tuple[ErrorPart, ...]:
    """The errors of a scan that can show as a misfit.

    Args:
        surface: The scan, in mm.
        budget: Its own account of its errors, or None for a bare mesh.
        is_registered: Whether the model is fitted to it, which hides whatever only moves the surface.
    """
    points, normals = surface.sample(_POINTS)
    sizes_mm = {name: entry["mm"] for name, entry in (budget or {}).items() if entry["mm"] is not None}
    if "calibration" in sizes_mm:
        # The passes' disagreement includes the contours' scatter, so the two are not added.
        size_mm = max(sizes_mm["calibration"], sizes_mm.get("segmentation", 0))
        basis = "How far overlapping passes lie apart, or the contours' scatter if that is more."
        parts = [ErrorPart("passes", size_mm, basis)]
    else:
        size_mm = math.radians(_UNCHECKED_DEG) * math.sqrt(points.var(0).sum())
        if "segmentation" in sizes_mm:
            parts = [ErrorPart("scatter", sizes_mm["segmentation"], "The contours' scatter.")]
            why = "No two passes overlap, so calibration and motion of the limb could not be checked"
        else:
            parts, size_mm = [], math.hypot(size_mm, _UNKNOWN_SCATTER_MM)
            why = "The scan's own error is not known from a mesh alone"
        parts.append(ErrorPart("passes", size_mm, f"{why}: {size_mm:.2f} mm is assumed.", is_assumed=True))
    if "tissue_speed" in sizes_mm:
        share = _offset_left_by_fit(points, normals) if is_registered else 1.0
        basis = "The error in depth from the soft tissue's speed of sound, less what registration hides."
        parts.append(ErrorPart("tissue_speed", share * _RMS_PER_BOUND * sizes_mm["tissue_speed"], basis))
    if "lag" in sizes_mm and not is_registered:
        basis = "How far a lag between the images and the poses could move the unregistered surface."
        parts.append(ErrorPart("lag", _RMS_PER_BOUND * sizes_mm["lag"], basis))
    if budget is None and not is_registered:
        basis = (
            f"Without registration, the scan is assumed to lie within {_PLACEMENT_MM:g} mm of its true place."
        )
        parts.append(ErrorPart("placement", _PLACEMENT_MM, basis, is_assumed=True))
    return tuple(parts)


def reference_errors(
    model: Surface,
    voxel_mm: tuple[float, ...] | None = None,
    is_other_limb: bool = False,
    stated_mm: float | None = None,
) -> tuple[ErrorPart, ...]:
    """How far a model may lie from the scanned limb's true surface.

    Args:
        model: The mesh, in mm.
        voxel_mm: The spacing of the label map that it outlines, if that is known.
        is_other_limb: Whether it is the mirror image of the other limb.
        stated_mm: The user's own figure, which replaces all others.
    """
    if stated_mm is not None:
        return (ErrorPart("stated", stated_mm, "As stated with --reference-error."),)
    if voxel_mm is not None:
        size_mm = _RMS_PER_BOUND * max(voxel_mm) / 2  # the scanned part may lie flat in the slices
        sizes = " × ".join(f"{each:.2g}" for each in reversed(voxel_mm))
        parts = [ErrorPart("voxels", size_mm, f"The rounding of a surface to voxels of {sizes} mm.")]
    else:
        basis = (
            f"A mesh does not say how exact it is: {_FINEST_MODEL_MM:g} mm is assumed, as from a fine MRI "
            "or CT (--reference-error)."
        )
        parts = [
            ErrorPart("voxels", _FINEST_MODEL_MM, basis, is_assumed=True),
            ErrorPart("facets", _sag_mm(model), "How far the mesh's flat triangles cut across its curves."),
        ]
    if is_other_limb:
        basis = f"The two limbs are assumed to differ by {_ASYMMETRY_MM:g} mm."
        parts.append(ErrorPart("asymmetry", _ASYMMETRY_MM, basis, is_assumed=True))
    return tuple(parts)


def _offset_left_by_fit(points: np.ndarray, normals: np.ndarray) -> float:
    """The share of an even error in depth that no rigid motion undoes: 0 for a plane, and 1 for a ball."""
    motions = np.column_stack([np.cross(points - points.mean(0), normals), normals])
    offset = np.ones(len(points))
    return float(np.sqrt(np.mean((offset - motions @ np.linalg.lstsq(motions, offset)[0]) ** 2)))


def _sag_mm(model: Surface) -> float:
    """The median over the edges, which the few sharp rims do not move."""
    starts, ends = model.edges.T
    along, turn = model.vertices[ends] - model.vertices[starts], model.normals[ends] - model.normals[starts]
    return float(_SAG_PER_TURN * np.median(np.abs(np.einsum("ni,ni->n", along, turn))))
