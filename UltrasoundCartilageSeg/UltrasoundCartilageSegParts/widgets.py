"""Small builders, written for PythonQt: no keyword arguments and no subclasses."""

from collections.abc import Callable
from typing import Any

import ctk
import qt
import slicer


def section(layout: Any, title: str, collapsed: bool = False) -> Any:
    """A foldable box added to `layout`; returns the form inside it."""
    box = ctk.ctkCollapsibleButton()
    box.text = title
    add = layout.addRow if layout.inherits("QFormLayout") else layout.addWidget
    add(box)
    form = qt.QFormLayout(box)
    box.collapsed = collapsed
    return form


def named(widget: Any, name: str, tip: str = "") -> Any:
    widget.objectName = name
    widget.toolTip = tip
    return widget


def button(name: str, text: str, action: Callable[[], None], tip: str = "") -> Any:
    widget = named(qt.QPushButton(text), name, tip)
    widget.connect("clicked()", action)
    return widget


def choice(name: str, items: dict[str, str], tip: str = "") -> Any:
    """`items` maps each value to its text."""
    widget = named(qt.QComboBox(), name, tip)
    for value, text in items.items():
        widget.addItem(text, value)
    return widget


def checkBox(name: str, text: str, checked: bool, tip: str = "") -> Any:
    widget = named(qt.QCheckBox(text), name, tip)
    widget.checked = checked
    return widget


def number(name: str, value: float, limits: tuple[float, float], suffix: str, tip: str = "") -> Any:
    widget = named(qt.QDoubleSpinBox(), name, tip)
    widget.setRange(*limits)
    widget.decimals, widget.value, widget.suffix = int(limits[1] < 1500), value, suffix
    return widget


def openFile(path: object) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


def label(name: str, style: str = "") -> Any:
    widget = named(qt.QLabel(), name)
    widget.setTextFormat(qt.Qt.PlainText)  # file and device names must never be read as markup
    widget.wordWrap = True
    widget.styleSheet = style
    return widget


def row(*widgets: Any) -> Any:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def addRowsByChoice(form: Any, chooser: Any, rows: list[tuple[str, Any, tuple[str, ...]]]) -> None:
    """Each row is a title, a widget, and the values of `chooser` under which it shows."""

    def show() -> None:
        for _title, widget, values in rows:
            for each in (widget, form.labelForField(widget)):
                each.visible = chooser.currentData in values

    for title, widget, _values in rows:
        form.addRow(title, widget)
    chooser.connect("currentIndexChanged(int)", show)
    show()


def nodeSelector(name: str, nodeType: str, canAdd: bool = False, tip: str = "") -> Any:
    widget = named(slicer.qMRMLNodeComboBox(), name, tip)
    widget.nodeTypes = [nodeType]
    widget.noneEnabled = True
    widget.addEnabled = canAdd
    widget.removeEnabled = False
    widget.setMRMLScene(slicer.mrmlScene)
    return widget


def askForFile(title: str, patterns: str, start: str = "") -> str:
    return str(
        qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, start, f"{title} ({patterns})")
    )


class PathField:
    def __init__(self, name: str, title: str, patterns: str | None, placeholder: str = "") -> None:
        """With no `patterns`, it takes a folder."""
        self._title, self._patterns = title, patterns
        self.edit = named(qt.QLineEdit(), name)
        self.edit.placeholderText = placeholder
        browse = button(f"{name}Browse", "…", self._browse)
        browse.setMaximumWidth(32)
        self.widget = row(self.edit, browse)

    @property
    def path(self) -> str | None:
        return self.edit.text.strip().strip('"') or None  # Windows copies paths with quotes

    def _browse(self) -> None:
        if self._patterns is None:
            chosen = qt.QFileDialog.getExistingDirectory(
                slicer.util.mainWindow(), self._title, self.edit.text
            )
        else:
            chosen = askForFile(self._title, self._patterns, self.edit.text)
        self.edit.text = chosen or self.edit.text
