"""How far one rigid body of a scan has moved against another, and how well their shapes show that."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.transforms import apply, rigid
from .bodies import Body, Sites, noise_mm

_PATCH_MM2 = 25.0  # of surface that shares one error, and so counts as one measurement
_USUAL_SHIFT_MM = 5.0  # the SD of a fragment's shift along any axis, before its shape is looked at
_USUAL_TURN_DEG = 20.0  # likewise of its rotation
_DRAWS = 400  # of motions that the shapes allow; enough to place the ends of a 95% range
_COVERAGE = 0.95  # of those motions, which each error and each bound holds for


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
    spread = _covariance(sites, intact, home) + turned @ _covariance(sites, fragment, centre) @ turned.T
    fitted = np.r_[Rotation.from_matrix(back[:3, :3]).as_rotvec(), home - centre]
    # What the shapes leave open is taken to be small, and not whatever the noise happens to favour.
    usual = np.diag(np.repeat([np.radians(_USUAL_TURN_DEG), _USUAL_SHIFT_MM], 3) ** 2)
    gain = usual @ np.linalg.inv(usual + spread)
    likeliest = gain @ fitted
    draws = np.random.default_rng(0).multivariate_normal(
        likeliest, gain @ spread, _DRAWS, check_valid="ignore"
    )
    back = rigid(likeliest[:3], centre + likeliest[3:]) @ rigid(np.zeros(3), -centre)
    return Motion(
        np.linalg.inv(back),
        _estimate(likeliest[3:], draws[:, 3:]),
        _estimate(np.degrees(likeliest[:3]), np.degrees(draws[:, :3])),
    )


def _estimate(vector: np.ndarray, draws: np.ndarray) -> Estimate:
    size, sizes = float(np.linalg.norm(vector)), np.linalg.norm(draws, axis=1)
    error, whole_error = (
        float(np.quantile(each, _COVERAGE))
        for each in (np.abs(sizes - size), np.linalg.norm(draws - vector, axis=1))
    )
    return Estimate(size, error, min(size, float(np.quantile(sizes, 1 - _COVERAGE))), whole_error)


def _covariance(sites: Sites, body: Body, centre: np.ndarray) -> np.ndarray:
    """Of a body's rotation in radians and of the shift in mm that its pose gives a point, as (6, 6)."""
    heights = sites.heights(body.pose)
    normals = heights.normals @ body.pose[:3, :3]
    # A rough model's normals jitter, which would pass for stiffness unless they were averaged.
    slopes = np.column_stack([np.cross(sites.points - centre, normals), normals]) * body.sites[:, None]
    slopes = np.column_stack([sites.averaged(each)[body.sites] for each in slopes.T])
    slopes /= sites.averaged(body.sites)[body.sites, None]
    information = slopes.T * sites.areas_mm2[body.sites] @ slopes / _PATCH_MM2
    return noise_mm(heights.signed_mm[body.sites]) ** 2 * np.linalg.inv(information + 1e-9 * np.eye(6))
