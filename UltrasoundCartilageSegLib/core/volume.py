"""Voxel grids."""

from dataclasses import dataclass

import numpy as np

MAX_VOXELS = 500_000_000


@dataclass
class Volume:
    voxels: np.ndarray  # indexed [k, j, i]
    ijk_to_ras: np.ndarray
