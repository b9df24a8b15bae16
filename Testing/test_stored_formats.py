"""What a release stored still opens whole. The samples in Testing/stored never change."""

import json

import numpy as np
import pytest

from Testing.support import STORED
from UltrasoundCartilageSegLib import Segmenter, Volume, compare_reduction, read_dataset, read_sweep


def test_a_model():
    segmenter = Segmenter(STORED / "model.safetensors", "cpu")
    ball = np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0) < 9
    found = segmenter.label_volume(Volume(ball * 100.0, np.eye(4))).voxels
    assert segmenter.card.classes == ["ball"] and np.mean(found == ball) > 0.98


def test_results():
    stored = json.loads((STORED / "results/results.json").read_text(encoding="utf-8"))
    again = compare_reduction(STORED / "results", STORED / "results")
    assert again["reduction"]["before"] == stored["fracture"] and stored["fracture"]["max_step_mm"] > 1
    assert again["surface"]["area_mm2"] == pytest.approx(stored["surface"]["area_mm2"], rel=1e-3)


def test_a_dataset():
    dataset = read_dataset(STORED / "dataset")
    pixels, masks = dataset.read(dataset.frames[0])
    assert dataset.frames[0].pixel_mm == (0.1, 0.2) and np.array_equal(masks["cartilage"], pixels > 100)


def test_a_recording():
    frames = list(read_sweep(STORED / "recording.igs.mha"))
    assert [frame.rejection for frame in frames] == [None, "ProbeToReference is MISSING", "scan is paused"]
    assert frames[0].image_to_reference @ (10, 0, 0, 1) == pytest.approx((21, 30, 40, 1))
    assert [frame.pixels.max() for frame in frames] == [1, 2, 3]
