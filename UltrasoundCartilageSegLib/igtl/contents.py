"""What IMAGE, TRANSFORM, POSITION, TDATA, TRACKEDFRAME and CLIENTINFO messages hold."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from ..io.images import to_grey
from .framing import Malformed, Message, text_of

_IMAGE = struct.Struct(">HBBBB3H12f3H3H")
_TRACKED_FRAME = struct.Struct(">6H2IH64x")
_TOOL = struct.Struct(">20sBx12f")
_SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
_FLIPS = {1: (1,), 2: (1,), 3: (0, 1), 4: (0, 1), 8: (0,), 9: (0,)}  # PLUS's UF, UN and MN codes
STATUS_OK = struct.pack(">Hq20sx", 1, 0, b"")


def _matrix(columns: tuple[float, ...]) -> np.ndarray:
    return np.vstack([np.reshape(columns, (4, 3)).T, (0, 0, 0, 1)])


def _centre(shape: tuple[int, ...]) -> np.ndarray:
    return np.array([shape[1] - 1, shape[0] - 1, 0]) / 2


def _pixels(
    data: bytes, offset: int, order: str, scalar: int, size: tuple[int, ...], channels: int
) -> np.ndarray:
    width, height, depth = size
    if scalar not in _SCALARS or depth != 1 or min(width, height) < 2 or not 1 <= channels <= 4:
        raise Malformed
    dtype, count = np.dtype(order + _SCALARS[scalar]), width * height * channels
    if len(data) < offset + count * dtype.itemsize:
        raise Malformed
    grey = to_grey(np.frombuffer(data, dtype, count, offset).reshape(height, width, channels))
    return np.ascontiguousarray(grey, grey.dtype.newbyteorder("="))


def read_image(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Grey pixels, and the embedded pose of the first one. As in Slicer, no axis is negated."""
    _, channels, scalar, endian, _, *rest = _IMAGE.unpack_from(content)
    if rest[18:] != rest[:3]:  # a part of a picture
        raise Malformed
    pixels = _pixels(content, _IMAGE.size, ">" if endian == 1 else "<", scalar, tuple(rest[:3]), channels)
    pose = _matrix(tuple(rest[3:15]))
    with np.errstate(invalid="ignore"):
        pose[:3, 3] -= pose[:3, :3] @ _centre(pixels.shape)
    return pixels, pose


def image_content(pixels: np.ndarray, pose: np.ndarray) -> bytes:
    scalar = next(code for code, name in _SCALARS.items() if name == pixels.dtype.str[1:])
    size = (pixels.shape[1], pixels.shape[0], 1)
    centre = pose[:3, 3] + pose[:3, :3] @ _centre(pixels.shape)
    header = _IMAGE.pack(1, 1, scalar, 2, 1, *size, *pose[:3, :3].T.flat, *centre, 0, 0, 0, *size)
    return header + pixels.astype(pixels.dtype.newbyteorder("<"), copy=False).tobytes()


def read_tracked_frame(content: bytes) -> tuple[np.ndarray, dict[str, str]]:
    scalar, channels, _, width, height, depth, _, xml_size, orientation = _TRACKED_FRAME.unpack_from(content)
    end = _TRACKED_FRAME.size + xml_size
    pixels = _pixels(content, end, "<", scalar, (width, height, depth), channels)
    root = _xml(content[_TRACKED_FRAME.size : end])
    fields = {
        each.get("Name", ""): each.get("Value", "") for each in root.iter() if each.tag.endswith("FrameField")
    }
    return np.ascontiguousarray(np.flip(pixels, _FLIPS.get(orientation, ()))), fields


def _xml(raw: bytes) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(text_of(raw))
    except (ElementTree.ParseError, ValueError) as error:
        raise Malformed from error


def read_poses(message: Message) -> Iterator[tuple[str, np.ndarray, str | None]]:
    """The name, matrix and any stated status of each pose in a message."""
    metadata = message.metadata
    name = metadata.get("IGTL_DEVICE_NAME", message.device)
    status = metadata.get("TransformStatus")
    if metadata.get("TransformValid", "").lower() == "false" and (status or "OK").upper() == "OK":
        status = "INVALID"
    if message.kind == "TRANSFORM":
        yield name, _matrix(struct.unpack(">12f", message.content)), status
    elif message.kind == "POSITION":
        yield name, _position(message.content), status
    elif message.kind == "TDATA":
        for raw_name, _, *columns in _TOOL.iter_unpack(message.content):
            name = text_of(raw_name)
            yield name, _matrix(tuple(columns)), metadata.get(f"{name}Status")


def _position(content: bytes) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if len(content) not in (12, 24, 28):
        raise Malformed
    values = np.array(struct.unpack(f">{len(content) // 4}f", content))
    turn = np.append(values[3:], np.zeros(7 - len(values)))
    if len(values) < 7:
        turn[3] = np.sqrt(max(1 - turn @ turn, 0))
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(turn).as_matrix() if abs(turn @ turn - 1) < 0.05 else np.nan
    matrix[:3, 3] = values[:3]
    return matrix


def transform_content(matrix: np.ndarray) -> bytes:
    return struct.pack(">12f", *matrix[:3].T.flat)


@dataclass
class ClientInfo:
    """What a client asks PlusServer to send. It replaces everything that was asked before."""

    images: list[tuple[str, str]]  # each image's name, and the frame of its embedded pose
    transforms: list[str]
    version: int = 1

    def content(self) -> bytes:
        root = ElementTree.Element("ClientInfo", ClientHeaderVersion=str(self.version))
        kinds, transforms, images = (
            ElementTree.SubElement(root, tag) for tag in ("MessageTypes", "TransformNames", "ImageNames")
        )
        for kind in ("IMAGE", "TRANSFORM"):
            ElementTree.SubElement(kinds, "Message", Type=kind)
        for name in self.transforms:
            ElementTree.SubElement(transforms, "Transform", Name=name)
        for name, frame in self.images:
            ElementTree.SubElement(images, "Image", Name=name, EmbeddedTransformToFrame=frame)
        text = ElementTree.tostring(root)
        return struct.pack(">HH", 3, len(text)) + text

    @classmethod
    def read(cls, content: bytes) -> "ClientInfo":
        root = _xml(content[4:])
        return cls(
            [(each.get("Name", ""), each.get("EmbeddedTransformToFrame", "")) for each in root.iter("Image")],
            [each.get("Name", "") for each in root.iter("Transform")],
            2 if root.get("ClientHeaderVersion") == "2" else 1,
        )
