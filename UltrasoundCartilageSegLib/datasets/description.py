"""dataset.json: what pictures and masks cannot say for themselves."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..core.errors import InputError
from ..core.resample import to_8_bits
from ..io.output import staged, write_json

FORMAT_VERSION = 1
NAME = "dataset.json"
PixelSize = tuple[float, float]


def class_name(typed: str) -> str:
    """In lower case, since tissues and scores are looked up by name."""
    if not isinstance(typed, str) or not typed.strip():
        raise InputError(f"{typed!r} is no name for a class. Give a word, such as cartilage.")
    return typed.strip().lower()


@dataclass
class Description:
    classes: dict[str, str] = field(default_factory=dict)  # a mask's value or #rrggbb, and its name
    pixel_size_mm: Any = None  # one number, or [row, column]
    frames: dict[str, Any] = field(default_factory=dict)  # the pixel size of single pictures, by stem
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Path) -> "Description":
        if not (path := folder / NAME).exists():
            return cls()
        try:
            description = cls(**json.loads(path.read_text(encoding="utf-8-sig")))
            description.classes = {
                key.strip().lower(): class_name(name) for key, name in description.classes.items()
            }
            for stem in ["", *description.frames]:
                description.pixel_size(stem)
            is_newer = int(description.format_version) > FORMAT_VERSION
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(
                f'{path} cannot be read ({error}). It should look like {{"classes": {{"1": "cartilage"}}, '
                '"pixel_size_mm": 0.09}.'
            ) from error
        if is_newer:
            raise InputError(f"{path} comes from a newer release. Update UltrasoundCartilageSeg.")
        return description

    def write(self, folder: Path) -> None:
        write_json(folder / NAME, vars(self))

    def pixel_size(self, stem: str) -> PixelSize | None:
        if (size := self.frames.get(stem, self.pixel_size_mm)) is None:
            return None
        row, column = np.broadcast_to(np.array(size, float), 2).tolist()
        if not 0 < min(row, column) <= max(row, column) < 10:
            raise ValueError(f"{size} is not a pixel size in millimetres")
        return row, column


def add_frame(
    folder: Path, stem: str, pixels: np.ndarray, masks: dict[str, np.ndarray], pixel_mm: PixelSize
) -> None:
    """Add one labelled picture to a folder of images/ and masks/, or replace the one of that stem."""
    description = Description.read(folder)
    labels = np.zeros(pixels.shape, np.uint8)
    for name, mask in reversed(masks.items()):
        if name not in description.classes.values():
            taken = [int(key) for key in description.classes if key.isdecimal()]
            description.classes[str(max(taken, default=0) + 1)] = name
        labels[mask] = next(int(key) for key, known in description.classes.items() if known == name)
    description.frames[stem] = list(pixel_mm)
    with staged(folder) as scratch:
        description.write(scratch)
    for name, values in (("masks", labels), ("images", to_8_bits(pixels))):
        with staged(folder / name) as scratch:
            Image.fromarray(values).save(scratch / f"{stem}.png", compress_level=1)
