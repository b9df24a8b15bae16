"""What single frames show: where the surface runs on, and each place where it does not."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .lesions import find_lesions
from .limits import Limits
from .open_ends import find_open_ends
from .profiles import SIDE_LINES, Profiles
from .ramps import find_ramps
from .seams import Seams
from .sightings import WIDEST_JOINT_LINE_MM, Kind, Sightings
from .stretches import SHORTEST_LINES, Stretches, cuts, jumps_mm, shifted

_SIGHTED_SHARE = 0.8  # of the least step or gap; single frames scatter about the size that they agree on
_ROUNDED_LINES = 2  # by which the bone reaches past its band, whose top is rounded off where it ends
_SHORTEST_BARE_LINES = 12  # about 3 mm; a narrower echo with no band on it is often debris in a gap
_LIKELY_SHARE = 1 / 3  # of a stretch's scan lines; if the network shows fewer, it may be any dark tissue
_SUPPORT_SHARE = 0.5  # of a step in the bone; if the cartilage over it steps less, the bone is only uneven
_SHARP_SHARE = 0.5  # of a step's height, which it drops at once; a ridge's flank spreads its rise out
_MISFITS = 2.0  # times the sides' unevenness, by which a step must exceed the least
_BAND_AT_FISSURE_MM = 1.0  # a thinner band can vanish in the bone's echo for a few scan lines
_DIVING_RAD = np.radians(35)  # a surface that descends so steeply may be turning away from the beam
_BEND_RAD = np.radians(30)  # if the surface beyond it is turned by more, it is no fragment of the same curve
_STEEPEST_SIDE_RAD = np.radians(50)  # beyond it, a surface's echo comes and goes
_ROUNDING_RAD = np.radians(22)  # a rim that descends so steeply may run on as a wall, as into a fossa
_HIGHEST_RIDGE_MM = 2.5  # of a joint surface, as a slanted beam shows it
_DEEPEST_BED_MM = 5.0  # that a missing fragment usually leaves; deeper bare bone is more often a fossa
_STEEPEST_WALL_RAD = np.radians(80)  # of a fossa; a steeper drop is a break's
_DIP_MM = 1.0  # a rim that is only rounded off by the beam dips by less
_MOST_DIM_MM = 1.3  # of a gap in which the network shows tissue; it carries a band less far past an edge
_BLUR_MM = 0.5  # by which the beam's width draws two edges together
_STRAIGHT_MM = 0.15  # the RMS misfit of two sides that run straight
_BESIDE_LINES = 2  # a stretch shows nothing about this many scan lines at an end


class Shown(NamedTuple):
    """What the frames show, each by itself."""

    sightings: Sightings
    is_continuous: np.ndarray  # (frames, scan lines): a sure surface that runs on to both sides


def read_frames(profiles: Profiles, limits: Limits) -> Shown:
    """Find where each frame shows the surface continuous, and every interruption.

    Args:
        profiles: The frames.
        limits: The sizes that count.
    """
    stretches = _stretches(profiles, _SIGHTED_SHARE**2 * limits.least_step_mm)
    seams = Seams(profiles, *stretches.neighbours())
    is_step, is_open = _is_step(seams, limits), _is_open(seams, limits)
    whole = stretches.rejoined(is_step | is_open)
    lesions, is_wall = find_lesions(profiles, whole, _SIGHTED_SHARE * limits.least_lesion_mm)
    inner = whole.narrowed(_BESIDE_LINES)
    every = _interruptions(seams, is_step, is_open, limits)
    unbroken = stretches.rejoined(is_open | (is_step & ~every.is_explained))
    ramps = find_ramps(profiles, unbroken, limits.excluded_step_mm)
    is_seen = np.isfinite(profiles.top_mm) & profiles.is_likely & ~profiles.is_shadow
    return Shown(
        every.at(is_step | is_open).joined(lesions, ramps, *find_open_ends(profiles, whole, limits)),
        is_seen & inner.mask(is_wall.shape) & ~is_wall,
    )


def _stretches(profiles: Profiles, least_jump_mm: float) -> Stretches:
    """From each frame's first stretch that the network shows to its last, and the bare bone next to those."""
    has_floor, is_cut = np.isfinite(profiles.floor_mm), cuts(profiles.floor_mm, least_jump_mm)
    runs = np.cumsum(is_cut | ~has_floor, 1, dtype=np.float32)
    covered_runs = np.where(profiles.is_covered, runs, np.nan)
    is_under = np.any(
        [shifted(covered_runs, n) == runs for n in range(-_ROUNDED_LINES, _ROUNDED_LINES + 1)], 0
    )
    is_cut[:, 1:] |= is_under[:, 1:] != is_under[:, :-1]
    every = Stretches.of(has_floor, is_cut)
    is_bare = ~is_under[every.frames, every.firsts]
    is_long = every.counts > np.where(is_bare, _SHORTEST_BARE_LINES, SHORTEST_LINES)
    every, is_bare = every.at(is_long), is_bare[is_long]
    is_shown = every.sums(profiles.is_likely) >= np.maximum(SHORTEST_LINES, _LIKELY_SHARE * every.counts)
    is_shown &= ~is_bare
    is_next = np.diff(every.frames) == 0
    is_beside = np.zeros_like(is_shown)
    is_beside[1:] |= is_next & is_shown[:-1]
    is_beside[:-1] |= is_next & is_shown[1:]
    return every.at(
        every.is_among(
            is_shown | (is_beside & (is_bare | (every.sums(profiles.top_mm < profiles.floor_mm) > 0)))
        )
    )


def _is_step(seams: Seams, limits: Limits) -> np.ndarray:
    """Whether the bone drops at once, and the outer surface with it."""
    profiles, holes = seams.profiles, seams.holes
    floor_mm, top_mm = seams.drops_mm(seams.floors), seams.drops_mm(seams.tops)
    size_mm, way = np.abs(floor_mm), np.sign(floor_mm)
    # With no clear band over it, the bone's echo is easily taken for a streak in the tissue.
    is_alone = profiles.is_faint[holes.frames] | ~seams.has_band.any(1)
    least_mm = _SIGHTED_SHARE * np.where(is_alone, limits.excluded_step_mm, limits.least_step_mm)
    misfit_mm = np.hypot(*(each.misfits_mm for each in seams.floors))
    jump_mm = profiles.beside(
        jumps_mm(profiles.floor_mm), holes.frames, holes.firsts - 1, 1, holes.counts + 2
    )
    is_sharp = np.nanmax(jump_mm * way[:, None], 1, initial=0) > _SHARP_SHARE * size_mm
    is_supported = top_mm * way > np.maximum(_SUPPORT_SHARE * size_mm, _SIGHTED_SHARE * limits.least_step_mm)
    # Real cartilage may have no sharp top to step, but no nucleus has a cliff between two straight sides.
    is_clean = (size_mm > limits.excluded_step_mm - misfit_mm) & (misfit_mm < _STRAIGHT_MM)
    is_clean &= (seams.rounding < _ROUNDING_RAD) & (seams.width_mm < _SIGHTED_SHARE * limits.least_gap_mm)
    return (
        (size_mm >= least_mm + ~is_alone * _MISFITS * misfit_mm)
        & (is_supported | is_clean)
        & (is_sharp | (holes.sums(np.isnan(profiles.floor_mm)) > 0))
    )


def _is_open(seams: Seams, limits: Limits) -> np.ndarray:
    """Whether the bone is missing between the two sides, or else the whole of a thick band."""
    profiles, holes = seams.profiles, seams.holes
    is_fissure = holes.sums(~profiles.is_covered & ~profiles.is_sure) > 1
    is_fissure &= seams.thickness_mm.min(1) > _BAND_AT_FISSURE_MM
    is_missing = is_fissure | (holes.sums(np.isnan(profiles.floor_mm)) > 0)
    return is_missing & (seams.width_mm >= _SIGHTED_SHARE * limits.least_gap_mm)


def _interruptions(seams: Seams, is_step: np.ndarray, is_open: np.ndarray, limits: Limits) -> Sightings:
    """Every seam, with what explains it if it is a step or a gap but no fracture."""
    profiles, holes, dives = seams.profiles, seams.holes, seams.dives
    drop_mm = seams.drops_mm(seams.tops)
    upper_dive, lower_dive = np.where(drop_mm > 0, dives.T, dives.T[::-1])
    is_upper_bare, is_lower_bare = np.where(drop_mm > 0, seams.is_bare.T, seams.is_bare.T[::-1])
    is_through = ~is_upper_bare & ~is_lower_bare
    # A bed lies under the cartilage around it. Bare bone that lies over it is the next bone, or the shaft.
    is_bed = is_step & is_lower_bare & ~is_upper_bare & ~profiles.is_faint[holes.frames]

    steepest, bends = np.abs(seams.angles).max(1), np.abs(seams.angles[:, 0] - seams.angles[:, 1])
    is_wide = is_through & seams.has_band.all(1) & (seams.width_mm > WIDEST_JOINT_LINE_MM)
    is_turning = ~is_wide & (dives.max(1) > _DIVING_RAD) & (np.abs(dives.sum(1)) > _BEND_RAD)
    # The crest of a bare bone gives no echo of its own, whatever the slope of its faces.
    could_fade = (steepest > _DIVING_RAD) | (is_open & ~seams.has_band.any(1))
    is_steep = (steepest > _STEEPEST_SIDE_RAD) | (could_fade & (bends > _BEND_RAD))
    least_dive = np.where(np.abs(drop_mm) > _DEEPEST_BED_MM, _ROUNDING_RAD / 2, _ROUNDING_RAD)
    could_be_wall = ~is_wide & (upper_dive > least_dive) & _could_slope(seams)
    # Dark tissue on a fossa's floor looks like a band, but seldom convinces the network.
    is_likely, is_sure = (
        seams.beside(each, SIDE_LINES).min(1) > _LIKELY_SHARE
        for each in (profiles.is_likely, profiles.is_sure)
    )
    is_wall = could_be_wall & ~(seams.has_band.all(1) & is_likely)
    rounding = np.where(np.abs(drop_mm) < _HIGHEST_RIDGE_MM, seams.rounding, 0)
    is_wall |= (rounding > _ROUNDING_RAD) & (seams.width_mm < limits.least_gap_mm)
    is_shadow = is_open & (holes.sums(profiles.is_shadow) > holes.counts / 2)
    is_joint_line = is_turning & (lower_dive > upper_dive) & (np.abs(drop_mm) > limits.excluded_step_mm)
    is_fracture = (is_through | is_bed) & ~(is_turning | is_steep | is_wall | is_shadow)
    kinds = np.select([is_joint_line, is_fracture], [Kind.JOINT_LINE, Kind.FRACTURE], Kind.EXPLAINED)
    every = seams.sightings(kinds, is_through)
    is_plain = every.is_plain & (rounding < _ROUNDING_RAD / 2) & ~every.is_doubtful & ~_dips(seams)
    is_plain &= every.dim_mm < _MOST_DIM_MM
    return replace(every, is_plain=is_plain & (is_sure | ~could_be_wall))


def _dips(seams: Seams) -> np.ndarray:
    """Whether the network shows tissue well under both edges, as where it rounds off into a joint."""
    profiles, holes = seams.profiles, seams.holes
    drawn_mm = profiles.beside(
        np.where(profiles.is_likely, profiles.top_mm, np.nan), holes.frames, holes.firsts, 1, holes.counts
    )
    return np.nanmax(drawn_mm, 1, initial=0) > np.maximum(*(each.depths_mm for each in seams.tops)) + _DIP_MM


def _could_slope(seams: Seams) -> np.ndarray:
    """Whether a steep but unbroken wall could join the two edges."""
    left, right = seams.floors
    return (
        np.arctan2(np.abs(right.depths_mm - left.depths_mm), seams.width_mm + _BLUR_MM) < _STEEPEST_WALL_RAD
    )
