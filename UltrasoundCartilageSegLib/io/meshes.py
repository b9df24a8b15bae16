"""Mesh files, under Slicer's rule: a SPACE= mark decides, and an unmarked file is LPS."""

import importlib
import re
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.errors import InputError
from ..core.surface import Surface
from ..core.transforms import RAS_TO_LPS, unit
from .volumes import read_segments

Space = Literal["ras", "lps"]
MAX_MESH_BYTES = 1 << 29
MAX_MESH_ELEMENTS = 20_000_000
_READERS = {
    ".stl": ("vtkIOGeometry", "vtkSTLReader"),
    ".obj": ("vtkIOGeometry", "vtkOBJReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
    ".vtk": ("vtkIOLegacy", "vtkPolyDataReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
}
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read_mesh(
    path: Path | str, space: Space | None = None, segment: str | None = None
) -> tuple[Surface, bool]:
    """A mesh or segmentation in RAS, and whether the file itself said which space it is in."""
    from .polydata import from_polydata, outline

    path = Path(path)
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path.name} is over {MAX_MESH_BYTES >> 20} MB. Crop or decimate it.")
    if path.name.lower().endswith((".nrrd", ".nii", ".nii.gz")):
        segments = read_segments(path)
        return outline(segments[_choose_segment(path, list(segments), segment)]), True
    polydata = _read_polydata(path)
    surface = from_polydata(polydata)
    if not len(surface.triangles) or not np.isfinite(surface.vertices).all():
        raise _unreadable(path)
    size = np.ptp(surface.vertices, axis=0).max()
    if not 2 < size < 3000:
        raise InputError(
            f"{path.name} is {size:.3g} units across, so it is not in millimetres"
            f"{' (metres, perhaps)' if size < 2 else ''}. Scale it to millimetres and save it again."
        )
    mark = _space_mark(path, polydata)
    return surface.moved(RAS_TO_LPS) if (mark or space) != "ras" else surface, mark is not None


def _choose_segment(path: Path, names: list[str], wanted: str | None) -> str:
    matches = [name for name in names if wanted is None or name.casefold() == wanted.casefold()]
    if len(matches) != 1:
        raise InputError(
            f"{path.name} holds these segments: {', '.join(names) or 'none'}. Name one with "
            "--reference-segment, or save it alone."
        )
    return matches[0]


def _unreadable(path: Path) -> InputError:
    return InputError(
        f"{path.name} is not a whole triangle mesh. Give an STL, OBJ, PLY, VTK or VTP model, or a "
        ".seg.nrrd, exported again if it was cut off."
    )


def _read_polydata(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in _READERS or (suffix == ".stl" and not _is_whole_stl(path)):
        raise _unreadable(path)
    with path.open("rb") as file:  # VTK allocates whatever a header claims
        counts = re.findall(rb'(?:element \w+ |POINTS |POLYGONS |NumberOfPoints=")([0-9]+)', file.read(4096))
    if max(map(int, counts), default=0) > MAX_MESH_ELEMENTS:
        raise InputError(
            f"{path.name} claims over {MAX_MESH_ELEMENTS:,} points or faces. Crop or decimate it."
        )
    module, name = _READERS[suffix]
    reader = getattr(importlib.import_module(f"vtkmodules.{module}"), name)()
    errors = []
    for source in (reader, reader.GetExecutive()):
        source.AddObserver("ErrorEvent", lambda *_: errors.append(True))
    reader.SetFileName(str(path))
    reader.Update()
    if errors:
        raise _unreadable(path)
    return reader.GetOutput()


def _is_whole_stl(path: Path) -> bool:
    """VTK reads a cut-off binary STL without complaint."""
    size = path.stat().st_size
    with path.open("rb") as file:
        count = int.from_bytes(file.read(84)[80:], "little")
        file.seek(max(size - 512, 0))
        return size >= 84 + count * _STL_TRIANGLE.itemsize or b"endsolid" in file.read().lower()


def _space_mark(path: Path, polydata: Any) -> str | None:
    if (field := polydata.GetFieldData().GetAbstractArray("SPACE")) is not None:
        return str(field.GetValue(0)).lower()
    with path.open("rb") as file:
        mark = re.search(rb"SPACE=(RAS|LPS)", file.read(2048))
    return mark[1].decode().lower() if mark else None


def write_stl(path: Path, surface: Surface) -> None:
    records = np.zeros(len(surface.triangles), _STL_TRIANGLE)
    records["normal"] = unit(surface.area_vectors)
    records["corners"] = surface.vertices[surface.triangles]
    header = b"UltrasoundCartilageSeg SPACE=RAS".ljust(80) + len(records).to_bytes(4, "little")
    path.write_bytes(header + records.tobytes())


def write_vtp(path: Path, surface: Surface) -> None:
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    from .polydata import to_polydata

    polydata, mark, writer = to_polydata(surface), vtkStringArray(), vtkXMLPolyDataWriter()
    mark.SetName("SPACE")
    mark.InsertNextValue("RAS")
    polydata.GetFieldData().AddArray(mark)
    writer.SetInputData(polydata)
    writer.SetCompressorTypeToNone()
    writer.WriteToOutputStringOn()
    writer.Write()
    path.write_text(writer.GetOutputString(), encoding="ascii")
