"""How far fragments' poses are from the truth, and how often one is left out as if it were another bone.

python -m Testing.benchmarks.fragments FIBULA_RESULT/surface.stl [--register] [--trials N]
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from Testing.comparison.test_parts import broken, displaced, joined, noisy
from Testing.support import DATA
from UltrasoundCartilageSegLib import InputError, compare
from UltrasoundCartilageSegLib.comparison.bodies import turn_deg
from UltrasoundCartilageSegLib.core.transforms import apply, unit
from UltrasoundCartilageSegLib.io.meshes import read_mesh


class PoseError(NamedTuple):
    mm: float  # between the true and the stated home of the scanned part's centroid
    deg: float  # of the rotation between the true and the stated pose


def true_motion(result, truth, fragment):
    """The motion of the true part that a fragment lies on, against the one that the model was fitted to."""

    def motion_at(points):
        shares = [np.mean(KDTree(each.points).query(points)[0] < 1) for each in truth.fragments]
        return truth.fragments[np.argmax(shares)].motion if max(shares, default=0) > 0.5 else np.eye(4)

    pieces, vertices = result.comparison.pieces, result.comparison.surface.vertices
    own = pieces[1 + result.fracture.fragments.index(fragment)]
    return motion_at(vertices[own.vertices]) @ np.linalg.inv(motion_at(vertices[pieces[0].vertices]))


def pose_error(fragment, motion):
    homes = [apply(np.linalg.inv(each), fragment.centre) for each in (motion, fragment.motion.matrix)]
    return PoseError(float(np.linalg.norm(homes[0] - homes[1])), turn_deg(motion, fragment.motion.matrix))


def fragment_errors(result, truth):
    """The `PoseError` of each fragment whose shape determines its pose. `truth` is a `TrueFracture`."""
    determined = [each for each in result.fracture.fragments if each.is_determined]
    return [pose_error(each, true_motion(result, truth, each)) for each in determined]


def figure_errors(result, truth):
    """By name, each stated figure's error, and by how much each stated lower bound exceeds the truth."""
    errors = {}
    for fragment in result.fracture.fragments:
        motion, stated = true_motion(result, truth, fragment), fragment.to_dict()
        shift_mm = np.linalg.norm(apply(np.linalg.inv(motion), fragment.centre) - fragment.centre)
        for name, units, true in (
            ("shift", "mm", shift_mm),
            ("rotation", "deg", turn_deg(np.eye(4), motion)),
        ):
            if (value := stated[key := f"{name}_{units}"]) is not None:
                errors.setdefault(key, []).append(abs(value - true))
            else:
                key = f"{name}_at_least_{units}"
                errors.setdefault(key, []).append(max(0, stated[key] - true))
    return errors


def broken_fibula(scan, ct, rng):
    """The real scan, cut across at 8 to 150 mm from either end."""
    along = scan.vertices @ np.linalg.eigh(np.cov(scan.vertices.T))[1][:, -1] * rng.choice([-1, 1])
    cut = along.max() - rng.choice([8, 15, 30, 80, 150])
    intact, fragment = scan.with_vertices(along < cut - 1), scan.with_vertices(along > cut)
    nearest = np.linalg.norm(fragment.vertices - intact.vertices.mean(0), axis=1).argmin()
    return intact, fragment, fragment.vertices[nearest], ct


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("surface")
    parser.add_argument("--register", action="store_true")
    parser.add_argument("--trials", type=int, default=240)
    arguments = parser.parse_args()
    ct = read_mesh(DATA / "fibula/Fibula.stl", "ras")[0]
    scan = compare(arguments.surface, ct, register=False).surface
    scan = scan.with_vertices(scan.maps["compared"])
    outcomes = Counter()
    for seed in range(arguments.trials):
        rng, kind = np.random.default_rng(seed), ("fibula", "bone", "cartilage")[seed % 3]
        intact, fragment, pivot, model = (
            broken_fibula(scan, ct, rng) if kind == "fibula" else broken(kind, rng)
        )
        outwards = unit(fragment.vertices.mean(0) - intact.vertices.mean(0))
        shift_mm, turn_deg = rng.choice([2, 5, 8, 12, 15, 15]), rng.choice([0, 15, 30, 45])
        shift = shift_mm * unit(unit(rng.normal(size=3)) + 0.7 * outwards)
        fragment = displaced(fragment, pivot, shift, np.radians(turn_deg) * unit(rng.normal(size=3)))
        try:
            found = compare(noisy(joined(intact, fragment)), model, register=arguments.register)
        except InputError as error:
            outcomes[kind, "refused"] += 1
            print(f"Seed {seed}: {error}")
            continue
        outcomes[kind, "left out" if found.parts.left_out else "counted"] += 1
        if found.parts.left_out:
            print(
                f"Seed {seed}, {kind}, {shift_mm} mm and {turn_deg}°: {found.parts.left_out_mm2:.0f} of "
                f"{fragment.area_mm2:.0f} mm² left out; RMS {found.us_to_reference.rms_mm:.2f} mm"
            )
    print(dict(outcomes))


if __name__ == "__main__":
    main()
