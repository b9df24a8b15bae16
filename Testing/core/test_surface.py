import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from Testing.support import sheet, spool


@given(st.integers(0, 10_000))
def test_distances_to_a_square_match_the_closed_form(seed):
    square = sheet(lambda u, v: (u, v, 0), np.linspace(-5, 5, 4), np.linspace(-5, 5, 6))
    points = np.random.default_rng(seed).uniform(-9, 9, (30, 3))
    beyond = np.maximum(np.abs(points[:, :2]) - 5, 0)
    distance, triangle, place = square.closest(points)
    np.testing.assert_allclose(distance, np.hypot(np.hypot(*beyond.T), points[:, 2]), atol=1e-9)
    np.testing.assert_array_equal(square.is_border(triangle, place), beyond.any(1))


def test_distances_match_vtk():
    from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance

    from UltrasoundCartilageSegLib.io.polydata import to_polydata

    surface, peer = spool((0, 200)), vtkImplicitPolyDataDistance()
    peer.SetInput(to_polydata(surface))
    points = np.random.default_rng(0).uniform(-25, 25, (200, 3))
    expected = [abs(peer.EvaluateFunction(point)) for point in points]
    np.testing.assert_allclose(surface.closest(points)[0], expected, atol=1e-4)


def test_samples_follow_area_and_not_triangle_count():
    uneven = sheet(lambda u, v: (u**4, v, 0), np.linspace(0, 2, 30), np.linspace(0, 1, 3))
    assert abs(uneven.sample(4000)[0][:, 0].mean() - 8) < 0.1
