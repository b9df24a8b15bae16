"""Changes single values in a device set, and leaves every other byte as its author wrote it."""

import re
import time
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

import numpy as np

from ..core.errors import InputError
from ..core.transforms import capitalised, format_matrix, reachable, split_name
from .device_set import DeviceSet

_TAG = re.compile(rb"""<(?:"[^"]*"|'[^']*'|[^>"'])*>""")
_ATTRIBUTE = re.compile(rb"""([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


@dataclass
class _Place:
    tag: str
    attributes: dict[str, str]
    start: int
    parents: list["_Place"]


class DeviceSetEditor:
    def __init__(self, path: Path) -> None:
        self._transforms = DeviceSet(path).calibration().transforms
        self.content = path.read_bytes()
        if b"\0" in self.content:
            raise InputError(f"{path.name} is UTF-16, which PLUS does not read. Save it as UTF-8.")

    def set_transform(self, start: str, end: str, matrix: np.ndarray, error_mm: float) -> None:
        """PLUS refuses a second route between two frames, so an existing one has its last link changed."""
        if route := reachable(self._transforms, start).get(end):
            for name, inverted in route[:-1]:
                link = self._transforms[name]
                matrix = matrix @ (link if inverted else np.linalg.inv(link))
            matrix = np.linalg.inv(matrix) if route[-1].inverted else matrix
            start, end = split_name(route[-1].name) or (start, end)
        self._transforms[f"{start}To{end}"] = matrix
        if not self._find("CoordinateDefinitions"):
            self._insert(self._places()[0], "<CoordinateDefinitions></CoordinateDefinitions>")

        def definitions() -> list[_Place]:
            return [
                place
                for place in self._find("Transform")
                if place.parents[-1].tag == "CoordinateDefinitions"
                and [capitalised(place.attributes.get(key, "")) for key in ("from", "to")] == [start, end]
            ]

        if not definitions():
            self._insert(self._find("CoordinateDefinitions")[0], f'<Transform From="{start}" To="{end}" />')
        values = {"Matrix": format_matrix(matrix), "Error": f"{error_mm:.4f}"}
        for place in reversed(definitions()):
            status = {"Status": "OK"} if "status" in place.attributes else {}
            self._set(place, values | status | {"Date": time.strftime("%m%d%y_%H%M%S")})

    def remove_lag(self, lag_s: float) -> str | None:
        """Shifts the tracker's clock, and names that device; None if there is not exactly one."""
        sources: dict[int, set[str]] = {}
        for place in self._find("DataSource"):
            device = next((each for each in place.parents if each.tag == "Device"), None)
            if device and "type" in place.attributes:
                sources.setdefault(device.start, set()).add(place.attributes["type"].lower())
        trackers = [each for each in self._find("Device") if sources.get(each.start) == {"tool"}]
        if len(trackers) != 1:
            return None
        try:
            offset_s = float(trackers[0].attributes.get("localtimeoffsetsec", 0))
        except ValueError as error:
            raise InputError("The tracker's LocalTimeOffsetSec is not a number. Correct it.") from error
        self._set(trackers[0], {"LocalTimeOffsetSec": f"{offset_s - lag_s:.4f}"})
        return trackers[0].attributes.get("id", "the tracker")

    def _places(self) -> list[_Place]:
        parser, places = expat.ParserCreate(), []
        open_places: list[_Place] = []

        def enter(tag: str, attributes: dict[str, str]) -> None:
            lowered = {name.lower(): value.strip() for name, value in attributes.items()}
            places.append(_Place(tag, lowered, parser.CurrentByteIndex, open_places.copy()))
            open_places.append(places[-1])

        parser.StartElementHandler, parser.EndElementHandler = enter, lambda _: open_places.pop()
        parser.Parse(self.content, True)
        return places

    def _find(self, tag: str) -> list[_Place]:
        return [place for place in self._places() if place.tag == tag]

    def _opening(self, place: _Place) -> bytes:
        return next(_TAG.finditer(self.content, place.start))[0]

    def _replace(self, place: _Place, opening: bytes) -> None:
        rest = self.content[place.start + len(self._opening(place)) :]
        self.content = self.content[: place.start] + opening + rest

    def _set(self, place: _Place, values: dict[str, str]) -> None:
        opening = self._opening(place)
        for name, value in values.items():
            found = [
                each for each in _ATTRIBUTE.finditer(opening) if each[1].lower() == name.lower().encode()
            ]
            end = len(opening.removesuffix(b">").removesuffix(b"/").rstrip())
            first, last = found[0].span() if found else (end, end)
            opening = opening[:first] + f'{"" if found else " "}{name}="{value}"'.encode() + opening[last:]
        self._replace(place, opening)

    def _insert(self, parent: _Place, child: str) -> None:
        opening, line = self._opening(parent), b"\r\n" if b"\r\n" in self.content else b"\n"
        text = line + b"  " * (len(parent.parents) + 1) + child.encode()
        is_empty = opening.endswith(b"/>")
        self._replace(
            parent, opening[:-2] + b">" + text + f"</{parent.tag}>".encode() if is_empty else opening + text
        )
