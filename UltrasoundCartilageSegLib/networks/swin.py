"""MONAI's Swin UNETR, and the published weights that it can start from."""

import re
from pathlib import Path

import torch
from torch import nn

from ..core.errors import InputError, import_extra


def swin_unetr(class_count: int) -> nn.Module:
    import_extra("einops")
    return import_extra("monai.networks.nets").SwinUNETR(1, class_count, feature_size=48)


def small_swin_unetr(class_count: int) -> nn.Module:
    """For a processor. Batch statistics let it learn from windows of 32 voxels a side."""
    import_extra("einops")
    network = import_extra("monai.networks.nets").SwinUNETR(
        1, class_count, feature_size=12, window_size=4, norm_name="batch"
    )
    nn.init.constant_(network.out.conv.conv.bias, -3.0)
    return network


def load_pretrained(network: nn.Module, path: Path) -> int:
    """Fills what fits from either of MONAI's checkpoint forms, and counts it. No code in the file is run."""
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
        given = checkpoint.get("state_dict") or checkpoint.get("model") or checkpoint
        weights = {_own_name(name): value for name, value in given.items() if isinstance(value, torch.Tensor)}
    except OSError:
        raise
    except Exception as error:  # unpickling fails in many ways
        raise InputError(
            f"{path.name} is not a file of plain PyTorch weights. Give MONAI's checkpoint."
        ) from error
    fitting = {
        name: value
        for name, own in network.state_dict().items()
        for value in (weights.get(name), weights.get(name.removeprefix("swinViT.")))
        if value is not None and value.shape == own.shape and value.is_floating_point()
    }
    if sum(name.startswith("swinViT.") for name in fitting) < 60:
        raise InputError(f"{path.name} does not fit this network. The published weights need swin-unetr.")
    network.load_state_dict(fitting, strict=False)
    return len(fitting)


def _own_name(name: str) -> str:
    """The self-supervised checkpoint has an "encoder." prefix, and one level less within each stage."""
    name = name.removeprefix("module.").replace("mlp.fc", "mlp.linear")
    return re.sub(r"(layers\d)\.0\.0\.", r"\1.0.", name.removeprefix("encoder."))
