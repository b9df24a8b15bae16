"""Writes sequences in the metafile form that PLUS reads."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from isal import isal_zlib

from .sequence_header import element_type

LAST_LINE = b"ElementDataFile = LOCAL\n"


def opening_lines(like: np.ndarray, count: int, compressed_bytes: int | None = None) -> bytes:
    """The general fields. Their length does not depend on the numbers, so they can be rewritten."""
    rows, columns = like.shape
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": compressed_bytes is not None,
        **({} if compressed_bytes is None else {"CompressedDataSize": f"{compressed_bytes:<16}"}),
        "DimSize": f"{columns} {rows} {count:<10}",
        "Kinds": "domain domain list",
        "ElementSpacing": "1 1 1",
        "ElementType": element_type(like.dtype),
        "UltrasoundImageOrientation": "MFA",
        "UltrasoundImageType": "BRIGHTNESS",
    }
    return "".join(f"{name} = {value}\n" for name, value in fields.items()).encode()


def frame_lines(index: int, fields: Mapping[str, str]) -> bytes:
    # Names and values can come off the network, and must not start a line of their own.
    return (
        "".join(
            f"Seq_Frame{index:04d}_{''.join(name.replace('=', '').split())} = {' '.join(value.split())}\n"
            for name, value in fields.items()
        )
        .encode(errors="replace")
        .replace(b"\0", b" ")
    )


def write_sequence(
    path: Path,
    frames: Iterable[np.ndarray],
    frame_fields: Sequence[Mapping[str, str]],
    compress: bool = True,
) -> None:
    """Stream one frame of MF pixels for each entry of `frame_fields` into a .mha file."""
    pictures = iter(frames)
    first = next(pictures)
    stream = isal_zlib.compressobj(1)
    with path.open("wb") as file:
        file.write(opening_lines(first, len(frame_fields), 0 if compress else None))
        file.writelines(itertools.starmap(frame_lines, enumerate(frame_fields)))
        file.write(LAST_LINE)
        start = file.tell()
        for pixels, _ in zip(itertools.chain([first], pictures), frame_fields, strict=True):
            data = np.ascontiguousarray(pixels).data.cast("B")
            file.write(stream.compress(data) if compress else data)
        if compress:
            file.write(stream.flush())
            size = file.tell() - start
            file.seek(0)
            file.write(opening_lines(first, len(frame_fields), size))
