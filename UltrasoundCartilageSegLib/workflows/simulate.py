"""Synthetic sweeps and datasets on disk."""

from pathlib import Path

import numpy as np
from PIL import Image

from ..core.contours import label_map
from ..core.progress import Progress, silent
from ..io.output import check_writable, staged
from ..simulation import elbow_scan
from ..simulation.random_frames import random_frame

DATASET_PIXEL_MM = 0.12


def simulate_elbow(
    out: Path | str,
    seed: int = 0,
    frames: int = 450,
    size: int = 768,
    overwrite: bool = False,
    progress: Progress = silent,
) -> None:
    """Write a sweep with its device set, true masks, true surface and "MRI" in another pose."""
    check_writable([Path(out) / name for name in elbow_scan.FILES], [], overwrite)
    with staged(Path(out)) as folder:
        elbow_scan.ElbowScan(seed, frames, size).write(folder, progress)


def simulate_frames(out: Path, count: int, seed: int = 0, progress: Progress = silent) -> None:
    """Write a dataset of the random frames that the bundled model learns from."""
    for name in ("images", "masks"):
        if (out / name).exists():
            raise FileExistsError(f"{out / name} already exists. Choose another --out.")
    rng = np.random.default_rng(seed)
    with staged(out) as folder:
        for index in range(count):
            pixels, masks = random_frame(rng, (288, 288), (DATASET_PIXEL_MM, DATASET_PIXEL_MM))
            for name, values in (("images", pixels), ("masks", label_map(*masks > 127))):
                (folder / name).mkdir(exist_ok=True)
                Image.fromarray(values).save(folder / name / f"{index:05d}.png", compress_level=1)
            progress("Simulating", index + 1, count)
