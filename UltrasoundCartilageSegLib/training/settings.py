"""How to train."""

from dataclasses import dataclass, replace
from typing import Any

from ..core.errors import InputError
from ..networks.registry import BUNDLED_ARCHITECTURE, canonical_name

DEFAULT_MINUTES = 10.0


@dataclass(frozen=True)
class TrainingSettings:
    network: str = BUNDLED_ARCHITECTURE
    encoder: str | None = None
    pretrained: bool = False  # download the encoder's ImageNet weights
    from_scratch: bool = False  # the bundled architecture otherwise starts from the bundled weights
    size: tuple[int, int] | None = None  # (rows, columns) that frames are resized to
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
}


def choose_settings(preset: str = "default", **changes: Any) -> TrainingSettings:
    """A preset, with whichever of `changes` are not None."""
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. Choose from: {', '.join(PRESETS)}.")
    if isinstance(size := changes.get("size"), int):
        changes["size"] = (size, size)
    settings = replace(
        PRESETS[preset], **{name: value for name, value in changes.items() if value is not None}
    )
    if (
        any(limit is not None and not limit > 0 for limit in (settings.minutes, settings.epochs))
        or settings.batch < 2
    ):
        raise InputError("Training needs a positive number of minutes or epochs, and batches of at least 2.")
    minutes = settings.minutes or (None if settings.epochs else DEFAULT_MINUTES)
    return replace(settings, network=canonical_name(settings.network), minutes=minutes)
