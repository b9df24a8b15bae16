"""Shells of any thickness, on shapes whose sides are known in closed form, and real bones."""

import numpy as np
import pytest

from UltrasoundCartilageSegLib.comparison.sides import matching_side, model_kind
from UltrasoundCartilageSegLib.core.transforms import apply, random_rigid
from UltrasoundCartilageSegLib.core.volume import Volume
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.io.polydata import outline

VOXEL_MM = 0.7


def radius_of(x, y, z):
    return np.hypot(y, z) - 1.5 * np.cos(x / 4)


def grooved_wall(outer_mm, thickness_mm, arc_deg, half_length_mm=18):
    """A segmentation's outline of a wall that is bent around the x axis."""
    steps = np.arange(-half_length_mm - 2, half_length_mm + 2, VOXEL_MM)
    z, y, x = np.meshgrid(steps, steps, steps, indexing="ij")
    depth_mm = outer_mm - radius_of(x, y, z)
    is_in_arc = np.abs(np.degrees(np.arctan2(y, z))) <= arc_deg / 2
    mask = (depth_mm > 0) & (depth_mm < thickness_mm) & is_in_arc & (np.abs(x) < half_length_mm)
    ijk_to_ras = np.diag([VOXEL_MM] * 3 + [1.0])
    ijk_to_ras[:3, 3] = steps[0]
    return outline(Volume(mask, ijk_to_ras))


@pytest.mark.parametrize(("seed", "thickness_mm"), list(enumerate([2, 3.5, 4.5, 4.5, 6, 6])))
def test_thick_cartilage_is_a_shell_with_two_sides(seed, thickness_mm):
    rng = np.random.default_rng(seed)
    outer_mm, pose = rng.uniform(11, 15), random_rigid(rng, 100)
    wall = grooved_wall(outer_mm, thickness_mm, rng.uniform(200, 290))
    model = wall.moved(pose).flipped() if seed % 2 else wall.moved(pose)
    assert model_kind(model) == "shell"
    depth_mm = outer_mm - radius_of(*wall.vertices.T)
    faces = {"articular": depth_mm < 0.2, "bone": depth_mm > thickness_mm - 0.2}
    for side in faces:
        is_kept = matching_side(model, side).closest(apply(pose, wall.vertices))[0] < 0.1
        for name, is_face in faces.items():
            assert is_kept[is_face].mean() == pytest.approx(float(name == side), abs=0.08)


def test_a_shaft_with_its_marrow_cavity_is_not_a_shell():
    assert model_kind(grooved_wall(10, 4, 360, half_length_mm=25)) == "solid"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("humerus/distal-left.stl", "solid"),
        ("fibula/Fibula.stl", "solid"),
        ("knee-mri/femur_mesh_10k_pts.vtk", "solid"),
        ("knee-mri/femur_cart_smoothed_binary_resampled_10k_pts.vtk", "shell"),
    ],
)
def test_real_bones_are_solids_and_real_cartilage_is_a_shell(data, name, kind):
    assert model_kind(read_mesh(data / name)[0]) == kind
