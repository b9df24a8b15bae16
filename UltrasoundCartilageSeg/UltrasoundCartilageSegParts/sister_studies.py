"""The sister studies on nodes and files, without the panel. `wait()` gives each one's results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError
from UltrasoundCartilageSegLib.core.volume import Volume

from .geometry import ijkToRas, toWorld
from .jobs import Reply
from .result_nodes import ResultNodes, fillSegmentation
from .tools import Tool


class SisterStudies(Tool):
    def __init__(self, nodes: ResultNodes, onChange: Callable[[], None]) -> None:
        super().__init__(onChange)
        self._nodes = nodes

    def measureVolume(
        self,
        volumeNode: Any,
        outlines: Sequence[Any] = (),
        inside: Any = None,
        outside: Any = None,
        **options: Any,
    ) -> None:
        """From markups with a `method`, or with a `model`. Run it again after adding a correcting point."""
        marks = {
            "outlines": [_points(each) for each in outlines],
            "inside": _points(inside),
            "outside": _points(outside),
        }
        self.run("volumetric", self._show, kind="volume", source=_volume(volumeNode), **marks, **options)

    def measureNeedle(self, volumeNode: Any, entry: Any = None, **options: Any) -> None:
        """In an MRI with a `model`, or in a label map of the needle."""
        self.run(
            "volumetric",
            self._show,
            kind="needle",
            source=_volume(volumeNode),
            entry=_points(entry),
            **options,
        )

    def compound(self, sweep: Path | str, config: Path | str | None = None) -> None:
        """Makes the node "StudyVolume" from a tracked sweep, to draw on."""

        def show(reply: Reply) -> None:
            node = self._nodes.node("StudyVolume", "vtkMRMLScalarVolumeNode", _("Compounded sweep"))
            node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(reply["volume"].ijk_to_ras))
            slicer.util.updateVolumeFromArray(node, reply["volume"].voxels)
            node.CreateDefaultDisplayNodes()
            slicer.util.setSliceViewerLayers(node)

        self.run("compound", show, path=Path(sweep), config=config and Path(config))

    def _show(self, reply: Reply) -> None:
        self._nodes.remove("StudySegmentation", "Needle")
        node = self._nodes.node("StudySegmentation", "vtkMRMLSegmentationNode", _("Measured"))
        for name, mask in reply["masks"].items():
            fillSegmentation(node, mask.unpacked(), name)
        if needle := reply["results"].get("needle"):
            line = self._nodes.node("Needle", "vtkMRMLMarkupsLineNode", _("Needle"))
            for name in ("entry", "tip"):
                line.SetNthControlPointLabel(line.AddControlPoint(needle[f"{name}_ras_mm"]), name)
            line.CreateDefaultDisplayNodes()


def _volume(node: Any) -> Volume:
    if node is None or node.GetImageData() is None:
        raise InputError(_("No volume is chosen. Pick one."))
    return Volume(slicer.util.arrayFromVolume(node).copy(), toWorld(node) @ ijkToRas(node))


def _points(node: Any) -> np.ndarray | None:
    if node is None or not node.GetNumberOfControlPoints():
        return None
    if node.IsA("vtkMRMLMarkupsCurveNode") and node.GetNumberOfControlPoints() > 1:
        return np.array(slicer.util.arrayFromMarkupsCurvePoints(node, world=True), float)
    return slicer.util.arrayFromMarkupsControlPoints(node, world=True)
