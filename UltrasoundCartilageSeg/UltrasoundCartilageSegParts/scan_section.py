"""Start and stop, the status line, and editing the scan."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.live_scan.monitor import Connection
from UltrasoundCartilageSegLib.report.appearance import AMBER, GREY, RED, Banner, banner, misfit_warning

from . import widgets
from .logic import ScanLogic
from .source_section import SourceSection

START_KEY = "F9"  # a key that any foot pedal can be set to send
ADD_KEY = "Shift+F9"
_STATUS_STYLE = "font-size: 22pt; font-weight: bold; padding: 8px; color: white; background: {}"
_WARNING_STYLE = f"font-weight: bold; padding: 6px; color: white; background: {AMBER}"
_SCANNING = "#1d4ed8"  # blue, since green is kept for a scan that is clear
Guard = Callable[[Callable[[], None]], Callable[[], None]]


class ScanSection:
    """The controls that are used with the probe in hand.

    Args:
        logic: What the controls act on.
        layout: The panel's, to which the section adds itself.
        source: The section that holds the address, the calibration and the model.
        guarded: Wraps an action so that its errors are shown.
    """

    def __init__(self, logic: ScanLogic, layout: Any, source: SourceSection, guarded: Guard) -> None:
        self._logic, self._source = logic, source
        form = widgets.section(layout, _("Scan"))
        self._start = widgets.button("startStop", "", guarded(self._toggle))
        self._start.styleSheet = "font-size: 20pt; font-weight: bold; padding: 12px"
        self._status = widgets.label("status")
        self._status.setAlignment(qt.Qt.AlignCenter)
        self._status.setMinimumHeight(96)  # two lines, so that a warning does not move the buttons
        self._colour = ""
        self._warning = widgets.label("warning", _WARNING_STYLE)
        self._detail = widgets.label("detail")
        self._progress = widgets.named(qt.QProgressBar(), "progress")
        self._cancel = widgets.button("cancel", _("Cancel"), guarded(logic.cancel))
        self._progressRow = widgets.row(self._progress, self._cancel)
        self._trust = widgets.checkBox(
            "trustPoses", _("Trust this source's poses: no marker is hidden"), False
        )
        self._trust.connect("clicked()", guarded(lambda: logic.setTrustPoses(self._trust.checked)))
        self._pause = widgets.button("pause", "", guarded(lambda: logic.setPaused(not logic.isPaused)))
        self._add = widgets.button(
            "addSweep", _("Add a sweep"), guarded(lambda: source.start(add=True)), ADD_KEY
        )
        self._undo = widgets.button("undoSweep", _("Undo last sweep"), guarded(logic.undoSweep))
        for widget in (
            self._start,
            self._status,
            self._warning,
            self._detail,
            self._progressRow,
            self._trust,
        ):
            form.addRow(widget)
        tip = _("Builds the present scan's surface again, with the chosen tissue and network.")
        self._rebuild = widgets.button("rebuild", _("Rebuild"), guarded(source.rebuild), tip)
        form.addRow(widgets.row(self._pause, self._add, self._undo, self._rebuild))
        self._addCutting(widgets.section(form, _("Keep or cut away a piece"), collapsed=True), guarded)
        self._shortcuts = [self._shortcut(START_KEY, self._start), self._shortcut(ADD_KEY, self._add)]
        self.isEntered = False

    def _addCutting(self, form: Any, guarded: Guard) -> None:
        logic = self._logic
        self._cutting = widgets.row(
            widgets.button("showBox", _("Show box"), guarded(self._showBox)),
            widgets.button("keepInside", _("Keep inside"), guarded(lambda: self._cut(True))),
            widgets.button("cutInside", _("Cut inside"), guarded(lambda: self._cut(False))),
        )
        self._undoCut = widgets.button("undoCut", _("Undo last cut"), guarded(logic.undoCut))
        form.addRow(self._cutting)
        form.addRow(self._undoCut)

    def _shortcut(self, key: str, button: Any) -> Any:
        # On the main window, so that a pedal still stops the scan from another module.
        shortcut = qt.QShortcut(slicer.util.mainWindow() or button)
        shortcut.setKey(qt.QKeySequence(key))
        shortcut.autoRepeat = False  # a foot rests on its pedal
        shortcut.connect("activated()", lambda: button.click())
        return shortcut

    def cleanup(self) -> None:
        """Give the keys back."""
        for shortcut in self._shortcuts:
            shortcut.enabled = False
            shortcut.deleteLater()
        self._shortcuts = []

    def _toggle(self) -> None:
        if self._logic.isScanning:
            self._logic.stop()
        else:
            self._source.start(add=False)

    def _showBox(self) -> None:
        nodes = self._logic.nodes
        points = slicer.util.arrayFromModelPoints(nodes.get("Surface")).astype(float)
        box = nodes.node("Box", "vtkMRMLMarkupsROINode", _("Piece of surface"))
        box.SetCenter(*points.mean(0).tolist())
        box.SetSize(*(np.ptp(points, axis=0) / 2 + 2).tolist())
        box.CreateDefaultDisplayNodes()
        box.SetDisplayVisibility(True)

    def _cut(self, keepInside: bool) -> None:
        self._logic.cut(self._logic.nodes.get("Box"), keepInside)
        self._logic.nodes.remove("Box")

    def refresh(self, isReady: bool) -> None:
        """Bring the controls into line with the logic.

        Args:
            isReady: Whether every package is installed.
        """
        logic, plan = self._logic, self._logic.plan
        idle = isReady and not logic.isBusy
        verb = _("Start new scan") if plan.sweeps else _("Start")
        if logic.isScanning:
            verb = _("Stop")
        self._start.text = f"{verb}  ({START_KEY})"
        self._start.enabled = idle or logic.isScanning
        self._pause.text = _("Resume") if logic.isPaused else _("Pause")
        self._pause.enabled = logic.isScanning
        self._add.enabled = idle and bool(plan.sweeps) and self._source.kind.currentData != "demo"
        self._undo.enabled = self._rebuild.enabled = idle and bool(plan.sweeps)
        self._cutting.enabled = idle and logic.nodes.get("Surface") is not None
        self._undoCut.enabled = idle and bool(plan.settings.cuts)
        self._trust.checked = plan.settings.trust_poses
        self._trust.enabled = idle or logic.isScanning
        self._trust.visible = plan.settings.trust_poses or logic.needsTrust
        for shortcut in self._shortcuts:
            shortcut.enabled = self.isEntered or logic.isScanning
        self._showStatus(len(plan.sweeps))

    def _showStatus(self, sweeps: int) -> None:
        logic, status, stage = self._logic, self._logic.status, self._logic.stage
        results = {} if logic.isBusy else logic.results
        verdict = banner(results.get("fracture") or {}) if results else None
        self._status.text, colour = self._headline(verdict)
        if colour != self._colour:  # restyling is slow
            self._colour, self._status.styleSheet = colour, _STATUS_STYLE.format(colour)
        self._warning.text = "\n".join(filter(None, [verdict and verdict.caveat, misfit_warning(results)]))
        self._warning.visible = bool(self._warning.text)
        outcome = logic.summary if results else ""
        if outcome and logic.error:
            outcome = _("Still on screen, from before: {summary}").format(summary=outcome)
        lines = [logic.error, logic.notice, status.detail if status else outcome]
        if sweeps > 1:
            lines.append(_("{count} sweeps").format(count=sweeps))
        self._detail.text = "\n".join(filter(None, lines))
        self._progressRow.visible = logic.isBusy and not status
        self._progress.setRange(0, stage.total)
        self._progress.value = stage.done

    def _headline(self, verdict: Banner | None) -> tuple[str, str]:
        """The banner's text and colour. A failure shows no verdict, as that may be an earlier scan's."""
        logic = self._logic
        if status := logic.status:
            rate = _("{state} · {rate:.0f} fps").format(state=status.connection, rate=status.frame_rate)
            isWell = status.connection is Connection.CONNECTED and not status.warnings
            return "\n".join([rate, *status.warnings[:2]]), _SCANNING if isWell else AMBER
        if logic.isBusy:
            return f"{logic.stage.name}…", GREY
        if logic.error:
            return _("Not done") if verdict else _("No result"), RED
        return (verdict.headline, verdict.colour) if verdict else (_("Ready"), GREY)
