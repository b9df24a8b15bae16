"""An N-wire phantom as a device set defines it."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import InputError
from ..core.transforms import unit
from ..io.device_set import DeviceSet


@dataclass
class Phantom:
    """Ns in the order in which they are stacked, each with its wires in one common order."""

    wires: np.ndarray  # (Ns, side-diagonal-side, two ends, xyz)

    @classmethod
    def read(cls, device_set: DeviceSet) -> "Phantom":
        patterns = [each for each in device_set.root.find_all("Pattern") if each.text("Type") == "NWire"]
        ends = [
            [
                [wire.numbers(name, 3) or (np.nan,) * 3 for name in ("EndPointFront", "EndPointBack")]
                for wire in pattern.find_all("Wire")
            ]
            for pattern in patterns + device_set.root.find_all("NWire")
        ]
        if not 2 <= len(ends) <= 6 or any(len(each) != 3 for each in ends) or np.isnan(ends).any():
            raise InputError(
                f"The device set defines {len(ends)} N-wire patterns. "
                "Its PhantomDefinition needs two to six, "
                "each with three wires that have an EndPointFront and an EndPointBack."
            )
        wires = np.array(ends)
        along = unit(wires[:, :, 1] - wires[:, :, 0])
        slant = np.linalg.norm(np.cross(along[:, :1], along), axis=-1)
        if (slant[:, 2] > 0.02).any() or (slant[:, 1] < 0.02).any():
            raise InputError("In each N, wires 1 and 3 must be parallel and wire 2 slanted. List them so.")
        across = wires[:, 2].mean(1) - wires[:, 0].mean(1)
        wires = np.where((across @ across[0] < 0)[:, None, None, None], wires[:, ::-1], wires)
        height = wires.mean((1, 2)) @ np.cross(along[0, 0], across[0])
        return cls(wires[np.argsort(height * np.sign(height[-1] - height[0]))])

    @property
    def cross_section(self) -> np.ndarray:
        """Where the side wires cross a plane square to them: (Ns, 2, xy)."""
        sides, along = self.wires[:, ::2].mean(2), unit(self.wires[0, 0, 1] - self.wires[0, 0, 0])
        up = unit(np.cross(along, sides[0, 1] - sides[0, 0]))
        return sides @ np.column_stack([np.cross(up, along), up])

    def middle_points(self, dots: np.ndarray) -> np.ndarray:
        """Where each frame cut each diagonal, from its (frames, Ns, 3, 2) dots in wire order."""
        share = np.linalg.norm(dots[:, :, 1] - dots[:, :, 0], axis=-1)
        share /= np.linalg.norm(dots[:, :, 2] - dots[:, :, 0], axis=-1)
        first, last = (self._meeting(side) for side in (0, 2))
        return first + share[..., None] * (last - first)

    def with_diagonals_reversed(self, which: np.ndarray) -> "Phantom":
        wires = self.wires.copy()
        along = unit(wires[:, 0, 1] - wires[:, 0, 0])
        run = along * ((wires[:, 1, 1] - wires[:, 1, 0]) * along).sum(1, keepdims=True) * which[:, None]
        wires[:, 1] += np.stack([run, -run], 1)
        return Phantom(wires)

    def _meeting(self, side: int) -> np.ndarray:
        """Where each diagonal, extended, meets a side wire."""
        start, step = self.wires[:, 1, 0], self.wires[:, 1, 1] - self.wires[:, 1, 0]
        along = self.wires[:, side, 1] - self.wires[:, side, 0]
        normal = np.cross(step, along)
        reach = (np.cross(self.wires[:, side, 0] - start, along) * normal).sum(1) / np.square(normal).sum(1)
        return start + reach[:, None] * step
