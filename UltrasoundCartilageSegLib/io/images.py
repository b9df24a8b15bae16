"""Single pictures."""

from pathlib import Path

import numpy as np

from ..core.errors import InputError
from .sequence_header import MAX_FRAME_SIDE

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")


def read_image(path: Path) -> np.ndarray:
    """A picture as grey values, keeping more than 8 bits where it has them."""
    from PIL import Image

    try:
        with Image.open(path) as image:
            if max(image.size) > 2 * MAX_FRAME_SIDE:  # panoramas are wider than any frame
                raise InputError(
                    f"{path.name} is over {2 * MAX_FRAME_SIDE} pixels a side. Crop or shrink it."
                )
            return np.asarray(image if image.mode[0] in "IF" else image.convert("L"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "does not exist" if isinstance(error, FileNotFoundError) else "is damaged"
        raise InputError(
            f"The picture {path.name} {reason}. Give a whole PNG, JPEG, BMP or TIFF file."
        ) from error


def write_mask(path: Path, mask: np.ndarray) -> None:
    from PIL import Image

    Image.fromarray(mask.astype(np.uint8) * 255).save(path, compress_level=1)


def to_grey(channels: np.ndarray) -> np.ndarray:
    """Luminance of (rows, columns, channels), with the weights that `read_image` uses."""
    if channels.shape[-1] < 3:
        return channels[..., 0]
    if channels.dtype == np.uint8:
        from PIL import Image

        return np.asarray(Image.fromarray(channels[..., :3]).convert("L"))
    return (channels[..., :3] @ np.array([0.299, 0.587, 0.114], np.float32)).astype(np.float32)
