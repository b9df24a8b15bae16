"""A finished scan, as data. `building` makes one, and `export` writes it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..comparison.distances import Comparison
from ..comparison.reference_model import ReferenceModel
from ..core.options import options_of
from ..core.rejections import Rejection, describe_left_out
from ..core.surface import Surface
from ..core.volume import Volume
from ..findings.error_budget import budget_entry
from ..findings.verdict import Findings
from ..io.results import describe_surface, results_document
from ..poses.refinement import Refinement
from ..report.samples import Sample
from .left_out import LeftOut
from .origin import Origin
from .settings import Settings
from .solid import bone_shell, cartilage_solid
from .surfels import CELL_MM


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Surfaces are in RAS millimetres."""

    settings: Settings
    surface: Surface  # the articular surface, or the bone's
    bone_side: Surface | None  # the cartilage's underside
    other_bones: Surface | None
    fracture: Findings
    refinement: Refinement
    error_budget: Mapping[str, Any]
    frames_used: int
    frames_rejected: Mapping[Rejection, int]
    frame_gap_mm: float
    left_out: LeftOut  # of the tissue that the frames show
    origins: tuple[Origin, ...]
    inference: Mapping[str, Any]  # the model, device and precision, as results.json gives them
    samples: tuple[Sample, ...]  # the frames that the report shows
    kept_apart: Surface | None = None  # of sweeps that could not be placed, where the tracker put them
    comparison: Comparison | None = None
    reference: ReferenceModel | None = None
    comparison_problem: str | None = None  # why there is a reference but no comparison

    @cached_property
    def solid(self) -> Volume:
        """The tissue as a label map."""
        if self.bone_side is None:
            return bone_shell(self.surface)
        return cartilage_solid(self.surface, self.bone_side)

    @property
    def is_bone_side_compared(self) -> bool:
        """Whether the comparison's distances lie on `bone_side` and not on `surface`."""
        return bool(self.comparison and self.comparison.side == "bone" and self.bone_side)

    @property
    def input_paths(self) -> list[Path]:
        """Every file that went into the result."""
        return [*(path for origin in self.origins for path in origin.paths), *self.settings.input_paths]

    @property
    def notes(self) -> list[str]:
        """What the reader should know besides the figures."""
        notes = [
            f"{origin.title(number, self.settings.keep_names)}: {note}"
            for number, origin in enumerate(self.origins, 1)
            for note in origin.notes
        ]
        if self.other_bones:
            notes.append(
                f"{self.other_bones.area_mm2:.0f} mm² of the surface seems to belong to other bones, "
                "and is kept apart."
            )
        return [*filter(None, [self.comparison_problem]), *notes, *self.refinement.notes]

    @property
    def thickness(self) -> dict[str, float | None]:
        """The median and the 5th and 95th percentiles in millimetres, and the area where it is known."""
        values = self.surface.maps.get("thickness_mm", np.zeros(0))
        is_known = np.isfinite(values)
        if not is_known.any():
            return dict.fromkeys(("median_mm", "p5_mm", "p95_mm", "area_mm2"))
        median, p5, p95 = np.percentile(values[is_known], (50, 5, 95)).tolist()
        area = float(self.surface.vertex_areas @ is_known)
        return {"median_mm": median, "p5_mm": p5, "p95_mm": p95, "area_mm2": area}

    @property
    def summary(self) -> str:
        """The verdict, the notes and the main figures, without the comparison."""
        lines = [
            self.fracture.message,
            *self.notes,
            f"Frames: {self.frames_used} used{describe_left_out(self.frames_rejected)}",
            f"Surface: {self.surface.area_mm2:.0f} mm², {self.surface.length_mm:.0f} mm long",
            *self.left_out.messages,
            self.refinement.message,
        ]
        if (median_mm := self.thickness["median_mm"]) is not None:
            lines.append(f"Thickness: median {median_mm:.2f} mm")
        return "\n".join(lines)

    def __str__(self) -> str:
        """The verdict leads, and a model that does not fit comes next."""
        if not self.comparison:
            return self.summary
        lead = [self.fracture.message]
        if self.comparison.exceeds_scan_error:
            lead.append(self.comparison.misfit.message)
        lines = f"{self.summary}\n{self.comparison}".splitlines()
        return "\n".join([*lead, *(line for line in lines if line not in lead)])

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds, as a copy of its own."""
        keep_names = self.settings.keep_names
        document = results_document(
            frames={
                "total": self.frames_used + sum(self.frames_rejected.values()),
                "used": self.frames_used,
                "rejected": {str(why): count for why, count in self.frames_rejected.items()},
            },
            surface=describe_surface(self.surface),
            left_out=self.left_out.to_dict(),
            comparison=self.comparison.to_dict() if self.comparison else None,
            comparison_problem=self.comparison_problem,
            thickness=self.thickness,
            fracture=self.fracture.to_dict(),
            refinement=self.refinement.to_dict(),
            error_budget={**self.error_budget, "registration": self._registration_error()},
            notes=self.notes,
            inputs={
                "sweep": [each.describe(number, keep_names) for number, each in enumerate(self.origins, 1)],
                "reference": self.reference.describe(keep_names) if self.reference else None,
            },
            settings=self._described_settings(),
        )
        return copy.deepcopy(document)

    def save(self, out: Path | str, overwrite: bool = False) -> Path:
        """Write every file, and return the report's path.

        Args:
            out: The folder.
            overwrite: Whether an earlier result there may be replaced.
        """
        from .export import export

        return export(self, Path(out), overwrite)

    def _described_settings(self) -> dict[str, Any]:
        """A setting that is a file's path is never copied, since a path can hold a name."""
        chosen = {
            name: getattr(self.settings, name)
            for name, _, option in options_of(Settings)
            if not option.file_patterns
        }
        derived = {"cuts": len(self.settings.cuts), "cell_mm": CELL_MM, "frame_gap_mm": self.frame_gap_mm}
        boxes = {"boxes": [cut.to_dict() for cut in self.settings.cuts]}
        return chosen | derived | boxes | dict(self.inference)

    def _registration_error(self) -> dict[str, Any]:
        if not self.comparison or self.comparison.registration.method == "none":
            return budget_entry(None, "Nothing was registered.")
        basis = "The fit's median residual. Step and gap do not depend on it."
        return budget_entry(self.comparison.registration.median_residual_mm, basis)
