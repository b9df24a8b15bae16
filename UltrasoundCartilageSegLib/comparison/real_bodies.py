"""Decides which of a scan's proposed rigid bodies are fragments.

Another person's elbow also fits well in pieces, each slid to the place that suits it. What sets a fragment
apart is that no smooth bending of the model explains it, or that it turns about its edge without sliding.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from ..core.transforms import apply
from .bodies import LEAST_BODY_MM2, MOST_TURN_DEG, Body, Sites, propose_bodies, settled, turn_deg
from .kinks import Kink, best_kink

_SUSPECT_MM = 0.4  # off the model; a scan of an intact joint seldom is, and a slighter hinge is a kink
_LEAST_SUSPECT_MM2 = 6.0  # clear of the rim; with less, one pose explains the scan and nothing is sought
_MOST_OWN_NOISES = 2.0  # a fragment fits its place within so many times the intact part's noise
_SOUND_FIT_MM = 0.16  # or within this, as a sound scan does where its passes disagree
_LEAST_OFF_NOISES = 4.5  # and lies so many times that noise off the model under any other body's pose
_LEAST_OFF_MM = 0.3  # RMS, however small the noise, since passes can disagree by nearly as much
_PLAIN_GAIN = 2.2  # over a bent model, in RMS misfit; pieces of a wrong model gain up to 2
_HINGE_GAIN = 1.4  # over one rigid fit, for a fragment that is held by its edge
_EVEN_GAIN = 0.9  # over a bent model, which has twelve more ways to follow noise than that fragment
LEAST_HINGE_DEG = 6.5  # a hinge of 10° reads 7° or more, and the other side's model up to 6°
_HINGE_STIFFNESS = 0.03  # a millimetre of slip along the edge costs as much as 0.17 mm RMS of misfit
_HINGE_ROUNDS = 2  # of fitting the fragment and the intact part in turn
_NEAREST_STIFFNESS = 3e-4  # takes back only such sliding as the shape does not resist
_MOST_TAKEN_SHARE = 0.4  # of a fragment's place may be another body's, since both can slide
_MOST_JOINED_SLIP_MM = 5.0  # a scan joins no two surfaces across a larger step
_FURTHEST_HOME_MM = 8.0  # from the rest, once put back; the scan loses some surface on each side of a break
_MOST_OVERHEAD_DEG = 25.0  # of a separate part over the model; turned further, the forearm fits too
_BESIDE_BREAK_MM = 3.0  # further from a known break than its nearest edge, a body is still one of its sides


def real_bodies(
    sites: Sites, pose: np.ndarray, breaks: np.ndarray, hints: Sequence[np.ndarray], may_search: bool
) -> list[Body]:
    """The intact part and then its fragments, or nothing if no fragment is beyond doubt.

    Args:
        sites: The scan and the model.
        pose: (4, 4) scan-to-model, of the scan as a whole.
        breaks: (n, 3) points of fracture lines that are known, in mm.
        hints: Masks of sites that are likely to be in one piece.
        may_search: Whether the intact part may be sought all over the model, instead of near `pose`.
    """
    kink = best_kink(sites, [pose])
    is_off = np.abs(sites.averaged(sites.heights(pose).signed_mm)) > _SUSPECT_MM
    if not _sides_of(kink) and not sites.regions(is_off & sites.is_inner, _LEAST_SUSPECT_MM2):
        return []
    is_beside_break = _is_beside(sites, breaks)
    grown = propose_bodies(sites, pose, [*hints, *(each.sites for each in _sides_of(kink))], may_search)
    hinged = _sides_of(best_kink(sites, [kink.rest.pose if kink else pose, grown[0].pose]))
    proposals = (grown, settled(sites, hinged)) if hinged else (grown,)
    found = [bodies for each in proposals if (bodies := _without_doubtful(sites, each, is_beside_break))]
    return min(found, key=lambda bodies: _misfit(sites, bodies), default=[])


def _is_beside(sites: Sites, breaks: np.ndarray) -> np.ndarray:
    """Whether each site is along a break, whose line runs down the middle of any gap."""
    distances_mm = cdist(sites.points, breaks)
    return (distances_mm < distances_mm.min(0) + _BESIDE_BREAK_MM).any(1)


def _sides_of(kink: Kink | None) -> list[Body]:
    return [kink.rest, kink.flap] if kink and kink.is_marked() else []


def _misfit(sites: Sites, bodies: list[Body]) -> float:
    """The mean distance from the model, up to a limit at which a site also counts if no body has it."""
    sizes_mm = np.full(len(sites.points), _SUSPECT_MM)
    for body in bodies:
        sizes_mm[body.sites] = np.abs(sites.heights(body.pose, body.sites).signed_mm).clip(max=_SUSPECT_MM)
    return float(sizes_mm.mean())


def _without_doubtful(sites: Sites, bodies: list[Body], is_beside_break: np.ndarray) -> list[Body]:
    """The intact part and the fragments that are beyond doubt, or nothing if none is."""
    while len(bodies) > 1:
        intact, *fragments = bodies
        fragments = [
            sites.tethered(each, intact.pose, sites.anchors(each.sites), _NEAREST_STIFFNESS)
            for each in fragments
        ]
        bodies = [intact, *fragments]
        doubtful = _doubtful(sites, bodies, is_beside_break)
        if not doubtful:
            return bodies
        bodies = settled(sites, [each for each in bodies if each is not doubtful[-1]])
    return []


def _doubtful(sites: Sites, bodies: list[Body], is_beside_break: np.ndarray) -> list[Body]:
    """The fragments that may be something else, the largest first."""
    intact, *fragments = bodies
    if impossible := [
        each for each in fragments if not _could_be_fragment(sites, each, bodies, is_beside_break)
    ]:
        return impossible

    def is_plain(fragment: Body) -> bool:
        over_rigid, over_bent = _gains(sites, intact, fragment, intact.sites | fragment.sites)
        if is_beside_break[fragment.sites].any():
            return over_rigid >= _PLAIN_GAIN or over_bent >= _EVEN_GAIN
        return over_bent >= _PLAIN_GAIN

    weak = [each for each in fragments if not is_plain(each)]
    # A slight hinge counts only if it explains all that the plain fragments leave.
    rest = ~sites.is_overhead(intact.pose)
    for plain in (each for each in fragments if all(each is not other for other in weak)):
        rest &= ~plain.sites
    return [each for each in weak if not _is_hinged(sites, intact, each, rest)]


def _could_be_fragment(sites: Sites, fragment: Body, bodies: list[Body], is_beside_break: np.ndarray) -> bool:
    """Whether it fits a free place beside the rest, and no other body's pose explains it."""
    intact, others = bodies[0], [each for each in bodies if each is not fragment]
    points = sites.points[fragment.sites]
    home = apply(fragment.pose, points)
    is_joined = sites.edge(fragment, intact)[fragment.sites]
    slips_mm = np.linalg.norm(home - apply(intact.pose, points), axis=1)[is_joined]
    is_overhead = (
        sites.is_overhead(intact.pose)[fragment.sites].all() and not is_beside_break[fragment.sites].any()
    )
    return (
        turn_deg(intact.pose, fragment.pose) < (_MOST_OVERHEAD_DEG if is_overhead else MOST_TURN_DEG)
        and sites.is_taken(home, others).mean() < _MOST_TAKEN_SHARE
        and sites.from_homes_mm(home, others).min() < _FURTHEST_HOME_MM
        and not (is_joined.mean() > 0.1 and slips_mm.min() > _MOST_JOINED_SLIP_MM)
        and all(_stands_out(sites, intact, fragment, other.pose) for other in others)
    )


def _stands_out(sites: Sites, intact: Body, fragment: Body, other_pose: np.ndarray) -> bool:
    """Whether its own pose explains it about as well as the intact part's does that, and another does not."""
    inner = fragment.sites & sites.is_inner
    if sites.area_mm2(inner) < LEAST_BODY_MM2 / 2:
        return False
    intact_mm, own_mm = sites.noise_mm(intact), sites.noise_mm(fragment)
    off_mm = _rms(sites.heights(other_pose, inner).signed_mm)
    return own_mm < max(_MOST_OWN_NOISES * intact_mm, _SOUND_FIT_MM) and off_mm > max(
        _LEAST_OFF_NOISES * intact_mm, _LEAST_OFF_MM
    )


def _is_hinged(sites: Sites, intact: Body, fragment: Body, chosen: np.ndarray) -> bool:
    """Whether turning about the edge that it shares with the intact part explains the chosen sites."""
    edge = sites.edge(fragment, intact)
    if not edge.any():
        return False
    anchors, share = sites.anchors(edge), fragment.sites.sum() / intact.sites.sum()
    for _ in range(_HINGE_ROUNDS):
        fragment = sites.tethered(fragment, intact.pose, anchors, _HINGE_STIFFNESS)
        intact = sites.tethered(intact, fragment.pose, anchors, _HINGE_STIFFNESS * share)
    over_rigid, over_bent = _gains(sites, intact, fragment, chosen)
    return (
        turn_deg(intact.pose, fragment.pose) >= LEAST_HINGE_DEG
        and over_rigid >= _HINGE_GAIN
        and over_bent >= _EVEN_GAIN
        and _stands_out(sites, intact, fragment, intact.pose)
    )


def _gains(sites: Sites, intact: Body, fragment: Body, chosen: np.ndarray) -> tuple[float, float]:
    """The RMS misfit that one rigid fit leaves, then one that may bend the model, over that of two bodies."""
    chosen = chosen & sites.is_inner
    heights_mm, _, feet, normals = sites.heights(intact.pose, chosen)
    split_mm = np.where(fragment.sites[chosen], sites.heights(fragment.pose, chosen).signed_mm, heights_mm)
    arms = feet - feet.mean(0)
    moving = np.column_stack([np.cross(arms, normals), normals])
    stretching, bending = ((arms[:, :, None] * each[:, None]).reshape(-1, 9) for each in (normals, arms))

    def gain(changes: np.ndarray) -> float:
        amounts = np.linalg.lstsq(changes, heights_mm, rcond=1e-4)[0]
        return _rms(heights_mm - changes @ amounts) / max(_rms(split_mm), 1e-9)

    return gain(moving), gain(np.column_stack([normals, stretching, bending]))


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
