"""Serves a recorded sweep as PlusServer would, dropouts included."""

import contextlib
import itertools
import select
import socket
import threading
import time
from collections.abc import Iterator

import numpy as np

from ..core.address import DEFAULT_PORT
from ..core.errors import InputError
from ..core.frames import TrackedFrame
from ..core.tracking_status import INVALID, OK
from ..core.transforms import parse_matrix, reachable, split_name, with_normal, with_unit_axes
from ..io.sweep import Sweep
from .contents import STATUS_OK, ClientInfo, image_content, transform_content
from .framing import Malformed, Message, Parser

_KEEP_ALIVE_S = 0.25
_USUAL_PERIOD_S = 1 / 30


class ReplayServer:
    """Each client gets the sweep from its start. Use it in a `with` block; port 0 picks a free one.

    `frame_rate` None keeps the recorded pace, and 0 sends as fast as the client reads.
    """

    def __init__(
        self,
        sweep: Sweep,
        port: int = DEFAULT_PORT,
        host: str = "127.0.0.1",
        frame_rate: float | None = None,
        loop: bool = False,
        highest_version: int = 2,
    ) -> None:
        if not (sweep.chain or sweep.transform_names):
            sweep.require_poses()
        self.sweep, self.frame_rate, self.loop, self.highest_version = (
            sweep,
            frame_rate,
            loop,
            highest_version,
        )
        self.finished = threading.Event()  # a client has been sent the last frame
        self.closed = threading.Event()
        self.error: InputError | None = None
        try:
            self._listener = socket.create_server((host, port))
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port."
            ) from error
        self._listener.settimeout(0.1)
        self.port = self._listener.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self) -> "ReplayServer":
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self._acceptor.join()

    def _accept(self) -> None:
        with self._listener:
            while not self.closed.is_set():
                with contextlib.suppress(TimeoutError, ConnectionError):
                    connection = self._listener.accept()[0]
                    threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, Malformed):
            connection.settimeout(10)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                _Stream(self, connection).run()
            except InputError as error:
                self.error = error
                self.closed.set()


class _Stream:
    def __init__(self, server: ReplayServer, connection: socket.socket) -> None:
        self._server, self._sweep, self._connection = server, server.sweep, connection
        self._parser, self._stamp = Parser(), 0
        chain = self._sweep.chain
        self._reference = chain.reference_frame if chain else "Reference"
        # With no calibration, PLUS can send only the bare image and leave the rest to the client.
        image = ("Image", self._reference if chain else "Image")
        self._wants = ClientInfo([image], [f"ProbeTo{self._reference}"])

    def run(self) -> None:
        due, last_time_s = time.monotonic(), None
        for _ in itertools.count() if self._server.loop else range(1):
            for frame in self._sweep:
                if frame.pixels is None and self._sweep.shape[0]:
                    continue
                due += self._period_s(frame.time_s, last_time_s)
                last_time_s = frame.time_s
                self._listen_until(due)
                self._connection.sendall(
                    b"".join(each.pack() for each in self._messages(frame, frame.pixels))
                )
        self._server.finished.set()
        self._listen_until(float("inf"))

    def _period_s(self, time_s: float | None, last_time_s: float | None) -> float:
        if (rate := self._server.frame_rate) is not None:
            return 1 / rate if rate else 0.0
        if time_s is None or last_time_s is None or not 0 < time_s - last_time_s < 2:
            return _USUAL_PERIOD_S
        return time_s - last_time_s

    def _listen_until(self, due: float) -> None:
        while not self._server.closed.is_set():
            wait = min(max(due - time.monotonic(), 0), _KEEP_ALIVE_S)
            if select.select([self._connection], [], [], wait)[0]:
                if not (data := self._connection.recv(1 << 16)):
                    break
                for message in self._parser.feed(data):
                    self._wants.version = max(self._wants.version, message.version)
                    if message.kind == "CLIENTINFO":
                        self._wants = ClientInfo.read(message.content)
            elif wait < _KEEP_ALIVE_S:
                return
            else:
                self._connection.sendall(
                    Message("STATUS", "", _now(), STATUS_OK, version=self._version).pack()
                )
        raise ConnectionAbortedError

    @property
    def _version(self) -> int:
        return min(self._wants.version, self._server.highest_version)

    def _messages(self, frame: TrackedFrame, pixels: np.ndarray | None) -> Iterator[Message]:
        # A coarse clock must not give two frames one timestamp.
        stamp = self._stamp = max(_now(), self._stamp + 4295)
        fields = frame.fields
        if not self._sweep.has_statuses:
            fields = {f"{name}TransformStatus": OK for name in self._sweep.transform_names} | fields
        for name, target in self._wants.images:
            if pixels is not None and (found := self._lookup(frame, fields, name, target)):
                content = image_content(pixels, found[0])
                yield Message("IMAGE", f"{name}_{target}", stamp, content, fields, self._version)
        for name in self._wants.transforms:
            if (ends := split_name(name)) and (found := self._lookup(frame, fields, *ends)) and found[1]:
                metadata = {"TransformStatus": OK, "IGTL_DEVICE_NAME": name}
                yield Message("TRANSFORM", name, stamp, transform_content(found[0]), metadata, self._version)

    def _lookup(
        self, frame: TrackedFrame, fields: dict[str, str], start: str, end: str
    ) -> tuple[np.ndarray, bool] | None:
        """A transform whatever its status, as PLUS embeds it, and whether it is valid."""
        if (start, end) == ("Image", self._reference) and frame.image_to_reference is not None:
            return with_normal(frame.image_to_reference), True
        given, recorded = self._sweep.calibration.transforms, self._sweep.transform_names
        chains = reachable([*recorded, *given], start)
        if start == "Probe" and start not in reachable([*recorded, *given], end) and self._sweep.chain:
            # A sweep of image poses alone: the probe's own frame is then the image's, unscaled.
            pose = frame.image_to_reference if end == self._reference else None
            return None if pose is None else (with_unit_axes(pose), True)
        if end not in chains:
            return None
        pose, valid = np.eye(4), True
        for name, inverted in chains[end]:
            matrix = parse_matrix(fields.get(f"{name}Transform", "")) if name in recorded else given[name]
            status = fields.get(f"{name}TransformStatus", INVALID) if name in recorded else OK
            valid &= matrix is not None and status.upper() == OK
            if matrix is not None:
                pose = (np.linalg.pinv(matrix) if inverted else matrix) @ pose
        return pose, valid


def _now() -> int:
    return (time.time_ns() << 32) // 10**9
