"""Voxel grids."""

from dataclasses import dataclass

import numpy as np

_COLOURS = {"cartilage": (0.44, 0.72, 0.82), "bone": (0.95, 0.84, 0.57)}
_OTHER_COLOURS = ((0.87, 0.51, 0.4), (0.25, 0.55, 0.85), (0.95, 0.9, 0.25), (0.3, 0.7, 0.45))
MAX_VOXELS = 500_000_000


def tissue_colour(name: str, index: int = 0) -> tuple[float, float, float]:
    return _COLOURS.get(name, _OTHER_COLOURS[index % len(_OTHER_COLOURS)])


@dataclass
class Volume:
    voxels: np.ndarray  # indexed [k, j, i]
    ijk_to_ras: np.ndarray

    @property
    def voxel_mm(self) -> tuple[float, ...]:
        """In the order of the voxels' axes."""
        return tuple(np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)[::-1].tolist())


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
