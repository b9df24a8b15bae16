"""Refinement, fractures and thickness, through the whole pipeline."""

import json

import numpy as np
import pytest

from Testing.benchmarks.poses import moving_elbow
from Testing.support import contour_of, scanned, sheet
from UltrasoundCartilageSegLib import Hardships, InputError, Speeds, compare, compare_reduction, measure_step
from UltrasoundCartilageSegLib.comparison.reference import Reference
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference
from UltrasoundCartilageSegLib.core.contour_points import ContourPoints
from UltrasoundCartilageSegLib.core.contours import Placed
from UltrasoundCartilageSegLib.core.tissues import Interface
from UltrasoundCartilageSegLib.core.transforms import MIRROR, rigid
from UltrasoundCartilageSegLib.findings.thickness import thickness_map
from UltrasoundCartilageSegLib.io.markups import write_markups
from UltrasoundCartilageSegLib.poses.job import refine
from UltrasoundCartilageSegLib.scan.building import build_result, with_comparison
from UltrasoundCartilageSegLib.scan.fusion import fuse
from UltrasoundCartilageSegLib.scan.settings import Cut, Settings
from UltrasoundCartilageSegLib.simulation.elbow_scan import ElbowScan

X = np.arange(100) * 0.25


def flat_pass(depths_of, offset_mm=0.0, thickness_mm=1.0):
    """Perfect contours of a probe that slides along z."""
    return [
        Placed(
            n,
            contour_of(depths_of(z), depths_of(z) + thickness_mm),
            rigid(np.zeros(3), np.array([0, offset_mm, z])) @ np.diag([0.1, 0.1, 0.1, 1]),
            n / 30,
        )
        for n, z in enumerate(np.arange(80) * 0.25)
    ]


def test_lag_and_calibration_error_are_taken_out(segmenter):
    elbow = ElbowScan(3, 320, 320, "tilted", hardships=Hardships(calibration_error_mm=1.3, lag_s=0.08))
    scan = scanned(elbow, segmenter)
    result, raw = build_result(scan), scan.fusion.surface()
    assert result.to_dict()["refinement"]["lag_s"] == pytest.approx(0.08, abs=0.01)
    after, before = (compare(each, elbow.mri()).us_to_reference.rms_mm for each in (result.surface, raw))
    assert after < 0.7 * before


def test_a_pass_in_which_the_limb_moves_is_not_fitted_onto_the_next_ridge(segmenter):
    elbow = moving_elbow(1616, is_rough=False)
    result = build_result(scanned(elbow, segmenter))
    assert [each.frame for each in result.refinement.motions] == [each.frame for each in elbow.motions]
    assert np.sqrt(np.mean(elbow.true_surface().closest(result.surface.vertices)[0] ** 2)) < 0.15


def test_a_good_scan_is_left_alone_and_never_called_unbroken(elbow_result):
    results = elbow_result.to_dict()
    assert not results["refinement"]["applied"] and results["refinement"]["before_mm"] < 0.15
    assert results["fracture"]["max_step_mm"] is None and results["fracture"]["verdict"] == "incomplete"
    assert (
        "one direction only" in results["fracture"]["message"] and "no fracture" not in str(results).lower()
    )
    assert results["error_budget"]["tracking"]["mm"] == pytest.approx(0.12, abs=0.04)


def test_passes_that_conflict_are_named_and_not_blended():
    def ridges(z):
        return 10 + np.sin(X / 3)

    result = refine(
        [flat_pass(ridges), flat_pass(ridges), flat_pass(ridges, 1.0)], Interface.ARTICULAR, False
    )
    assert "pass 3 (sweep 3, frames 0–79)" in next(iter(result.rejected)) and "apart" in result.notes[0]
    assert len(result.placed) == 160 and not result.applied


@pytest.mark.parametrize("degrees", [0, 25, 40])
def test_thickness_follows_snell(degrees):
    slant = np.radians(degrees)
    displayed = 2 / np.sqrt(1 - (1800 / 1540 * np.sin(slant)) ** 2) * 1540 / 1800
    placed = flat_pass(lambda z: 5 + X * np.tan(slant), thickness_mm=displayed)
    points = ContourPoints.of(placed, Interface.ARTICULAR)
    values = thickness_map(fuse("cartilage", placed).surface(), points, Speeds(cartilage_m_s=1800))
    assert np.isnan(values).all() if degrees > 30 else np.nanmedian(values) == pytest.approx(2, abs=0.01)


def built_with(scan, settings):
    scan.apply(settings)
    return build_result(scan)


def test_the_tissues_speed_of_sound_puts_the_surface_back(segmenter):
    elbow = ElbowScan(4, 120, 320, hardships=Hardships(tissue_speed_m_s=1450))
    scan = scanned(elbow, segmenter)
    assumed, told = (
        np.median(elbow.true_surface().closest(built_with(scan, each).surface.vertices)[0])
        for each in (Settings(refine=False), Settings(tissue_speed_m_s=1450))
    )
    assert told < 0.15 and assumed > 0.5


def test_a_cut_leaves_the_segmentations_error_as_it_was(elbow, segmenter):
    scan = scanned(elbow, segmenter)
    whole = build_result(scan)
    to_box = np.diag([1 / 6, 1 / 6, 1 / 6, 1])
    to_box[:3, 3] = -whole.surface.vertices[whole.surface.maps["views"].argmax()] / 6
    piece = built_with(scan, Settings(cuts=[Cut(to_box, True)]))
    assert piece.surface.area_mm2 < whole.surface.area_mm2 / 3
    before, after = (each.error_budget["segmentation"]["mm"] for each in (whole, piece))
    assert after == pytest.approx(before, abs=0.05)


def test_the_joint_line_is_no_fracture(segmenter):
    elbow = ElbowScan(7, 260, 320, "crossing", hardships=Hardships(other_bones=True))
    result = build_result(scanned(elbow, segmenter))
    assert result.fracture.verdict in ("clear", "incomplete") and result.other_bones.area_mm2 > 10
    assert np.median(elbow.true_surface().closest(result.other_bones.vertices)[0]) > 1


def test_a_fracture_before_and_after_reduction(segmenter, run, tmp_path):
    broken, reduced = (ElbowScan(12, 260, 320, "crossing", hardships=Hardships(step)) for step in (2, 0))
    result = build_result(scanned(broken, segmenter))
    step, uncertainty = result.fracture.largest("step")
    assert abs(step - 2) < uncertainty < 0.4
    result = with_comparison(result, load_reference(Reference(broken.mri().moved(MIRROR), mirror=True)))
    comparison = result.comparison
    assert comparison.registration.on_intact_part and comparison.us_to_reference.median_mm < 0.15
    assert comparison.us_to_reference.p95_mm > 1.5
    assert "Largest step" in result.save(tmp_path / "before").read_text(encoding="utf-8")
    build_result(scanned(reduced, segmenter)).save(tmp_path / "after")
    change = compare_reduction(tmp_path / "before", tmp_path / "after", tmp_path / "change")
    assert change["reduction"]["after"]["max_step_mm"] is None
    assert change["comparison"]["us_to_reference"]["max_mm"] == pytest.approx(2, abs=0.5)
    write_markups(tmp_path / "two.mrk.json", "Fiducial", result.surface.vertices[[0, 0]])
    run(
        "measure",
        "step",
        tmp_path / "before/surface.stl",
        tmp_path / "two.mrk.json",
        "--out",
        tmp_path / "step",
    )
    assert json.loads((tmp_path / "step/results.json").read_text())["step"]["step_mm"] == 0


def test_a_picked_step_is_along_the_normal():
    stairs = sheet(lambda u, v: (u, v, 1.5 * (u > 0)), np.r_[-8:-1:0.25, 1:8:0.25], np.r_[0:8:0.25])
    turn = rigid(np.array([0.4, 1.0, -0.3]), np.zeros(3))
    picked = measure_step(stairs.moved(turn), np.array([(-2, 4, 0), (2, 4, 1.5)]) @ turn[:3, :3].T)
    assert (picked.step_mm, picked.gap_mm) == pytest.approx((1.5, 4), abs=0.01)
    with pytest.raises(InputError, match="off the surface"):
        measure_step(stairs, [(0, 0, 30), (2, 4, 1.5)])
