"""Results as ordinary nodes, found again through the parameter node after a scene is loaded."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError
from UltrasoundCartilageSegLib.core.surface import Surface
from UltrasoundCartilageSegLib.core.tissues import tissue_colour
from UltrasoundCartilageSegLib.core.transforms import unit
from UltrasoundCartilageSegLib.core.volume import Volume
from UltrasoundCartilageSegLib.report import appearance
from UltrasoundCartilageSegLib.worker.replies import Built

COMPARISON_ROLES = ("Distances", "Reference", "Registration", "Table")
RESULT_ROLES = (
    "Surface",
    "BoneSide",
    "OtherBones",
    "KeptApart",
    "Fracture",
    "Suspect",
    "Fragments",
    "Segmentation",
    *COMPARISON_ROLES,
)
STATISTICS = {
    "mean_mm": "Mean",
    "sd_mm": "SD",
    "rms_mm": "RMS",
    "min_mm": "Minimum",
    "q1_mm": "Q1",
    "median_mm": "Median",
    "q3_mm": "Q3",
    "p95_mm": "95th percentile",
    "max_mm": "Maximum",
}
DIRECTIONS = {"us_to_reference": "Scan to model", "reference_to_us": "Model to scan"}
# Colours from the low end of a scale to its top.
_RAMPS = {
    "CoverageColours": [(0.9, 0.35, 0.1), (0.95, 0.85, 0.3), (0.2, 0.65, 0.85)],
    "DistanceColours": [(0.15, 0.3, 0.75), (0.15, 0.7, 0.7), (0.95, 0.9, 0.25), (0.85, 0.15, 0.1)],
}
_WELL_SEEN_VIEWS = 8  # agreeing frames, at the top of the coverage scale
_THICKEST_MM = 3  # the top of the thickness scale; an elbow's cartilage is thinner
_LEAST_TOP_MM = 0.5  # of a scale of distances, which grows in steps of this size
_COMPARISON_MAPS = ("distance_mm", "excess_mm")  # they lie on the "Distances" node
_ON_POINTS = 0  # vtkAssignAttribute's name for where a map lies
_ON_CELLS = 1  # likewise
_WORDED_LEGEND_SIZE = 0.3, 0.3  # shares of the view's width and height; a narrower one shrinks its words
_WORDED_LEGEND_PLACE = 0.95, 0.03  # at the bottom right, clear of the surface
_ON_BROKEN_RGB = [1.0, 1.0, 1.0]  # white, for a fragment's label, which lies over red
_RAMP_STEPS = 64  # finer steps cannot be told apart


class _Place(NamedTuple):
    points: list[list[float]]  # RAS millimetres
    labelled: int  # the index of the point that bears the label
    label: str


class ResultNodes:
    """The scan's nodes, each under its role.

    Args:
        getParameterNode: Gives the module's parameter node in the present scene.
    """

    def __init__(self, getParameterNode: Callable[[], Any]) -> None:
        self._parameters = getParameterNode

    def get(self, role: str) -> Any:
        """The node for a role, or None.

        Args:
            role: Such as one of `RESULT_ROLES`.
        """
        return self._parameters().GetNodeReference(role)

    def refer(self, role: str, node: Any) -> None:
        """Remember one of the user's own nodes with the scene.

        Args:
            role: What it was used as.
            node: It stays the user's. None forgets the role.
        """
        self._parameters().SetNodeReferenceID(role, node.GetID() if node else None)

    def remove(self, *roles: str) -> None:
        """Delete nodes from the scene.

        Args:
            *roles: Those without a node are passed over.
        """
        for role in roles:
            if node := self.get(role):
                slicer.mrmlScene.RemoveNode(node)

    def release(self) -> None:
        """Leave a finished scan's nodes in the scene, hidden, for a new scan to get its own."""
        for role in RESULT_ROLES:
            if (node := self.get(role)) and node.IsA("vtkMRMLDisplayableNode"):
                node.SetDisplayVisibility(False)
            self._parameters().SetNodeReferenceID(role, None)

    def showSurface(self, surface: Surface) -> None:
        """Put a preview or a final surface into the "Surface" node.

        Args:
            surface: In RAS millimetres, with its maps.
        """
        isNew = self.get("Surface") is None
        node = self._model("Surface", _("Ultrasound surface"), surface)
        if isNew:
            self.showMap("views")
            lookAt(surface)
        node.SetDisplayVisibility(True)

    @property
    def shownMap(self) -> str | None:
        """The name of the map that colours the visible surface, if one does."""
        for role in ("Distances", "Surface"):
            if (node := self.get(role)) and node.GetDisplayNode() and node.GetDisplayVisibility():
                return node.GetDisplayNode().GetActiveScalarName()
        return None

    def showMap(self, name: str) -> None:
        """Colour the surface.

        Args:
            name: "continuity", "views", "confidence" or "thickness_mm", which is blank where it is unknown.
                After a comparison also "distance_mm", or "excess_mm" for the part that no error explains.
        """
        role, hidden = ("Distances", "Surface") if name in _COMPARISON_MAPS else ("Surface", "Distances")
        if not self._hasMap(role, name):
            remedies = {
                "thickness_mm": _("Thickness needs a finished cartilage scan."),
                **dict.fromkeys(_COMPARISON_MAPS, _("Press Compare first.")),
            }
            remedy = remedies.get(name, _("Finish the scan, or press Rebuild."))
            raise InputError(_("This surface has no such map. {remedy}").format(remedy=remedy))
        node = self.get(role)
        if name == "continuity":
            self._colourByContinuity(node)
        else:
            self._colourByRamp(node, name)
        node.SetDisplayVisibility(True)
        if other := self.get(hidden):
            other.SetDisplayVisibility(False)

    def steps(self, built: Built) -> Iterator[None]:
        """Show a result in small steps, so that no tick of the main thread is long.

        Args:
            built: The worker's answer.
        """
        results = json.loads(built.results_json)
        self.remove(*(role for role in RESULT_ROLES if role != "Surface"))
        # A map that the user chose for a result stays through an edit, but a preview's does not.
        chosen = self.shownMap if self._hasMap("Surface", "continuity") else None
        yield
        self.showSurface(built.surface)
        self.showMap(chosen if chosen in built.surface.maps else "continuity")
        lookAt(built.surface)
        yield
        if built.bone_side:
            self._model("BoneSide", _("Bone side"), built.bone_side).SetDisplayVisibility(False)
            yield
        if built.other_bones:
            self._model("OtherBones", _("Other bones"), built.other_bones).GetDisplayNode().SetOpacity(0.4)
            yield
        if built.kept_apart:
            node = self._model("KeptApart", _("Sweeps kept apart"), built.kept_apart)
            node.GetDisplayNode().SetOpacity(0.4)
            yield
        yield from self._markFindings(results["fracture"])
        segmentation = self.node("Segmentation", "vtkMRMLSegmentationNode", _("Ultrasound segmentation"))
        fillSegmentation(segmentation, built.solid.unpacked(), built.settings.tissue)
        yield
        if compared := built.compared:
            self._model("Distances", _("Distance to reference"), compared.surface)
            self.showMap("distance_mm")
            yield
            self._showReference(compared.reference, compared.reference_to_scan)
            yield
            self._showTable(results["comparison"])

    def node(self, role: str, className: str, name: str) -> Any:
        """The node for a role, made if there is none.

        Args:
            role: What it is used as.
            className: A new node's MRML class.
            name: A new node's name.
        """
        if (node := self.get(role)) is None:
            node = slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))
            self._parameters().SetNodeReferenceID(role, node.GetID())
        return node

    def _model(self, role: str, name: str, surface: Surface) -> Any:
        from UltrasoundCartilageSegLib.io.polydata import to_polydata

        node = self.node(role, "vtkMRMLModelNode", name)
        node.SetAndObservePolyData(to_polydata(surface))
        if node.GetDisplayNode() is None:
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetBackfaceCulling(False)
            node.GetDisplayNode().SetColor(0.9, 0.87, 0.78)
            node.GetDisplayNode().SetAmbient(0.2)
        return node

    def _hasMap(self, role: str, name: str) -> bool:
        node = self.get(role)
        return bool(node and node.GetPolyData() and node.GetPolyData().GetPointData().HasArray(name))

    def _colourByRamp(self, node: Any, name: str) -> None:
        ramp, fixedTop, title = {
            "views": ("CoverageColours", _WELL_SEEN_VIEWS, _("Views")),
            "confidence": ("CoverageColours", 1, _("Confidence")),
            "thickness_mm": ("DistanceColours", _THICKEST_MM, _("Thickness (mm)")),
            "distance_mm": ("DistanceColours", None, _("Distance (mm)")),
            "excess_mm": ("DistanceColours", None, _("Beyond error (mm)")),
        }[name]
        top = fixedTop or _topOfScale(node, name)
        stops, shares = np.array(_RAMPS[ramp]), np.linspace(0, 1, _RAMP_STEPS)
        channels = [np.interp(shares, np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
        colours = {str(index): colour for index, colour in enumerate(np.transpose(channels).tolist())}
        legend = _colour(node, name, _ON_POINTS, self._colourTable(ramp, colours), (0, top))
        with slicer.util.NodeModify(legend):
            legend.SetTitleText(title)
            legend.SetUseColorNamesForLabels(False)
            legend.SetLabelFormat("%.2f" if top < 5 else "%.0f")

    def _colourByContinuity(self, node: Any) -> None:
        """A triangle takes the worst of its corners, since a blend would paint states that it lacks."""
        from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

        corners = vtk_to_numpy(node.GetPolyData().GetPolys().GetConnectivityArray()).reshape(-1, 3)
        array = numpy_to_vtk(
            slicer.util.arrayFromModelPointData(node, "continuity")[corners].max(1), deep=True
        )
        array.SetName("continuity")
        node.GetPolyData().GetCellData().AddArray(array)
        colours = {_(each.label): _shares(each) for each in appearance.CONTINUITY}
        table = self._colourTable("ContinuityColours", colours)
        legend = _colour(node, "continuity", _ON_CELLS, table, (0, len(colours) - 1))
        with slicer.util.NodeModify(legend):
            legend.SetTitleText("")
            legend.SetUseColorNamesForLabels(True)
            legend.SetLabelFormat("%s")
            legend.SetSize(*_WORDED_LEGEND_SIZE)
            legend.SetPosition(*_WORDED_LEGEND_PLACE)

    def _colourTable(self, role: str, colours: dict[str, list[float]]) -> Any:
        if (node := self.get(role)) is None:
            node = self.node(role, "vtkMRMLColorTableNode", role)
            with slicer.util.NodeModify(node):
                node.SetTypeToUser()
                node.SetHideFromEditors(False)  # so that it is saved with the scene
                node.SetNumberOfColors(len(colours))
                for index, (name, colour) in enumerate(colours.items()):
                    node.SetColor(index, name, *colour, 1.0)
        return node

    def _markFindings(self, fracture: dict[str, Any]) -> Iterator[None]:
        breaks, fragments = [], []
        for line in fracture["lines"]:
            worst = appearance.worst_point(line)
            breaks.append(_Place(line["points_ras_mm"], worst, appearance.point_labels(line)[worst]))
        for fragment in fracture["fragments"]:
            label = _("fragment {}\nshift {}\nrotation {}").format(*appearance.fragment_figures(fragment))
            fragments.append(_Place([fragment["centre_ras_mm"]], 0, label))
        suspects = [_Place(points, len(points) // 2, _("suspect")) for points in fracture["unresolved"]]
        for role, name, places, rgb, glyph in (
            ("Fracture", _("Fracture line"), breaks, _shares(appearance.BROKEN), "Sphere3D"),
            ("Suspect", _("Suspect places"), suspects, _shares(appearance.SUSPECT), "Diamond2D"),
            ("Fragments", _("Fragments"), fragments, _ON_BROKEN_RGB, "StarBurst2D"),
        ):
            if places:
                self._mark(role, name, places, rgb, glyph)
                yield

    def _mark(self, role: str, name: str, places: list[_Place], rgb: list[float], glyph: str) -> None:
        node = self.node(role, "vtkMRMLMarkupsFiducialNode", name)
        with slicer.util.NodeModify(node):
            for points, labelled, text in places:
                for index, point in enumerate(points):
                    node.SetNthControlPointLabel(node.AddControlPoint(point), text * (index == labelled))
            node.SetLocked(True)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetSelectedColor(*rgb)
        display.SetGlyphTypeFromString(glyph)
        display.SetGlyphScale(1.2)

    def _showReference(self, reference: Surface, referenceToScan: np.ndarray) -> None:
        """A copy goes under the transform, so the user's own model stays where it is."""
        transform = self.node("Registration", "vtkMRMLLinearTransformNode", _("Reference to ultrasound"))
        slicer.util.updateTransformMatrixFromArray(transform, referenceToScan)
        node = self._model("Reference", _("Registered reference"), reference)
        node.SetAndObserveTransformNodeID(transform.GetID())
        node.GetDisplayNode().SetOpacity(0.15)

    def _showTable(self, comparison: dict[str, Any]) -> None:
        from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkStringArray

        node = self.node("Table", "vtkMRMLTableNode", _("Distances"))
        titles = dict(DIRECTIONS)
        if comparison["parts"]["left_out"]:
            titles["whole_scan"] = _("Whole scan to model")
        columns: list[tuple[Any, str, list[Any]]] = [
            (vtkStringArray(), "Statistic", list(STATISTICS.values()))
        ] + [
            (vtkDoubleArray(), f"{title} (mm)", [comparison[key][name] for name in STATISTICS])
            for key, title in titles.items()
            if comparison[key]
        ]
        for array, title, values in columns:
            array.SetName(title)
            for value in values:
                array.InsertNextValue(value)
            node.GetTable().AddColumn(array)
        node.Modified()


def _shares(swatch: appearance.Swatch) -> list[float]:
    return [channel / 255 for channel in swatch.rgb]


def _topOfScale(node: Any, name: str) -> float:
    """Covers 95% of the compared places whose value is not zero."""
    values = slicer.util.arrayFromModelPointData(node, name)
    if node.GetPolyData().GetPointData().HasArray("compared"):  # an older scene compared every part
        values = values * slicer.util.arrayFromModelPointData(node, "compared")
    most = np.percentile(values[values > 0], 95) if values.any() else _LEAST_TOP_MM
    return float(np.ceil(most / _LEAST_TOP_MM) * _LEAST_TOP_MM)


def _colour(node: Any, scalar: str, location: int, table: Any, limits: tuple[float, float]) -> Any:
    """Returns the legend's display node."""
    display, colours = node.GetDisplayNode(), slicer.modules.colors.logic()
    # A saved scene loads without an error only if a legend comes after its table.
    if display.GetColorNodeID() != table.GetID() and (legend := colours.GetColorLegendDisplayNode(node)):
        slicer.mrmlScene.RemoveNode(legend)
    with slicer.util.NodeModify(display):
        display.SetActiveScalar(scalar, location)
        display.SetAndObserveColorNodeID(table.GetID())
        display.SetScalarRangeFlag(slicer.vtkMRMLDisplayNode.UseManualScalarRange)
        display.SetScalarRange(*limits)
        display.SetScalarVisibility(True)
        # A threshold drops the places without a value, which would otherwise take a colour.
        display.SetThresholdRange(0, 1e9)
        display.SetThresholdEnabled(scalar == "thickness_mm")
    return colours.AddDefaultColorLegendDisplayNode(node)


def fillSegmentation(node: Any, solid: Volume, tissue: str) -> None:
    """Add one segment.

    Args:
        node: A segmentation node.
        solid: The mask, as 0 and 1.
        tissue: The segment's name and ID.
    """
    from vtkmodules.util.numpy_support import numpy_to_vtk

    image = slicer.vtkOrientedImageData()
    image.SetDimensions(solid.voxels.shape[::-1])
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(solid.ijk_to_ras))
    image.GetPointData().SetScalars(numpy_to_vtk(solid.voxels.ravel(), deep=True))
    segment = slicer.vtkSegment()
    segment.SetName(tissue)
    segment.SetColor(*tissue_colour(tissue, node.GetSegmentation().GetNumberOfSegments()))
    segment.AddRepresentation("Binary labelmap", image)
    node.CreateDefaultDisplayNodes()
    geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(image)
    node.GetSegmentation().SetConversionParameter("Reference image geometry", geometry)
    node.GetSegmentation().AddSegment(segment, tissue)


def lookAt(surface: Surface) -> None:
    """Point the 3D views at the surface, a little off the beam so that the probe's plane shows too.

    Args:
        surface: In RAS millimetres.
    """
    centre, facing = surface.vertices.mean(0), unit(surface.area_vectors.sum(0))
    longest = np.linalg.eigh(np.cov(surface.vertices.T))[1][:, -1]
    up = unit(np.cross(facing, longest))
    distance = max(110.0, 2.4 * float(np.linalg.norm(np.ptp(surface.vertices, axis=0))))
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        camera.SetFocalPoint(centre.tolist())
        camera.SetPosition((centre + distance * unit(facing - 0.6 * up)).tolist())
        camera.SetViewUp(unit(up + 0.6 * facing).tolist())
        camera.ResetClippingRange()
