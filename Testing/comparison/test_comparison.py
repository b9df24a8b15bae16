from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from Testing import support
from Testing.support import registration_trial, sheet, spool
from UltrasoundCartilageSegLib import Surface, compare
from UltrasoundCartilageSegLib.core.transforms import apply, random_rigid
from UltrasoundCartilageSegLib.simulation.humerus import Humerus


def plane(half_mm, height_mm, points=21):
    steps = np.linspace(-half_mm, half_mm, points)
    return sheet(lambda u, v: (u, v, height_mm), steps, steps)


def test_parallel_planes_give_their_gap_and_their_share():
    result = compare(plane(10, 0.7), plane(20, 0, points=2), register=False)
    assert result.us_to_reference.rms_mm == pytest.approx(0.7)
    assert result.reference_to_us.max_mm == pytest.approx(0.7)
    assert result.coverage == pytest.approx(0.25, abs=0.02)


def test_a_comparison_is_immutable_and_leaves_its_input_alone():
    scan = plane(10, 0.7)
    result = compare(scan, plane(20, 0, points=2), register=False)
    assert not scan.maps
    fields = {"coverage": result, "rms_mm": result.us_to_reference, "poor_fit": result.registration}
    for name, owner in fields.items():
        with pytest.raises(FrozenInstanceError):
            setattr(owner, name, 0)


@pytest.mark.parametrize("inside_out", [False, True])
def test_each_side_of_a_shell_is_matched_with_its_own(inside_out):
    humerus = Humerus(0)
    shell = humerus.cartilage_solid().flipped() if inside_out else humerus.cartilage_solid()
    beneath = humerus.bone_side_surface()
    assert compare(beneath, shell, register=False, surface="bone").us_to_reference.max_mm < 0.01
    assert compare(beneath, shell, register=False).us_to_reference.median_mm > 0.7


@pytest.mark.parametrize("seed", range(4))
def test_an_arc_with_an_edge_is_found_from_any_pose(seed):
    error_mm, found = registration_trial(*support.elbow_view(seed), seed)
    assert error_mm < 0.5
    assert found.certain


def test_a_real_trochlea_is_found(data):
    error_mm, found = registration_trial(*support.knee_view(), 0)
    assert error_mm < 0.5
    assert found.certain


def test_a_surface_of_revolution_names_its_axis():
    found = registration_trial(spool((60, 150)), spool((0, 280)), 0)[1]
    assert not found.certain
    assert "rotation about the axis (1.00" in found.to_dict()["undetermined"][0].replace("(-", "(")
    assert "The distances are valid, but the model could be rotated about the joint's axis." in found.message


def test_a_flat_patch_is_not_said_to_rotate_about_a_joint():
    found = compare(plane(10, 0), plane(30, 0)).registration
    assert len(found.undetermined) == 3 and "shifted along the scanned surface" in found.message


@pytest.mark.parametrize("seed", range(3))
def test_a_small_patch_is_never_certain(seed):
    view, model = support.elbow_view(seed)
    patch = view.with_vertices(np.linalg.norm(view.vertices - view.vertices[900 + 700 * seed], axis=1) < 5)
    assert registration_trial(patch, model, seed)[1].undetermined


def test_a_model_of_another_size_is_not_scaled_to_fit():
    view, model = support.elbow_view(0)
    found = compare(Surface(view.vertices * 1.6, view.triangles), model).registration
    assert np.linalg.det(found.reference_to_us) == pytest.approx(1)
    assert found.poor_fit


def test_the_other_elbow_is_named(data):
    view, model = support.knee_view()
    other = model.moved(np.diag([1.0, -1, 1, 1]))
    doubted = compare(view, other)
    assert doubted.exceeds_scan_error and doubted.misfit.cause == "mirrored"
    assert "--mirror-reference" in str(doubted)
    assert compare(view, other, mirror=True).us_to_reference.rms_mm < 0.05


def test_landmarks_settle_what_the_shape_cannot():
    view, pose = spool((60, 150)), random_rigid(np.random.default_rng(0), 80)
    points = view.vertices[[0, 44, 2000, -1]]
    found = compare(view, spool((0, 280)).moved(pose), landmarks=(points, apply(pose, points)))
    np.testing.assert_allclose(found.registration.reference_to_us @ pose, np.eye(4), atol=0.05)
