"""Whether a model misfits a scan by more than their errors explain, where, and what could cause it.

A rigid fit hides most of a wrong size or a wrong side, so the misfit's pattern is tested as well as its size.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from ..core.surface import Surface
from ..core.transforms import MIRROR, rigid
from .expected_error import ExpectedError
from .icp import PatchFit, cell_keys
from .parts import TOUCHING_MM
from .registration import register

Cause = Literal["mirrored", "scale", "fragment", "shape"]

_SMOOTHING_MM = 0.8  # SD of the averaging that takes the scan's speckle out of the misfit
_MOST_SMOOTHING_ROUNDS = 50  # bounds the time for a very fine mesh
_VARIANCE_PER_ROUND = 1 / 3  # of squared edge lengths, by which one round of averaging spreads a value
_RIM_MM = 2.0  # the width of a scan's edge, where few and steep beams curl the surface
_FAR_RIM_MM = 2.0  # which takes it less far than this from the right model
_LIMIT_SDS = 2  # the right model lies within this many expected errors in 95% of places
_GROSS_SDS = 3  # and beyond this many in 0.3%
_LEAST_GROSS_MM2 = 10.0  # a smaller area that far off is a speck, as at the scan's rim
_LEAST_GROSS_SHARE = 0.01  # of the scan's area, since a long scan has more specks
_MEDIAN_PER_SD = 0.675  # of a Gaussian error's size
_LEAST_CLOSE_SHARE = 0.6  # of the area within that median; another person's model has under a half
_REGION_MM = 3.0  # the side of the cubes in which residuals are averaged when a cause is tried
_LEAST_SCALE_ERROR = 0.025  # half of the 5% to be caught; the right model's estimate is within about 1%
_MOST_SCALE_ERROR = 0.3  # beyond this the estimate only shrinks the scan onto a flat part of the model
_EXPLAINED_SHARE = 0.75  # a cause must leave under this share of the RMS misfit, or about half its square
_EXPLAINED_SDS = 1.5  # and under this many expected errors, or it only bends one wrong shape towards another
_MIRROR_TRIAL_SHARE = 0.5  # of the scan's error, as the right model fits; it is not tried mirrored, for speed
_LEAST_RESIDUAL_MM = 0.02  # a smaller one says more about the two meshes than about the bone


class Correction(NamedTuple):
    """A scaling or mirroring of the model, and what it does for the surface on which it was tried."""

    matrix: np.ndarray  # (4, 4) from the model as it was compared to the corrected one, in the scan's RAS mm
    before_mm: float  # the RMS misfit of that surface, averaged over regions
    after_mm: float
    is_of_part: bool = False  # whether that surface is less than the whole scan
    scale: float | None = None  # the model's size over the scan's, unless it is mirrored


@dataclass(frozen=True)
class Misfit:
    """What lies between a scan and a model beyond the scan's speckle."""

    expected: ExpectedError
    rms_mm: float
    area_mm2: float  # that lies further than `limit_mm` from the model
    largest_mm: float
    largest_at: tuple[float, ...]  # RAS mm
    is_largest_proud: bool  # whether the scan lies outside the model there
    cause: Cause | None  # the likeliest; None if the errors explain the misfit
    correction: Correction | None = None  # if the model is mirrored or of the wrong size

    @property
    def scale(self) -> float | None:
        """The model's size over the scan's, if that is the cause."""
        return self.correction.scale if self.correction else None

    @property
    def limit_mm(self) -> float:
        """The distance beyond which a place counts as not fitting."""
        return _LIMIT_SDS * self.expected.total_mm

    @property
    def message(self) -> str:
        """The verdict for the report and the panel, with its likely causes and what was assumed."""
        expected_mm = self.expected.total_mm
        if self.cause is None:
            sentences = [
                f"The model fits the scan within their own errors ({self.rms_mm:.2f} mm RMS, where "
                f"{expected_mm:.2f} mm is expected). A smaller difference cannot be seen, nor one of under "
                f"{_FAR_RIM_MM:g} mm at the scan's rim."
            ]
        else:
            sentences = [self._finding, self._place, _ADVICE[self.cause]]
        return " ".join([*sentences, *self.expected.assumptions])

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds under `comparison.misfit`."""
        return {
            "rms_mm": self.rms_mm,
            "limit_mm": self.limit_mm,
            "area_beyond_limit_mm2": self.area_mm2,
            "largest_mm": self.largest_mm,
            "largest_at_ras_mm": list(self.largest_at),
            "likely_cause": self.cause,
            "scale": self.scale,
            "message": self.message,
        }

    @property
    def _finding(self) -> str:
        if self.cause == "fragment":
            return "Part of the scan lies off the model, though the rest fits it."
        if self.correction:
            return f"The model does not match the scan: {_describe(self.correction)}"
        return (
            f"The model does not match the scan: they differ by more than their own errors explain "
            f"({self.rms_mm:.2f} mm RMS, where {self.expected.total_mm:.2f} mm is expected)."
        )

    @property
    def _place(self) -> str:
        at = ", ".join(str(round(each)) for each in self.largest_at)
        side = "above" if self.is_largest_proud else "below"
        worst = (
            f"The misfit is largest at RAS ({at}) mm, {self.largest_mm:.1f} mm {side} the model's surface."
        )
        if round(self.area_mm2) == 0:
            return worst
        return (
            f"{worst} {self.area_mm2:.0f} mm² lies over {self.limit_mm:.2f} mm from the model, as the "
            "misfit's map shows."
        )


def _describe(correction: Correction) -> str:
    change = f"from {correction.before_mm:.2f} to {correction.after_mm:.2f} mm RMS"
    effect = f"takes the misfit {change}."
    if correction.is_of_part:
        effect = (
            f"takes the misfit of the scan's main part {change}. The rest is not in these figures, and "
            "may be a displaced fragment or another bone."
        )
    if (scale := correction.scale) is None:
        return f"it fits better mirrored, which {effect}"
    return f"it seems {abs(scale - 1):.0%} too {'large' if scale > 1 else 'small'}. Scaling it {effect}"


_ADVICE = {
    "fragment": (
        "A displaced fragment or a defect looks like this, as does a bone that the model lacks. Check too "
        "that the model is of this patient and side."
    ),
    "mirrored": (
        "Either the model is of the other side (check --mirror-reference), or the ultrasound image is "
        "flipped (check its orientation and the calibration)."
    ),
    "scale": (
        "Check that it is this patient's and recent, its voxel size, and the pixel size in the probe's "
        "calibration."
    ),
    "shape": (
        "It may be another person's or the other side's, of the wrong scale, or from thick slices. Otherwise "
        "a fragment may be displaced, the image flipped or the calibration wrong, or the limb may have moved."
    ),
}


def with_misfit_maps(surface: Surface, expected: ExpectedError, side: Surface, whole: Surface) -> Surface:
    """A copy with `misfit_mm`, the signed distance without speckle, and `excess_mm`, its size over the limit.

    The map `judged` leaves out the scan's rim, which is less exact than its error says, unless it is far off.
    The rim has an excess only where that continues one further in.

    Args:
        surface: The scan, with its maps `signed_distance_mm` and `compared`.
        expected: The errors that set the limit.
        side: The matching side of the reference, where it was compared.
        whole: All of the reference, likewise. It stands in where the side of a coarse model has holes.
    """
    signed_mm = surface.maps["signed_distance_mm"].copy()
    if (is_beyond := side.is_border(*side.closest(surface.vertices)[1:])).any():
        signed_mm[is_beyond] = np.copysign(
            whole.closest(surface.vertices[is_beyond])[0], signed_mm[is_beyond]
        )
    starts, ends = surface.vertices[surface.edges.T]
    round_mm2 = _VARIANCE_PER_ROUND * np.mean(np.sum((starts - ends) ** 2, axis=1))
    misfit_mm = surface.smoothed(signed_mm, int(min(_SMOOTHING_MM**2 / round_mm2, _MOST_SMOOTHING_ROUNDS)))
    excess_mm = (np.abs(misfit_mm) - _LIMIT_SDS * expected.total_mm).clip(0)
    inset_mm = cKDTree(surface.vertices[surface.on_border]).query(surface.vertices)[0]
    is_inner = inset_mm >= min(_RIM_MM, np.median(inset_mm))  # a narrow scan has a narrower rim
    is_judged = is_inner | (np.abs(misfit_mm) > _FAR_RIM_MM)
    nearest_judged = cKDTree(surface.vertices[is_judged]).query(surface.vertices)[1]
    excess_mm *= (excess_mm[is_judged][nearest_judged] > 0) & surface.maps["compared"]
    return surface.with_maps(misfit_mm=misfit_mm, excess_mm=excess_mm, judged=is_judged)


def judge_misfit(
    scan: Surface, intact: Surface, model: Surface, expected: ExpectedError, may_be_mirrored: bool
) -> Misfit:
    """Set a misfit against the expected error, and look for its cause.

    Args:
        scan: The compared parts, with the maps of `with_misfit_maps`.
        intact: The part of them that is not known to be displaced, with the same maps.
        model: The matching side of the reference, where it was compared.
        expected: The errors of both.
        may_be_mirrored: Whether to try the model's mirror image, which takes another registration.
    """
    area_mm2 = float(scan.vertex_areas @ (scan.maps["excess_mm"] > 0))
    is_split = len(intact.vertices) < len(scan.vertices)
    with_rim = _parts_on_model(intact)
    is_part = len(with_rim.vertices) < len(scan.vertices)
    scan, intact = _judged(scan), _judged(with_rim)
    sizes_mm, expected_mm = np.abs(scan.maps["misfit_mm"]), expected.total_mm
    cause: Cause | None = None
    if correction := _scaling(intact, model, expected_mm):
        cause = "scale"
        exact = _scaling(with_rim, model, expected_mm) or correction  # if the rim bears it out
        correction = correction._replace(matrix=exact.matrix, scale=exact.scale, is_of_part=is_part)
    elif may_be_mirrored and is_split and (correction := _mirroring_whole(scan, model, expected)):
        cause = "mirrored"
    elif may_be_mirrored and (correction := _mirroring(intact, model, expected)):
        cause, correction = "mirrored", correction._replace(is_of_part=is_part)
    elif _is_too_large(scan, expected_mm):
        is_local = not _is_too_large(intact, expected_mm) or _is_gross_in_part(intact, expected_mm)
        cause = "fragment" if is_local else "shape"
    return Misfit(
        expected=expected,
        rms_mm=_rms_mm(scan),
        area_mm2=area_mm2,
        largest_mm=float(sizes_mm.max()),
        largest_at=tuple(scan.vertices[sizes_mm.argmax()].tolist()),
        is_largest_proud=bool(scan.maps["misfit_mm"][sizes_mm.argmax()] > 0),
        cause=cause,
        correction=correction,
    )


def _judged(scan: Surface) -> Surface:
    part = scan.with_vertices(scan.maps["judged"])
    return part if len(part.triangles) else scan


def _parts_on_model(scan: Surface) -> Surface:
    """Without separate parts that nowhere touch the model, which would drown any pattern in the rest."""
    touches = np.isin(scan.pieces, scan.pieces[np.abs(scan.maps["misfit_mm"]) < TOUCHING_MM])
    return scan.with_vertices(touches) if 0 < touches.mean() < 1 else scan


def _rms_mm(scan: Surface) -> float:
    return float(np.sqrt(np.average(scan.maps["misfit_mm"] ** 2, weights=scan.vertex_areas)))


def _is_too_large(scan: Surface, expected_mm: float) -> bool:
    return _rms_mm(scan) > expected_mm or _has_gross_area(scan, expected_mm)


def _has_gross_area(scan: Surface, expected_mm: float) -> bool:
    area_mm2 = scan.vertex_areas @ (np.abs(scan.maps["misfit_mm"]) > _GROSS_SDS * expected_mm)
    return bool(area_mm2 > max(_LEAST_GROSS_MM2, _LEAST_GROSS_SHARE * scan.area_mm2))


def _is_gross_in_part(scan: Surface, expected_mm: float) -> bool:
    """Whether one part lies far off, while the rest fits as the right model would."""
    sizes_mm = np.abs(scan.maps["misfit_mm"])
    is_close = sizes_mm < _MEDIAN_PER_SD * expected_mm
    is_rest = sizes_mm <= _GROSS_SDS * expected_mm
    close_mm2, rest_mm2 = scan.vertex_areas @ is_close, scan.vertex_areas @ is_rest
    return _has_gross_area(scan, expected_mm) and close_mm2 > _LEAST_CLOSE_SHARE * rest_mm2


class _Regions:
    """A scan's residuals against a model, averaged over small cubes, and how motions would change them."""

    def __init__(self, scan: Surface, model: Surface) -> None:
        fit = PatchFit(scan, model)
        signed_mm, jacobian = fit.residuals(np.eye(4))
        arms = fit.points - fit.centre
        _, regions, sizes = np.unique(cell_keys(arms, _REGION_MM), return_inverse=True, return_counts=True)
        growth = np.einsum("ni,ni->n", arms, jacobian[:, 3:])
        columns = (signed_mm, *jacobian.T, np.ones(len(arms)), growth)
        # Weighted so that the length of a column is its RMS over the scan.
        sums = np.column_stack([np.bincount(regions, each) for each in columns])
        table = sums / np.sqrt(sizes * len(arms))[:, None]
        self.residuals_mm, self.changes = table[:, 0], table[:, 1:]
        self.centre = fit.centre
        self.radius_mm = float(np.sqrt(arms.var(0).sum()))

    def fitted(self, count: int) -> tuple[np.ndarray, float]:
        """The best mix of the first changes (six rigid ones, an offset, growth), and the RMS it leaves."""
        amounts = np.linalg.lstsq(self.changes[:, :count], self.residuals_mm)[0]
        return amounts, float(np.linalg.norm(self.residuals_mm - self.changes[:, :count] @ amounts))


def _explains(before_mm: float, after_mm: float, expected_mm: float) -> bool:
    limit_mm = min(_EXPLAINED_SHARE * before_mm, _EXPLAINED_SDS * expected_mm)
    return max(after_mm, _LEAST_RESIDUAL_MM) < limit_mm


def _scaling(scan: Surface, model: Surface, expected_mm: float) -> Correction | None:
    """What brings the model to the scan's size, if a wrong size explains the misfit.

    An even offset is fitted too, since the scan's own error in depth gives one.
    """
    regions = _Regions(scan, model)
    (*_, growth), after_mm = regions.fitted(8)
    is_large = max(_LEAST_SCALE_ERROR, expected_mm / regions.radius_mm) < abs(growth) < _MOST_SCALE_ERROR
    if not is_large or not _explains(regions.fitted(7)[1], after_mm, expected_mm):
        return None
    scale, to_centre = float(1 - growth), rigid(np.zeros(3), -regions.centre)
    matrix = np.linalg.inv(np.diag([scale, scale, scale, 1]) @ to_centre) @ to_centre
    return Correction(matrix, regions.fitted(6)[1], after_mm, scale=scale)


def _mirroring_whole(scan: Surface, model: Surface, expected: ExpectedError) -> Correction | None:
    """The wrong side's model can fit a sound scan in pieces. Mirrored, it fits all as closely as can be."""
    correction = _mirroring(scan, model, expected)
    return correction if correction and correction.after_mm < expected.scan_mm else None


def _mirroring(scan: Surface, model: Surface, expected: ExpectedError) -> Correction | None:
    """What lays the model's mirror image on the scan, if that explains the misfit."""
    known_mm = [part.size_mm for part in expected.reference if not part.is_assumed]
    if _rms_mm(scan) <= max([_MIRROR_TRIAL_SHARE * expected.scan_mm, *known_mm]):
        return None
    matrix = register(scan, model.moved(MIRROR)).reference_to_us @ MIRROR
    before_mm, after_mm = (_Regions(scan, each).fitted(6)[1] for each in (model, model.moved(matrix)))
    return (
        Correction(matrix, before_mm, after_mm) if _explains(before_mm, after_mm, expected.total_mm) else None
    )
