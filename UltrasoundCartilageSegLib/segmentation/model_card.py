"""What a model file says about itself."""

import re
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import InputError

FORMAT_VERSION = 1


@dataclass
class ModelCard:
    """A model works either at one pixel size, on the imaging region, or on whole frames of one size."""

    architecture: str
    classes: list[str]
    pixel_size_mm: tuple[float, float] | None = None  # (row, column)
    input_size: tuple[int, ...] | None = None
    encoder: str | None = None
    preprocessing: str = "standardise"
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    trained_frames: list[str] = field(default_factory=list)  # checksums, so that scoring can avoid them
    voxel_size_mm: tuple[float, ...] | None = None  # for volumes, whose `input_size` is a window's
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if self.pixel_size_mm:
            self.pixel_size_mm = float(self.pixel_size_mm[0]), float(self.pixel_size_mm[1])
        if self.input_size:
            self.input_size = tuple(map(int, self.input_size))
        if self.voxel_size_mm:
            self.voxel_size_mm = tuple(map(float, self.voxel_size_mm))
        if bool(self.pixel_size_mm) == bool(self.input_size) or min(self.pixel_size_mm or (1,)) < 0.01:
            raise TypeError("A model has either a pixel size or an input size.")
        check_class_names(self.classes)

    @property
    def dimensions(self) -> int:
        return 3 if self.voxel_size_mm else 2


def check_class_names(names: list[str]) -> None:
    """Classes name output files."""
    for name in names:
        if (
            not re.fullmatch(r"\w[\w +-]{0,59}", name)
            or [each.lower() for each in names].count(name.lower()) > 1
        ):
            raise InputError(
                f"'{name}' cannot name a class. Use distinct names of letters, digits and spaces."
            )
