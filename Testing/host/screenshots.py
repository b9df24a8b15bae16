"""Takes the manual's pictures: python -m Testing.host.screenshots, on a (virtual) screen."""

import tempfile
from pathlib import Path

import slicer

from Testing.host.application import Host
from Testing.support import ROOT
from UltrasoundCartilageSegLib import Hardships, simulate_elbow
from UltrasoundCartilageSegLib.simulation.elbow_scan import CONFIG, SWEEP

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        host = Host(folder)
        view = slicer.mrmlScene.GetSingletonNode("1", "vtkMRMLViewNode")
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        host.click("startStop")
        host.waitFor(lambda: host.logic.status and host.logic.status.frames > 175)
        host.screenshot(ROOT / "docs/images/panel-scanning.png")
        host.finish()
        host.screenshot(ROOT / "docs/images/panel-compared.png")
        simulate_elbow(Path(folder), 12, 260, 320, passes="crossing", hardships=Hardships(2, 2))
        host.logic.readFile(Path(folder, SWEEP), Path(folder, CONFIG))
        host.finish()
        host.screenshot(ROOT / "docs/images/panel-fracture.png")
        host.widget.cleanup()
