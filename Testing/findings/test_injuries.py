"""The verdict through the whole pipeline, on rough simulated scans and on real frames."""

import numpy as np
import pytest

from Testing.benchmarks import injuries, real_breaks
from Testing.support import KNEE_PIXEL_MM, scanned
from UltrasoundCartilageSegLib.scan.building import build_result


@pytest.mark.parametrize(("seed", "kind"), [(4, "impacted"), (25, "defect"), (62, "flap"), (24, "missing")])
def test_an_injury_is_found_where_it_is(segmenter, seed, kind):
    elbow = injuries.injured(seed).elbow
    truth, found = elbow.true_fracture(), build_result(scanned(elbow, segmenter)).fracture
    assert truth.kind == kind and found.verdict == "found"
    true_points, step_mm = np.vstack([each.points for each in truth.lines]), truth.in_field()["step_mm"]
    apart_mm = np.linalg.norm(found.lines[0].points[:, None] - true_points, axis=2).min(1)
    assert np.median(apart_mm) < 1.5
    value_mm, error_mm = found.largest("step")
    assert found.at_least("step") <= step_mm if value_mm is None else abs(value_mm - step_mm) <= error_mm


def test_a_defect_in_the_scans_corner_is_not_clear(segmenter):
    elbow = injuries.injured(2113).elbow
    assert elbow.true_fracture().in_field()["step_mm"] > 1
    assert build_result(scanned(elbow, segmenter)).fracture.verdict in ("found", "suspected")


def test_a_childs_joint_with_the_forearm_in_view_is_clear(segmenter):
    elbow, _, label = injuries.intact(1)
    assert label == "child, other bones"
    assert build_result(scanned(elbow, segmenter)).fracture.verdict == "clear"


@pytest.mark.usefixtures("data")
def test_no_healthy_real_knee_gets_a_step(segmenter):
    results = [real_breaks.slid(each, KNEE_PIXEL_MM, segmenter) for each in real_breaks.knees().values()]
    assert [each.fracture.verdict for each in results] == ["incomplete"] * 7


@pytest.mark.usefixtures("data")
def test_real_knees_that_are_cut_and_shifted_read_the_shift(segmenter):
    measured = 0
    for name, knee in real_breaks.knees().items():
        picture, step_mm, _ = real_breaks.cut(knee, KNEE_PIXEL_MM, segmenter, 0.5, 2, 0)
        found = real_breaks.slid(picture, KNEE_PIXEL_MM, segmenter).fracture
        value_mm, error_mm = found.largest("step")
        assert found.verdict in ("found", "suspected"), name
        assert (found.at_least("step") or 0) <= step_mm, name
        assert value_mm is None or abs(value_mm - step_mm) <= error_mm, name
        measured += value_mm is not None
    assert measured >= 4  # the cut runs through the depth ruler's dots in five of them
