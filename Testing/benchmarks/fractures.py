"""The fracture verdict through the whole pipeline, scored against each whole true injury.

python -m Testing.benchmarks.fractures [injured|intact|one-direction ...] [--first-seed N] [--count N]

The default seeds were not used in development. Each crossing scan is judged by itself and with its MRI.
"""

import argparse
import multiprocessing
from collections import Counter
from functools import cache, partial

import numpy as np

from Testing.benchmarks import injuries
from Testing.benchmarks.fragments import fragment_errors
from Testing.support import scanned
from UltrasoundCartilageSegLib import InputError, Reference, Segmenter
from UltrasoundCartilageSegLib.comparison.reference_model import load_reference
from UltrasoundCartilageSegLib.scan.building import build_result, with_comparison
from UltrasoundCartilageSegLib.scan.pipeline import Scan
from UltrasoundCartilageSegLib.scan.settings import Settings

FIRST_SEED = 3000
GROUPS = {
    "injured": (injuries.injured, 120),
    "intact": (injuries.intact, 60),
    "one-direction": (partial(injuries.injured, one_direction=True), 120),
}
EXCLUDED = {"step_mm": 1, "gap_mm": 2, "rotation_deg": 10}
TOLERANCE_MM = {"step": 0.3, "gap": 0.5}
HOLES = ("missing", "defect")  # their true gap is their width, which no line measures


@cache
def segmenter():
    import torch

    torch.set_num_threads(1)
    return Segmenter()


def true_sizes(elbow):
    """A defect that leaves some cartilage opens no gap, and counts by its depth."""
    sizes = elbow.true_fracture().in_field()
    if elbow.fracture.kind == "defect" and elbow.fracture.pieces[0].is_surface:
        sizes["gap_mm"] = 0.0
    return sizes


def run(group, seed):
    elbow, tissue, label = GROUPS[group][0](seed)
    row = {"seed": seed, "label": label, "truth": true_sizes(elbow) if elbow.fracture else {}, "poses": []}
    try:
        result = build_result(scanned(elbow, segmenter(), Scan(segmenter(), Settings(tissue=tissue))))
    except InputError:
        return row | {"alone": {"verdict": "refused"}, "compared": {"verdict": "refused"}}
    row["alone"] = result.fracture.to_dict()
    if group != "one-direction":
        result = with_comparison(result, load_reference(Reference(elbow.mri())))
        row["compared"] = result.fracture.to_dict()
        row["poses"] = fragment_errors(result, elbow.true_fracture()) if elbow.fracture else []
    return row


def describe(row):
    truth = ", ".join(f"{name} {value:.1f}" for name, value in row["truth"].items())
    compared = f" With the MRI: {row['compared']['verdict']}." if "compared" in row else ""
    return f"{row['seed']} {row['label']} ({truth}): {row['alone'].get('message', 'Refused.')}{compared}"


def print_verdicts(rows, way, names):
    print(f"{way}:", dict(Counter(row[way]["verdict"] for row in rows)))
    large = [row for row in rows if any(row["truth"].get(name, 0) >= EXCLUDED[name] for name in names)]
    missed = [
        (row["seed"], row[way]["verdict"]) for row in large if row[way]["verdict"] in ("clear", "incomplete")
    ]
    if large:
        print(f"  of {len(large)} large enough to be excluded, not flagged: {missed}")


def print_sizes(rows, name):
    rows = [row for row in rows if row["alone"]["verdict"] == "found"]
    rows = [row for row in rows if name == "step" or not row["label"].startswith(HOLES)]
    keys = (f"max_{name}_mm", f"{name}_uncertainty_mm", f"{name}_at_least_mm")
    values, ranges, bounds = (
        np.array([[row["alone"][key] for key in keys] for row in rows], float).reshape(-1, 3).T
    )
    truths = np.array([row["truth"][f"{name}_mm"] for row in rows])
    errors = np.abs(values - truths)
    print(
        f"{name}s of {len(rows)} found: {np.isfinite(values).sum()} measured, "
        f"{(errors <= np.maximum(TOLERANCE_MM[name], 0.1 * truths)).sum()} within tolerance, "
        f"{(errors <= ranges).sum()} within their range, median error {np.nanmedian(errors):.2f} mm; "
        f"{np.isfinite(bounds).sum()} bounds, {(bounds <= truths).sum()} of them true"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS))
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--count", type=int)
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool() as pool:
        for group in arguments.groups:
            rows, first = [], arguments.first_seed
            for row in pool.imap(
                partial(run, group), range(first, first + (arguments.count or GROUPS[group][1]))
            ):
                print(describe(row), flush=True)
                rows.append(row)
            print(f"== {group}")
            print_verdicts(rows, "alone", ("step_mm", "gap_mm"))
            if group != "one-direction":
                print_verdicts(rows, "compared", EXCLUDED)
            if group == "injured":
                for name in TOLERANCE_MM:
                    print_sizes(rows, name)
                poses = np.reshape([each for row in rows for each in row["poses"]], (-1, 2))
                count = sum(len(row["compared"].get("fragments", ())) for row in rows)
                print(f"{len(poses)} of {count} fragments determined; mm and ° off:", poses.round(2).tolist())


if __name__ == "__main__":
    main()
