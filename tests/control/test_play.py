"""The player on an arm that shares no code with it. `make conformance` adds LeRobot's own."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.logs import RANGES, write_calibration
from support.twins import FOLDED, UPRIGHT, eased, having_seen, make_twin, write_motion

import truetwin
from truetwin.control.playing.lerobot_units import follower_channels
from truetwin.control.playing.player import Player
from truetwin.control.playing.routes import Route
from truetwin.errors import ArmError, LogError, OutputError, UnsafeMotionError
from truetwin.logs.recording import Channel
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.store import write_twin

ROLES = {joint: joint for joint in SO101_JOINTS}
TURNED = UPRIGHT + np.array([1.2, 0, 0, 0, 0, 0])


class Arm:
    """Servos of the first order, between walls. `event` is called before each command."""

    def __init__(self, start, goal=None, event=lambda arm: None):
        self.position, self.command = np.array(start), np.array(start if goal is None else goal)
        self.low, self.high, self.event = np.full(6, -9.0), np.full(6, 9.0), event
        self.time_s, self.sent, self.powered, self.released_at = 0.0, [], False, None

    def read(self):
        return self.position.copy()

    def goal(self):
        return self.command

    def engage(self):
        self.powered = True

    def send(self, command):
        self.event(self)
        self.command = command
        self.sent.append([self.time_s, *command])

    def release(self):
        self.powered, self.released_at = False, self.position

    def now_s(self):
        return self.time_s

    def wait_until(self, time_s):
        share = 1 - np.exp(-max(time_s - self.time_s, 0) / 0.07)
        moved = self.position + share * (self.command - self.position)
        self.position, self.time_s = np.clip(moved, self.low, self.high), max(time_s, self.time_s)

    def top_speed(self):
        sent = np.array(self.sent)
        return (np.abs(np.diff(sent[:, 1:6], axis=0)).max(axis=1) / 0.02).max()


@pytest.fixture(scope="module")
def twin():
    return having_seen(make_twin(), FOLDED)


def player_of(twin, arm, start=UPRIGHT, goal=TURNED):
    check, rows = SafetyCheck(twin), []
    player = Player(arm, check, [Route.of(check, *eased(start, goal))], [FOLDED])
    return player, rows, lambda: player.play(lambda *row: rows.append(row))


def test_it_ramps_to_the_start_plays_on_time_and_rests_before_the_torque_goes(twin):
    player, rows, play = player_of(twin, arm := Arm(FOLDED))
    assert not arm.powered
    assert play() is None
    np.testing.assert_allclose([row[1] for row in rows], eased(UPRIGHT, TURNED)[0], atol=1e-9)
    np.testing.assert_array_equal([row[3] for row in rows], eased(UPRIGHT, TURNED)[1])
    np.testing.assert_allclose(rows[0][2], UPRIGHT, atol=0.005)
    np.testing.assert_array_equal(arm.sent[0][1:], FOLDED)
    assert arm.top_speed() < 1
    assert player.released
    np.testing.assert_allclose(arm.released_at[:5], FOLDED[:5], atol=0.005)


def test_a_ramp_goes_around_the_table():
    start, goal = np.array([0, -0.1, 1.3, -1.4, 0, 0]), np.array([0, 0.15, 0.3, 1.5, 0, 0])
    assert tool_positions(builtin("so101"), eased(start, goal)[1])[:, 0, 2].min() < -0.005
    player_of(make_twin(), arm := Arm(start), goal, goal)[2]()
    sent = np.array(arm.sent)[:, 1:]
    assert (sent == goal).all(axis=1).any()
    assert tool_positions(builtin("so101"), sent)[:, 0, 2].min() > 0


def test_an_obstacle_stops_it_at_once(twin):
    arm = Arm(FOLDED)
    arm.high[0] = 0.3
    player, rows, play = player_of(twin, arm)
    assert (departure := play()).joint == "shoulder_pan"
    assert 0.8 < departure.time_s < 1.4
    assert len(rows) < 70
    assert np.array(arm.sent)[:, 1].max() < 0.3 + 0.55
    assert player.released


def test_one_odd_reading_does_not(twin):
    class Glitchy(Arm):
        def read(self):
            return super().read() + (len(self.sent) == 250) * 2.0

    assert player_of(twin, Glitchy(FOLDED))[2]() is None


def test_an_arm_that_cannot_reach_its_rest_keeps_its_torque(twin, caplog):
    def block(arm):
        arm.low[1] = -0.5 if arm.position[0] > 1 else arm.low[1]

    player, _, play = player_of(twin, arm := Arm(FOLDED, event=block))
    play()
    assert (arm.powered, player.released) == (True, False)
    assert abs(arm.command[1] - arm.position[1]) < 0.01
    assert "torque is still on" in caplog.text


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_brings_it_to_rest_and_a_second_holds_it(twin, presses):
    moments = [lambda arm: arm.position[0] > 0.6, lambda arm: arm.position[1] < -0.8][:presses]

    def press(arm):
        if moments and moments[0](arm):
            moments.pop(0)
            raise KeyboardInterrupt

    _, rows, play = player_of(twin, arm := Arm(FOLDED, event=press))
    with pytest.raises(KeyboardInterrupt):
        play()
    assert 40 < len(rows) < 70
    assert arm.top_speed() < 1
    assert arm.powered == (presses == 2)
    assert arm.powered or np.abs(arm.released_at - FOLDED)[:5].max() < 0.005


def test_a_hiccup_postpones_the_motion_and_is_not_caught_up_with_a_jerk(twin):
    pending = [True]

    def hiccup(arm):
        if arm.position[0] > 0.4 and pending and pending.pop():
            arm.wait_until(arm.time_s + 0.7)

    _, rows, play = player_of(twin, arm := Arm(FOLDED, event=hiccup))
    assert play() is None
    assert arm.top_speed() < 3
    assert rows[-1][1] == pytest.approx(2.65, abs=0.05)


def test_no_ramp_loosens_a_grip(twin):
    closed, wide = np.append(UPRIGHT[:5], -0.17), UPRIGHT
    arm = Arm(np.append(TURNED[:5], 0.2), goal=np.append(TURNED[:5], -0.17))
    arm.low[5] = 0.2
    with pytest.raises(ArmError, match="holding something"):
        player_of(twin, arm, wide, wide)
    player_of(twin, arm, closed, closed)[2]()
    assert np.array(arm.sent)[:, 6].max() == -0.17


def test_an_arm_with_no_clear_way_to_the_start_is_never_switched_on(twin):
    check, arm = SafetyCheck(twin, table_height_m=0.0), Arm(UPRIGHT)
    with pytest.raises(UnsafeMotionError, match="The way from where the arm stands"):
        Player(arm, check, [Route.of(check, *eased(FOLDED, FOLDED))], [])
    assert not arm.powered


@pytest.mark.slow
@pytest.mark.parametrize("out", ["probe.csv", "dataset"])
@pytest.mark.parametrize("units", ["deg", "normalized"])
def test_every_probe_plays_as_it_was_designed(tmp_path, out, units):
    calibration = write_calibration(tmp_path / "follower.json")
    probe = truetwin.probe(out=tmp_path / out, seconds=12, units=units, calibration=calibration)
    options = truetwin.LogOptions(calibration=[calibration])
    log = truetwin.play("so101", probe.out, options=options).log
    (episode,) = truetwin.read_logs(log).episodes
    np.testing.assert_allclose(episode.command, probe.command, atol=1e-5)


@pytest.mark.slow
def test_the_command_plays_in_the_twin_and_fit_finds_that_twin_in_the_log(twin, cli, tmp_path):
    (tmp_path / "twin").mkdir()
    write_twin(twin, tmp_path / "twin")
    truetwin.probe(out=tmp_path / "probe.csv", seconds=25)
    first, second = (json.loads(cli("play", "twin", "probe.csv", "--json").stdout) for _ in "ab")
    assert (first["log"], second["log"]) == ("probe.log.csv", "probe.log2.csv")
    assert (first["completed"], first["frames"]) == (True, 750)
    found = truetwin.fit(tmp_path / first["log"], search=False).twin.parameters
    assert found["shoulder_lift.servo.gain"] == pytest.approx(15, rel=0.1)
    with pytest.raises(OutputError):
        truetwin.play(twin, tmp_path / "probe.csv", tmp_path / first["log"])


def test_commands_without_units_or_far_apart_are_refused(twin, tmp_path):
    time_s, path = eased(UPRIGHT, TURNED)
    bare = write_motion(tmp_path / "bare.csv", time_s, path, unit="")
    with pytest.raises(LogError, match="does not state the unit"):
        truetwin.play(twin, bare)
    assert truetwin.play(twin, bare, options=truetwin.LogOptions(units="rad")).completed
    with pytest.raises(LogError, match="would leap"):
        truetwin.play(twin, write_motion(tmp_path / "few.csv", time_s[::50], path[::50]))


def test_a_failed_connection_leaves_nothing_behind(twin, tmp_path):
    file = write_motion(tmp_path / "commands.csv", *eased(UPRIGHT, TURNED))
    with pytest.raises(ArmError):
        truetwin.play(twin, file, port=str(tmp_path / "no-such-port"))
    assert list(tmp_path.iterdir()) == [file]


def test_replay_takes_commands_alone_but_not_states_alone(twin, tmp_path):
    time_s, path = eased(UPRIGHT, TURNED)
    (expected,) = twin.predict([truetwin.Episode("", time_s, path, time_s, path)])
    for unit in (" (rad)", "_cmd (rad)", ".pos (rad)"):
        result = truetwin.replay(twin, write_motion(tmp_path / "c.csv", time_s, path, unit=unit))
        np.testing.assert_allclose(result.predictions[0], expected, atol=1e-6)
        assert result.score is None
    with pytest.raises(LogError, match="no commands"):
        truetwin.replay(twin, write_motion(tmp_path / "s.csv", time_s, path, unit="_pos (rad)"))


def test_a_flipped_joint_comes_back_from_its_own_file_unflipped(twin, tmp_path):
    channels = (Channel(j, j, "rad", 1.0, flipped=j == "shoulder_pan") for j in SO101_JOINTS)
    twin = replace(twin, channels=tuple(channels))
    path = write_motion(tmp_path / "path.csv", *eased(UPRIGHT, TURNED))
    commands = truetwin.compensate(twin, path, tmp_path / "commands.csv").out
    assert np.loadtxt(commands, delimiter=",", skiprows=1)[-1, 1] < -1
    (episode,) = truetwin.read_logs(truetwin.play(twin, commands).log).episodes
    assert episode.position[-1, 0] == pytest.approx(1.2, abs=0.02)


def test_another_arm_than_the_twins_is_refused_and_raw_ticks_keep_their_zero(twin):
    ranges = {joint: (900, 900 + ticks) for joint, ticks in zip(SO101_JOINTS, RANGES, strict=True)}
    other = (Channel(j, j, "normalized", 0.02, range_ticks=3000) for j in SO101_JOINTS)
    with pytest.raises(ArmError, match="another arm"):
        follower_channels(replace(twin, channels=tuple(other)), ROLES, ranges, ())

    raw = tuple(Channel(j, j, "ticks", 2 * np.pi / 4096, -np.pi) for j in SO101_JOINTS)
    pan = follower_channels(replace(twin, channels=raw), ROLES, ranges, ())[0]
    degrees = (0.0 - pan.offset) / pan.scale
    assert degrees * 4095 / 360 + np.mean(ranges["shoulder_pan"]) == pytest.approx(2048)
