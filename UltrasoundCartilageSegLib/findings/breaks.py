"""What single frames show: where the surface runs on, and each place where it does not."""

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..core.transforms import unit
from .limits import Limits
from .profiles import SIDE_LINES, Edges, Profiles, row_means
from .stretches import SHORTEST_LINES, Stretches, cuts, jumps_mm

_SIGHTED_SHARE = 0.8  # of the least step or gap; single frames scatter about the size that they agree on
_FAINTEST_COVER = 0.15  # the mean probability of cartilage on a stretch; under it the bone is bare
_SHADOW_SHARE = 0.6  # of the overlying tissue's brightness; where it is darker, no sound came
_SUPPORT_SHARE = 0.5  # of a step in the bone; if the cartilage over it steps less, the bone is only uneven
_LESION_RATIO = 1.5  # times the least step, for one in the cartilage alone, whose top is traced less exactly
_SUNK_MM = 1.0  # a faint stretch that lies less deep in a hole is usually drawn across it by the network
_SHARP_SHARE = 0.5  # of a step's height, which it drops at once; a ridge's flank spreads its rise out
_SMOOTH_JUMPS_MM = (0.2, 0.5)  # a surface that drops by less at once is always smooth, and by more never
_BENDING_SLOPE = 0.3  # an unseen surface may stray from its course by this share of the way
_BESIDE_LINES = 2  # a stretch shows nothing about this many scan lines at an end
_BORDER_LINES = 6  # a contour that ends this near the image's side has run out of view


class Kind(IntEnum):
    """How a surface is interrupted."""

    FRACTURE = 0  # the bone is out of line or missing, and any cartilage with it
    LESION = 1  # the cartilage is missing, thinner or lifted, on bone that runs on
    OPEN_END = 2  # the surface stops, and nothing is seen beyond


class Grade(IntEnum):
    """How much a sighting says about the step."""

    DOUBTFUL = 0  # the surface between the edges is hidden, or there is only one
    BOUND = 1  # one side is bare bone, so the articular surface is out by at least this
    MEASURED = 2


@dataclass(frozen=True, eq=False)
class Sightings:
    """Interruptions in single frames, one a row. Points and directions are in reference millimetres."""

    frames: np.ndarray
    kinds: np.ndarray
    edges: np.ndarray  # (sightings, 2, 3) on the outer surface; an open end has the same one twice
    between: np.ndarray  # (sightings, 3) from one edge to the other, on the interface that shows it best
    tangents: np.ndarray  # (sightings, 3) the two sides' mean direction; from an open end, outwards
    beams: np.ndarray  # (sightings, 3)
    holes_mm: np.ndarray  # the width in which nothing is seen; NaN if that says nothing of a gap
    grades: np.ndarray

    def __len__(self) -> int:
        return len(self.frames)

    def at(self, chosen: np.ndarray) -> "Sightings":
        """Some of them.

        Args:
            chosen: A mask or indices.
        """
        return Sightings(*(getattr(self, each.name)[chosen] for each in fields(self)))

    @property
    def middles(self) -> np.ndarray:
        """Halfway between each one's edges."""
        return self.edges.mean(1)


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
    bones = _bone_stretches(profiles)
    fractures, is_broken = _fractures(profiles, bones, limits)
    whole = _rejoined(bones, is_broken)
    lesions, is_lesion = _lesions(profiles, whole, limits)
    inner = Stretches(whole.frames, whole.firsts + _BESIDE_LINES, whole.lasts - _BESIDE_LINES)
    is_continuous = profiles.is_sure & inner.mask(is_lesion.shape) & ~is_lesion
    return Shown(
        _together(fractures, lesions, *(_open_ends(profiles, whole, way, limits) for way in (1, -1))),
        is_continuous,
    )


def _bone_stretches(profiles: Profiles) -> Stretches:
    """From each frame's first stretch with the tissue on it to its last."""
    is_cut, shape = cuts(profiles.floor_mm), profiles.floor_mm.shape
    likely = Stretches.of(profiles.has_floor, is_cut)
    # The network carries a stretch on into a gap, but is not sure of it there.
    found = likely.at(likely.sums(profiles.is_floor_sure) >= SHORTEST_LINES).trimmed(profiles.is_floor_sure)
    is_tissue = found.sums(profiles.is_covered) >= SHORTEST_LINES
    first, last = np.full(shape[0], shape[1]), np.full(shape[0], -1)
    np.minimum.at(first, found.frames[is_tissue], found.firsts[is_tissue])
    np.maximum.at(last, found.frames[is_tissue], found.lasts[is_tissue])
    found = found.at((found.firsts >= first[found.frames]) & (found.lasts <= last[found.frames]))
    return found.joined(_sunk_between(profiles, found, is_cut))


def _sunk_between(profiles: Profiles, sure: Stretches, is_cut: np.ndarray) -> Stretches:
    """The longest faint stretch in each hole that lies well under both sides, as a narrow fragment does."""
    left, right = sure.neighbours()
    rims_mm = np.maximum(
        profiles.floor_mm[left.frames, left.lasts], profiles.floor_mm[right.frames, right.firsts]
    )
    holes = Stretches(left.frames, left.lasts + 1, right.firsts - 1)
    numbers = holes.numbers(is_cut.shape)
    is_deep = profiles.floor_mm > np.append(rims_mm + _SUNK_MM, np.inf)[numbers]
    faint = Stretches.of(is_deep, is_cut)
    faint = faint.at(faint.counts >= SHORTEST_LINES)
    longest_first = faint.at(np.argsort(-faint.counts, kind="stable"))
    return longest_first.at(
        np.unique(numbers[longest_first.frames, longest_first.firsts], return_index=True)[1]
    )


def _facing(
    profiles: Profiles, depths_mm: np.ndarray, left: Stretches, right: Stretches
) -> tuple[Edges, Edges]:
    return (
        profiles.edges(depths_mm, left.frames, left.lasts, -1, left.counts),
        profiles.edges(depths_mm, right.frames, right.firsts, 1, right.counts),
    )


def _widths_mm(profiles: Profiles, left: Edges, right: Edges) -> np.ndarray:
    return (right.lines - left.lines) * profiles.line_mm(left.frames, (left.depths_mm + right.depths_mm) / 2)


def _drops_mm(profiles: Profiles, left: Edges, right: Edges) -> np.ndarray:
    """How far the right side lies under the left, square to their mean course."""
    angles = (np.arctan(left.slopes) + np.arctan(right.slopes)) / 2
    return (right.depths_mm - left.depths_mm) * np.cos(angles) - _widths_mm(profiles, left, right) * np.sin(
        angles
    )


def _fractures(profiles: Profiles, bones: Stretches, limits: Limits) -> tuple[Sightings, np.ndarray]:
    """The fractures between neighbouring stretches, and whether each pair is apart at all."""
    left, right = bones.neighbours()
    floors, tops = (_facing(profiles, each, left, right) for each in (profiles.floor_mm, profiles.top_mm))
    width_mm, drop_mm, top_drop_mm = (
        _widths_mm(profiles, *floors),
        *(_drops_mm(profiles, *each) for each in (floors, tops)),
    )
    covers = [
        row_means(
            profiles.beside(profiles.top_probability, side.frames, line, way, side.counts.clip(0, SIDE_LINES))
        )
        for side, line, way in ((left, left.lasts, -1), (right, right.firsts, 1))
    ]
    is_covered = np.minimum(*covers) > _FAINTEST_COVER
    least_mm = _SIGHTED_SHARE * limits.least_step_mm
    is_unsupported = is_covered & (
        top_drop_mm * np.sign(drop_mm) < np.maximum(_SUPPORT_SHARE * np.abs(drop_mm), least_mm)
    )
    steepest = np.maximum(*(np.abs(each.slopes) for each in floors))
    is_steep = steepest > np.tan(np.radians(limits.steepest_deg))
    is_hidden = is_steep | _is_shadow(profiles, left.frames, left.lasts + 1, 1, right.firsts - left.lasts - 1)
    is_bridged = _is_bridged(profiles, left, right, top_drop_mm)
    is_open = (width_mm >= _SIGHTED_SHARE * limits.least_gap_mm) & ~is_bridged
    is_step = (
        (np.abs(drop_mm) >= least_mm + is_hidden * (least_mm + _BENDING_SLOPE * width_mm))
        & ~is_unsupported
        & ~is_bridged
    )
    is_faint = (
        np.minimum(left.sums(profiles.is_floor_sure), right.sums(profiles.is_floor_sure)) < SHORTEST_LINES
    )
    thickness_mm = [
        np.nan_to_num(floor.depths_mm - top.depths_mm) for floor, top in zip(floors, tops, strict=True)
    ]
    every = _sightings(
        profiles,
        Kind.FRACTURE,
        floors,
        thickness_mm,
        np.where(is_hidden | is_faint | ~is_covered, np.nan, width_mm),
        np.where(is_hidden & is_open, Grade.DOUBTFUL, np.where(is_covered, Grade.MEASURED, Grade.BOUND)),
    )
    is_fracture = is_step | (is_open & ~is_hidden & ~is_faint)
    return every.at(is_fracture), is_step | is_open


def _is_bridged(profiles: Profiles, left: Stretches, right: Stretches, drop_mm: np.ndarray) -> np.ndarray:
    """Whether the frame is sure of a smooth outer surface from each stretch to the next."""
    counts = right.firsts - left.lasts + 1
    jump_mm = np.nanmax(
        np.abs(profiles.beside(jumps_mm(profiles.top_mm), left.frames, left.lasts, 1, counts)), 1, initial=0
    )
    is_sure = Stretches(left.frames, left.lasts, right.firsts).sums(~profiles.is_sure) == 0
    return is_sure & (jump_mm < np.clip(_SHARP_SHARE * np.abs(drop_mm), *_SMOOTH_JUMPS_MM))


def _is_shadow(
    profiles: Profiles, frames: np.ndarray, firsts: np.ndarray, way: int, counts: np.ndarray
) -> np.ndarray:
    """Where the tissue above is dark too, no sound came, and nothing was scanned."""
    within = row_means(profiles.beside(profiles.brightness, frames, firsts, way, counts))
    lit = np.sort(np.nan_to_num(profiles.brightness), 1)[:, profiles.brightness.shape[1] * 3 // 4]
    return within < _SHADOW_SHARE * lit[frames]


def _rejoined(bones: Stretches, is_apart: np.ndarray) -> Stretches:
    """The stretches, with those neighbours joined that proved to be in line."""
    is_joined = np.zeros(len(bones.frames), bool)  # to the next
    is_joined[np.flatnonzero(np.diff(bones.frames) == 0)] = ~is_apart
    is_first = ~np.roll(is_joined, 1)
    return Stretches(bones.frames[is_first], bones.firsts[is_first], bones.lasts[~is_joined])


def _lesions(profiles: Profiles, bones: Stretches, limits: Limits) -> tuple[Sightings, np.ndarray]:
    """Where the cartilage steps or is missing on bone that runs on, and the scan lines that this takes up."""
    shape = profiles.top_mm.shape
    covers = Stretches.of(profiles.is_covered & (bones.numbers(shape) >= 0), cuts(profiles.top_mm))
    left, right = covers.at(covers.counts >= SHORTEST_LINES).neighbours()
    numbers = bones.numbers(shape)
    on_one_bone = numbers[left.frames, left.lasts] == numbers[right.frames, right.firsts]
    left, right = left.at(on_one_bone), right.at(on_one_bone)
    tops, floors = (_facing(profiles, each, left, right) for each in (profiles.top_mm, profiles.floor_mm))
    between = Stretches(left.frames, left.lasts + 1, right.firsts - 1)
    is_bare = between.sums(profiles.top_probability < _FAINTEST_COVER) >= SHORTEST_LINES
    least_mm = _LESION_RATIO * _SIGHTED_SHARE * limits.least_step_mm
    drop_mm = _drops_mm(profiles, *tops)
    is_step = (
        (between.counts < SIDE_LINES)
        & ~is_bare
        & ~_is_bridged(profiles, left, right, drop_mm)
        & (np.abs(drop_mm) > least_mm)
        & (np.abs(drop_mm - _drops_mm(profiles, *floors)) > least_mm)
    )
    is_facing = np.maximum(*(np.abs(each.slopes) for each in floors)) < np.tan(
        np.radians(limits.steepest_deg)
    )
    parts = [(tops[0].at(is_step & is_facing), tops[1].at(is_step & is_facing))]
    for top, floor, way in zip(tops, floors, (1, -1), strict=True):
        is_wall = is_bare & is_facing & (floor.depths_mm - top.depths_mm > least_mm)
        parts.append((top.at(is_wall), floor.at(is_wall))[::way])
    found = [
        _sightings(
            profiles,
            Kind.LESION,
            pair,
            (0, 0),
            np.full(len(pair[0].frames), np.nan),
            np.full(len(pair[0].frames), Grade.MEASURED),
        )
        for pair in parts
    ]
    taken = Stretches(left.frames, left.lasts + 1 - _BESIDE_LINES, right.firsts - 1 + _BESIDE_LINES)
    return _together(*found), taken.at(is_step | is_bare).mask(shape)


def _open_ends(profiles: Profiles, bones: Stretches, way: int, limits: Limits) -> Sightings:
    """Each frame's first (way 1) or last (way -1) end, if the tissue stops there for no reason."""
    outermost = bones.at(np.diff(bones.frames[::way], prepend=-1)[::way] != 0)
    frames, lasts = outermost.frames, outermost.firsts if way > 0 else outermost.lasts
    floor = profiles.edges(profiles.floor_mm, frames, lasts, way, outermost.counts)
    top = profiles.edges(profiles.top_mm, frames, lasts, way, outermost.counts)
    beside = np.full(len(frames), SIDE_LINES)
    is_open = (
        (np.minimum(lasts, profiles.line_counts[frames] - 1 - lasts) >= _BORDER_LINES)
        & (np.fmax(np.abs(floor.slopes), np.abs(top.slopes)) < np.tan(np.radians(limits.steepest_deg)))
        & (row_means(profiles.beside(profiles.is_covered, frames, lasts, way, beside)) > 0.5)
        & (outermost.sums(profiles.is_sure) >= 2 * SIDE_LINES)
        & ~_is_shadow(profiles, frames, lasts - way, -way, beside)
    )
    thickness_mm = np.nan_to_num(floor.depths_mm - top.depths_mm)
    found = _sightings(
        profiles,
        Kind.OPEN_END,
        (floor, floor),
        (thickness_mm,) * 2,
        np.full(len(frames), np.nan),
        np.full(len(frames), Grade.DOUBTFUL),
    )
    found.tangents[:] *= -way
    return found.at(is_open)


def _sightings(profiles, kind, pair, cover_mm, holes_mm, grades) -> Sightings:
    points, beams, across = (
        np.stack(each, 1) for each in zip(*(profiles.placed(*edge[:3]) for edge in pair), strict=True)
    )
    tangents = unit(across + beams * np.stack([edge.slopes for edge in pair], 1)[..., None])
    lifted = np.stack([points[:, side] - beams[:, side] * np.c_[cover_mm[side]] for side in (0, 1)], 1)
    frames = pair[0].frames
    return Sightings(
        frames,
        np.full(len(frames), kind),
        lifted,
        points[:, 1] - points[:, 0],
        unit(tangents.sum(1)),
        unit(beams.sum(1)),
        holes_mm,
        grades,
    )


def _together(*parts: Sightings) -> Sightings:
    return Sightings(
        *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Sightings))
    )
