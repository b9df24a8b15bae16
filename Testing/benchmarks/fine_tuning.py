"""Twenty frames and two minutes on a scanner that the bundled model misreads.

python -m Testing.benchmarks.fine_tuning
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from UltrasoundCartilageSegLib import evaluate, train
from UltrasoundCartilageSegLib.datasets.description import add_frame
from UltrasoundCartilageSegLib.simulation.bmode import Appearance
from UltrasoundCartilageSegLib.simulation.elbow_scan import FIELD_MM, ElbowScan

SIZE = 384
LOOK = replace(Appearance(), cartilage_db=-7, surface_echo_db=-10, bone_echo_db=8, looks=1, noise_db=-22)


def odd_scanner(pixels):
    """Hazy cartilage, a strong double pulse and interference stripes, none of which training has."""
    doubled = cv2.addWeighted(pixels, 0.6, np.roll(pixels, 7, 0), 0.5, 0)
    return np.clip(doubled + 14 * np.sin(np.arange(SIZE) / 1.7)[:, None], 0, 255).astype(np.uint8)


def write_elbows(folder, seeds, frames):
    for seed in seeds:
        scan = ElbowScan(seed, 60, SIZE, look=LOOK)
        for index in np.linspace(6, 53, frames).astype(int).tolist():
            masks = {"cartilage": scan.true_labels(index) == 1}
            add_frame(
                folder / str(seed), str(index), odd_scanner(scan.frame(index)), masks, (FIELD_MM / SIZE,) * 2
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        labelled, unseen, model = Path(name, "labelled"), Path(name, "unseen"), Path(name, "model")
        write_elbows(labelled, range(201, 206), 4)
        write_elbows(unseen, range(301, 306), 12)
        print(train(labelled, model, model="bundled", minutes=2, device="cpu"))
        before, after = (evaluate(each, unseen)["dice"]["cartilage"] for each in (None, model))
        print(
            f"Five other elbows: Dice {before:.3f}, then {after:.3f}; "
            f"{(1 - after) / (1 - before):.0%} of the error is left"
        )
