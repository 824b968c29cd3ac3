"""Bags of trajectories against a controller that is stepped cycle by cycle."""

import numpy as np
import pytest
from support.bags import FACTOR, JOINT_STATE, NUMBER, TRAJECTORY, Message, series, wall, write_bag

from truetwin.errors import LogError
from truetwin.logs.formats.detect import read_log
from truetwin.logs.formats.options import ReadOptions

NAMES = ("a", "b")
CYCLE_S = 0.002
TIME = np.arange(6000) * CYCLE_S
FRAMES = slice(None, None, 10)
FULL = np.ones(len(TIME))
SLIDER = np.select([TIME < 1, TIME < 1.5, TIME < 6], [0.5, 0.0, 0.8], 0.4)


def moves(seed, duration_s=1.0):
    """Return (arrival, names, seconds, goal) for each message."""
    goals = np.random.default_rng(seed).uniform(0.3, 1, (3, 2)) * [[1], [-1], [1]]
    return [(4.0 * k, NAMES, duration_s, goal) for k, goal in enumerate(goals)]


def controller(sent, factor=FULL, finish=True):
    """Return each cycle's set points. A joint ramps to its goal, as fast as the factor allows."""
    now, goal, speed, rows = np.zeros(2), np.zeros(2), np.zeros(2), []
    due = {round(message[0] / CYCLE_S): message[1:] for message in sent}
    for cycle, share in enumerate(factor):
        if cycle in due:
            names, duration_s, target = due[cycle]
            own = [NAMES.index(name) for name in names]
            goal = goal if finish else now.copy()
            goal[own] = target
            speed[own] = abs(goal - now)[own] / duration_s
        rows.append(now)
        now = now + np.clip(goal - now, -speed * share * CYCLE_S, speed * share * CYCLE_S)
    return np.array(rows)


def arm(command, delay_s=0.04, lag_s=0.03, top_speed=np.inf):
    now, rows = command[0], []
    for cycle in range(len(command)):
        target = command[max(cycle - round(delay_s / CYCLE_S), 0)]
        now = now + CYCLE_S * np.clip((target - now) / lag_s, -top_speed, top_speed)
        rows.append(now)
    return np.array(rows) + np.random.default_rng(0).normal(0, 5e-4, command.shape)


@pytest.fixture
def read(tmp_path):
    def commands(sent, position, more=(), container="mcap"):
        messages = series("/joint_states", JOINT_STATE, TIME[FRAMES], NAMES, position[FRAMES])
        for at_s, names, duration_s, goal in sent:
            points = [(duration_s, goal)]
            messages.append(
                Message("/arm/joint_trajectory", TRAJECTORY, wall(at_s), 0, names, points)
            )
        log = read_log(write_bag(tmp_path / "run", [*messages, *more], container), ReadOptions())
        assert log.command_names == NAMES
        return log.episodes[0].command_at(TIME[FRAMES] + 1e-6)

    return commands


def scaling(topic, kind, values):
    return series(topic, kind, TIME[::250], (), values[::250])


@pytest.mark.parametrize(
    ("topic", "kind", "full", "container"),
    [
        ("/arm/speed_scaling_input", FACTOR, 1, "mcap"),
        ("/speed_scaling_state_broadcaster/speed_scaling", NUMBER, 100, "sqlite3"),
        ("/speed_scaling_factor", NUMBER, 1, "ros1"),
    ],
)
def test_recorded_speed_scaling_slows_and_pauses_the_commands(read, topic, kind, full, container):
    truth = controller(moves(0), SLIDER)
    found = read(moves(0), arm(truth), scaling(topic, kind, full * SLIDER), container)
    np.testing.assert_allclose(found, truth[FRAMES], atol=0.015)


def test_the_scaling_of_another_controller_is_not_applied(read):
    truth = controller(moves(0))
    found = read(moves(0), arm(truth), scaling("/other/speed_scaling_input", FACTOR, SLIDER))
    np.testing.assert_allclose(found, truth[FRAMES], atol=0.015)


@pytest.mark.parametrize(
    ("factor", "said"),
    [(0.3 * FULL, "(29|30|31)%"), (0.75 * FULL, "7[3-6]%"), (np.where(TIME < 4, 1, 0.3), "")],
    ids=["slow", "brisk", "changed"],
)
def test_speed_scaling_that_was_not_recorded_is_refused(read, factor, said):
    with pytest.raises(LogError, match=f"{said} of their speed.*controller's state"):
        read(moves(1), arm(controller(moves(1), factor)))


def test_also_when_each_trajectory_is_cut_short_by_the_next(read):
    sent = moves(3, duration_s=3.0)
    with pytest.raises(LogError, match="40% of their speed"):
        read(sent, arm(controller(sent, 0.4 * FULL)))


@pytest.mark.parametrize("lag_s", [0.03, 0.3])
def test_a_lag_behind_streamed_points_is_not_taken_for_speed_scaling(read, lag_s):
    sent = [(t, NAMES, 0.1, np.sin([t, 3 * t])) for t in TIME[::50]]
    truth = controller(sent)
    np.testing.assert_allclose(read(sent, arm(truth, lag_s=lag_s)), truth[FRAMES], atol=0.015)


@pytest.mark.parametrize("duration_s", [0.1, 1.0])
@pytest.mark.parametrize(
    "servo", [{"delay_s": 0.9}, {"lag_s": 0.3}, {"top_speed": 1.0}, {"top_speed": 4.0}], ids=str
)
def test_a_slow_servo_is_not_taken_for_speed_scaling(read, servo, duration_s):
    sent = moves(2, duration_s)
    truth = controller(sent)
    np.testing.assert_allclose(read(sent, arm(truth, **servo))[::10], truth[::100], atol=0.015)


PARTIAL = [(0.0, NAMES, 4.0, [1.0, 1.0]), (1.0, NAMES[:1], 1.0, [-0.5])]


@pytest.mark.parametrize("finish", [True, False])
def test_the_states_show_whether_an_omitted_joint_finishes(read, finish):
    truth = controller(PARTIAL, finish=finish)
    np.testing.assert_allclose(read(PARTIAL, arm(truth)), truth[FRAMES], atol=0.015)


def test_states_that_show_neither_are_refused(read):
    between = (controller(PARTIAL) + controller(PARTIAL, finish=False)) / 2
    with pytest.raises(LogError, match=r"omits b while it moves, near 1\.\d s"):
        read(PARTIAL, arm(between))
