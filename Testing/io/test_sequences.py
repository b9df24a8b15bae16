import contextlib
import gzip

import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

from Testing.support import NWIRE_CONFIG
from UltrasoundCartilageSegLib import InputError, read_sweep
from UltrasoundCartilageSegLib.io.sequence_writer import write_sequence

FRAMES = np.random.default_rng(0).integers(0, 256, (8, 30, 40), np.uint8)
FIELDS = [
    {
        "ImageToReferenceTransform": f"0.1 0 0 10 0 0.1 0 20 0 0 0.1 {index} 0 0 0 1",
        "ImageToReferenceTransformStatus": "OK",
        "Timestamp": str(index / 10),
    }
    for index in range(len(FRAMES))
]


def pixels_of(path):
    return np.array([frame.pixels for frame in read_sweep(path) if frame.pixels is not None])


@pytest.fixture
def plain(tmp_path):
    write_sequence(tmp_path / "sweep.mha", FRAMES, FIELDS, compress=False)
    return tmp_path / "sweep.mha"


@pytest.mark.parametrize("compress", [False, True])
def test_simpleitk_reads_what_we_write(tmp_path, compress):
    write_sequence(tmp_path / "a.mha", FRAMES, FIELDS, compress)
    image = SimpleITK.ReadImage(str(tmp_path / "a.mha"))
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(image), FRAMES)
    assert image.GetMetaData("Seq_Frame0003_Timestamp") == "0.3"


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nhdr"])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_we_read_what_simpleitk_writes(tmp_path, name, compress, dtype):
    image = SimpleITK.GetImageFromArray(FRAMES.astype(dtype))
    image.SetMetaData("UltrasoundImageOrientation", "MF")
    SimpleITK.WriteImage(image, str(tmp_path / name), compress)
    np.testing.assert_array_equal(pixels_of(tmp_path / name), FRAMES)


@pytest.mark.parametrize(("letters", "axes"), [("UFD", (2,)), ("MND", (1,)), ("UNA", (1, 2))])
def test_orientation_moves_pixels_and_not_poses(plain, letters, axes):
    before = read_sweep(plain).poses
    plain.write_bytes(plain.read_bytes().replace(b"= MFA", f"= {letters}".encode()))
    np.testing.assert_array_equal(pixels_of(plain), np.flip(FRAMES, axes))
    np.testing.assert_array_equal(read_sweep(plain).poses, before)


def test_colour_as_plus_writes_it(plain):
    header = plain.read_bytes()[: -FRAMES.size]
    header = header.replace(b"DimSize = ", b"ElementNumberOfChannels = 3\nDimSize = 3 ")
    plain.write_bytes(header.replace(b"Kinds = ", b"Kinds = vector ") + FRAMES.repeat(3).tobytes())
    np.testing.assert_array_equal(pixels_of(plain), FRAMES)


@pytest.mark.parametrize("form", ["plain", "zlib", "gzip"])
def test_a_cut_off_file_yields_its_whole_frames(tmp_path, form):
    path = tmp_path / ("a.nrrd" if form == "gzip" else "a.mha")
    if form == "gzip":
        header = b"NRRD0004\ntype: uint8\nsizes: 40 30 8\nencoding: gz\n\n"
        path.write_bytes(header + gzip.compress(FRAMES.tobytes()))
    else:
        write_sequence(path, FRAMES, FIELDS, form == "zlib")
    path.write_bytes(path.read_bytes()[: -int(2.5 * FRAMES[0].size)])
    np.testing.assert_array_equal(pixels_of(path), FRAMES[:5])
    assert "3 of its 8 frames are lost" in read_sweep(path).notes[0]


def test_damaged_pixels_are_refused(tmp_path, plain):
    write_sequence(tmp_path / "z.mha", FRAMES, FIELDS)
    damaged = bytearray((tmp_path / "z.mha").read_bytes())
    damaged[-2000] ^= 0xFF
    (tmp_path / "z.mha").write_bytes(damaged)
    plain.write_bytes(plain.read_bytes().replace(b"\n", b"\r\n"))
    for path in (tmp_path / "z.mha", plain):
        with pytest.raises(InputError, match="damaged"):
            pixels_of(path)


def test_invalid_and_wild_frames_are_counted_and_never_placed(tmp_path):
    fields = [dict(each) for each in FIELDS * 2]
    fields[1]["ImageToReferenceTransformStatus"] = "MISSING"
    del fields[2]["ImageToReferenceTransformStatus"]
    fields[3]["ImageStatus"] = "INVALID"
    fields[9]["ImageToReferenceTransform"] = "0.1 0 0 900 0 0.1 0 20 0 0 0.1 1 0 0 0 1"
    write_sequence(tmp_path / "a.mha", [*FRAMES, *FRAMES], fields)
    sweep = read_sweep(tmp_path / "a.mha")
    assert [n for n, frame in enumerate(sweep) if frame.image_to_reference is None] == [1, 2, 3, 9]
    assert list(sweep.rejected.values()) == [1, 1, 1, 1]


@given(st.lists(st.tuples(st.integers(0, 1500), st.binary(max_size=4)), max_size=4), st.booleans())
def test_a_mangled_header_reads_or_is_refused_plainly(tmp_path_factory, edits, compress):
    path = tmp_path_factory.getbasetemp() / "mangled.mha"
    write_sequence(path, FRAMES, FIELDS, compress)
    content = bytearray(path.read_bytes())
    for place, junk in edits:
        content[place : place + 1] = junk
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        for frame in read_sweep(path):
            assert (frame.image_to_reference is None) == bool(frame.rejection)


def test_plus_metafile_and_nrrd_hold_the_same_sweep(data):
    metafile, nrrd = (
        read_sweep(data / f"plus/NwirePhantomFreehand.igs.{suffix}", data / NWIRE_CONFIG)
        for suffix in ("mha", "nrrd")
    )
    peer = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(metafile.path)))
    np.testing.assert_array_equal([frame.pixels for frame in nrrd], peer)
    np.testing.assert_array_equal([frame.pixels for frame in metafile], peer)
    np.testing.assert_allclose(metafile.poses, nrrd.poses)


def test_a_cropped_sweep_lies_where_the_whole_one_does(data):
    whole = read_sweep(data / "plus/NwirePhantomFreehand.igs.mha", data / NWIRE_CONFIG)
    config = data / "plus/PlusDeviceSet_OpenIGTLinkCommandsTest.xml"
    cropped = read_sweep(data / "plus/NwirePhantomFreehandCropped.igs.mha", config)
    np.testing.assert_allclose(cropped.poses[0] @ (0, 0, 0, 1), whole.poses[0] @ (335, 285, 0, 1))


def test_real_colour_and_tracker_only_files(data):
    assert next(iter(read_sweep(data / "plus/ColorNrrdSample.igs.nrrd"))).pixels.shape == (
        648,
        1152,
    )
    for name, count in (
        ("WaterTankBottomTranslationTrackerBuffer", 5000),
        ("TransformInterpolationTest", 500),
    ):
        sweep = read_sweep(data / f"plus/{name}.igs.mha")
        assert len(sweep) == count
        assert "tracking only" in sweep.problem
