"""From a scan's contours to its result, and from a result to one that is compared with a reference."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..comparison.distances import Comparison
from ..comparison.reference_model import ReferenceModel
from ..core.acoustics import SCANNER_SPEED_M_S, Speeds
from ..core.contour_points import ContourPoints
from ..core.contours import Placed
from ..core.errors import InputError
from ..core.rejections import Reason, Rejection, count_of, explain_rejections, no_pose_error
from ..core.surface import Surface, joined
from ..core.tissues import TISSUES
from ..findings.against_reference import assess_against
from ..findings.error_budget import error_budget
from ..findings.fracture import assess, with_marks
from ..findings.other_bones import other_bones
from ..findings.thickness import thickness_map
from ..findings.verdict import Doubt, Findings, Suspect
from ..io.cuts import after_cuts, left_by_cuts
from ..poses.job import refine
from ..poses.refinement import Refinement
from ..report.samples import spread
from .fusion import MAX_FRAME_GAP_MM, Fusion, fuse
from .pipeline import Scan
from .reference_fit import fit_reference
from .result import Reconstruction

if TYPE_CHECKING:
    from ..segmentation.segmenter import Segmenter

_LEAST_AREA_MM2 = 30.0  # a smaller patch could be a few frames' shared mistake
_LEAST_TRAVEL_MM = 3.0  # across the image's plane; with less, the contours lie along one line
_FRAMES_AT_FULL_DENSITY = 1500  # longer scans are measured on a share of their scan lines, to bound the time
_NAMING_KEYS = ("fine_tuned_from", "mask_values")  # of a model's card; they hold file and segment names
_logger = logging.getLogger(__name__)


class _Surfaces(NamedTuple):
    outer: Surface
    bone_side: Surface | None
    other_bones: Surface | None


def build_result(scan: Scan, reference: ReferenceModel | None = None) -> Reconstruction:
    """Refine the poses, mesh the tissue and measure it. The scan can go on afterwards.

    Args:
        scan: Its settings apply, except the reference, which is for `with_comparison`.
        reference: Places any sweep that no overlap places, unless it is not to be registered.
    """
    settings = scan.settings
    _refuse_mixed_coordinates(scan)
    sweeps = [_at_speed(sweep, settings.tissue_speed_m_s) for sweep in scan.placed()]
    fit = partial(fit_reference, reference, settings) if reference and reference.options.register else None
    refinement = refine(sweeps, scan.tissue.outer, settings.refine, fit)
    result = _result_of(scan, refinement)
    for frames in refinement.kept_apart.values():
        try:
            result = _with_kept_apart(result, _result_of(scan, Refinement(frames, is_changed=True)))
        except InputError as error:
            _logger.info("A sweep that is kept apart gives no surface of its own: %s", error)
    return result


def _with_kept_apart(result: Reconstruction, other: Reconstruction) -> Reconstruction:
    """A break in a sweep that is kept apart is still a break, so its findings count with the rest."""
    surfaces = [each for each in (result.kept_apart, other.surface) if each]
    return replace(result, kept_apart=joined(surfaces), fracture=result.fracture.joined(other.fracture))


def _result_of(scan: Scan, refinement: Refinement) -> Reconstruction:
    settings, tissue, fusion = scan.settings, scan.tissue, scan.fusion
    if refinement.is_changed or settings.speeds != Speeds():
        fusion = fuse(tissue.name, refinement.placed, settings.speeds)
    placed = refinement.placed
    rejected = sum((sweep.rejected(settings) for sweep in scan.sweeps), Counter(refinement.rejected))
    whole = fusion.surface()
    _refuse_if_unsupported(whole, fusion, len(placed), rejected)
    surface, bone_side, others = _final_surfaces(whole, fusion, scan)

    points = ContourPoints.of(placed, tissue.outer, 1 + len(placed) // _FRAMES_AT_FULL_DENSITY)
    if tissue.inner is not None:
        surface = surface.with_maps(thickness_mm=thickness_map(surface, points, settings.speeds))
    fracture, surface = assess(surface, placed, tissue, fusion.frame_gap_mm, _beside(whole, surface))
    fracture = _with_doubts_of(refinement, fracture)
    surface = with_marks(surface, fracture)
    lag_sd_s = (refinement.correction or {}).get("lag_sd_s")
    budget = error_budget(surface, placed, points, settings.speeds, refinement.after_mm, lag_sd_s)
    return Reconstruction(
        settings=settings.updated(reference=None),
        surface=surface,
        bone_side=bone_side,
        other_bones=others,
        fracture=fracture,
        refinement=refinement,
        error_budget=budget,
        frames_used=len(placed),
        frames_rejected=dict(rejected),
        frame_gap_mm=fusion.frame_gap_mm,
        left_out=fusion.left_out(),
        origins=tuple(sweep.origin for sweep in scan.sweeps),
        inference=_describe_inference(scan.segmenter, settings.keep_names),
        samples=tuple(spread([sweep.samples[tissue.name] for sweep in scan.sweeps])),
    )


def _with_doubts_of(refinement: Refinement, findings: Findings) -> Findings:
    """What the poses' estimate undid or left out may have been a fragment that moved."""
    moved = [
        Suspect(each.points, Doubt.MOVED)
        for each in refinement.unexplained_steps
        if each is refinement.doubtful_step or each.size_mm >= findings.limits.least_lesion_mm
    ]
    return replace(findings, suspects=(*findings.suspects, *moved), has_conflict=bool(refinement.conflict))


def with_comparison(result: Reconstruction, reference: ReferenceModel) -> Reconstruction:
    """A copy of a result that is compared with a reference. With a fracture, the intact part is fitted.

    If they cannot be compared, the copy says why in `comparison_problem`.

    Args:
        result: It stays as it is.
        reference: From `load_reference_for`.
    """
    lines = [line.points for line in result.fracture.lines]
    compared = replace(
        result, settings=result.settings.updated(reference=reference.options), reference=reference
    )
    try:
        side = reference.side_for(TISSUES[result.settings.tissue])
        ours = result.bone_side if side == "bone" and result.bone_side else result.surface
        comparison = reference.compare(ours, side, np.vstack(lines) if lines else None, result.error_budget)
        if result.other_bones:
            comparison = comparison.with_apart(result.other_bones)
        return _assessed_against(replace(compared, comparison_problem=None), comparison)
    except Exception as error:
        _logger.info("The comparison failed, which must not cost the scan's results.", exc_info=True)
        why = str(error) if isinstance(error, InputError) else f"The comparison failed ({error!r})."
        problem = f"The scan was not compared with the model, but its own results are complete. {why}"
        return replace(compared, comparison=None, comparison_problem=problem)


def _assessed_against(result: Reconstruction, comparison: Comparison) -> Reconstruction:
    """With the comparison, and with what it shows in the verdict and on every copy of the surface."""
    fracture, surface = assess_against(comparison, result.fracture, result.surface)
    if "continuity" in comparison.surface.maps:
        nearest = cKDTree(surface.vertices).query(comparison.surface.vertices)[1]
        marks = {name: values[nearest] for name, values in surface.maps.items()}
        comparison = replace(comparison, surface=comparison.surface.with_maps(**marks))
    return replace(result, fracture=fracture, surface=surface, comparison=comparison)


def _at_speed(sweep: Sequence[Placed], tissue_m_s: float) -> Sequence[Placed]:
    """The frames with their depths corrected for the overlying tissue's speed of sound."""
    if tissue_m_s == SCANNER_SPEED_M_S or not sweep:
        return sweep
    face_row = float(np.median([each.contour.row_range[0] for each in sweep]))
    ratio = tissue_m_s / SCANNER_SPEED_M_S
    return [each._replace(contour=each.contour.with_depths_scaled(ratio, face_row)) for each in sweep]


def _final_surfaces(whole: Surface, fusion: Fusion, scan: Scan) -> _Surfaces:
    """After the user's cuts, and with the forearm's bones set apart."""
    tissue, cuts = scan.tissue, scan.settings.cuts
    surface = left_by_cuts(whole, cuts)
    bone_side = None if tissue.inner is None else after_cuts(fusion.surface(tissue.inner), cuts)
    if not tissue.is_joint_surface:
        return _Surfaces(surface, bone_side, None)
    is_other = other_bones(surface)
    if not is_other.any() or surface.vertex_areas[~is_other].sum() < _LEAST_AREA_MM2:
        return _Surfaces(surface, bone_side, None)
    own, others = surface.with_vertices(~is_other), surface.with_vertices(is_other)
    if bone_side and len(beneath := bone_side.vertices):
        bone_side = bone_side.with_vertices(own.closest(beneath)[0] < others.closest(beneath)[0])
    return _Surfaces(own, bone_side, others)


def _beside(whole: Surface, part: Surface) -> np.ndarray:
    """The vertices that were cut away or set apart."""
    return whole.vertices[cKDTree(part.vertices).query(whole.vertices)[0] > 0]


def _describe_inference(segmenter: "Segmenter | None", keep_names: bool) -> dict[str, Any]:
    """A model that was fine-tuned for one patient may be named after them, and so may the one before it."""
    if segmenter is None:
        return dict.fromkeys(("model", "device", "precision"))
    description = segmenter.describe()
    model, file = description["model"], segmenter.file
    model["sha256"] = file.sha256 if file else None
    if file and not (keep_names or segmenter.is_bundled):
        model["file"] = file.label("model")
        model["training"] = {
            key: value for key, value in model["training"].items() if key not in _NAMING_KEYS
        }
    return description


def _refuse_mixed_coordinates(scan: Scan) -> None:
    frames = {sweep.reference_frame for sweep in scan.sweeps} - {None}
    if len(frames) > 1:
        raise InputError(
            f"The sweeps are in different coordinates ({', '.join(sorted(map(str, frames)))}) and cannot "
            "be merged. Reconstruct them apart, or name a common frame with --reference-frame."
        )


def _refuse_if_unsupported(
    surface: Surface, fusion: Fusion, frames_used: int, rejected: Mapping[Rejection, int]
) -> None:
    if fusion.frame_gap_mm > MAX_FRAME_GAP_MM:
        is_sparse = count_of(Reason.NO_MASK, rejected) > frames_used / 2
        remedy = "Draw masks on more frames." if is_sparse else "Sweep more slowly, or raise the frame rate."
        raise InputError(
            f"Frames lie {fusion.frame_gap_mm:.1f} mm apart, and a surface needs them within "
            f"{MAX_FRAME_GAP_MM} mm. {remedy}"
        )
    if surface.area_mm2 >= _LEAST_AREA_MM2:
        return
    if (frozen := count_of(Reason.FROZEN, rejected)) > frames_used:
        raise InputError(
            f"The image is frozen: {frozen} frames repeat the one before while the pose "
            "changes. Unfreeze the scanner, check the video source, and scan again."
        )
    if not frames_used:
        raise no_pose_error(rejected)
    if sum(rejected.values()) > frames_used:
        raise InputError(f"Too few frames could be used. {explain_rejections(rejected)}")
    if fusion.frames_with_tissue > frames_used / 2 and fusion.travel_mm < _LEAST_TRAVEL_MM:
        raise InputError(
            f"The probe moved only {fusion.travel_mm:.1f} mm across its own plane, which "
            "gives a line and not a surface. Sweep it over the joint."
        )
    raise InputError(
        f"No {fusion.tissue.name} was found in the same place by neighbouring frames, in {frames_used} "
        f"frames. Scan with the beam square to the surface, or {fusion.tissue.if_not_found}."
    )
