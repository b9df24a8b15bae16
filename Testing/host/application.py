"""Boots the host and loads the module as Slicer does. Uses real PythonQt if `qt` is already there."""

import importlib
import importlib.util
import os
import sys
import time
import traceback
import types
from pathlib import Path

import numpy as np
import slicer
import vtk
from PIL import Image

from Testing.support import ROOT

NAME = "UltrasoundCartilageSeg"
_LOGICS = {
    "Colors": "ColorLogic",
    "SubjectHierarchy": "SubjectHierarchyModuleLogic",
    "Cameras": "CamerasModuleLogic",
    "Volumes": "VolumesLogic",
    "Models": "ModelsLogic",
    "Transforms": "TransformLogic",
    "Markups": "MarkupsLogic",
    "Segmentations": "SegmentationsModuleLogic",
    "Sequences": "SequencesLogic",
    "Tables": "TablesLogic",
}


def _module(name, **members):
    module = sys.modules[name] = types.ModuleType(name)
    module.__dict__.update(members)
    return module


class Host:
    """`faults` collects what slots and observers raise, and what VTK reports: Slicer hides both."""

    def __init__(self, folder, moduleFolder=ROOT / NAME):
        self.folder, self.faults = Path(folder), []
        sys.excepthook = lambda *error: self.faults.append("".join(traceback.format_exception(*error)))
        os.environ["XDG_CONFIG_HOME"] = str(self.folder)  # keeps QSettings out of the user's own
        if "qt" not in sys.modules:
            os.environ["QT_QPA_PLATFORM"] = "offscreen"
            self._application = importlib.import_module("Testing.host.qt_facade").install()
        self.qt = sys.modules["qt"]
        self._bootScene()
        self._bootApplication()
        self._load(Path(moduleFolder))

    def _bootScene(self):
        from Testing.host.views import SliceView, ThreeDView

        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        cache, manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(str(self.folder / "cache"))
        manager.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(manager)
        scene.AddNode(slicer.vtkMRMLCrosshairNode())
        logic = self.applicationLogic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(scene)
        logic.SetHomeDirectory(str(self.folder))
        logic.SetShareDirectory("share")
        (self.folder / "share/ColorFiles").mkdir(parents=True)
        logic.SetTemporaryPath(str(self.folder))
        logic.SetSliceLogics(vtk.vtkCollection())
        logic.SetViewLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        slicer.modules = types.SimpleNamespace()
        for name, className in _LOGICS.items():
            each = getattr(slicer, f"vtkSlicer{className}")()
            each.SetMRMLApplicationLogic(logic)
            logic.SetModuleLogic(name, each)
            each.SetMRMLScene(scene)
            setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda each=each: each))
        logic.SetColorLogic(slicer.modules.colors.logic())
        slicer.modules.colors.logic().AddDefaultColorNodes()
        self.views = [SliceView(scene, logic), ThreeDView(scene, logic)]

        @vtk.calldata_type(vtk.VTK_STRING)
        def onError(caller, event, text):
            # Slicer logs this on loading any scene that has an oblique slice, with or without the module.
            if "invalid orientation preset name: Reformat" not in text:
                self.faults.append(text)

        vtk.vtkOutputWindow.GetInstance().AddObserver("ErrorEvent", onError)

    def _bootApplication(self):
        from Testing.host import scripted_module, widgets

        qt = self.qt
        self.window = qt.QWidget()
        self.window.objectName = "qSlicerMainWindow"
        self.window.setLayout(qt.QVBoxLayout())
        slicer.app = types.SimpleNamespace(
            processEvents=qt.QApplication.processEvents,
            topLevelWidgets=lambda: [self.window],
            temporaryPath=str(self.folder),
            defaultScenePath=str(self.folder / "Documents"),
        )
        slicer.util.selectModule = self._selectModule
        slicer.qMRMLNodeComboBox = widgets.qMRMLNodeComboBox
        _module("ctk", ctkCollapsibleButton=widgets.ctkCollapsibleButton)
        _module("slicer.i18n", tr=lambda text: text)
        sys.modules["slicer.ScriptedLoadableModule"] = scripted_module

    def _selectModule(self, name):
        """Of Segment Editor there is only its node, which it makes when it is first opened."""
        assert name == "SegmentEditor"
        node = slicer.vtkMRMLSegmentEditorNode()
        node.SetSingletonTag(name)
        slicer.mrmlScene.AddNode(node)

    def _load(self, folder):
        sys.path.insert(0, str(folder))
        spec = importlib.util.spec_from_file_location(NAME, folder / f"{NAME}.py")
        self.module = sys.modules[NAME] = importlib.util.module_from_spec(spec)
        before = set(sys.modules)
        spec.loader.exec_module(self.module)
        self.description = types.SimpleNamespace(path=spec.origin)
        getattr(self.module, NAME)(self.description)
        self.importedAtStartUp = set(sys.modules) - before
        self.widget = getattr(self.module, f"{NAME}Widget")(self.window)
        self.widget.setup()
        self.window.resize(470, 940)
        self.window.show()
        self.window.activateWindow()
        self.widget.enter()
        self.logic = self.widget.logic

    def find(self, name):
        return self.window.findChild(self.qt.QWidget, name)

    def click(self, name):
        widget = self.find(name)
        assert widget.isEnabled() and widget.isVisible(), f"{name} cannot be clicked"
        widget.click()

    def press(self, key):
        """Through the platform's own key handling, where the binding can; a pedal is a keyboard."""
        if "PySide6" in sys.modules:
            from PySide6 import QtCore, QtTest

            self.window.activateWindow()
            self.waitFor(lambda: self.window.isActiveWindow)
            QtTest.QTest.keyClick(self.window._object(), getattr(QtCore.Qt, f"Key_{key}"))
        else:
            shortcuts = self.window.findChildren(self.qt.QShortcut)
            next(each for each in shortcuts if each.key.toString() == key).activated()

    def choose(self, name, value):
        self.find(name).setCurrentIndex(self.find(name).findData(value))

    def waitFor(self, condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not condition():
            assert not self.faults, self.faults
            assert time.monotonic() < deadline, (
                f"Stuck at: {self.find('status').text} {self.find('detail').text}"
            )
            slicer.app.processEvents()
            time.sleep(0.002)

    def finish(self):
        self.waitFor(lambda: not self.logic.isBusy)

    def screenshot(self, path):
        for _ in range(5):  # each nested layout settles in a round of its own
            slicer.app.processEvents()
        self.window.grab().save(str(path))
        panel = Image.open(path).convert("RGB")
        views = Image.fromarray(np.vstack([view.picture() for view in self.views]))
        whole = Image.new("RGB", (panel.width + views.width, max(panel.height, views.height)), "white")
        whole.paste(panel)
        whole.paste(views, (panel.width, 0))
        whole.save(path, optimize=True)
