"""Where one sheet fits another that it only partly overlaps, from far off."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.spatial import cKDTree

from ..comparison.ambiguity import describe_step
from ..comparison.icp import cell_keys
from ..core.robust import robust_sd
from ..core.transforms import apply
from .sheets import NODE_MM, Sheet, over_sheet
from .twists import height_slopes, to_matrices

TOUCHING_MM2 = 30.0  # sheets with less in common than this do not overlap
ORDINARY_MOTION_MM = 6.0  # a limb shifts up to this far between passes, which the joint estimate takes out
SAME_FIT_MM = 1.0  # two fits that differ by less are one
_ERROR_SHARE = 0.55  # of the seams' scatter: how far two scans of a place differ once noise is averaged away
_LEAST_ERROR_MM = 0.025  # the sheets' patches follow a surface no more closely
_MOST_ERROR_MM = 0.1  # with a larger allowance, unrelated parts of a joint would pass for one place
_FURTHEST_MM = 35.0  # how far a window is searched for, which allows for 20 mm and a rotation together
_WIDEST_TURN_COS = np.cos(np.radians(30))  # and through what angle
_STARTS = 400  # about one in twenty starts near enough to a true overlap of a third
_START_TRIALS = 20_000  # random pairs of nodes that the starts are picked from
_ROUGH_POINTS = 160  # of the moving sheet, for starts that may yet be discarded
_FINE_POINTS = 1500  # and for the others
_ROUGH_STEPS = 10  # of ICP on each start
_FINE_STEPS = 20  # and on the best of them
_FINALISTS = 16  # distinct fits that get those
_ROUGH_ERRORS = 2.0  # the nodes of a rough fit scatter this many times as much as a fine one's regions
_DISTINCT_MM = 2.0  # fits that place the sheet this far apart, as an RMS, are different answers
_REACH_MM = 4.0  # a point further than this from the other sheet is beyond it
_GAP_MM = 7.0  # a surface's course can be followed across a gap this wide
_LEAST_RIM_NODES = 20  # along such a gap; a shorter stretch could line up by chance
_IN_LINE_MM = 0.4  # how closely the two sides then agree
_DAMPING = 1e-4  # keeps a step finite along motions that the shape does not constrain
_LEAST_SCALE_MM = 0.15  # of the robust weights, so that noise is not taken for outliers
_SCALE_MEANS = 2.0  # otherwise their scale is this many times the mean misfit
_REGION_MM = 3.0  # heights are averaged over regions this wide, which leaves only the shapes' own misfit
_CHANCE_SDS = 3.0  # a joint is so alike all over that two other parts of it fit only this much worse
_MOST_COUNTED_SDS = 10.0  # a region that is further out counts in the misfit only as this much
_CLOSE_SDS = 2.0  # a region that is out by less fits closely
_PART_SHARE = 0.35  # of an overlap; sheets that only cross each other fit closely over less
_PART_MM2 = 120.0  # and over less than this
_STRAY_SHARE = 0.03  # of a true overlap's regions fit no better than that
_DECISIVE = 8.0  # the score, as a logarithm, by which a fit must beat chance and any other fit
_LOOSE_RATIO = 2.0  # a fit is loose if sliding by `_DISTINCT_MM` raises its squared misfit less than this


class Fit(NamedTuple):
    """One placing of the moving sheet."""

    matrix: np.ndarray  # (4, 4)
    score: float  # the logarithm of how much likelier a true overlap makes this fit than chance does
    misfit_mm: float  # the RMS of its regions' mean heights; infinite with no overlap
    area_mm2: float  # of the overlap
    close_share: float  # of that, which fits as closely as a true overlap does


class OverlapSearch:
    """Rigid fits of one sheet to another.

    Args:
        moving: The later window's.
        fixed: What has been placed so far.
        scatter_mm: How far one frame usually lies out of line with the next.

    Attributes:
        area_mm2: Of the moving sheet, roughly.
    """

    def __init__(self, moving: Sheet, fixed: Sheet, scatter_mm: float) -> None:
        order = np.random.default_rng(0).permutation(len(moving.positions))
        self._moving, self._fixed = moving.only(order), fixed
        self._tree, self._error_mm = (
            cKDTree(fixed.positions),
            float(np.clip(_ERROR_SHARE * scatter_mm, _LEAST_ERROR_MM, _MOST_ERROR_MM)),
        )
        self.area_mm2 = NODE_MM**2 * len(order)
        self._centre = moving.positions.mean(0)
        spread = np.cov(moving.positions.T)
        self._metric = linalg.block_diag(np.trace(spread) * np.eye(3) - spread, np.eye(3))

    def judged(self, matrix: np.ndarray, count: int = _FINE_POINTS) -> Fit:
        """Score a placing.

        Args:
            matrix: (4, 4), for the moving sheet.
            count: How many of its nodes to use.
        """
        positions, _, heights_mm, is_over = (each[0] for each in self._measured(matrix[None], count))
        return self._scored(matrix, positions[is_over], heights_mm[is_over], len(positions))

    def stacked_mm2(self) -> float:
        """How much of the sheet, where it lies, is over or under the other at any distance."""
        return float(np.isfinite(self._moving.heights_over(self._fixed)).mean()) * self.area_mm2

    def lies_within(self, limit_mm: float) -> bool:
        """Whether the sheet, where it lies, is as near the other as a limit over most of what it covers.

        Args:
            limit_mm: For the heights' robust standard deviation.
        """
        _, _, heights_mm, is_over = (each[0] for each in self._measured(np.eye(4)[None], _FINE_POINTS))
        # Sheets that cross each other are near along a strip, and out of reach beyond it.
        is_mostly_near = is_over.mean() * self.area_mm2 > max(TOUCHING_MM2, self.stacked_mm2() / 2)
        return bool(is_mostly_near and robust_sd(heights_mm[is_over], 0) < limit_mm)

    def carries_on(self) -> bool:
        """Whether the sheet, where it lies, continues the other smoothly across a narrow gap."""
        moving, fixed = self._moving, self._fixed
        apart_mm, nearest = self._tree.query(moving.positions, distance_upper_bound=_GAP_MM)
        is_near = np.isfinite(apart_mm)
        offsets = moving.positions[is_near] - fixed.positions[nearest[is_near]]
        heights_mm = over_sheet(offsets, moving.normals[is_near], fixed.normals[nearest[is_near]])[0]
        return len(heights_mm) >= _LEAST_RIM_NODES and robust_sd(heights_mm, 0) < _IN_LINE_MM

    def nearest_fit(self) -> Fit:
        """The fit that is reached from where the sheet lies."""
        return self.judged(self._refined(np.eye(4)[None], _FINE_POINTS, _FINE_STEPS)[0])

    def fits(self) -> list[Fit]:
        """The distinct fits that a wide search finds, the best first."""
        rough = self._refined(self._starts(), _ROUGH_POINTS, _ROUGH_STEPS)
        _, _, heights_mm, is_over = self._measured(rough, _ROUGH_POINTS)
        scores = np.where(is_over, _log_odds(heights_mm, _ROUGH_ERRORS * self._error_mm), 0).sum(1)
        finalists = self._distinct(rough[np.argsort(-scores)], _FINALISTS)
        fine = self._refined(np.array([np.eye(4), *finalists]), _FINE_POINTS, _FINE_STEPS)
        turns_cos = (np.trace(fine[:, :3, :3], axis1=1, axis2=2) - 1) / 2
        fine[turns_cos < _WIDEST_TURN_COS] = np.eye(4)  # ICP can slide any distance round a joint
        return sorted(map(self.judged, fine), key=lambda fit: -fit.score)

    def is_real(self, fit: Fit) -> bool:
        """Whether a fit is far better than chance.

        Args:
            fit: From this search.
        """
        return fit.score > _DECISIVE

    def agrees_in_part(self, fit: Fit) -> bool:
        """Whether much of the overlap fits closely, as it does if a fragment moved, or the limb in mid-sweep.

        Args:
            fit: From this search.
        """
        return fit.close_share > _PART_SHARE and fit.close_share * fit.area_mm2 > _PART_MM2

    def doubt(self, fit: Fit, others: list[Fit]) -> str | None:
        """Another motion that fits about as well, in words; None if the overlap determines the fit.

        Args:
            fit: One with some overlap.
            others: From `fits`.
        """
        positions, normals, _, is_over = (each[0] for each in self._measured(fit.matrix[None], _FINE_POINTS))
        centre = apply(fit.matrix, self._centre)
        slopes = height_slopes(positions[is_over] - centre, normals[is_over])
        # Noisy normals would pass for stiffness, unless they are averaged too.
        means, shares = _by_region(positions[is_over], slopes)
        stiffness, steps = linalg.eigh(means.T * shares @ means, self._metric)
        if stiffness[0] * _DISTINCT_MM**2 < (_LOOSE_RATIO - 1) * max(fit.misfit_mm, self._error_mm) ** 2:
            return describe_step(steps[:, 0], centre).description
        for other in others:
            apart_mm = self.apart_mm(fit.matrix, other.matrix)
            # The score favours a large overlap, so a smaller one that fits as closely is a rival too.
            is_as_close = (
                other.area_mm2 > fit.area_mm2 / 2 and other.misfit_mm**2 < _LOOSE_RATIO * fit.misfit_mm**2
            )
            if apart_mm > _DISTINCT_MM and (is_as_close or other.score > fit.score - _DECISIVE):
                return f"a second fit, {apart_mm:.0f} mm away"
        return None

    def apart_mm(self, first: np.ndarray, second: np.ndarray) -> float:
        """The RMS distance between two placings of the moving sheet.

        Args:
            first: (4, 4).
            second: Likewise.
        """
        positions = self._moving.positions[:_ROUGH_POINTS]
        return float(np.sqrt(np.square(apply(first - second, positions)).sum(1).mean()))

    def lift_mm(self, fit: Fit, start: np.ndarray) -> float:
        """How far a fit moves the sheet off its own surface, as an RMS. A slide along a curve adds nothing.

        Args:
            fit: From this search.
            start: (4, 4) the placing that it is measured from.
        """
        before, after = self._moving.moved(start), self._moving.moved(fit.matrix)
        heights_mm = over_sheet(after.positions - before.positions, before.normals, after.normals)[0]
        return float(np.sqrt(np.mean(heights_mm**2)))

    def _starts(self) -> np.ndarray:
        """Each lays one random node on another that is near enough, and faces about the same way."""
        rng, moving, fixed = np.random.default_rng(0), self._moving, self._fixed
        own, other = (rng.integers(len(each.positions), size=_START_TRIALS) for each in (moving, fixed))
        shifts = fixed.positions[other] - moving.positions[own]
        is_alike = (moving.normals[own] * fixed.normals[other]).sum(1) > _WIDEST_TURN_COS
        chosen = np.flatnonzero(is_alike & (np.linalg.norm(shifts, axis=1) < _FURTHEST_MM))[:_STARTS]
        own, other = np.append(own[chosen], 0), np.append(other[chosen], 0)  # so that there is always one
        turns = np.cross(moving.normals[own], fixed.normals[other])
        shifts = fixed.positions[other] - moving.positions[own]
        return to_matrices(np.hstack([turns, shifts]), moving.positions[own])

    def _measured(self, matrices: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """For each placing and node: its position, the normal, its height, and whether it overlaps."""
        moving, fixed, turns = self._moving, self._fixed, matrices[:, :3, :3].transpose(0, 2, 1)
        positions = (moving.positions[:count] @ turns + matrices[:, None, :3, 3]).reshape(-1, 3)
        apart_mm, nearest = self._tree.query(positions, distance_upper_bound=_REACH_MM)
        is_near = np.isfinite(apart_mm)
        nearest[~is_near] = 0
        own_normals = (moving.normals[:count] @ turns).reshape(-1, 3)
        heights_mm, normals, is_over = over_sheet(
            positions - fixed.positions[nearest], own_normals, fixed.normals[nearest]
        )
        columns = positions, normals, heights_mm, is_over & is_near & fixed.is_inner[nearest]
        return tuple(each.reshape(len(matrices), -1, *each.shape[1:]) for each in columns)

    def _refined(self, matrices: np.ndarray, count: int, steps: int) -> np.ndarray:
        """Robust point-to-plane ICP, on all placings at once."""
        for _ in range(steps):
            positions, normals, heights_mm, is_over = self._measured(matrices, count)
            centres, counts = matrices[:, :3] @ np.append(self._centre, 1), is_over.sum(1).clip(1)
            slopes = np.concatenate([np.cross(positions - centres[:, None], normals), normals], -1)
            scales_mm = (_SCALE_MEANS * np.abs(heights_mm * is_over).sum(1) / counts).clip(_LEAST_SCALE_MM)
            weights = is_over / (1 + (heights_mm / scales_mm[:, None]) ** 2) ** 2
            weighted = slopes.transpose(0, 2, 1) * weights[:, None]
            normal = weighted @ slopes + _DAMPING * counts[:, None, None] * self._metric
            twists = -np.linalg.solve(normal, weighted @ heights_mm[..., None])[..., 0]
            matrices = to_matrices(twists, centres) @ matrices
        return matrices

    def _distinct(self, matrices: np.ndarray, most: int) -> list[np.ndarray]:
        kept: list[np.ndarray] = []
        for matrix in matrices:
            if len(kept) < most and all(self.apart_mm(matrix, each) > _DISTINCT_MM for each in kept):
                kept.append(matrix)
        return kept

    def _scored(self, matrix: np.ndarray, positions: np.ndarray, heights_mm: np.ndarray, tried: int) -> Fit:
        if not len(positions):
            return Fit(matrix, 0.0, np.inf, 0.0, 0.0)
        means, shares = _by_region(positions, heights_mm[:, None])
        area_mm2 = self.area_mm2 * len(positions) / tried
        score = area_mm2 / _REGION_MM**2 * shares @ _log_odds(means[:, 0], self._error_mm)
        capped_mm2 = np.minimum(means[:, 0] ** 2, (_MOST_COUNTED_SDS * self._error_mm) ** 2)
        close_share = float(shares @ (np.abs(means[:, 0]) < _CLOSE_SDS * self._error_mm))
        return Fit(matrix, float(score), float(np.sqrt(shares @ capped_mm2)), area_mm2, close_share)


def _by_region(positions: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of (points, n) values in each region, and each region's share of the points."""
    _, regions, sizes = np.unique(cell_keys(positions, _REGION_MM), return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(regions, column) for column in values.T])
    return sums / sizes[:, None], sizes / len(regions)


def _log_odds(heights_mm: np.ndarray, error_mm: float) -> np.ndarray:
    """That heights come from a true overlap, and not from chance."""
    ratio = _CHANCE_SDS * np.exp(-((heights_mm / error_mm) ** 2) / 2)
    return np.log(_STRAY_SHARE + (1 - _STRAY_SHARE) * ratio)
