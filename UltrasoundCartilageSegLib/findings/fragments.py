"""The fragments that a reference shows: how far each lies from where it belongs, and what else lies off."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ..comparison.bodies import Body, Sites, first_body, noise_mm, turn_deg
from ..comparison.distances import Comparison
from ..comparison.intact_part import rigid_pieces
from ..comparison.kinks import Kink, best_kink, feigned_turn_deg
from ..comparison.misfit import Misfit
from ..comparison.real_bodies import LEAST_HINGE_DEG
from ..comparison.relative_motion import Estimate, Motion, relative_motion
from ..comparison.sides import matching_side
from ..core.transforms import apply, unit

Position = Literal["sunk", "proud", "tilted", "level"]

DETERMINED_MM = 0.5  # the shape determines a fragment's pose if its shift is known this well
DETERMINED_DEG = 3.0  # and its rotation this well
_LEVEL_MM = 0.3  # a fragment whose mean height is less is neither sunk nor proud
_LEAST_TILT_DEG = 3.0  # a smaller tilt is within the error of any pose
_CLOSE_FIT_MM = 0.18  # RMS; a hinge of 10° hides in a larger misfit, and another person's model leaves more
_MODEL_ERRORS = 2.0  # what lies within so many times the reference's own error of it may be in place
_FEIGNED_TURNS = 1.5  # a turn that a wrong model can feign is suspect, and this many times it is measured
_SPECKLE_RATIO = 1.4  # of a misfit site by site to the same misfit averaged over regions, at the least
_OTHER_BONE_MM = 4.0  # a separate part that is mostly further over the model may be the forearm's
_PLACE_NOISES = 7  # a place lies so many times the noise off the model; a wrong shape adds to that noise
_LEAST_PLACE_MM = 0.7  # however small that noise, since a healthy model is as wrong in places
_LEAST_PLACE_MM2 = 8.0  # clear of the scan's rim; a few frames' shared mistake can cover less
_BESIDE_FRAGMENT_MM = 2.0  # the scan blends a fragment's edge into the rest over this distance


@dataclass(frozen=True, eq=False)
class Fragment:
    """A piece of the joint that has moved as one against the intact part. All is in the scan's RAS mm."""

    area_mm2: float  # of its scanned surface
    centre: np.ndarray  # that surface's centroid, where it lies now
    edge: np.ndarray  # (n, 3) its points that lie nearest to the intact part
    motion: Motion  # from where it belongs to where it lies
    height_mm: float  # its mean height over the surface that the reference shows; negative if sunk
    position: Position

    @property
    def shift_mm(self) -> float | None:
        """Of its centroid from where it belongs, or None if the shapes give only a bound."""
        return _if_known(self.motion.shift_mm, DETERMINED_MM)

    @property
    def rotation_deg(self) -> float | None:
        """Likewise."""
        return _if_known(self.motion.rotation_deg, DETERMINED_DEG)

    @property
    def is_determined(self) -> bool:
        """Whether its shape and the intact part's fix its pose: the directions of both, and their sizes."""
        shift, rotation = self.motion.shift_mm, self.motion.rotation_deg
        return shift.whole_error < DETERMINED_MM and rotation.whole_error < DETERMINED_DEG

    @property
    def message(self) -> str:
        """The finding in one sentence."""
        lie = {
            "sunk": f"is sunk by {-self.height_mm:.1f} mm on average",
            "proud": f"stands proud by {self.height_mm:.1f} mm on average",
            "tilted": "is tilted",
            "level": "is level with the joint",
        }[self.position]
        motion = self._describe_motion("from where it belongs")
        return f"A fragment of {self.area_mm2:.0f} mm² {lie}, and {motion}."

    def _describe_motion(self, origin: str) -> str:
        least_mm = np.floor(10 * self.motion.shift_mm.at_least) / 10
        least_deg = np.floor(self.motion.rotation_deg.at_least)
        shift = f"at least {least_mm:.1f}" if self.shift_mm is None else f"{self.shift_mm:.1f}"
        turn = f"at least {least_deg:.0f}" if self.rotation_deg is None else f"{self.rotation_deg:.0f}"
        clauses = [
            f"shifted {shift} mm" if self.shift_mm is not None or least_mm else None,
            f"turned {turn}°" if self.rotation_deg is not None or least_deg else None,
        ]
        return f"has {' and '.join(filter(None, clauses)) or 'moved'} {origin}"

    def to_dict(self) -> dict[str, Any]:
        """An entry of `fracture.fragments` in results.json."""
        lie = {"height_mm": self.height_mm, "position": self.position}
        return {**self._figures, **lie, "edge_ras_mm": self.edge.round(3).tolist(), "message": self.message}

    def as_motion(self) -> dict[str, Any]:
        """An entry of `reduction.fragments`, where the reference was a later scan."""
        message = f"A fragment of {self.area_mm2:.0f} mm² {self._describe_motion('between the scans')}."
        there = np.linalg.inv(self.motion.matrix).tolist() if self.is_determined else None
        return {**self._figures, "motion": there, "message": message}

    @property
    def _figures(self) -> dict[str, Any]:
        return {
            "area_mm2": self.area_mm2,
            "centre_ras_mm": self.centre.round(3).tolist(),
            "shift_mm": self.shift_mm,
            "rotation_deg": self.rotation_deg,
            "shift_at_least_mm": self.motion.shift_mm.at_least if self.shift_mm is None else None,
            "rotation_at_least_deg": self.motion.rotation_deg.at_least if self.rotation_deg is None else None,
            "motion": self.motion.matrix.tolist() if self.is_determined else None,
            "determined": self.is_determined,
        }


@dataclass(frozen=True, eq=False)
class Displacements:
    """All that a reference shows to be out of place."""

    fragments: tuple[Fragment, ...]  # the largest first
    unexplained: tuple[np.ndarray, ...]  # the points of each place that lies off, and is no rigid fragment
    fragment_map: np.ndarray  # for each vertex of the compared surface: its fragment, from 1, or else 0
    is_angulation_assessed: bool  # whether the reference fits well enough to show a tilted fragment


def find_fragments(comparison: Comparison) -> Displacements:
    """Measure the fragments of a compared surface, and find the places that lie off for another reason.

    Args:
        comparison: Of the scan with its own MRI or CT, the mirrored other limb, or a later scan.
    """
    found = _displacements(comparison)
    if (correction := comparison.misfit.correction) is None:
        return found
    # A wrong size or side excuses only what putting it right removes. It is a guess, so nothing is measured.
    scan, left = comparison.surface, _displacements(comparison.with_model_changed(correction.matrix))
    fragments = (scan.vertices[left.fragment_map == n + 1] for n in range(len(left.fragments)))
    return replace(found, unexplained=(*fragments, *left.unexplained) or found.unexplained)


def _displacements(comparison: Comparison) -> Displacements:
    """What lies off the model as it is."""
    scan, misfit = comparison.surface, comparison.misfit
    numbers = np.zeros(len(scan.vertices), np.int32)
    if comparison.registration.poor_fit:
        return Displacements((), (), numbers, is_angulation_assessed=False)
    sites = Sites(scan, matching_side(comparison.registered, comparison.side))
    pieces = comparison.pieces
    if comparison.registration.method == "none":
        pieces = rigid_pieces(scan, scan.maps["compared"], sites.model)
    is_own, model_mm = scan.maps["compared"][sites.vertices], misfit.expected.reference_mm
    bodies = [Body(piece.vertices[sites.vertices], piece.to_home) for piece in pieces]
    intact, *others = bodies or [Body(is_own, np.eye(4))]
    is_trusted = misfit.cause in (None, "fragment") and (
        not others or sites.noise_mm(intact) < max(_CLOSE_FIT_MM, misfit.expected.total_mm)
    )
    moved = []
    for body, piece in zip(others, pieces[1:], strict=True):
        if _exceeds_model_error(sites, intact, body, model_mm):
            moved.append(body)
            numbers[piece.vertices] = len(moved) if is_trusted else 0
    rest = Body(is_own & ~sites.is_overhead(intact.pose, _OTHER_BONE_MM), intact.pose)
    if moved and is_trusted:
        as_scanned = [each._replace(pose=np.eye(4)) for each in moved]
        is_clear = sites.from_homes_mm(sites.points, as_scanned) > _BESIDE_FRAGMENT_MM
        places = _places_off(sites, rest._replace(sites=rest.sites & is_clear), model_mm)
        fragments = tuple(_measured(sites, intact, each) for each in moved)
        return Displacements(fragments, places, numbers, sites.noise_mm(intact) < _CLOSE_FIT_MM)

    kink = _fitting_kink(sites, rest, misfit)
    places = ()
    if misfit.correction is None:
        places = tuple(sites.points[each.sites] for each in moved) or _places_off(sites, rest, model_mm)
    if kink and kink.is_marked(model_mm) and not places:  # too slight or too small to measure
        places = (sites.points[kink.flap.sites],)
    return Displacements((), places, numbers, is_trusted and kink is not None and not kink.is_marked())


def _exceeds_model_error(sites: Sites, intact: Body, fragment: Body, model_mm: float) -> bool:
    """A model that is wrong is so smoothly: it can feign a slight hinge, but no step and no gap."""
    heights_mm, edge = sites.heights(intact.pose).signed_mm, sites.edge(fragment, intact)

    def lies_off(chosen: np.ndarray) -> bool:
        return bool(np.sqrt(np.mean(heights_mm[chosen] ** 2)) > _MODEL_ERRORS * model_mm)

    is_turned = turn_deg(intact.pose, fragment.pose) > _FEIGNED_TURNS * feigned_turn_deg(model_mm)
    return lies_off(fragment.sites) and (is_turned or not edge.any() or lies_off(edge))


def _fitting_kink(sites: Sites, body: Body, misfit: Misfit) -> Kink | None:
    """The best hinge, if the reference then fits closely, and no worse than it does mirrored or scaled."""
    starts = [body.pose]
    if misfit.cause is not None and sites.noise_mm(body) > _CLOSE_FIT_MM:  # the fit may have split the error
        starts.append(first_body(sites, body.pose, [], may_search=True)[0].pose)
    is_own = sites.scan.maps["compared"][sites.vertices]
    kink = best_kink(sites, starts, is_own)
    limit_mm = min(
        _CLOSE_FIT_MM, _SPECKLE_RATIO * (misfit.correction.after_mm if misfit.correction else np.inf)
    )
    if kink is None or kink.left_mm >= limit_mm:
        return None
    if kink.is_marked() and turn_deg(kink.rest.pose, kink.flap.pose) < LEAST_HINGE_DEG:
        # A scan's rim can curl by as much, so the hinge must show without it.
        return best_kink(sites, [kink.rest.pose], is_own & sites.is_inner) or kink
    return kink


def _measured(sites: Sites, intact: Body, fragment: Body) -> Fragment:
    weights = sites.areas_mm2[fragment.sites]
    centre, moved = sites.centroid(fragment.sites), relative_motion(sites, intact, fragment)
    motion = moved.matrix
    heights = sites.heights(intact.pose, fragment.sites)
    normal = unit(weights @ sites.heights(fragment.pose, fragment.sites).normals)
    normal = normal @ fragment.pose[:3, :3]
    is_over = ~heights.is_beyond
    if is_over.mean() > 0.5:
        height_mm = float(np.average(heights.signed_mm[is_over], weights=weights[is_over]))
    else:
        height_mm = float((centre - apply(np.linalg.inv(motion), centre)) @ (normal @ motion[:3, :3]))
    from_intact_mm = sites.from_homes_mm(apply(fragment.pose, sites.points[fragment.sites]), [intact])
    return Fragment(
        area_mm2=float(weights.sum()),
        centre=centre,
        edge=sites.points[fragment.sites][from_intact_mm < from_intact_mm.min() + _BESIDE_FRAGMENT_MM],
        motion=moved,
        height_mm=height_mm,
        position=_position(height_mm, float(normal @ motion[:3, :3] @ normal)),
    )


def _position(height_mm: float, tilt_cosine: float) -> Position:
    if abs(height_mm) >= _LEVEL_MM:
        return "sunk" if height_mm < 0 else "proud"
    return "tilted" if tilt_cosine < np.cos(np.radians(_LEAST_TILT_DEG)) else "level"


def _if_known(size: Estimate, within: float) -> float | None:
    return size.value if size.error < within else None


def _places_off(sites: Sites, body: Body, model_error_mm: float) -> tuple[np.ndarray, ...]:
    heights = sites.heights(body.pose)
    is_judged = body.sites & ~heights.is_beyond
    if not is_judged.any():
        return ()
    scatter_mm = noise_mm(heights.signed_mm[is_judged])
    limit_mm = max(_PLACE_NOISES * scatter_mm, _LEAST_PLACE_MM, _MODEL_ERRORS * model_error_mm)
    is_off = is_judged & (np.abs(heights.signed_mm) > limit_mm)
    return tuple(
        sites.points[region]
        for region in sites.regions(is_off, _LEAST_PLACE_MM2)
        if sites.area_mm2(region & sites.is_inner) >= _LEAST_PLACE_MM2
    )
