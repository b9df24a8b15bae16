"""HRNetV2 (Wang et al., 2020), alone or with object-contextual representations (Yuan et al., 2020)."""

import timm
import torch
from torch import nn
from torch.nn import functional

from .blocks import conv_block

_WIDTH = 18 + 36 + 72 + 144


class HRNet(nn.Module):
    def __init__(self, class_count: int, pretrained: bool = False) -> None:
        super().__init__()
        # Without feature_location, timm gives the widened features that it classifies with.
        options = {"features_only": True, "feature_location": "", "out_indices": (1, 2, 3, 4), "in_chans": 1}
        self.backbone = timm.create_model("hrnet_w18", pretrained, **options)  # type: ignore[arg-type]
        self.head = nn.Sequential(conv_block(_WIDTH, _WIDTH, 1), nn.Conv2d(_WIDTH, class_count, 1))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        finest, *others = self.backbone(frames)
        features = torch.cat([finest, *(_resized(each, finest) for each in others)], 1)
        return _resized(self.classify(features), frames)

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(features)


class HRNetOCR(HRNet):
    """In training, the coarse logits follow the final ones."""

    auxiliary = "masks"

    def __init__(self, class_count: int, pretrained: bool = False) -> None:
        super().__init__(class_count, pretrained)
        self.pixels = conv_block(_WIDTH, 512)
        self.query, self.key = (
            nn.Sequential(conv_block(512, 256, 1), conv_block(256, 256, 1)) for _ in range(2)
        )
        self.value, self.context = conv_block(512, 256, 1), conv_block(256, 512, 1)
        self.final = nn.Sequential(
            conv_block(1024, 512, 1), nn.Dropout2d(0.05), nn.Conv2d(512, class_count, 1)
        )

    def classify(self, features: torch.Tensor) -> torch.Tensor:
        coarse, pixels = self.head(features), self.pixels(features)
        # The background is a region too: with one region alone, attention would be constant.
        regions = torch.cat([-coarse.amax(1, keepdim=True), coarse], 1).flatten(2).softmax(-1)
        objects = (pixels.flatten(2) @ regions.transpose(1, 2))[..., None]
        attention = (self.key(objects)[..., 0].transpose(1, 2) @ self.query(pixels).flatten(2) / 16).softmax(
            1
        )
        mixed = (self.value(objects)[..., 0] @ attention).unflatten(2, pixels.shape[2:])
        logits = self.final(torch.cat([self.context(mixed), pixels], 1))
        return torch.cat([logits, coarse], 1) if self.training else logits


def _resized(features: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")
