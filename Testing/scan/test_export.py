"""What a result's files say, and what they must not."""

import hashlib
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from Testing.support import ROOT
from UltrasoundCartilageSegLib import Reference, compare, compare_reduction, read_sweep, reconstruct
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference_for
from UltrasoundCartilageSegLib.core.tissues import TISSUES
from UltrasoundCartilageSegLib.findings.verdict import Continuity
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence
from UltrasoundCartilageSegLib.io.volumes import write_segmentation
from UltrasoundCartilageSegLib.scan.building import with_comparison
from UltrasoundCartilageSegLib.segmentation.model_file import load_model, model_bytes

NAME = "Rosalind_Quaglia"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir() if NAME.encode() in path.read_bytes())


def point_map(path, name):
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return vtk_to_numpy(reader.GetOutput().GetPointData().GetArray(name))


@pytest.fixture(scope="module")
def named(elbow, tmp_path_factory):
    """The command's arguments, with every input named after the patient."""
    folder = tmp_path_factory.mktemp(NAME)
    sweep, config, mri, model = (folder / f"{NAME}.{end}" for end in ("mha", "xml", "stl", "safetensors"))
    sweep.write_bytes(elbow.sweep.read_bytes()[: -(384**2)])  # cut off, so that it has a note
    shutil.copy(elbow.config, config)
    shutil.copy(elbow.folder / "mri.stl", mri)
    network, card = load_model()
    card.training["fine_tuned_from"] = f"{NAME}-first.safetensors"
    model.write_bytes(model_bytes(network, card))
    return [sweep, "--config", config, "--reference", mri, "--model", model]


def test_no_input_is_named(named, run, tmp_path):
    scan = tmp_path / NAME
    run("reconstruct", *named, "--out", scan)
    assert names_in(scan) == []
    results = json.loads((scan / "results.json").read_text(encoding="utf-8"))
    assert "cut off" in results["notes"][0]
    for path in named[::2]:
        assert hashlib.sha256(path.read_bytes()).hexdigest()[:12] in (scan / "report.html").read_text("utf-8")
    compare(shutil.copy(scan / "surface.stl", tmp_path / f"{NAME}.stl"), named[4], out=tmp_path / "compared")
    compare_reduction(scan, scan, tmp_path / "reduced")
    assert names_in(tmp_path / "compared") == names_in(tmp_path / "reduced") == []


def test_names_come_back_on_request(named, run, tmp_path):
    run("reconstruct", *named, "--out", tmp_path, "--keep-names")
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    (sweep,), reference = results["inputs"].values()
    given = [sweep["file"], sweep["config"], reference["file"], results["settings"]["model"]["file"]]
    assert given == [path.name for path in named[::2]]


def test_a_bone_reference_keeps_the_thickness_and_the_articular_view(elbow, elbow_result, tmp_path):
    reference = Reference(elbow.folder / "mri.stl", surface="bone")
    result = with_comparison(elbow_result, load_reference_for(reference, TISSUES["cartilage"]))
    page = result.save(tmp_path / "bone").read_text(encoding="utf-8")
    articular_page = elbow_result.save(tmp_path / "articular").read_text(encoding="utf-8")
    overview = re.compile(r'alt="The articular surface" src="([^"]+)"')
    assert overview.search(page)[1] == overview.search(articular_page)[1]
    assert "Thickness (mm)" in page and "measured on the bone side" in page
    thickness_mm = point_map(tmp_path / "articular/surface.vtp", "thickness_mm")
    np.testing.assert_allclose(point_map(tmp_path / "bone/articular.vtp", "thickness_mm"), thickness_mm)
    on_bone_side = point_map(tmp_path / "bone/surface.vtp", "thickness_mm")
    assert np.nanmedian(on_bone_side) == pytest.approx(np.nanmedian(thickness_mm), abs=0.05)
    assert np.median(point_map(tmp_path / "bone/surface.vtp", "distance_mm")) < 0.15
    # One direction of sweeps shows nothing intact, on either side.
    assert set(point_map(tmp_path / "bone/surface.vtp", "continuity")) == {Continuity.NOT_ASSESSED}


def test_a_result_cannot_be_changed(elbow_result):
    with pytest.raises(AttributeError):
        elbow_result.comparison = None
    before = json.dumps(elbow_result.to_dict())
    for section in elbow_result.to_dict().values():
        for entry in section.values() if isinstance(section, dict) else ():
            if isinstance(entry, dict | list):
                entry.clear()
    assert json.dumps(elbow_result.to_dict()) == before


def test_a_surface_that_lives_until_the_end_makes_no_noise(elbow):
    program = (
        "import gc, sys; from UltrasoundCartilageSegLib import compare\n"
        "surface = compare(sys.argv[1], sys.argv[1], register=False).surface\n"
        "surface.closest(surface.vertices[:1])\n"
        "cycle = [surface]; cycle.append(cycle); gc.freeze()"  # as the command does, to exit sooner
    )
    done = subprocess.run(
        [sys.executable, "-c", program, elbow.folder / "mri.stl"], cwd=ROOT, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_segment_names_and_a_scanners_own_fields_are_left_out(elbow, elbow_result, run, tmp_path):
    write_segmentation(tmp_path / "mri.seg.nrrd", elbow_result.solid, NAME)
    options = {"segment": NAME, "register": False, "out": tmp_path / "compared"}
    found = compare(elbow_result.surface, Reference(tmp_path / "mri.seg.nrrd"), **options)
    assert found.registration.method == "none" and names_in(tmp_path / "compared") == []
    fields = [each | {"PatientName": NAME} for each in elbow.frame_fields()[:3]]
    write_sequence(tmp_path / "a.mha", map(elbow.frame, range(3)), fields)
    run("segment", tmp_path / "a.mha", "--config", elbow.config, "--out", tmp_path / "masks")
    assert names_in(tmp_path / "masks") == []


def test_the_checksums_cover_a_pose_tables_images(elbow, segmenter, tmp_path):
    frames = list(read_sweep(elbow.sweep, elbow.config))[:50]
    rows = [",".join(["file", *(f"m{row}{column}" for row in range(3) for column in range(4))])]
    for number, frame in enumerate(frames):
        Image.fromarray(frame.pixels).save(tmp_path / f"{number}.bmp")
        rows.append(",".join([f"{number}.bmp", *map(str, frame.image_to_reference[:3].flat)]))
    (tmp_path / "poses.csv").write_text("\n".join(rows))
    before = reconstruct(tmp_path / "poses.csv", model=segmenter).to_dict()["inputs"]
    Image.fromarray(frames[0].pixels // 2).save(tmp_path / "0.bmp")
    assert reconstruct(tmp_path / "poses.csv", model=segmenter).to_dict()["inputs"] != before
