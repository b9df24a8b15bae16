"""Verdicts on real frames that are slid along a path, whole or cut and shifted.

python -m Testing.benchmarks.real_breaks
"""

from collections import Counter

import cv2
import numpy as np

from Testing.benchmarks.fractures import print_sizes
from Testing.support import DATA, KNEE_PIXEL_MM
from UltrasoundCartilageSegLib import InputError, Segmenter, reconstruct
from UltrasoundCartilageSegLib.core.frames import TrackedFrame
from UltrasoundCartilageSegLib.core.tissues import Interface
from UltrasoundCartilageSegLib.core.transforms import rigid
from UltrasoundCartilageSegLib.scan.building import build_result
from UltrasoundCartilageSegLib.scan.pipeline import Scan
from UltrasoundCartilageSegLib.scan.settings import Settings

FIBULA_PIXEL_MM = 0.108
PICTURES = {  # the ultrasound within each screen
    "clarius": np.s_[222:574, 110:690],
    "lumify": np.s_[146:560, 396:882],
    "scout": np.s_[62:297, 136:558],
}


def knees():
    paths = [each for each in sorted(DATA.glob("knee-cartilage/*/*.png")) if "_mask" not in each.name]
    return {each.stem: cv2.imread(str(each), 0)[PICTURES.get(each.stem, PICTURES["scout"])] for each in paths}


def bone_line(picture, pixel_mm, segmenter):
    """The columns and rows at which the network is sure of bone."""
    (contour,) = segmenter.contours([segmenter.prepare(picture, (pixel_mm, pixel_mm))])
    is_sure = contour.confidence[Interface.BONE] > 0.8
    return contour.columns[is_sure], contour.rows[Interface.BONE, is_sure]


def fibulas(segmenter, count=8):
    """From each part of the sweep, the frame with the widest stretch of bone."""
    chosen = {}
    for part in np.array_split(sorted(DATA.glob("fibula/frames/*.jpg"))[::5], count):
        pictures = {path.stem: cv2.imread(str(path), 0) for path in part}
        name = max(pictures, key=lambda name: len(bone_line(pictures[name], FIBULA_PIXEL_MM, segmenter)[0]))
        chosen[name] = pictures[name]
    return chosen


def slid(picture, pixel_mm, segmenter, tissue="cartilage", frames=40, seed=0):
    """The result of a probe that shows the picture, with fresh speckle and a tremor, over 14 mm."""
    rng, scan = np.random.default_rng(seed), Scan(segmenter, Settings(tissue=tissue))

    def frame(index):
        shift = np.array([5 * np.sin(index / 7 + seed), 4 * np.sin(index / 9 + 2 * seed)])
        moved = cv2.warpAffine(
            picture, np.c_[np.eye(2), shift], picture.shape[::-1], borderMode=cv2.BORDER_REFLECT
        )
        speckle = cv2.GaussianBlur(rng.standard_normal(picture.shape), (0, 0), 1.5)
        place = np.append(-shift * pixel_mm, 14 * index / frames) + rng.normal(0, 0.06, 3)
        pose = rigid(np.zeros(3), place) @ np.diag([pixel_mm] * 3 + [1])
        return TrackedFrame((moved * (1 + 0.4 * speckle)).clip(0, 255).astype(np.uint8), index / 30, pose)

    scan.begin_sweep()
    scan.add_frames(map(frame, range(frames)))
    return build_result(scan)


def cut(picture, pixel_mm, segmenter, share, down_mm, apart_mm):
    """The picture with one side shifted, and the true step and gap. The higher side is never overhung."""
    columns, rows = bone_line(picture, pixel_mm, segmenter)
    column = int(np.quantile(columns, share, method="nearest"))
    row, near = int(np.interp(column, columns, rows)), np.arange(column - 20, column + 20)
    # The surface's slope is taken from its echo.
    top = np.interp(near, columns, rows).astype(int) - 8
    blurred = cv2.GaussianBlur(picture, (0, 0), 2)
    angle = np.arctan(np.polyfit(near, top + blurred[top + np.arange(16)[:, None], near].argmax(0), 1)[0])
    down, apart = round(down_mm / pixel_mm), round(apart_mm / pixel_mm)
    lowered = [
        np.pad(picture, ((max(way * down, 0), max(-way * down, 0) + 20), (0, 0)), "reflect")
        for way in (-1, 1)
    ]
    for each, way in zip(lowered, (-1, 1), strict=True):
        each[len(picture) + max(way * down, 0) :] = 0
    # Soft tissue fills the gap, and fades with depth.
    depths = np.arange(len(lowered[0]))
    tissue = np.pad(
        picture[: row - 35, column : column + apart + 1], ((0, len(depths) - row + 35), (0, 0)), "symmetric"
    )
    filling = (tissue * np.exp(-(depths - row).clip(0) / 80)[:, None])[:, :apart].astype(np.uint8)
    shift_mm = np.array([apart, down]) * pixel_mm
    step_mm, gap_mm = (
        abs(shift_mm @ [-np.sin(angle), np.cos(angle)]),
        shift_mm @ [np.cos(angle), np.sin(angle)],
    )
    return np.hstack([lowered[0][:, :column], filling, lowered[1][:, column:]]), step_mm, max(gap_mm, 0)


def cut_scans(segmenter, seed=1):
    """Each picture with a step, with a gap and with both: its name, tissue, result, and true step and gap."""
    rng = np.random.default_rng(seed)
    for tissue, pixel_mm, pictures in (
        ("cartilage", KNEE_PIXEL_MM, knees()),
        ("bone", FIBULA_PIXEL_MM, fibulas(segmenter)),
    ):
        for name, picture in pictures.items():
            for has in ((1, 0), (0, 1), (1, 1)):
                sizes_mm = rng.uniform(1, 4, 2) * has * (rng.choice([-1, 1]), 1)
                broken, *truth = cut(picture, pixel_mm, segmenter, rng.uniform(0.3, 0.7), *sizes_mm)
                try:
                    yield name, tissue, slid(broken, pixel_mm, segmenter, tissue), truth
                except InputError as refusal:
                    print(name, refusal)
                    yield name, tissue, None, truth


def main(segmenter):
    for name, picture in knees().items():
        print(name, slid(picture, KNEE_PIXEL_MM, segmenter).fracture.verdict)
    print("Fibula:", reconstruct(DATA / "fibula/poses.csv", tissue="bone", model=segmenter).fracture.message)
    rows = {"cartilage": [], "bone": []}
    for name, tissue, result, (step_mm, gap_mm) in cut_scans(segmenter):
        found = result.fracture.to_dict() if result else {"verdict": "refused"}
        print(f"{name}, step {step_mm:.1f} mm, gap {gap_mm:.1f} mm:", found.get("message"), flush=True)
        rows[tissue].append({"label": name, "alone": found, "truth": {"step_mm": step_mm, "gap_mm": gap_mm}})
    for tissue, own in rows.items():
        print("==", tissue, dict(Counter(row["alone"]["verdict"] for row in own)))
        for name in ("step", "gap"):
            print_sizes(own, name)


if __name__ == "__main__":
    main(Segmenter())
