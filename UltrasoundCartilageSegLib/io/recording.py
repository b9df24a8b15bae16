"""A PLUS sequence that is whole after every frame, so that a crash loses none that was written.

The format keeps all frames' fields ahead of all pixels. Room for them is therefore reserved as
padding fields, which each new frame overwrites.
"""

import contextlib
import errno
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from .output import staged
from .sequence_writer import LAST_LINE, frame_lines, opening_lines

RECORDING_NAME = "recording.igs.mha"
RESERVED_BYTES = 900 * 40_000  # twenty minutes or more at 30 frames a second
_LINE = 900  # PLUS reads lines of up to 1000 characters
_PADDING = b"Padding ="
_TIDY_UP_TO_BYTES = 1 << 30


def recording_parts(folder: Path) -> list[Path]:
    """A recording's files, in order."""
    parts: list[Path] = []
    while (part := _part_path(folder, len(parts))).exists():
        parts.append(part)
    return parts


def _part_path(folder: Path, index: int) -> Path:
    return folder / (RECORDING_NAME.replace(".", f"-{index + 1}.", 1) if index else RECORDING_NAME)


def _padding(size: int) -> bytes:
    return _PADDING.ljust(size - 1) + b"\n"


class _Part:
    def __init__(self, path: Path, like: np.ndarray) -> None:
        self.path, self.like, self.count = path, np.broadcast_to(like.flat[0], like.shape), 0
        self._opening = len(opening_lines(like, 0))
        self._used = 0
        self.data_offset = self._opening + RESERVED_BYTES + len(LAST_LINE)
        if path.exists():
            raise FileExistsError(errno.EEXIST, "A recording is already there", str(path))
        with staged(path.parent) as folder:
            header = opening_lines(like, 0) + _padding(_LINE) * (RESERVED_BYTES // _LINE) + LAST_LINE
            (folder / path.name).write_bytes(header)
        self._file = path.open("r+b", buffering=0)

    def takes(self, pixels: np.ndarray, lines: bytes) -> bool:
        same = (pixels.shape, pixels.dtype) == (self.like.shape, self.like.dtype)
        return same and self._used + len(lines) + 2 * _LINE <= RESERVED_BYTES

    def append(self, pixels: np.ndarray, lines: bytes) -> None:
        # Pixels, then fields, then the count: a reader never meets a frame that is partly there.
        self._write(
            self.data_offset + self.count * pixels.nbytes, np.ascontiguousarray(pixels).data.cast("B")
        )
        shortest = len(_PADDING) + 1
        filler = shortest + -(self._used + len(lines) + shortest) % _LINE
        self._write(self._opening + self._used, lines + _padding(filler))
        self._write(0, opening_lines(pixels, self.count + 1))
        self._used += len(lines)
        self.count += 1

    def close(self) -> None:
        """Drops the spare padding, unless that means copying a huge file or there is no room to."""
        size = self.count * self.like.nbytes
        tidy = self.path.with_name(f".{self.path.name}.partial")
        with contextlib.suppress(OSError), self._file:
            self._file.truncate(self.data_offset + size)
        with contextlib.suppress(OSError):
            if size <= _TIDY_UP_TO_BYTES:
                with self.path.open("rb") as source, tidy.open("wb") as target:
                    target.write(source.read(self._opening + self._used) + LAST_LINE)
                    source.seek(self.data_offset)
                    shutil.copyfileobj(source, target, 1 << 22)
                os.replace(tidy, self.path)
        tidy.unlink(missing_ok=True)

    def _write(self, offset: int, data: bytes | memoryview) -> None:
        self._file.seek(offset)
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]


class Recording:
    """Continues in a further file when the picture's size changes or the reserve runs out."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts: list[_Part] = []

    def append(self, pixels: np.ndarray, fields: Mapping[str, str]) -> tuple[int, int]:
        """Write a frame, and return what `read` needs to find it again."""
        lines = frame_lines(self._parts[-1].count, fields) if self._parts else b""
        if not self._parts or not self._parts[-1].takes(pixels, lines):
            self._parts.append(_Part(_part_path(self._folder, len(self._parts)), pixels))
            lines = frame_lines(0, fields)
        self._parts[-1].append(pixels, lines)
        return len(self._parts) - 1, self._parts[-1].count - 1

    def read(self, place: tuple[int, int]) -> np.ndarray:
        part = self._parts[place[0]]
        offset = part.data_offset + place[1] * part.like.nbytes
        return np.fromfile(part.path, part.like.dtype, part.like.size, offset=offset).reshape(part.like.shape)

    def close(self) -> None:
        while self._parts:
            self._parts.pop().close()
