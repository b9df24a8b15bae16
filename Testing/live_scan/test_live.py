import errno
import json
import subprocess
import sys
import time

import numpy as np
import pytest

from Testing.support import (
    LIMB,
    ROOT,
    bare_images,
    free_port,
    rms_apart,
    scripted_server,
    sheet,
    with_dropouts,
)
from UltrasoundCartilageSegLib import InputError, ReplayServer, live, read_sweep, reconstruct
from UltrasoundCartilageSegLib.core.frames import TrackedFrame
from UltrasoundCartilageSegLib.igtl.contents import image_content, transform_content
from UltrasoundCartilageSegLib.igtl.framing import Message
from UltrasoundCartilageSegLib.io import recording
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.live_scan.monitor import Monitor


@pytest.fixture
def scan(tmp_path, segmenter):
    def run(port, frames, **options):
        def has_all(status):
            return status.frames >= frames

        return live(tmp_path / "out", port=port, seconds=60, model=segmenter, should_stop=has_all, **options)

    return run


def tracked_stream(sweep, stamps):
    for stamp, frame in zip(stamps, sweep, strict=False):
        pose = frame.image_to_reference
        image = Message("IMAGE", "Image_Reference", stamp << 28, image_content(frame.pixels, pose))
        yield (
            image.pack()
            + Message("TRANSFORM", "ProbeToReference", stamp << 28, transform_content(pose)).pack()
        )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("calibrated_by", ["server", "client"])
def test_live_equals_file_and_its_own_recording_despite_a_hidden_marker(
    elbow, scan, segmenter, tmp_path, version, calibrated_by
):
    sweep = with_dropouts(elbow, tmp_path / "a.mha", [*range(0, 4), *range(50, 75)])
    served, config = (sweep, None) if calibrated_by == "server" else (read_sweep(sweep.path), elbow.config)
    with ReplayServer(served, 0, frame_rate=0, highest_version=version) as server:
        result = scan(server.port, 160, config=config)
    assert (result.frames_used, sum(result.frames_rejected.values())) == (131, 29)
    assert rms_apart(result.surface, reconstruct(sweep, model=segmenter).surface) < 0.05
    recorded = read_sweep(tmp_path / "out/recording.igs.mha")
    np.testing.assert_allclose(recorded.poses, sweep.poses, atol=1e-3)
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(recorded, sweep, strict=True))


def test_the_commands_on_a_real_limb(data, run, segmenter, tmp_path):
    sweep, port = read_sweep(data / LIMB[0], data / LIMB[1]), free_port()
    line = [
        sys.executable,
        "-m",
        "UltrasoundCartilageSegLib",
        "replay",
        sweep.path,
        "--config",
        sweep.config_path,
    ]
    with subprocess.Popen([*line, "--port", str(port)], cwd=ROOT, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        done = run("live", "--port", port, "--seconds", 6, "--tissue", "bone", "--out", tmp_path)
        server.kill()
    results = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert results["frames"]["used"] == 21 and done.stdout.splitlines()[0] == results["fracture"]["message"]
    from_file = reconstruct(sweep, tissue="bone", model=segmenter).surface
    assert rms_apart(read_mesh(tmp_path / "surface.stl")[0], from_file) < 0.05
    assert "already exists" in run("live", "--port", port, "--seconds", 1, "--out", tmp_path).stderr


def test_poses_that_nothing_vouches_for_are_recorded_but_need_trust(
    elbow, elbow_result, scan, segmenter, tmp_path
):
    stream = list(bare_images(read_sweep(elbow.sweep, elbow.config)))
    with scripted_server(stream) as port, pytest.raises(InputError, match="--trust-poses"):
        scan(port, 160)
    recorded = read_sweep(tmp_path / "out/recording.igs.mha")
    with pytest.raises(InputError, match="--trust-poses"):
        reconstruct(recorded, model=segmenter)
    assert (
        rms_apart(reconstruct(recorded, model=segmenter, trust_poses=True).surface, elbow_result.surface)
        < 0.05
    )
    with scripted_server(stream) as port:
        assert scan(port, 160, trust_poses=True, overwrite=True).frames_used == 160


def test_trust_never_covers_a_stream_that_shows_validity(elbow, scan, tmp_path):
    sweep = with_dropouts(elbow, tmp_path / "a.mha", range(30))
    with ReplayServer(sweep, 0, frame_rate=0, highest_version=1) as server:
        assert scan(server.port, 160, trust_poses=True).frames_used == 130


def test_a_restart_damage_and_a_clock_stepping_back(elbow, elbow_result, scan):
    stamps = [*range(1000, 1040), *range(1, 121)]
    stream = list(tracked_stream(read_sweep(elbow.sweep, elbow.config), stamps))
    stream[20] = stream[20][:500] + b"damage" + stream[20][506:]
    stream[30] = stream[30][:42] + b"\xff" * 8 + stream[30][50:]  # the body's size
    stream[60:61] = stream[60][:30], stream[60][30:]
    with scripted_server([*stream[:101], stream[101][:900]], stream[101:]) as port:
        result = scan(port, 158)
    assert result.frames_used == 158
    assert "2 damaged messages" in result.notes[0]
    assert rms_apart(result.surface, elbow_result.surface) < 0.05


def test_a_changed_image_size_is_recorded_and_never_fused(elbow, scan, tmp_path):
    frames = list(read_sweep(elbow.sweep, elbow.config))
    for frame in frames[80:]:
        frame.pixels = frame.pixels[20:]
    with scripted_server(tracked_stream(frames, range(1, 200))) as port:
        assert scan(port, 160).frames_rejected == {"image size or depth changed": 80}
    later = read_sweep(tmp_path / "out/recording-2.igs.mha")
    assert (len(later), len(later.poses)) == (80, 0)
    with pytest.raises(InputError, match="80 x image size or depth changed.*calibrated for"):
        reconstruct(read_sweep(later.path, elbow.config))


def test_a_full_disk_stops_the_recording_and_not_the_scan(elbow, scan, tmp_path, monkeypatch):
    write = recording._Part._write

    def write_until_full(part, offset, data):
        write(part, offset, data[:1000] if part.count == 50 else data)
        if part.count == 50:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(recording._Part, "_write", write_until_full)
    with ReplayServer(read_sweep(elbow.sweep, elbow.config), 0, frame_rate=0) as server:
        result = scan(server.port, 160)
    assert result.frames_used == 160
    assert "Recording stopped after 50 frames" in result.notes[0]
    assert len(read_sweep(tmp_path / "out/recording.igs.mha").poses) == 50


def test_a_killed_scan_leaves_every_frame_it_received(elbow, tmp_path):
    path = tmp_path / "recording.igs.mha"
    with ReplayServer(sweep := read_sweep(elbow.sweep, elbow.config), 0, frame_rate=60) as server:
        line = [sys.executable, "-m", "UltrasoundCartilageSegLib", "live", "--port", str(server.port)]
        with subprocess.Popen([*line, "--out", tmp_path], cwd=ROOT) as process:
            assert server.finished.wait(60)
            time.sleep(1)
            process.kill()
    assert all(np.array_equal(a.pixels, b.pixels) for a, b in zip(read_sweep(path), sweep, strict=True))


def test_silence_is_explained(elbow, segmenter, tmp_path):
    with pytest.raises(InputError, match="Nothing answers"):
        live(tmp_path, port=free_port(), seconds=0.5, model=segmenter)
    server = ReplayServer(read_sweep(elbow.sweep, elbow.config), 0)
    with server, pytest.raises(InputError, match="sends Image_Reference, not Other"):
        live(tmp_path, port=server.port, seconds=2, model=segmenter, image_name="Other")


@pytest.mark.parametrize(
    ("step_mm", "tilt_deg", "warnings"),
    [(0.3, 0, []), (2, 0, ["Sweeping too fast"]), (0.3, 50, ["Beam too oblique"])],
)
def test_the_monitor_watches_the_hand(step_mm, tilt_deg, warnings):
    monitor, slope = Monitor(), np.tan(np.radians(tilt_deg))
    for number in range(8):
        pose = np.diag([0.1, 0.1, 0.1, 1])
        pose[2, 3] = number * step_mm
        monitor.saw(number, TrackedFrame(np.zeros((200, 200)), image_to_reference=pose), time.perf_counter())
    monitor.saw_surface(sheet(lambda x, z: (x, 10 + slope * z, z), np.arange(20.0), np.arange(20.0)))
    assert monitor.status(connected=True, trusted=False).warnings == tuple(warnings)


def test_a_recording_carries_the_calibration_that_was_used_and_not_the_servers(elbow, scan, tmp_path):
    wrong = elbow.image_to_probe + 1.5 * np.eye(4, k=3)
    with ReplayServer(read_sweep(elbow.sweep, wrong), 0, frame_rate=0) as server:
        scan(server.port, 160, config=elbow.config)
    recorded = read_sweep(tmp_path / "out/recording.igs.mha")
    np.testing.assert_allclose(recorded.poses, read_sweep(elbow.sweep, elbow.config).poses, atol=1e-3)
