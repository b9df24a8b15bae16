"""Synthetic sweeps and datasets on disk."""

from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.contours import label_map
from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..datasets.description import Description
from ..io.output import check_writable, staged
from ..simulation import elbow_scan
from ..simulation.random_frames import random_frame

DATASET_PIXEL_MM = 0.12
_TEST_SWEEP_FRAMES = 110


def simulate_elbow(
    out: Path | str,
    seed: int = 0,
    frames: int = 450,
    size: int = 768,
    overwrite: bool = False,
    progress: Progress = silent,
    passes: str = "side-by-side",
    hardships: elbow_scan.Hardships | None = None,
) -> None:
    """Write a sweep with its device set, true masks, true surface and "MRI" in another pose."""
    check_writable([Path(out) / name for name in elbow_scan.FILES], [], overwrite)
    with staged(Path(out)) as folder:
        elbow_scan.ElbowScan(seed, frames, size, passes, hardships=hardships).write(folder, progress)


def simulate_frames(out: Path, count: int, seed: int = 0, progress: Progress = silent) -> None:
    """Write a dataset of the random frames that the bundled model learns from."""
    rng, size = np.random.default_rng(seed), (DATASET_PIXEL_MM, DATASET_PIXEL_MM)
    with _new_dataset(out) as folder:
        Description({"1": "cartilage", "2": "bone"}, DATASET_PIXEL_MM).write(folder)
        for index in range(count):
            pixels, masks = random_frame(rng, (288, 288), size)
            _save(folder, index, pixels, label_map(*masks > 127))
            progress("Simulating", index + 1, count)


def simulate_subjects(
    out: Path,
    count: int = 12,
    test: int = 5,
    frames: int = 40,
    size: int = 384,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """Write a study's dataset: labelled frames of each elbow, and for the `test` ones a sweep and "MRI"."""
    with _new_dataset(out) as root:
        Description({"1": "cartilage"}, elbow_scan.FIELD_MM / size).write(root)
        for number in range(count + test):
            folder = root / f"{'subject' if number < count else 'test'}-{number + 1:02d}"
            scan = elbow_scan.ElbowScan(
                1000 * (seed + 1) + number, frames if number < count else _TEST_SWEEP_FRAMES, size
            )
            for index in np.unique(np.linspace(0, len(scan) - 1, frames).astype(int)).tolist():
                _save(folder, index, scan.frame(index), (scan.true_labels(index) == 1).astype(np.uint8))
            if number >= count:
                scan.write(folder, with_truth=False)
            progress("Simulating", number + 1, count + test)


def _new_dataset(out: Path) -> AbstractContextManager[Path]:
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty. Choose a new folder for the dataset.")
    return staged(out)


def _save(folder: Path, index: int, pixels: np.ndarray, labels: np.ndarray) -> None:
    for name, values in (("images", pixels), ("masks", labels)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(folder / name / f"{index:05d}.png", compress_level=1)
