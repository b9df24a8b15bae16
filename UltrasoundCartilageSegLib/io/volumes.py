"""Grey volumes and Slicer's .seg.nrrd label maps."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError
from ..core.transforms import RAS_TO_LPS
from ..core.volume import TISSUE_COLOURS, Volume

if TYPE_CHECKING:
    import SimpleITK

VOLUME_SUFFIXES = (".mha", ".nrrd", ".nii", ".nii.gz")


def write_grey_volume(path: Path, volume: Volume) -> None:
    """A .mha keeps the reference frame's numbers, as PLUS writes it. Other formats declare LPS."""
    to_file = np.eye(4) if path.suffix.lower() == ".mha" else RAS_TO_LPS
    _write(path, volume.voxels, to_file @ volume.ijk_to_ras, {}, compress=False)


def write_segmentation(path: Path, volume: Volume, name: str) -> None:
    fields = {
        "Segment0_ID": name,
        "Segment0_Name": name,
        "Segment0_Color": " ".join(map(str, TISSUE_COLOURS[name])),
        "Segment0_LabelValue": "1",
        "Segment0_Layer": "0",
        "Segment0_Extent": " ".join(f"0 {size - 1}" for size in volume.voxels.shape[::-1]),
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
    }
    _write(path, volume.voxels, RAS_TO_LPS @ volume.ijk_to_ras, fields, compress=True)


def _write(
    path: Path, voxels: np.ndarray, ijk_to_file: np.ndarray, fields: dict[str, str], compress: bool
) -> None:
    import SimpleITK

    image = SimpleITK.GetImageFromArray(voxels)
    spacing = np.linalg.norm(ijk_to_file[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((ijk_to_file[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(ijk_to_file[:3, 3].tolist())
    for key, value in fields.items():
        image.SetMetaData(key, value)
    try:
        SimpleITK.WriteImage(image, str(path), compress, 1)
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be written. Check that the disk has room.") from error


def read_segments(path: Path) -> dict[str, Volume]:
    """Each segment of a .seg.nrrd, or each label of a plain label map, as a mask."""
    import SimpleITK

    try:
        image = SimpleITK.ReadImage(str(path))
    except RuntimeError as error:
        raise InputError(f"{path.name} cannot be read. Save it again as a .seg.nrrd.") from error
    if image.GetDimension() != 3:
        raise InputError(f"{path.name} is not a 3D label map. Save it from Slicer as a .seg.nrrd.")
    labels = SimpleITK.GetArrayFromImage(image)
    layers = labels.reshape(*labels.shape[:3], -1)
    ijk_to_ras = RAS_TO_LPS @ ijk_to_lps(image)
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    segments: dict[str, tuple[int, int]] = {}
    while (prefix := f"Segment{len(segments)}_") + "ID" in fields:
        name = fields.get(prefix + "Name", "")
        # Before Slicer 4.11 each segment had a layer of its own, and neither field.
        segments[name if name not in segments else f"{name} ({len(segments) + 1})"] = (
            int(fields.get(prefix + "Layer", len(segments))),
            int(fields.get(prefix + "LabelValue", 1)),
        )
    if not segments:
        values = np.unique(layers[..., 0])
        if len(values) > 200:
            raise InputError(f"{path.name} is a grey volume. Segment it, and give the segmentation.")
        segments = {str(int(value)): (0, value) for value in values if value}
    masks = {name: layers[..., layer] == value for name, (layer, value) in segments.items()}
    return {name: Volume(mask, ijk_to_ras) for name, mask in masks.items() if mask.any()}


def ijk_to_lps(image: "SimpleITK.Image | SimpleITK.ImageFileReader") -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return matrix
