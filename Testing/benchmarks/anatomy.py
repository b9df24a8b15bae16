"""How much simulated humeri differ from one another and from a real one: python -m Testing.benchmarks.anatomy

Each figure is the RMS distance of one bone's articular part from another bone's, after a rigid fit, where
the two overlap. The real humerus has no cartilage, so the bone under the cartilage is compared throughout.
"""

import itertools
from functools import cache

import igl
import numpy as np
from scipy import ndimage

from Testing.support import DATA
from UltrasoundCartilageSegLib.comparison.icp import ROUGH_POINTS, PatchFit
from UltrasoundCartilageSegLib.core.transforms import apply, rigid
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.simulation.humerus import Humerus, table_places
from UltrasoundCartilageSegLib.simulation.varied_humerus import VariedHumerus

REAL_WIDTH_MM = 43.0  # from the trochlea's medial edge to the capitellum's lateral one, centred on x = 0
REAL_TO_SIMULATED = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])  # left to right
ARCS_DEG = {"front": (-45, 45), "front and distal": (-45, 110)}


def real_bone():
    return read_mesh(DATA / "humerus/distal-left.stl", "ras")[0].moved(REAL_TO_SIMULATED)


@cache
def real_distances():
    """The real bone's signed distance as a function of x, y and z, and quick to call."""
    bone, origin, voxel_mm, shape = real_bone(), np.array([-43.0, -24, -20]), 0.6, (120, 72, 94)
    points = origin + voxel_mm * np.indices(shape).reshape(3, -1).T
    kind = igl.SIGNED_DISTANCE_TYPE_PSEUDONORMAL
    field = igl.signed_distance(points, bone.vertices, np.ascontiguousarray(bone.triangles), kind)[0]
    field = field.reshape(shape).astype(np.float32)

    def distances(*axes):
        index = [(axis - start) / voxel_mm for axis, start in zip(axes, origin, strict=True)]
        return ndimage.map_coordinates(field, np.broadcast_arrays(*index), order=1, mode="nearest")

    return distances


class RealHumerus(Humerus):
    """The real bone, with 1.2 mm of cartilage that thins towards the joint's edge."""

    width_mm = REAL_WIDTH_MM - 2  # the cartilage ends on the medial ridge, not down its side

    def __init__(self):
        x, angle = table_places()
        self._shafts = {}
        self._outline(np.interp(x[:, 0], (0, 10), (-58, -72)), np.interp(x[:, 0], (3, 9), (195, 110)))
        radii = np.arange(0, 18, 0.5)[:, None, None]
        heights = real_distances()(x, radii * np.cos(angle), -radii * np.sin(angle))
        heights[-1] = np.maximum(heights[-1], 0.1)
        outside = (heights > 0).argmax(0)[None].clip(1)
        before, after = (np.take_along_axis(heights, outside + back, 0)[0] for back in (-1, 0))
        radius = 0.5 * (outside[0] - after / np.maximum(after - before, 1e-6))
        # The table holds the joint, and the distance field the rest. Each sinks under the other in its turn.
        beyond = np.clip(-self._inside_mm / 2 - 0.5, 0, 3)
        self._bone_radius = ndimage.gaussian_filter(np.where(heights[0] < 0, radius, -2), (1.5, 3)) - beyond
        self._sunk_mm = np.clip(self._inside_mm / 4, 0, 0.5)
        self._cover(0.3 + 0.9 * np.tanh(self._inside_mm.clip(0) / 2.5))

    def _grid_mm(self):
        return np.array([-42.0, -23, -30.5]), np.array([28.0, 20, 34])

    def _shaft(self, x, y, z):
        if len(x) not in self._shafts:
            self._shafts[len(x)] = real_distances()(*np.ix_(x, y, z))
        return self._shafts[len(x)]


def simulated_bone(humerus, width_mm=None):
    """The bone under the cartilage, scaled to a width if one is given."""
    return humerus.bone_side_surface().moved(
        np.diag([(width_mm or humerus.width_mm) / humerus.width_mm] * 3 + [1])
    )


def articular_part(bone, width_mm, arc_deg):
    x, y, z = bone.vertices.T
    angle = np.degrees(np.arctan2(-z, y))
    is_joint = (np.abs(x) < 0.48 * width_mm) & (np.hypot(y, z) < 0.45 * width_mm)
    return bone.with_vertices(is_joint & (angle > arc_deg[0]) & (angle < arc_deg[1]))


def misfit_mm(part, bone):
    fit = PatchFit(part, bone)
    poses = [fit.refine(rigid(np.zeros(3), [shift, 0, 0]), 20, ROUGH_POINTS) for shift in (-3, 0, 3)]
    best = min(poses, key=lambda pose: fit.cost(pose, ROUGH_POINTS))
    distances, triangles, places = bone.closest(apply(best, fit.points[:2000]))
    return np.sqrt(np.mean(distances[~bone.is_border(triangles, places)] ** 2))


def misfits_mm(humeri, arc_deg, width_mm=None):
    """Of each bone against the next, and of the real one against each."""
    bones = [simulated_bone(each, width_mm) for each in humeri]
    parts = [articular_part(bone, np.ptp(bone.vertices[:, 0]), arc_deg) for bone in bones]
    real = articular_part(real_bone(), REAL_WIDTH_MM, arc_deg)
    return [*map(misfit_mm, parts, bones[1:])], [misfit_mm(real, bone) for bone in bones]


if __name__ == "__main__":
    print("Median (least to most) RMS in mm over 30 bones: one another; the real one")
    for kind in (Humerus, VariedHumerus):
        humeri = [kind(seed) for seed in range(30)]
        for (name, arc), width in itertools.product(ARCS_DEG.items(), (None, REAL_WIDTH_MM)):
            figures = (
                f"{np.median(e):.2f} ({min(e):.2f} to {max(e):.2f})" for e in misfits_mm(humeri, arc, width)
            )
            print(f"{kind.__name__}, {name}, {'one width' if width else 'own sizes'}:", "; ".join(figures))
