"""Distances between an ultrasound surface and a reference model."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..core.surface import Surface
from ..core.tissues import Side
from .expected_error import Budget, ErrorPart, ExpectedError, reference_errors, scan_errors
from .intact_part import Piece, register_scan
from .misfit import Misfit, judge_misfit, with_misfit_maps
from .part_summary import PartSummary
from .parts import on_other_bones
from .registration import Registration
from .sides import matching_side, model_kind

_WHISKER_IQRS = 1.5  # Tukey's rule for a box plot
_WITHIN_MM = 2  # the limit in the name of `within_2_mm`
_APART_MM = 15.0  # unregistered models that nowhere come closer are not in one coordinate frame
_SAMPLES_PER_MM2 = 6  # of the reference, for the distances back to the scan and for the coverage
_FEWEST_SAMPLES = 5_000  # keeps the percentiles of a small reference steady
_MOST_SAMPLES = 40_000  # bounds the time for a whole bone
_SEEN_RATIO = 2  # a point of the reference may lie so many times as far from the scan as the scan from it
_SEEN_MARGIN_MM = 3  # added to that limit, and to the box around the scan in which points are tried


@dataclass(frozen=True)
class Distances:
    """Statistics of the unsigned distances from one surface's points to the other surface."""

    mean_mm: float
    sd_mm: float
    rms_mm: float
    min_mm: float
    q1_mm: float
    median_mm: float
    q3_mm: float
    p95_mm: float
    max_mm: float
    within_2_mm: float  # as a share
    count: int
    whisker_low_mm: float  # Tukey's
    whisker_high_mm: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Distances":
        """Summarise the distances of single points.

        Args:
            values: (n,) in mm; at least one.
        """
        low, q1, median, q3, p95, high = np.percentile(values, (0, 25, 50, 75, 95, 100)).tolist()
        reach_mm = _WHISKER_IQRS * (q3 - q1)
        within_whiskers = values[(values >= q1 - reach_mm) & (values <= q3 + reach_mm)]
        return cls(
            mean_mm=float(values.mean()),
            sd_mm=float(values.std()),
            rms_mm=float(np.sqrt(np.mean(values**2))),
            min_mm=low,
            q1_mm=q1,
            median_mm=median,
            q3_mm=q3,
            p95_mm=p95,
            max_mm=high,
            within_2_mm=float(np.mean(values <= _WITHIN_MM)),
            count=len(values),
            whisker_low_mm=float(within_whiskers.min()),
            whisker_high_mm=float(within_whiskers.max()),
        )

    def __str__(self) -> str:
        return (
            f"RMS {self.rms_mm:.2f} mm, mean {self.mean_mm:.2f} ± {self.sd_mm:.2f}, "
            f"median {self.median_mm:.2f}, 95% within {self.p95_mm:.2f}"
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    """How a scanned surface differs from a reference model. Both meshes are in the scan's RAS mm."""

    us_to_reference: Distances  # over the parts that can be the modelled bone's
    whole_scan: Distances  # likewise, but over every part
    parts: PartSummary
    reference_to_us: Distances | None  # over the part of the reference that was seen
    coverage: float  # that part's share of the reference's matched side
    side: Side
    registration: Registration
    misfit: Misfit
    surface: Surface  # the whole ultrasound surface, with maps of its distances, misfit and parts
    registered: Surface  # the whole reference, moved onto it
    pieces: tuple[Piece, ...]  # the part that was fitted, then the fragments; none if all was fitted

    @property
    def expected_error_mm(self) -> float:
        """The RMS distance that the scan's and the reference's own errors explain."""
        return self.misfit.expected.total_mm

    @property
    def exceeds_scan_error(self) -> bool:
        """Whether the misfit's size or pattern is more than those errors explain."""
        return self.misfit.cause is not None

    @property
    def parts_message(self) -> str | None:
        """Which parts of the scan lie off the model, and whether they were counted. None if none does."""
        return self.parts.message(self.whole_scan.rms_mm)

    def with_apart(self, others: Surface) -> "Comparison":
        """A copy whose account of the whole scan includes bones that were never part of the surface.

        Args:
            others: Those that the scan has kept apart, in its RAS mm.
        """
        distances_mm = matching_side(self.registered, self.side).closest(others.vertices)[0]
        whole_scan = Distances.of(np.concatenate([self.surface.maps["distance_mm"], distances_mm]))
        return replace(self, whole_scan=whole_scan, parts=self.parts.with_apart(others, distances_mm))

    def with_model_changed(self, matrix: np.ndarray) -> "Comparison":
        """The same scan against a scaled or mirrored model, which is registered anew.

        Args:
            matrix: (4, 4) what is done to `registered`.
        """
        model, all_parts = self.registered.moved(matrix), bool(self.surface.maps["compared"].all())
        matched = matching_side(model, self.side)
        return _compared(self.surface, model, matched, self.side, self.misfit.expected, all_parts)

    def to_dict(self) -> dict[str, Any]:
        """What results.json holds under `comparison`."""
        return {
            "us_to_reference": asdict(self.us_to_reference),
            "reference_to_us": asdict(self.reference_to_us) if self.reference_to_us else None,
            "whole_scan": asdict(self.whole_scan),
            "parts": self.parts.to_dict() | {"message": self.parts_message},
            "coverage": self.coverage,
            "reference_surface": self.side,
            "registration": self.registration.to_dict(),
            "exceeds_scan_error": self.exceeds_scan_error,
            "expected_error_mm": self.expected_error_mm,
            "expected_error": self.misfit.expected.to_dict(),
            "misfit": self.misfit.to_dict(),
        }

    def __str__(self) -> str:
        lines = [
            self.misfit.message,
            f"Ultrasound to reference: {self.us_to_reference}",
            f"Reference to ultrasound: {self.reference_to_us or 'no overlap'}",
            f"Whole scan to reference: {self.whole_scan}" if self.parts.left_out else None,
            f"Coverage: {self.coverage:.0%} of the reference's {self.side} surface",
            self.parts_message,
            self.registration.message,
        ]
        return "\n".join(filter(None, lines))


def compare_surfaces(
    surface: Surface,
    reference: Surface,
    side: Side = "articular",
    should_register: bool = True,
    start: np.ndarray | None = None,
    breaks: np.ndarray | None = None,
    all_parts: bool = False,
    budget: Budget | None = None,
    model_errors: tuple[ErrorPart, ...] | None = None,
) -> Comparison:
    """Move a reference onto a scanned surface, and measure the distances both ways.

    Args:
        surface: The scan, in RAS mm. It is not changed.
        reference: The model, in RAS mm.
        side: The side to compare, of whichever of the two is a shell.
        should_register: False compares the two where they lie.
        start: A (4, 4) reference-to-scan transform from landmarks, which replaces the global search.
        breaks: (n, 3) points of fracture lines on the scan, in mm. If given, even empty, or if the model
            shows a fragment, only the intact part is registered. The distances still include the fragments.
        all_parts: Whether parts that seem to be other bones count too. Beside a fracture line they always do.
        budget: The scan's own account of its errors. Without one, a figure is assumed.
        model_errors: The reference's, if more is known of them than its mesh shows.
    """
    if not len(surface.triangles):
        raise InputError("The surface to compare is empty. Scan the joint first.")
    if model_kind(surface) == "shell":
        surface = matching_side(surface, side)
    matched = matching_side(reference, side)
    expected = ExpectedError(
        scan_errors(surface, budget, should_register), model_errors or reference_errors(matched)
    )
    all_parts = all_parts or (breaks is not None and len(breaks) > 0)
    return _compared(surface, reference, matched, side, expected, all_parts, should_register, start, breaks)


def _compared(
    surface: Surface,
    reference: Surface,
    matched: Surface,
    side: Side,
    expected: ExpectedError,
    all_parts: bool,
    should_register: bool = True,
    start: np.ndarray | None = None,
    breaks: np.ndarray | None = None,
) -> Comparison:
    """The work of `compare_surfaces`, once the reference's matching side and the errors are known."""
    if should_register:
        (registration, is_other), pieces = register_scan(surface, matched, start, breaks, all_parts)
        matched = matched.moved(registration.reference_to_us)
    else:
        registration, pieces = Registration("none", np.eye(4)), ()
        is_other = np.zeros(len(surface.vertices), bool) if all_parts else on_other_bones(surface, matched)

    surface = _with_distance_maps(surface.with_maps(part=surface.parts, compared=~is_other), matched)
    distances_mm = surface.maps["distance_mm"]
    if not should_register and distances_mm.min() > _APART_MM:
        raise InputError(
            f"The two models lie {distances_mm.min():.0f} mm apart. Let them be registered, or check "
            "whether the files are RAS or LPS (--reference-space)."
        )
    registered = reference.moved(registration.reference_to_us)
    surface = with_misfit_maps(surface, expected, matched, registered)
    own = surface.with_vertices(~is_other) if is_other.any() else surface
    intact = surface.with_vertices(pieces[0].vertices) if pieces else own
    seen = _seen_part(own, matched)
    return Comparison(
        us_to_reference=Distances.of(distances_mm[~is_other]),
        whole_scan=Distances.of(distances_mm),
        parts=PartSummary.of(surface),
        reference_to_us=Distances.of(seen.distances_mm) if len(seen.distances_mm) else None,
        coverage=seen.share,
        side=side,
        registration=registration,
        misfit=judge_misfit(own, intact, matched, expected, may_be_mirrored=should_register),
        surface=surface,
        registered=registered,
        pieces=pieces,
    )


def _with_distance_maps(surface: Surface, reference: Surface) -> Surface:
    """A copy that faces the same way as the reference, with each vertex's distance from it."""
    distances_mm, triangles, places = reference.closest(surface.vertices)
    normals = reference.interpolate(reference.normals, triangles, places)
    offsets = surface.vertices - reference.interpolate(reference.vertices, triangles, places)
    signed_mm = np.copysign(distances_mm, np.einsum("ni,ni->n", offsets, normals))
    maps = {**surface.maps, "distance_mm": distances_mm, "signed_distance_mm": signed_mm}
    mapped = Surface(surface.vertices, surface.triangles, maps)
    faces_other_way = np.einsum("ni,ni,n->", mapped.normals, normals, maps["compared"]) < 0
    return mapped.flipped() if faces_other_way else mapped


class _SeenPart(NamedTuple):
    distances_mm: np.ndarray  # from its sample points to the scan
    share: float  # of the reference's area


def _seen_part(surface: Surface, reference: Surface) -> _SeenPart:
    """The part of the reference that lies opposite a surface with distance maps."""
    count = int(np.clip(_SAMPLES_PER_MM2 * reference.area_mm2, _FEWEST_SAMPLES, _MOST_SAMPLES))
    points, normals = reference.sample(count)
    margin_mm = surface.maps["distance_mm"].max() + _SEEN_MARGIN_MM
    low = surface.vertices.min(0) - margin_mm
    high = surface.vertices.max(0) + margin_mm
    is_near = ((points > low) & (points < high)).all(1)
    distances_mm, triangles, places = surface.closest(points[is_near])
    surface_normals = surface.interpolate(surface.normals, triangles, places)
    faces_same_way = np.einsum("ni,ni->n", normals[is_near], surface_normals) > 0
    # Far folds of the reference can also face the surface, which then has a much nearer partner.
    partner_mm = surface.interpolate(surface.maps["distance_mm"], triangles, places)
    is_partner = distances_mm < _SEEN_RATIO * partner_mm + _SEEN_MARGIN_MM
    is_seen = ~surface.is_border(triangles, places) & faces_same_way & is_partner
    return _SeenPart(distances_mm[is_seen], float(is_seen.sum() / len(points)))
