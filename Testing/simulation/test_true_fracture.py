"""The true figures of injuries to a plate and a cylinder, against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from Testing.support import sheet
from UltrasoundCartilageSegLib.core.transforms import apply, random_rigid, rigid
from UltrasoundCartilageSegLib.simulation.fracture import Fracture, Piece
from UltrasoundCartilageSegLib.simulation.humerus import Anatomy
from UltrasoundCartilageSegLib.simulation.true_fracture import TrueFracture
from UltrasoundCartilageSegLib.simulation.walls import heights, plane, split, tube

AXIS = np.linspace(-10, 10, 50)
PLATE = sheet(lambda x, y: (x, y, 0 * x), AXIS, AXIS)
UP = np.array([0.0, 0, 1])
ORIGIN = np.zeros(3)
BLANK = Anatomy(np.zeros((2, 2, 2)), np.zeros((2, 2, 2)), ORIGIN, 1.0)
POSE = random_rigid(np.random.default_rng(0), 50)

few = settings(max_examples=20)
directions = st.floats(0, 2 * np.pi).map(lambda angle: np.array([np.cos(angle), np.sin(angle), 0]))


def cleft(across, motion, surface=PLATE):
    pieces = [Piece((1,), replace(BLANK, motion=motion))]
    return Fracture("step", BLANK, surface, surface.vertices, plane(ORIGIN, -across)[None], pieces)


def truth_of(fracture, is_scanned=lambda points: np.ones(len(points), bool)):
    met = np.vstack([part.vertices[part.triangles].mean(1) for part in fracture.parts])
    return TrueFracture.of(fracture, POSE, apply(POSE, met[is_scanned(met)]))


@few
@given(directions, st.floats(-12, 12), st.floats(0, 15), st.floats(-3, 3))
def test_a_shift_divides_into_a_step_a_gap_and_a_slide_that_is_neither(across, step, gap, slide):
    shift = step * UP + gap * across + slide * np.cross(UP, across)
    truth = truth_of(cleft(across, rigid(ORIGIN, shift)))
    (line,), (fragment,) = truth.lines, truth.fragments
    np.testing.assert_allclose(line.step_mm, abs(step), atol=1e-6)
    np.testing.assert_allclose(line.gap_mm, gap, atol=1e-6)
    np.testing.assert_allclose(apply(np.linalg.inv(POSE), line.points) @ across, gap / 2, atol=1e-6)
    assert fragment.shift_mm == pytest.approx(np.linalg.norm(shift), abs=1e-6)
    assert fragment.rotation_deg == pytest.approx(0, abs=1e-6)
    put_back = apply(np.linalg.inv(fragment.motion @ POSE), fragment.points)
    assert PLATE.closest(put_back)[0].max() < 1e-6


@few
@given(st.floats(1, 40), st.floats(0, 12))
def test_a_hinge_opens_a_gap_as_long_as_its_chord(degrees, depth):
    across, angle = np.array([1.0, 0, 0]), np.radians(degrees)
    motion = (
        rigid(ORIGIN, -depth * UP) @ rigid(angle * np.cross(UP, across), ORIGIN) @ rigid(ORIGIN, depth * UP)
    )
    truth = truth_of(cleft(across, motion))
    chord = 2 * np.sin(angle / 2)
    expected = {"step_mm": 0, "gap_mm": chord * depth, "rotation_deg": degrees}
    assert truth.in_field() == pytest.approx(expected, abs=1e-6)
    assert truth.fragments[0].shift_mm == pytest.approx(chord * np.hypot(5, depth), abs=0.01)


def test_overlapping_edges_have_no_gap():
    across = np.array([1.0, 0, 0])
    assert truth_of(cleft(across, rigid(ORIGIN, UP - 2 * across))).in_field()["gap_mm"] == 0


def test_the_step_fades_around_a_cylinder():
    angles = np.radians(np.arange(-70, 71, 2))
    cylinder = sheet(lambda x, angle: (x, 11 * np.sin(angle), 11 * np.cos(angle)), AXIS, angles)
    (line,) = truth_of(cleft(np.array([1.0, 0, 0]), rigid(ORIGIN, 2 * UP), cylinder)).lines
    _, y, z = (apply(np.linalg.inv(POSE), line.points) - UP).T
    is_inner = np.abs(y) < 9
    np.testing.assert_allclose(line.step_mm[is_inner], 2 * (z / np.hypot(y, z))[is_inner], atol=0.02)


@few
@given(directions, st.floats(4, 10), st.floats(1, 1.6), st.floats(0.5, 4))
def test_a_hole_has_its_depth_and_its_smallest_width(across, width, elongation, depth):
    wall = tube(ORIGIN, np.array([across, np.cross(UP, across)]), (width, width * elongation))
    floor = Piece((1,), BLANK, lambda _, bone: bone, is_lost=True, is_surface=False)
    hole = Fracture("defect", BLANK, PLATE, PLATE.vertices - depth * UP, wall[None], [floor])
    truth = truth_of(hole)
    assert truth.in_field() == pytest.approx({"step_mm": depth, "gap_mm": width, "rotation_deg": 0}, abs=0.05)
    assert not truth.fragments and len(truth.lines) == 1
    lost_mm2 = PLATE.area_mm2 - hole.broken_surface().area_mm2
    assert lost_mm2 == pytest.approx(np.pi / 4 * width**2 * elongation, rel=0.02)


def test_only_the_stretch_that_was_scanned_on_both_sides_is_in_the_field():
    hinged_step = cleft(np.array([1.0, 0, 0]), rigid(np.radians([2.0, 0, 0]), 0.5 * UP))
    truth = truth_of(hinged_step, lambda points: points[:, 1] < 0)
    y = apply(np.linalg.inv(POSE), truth.lines[0].points)[:, 1]
    assert truth.lines[0].in_field[y < 0].all() and not truth.lines[0].in_field[y > 1.5].any()
    assert 0.5 <= truth.in_field()["step_mm"] < 0.56 and truth.lines[0].step_mm.max() > 0.84

    just_short = truth_of(hinged_step, lambda points: points[:, 0] < -0.1)
    assert just_short.in_field() == {"step_mm": 0, "gap_mm": 0, "rotation_deg": 0}


@few
@given(directions, st.floats(-9, 9))
def test_splitting_keeps_the_surface_and_leaves_no_triangle_across_the_wall(across, offset):
    wall = plane(offset * across, across)[None]
    divided = split(PLATE, heights(wall, PLATE.vertices)[:, 0])
    levels = heights(wall, divided.vertices)[divided.triangles, 0]
    assert ((levels.min(1) > -1e-9) | (levels.max(1) < 1e-9)).all()
    np.testing.assert_allclose(divided.area_vectors.sum(0), PLATE.area_vectors.sum(0), atol=1e-6)
    assert divided.area_mm2 == pytest.approx(400)
