"""Saves the gradient of one training step. Run alone or under torchrun: python one_update.py DATASET OUT"""

import sys
from pathlib import Path

import torch

from UltrasoundCartilageSegLib import build_network, read_dataset
from UltrasoundCartilageSegLib.segmentation.model_card import ModelCard
from UltrasoundCartilageSegLib.training.loop import Trainer
from UltrasoundCartilageSegLib.training.processes import joined
from UltrasoundCartilageSegLib.training.samples import Batches, Samples
from UltrasoundCartilageSegLib.training.settings import choose_settings

if __name__ == "__main__":
    dataset, settings = read_dataset(sys.argv[1]), choose_settings(epochs=1e-6, mixed_precision=False)
    card = ModelCard("scanline", dataset.classes, input_size=(64, 64))
    torch.manual_seed(0)
    network = build_network("scanline", 1)
    for block in network.modules():  # each process would normalise by its own half of the batch
        if isinstance(block, torch.nn.Sequential) and isinstance(block[1], torch.nn.BatchNorm2d):
            block[1] = torch.nn.Identity()
    before = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    samples = Samples(dataset, card)
    with joined("cpu") as processes:
        Trainer(network, samples, Batches(samples, card, settings), samples, settings, processes, "").run(
            Path("none")
        )
    if processes.rank == 0:
        gradient = torch.cat([each.grad.flatten() for each in network.parameters()])
        update = torch.cat([each.detach().flatten() for each in network.parameters()]) - before
        torch.save((gradient, update), sys.argv[2])
