"""A model that cannot be compared costs the panel nothing of its scan."""

import numpy as np

from Testing.panel.test_panel import read_file, surface
from Testing.panel.test_what_is_shown import export
from UltrasoundCartilageSegLib.core.transforms import rigid
from UltrasoundCartilageSegLib.io.meshes import write_stl


def test_the_doubt_is_shown_and_exported_with_the_scan(host, elbow, tmp_path):
    read_file(host, elbow.sweep, elbow.config)
    fracture = host.logic.results["fracture"]
    write_stl(tmp_path / "far.stl", elbow.mri().moved(rigid(np.zeros(3), [500, 0, 0])))
    host.logic.compare(tmp_path / "far.stl", register=False)
    shown = host.logic.wait()
    assert shown["comparison"] is None and shown["fracture"] == fracture and surface(host).area_mm2 > 500
    assert shown["comparison_problem"] in host.logic.summary
    assert export(host, tmp_path / "out") == shown
