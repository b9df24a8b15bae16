"""Tries every straight cut of a scan as a hinge, to find the one that best explains its misfit to a model.

A rigid fit spreads a slight hinge thinly over the whole scan, so no single place need lie far off. For
small motions the misfit is linear in both sides' poses, and running sums then give every cut at once.
"""

from collections.abc import Sequence
from itertools import product
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..core.transforms import apply, motion_slopes, rigid
from .bodies import LEAST_BODY_MM2, LEAST_NOISE_MM, PATCH_MM2, Body, Sites, turn_deg

_AZIMUTHS_DEG = range(0, 180, 10)  # of the cuts, seen from above; they then miss a break by a site or two
_LEANS_DEG = (-40, -20, 0, 20, 40)  # of the cuts, since the surface curves away from the scan's middle
_STIFFNESS = 0.003  # a millimetre of slip along the cut costs as much as 0.05 mm RMS of misfit
_FURTHEST_MM = 3.0  # a site further off the model is no part of a slight hinge, and would outweigh one
_RIM_WEIGHT = 0.25  # against the rest, as a scan is about twice as far off along its rim
_SURE_SDS = 4.3  # of what is left; an intact joint's best cut of either size below explains up to 4
_LEAST_SDS = 3.0  # a larger turn needs fewer, but the best of many cuts reaches this by chance
_LEAST_MM = 0.3  # explained by a hinge that counts; passes can disagree by nearly as much
_LEAST_DEG = 5.0  # or its turn; half of the 10° to be caught, as a surface hides part of a deep hinge
_BENDING_MM = 3.0  # a model's error over this length is about the sharpest turn that it can feign
_ROUNDS = 3  # of cutting, each from the last one's pose, since the misfit is linear only in small motions
_NEGLIGIBLE_MM = 0.1  # a cut that explains less moves nothing far enough to need another round
_DAMPING = 1e-6  # keeps the poses finite along motions that the shape does not constrain


class Kink(NamedTuple):
    """The best hinge, whether or not it is real."""

    rest: Body
    flap: Body  # the smaller side
    explained_mm: float  # the misfit that it removes, as an RMS over that side
    left_mm: float  # the RMS misfit that it leaves, over both
    flap_mm2: float  # the weighted area of that side

    def is_marked(self, model_error_mm: float = 0.0) -> bool:
        """Whether it is larger and surer than the errors of a scan of an intact joint make one.

        Args:
            model_error_mm: The RMS by which the model itself may be bent, as the other limb's is.
        """
        sureness = self.explained_mm * np.sqrt(self.flap_mm2 / PATCH_MM2) / max(self.left_mm, LEAST_NOISE_MM)
        least_deg = max(_LEAST_DEG, feigned_turn_deg(model_error_mm))
        times_least = turn_deg(self.rest.pose, self.flap.pose) / least_deg
        if times_least > 1:
            return bool(sureness > max(_SURE_SDS / times_least, _LEAST_SDS))
        return bool(sureness > _SURE_SDS and self.explained_mm > max(_LEAST_MM, model_error_mm))


def feigned_turn_deg(model_error_mm: float) -> float:
    """The turn that a hinge may seem to have where only the model is bent.

    Args:
        model_error_mm: The model's RMS error.
    """
    return float(np.degrees(model_error_mm / _BENDING_MM))


def best_kink(sites: Sites, starts: Sequence[np.ndarray], is_own: np.ndarray | bool = True) -> Kink | None:
    """The cut and the hinge that lay a scan on the model best, or None if it is too small to cut.

    Args:
        sites: The scan and the model. Parts that could be other bones are left out.
        starts: Poses that lay at least one side roughly in place.
        is_own: Whether each site counts.
    """

    def from_start(pose: np.ndarray) -> Kink | None:
        kink = None
        for _ in range(_ROUNDS):
            if (kink := _best_cut(sites, Body(is_own & ~sites.is_overhead(pose), pose))) is None:
                break
            pose = kink.rest.pose
            if kink.explained_mm < _NEGLIGIBLE_MM:
                break
        return kink

    return min(filter(None, map(from_start, starts)), key=attrgetter("left_mm"), default=None)


def _best_cut(sites: Sites, body: Body) -> Kink | None:
    heights = sites.heights(body.pose)
    is_used = body.sites & ~heights.is_beyond & (np.abs(heights.signed_mm) < _FURTHEST_MM)
    if sites.area_mm2(is_used) < 2 * LEAST_BODY_MM2:
        return None
    placed = apply(body.pose, sites.points)
    centre = placed[is_used].mean(0)
    travels = motion_slopes(placed[is_used] - centre)
    rows = np.column_stack(
        [np.einsum("ni,nij->nj", heights.normals[is_used], travels), heights.signed_mm[is_used]]
    )
    weights = (sites.areas_mm2 * np.where(sites.is_inner, 1, _RIM_WEIGHT))[is_used]
    products = weights[:, None, None] * rows[:, :, None] * rows[:, None]
    springs = np.einsum("nij,nik->njk", travels, travels)
    along = (placed - centre) @ _directions(placed[is_used]).T
    slabs = ((along - along[is_used].min(0)) // sites.spacing_mm).astype(int)

    # One cut for each direction and slab, which runs along that slab's far side.
    areas_mm2 = _by_slab(slabs[is_used], weights).cumsum(1)
    near = _by_slab(slabs[is_used], products).cumsum(1)
    flaps_mm2 = np.minimum(areas_mm2, weights.sum() - areas_mm2)
    counts = _by_slab(slabs[is_used], np.ones(len(rows)))
    is_cut = (flaps_mm2 >= LEAST_BODY_MM2 / 2) & (counts > 0)
    if not is_cut.any():
        return None
    whole, near, flaps_mm2 = products.sum(0), near[is_cut], flaps_mm2[is_cut]
    hinges = (
        _by_slab(slabs[is_used], springs)[is_cut] * (_STIFFNESS * flaps_mm2 / counts[is_cut])[:, None, None]
    )
    far = whole - near
    steps, left_mm2 = _fitted(
        np.block([[near[:, :6, :6] + hinges, -hinges], [-hinges, far[:, :6, :6] + hinges]]),
        np.hstack([near[:, :6, 6], far[:, :6, 6]]),
        whole[6, 6],
    )
    best = left_mm2.argmin()
    direction, slab = np.argwhere(is_cut)[best]
    is_near = slabs[:, direction] <= slab
    to_centre = rigid(np.zeros(3), -centre) @ body.pose
    sides = [
        Body(body.sites & side, rigid(step[:3], centre + step[3:]) @ to_centre)
        for side, step in zip((is_near, ~is_near), steps[best].reshape(2, 6), strict=True)
    ]
    flap, rest = sorted(sides, key=lambda side: sites.area_mm2(side.sites))
    unbent_mm2 = _fitted(whole[None, :6, :6], whole[None, :6, 6], whole[6, 6])[1][0]
    return Kink(
        rest,
        flap,
        explained_mm=float(np.sqrt(max(unbent_mm2 - left_mm2[best], 0) / flaps_mm2[best])),
        left_mm=float(np.sqrt(max(left_mm2[best], 0) / weights.sum())),
        flap_mm2=float(flaps_mm2[best]),
    )


def _directions(points: np.ndarray) -> np.ndarray:
    """(directions, 3) the normals of the cuts."""
    up, *across = np.linalg.eigh(np.cov(points.T))[1].T
    azimuths, leans = np.radians(list(product(_AZIMUTHS_DEG, _LEANS_DEG))).T
    level = np.column_stack([np.cos(azimuths), np.sin(azimuths)]) @ across
    return np.cos(leans)[:, None] * level + np.sin(leans)[:, None] * up


def _by_slab(slabs: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(directions, slabs, ...) sums of the sites' values, from each one's slab in each direction."""
    (count, directions), width = slabs.shape, slabs.max() + 1
    cells = (slabs + width * np.arange(directions)).ravel()
    members = csr_array(
        (np.ones(len(cells)), (cells, np.arange(count).repeat(directions))), (directions * width, count)
    )
    return (members @ values.reshape(count, -1)).reshape(directions, width, *values.shape[1:])


def _fitted(normal: np.ndarray, gradient: np.ndarray, squares_mm2: float) -> tuple[np.ndarray, np.ndarray]:
    """The solution of each of many least-squares problems, and the sum of squares that it leaves."""
    damping = _DAMPING * np.trace(normal, axis1=1, axis2=2)[:, None, None] * np.eye(normal.shape[1])
    steps = -np.linalg.solve(normal + damping, gradient[..., None])[..., 0]
    return steps, squares_mm2 + np.einsum("ni,ni->n", steps, gradient)
