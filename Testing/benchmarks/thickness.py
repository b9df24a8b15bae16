"""Refinement and thickness on simulated sweeps.

python -m Testing.benchmarks.thickness [refinement|harmless|intact|knee]
"""

import sys

import igl
import numpy as np

from Testing.support import DATA, knee_view, scanned
from UltrasoundCartilageSegLib import Hardships, Reference, Segmenter, compare, reconstruct
from UltrasoundCartilageSegLib.comparison.sides import matching_side
from UltrasoundCartilageSegLib.core.transforms import apply, unit
from UltrasoundCartilageSegLib.io.meshes import read_mesh
from UltrasoundCartilageSegLib.scan.building import build_result
from UltrasoundCartilageSegLib.simulation.elbow_scan import ElbowScan
from UltrasoundCartilageSegLib.simulation.humerus import Anatomy
from UltrasoundCartilageSegLib.simulation.probe_motion import Pass

SIZE = 384


def with_and_without_refinement(elbow, segmenter):
    """Each one's RMS, registered and not; and the refined result."""
    scan, truth = scanned(elbow, segmenter), elbow.humerus.cartilage_solid().moved(elbow.anatomy_to_reference)
    refined = build_result(scan)
    figures = [
        compare(surface, truth, register=register).us_to_reference.rms_mm
        for surface in (scan.fusion.surface(), refined.surface)
        for register in (True, False)
    ]
    return figures, refined


def refinement(segmenter):
    rows = []
    for seed in range(400, 410):
        elbow = ElbowScan(
            seed, 450, SIZE, "tilted", hardships=Hardships(calibration_error_mm=1.3, lag_s=0.08)
        )
        figures, refined = with_and_without_refinement(elbow, segmenter)
        rows.append([*figures, figures[2] / figures[0], abs((refined.refinement.lag_s or 0) - 0.08)])
    print("Unrefined and refined RMS, each registered and not; their ratio; the lag's error in seconds")
    print(
        "median",
        np.median(rows, 0).round(3),
        "worst",
        np.max(rows, 0).round(3),
        "halved",
        sum(r[4] <= 0.5 for r in rows),
    )


def harmless(segmenter):
    for passes in ("tilted", "side-by-side", "crossing", [Pass(0, -58, 52)]):
        for seed in (420, 421):
            figures, refined = with_and_without_refinement(ElbowScan(seed, 300, SIZE, passes), segmenter)
            print(passes, "costs", np.subtract(figures[2:], figures[:2]).round(3), refined.refinement.applied)
    ct = Reference(DATA / "fibula/Fibula.stl", register=False, space="ras")
    for refine in (False, True):
        result = reconstruct(
            DATA / "fibula/poses.csv", tissue="bone", reference=ct, refine=refine, model=segmenter
        )
        print(f"Fibula, refine={refine}: {result.comparison.us_to_reference}. {result.refinement.message}")


def thickness_errors(result, articular, bone_side):
    distance, triangle, place = articular.closest(result.surface.vertices)
    truth = bone_side.closest(articular.interpolate(articular.vertices, triangle, place))[0]
    errors = (result.surface.maps["thickness_mm"] - truth)[~articular.is_border(triangle, place)]
    return errors[np.isfinite(errors)]


def intact(segmenter):
    errors = []
    for seed in range(600, 620):
        partial = [Pass(8, -20, 52), Pass(5, 15, 15, rotation_deg=90, travel_mm=24)]
        hardships = Hardships(other_bones=seed % 4 > 0, dropouts=seed % 2 == 1)
        elbow = ElbowScan(seed, 300, SIZE, partial if seed % 5 == 0 else "crossing", hardships=hardships)
        result = build_result(scanned(elbow, segmenter))
        beneath = elbow.humerus.bone_side_surface().moved(elbow.anatomy_to_reference)
        errors.append(thickness_errors(result, elbow.true_surface(), beneath))
    pooled, biases = np.concatenate(errors), [each.mean() for each in errors]
    print(
        f"Thickness: bias {pooled.mean():+.3f} ({min(biases):+.3f} to {max(biases):+.3f}), "
        f"SD {pooled.std():.3f} mm"
    )


class Knee:
    """The real trochlea, placed as a humerus would be, with its own shell's inner side as the bone."""

    width_mm = 40.0

    def __init__(self):
        view, shell = knee_view()
        front = unit(view.area_vectors.sum(0))
        side = unit(np.array([1.0, 0, 0]) - front * front[0])
        self.pose = np.eye(4)
        self.pose[:3, :3] = side, front, np.cross(side, front)
        self.pose[:3, 3] = (0, 9, 0) - apply(self.pose, view.vertices).mean(0)
        self.shell = shell.moved(self.pose)
        self.femur = read_mesh(DATA / "knee-mri/femur_mesh_10k_pts.vtk")[0].moved(self.pose)

    def anatomy(self, voxel_mm=0.5):
        origin, shape = np.array([-26.0, -12, -20]), (104, 64, 80)
        points = origin + voxel_mm * np.indices(shape).reshape(3, -1).T
        shell, femur = (
            igl.signed_distance(
                points, each.vertices, each.triangles, igl.SIGNED_DISTANCE_TYPE_FAST_WINDING_NUMBER
            )[0]
            for each in (self.shell, self.femur)
        )
        inner = matching_side(self.shell, "bone")
        distance, triangle, place = inner.closest(points)
        offsets = points - inner.interpolate(inner.vertices, triangle, place)
        bone = np.copysign(distance, (offsets * inner.interpolate(inner.normals, triangle, place)).sum(1))
        bone = np.where(inner.is_border(triangle, place), femur, bone)
        return Anatomy(
            *(each.reshape(shape).astype(np.float32) for each in (np.minimum(shell, bone), bone)),
            origin,
            voxel_mm,
        )


def knee(segmenter):
    real, errors = Knee(), []
    anatomy = real.anatomy()
    real.anatomy = lambda: anatomy
    for seed in range(700, 704):
        sweep = ElbowScan(seed, 200, SIZE, [Pass(-3, -50, 50), Pass(3, 50, -50)], bone=real)
        result = build_result(scanned(sweep, segmenter))
        sides = (
            matching_side(real.shell, side).moved(sweep.anatomy_to_reference)
            for side in ("articular", "bone")
        )
        errors.append(thickness_errors(result, *sides))
        print(result.thickness, result.fracture.message)
    pooled = np.concatenate(errors)
    print(f"Thickness on the real knee's shape: bias {pooled.mean():+.3f}, SD {pooled.std():.3f} mm")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("refinement", "harmless", "intact", "knee"):
        globals()[part](Segmenter())
