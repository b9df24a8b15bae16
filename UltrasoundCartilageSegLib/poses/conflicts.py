"""Passes that still disagree once everything has been corrected, and so cannot be merged."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..core.robust import robust_sd
from .sheets import STACKED_SHARE, Matches, Nodes, Sheet

_LEAST_NODES = 60  # a smaller pass could lie under the edge of an overriding fragment
_SCALE_RATIO = 1.18  # two views of one layer differ in thickness by less
_STACKED_MM = 3.0  # sheets closer than this would have been matched


class Conflict(NamedTuple):
    """What `find_conflict` gives."""

    kept: list[int]  # the largest group of passes that agreeing overlaps hold together
    worst: tuple[int, int]  # the two passes that lie furthest apart
    apart_mm: float

    def message(self, names: Sequence[str]) -> str:
        """That, in words.

        Args:
            names: Of all the passes.
        """
        first, second = self.worst
        return (
            f"Pass {first + 1} ({names[first]}) and pass {second + 1} ({names[second]}) lie "
            f"{self.apart_mm:.1f} mm apart: the limb moved against its marker, the depth setting changed, or "
            "the calibration is far off. "
            f"The surface is built from pass {', '.join(str(each + 1) for each in sorted(self.kept))} alone."
        )


def find_conflict(
    nodes: Nodes, poses: np.ndarray, matches: Matches, pass_of: np.ndarray, limit_mm: float
) -> Conflict | None:
    """Choose the passes to keep, if any two lie too far apart.

    Args:
        nodes: Those that the matches refer to.
        poses: (frames, 4, 4) the final ones.
        matches: Under those.
        pass_of: (frames,) each frame's pass.
        limit_mm: How far apart two passes may lie.
    """
    passes = np.sort(pass_of[nodes.frames[matches.nodes]])
    apart_mm = {
        (int(first), int(second)): robust_sd(matches.heights_mm[(passes == (first, second)).all(1)], 0)
        for first, second in np.unique(passes, axis=0)
    }
    whole, node_passes = Sheet.of(nodes, poses), np.where(np.isnan(poses[:, 0, 0]), -1, pass_of)[nodes.frames]
    sheets = {int(each): whole.only(node_passes == each) for each in np.unique(node_passes[node_passes >= 0])}
    # Passes that lie too far apart to be matched conflict if one covers the other.
    for pair in combinations(sheets, 2):
        if pair not in apart_mm:
            smaller, larger = sorted((sheets[each] for each in pair), key=lambda sheet: len(sheet.positions))
            heights_mm = np.abs(smaller.heights_over(larger))
            if len(heights_mm) >= _LEAST_NODES and np.mean(heights_mm > _STACKED_MM) > STACKED_SHARE:
                apart_mm[pair] = float(np.nanmedian(heights_mm))
    conflicts = {pair for pair, distance_mm in apart_mm.items() if distance_mm > limit_mm}
    if not conflicts:
        return None
    sizes = np.bincount(pass_of[nodes.frames], minlength=pass_of[-1] + 1)

    def grown(group: list[int]) -> list[int]:
        for other in range(len(sizes)):
            links = {(min(other, each), max(other, each)) for each in group}
            if other not in group and links & apart_mm.keys() and not links & conflicts:
                return grown([*group, other])
        return group

    kept = max((grown([start]) for start in range(len(sizes))), key=lambda group: sizes[group].sum())
    worst = max(conflicts, key=apart_mm.__getitem__)
    return Conflict(kept, worst, apart_mm[worst])


def differ_in_scale(nodes: Nodes, matches: Matches, pass_of: np.ndarray) -> bool:
    """Whether two passes show one layer at different thicknesses, as after a change of the depth setting.

    Args:
        nodes: Those that the matches refer to.
        matches: Under the final poses.
        pass_of: (frames,) each frame's pass.
    """
    passes, thickness_mm = pass_of[nodes.frames[matches.nodes]], nodes.thickness_mm[matches.nodes]
    is_layer = (thickness_mm > 0).all(1)
    passes, thickness_mm = passes[is_layer], thickness_mm[is_layer]
    ratios = np.log(thickness_mm[:, 0] / thickness_mm[:, 1]) * np.sign(passes[:, 0] - passes[:, 1])
    _, pair_of, counts = np.unique(np.sort(passes), axis=0, return_inverse=True, return_counts=True)
    medians = (np.median(ratios[pair_of.ravel() == pair]) for pair in np.flatnonzero(counts >= _LEAST_NODES))
    return any(abs(each) > np.log(_SCALE_RATIO) for each in medians)
