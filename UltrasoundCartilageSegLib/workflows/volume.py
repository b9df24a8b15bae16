"""A sweep's grey volume."""

from collections.abc import Iterator

from ..core.frames import TrackedFrame
from ..core.progress import Progress, silent
from ..core.streams import batches_ahead
from ..core.volume import Volume
from ..io.device_set import DeviceSet
from ..io.sweep import Sweep
from ..reconstruction.grey_volume import VolumeSettings, compound


def grey_volume(sweep: Sweep, settings: VolumeSettings | None = None, progress: Progress = silent) -> Volume:
    """Compound a sweep, by default as its device set's VolumeReconstruction says."""
    sweep.require_poses()
    if settings is None and sweep.config_path and sweep.config_path.suffix.lower() == ".xml":
        settings = VolumeSettings.from_device_set(DeviceSet(sweep.config_path))

    def frames() -> Iterator[TrackedFrame]:
        done = 0
        for batch in batches_ahead(sweep, 8):
            yield from batch
            progress("Compounding", done := done + len(batch), len(sweep))

    return compound(frames(), sweep.poses, sweep.shape, settings or VolumeSettings())
