"""Frames from nodes, as SlicerIGT's connector and a sequence browser provide them."""

import numpy as np
import slicer

from UltrasoundCartilageSegLib import read_sweep
from UltrasoundCartilageSegLib.io.polydata import from_polydata


def mean_error(host, elbow):
    surface = from_polydata(host.logic.nodes.get("Surface").GetPolyData())
    return elbow.true_surface().closest(surface.vertices)[0].mean()


def start(host, node):
    host.choose("source", "scene")
    host.find("imageNode").setCurrentNode(node)
    host.click("startStop")


def test_a_connectors_image_is_fused_only_while_its_attributes_vouch_for_it(host, elbow):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Image_Reference")
    start(host, node)
    for number, frame in enumerate(read_sweep(elbow.sweep, elbow.config)):
        hidden = 50 <= number < 70
        fields = frame.fields | {"ProbeToTrackerTransformStatus": "MISSING" if hidden else "OK"}
        for name, value in fields.items():
            node.SetAttribute(f"OpenIGTLink.{name}", value)
        pose = frame.image_to_reference.copy()
        pose[:3, 3] += 3 * hidden
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(pose))
        slicer.util.updateVolumeFromArray(node, frame.pixels[None])
        host.logic.jobs.tick()
        slicer.app.processEvents()
    host.click("startStop")
    host.finish()
    assert host.logic.results["frames"] == {
        "total": 160,
        "used": 140,
        "rejected": {"ImageToReference is MISSING": 20},
    }
    assert mean_error(host, elbow) < 0.15


def test_a_browser_under_its_transforms_needs_trust_and_skips_stale_poses(host, elbow):
    scene = slicer.mrmlScene
    images, poses = (scene.AddNewNodeByClass("vtkMRMLSequenceNode", name) for name in ("Image", "Probe"))
    for number, frame in enumerate(read_sweep(elbow.sweep, elbow.config)):
        volume = slicer.vtkMRMLScalarVolumeNode()
        slicer.util.updateVolumeFromArray(volume, frame.pixels[None])
        images.SetDataNodeAtValue(volume, str(frame.time_s))
        if not 30 <= number < 40:
            transform = slicer.vtkMRMLLinearTransformNode()
            probe = frame.image_to_reference @ np.linalg.inv(elbow.image_to_probe)
            slicer.util.updateTransformMatrixFromArray(transform, probe)
            poses.SetDataNodeAtValue(transform, str(frame.time_s))
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    for sequence in (images, poses):
        browser.AddSynchronizedSequenceNode(sequence)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    browser.GetProxyNode(images).SetAndObserveTransformNodeID(browser.GetProxyNode(poses).GetID())
    calibration = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "ImageToProbe")
    slicer.util.updateTransformMatrixFromArray(calibration, elbow.image_to_probe)
    host.find("calibrationNode").setCurrentNode(calibration)
    start(host, browser.GetProxyNode(images))
    host.finish()
    assert "trust" in host.find("detail").text
    host.click("trustPoses")
    host.finish()
    assert host.logic.results["frames"]["used"] == 150
    assert mean_error(host, elbow) < 0.15
