"""A result's files and its report."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.surface import Surface
from ..core.tissues import TISSUES
from ..findings.verdict import Continuity
from ..io.meshes import write_stl, write_vtp
from ..io.output import reserved, staged, write_json
from ..io.results import RESULT_FILES
from ..io.volumes import write_segmentation
from ..report.page import write_report

if TYPE_CHECKING:
    from .result import Reconstruction


def export(result: "Reconstruction", out: Path, overwrite: bool = False) -> Path:
    """Write a result, unless that would cost an input, an earlier result or another job's.

    Args:
        result: What to write.
        out: The folder.
        overwrite: Whether an earlier result there may be replaced.

    Returns:
        The report's path.
    """
    with reserved(out, RESULT_FILES, result.input_paths, overwrite):
        write_result(result, out)
    return out / "report.html"


def write_result(result: "Reconstruction", out: Path) -> None:
    """Write a result over any earlier one.

    Args:
        result: What to write.
        out: A folder that the caller has claimed and checked.
    """
    settings, comparison = result.settings, result.comparison
    outer, compared_bone_side = result.surface, None
    if comparison and result.is_bone_side_compared:
        compared_bone_side = comparison.surface
    elif comparison:
        outer = comparison.surface
    outer = outer.with_maps(part=outer.parts)
    interfaces = TISSUES[settings.tissue].interfaces
    frames = [(f"Frame {each.number}", each.jpeg(interfaces, settings.keep_names)) for each in result.samples]
    meshes = {
        "surface.stl": result.surface,
        "bone-side.stl": result.bone_side,
        "other-bones.stl": result.other_bones,
        "kept-apart.stl": result.kept_apart,
        "registered.stl": comparison.registered if comparison else None,
    }
    results = result.to_dict()
    with staged(out, RESULT_FILES) as folder:
        for name, mesh in meshes.items():
            if mesh is not None:
                write_stl(folder / name, mesh)
        if compared_bone_side is None:
            write_vtp(folder / "surface.vtp", outer)
        else:
            write_vtp(folder / "surface.vtp", _with_maps_from(outer, compared_bone_side))
            write_vtp(folder / "articular.vtp", outer)
        write_segmentation(folder / "segmentation.seg.nrrd", result.solid, settings.tissue)
        write_report(folder / "report.html", results, outer, frames, compared_bone_side)
        write_json(folder / "results.json", results)


def _with_maps_from(articular: Surface, bone_side: Surface) -> Surface:
    """The bone side with the continuity and thickness of the cartilage over it, NaN where that is unknown."""
    _, triangle, place = articular.closest(bone_side.vertices)
    thickness_mm = articular.interpolate(articular.maps["thickness_mm"], triangle, place)
    is_beyond = articular.is_border(triangle, place)
    # Bone beyond the cartilage's rim was not assessed, unless that rim is a break's or a suspect place's.
    continuity = articular.maps["continuity"][articular.triangles[triangle]].max(1)
    return bone_side.with_maps(
        thickness_mm=np.where(is_beyond, np.nan, thickness_mm),
        continuity=np.where(is_beyond, np.maximum(continuity, Continuity.NOT_ASSESSED), continuity),
    )
