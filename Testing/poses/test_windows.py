"""Sweeps between which the limb or its marker was moved far."""

import numpy as np
import pytest

from Testing.poses.shapes import error_mm, hills, motion, moved_from, ridges, stroke, sweep
from Testing.support import sheet
from UltrasoundCartilageSegLib import Reference
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference
from UltrasoundCartilageSegLib.core.tissues import Interface
from UltrasoundCartilageSegLib.core.transforms import random_rigid
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.poses.job import refine
from UltrasoundCartilageSegLib.scan.building import build_result
from UltrasoundCartilageSegLib.scan.pipeline import Scan

FRONT = stroke((0, -20), (0, 4))
OVERLAPPING = stroke((0, -4), (0, 20))  # a third of it lies on the front
BEYOND = stroke((0, 7), (0, 24))


def windows(depth, second, matrix):
    return [sweep(depth, FRONT), sweep(depth, second, moved_from(second, 0, matrix), seed=1)]


def scan_of(segmenter, sweeps):
    scan = Scan(segmenter)
    for frames in sweeps:
        scan.begin_sweep().verified.extend(frames)
    scan.fuse_again()
    return scan


@pytest.mark.parametrize("seed", range(3))
def test_a_third_in_common_places_a_window(seed):
    result = refine(
        windows(hills, OVERLAPPING, motion(np.random.default_rng(seed), 20, 20)), Interface.ARTICULAR
    )
    assert [each.placed_by for each in result.windows] == ["overlap"] and error_mm(result.placed, hills) < 0.1
    (found,) = result.motions
    assert (found.sweep, found.frame) == (2, 0) and found.rotation_deg == pytest.approx(20, abs=0.5)


def test_a_third_sweep_ties_in_one_that_overlaps_only_it():
    matrix = motion(np.random.default_rng(3), 12, 10)
    front, beyond = windows(hills, BEYOND, matrix)
    result = refine([front, beyond, windows(hills, OVERLAPPING, matrix)[1]], Interface.ARTICULAR)
    assert error_mm(result.placed, hills) < 0.12 and len(result.placed) == 210


def test_windows_are_placed_and_said_though_a_doubtful_step_stops_other_corrections():
    def broken(x, z):
        return hills(x, z) + 2 * (z < -8)

    across = stroke((-12, -9), (12, -9), turn_deg=90)
    front = sweep(hills, across + FRONT)[:70] + sweep(broken, across + FRONT + FRONT[::-1])[70:]
    _, moved = windows(hills, OVERLAPPING, motion(np.random.default_rng(0), 15, 10))
    result = refine([front, moved, sweep(hills, stroke((0, 40), (0, 50), count=25))], Interface.ARTICULAR)
    assert [each.placed_by for each in result.windows] == ["overlap", "tracker"]
    assert "fragment moved" in result.notes[0] and "does not overlap" in result.notes[2]
    assert [(each.sweep, each.frame) for each in result.motions] == [(2, 0)]
    second = [each for each in result.placed if any(each.contour is own.contour for own in moved)]
    assert len(second) == 70 and error_mm(second, hills) < 0.1


def test_a_window_that_could_slide_is_kept_apart_with_its_fracture(segmenter, tmp_path):
    front, _ = windows(ridges, OVERLAPPING, np.eye(4))
    matrix = motion(np.random.default_rng(0), 12, 5)
    _, broken = windows(lambda x, z: ridges(x, z) + 2 * (x > 5) * (z > 8), OVERLAPPING, matrix)
    result = build_result(scan_of(segmenter, [front, broken]))
    (window,) = result.to_dict()["refinement"]["windows"]
    assert window["placed_by"] == "apart" and "sliding" in window["undetermined"]
    x, y, z = result.surface.vertices.T
    assert np.abs(y - ridges(x, z)).max() < 0.3 and result.to_dict()["frames"]["total"] == 140
    assert result.fracture.largest("step")[0] == pytest.approx(2, abs=0.3) and "kept apart" in result.summary
    result.save(tmp_path)
    assert read_mesh(tmp_path / "kept-apart.stl")[0].area_mm2 > 500


@pytest.mark.parametrize("depth", [hills, ridges])
def test_windows_that_do_not_overlap_stay_where_they_were_tracked(depth):
    result = refine(windows(depth, BEYOND, np.eye(4)), Interface.ARTICULAR)
    assert not result.is_changed and "does not overlap" in result.notes[0]


@pytest.mark.parametrize(("size", "placed_by"), [(0, "tracker"), (15, "reference")])
def test_the_reference_places_a_window_that_nothing_else_does(segmenter, size, placed_by):
    rng = np.random.default_rng(4)
    truth = sheet(lambda x, z: (x, hills(x, z), z), np.arange(-20, 20, 0.5), np.arange(-26, 30, 0.5))
    reference = load_reference(Reference(truth.moved(random_rigid(rng, 50))))
    result = build_result(scan_of(segmenter, windows(hills, BEYOND, motion(rng, size, size))), reference)
    assert result.refinement.windows[0].placed_by == placed_by
    assert ("placed by the reference model" in result.summary) == (placed_by == "reference")
    assert np.sqrt(np.mean(truth.closest(result.surface.vertices)[0] ** 2)) < 0.1
    assert result.surface.area_mm2 > 1000
