"""Conversion between `Surface` and VTK's polydata."""

from typing import Any

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData

from ..core.surface import Surface
from ..core.volume import Volume

_SMOOTHING_ITERATIONS = 40  # of the windowed sinc filter; too few cannot realise a narrow pass band
_SMOOTHING_PASS_BAND = 0.01  # larger leaves the voxels' staircase, and smaller rounds off real detail
_to_vtk: Any = numpy_support.numpy_to_vtk
_to_numpy: Any = numpy_support.vtk_to_numpy


def to_polydata(surface: Surface) -> vtkPolyData:
    """A float32 copy for VTK, in the same coordinates.

    Args:
        surface: Each of its maps becomes a point array of the same name.
    """
    points = vtkPoints()
    points.SetData(_to_vtk(surface.vertices.astype(np.float32), deep=True))
    corners = surface.triangles.astype(np.int32).ravel()
    offsets = np.arange(0, len(corners) + 1, 3, dtype=np.int32)
    cells = vtkCellArray()
    cells.SetData(_to_vtk(offsets, deep=True), _to_vtk(corners, deep=True))
    polydata = vtkPolyData()
    polydata.SetPoints(points)
    polydata.SetPolys(cells)
    for name, values in surface.maps.items():
        array = _to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        polydata.GetPointData().AddArray(array)
    return polydata


def from_polydata(polydata: vtkPolyData) -> Surface:
    """Triangles with their duplicate vertices merged, all facing the same way as their neighbours.

    Args:
        polydata: Polygons or strips. Their coordinates are kept, and their point arrays are not.
    """
    from vtkmodules.vtkFiltersCore import (
        vtkPolyDataNormals,
        vtkStaticCleanPolyData,
        vtkTriangleFilter,
    )

    triangulate = vtkTriangleFilter()
    triangulate.SetInputData(polydata)
    weld = vtkStaticCleanPolyData()
    weld.SetInputConnection(triangulate.GetOutputPort())
    orient = vtkPolyDataNormals()
    orient.SetInputConnection(weld.GetOutputPort())
    orient.SplittingOff()
    orient.Update()
    mesh = orient.GetOutput()
    if not mesh.GetNumberOfPolys():
        return Surface(np.zeros((0, 3)), np.zeros((0, 3), int))
    triangles = _to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64)
    surface = Surface(_to_numpy(mesh.GetPoints().GetData()).astype(float), triangles)
    return surface.with_triangles(np.ones(len(triangles), bool))


def point_map(polydata: vtkPolyData, name: str) -> tuple[np.ndarray, np.ndarray] | None:
    """The points and a point array's values, or None if there is no such array.

    Args:
        polydata: Its points are not merged.
        name: The array's.
    """
    values = polydata.GetPointData().GetArray(name)
    return (
        None
        if values is None
        else (np.array(_to_numpy(polydata.GetPoints().GetData())), np.array(_to_numpy(values)))
    )


def outline(mask: Volume) -> Surface:
    """A mask's closed surface in RAS millimetres, with the voxels' staircase smoothed as in Slicer.

    Args:
        mask: A volume whose voxels are 1 inside and 0 outside.
    """
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

    voxels = np.pad(mask.voxels.astype(np.uint8), 1)  # an empty border closes a mask that touches the edge
    image = vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.SetOrigin(-1, -1, -1)
    image.GetPointData().SetScalars(_to_vtk(voxels.ravel(), deep=True))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    smooth = vtkWindowedSincPolyDataFilter()
    smooth.SetInputConnection(contour.GetOutputPort())
    smooth.SetNumberOfIterations(_SMOOTHING_ITERATIONS)
    smooth.SetPassBand(_SMOOTHING_PASS_BAND)
    smooth.NormalizeCoordinatesOn()
    smooth.Update()
    return from_polydata(smooth.GetOutput()).moved(mask.ijk_to_ras)
