"""Simulated injuries and awkward joints, against what their frames show."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.interpolate import make_interp_spline

from Testing.benchmarks.anatomy import RealHumerus, real_bone
from UltrasoundCartilageSegLib import Hardships, InputError, read_sweep, simulate_elbow
from UltrasoundCartilageSegLib.core.surface import joined
from UltrasoundCartilageSegLib.core.transforms import apply, unit
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.simulation.elbow_scan import CONFIG, MASKS, TRUE_FRACTURE, ElbowScan
from UltrasoundCartilageSegLib.simulation.hardships import INJURIES, JOINTS
from UltrasoundCartilageSegLib.simulation.probe import FIELD_MM

SIZE = 448
PIXEL_MM = FIELD_MM / SIZE


def tops(labels):
    """The column and row at which each scan line meets cartilage, or else the middle of the bone's echo."""
    columns = np.flatnonzero(labels.any(0))
    is_cartilage, is_bone = (labels[:, columns] == value for value in (1, 2))
    rows = np.where(is_cartilage.any(0), is_cartilage.argmax(0), is_bone.argmax(0) + is_bone.sum(0) / 2)
    return np.column_stack([columns, rows - 0.5, 0 * columns])


def shown_points(scan):
    """The top of every label image, in the sweep's coordinates."""
    poses = scan.anatomy_to_reference @ scan.face_poses @ scan.probe.image_to_face(scan.size)
    return np.vstack([apply(pose, tops(scan.true_labels(index))) for index, pose in enumerate(poses)])


def square_on(scan, point, across, normal):
    """Millimetres across and down the label image's surface, with the probe 14 mm over a point."""
    pose = np.eye(4)
    pose[:3] = np.column_stack([across, -normal, np.cross(normal, across), point + 14 * normal])
    scan.face_poses = (np.linalg.inv(scan.anatomy_to_reference) @ pose)[None]
    vars(scan).pop("interfaces", None)
    return apply(scan.probe.image_to_face(SIZE), tops(scan.true_labels(0)))[:, :2].T


@pytest.mark.parametrize(
    ("seed", "kind", "joint"),
    [(seed, kind, "plain") for seed, kind in enumerate(INJURIES)]
    + [(9, "missing", "bare"), (10, "step", "bare")],
)
def test_label_images_show_the_injury_as_its_truth_says(seed, kind, joint):
    scan = ElbowScan(seed, 40, SIZE, "matched", hardships=Hardships(injury=kind, joint=joint))
    truth, shown = scan.true_fracture(), shown_points(scan)
    parts = [part.moved(scan.anatomy_to_reference) for part in scan.fracture.parts]
    intact = scan.humerus.articular_surface().moved(scan.anatomy_to_reference)
    assert truth.kind == kind and any(line.in_field.any() for line in truth.lines)
    assert bool(truth.fragments) == (kind not in ("missing", "defect", "flap"))

    # The frames show the pieces, and no longer the surface where those were.
    pieces = joined(parts[1:])
    on_pieces = shown[pieces.closest(shown)[0] < PIXEL_MM]
    assert (intact.closest(on_pieces)[0] > 3 * PIXEL_MM).sum() > 20
    on_intact = shown[intact.closest(shown)[0] < PIXEL_MM]
    assert np.percentile(joined(parts).closest(on_intact)[0], 99) < 2 * PIXEL_MM

    for fragment in truth.fragments:
        assert intact.closest(apply(np.linalg.inv(fragment.motion), fragment.points))[0].max() < 1e-6
    for line in truth.lines:
        for part, edge in zip(line.parts, line.edges, strict=True):
            assert parts[part].closest(edge)[0].max() < 0.02


@pytest.mark.parametrize(("seed", "step_mm", "gap_mm"), [(0, 1, 2), (1, 10, 1), (2, 0.5, 13), (3, 4, 4)])
def test_a_frame_across_the_break_measures_the_true_step_and_gap(seed, step_mm, gap_mm):
    scan = ElbowScan(seed, 40, SIZE, "matched", hardships=Hardships(step_mm, gap_mm))
    assert min(hit.articular_mm.min() for hit in scan.interfaces) > 1  # under the skin
    line = max(scan.true_fracture().lines, key=lambda each: each.in_field.sum())
    # Beside a large step the gap changes fast along the line, so look between its points too.
    figures = ("points", "edges", "step_mm", "gap_mm", "in_field")
    places = np.arange(0, len(line.points) - 1, 0.1)
    finer = {
        name: make_interp_spline(
            np.arange(len(line.points)), getattr(line, name), 1, axis=int(name == "edges")
        )(places)
        for name in figures
    }
    line = replace(line, **finer)
    at = np.where(line.in_field, np.hypot(line.step_mm - step_mm, line.gap_mm - gap_mm), np.inf).argmin()
    assert (line.step_mm[at], line.gap_mm[at]) == pytest.approx((step_mm, gap_mm), abs=0.1)

    across = -scan.anatomy_to_reference[:3, :3] @ scan.fracture.walls[0, 0, :3]
    between = line.edges[1, at] - line.edges[0, at]
    normal = unit(between - across * (between @ across))
    normal *= np.sign(normal @ scan.anatomy_to_reference[:3, 1])
    x_mm, depth_mm = square_on(scan, line.points[at], across, normal)
    left, right = np.flatnonzero(x_mm < 0)[-1], np.flatnonzero(x_mm > 0)[0]
    assert x_mm[right] - x_mm[left] == pytest.approx(line.gap_mm[at], abs=0.3)
    assert abs(depth_mm[right + 2] - depth_mm[left - 2]) == pytest.approx(line.step_mm[at], abs=0.2)


@pytest.mark.parametrize(
    ("joint", "least_mm", "most_mm"), [("child", 3, 5.5), ("ridged", 0.7, 2), ("worn", 0.3, 2)]
)
def test_awkward_joints_are_unbroken_and_shown_as_they_are(joint, least_mm, most_mm):
    scan = ElbowScan(5, 12, SIZE, "matched", hardships=Hardships(joint=joint))
    plain, met = ElbowScan(5, 12, SIZE).true_surface(), scan.insonified_points()
    assert scan.true_fracture() is None
    assert np.percentile(scan.true_surface().closest(met)[0], 99) < 0.05
    assert plain.closest(met)[0].max() > 0.4
    beneath = scan.humerus.bone_side_surface().moved(scan.anatomy_to_reference)
    assert least_mm < np.median(beneath.closest(met)[0]) < most_mm


def test_a_bare_bone_shows_no_cartilage_and_its_model_is_closed():
    scan = ElbowScan(5, 10, SIZE, "matched", hardships=Hardships(joint="bare"))
    assert {value for index in range(10) for value in np.unique(scan.true_labels(index))} == {0, 2}
    assert np.median(scan.true_surface().closest(shown_points(scan))[0]) < PIXEL_MM / 2
    assert not scan.mri().open_edges.any()


def test_the_real_humerus_is_shown_with_its_own_shape(data):
    bone = RealHumerus().bone_side_surface().vertices
    in_front = bone[bone[:, 1] > np.abs(bone[:, 2])]
    assert np.percentile(real_bone().closest(in_front)[0], 95) < 0.2


def test_the_command_writes_the_truth_and_an_intact_elbow_replaces_it(run, tmp_path):
    options = "--injury comminuted --passes matched --frames 40 --size 320 --seed 5"
    assert run("simulate", "elbow", "--out", tmp_path, *options.split()).returncode == 0
    truth = json.loads((tmp_path / TRUE_FRACTURE).read_text(encoding="utf-8"))
    assert truth["kind"] == "comminuted" and len(truth["fragments"]) > 1
    steps = np.concatenate([np.array(line["step_mm"])[line["in_field"]] for line in truth["lines"]])
    assert truth["largest_in_field"]["step_mm"] == pytest.approx(steps.max(), abs=1e-5)
    edges = np.vstack([np.reshape(line["edges"], (-1, 3)) for line in truth["lines"]])
    assert read_mesh(tmp_path / "true-surface.stl")[0].closest(edges)[0].max() < 0.02
    masks = read_sweep(tmp_path / MASKS, tmp_path / CONFIG)
    shown = np.vstack([apply(frame.image_to_reference, tops(frame.pixels)) for frame in masks])
    scanned = np.vstack([np.array(each["points"])[each["in_field"]] for each in truth["fragments"]])
    assert max(np.linalg.norm(shown - point, axis=1).min() for point in scanned) < 2

    simulate_elbow(tmp_path, frames=10, size=64, overwrite=True)
    assert not (tmp_path / TRUE_FRACTURE).exists()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"injury": "sprain"}, ", ".join(INJURIES)),
        ({"joint": "old"}, ", ".join(JOINTS)),
        ({"injury": "hinged", "step_mm": 2}, "either an injury"),
        ({"injury": "flap", "joint": "bare"}, "no cartilage"),
    ],
)
def test_impossible_injuries_are_refused(wrong, message):
    with pytest.raises(InputError, match=message):
        Hardships(**wrong)
