"""The verdict on perfect contours of shapes whose steps and gaps are known in closed form."""

from dataclasses import replace

import numpy as np
import pytest

from Testing.support import contour_of
from UltrasoundCartilageSegLib.core.contours import Placed
from UltrasoundCartilageSegLib.core.tissues import TISSUES
from UltrasoundCartilageSegLib.core.transforms import rigid
from UltrasoundCartilageSegLib.findings.fracture import assess
from UltrasoundCartilageSegLib.findings.stretches import Stretches, jumps_mm
from UltrasoundCartilageSegLib.findings.verdict import Continuity
from UltrasoundCartilageSegLib.scan.fusion import fuse

X = np.arange(100) * 0.25
TURNED = np.array([[0, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])


def swept(depth_at, thickness_at=lambda x, z: 1.2, ways=2, reach_mm=25, moved=None):
    """Beams run down y. The first pass holds x and slides along z, and the second the other way round."""
    placed = []
    for way in range(ways):
        for slid_mm in np.arange(0, reach_mm if way else 25, 0.25):
            x, z = np.broadcast_arrays(*(X, slid_mm)[:: -1 if way else 1])
            top = depth_at(x, z) + 0 * X
            pose = rigid(np.zeros(3), np.array([0, 0, slid_mm])) @ np.diag([0.1, 0.1, 0.1, 1])
            pose = TURNED @ pose if way else pose
            pose = pose if moved is None else moved @ pose
            placed.append(Placed(len(placed), contour_of(top, top + thickness_at(x, z)), pose))
    return placed


def assessed(placed, tissue="cartilage"):
    fusion = fuse(tissue, placed)
    return assess(fusion.surface(), placed, TISSUES[tissue], fusion.frame_gap_mm)


def findings_of(placed, tissue="cartilage"):
    return assessed(placed, tissue).findings


def broken(step_mm, gap_mm, degrees=0):
    def depth_at(x, z):
        across = (x - 12.1) * np.cos(np.radians(degrees)) + (z - 12.1) * np.sin(np.radians(degrees))
        return np.where(np.abs(across) < gap_mm / 2, np.nan, 10 + step_mm * (across > 0))

    return depth_at


def dome(x, z):
    return 10 + ((x - 12) ** 2 + (z - 12) ** 2) / 60


def test_a_surface_is_clear_only_where_it_was_crossed():
    whole, one_way, half = (findings_of(swept(dome, **how)) for how in ({}, {"ways": 1}, {"reach_mm": 12}))
    assert (whole.verdict, one_way.verdict, half.verdict) == ("clear", "incomplete", "incomplete")
    assert "no step of 1 mm" in whole.message and "Angulation was not assessed" in whole.message
    assert "one direction only" in one_way.message and one_way.crossed_area_mm2 == 0
    assert half.crossed_area_mm2 / half.field_area_mm2 == pytest.approx(0.5, abs=0.06)
    assert whole.to_dict()["max_step_mm"] is whole.to_dict()["step_at_least_mm"] is None
    assert replace(whole, has_conflict=True).verdict == "incomplete"


@pytest.mark.parametrize(("step", "gap"), [(0.5, 0), (3, 0), (0, 2), (1.5, 4), (10, 0), (0, 13)])
def test_a_break_in_perfect_contours(step, gap):
    found = findings_of(swept(broken(step, gap), ways=1))
    assert found.verdict == "found"
    assert found.largest("gap")[0] == pytest.approx(gap, abs=0.35)
    # Across a wide gap, a slight error in the sides' direction could hide a step.
    assert found.largest("step")[0] == (None if gap > 10 else pytest.approx(step, abs=0.05))


@pytest.mark.parametrize("seed", range(8))
def test_a_break_is_measured_in_any_direction_and_pose(seed):
    rng = np.random.default_rng(seed)
    step, gap, tissue = rng.uniform(1, 6), rng.choice([0, rng.uniform(2, 5)]), ("cartilage", "bone")[seed % 2]
    moved = rigid(rng.normal(size=3), rng.normal(0, 100, 3))
    found = findings_of(swept(broken(step, gap, rng.uniform(0, 180)), moved=moved), tissue)
    assert found.largest("step")[0] == pytest.approx(step, abs=0.3)
    gap_mm, error_mm = found.largest("gap")
    assert abs(gap_mm - gap) < error_mm


def test_the_map_marks_the_break_and_nothing_far_from_it():
    surface = assessed(swept(broken(2, 0))).surface
    apart_mm, marks = np.abs(surface.vertices[:, 0] - 12.1), surface.maps["continuity"]
    assert np.mean(marks[apart_mm < 1] == Continuity.BROKEN) > 0.9
    assert (marks[apart_mm > 3] == Continuity.INTACT).all()


def test_an_overhanging_edge_leaves_the_gap_beneath_it_open_to_doubt():
    slant = np.radians(20)
    found = findings_of(swept(lambda x, z: 6 + x * np.tan(slant) + 3 * (x > 12.1), ways=1))
    gap, doubt = found.largest("gap")
    assert found.largest("step")[0] == pytest.approx(3 * np.cos(slant), abs=0.1)
    assert gap - doubt <= 0 and gap + doubt >= 3 * np.sin(slant)  # these contours fit any gap between


def test_a_shadow_is_no_gap_and_no_all_clear():
    placed = swept(broken(0, 5))
    for each in placed:
        each.contour.brightness = np.where(np.isnan(each.contour.rows[0]), 10, 100)
    assert findings_of(placed).verdict == "incomplete"


@pytest.mark.parametrize("step", [1.0, 3.0])
def test_a_step_along_the_frames_is_suspected(step):
    found = findings_of(swept(broken(step, 0, 90), ways=1))
    assert found.verdict == "suspected" and found.largest("step") == (None, None)
    assert np.median(np.abs(np.vstack(found.unresolved)[:, 2] - 12.1)) < 1.5


def test_a_narrow_sunk_strip_reads_its_depth():
    found = findings_of(swept(lambda x, z: 10 + 3 * (np.abs(x - 12) < 2)))
    assert found.largest("step")[0] == pytest.approx(3, abs=0.1)


def test_a_surface_that_stops_in_full_view_is_suspected():
    assert findings_of(swept(lambda x, z: np.where(x < 18, 10, np.nan))).verdict == "suspected"


@pytest.mark.parametrize(
    ("depth_at", "thickness_at"),
    [
        (dome, lambda x, z: 4.5 + 0.8 * np.sin(1.3 * x) * np.cos(z)),
        (lambda x, z: dome(x, z) - 1.5 * np.exp(-(((x - 12) / 1.5) ** 2)), lambda x, z: 1.2),
    ],
    ids=["child", "ridge"],
)
def test_uneven_is_not_broken(depth_at, thickness_at):
    assert findings_of(swept(depth_at, thickness_at)).verdict == "clear"


def test_a_step_with_a_sloping_wall_is_not_clear():
    assert findings_of(swept(lambda x, z: 10 + 1.5 * np.clip(x - 12, 0, 1))).verdict in ("found", "suspected")


def test_cartilage_that_ends_sheer_on_bare_bone_is_not_clear_but_a_taper_is():
    def verdict(taper_mm):
        def thickness_at(x, z):
            return 1.4 * np.clip((16 - x) / taper_mm, 0, 1)

        placed = swept(lambda x, z: 11.4 - thickness_at(x, z), thickness_at)
        for each in placed:
            is_bare = each.contour.rows[1] - each.contour.rows[0] < 3
            each.contour.rows[:2, is_bare], each.contour.confidence[:2, is_bare] = np.nan, 0
        return findings_of(placed).verdict

    assert verdict(0.01) in ("found", "suspected") and verdict(6) == "clear"


def test_surface_that_was_cut_out_is_not_shown_intact():
    placed = swept(dome)
    whole = fuse("cartilage", placed).surface()
    is_cut = np.abs(whole.vertices[:, [0, 2]] - 12).max(1) < 4
    left = whole.with_vertices(~is_cut)
    found = assess(left, placed, TISSUES["cartilage"], 0.25, whole.vertices[is_cut]).findings
    assert found.verdict == "incomplete" and "cut away" in found.message
    assert found.crossed_area_mm2 <= left.area_mm2 + 1e-3


def test_a_flank_too_steep_to_judge_is_no_part_of_the_field():
    def cylinder(x, z):
        return 22 - np.sqrt(np.where(np.abs(x - 12) < 11.5, 144 - (x - 12) ** 2, np.nan))

    placed = swept(cylinder)
    is_over_flank = [number >= 100 and abs((number - 100) * 0.25 - 12) > 7.5 for number in range(200)]
    assert findings_of([each for each in placed if not is_over_flank[each.number]]).verdict == "clear"


def test_a_surface_that_the_beam_only_grazes_is_incomplete():
    found = findings_of(swept(lambda x, z: 3 + 1.3 * x, ways=1))
    assert found.verdict == "incomplete" and "beam square" in found.message


def test_a_flap_is_in_the_cartilage_and_has_only_a_bound():
    def lift(x, z):
        return 2 * (np.abs(z - 12) < 5) * (x < 15) * ((x - 5) / 10).clip(0) ** 2

    found = findings_of(swept(lambda x, z: 10 - lift(x, z), lambda x, z: 1.2 + lift(x, z)))
    assert found.verdict == "found" and all(line.is_in_cartilage for line in found.lines)
    assert found.largest("step")[0] is None and 1 < found.at_least("step") <= 2
    assert "at least" in found.message


@pytest.mark.parametrize("seed", range(20))
def test_stretches_cover_exactly_what_is_seen(seed):
    rng = np.random.default_rng(seed)
    is_seen, is_cut, values = rng.random((5, 30)) < 0.7, rng.random((5, 30)) < 0.1, rng.random((5, 30))
    stretches = Stretches.of(is_seen, is_cut)
    assert (stretches.mask(is_seen.shape) == is_seen).all()
    runs = [np.s_[frame, first : last + 1] for frame, first, last in zip(*stretches, strict=True)]
    assert stretches.sums(values) == pytest.approx([values[run].sum() for run in runs])
    assert not any(is_cut[run][1:].any() for run in runs)


@pytest.mark.parametrize("seed", range(20))
def test_a_jump_is_the_step_whatever_the_slope_and_a_kink_is_none(seed):
    slope, other_slope, step = np.random.default_rng(seed).uniform(-2, 2, 3)
    assert jumps_mm((slope * X + step * (X > 12.1))[None])[0, 49] == pytest.approx(step)
    kink = np.where(X < 12.1, slope, other_slope) * (X - 12.1)
    assert np.abs(jumps_mm(kink[None])).max() < 1e-9
