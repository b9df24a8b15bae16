"""Voxel grids."""

from dataclasses import dataclass

import numpy as np

TISSUE_COLOURS = {"cartilage": (0.44, 0.72, 0.82), "bone": (0.95, 0.84, 0.57)}
MAX_VOXELS = 500_000_000


@dataclass
class Volume:
    voxels: np.ndarray  # indexed [k, j, i]
    ijk_to_ras: np.ndarray


class PackedMask:
    """A mask at an eighth of its size, for sending."""

    def __init__(self, mask: Volume) -> None:
        self._bits, self._shape, self._ijk_to_ras = (
            np.packbits(mask.voxels),
            mask.voxels.shape,
            mask.ijk_to_ras,
        )

    def unpacked(self) -> Volume:
        return Volume(
            np.unpackbits(self._bits, count=int(np.prod(self._shape))).reshape(self._shape), self._ijk_to_ras
        )
