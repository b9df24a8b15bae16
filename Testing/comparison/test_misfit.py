"""Wrong models against the right one, whose truth the simulator or real anatomy gives."""

import json
from dataclasses import replace

import numpy as np
import pytest

from Testing.support import bare_images, elbow_view, knee_view, scripted_server, segmented, sheet
from UltrasoundCartilageSegLib import Reference, Surface, compare, live, read_sweep
from UltrasoundCartilageSegLib.comparison import distances
from UltrasoundCartilageSegLib.comparison.expected_error import reference_errors, scan_errors
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference
from UltrasoundCartilageSegLib.core.transforms import MIRROR, apply, random_rigid, rigid
from UltrasoundCartilageSegLib.core.volume import Volume
from UltrasoundCartilageSegLib.io.meshes import write_stl
from UltrasoundCartilageSegLib.io.volumes import write_segmentation
from UltrasoundCartilageSegLib.scan.building import with_comparison
from UltrasoundCartilageSegLib.simulation.humerus import Humerus


def scaled(model, factor):
    return model.moved(np.diag([factor] * 3 + [1]))


def compared(result, model, **options):
    return with_comparison(result, load_reference(Reference(model, **options)))


def ball(radius_mm, steps):
    def point(down, around):
        return radius_mm * np.array(
            [np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
        )

    return sheet(point, np.linspace(0.01, np.pi - 0.01, steps), np.linspace(0, 2 * np.pi, 2 * steps))


def test_the_right_model_is_within_the_error(elbow_result):
    section = elbow_result.to_dict()["comparison"]
    assert section["exceeds_scan_error"] is False and section["misfit"]["likely_cause"] is None
    assert section["misfit"]["area_beyond_limit_mm2"] < 0.02 * elbow_result.surface.area_mm2
    parts = [part for side in section["expected_error"].values() for part in side.values()]
    sizes_mm = [part["assumed_mm"] if part["mm"] is None else part["mm"] for part in parts]
    assert section["expected_error_mm"] == pytest.approx(np.linalg.norm(sizes_mm))
    assert "fits the scan within their own errors" in str(elbow_result)


@pytest.mark.parametrize(("factor", "word"), [(1.05, "too large"), (0.95, "too small")])
def test_a_wrong_size_is_measured(elbow, elbow_result, factor, word):
    comparison = compared(elbow_result, scaled(elbow.mri(), factor)).comparison
    assert comparison.exceeds_scan_error and word in str(comparison)
    assert comparison.misfit.scale == pytest.approx(factor, abs=0.015)


def test_the_right_model_in_thick_slices_is_within_the_error(elbow, elbow_result, tmp_path):
    write_segmentation(tmp_path / "mri.seg.nrrd", segmented(elbow.mri(), (0.6, 0.6, 1.5)), "cartilage")
    assert compared(elbow_result, tmp_path / "mri.seg.nrrd").comparison.exceeds_scan_error is False


def test_another_persons_model_exceeds_the_error(elbow_result):
    comparison = compared(elbow_result, Humerus(8).cartilage_solid()).comparison
    assert comparison.exceeds_scan_error and "does not match the scan" in str(comparison)


def test_the_other_sides_model_is_named_though_it_fits_closely(elbow, elbow_result):
    assert compared(elbow_result, elbow.mri().moved(MIRROR)).comparison.misfit.cause == "mirrored"


def test_a_flipped_scan_is_named_and_keeps_its_results(elbow, elbow_result):
    result = compared(replace(elbow_result, surface=elbow_result.surface.moved(MIRROR)), elbow.mri())
    assert result.comparison.exceeds_scan_error and result.comparison.misfit.cause == "mirrored"
    assert "--mirror-reference" in str(result) and "flipped" in str(result)


@pytest.mark.parametrize("factor", [0.95, 1, 1.05])
def test_a_real_trochlea_shows_its_size(data, factor):
    view, model = knee_view()
    rng = np.random.default_rng(0)
    noisy = Surface(view.vertices + rng.normal(0, 0.1, view.vertices.shape), view.triangles)
    comparison = compare(noisy, scaled(model, factor).moved(random_rigid(rng, 50)))
    assert comparison.exceeds_scan_error == (factor != 1)


@pytest.mark.parametrize(("seed", "angle_deg"), [(0, 30), (2, 20)])
def test_a_hinged_fragment_is_shown_and_the_model_is_not_blamed(seed, angle_deg):
    view, model = elbow_view(seed)
    is_fragment = view.vertices[:, 0] > 8
    hinge = view.vertices[np.abs(view.vertices[:, 0] - 8) < 0.5].mean(0)
    turned = apply(rigid(np.radians([0, angle_deg, 0]), np.zeros(3)), view.vertices - hinge) + hinge
    comparison = compare(
        Surface(np.where(is_fragment[:, None], turned, view.vertices), view.triangles), model
    )
    assert comparison.misfit.cause == "fragment" and "does not match" not in str(comparison)
    is_beyond = comparison.surface.maps["excess_mm"] > 0
    assert is_beyond[is_fragment].mean() > 0.6 and is_beyond[~is_fragment].mean() < 0.05


def test_a_dent_has_its_area_depth_and_place():
    steps = np.linspace(-20, 20, 161)
    dented = sheet(lambda u, v: (u, v, -2 * np.exp(-((u - 5) ** 2 + v**2) / 50)), steps, steps)
    flat = sheet(lambda u, v: (u, v, 0), *[np.array([-30, 30])] * 2)
    misfit = compare(dented, flat, register=False, error_mm=0).misfit
    assert misfit.area_mm2 == pytest.approx(50 * np.pi * np.log(2 / misfit.limit_mm), rel=0.08)
    assert misfit.largest_mm == pytest.approx(2, abs=0.07)
    assert misfit.largest_at == pytest.approx((5, 0, -2), abs=0.3)
    assert "largest at RAS (5, 0, -2) mm" in misfit.message


@pytest.mark.parametrize(("radius_mm", "words"), [(18, "2.0 mm below"), (22, "2.0 mm above")])
def test_a_misfit_is_said_to_be_sunk_or_proud(radius_mm, words):
    scan = ball(radius_mm, 40)
    assert words in str(compare(scan.with_vertices(scan.vertices[:, 0] > 9), ball(20, 60), register=False))


@pytest.mark.parametrize(("curl_mm", "exceeds"), [(1.5, False), (6, True)])
def test_the_scans_rim_counts_only_if_it_is_far_off(curl_mm, exceeds):
    steps = np.linspace(-15, 15, 121)
    curled = sheet(lambda u, v: (u, v, curl_mm * (u - 14).clip(0)), steps, steps)
    flat = sheet(lambda u, v: (u, v, 0), *[np.array([-30, 30])] * 2)
    assert compare(curled, flat, register=False, error_mm=0).exceeds_scan_error == exceeds


def test_registration_hides_a_depth_error_on_a_plane_but_not_on_a_ball():
    budget = {"calibration": {"mm": 0.1}, "tissue_speed": {"mm": 3**0.5}}
    plane = sheet(lambda u, v: (u, v, 0), np.arange(20), np.arange(20))
    left_mm = [scan_errors(each, budget, is_registered=True)[1].size_mm for each in (plane, ball(10, 40))]
    assert left_mm == pytest.approx([0, 1], abs=0.01)


def test_a_model_is_as_exact_as_its_voxels_or_facets_or_as_stated(tmp_path):
    coarse = ball(20, 9)
    sag_mm = 20 - np.linalg.norm(coarse.vertices[coarse.edges].mean(1), axis=1)
    assert reference_errors(coarse)[1].size_mm == pytest.approx(np.median(sag_mm), rel=0.2)
    write_segmentation(
        tmp_path / "a.seg.nrrd", Volume(np.ones((9, 9, 9), bool), np.diag([2.0, 2, 2, 1])), "bone"
    )

    def reference_mm(**options):
        options |= {"register": False, "surface": "bone"}
        return compare(coarse, tmp_path / "a.seg.nrrd", **options).misfit.expected.reference_mm

    assert reference_mm() == pytest.approx(2 / 12**0.5)
    assert reference_mm(mirror=True) == pytest.approx(np.hypot(2 / 12**0.5, 0.4))
    assert reference_mm(mirror=True, error_mm=0.25) == 0.25


def test_a_bare_mesh_has_the_error_of_its_result_or_an_assumed_one(tmp_path):
    view, model = elbow_view(0)
    write_stl(tmp_path / "surface.stl", view)
    alone = compare(tmp_path / "surface.stl", model)
    assert alone.to_dict()["expected_error"]["scan"]["passes"]["mm"] is None
    assert "not known from a mesh alone" in str(alone)
    (tmp_path / "results.json").write_text(json.dumps({"error_budget": {"calibration": {"mm": 0.3}}}))
    assert compare(tmp_path / "surface.stl", model, error_mm=0.4).expected_error_mm == pytest.approx(0.5)


def test_a_model_that_lies_elsewhere_does_not_withhold_the_scan(elbow, run, tmp_path):
    write_stl(tmp_path / "far.stl", elbow.mri().moved(rigid(np.zeros(3), [500, 0, 0])))
    options = ["--reference", tmp_path / "far.stl", "--no-register", "--out", tmp_path / "out"]
    done = run("reconstruct", elbow.sweep, "--config", elbow.config, *options)
    assert done.returncode == 0 and "not compared with the model" in done.stdout
    results = json.loads((tmp_path / "out/results.json").read_text(encoding="utf-8"))
    assert results["comparison"] is None and "mm apart" in results["comparison_problem"]
    assert results["surface"]["area_mm2"] > 500
    assert "not compared with the model" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_a_live_scan_is_saved_though_its_models_side_is_not_stated(elbow, segmenter, tmp_path, caplog):
    options = {"model": segmenter, "trust_poses": True, "record": False, "reference": ball(12, 20)}
    with scripted_server(bare_images(read_sweep(elbow.sweep, elbow.config))) as port:
        live(tmp_path, port=port, seconds=60, should_stop=lambda status: status.frames >= 160, **options)
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert results["comparison"] is None and "--reference-surface" in results["comparison_problem"]
    assert results["fracture"]["verdict"] and (tmp_path / "surface.stl").is_file()
    assert "will not be compared" in caplog.text


def test_a_failed_registration_does_not_withhold_the_scan(elbow, elbow_result, monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError("Singular matrix")

    monkeypatch.setattr(distances, "register_scan", fail)
    result = compared(elbow_result, elbow.mri())
    assert result.comparison is None and result.surface is elbow_result.surface
    assert "comparison failed" in result.notes[0]
