"""Groups messages into frames, each with the fields that a PLUS recording would hold."""

import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..core.frames import TrackedFrame
from ..core.tracking_status import INVALID, MISSING, OK, PROBE_NAMES, UNKNOWN, embedded_status, statuses_in
from ..core.transforms import format_matrix, split_name
from .contents import read_image, read_poses, read_tracked_frame
from .framing import Malformed, Message

_NAME_LIMIT = 20
_MOST_NAMES = 64
_IDENTITY = format_matrix(np.eye(4))


@dataclass
class _Group:
    stamp: int
    fields: dict[str, str] = field(default_factory=dict)
    pixels: np.ndarray | None = None
    embedded: tuple[str, np.ndarray] | None = None  # the frame it leads to, and the pose
    delivered: bool = False


class Assembler:
    """For one connection. A pose only ever serves the image that has its very timestamp."""

    def __init__(
        self, image_name: str | None = None, reference_frame: str = "Reference", needs_pictures: bool = True
    ) -> None:
        self._needs_pictures = needs_pictures
        self.image_name = image_name  # by default, the first to arrive
        self.image_names: set[str] = set()
        self.transform_names: set[str] = set()  # those sent as messages of their own
        self.malformed = 0
        self._reference_frame = reference_frame
        self._group = _Group(-1)
        self._frames = 0

    def add(self, message: Message) -> Iterator[TrackedFrame]:
        is_picture = message.kind in ("IMAGE", "TRACKEDFRAME")
        if is_picture:
            if len(self.image_names) < _MOST_NAMES:
                self.image_names.add(message.device)
            if self.image_name not in (None, message.device):
                return
        elif message.kind not in ("TRANSFORM", "POSITION", "TDATA") or not message.stamp:
            return
        if message.stamp != self._group.stamp or (is_picture and self._group.pixels is not None):
            yield from self.flush()
            self._group = _Group(message.stamp)
        read: Callable[[Message], None] = self._read_picture if is_picture else self._read_poses
        try:
            read(message)
        except (Malformed, struct.error):
            self.malformed += 1
        # There is no end marker, but a group is whole once it has all that earlier ones had.
        expected = (f"{name}Transform" in self._group.fields for name in self.transform_names)
        if self._frames and all(expected) and (self.transform_names or statuses_in(self._group.fields)):
            yield from self.flush()

    def flush(self) -> Iterator[TrackedFrame]:
        """Deliver the waiting picture, if there is one, with whatever has come for it."""
        group = self._group
        if group.delivered or (group.pixels is None and (self._needs_pictures or not group.fields)):
            return
        group.delivered = True
        self._frames += 1
        fields = dict(group.fields)
        for name in self.transform_names:
            if f"{name}Transform" not in fields:  # PLUS withholds a transform that is not valid
                fields |= {f"{name}Transform": _IDENTITY, f"{name}TransformStatus": MISSING}
        for key in [key for key in fields if key.endswith("Transform") and split_name(key)]:
            fields.setdefault(f"{key}Status", UNKNOWN)
        if group.embedded:
            frame, pose = group.embedded
            is_calibration = frame in PROBE_NAMES
            status = OK if is_calibration else embedded_status(statuses_in(fields), frame)
            fields |= {
                f"ImageTo{frame}Transform": format_matrix(pose),
                f"ImageTo{frame}TransformStatus": status,
            }
        seconds = group.stamp / 2**32 or time.time()
        yield TrackedFrame(group.pixels, seconds, fields=fields | {"Timestamp": f"{seconds:.6f}"})

    def _read_picture(self, message: Message) -> None:
        group = self._group
        if message.kind == "TRACKEDFRAME":
            group.pixels, fields = read_tracked_frame(message.content)
        else:
            (group.pixels, pose), fields = read_image(message.content), message.metadata
            _, named, frame = fields.get("IGTL_DEVICE_NAME", message.device).rpartition("_")
            frame = self._completed(frame, len(message.device)) if named else self._reference_frame
            if frame != "Image" and (named or not np.array_equal(pose, np.eye(4))):
                group.embedded = frame, pose
        self.image_name = message.device
        for key, value in fields.items():
            self._set(key, value)

    def _read_poses(self, message: Message) -> None:
        for name, matrix, status in read_poses(message):
            ends = split_name(name)
            if ends is None or len(self.transform_names) >= _MOST_NAMES:
                continue
            name = f"{ends[0]}To{self._completed(ends[1], len(name))}"
            self.transform_names.add(name)
            # Without metadata, an identity is how PLUS says that it has no pose.
            status = status or (INVALID if np.array_equal(matrix, np.eye(4)) else OK)
            self._set(f"{name}Transform", format_matrix(matrix))
            self._set(f"{name}TransformStatus", status)

    def _set(self, key: str, value: str) -> None:
        """Where two messages disagree on a status, the bad news stands."""
        fields = self._group.fields
        is_bad = key.endswith("Status") and fields.get(key, OK).upper() != OK
        if not is_bad and len(fields) < 4 * _MOST_NAMES and len(key) + len(value) < 900:
            fields[key] = value

    def _completed(self, frame: str, name_length: int) -> str:
        """Version 1 cuts names to 20 characters, as in 'TransducerToReferenc'."""
        whole = (name for name in (self._reference_frame, "Tracker", *PROBE_NAMES) if name.startswith(frame))
        return next(whole, frame) if name_length == _NAME_LIMIT else frame
