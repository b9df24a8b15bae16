"""The joint estimate, on surfaces whose shape and poses are known in closed form."""

import itertools

import numpy as np
import pytest

from Testing.poses.shapes import (
    BACK,
    CROSSING,
    DOWN,
    error_mm,
    hills,
    motion,
    moved_from,
    ridges,
    stroke,
    sweep,
)
from UltrasoundCartilageSegLib.core.tissues import Interface
from UltrasoundCartilageSegLib.core.transforms import rigid
from UltrasoundCartilageSegLib.poses.job import refine
from UltrasoundCartilageSegLib.poses.twists import from_matrices, to_matrices


def refined(*sweeps, **options):
    return refine(sweeps, Interface.ARTICULAR, **options)


def shifted(*shift_mm):
    return rigid(np.zeros(3), np.array(shift_mm, float))


def test_twists_and_matrices_are_inverses():
    rng = np.random.default_rng(0)
    twists, centre = rng.normal(0, 0.5, (50, 6)), rng.normal(0, 100, 3)
    matrices = to_matrices(twists, centre)
    np.testing.assert_allclose(from_matrices(matrices, centre), twists, atol=1e-9)
    np.testing.assert_allclose(matrices[:, :3] @ [*centre, 1], centre + twists[:, 3:], atol=1e-9)


@pytest.mark.parametrize("second", [BACK, CROSSING])
def test_a_still_limb_is_left_alone(second):
    frames = sweep(hills, DOWN + second)
    result = refined(frames)
    assert not result.is_changed and not result.motions and "nothing was changed" in result.message


@pytest.mark.parametrize("shift_mm", [(0, 0.5, 0), (1.5, 0, 0), (0, 0, 1.5)])
@pytest.mark.parametrize("second", [BACK, CROSSING])
def test_a_shift_between_passes_is_a_motion_and_no_calibration_or_lag(second, shift_mm):
    path = DOWN + second
    result = refined(sweep(hills, path, moved_from(path, 70, shifted(*shift_mm))))
    (found,) = result.motions
    assert abs(found.frame - 70) <= 5 and found.shift_mm == pytest.approx(np.linalg.norm(shift_mm), abs=0.15)
    assert result.correction is None and error_mm(result.placed, hills) < 0.07 and len(result.placed) == 140


@pytest.mark.parametrize("seed", range(6))
def test_motions_within_passes_are_undone_whether_or_not_the_probe_follows(seed):
    rng, path = np.random.default_rng(seed), DOWN + CROSSING
    frames = [int(rng.integers(20, 50)), int(rng.integers(90, 120))]
    true, tracked = path, path
    for frame in frames:
        matrix = motion(rng, rng.uniform(0.8, 4), rng.uniform(0, 5))
        if seed % 2:
            true = moved_from(true, frame, matrix)
        else:
            tracked = moved_from(tracked, frame, matrix)
    result = refined(sweep(hills, true, tracked))
    assert [each.frame for each in result.motions] == frames
    assert result.correction is None and error_mm(result.placed, hills) < 0.08


def test_a_gradual_motion_is_put_in_the_pass_that_it_bends():
    path = DOWN + BACK
    tracked = [shifted(0, 2 * np.clip((n - 30) / 8, 0, 1), 0) @ pose for n, pose in enumerate(path)]
    result = refined(sweep(hills, path, tracked))
    assert [abs(each.frame - 31) <= 4 for each in result.motions] == [True]
    assert error_mm(result.placed, hills) < 0.12


def test_a_knocked_marker_is_undone_in_a_single_pass():
    result = refined(sweep(hills, DOWN, moved_from(DOWN, 30, motion(np.random.default_rng(1), 3, 2))))
    assert [(each.frame, round(each.shift_mm)) for each in result.motions] == [(30, 3)]
    assert error_mm(result.placed, hills) < 0.15


def test_a_probe_that_skips_ahead_is_no_motion():
    result = refined(sweep(hills, DOWN[:30] + DOWN[38:]))
    assert not result.motions and error_mm(result.placed, hills) < 0.07


def stepped(step_mm):
    return lambda x, z: hills(x, z) + step_mm * (z > 1)


@pytest.mark.parametrize("step_mm", [0.5, 2, -4])
@pytest.mark.parametrize("second", [[], BACK, CROSSING, stroke((0, -12), (0, -2))])
def test_a_step_along_the_frames_is_never_taken_for_a_motion(second, step_mm):
    result = refined(sweep(stepped(step_mm), DOWN + second, jitter_mm=0.06))
    assert not result.motions and error_mm(result.placed, stepped(step_mm)) < 0.1


@pytest.mark.parametrize("second", [BACK, CROSSING, stroke((0, -12), (0, -2))])
def test_a_step_stays_when_the_limb_also_moves_by_as_much(second):
    path = DOWN + second
    result = refined(sweep(stepped(2), path, moved_from(path, 70, shifted(0, 2, 0))))
    assert len(result.motions) == 1 and error_mm(result.placed, stepped(2)) < 0.1


@pytest.mark.parametrize("steps_mm", [(0, 2, 2), (2, 0, None), (3, 1, None)])
def test_a_step_that_changes_between_passes_is_kept_and_said(steps_mm):
    paths = (CROSSING, DOWN, BACK) if steps_mm[0] == 0 else (DOWN, CROSSING)
    sweeps = [sweep(stepped(step_mm), path) for step_mm, path in zip(steps_mm, paths, strict=False)]
    result = refined(*sweeps)
    assert not result.motions and "fragment moved" in result.notes[0]
    assert result.doubtful_step.points[:, 2] == pytest.approx(1, abs=1)


def test_a_probe_that_drops_over_a_step_both_ways_does_not_level_it():
    path = [shifted(0, 2 * (pose[2, 3] > 1), 0) @ pose for pose in stroke((0, -12), (0, 12), sway=0)]
    result = refined(sweep(stepped(2), path + path[::-1]))
    assert not result.motions and error_mm(result.placed, stepped(2)) < 0.1


def test_a_limb_that_is_pushed_with_each_tilt_is_no_error_of_calibration():
    paths = [stroke((0, -12 * way), (0, 12 * way), tilt_deg=20 * way, count=50) for way in (1, -1, 1, -1)]
    tracked = [shifted(0, 0, number % 2) @ pose for number, path in enumerate(paths) for pose in path]
    result = refined(sweep(hills, list(itertools.chain(*paths)), tracked))
    assert result.correction is None and error_mm(result.placed, hills) < 0.08


def test_a_change_of_depth_is_no_motion():
    zoom = np.diag([0.8, 0.8, 1, 1])
    result = refined(sweep(hills, DOWN + CROSSING, DOWN + [pose @ zoom for pose in CROSSING]))
    assert "depth setting" in result.notes[0] and not result.motions


def test_passes_that_only_meet_at_a_step_are_not_levelled():
    path = stroke((0, -14), (0, 1)) + stroke((0, 16), (0, 1))
    result = refined(sweep(stepped(2), path))
    assert not result.motions and error_mm(result.placed, stepped(2)) < 0.1


def test_an_error_of_calibration_that_a_motion_could_mimic_is_left_and_said():
    turned = stroke((0, 12), (0, -12), turn_deg=180)
    result = refined(sweep(hills, DOWN + turned, [pose @ shifted(0.6, 0, 0) for pose in DOWN + turned]))
    (found,) = result.motions
    assert result.correction is None and found.could_be_calibration and "cannot tell" in result.message
    assert found.shift_mm == pytest.approx(1.2, abs=0.2) and result.after_mm < 0.1


def test_slow_drift_is_taken_out():
    path = DOWN + CROSSING
    tracked = [shifted(0, 0.25 * np.sin(n / 9), 0) @ pose for n, pose in enumerate(path)]
    frames = sweep(hills, path, tracked)
    result = refined(frames)
    assert error_mm(result.placed, hills) < 0.6 * error_mm(frames, hills) and result.correction is None


def test_jitter_is_taken_out_and_a_step_keeps_its_height():
    frames = sweep(stepped(1.5), DOWN, jitter_mm=0.16)
    result = refined(frames)
    assert result.jitter_mm == pytest.approx(0.16, abs=0.05) and not result.motions
    assert error_mm(result.placed, stepped(1.5)) < 0.7 * error_mm(frames, stepped(1.5))


def test_the_curves_between_sparse_frames_are_no_jitter():
    def ridged(x, z):
        return hills(x, z) + np.sin(z / 1.5)

    assert not refined(sweep(ridged, stroke((0, -15), (0, 15), count=18))).is_changed


@pytest.mark.parametrize("seed", range(2))
def test_a_pass_that_lies_far_off_is_brought_back(seed):
    path = DOWN + CROSSING
    result = refined(sweep(hills, path, moved_from(path, 70, motion(np.random.default_rng(seed), 15, 10))))
    assert [(each.frame, round(each.shift_mm)) for each in result.motions] == [(70, 15)]
    assert error_mm(result.placed, hills) < 0.08


def test_a_pass_that_agrees_as_tracked_stays_though_another_place_fits_it_better():
    def repeating(x, z):
        return 15 + 1.3 * np.sin(x / 3.7) + np.cos(z * np.pi / 8) * (1 + x / 20) + 0.006 * x**2

    def rippled(x, z):
        return repeating(x, z) + 0.25 * np.sin(x)

    def joint(x, z):
        return np.where(z > 0, rippled(x, z), repeating(x, z))

    # The second pass is traced with a slight error, which happens to be the shape 16 mm further on.
    path = stroke((0, -16), (0, 16)) + stroke((0, -13), (0, -3), count=30)
    frames = sweep(joint, path)[:70] + sweep(rippled, path)[70:]
    result = refined(frames)
    assert len(result.placed) == 100
    assert np.abs([new.pose - old.pose for new, old in zip(result.placed, frames, strict=True)]).max() < 0.5


def test_a_pass_that_lies_far_off_and_could_slide_is_left_out():
    path = DOWN + stroke((0, -8), (0, 8), count=40)
    result = refined(sweep(ridges, path, moved_from(path, 70, shifted(0, 10, 3))))
    assert not result.motions and len(result.placed) == 70 and "pass 1 alone" in result.conflict


def test_a_run_of_contours_that_lie_too_high_is_no_motion():
    frames = sweep(hills, DOWN + CROSSING)
    for each in frames[25:45]:
        each.contour.rows[Interface.ARTICULAR] -= 15
    assert not refined(frames).is_changed


def test_a_pass_that_no_motion_can_reconcile_is_left_out():
    other = sweep(lambda x, z: hills(x, z) + 1.5 * np.sin(x), BACK)
    result = refined(
        sweep(hills, DOWN + CROSSING + BACK)[:140]
        + [each._replace(number=each.number + 140, time_s=each.time_s + 5) for each in other]
    )
    assert "pass 3" in next(iter(result.rejected)) and error_mm(result.placed, hills) < 0.1


@pytest.mark.parametrize("count", [0, 1, 5, 13])
def test_a_few_frames_are_passed_on_as_they_are(count):
    assert len(refined(sweep(hills, DOWN[:count]), []).placed) == count
