"""The current frame in the red slice view, and its plane in 3D."""

from typing import Any

import numpy as np
import slicer

from UltrasoundCartilageSegLib.core.transforms import with_unit_axes

_UNPLACED = np.diag([0.1, 0.1, 0.1, 1.0])


class LiveView:
    def __init__(self) -> None:
        self._node: Any = None
        self._pose = _UNPLACED
        self._fitted: tuple[Any, ...] = ()

    def show(self, pixels: np.ndarray, pose: np.ndarray | None) -> None:
        """A frame with no pose appears in 2D only, so that the plane never stands where it is not."""
        if self._node is None or self._node.GetScene() is None:
            self._createNode()
        if pose is not None:
            self._pose = pose.copy()
            self._pose[:3, 2] = with_unit_axes(pose)[:3, 2]  # thick enough for the slice to hit
        with slicer.util.NodeModify(self._node):
            self._node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(self._pose))
            slicer.util.updateVolumeFromArray(self._node, pixels[None])
        if (sliceNode := _red("vtkMRMLSliceNode")) is not None:
            self._aim(sliceNode, pixels.shape[:2], pose is not None)

    def hidePlane(self) -> None:
        if self._node is not None and (sliceNode := _red("vtkMRMLSliceNode")) is not None:
            sliceNode.SetSliceVisible(False)

    def _createNode(self) -> None:
        node = self._node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLVectorVolumeNode", "Ultrasound frame")
        node.SetVoxelVectorType(slicer.vtkMRMLVolumeNode.VoxelVectorTypeColorRGB)
        node.CreateDefaultDisplayNodes()
        display = node.GetDisplayNode()
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(0, 255)
        for each in (node, display):
            each.SetSaveWithScene(False)  # a whole screen can show the patient's name
        self._fitted = ()
        if (composite := _red("vtkMRMLSliceCompositeNode")) is not None:
            composite.SetBackgroundVolumeID(node.GetID())

    def _aim(self, sliceNode: Any, shape: tuple[int, ...], isPlaced: bool) -> None:
        across, _, normal = with_unit_axes(self._pose)[:3, :3].T
        sliceToRas = np.eye(4)
        sliceToRas[:3, :3] = np.column_stack([across, np.cross(across, normal), -normal])
        sliceToRas[:, 3] = self._pose @ ((shape[1] - 1) / 2, (shape[0] - 1) / 2, 0, 1)
        sizeMm = np.linalg.norm(self._pose[:3, :2], axis=0) * shape[::-1]
        window = np.maximum(sliceNode.GetDimensions()[:2], 1)
        with slicer.util.NodeModify(sliceNode):
            sliceNode.GetSliceToRAS().DeepCopy(slicer.util.vtkMatrixFromArray(sliceToRas))
            if (wanted := (*sizeMm.round(), *window)) != self._fitted:  # otherwise the user's zoom stands
                self._fitted = wanted
                sliceNode.SetFieldOfView(*(window * (sizeMm / window).max()), 1)
            sliceNode.SetSliceVisible(isPlaced)
            sliceNode.UpdateMatrices()


def _red(className: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode("Red", className)
