"""The main job: sweeps in, surfaces out."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import InputError
from ..core.progress import Progress, silent
from ..io.sweep import Sweep, read_sweep
from ..reconstruction.fusion import Tissue
from ..segmentation.segmenter import Segmenter
from .reconstruction import Reconstruction
from .reference import Model, Reference
from .scan import Scan


def reconstruct(
    sweeps: Sweep | Path | str | Sequence[Sweep | Path | str],
    *,
    tissue: Tissue = "cartilage",
    reference: Reference | Model | None = None,
    model: Segmenter | Path | str | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Reconstruction:
    """Segment and fuse one or more sweeps of the same joint, and compare them with `reference`."""
    given = [sweeps] if isinstance(sweeps, Sweep | Path | str) else sweeps
    opened = [sweep if isinstance(sweep, Sweep) else read_sweep(sweep) for sweep in given]
    for sweep in opened:
        sweep.require_poses()
    if len(frames := {sweep.chain.reference_frame for sweep in opened if sweep.chain}) > 1:
        raise InputError(
            f"The sweeps are in different coordinates ({', '.join(sorted(frames))}) and cannot be "
            "merged. Reconstruct them apart, or name a common frame with --reference-frame."
        )
    if reference is not None:
        reference = reference if isinstance(reference, Reference) else Reference(reference)
        reference.check_space()
        reference.side_for(tissue)
    scan = Scan(model if isinstance(model, Segmenter) else Segmenter(model, device), tissue)
    for sweep in opened:
        scan.begin_sweep(sweep.summary())
        scan.add_frames(sweep, sweep.clipping, len(sweep), progress)
    result = Reconstruction(scan, [path for sweep in opened for path in sweep.input_paths])
    if reference is not None:
        progress("Comparing", 0, 0)
        result.compare_with(reference)
    return result
