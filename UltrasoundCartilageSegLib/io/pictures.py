"""Untracked pictures with what is known of their scale: picture files, and DICOM stills or loops."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from .device_set import Clipping
from .images import IMAGE_SUFFIXES, read_image, to_grey
from .sequence_header import MAX_FRAME_SIDE, MAX_FRAMES

_CENTIMETRES, _PLANAR = 3, 1  # DICOM's codes for a region's units and layout


@dataclass
class Pictures:
    frames: Callable[[], Iterator[np.ndarray]]
    count: int = 1
    pixel_mm: tuple[float, float] | None = None  # (row, column)
    clipping: Clipping | None = None
    note: str | None = None  # why a stated pixel size was not believed


def is_dicom(path: Path) -> bool:
    """Scanners export DICOM under any name."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def holds_pictures(path: Path) -> bool:
    return path.suffix.lower() in (*IMAGE_SUFFIXES, ".dcm") or (path.is_file() and is_dicom(path))


def picture_files(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder replaced by its pictures."""
    files = []
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [
            each for each in inside if not each.name.startswith((".", "DICOMDIR")) and holds_pictures(each)
        ]
        if path.is_dir() and not found:
            raise InputError(f"{path} holds no pictures. Give PNG, JPEG, BMP, TIFF or DICOM files.")
        files += found or [path]
    return files


def read_pictures(path: Path) -> Pictures:
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Pictures(lambda: iter([read_image(path)]))
    import pydicom

    try:
        header = pydicom.dcmread(path, stop_before_pixels=True)
        shape, count = (int(header.Rows), int(header.Columns)), int(header.get("NumberOfFrames") or 1)
        if max(shape) > MAX_FRAME_SIDE or not 0 < count <= MAX_FRAMES:
            raise ValueError(f"{count} frames of {shape[1]} x {shape[0]} are past the limits")
        pictures = Pictures(lambda: _dicom_frames(path, header), count)
        _take_region(pictures, header, shape)
    except OSError:
        raise
    except Exception as error:  # pydicom raises whatever the damaged element leads to
        raise _undecodable(path, error) from error
    return pictures


def _take_region(pictures: Pictures, header: Any, shape: tuple[int, int]) -> None:
    regions = [
        (
            (int(each.RegionLocationMinX0), int(each.RegionLocationMinY0)),
            (int(each.RegionLocationMaxX1), int(each.RegionLocationMaxY1)),
            (10 * abs(float(each.PhysicalDeltaY)), 10 * abs(float(each.PhysicalDeltaX))),
        )
        for each in header.get("SequenceOfUltrasoundRegions") or []
        if each.get("RegionSpatialFormat") == _PLANAR
        and each.get("PhysicalUnitsXDirection") == each.get("PhysicalUnitsYDirection") == _CENTIMETRES
    ]
    if not regions:
        pictures.note = "It has no calibrated region."
        return
    (left, top), (right, bottom), size = max(regions, key=lambda each: np.prod(np.subtract(each[1], each[0])))
    if not (0 <= left < right <= shape[1] and 0 <= top < bottom <= shape[0] and 0.005 < min(size) < 2):
        pictures.note = "Its calibrated region does not fit the picture, which may have been resized."
    elif not np.allclose([each[2] for each in regions], size, rtol=0.01):
        pictures.note = "Its regions have different pixel sizes."
    else:
        pictures.pixel_mm, pictures.clipping = size, Clipping((left, top, right - left + 1, bottom - top + 1))


def _dicom_frames(path: Path, header: Any) -> Iterator[np.ndarray]:
    from pydicom.pixels import apply_color_lut, iter_pixels

    try:
        for pixels in iter_pixels(path):
            if header.PhotometricInterpretation == "PALETTE COLOR":
                pixels = apply_color_lut(pixels, header)
                pixels = (pixels >> 8).astype(np.uint8) if pixels.max() > 255 else pixels.astype(np.uint8)
            elif header.PhotometricInterpretation == "MONOCHROME1":
                pixels = (1 << header.BitsStored) - 1 - pixels
            yield to_grey(pixels) if pixels.ndim == 3 else pixels
    except Exception as error:
        raise _undecodable(path, error) from error


def _undecodable(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path.name} is not a DICOM picture that can be read ({' '.join(str(error).split())[:120]}). "
        "Export it again, uncompressed."
    )
