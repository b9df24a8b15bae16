"""OpenIGTLink's envelope: the header, its checksum, and version 2's metadata."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

from fastcrc import crc64

MAX_BODY_BYTES = 1 << 26
_HEADER = struct.Struct(">H12s20sQQQ")
_EXTENSION = struct.Struct(">HHII")
_ENTRY = struct.Struct(">HHI")
_UTF_8, _ASCII = 106, 3
_HEADER_START = re.compile(rb"\x00[\x01\x02][A-Z][A-Z0-9_]{2}[A-Z0-9_\x00]{9}")


class Malformed(ValueError):
    """A message whose content contradicts its own sizes."""


@dataclass
class Message:
    kind: str
    device: str
    stamp: int  # seconds, in 32.32 fixed point; one frame's messages share it exactly
    content: bytes = b""
    metadata: dict[str, str] = field(default_factory=dict)
    version: int = 1

    def pack(self) -> bytes:
        body = self.content
        if self.version == 2:
            pairs = [(key.encode(), value.encode()) for key, value in self.metadata.items()]
            index = struct.pack(">H", len(pairs)) + b"".join(
                _ENTRY.pack(len(key), _ASCII if value.isascii() else _UTF_8, len(value))
                for key, value in pairs
            )
            text = b"".join(key + value for key, value in pairs)
            body = b"".join([_EXTENSION.pack(_EXTENSION.size, len(index), len(text), 0), body, index, text])
        names = self.kind.encode(), self.device.encode()
        return _HEADER.pack(self.version, *names, self.stamp, len(body), crc64.ecma_182(body)) + body


def text_of(raw: bytes) -> str:
    return raw.split(b"\0")[0].decode(errors="replace")


class Parser:
    """Cuts a byte stream into messages, however it arrives. Skips over damage to the next header."""

    def __init__(self) -> None:
        self.damaged = 0
        self._buffer = bytearray()
        self._in_step = True

    def feed(self, data: bytes) -> Iterator[Message]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _HEADER.size:
            version, kind, device, stamp, size, checksum = _HEADER.unpack_from(buffer)
            if _HEADER_START.match(buffer) and size <= MAX_BODY_BYTES:
                if len(buffer) < _HEADER.size + size:
                    return
                body = bytes(memoryview(buffer)[_HEADER.size : _HEADER.size + size])
                if crc64.ecma_182(body) == checksum:
                    del buffer[: _HEADER.size + size]
                    self._in_step = True
                    try:
                        content, metadata = _unwrap(body) if version == 2 and body else (body, {})
                    except (Malformed, struct.error):
                        self.damaged += 1
                        continue
                    yield Message(text_of(kind), text_of(device), stamp, content, metadata, version)
                    continue
            # The size may be the damaged part, so the next header could be anywhere after this one.
            self.damaged += self._in_step
            self._in_step = False
            following = _HEADER_START.search(buffer, 1)
            del buffer[: following.start() if following else len(buffer) - 13]


def _unwrap(body: bytes) -> tuple[bytes, dict[str, str]]:
    start, index_size, text_size, _ = _EXTENSION.unpack_from(body)
    end = len(body) - index_size - text_size
    if not _EXTENSION.size <= start <= end:
        raise Malformed
    metadata, place = {}, end + index_size
    for entry in range(struct.unpack_from(">H", body, end)[0] if index_size else 0):
        key_size, _, value_size = _ENTRY.unpack_from(body, end + 2 + entry * _ENTRY.size)
        middle = place + key_size
        if middle + value_size > len(body):
            raise Malformed
        metadata[text_of(body[place:middle])] = text_of(body[middle : middle + value_size])
        place = middle + value_size
    return body[start:end], metadata
