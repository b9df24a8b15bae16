"""Where the frames come from, and which network reads them."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.address import split_address
from UltrasoundCartilageSegLib.core.errors import InputError

from . import widgets
from .logic import ScanLogic

_REMEMBERED = "UltrasoundCartilageSeg/"


class SourceSection:
    def __init__(self, logic: ScanLogic, layout: Any) -> None:
        self._logic = logic
        form = self._form = widgets.section(layout, _("Source"))
        kinds = {
            "demo": _("Demo (needs no hardware)"),
            "server": _("PlusServer"),
            "file": _("Recorded file"),
            "scene": _("Nodes in the scene"),
        }
        self.kind = widgets.choice("source", kinds)
        self._address = widgets.named(qt.QLineEdit("localhost:18944"), "address")
        self._file = widgets.PathField("sweepFile", _("Sweep"), "*.mha *.mhd *.nrrd *.nhdr *.csv")
        self._image = widgets.nodeSelector("imageNode", "vtkMRMLScalarVolumeNode")
        self._calibration = widgets.PathField(
            "calibrationFile", _("Calibration"), "*.xml *.tfm *.h5 *.txt", _("only if the source has none")
        )
        self._calibrationNode = widgets.nodeSelector("calibrationNode", "vtkMRMLLinearTransformNode")
        self._tissue = widgets.choice("tissue", {"cartilage": _("Cartilage"), "bone": _("Bone")})
        real = ("server", "file", "scene")
        rows = [
            (_("Source:"), self.kind, tuple(kinds)),
            (_("Address:"), self._address, ("server",)),
            (_("File:"), self._file.widget, ("file",)),
            (_("Image:"), self._image, ("scene",)),
            (_("Calibration:"), self._calibration.widget, real),
            (_("or its node:"), self._calibrationNode, real),
            (_("Tissue:"), self._tissue, tuple(kinds)),
        ]
        widgets.addRowsByChoice(form, self.kind, rows)
        self._addSettings(widgets.section(form, _("Network and recording"), collapsed=True))
        self._remembered = {
            "Address": self._address,
            "Calibration": self._calibration.edit,
            "Recordings": self._recordings,
        }
        for key, edit in self._remembered.items():
            edit.text = qt.QSettings().value(_REMEMBERED + key, edit.text)

    def _addSettings(self, form: Any) -> None:
        self._model = widgets.PathField("modelFile", _("Model"), "*.safetensors", _("bundled"))
        self._device = widgets.choice("device", {"auto": _("Automatic"), "cpu": "CPU", "cuda": "CUDA"})
        self._record = widgets.checkBox("record", _("Record every frame"), True)
        self._recordings = widgets.named(qt.QLineEdit(str(self._logic.recordingsFolder)), "recordingsFolder")
        self._imageName = widgets.named(qt.QLineEdit(), "imageName")
        self._imageName.placeholderText = _("the first that arrives")
        self._referenceFrame = widgets.named(qt.QLineEdit(), "referenceFrame")
        self._referenceFrame.placeholderText = "Reference"
        form.addRow(_("Network:"), self._model.widget)
        form.addRow(_("Device:"), self._device)
        self._refine = widgets.checkBox("refine", _("Refine calibration and lag from the scan"), True)
        self._tissueSpeed = widgets.number("tissueSpeed", 0, (1400, 1700), " m/s")
        self._cartilageSpeed = widgets.number("cartilageSpeed", 0, (1400, 2200), " m/s")
        form.addRow("", self._refine)
        form.addRow(_("Sound in tissue:"), self._tissueSpeed)
        form.addRow(_("Sound in cartilage:"), self._cartilageSpeed)
        form.addRow("", self._record)
        form.addRow(_("Recordings:"), self._recordings)
        form.addRow(_("Image name:"), self._imageName)
        form.addRow(_("Patient's frame:"), self._referenceFrame)

    def setEnabled(self, enabled: bool) -> None:
        self._form.parentWidget().enabled = enabled

    def showPlan(self) -> None:
        plan = self._logic.plan
        self._tissue.currentIndex = self._tissue.findData(plan.tissue)
        self._device.currentIndex = self._device.findData(plan.device)
        self._model.edit.text = plan.model or ""
        self._refine.checked = plan.refine
        self._tissueSpeed.value, self._cartilageSpeed.value = plan.tissue_speed_m_s, plan.cartilage_speed_m_s

    @property
    def address(self) -> str:
        return str(self._address.text)

    def recordingsFolder(self) -> Path:
        logic = self._logic
        logic.recordingsFolder = Path(self._recordings.text.strip() or logic.recordingsFolder).absolute()
        return logic.recordingsFolder

    @property
    def calibrationFile(self) -> str | None:
        return self._calibration.path

    def setCalibration(self, path: Path) -> None:
        self._calibration.edit.text = str(path)

    @property
    def model(self) -> str | None:
        return self._model.path

    @property
    def device(self) -> str:
        return str(self._device.currentData)

    def setModel(self, path: Path | None) -> None:
        self._model.edit.text = str(path or "")

    def _configure(self) -> None:
        speeds = self._tissueSpeed.value, self._cartilageSpeed.value
        self._logic.configure(
            self._tissue.currentData, self.model, self.device, self._refine.checked, *speeds
        )

    def rebuild(self) -> None:
        self._configure()
        self._logic.rebuild()

    def start(self, add: bool) -> None:
        logic, kind = self._logic, self.kind.currentData
        calibration = self._calibrationNode.currentNode()
        if calibration and self._calibration.path and kind != "demo":
            raise InputError(_("There are two calibrations. Clear either the file or the node."))
        calibration = calibration or self._calibration.path
        frame, record = self._referenceFrame.text.strip() or None, self._record.checked
        for key, edit in self._remembered.items():
            qt.QSettings().setValue(_REMEMBERED + key, edit.text)
        self.recordingsFolder()
        self._configure()
        if kind == "demo":
            logic.runDemo()
        elif kind == "file":
            logic.readFile(self._file.path or "", calibration, add, frame)
        elif kind == "scene":
            logic.startScene(self._image.currentNode(), calibration, add, record)
        else:
            name = self._imageName.text.strip() or None
            logic.startServer(*split_address(self.address), calibration, add, record, name, frame)
