"""How to train."""

from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import InputError
from ..networks.registry import ARCHITECTURES, BUNDLED_ARCHITECTURE, canonical_name, dimensions_of

DEFAULT_MINUTES = 10.0
LOSSES = ("bce+dice", "bce", "weighted-bce", "distance")


@dataclass(frozen=True)
class TrainingSettings:
    network: str = BUNDLED_ARCHITECTURE
    encoder: str | None = None
    pretrained: bool = False  # download the encoder's ImageNet weights
    from_scratch: bool = False  # the bundled architecture otherwise starts from the bundled weights
    size: tuple[int, ...] | None = None  # that frames are resized to, or a volume's window
    voxel_size_mm: float | None = None  # that volumes are resampled to
    line_mm: float | None = None  # redraws bone's labels as lines this thick
    minutes: float | None = None
    epochs: float | None = None
    batch: int = 8  # in all, however many processes share it
    optimiser: str = "adamw"
    learning_rate: float = 1.5e-3
    betas: tuple[float, float] = (0.9, 0.99)
    weight_decay: float = 0.05
    anneal: bool = True  # also averages the weights
    loss: str = "bce+dice"
    augmentation: str = "ultrasound"
    patience: int = 12  # validations without a better score, of about 30 in a run; 0 never stops
    folds: int = 5
    fold: int = 0
    seed: int = 0
    mixed_precision: bool = True


PRESETS = {
    "default": TrainingSettings(),
    "elbow-study": TrainingSettings(
        from_scratch=True,
        size=(768, 768),
        batch=4,
        optimiser="adam",
        learning_rate=1e-3,
        betas=(0.5, 0.999),
        weight_decay=3e-5,
        anneal=False,
        loss="weighted-bce",
        augmentation="elbow-study",
    ),
    "femur-study": TrainingSettings("mobilenet", line_mm=2.0, loss="distance", augmentation="femur-study"),
    "thyroid-study": TrainingSettings("unet3d", batch=2, learning_rate=6e-3),
    "quadriceps-study": TrainingSettings(
        "vgg16-unet",
        epochs=60,
        batch=1,
        optimiser="adam",
        learning_rate=1e-4,
        weight_decay=0,
        anneal=False,
        loss="bce",
        augmentation="quadriceps-study",
        folds=10,
    ),
    "liver-needle-study": TrainingSettings("swin-unetr", batch=4, learning_rate=4e-3, folds=6),
}
# What `study` compares under each preset.
_ELBOW_NETWORKS = tuple(ARCHITECTURES)[:11]
STUDY_NETWORKS = {
    "default": _ELBOW_NETWORKS,
    "elbow-study": _ELBOW_NETWORKS,
    "femur-study": ("unet", "hrnet", "hrnet-ocr", "mobilenet", "pspnet"),
    "thyroid-study": ("unet3d", "boundary3d"),
    "quadriceps-study": ("vgg16-unet",),
    "liver-needle-study": ("swin-unetr",),
}


def choose_settings(preset: str = "default", **changes: Any) -> TrainingSettings:
    """A preset, with whichever of `changes` are not None."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. Choose from: {', '.join(PRESETS)}.")
    changes = {name: value for name, value in changes.items() if value is not None}
    if "minutes" in changes:
        changes.setdefault("epochs", None)
    settings = replace(PRESETS[preset], **changes)
    network = canonical_name(settings.network)
    dimensions, size = dimensions_of(network), settings.size
    sides = (size,) if isinstance(size, int) else tuple(size or ())
    limits = (settings.minutes, settings.epochs, settings.voxel_size_mm)
    # Most networks cannot normalise a single frame in training.
    if any(limit is not None and not limit > 0 for limit in limits) or settings.batch < 1 + (
        network != "vgg16-unet"
    ):
        raise InputError("Training needs a positive number of minutes or epochs, and batches of at least 2.")
    if settings.loss not in LOSSES:
        raise InputError(f"There is no loss '{settings.loss}'. Choose from: {', '.join(LOSSES)}.")
    augmentation = settings.augmentation
    if dimensions == 3 and not augmentation.endswith("volume"):
        augmentation = "mri-volume" if network.startswith("swin") else "ultrasound-volume"
    return replace(
        settings,
        network=network,
        size=(sides * dimensions if len(sides) == 1 else sides) or None,
        minutes=settings.minutes or (None if settings.epochs else DEFAULT_MINUTES),
        augmentation=augmentation,
    )
