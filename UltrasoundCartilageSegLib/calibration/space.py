"""ImageToProbe from an N-wire phantom, with the lag and the phantom's pose where the motion shows them."""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.trajectory import LONGEST_LAG_S
from ..core.transforms import apply, motion_slopes, rigid, with_normal, with_unit_axes
from .phantom import Phantom
from .tracks import Track
from .wire_dots import ORDERS

LEAST_FRAMES = 10
_BLOCKS = 5
_LEAST_VISIBLE = 0.22  # of a phantom's displacement, the share that no calibration could imitate
_MOTIONS = ("tilting it across its plane", "spinning it about the beam", "rocking it within its plane")


@dataclass
class WireScan:
    """A sweep over the phantom."""

    track: Track
    frames: np.ndarray  # those that show the pattern
    dots: np.ndarray

    def only(self, chosen: np.ndarray) -> "WireScan":
        return WireScan(self.track, self.frames[chosen], self.dots[chosen])


@dataclass
class ProbeFit:
    phantom: Phantom
    phantom_to_reference: np.ndarray
    order: tuple[bool, bool] = (False, False)  # a key of `ORDERS`
    lag_s: float = 0.0
    frees_phantom: bool = False
    image_to_probe: np.ndarray = None  # type: ignore[assignment]

    def errors_mm(self, scan: WireScan) -> np.ndarray:
        """At each middle wire, in 3D."""
        pixels, points, _ = self._pairs(scan)
        return np.linalg.norm(pixels @ self.image_to_probe[:3, [0, 1, 3]].T - points, axis=1)

    def fitted(self, scan: WireScan) -> "ProbeFit":
        fit = replace(self)
        for _ in range(3 if self.frees_phantom else 0):
            fit.phantom_to_reference = fit.phantom_to_reference @ fit._phantom_step(scan)
        pixels, points, _ = fit._pairs(scan)
        kept = np.ones(len(pixels), bool)
        for _ in range(4):
            columns = np.linalg.lstsq(pixels[kept], points[kept], rcond=None)[0]
            errors = np.linalg.norm(pixels @ columns - points, axis=1)
            kept = errors <= 3.5 * np.median(errors) if len(errors) else kept
        matrix = np.eye(4)
        matrix[:3, [0, 1, 3]] = columns.T
        return replace(fit, image_to_probe=with_normal(matrix))

    def left_out_errors_mm(self, scan: WireScan) -> np.ndarray:
        """Each stretch of the sweep, under a fit to the others."""
        block = np.arange(len(scan.frames)) * _BLOCKS // len(scan.frames)
        folds = (self.fitted(scan.only(block != n)).errors_mm(scan.only(block == n)) for n in range(_BLOCKS))
        return np.concatenate(list(folds))

    def _pairs(self, scan: WireScan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Middle dots as (column, row, 1), their places in the probe's frame, and PhantomToProbe at each."""
        poses = scan.track.delayed(self.lag_s)[scan.frames]
        known = np.isfinite(poses[:, 0, 0])
        dots = scan.dots[known][ORDERS[self.order]]
        to_probe = (np.linalg.inv(poses[known]) @ self.phantom_to_reference).repeat(dots.shape[1], 0)
        middles = self.phantom.middle_points(dots).reshape(-1, 3)
        pixels = np.column_stack([dots[:, :, 1].reshape(-1, 2), np.ones(len(middles))])
        return pixels, np.einsum("nij,nj->ni", to_probe[:, :3, :3], middles) + to_probe[:, :3, 3], to_probe

    def _phantom_step(self, scan: WireScan) -> np.ndarray:
        """The phantom's correction, along only those of its motions that the sweep can tell."""
        pixels, points, to_probe = self._pairs(scan)
        turns = to_probe[:, :3, :3]
        middles = np.einsum("nji,nj->ni", turns, points - to_probe[:, :3, 3])
        centre = middles.mean(0)
        slopes = turns @ motion_slopes(middles - centre)
        metric = np.einsum("nia,nib->ab", slopes, slopes)
        errors = np.linalg.norm(points - pixels @ np.linalg.lstsq(pixels, points, rcond=None)[0], axis=1)
        kept = errors <= 3.5 * np.median(errors)
        both = np.concatenate([slopes, points[..., None]], 2)[kept].reshape(-1, 21)
        unexplained = (both - pixels[kept] @ np.linalg.lstsq(pixels[kept], both, rcond=None)[0]).reshape(
            -1, 7
        )
        whiten = np.linalg.inv(np.linalg.cholesky(metric + 1e-9 * np.eye(6))).T
        left, visible, modes = np.linalg.svd(unexplained[:, :6] @ whiten, full_matrices=False)
        amounts = np.where(visible > _LEAST_VISIBLE, left.T @ unexplained[:, 6] / (visible + 1e-12), 0)
        step = -whiten @ modes.T @ amounts
        motion = rigid(step[:3], np.zeros(3))
        motion[:3, 3] = step[3:] + centre - apply(motion, centre)
        return motion


def error_statistics(errors_mm: np.ndarray) -> dict[str, Any]:
    """PLUS reports the mean of the best 95%."""
    if not len(errors_mm):
        raise InputError("No frame that shows the wires has a valid pose. Keep both markers in view.")
    best = np.sort(errors_mm)[: max(round(0.95 * len(errors_mm)), 1)]
    figures = errors_mm.mean(), best.mean(), errors_mm.std(), errors_mm.max()
    names = ("mean_mm", "trimmed_mean_mm", "sd_mm", "max_mm")
    return dict(zip(names, map(float, figures), strict=True)) | {"points": len(errors_mm)}


def calibrate_probe(scan: WireScan, phantom: Phantom, phantom_to_reference: np.ndarray) -> ProbeFit:
    """Each further freedom is taken only if it lowers the error on frames that were left out."""

    def error_mm(fit: ProbeFit) -> float:
        errors = fit.fitted(scan).errors_mm(scan)
        is_enough = len(errors) >= 0.6 * scan.dots[:, :, 0, 0].size
        return float(np.median(errors) + np.minimum(errors, 5).mean()) / 2 if is_enough else np.inf

    def gains(new: ProbeFit, old: ProbeFit, share: float) -> bool:
        after, before = (np.minimum(each.left_out_errors_mm(scan), 5).mean() for each in (new, old))
        return bool(after < (1 - share) * before - 0.003)

    def with_lag(fit: ProbeFit) -> ProbeFit:
        best = fit
        for step_s, reach in ((0.04, round(LONGEST_LAG_S / 0.04)), (0.008, 4), (0.002, 3)):
            lags = best.lag_s + step_s * np.arange(-reach, reach + 1)
            best = min((replace(fit, lag_s=round(float(lag_s), 4)) for lag_s in lags), key=error_mm)
        unlagged = replace(fit, lag_s=0.0)
        return best if np.isfinite(error_mm(best)) and gains(best, unlagged, 0.02) else unlagged

    def best_order(fit: ProbeFit) -> ProbeFit:
        return min((replace(fit, order=order) for order in ORDERS), key=error_mm)

    fit = best_order(with_lag(best_order(ProbeFit(phantom, phantom_to_reference))))
    for which in itertools.product((False, True), repeat=len(phantom.wires)):
        rewired = best_order(replace(fit, phantom=phantom.with_diagonals_reversed(np.array(which))))
        if error_mm(rewired) < 0.5 * error_mm(fit):
            numbers = ", ".join(str(n) for n in np.flatnonzero(which) + 1)
            raise InputError(
                f"The diagonal of N {numbers} runs the other way than the device set says: so reversed, the "
                f"error falls from {error_mm(fit):.1f} to {error_mm(rewired):.1f} mm. Rewire the phantom, "
                "or correct its PhantomDefinition."
            )
    freed = replace(fit, frees_phantom=True)
    if gains(freed, fit, 0.1):
        fit = replace(with_lag(replace(freed.fitted(scan), frees_phantom=False)), frees_phantom=True)
    return fit.fitted(scan)


def missing_motions(scan: WireScan, fit: ProbeFit) -> list[str]:
    """What the sweep lacked for the phantom's pose to be checked."""
    from scipy.spatial.transform import Rotation

    poses = scan.track.poses[scan.frames]
    turns = Rotation.from_matrix(poses[np.isfinite(poses[:, 0, 0]), :3, :3])
    in_image = (turns.mean().inv() * turns).as_rotvec(degrees=True) @ with_unit_axes(fit.image_to_probe)[
        :3, :3
    ]
    return [
        f"{motion} (±{spread:.0f}°; ±15° is enough)"
        for motion, spread in zip(_MOTIONS, in_image.std(0), strict=True)
        if spread < 12
    ]


def spread_mm(scan: WireScan, fit: ProbeFit) -> float:
    """How far the middle dots stray from one line. Along a line alone, the image's plane is open."""
    middles = scan.dots[:, :, 1].reshape(-1, 2) @ fit.image_to_probe[:3, :2].T
    return float(np.sqrt(max(np.linalg.eigvalsh(np.cov(middles.T))[1], 0)))
