"""MedT's self-attention along one axis."""

from functools import reduce

import torch
from torch import nn

HEADS = 8
_CHUNK_ELEMENTS = 1 << 19  # of the attention matrix at once, when no gradient is needed


def _affine(norm: nn.BatchNorm1d | nn.BatchNorm2d) -> torch.Tensor:
    """The factor that a trained normalisation multiplies by."""
    assert norm.running_var is not None
    return norm.weight * (norm.running_var + norm.eps).rsqrt()


class AxialAttention(nn.Module):
    """Attends along the last axis of (lines, channels, length).

    With a `length`, it is the gated form, which adds learned terms for each offset along the line.
    """

    def __init__(self, channels: int, length: int | None) -> None:
        super().__init__()
        self.depth = depth = channels // HEADS
        self.project = nn.Conv1d(channels, 2 * channels, 1, bias=False)
        nn.init.normal_(self.project.weight, std=channels**-0.5)
        self.project_norm = nn.BatchNorm1d(2 * channels)
        self.is_gated = length is not None
        self.score_norms = nn.ModuleList(nn.BatchNorm2d(HEADS) for _ in range(3 if length else 1))
        self.output_norms = nn.ModuleList(nn.BatchNorm1d(channels) for _ in range(2 if length else 1))
        if length:
            self.offset_table = nn.Parameter(torch.randn(2 * depth, 2 * length - 1) * depth**-0.5)
            self.gates = nn.Parameter(torch.tensor([0.1, 0.1, 1.0, 0.1]))  # Gq, Gk, Gv1, Gv2

    def forward(self, lines: torch.Tensor) -> torch.Tensor:
        count, channels, length = lines.shape
        heads = self.project_norm(self.project(lines)).reshape(count, HEADS, 2 * self.depth, length)
        tables: tuple[torch.Tensor, ...] = ()
        if self.is_gated:
            position = torch.arange(length, device=lines.device)
            by_offset = self.offset_table[:, position[:, None] - position + length - 1]
            tables = self._split(by_offset.to(heads.dtype), 0)
        # Training normalises over the whole matrix, but inference never needs all of it at once.
        step = count if self.training else max(1, _CHUNK_ELEMENTS // (HEADS * length * length))
        mixed = zip(*(self._attend(part, tables) for part in heads.split(step)), strict=True)
        outputs = (torch.cat(parts).reshape(count, channels, length) for parts in mixed)
        return sum(
            (norm(output) for norm, output in zip(self.output_norms, outputs, strict=True)),
            lines.new_zeros(()),
        )

    def _split(self, tensor: torch.Tensor, axis: int) -> tuple[torch.Tensor, ...]:
        return tensor.split([self.depth // 2, self.depth // 2, self.depth], axis)

    def _attend(self, heads: torch.Tensor, tables: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
        query, key, value = self._split(heads, 2)
        gq, gk, gv1, gv2 = self.gates if self.is_gated else heads.new_ones(4)
        queries, keys = [query, query * gq] if tables else [query], key * gk if tables else key
        if not self.training:
            # Softmax ignores a normalisation's shift, and its scale fits into the small factors.
            scales = [_affine(norm)[:, None, None].to(heads.dtype) for norm in self.score_norms]  # type: ignore[arg-type]
            queries, keys = (
                [each * scale for each, scale in zip(queries, scales, strict=False)],
                keys * scales[-1],
            )
        terms = [torch.einsum("bhci,bhcj->bhij", queries[0], key)]
        if tables:
            terms.append(torch.einsum("bhci,cij->bhij", queries[1], tables[0]))
            terms.append(torch.einsum("bhcj,cji->bhij", keys, tables[1]))
        if self.training:
            terms = [norm(term) for norm, term in zip(self.score_norms, terms, strict=True)]
        weights = reduce(torch.Tensor.add_, terms).softmax(-1)
        mixed = torch.einsum("bhij,bhcj->bhci", weights, value)
        return [mixed * gv1, torch.einsum("bhij,cij->bhci", weights, tables[2]) * gv2] if tables else [mixed]
