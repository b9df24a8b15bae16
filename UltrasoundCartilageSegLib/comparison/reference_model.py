"""A reference that has been read, and is ready to be compared with."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.surface import Surface
from ..core.tissues import Side, Tissue
from ..core.transforms import MIRROR, apply
from ..io.inputs import InputFile, identify
from ..io.meshes import Space, is_label_map, read_mesh, read_segment
from .distances import Comparison, compare_surfaces
from .expected_error import Budget, reference_errors
from .reference import Model, Reference
from .registration import fit_landmarks
from .sides import model_kind

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ReferenceModel:
    """What `load_reference` gives."""

    options: Reference
    as_given: Surface  # before any mirroring
    is_marked: bool  # whether its file says if it is RAS or LPS
    file: InputFile | None
    voxel_mm: tuple[float, ...] | None = None  # of the label map that it outlines

    @property
    def mirroring(self) -> np.ndarray:
        """The 4x4 transform from `as_given` to `mesh`."""
        return MIRROR if self.options.mirror else np.eye(4)

    @cached_property
    def mesh(self) -> Surface:
        """The model as of the scanned limb."""
        return self.as_given.moved(self.mirroring)

    def check_space(self, other_is_marked: bool = True, other_name: str = "") -> None:
        """Refuse to compare two models where they lie if only one says which space it is in.

        Args:
            other_is_marked: Whether the ultrasound surface says so. A scan's own surface does.
            other_name: That surface's file name, for the message.
        """
        options = self.options
        if not options.register and options.space is None and self.is_marked != other_is_marked:
            name = other_name if self.is_marked or options.path is None else options.path.name
            raise InputError(
                f"{name} has no SPACE= mark, and without registration a wrong guess rotates it by "
                "180°. Add --reference-space ras if it holds the tracker's own numbers, or lps."
            )

    def side_for(self, tissue: Tissue) -> Side:
        """Which surface of a scan to match. It raises if that, or the model's space, is in doubt.

        Args:
            tissue: The scan's.
        """
        self.check_space()
        wanted = self.options.surface
        if tissue.inner is None and wanted not in (None, tissue.outer_side):
            raise InputError(
                f"A {tissue.name} scan has no {wanted} surface. Use --reference-surface {tissue.outer_side}."
            )
        if tissue.inner is not None and wanted is None and model_kind(self.mesh) == "solid":
            raise InputError(
                f"The reference is a solid, not a shell of {tissue.name}. Add --reference-surface bone "
                f"if it is bare bone, as from CT, or articular if it includes the {tissue.name}."
            )
        return wanted or tissue.outer_side

    def landmark_pose(self) -> np.ndarray | None:
        """The 4x4 transform from `mesh` to the scan that the landmarks give, if there are any."""
        if self.options.landmarks is None:
            return None
        on_scan, on_model = (np.reshape(points, (-1, 3)) for points in self.options.landmarks)
        return fit_landmarks(apply(self.mirroring, on_model), on_scan)

    def compare(
        self, surface: Surface, side: Side, breaks: np.ndarray | None = None, budget: Budget | None = None
    ) -> Comparison:
        """Register the model to a surface, unless its options say not to, and measure the distances.

        Args:
            surface: The ultrasound surface.
            side: The model's side to match.
            breaks: The points of any fracture lines, in RAS millimetres. Only the intact part is then fitted.
            budget: The scan's own account of its errors, if it has one.
        """
        start = self.landmark_pose()
        if breaks is None and self.options.intact_part:
            breaks = np.zeros((0, 3))
        options = self.options
        errors = reference_errors(self.mesh, self.voxel_mm, options.mirror, options.error_mm)
        return compare_surfaces(
            surface, self.mesh, side, options.register, start, breaks, options.all_parts, budget, errors
        )

    def describe(self, keep_names: bool) -> dict[str, Any]:
        """The reference's entry under `inputs` in results.json.

        Args:
            keep_names: Whether to give its file's name instead of its role and checksum.
        """
        options = self.options
        return {
            "file": self.file.label("reference", keep_names) if self.file else None,
            "sha256": self.file.sha256 if self.file else None,
            "space": "as marked" if self.is_marked else options.space or "lps",
            # Slicer names an imported segment after its file.
            "segment": "(name left out)" if options.segment and not keep_names else options.segment,
            "mirrored": options.mirror,
            "register": options.register,
            "all_parts": options.all_parts,
        }


def load_reference(reference: Reference) -> ReferenceModel:
    """Read a reference's model.

    Args:
        reference: The model with its options.
    """
    if reference.model is None:
        raise InputError("The reference model is no longer in the scene. Pick it, and compare again.")
    if reference.path and is_label_map(reference.path):
        from ..io.polydata import outline

        mask = read_segment(reference.path, reference.segment)
        return ReferenceModel(reference, outline(mask), True, identify(reference.path), mask.voxel_mm)
    mesh, is_marked = load_model(reference.model, reference.space)
    return ReferenceModel(reference, mesh, is_marked, identify(reference.path) if reference.path else None)


def load_reference_for(reference: Reference, tissue: Tissue) -> ReferenceModel:
    """Read a scan's reference, and warn before the scan of a doubt that will keep it from being compared.

    Args:
        reference: The model with its options.
        tissue: The scan's.
    """
    model = load_reference(reference)
    model.landmark_pose()
    try:
        model.side_for(tissue)
    except InputError as doubt:
        _logger.warning("The scan will not be compared with the model. %s", doubt)
    return model


def load_model(model: Model, space: Space | None = None) -> tuple[Surface, bool]:
    """A mesh in RAS, and whether its space was stated.

    Args:
        model: A mesh, which is taken as it is, or a file.
        space: That of a file with no SPACE= mark; LPS by default.
    """
    return (model, True) if isinstance(model, Surface) else read_mesh(model, space)
