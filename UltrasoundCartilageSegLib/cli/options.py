"""Options and terminal behaviour that commands share."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from ..core.errors import InputError
from ..core.progress import Progress, silent

Out = Annotated[Path, Option(metavar="DIR", help="Folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result.")]
Config = Annotated[
    Path | None,
    Option(metavar="FILE", help="Calibration: a device-set XML, or ImageToProbe as .tfm, .h5 or text."),
]
ReferenceFrame = Annotated[
    str | None, Option(metavar="NAME", help="The frame fixed to the patient, if not 'Reference'.")
]
Model = Annotated[Path | None, Option(metavar="FILE", help="A model instead of the bundled one.")]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where the network runs.")]
Tissue = Annotated[Literal["cartilage", "bone"], Option(help="What to reconstruct.")]
Port = Annotated[int, Option(min=0, max=65535, help="The OpenIGTLink port.")]
TrustPoses = Annotated[
    bool, Option("--trust-poses", help="Use poses from a source that cannot say when a marker is hidden.")
]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same files.")]
ReferenceModel = Annotated[Path | None, Option(metavar="MESH", help="An MRI or CT model to compare with.")]
NoRegister = Annotated[bool, Option("--no-register", help="Compare the models where they lie.")]
ReferenceSpace = Annotated[
    Literal["ras", "lps"] | None,
    Option(case_sensitive=False, help="The space of a mesh with no SPACE= mark."),
]
ReferenceSurface = Annotated[
    Literal["articular", "bone"] | None, Option(help="Which surface of the reference to match.")
]
ReferenceSegment = Annotated[
    str | None, Option(metavar="NAME", help="The segment to use from a .seg.nrrd reference.")
]
MirrorReference = Annotated[bool, Option("--mirror-reference", help="The reference is of the other limb.")]
NoRefine = Annotated[bool, Option("--no-refine", help="Keep the calibration and the timing as they are.")]
TissueSpeed = Annotated[float, Option(metavar="M/S", help="Sound's speed in the overlying tissue.")]
CartilageSpeed = Annotated[float, Option(metavar="M/S", help="Sound's speed in cartilage.")]
VesselDiameter = Annotated[
    float, Option(metavar="MM", min=0.1, help="Wider vessels get a Dice of their own.")
]
Host = Annotated[str, Option(help="Where PlusServer runs.")]
Dataset = Annotated[Path, Argument(help="A folder of images/ and masks/, or of one such folder a subject.")]
PixelSize = Annotated[float | None, Option(metavar="MM", min=0.001, help="The side of a pixel.")]
Classes = Annotated[str, Option(metavar="A,B", help="Names for the masks' values, in rising order.")]
Preset = Annotated[
    str,
    Option(
        metavar="NAME",
        help="default, or the protocol of elbow-, femur-, thyroid-, quadriceps- or liver-needle-study.",
    ),
]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="Published weights for Swin UNETR to start from.")
]
VoxelSize = Annotated[float | None, Option(metavar="MM", help="That volumes are resampled to.")]
Loss = Annotated[
    Literal["bce+dice", "bce", "weighted-bce", "distance"] | None, Option(help="Instead of the preset's.")
]
Minutes = Annotated[float | None, Option(help="The time to train for; 10 if --epochs is not given either.")]
Epochs = Annotated[float | None, Option(help="Passes over the data. Unlike minutes, they repeat exactly.")]
Size = Annotated[
    str | None, Option(metavar="N|ROWSxCOLUMNS", help="That frames are resized to, or a volume's window.")
]
Batch = Annotated[int | None, Option(help="Frames a step, over all processes.")]
Encoder = Annotated[str | None, Option(metavar="NAME", help="Any of segmentation-models-pytorch's.")]
Pretrained = Annotated[bool, Option("--pretrained", help="Download the encoder's ImageNet weights.")]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def size(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[0-9]{1,5}(x[0-9]{1,5}){0,2}", text.lower()):
        raise InputError(f"'{text}' is not a size. Write it as 256, 256x128 or 32x64x64.")
    return tuple(map(int, text.lower().split("x"))) if text else None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total or None
        )
