"""Losses. Averaged over processes, each equals its value on the whole batch."""

import numpy as np
import torch
from scipy import ndimage
from torch import distributed
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional

from .samples import Batch

_AUXILIARY_WEIGHT = 0.4


class Loss:
    """`shares` is each class's share of the pixels. `auxiliary` names what a network's extra maps hold."""

    def __init__(self, kind: str, shares: np.ndarray, auxiliary: str | None = None) -> None:
        self._kind, self._auxiliary, self._with_dice = kind, auxiliary, kind in ("bce+dice", "distance")
        shares = np.clip(shares, 1e-4, 0.5)
        # The elbow study does not give its weights. The full odds would draw thin bands far too thick.
        self._positive = (
            torch.tensor(np.sqrt((1 - shares) / shares).tolist()) if kind == "weighted-bce" else None
        )
        self._scale = float(np.clip(0.15 / shares.max(), 1, 8)) if self._with_dice else 1.0

    def __call__(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        logits, *extra = logits.flatten(2).split(batch.masks.shape[1], 1)
        loss = self._of_masks(logits, batch)
        if self._kind == "distance":  # a false pixel costs more the further it lies from the truth
            reach = signed_distances(batch.masks).clamp(min=0) / (0.1 * batch.masks.shape[-1])
            loss = loss + self._scale * _mean(logits.sigmoid() * reach.clamp(max=3), batch)
        if self._auxiliary == "masks":
            loss = loss + _AUXILIARY_WEIGHT * self._of_masks(extra[0], batch)
        elif self._auxiliary == "distances":
            wanted = (signed_distances(batch.masks) / 4).tanh()
            loss = loss + _AUXILIARY_WEIGHT * _mean((extra[0].tanh() - wanted).square(), batch)
        return loss

    def _of_masks(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        positive = None if self._positive is None else self._positive.to(logits.device)[:, None]
        masks = batch.masks.flatten(2)
        errors = functional.binary_cross_entropy_with_logits(
            logits, masks, pos_weight=positive, reduction="none"
        )
        loss = self._scale * _mean(errors, batch)
        if self._with_dice:
            chance = logits.sigmoid()
            terms = torch.stack([(chance * masks).sum(2), (chance.square() + masks.square()).sum(2)])
            totals = (terms * batch.labelled).sum(1)
            overlap, size = all_reduce(totals) if distributed.is_initialized() else totals
            loss = loss + (1 - (2 * overlap + 1) / (size + 1)).mean()
        return loss


def _mean(errors: torch.Tensor, batch: Batch) -> torch.Tensor:
    return (errors.mean(2) * batch.labelled).mean()


def signed_distances(masks: torch.Tensor) -> torch.Tensor:
    """Each pixel's distance outside its mask, in pixels and flattened; negative inside."""
    edt, far = ndimage.distance_transform_edt, float(max(masks.shape[2:]))
    maps = [
        edt(~mask) - edt(mask) if mask.any() and not mask.all() else np.where(mask, -far, far)
        for mask in np.from_dlpack(masks.flatten(0, 1).cpu()) > 0.5
    ]
    return torch.from_dlpack(np.array(maps, np.float32)).reshape(*masks.shape[:2], -1).to(masks.device)
