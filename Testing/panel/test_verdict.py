"""The banner and the surface's colours belong to the result on screen."""

import numpy as np
import pytest
import slicer

from Testing.panel.test_panel import read_file
from Testing.panel.test_what_is_shown import reload
from Testing.support import STORED
from UltrasoundCartilageSegLib.io.meshes import write_stl
from UltrasoundCartilageSegLib.report.appearance import GREEN, RED

LEGEND = ["Intact", "Not assessed", "Suspect", "Broken"]


def banner(host):
    return host.find("status").text


def legend(host):
    display = host.logic.nodes.get("Surface").GetDisplayNode()
    assert display.GetVisibility() and display.GetActiveScalarName() == "continuity"
    colours = display.GetColorNode()
    return [colours.GetColorName(index) for index in range(colours.GetNumberOfColors())]


def blue_and_red_pixels(host):
    red, green, blue = np.moveaxis(host.views[1].picture().astype(int), -1, 0)
    return ((blue > green) & (green > 1.4 * red)).sum(), ((red > 60) & (red > 4 * green)).sum()


def test_the_banner_follows_the_scan(host, fractured, elbow, tmp_path):
    read_file(host, *fractured)
    assert banner(host) == "Break found" and RED in host.find("status").styleSheet
    assert legend(host) == LEGEND and host.find("surfaceMap").currentData == "continuity"
    before = blue_and_red_pixels(host)
    reload(host, tmp_path / "broken.mrb")
    assert banner(host) == "Break found" and legend(host) == LEGEND
    assert min(before) > 200 and blue_and_red_pixels(host) == pytest.approx(before, rel=0.2)

    host.logic.compare(fractured[0].with_name("mri.stl"))
    assert "A fragment of" in host.logic.wait()["fracture"]["message"] in host.find("detail").text
    assert "proud by" in host.logic.nodes.get("Fragments").GetNthControlPointLabel(0)

    line = slicer.util.arrayFromMarkupsControlPoints(host.logic.nodes.get("Fracture"))
    host.click("showBox")
    points = slicer.util.arrayFromModelPoints(host.logic.nodes.get("Surface"))
    box = host.logic.nodes.get("Box")
    box.SetCenter(*points[np.linalg.norm(points - line.mean(0), axis=1).argmax()].tolist())
    box.SetSize(24, 24, 24)
    host.click("keepInside")
    assert banner(host).endswith("…")
    host.finish()
    assert banner(host) in ("Scan incomplete", "Scanned area intact")
    assert not host.logic.nodes.get("Fracture") and not host.logic.nodes.get("Fragments")

    read_file(host, tmp_path / "absent.mha", elbow.config)
    assert banner(host) == "Not done" and "Still on screen, from before" in host.find("detail").text
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "broken.mrb"), False)
    assert banner(host) == "Break found"
    read_file(host, elbow.sweep, "")
    assert banner(host) == "No result" and "Break" not in host.find("detail").text


def test_a_misfit_is_announced_for_as_long_as_its_comparison_lasts(host, elbow, tmp_path):
    read_file(host, elbow.sweep, elbow.config)
    write_stl(tmp_path / "large.stl", elbow.mri().moved(np.diag([1.15, 1.15, 1.15, 1])))
    warning = host.find("warning")
    host.logic.compare(tmp_path / "large.stl")
    host.finish()
    assert warning.isVisible() and "does not match the scan" in warning.text
    host.choose("surfaceMap", "excess_mm")
    assert host.logic.nodes.get("Distances").GetDisplayNode().GetActiveScalarName() == "excess_mm"
    host.choose("surfaceMap", "continuity")
    assert legend(host) == LEGEND and not host.logic.nodes.get("Distances").GetDisplayVisibility()
    host.choose("tissue", "bone")
    host.click("rebuild")
    assert banner(host) != host.logic.results["fracture"]["headline"]
    assert host.logic.wait()["fracture"]["headline"] == banner(host)
    assert legend(host) == LEGEND and not warning.isVisible()


@pytest.mark.parametrize("name", ["scene.mrb", "scene-2.mrb", "scene-compared.mrb"])
def test_a_scene_of_the_release_is_never_clear(host, name):
    assert slicer.mrmlScene.ReadFromMRB(str(STORED / name), True)
    assert banner(host) == "No verdict" and GREEN not in host.find("status").styleSheet
    assert host.find("warning").isVisible() and "Rebuild" in host.find("warning").text
    host.choose("surfaceMap", "continuity")
    assert "no such map" in host.find("fractureOutcome").text
