"""Every architecture, by name."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError

if TYPE_CHECKING:
    from torch import nn

BUNDLED_ARCHITECTURE = "scanline"


@dataclass(frozen=True)
class Architecture:
    title: str
    smp_class: str | None = None  # in segmentation-models-pytorch, where any encoder will do
    size_multiple: tuple[int, ...] = (32, 32)  # three for a network of volumes
    smallest_side: int = 32
    maker: str | None = None  # otherwise, a module here and its class
    default_size: tuple[int, ...] = (256, 256)
    default_encoder: str = "resnet34"
    has_imagenet_weights: bool = False


ARCHITECTURES = {
    BUNDLED_ARCHITECTURE: Architecture(
        "Scanline", None, (32, 16), 32, "scanline_net.ScanlineNet", (320, 160)
    ),
    "unet": Architecture("UNet", "Unet"),
    "unet++": Architecture("UNet++", "UnetPlusPlus"),
    "manet": Architecture("MAnet", "MAnet"),
    "linknet": Architecture("Linknet", "Linknet"),
    "fpn": Architecture("FPN", "FPN"),
    "pan": Architecture("PAN", "PAN", smallest_side=128),
    "pspnet": Architecture("PSPNet", "PSPNet", smallest_side=64),
    "deeplabv3": Architecture("DeepLabV3", "DeepLabV3"),
    "deeplabv3+": Architecture("DeepLabV3+", "DeepLabV3Plus"),
    "medt": Architecture("MedT", size_multiple=(1, 1), maker="medt.MedT"),
    "hrnet": Architecture("HRNetV2", maker="hrnet.HRNet", has_imagenet_weights=True),
    "hrnet-ocr": Architecture("HRNetV2 + OCR", maker="hrnet.HRNetOCR", has_imagenet_weights=True),
    "mobilenet": Architecture("DeepLabV3+ on MobileNetV2", "DeepLabV3Plus", default_encoder="mobilenet_v2"),
    "vgg16-unet": Architecture("VGG16 U-Net", maker="vgg_unet.VggUNet", has_imagenet_weights=True),
    "unet3d": Architecture("3D U-Net", None, (8, 8, 8), 16, "unet3d.UNet3D", (48, 48, 48)),
    "boundary3d": Architecture("MDIFNet-inspired", None, (8, 8, 8), 16, "unet3d.BoundaryNet3D", (48, 48, 48)),
    "swin-unetr": Architecture("Swin UNETR", None, (32, 32, 32), 64, "swin.swin_unetr", (96, 96, 96)),
    "swin-small": Architecture(
        "Small Swin UNETR", None, (32, 32, 32), 32, "swin.small_swin_unetr", (32, 32, 32)
    ),
}


def dimensions_of(name: str) -> int:
    return len(ARCHITECTURES[name].size_multiple)


def canonical_name(name: str) -> str:
    """'DeepLabV3Plus' or 'U-Net' as the registry spells it."""
    spelt = (
        name.strip().lower().replace("-", "").replace("_", "").replace("plus", "+").replace("netv2", "net")
    )
    for key in ARCHITECTURES:
        if key.replace("-", "") == spelt:
            return key
    raise InputError(f"There is no network named '{name}'. Choose from: {', '.join(ARCHITECTURES)}.")


def check_size(name: str, size: tuple[int, ...]) -> None:
    architecture = ARCHITECTURES[name]
    multiples, largest = architecture.size_multiple, 2048 if len(size) == 2 else 256
    if (
        len(size) != len(multiples)
        or any(side % multiple for side, multiple in zip(size, multiples, strict=True))
        or not architecture.smallest_side <= min(size) <= max(size) <= largest
    ):
        raise InputError(
            f"{architecture.title} cannot work at {' x '.join(map(str, size))} pixels. Choose multiples of "
            f"{' x '.join(map(str, multiples))}, from {architecture.smallest_side} to {largest}."
        )


def build_network(
    name: str,
    class_count: int,
    size: tuple[int, ...] | None = None,
    encoder: str | None = None,
    pretrained: bool = False,
) -> "nn.Module":
    """A network from (batch, 1, [slices,] rows, columns) to one logit map for each class.

    Nothing is downloaded unless `pretrained` asks for the encoder's ImageNet weights.
    """
    architecture = ARCHITECTURES[name := canonical_name(name)]
    if size is not None:
        check_size(name, size)
    if (encoder and not architecture.smp_class) or (
        pretrained and not (architecture.smp_class or architecture.has_imagenet_weights)
    ):
        raise InputError(
            f"{architecture.title} has no choice of encoder. Leave out --encoder and --pretrained."
        )
    encoder = encoder or architecture.default_encoder
    try:
        if architecture.smp_class:
            return _from_smp(architecture.smp_class, class_count, encoder, pretrained)
        module, maker = str(architecture.maker).split(".")
        options: dict[str, Any] = {"pretrained": True} if pretrained else {}
        options |= {"size": size or (128, 128)} if name == "medt" else {}
        return getattr(importlib.import_module(f".{module}", __package__), maker)(class_count, **options)
    except InputError:
        raise
    except Exception as error:  # each hub and encoder family fails in its own way
        remedy = (
            "Check the internet connection, or leave out --pretrained." if pretrained else "Choose another."
        )
        raise InputError(f"{architecture.title} cannot be built ({str(error)[:150]}). {remedy}") from error


def _from_smp(class_name: str, class_count: int, encoder: str, pretrained: bool) -> "nn.Module":
    import segmentation_models_pytorch as smp

    # timm would fetch a name such as 'hf-hub:...' from the network, and names come from model files.
    if encoder not in smp.encoders.get_encoder_names() and not (
        encoder.startswith("tu-") and ":" not in encoder
    ):
        raise InputError(
            f"There is no encoder '{encoder}'. Choose one of segmentation-models-pytorch's, such as resnet18."
        )
    weights = (encoder.startswith("tu-") or "imagenet") if pretrained else None
    return getattr(smp, class_name)(encoder, encoder_weights=weights, in_channels=1, classes=class_count)
