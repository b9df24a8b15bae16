"""How often the right model and wrong ones exceed the scan's error.

python -m Testing.benchmarks.references [FIRST_SEED [COUNT [CONDITION ...]]]

The default seeds were not used in development.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from Testing.support import scanned, segmented
from UltrasoundCartilageSegLib import Hardships, InputError, Reference, Segmenter
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference
from UltrasoundCartilageSegLib.core.transforms import MIRROR
from UltrasoundCartilageSegLib.io.polydata import outline
from UltrasoundCartilageSegLib.io.volumes import write_segmentation
from UltrasoundCartilageSegLib.scan.building import build_result, with_comparison
from UltrasoundCartilageSegLib.simulation.elbow_scan import ElbowScan

SIZE = {"frames": 200, "size": 320}
COARSE_VOXEL_MM = (0.6, 0.6, 1.5)
OTHER_PERSON = 500  # added to the seed


class FlippedScan(ElbowScan):
    """The scanner shows left and right the other way round from the calibration."""

    def frame(self, index):
        return super().frame(index)[:, ::-1].copy()


CONDITIONS = {
    "tidy": lambda seed: ElbowScan(seed, **SIZE),
    "rough": lambda seed: ElbowScan(seed, hardships=Hardships.rough(seed), **SIZE),
    "flipped-image": lambda seed: FlippedScan(seed, hardships=Hardships.rough(seed), **SIZE),
}


def models_for(scan, folder):
    right = scan.mri()
    if isinstance(scan, FlippedScan):
        return {"right": right}
    labels = segmented(right, COARSE_VOXEL_MM)
    write_segmentation(folder / "coarse.seg.nrrd", labels, "cartilage")
    return {
        "right": right,
        "right, as a coarse label map": folder / "coarse.seg.nrrd",
        "right, as that label map's mesh": outline(labels),
        "5% too large": right.moved(np.diag([1.05] * 3 + [1])),
        "5% too small": right.moved(np.diag([0.95] * 3 + [1])),
        "the other side's": right.moved(MIRROR),
        "another person's": type(scan.humerus)(scan.seed + OTHER_PERSON).cartilage_solid(),
    }


def row(name, misfits):
    causes = [each.cause for each in misfits]
    counts = ", ".join(f"{causes.count(cause)} {cause}" for cause in sorted(set(causes) - {None}))
    rms, expected = [each.rms_mm for each in misfits], [each.expected.total_mm for each in misfits]
    return (
        f"{name}: {len(causes) - causes.count(None)} of {len(causes)} exceed ({counts or 'none'}); misfit "
        f"{min(rms):.2f}-{max(rms):.2f} mm, expected {min(expected):.2f}-{max(expected):.2f} mm"
    )


def elbows(condition, seeds, segmenter, folder):
    misfits = defaultdict(list)
    for seed in seeds:
        scan = CONDITIONS[condition](seed)
        try:
            result = build_result(scanned(scan, segmenter))
        except InputError as error:
            print(f"{condition}, seed {seed}, gives no surface: {error}")
            continue
        for name, model in models_for(scan, folder).items():
            compared = with_comparison(result, load_reference(Reference(model)))
            if compared.comparison:
                misfits[name].append(compared.comparison.misfit)
            else:
                print(f"{condition}, seed {seed}, {name}: {compared.comparison_problem}")
    for name, found in misfits.items():
        print(row(f"{condition}, {name}", found), flush=True)


if __name__ == "__main__":
    given = sys.argv[1:3]
    first, count = map(int, [*given, *["1010", "4"][len(given) :]])
    network = Segmenter()
    with tempfile.TemporaryDirectory() as scratch:
        for each in sys.argv[3:] or CONDITIONS:
            elbows(each, range(first, first + count), network, Path(scratch))
