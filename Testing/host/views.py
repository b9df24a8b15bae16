"""The red slice view and a 3D view, drawn by Slicer's own displayable managers."""

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import vtk_to_numpy

SIZE = (560, 470)


class View:
    def __init__(self, factory, managers, node, logic):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetSize(SIZE)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.window)
        factory.SetMRMLApplicationLogic(logic)
        for name in managers:
            factory.RegisterDisplayableManager(f"vtkMRML{name}DisplayableManager")
        self._group = slicer.vtkMRMLDisplayableManagerGroup()
        self._group.Initialize(factory, self.renderer)
        self._group.SetMRMLDisplayableNode(node)

    def picture(self):
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return np.array(
            vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*SIZE[::-1], 3)[::-1]
        )


class SliceView(View):
    def __init__(self, scene, logic):
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(logic)
        self.logic.SetMRMLScene(scene)
        logic.GetSliceLogics().AddItem(self.logic)
        node = self.logic.AddSliceNode("Red")
        self.logic.ResizeSliceNode(*SIZE)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(factory, ["ModelSlice", "VolumeGlyphSlice"], node, logic)
        self._mapper, self._actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self._mapper.SetColorWindow(255)
        self._mapper.SetColorLevel(127.5)
        self._actor.SetMapper(self._mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._actor)

    def picture(self):
        self.logic.ResizeSliceNode(*SIZE)
        connection = self.logic.GetImageDataConnection()
        self._mapper.SetInputConnection(connection)
        self._actor.SetVisibility(connection is not None)
        return super().picture()


class ThreeDView(View):
    def __init__(self, scene, logic):
        self.logic = slicer.vtkMRMLViewLogic()
        self.logic.SetMRMLApplicationLogic(logic)
        self.logic.SetMRMLScene(scene)
        logic.GetViewLogics().AddItem(self.logic)
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        managers = ["Camera", "View", "Model", "ColorLegend", "Markups"]
        super().__init__(factory, managers, self.logic.AddViewNode("1"), logic)
