"""Seeded injured and intact joints on the rough simulator: python -m Testing.benchmarks.injuries

Run as a program, it lists the cases with their true figures, and how much of each both strokes cover.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from Testing.benchmarks.anatomy import RealHumerus
from UltrasoundCartilageSegLib import Hardships
from UltrasoundCartilageSegLib.simulation.elbow_scan import ElbowScan
from UltrasoundCartilageSegLib.simulation.hardships import CARTILAGE_INJURIES, INJURIES
from UltrasoundCartilageSegLib.simulation.probe_motion import PROTOCOLS

FRAMES = 240
SIZE = 320
INTACT_JOINTS = ("plain", "child", "ridged", "worn")

real_humerus = cache(RealHumerus)


class Case(NamedTuple):
    elbow: ElbowScan
    tissue: str
    label: str


def reversed_pass(stroke):
    """One that starts on the shaft can only be repeated."""
    if stroke.lead_in_mm:
        return stroke
    return replace(stroke, start_deg=stroke.end_deg, end_deg=stroke.start_deg, travel_mm=-stroke.travel_mm)


def case(seed, name, is_real, stroke=None, **changes):
    hardships = Hardships.rough(seed, **changes)
    passes = PROTOCOLS["matched"](np.inf)
    if hardships.joint == "bare":
        # The forearm's bones have cartilage. A long view shows the shaft too, so the other must reach it.
        hardships = replace(hardships, other_bones=False)
        passes[0] = replace(passes[0], start_deg=-30, lead_in_mm=12)
    bone = real_humerus() if is_real else None
    # One stroke takes half the frames, so that they lie as densely as in a crossing scan.
    passes = passes if stroke is None else [passes[stroke]]
    if hardships.dropouts:
        # An examiner who sees the image drop out sweeps back over the place.
        passes = [each for one in passes for each in (one, reversed_pass(one))]
    elbow = ElbowScan(seed, FRAMES * len(passes) // 2, SIZE, passes, None, hardships, bone)
    notes = {
        "bare": hardships.joint == "bare",
        "real": is_real,
        "other bones": hardships.other_bones,
        "dropouts": hardships.dropouts,
        "no jolt": not hardships.motions,
        "transverse only": stroke == 0,
        "long only": stroke == 1,
    }
    label = ", ".join([name, *(note for note, holds in notes.items() if holds)])
    return Case(elbow, "bone" if notes["bare"] else "cartilage", label)


def injured(seed, one_direction=False):
    """The kinds in rotation. A quarter are on the real humerus, and about an eighth on bare bone."""
    rng, kind = np.random.default_rng([seed, 100]), INJURIES[seed % len(INJURIES)]
    is_bare = kind not in CARTILAGE_INJURIES and seed % 13 in (3, 10)
    other_bones, dropouts, is_long = (rng.random(3) < (0.3, 0.2, 0.5)).tolist()
    return case(
        seed,
        kind,
        seed % 4 == 3,
        int(is_long) if one_direction else None,
        injury=kind,
        joint="bare" if is_bare else "plain",
        other_bones=other_bones,
        dropouts=dropouts,
    )


def intact(seed):
    """The joints in rotation. A quarter are on the real humerus, and a third of the plain are bare."""
    rng, (turn, place) = np.random.default_rng([seed, 101]), divmod(seed, len(INTACT_JOINTS))
    other_bones, dropouts, is_still = (rng.random(3) < (0.5, 1 / 3, 0.2)).tolist()
    return case(
        seed,
        INTACT_JOINTS[place],
        (turn + place) % 4 == 3,
        joint="bare" if place == 0 and turn % 3 == 2 else INTACT_JOINTS[place],
        other_bones=other_bones,
        dropouts=dropouts,
        **({"motions": ()} if is_still else {}),
    )


def crossed_share(elbow, within_mm=1.0):
    """Of the true surface that a transverse or a long frame meets within 45°, the share that both do."""
    points = elbow.true_surface().sample(8000)[0]
    is_long = np.abs(elbow.face_poses[:, 0, 0]) < np.sqrt(0.5)
    seen = []
    for frames in (np.flatnonzero(is_long), np.flatnonzero(~is_long)):
        met = np.vstack([elbow.met_points(index, 45) for index in frames])
        met = met[elbow.true_surface().closest(met)[0] < 0.3]
        seen.append(KDTree(met).query(points, distance_upper_bound=within_mm)[0] < within_mm)
    return (seen[0] & seen[1]).sum() / (seen[0] | seen[1]).sum()


if __name__ == "__main__":
    for seed in range(36):
        for elbow, _, label in (injured(seed), intact(seed)):
            figures = elbow.true_fracture().in_field() if elbow.fracture else {}
            sizes = "".join(f"; {name} {value:.1f}" for name, value in figures.items())
            print(f"{seed} {label}: {crossed_share(elbow):.0%} crossed{sizes}", flush=True)
