import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from UltrasoundCartilageSegLib import InputError
from UltrasoundCartilageSegLib.core.frames import TrackedFrame
from UltrasoundCartilageSegLib.core.poses import Calibration, PoseChain
from UltrasoundCartilageSegLib.core.transforms import format_matrix, random_rigid, split_name

PIXELS = np.diag([0.1, 0.1, 0.1, 1])


def fields_of(**matrices):
    fields = {f"{name}Transform": format_matrix(value) for name, value in matrices.items()}
    return fields | {f"{name}TransformStatus": "OK" for name in matrices}


def pose_of(chain, fields):
    frame = TrackedFrame(None, fields=fields)
    chain.place(frame)
    return frame.rejection or frame.image_to_reference


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("ToolToTracker", ("Tool", "Tracker")),
        ("probeTo3DCameraTransform", ("Probe", "3DCamera")),
        ("Timestamp", None),
        ("AToBToC", None),
    ],
)
def test_names_split_as_in_plus(name, ends):
    assert split_name(name) == ends


@given(st.integers(0, 10_000), st.lists(st.booleans(), min_size=1, max_size=5))
def test_a_chain_composes_whichever_way_its_links_are_stored(seed, inverted):
    rng = np.random.default_rng(seed)
    frames = ["Probe", *(f"Frame{n}" for n in range(len(inverted) - 1)), "Reference"]
    expected, stored = PIXELS, {}
    for start, end, flip in zip(frames, frames[1:], inverted, strict=False):
        step = random_rigid(rng, 200)
        expected = step @ expected
        stored[f"{end}To{start}" if flip else f"{start}To{end}"] = np.linalg.inv(step) if flip else step
    chain = PoseChain(Calibration({"ImageToProbe": PIXELS}), list(stored))
    np.testing.assert_allclose(pose_of(chain, fields_of(**stored)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ProbeToReferenceTransformStatus": "out_of_view"}, "OUT_OF_VIEW"),
        ({"ProbeToReferenceTransformStatus": "OKAY"}, "OKAY"),
        ({"ProbeToReferenceTransform": "0 " * 15 + "1"}, "not a valid matrix"),
        ({"ProbeToReferenceTransform": "nan " * 16}, "not a valid matrix"),
    ],
)
def test_a_bad_link_gives_a_reason_and_no_pose(change, reason):
    chain = PoseChain(Calibration({"ImageToProbe": PIXELS}), ["ProbeToReference"])
    assert reason in pose_of(chain, fields_of(ProbeToReference=np.eye(4)) | change)


def test_the_tracker_stands_in_only_when_nothing_else_could_be_the_patient():
    calibration = Calibration({"ImageToProbe": PIXELS})
    assert PoseChain(calibration, ["ProbeToPolaris", "StylusToPolaris"]).reference_frame == "Polaris"
    with pytest.raises(InputError, match="--reference-frame"):
        PoseChain(calibration, ["ProbeToPolaris", "ArmToPolaris"])


def test_a_given_calibration_wins_over_the_recorded_one():
    chain = PoseChain(Calibration({"ImageToProbe": PIXELS}), ["ImageToReference", "ProbeToReference"])
    fields = fields_of(ImageToReference=np.diag([0.2, 0.2, 0.2, 1]), ProbeToReference=np.eye(4))
    np.testing.assert_allclose(pose_of(chain, fields), PIXELS)
