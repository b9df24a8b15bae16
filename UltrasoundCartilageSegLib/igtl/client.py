"""A client for PlusServer that reconnects by itself."""

import contextlib
import socket
import threading
import time
from collections.abc import Iterator

from ..core.address import DEFAULT_PORT
from ..core.errors import InputError
from ..core.frames import TrackedFrame
from .assembler import Assembler
from .contents import ClientInfo
from .framing import Message, Parser

_POLL_S = 0.1
_ASK_AFTER_S = 0.3
_DEAD_AFTER_S = 3.0  # PlusServer sends something at least four times a second


class Client:
    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = DEFAULT_PORT,
        image_name: str | None = None,
        reference_frame: str | None = None,
        has_calibration: bool = False,
        wanted: ClientInfo | None = None,
    ) -> None:
        """`wanted` is what to ask the server for, if not a scan's usual stream."""
        if not host.strip() or not 0 < port < 65536:
            raise InputError(f"'{host}:{port}' is not an address. PlusServer's is usually localhost:18944.")
        self.address = (host.strip(), port)
        self.connected = False
        self.ever_connected = False
        self._image_name, self._reference = image_name, reference_frame or "Reference"
        self._has_calibration, self._wanted = has_calibration, wanted
        self._earlier_damage = 0
        self._reset()

    @property
    def damaged(self) -> int:
        """How many messages were dropped as corrupt."""
        return self._earlier_damage + self._parser.damaged + self._assembler.malformed

    def explain_silence(self) -> str:
        """Why no frame has come."""
        host, port = self.address
        if not self.ever_connected:
            return f"Nothing answers at {host}:{port}. Start PlusServer, and check the address."
        if self._image_name and (names := self._assembler.image_names - {self._image_name}):
            return (
                f"The server sends {', '.join(sorted(names))}, not {self._image_name}. Choose one of those."
            )
        if self.damaged:
            return f"{host}:{port} sends nothing that reads as 2D OpenIGTLink images. Check the port."
        return f"{host}:{port} sends no images. Check the video device and ImageNames in its device set."

    def frames(self, stop: threading.Event) -> Iterator[TrackedFrame]:
        """Every frame until `stop` is set. Their fields are filled in, but not their poses."""
        while not stop.is_set():
            try:
                with socket.create_connection(self.address, timeout=1) as connection:
                    self.connected = self.ever_connected = True
                    self._earlier_damage = self.damaged
                    self._reset()
                    yield from self._receive(connection, stop)
            except (OSError, UnicodeError):
                pass  # refused, reset or unreachable: all are met by trying again
            self.connected = False
            yield from self._assembler.flush()
            stop.wait(0.2)

    def _reset(self) -> None:
        needs_pictures = self._wanted is None or bool(self._wanted.images)
        self._parser, self._assembler = Parser(), Assembler(self._image_name, self._reference, needs_pictures)

    def _receive(self, connection: socket.socket, stop: threading.Event) -> Iterator[TrackedFrame]:
        connection.settimeout(_POLL_S)
        _send(connection, Message("GET_STATUS", "", 0, version=2))  # any version 2 message upgrades
        if asked := self._wanted is not None:
            _send(connection, Message("CLIENTINFO", "", 0, self._wanted.content(), version=2))
        opened = heard = time.monotonic()
        while not stop.is_set():
            try:
                data = connection.recv(1 << 20)
            except TimeoutError:
                yield from self._assembler.flush()
                if time.monotonic() - heard > _DEAD_AFTER_S:
                    # Writing finds out whether a silent peer is still there.
                    _send(connection, Message("GET_STATUS", "", 0, version=2))
                    heard = time.monotonic()
            else:
                if not data:
                    return
                heard = time.monotonic()
                for message in self._parser.feed(data):
                    asked |= message.kind == "TRACKEDFRAME"  # which holds everything already
                    yield from self._assembler.add(message)
            if not asked and (self._assembler.image_names or time.monotonic() - opened > _ASK_AFTER_S):
                asked = True
                if request := self._request():
                    _send(connection, Message("CLIENTINFO", "", 0, request.content(), version=2))

    def _request(self) -> ClientInfo | None:
        """The image that the server sends anyway, with the transform that vouches for its pose."""
        usual = "Image_Image" if self._has_calibration else f"Image_{self._reference}"
        device = self._assembler.image_name or usual
        name, _, frame = device.rpartition("_")
        if not name or len(device) >= 20 or self._assembler.image_names - {device}:
            return None  # a request replaces the stream, and this one could not be asked for by name
        transforms = sorted({f"ProbeTo{self._reference}", *self._assembler.transform_names})
        return ClientInfo([(name, frame)], transforms, version=2)


def _send(connection: socket.socket, message: Message) -> None:
    # A peer that has sent its frames and closed refuses this, but its frames are still to be read.
    with contextlib.suppress(OSError):
        connection.sendall(message.pack())
