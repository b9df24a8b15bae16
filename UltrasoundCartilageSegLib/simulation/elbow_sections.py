"""Random sections through whole elbows, broken or not, with or without the forearm's bones."""

from functools import cache

import numpy as np

from .bmode import Interfaces
from .forearm import forearm
from .fracture import Fracture
from .humerus import Anatomy, Humerus
from .noise import log_uniform
from .probe_motion import random_view
from .ray_casting import cast

_SEEDS = range(900_000, 900_008)  # far from those that tests and benchmarks use


@cache
def _elbow(seed: int) -> tuple[Humerus, Anatomy, Anatomy]:
    humerus = Humerus(seed)
    anatomy = humerus.anatomy()
    return humerus, anatomy, forearm(np.random.default_rng(seed), humerus, anatomy)


def elbow_interfaces(
    rng: np.random.Generator, across_mm: np.ndarray, depth_range_mm: tuple[float, float]
) -> Interfaces:
    humerus, anatomy, others = _elbow(int(rng.choice(_SEEDS)))
    bodies = [anatomy]
    if rng.random() < 0.55:
        step_mm, gap_mm = log_uniform(rng, 0.4, 4.5), log_uniform(rng, 0.8, 5.5)
        has_step, has_gap = rng.choice([(1, 0), (0, 1), (1, 1)])
        bodies = Fracture.random(rng, humerus, step_mm * has_step, gap_mm * has_gap).parts(anatomy)
    bodies += [others] * (rng.random() < 0.4)
    depth_mm = rng.uniform(*depth_range_mm) + 2
    return cast(bodies, random_view(rng, depth_mm), across_mm, depth_mm + 20)
