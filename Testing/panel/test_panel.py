"""The panel, by clicking its own widgets."""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import slicer
from PIL import Image

from Testing.support import LIMB, STORED, bare_images, free_port, rms_apart, scripted_server, with_dropouts
from UltrasoundCartilageSegLib import ReplayServer, read_sweep
from UltrasoundCartilageSegLib.core.transforms import apply
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.io.polydata import from_polydata
from UltrasoundCartilageSegLib.studies.muscle.dataset import simulate_muscles
from UltrasoundCartilageSegLib.studies.needle.simulator import needle_phantom
from UltrasoundCartilageSegLib.studies.thyroid.simulated_user import first_prompts
from UltrasoundCartilageSegLib.studies.thyroid.simulator import thyroid


def surface(host):
    return from_polydata(host.logic.nodes.get("Surface").GetPolyData())


def frames_seen(host):
    return host.logic.status.frames if host.logic.status else 0


def connect(host, port, button="startStop"):
    host.choose("source", "server")
    host.find("address").text = f"127.0.0.1:{port}"
    host.click(button)


def stop_after(host, frames):
    host.waitFor(lambda: frames_seen(host) >= frames)
    host.click("startStop")
    host.finish()


def read_file(host, path, config, button="startStop"):
    host.choose("source", "file")
    host.find("sweepFile").text, host.find("calibrationFile").text = str(path), str(config)
    host.click(button)
    host.finish()


def press_pedal(host):
    qt = host.qt
    (shortcut,) = (each for each in host.window.findChildren(qt.QShortcut) if each.key.toString() == "F9")
    assert shortcut.enabled and not shortcut.autoRepeat
    host.press("F9")


@pytest.fixture(scope="module")
def from_command(elbow, run, tmp_path_factory):
    out = tmp_path_factory.mktemp("command")
    run("reconstruct", elbow.sweep, "--config", elbow.config, "--out", out)
    return read_mesh(out / "surface.stl")[0]


def test_the_demo_from_one_click_to_its_report(host, monkeypatch):
    host.click("startStop")
    host.waitFor(lambda: host.logic.nodes.get("Surface"))
    assert host.logic.isScanning and "fps" in host.find("status").text
    slice_view = host.views[0].picture().astype(int)
    assert (slice_view[..., 1] > slice_view[..., 2] + 60).sum() > 200  # the contour
    host.finish()
    assert 0 < float(host.find("distances").item(0, 0).text()) < 0.2
    opened = []
    monkeypatch.setattr(host.qt, "QDesktopServices", type("Desktop", (), {"openUrl": opened.append}))
    host.click("openReport")
    host.waitFor(lambda: opened)
    assert Path(opened[0].toLocalFile()).stat().st_size > 1e6
    assert not {"torch", "numba", "cv2"} & {name.split(".")[0] for name in host.importedAtStartUp}
    assert "torch" not in sys.modules


def test_scan_compare_export_save_and_load(host, elbow, from_command, answer, tmp_path):
    with ReplayServer(read_sweep(elbow.sweep, elbow.config), 0, frame_rate=60) as server:
        host.choose("source", "server")
        host.find("address").text = f"127.0.0.1:{server.port}"
        press_pedal(host)
        host.waitFor(lambda: frames_seen(host) == 160)
        press_pedal(host)
        host.finish()
    assert rms_apart(surface(host), from_command) < 0.05
    answer(elbow.folder / "mri.stl")
    host.click("loadReference")
    host.click("compare")
    host.finish()
    nodes, rms = host.logic.nodes, host.logic.results["comparison"]["us_to_reference"]["rms_mm"]
    assert rms < 0.2
    moved = from_polydata(nodes.get("Reference").GetPolyData())
    moved = moved.moved(slicer.util.arrayFromTransformMatrix(nodes.get("Registration")))
    assert np.median(moved.closest(surface(host).vertices)[0]) < 0.1

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert not host.find("export").enabled
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert host.find("distances").item(0, 0).text() == f"{rms:.2f}"
    assert rms_apart(surface(host), from_command) < 0.05
    assert nodes.get("Table").GetTable().GetValue(2, 1).ToDouble() == pytest.approx(rms, abs=1e-4)
    assert slicer.util.arrayFromModelPointData(nodes.get("Distances"), "distance_mm").max() < 1
    assert nodes.get("Distances").GetDisplayNode().GetColorNode().GetNumberOfColors() == 64
    assert (
        slicer.util.arrayFromSegmentInternalBinaryLabelmap(nodes.get("Segmentation"), "cartilage").sum() > 5e4
    )

    answer(tmp_path)
    host.click("export")
    host.finish()
    exported = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert exported["comparison"]["us_to_reference"]["rms_mm"] == pytest.approx(rms, abs=0.005)
    loaded = slicer.modules.models.logic().AddModel(str(tmp_path / "surface.stl"), 1)
    assert rms_apart(from_polydata(loaded.GetPolyData()), from_command) < 0.05


def test_closing_the_scene_in_mid_scan(host, elbow):
    with ReplayServer(read_sweep(elbow.sweep, elbow.config), 0, loop=True) as server:
        connect(host, server.port)
        host.waitFor(lambda: frames_seen(host) > 40)
        folder, worker = (
            Path(host.logic.plan.sweeps[0].path),
            psutil.Process(host.logic.jobs.worker.processId),
        )
        slicer.mrmlScene.Clear(0)
        host.waitFor(lambda: not worker.is_running())
    assert host.find("status").text == "Ready"
    assert not slicer.util.getNodes("Ultrasound*surface*")
    assert len(read_sweep(folder / "recording.igs.mha").poses) > 40


def test_a_killed_worker_restarts_from_the_recording(host, elbow, from_command):
    with ReplayServer(read_sweep(elbow.sweep, elbow.config), 0) as server:
        connect(host, server.port)
        host.waitFor(lambda: frames_seen(host) > 40)
        psutil.Process(host.logic.jobs.worker.processId).kill()
        host.waitFor(lambda: "restarted from the recording" in host.find("detail").text)
        stop_after(host, 160)
    assert host.logic.results["frames"]["used"] > 200
    assert from_command.closest(surface(host).vertices)[0].mean() < 0.05


def test_a_hidden_marker_and_a_pause_are_shown_and_left_out(host, elbow, tmp_path):
    with ReplayServer(with_dropouts(elbow, tmp_path / "a.mha", range(100, 150)), 0, loop=True) as server:
        connect(host, server.port)
        host.waitFor(lambda: "Marker hidden" in host.find("status").text)
        host.click("pause")
        host.waitFor(lambda: "Paused" in host.find("status").text)
        host.click("pause")
        stop_after(host, frames_seen(host) + 20)
    assert "scan is paused" in host.logic.results["frames"]["rejected"]
    # The hidden frames lie 4 mm off.
    assert elbow.true_surface().closest(surface(host).vertices)[0].max() < 0.7


def test_a_lost_server_and_an_unwritable_disk_are_shown(host, elbow, tmp_path):
    (tmp_path / "file").touch()
    host.find("recordingsFolder").text = str(tmp_path / "file")
    connect(host, port := free_port())
    host.waitFor(lambda: "Nothing answers" in host.find("detail").text)
    with ReplayServer(read_sweep(elbow.sweep, elbow.config), port, frame_rate=80):
        host.waitFor(lambda: "Not recording" in host.find("status").text and frames_seen(host) == 160)
    host.waitFor(lambda: "Connecting" in host.find("status").text)
    stop_after(host, 160)
    assert host.logic.results["frames"]["used"] == 160


def test_unverified_poses_are_fused_after_one_click(host, elbow, from_command):
    with scripted_server(bare_images(read_sweep(elbow.sweep, elbow.config))) as port:
        connect(host, port)
        stop_after(host, 160)
    assert host.logic.nodes.get("Surface") is None
    host.click("trustPoses")
    host.finish()
    assert rms_apart(surface(host), from_command) < 0.05


def test_add_undo_cut_and_a_bad_file(host, elbow, from_command, tmp_path):
    half = with_dropouts(elbow, tmp_path / "half.mha", range(80, 160))
    read_file(host, half.path, elbow.config)
    first = surface(host).area_mm2
    read_file(host, elbow.sweep, elbow.config, "addSweep")
    assert surface(host).area_mm2 > 1.15 * first
    read_file(host, elbow.sweep, "", "addSweep")
    assert "no calibration" in host.find("detail").text
    assert surface(host).area_mm2 > 1.15 * first
    host.click("undoSweep")
    host.finish()
    assert surface(host).area_mm2 == pytest.approx(first)
    areas = []
    for action in ("keepInside", "cutInside"):
        for button in ("showBox", action):
            host.click(button)
        host.finish()
        areas.append(surface(host).area_mm2)
        host.click("undoCut")
        host.finish()
    assert min(areas) > 0.1 * first and sum(areas) == pytest.approx(first, rel=0.1)


def test_a_new_scan_keeps_the_old_surface_and_work_can_be_cancelled(host, elbow):
    read_file(host, elbow.sweep, elbow.config)
    old = host.logic.nodes.get("Surface")
    host.click("startStop")
    host.click("cancel")
    host.finish()
    assert not host.logic.plan.sweeps and not host.logic.error
    assert old.GetScene() is not None and not old.GetDisplayVisibility()


def test_landmarks(host, elbow):
    read_file(host, elbow.sweep, elbow.config)
    mri = slicer.modules.models.logic().AddModel(str(elbow.folder / "mri.stl"), 1)
    host.find("referenceNode").setCurrentNode(mri)
    picked = [1215, 1240, 9015, 9040]
    for name, points in (("scanLandmarks", elbow.true_surface()), ("modelLandmarks", elbow.mri())):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
        slicer.util.updateMarkupsControlPointsFromArray(node, points.vertices[picked])
        host.find(name).setCurrentNode(node)
    host.click("compare")
    host.finish()
    registration = host.logic.results["comparison"]["registration"]
    assert registration["method"] == "landmarks"
    placed = apply(np.array(registration["reference_to_us"]), elbow.mri().vertices[picked])
    assert np.abs(placed - elbow.true_surface().vertices[picked]).max() < 1


def test_a_real_limb_live_and_from_its_file(host, data, run, tmp_path):
    run("reconstruct", data / LIMB[0], "--config", data / LIMB[1], "--tissue", "bone", "--out", tmp_path)
    expected = read_mesh(tmp_path / "surface.stl")[0]
    host.choose("tissue", "bone")
    with ReplayServer(read_sweep(data / LIMB[0], data / LIMB[1]), 0) as server:
        connect(host, server.port)
        stop_after(host, 21)
    assert rms_apart(surface(host), expected) < 0.05
    read_file(host, data / LIMB[0], data / LIMB[1])
    assert rms_apart(surface(host), expected) < 0.05


def test_the_self_tests(host):
    host.module.UltrasoundCartilageSegTest().runTest()
    assert host.logic.results["comparison"]["coverage"] > 0.2


def test_correct_frames_fine_tune_and_use_the_new_model(host, elbow, tmp_path):
    read_file(host, elbow.sweep, elbow.config)
    host.find("datasetFolder").text = str(tmp_path)
    host.click("proposeFrames")
    host.finish()
    host.click("editFrame")
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    nodes = editor.GetSegmentationNode(), "cartilage", editor.GetSourceVolumeNode()
    drawn = slicer.util.arrayFromSegmentBinaryLabelmap(*nodes)
    np.testing.assert_array_equal(drawn[0], host.logic.retraining.proposals[0].mask)
    drawn[0, 100:104, 30:90] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(drawn, *nodes)
    host.click("acceptFrame")
    np.testing.assert_array_equal(Image.open(next((tmp_path / "masks").glob("*.png"))), drawn[0])
    host.click("skipFrame")
    for _ in range(18):
        host.click("acceptFrame")
    assert not host.find("acceptFrame").isEnabled()
    host.find("minutes").value = 0.1
    host.click("train")
    assert host.find("startStop").isEnabled()
    host.waitFor(lambda: not host.logic.retraining.isTraining)
    assert re.search(r"cartilage [01]\.\d+ → [01]\.\d+", host.find("trainingOutcome").text)
    host.click("useModel")
    host.click("rebuild")
    host.finish()
    checksum = hashlib.sha256(host.logic.retraining.model.read_bytes()).hexdigest()
    assert host.logic.results["settings"]["model"]["sha256"] == checksum


def test_calibrating_hands_the_device_set_to_the_scan(host, data):
    host.find("deviceSet").text = str(data / "plus/PlusDeviceSet_fCal_Sim_SpatialCalibration_2.0.xml")
    host.find("calibrationSweep").text = str(data / "plus/fCal_Test_Validation_3NWires_fCal2.0.igs.mha")
    for step, outcome in (("space", "held-out"), ("check", "PASS")):
        host.choose("calibrationStep", step)
        host.click("calibrate")
        host.logic.calibration.wait(120)
        assert outcome in host.find("calibrationOutcome").text
    assert Path(host.find("calibrationFile").text).name == "calibrated.xml"


def test_a_fracture_is_drawn_measured_and_compared_with_before(
    host, fractured, answer, tmp_path, monkeypatch
):
    read_file(host, *fractured)
    assert "Largest step" in host.find("detail").text
    line = slicer.util.arrayFromMarkupsControlPoints(host.logic.nodes.get("Fracture"))
    host.choose("surfaceMap", "thickness_mm")
    assert host.logic.nodes.get("Surface").GetDisplayNode().GetActiveScalarName() == "thickness_mm"
    mesh, points = surface(host), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for piece in np.argsort(-np.bincount(mesh.pieces))[:2]:
        own = mesh.vertices[mesh.pieces == piece]
        points.AddControlPoint(own[np.linalg.norm(own - line[len(line) // 2], axis=1).argmin()].tolist())
    host.find("stepPoints").setCurrentNode(points)
    host.click("measureStep")
    assert host.logic.measurement.wait(60)["step_mm"] == pytest.approx(2, abs=0.6)
    host.logic.export(tmp_path / "before")
    host.finish()
    answer(tmp_path / "before")
    opened = []
    monkeypatch.setattr(host.qt, "QDesktopServices", type("Desktop", (), {"openUrl": opened.append}))
    host.click("compareReduction")
    host.waitFor(lambda: opened and "Before: Break found. Largest step" in host.find("fractureOutcome").text)


def test_sister_studies_from_nodes_and_folders(host, tmp_path, monkeypatch):
    def node(className, points=()):
        made = slicer.mrmlScene.AddNewNodeByClass(className)
        for point in points:
            made.AddControlPoint(point.tolist())
        return made

    def run(task, volume=None):
        if volume:
            made = node("vtkMRMLScalarVolumeNode")
            made.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(volume.ijk_to_ras))
            slicer.util.updateVolumeFromArray(made, volume.voxels.astype(np.uint8))
            host.find("studyVolume").setCurrentNode(made)
        host.choose("studyTask", task)
        host.click("runStudy")
        return host.logic.study.wait(120)

    volume, truth = thyroid(5)
    outline = apply(volume.ijk_to_ras, first_prompts(truth).outlines[0][:, ::-1])
    host.find("studyOutline").setCurrentNode(node("vtkMRMLMarkupsClosedCurveNode", outline))
    assert run("volume", volume)["volume_ml"] == pytest.approx(truth.sum() * 0.096e-3, rel=0.2)
    assert host.logic.nodes.get("StudySegmentation").GetSegmentation().GetSegment("thyroid")
    mask, (tip, _) = needle_phantom(0)
    run("needle", mask)
    assert slicer.util.arrayFromMarkupsControlPoints(host.logic.nodes.get("Needle"))[1] == pytest.approx(
        tip, abs=1.5
    )
    simulate_muscles(tmp_path / "set", 3)
    monkeypatch.setattr(host.qt, "QDesktopServices", type("Desktop", (), {"openUrl": [].append}))
    host.find("studyFolder").text = str(tmp_path / "set")
    assert len(run("area")["areas"]) == 3 and "3 measured" in host.find("studyOutcome").text


def test_a_stored_scene_opens_whole(host):
    assert slicer.mrmlScene.ReadFromMRB(str(STORED / "scene.mrb"), True)
    assert host.logic.results["fracture"]["max_step_mm"] > 1 and "Largest step" in host.find("detail").text
    assert surface(host).area_mm2 == pytest.approx(host.logic.results["surface"]["area_mm2"], rel=1e-3)
    assert host.logic.nodes.get("Fracture") and len(host.logic.plan.sweeps) == 1
