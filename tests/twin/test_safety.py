"""No unsafe motion is written or streamed, and no safe one is refused."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from support.twins import (
    FOLDED,
    INTO_THE_SHOULDER,
    INTO_THE_TABLE,
    UPRIGHT,
    eased,
    having_seen,
    make_twin,
    waves,
    write_motion,
)

import truetwin
from truetwin.errors import LogError, UnsafeMotionError
from truetwin.logs.recording import Channel, Episode
from truetwin.robots.builtin import SO101_JOINTS, builtin, without_model
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.envelope import Envelope
from truetwin.twin.fitting.limits import widen_limits
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.safety.pace import Pace

SO101 = builtin("so101")


@pytest.fixture(scope="module")
def twin():
    return having_seen(make_twin(), FOLDED, UPRIGHT)


def hazard_of(job, *arguments, **options):
    with pytest.raises(UnsafeMotionError) as refusal:
        job(*arguments, **options)
    return refusal.value.hazard


def streamed(twin, path, **options):
    stream = truetwin.Compensator(twin, 50, si=True, **options)
    return np.array([stream.step(path[k : k + 11]) for k in range(len(path))])


def faulty(kind):
    goals = {"table": INTO_THE_TABLE, "self": INTO_THE_SHOULDER}
    time_s, path = eased(UPRIGHT, goals.get(kind, UPRIGHT + 0.2))
    if kind == "jump":
        path[60:, 4] += 0.5
    elif kind == "spike":
        path[60, 5] += 1.0
    elif kind == "speed":
        path[:, 4] = np.sin(8 * time_s)
    elif kind == "unit":
        path = np.degrees(np.tile(UPRIGHT, (len(path), 1)))
    return time_s, path


@pytest.mark.parametrize(
    ("fault", "kind", "part"),
    [
        ("table", "table", "the table"),
        ("self", "self", "shoulder"),
        ("jump", "jump", "wrist_roll"),
        ("spike", "jump", "gripper"),
        ("speed", "speed", "wrist_roll"),
        ("unit", "unit", "gripper"),
    ],
)
def test_every_way_to_an_arm_refuses_the_same_faults(twin, tmp_path, fault, kind, part):
    time_s, path = faulty(fault)
    file = write_motion(tmp_path / "path.csv", time_s, path)
    hazards = [
        hazard_of(truetwin.compensate, twin, file, tmp_path / "out.csv"),
        hazard_of(truetwin.play, twin, file),
        hazard_of(streamed, twin, path),
    ]
    assert {(own["kind"], own["parts"][-1]) for own in hazards} == {(kind, part)}
    assert list(tmp_path.iterdir()) == [file]
    if kind == "jump":
        assert [own["line"] for own in hazards] == [62, 62, None]
        assert [own["time_s"] for own in hazards] == pytest.approx([1.2] * 3)


def test_the_time_is_that_of_the_first_touch_and_follows_the_tables_height(twin):
    time_s, path = eased(UPRIGHT, INTO_THE_TABLE)
    heights_m = tool_positions(SO101, path)[:, 0, 2]
    for table_m in (0.0, 0.03):
        at_s = SafetyCheck(twin, table_m).of_path(time_s, path).time_s
        assert np.interp(at_s, time_s, heights_m) == pytest.approx(table_m, abs=0.012)
    assert SafetyCheck(twin, -0.2).of_path(time_s, path) is None


def test_a_collision_between_two_rows_is_found(twin):
    path = np.array([[-1.0, -0.3, 0.3, 0.4, 0, 0.7], [1.0, -0.3, 0.3, 0.4, 0, 0.7]])
    spec = SO101.spec()
    tip_m = tool_positions(SO101, UPRIGHT[None])[0, 0]
    spec.worldbody.add_geom(size=[0.02, 0, 0], pos=tip_m)
    walled = make_twin(replace(SO101, xml=spec.to_xml()))
    assert SafetyCheck(twin).of_path(np.array([0, 2.0]), path) is None
    assert SafetyCheck(walled).of_path(np.array([0, 2.0]), path).parts[1] == "the scene"


def test_the_logs_excuse_an_overlap_only_as_deep_and_only_there(twin):
    def is_clear(twin, pose, **options):
        return SafetyCheck(twin, **options).collision(np.zeros(1), np.array([pose])) is None

    assert is_clear(twin, FOLDED)
    assert not is_clear(make_twin(), FOLDED)
    assert not is_clear(twin, FOLDED + np.array([0, 0, 0, 0.15, 0, 0]))
    assert not is_clear(twin, FOLDED, table_height_m=0.0)
    reaching = np.array([0.0, 0.5, 0.0, 0.75, 0.0, 0.7])
    assert -0.03 < tool_positions(SO101, reaching[None])[0, 0, 2] < -0.005
    there = having_seen(twin, reaching)
    assert is_clear(there, reaching + np.array([0.1, 0, 0, 0, 0, 0]))
    assert not is_clear(there, reaching + np.array([1.5, 0, 0, 0, 0, 0]))


@pytest.mark.parametrize("row", [0, 40, -1])
def test_one_odd_reading_is_no_evidence(row):
    time_s, path = eased(UPRIGHT, UPRIGHT + 0.1)
    position = path.copy()
    position[row] = INTO_THE_TABLE + np.array([0, 0, 0, 0, 3.0, 0])
    episodes = [Episode("odd", time_s, position, time_s, path)]
    np.testing.assert_array_equal(widen_limits(SO101, episodes)[0], SO101.limits)
    envelope = Envelope.of(SO101, episodes, np.ones(6))
    assert np.abs(envelope.seen - UPRIGHT).max() < 0.11
    assert envelope.fastest.max() < 0.1


def test_commands_are_judged_by_where_the_arm_sags_to(tmp_path):
    level = np.array([0.0, 0.35, 0.0, 0.75, 0.0, 0.7])
    assert 0.01 < tool_positions(SO101, level[None])[0, 0, 2] < 0.04
    file = write_motion(tmp_path / "hold.csv", *eased(level, level, 1.0))
    assert truetwin.play(make_twin(), file).completed
    soft = make_twin(shoulder_lift={"servo": {"gain": 2.0}})
    assert hazard_of(truetwin.play, soft, file)["kind"] == "table"


def test_a_limit_holds_the_path_back_and_refuses_commands(twin, tmp_path):
    goal = UPRIGHT + np.array([2.2, 0, 0, 0, 0, 0])
    file = write_motion(tmp_path / "far.csv", *eased(UPRIGHT, goal))
    result = truetwin.compensate(twin, file, tmp_path / "out.csv")
    assert result.recording.episodes[0].command[:, 0].max() <= SO101.limits[0, 1]
    assert truetwin.play(twin, result.out).completed
    assert hazard_of(truetwin.play, twin, file)["kind"] == "limit"


def test_without_a_model_only_what_the_logs_covered_is_allowed(tmp_path):
    robot = without_model(["a", "b"], [False, False])
    twin = having_seen(make_twin(robot), [-0.5, 0.0], [0.5, 1.0])
    inside, outside = (eased([0, 0.5], [goal, 0.5]) for goal in (0.5, 0.8))
    assert truetwin.play(twin, write_motion(tmp_path / "in.csv", *inside, "ab")).completed
    file = write_motion(tmp_path / "out.csv", *outside, "ab")
    assert "its logs cover" in hazard_of(truetwin.play, twin, file)["message"]


def test_a_refused_pose_leaves_the_stream_as_it_was(twin):
    path = eased(UPRIGHT, UPRIGHT + 0.2, 0.5)[1]
    stream, commands = truetwin.Compensator(twin, 50, si=True), []
    for k in range(len(path)):
        if k:
            hazard_of(stream.step, INTO_THE_TABLE)
        commands.append(stream.step(path[k : k + 11]))
    np.testing.assert_array_equal(commands, streamed(twin, path))


def test_slowing_meets_the_pace_and_leaves_a_slow_path_alone():
    pace, time_s = Pace(np.array([2.0]), np.array([0.1])), np.arange(60) / 30
    for seed in range(50):
        path = np.cumsum(np.random.default_rng(seed).normal(0, 0.005 * seed, (60, 1)), axis=0)
        apart = np.abs(path - path.T) - 2 * np.abs(time_s - time_s[:, None]) - 0.1
        assert pace.excess(time_s, path).max() == pytest.approx(apart.max())
        slowed = pace.slowed(time_s, path)
        assert pace.excess(time_s, slowed).max() < 0
        assert apart.max() > -0.05 or (slowed == path).all()


def test_no_correction_loosens_a_grip(tmp_path):
    # This gripper overshoots, and its logs only ever showed it stopped by an object.
    quirks = {"zero_offset": {"angle": -0.1}, "lower_stop": {"position": 0.2}}
    twin = make_twin(gripper=quirks)
    time_s, path = eased(UPRIGHT, UPRIGHT, 3.0)
    path[:, 5] = np.where((time_s > 0.5) & (time_s < 2.5), -0.1, 0.7)
    whole = truetwin.compensate(twin, write_motion(tmp_path / "grip.csv", time_s, path))
    for command in (whole.recording.episodes[0].command, streamed(twin, path)):
        assert (command[:, 5] <= path[:, 5] + 1e-12).all()


def test_a_log_as_a_path_keeps_the_squeeze_of_its_commands(tmp_path):
    episode = waves(SO101, 2.0, reach=0.05)
    states, commands = episode.position.copy(), episode.command.copy()
    states[:, 5], commands[:, 5] = 0.3, -0.1
    names = [f"{joint}_{kind}" for kind in ("pos", "cmd") for joint in SO101_JOINTS]
    file = write_motion(tmp_path / "log.csv", episode.time_s, np.hstack([states, commands]), names)
    (result,) = truetwin.compensate(make_twin(), file).recording.episodes
    assert result.command[:, 5].max() <= -0.1


def test_a_paths_round_numbers_are_no_encoders_steps(tmp_path):
    channels = [Channel(j, j, "normalized", 0.018, range_ticks=2346) for j in SO101_JOINTS]
    twin = replace(make_twin(), channels=tuple(channels))
    time_s, path = eased(UPRIGHT, UPRIGHT - 0.3, 6.0)
    rows = np.round(path / 0.018, 1)
    file = write_motion(tmp_path / "path.csv", time_s, rows, unit=" (normalized)")
    (episode,) = truetwin.compensate(twin, file).recording.episodes
    np.testing.assert_allclose(episode.position, 0.018 * rows)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("through_table", r"At 2\.\d+ s \(line \d+\), gripper runs into the table"),
        ("through_shoulder", r"At 2\.\d+ s \(line \d+\), gripper runs into shoulder"),
        ("jump", r"\(line 102\), wrist_roll jumps by 170"),
        ("typo", r"\(line 102\), shoulder_lift jumps"),
    ],
)
def test_the_unsafe_cases_exit_1_and_write_nothing(tape_twin, shared, cli, tmp_path, name, words):
    done = cli("compensate", tape_twin, shared / f"cases/paths/{name}.csv", "--json")
    assert done.returncode == 1
    assert re.search(words, json.loads(done.stdout)["hazard"]["message"])
    assert re.search(words, done.stderr)
    assert not list(tmp_path.iterdir())


def test_waypoints_take_their_seconds_or_are_ambiguous(tape_twin, shared):
    file = shared / "cases/paths/waypoints.csv"
    with pytest.raises(LogError, match="8 s, or 8 ms"):
        truetwin.compensate(tape_twin, file)
    result = truetwin.compensate(tape_twin, file, options=truetwin.LogOptions(time_unit="s"))
    assert result.recording.duration_s == pytest.approx(8.0)


def test_the_documented_header_is_played(tape_twin, shared, tmp_path):
    file = shared / "cases/paths/documented_header.csv"
    assert truetwin.play(
        tape_twin, truetwin.compensate(tape_twin, file, tmp_path / "c.csv").out
    ).completed


@pytest.mark.slow
def test_a_bad_cell_in_a_log_lets_no_command_past_the_models_limit(shared):
    twin = truetwin.fit(shared / "cases/logs/one_bad_cell.csv", search=False).twin
    file = shared / "cases/paths/elbow_140deg.csv"
    # Held at its limit, this elbow still takes the forearm into the shoulder.
    assert "96.8°" in hazard_of(truetwin.compensate, twin, file)["message"]
    assert SafetyCheck(twin).high[2] == SO101.limits[2, 1]


@pytest.mark.slow
def test_no_real_episode_is_a_false_alarm(tape_twin, shared):
    twin = truetwin.load_twin(tape_twin)
    result = truetwin.compensate(twin, shared / "data/so101_tape")
    assert len(result.recording.episodes) == 50
