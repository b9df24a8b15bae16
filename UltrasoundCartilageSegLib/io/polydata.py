"""Between our surfaces and VTK's."""

from typing import Any

import numpy as np
from vtkmodules.util import numpy_support
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData

from ..core.surface import Surface
from ..core.volume import Volume

_to_vtk: Any = numpy_support.numpy_to_vtk
_to_numpy: Any = numpy_support.vtk_to_numpy


def to_polydata(surface: Surface) -> vtkPolyData:
    points, cells, polydata = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(_to_vtk(surface.vertices.astype(np.float32), deep=True))
    corners = surface.triangles.astype(np.int32).ravel()
    offsets = np.arange(0, len(corners) + 1, 3, dtype=np.int32)
    cells.SetData(_to_vtk(offsets, deep=True), _to_vtk(corners, deep=True))
    polydata.SetPoints(points)
    polydata.SetPolys(cells)
    for name, values in surface.maps.items():
        array = _to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        polydata.GetPointData().AddArray(array)
    return polydata


def from_polydata(polydata: vtkPolyData) -> Surface:
    """Triangles with their duplicate vertices merged, all facing the same way as their neighbours."""
    from vtkmodules.vtkFiltersCore import (
        vtkPolyDataNormals,
        vtkStaticCleanPolyData,
        vtkTriangleFilter,
    )

    triangulate, weld, orient = vtkTriangleFilter(), vtkStaticCleanPolyData(), vtkPolyDataNormals()
    triangulate.SetInputData(polydata)
    weld.SetInputConnection(triangulate.GetOutputPort())
    orient.SetInputConnection(weld.GetOutputPort())
    orient.SplittingOff()
    orient.Update()
    mesh = orient.GetOutput()
    if not mesh.GetNumberOfPolys():
        return Surface(np.zeros((0, 3)), np.zeros((0, 3), int))
    triangles = _to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int64)
    surface = Surface(_to_numpy(mesh.GetPoints().GetData()).astype(float), triangles)
    return surface.with_triangles(np.ones(len(triangles), bool))


def outline(mask: Volume) -> Surface:
    """The closed surface of a mask, with the voxels' staircase smoothed as Slicer does it."""
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D, vtkWindowedSincPolyDataFilter

    voxels = np.pad(mask.voxels.astype(np.uint8), 1)
    image = vtkImageData()
    image.SetDimensions(voxels.shape[::-1])
    image.SetOrigin(-1, -1, -1)
    image.GetPointData().SetScalars(_to_vtk(voxels.ravel(), deep=True))
    contour, smooth = vtkFlyingEdges3D(), vtkWindowedSincPolyDataFilter()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    smooth.SetInputConnection(contour.GetOutputPort())
    smooth.SetNumberOfIterations(40)
    smooth.SetPassBand(0.01)
    smooth.NormalizeCoordinatesOn()
    smooth.Update()
    return from_polydata(smooth.GetOutput()).moved(mask.ijk_to_ras)
