"""Comparison with a reference model, and export."""

import time
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError

from . import widgets
from .logic import ScanLogic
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
    def __init__(self, logic: ScanLogic, layout: Any, guarded: Guard) -> None:
        self._logic = logic
        form = widgets.section(layout, _("Compare and export"))
        self._reference = widgets.nodeSelector("referenceNode", "vtkMRMLModelNode")
        load = widgets.button("loadReference", _("Load…"), guarded(self._load))
        self._compare = widgets.button("compare", _("Compare"), guarded(self._startComparing))
        form.addRow(_("MRI or CT:"), widgets.row(self._reference, load, self._compare))
        self._addOptions(widgets.section(form, _("Registration and landmarks"), collapsed=True))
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

    def _addOptions(self, form: Any) -> None:
        sides = {"": _("Automatic"), "articular": _("Articular (MRI)"), "bone": _("Bone (CT)")}
        self._side = widgets.choice("referenceSurface", sides)
        self._register = widgets.checkBox("register", _("Register the model to the scan"), True)
        self._mirror = widgets.checkBox("mirror", _("The model is of the other limb"), False)
        tip = _("Three or more matching points, in the same order, for when the shape cannot fix the pose.")
        self._landmarks = [
            widgets.nodeSelector(name, "vtkMRMLMarkupsFiducialNode", True, tip)
            for name in ("scanLandmarks", "modelLandmarks")
        ]
        form.addRow(_("Model's surface:"), self._side)
        form.addRow("", self._register)
        form.addRow("", self._mirror)
        form.addRow(_("Points on the scan:"), self._landmarks[0])
        form.addRow(_("Points on the model:"), self._landmarks[1])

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
        self._logic.compare(
            reference,
            (onScan, onModel) if onScan else None,
            register=self._register.checked,
            surface=self._side.currentData or None,
            mirror=self._mirror.checked,
        )

    def _exportChosen(self) -> None:
        start = str(self._logic.recordingsFolder)
        if folder := qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), _("Export to"), start):
            self._logic.export(_unused(Path(folder)))

    def _openReport(self) -> None:
        self._opensReport = True
        if self._logic.report is None:
            self._logic.export(_unused(self._logic.recordingsFolder, always=True))

    def refresh(self) -> None:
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
            seen = _("{share:.0%} of the model's surface was seen.").format(share=comparison["coverage"])
            lines.append(f"{seen} {comparison['registration']['message']}")
        if logic.report:
            lines.append(_("Exported to {folder}").format(folder=logic.report.parent))
        self._verdict.text = "\n".join(lines)
        if self._opensReport and not logic.isBusy:
            self._opensReport = False
            if logic.report:
                widgets.openFile(logic.report)


def _unused(folder: Path, always: bool = False) -> Path:
    """The folder itself if it holds no result, or else a new one inside it."""
    return (
        folder / time.strftime("result_%Y-%m-%d_%H-%M-%S")
        if always or (folder / "results.json").exists()
        else folder
    )
