"""Where a probe's scan lines meet the anatomy."""

from collections.abc import Sequence

import numba
import numpy as np

from ..core.acoustics import CARTILAGE_SPEED_M_S, SCANNER_SPEED_M_S
from ..core.transforms import apply
from .bmode import Interfaces
from .humerus import Anatomy

SLICE_THICKNESS_MM = 1.2  # a linear probe's is about 1 mm at its focus, and more elsewhere
_SLICES = np.array([-1, 0, 1])  # the middles of the beam's thirds
_LEAST_COS = 0.3  # keeps the path through cartilage finite at grazing incidence
_LEAST_PATH_MM = 0.05  # a shorter path through cartilage is rounding, on bare bone
_BACK_OFF_MM = 0.1  # the search for bone starts this far above the outer surface, which may be the bone
_BONE_SEARCH_MM = 8  # and ends this far below it
_GRAZING_PATH_MM = 3.0  # taken for a ray that meets cartilage but misses the bone
_ADVANCE_SHARE = 0.5  # of the field's value; the fields are only roughly distances, so more could overshoot
_LEAST_ADVANCE_MM = 0.1  # so that a ray crosses the surface, and does not creep up to it for ever
_OUTSIDE_GRID_MM = 2.0  # the field's value off its grid, where rays then advance 1 mm at a time

_Cuts = tuple[np.ndarray, int]  # a body's walls and then its hollow's, in voxels; and how many are its own


def scan_lines(across_mm: np.ndarray, curvature_per_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Where scan lines start and their unit directions, each (lines, 3) in the coordinates of the face.

    Args:
        across_mm: (lines,) measured along the face from its middle.
        curvature_per_mm: Of the face, square to which they leave. A linear probe's is 0.
    """
    angles = curvature_per_mm * across_mm.astype(float)
    chords_mm = across_mm * np.sinc(angles / (2 * np.pi))
    in_plane = np.zeros_like(angles)
    starts = np.column_stack([chords_mm * np.cos(angles / 2), -chords_mm * np.sin(angles / 2), in_plane])
    return starts, np.column_stack([np.sin(angles), np.cos(angles), in_plane])


def cast(
    bodies: Sequence[Anatomy],
    probe_pose: np.ndarray,
    across_mm: np.ndarray,
    depth_mm: float,
    tissue_speed_m_s: float = SCANNER_SPEED_M_S,
    curvature_per_mm: float = 0.0,
) -> Interfaces:
    """Find the interfaces that a probe displays.

    Args:
        bodies: The bones. On each scan line the nearest hides the rest.
        probe_pose: (4, 4) transform from the probe's face to the bodies' coordinates. The face's x runs
            along it, and its y along the beam.
        across_mm: (columns,) the scan lines, from the probe's middle.
        depth_mm: How far to look.
        tissue_speed_m_s: The true speed of sound above the cartilage.
        curvature_per_mm: Of the probe's face. A linear probe's is 0.
    """
    _, _, normal, face = probe_pose[:3].T
    offsets, beams = (each @ probe_pose[:3, :3].T for each in scan_lines(across_mm, curvature_per_mm))
    beams = np.tile(beams, (len(_SLICES), 1))
    elevations_mm = _SLICES[:, None, None] * SLICE_THICKNESS_MM / len(_SLICES)
    starts = (face + offsets + elevations_mm * normal).reshape(-1, 3)
    top_mm = np.full(len(starts), np.inf)
    path_mm, top_cos, bone_cos = np.zeros((3, len(starts)))
    for body in bodies:
        grid_to_body = np.diag([body.voxel_mm] * 3 + [1.0])
        grid_to_body[:3, 3] = body.origin_mm
        to_body = np.linalg.inv(body.motion)
        in_grid = (apply(to_body, starts) - body.origin_mm) / body.voxel_mm
        steps = beams @ to_body[:3, :3].T / body.voxel_mm
        cuts = np.concatenate([body.walls, body.hollow]) @ grid_to_body, len(body.walls)
        bone_cuts = cuts if body.is_bone_cut else (cuts[0][:0], 0)
        hits = top_mm, path_mm, top_cos, bone_cos
        _keep_nearer_hits(body.outer, body.bone, cuts, bone_cuts, in_grid, steps, depth_mm, *hits)
    # Sound is faster in cartilage and bends on entering it; the scanner assumes neither.
    ratio = CARTILAGE_SPEED_M_S / tissue_speed_m_s
    refracted_cos = np.sqrt(np.maximum(1 - ratio**2 * (1 - top_cos**2), _LEAST_COS**2))
    crossed_mm = np.where(
        path_mm > _LEAST_PATH_MM, path_mm * np.maximum(top_cos, _LEAST_COS) / refracted_cos, 0
    )
    articular_mm = top_mm * (SCANNER_SPEED_M_S / tissue_speed_m_s)
    bone_mm = articular_mm + crossed_mm * (SCANNER_SPEED_M_S / CARTILAGE_SPEED_M_S)
    return Interfaces(
        *(each.reshape(len(_SLICES), -1) for each in (articular_mm, bone_mm, top_cos, bone_cos))
    )


@numba.njit(cache=True, nogil=True)
def _keep_nearer_hits(
    outer: np.ndarray,
    bone: np.ndarray,
    cuts: _Cuts,
    bone_cuts: _Cuts,
    starts: np.ndarray,
    steps: np.ndarray,
    depth_mm: float,
    top_mm: np.ndarray,
    path_mm: np.ndarray,
    top_cos: np.ndarray,
    bone_cos: np.ndarray,
) -> None:
    """Update the last four arrays for each ray that meets this body before any earlier one.

    They hold the outer surface's depth, the path on to the bone, and the incidence on each. `starts` are
    in voxels, and `steps` in voxels per millimetre.
    """
    for ray, start in enumerate(starts):
        step = steps[ray]
        top, cosine = _first_crossing(outer, cuts, start, step, 0.0, min(depth_mm, top_mm[ray]))
        if top < top_mm[ray]:
            floor, floor_cos = _first_crossing(
                bone, bone_cuts, start, step, top - _BACK_OFF_MM, top + _BONE_SEARCH_MM
            )
            top_mm[ray] = top
            path_mm[ray] = floor - top if np.isfinite(floor) else _GRAZING_PATH_MM
            top_cos[ray] = cosine
            bone_cos[ray] = floor_cos


@numba.njit(cache=True, nogil=True)
def _first_crossing(
    field: np.ndarray, cuts: _Cuts, start: np.ndarray, step: np.ndarray, depth: float, limit: float
) -> tuple[float, float]:
    """The millimetres at which a ray enters the tissue, or infinity, and the cosine of its incidence."""
    x, y, z = start
    dx, dy, dz = step
    before = _sample(field, cuts, x + depth * dx, y + depth * dy, z + depth * dz)
    while depth < limit and before > 0:
        advance = max(_ADVANCE_SHARE * before, _LEAST_ADVANCE_MM)
        after = _sample(
            field,
            cuts,
            x + (depth + advance) * dx,
            y + (depth + advance) * dy,
            z + (depth + advance) * dz,
        )
        if after <= 0:
            depth += advance * before / (before - after)
            x, y, z = x + depth * dx, y + depth * dy, z + depth * dz
            gx = _sample(field, cuts, x + 0.5, y, z) - _sample(field, cuts, x - 0.5, y, z)
            gy = _sample(field, cuts, x, y + 0.5, z) - _sample(field, cuts, x, y - 0.5, z)
            gz = _sample(field, cuts, x, y, z + 0.5) - _sample(field, cuts, x, y, z - 0.5)
            lengths = np.sqrt((gx * gx + gy * gy + gz * gz) * (dx * dx + dy * dy + dz * dz))
            return depth, abs(gx * dx + gy * dy + gz * dz) / max(lengths, 1e-12)
        depth += advance
        before = after
    return np.inf, 0.0


@numba.njit(cache=True, nogil=True, inline="always")
def _sample(field: np.ndarray, cuts: _Cuts, x: float, y: float, z: float) -> float:
    """The field between its voxels, less what the cuts remove."""
    nx, ny, nz = field.shape
    if not (0 <= x < nx - 1 and 0 <= y < ny - 1 and 0 <= z < nz - 1):
        return _OUTSIDE_GRID_MM
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    total = 0.0
    for a in range(2):
        for b in range(2):
            along_z = field[i + a, j + b, k] * (1 - w) + field[i + a, j + b, k + 1] * w
            total += along_z * (u if a else 1 - u) * (v if b else 1 - v)
    walls, own = cuts
    in_hollow = np.inf if len(walls) > own else -np.inf
    for n in range(len(walls)):
        flat = walls[n, 0, 0] * x + walls[n, 0, 1] * y + walls[n, 0, 2] * z + walls[n, 0, 3]
        first = walls[n, 1, 0] * x + walls[n, 1, 1] * y + walls[n, 1, 2] * z + walls[n, 1, 3]
        second = walls[n, 2, 0] * x + walls[n, 2, 1] * y + walls[n, 2, 2] * z + walls[n, 2, 3]
        height = flat + np.sqrt(first * first + second * second)
        if n < own:
            total = max(total, height)
        else:
            in_hollow = min(in_hollow, -height)
    return max(total, in_hollow)
