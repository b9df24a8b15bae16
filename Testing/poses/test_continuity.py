"""What the seams say for and against a motion."""

import numpy as np
import pytest

from Testing.poses.shapes import DOWN, hills, sweep
from UltrasoundCartilageSegLib.core.tissues import Interface
from UltrasoundCartilageSegLib.poses.causes import Motion
from UltrasoundCartilageSegLib.poses.continuity import Continuity
from UltrasoundCartilageSegLib.poses.frames import Frames


@pytest.mark.parametrize(("from_x", "is_favoured"), [(-np.inf, True), (4.5, False)])
def test_closing_a_step_counts_against_a_motion_if_that_tears_the_surface_beside_it(from_x, is_favoured):
    before, after = sweep(hills, DOWN), sweep(lambda x, z: hills(x, z) + 2 * (x > from_x), DOWN)
    frames = Frames.of([before[:35] + after[35:]], Interface.ARTICULAR)
    continuity = Continuity(frames.seams, np.zeros(3), [Motion(35)], {})
    log_odds = continuity.amendment([0], np.array([[0, 0, 0, 0, -2.0, 0]]))
    assert log_odds > 0 if is_favoured else log_odds < -100
