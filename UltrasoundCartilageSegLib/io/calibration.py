"""Calibration from whichever form the user has."""

from pathlib import Path

import numpy as np

from ..core.poses import Calibration
from ..core.transforms import capitalised
from .device_set import Clipping, DeviceSet
from .transform_file import read_transform

Config = Path | str | np.ndarray | None


def load_calibration(
    config: Config, reference_frame: str | None = None
) -> tuple[Calibration, Clipping | None]:
    """From a device set, a transform file or an ImageToProbe matrix."""
    calibration, clipping = Calibration(), None
    if isinstance(config, np.ndarray):
        calibration.transforms["ImageToProbe"] = config.astype(float).reshape(4, 4)
    elif config and Path(config).suffix.lower() == ".xml":
        device_set = DeviceSet(Path(config))
        calibration, clipping = device_set.calibration(), device_set.clipping()
    elif config:
        calibration.transforms["ImageToProbe"] = read_transform(Path(config))
    if reference_frame:
        calibration.reference_frame = capitalised(reference_frame)
    return calibration, clipping
