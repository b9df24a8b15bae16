"""A simulated sweep on disk."""

from pathlib import Path

from ..core.progress import Progress, silent
from ..io.output import check_writable, staged
from . import elbow_scan
from .hardships import Hardships
from .probe import Probe


def simulate_elbow(
    out: Path | str,
    seed: int = 0,
    frames: int = 450,
    size: int = 768,
    overwrite: bool = False,
    progress: Progress = silent,
    passes: str = "side-by-side",
    hardships: Hardships | None = None,
    probe: Probe | None = None,
) -> None:
    """Write a sweep with its device set, true masks, surface and motions, and an "MRI" in another pose.

    A fracture's true figures are written too.

    Args:
        out: The folder for the files.
        seed: Decides the anatomy, the probe's path and the images.
        frames: How many to record, over all passes.
        size: Each frame's width and height, in pixels.
        overwrite: Whether to replace an earlier simulation in `out`.
        progress: Is told of each frame.
        passes: How the probe moves: "side-by-side", "tilted", "along", "crossing" or "matched" from the
            front, or "distal" or "posterior".
        hardships: A fracture, calibration error and the like. By default there are none, and
            `Hardships.rough(seed)` gives those of an everyday scan.
        probe: By default a linear one.
    """
    check_writable([Path(out) / name for name in elbow_scan.FILES], [], overwrite)
    scan = elbow_scan.ElbowScan(seed, frames, size, passes, hardships=hardships, probe=probe)
    with staged(Path(out), elbow_scan.FILES) as folder:
        scan.write(folder, progress)
