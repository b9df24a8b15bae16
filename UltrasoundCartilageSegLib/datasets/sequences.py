"""Sequences and volumes with a segmentation beside them, of which only some frames may be labelled."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.volume import Volume
from ..io.sequence_reader import to_mf
from ..io.sweep import Sweep, read_sweep
from ..io.volumes import is_volume, on_grid, read_segments, read_volume, volume_stem
from .description import Description
from .frames import Findings, LabelledFrame, Layers, Spill, checksum_of
from .picture_folders import child, split_values

_SUFFIX = r"(\.igs|\.seq)?\.(mha|mhd|nrrd|nhdr|nii|nii\.gz)$"


def device_set_in(folder: Path) -> Path | None:
    found = list(folder.glob("*.xml"))
    if len(found) > 1:
        raise InputError(f"{folder} holds several device sets. Keep only the one that calibrates its sweeps.")
    return found[0] if found else None


def sequences_in(folder: Path) -> dict[Path, Path | None]:
    """Each sequence with its labels: NAME_masks.*, or NAME.seg.nrrd."""
    stems = {
        path: re.sub(_SUFFIX, "", path.name)
        for path in sorted(folder.iterdir())
        if re.search(_SUFFIX, path.name)
    }
    labels = {stem: path for path, stem in stems.items() if stem.endswith(("masks", ".seg"))}
    return {
        path: labels.get(f"{stem}_masks") or labels.get(f"{stem}.seg")
        for path, stem in stems.items()
        if stem not in labels
    }


def volumes_in_folders(folder: Path) -> dict[Path, Path | None]:
    """Each volume in images/ with the one of the same stem in masks/."""
    images, masks = (
        {volume_stem(path): path for path in sorted(each.iterdir()) if re.search(_SUFFIX, path.name)}
        if each
        else {}
        for each in (child(folder, "images"), child(folder, "masks"))
    )
    return {path: masks.get(stem) for stem, path in images.items()}


def read_sequence_pair(
    path: Path, labels_path: Path, subject: str | None, description: Description, findings: Findings
) -> None:
    """As labelled frames or, if `findings` is for networks of volumes, as one whole volume."""
    pictures, prefix = read_sweep(path, device_set_in(path.parent)), f"{subject}/" if subject else ""
    if pictures.volume is not None and is_volume(labels_path):
        if findings.dimensions == 3:
            voxels, masks = _whole(path, labels_path)
            own, voxel_mm, reread = (
                subject or volume_stem(path),
                pictures.volume.voxel_mm,
                partial(_whole, path, labels_path),
            )
            findings.frames.append(
                LabelledFrame(
                    prefix + path.name, own, voxel_mm, frozenset(masks), checksum_of(voxels), reread
                )
            )
            return
        subject = subject or volume_stem(path)
    elif findings.dimensions == 3:
        raise InputError(f"{path.name} is not a volume with a label volume, which a 3D network needs.")
    is_segmentation = labels_path.name.lower().endswith(".seg.nrrd") or (
        pictures.volume and is_volume(labels_path)
    )
    layers = (
        _segmentation_layers(pictures, labels_path)
        if is_segmentation
        else _label_layers(pictures, read_sweep(labels_path))
    )
    size, spill = description.pixel_size(path.name) or pictures.pixel_mm, Spill()
    for index, (frame, found) in enumerate(zip(pictures, layers, strict=False)):
        if (pixels := frame.pixels) is None or not found:
            findings.unlabelled += 1
            continue
        name, load = f"{prefix}{path.name} frame {index}", spill.keep(pixels, found)
        findings.frames.append(
            LabelledFrame(name, subject, size, frozenset(found), checksum_of(pixels), load)
        )


def _label_layers(pictures: Sweep, labels: Sweep) -> Iterator[Layers]:
    """Frame for frame if the counts match, and otherwise by time."""
    places = list(range(len(labels)))
    if len(labels) != len(pictures):
        ours, theirs = (
            np.array([frame.time_s for frame in each.frames], float) for each in (labels, pictures)
        )
        apart = np.nan_to_num(np.abs(np.subtract.outer(ours, np.append(theirs, np.inf))), nan=np.inf)
        places = apart.argmin(1).tolist() if (apart.min(1) < 2e-3).all() else []
    if labels.shape != pictures.shape or not places or places != sorted(set(places)):
        sizes = [
            f"{each.path.name} ({each.shape[1]} x {each.shape[0]} x {len(each)})"
            for each in (labels, pictures)
        ]
        raise InputError(f"{sizes[0]} fits {sizes[1]} in neither size nor timestamps. Export it again.")
    frames, labelled = iter(labels), set(places)
    # A label map without PLUS's fields was drawn on the pixels as they are stored.
    orientation = pictures.orientation if labels.volume or ".seq." in labels.path.name else "MF"
    for index in range(len(pictures)):
        mask = next(frames).pixels if index in labelled else None
        yield {} if mask is None else split_values(to_mf(mask, orientation), labels.path.name)


def _segmentation_layers(pictures: Sweep, path: Path) -> Iterator[Layers]:
    masks = _placed(pictures.path, pictures.volume, (len(pictures), *pictures.shape), path)
    for index in range(len(pictures)):
        slices = {name: to_mf(mask[index], pictures.orientation) for name, mask in masks.items()}
        yield {name: np.ascontiguousarray(mask) for name, mask in slices.items() if mask.any()}


def _whole(path: Path, labels_path: Path) -> tuple[np.ndarray, Layers]:
    volume = read_volume(path)
    return volume.voxels, _placed(path, volume, volume.voxels.shape, labels_path)


def _placed(picture_path: Path, volume: Volume | None, shape: tuple[int, ...], path: Path) -> Layers:
    """Slicer may crop a segmentation to its extent, so it is placed by geometry."""
    masks = {}
    for name, segment in read_segments(path).items():
        is_bare = volume is None or segment.voxel_mm == (1, 1, 1)  # no geometry to go by
        if is_bare and segment.voxels.shape == shape:
            mask: np.ndarray | None = segment.voxels
        else:
            mask = on_grid(segment, shape, (volume := volume or read_volume(picture_path)).ijk_to_ras)
        if mask is None:
            raise InputError(
                f"{path.name} is not on the grid of {picture_path.name}. Segment that very volume."
            )
        masks[name.strip().lower()] = mask
    return masks
