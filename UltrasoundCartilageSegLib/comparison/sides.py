"""Picks the side of a model that ultrasound can be compared with."""

from typing import Literal

import numpy as np

from ..core.errors import InputError
from ..core.surface import Surface
from ..core.tissues import Side
from ..core.transforms import unit

_THICKEST_WALL_MM = 8.0  # a child's cartilage is up to about 6 mm thick, and a ray may cross it aslant
_THIN_WALL_MM = 2.0  # an adult's cartilage, whose two faces curve almost alike
_OPPOSED_COSINE = -0.5  # a wall's two faces turn their backs on each other to within 60°
_LEAST_LINING_SHARE = 0.1  # of a shell's area lines its hollow: 0.14 to 0.5, against 0.01 of a real bone's
_LEAST_OPEN_SHARE = 0.2  # of that lining looks out of the hollow; less of a marrow cavity's does
_RAYS = 1000  # spread evenly over the model, which gives those shares to about 0.01
_RAY_START_MM = 1e-3  # off the surface, so that a ray does not meet its own triangle
_MOST_SHELL_OPENNESS = 0.05  # openness is 0 for a closed mesh, and 1 for a flat sheet
_MOST_SOLID_OPENNESS = 0.15  # more than a shell's, which allows a bone that is cut off and left open
_LONGEST_SOLID_RIM = 2.5  # over the root of the area, as a hemisphere's; a longer rim makes a sheet
_LEAST_PIECE_SHARE = 0.05  # of a side's largest piece; smaller ones are stray triangles of the other side
_ROUNDING_SHARE = 0.05  # of the total variance, added to each axis so that a flat model has an ellipsoid


def model_kind(model: Surface) -> Literal["sheet", "shell", "solid"]:
    """Tell an open sheet from a closed shell, such as cartilage, and from a solid, such as a bone.

    A shell, however thick, is a wall with two faces that is bent around an open hollow.

    Args:
        model: A mesh in mm, which may have a few holes or be inside out.
    """
    # A closed mesh's area vectors cancel, even if it has a few holes.
    openness = np.linalg.norm(model.area_vectors.sum(0)) / model.area_mm2
    if openness < _MOST_SHELL_OPENNESS and _wall_mm(_right_side_out(model)) is not None:
        return "shell"
    if openness < _MOST_SOLID_OPENNESS and _rim_mm(model) < _LONGEST_SOLID_RIM * np.sqrt(model.area_mm2):
        return "solid"
    return "sheet"


def matching_side(model: Surface, side: Side) -> Surface:
    """One side of a shell, or all of any other model, with its normals facing away from the bone.

    Args:
        model: A mesh in mm.
        side: Which side of a shell: "articular" is the outer, and "bone" the inner.
    """
    if side not in ("articular", "bone"):
        raise InputError(f"There is no side '{side}'. Choose articular or bone.")
    kind = model_kind(model)
    if kind == "sheet":
        return model if _outward_share(model) >= 0.5 else model.flipped()
    model = _right_side_out(model)
    if kind == "solid":
        return model
    # A thick wall is first thinned, or its lining could lie on the far side of the ellipsoid's centre.
    outwardness = _outwardness(model, depth_mm=max((_wall_mm(model) or 0.0) - _THIN_WALL_MM, 0) / 2)
    if side == "articular":
        return _without_strays(model.with_triangles(outwardness > 0))
    return _without_strays(model.with_triangles(outwardness < 0)).flipped()


def _wall_mm(model: Surface) -> float | None:
    """The median thickness of a closed model that is a wall around an open hollow, or else None."""
    points, normals = model.sample(_RAYS)
    backs, depths_mm = model.first_hits(points - _RAY_START_MM * normals, -normals)
    is_opposed = np.einsum("ni,ni->n", normals, unit(model.area_vectors[backs])) < _OPPOSED_COSINE
    is_wall = (backs >= 0) & (depths_mm < _THICKEST_WALL_MM) & is_opposed
    faces_out = _outwardness(model) > 0
    is_lining = is_wall & ~faces_out[model.closest(points)[1]] & faces_out[backs]
    if is_lining.mean() < _LEAST_LINING_SHARE:
        return None
    across, _ = model.first_hits((points + _RAY_START_MM * normals)[is_lining], normals[is_lining])
    return float(np.median(depths_mm[is_lining])) if np.mean(across < 0) > _LEAST_OPEN_SHARE else None


def _right_side_out(model: Surface) -> Surface:
    """A closed model in which every piece encloses a positive volume."""
    triangle_pieces = model.pieces[model.triangles[:, 0]]
    is_inside_out = (np.bincount(triangle_pieces, _signed_volumes(model)) < 0)[triangle_pieces, None]
    if not is_inside_out.any():
        return model
    return Surface(model.vertices, np.where(is_inside_out, model.triangles[:, ::-1], model.triangles))


def _without_strays(side: Surface) -> Surface:
    areas_mm2 = np.bincount(side.pieces, side.vertex_areas)
    return side.with_vertices(areas_mm2[side.pieces] > _LEAST_PIECE_SHARE * areas_mm2.max())


def _rim_mm(model: Surface) -> float:
    """The total length of the edges that belong to only one triangle."""
    starts, ends = model.vertices[model.edges[model.open_edges.ravel()].T]
    return np.linalg.norm(starts - ends, axis=1).sum()


def _signed_volumes(model: Surface) -> np.ndarray:
    """Of the tetrahedron between each triangle and the model's centre, in mm³."""
    corners = model.vertices[model.triangles[:, 0]] - model.vertices.mean(0)
    return np.einsum("ni,ni->n", corners, model.area_vectors) / 3


def _outwardness(model: Surface, depth_mm: float = 0.0) -> np.ndarray:
    """The cosine between each triangle's normal and that of the ellipsoid that the model wraps around.

    The ellipsoid is taken at some depth under each triangle.
    """
    normals = unit(model.area_vectors)
    centres = model.vertices[model.triangles].mean(1) - depth_mm * normals
    offsets = centres - np.average(centres, 0, model.triangle_areas)
    spread = np.cov(offsets.T, aweights=model.triangle_areas)
    outward = unit(offsets @ np.linalg.inv(spread + _ROUNDING_SHARE * np.trace(spread) * np.eye(3)))
    return np.einsum("ni,ni->n", outward, normals)


def _outward_share(model: Surface) -> float:
    return float(np.average(_outwardness(model) > 0, weights=model.triangle_areas))
