"""What single frames show: where the surface runs on, and each place where it does not."""

from typing import NamedTuple

import numpy as np

from .lesions import find_lesions
from .limits import Limits
from .profiles import SIDE_LINES, Profiles, row_means
from .seams import Seams
from .sightings import Kind, Sightings
from .stretches import SHORTEST_LINES, Stretches, cuts, jumps_mm, shifted

_SIGHTED_SHARE = 0.8  # of the least step or gap; single frames scatter about the size that they agree on
_SHADOW_SHARE = 0.6  # of the overlying tissue's brightness; where it is darker, no sound came
_SUPPORT_SHARE = 0.5  # of a step in the bone; if the cartilage over it steps less, the bone is only uneven
_SHARP_SHARE = 0.5  # of a step's height, which it drops at once; a ridge's flank spreads its rise out
_SHORTEST_BARE_LINES = 12  # about 2 mm; a narrower stretch without cartilage is a gap in it
_DIVING_RAD = np.radians(35)  # a surface that descends so steeply may be turning away from the beam
_BEND_RAD = np.radians(30)  # if the surface beyond it is turned by more, it is no fragment of the same curve
_STEEPEST_SIDE_RAD = np.radians(50)  # beyond it, a surface's echo comes and goes
_BESIDE_LINES = 2  # a stretch shows nothing about this many scan lines at an end
_BORDER_LINES = 3  # a contour that ends this near the image's side has run out of view
_ABRUPT_LOSS = 0.6  # of the usual echo, lost across an end; a surface that turns away fades more slowly


class Shown(NamedTuple):
    """What the frames show, each by itself."""

    sightings: Sightings
    is_continuous: np.ndarray  # (frames, scan lines): a sure surface that runs on to both sides


def read_frames(profiles: Profiles, limits: Limits) -> Shown:
    """Find where each frame shows the surface continuous, and every interruption that it does not explain.

    Args:
        profiles: The frames.
        limits: The sizes that count.
    """
    stretches = _stretches(profiles)
    seams = Seams(profiles, *stretches.neighbours())
    sightings, is_apart = _interruptions(seams, limits)
    whole = stretches.rejoined(is_apart)
    inner = Stretches(whole.frames, whole.firsts + _BESIDE_LINES, whole.lasts - _BESIDE_LINES)
    lesions, is_wall = find_lesions(profiles, whole, _SIGHTED_SHARE * limits.least_lesion_mm)
    return Shown(
        sightings.joined(lesions, *(_open_ends(profiles, whole, way) for way in (1, -1))),
        np.isfinite(profiles.top_mm) & profiles.is_likely & inner.mask(is_wall.shape) & ~is_wall,
    )


def _stretches(profiles: Profiles) -> Stretches:
    """From each frame's first stretch that the network shows to its last, and the bare bone next to those."""
    is_covered, is_cut = profiles.is_covered, cuts(profiles.floor_mm, 0.3)
    # The top of a band is rounded off where it ends, so the bone under it reaches a little further.
    has_floor = np.isfinite(profiles.floor_mm)
    runs = np.cumsum(is_cut | ~has_floor, 1)
    is_under = is_covered.copy()
    for lines in (-2, -1, 1, 2):
        is_under |= (shifted(is_covered.astype(float), lines) > 0) & (shifted(runs.astype(float), lines) == runs)
    is_cut[:, 1:] |= is_under[:, 1:] != is_under[:, :-1]
    every = Stretches.of(has_floor, is_cut)
    is_bare = ~is_under[every.frames, every.firsts]
    is_long = every.counts >= np.where(is_bare, _SHORTEST_BARE_LINES, SHORTEST_LINES + 1)
    every, is_bare = every.at(is_long), is_bare[is_long]
    is_shown = ~is_bare & (every.sums(profiles.is_likely) >= np.maximum(SHORTEST_LINES, every.counts / 3))
    is_next = np.diff(every.frames) == 0
    is_shown |= is_bare & (np.r_[False, is_next & is_shown[:-1]] | np.r_[is_next & is_shown[1:], False])
    return every.at(every.is_among(is_shown))


def _interruptions(seams: Seams, limits: Limits) -> tuple[Sightings, np.ndarray]:
    """The seams that are breaks or joint lines, and whether each parts its stretches at all."""
    profiles, left, right = seams.profiles, seams.left, seams.right
    floor_mm, top_mm = seams.drops_mm(seams.floors), seams.drops_mm(seams.tops)
    least_mm = _SIGHTED_SHARE * limits.least_step_mm
    hole = Stretches(left.frames, left.lasts + 1, right.firsts - 1)
    has_no_floor = hole.sums(np.isnan(profiles.floor_mm)) > 0
    is_fissure = (hole.sums(~profiles.is_covered & ~profiles.is_sure) > 1) & (seams.thickness_mm.min(1) > 1.0)
    is_open = (seams.width_mm >= _SIGHTED_SHARE * limits.least_gap_mm) & (has_no_floor | is_fissure)
    is_covered, has_bare_side = ~seams.is_bare.any(1), seams.is_bare.sum(1) == 1
    is_same_way = top_mm * np.sign(floor_mm) > np.maximum(_SUPPORT_SHARE * np.abs(floor_mm), least_mm)
    misfit_mm = np.hypot(*(each.misfits_mm for each in seams.floors))
    is_faint = profiles.is_faint[left.frames]
    is_step = (np.abs(floor_mm) >= least_mm * (1 + (is_faint | (seams.thickness_mm.max(1) == 0))) + 2 * misfit_mm) & is_same_way
    is_step &= has_no_floor | _is_sharp(seams, profiles.floor_mm, floor_mm)
    # A bed lies under the cartilage around it. Bare bone that lies over it is the next bone, or the shaft.
    is_bed = has_bare_side & ~is_faint & (np.where(seams.is_bare[:, 1], top_mm, -top_mm) > 0)

    dives = seams.dives
    is_turning = (dives.max(1) > _DIVING_RAD) & (np.abs(dives.sum(1)) > _BEND_RAD)
    steepest = np.abs(seams.angles).max(1)
    is_hidden = is_turning | (steepest > _STEEPEST_SIDE_RAD)
    is_hidden |= (steepest > _DIVING_RAD) & (np.abs(np.diff(seams.angles)[:, 0]) > _BEND_RAD)
    # A rim that rounds off may run on as a steep wall, down to bare bone such as a fossa's floor.
    rim_dive = np.where(top_mm > 0, dives[:, 0], dives[:, 1])
    wall = np.arctan2(np.abs(seams.floors[1].depths_mm - seams.floors[0].depths_mm), seams.width_mm + 0.5)
    is_hidden |= (seams.thickness_mm.min(1) == 0) & (rim_dive > np.radians(22)) & (wall < np.radians(78))
    is_hidden |= is_open & _is_shadow(profiles, hole.frames, hole.firsts, 1, hole.counts)
    is_fracture = (is_step & (is_covered | is_bed)) | (is_open & is_covered)
    is_break = is_fracture & ~is_hidden
    is_joint_line = is_turning & (top_mm * np.sign(dives[:, 0] - dives[:, 1]) < -limits.excluded_step_mm)
    every = seams.sightings(
        np.where(is_joint_line, Kind.JOINT_LINE, Kind.FRACTURE),
        is_fracture & is_covered,
        np.where(is_fracture & is_covered, seams.width_mm, np.nan),
    )
    return every.at(is_break | is_joint_line), is_break | is_step | is_open


def _is_sharp(seams: Seams, depths_mm: np.ndarray, drops_mm: np.ndarray) -> np.ndarray:
    """Whether a contour takes much of its drop at once, somewhere from one stretch to the next."""
    left, right = seams.left, seams.right
    counts = right.firsts - left.lasts + 1
    jump_mm = seams.profiles.beside(jumps_mm(depths_mm), left.frames, left.lasts, 1, counts)
    return np.nanmax(jump_mm * np.sign(drops_mm)[:, None], 1, initial=0) > _SHARP_SHARE * np.abs(drops_mm)


def _is_shadow(
    profiles: Profiles, frames: np.ndarray, firsts: np.ndarray, way: int, counts: np.ndarray | int
) -> np.ndarray:
    """Where the tissue above is dark too, no sound came, and nothing was scanned."""
    within = row_means(profiles.beside(profiles.brightness, frames, firsts, way, counts))
    lit = np.quantile(np.nan_to_num(profiles.brightness), 0.75, axis=1, method="lower")
    return within < _SHADOW_SHARE * lit[frames]


def _open_ends(profiles: Profiles, whole: Stretches, way: int) -> Sightings:
    """Each frame's first (way 1) or last (way -1) end, if the tissue stops there for no reason."""
    outermost = whole.at(np.diff(whole.frames[::way], prepend=-1)[::way] != 0)
    frames, lasts = outermost.frames, outermost.firsts if way > 0 else outermost.lasts
    edge = profiles.edges(profiles.floor_mm, frames, lasts, way, outermost.counts)
    within = row_means(profiles.beside(profiles.strength, frames, lasts, way, SIDE_LINES))
    beyond = np.nanmin(profiles.beside(profiles.strength, frames, lasts, -way, 7), 1)
    lit_within, lit_beyond = (
        row_means(profiles.beside(profiles.brightness, frames, lasts, each, SIDE_LINES)) for each in (way, -way)
    )
    is_open = (
        (np.minimum(lasts, profiles.line_counts[frames] - 1 - lasts) >= _BORDER_LINES)
        & (-way * edge.angles < np.radians(28))
        & (np.abs(edge.angles) < np.radians(45))
        & (within - beyond > _ABRUPT_LOSS)
        & (row_means(profiles.beside(profiles.is_covered, frames, lasts, way, SIDE_LINES)) > 0.5)
        & (outermost.sums(profiles.is_sure) >= 2 * SIDE_LINES)
        & ~_is_shadow(profiles, frames, lasts - way, -way, SIDE_LINES)
        & ~(lit_beyond < 0.8 * lit_within)
    )
    frames, lasts = frames[is_open], lasts[is_open]
    points, beams, across = profiles.placed(frames, lasts, profiles.top_mm[frames, lasts])
    unknown = np.full(len(frames), np.nan)
    return Sightings(
        frames=frames,
        kinds=np.full(len(frames), Kind.OPEN_END),
        edges=np.stack([points, points], 1),
        thickness_mm=np.zeros((len(frames), 2)),
        between=np.zeros_like(points),
        tangents=across,
        beams=beams,
        holes_mm=unknown,
        doubts_mm=unknown,
        bends=unknown,
        is_plain=np.zeros(len(frames), bool),
    )
