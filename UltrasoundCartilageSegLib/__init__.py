"""Cartilage and bone surfaces from tracked ultrasound. Research software, not a medical device."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from .core.acoustics import Speeds as Speeds
    from .core.errors import InputError as InputError
    from .core.surface import Surface as Surface
    from .core.volume import Volume as Volume
    from .datasets.dataset import read_dataset as read_dataset
    from .igtl.replay import ReplayServer as ReplayServer
    from .io.sweep import read_sweep as read_sweep
    from .networks.registry import build_network as build_network
    from .segmentation.segmenter import Segmenter as Segmenter
    from .simulation.elbow_scan import Hardships as Hardships
    from .workflows.area import Scale as Scale
    from .workflows.area import measure_area as measure_area
    from .workflows.calibrate import calibrate as calibrate
    from .workflows.compare import compare as compare
    from .workflows.evaluate import evaluate as evaluate
    from .workflows.live import live as live
    from .workflows.reconstruct import reconstruct as reconstruct
    from .workflows.reduction import compare_reduction as compare_reduction
    from .workflows.reduction import measure_step as measure_step
    from .workflows.reference import Reference as Reference
    from .workflows.segment import segment_image as segment_image
    from .workflows.simulate import simulate_elbow as simulate_elbow
    from .workflows.study import study as study
    from .workflows.train import train as train
    from .workflows.volume import grey_volume as grey_volume
    from .workflows.volumetric import measure_needle as measure_needle
    from .workflows.volumetric import measure_volume as measure_volume

# Each name is imported on first use, so that nobody pays for torch who does not need it.
_HOMES = {
    "InputError": "core.errors",
    "Surface": "core.surface",
    "read_sweep": "io.sweep",
    "Segmenter": "segmentation.segmenter",
    "compare": "workflows.compare",
    "live": "workflows.live",
    "ReplayServer": "igtl.replay",
    "reconstruct": "workflows.reconstruct",
    "Reference": "workflows.reference",
    "segment_image": "workflows.segment",
    "simulate_elbow": "workflows.simulate",
    "train": "workflows.train",
    "evaluate": "workflows.evaluate",
    "study": "workflows.study",
    "read_dataset": "datasets.dataset",
    "build_network": "networks.registry",
    "grey_volume": "workflows.volume",
    "Speeds": "core.acoustics",
    "Hardships": "simulation.elbow_scan",
    "calibrate": "workflows.calibrate",
    "compare_reduction": "workflows.reduction",
    "measure_step": "workflows.reduction",
    "Scale": "workflows.area",
    "measure_area": "workflows.area",
    "measure_volume": "workflows.volumetric",
    "measure_needle": "workflows.volumetric",
    "Volume": "core.volume",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
