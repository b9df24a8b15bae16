"""Voxel grids."""

from dataclasses import dataclass

import numpy as np

TISSUE_COLOURS = {"cartilage": (0.44, 0.72, 0.82), "bone": (0.95, 0.84, 0.57)}
MAX_VOXELS = 500_000_000


@dataclass
class Volume:
    voxels: np.ndarray  # indexed [k, j, i]
    ijk_to_ras: np.ndarray
