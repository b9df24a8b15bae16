"""Folders of images/ and masks/ with matching stems."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..io.images import IMAGE_SUFFIXES, read_image
from .description import Description
from .frames import Findings, LabelledFrame, Layers, checksum_of

_MOST_VALUES = 64


def child(folder: Path, name: str) -> Path | None:
    return next((path for path in folder.iterdir() if path.is_dir() and path.name.lower() == name), None)


def natural_order(path: Path) -> str:
    """So that frame 10 follows frame 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def read_picture_folder(
    folder: Path, subject: str | None, description: Description, findings: Findings
) -> None:
    pictures, masks = (_by_stem(child(folder, name), findings) for name in ("images", "masks"))
    masks = {stem if stem in pictures else re.sub("_masks?$", "", stem): path for stem, path in masks.items()}
    prefix = f"{subject}/" if subject else ""
    findings.without_picture += [prefix + path.name for stem, path in masks.items() if stem not in pictures]
    for stem, path in pictures.items():
        if stem not in masks:
            findings.without_mask.append(prefix + path.name)
            continue
        try:
            pixels, layers = _load(path, masks[stem])
        except InputError as error:
            findings.faults.append(prefix + str(error))
            continue
        size, load = description.pixel_size(path.stem), partial(_load, path, masks[stem])
        findings.frames.append(
            LabelledFrame(prefix + path.name, subject, size, frozenset(layers), checksum_of(pixels), load)
        )


def _by_stem(folder: Path | None, findings: Findings) -> dict[str, Path]:
    files = [path for path in (folder.iterdir() if folder else []) if path.suffix.lower() in IMAGE_SUFFIXES]
    found: dict[str, Path] = {}
    for path in sorted(files, key=natural_order):
        if not path.name.startswith(".") and found.setdefault(path.stem.casefold(), path) != path:
            findings.faults.append(
                f"{path.name} and {found[path.stem.casefold()].name} share a stem. Remove one."
            )
    return found


def _load(picture: Path, mask: Path) -> tuple[np.ndarray, Layers]:
    pixels = read_image(picture)
    return pixels, read_mask(mask, pixels.shape)


def read_mask(mask: Path, shape: tuple[int, ...]) -> Layers:
    if (grey := read_image(mask)).shape != shape:
        raise InputError(
            f"{mask.name} is {grey.shape[1]} x {grey.shape[0]} but its picture is {shape[1]} x "
            f"{shape[0]}. Export it at the picture's size."
        )
    with Image.open(mask) as image:
        if image.mode not in ("P", "PA", "RGB", "RGBA", "LA"):
            return split_values(grey, mask.name, is_lossy=image.format == "JPEG")
        red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")), -1, 0)
        is_lossy = image.format == "JPEG"
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return split_values(red * (alpha > 127), mask.name, is_lossy)
    colours = (red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue) * (alpha > 127)
    values = np.unique(colours[colours > 0])
    if len(values) > _MOST_VALUES:
        raise InputError(f"{mask.name} has {len(values)} colours. Save it as a PNG without smoothing.")
    return {f"#{value:06x}": colours == value for value in values}


def split_values(labels: np.ndarray, name: str, is_lossy: bool = False) -> Layers:
    values = np.unique(labels[labels != 0])
    if is_lossy or (len(values) > _MOST_VALUES // 2 and values[-1] >= 250):
        inside = labels > 127  # a binary mask with smoothed edges
        if np.count_nonzero((labels > 64) & (labels < 192)) > 0.4 * np.count_nonzero(inside):
            raise InputError(f"{name} has shades of grey, not labels. Save it as a PNG without smoothing.")
        return {"255": inside} if inside.any() else {}
    if len(values) > _MOST_VALUES or (values % 1).any():
        raise InputError(
            f"{name} has {len(values)} values, which are not labels. Give whole numbers, one a class."
        )
    return {str(int(value)): labels == value for value in values}
