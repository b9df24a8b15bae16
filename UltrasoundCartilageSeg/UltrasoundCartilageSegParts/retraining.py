"""Correcting frames and training on them, without the panel."""

import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from UltrasoundCartilageSegLib.core.errors import InputError
from UltrasoundCartilageSegLib.core.volume import Volume

from .jobs import Jobs, Reply
from .live_view import showFlat
from .result_nodes import ResultNodes, fillSegmentation


class Retraining:
    """Training has a worker of its own, so scanning goes on meanwhile."""

    def __init__(self, nodes: ResultNodes, onChange: Callable[[], None]) -> None:
        self.proposals: list[dict[str, Any]] = []  # the first is on display
        self.tissue = "cartilage"
        self.outcome = self.error = ""
        self.model: Path | None = None  # the last one trained
        self.progress = ("", 0, 0)
        self.jobs = Jobs(self._onState, onChange, self._onWorkerDied)
        self._nodes = nodes

    @property
    def isTraining(self) -> bool:
        return self.jobs.name is not None

    def offer(self, proposals: list[dict[str, Any]], tissue: str) -> None:
        self.proposals, self.tissue = proposals, tissue
        self._show()

    def skip(self) -> None:
        del self.proposals[:1]
        self._show()

    def edit(self) -> None:
        """Open the frame on display in Segment Editor."""
        picture, mask = self._displayed()
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        editor.SetAndObserveSegmentationNode(mask)
        editor.SetAndObserveSourceVolumeNode(picture)
        editor.SetSelectedSegmentID(self.tissue)

    def accept(self, dataset: Path | str, subject: str = "") -> None:
        """Add the frame on display to a dataset, as it is now drawn, and show the next."""
        from UltrasoundCartilageSegLib.datasets.description import add_frame

        picture, segmentation = self._displayed()
        if not str(dataset).strip() or subject.startswith(".") or set(subject) & set('/\\:*?"<>|'):
            raise InputError(_("Choose a dataset folder, and a subject code that can name a folder."))
        if list(segmentation.GetSegmentation().GetSegmentIDs()) != [self.tissue]:
            raise InputError(
                _("Draw in the segment '{name}' alone, and remove any other.").format(name=self.tissue)
            )
        pixels = slicer.util.arrayFromVolume(picture)[0]
        mask = slicer.util.arrayFromSegmentBinaryLabelmap(segmentation, self.tissue, picture)[0] > 0
        folder = Path(dataset, subject)
        # Named by content, so that correcting a frame again replaces its label.
        add_frame(
            folder,
            f"{zlib.crc32(pixels.tobytes()):08x}",
            pixels,
            {self.tissue: mask},
            self.proposals[0]["pixel_mm"],
        )
        self.skip()

    def train(
        self, dataset: Path | str, minutes: float = 2, model: Path | str | None = "bundled", **options: Any
    ) -> None:
        """Fine-tune `model`; or, with `model=None`, train the `network` that `options` names."""
        self.jobs.requireIdle()
        if not str(dataset).strip():
            raise InputError(_("Choose a dataset folder."))
        out = Path(dataset).absolute() / "models" / time.strftime("model_%Y-%m-%d_%H-%M-%S.safetensors")
        self.outcome, self.error, self.progress = "", "", (_("Starting"), 0, 0)
        options |= {
            "dataset": str(Path(dataset).absolute()),
            "out": str(out),
            "minutes": minutes,
            "model": model and str(model),
        }
        self.jobs.start("train", "", self._onDone, **options)

    def cancel(self) -> None:
        self.jobs.send("control", cancel=True)

    def wait(self, timeoutSeconds: float = 86_400) -> Path | None:
        self.jobs.wait(timeoutSeconds)
        if self.error:
            raise InputError(self.error)
        return self.model

    def _displayed(self) -> tuple[Any, Any]:
        picture, mask = self._nodes.get("LabelFrame"), self._nodes.get("LabelMask")
        if not (self.proposals and picture and mask):
            raise InputError(_("No frame is on display. Propose frames first."))
        return picture, mask

    def _show(self) -> None:
        self._nodes.remove("LabelMask", "LabelFrame")
        if not self.proposals:
            return
        proposal = self.proposals[0]
        # Seen in an axial view, the beam then points down and the picture is not mirrored.
        ijkToRas = np.diag([-proposal["pixel_mm"][1], -proposal["pixel_mm"][0], 1, 1])
        picture = self._nodes.node("LabelFrame", "vtkMRMLScalarVolumeNode", _("Frame to correct"))
        picture.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(ijkToRas))
        slicer.util.updateVolumeFromArray(picture, proposal["pixels"][None])
        picture.CreateDefaultDisplayNodes()
        mask = self._nodes.node("LabelMask", "vtkMRMLSegmentationNode", _("Contour to correct"))
        fillSegmentation(mask, Volume(proposal["mask"][None].astype(np.uint8), ijkToRas), self.tissue)
        showFlat(picture, proposal["pixels"].shape, ijkToRas)

    def _onState(self, state: Reply) -> None:
        self.progress = state["progress"]

    def _onDone(self, reply: Reply) -> Iterator[None]:
        self.error, self.outcome = reply.get("error", ""), reply.get("summary", "")
        self.model = Path(reply["model"]) if "model" in reply else self.model
        yield
        self.jobs.close()  # gives the memory back

    def _onWorkerDied(self) -> None:
        self.error = _("The training process stopped. Slicer's error log may say why.")
