"""How far one rigid body of a scan has moved against another, and how well their shapes show that."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.transforms import apply, motion_slopes, rigid, unit
from .bodies import PATCH_MM2, Body, Sites

_SCAN_NOISE_MM = 0.1  # a larger misfit is the model's, whose errors are shared over larger patches
_USUAL_SHIFT_MM = 5.0  # the SD of a fragment's shift along any axis, before its shape is looked at
_USUAL_TURN_DEG = 20.0  # likewise of its rotation
_USUAL_SLIP_MM = 1.0  # likewise along an edge that the scan shows joined, as it bridges no gap over 2 mm
_LEAST_JOINED_MM2 = 10.0  # along such an edge; less may be one corner that touches
_BOUND_SDS = 2.8  # the radius that holds 95% of a Gaussian in three dimensions
_DRAWS = 400  # of motions that the shapes allow; enough to place the ends of a 95% range
_COVERAGE = 0.95  # of those motions, which each error holds for


class Estimate(NamedTuple):
    """The size of a shift or of a rotation."""

    value: float
    error: float  # of that size
    at_least: float
    whole_error: float  # of the shift or rotation itself, with its direction


class Motion(NamedTuple):
    """A body's motion from where it belongs to where it lies, in the scan's frame."""

    matrix: np.ndarray  # (4, 4) in mm
    shift_mm: Estimate  # of the body's centroid
    rotation_deg: Estimate


def relative_motion(sites: Sites, intact: Body, fragment: Body) -> Motion:
    """The likeliest motion of a fragment, and the spread of those that fit about as well.

    Args:
        sites: The scan and the model.
        intact: The part that counts as not having moved.
        fragment: The part that has.
    """
    centre = sites.centroid(fragment.sites)
    anchors = sites.anchors(fragment.sites)
    intact, fragment = (sites.tethered(each, each.pose, anchors, 0) for each in (intact, fragment))
    back = np.linalg.inv(intact.pose) @ fragment.pose
    home = apply(back, centre)
    turned = np.kron(np.eye(2), back[:3, :3])
    # A small fragment can slide to where it fits a wrong model well, so the intact part's misfit counts too.
    misfit_mm = max(sites.noise_mm(each) for each in (intact, fragment))
    error_mm = misfit_mm * max(1, misfit_mm / _SCAN_NOISE_MM)
    spread = _covariance(sites, intact, home) + turned @ _covariance(sites, fragment, centre) @ turned.T
    spread *= error_mm**2
    fitted = np.r_[Rotation.from_matrix(back[:3, :3]).as_rotvec(), home - centre]
    # What the shapes leave open is taken to be small, and not whatever the noise happens to favour.
    usual = np.diag(np.repeat([np.radians(_USUAL_TURN_DEG), _USUAL_SHIFT_MM], 3) ** -2)
    edge = sites.edge(fragment, intact)
    steps_mm = np.abs(sites.heights(intact.pose).signed_mm[edge])
    if sites.area_mm2(edge) >= _LEAST_JOINED_MM2 and steps_mm.mean() < _USUAL_SLIP_MM:
        slips = motion_slopes(sites.points[edge] - centre)
        usual += np.einsum("nij,nik->jk", slips, slips) / edge.sum() / _USUAL_SLIP_MM**2
    gain = np.linalg.inv(np.eye(6) + spread @ usual)
    likeliest, spread = gain @ fitted, gain @ spread
    back = rigid(likeliest[:3], centre + likeliest[3:]) @ rigid(np.zeros(3), -centre)
    return Motion(
        np.linalg.inv(back),
        _estimate(likeliest[3:], spread[3:, 3:]),
        _estimate(np.degrees(likeliest[:3]), np.degrees(1) ** 2 * spread[:3, :3]),
    )


def _estimate(vector: np.ndarray, spread: np.ndarray) -> Estimate:
    variances, axes = np.linalg.eigh(spread)
    vector, variances, size = vector @ axes, variances.clip(1e-12), float(np.linalg.norm(vector))
    offsets = np.random.default_rng(0).normal(0, np.sqrt(variances), (_DRAWS, 3))
    misses = np.abs(np.linalg.norm(vector + offsets, axis=1) - size), np.linalg.norm(offsets, axis=1)
    error, whole_error = np.quantile(misses, _COVERAGE, axis=1).tolist()
    # The bound is the distance to the ellipsoid of likely vectors, which lies along one of these directions.
    directions = unit(vector / (variances + np.geomspace(1e-3, 1e3, 25)[:, None] * variances.mean()))
    bounds = directions @ vector - _BOUND_SDS * np.sqrt(directions**2 @ variances)
    return Estimate(size, error, max(0.0, float(bounds.max())), whole_error)


def _covariance(sites: Sites, body: Body, centre: np.ndarray) -> np.ndarray:
    """(6, 6) of a body's rotation in radians and of a point's shift in mm, if its errors are 1 mm."""
    heights = sites.heights(body.pose)
    normals = heights.normals @ body.pose[:3, :3]
    # A rough model's normals jitter, which would pass for stiffness unless they were averaged.
    slopes = np.column_stack([np.cross(sites.points - centre, normals), normals]) * body.sites[:, None]
    slopes = np.column_stack([sites.averaged(each)[body.sites] for each in slopes.T])
    slopes /= sites.averaged(body.sites)[body.sites, None]
    information = slopes.T * sites.areas_mm2[body.sites] @ slopes / PATCH_MM2
    return np.linalg.inv(information + 1e-9 * np.eye(6))
