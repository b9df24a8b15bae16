"""A fracture before and after its reduction, and steps that the user picks."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from ..comparison.distances import Comparison, compare_surfaces
from ..comparison.job import write_comparison
from ..comparison.reference import Model
from ..comparison.reference_model import load_model
from ..core.errors import InputError
from ..core.surface import Surface
from ..core.transforms import apply
from ..io.inputs import identify
from ..io.meshes import read_map
from ..io.output import check_writable, reserved, staged, write_json
from ..io.results import FORMAT_VERSION, describe_surface, result_paths, results_document
from .fragments import find_fragments
from .limits import LIMITS
from .picked_step import PickedStep, step_between
from .rescanned import BreakPoints, rescanned_share
from .verdict import Continuity

PATCH_RADIUS_MM = 1.5  # wide enough to average the mesh's noise, and short of the next fragment
_LEAST_RESCANNED_SHARE = 0.5  # of the earlier break's line; with less, most of it could be as it was
_MAPPED_FILES = ("articular.vtp", "surface.vtp")  # the second holds the bone side if the first exists


def measure_step(
    surface: Model,
    points: Any,
    radius_mm: float = PATCH_RADIUS_MM,
    out: Path | str | None = None,
    overwrite: bool = False,
) -> PickedStep:
    """The step and gap between two places on a surface.

    Args:
        surface: A mesh, or its file.
        points: Two points in RAS millimetres, one on each side of the break.
        radius_mm: Of the patch that is averaged around each point.
        out: A folder for results.json, if it is wanted.
        overwrite: Whether an earlier result there may be replaced.
    """
    if out is not None:
        check_writable([Path(out) / "results.json"], [], overwrite)
    picked = step_between(load_model(surface)[0], np.asarray(points), radius_mm)
    if out is not None:
        with reserved(Path(out), ["results.json"], [], overwrite), staged(Path(out)) as folder:
            write_json(folder / "results.json", results_document(step=asdict(picked)))
    return picked


def compare_reduction(
    before: Path | str,
    after: Path | str,
    out: Path | str | None = None,
    overwrite: bool = False,
    keep_names: bool = False,
) -> dict[str, Any]:
    """Compare two scans of one joint. The map shows, on the earlier surface, how far each part has moved.

    Args:
        before: The result folder of the scan before reduction.
        after: That of the scan after it.
        out: A folder for the files and the report, if they are wanted.
        overwrite: Whether an earlier result there may be replaced.
        keep_names: Whether the results name the two folders, instead of giving their surfaces' checksums.

    Returns:
        What results.json holds.
    """
    folders = {"before": Path(before), "after": Path(after)}
    fractures = {when: _fracture_in(folder) for when, folder in folders.items()}
    meshes = {when: folder / "surface.stl" for when, folder in folders.items()}
    if out is not None:
        check_writable(result_paths(Path(out)), meshes.values(), overwrite)
    earlier = BreakPoints.of(fractures["before"])
    broken, reduced = (load_model(mesh)[0] for mesh in meshes.values())
    # The later scan may have missed the place that a fragment went to, so it cannot rule any part out.
    comparison = compare_surfaces(broken, reduced, breaks=earlier.points, all_parts=True)
    share = _rescanned(earlier, comparison, folders["after"], reduced, fractures["after"])
    is_missed = len(earlier.points) > 0 and (share or 0) < _LEAST_RESCANNED_SHARE
    moved = () if is_missed else find_fragments(comparison).fragments
    reduction: dict[str, Any] = {
        **fractures,
        "rescanned": share,
        "fragments": [each.as_motion() for each in moved],
    }
    reduction["message"] = _message(reduction, len(earlier.points) > 0)
    inputs = {
        when: folders[when].resolve().name if keep_names else identify(mesh).label(f"surface {when}")
        for when, mesh in meshes.items()
    }
    results = results_document(
        reduction=reduction,
        surface=describe_surface(broken),
        comparison=comparison.to_dict(),
        inputs=inputs,
        settings={},
    )
    if out is not None:
        write_comparison(Path(out), comparison, results, overwrite)
    return results


def describe_reduction(results: dict[str, Any]) -> str:
    """The findings before and after, in a few lines.

    Args:
        results: What `compare_reduction` returned.
    """
    return f"{results['reduction']['message']}\n{results['comparison']['registration']['message']}"


def _rescanned(
    earlier: BreakPoints, comparison: Comparison, folder: Path, later: Surface, fracture: dict[str, Any]
) -> float | None:
    """None if there was no break, or if the scans cannot be laid on each other."""
    if not len(earlier.points) or comparison.registration.poor_fit:
        return None
    to_earlier = comparison.registration.reference_to_us
    later_breaks = apply(to_earlier, BreakPoints.of(fracture).points)
    return rescanned_share(earlier, later.moved(to_earlier), _is_assessed(folder, later), later_breaks)


def _is_assessed(folder: Path, surface: Surface) -> np.ndarray:
    """For each vertex. A result without a map of that, as from release 0.1.0, assessed all of its surface."""
    for path in (folder / name for name in _MAPPED_FILES):
        if path.is_file() and (found := read_map(path, "continuity")):
            points, continuity = found
            return continuity[cKDTree(points).query(surface.vertices)[1]] != Continuity.NOT_ASSESSED
    return np.ones(len(surface.vertices), bool)


def _message(reduction: dict[str, Any], had_break: bool) -> str:
    """What the later scan missed comes first, since its own verdict would otherwise read as a success."""
    share, remedy = reduction["rescanned"], "Sweep over the whole break in two directions."
    warning, after = None, "After, only where it was scanned"
    if not had_break:
        after = "After"
    elif share is None:
        warning = (
            "The two scans do not match, so it is not known whether the earlier break was rescanned. "
            "Check that they are of the same joint, and sweep the same area."
        )
    elif share < _LEAST_RESCANNED_SHARE:
        warning = (
            f"The earlier break was not rescanned: the later scan assessed {share:.0%} of its line, so it "
            f"cannot show whether the reduction worked. {remedy}"
        )
    elif share < LIMITS.least_crossed_share:
        warning = (
            f"Only {int(100 * share)}% of the earlier break's line was rescanned, and the rest may still "
            f"be displaced. {remedy}"
        )
    else:
        after = f"After, with {share:.0%} of the earlier break's line rescanned"
    motions = [each["message"] for each in reduction["fragments"]]
    if had_break and not motions:
        motions = ["No fragment's motion between the scans could be measured."]
    findings = [f"Before: {reduction['before']['message']}", f"{after}: {reduction['after']['message']}"]
    return "\n".join(filter(None, [warning, *findings, *motions]))


def _fracture_in(folder: Path) -> dict[str, Any]:
    refusal = InputError(f"{folder} holds no result of a scan that this release reads. Give such a folder.")
    try:
        results = json.loads((folder / "results.json").read_text(encoding="utf-8-sig"))
        is_readable = results["format_version"] <= FORMAT_VERSION and results["fracture"]["assessed_area_mm2"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise refusal from error
    if not is_readable:
        raise refusal
    return results["fracture"]
