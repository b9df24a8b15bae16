import numpy as np
import pytest
import torch

from UltrasoundCartilageSegLib import InputError, Segmenter, build_network
from UltrasoundCartilageSegLib.evaluation.overlap import dice
from UltrasoundCartilageSegLib.networks.registry import ARCHITECTURES
from UltrasoundCartilageSegLib.segmentation.model_card import ModelCard
from UltrasoundCartilageSegLib.segmentation.model_file import load_model, model_bytes, standardise


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_network_learns_a_batch_and_survives_saving(name, tmp_path):
    torch.manual_seed(0)
    side = max(64, ARCHITECTURES[name].smallest_side)
    card = ModelCard(
        name, ["a", "b"], input_size=(side, side), encoder=ARCHITECTURES[name].smp_class and "resnet18"
    )
    network = build_network(name, 2, card.input_size, card.encoder)
    truth = torch.zeros(2, 2, side, side)
    truth[0, 0, : side // 2], truth[1, 0, :, side // 2 :] = 1, 1
    truth[:, 1] = 1 - truth[:, 0]
    pixels = (truth[:, :1] * 120 + 60 * torch.rand(2, 1, side, side)).byte()
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for step in range(25):
        logits = network(standardise(pixels))
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(logits, truth).backward()
        optimiser.step()
        if step > 1 and dice(logits.detach().numpy() > 0, truth.numpy()) > 0.95:
            break
    assert logits.shape == truth.shape
    assert dice(logits.detach().numpy() > 0, truth.numpy()) > 0.9
    gradients = [each.grad for each in network.parameters() if each.grad is not None]
    assert all(each.isfinite().all() for each in gradients)
    assert name == "pspnet" or len(gradients) == len(list(network.parameters()))  # it stops at stage 3

    (tmp_path / "model").write_bytes(model_bytes(network, card))
    loaded, loaded_card = load_model(tmp_path / "model")
    with torch.no_grad():
        plain = network.eval()(standardise(pixels))
        torch.testing.assert_close(loaded(standardise(pixels)), plain)
    assert loaded_card == card
    fast = Segmenter(tmp_path / "model", "cpu").runtime.logits(pixels[:, 0].numpy().copy())
    assert np.abs(fast - plain.numpy()).mean() < 0.05 * plain.abs().mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": (100, 100)}, "multiples of 32"), ({"encoder": "tu-hf-hub:someone/else"}, "no encoder")],
)
def test_bad_choices_are_named(options, message):
    with pytest.raises(InputError, match=message):
        build_network("U-Net", 1, **options)
