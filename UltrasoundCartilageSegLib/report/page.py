"""One HTML file that needs no network and no display to write."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ..core.surface import Surface
from ..core.tissues import TISSUES
from ..core.transforms import longest_axis
from . import appearance
from .pictures import continuity_picture, misfit_picture

_TEMPLATES = Path(__file__).parents[1] / "resources"  # shipped with the package
_LARGEST_STEP_MM = 4.0  # a colour scale reaches this far to show a small displaced fragment
_LEAST_SCALE = 0.5  # a shorter scale would paint noise as if it mattered
_DISTANCE_MAPS = ("distance_mm", "signed_distance_mm", "misfit_mm", "whole_distance_mm")
_SIGNED_MAPS = ("signed_distance_mm", "misfit_mm")
_UNCLIPPED_MAPS = ("whole_distance_mm", "part")  # their scales reach their largest values
_MAP_TITLES = {  # the first that a surface has is the one that its 3D view opens with
    "distance_mm": "Distance (mm)",
    "signed_distance_mm": "Signed distance (mm)",
    "misfit_mm": "Misfit without speckle (mm)",
    "whole_distance_mm": "Distance of every part (mm)",
    "continuity": "Continuity",
    "thickness_mm": "Thickness (mm)",
    "views": "Agreeing views",
    "confidence": "Confidence",
    "incidence_deg": "Beam angle (°)",
    "part": "Part number",
}


def write_report(
    path: Path,
    results: dict[str, Any],
    surface: Surface,
    frames: Sequence[tuple[str, bytes]] = (),
    compared_bone_side: Surface | None = None,
) -> None:
    """Write the report of a scan or a comparison.

    Args:
        path: The HTML file.
        results: What results.json holds.
        surface: The one that the probe saw, with its maps.
        frames: Captions with JPEG images.
        compared_bone_side: The cartilage's underside, if the distance maps lie on that.
    """
    details = {key: results[key] for key in ("inputs", "settings", "software")}
    tissue = TISSUES.get(results["settings"].get("tissue"))
    comparison = results.get("comparison")
    content = {
        "appearance": appearance,
        "results": results,
        "comparison": comparison,
        "mesh": _mesh(surface, compared_bone_side),
        "is_layer": bool(tissue and tissue.inner is not None),
        "is_bone_side_compared": compared_bone_side is not None,
    }
    fracture = results.get("fracture") or {}
    if field_mm2 := fracture.get("field_area_mm2", fracture.get("assessed_area_mm2")):
        content["field_mm2"] = field_mm2
        content["overview"] = continuity_picture(surface, fracture)
    if comparison and appearance.misfit_warning(results):
        content["misfit"] = misfit_picture(compared_bone_side or surface, comparison["misfit"]["limit_mm"])
    write_page(path, "report.html", details, notes=results["notes"], frames=frames, **content)


def write_page(path: Path, template: str, details: dict[str, Any], **content: Any) -> None:
    """Write any of the reports.

    Args:
        path: The HTML file.
        template: Its name under resources/.
        details: Nested inputs and settings, which are listed at the foot of the page.
        **content: The template's variables. Text in them is escaped.
    """
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True)
    environment.filters["jpeg_url"] = lambda data: "data:image/jpeg;base64," + base64.b64encode(data).decode()
    environment.filters["number"] = lambda value, digits=2: "–" if value is None else f"{value:.{digits}f}"
    page = environment.get_template(template).render(
        details=_flatten(details), plotly=_plotly_script, **content
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _plotly_script() -> str:
    # Importing plotly would cost more than writing the whole report.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("plotly")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _typed(values: np.ndarray, dtype: str) -> dict[str, str]:
    return {
        "dtype": dtype,
        "bdata": base64.b64encode(values.astype("<" + dtype).tobytes()).decode(),
    }


def _faces(triangles: np.ndarray) -> dict[str, Any]:
    return {axis: _typed(values, "u4") for axis, values in zip("ijk", triangles.T, strict=True)}


def _geometry(surface: Surface) -> dict[str, Any]:
    places = {axis: _typed(values, "f4") for axis, values in zip("xyz", surface.vertices.T, strict=True)}
    return places | _faces(surface.triangles)


def _colour_maps(
    surface: Surface, names: Iterable[str], is_bone_side: bool = False
) -> Iterator[dict[str, Any]]:
    """Each map's `geometry` is what it needs in place of the main surface's; `left_out` is drawn in grey."""
    maps, left_out = dict(surface.maps), None
    if not (is_compared := maps.get("compared", np.ones(1, bool))).all():
        left_out = _geometry(surface.with_vertices(~is_compared))
        maps = {
            name: np.where(is_compared, maps[name], np.nan) if name in _DISTANCE_MAPS else maps[name]
            for name in maps
        }
        maps["whole_distance_mm"] = surface.maps["distance_mm"]
    for name in names:
        values = maps.get(name)
        if values is None or not np.isfinite(values).any():
            continue
        most, nearly_all, largest = np.nanpercentile(np.abs(values), (85, 99, 100)).tolist()
        # A small displaced fragment stays on the scale, but a far stray piece does not flatten it.
        top = max(min(largest, 2 * most), min(nearly_all, _LARGEST_STEP_MM), _LEAST_SCALE)
        top = largest if name in _UNCLIPPED_MAPS else top
        geometry = _geometry(surface) if is_bone_side else {}
        known = surface.triangles[np.isfinite(values)[surface.triangles].all(1)]
        if len(known) < len(surface.triangles):
            geometry |= _faces(known)
        if name == "continuity":  # blending a triangle's corners would paint states that it does not have
            values = values[known].max(1)
        yield {
            "title": f"{_MAP_TITLES[name]}, on the bone side" if is_bone_side else _MAP_TITLES[name],
            "values": _typed(np.nan_to_num(values), "f4"),
            "range": [-top if name in _SIGNED_MAPS else 0, top],
            "legend": appearance.CONTINUITY if name == "continuity" else None,
            "geometry": geometry,
            "left_out": left_out if name in _DISTANCE_MAPS and name not in _UNCLIPPED_MAPS else None,
        }


def _mesh(surface: Surface, compared_bone_side: Surface | None) -> dict[str, Any]:
    facing = surface.area_vectors.sum(0)
    facing = facing / np.linalg.norm(facing) if np.linalg.norm(facing) > 1e-6 else np.array([0, 0, 1.0])
    longest = longest_axis(surface.vertices)
    maps = list(_colour_maps(surface, _MAP_TITLES))
    if compared_bone_side is not None:
        maps = [*_colour_maps(compared_bone_side, _DISTANCE_MAPS, is_bone_side=True), *maps]
    size = np.maximum(np.ptp(surface.vertices, axis=0), 1)
    return {
        "geometry": _geometry(surface),
        "maps": maps,
        "aspect": (size / np.linalg.norm(size)).tolist(),
        "eye": facing.tolist(),
        "up": np.cross(facing, longest).tolist(),
    }


def _flatten(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if not key.endswith("sha256"):  # the file's label has as much of it as a reader needs
                yield from _flatten(inner, f"{name} › {key}" if name else key)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for number, inner in enumerate(value, 1):
            yield from _flatten(inner, f"{name} {number}")
    elif value not in (None, [], ()):
        parts = value if isinstance(value, list | tuple) else [value]
        yield (
            name.replace("_", " "),
            ", ".join(f"{p:.4g}" if isinstance(p, float) else str(p) for p in parts),
        )
