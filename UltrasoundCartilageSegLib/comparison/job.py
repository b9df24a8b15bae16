"""Compare two models."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..io.cuts import Boxes, cut_files, cuts_of, left_by_cuts
from ..io.inputs import identify
from ..io.meshes import write_stl, write_vtp
from ..io.output import check_writable, reserved, staged, write_json
from ..io.results import RESULT_FILES, describe_surface, result_paths, results_document
from ..report.page import write_report
from .distances import Comparison
from .expected_error import Budget
from .reference import Model, Reference
from .reference_model import load_model, load_reference

_SCAN_MESHES = ("surface.stl", "surface.vtp", "articular.vtp", "bone-side.stl")  # of a result's folder
_logger = logging.getLogger(__name__)


def compare(
    mesh: Model,
    reference: "Model | Reference",
    *,
    out: Path | str | None = None,
    crop: Boxes = None,
    remove: Boxes = None,
    overwrite: bool = False,
    keep_names: bool = False,
    **options: Any,
) -> Comparison:
    """Move a reference onto a surface, and measure the distances both ways.

    Args:
        mesh: The ultrasound surface, or its file.
        reference: An MRI or CT model, its file, or a `Reference`.
        out: A folder for the files and the report, if they are wanted.
        crop: A box, or several, outside which the ultrasound surface is cut away. See `Cut.of`.
        remove: Likewise, boxes inside which it is cut away.
        overwrite: Whether an earlier result there may be replaced.
        keep_names: Whether the results name the input files, instead of giving their role and checksum.
        **options: Those of `Reference`, which take precedence over its own.
    """
    if not isinstance(reference, Reference):
        reference = Reference(reference)
    reference = replace(reference, **options)
    mesh_path = Path(mesh) if isinstance(mesh, str | Path) else None
    cuts = cuts_of(crop, remove)
    if out is not None:
        paths = [*filter(None, [mesh_path, reference.path]), *cut_files(cuts)]
        check_writable(result_paths(Path(out)), paths, overwrite)
    model = load_reference(reference)
    surface, is_marked = load_model(mesh, reference.space)
    model.check_space(is_marked, mesh_path.name if mesh_path else "")
    budget = _budget_beside(mesh_path) if mesh_path else None
    comparison = model.compare(left_by_cuts(surface, cuts), reference.surface or "articular", budget=budget)
    if out is not None:
        inputs = {
            "mesh": identify(mesh_path).label("mesh", keep_names) if mesh_path else None,
            "reference": model.describe(keep_names),
        }
        results = results_document(
            surface=describe_surface(comparison.surface),
            comparison=comparison.to_dict(),
            inputs=inputs,
            settings={"reference_surface": comparison.side, "boxes": [cut.to_dict() for cut in cuts]},
        )
        write_comparison(Path(out), comparison, results, overwrite)
    return comparison


def _budget_beside(mesh: Path) -> Budget | None:
    """The error budget of the scan whose folder a surface lies in, if it does."""
    if mesh.name not in _SCAN_MESHES:
        return None
    try:
        budget = json.loads(mesh.with_name("results.json").read_text(encoding="utf-8-sig"))["error_budget"]
        return {name: {"mm": float(entry["mm"])} for name, entry in budget.items() if entry["mm"] is not None}
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        _logger.info("No scan's results lie beside the surface, so its error is assumed: %s", error)
        return None


def write_comparison(out: Path, comparison: Comparison, results: dict[str, Any], overwrite: bool) -> None:
    """Write a comparison's files and its report.

    Args:
        out: The folder.
        comparison: Its meshes are written.
        results: What results.json is to hold.
        overwrite: Whether an earlier result may be replaced.
    """
    with reserved(out, RESULT_FILES, [], overwrite), staged(out, RESULT_FILES) as folder:
        write_stl(folder / "registered.stl", comparison.registered)
        write_vtp(folder / "surface.vtp", comparison.surface)
        write_report(folder / "report.html", results, comparison.surface)
        write_json(folder / "results.json", results)
