"""Every architecture, by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..core.errors import InputError

if TYPE_CHECKING:
    from torch import nn

BUNDLED_ARCHITECTURE = "scanline"
DEFAULT_ENCODER = "resnet34"


@dataclass(frozen=True)
class Architecture:
    title: str
    smp_class: str | None = None  # in segmentation-models-pytorch, where any encoder will do
    size_multiple: tuple[int, int] = (32, 32)
    smallest_side: int = 32


ARCHITECTURES = {
    BUNDLED_ARCHITECTURE: Architecture("Scanline", size_multiple=(32, 16)),
    "unet": Architecture("UNet", "Unet"),
    "unet++": Architecture("UNet++", "UnetPlusPlus"),
    "manet": Architecture("MAnet", "MAnet"),
    "linknet": Architecture("Linknet", "Linknet"),
    "fpn": Architecture("FPN", "FPN"),
    "pan": Architecture("PAN", "PAN", smallest_side=128),
    "pspnet": Architecture("PSPNet", "PSPNet", smallest_side=64),
    "deeplabv3": Architecture("DeepLabV3", "DeepLabV3"),
    "deeplabv3+": Architecture("DeepLabV3+", "DeepLabV3Plus"),
    "medt": Architecture("MedT", size_multiple=(1, 1)),
}


def canonical_name(name: str) -> str:
    """'DeepLabV3Plus' or 'U-Net' as the registry spells it."""
    key = name.strip().lower().replace("-", "").replace("_", "").replace("plus", "+")
    if key not in ARCHITECTURES:
        raise InputError(f"There is no network named '{name}'. Choose from: {', '.join(ARCHITECTURES)}.")
    return key


def check_size(name: str, size: tuple[int, int]) -> None:
    architecture = ARCHITECTURES[name]
    rows, columns = architecture.size_multiple
    if (
        size[0] % rows
        or size[1] % columns
        or not architecture.smallest_side <= min(size) <= max(size) <= 2048
    ):
        raise InputError(
            f"{architecture.title} cannot work at {size[0]} x {size[1]} pixels. Choose multiples of {rows} "
            f"and {columns}, from {architecture.smallest_side} to 2048."
        )


def build_network(
    name: str,
    class_count: int,
    size: tuple[int, int] | None = None,
    encoder: str | None = None,
    pretrained: bool = False,
) -> "nn.Module":
    """A network from (batch, 1, rows, columns) to one logit map for each class.

    Nothing is downloaded unless `pretrained` asks for the encoder's ImageNet weights.
    """
    architecture = ARCHITECTURES[name := canonical_name(name)]
    if size is not None:
        check_size(name, size)
    if architecture.smp_class:
        return _from_smp(architecture.smp_class, class_count, encoder or DEFAULT_ENCODER, pretrained)
    if encoder or pretrained:
        raise InputError(
            f"{architecture.title} has no separate encoder. Leave out --encoder and --pretrained."
        )
    if name == "medt":
        from .medt import MedT

        return MedT(class_count, size or (128, 128))
    from .scanline_net import ScanlineNet

    return ScanlineNet(class_count)


def _from_smp(class_name: str, class_count: int, encoder: str, pretrained: bool) -> "nn.Module":
    import segmentation_models_pytorch as smp

    # timm would fetch a name such as 'hf-hub:...' from the network, and names come from model files.
    if encoder not in smp.encoders.get_encoder_names() and not (
        encoder.startswith("tu-") and ":" not in encoder
    ):
        raise InputError(
            f"There is no encoder '{encoder}'. Choose one of segmentation-models-pytorch's, such as resnet18."
        )
    try:
        weights = "imagenet" if pretrained else None
        return getattr(smp, class_name)(encoder, encoder_weights=weights, in_channels=1, classes=class_count)
    except Exception as error:  # each hub and encoder family fails in its own way
        remedy = (
            "Check the internet connection, or leave out --pretrained." if pretrained else "Choose another."
        )
        raise InputError(
            f"{class_name} cannot be built on '{encoder}' ({str(error)[:150]}). {remedy}"
        ) from error
