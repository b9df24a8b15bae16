"""The surface's maps, steps that the user picks, and the comparison with a scan before reduction."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from . import widgets
from .logic import ScanLogic


class FractureSection:
    """The colour map, a picked step, and before and after.

    Args:
        logic: What the controls act on.
        layout: The panel's, to which the section adds itself.
        guard: Wraps an action so that its errors are shown.
    """

    def __init__(self, logic: ScanLogic, layout: Any, guard: Callable[..., Any]) -> None:
        self._logic, tool = logic, logic.measurement
        form = widgets.section(layout, _("Fracture and thickness"), collapsed=True)
        maps = {
            "continuity": _("Intact or broken"),
            "views": _("How well it was seen"),
            "thickness_mm": _("Thickness"),
            "confidence": _("Confidence"),
            "distance_mm": _("Distance to the reference"),
            "excess_mm": _("Misfit with the reference"),
        }
        self._map = widgets.choice("surfaceMap", maps)
        self._map.connect(
            "currentIndexChanged(int)", guard(lambda: logic.nodes.showMap(self._map.currentData), tool)
        )
        tip = _("Two points on the surface, one on each side of the break.")
        self._points = widgets.nodeSelector("stepPoints", "vtkMRMLMarkupsFiducialNode", True, tip)
        self._radius = widgets.number(
            "patchRadius", 1.5, (0, 10), " mm", _("Of the patch around each point.")
        )
        measure = widgets.button("measureStep", _("Measure"), guard(self._measure, tool))
        self._buttons = [
            measure,
            widgets.button("compareReduction", _("Compare with before…"), guard(self._compare, tool)),
        ]
        self._outcome = widgets.label("fractureOutcome")
        form.addRow(_("Colour:"), self._map)
        form.addRow(_("Two points:"), widgets.row(self._points, self._radius, measure))
        form.addRow(self._buttons[1])
        form.addRow(self._outcome)

    def _measure(self) -> None:
        self._logic.measureStep(self._points.currentNode(), self._radius.value)

    def _compare(self) -> None:
        title, start = _("The export of the scan before reduction"), str(self._logic.recordingsFolder)
        if before := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, start):
            self._logic.compareReduction(Path(before), widgets.openFile)

    def refresh(self) -> None:
        """Bring the controls into line with the logic."""
        logic = self._logic
        for widget in (self._map, *self._buttons):
            widget.enabled = bool(logic.summary) and not logic.isBusy and not logic.measurement.isBusy
        if shown := logic.nodes.shownMap:
            self._map.blockSignals(True)
            self._map.setCurrentIndex(self._map.findData(shown))
            self._map.blockSignals(False)
        self._outcome.text = logic.measurement.text
