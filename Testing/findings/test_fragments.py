"""Fragments against a reference and between two scans, on a surface and with motions of closed form."""

import json
import re

import numpy as np
import pytest

from Testing.benchmarks.fragments import pose_error
from Testing.support import sheet
from UltrasoundCartilageSegLib import Reference, Surface, compare, compare_reduction
from UltrasoundCartilageSegLib.comparison.bodies import Sites, turn_deg
from UltrasoundCartilageSegLib.comparison.kinks import best_kink
from UltrasoundCartilageSegLib.core.surface import joined
from UltrasoundCartilageSegLib.core.transforms import MIRROR, apply, random_rigid, rigid
from UltrasoundCartilageSegLib.findings.against_reference import assess_against
from UltrasoundCartilageSegLib.findings.reduction import describe_reduction
from UltrasoundCartilageSegLib.findings.verdict import Continuity, Doubt, Findings
from UltrasoundCartilageSegLib.io.meshes import write_stl, write_vtp

BREAK_X = 6
ELSEWHERE = random_rigid(np.random.default_rng(0), 50)


def lumpy(x, y):
    return 1.5 * np.cos(x / 3.5 + y / 9) + 1.2 * np.sin(y / 2.5 + x * x / 150) - y * y / 40


def trough(x, y):
    """The same at every x, so that nothing shows sliding along x."""
    return 0 * x - y * y / 25 + 0.6 * np.sin(y / 2)


def patch(shape=lumpy, first_x=-18, last_x=18, half_y=9):
    x, y = np.arange(first_x, last_x + 0.1, 0.5), np.arange(-half_y, half_y + 0.1, 0.5)
    return sheet(lambda u, v: (u, v, shape(u, v)), x, y)


def model(shape=lumpy):
    return patch(shape, -24, 24, 13)


def hinge(degrees, shift_mm=(0, 0, 0)):
    pivot = np.array([BREAK_X, 0, lumpy(BREAK_X, 0)])
    return rigid(np.radians([0, degrees, 0]), pivot + shift_mm) @ rigid(np.zeros(3), -pivot)


def noisy(surface, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.025, surface.vertices.shape)
    return Surface(surface.vertices + noise, surface.triangles)


def broken(motion, shape=lumpy):
    return joined([patch(shape, last_x=BREAK_X - 0.5), patch(shape, BREAK_X).moved(motion)])


def assessed(scan, reference, **options):
    """What a reference adds to a scan that seemed intact by itself."""
    scan = noisy(scan).with_maps(continuity=np.zeros(len(scan.vertices), np.uint8))
    areas = dict.fromkeys(("field_area_mm2", "assessed_area_mm2", "crossed_area_mm2"), scan.area_mm2)
    comparison = compare(scan, Reference(reference.moved(ELSEWHERE), **options))
    return *assess_against(comparison, Findings((), (), **areas), scan), comparison


@pytest.mark.parametrize(
    ("motion", "position", "mirror"),
    [(hinge(10), "sunk", False), (hinge(-25, (1, 0, 2)), "proud", True)],
)
def test_a_fragment_is_measured_against_the_intact_part(motion, position, mirror):
    scan = broken(motion)
    findings, surface, comparison = assessed(
        scan, model().moved(MIRROR) if mirror else model(), mirror=mirror
    )
    (fragment,) = findings.fragments
    assert findings.verdict == "found" and not findings.suspects and fragment.position == position
    error = pose_error(fragment, motion)
    assert fragment.is_determined and error.mm < 0.2 and error.deg < 1
    (stated,) = findings.to_dict()["fragments"]
    home = np.average((part := patch(first_x=BREAK_X)).vertices, 0, part.vertex_areas)
    assert stated["shift_mm"] == pytest.approx(np.linalg.norm(apply(motion, home) - home), abs=0.2)
    assert stated["rotation_deg"] == pytest.approx(np.degrees(np.arccos(motion[0, 0])), abs=1)
    assert np.median(comparison.surface.maps["distance_mm"][scan.parts == 1]) < 0.05
    assert np.mean((surface.maps["continuity"] == Continuity.BROKEN) == (scan.parts == 2)) > 0.95


def test_sliding_that_the_shape_hides_gives_a_bound_and_no_figure():
    findings = assessed(broken(hinge(0, (3, 0, -2)), trough), model(trough))[0]
    (stated,) = findings.to_dict()["fragments"]
    assert stated["shift_mm"] is stated["motion"] is None and not stated["determined"]
    assert 1.5 < stated["shift_at_least_mm"] <= np.hypot(3, 2) and not stated["rotation_at_least_deg"]
    assert "at least" in findings.message


@pytest.mark.parametrize("degrees", [0, 10])
def test_a_kink_is_located_wherever_the_rigid_fit_has_spread_it(degrees):
    sites = Sites(noisy(broken(hinge(degrees))), model())
    kink = best_kink(sites, [sites.fitted(np.ones(len(sites.points), bool), [np.eye(4)])])
    assert kink.is_marked() == bool(degrees)
    assert turn_deg(kink.rest.pose, kink.flap.pose) == pytest.approx(degrees, abs=2)
    assert not degrees or np.mean(kink.flap.sites == (sites.points[:, 0] > BREAK_X)) > 0.95


def test_a_curled_rim_is_no_hinge():
    findings = assessed(patch(lambda x, y: lumpy(x, y) - (y - 7.5).clip(0) / 3), model())[0]
    assert findings.verdict == "clear" and findings.is_angulation_assessed


def test_a_dent_is_suspect_and_no_fragment():
    findings = assessed(patch(lambda x, y: lumpy(x, y) - 1.5 * np.exp(-(x * x + y * y) / 9)), model())[0]
    (place,) = findings.suspects
    assert findings.verdict == "suspected" and place.doubt is Doubt.OFF_REFERENCE
    assert np.abs(place.points[:, :2]).max() < 4


def test_an_intact_joint_beside_another_bone_is_clear_of_angulation():
    forearm = patch(lambda x, y: 5 - (x * x + y * y) / 20, -4, 4, 4).moved(rigid(np.zeros(3), [0, 12, 0]))
    findings = assessed(joined([patch(), forearm]), model())[0]
    assert findings.verdict == "clear" and findings.is_angulation_assessed


@pytest.mark.parametrize(
    "wrong",
    [
        model().moved(np.diag([1.05, 1.05, 1.05, 1])),
        model().moved(MIRROR),
        model(lambda x, y: lumpy(x, y) + np.sin(x / 3) * np.cos(y / 4)),
    ],
    ids=["large", "mirrored", "another's"],
)
def test_a_wrong_reference_shows_nothing(wrong):
    findings = assessed(patch(), wrong)[0]
    assert findings.verdict == "clear" and "Angulation was not assessed" in findings.message


def test_a_wrong_size_does_not_excuse_a_fragment():
    findings, _, comparison = assessed(broken(hinge(25)), model().moved(np.diag([1.05, 1.05, 1.05, 1])))
    (place,) = findings.suspects
    assert comparison.misfit.scale == pytest.approx(1.05, abs=0.01) and findings.verdict == "suspected"
    assert np.mean(place.points[:, 0] > BREAK_X - 1) > 0.95
    # Neither figure may include the fragment, which lies over a millimetre off.
    figures = re.search(r"main part from (\S+) to (\S+) mm", str(comparison)).groups()
    assert float(figures[1]) < float(figures[0]) < 0.2 and comparison.misfit.rms_mm > 1


def saved(folder, surface, has_break=False, is_assessed=None):
    """A result's folder, with only what a reduction reads."""
    y = np.arange(-8, 8.1, 0.5)
    points = np.column_stack([0 * y + BREAK_X, y, lumpy(BREAK_X, y) - 1])
    lines = [{"points_ras_mm": points.tolist(), "step_mm": [2] * len(y), "gap_mm": [None] * len(y)}]
    fracture = {"assessed_area_mm2": surface.area_mm2, "lines": lines * has_break, "message": folder.name}
    folder.mkdir()
    (folder / "results.json").write_text(json.dumps({"format_version": 1, "fracture": fracture}), "utf-8")
    placed = noisy(surface, has_break + 1).moved(np.eye(4) if has_break else ELSEWHERE)
    write_stl(folder / "surface.stl", placed)
    if is_assessed is not None:
        marks = np.where(is_assessed(*surface.vertices.T), Continuity.INTACT, Continuity.NOT_ASSESSED)
        write_vtp(folder / "surface.vtp", placed.with_maps(continuity=marks))
    return folder


def test_a_reduction_gives_the_fragments_motion(tmp_path):
    motion = hinge(12, (0, 0, -2))
    before, after = saved(tmp_path / "before", broken(motion), True), saved(tmp_path / "after", patch())
    reduction = compare_reduction(before, after)["reduction"]
    (moved,) = reduction["fragments"]
    assert reduction["rescanned"] == 1 and moved["rotation_deg"] == pytest.approx(12, abs=1)
    centre = np.array(moved["centre_ras_mm"])
    assert apply(moved["motion"] @ motion, centre) == pytest.approx(centre, abs=0.3)
    assert moved["message"] in reduction["message"]


@pytest.mark.parametrize(
    ("later", "is_assessed", "share", "opening"),
    [
        (patch(last_x=3), None, 0, "The earlier break was not rescanned"),
        (patch(), lambda x, y, z: y < 2.5, 2 / 3, "Only 6"),
    ],
    ids=["short", "unassessed"],
)
def test_a_break_that_was_not_rescanned_is_named_first(later, is_assessed, share, opening, tmp_path):
    before = saved(tmp_path / "before", broken(hinge(0, (0, 0, -2))), True)
    results = compare_reduction(before, saved(tmp_path / "after", later, is_assessed=is_assessed))
    assert results["reduction"]["rescanned"] == pytest.approx(share, abs=0.05)
    assert describe_reduction(results).startswith(opening)
    assert share or not results["reduction"]["fragments"]


def test_a_suspect_place_that_was_not_rescanned_is_named_too(tmp_path):
    before = saved(tmp_path / "before", broken(hinge(0, (0, 0, -2))), True)
    results = json.loads((before / "results.json").read_text("utf-8"))
    results["fracture"]["unresolved"] = [results["fracture"]["lines"].pop()["points_ras_mm"]]
    (before / "results.json").write_text(json.dumps(results), "utf-8")
    reduction = compare_reduction(before, saved(tmp_path / "after", patch(last_x=3)))["reduction"]
    assert reduction["rescanned"] < 0.05 and "not rescanned" in reduction["message"]
