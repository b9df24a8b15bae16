"""Mesh files, under Slicer's rule: a SPACE= tag decides, and a file without one is LPS."""

import importlib
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.surface import Surface
from ..core.transforms import RAS_TO_LPS, unit
from ..core.volume import Volume
from .volumes import read_segments

Space = Literal["ras", "lps"]
MAX_MESH_BYTES = 1 << 29  # 512 MB; a mesh is read into memory whole
MAX_MESH_ELEMENTS = 20_000_000  # points or faces; VTK allocates whatever a header claims
_MIN_SIZE_MM = 2  # a smaller model of a bone is probably in metres
_MAX_SIZE_MM = 3000  # larger than a whole body
_COUNT_SEARCH_BYTES = 4096  # how much of a file's start is searched for its numbers of points and faces
_SPACE_SEARCH_BYTES = 2048  # how much of its start is searched for SPACE=
_END_SEARCH_BYTES = 512  # how much of a text STL's end is searched for "endsolid"
_STL_TITLE_BYTES = 80  # a binary STL starts with this much free text
_STL_HEADER_BYTES = 84  # the title, and the number of triangles as a uint32
_ELEMENT_COUNT = re.compile(rb'(?:element \w+ |POINTS |POLYGONS |NumberOfPoints=")([0-9]+)')  # PLY, VTK, VTP
# VTK's module and class for each suffix.
_READERS = {
    ".stl": ("vtkIOGeometry", "vtkSTLReader"),
    ".obj": ("vtkIOGeometry", "vtkOBJReader"),
    ".ply": ("vtkIOPLY", "vtkPLYReader"),
    ".vtk": ("vtkIOLegacy", "vtkPolyDataReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
}
# One record of a binary STL.
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


class LoadedMesh(NamedTuple):
    """A mesh, and how sure its coordinate system is."""

    surface: Surface  # in RAS millimetres
    states_space: bool  # the file itself said whether it is RAS or LPS


def read_mesh(path: Path | str, space: Space | None = None, segment: str | None = None) -> LoadedMesh:
    """Read a model, or the outline of a segmentation's segment.

    Args:
        path: An STL, OBJ, PLY, VTK or VTP model in millimetres, or a NRRD or NIfTI segmentation.
        space: The coordinate system of a model that does not state one. LPS by default.
        segment: The segment's name, in any letter case. Needed only if there are several.
    """
    from .polydata import from_polydata, outline

    path = Path(path)
    if is_label_map(path):
        return LoadedMesh(outline(read_segment(path, segment)), states_space=True)
    _check_file_size(path)
    polydata = _read_polydata(path)
    surface = from_polydata(polydata)
    if not len(surface.triangles) or not np.isfinite(surface.vertices).all():
        raise _unreadable(path)
    _check_millimetres(path, surface)
    stated_space = _stated_space(path, polydata)
    if (stated_space or space) != "ras":
        surface = surface.moved(RAS_TO_LPS)
    return LoadedMesh(surface, states_space=stated_space is not None)


def read_map(path: Path, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """A model's points, as its file holds them, and one map's values there. None if it lacks that map.

    Args:
        path: A file from `write_vtp`.
        name: The map's.
    """
    from .polydata import point_map

    _check_file_size(path)
    return point_map(_read_polydata(path), name)


def is_label_map(path: Path) -> bool:
    """Whether a model's file holds voxels and not triangles.

    Args:
        path: Only its name is read.
    """
    return path.name.lower().endswith((".nrrd", ".nii", ".nii.gz"))


def read_segment(path: Path, segment: str | None) -> Volume:
    """Read one segment's mask.

    Args:
        path: A NRRD or NIfTI segmentation.
        segment: The segment's name, in any letter case. Needed only if there are several.
    """
    _check_file_size(path)
    segments = read_segments(path)
    return segments[_choose_segment(path, list(segments), segment)]


def _check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_MESH_BYTES:
        raise InputError(f"{path.name} is over {MAX_MESH_BYTES >> 20} MB. Crop or decimate it.")


def _check_millimetres(path: Path, surface: Surface) -> None:
    size = np.ptp(surface.vertices, axis=0).max()
    if not _MIN_SIZE_MM < size < _MAX_SIZE_MM:
        guess = " (metres, perhaps)" if size < _MIN_SIZE_MM else ""
        raise InputError(
            f"{path.name} is {size:.3g} units across, so it is not in millimetres{guess}. "
            "Scale it to millimetres and save it again."
        )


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
        f"{path.name} is not a complete triangle mesh. Give an STL, OBJ, PLY, VTK or VTP model, or a "
        ".seg.nrrd. If the file was cut off, export it again."
    )


def _read_polydata(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix not in _READERS or (suffix == ".stl" and not _is_whole_stl(path)):
        raise _unreadable(path)
    with path.open("rb") as file:
        counts = _ELEMENT_COUNT.findall(file.read(_COUNT_SEARCH_BYTES))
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
        count = int.from_bytes(file.read(_STL_HEADER_BYTES)[_STL_TITLE_BYTES:], "little")
        file.seek(max(size - _END_SEARCH_BYTES, 0))
        is_whole_binary = size >= _STL_HEADER_BYTES + count * _STL_TRIANGLE.itemsize
        return is_whole_binary or b"endsolid" in file.read().lower()


def _stated_space(path: Path, polydata: Any) -> str | None:
    if (field := polydata.GetFieldData().GetAbstractArray("SPACE")) is not None:
        return str(field.GetValue(0)).lower()
    with path.open("rb") as file:
        tag = re.search(rb"SPACE=(RAS|LPS)", file.read(_SPACE_SEARCH_BYTES))
    return tag[1].decode().lower() if tag else None


def write_stl(path: Path, surface: Surface) -> None:
    """Save a binary STL, tagged SPACE=RAS so that Slicer shows it in place.

    Args:
        path: The file to write.
        surface: In RAS millimetres. STL cannot hold its maps.
    """
    records = np.zeros(len(surface.triangles), _STL_TRIANGLE)
    records["normal"] = unit(surface.area_vectors)
    records["corners"] = surface.vertices[surface.triangles]
    header = b"UltrasoundCartilageSeg SPACE=RAS".ljust(_STL_TITLE_BYTES) + len(records).to_bytes(4, "little")
    path.write_bytes(header + records.tobytes())


def write_vtp(path: Path, surface: Surface) -> None:
    """Save a VTK XML model with its per-vertex maps, tagged SPACE=RAS.

    Args:
        path: The file to write.
        surface: In RAS millimetres.
    """
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    from .polydata import to_polydata

    polydata = to_polydata(surface)
    tag = vtkStringArray()
    tag.SetName("SPACE")
    tag.InsertNextValue("RAS")
    polydata.GetFieldData().AddArray(tag)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(polydata)
    writer.SetCompressorTypeToNone()
    writer.WriteToOutputStringOn()
    writer.Write()
    path.write_text(writer.GetOutputString(), encoding="ascii")
