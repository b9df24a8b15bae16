"""Random sections through whole elbows, broken or not, with or without the forearm's bones."""

from functools import cache

import numpy as np

from .bmode import Interfaces
from .forearm import forearm
from .humerus import Anatomy, Humerus
from .injuries import sized_fracture
from .noise import log_uniform
from .probe_motion import random_view
from .ray_casting import cast

_SEEDS = range(900_000, 900_008)  # far from those that tests and benchmarks use
_AIM_BELOW_SURFACE_MM = 2  # the point aimed at lies inside the joint, by about this much
_REACH_BEYOND_AIM_MM = 20  # rays go on this far, to meet the parts that curve away


@cache
def _elbow(seed: int) -> tuple[Humerus, Anatomy, Anatomy]:
    humerus = Humerus(seed)
    anatomy = humerus.anatomy()
    return humerus, anatomy, forearm(np.random.default_rng(seed), humerus, anatomy)


def elbow_interfaces(
    rng: np.random.Generator, across_mm: np.ndarray, depth_range_mm: tuple[float, float]
) -> Interfaces:
    """Draw one view of one of a few elbows.

    Args:
        rng: The source of randomness.
        across_mm: (columns,) the scan lines, from the probe's middle.
        depth_range_mm: Roughly how deep the joint surface may lie.
    """
    humerus, anatomy, forearm_bones = _elbow(int(rng.choice(_SEEDS)))
    bodies = [anatomy]
    if rng.random() < 0.55:
        step_mm = log_uniform(rng, 0.4, 4.5)
        gap_mm = log_uniform(rng, 0.8, 5.5)
        step_mm, gap_mm = rng.choice([(step_mm, 0), (0, gap_mm), (step_mm, gap_mm)])
        bodies = sized_fracture(rng, humerus, anatomy, step_mm, gap_mm).bodies()
    if rng.random() < 0.4:
        bodies.append(forearm_bones)
    depth_mm = rng.uniform(*depth_range_mm) + _AIM_BELOW_SURFACE_MM
    return cast(bodies, random_view(rng, depth_mm), across_mm, depth_mm + _REACH_BEYOND_AIM_MM)
