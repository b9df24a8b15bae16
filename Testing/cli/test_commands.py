import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from UltrasoundCartilageSegLib import read_sweep
from UltrasoundCartilageSegLib.cli.main import app
from UltrasoundCartilageSegLib.core.overlap import dice
from UltrasoundCartilageSegLib.core.transforms import format_matrix, parse_matrix
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence


def assert_refused(done, message):
    assert done.returncode == 1
    assert re.fullmatch(f"Error: .*{message}.*\n", done.stderr), done.stderr


def test_demo(run, tmp_path):
    done = run("demo", "--out", tmp_path)
    assert "RMS" in done.stdout and str(tmp_path / "report.html") in done.stdout
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert results["frames"]["used"] == 450
    assert results["comparison"]["reference_to_us"]["rms_mm"] < 0.2
    again = run("compare", tmp_path / "surface.stl", tmp_path / "mri.stl", "--out", tmp_path, "--overwrite")
    assert_refused(again, "is an input")
    assert (
        run("compare", tmp_path / "surface.stl", tmp_path / "mri.stl", "--out", tmp_path / "c").returncode
        == 0
    )
    assert (tmp_path / "c/registered.stl").exists()


@pytest.mark.parametrize("name", [each.callback.__name__ for each in app.registered_commands])
def test_help_has_an_example(run, name):
    assert f"Example: uscartilage {name}" in run(name, "--help").stdout


def test_info_explains_the_chain_without_loading_torch(run, elbow):
    summary = json.loads(run("info", elbow.sweep, "--config", elbow.config, "--json").stdout)
    assert summary["chain"] == "inverse(ReferenceToTracker) · ProbeToTracker · ImageToProbe"
    assert summary["pixel_size_mm"] == pytest.approx([35 / 384] * 2)
    assert "no calibration" in run("info", elbow.sweep).stdout
    light = "UltrasoundCartilageSegLib.cli.main, UltrasoundCartilageSegLib.comparison.job"
    check = f"import sys, {light}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def in_metres(name, value):
    if not name.endswith("Transform"):
        return value
    matrix = parse_matrix(value)
    matrix[:3, 3] /= 1000
    return format_matrix(matrix)


@pytest.mark.parametrize(
    ("edit", "calibrated", "message"),
    [
        (lambda name, value: value, False, "no calibration.*--config"),
        (
            lambda name, value: "MISSING" if name.endswith("TransformStatus") else value,
            True,
            "valid pose.*view",
        ),
        (in_metres, True, "metres.*1000"),
    ],
)
def test_bad_sweeps_get_one_message_and_no_surface(run, elbow, tmp_path, edit, calibrated, message):
    fields = [{name: edit(name, value) for name, value in each.items()} for each in elbow.frame_fields()[:30]]
    write_sequence(tmp_path / "a.mha", map(elbow.frame, range(30)), fields)
    config = ["--config", elbow.config] if calibrated else []
    assert_refused(run("reconstruct", tmp_path / "a.mha", *config, "--out", tmp_path / "out"), message)
    assert not (tmp_path / "out").exists()


def test_a_missing_file(run, tmp_path):
    assert_refused(run("info", tmp_path / "absent.mha"), "absent.mha")


def test_a_cut_off_sweep_is_reconstructed_and_says_what_was_lost(run, elbow, tmp_path):
    (tmp_path / "cut.mha").write_bytes(elbow.sweep.read_bytes()[: -int(39.5 * 384**2)])
    done = run("reconstruct", tmp_path / "cut.mha", "--config", elbow.config, "--out", tmp_path)
    assert "40 of its 160 frames are lost" in done.stdout
    assert done.stdout.startswith("Scan incomplete.")  # as it runs in one direction
    assert (tmp_path / "surface.stl").exists()


def test_segment_writes_images_and_a_sequence_with_the_same_poses(run, elbow, tmp_path):
    Image.fromarray(elbow.frame(40)).save(tmp_path / "one.png")
    shutil.copy(elbow.sweep, tmp_path)
    inputs = [tmp_path / "one.png", tmp_path / "elbow.igs.mha"]
    for each in inputs:
        run("segment", each, "--pixel-size", 35 / 384, "--out", tmp_path)
    assert len(json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["inputs"]) == 2
    masks = read_sweep(tmp_path / "elbow_masks.igs.mha", elbow.config)
    np.testing.assert_array_equal(masks.poses, read_sweep(elbow.sweep, elbow.config).poses)
    truth = elbow.true_labels(40) == 1
    assert dice(list(masks)[40].pixels == 1, truth) > 0.85
    assert dice(np.asarray(Image.open(tmp_path / "one_cartilage.png")), truth) > 0.85


def test_simulated_frames_form_a_dataset(run, tmp_path):
    run("simulate", "frames", "--count", 3, "--out", tmp_path)
    assert [len(list((tmp_path / name).iterdir())) for name in ("images", "masks")] == [3, 3]
