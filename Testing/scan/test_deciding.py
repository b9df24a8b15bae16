"""What 3D accepts and rejects, on noisy contours of shapes with a closed form."""

from dataclasses import replace

import numpy as np
import pytest

from Testing.support import contour_of, sheet
from UltrasoundCartilageSegLib.core.contour_points import ContourPoints
from UltrasoundCartilageSegLib.core.contours import LEAST_CONFIDENCE, Candidates, Placed
from UltrasoundCartilageSegLib.core.tissues import TISSUES, Interface
from UltrasoundCartilageSegLib.core.transforms import rigid, unit
from UltrasoundCartilageSegLib.findings.fracture import assess
from UltrasoundCartilageSegLib.scan.fusion import Fusion, fuse
from UltrasoundCartilageSegLib.scan.left_out import Cause
from UltrasoundCartilageSegLib.segmentation.interfaces import trace_band, trace_candidates

X = np.arange(80) * 0.25
SEEDS = range(12)


def dome(x, z):
    return 10 + ((x - 10) ** 2 + (z - 10) ** 2) / 80


def sweep(depth, probability=lambda x, z: 0.99, positions=None, jitter_mm=0.0, seed=0):
    """Parallel frames along z. They vouch for what is likely enough, and offer the rest as candidates."""
    rng, frames = np.random.default_rng(seed), []
    for number, z in enumerate(np.arange(0, 20, 0.25) if positions is None else positions):
        depths = depth(X, z) + rng.normal(0, jitter_mm / 3, len(X))
        found = contour_of(depths)
        found.rows[Interface.BONE] = found.rows[Interface.ARTICULAR]
        odds = np.where(np.isfinite(found.rows), probability(X, z), 0).astype(np.float32)
        is_sure = odds > LEAST_CONFIDENCE
        contour = replace(
            found,
            rows=np.where(is_sure, found.rows, np.nan),
            confidence=odds * is_sure,
            candidates=Candidates(found.rows, odds),
        )
        pose = rigid(np.zeros(3), rng.normal((0, 0, z), jitter_mm)) @ np.diag([0.1, 0.1, 0.1, 1])
        frames.append(Placed(number, contour, pose))
    return frames


def rough_surface(rng, depth, probability=lambda x, z: 0.99):
    """From an uneven hand at a random speed, under a tracker with random jitter."""
    positions = np.cumsum(rng.uniform(0.15, 0.7) * rng.uniform(0.5, 1.5, 200))
    frames = sweep(depth, probability, positions[positions < 20], rng.uniform(0.03, 0.12), rng.integers(999))
    return fuse(rng.choice(["cartilage", "bone"]), frames).surface()


def random_line(rng):
    """The signed distance from a line through the middle of the field."""
    angle, (x0, z0) = rng.uniform(0, 2 * np.pi), rng.uniform(8, 12, 2)
    return lambda x, z: (x - x0) * np.cos(angle) + (z - z0) * np.sin(angle)


def heights(surface):
    """Each vertex's x and z, and how far it lies below the dome."""
    x, depth, z = surface.vertices.T
    return x, z, depth - dome(x, z)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_step_survives_in_any_direction(seed):
    rng = np.random.default_rng([1, seed])
    across, step_mm = random_line(rng), rng.uniform(0.7, 4)
    x, z, below = heights(rough_surface(rng, lambda x, z: dome(x, z) + step_mm * (across(x, z) > 0)))
    low, high = (below[np.abs(across(x, z) - side) < 0.5].mean() for side in (1.5, -1.5))
    assert low - high == pytest.approx(step_mm, abs=0.2)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_gap_survives_in_any_direction(seed):
    rng = np.random.default_rng([2, seed])
    across, gap_mm = random_line(rng), rng.uniform(2, 4)
    surface = rough_surface(rng, lambda x, z: np.where(np.abs(across(x, z)) < gap_mm / 2, np.nan, dome(x, z)))
    x, z, _ = heights(surface)
    assert surface.parts.max() == 2
    assert np.abs(across(x, z)).min() == pytest.approx(gap_mm / 2, abs=0.55)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_sunken_island_survives(seed):
    rng = np.random.default_rng([3, seed])
    middle, sunk_mm, turn = rng.uniform(5, 15, 2), rng.uniform(0.8, 5), np.exp(1j * rng.uniform(0, np.pi))

    def from_middle(x, z):
        """Odd seeds have a disc 3 mm wide, and even ones a square."""
        offset = (x - middle[0] + 1j * (z - middle[1])) * turn
        return np.abs(offset) if seed % 2 else np.maximum(np.abs(offset.real), np.abs(offset.imag))

    surface = rough_surface(rng, lambda x, z: dome(x, z) + sunk_mm * (from_middle(x, z) < 1.5))
    x, z, below = heights(surface)
    is_core = from_middle(x, z) < 0.8
    assert surface.vertex_areas @ is_core > 1
    assert np.median(below[is_core]) == pytest.approx(sunk_mm, abs=0.25)


def test_a_speck_beside_the_surface_is_dropped_and_counted():
    def depth(x, z):
        return np.where(x < 12, 10, np.where((np.abs(x - 17) < 1.5) & (abs(z - 10) < 1.5), 13, np.nan))

    fusion = fuse("cartilage", sweep(depth))
    assert fusion.surface().vertices[:, 0].max() < 12.3
    assert fusion.left_out().shares[Cause.STRAY] == pytest.approx(7.5 / 247.5, abs=0.01)


@pytest.mark.parametrize(("tissue", "faint"), [("cartilage", 0.6), ("cartilage", 0.1), ("bone", 0.1)])
def test_faint_frames_between_sure_ones_are_surface_but_vouch_for_nothing(tissue, faint):
    frames = sweep(dome, lambda x, z: faint if 7 < z < 12 else 0.99, jitter_mm=0.05)
    fusion = fuse(tissue, frames)
    surface, points = fusion.surface(), ContourPoints.of(frames, Interface.ARTICULAR)
    assert surface.parts.max() == 1 and surface.area_mm2 > 370 and np.abs(heights(surface)[2]).max() < 0.2
    assert fusion.left_out().share < 0.01 and not fusion.left_out().messages
    assert np.abs(points.positions[:, 2] - 9.5).min() > 2
    assert assess(surface, frames, TISSUES[tissue]).findings.assessed_area_mm2 == pytest.approx(
        surface.area_mm2 - 90, abs=15
    )


def test_faint_frames_that_do_not_continue_the_surface_are_rejected():
    def depth(x, z):
        return dome(x, z) - 2 * (7 < z < 12)

    fusion = fuse("cartilage", sweep(depth, lambda x, z: 0.6 if 7 < z < 12 else 0.99))
    assert np.abs(heights(fusion.surface())[2]).max() < 0.1 and fusion.surface().parts.max() == 2
    left_out = fusion.left_out().to_dict()
    assert left_out["detected_mm2"] == pytest.approx(400, rel=0.02)
    assert left_out["area_mm2"] == pytest.approx(95, rel=0.05) and left_out["shares"]["faint"] > 0.23
    assert "24% of what looked like cartilage" in left_out["message"] and "too faint" in left_out["message"]


def test_a_fragment_is_kept_though_most_of_its_frames_are_faint():
    frames = sweep(lambda x, z: dome(x, z) + 3 * (x > 12), lambda x, z: 0.99 if z % 5 < 2 else 0.6)
    surface = fuse("cartilage", frames).surface()
    assert surface.parts.max() == 2
    assert surface.vertex_areas @ (heights(surface)[2] > 2.9) == pytest.approx(7.5 * 16.75, rel=0.1)


def test_faint_candidates_alone_make_no_surface():
    for tissue in ("cartilage", "bone"):
        assert not fuse(tissue, sweep(dome, lambda x, z: 0.75)).surface().area_mm2


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_a_faint_band_across_a_gap_that_the_frames_cross_does_not_close_it(seed):
    rng = np.random.default_rng([4, seed])
    slant = rng.uniform(-1.2, 1.2)

    def probability(x, z):
        return np.where(np.abs(x - 10 - slant * (z - 10)) < np.hypot(1, slant), 0.4, 0.99)

    assert rough_surface(rng, dome, probability).parts.max() == 2


@pytest.mark.parametrize(("thickness_mm", "end_mm"), [(1.0, 17.0), (0.6, 19.75)])
def test_a_fading_rim_is_trimmed_unless_it_tapers(thickness_mm, end_mm):
    frames = sweep(dome, lambda x, z: 0.9 if z > 17 else 0.998)
    for frame in frames[69:]:
        frame.contour.rows[Interface.BONE_SIDE] = frame.contour.rows[Interface.ARTICULAR] + thickness_mm / 0.1
    x, z, _ = heights(fuse("cartilage", frames).surface())
    assert z[np.abs(x - 10) < 5].max() == pytest.approx(end_mm, abs=0.6)


def test_a_hand_that_speeds_up_leaves_no_slit_and_a_jump_is_named():
    positions = np.cumsum([0.1] * 100 + [1.8] * 5 + [0.1] * 30 + [9] + [0.1] * 30)
    fusion = fuse("cartilage", sweep(lambda x, z: 10 + 0.1 * x, positions=positions))
    surface, left_out = fusion.surface(), fusion.left_out()
    assert surface.parts.max() == 2
    scanned = sheet(lambda x, z: (x, 10 + 0.1 * x, z), np.arange(1, 19, 0.2), np.arange(1, 21, 0.2))
    assert surface.closest(scanned.vertices)[0].max() < 0.02
    assert left_out.jumps_mm == pytest.approx((9,)) and "by 9 mm" in left_out.messages[0]


def test_jitter_leaves_no_ripples():
    """Frames that lie 0.2 mm off and 0.7 mm apart slope by 22° from one to the next, as an RMS."""
    errors_mm, tilts_deg = [], []
    for seed in SEEDS[:5]:
        surface = fuse(
            "bone", sweep(dome, positions=np.arange(0, 20, 0.7), jitter_mm=0.2, seed=seed)
        ).surface()
        x, z, below = heights(surface)
        true_normals = unit(np.column_stack([(x - 10) / 40, -1 + 0 * x, (z - 10) / 40]))
        errors_mm.extend(below)
        tilts_deg.extend(np.degrees(np.arccos((surface.normals * true_normals).sum(1))))
        assert surface.parts.max() == 1
    assert np.sqrt(np.mean(np.square(errors_mm))) < 0.2 * 2 / 3 and np.median(tilts_deg) < 3


def test_ridges_under_sparse_frames_are_not_taken_for_jitter():
    def ridges(x, z):
        return 10 + np.sin(z / 2) + 0 * x

    x, depth, z = fuse("cartilage", sweep(ridges, positions=np.arange(0, 40, 1.5))).surface().vertices.T
    assert np.ptp(z) > 38 and np.abs(depth - ridges(x, z)).max() < 0.1


def test_the_preview_grows_into_the_surface():
    fusion, areas = Fusion(), []
    assert not fusion.preview().area_mm2 and not fusion.surface().area_mm2
    for frame in sweep(dome, jitter_mm=0.05):
        fusion.add(frame.contour, frame.pose)
        if frame.number % 16 == 15:
            areas.append(fusion.preview().area_mm2)
    assert np.diff(areas) == pytest.approx(80, abs=10)
    assert areas[-1] == pytest.approx(fusion.surface().area_mm2, rel=0.02)
    assert np.abs(heights(fusion.preview())[2]).max() < 0.2


@pytest.mark.parametrize("peak", [0.1, 0.4, 0.65])
def test_a_band_too_faint_for_its_frame_is_still_a_candidate(peak):
    probability = peak * np.exp(-((np.arange(50)[:, None] - 20.3 + np.zeros(30)) ** 2) / 18) + 1e-6
    logits = np.log(probability / (1 - probability)).astype(np.float32)
    assert np.isnan(trace_band(logits, 0.12, 0.24, 0.7, 0.0)[0]).all()
    upper, lower, found = trace_candidates(logits, 0.12)
    np.testing.assert_allclose((upper + lower) / 2, 20.3, atol=0.05)
    np.testing.assert_allclose(found, peak, rtol=0.01)
