import itertools

import pytest
import torch

from UltrasoundCartilageSegLib.networks import axial_attention
from UltrasoundCartilageSegLib.networks.axial_attention import HEADS, AxialAttention
from UltrasoundCartilageSegLib.networks.medt import MedT


def transcription(layer, lines):
    """The equations, one pair of positions at a time."""
    count, channels, length = lines.shape
    d = channels // HEADS
    q, k, v = (
        layer.project_norm(layer.project(lines))
        .reshape(count, HEADS, 2 * d, length)
        .split([d // 2, d // 2, d], 2)
    )
    terms = torch.zeros(3, count, HEADS, length, length, dtype=lines.dtype)
    gq, gk, gv1, gv2 = layer.gates if layer.is_gated else (0, 0, 1, 0)
    table = layer.offset_table if layer.is_gated else torch.zeros(2 * d, 2 * length - 1)
    rq, rk, rv = table.split([d // 2, d // 2, d])
    pairs = list(itertools.product(range(length), repeat=2))
    for i, j in pairs:
        terms[0, ..., i, j] = (q[..., i] * k[..., j]).sum(-1)
        terms[1, ..., i, j] = gq * (q[..., i] * rq[:, i - j + length - 1]).sum(-1)
        terms[2, ..., i, j] = gk * (k[..., j] * rk[:, j - i + length - 1]).sum(-1)
    a = sum(norm(term) for norm, term in zip(layer.score_norms, terms, strict=False)).softmax(-1)
    y = torch.zeros(2, count, HEADS, d, length, dtype=lines.dtype)
    for i, j in pairs:
        y[0, ..., i] += gv1 * a[..., i, j, None] * v[..., j]
        y[1, ..., i] += gv2 * a[..., i, j, None] * rv[:, i - j + length - 1]
    return sum(norm(part.reshape(lines.shape)) for norm, part in zip(layer.output_norms, y, strict=False))


def test_the_parameter_count():
    assert sum(each.numel() for each in MedT(2, (128, 128)).parameters()) == 1_517_514


@pytest.mark.parametrize("length", [7, None])
@pytest.mark.parametrize("training", [True, False])
def test_fast_attention_equals_the_equations(length, training, monkeypatch):
    monkeypatch.setattr(axial_attention, "_CHUNK_ELEMENTS", 2 * HEADS * 49)
    torch.manual_seed(0)
    layer, lines = AxialAttention(32, length).double().train(training), torch.randn(5, 32, 7).double()
    with torch.no_grad():
        for name, value in layer.state_dict().items():
            if value.is_floating_point():
                value.copy_(torch.rand_like(value) + (0.3 if "var" in name else -0.4))
        torch.testing.assert_close(layer(lines), transcription(layer, lines))


@pytest.mark.parametrize("size", [(128, 128), (200, 330), (768, 768)])
def test_the_local_branch_reaches_every_part_at_every_size(size):
    torch.manual_seed(0)
    network, frame = MedT(1, size).eval(), torch.randn(1, 1, *size)
    network.head = torch.nn.Identity()
    network.whole.forward = lambda frames: 0
    padded = torch.nn.functional.pad(frame, (0, -size[1] % 128, 0, -size[0] % 128))
    with torch.no_grad():
        rows = [
            torch.cat([network.local(patch) for patch in row.chunk(4, 3)], 3) for row in padded.chunk(4, 2)
        ]
        torch.testing.assert_close(
            network(frame), torch.cat(rows, 2)[..., : size[0], : size[1]], atol=1e-4, rtol=1e-3
        )
