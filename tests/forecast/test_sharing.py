"""Forecasts of servos with a planted profile, which some recordings lack."""

import numpy as np
import pytest
from support.sts import Servos, sways

from truetwin import Forecaster, Trajectory

WITH_PROFILE, WITHOUT_PROFILE = Servos(), Servos(acceleration=None)


def trajectory(servos, seed):
    episode = servos.record(str(seed), sways(seed, pace=1.6))
    commands = episode.command_at(episode.time_s)
    return Trajectory(episode.name, episode.time_s, commands, episode.position)


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    training = [trajectory(WITH_PROFILE if k < 6 else WITHOUT_PROFILE, k) for k in range(10)]
    file = tmp_path_factory.mktemp("sharing") / "forecaster.npz"
    Forecaster("sequence").fit(training).save(file)
    return Forecaster.load(file)


@pytest.mark.slow
@pytest.mark.parametrize("pair", [(WITH_PROFILE, WITHOUT_PROFILE), (WITHOUT_PROFILE, WITH_PROFILE)])
def test_the_prefix_says_whether_the_servos_have_their_profile(reloaded, pair):
    real, other = (trajectory(servos, 20) for servos in pair)
    shown = real.showing(0.4)
    (forecast,) = reloaded.predict([shown])
    errors = [np.abs(forecast.states - t.observed[shown.prefix :]).mean() for t in (real, other)]
    assert errors[0] < 0.4 * errors[1]
