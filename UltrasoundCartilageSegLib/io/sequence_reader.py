"""Streams the pixels of a PLUS sequence, one frame in memory at a time."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from ..core.errors import InputError
from .images import to_grey
from .sequence_header import SequenceHeader

_CHUNK = 1 << 18


def to_mf(pixels: np.ndarray, orientation: str) -> np.ndarray:
    return pixels[..., :: -1 if orientation[1] == "N" else 1, :: -1 if orientation[0] == "U" else 1]


def read_pixels(header: SequenceHeader) -> Iterator[np.ndarray]:
    """Grey frames in MF orientation. Stops early, after the last whole one, in a cut-off file."""
    with header.data_path.open("rb") as file:
        file.seek(header.data_offset)
        chunks = (_inflate if header.compressed else _slice)(file, header)
        for data in _separated(chunks, header) if header.interleaved else chunks:
            pixels = to_grey(np.frombuffer(data, header.dtype).reshape(header.shape))
            yield np.ascontiguousarray(to_mf(pixels, header.orientation), pixels.dtype.newbyteorder("="))


def _separated(chunks: Iterator[bytes], header: SequenceHeader) -> Iterator[bytes]:
    data, count = b"".join(chunks), len(header.frame_fields)
    if len(data) < count * header.frame_bytes:
        raise _damaged(header)
    values = np.frombuffer(data, header.dtype).reshape(-1, max(count, 1))
    return (values[:, index].tobytes() for index in range(count))


def count_whole_frames(header: SequenceHeader) -> int:
    """How many frames the file really holds. Inflates it only if it looks cut off."""
    count = len(header.frame_fields)
    stored = header.data_path.stat().st_size - header.data_offset
    if not header.compressed:
        if stored > count * header.frame_bytes + 2 and stored % header.frame_bytes:
            _check_line_ends(header)
        return min(count, stored // header.frame_bytes)
    with header.data_path.open("rb") as file:
        file.seek(max(header.data_offset + stored - 4, 0))
        gzip_length = int.from_bytes(file.read(4), "little")
    if header.compressed_bytes == stored or gzip_length == count * header.frame_bytes % (1 << 32):
        return count
    return sum(1 for _ in read_pixels(header))


def _check_line_ends(header: SequenceHeader) -> None:
    """An editor that turns LF into CR LF lengthens the pixels and shears every frame."""
    with header.data_path.open("rb") as file:
        file.seek(header.data_offset)
        sample = file.read(1 << 24)
    if sample.count(b"\n") == sample.count(b"\r\n") > 1:
        raise _damaged(header)


def _damaged(header: SequenceHeader) -> InputError:
    return InputError(
        f"The pixels in {header.data_path.name} are damaged, as happens when a text editor saves "
        "the file or a copy fails. Copy it again from the original recording."
    )


def _slice(file: BinaryIO, header: SequenceHeader) -> Iterator[bytes]:
    for _ in header.frame_fields:
        data = file.read(header.frame_bytes)
        if len(data) < header.frame_bytes:
            return
        yield data


def _inflate(file: BinaryIO, header: SequenceHeader) -> Iterator[bytes]:
    stream = isal_zlib.decompressobj(32 + isal_zlib.MAX_WBITS)  # zlib or gzip framing

    def take(size: int) -> bytes:
        parts = []
        while size and not stream.eof:
            source = stream.unconsumed_tail or file.read(_CHUNK)
            part = stream.decompress(source, size)
            if not part and not source:
                break
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    try:
        for remaining in range(len(header.frame_fields), 0, -1):
            data = take(header.frame_bytes)
            if len(data) < header.frame_bytes:
                return
            if remaining == 1:
                take(1)  # reaches the checksum
            yield data
    except isal_zlib.error as error:  # type: ignore[misc]
        raise _damaged(header) from error
