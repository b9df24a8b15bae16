"""The one pipeline: tracked frames through the segmenter into fusion, from a file or live."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.contours import Contour
from ..core.frames import TrackedFrame, pixel_size_mm
from ..core.progress import Progress, silent
from ..core.streams import batches_ahead
from ..io.device_set import Clipping
from ..reconstruction.fusion import Fusion, Tissue
from ..report.samples import Sample, SampleKeeper
from ..segmentation.segmenter import PreparedFrame, Segmenter

FROZEN = "image is frozen"
BATCH = 8

Prepared = tuple[TrackedFrame, PreparedFrame | None]


@dataclass
class SweepRecord:
    """What is kept of one sweep."""

    description: dict[str, Any]
    placed: list[tuple[Contour, np.ndarray]] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)

    @property
    def total(self) -> int:
        return len(self.placed) + self.rejected.total()


class FreezeDetector:
    """A frozen scanner repeats one picture while the probe moves on, which would smear it.

    One repeat is allowed: frame grabbers that run faster than the scanner do that all the time.
    """

    def __init__(self) -> None:
        self._last: np.ndarray | None = None
        self._repeats = 0

    def check(self, frame: TrackedFrame) -> TrackedFrame:
        if frame.pixels is not None:
            last, self._last = self._last, frame.pixels
            # A sparse look first, because nearly every frame differs from the one before.
            same = last is not None and all(
                np.array_equal(last[::step], frame.pixels[::step]) for step in (16, 1)
            )
            self._repeats = self._repeats + 1 if same else 0
            if self._repeats > 1 and not frame.rejection and frame.pixels.any():
                frame.image_to_reference, frame.rejection = None, FROZEN
        return frame


class Scan:
    """One or more sweeps over the same joint."""

    def __init__(self, segmenter: Segmenter, tissue: Tissue = "cartilage") -> None:
        self.segmenter = segmenter
        self.fusion = Fusion(tissue)
        segmenter.require_class(tissue)
        self.sweeps: list[SweepRecord] = []
        self.samples = SampleKeeper()

    @property
    def frame_count(self) -> int:
        return sum(sweep.total for sweep in self.sweeps)

    def begin_sweep(self, description: dict[str, Any]) -> None:
        self.sweeps.append(SweepRecord(description))

    def add_frames(
        self,
        frames: Iterable[TrackedFrame],
        clipping: Clipping | None = None,
        total: int = 0,
        progress: Progress = silent,
    ) -> None:
        checked = map(FreezeDetector().check, frames)
        for batch in batches_ahead((self.prepare(frame, clipping) for frame in checked), BATCH):
            self.add(batch)
            progress("Segmenting", self.sweeps[-1].total, total)

    def prepare(self, frame: TrackedFrame, clipping: Clipping | None = None) -> Prepared:
        if frame.pixels is None or frame.image_to_reference is None:
            return frame, None
        size = pixel_size_mm(frame.image_to_reference)
        return frame, self.segmenter.prepare(frame.pixels, size, clipping)

    def add(self, batch: Sequence[Prepared]) -> None:
        sweep = self.sweeps[-1]
        contours = iter(self.segmenter.contours([picture for _, picture in batch if picture]))
        for frame, _ in batch:
            if frame.pixels is None or frame.image_to_reference is None:
                sweep.rejected[frame.rejection or "no picture"] += 1
                continue
            contour, pose = next(contours), frame.image_to_reference
            if np.isfinite(contour.rows[self.fusion.outer]).any():
                self.samples.offer(Sample(self.frame_count, frame.pixels, contour, pixel_size_mm(pose)))
            sweep.placed.append((contour, pose))
            self.fusion.add(contour, pose)
