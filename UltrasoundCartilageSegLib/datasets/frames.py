"""A labelled frame, before its classes have names."""

import tempfile
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

Layers = dict[str, np.ndarray]  # a boolean mask for each value, colour or segment that occurs


@dataclass
class LabelledFrame:
    name: str
    subject: str | None
    pixel_mm: tuple[float, ...] | None
    keys: frozenset[str]  # of its layers
    checksum: str
    load: Callable[[], tuple[np.ndarray, Layers]]
    class_of: dict[str, str] = field(default_factory=dict)  # by key


@dataclass
class Findings:
    """What reading a dataset turned up."""

    dimensions: int = 2  # of what the network takes
    frames: list[LabelledFrame] = field(default_factory=list)
    without_mask: list[str] = field(default_factory=list)
    without_picture: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    unlabelled: int = 0  # frames of sequences


def checksum_of(pixels: np.ndarray) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(pixels).data):08x}"


class Spill:
    """Keeps a sequence's labelled frames in an unnamed file, since sequences allow no random access."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115

    def keep(self, pixels: np.ndarray, layers: Layers) -> Callable[[], tuple[np.ndarray, Layers]]:
        keys = list(layers)
        with self._lock:
            offset = self._file.seek(0, 2)
            for values in (pixels, *(np.packbits(layer) for layer in layers.values())):
                np.save(self._file, values)

        def load() -> tuple[np.ndarray, Layers]:
            with self._lock:
                self._file.seek(offset)
                picture, *packed = (np.load(self._file) for _ in range(len(keys) + 1))
            masks = (
                np.unpackbits(bits, count=picture.size).reshape(picture.shape).view(bool) for bits in packed
            )
            return picture, dict(zip(keys, masks, strict=True))

        return load

    def __del__(self) -> None:
        self._file.close()
