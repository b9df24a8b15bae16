"""Losses. Averaged over processes, each equals its value on the whole batch."""

import numpy as np
import torch
from torch import distributed
from torch.distributed.nn.functional import all_reduce
from torch.nn import functional

from .samples import Batch


class Loss:
    """'bce+dice', or the elbow study's 'weighted-bce'. `shares` is each class's share of the pixels."""

    def __init__(self, kind: str, shares: np.ndarray) -> None:
        self._with_dice = kind == "bce+dice"
        shares = np.clip(shares, 1e-4, 0.5)
        # The study does not give its weights. The full odds would draw thin bands several times too thick.
        self._positive = None if self._with_dice else torch.tensor(np.sqrt((1 - shares) / shares).tolist())
        self._scale = float(np.clip(0.15 / shares.max(), 1, 8)) if self._with_dice else 1.0

    def __call__(self, logits: torch.Tensor, batch: Batch) -> torch.Tensor:
        positive = None if self._positive is None else self._positive.to(logits.device)[:, None, None]
        errors = functional.binary_cross_entropy_with_logits(
            logits, batch.masks, pos_weight=positive, reduction="none"
        )
        loss = self._scale * (errors.mean((2, 3)) * batch.labelled).mean()
        if self._with_dice:
            chance = logits.sigmoid()
            terms = torch.stack(
                [(chance * batch.masks).sum((2, 3)), (chance.square() + batch.masks.square()).sum((2, 3))]
            )
            totals = (terms * batch.labelled).sum(1)
            overlap, size = all_reduce(totals) if distributed.is_initialized() else totals
            loss = loss + (1 - (2 * overlap + 1) / (size + 1)).mean()
        return loss
