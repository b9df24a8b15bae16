"""Curvilinear probes: finding the fan, and following it."""

import cv2
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from Testing.benchmarks.sources import thickness_bias_mm
from Testing.support import LIMB
from UltrasoundCartilageSegLib import InputError, ReplayServer, live, read_sweep, reconstruct, segment_image
from UltrasoundCartilageSegLib.core.contours import Contour, Placed
from UltrasoundCartilageSegLib.core.fan import Fan, Sector
from UltrasoundCartilageSegLib.core.frames import TrackedFrame
from UltrasoundCartilageSegLib.core.tissues import CARTILAGE
from UltrasoundCartilageSegLib.findings.breaks import read_frames
from UltrasoundCartilageSegLib.findings.limits import LIMITS
from UltrasoundCartilageSegLib.findings.profiles import Profiles
from UltrasoundCartilageSegLib.io.device_set import Clipping, DeviceSet, write_device_set
from UltrasoundCartilageSegLib.io.images import read_image
from UltrasoundCartilageSegLib.io.untracked_images import open_images
from UltrasoundCartilageSegLib.report.samples import Sample
from UltrasoundCartilageSegLib.scan.pipeline import Scan
from UltrasoundCartilageSegLib.segmentation.fan_finder import FanFinder
from UltrasoundCartilageSegLib.segmentation.masks import class_masks
from UltrasoundCartilageSegLib.segmentation.preparation import prepare_still
from UltrasoundCartilageSegLib.segmentation.straightening import Straightening
from UltrasoundCartilageSegLib.simulation.elbow_scan import CONFIG, MASKS, SWEEP, ElbowScan
from UltrasoundCartilageSegLib.simulation.probe import Probe
from UltrasoundCartilageSegLib.worker.display import _drawn
from UltrasoundCartilageSegLib.worker.labelling import propose

SHAPE = (480, 640)
ROWS, COLUMNS = np.indices(SHAPE)
APEX = (330.0, -110.0)
ANGLES_DEG = np.degrees(np.arctan2(COLUMNS - APEX[0], ROWS - APEX[1]))
RADII = np.hypot(COLUMNS - APEX[0], ROWS - APEX[1])
FAN = (np.abs(ANGLES_DEG) < 30) & (RADII > 160) & (RADII < 560)
RECTANGLE = (np.abs(COLUMNS - 330) < 220) & (ROWS > 50)


def speckled(lit, seed=0):
    return (np.random.default_rng(seed).rayleigh(50, lit.shape).clip(0, 255) * lit).astype(np.uint8)


def finder_of(*frames, clipping=None, pixel_mm=(0.1, 0.1)):
    finder = FanFinder()
    for frame in frames:
        finder.follow(frame, pixel_mm, clipping)
    return finder


def astray_deg(sector, apex, lit, aspect=1.0):
    """The worst error in a scan line's direction, over the lower three quarters of the image."""
    rows, columns = (each[len(each) // 4 :] for each in np.nonzero(lit))
    found, _ = sector.fan.from_pixels(columns, rows)
    return np.degrees(np.abs(found - np.arctan2((columns - apex[0]) / aspect, rows - apex[1]))).max()


@settings(max_examples=40)
@given(st.floats(12, 55), st.floats(60, 260), st.floats(280, 360), st.floats(0, 60), st.floats(0.8, 1.25))
def test_any_fan_is_measured(half_deg, face, column, top, aspect):
    row = top - face * np.cos(np.radians(half_deg))
    across, down = (COLUMNS - column) / aspect, ROWS - row
    radii = np.hypot(across, down)
    lit = (np.abs(np.degrees(np.arctan2(across, down))) < half_deg) & (radii > face) & (radii < face + 400)
    sector = finder_of(speckled(lit), pixel_mm=(0.1 * aspect, 0.1)).sector
    assert astray_deg(sector, (column, row), lit, aspect) < 1.5
    assert np.degrees(sector.angles_rad[1]) == pytest.approx(half_deg, abs=1)
    assert sector.fan.apex_row + sector.radii[0] == pytest.approx(row + face, abs=4)


def on_a_screen(image):
    image = image.copy()
    image[:22] = 90
    image[100:300, 615:630] = np.linspace(255, 0, 200)[:, None]
    for row in range(50, 200, 20):
        cv2.putText(image, "Gain 60 dB  C5-2  MI 1.1", (5, row), 0, 0.5, 255)
    return image


HARD_FANS = {
    "text": lambda: on_a_screen(speckled(FAN)),
    "shadow": lambda: speckled(FAN & (np.abs(ANGLES_DEG - 5) > 6)),
    "bone across": lambda: speckled(FAN & (RADII < 290)),
    "lost contact": lambda: speckled(FAN & (ANGLES_DEG < 14)),
    "dark flank": lambda: speckled(FAN & ((ANGLES_DEG < 14) | (RADII < 175))),
    "in a window": lambda: speckled(FAN & (np.abs(COLUMNS - 330) < 170)),
    "trapezoid": lambda: speckled((np.abs(ANGLES_DEG) < 30) & (ROWS > 50)),
    "grey, noisy video": lambda: (
        speckled(FAN) // 2 + np.random.default_rng(1).integers(14, 22, SHAPE, np.uint8)
    ),
    "JPEG": lambda: cv2.imdecode(cv2.imencode(".jpg", speckled(FAN), [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0),
    "sixteen bits": lambda: speckled(FAN) * np.uint16(16),
}


@pytest.mark.parametrize("case", HARD_FANS)
def test_a_hard_fan_is_measured(case):
    sector = finder_of(HARD_FANS[case]()).sector
    assert astray_deg(sector, APEX, FAN) < 2 and np.degrees(sector.angles_rad[1]) == pytest.approx(30, abs=2)
    assert sector.fan.apex_row + sector.radii[0] == pytest.approx(50, abs=8)  # a JPEG block


def test_a_fan_in_air_is_measured_again_on_the_skin_and_then_stays():
    air, skin = [speckled(FAN & (RADII < 215))] * 16, [speckled(FAN)] * 16
    assert astray_deg(finder_of(*air).sector, APEX, FAN) < 2
    sector = finder_of(*air, *skin, *[speckled(RECTANGLE)] * 16).sector
    assert astray_deg(sector, APEX, FAN) < 0.5 and np.degrees(sector.angles_rad) == pytest.approx(
        (-30, 30), abs=0.5
    )


@pytest.mark.parametrize(("left", "right"), [(170, 490), (255, 405), (255, 640)])
def test_a_fan_that_the_frame_cuts_off_is_measured(left, right):
    sector = finder_of(speckled(FAN)[:400, left:right]).sector
    assert astray_deg(sector, (APEX[0] - left, APEX[1]), FAN[:400, left:right]) < 2


LINEAR = {
    "screen": on_a_screen(speckled(RECTANGLE)),
    "steered": speckled((np.abs(COLUMNS - 250 - 0.3 * ROWS) < 180) & (ROWS > 50)),
    "limb in water": speckled(np.hypot(COLUMNS - 320, ROWS - 300) < 220),
    "sagging skin under gel": speckled(RECTANGLE & (90 + 25 * np.cos((COLUMNS - 330) / 70) < ROWS)),
    "black": np.zeros(SHAPE, np.uint8),
}


@pytest.mark.parametrize("case", LINEAR)
def test_a_linear_probe_shows_no_fan(case):
    assert finder_of(LINEAR[case]).notes == []


def test_real_linear_probes_show_no_fan(data):
    paths = [*data.glob("knee-cartilage/portable/*.png"), *data.glob("muscle/*.png")]
    for pattern in ("bone-frames/*.jpg", "muscle-frames/*.jpg", "nerve/images/*.jpg"):
        paths += sorted(data.glob(pattern))[::3]
    assert len(paths) > 150 and not any(finder_of(read_image(path)).notes for path in paths)
    for name in (LIMB[0], "plus/SpinePhantomFreehand.igs.mha", "plus/NwirePhantomFreehand.igs.mha"):
        assert finder_of(*(frame.pixels for frame in read_sweep(data / name))).notes == []


def test_real_fans_are_found(data):
    path = data / "dicom/OBXXXX1A_rle_2frame.dcm"
    images, region = open_images(path), pydicom.dcmread(path).SequenceOfUltrasoundRegions[0]
    sector = finder_of(next(images.frames()), pixel_mm=images.pixel_mm).sector
    # The scanner states where the middle of the probe's face is.
    face = (
        region.RegionLocationMinX0 + region.ReferencePixelX0,
        region.RegionLocationMinY0 + region.ReferencePixelY0,
    )
    assert sector.fan.to_pixels(0.0, sector.radii[0]) == pytest.approx(face, abs=2)
    assert finder_of(*open_images(data / "dicom/examples_ybr_color.dcm").frames()).sector


def test_the_device_set_counts_unless_the_image_refutes_it():
    stated, wrong = (Clipping(None, (-30, 30), apex, (160, 560)) for apex in (APEX, (330, 20)))
    for frame in (speckled(FAN), LINEAR["black"]):
        assert finder_of(frame, clipping=stated).sector.fan[:2] == APEX
    zoomed = Clipping(None, (-60, 60), (320, -400), (0, 2000))
    assert finder_of(speckled(ROWS >= 0), clipping=zoomed).describe()["source"] == "device set"
    other = finder_of(speckled(FAN), clipping=wrong)
    assert astray_deg(other.sector, APEX, FAN) < 1 and "shows another one" in other.notes[0]
    clipped = finder_of(speckled(RECTANGLE), clipping=stated)
    assert clipped.sector is None and "shows a linear probe" in clipped.notes[0]


def test_a_scan_conversion_states_the_fan_of_frames_of_its_size(tmp_path):
    (tmp_path / "set.xml").write_text(
        '<PlusConfiguration><RfProcessing><ScanConversion TransducerGeometry="CURVILINEAR" '
        'RadiusStartMm="16" '
        'RadiusStopMm="56" ThetaStartDeg="-30" ThetaStopDeg="30" OutputImageSizePixel="640 480" '
        'TransducerCenterPixel="330.5 50" OutputImageSpacingMmPerPixel="0.1 0.1"/>'
        "</RfProcessing></PlusConfiguration>"
    )
    clipping = DeviceSet(tmp_path / "set.xml").clipping()
    assert np.mean(clipping.stated_sector(SHAPE, 1).mask(SHAPE) != FAN) < 1e-4
    assert clipping.stated_sector((300, 300), 1) is None and clipping.mask(SHAPE).all()


def scan_of(images, segmenter, clipping=None):
    scan = Scan(segmenter)
    record = scan.begin_sweep()
    scan.add_frames((TrackedFrame(each, None, np.diag([0.1, 0.1, 0.1, 1])) for each in images), clipping)
    record.end(None, lambda: None)
    return record


def test_a_fan_that_cannot_be_measured_is_refused(segmenter):
    ragged = speckled(
        FAN & (24 + 4 * np.sin(RADII / 9) > ANGLES_DEG) & (175 + 12 * np.sin(ANGLES_DEG / 3) < RADII)
    )
    with pytest.raises(InputError, match="The image is a fan, but"):
        scan_of([ragged] * 2, segmenter)
    assert len(scan_of([ragged] * 2, segmenter, Clipping(None, (-30, 30), APEX, (160, 560))).verified) == 2


def test_frames_from_before_the_fan_showed_are_left_out(segmenter):
    record = scan_of([LINEAR["black"]] * 3 + [speckled(FAN)] * 2, segmenter)
    assert [each.number for each in record.verified] == [3, 4] and sum(record.poseless.values()) == 3


def fan_contour(depth_of, thickness_mm=1.5, aspect=1.0):
    """A perfect contour of a layer whose top lies `depth_of(x)` millimetres under the apex."""
    angles = np.radians(np.linspace(-30, 30, 150))
    radii_mm = np.arange(20, 60, 0.005)[:, None]
    under_mm = radii_mm * np.cos(angles) - depth_of(radii_mm * np.sin(angles))
    top, floor = (radii_mm[(under_mm >= each).argmax(0), 0] for each in (0, thickness_mm))
    rows = np.array([top, floor, floor], np.float32) / 0.1
    fan = Fan(*APEX, aspect)
    return Contour(rows, np.ones_like(rows), angles[0], angles[1] - angles[0], (160, 560), fan=fan)


@pytest.mark.parametrize("aspect", [1, 1.3])
@pytest.mark.parametrize("step_mm", [0, 0.6, 2])
@pytest.mark.parametrize("shape", [lambda x: 0 * x, lambda x: 0.15 * x, lambda x: np.cos(x / 5)])
def test_only_a_true_step_is_a_break_in_a_fan(shape, step_mm, aspect):
    contour = fan_contour(lambda x: 32 + shape(x) + step_mm * (x > 1), aspect=aspect)
    pose = np.diag([0.1 / aspect, 0.1, 0.1, 1])
    pose[:2, 3] = -pose[:2, :2] @ APEX
    seen = read_frames(Profiles.of([Placed(0, contour, pose)], CARTILAGE), LIMITS).sightings
    assert len(seen) == seen.is_break.sum() == (step_mm > 0)
    for left, right in seen.edges + seen.thickness_mm[..., None] * seen.beams[:, None]:
        assert right[1] - left[1] == pytest.approx(step_mm, abs=0.08)
        assert left[:2] == pytest.approx((1, 33.5 + shape(1.0)), abs=0.3)


def test_a_flat_layer_in_a_fan_is_painted_and_drawn_flat():
    contour, image = fan_contour(lambda x: 32.05), speckled(FAN)
    painted = class_masks(contour, SHAPE, 0.1)["cartilage"]
    assert np.array_equal(painted[:, 160:500], ((ROWS > 210) & (ROWS <= 225))[:, 160:500])
    drawn = _drawn(TrackedFrame(image), contour, CARTILAGE).pixels.astype(int)
    rows, _ = np.nonzero(drawn[..., 1] > drawn[..., 0])
    assert (rows.min() / 0.8, rows.max() / 0.8) == pytest.approx((210, 226), abs=2.5)
    jpeg = Sample(0, image, contour, (0.1, 0.1)).jpeg(CARTILAGE.interfaces, keep_text=True)
    shown = cv2.imdecode(np.frombuffer(jpeg, np.uint8), 1).astype(int)
    rows, columns = np.nonzero(shown[..., 2] - shown[..., 0] > 60)
    assert np.ptp(rows) <= 3 and np.ptp(columns) > 450


def test_a_reports_frame_hides_text_but_not_the_fans_edges(fanned, segmenter):
    frames = [fanned.frame(number) for number in (16, 20, 24)]
    pixel_mm = (fanned.probe.field_mm / 384,) * 2
    contour = segmenter.contours([prepare_still(segmenter.card, frames[1], pixel_mm)])[0]

    def covered_share():
        sample = Sample(0, frames[1], contour, pixel_mm, (frames[0],), (frames[2],))
        first, second = (
            cv2.imdecode(np.frombuffer(sample.jpeg(CARTILAGE.interfaces, keep), np.uint8), 0)
            for keep in (True, False)
        )
        return np.mean(cv2.absdiff(first, second) > 15)

    assert covered_share() < 0.04
    _, row = contour.fan.to_pixels(0.0, np.nanmedian(contour.rows[0]))
    for frame in frames:
        cv2.putText(frame, "DOE JANE 1970", (130, int(row) - 15), 0, 0.45, 255)
    assert covered_share() > 0.04


def test_training_sees_a_fan_as_a_scan_does(fanned, segmenter):
    truth = fanned.true_labels(20) == 1
    frame = prepare_still(segmenter.card, fanned.frame(20), (fanned.probe.field_mm / 384,) * 2)
    shares = frame.to_working(truth)
    assert frame.straightening and frame.image[shares > 200].mean() < frame.image[:40].mean() / 2
    assert dice(frame.to_frame(shares - np.float32(127.5)) > 0, truth) > 0.95


def test_a_contour_down_the_columns_is_put_onto_the_scan_lines():
    fan = Straightening(Sector(Fan(*APEX), (-0.5, 0.5), (160, 560)), SHAPE)
    rows = np.tile(150 + 0.4 * np.arange(320, dtype=np.float32), (3, 1))
    contour = fan.retraced(Contour(rows, np.ones_like(rows), 0, 2, (0, 480)), 0.1)
    columns, depths = contour.to_pixels(np.arange(contour.rows.shape[1]), contour.rows[0])
    assert contour.fan and depths == pytest.approx(150 + 0.2 * columns, abs=0.02)


@pytest.fixture(scope="module")
def fanned(tmp_path_factory):
    scan = ElbowScan(seed=7, frames=90, size=384, probe=Probe(60))
    scan.folder = tmp_path_factory.mktemp("fan")
    scan.write(scan.folder)
    write_device_set(scan.folder / "bare.xml", scan.image_to_probe)
    return scan


def assert_true(scan, result, source, rms_mm=0.15):
    assert np.sqrt(np.mean(scan.true_surface().closest(result.surface.vertices)[0] ** 2)) <= rms_mm
    assert np.mean(result.surface.closest(scan.insonified_points()[::20])[0] < 0.5) > 0.95
    assert abs(thickness_bias_mm(scan, result)) < 0.1 and not result.fracture.lines
    assert result.to_dict()["inputs"]["sweep"][0]["fan"]["source"] == source
    assert f"a fan of 60°, which was taken from the {source}" in result.summary


@pytest.mark.parametrize(("config", "source"), [(CONFIG, "device set"), ("bare.xml", "image")])
def test_a_fan_gives_the_true_surface(fanned, segmenter, config, source):
    result = reconstruct(read_sweep(fanned.folder / SWEEP, fanned.folder / config), model=segmenter)
    assert_true(fanned, result, source)
    depth_mm = np.nanmedian(
        [np.where(np.isfinite(e.articular_mm), e.articular_mm, np.nan) for e in fanned.interfaces]
    )
    said_mm = float(result.error_budget["tissue_speed"]["basis"].split()[2])
    assert said_mm == pytest.approx(depth_mm, abs=2)


def test_masks_follow_the_fan(fanned):
    sweep = read_sweep(fanned.folder / SWEEP, fanned.folder / "bare.xml")
    assert_true(fanned, reconstruct(sweep, masks=fanned.folder / MASKS), "image", rms_mm=0.06)


def test_a_live_scan_follows_the_fan(fanned, segmenter, tmp_path):
    config = fanned.folder / "bare.xml"
    with ReplayServer(read_sweep(fanned.folder / SWEEP, config), port=0, frame_rate=0) as server:
        options = {"config": config, "model": segmenter, "should_stop": lambda status: status.frames >= 90}
        assert_true(fanned, live(tmp_path, port=server.port, seconds=60, **options), "image")


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_stills_and_proposals_are_painted_in_the_fan(fanned, segmenter):
    found = segment_image(fanned.frame(20), fanned.probe.field_mm / 384, segmenter)["cartilage"]
    assert dice(found, fanned.true_labels(20) == 1) > 0.8
    scan, sweep = Scan(segmenter), read_sweep(fanned.folder / SWEEP, fanned.folder / CONFIG)
    frames = list(sweep)[20:21]
    scan.begin_sweep()
    scan.add_frames(frames, sweep.clipping)
    (proposal,) = propose(scan, [frames], 1)
    left, top, width, height = cv2.boundingRect(sweep.clipping.mask(sweep.shape).view(np.uint8))
    assert dice(proposal.mask, fanned.true_labels(20)[top : top + height, left : left + width] == 1) > 0.8
