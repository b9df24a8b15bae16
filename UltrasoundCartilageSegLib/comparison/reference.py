"""A reference model's file or mesh, with the options for comparing with it. Nothing is read here."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..core.errors import InputError
from ..core.options import Option, check_options, offered
from ..core.tissues import Side

if TYPE_CHECKING:
    from ..core.surface import Surface
    from ..io.meshes import Space

Model: TypeAlias = "Surface | Path | str"


@dataclass(frozen=True)
class Reference:
    """An MRI or CT model, and how to compare with it.

    `model` is a mesh, a mesh file or a .seg.nrrd. It is None only in a saved scene, which keeps the mesh
    in a node. `landmarks` are matching points in RAS millimetres: those on the scan, then those on the model.
    """

    model: "Model | None"
    register: bool = offered(
        True, Option("--no-register", "Register the model to the scan", "Compare the models where they lie.")
    )
    space: "Space | None" = offered(
        None,
        Option(
            "--reference-space",
            "Space",
            "The space of a mesh with no SPACE= mark.",
            choices={"ras": "RAS", "lps": "LPS"},
            panel="none",
        ),
    )
    surface: Side | None = offered(
        None,
        Option(
            "--reference-surface",
            "Model's surface",
            "Which surface of the reference to match.",
            choices={"articular": "Articular (MRI)", "bone": "Bone (CT)"},
        ),
    )
    segment: str | None = offered(
        None,
        Option("--reference-segment", "Segment", "The segment of a .seg.nrrd reference.", panel="none"),
    )
    mirror: bool = offered(
        False,
        Option("--mirror-reference", "The model is of the other limb", "The reference is of the other limb."),
    )
    landmarks: Any = None
    intact_part: bool = offered(
        False,
        Option(
            "--intact-part",
            "Register on the largest piece",
            "Register on the largest piece of a broken surface.",
            panel="none",
        ),
    )
    all_parts: bool = offered(
        False,
        Option(
            "--all-parts",
            "Compare every part, other bones too",
            "Count every separate part of the scan, even those that seem to be other bones.",
        ),
    )
    error_mm: float | None = offered(
        None,
        Option(
            "--reference-error",
            "Model's error",
            "How far the model may lie from this limb's true surface, as an RMS. By default its voxels "
            "decide, or 0.1 mm for a mesh, with 0.4 mm for the other limb.",
            limits=(0, 5),
            unit="mm",
            panel="none",
        ),
    )

    def __post_init__(self) -> None:
        check_options(self)
        if isinstance(self.model, str):
            object.__setattr__(self, "model", Path(self.model))
        if self.landmarks is not None:
            object.__setattr__(self, "landmarks", _as_tuples(self.landmarks))

    @property
    def path(self) -> Path | None:
        """The model's file, if it has one."""
        return self.model if isinstance(self.model, Path) else None


def _as_tuples(landmarks: Any) -> tuple[tuple[tuple[float, ...], ...], ...]:
    """A copy that cannot change, and that compares by value."""
    import numpy as np

    try:
        on_scan, on_model = (np.asarray(points, float).reshape(-1, 3) for points in landmarks)
    except (TypeError, ValueError) as error:
        raise InputError(
            "Give the landmarks as two lists of 3D points: those on the scan, then those on the model."
        ) from error
    return tuple(tuple(map(tuple, points.tolist())) for points in (on_scan, on_model))
