"""The fragments that a reference shows: how far each lies from where it belongs, and what else lies off."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..comparison.bodies import Body, Sites, noise_mm, turn_deg
from ..comparison.distances import Comparison
from ..comparison.intact_part import rigid_pieces
from ..comparison.sides import matching_side
from ..core.transforms import apply, unit

Position = Literal["sunk", "proud", "tilted", "level"]

DETERMINED_MM = 0.5  # the shape determines a fragment's pose if its shift is known this well
DETERMINED_DEG = 3.0  # and its rotation this well
_PATCH_MM2 = 25.0  # of surface that shares one error, and so counts as one measurement
_ERROR_SDS = 2.0  # a pose's error is under so many of its standard deviations in 95% of fragments
_RIVAL_RATIO = 1.3  # a pose with up to this times the best RMS misfit may be the true one
_STIFFNESSES = (1e-3, 1e-2, 1e-1)  # of the springs that seek a smaller motion, from slack to taut
_LEVEL_MM = 0.3  # a fragment whose mean height is less is neither sunk nor proud
_LEAST_TILT_DEG = 3.0  # a smaller tilt is within the error of any pose
_PLACE_NOISES = (
    7  # a place lies so many times the intact part's noise off the model; a wrong model's seldom do
)
_LEAST_PLACE_MM = 0.7  # however small that noise, since a healthy model is as wrong in places
_LEAST_PLACE_MM2 = 8.0  # clear of the scan's rim; a few frames' shared mistake can cover less
_BESIDE_FRAGMENT_MM = 2.0  # the scan blends a fragment's edge into the rest over this distance


@dataclass(frozen=True, eq=False)
class Fragment:
    """A piece of the joint that has moved as one against the intact part. All is in the scan's RAS mm."""

    area_mm2: float  # of its scanned surface
    centre: np.ndarray  # that surface's centroid, where it lies now
    shift_mm: float  # of that centroid from where it belongs; a lower bound unless `is_determined`
    rotation_deg: float  # likewise
    motion: np.ndarray  # (4, 4) from where it belongs to where it lies; one of many unless `is_determined`
    height_mm: float  # its mean height over the surface that the reference shows; negative if sunk
    position: Position
    is_determined: bool  # whether its shape, and the intact part's, fix the motion

    @property
    def message(self) -> str:
        """The finding in one sentence."""
        lie = {
            "sunk": f"is sunk by {-self.height_mm:.1f} mm on average",
            "proud": f"stands proud by {self.height_mm:.1f} mm on average",
            "tilted": "is tilted",
            "level": "is level with the joint",
        }[self.position]
        motion = self.describe_motion("from where it belongs")
        return f"A fragment of {self.area_mm2:.0f} mm² {lie}, and {motion}."

    def describe_motion(self, origin: str) -> str:
        """The clause that gives its shift and rotation.

        Args:
            origin: The words for what they are measured from.
        """
        if self.is_determined:
            return f"has shifted {self.shift_mm:.1f} mm and turned {self.rotation_deg:.0f}° {origin}"
        turn = f" and turned at least {self.rotation_deg:.0f}°" if round(self.rotation_deg) else ""
        return (
            f"has shifted at least {self.shift_mm:.1f} mm{turn} {origin} "
            "(the scanned shape is too even to show all sliding or turning)"
        )

    def to_dict(self) -> dict[str, Any]:
        """An entry of `fracture.fragments` in results.json."""
        return {
            "area_mm2": self.area_mm2,
            "centre_ras_mm": self.centre.round(3).tolist(),
            "shift_mm": self.shift_mm,
            "rotation_deg": self.rotation_deg,
            "motion": self.motion.tolist(),
            "height_mm": self.height_mm,
            "position": self.position,
            "determined": self.is_determined,
            "message": self.message,
        }


@dataclass(frozen=True, eq=False)
class UnexplainedPlace:
    """Surface that lies clearly off a reference that fits the rest, and that no rigid motion puts back."""

    points: np.ndarray  # (n, 3) in RAS mm, about a millimetre apart
    area_mm2: float
    height_mm: float  # the furthest that it lies off; negative if below the reference

    @property
    def message(self) -> str:
        """The finding in one sentence."""
        side, causes = (
            ("below", "a defect or a dent") if self.height_mm < 0 else ("above", "a flap or a loose body")
        )
        return (
            f"{self.area_mm2:.0f} mm² of the surface lies up to {abs(self.height_mm):.1f} mm {side} the "
            f"reference, and could be {causes}, or a tilted fragment."
        )

    def to_dict(self) -> dict[str, Any]:
        """The place as results.json holds it."""
        figures = {"area_mm2": self.area_mm2, "height_mm": self.height_mm, "message": self.message}
        return {"points_ras_mm": self.points.round(3).tolist(), **figures}


@dataclass(frozen=True, eq=False)
class Displacements:
    """All that a reference shows to be out of place."""

    fragments: tuple[Fragment, ...]  # the largest first
    unexplained: tuple[UnexplainedPlace, ...]
    fragment_map: np.ndarray  # for each vertex of the compared surface: its fragment, from 1, or else 0


def find_fragments(comparison: Comparison) -> Displacements:
    """Measure the fragments of a compared surface, and find the places that lie off for another reason.

    Args:
        comparison: Of the scan with its own MRI or CT, the mirrored other limb, or a later scan.
    """
    scan, model = comparison.surface, matching_side(comparison.registered, comparison.side)
    pieces = comparison.pieces
    if comparison.registration.method == "none":
        pieces = rigid_pieces(scan, scan.maps["compared"], model)
    sites = Sites(scan, model)
    is_own = scan.maps["compared"][sites.vertices]
    bodies = [Body(piece.vertices[sites.vertices], piece.to_home) for piece in pieces]
    intact, *moved = bodies or [Body(is_own, np.eye(4))]
    numbers = np.zeros(len(scan.vertices), np.int32)
    for number, piece in enumerate(pieces[1:], 1):
        numbers[piece.vertices] = number
    return Displacements(
        fragments=tuple(_measured(sites, intact, each) for each in moved),
        unexplained=_unexplained(sites, intact, moved, is_own, comparison.expected_error_mm),
        fragment_map=numbers,
    )


def _measured(sites: Sites, intact: Body, fragment: Body) -> Fragment:
    weights = sites.areas_mm2[fragment.sites]
    centre = np.average(sites.points[fragment.sites], 0, weights)
    anchors = sites.anchors(fragment.sites)
    middle = np.append(centre, 1)[None]
    base, best = (sites.tethered(each, each.pose, anchors, 0) for each in (intact, fragment))
    spread = _pose_covariance(sites, base, centre) + _pose_covariance(sites, best, centre)
    error_rad, error_mm = (_ERROR_SDS * np.sqrt(np.trace(spread[part, part])) for part in np.s_[:3, 3:])
    is_determined = bool(error_mm < DETERMINED_MM and np.degrees(error_rad) < DETERMINED_DEG)
    if is_determined:
        motion = least_shifted = least_turned = np.linalg.inv(best.pose) @ base.pose
    else:
        motion, least_shifted, least_turned = (
            _least_motion(sites, base, best, each) for each in (anchors, middle, anchors - middle)
        )
    heights = sites.heights(intact.pose, fragment.sites)
    normal = unit(weights @ sites.heights(fragment.pose, fragment.sites).normals)
    normal = normal @ fragment.pose[:3, :3]
    is_over = ~heights.is_beyond
    if is_over.mean() > 0.5:
        height_mm = float(np.average(heights.signed_mm[is_over], weights=weights[is_over]))
    else:
        height_mm = float((centre - apply(np.linalg.inv(motion), centre)) @ (normal @ motion[:3, :3]))
    return Fragment(
        area_mm2=float(weights.sum()),
        centre=centre,
        shift_mm=float(np.linalg.norm(apply(np.linalg.inv(least_shifted), centre) - centre)),
        rotation_deg=turn_deg(np.eye(4), least_turned),
        motion=motion,
        height_mm=height_mm,
        position=_position(height_mm, float(normal @ motion[:3, :3] @ normal)),
        is_determined=is_determined,
    )


def _position(height_mm: float, tilt_cosine: float) -> Position:
    if abs(height_mm) >= _LEVEL_MM:
        return "sunk" if height_mm < 0 else "proud"
    return "tilted" if tilt_cosine < np.cos(np.radians(_LEAST_TILT_DEG)) else "level"


def _pose_covariance(sites: Sites, body: Body, centre: np.ndarray) -> np.ndarray:
    """Of a body's rotation in radians and of the shift in mm that its pose gives a point, as (6, 6)."""
    heights = sites.heights(body.pose)
    normals = heights.normals @ body.pose[:3, :3]
    # A rough model's normals jitter, which would pass for stiffness unless they were averaged.
    slopes = np.column_stack([np.cross(sites.points - centre, normals), normals]) * body.sites[:, None]
    slopes = np.column_stack([sites.averaged(each)[body.sites] for each in slopes.T])
    slopes /= sites.averaged(body.sites)[body.sites, None]
    information = slopes.T * sites.areas_mm2[body.sites] @ slopes / _PATCH_MM2
    return noise_mm(heights.signed_mm[body.sites]) ** 2 * np.linalg.inv(information + 1e-9 * np.eye(6))


def _least_motion(sites: Sites, intact: Body, fragment: Body, anchors: np.ndarray) -> np.ndarray:
    """Of the motions that fit about as well as the best, the one that moves some anchors least."""

    def drawn(body: Body, target: np.ndarray) -> Body:
        limit_mm = _RIVAL_RATIO * noise_mm(sites.heights(body.pose, body.sites).signed_mm)
        for stiffness in _STIFFNESSES:
            trial = sites.tethered(body, target, anchors, stiffness)
            if noise_mm(sites.heights(trial.pose, body.sites).signed_mm) > limit_mm:
                break
            body = trial
        return body

    fragment = drawn(fragment, intact.pose)
    return np.linalg.inv(fragment.pose) @ drawn(intact, fragment.pose).pose


def _unexplained(
    sites: Sites, intact: Body, fragments: list[Body], is_own: np.ndarray, expected_mm: float
) -> tuple[UnexplainedPlace, ...]:
    heights = sites.heights(intact.pose)
    is_judged = is_own & ~heights.is_beyond
    if fragments:
        is_judged &= (
            sites.from_homes_mm(sites.points, [each._replace(pose=np.eye(4)) for each in fragments])
            > _BESIDE_FRAGMENT_MM
        )
    if not is_judged.any():
        return ()
    scatter_mm = noise_mm(heights.signed_mm[is_judged])
    if scatter_mm > expected_mm:
        return ()
    is_off = is_judged & (np.abs(heights.signed_mm) > max(_PLACE_NOISES * scatter_mm, _LEAST_PLACE_MM))
    return tuple(
        UnexplainedPlace(
            sites.points[region], sites.area_mm2(region), float(max(heights.signed_mm[region], key=abs))
        )
        for region in sites.regions(is_off, _LEAST_PLACE_MM2)
        if sites.area_mm2(region & sites.is_inner) >= _LEAST_PLACE_MM2
    )
