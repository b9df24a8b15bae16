"""Retracing on drawn images, where the network's contour runs smoothly across a known edge."""

import itertools

import numpy as np
import pytest

from UltrasoundCartilageSegLib.core.contours import Candidates
from UltrasoundCartilageSegLib.segmentation.paths import best_path
from UltrasoundCartilageSegLib.segmentation.retracing import retrace

LINES = np.arange(100)
MIDDLE = (LINES >= 40) & (LINES < 60)


def retraced(top, bone, drawn_bone, seed=0):
    """Grey tissue, a dark band, a bright echo and its shadow, in pixels of 0.12 by 0.24 mm."""
    rows = np.arange(200)[:, None]
    grey = np.select([rows < top, rows < bone], [110, 30], 10) + 200 * np.exp(-(((rows - bone) / 2) ** 2))
    image = (grey + np.random.default_rng(seed).normal(0, 8, grey.shape)).clip(0, 255).astype(np.uint8)
    drawn = np.array([drawn_bone - 12, drawn_bone, drawn_bone], np.float32)
    return retrace(image, Candidates(drawn, np.ones_like(drawn)), 0.12, 0.24)


@pytest.mark.parametrize("seed", range(5))
def test_a_step_that_the_network_rounds_off_is_sharp_again(seed):
    step = np.random.default_rng(seed).integers(6, 25)
    bone = 100 + step * (LINES >= 50)
    echoes = retraced(bone - 12, bone, np.interp(LINES, [47, 52], [100, 100 + step]), seed)
    assert np.abs(echoes.rows[1] - bone).max() < 1.5
    assert np.quantile(np.abs(echoes.rows[0] - (bone - 12)), 0.95) < 1.5


@pytest.mark.parametrize("thickness", [0, 30])
def test_a_defect_or_a_flap_shows_under_an_even_band(thickness):
    bone, true = np.full(100, 100), np.where(MIDDLE, thickness, 12)
    top, echo = retraced(bone - true, bone, bone).rows
    assert np.quantile(np.abs(echo - top - true), 0.95) < 2


def test_a_gap_has_no_echo():
    bone = np.where(MIDDLE, 300, 100)
    strength = retraced(bone - 12, bone, np.full(100, 100)).strength[1]
    assert strength[41:59].max() < 0.15 and strength[~MIDDLE].min() > 0.6


def test_a_frame_without_bone_has_nothing_to_retrace():
    nothing = np.full((3, 100), np.nan, np.float32)
    assert (
        retrace(np.zeros((200, 100), np.uint8), Candidates(nothing, np.zeros_like(nothing)), 0.12, 0.24)
        is None
    )


@pytest.mark.parametrize("seed", range(10))
def test_no_path_scores_better_than_the_best(seed):
    scores = np.random.default_rng(seed).random((5, 5))

    def total(path):
        # With pixels this tall, every change of row is a step.
        return scores[np.arange(5), path].sum() - 0.3 * np.count_nonzero(np.diff(path))

    best = best_path(scores.copy(), np.tile([0, 5], (5, 1)), np.zeros(5), 0.3, 4.0)
    assert total(best) == pytest.approx(max(map(total, itertools.product(range(5), repeat=5))))
