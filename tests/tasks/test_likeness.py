"""The measures by which generated episodes are set beside recorded ones."""

import numpy as np
import pytest

from truetwin.tasks.generation.likeness import likeness


def test_a_planted_acceleration_is_measured_and_a_pause_does_not_dilute_it():
    time_s = np.arange(401) / 100
    ramp = 0.5 * 0.8 * time_s**2  # 0.8 rad/s² for 4 s
    readings = np.r_[np.zeros(1000), ramp][:, None]
    found = likeness(readings, 2 * readings, 0.01)
    assert found["duration_s"] == pytest.approx(14.01)
    assert found["top_speed"] == pytest.approx(3.2, abs=0.01)
    assert found["usual_speed"] == pytest.approx((0.1 + 3.2) / 2, abs=0.01)
    assert (found["acceleration"], found["command_acceleration"]) == (0.8, 1.6)
