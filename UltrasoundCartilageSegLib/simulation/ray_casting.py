"""Where a probe's scan lines meet the anatomy."""

from collections.abc import Sequence

import numba
import numpy as np

from ..core.acoustics import CARTILAGE_SPEED_M_S, SCANNER_SPEED_M_S
from .bmode import Interfaces
from .humerus import Anatomy

SLICE_THICKNESS_MM = 1.2


def cast(
    bodies: Sequence[Anatomy],
    probe_pose: np.ndarray,
    across_mm: np.ndarray,
    depth_mm: float,
    tissue_speed_m_s: float = SCANNER_SPEED_M_S,
) -> Interfaces:
    """The interfaces that a probe at `probe_pose` displays, on lines `across_mm` from its middle."""
    along, beam, normal, face = probe_pose[:3].T
    elevations = np.array([-1, 0, 1])[:, None, None] * SLICE_THICKNESS_MM / 3
    starts = (face + across_mm[:, None] * along + elevations * normal).reshape(-1, 3)
    hits = np.full((len(starts), 4), (np.inf, 0, 0, 0))
    for body in bodies:
        cut = np.append(body.cut[:3] * body.voxel_mm, body.cut[:3] @ body.origin_mm + body.cut[3])
        in_grid = (starts - body.origin_mm) / body.voxel_mm
        own = _cast(body.outer, body.bone, cut, in_grid, beam / body.voxel_mm, depth_mm)
        hits = np.where(own[:, :1] < hits[:, :1], own, hits)
    top, path, top_cos, bone_cos = hits.T.reshape(4, 3, -1)
    # Sound is faster in cartilage and bends on entering it; the scanner assumes neither.
    ratio = CARTILAGE_SPEED_M_S / tissue_speed_m_s
    refracted_cos = np.sqrt(np.maximum(1 - ratio**2 * (1 - top_cos**2), 0.09))
    crossed = np.where(path > 0.05, path * np.maximum(top_cos, 0.3) / refracted_cos, 0)
    top = top * (SCANNER_SPEED_M_S / tissue_speed_m_s)
    displayed = crossed * (SCANNER_SPEED_M_S / CARTILAGE_SPEED_M_S)
    return Interfaces(top, top + displayed, top_cos, bone_cos)


@numba.njit(cache=True, nogil=True)
def _cast(
    outer: np.ndarray,
    bone: np.ndarray,
    cut: np.ndarray,
    starts: np.ndarray,
    step: np.ndarray,
    depth_mm: float,
) -> np.ndarray:
    """For each ray: depth of the outer surface, path on to the bone, and incidence on each."""
    hits = np.zeros((len(starts), 4))
    for ray, start in enumerate(starts):
        top, top_cos = _first_crossing(outer, cut, start, step, 0.0, depth_mm)
        hits[ray, 0] = top
        if np.isfinite(top):
            floor, floor_cos = _first_crossing(bone, cut, start, step, top - 0.1, top + 8)
            path = floor - top if np.isfinite(floor) else 3.0
            hits[ray, 1], hits[ray, 2], hits[ray, 3] = path, top_cos, floor_cos
    return hits


@numba.njit(cache=True, nogil=True)
def _first_crossing(
    field: np.ndarray, cut: np.ndarray, start: np.ndarray, step: np.ndarray, depth: float, limit: float
) -> tuple[float, float]:
    x, y, z = start
    dx, dy, dz = step
    before = _sample(field, cut, x + depth * dx, y + depth * dy, z + depth * dz)
    while depth < limit and before > 0:
        advance = max(0.5 * before, 0.1)
        after = _sample(
            field,
            cut,
            x + (depth + advance) * dx,
            y + (depth + advance) * dy,
            z + (depth + advance) * dz,
        )
        if after <= 0:
            depth += advance * before / (before - after)
            x, y, z = x + depth * dx, y + depth * dy, z + depth * dz
            gx = _sample(field, cut, x + 0.5, y, z) - _sample(field, cut, x - 0.5, y, z)
            gy = _sample(field, cut, x, y + 0.5, z) - _sample(field, cut, x, y - 0.5, z)
            gz = _sample(field, cut, x, y, z + 0.5) - _sample(field, cut, x, y, z - 0.5)
            lengths = np.sqrt((gx * gx + gy * gy + gz * gz) * (dx * dx + dy * dy + dz * dz))
            return depth, abs(gx * dx + gy * dy + gz * dz) / max(lengths, 1e-12)
        depth, before = depth + advance, after
    return np.inf, 0.0


@numba.njit(cache=True, nogil=True)
def _sample(field: np.ndarray, cut: np.ndarray, x: float, y: float, z: float) -> float:
    nx, ny, nz = field.shape
    if not (0 <= x < nx - 1 and 0 <= y < ny - 1 and 0 <= z < nz - 1):
        return 2.0
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    total = 0.0
    for a in range(2):
        for b in range(2):
            along_z = field[i + a, j + b, k] * (1 - w) + field[i + a, j + b, k + 1] * w
            total += along_z * (u if a else 1 - u) * (v if b else 1 - v)
    return max(total, cut[0] * x + cut[1] * y + cut[2] * z + cut[3])
