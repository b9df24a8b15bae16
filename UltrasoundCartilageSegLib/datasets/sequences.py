"""Sequences and volumes with a segmentation beside them, of which only some frames may be labelled."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.frames import pixel_size_mm
from ..core.transforms import RAS_TO_LPS
from ..io.images import to_grey
from ..io.sequence_reader import to_mf
from ..io.sweep import Sweep, read_sweep
from ..io.volumes import ijk_to_lps, read_segments
from .description import Description, PixelSize
from .frames import Findings, LabelledFrame, Layers, Spill, checksum_of
from .picture_folders import split_values

_SUFFIX = r"(\.igs|\.seq)?\.(mha|mhd|nrrd|nhdr)$"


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


def read_sequence_pair(
    path: Path, labels_path: Path, subject: str | None, description: Description, findings: Findings
) -> None:
    pictures = _Stack(path)
    if labels_path.name.endswith(".seg.nrrd"):
        layers = _segmentation_layers(pictures, labels_path)
    else:
        layers = _label_layers(pictures, _Stack(labels_path))
    size, spill = description.pixel_size(path.name) or pictures.pixel_mm, Spill()
    for index, (pixels, found) in enumerate(zip(pictures.frames(), layers, strict=False)):
        if pixels is None or not found:
            findings.unlabelled += 1
            continue
        name = f"{subject + '/' if subject else ''}{path.name} frame {index}"
        findings.frames.append(
            LabelledFrame(
                name, subject, size, frozenset(found), checksum_of(pixels), spill.keep(pixels, found)
            )
        )


class _Stack:
    """A PLUS sequence, streamed; or a Slicer sequence or a volume, read whole."""

    def __init__(self, path: Path) -> None:
        self.path, self.orientation = path, "MF"
        self.pixel_mm: PixelSize | None = None
        self._sweep: Sweep | None = None
        with path.open("rb") as file:
            is_plus = re.search(rb"(?i)Seq_Frame|ultrasound ?image ?orientation", file.read(1 << 16))
        if is_plus:
            self._open_plus()
        else:
            self._open_itk()

    def _open_plus(self) -> None:
        sweep = self._sweep = read_sweep(self.path, device_set_in(self.path.parent))
        self.shape, self.orientation = (len(sweep), *sweep.shape), sweep.orientation
        self.times = [frame.time_s for frame in sweep.frames]
        self.pixel_mm = pixel_size_mm(sweep.poses[0]) if len(sweep.poses) else None

    def _open_itk(self) -> None:
        import SimpleITK

        try:
            image = SimpleITK.ReadImage(str(self.path))
        except RuntimeError as error:
            raise InputError(f"{self.path.name} cannot be read. Save it again from Slicer.") from error
        voxels = SimpleITK.GetArrayFromImage(image)
        index_keys = [key for key in image.GetMetaDataKeys() if key.endswith("index values")]
        if index_keys:  # a Slicer sequence, whose frames ITK takes for channels
            voxels = (
                np.moveaxis(voxels.reshape(*image.GetSize()[1::-1], -1), -1, 0)
                if voxels.shape[0] == 1
                else voxels
            )
        elif image.GetNumberOfComponentsPerPixel() > 1:
            voxels = np.array([to_grey(frame) for frame in voxels])
        self._voxels = voxels.reshape(-1, *image.GetSize()[1::-1])
        self.shape = self._voxels.shape
        words = image.GetMetaData(index_keys[0]).split() if index_keys else []
        self.times = [float(word) if re.fullmatch(r"[\d.]+", word) else None for word in words]
        column_mm, row_mm = image.GetSpacing()[:2]
        self.pixel_mm = None if column_mm == row_mm == 1 else (row_mm, column_mm)

    def frames(self) -> Iterator[np.ndarray | None]:
        return iter(self._voxels) if self._sweep is None else (frame.pixels for frame in self._sweep)


def _label_layers(pictures: _Stack, labels: _Stack) -> Iterator[Layers]:
    """Frame for frame if the counts match, and otherwise by time."""
    places = list(range(labels.shape[0]))
    if labels.shape[0] != pictures.shape[0] and labels.times and None not in labels.times + pictures.times:
        apart = np.abs(np.subtract.outer(np.array(labels.times), np.array(pictures.times or [np.inf])))
        places = apart.argmin(1).tolist() if apart.min(1).max() < 2e-3 else []
    elif labels.shape[0] != pictures.shape[0]:
        places = []
    if labels.shape[1:] != pictures.shape[1:] or not places or places != sorted(set(places)):
        raise InputError(
            f"{labels.path.name} ({' x '.join(map(str, labels.shape[::-1]))}) fits {pictures.path.name} "
            f"({' x '.join(map(str, pictures.shape[::-1]))}) in neither size nor timestamps. Export it again."
        )
    frames, labelled = labels.frames(), set(places)
    for index in range(pictures.shape[0]):
        mask = next(frames) if index in labelled else None
        # A label map without PLUS's fields was drawn on the pixels as they are stored.
        yield (
            {}
            if mask is None
            else split_values(mask if labels._sweep else to_mf(mask, pictures.orientation), labels.path.name)
        )


def _segmentation_layers(pictures: _Stack, path: Path) -> Iterator[Layers]:
    """Slicer may crop a segmentation to its extent, so it is placed by geometry."""
    import SimpleITK

    segments = read_segments(path)
    corner = np.zeros(3, int)
    if segments and (first := next(iter(segments.values()))).voxels.shape != pictures.shape:
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(str(pictures.path))
        reader.ReadImageInformation()
        shift = np.full((4, 4), np.nan)
        if reader.GetDimension() == 3:
            shift = np.linalg.inv(RAS_TO_LPS @ ijk_to_lps(reader)) @ first.ijk_to_ras
        aligned = np.allclose(shift[:3, :3], np.eye(3), atol=1e-3) and np.allclose(
            shift, shift.round(), atol=0.01
        )
        corner = shift[2::-1, 3].round().astype(int) if aligned else corner - 1
        if corner.min() < 0 or (corner + first.voxels.shape > pictures.shape).any():
            raise InputError(
                f"{path.name} is not on the grid of {pictures.path.name}. Segment that very volume."
            )
    for index in range(pictures.shape[0]):
        layers = {}
        for name, segment in segments.items():
            if (
                0 <= index - corner[0] < len(segment.voxels)
                and (part := segment.voxels[index - corner[0]]).any()
            ):
                mask = np.zeros(pictures.shape[1:], bool)
                mask[corner[1] : corner[1] + part.shape[0], corner[2] : corner[2] + part.shape[1]] = part
                layers[name.lower()] = np.ascontiguousarray(to_mf(mask, pictures.orientation))
        yield layers
