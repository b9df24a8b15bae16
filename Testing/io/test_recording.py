import numpy as np
import SimpleITK

from UltrasoundCartilageSegLib import read_sweep
from UltrasoundCartilageSegLib.io import recording
from UltrasoundCartilageSegLib.io.recording import Recording, recording_parts

FRAMES = np.random.default_rng(0).integers(0, 256, (40, 10, 14), np.uint8)


def contents(folder):
    frames = [frame for part in recording_parts(folder) for frame in read_sweep(part)]
    return [frame.pixels for frame in frames], [frame.fields["Note"] for frame in frames]


def test_it_is_whole_after_every_frame_and_across_files(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RESERVED_BYTES", 900 * 6)
    tape, notes = Recording(tmp_path), ["x" * (37 * n % 500 + 1) for n in range(len(FRAMES))]
    for count, (pixels, note) in enumerate(zip(FRAMES, notes, strict=True), 1):
        np.testing.assert_array_equal(tape.read(tape.append(pixels, {"Note": note})), pixels)
        np.testing.assert_equal(contents(tmp_path), (list(FRAMES[:count]), notes[:count]))
    tape.close()
    np.testing.assert_equal(contents(tmp_path), (list(FRAMES), notes))
    assert len(recording_parts(tmp_path)) > 1
    assert b"Padding" not in recording_parts(tmp_path)[0].read_bytes()


def test_simpleitk_opens_one_that_was_never_closed(tmp_path):
    tape = Recording(tmp_path)
    for pixels in FRAMES:
        tape.append(pixels, {"Note": "a\nElementDataFile = elsewhere"})
    image = SimpleITK.ReadImage(str(tmp_path / "recording.igs.mha"))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(image), FRAMES)
    tape.close()
