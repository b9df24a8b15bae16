"""PLUS's device-set XML."""

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ..core.errors import InputError
from ..core.poses import Calibration
from ..core.transforms import capitalised, compose, format_matrix, parse_matrix


@dataclass(frozen=True)
class Clipping:
    """The part of each MF frame that holds the picture."""

    rectangle: tuple[int, int, int, int] | None = None  # left, top, width, height
    fan_angles_deg: tuple[float, float] | None = None
    fan_origin: tuple[float, float] = (0.0, 0.0)
    fan_radii: tuple[float, float] = (0.0, 500.0)

    def mask(self, shape: tuple[int, ...]) -> np.ndarray:
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        inside = np.ones(shape, bool)
        if self.rectangle:
            left, top, width, height = self.rectangle
            inside &= (columns >= left) & (columns < left + width)
            inside &= (rows >= top) & (rows < top + height)
        if self.fan_angles_deg:
            x, y = columns - self.fan_origin[0], rows - self.fan_origin[1]
            angle, radius = np.degrees(np.arctan2(x, y)), np.hypot(x, y)
            inside &= (angle >= min(self.fan_angles_deg)) & (angle <= max(self.fan_angles_deg))
            inside &= (radius >= self.fan_radii[0]) & (radius <= self.fan_radii[1])
        if not inside.any():
            raise InputError(
                f"The device set's clipping leaves nothing of a {shape[1]} x {shape[0]} frame. "
                "Correct ClipRectangleOrigin, ClipRectangleSize or the fan, or remove them."
            )
        return inside


class Element:
    """An XML element's attributes, read in any letter case and with errors that name them."""

    def __init__(self, element: ElementTree.Element, file_name: str) -> None:
        self._element, self._file_name = element, file_name
        self._attributes = {name.lower(): value.strip() for name, value in element.items()}

    def find_all(self, tag: str) -> list["Element"]:
        return [Element(child, self._file_name) for child in self._element.iter(tag)]

    def text(self, name: str, default: str = "") -> str:
        return self._attributes.get(name.lower(), default)

    def numbers(self, name: str, count: int) -> tuple[float, ...] | None:
        if not self.text(name):
            return None
        try:
            values = tuple(float(word) for word in self.text(name).split())
        except ValueError:
            values = ()
        if len(values) < count or not np.isfinite(values).all():
            raise self.error(name, f"{count} numbers with decimal points")
        return values[:count]

    def number(self, name: str, default: float) -> float:
        return (self.numbers(name, 1) or (default,))[0]

    def choice(self, name: str, allowed: tuple[str, ...]) -> str:
        """One of `allowed`, the first being the default."""
        if (value := self.text(name, allowed[0]).upper()) not in allowed:
            raise self.error(name, " or ".join(allowed))
        return value

    def error(self, name: str, expected: str) -> InputError:
        found = " ".join(self.text(name).split())[:200]
        return InputError(
            f'{self._file_name}: {self._element.tag} has {name}="{found}". It must be {expected}.'
        )


class DeviceSet:
    def __init__(self, path: Path) -> None:
        try:
            self.root = Element(ElementTree.parse(path).getroot(), path.name)
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{path.name} is not valid XML ({error}). Give the device set that fCal saved."
            ) from error
        self.volume_settings = next(iter(self.root.find_all("VolumeReconstruction")), None)

    def calibration(self) -> Calibration:
        calibration = Calibration()
        for section in self.root.find_all("CoordinateDefinitions"):
            for transform in section.find_all("Transform"):
                name = f"{capitalised(transform.text('From'))}To{capitalised(transform.text('To'))}"
                matrix = parse_matrix(transform.text("Matrix"))
                if matrix is None:
                    raise transform.error("Matrix", "16 numbers, row by row, ending in 0 0 0 1")
                if not np.array_equal(calibration.transforms.get(name, matrix), matrix):
                    raise transform.error("From", f"defined once, but there are two of {name}")
                if transform.text("Status", "OK").upper() == "OK":
                    calibration.transforms[name] = matrix
        if settings := self.volume_settings:
            calibration.image_frame = settings.text("ImageCoordinateFrame", "Image")
            calibration.reference_frame = settings.text("ReferenceCoordinateFrame") or None
        return calibration

    def frame_name(self, role: str) -> str:
        """What this device set's calibration settings call Image, Probe, Stylus and so on."""
        other = {"Stylus": "ObjectMarker", "StylusTip": "ObjectPivotPoint"}.get(role, role)
        tags = ("ProbeCalibration", "PhantomLandmarkRegistration", "PivotCalibration")
        names = (
            element.text(f"{key}CoordinateFrame")
            for tag in [prefix + tag + "Algo" for tag in tags for prefix in ("vtkPlus", "vtk")] + ["fCal"]
            for element in self.root.find_all(tag)
            for key in (role, other)
        )
        name = capitalised(next(filter(None, names), role))
        if not name.isidentifier():
            raise InputError(f"'{name[:40]}' cannot name a coordinate frame. Use letters and digits.")
        return name

    def face_row(self) -> float:
        """The picture's row where the probe's face lies."""
        origin = compose(self.calibration().transforms, "TransducerOriginPixel", self.frame_name("Image"))
        clipping = self.clipping()
        top = clipping.rectangle[1] if clipping and clipping.rectangle else 0
        return float(top if origin is None else origin[1, 3])

    def clipping(self) -> Clipping | None:
        if (settings := self.volume_settings) is None:
            return None
        left, top = settings.numbers("ClipRectangleOrigin", 2) or (0, 0)
        width, height = settings.numbers("ClipRectangleSize", 2) or (0, 0)
        angles = settings.numbers("FanAnglesDeg", 2) or settings.numbers("FanAngles", 2) or (0, 0)
        origin = settings.numbers("FanOriginPixel", 2) or settings.numbers("FanOrigin", 2) or (0, 0)
        stop = settings.number("FanRadiusStopPixel", settings.number("FanDepth", 500))
        if not (width > 0 and height > 0) and not any(angles):
            return None
        return Clipping(
            (int(left), int(top), int(width), int(height)) if width > 0 and height > 0 else None,
            (angles[0], angles[1]) if any(angles) else None,
            (origin[0], origin[1]),
            (settings.number("FanRadiusStartPixel", 0), stop),
        )


def write_device_set(path: Path, image_to_probe: np.ndarray) -> None:
    """The least that PLUS's VolumeReconstructor needs beside a sweep."""
    root = ElementTree.Element("PlusConfiguration", version="2.1")
    definitions = ElementTree.SubElement(root, "CoordinateDefinitions")
    matrix = format_matrix(image_to_probe)
    ElementTree.SubElement(definitions, "Transform", From="Image", To="Probe", Matrix=matrix)
    ElementTree.SubElement(
        root,
        "VolumeReconstruction",
        ImageCoordinateFrame="Image",
        ReferenceCoordinateFrame="Reference",
        OutputSpacing="0.25 0.25 0.25",
        Interpolation="LINEAR",
        CompoundingMode="MEAN",
    )
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")
