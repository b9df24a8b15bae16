"""Comparison with a reference model, and export."""

from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.comparison.reference import Reference
from UltrasoundCartilageSegLib.core.errors import InputError
from UltrasoundCartilageSegLib.io.output import unused_folder
from UltrasoundCartilageSegLib.io.results import result_paths

from . import widgets
from .logic import CHOSEN_ROLES, ScanLogic
from .option_form import OptionForm
from .result_nodes import DIRECTIONS, RESULT_ROLES
from .scan_section import Guard

_SHOWN = {
    "rms_mm": "RMS",
    "mean_mm": "Mean",
    "sd_mm": "SD",
    "median_mm": "Median",
    "p95_mm": "95%",
    "max_mm": "Max",
}


class CompareSection:
    """The reference, its options, the distances and the export.

    Args:
        logic: What the controls act on.
        layout: The panel's, to which the section adds itself.
        guarded: Wraps an action so that its errors are shown.
    """

    def __init__(self, logic: ScanLogic, layout: Any, guarded: Guard) -> None:
        self._logic = logic
        form = widgets.section(layout, _("Compare and export"))
        self._reference = widgets.nodeSelector("referenceNode", "vtkMRMLModelNode")
        load = widgets.button("loadReference", _("Load…"), guarded(self._load))
        self._compare = widgets.button("compare", _("Compare"), guarded(self._startComparing))
        form.addRow(_("MRI or CT:"), widgets.row(self._reference, load, self._compare))
        self._options = OptionForm(Reference, form, _("Registration and landmarks"))
        self._addLandmarks(self._options.folded)
        self._table = widgets.named(qt.QTableWidget(len(DIRECTIONS), len(_SHOWN)), "distances")
        self._table.setHorizontalHeaderLabels(list(_SHOWN.values()))
        self._table.setVerticalHeaderLabels([f"{title} (mm)" for title in DIRECTIONS.values()])
        self._table.horizontalHeader().setSectionResizeMode(qt.QHeaderView.Stretch)
        self._table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        self._table.setFixedHeight(
            self._table.horizontalHeader().sizeHint.height() + 2 * self._table.rowHeight(0) + 6
        )
        self._verdict = widgets.label("verdict")
        self._export = widgets.button("export", _("Export files…"), guarded(self._exportChosen))
        self._report = widgets.button("openReport", _("Open report"), guarded(self._openReport))
        for widget in (self._table, self._verdict, widgets.row(self._export, self._report)):
            form.addRow(widget)
        self._opensReport = False

    def _addLandmarks(self, form: Any) -> None:
        tip = _("Three or more matching points, in the same order, if shape alone cannot place the model.")
        self._landmarks = [
            widgets.nodeSelector(name, "vtkMRMLMarkupsFiducialNode", True, tip)
            for name in ("scanLandmarks", "modelLandmarks")
        ]
        form.addRow(_("Points on the scan:"), self._landmarks[0])
        form.addRow(_("Points on the model:"), self._landmarks[1])

    def showPlan(self) -> None:
        """Set the controls to the scan's last comparison, as after loading a scene."""
        nodes, reference = self._logic.nodes, self._logic.plan.settings.reference or Reference(None)
        modelRole, *landmarkRoles = CHOSEN_ROLES
        self._options.show(reference)
        self._reference.setCurrentNode(nodes.get(modelRole))
        for role, points in zip(landmarkRoles, reference.landmarks or (), strict=False):
            if nodes.get(role) is None:  # deleted, or from a release that kept only the points
                node = nodes.node(role, "vtkMRMLMarkupsFiducialNode", role)
                slicer.util.updateMarkupsControlPointsFromArray(node, np.array(points))
        for selector, role in zip(self._landmarks, landmarkRoles, strict=True):
            selector.setCurrentNode(nodes.get(role))

    def _load(self) -> None:
        if path := widgets.askForFile(_("Model"), "*.stl *.obj *.ply *.vtk *.vtp"):
            node = slicer.modules.models.logic().AddModel(path, slicer.vtkMRMLStorageNode.CoordinateSystemLPS)
            if node is None:
                raise InputError(_("{name} is not a model that Slicer reads.").format(name=Path(path).name))
            self._reference.setCurrentNode(node)

    def _startComparing(self) -> None:
        reference = self._reference.currentNode()
        if reference is not None and any(reference is self._logic.nodes.get(role) for role in RESULT_ROLES):
            raise InputError(_("That model is one of the scan's own results. Pick the MRI or CT model."))
        onScan, onModel = (selector.currentNode() for selector in self._landmarks)
        if (onScan is None) != (onModel is None):
            raise InputError(
                _("Landmarks need points on both the scan and the model. Pick both, or neither.")
            )
        self._logic.compare(reference, (onScan, onModel) if onScan else None, **self._options.values())

    def _exportChosen(self) -> None:
        start = str(self._logic.recordingsFolder)
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Export to"), start):
            isTaken = any(path.exists() for path in result_paths(Path(folder)))
            self._logic.export(unused_folder(Path(folder), "result") if isTaken else folder)

    def _openReport(self) -> None:
        self._opensReport = True
        if self._logic.report is None:
            self._logic.export(unused_folder(self._logic.recordingsFolder, "result"))

    def refresh(self) -> None:
        """Bring the controls into line with the logic."""
        logic = self._logic
        results = {} if logic.isBusy else logic.results
        for button in (self._compare, self._export, self._report):
            button.enabled = bool(results)
        comparison = results.get("comparison")
        self._table.visible = bool(comparison)
        lines = []
        if comparison:
            for row, direction in enumerate(DIRECTIONS):
                for column, key in enumerate(_SHOWN):
                    text = f"{comparison[direction][key]:.2f}" if comparison[direction] else "–"
                    self._table.setItem(row, column, qt.QTableWidgetItem(text))
            seen = _("{share:.0%} of the model's surface was scanned.").format(share=comparison["coverage"])
            lines.append(f"{seen} {comparison['registration']['message']}")
            if message := comparison.get("parts", {}).get("message"):  # an older scene has no parts
                lines.insert(0, message)
            if comparison.get("exceeds_scan_error") is False:  # a misfit is announced under the banner
                lines.insert(0, comparison["misfit"]["message"])
        if logic.report:
            lines.append(_("Exported to {folder}").format(folder=logic.report.parent))
        self._verdict.text = "\n".join(lines)
        if self._opensReport and not logic.isBusy:
            self._opensReport = False
            if logic.report:
                widgets.openFile(logic.report)
