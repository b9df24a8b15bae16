"""Masks for pictures and for sweeps."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.contours import label_map
from ..core.errors import InputError
from ..core.frames import pixel_size_mm
from ..core.progress import Progress, silent
from ..core.streams import batches_ahead
from ..io.calibration import Config
from ..io.images import IMAGE_SUFFIXES, read_image, write_mask
from ..io.output import check_writable, staged, write_json
from ..io.sequence_writer import write_sequence
from ..io.sweep import CUT_OFF, Sweep, read_sweep
from ..segmentation.preparation import UNKNOWN_SIZE_NOTE
from ..segmentation.segmenter import Segmenter, as_segmenter
from .results import results_document


def segment_image(
    pixels: np.ndarray, pixel_size_mm: float | None, model: Segmenter | Path | str | None = None
) -> dict[str, np.ndarray]:
    """A boolean mask for each class. Pass a `Segmenter` to load the model only once."""
    segmenter = as_segmenter(model)
    return segmenter.masks([segmenter.prepare(pixels, pixel_size_mm)])[0]


def segment_files(
    paths: Sequence[Path],
    out: Path,
    segmenter: Segmenter,
    pixel_mm: float | None = None,
    config: Config = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> list[str]:
    """Write the masks of pictures, folders of pictures and sweeps. Returns notes for the user."""
    files = [file for path in paths for file in _expand(path)]
    sweeps = {path: read_sweep(path, config) for path in files if path.suffix.lower() not in IMAGE_SUFFIXES}
    names = {
        path: [f"{path.stem.removesuffix('.igs')}_masks.igs.mha"]
        if path in sweeps
        else [f"{path.stem}_{name}.png" for name in segmenter.card.classes]
        for path in files
    }
    outputs = [name for path in files for name in names[path]]
    repeated, count = Counter(name.casefold() for name in outputs).most_common(1)[0]
    if count > 1:
        raise InputError(f"Two inputs would both write {repeated}. Segment them into separate folders.")
    inputs = files + [path for sweep in sweeps.values() for path in sweep.input_paths]
    earlier = _earlier_entries(out)
    check_writable([out / name for name in outputs + ["results.json"] * (not earlier)], inputs, overwrite)
    notes, entries = [], [entry for entry in earlier if entry["masks"][0] not in outputs]
    with staged(out) as folder:
        for done, path in enumerate(files):
            if path in sweeps:
                size = _sweep_pixel_size(sweeps[path], pixel_mm)
                _write_mask_sequence(folder / names[path][0], sweeps[path], size, segmenter, progress)
                notes += [f"{path.name}: {note}" for note in sweeps[path].notes]
            else:
                frame = segmenter.prepare(read_image(path), pixel_mm)
                size = frame.frame_pixel_mm
                for name, mask in zip(names[path], segmenter.masks([frame])[0].values(), strict=True):
                    write_mask(folder / name, mask)
                progress("Segmenting", done + 1, len(files))
            entries.append(
                {
                    "file": path.name,
                    "model": segmenter.name,
                    "pixel_size_mm": size[::-1],
                    "masks": names[path],
                }
            )
        if pixel_mm is None and len(sweeps) < len(files) and segmenter.card.pixel_size_mm:
            notes.append(UNKNOWN_SIZE_NOTE)
        document = results_document(inputs=entries, settings=segmenter.describe(), notes=notes)
        write_json(folder / "results.json", document)
    return notes


def _earlier_entries(out: Path) -> list[dict[str, Any]]:
    """Masks can gather in one folder over several runs, and results.json then lists them all."""
    try:
        entries = json.loads((out / "results.json").read_text(encoding="utf-8"))["inputs"]
        return [entry for entry in entries if entry["masks"]]
    except (OSError, ValueError, LookupError, TypeError):  # absent, or another job's
        return []


def _expand(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    pictures = sorted(file for file in path.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
    if not pictures:
        raise InputError(f"{path} holds no pictures. Give PNG, JPEG, BMP or TIFF files.")
    return pictures


def _sweep_pixel_size(sweep: Sweep, given_mm: float | None) -> tuple[float, float]:
    if given_mm and sweep.shape[0]:
        return given_mm, given_mm
    if sweep.problem:
        extra = " To segment without poses, give --pixel-size." if sweep.shape[0] else ""
        raise InputError(sweep.problem + extra)
    return next(pixel_size_mm(pose) for frame in sweep.frames if (pose := frame.any_pose) is not None)


def _write_mask_sequence(
    path: Path, sweep: Sweep, size: tuple[float, float], segmenter: Segmenter, progress: Progress
) -> None:
    fields = [frame.fields for frame in sweep.frames if frame.rejection != CUT_OFF]
    blank = np.zeros(sweep.shape, np.uint8)

    def labels() -> Iterator[np.ndarray]:
        pictures = (
            segmenter.prepare(blank if frame.pixels is None else frame.pixels, size, sweep.clipping)
            for frame, _ in zip(sweep, fields, strict=False)
        )
        done = 0
        for batch in batches_ahead(pictures, 8):
            yield from (label_map(*masks.values()) for masks in segmenter.masks(batch))
            progress("Segmenting", done := done + len(batch), len(fields))

    write_sequence(path, labels(), fields)
