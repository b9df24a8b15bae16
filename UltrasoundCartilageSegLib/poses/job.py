"""From the tracker's poses to the best estimate of where each frame lay."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any

import numpy as np

from ..core.contours import Placed
from ..core.rejections import Reason, Rejection
from ..core.robust import robust_rms
from ..core.tissues import Interface, Tissue, tissue_with
from .alignment import LEAST_MATCHES, REACH_MM, align
from .conflicts import differ_in_scale, find_conflict
from .explanation import Explanation
from .frames import Frames
from .jitter import without_jitter
from .jolts import Jolts, find_jolts
from .leaps import find_leaps
from .motions import Motions
from .refinement import Refinement
from .sheets import Matches, Nodes, Sheet, find_nodes, match
from .track import LAG, Track
from .twists import to_matrices
from .windows import ReferenceFit, Window, place_windows

_LEAST_FRAMES = 12  # with tissue; fewer show neither the hand's path nor the surface's slope
_LEAST_JITTER_MM = 0.08  # frames that scatter less are averaged well enough by the fusion
_WORSE_RATIO = 1.2  # corrections that raise the passes' disagreement by more are wrong, and are not used
_MOVED_LIMIT_SHARE = 0.55  # of the limit for a conflict, once passes have been moved onto each other
_LEAST_DRIFT_MM = 0.06  # two views of one place differ by about this much with no drift at all

# Fits the reference model to the surface of some frames. It gives None if the model does not fit.
FitToFrames = Callable[[Sequence[Placed]], ReferenceFit | None]


class _Scope(Enum):
    """What may be corrected."""

    NOTHING = auto()
    WHOLE_SWEEPS = auto()  # where the joint estimate cannot be trusted
    ALL = auto()


def refine(
    sweeps: Sequence[Sequence[Placed]],
    interface: Interface,
    adjust: bool = True,
    fit_reference: FitToFrames | None = None,
) -> Refinement:
    """Correct the poses by what the scan itself shows. Passes that still conflict are left out.

    Args:
        sweeps: Each sweep's frames, in order.
        interface: The one that the passes are matched on.
        adjust: If False, the passes are only checked.
        fit_reference: For sweeps that no overlap places, if there is a reference.
    """
    return _refined(sweeps, interface, fit_reference, _Scope.ALL if adjust else _Scope.NOTHING)


def _refined(
    sweeps: Sequence[Sequence[Placed]], interface: Interface, fit_reference: FitToFrames | None, scope: _Scope
) -> Refinement:
    tracked, tissue = Frames.of(sweeps, interface), tissue_with(interface)
    if scope is _Scope.NOTHING or len(np.unique(tracked.points.frames)) < _LEAST_FRAMES:
        nodes = find_nodes(tracked.points, tracked.pass_of)
        return _checked(Refinement(tracked.recorded), tracked, tracked, tracked.poses, nodes, tissue)[0]
    again = partial(_refined, interface=interface, fit_reference=fit_reference, scope=scope)

    frames, jolts = _steadied(tracked, tissue) if scope is _Scope.ALL else (tracked, None)
    windows = _placed_windows(frames, tissue, fit_reference)
    if apart := [each.sweep for each in windows if each.placed_by == "apart"]:
        merged = again(tracked.by_sweep(~np.isin(tracked.sweep_of, apart)))
        kept_apart = {number: refine([sweeps[number]], interface).placed for number in apart}
        left_out = {Rejection(Reason.KEPT_APART): sum(len(sweeps[number]) for number in apart)}
        return replace(
            merged.without(left_out),
            windows=[windows[each.sweep] if each.sweep in apart else each for each in merged.windows],
            kept_apart={**merged.kept_apart, **kept_apart},
        )
    if jolts is None:
        return _with_whole_sweeps_moved(tracked, windows, tissue)
    if (aligned := _aligned(tracked, frames, jolts, windows, tissue)) is None:
        return again(sweeps, scope=_Scope.WHOLE_SWEEPS)
    result, is_kept = aligned
    if result.doubtful_step:
        return replace(again(sweeps, scope=_Scope.WHOLE_SWEEPS), doubtful_step=result.doubtful_step)
    if result.conflict:  # the passes that are left out have had their pull on the estimate
        rest = again(tracked.by_sweep(is_kept))
        left_out = {why: count for why, count in result.rejected.items() if why.reason is Reason.CONFLICT}
        return replace(rest.without(left_out), passes=result.passes, conflict=result.conflict)
    if result.before_mm and result.after_mm and result.after_mm > _WORSE_RATIO * result.before_mm:
        return again(sweeps, scope=_Scope.WHOLE_SWEEPS)
    return result


def _steadied(tracked: Frames, tissue: Tissue) -> tuple[Frames, Jolts]:
    """Undo the motions that the joint estimate could not find, or not reach."""
    jolts = find_jolts(tracked)
    frames = tracked.with_poses(jolts.corrections @ tracked.poses) if jolts.frames else tracked
    if leaps := find_leaps(frames, tissue):
        jolts = jolts.with_leaps(leaps)
        frames = tracked.with_poses(jolts.corrections @ tracked.poses)
    return frames, jolts


def _placed_windows(frames: Frames, tissue: Tissue, fit_reference: FitToFrames | None) -> list[Window]:
    if (count := frames.sweep_count) == 1:
        return [Window(0)]
    nodes = find_nodes(frames.points, frames.pass_of)
    whole = Sheet.of(nodes, frames.poses)
    sheets = [whole.only(frames.sweep_of[nodes.frames] == sweep) for sweep in range(count)]

    def fit_sweeps(corrections: dict[int, np.ndarray]) -> ReferenceFit | None:
        if fit_reference is None:
            return None
        matrices = np.array([corrections.get(sweep, np.eye(4)) for sweep in range(count)])
        moved = frames.with_poses(matrices[frames.sweep_of] @ frames.poses)
        return fit_reference(moved.placed(np.isin(frames.sweep_of, list(corrections))))

    return place_windows(sheets, tissue, frames.seams.sd_mm, fit_sweeps)


def _window_changes(tracked: Frames, windows: list[Window]) -> tuple[np.ndarray, list[tuple[int, int]]]:
    """Each frame's window's correction, and the spans at which that may change: none, if no window moved."""
    has_moved = any(each.placed_by != "tracker" for each in windows)
    starts = (np.flatnonzero(np.diff(tracked.sweep_of)) + 1).tolist() if has_moved else []
    return np.array([each.correction for each in windows])[tracked.sweep_of], [
        (each, each) for each in starts
    ]


def _with_whole_sweeps_moved(tracked: Frames, windows: list[Window], tissue: Tissue) -> Refinement:
    """Apply the windows' corrections, and no others."""
    undoing, spans = _window_changes(tracked, windows)
    frames = tracked.with_poses(undoing @ tracked.poses) if spans else tracked
    nodes = find_nodes(frames.points, frames.pass_of)
    # A sweep that was left to the joint estimate has not been aligned at all.
    windows = [replace(each, undetermined=None) if each.placed_by == "tracker" else each for each in windows]
    result = Refinement(tracked.recorded, windows=windows[1:])
    result = _checked(result, tracked, frames, frames.poses, nodes, tissue)[0]
    return replace(result, motions=Motions(tracked, frames, nodes, undoing, spans).named((), ()))


def _aligned(
    tracked: Frames, frames: Frames, jolts: Jolts, windows: list[Window], tissue: Tissue
) -> tuple[Refinement, np.ndarray] | None:
    """Apply the windows' corrections to `frames`, whose jolts are undone, and then all the others.

    It gives None if the passes that were moved onto each other turn out to differ in scale.
    """
    placing, spans = _window_changes(tracked, windows)
    undoing = placing @ jolts.corrections
    if spans:
        frames = tracked.with_poses(undoing @ tracked.poses)
    spans += [(frame, frame) for frame in jolts.frames]
    track, nodes, choice = align(frames, jolts)
    result, corrected = Refinement(tracked.recorded, windows=windows[1:]), frames
    if choice:
        found = choice.explanation
        corrected = frames.with_poses(track.poses(found.estimate))
        undoing = to_matrices(found.estimate.twists - found.drift_twists, track.centre) @ undoing
        spans += [
            (each.frame, min(each.frame + each.duration, len(frames)) - 1) for each in found.causes.motions
        ]
        result = replace(result, **_shared_corrections(found, track, nodes))
    motions = Motions(tracked, corrected, nodes, undoing, spans)
    named = motions.named(choice.confusable if choice else (), {*jolts.frames, *jolts.other_jumps})
    result = replace(result, motions=named, doubtful_step=motions.doubtful_step(frames.pass_of))
    if named and differ_in_scale(
        nodes, match(nodes, corrected.poses, frames.pass_of, REACH_MM), frames.pass_of
    ):
        return None
    if choice and not (named or result.drift_mm):
        # Motions too slight to name can add up to as much as a drift.
        total_mm = track.lift_mm(choice.explanation.estimate.twists, nodes)
        result = replace(result, drift_mm=total_mm if total_mm > 2 * _LEAST_DRIFT_MM else None)
    if not (result.motions or result.correction or result.drift_mm or frames is not tracked):
        corrected = frames  # what was found is within the contours' own error

    poses = corrected.poses
    if (jitter_mm := frames.jitter_mm) > _LEAST_JITTER_MM:
        poses = without_jitter(poses, corrected.seams, jitter_mm)
        result = replace(result, jitter_mm=jitter_mm)
    return _checked(result, tracked, frames, poses, nodes, tissue)


def _shared_corrections(found: Explanation, track: Track, nodes: Nodes) -> dict[str, Any]:
    """The fields of a `Refinement` that describe the calibration, the lag and the drift."""
    causes, shared = found.causes, found.estimate.shared
    fields: dict[str, Any] = {"lag_s": float(shared[LAG]) if causes.has_lag else None}
    if causes.has_calibration or causes.has_lag:
        lag_sd_s = found.lag_sd_s if causes.has_lag else None
        fields["correction"] = track.describe_calibration(shared) | {"lag_sd_s": lag_sd_s}
    drift_mm = track.lift_mm(found.drift_twists, nodes)
    return fields | {"drift_mm": drift_mm if drift_mm > _LEAST_DRIFT_MM else None}


def _checked(
    result: Refinement, tracked: Frames, frames: Frames, poses: np.ndarray, nodes: Nodes, tissue: Tissue
) -> tuple[Refinement, np.ndarray]:
    """Measure the passes of `frames` under their final poses, and say which frames do not conflict."""
    pass_of, names = frames.pass_of, frames.pass_names
    is_kept, rejected = np.ones(len(frames), bool), {}
    after = match(nodes, poses, pass_of, REACH_MM)
    before = after if poses is tracked.poses else match(nodes, tracked.poses, pass_of, REACH_MM)
    # Any two passes can be fitted together roughly, so a motion that was found has to bring them closer.
    limit_mm = tissue.passes_conflict_mm * (_MOVED_LIMIT_SHARE if result.motions else 1)
    if conflict := find_conflict(nodes, poses, after, pass_of, limit_mm):
        is_kept = np.isin(pass_of, conflict.kept)
        after = after.only(is_kept[nodes.frames[after.nodes]].all(1))
        for number, count in zip(*np.unique(pass_of[~is_kept], return_counts=True), strict=True):
            wording = f"pass {number + 1} ({names[number]}) conflicts with others"
            rejected[Rejection(Reason.CONFLICT, wording)] = int(count)
    is_placed = np.isfinite(poses[:, 0, 0])
    if lost := int(np.count_nonzero(is_kept & ~is_placed)):
        rejected[Rejection(Reason.BEYOND_TRACKING)] = lost
    is_changed, after_mm = bool(rejected) or poses is not tracked.poses, _disagreement_mm(after)
    result = replace(
        result,
        placed=frames.with_poses(poses).placed(is_kept & is_placed) if is_changed else result.placed,
        passes=names,
        before_mm=None if after_mm is None else _disagreement_mm(before),
        after_mm=after_mm,
        is_changed=is_changed,
        rejected=rejected,
        conflict=conflict.message(names) if conflict else None,
    )
    return result, is_kept


def _disagreement_mm(matches: Matches) -> float | None:
    return robust_rms(matches.heights_mm) if len(matches) >= LEAST_MATCHES else None
