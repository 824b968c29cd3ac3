"""Commands found on a twin, and run on a stand-in arm that shares no code with it."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from support.twins import SERVO, make_twin

import truetwin
from truetwin.logs.recording import Channel, Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin, rest_pose
from truetwin.robots.rigid_body import tool_positions
from truetwin.twin.fitting.fit import calibrate
from truetwin.twin.store import write_twin
from truetwin.worlds.standin import StandInArm, varied_motions

ARM, SO101, TIME_S = StandInArm(0), builtin("so101"), np.arange(180) / 30
PATH = [0, -0.6, 0.0, 0.4, 0, 0.7] + 0.25 * (1 - np.cos(np.outer(TIME_S, [1, 2, 2.5, 3, 1.5, 1])))
IN_DEGREES = tuple(Channel(f"{name}.pos", name, "deg", np.pi / 180) for name in SO101_JOINTS[::-1])


@pytest.fixture(scope="module")
def twin():
    episodes = [ARM.record(str(k), motion) for k, motion in enumerate(varied_motions(0, 5, 7))]
    return calibrate(SO101, Recording(SO101_JOINTS, tuple(episodes), IN_DEGREES), search=False).twin


def write_path(folder, path, time_s=TIME_S, names=SO101_JOINTS, pattern="{}.pos"):
    rows = np.column_stack([time_s, path]).tolist()
    with (folder / "path.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["time_s", *map(pattern.format, names)], *rows])
    return folder / "path.csv"


def error_mm(command):
    reached = ARM.record("run", command, 30, start=PATH[0]).position
    return (
        1000
        * np.linalg.norm(
            tool_positions(SO101, reached) - tool_positions(SO101, PATH), axis=-1
        ).mean()
    )


def test_the_commands_follow_the_path_on_the_arm_and_are_smooth(twin, cli, tmp_path):
    (tmp_path / "twin").mkdir()
    write_twin(twin, tmp_path / "twin")
    write_path(tmp_path, np.degrees(PATH))
    done = cli("compensate", "twin", "path.csv", "--out", "commands.csv", "--json")
    assert json.loads(done.stdout)["cannot_follow"] == []
    header, *rows = csv.reader((tmp_path / "commands.csv").read_text().splitlines())
    assert header == ["time_s", *(f"{name}.pos (deg)" for name in SO101_JOINTS)]
    command = np.radians(np.array(rows, float)[:, 1:])
    assert error_mm(command) < 1 < 15 < error_mm(PATH)
    assert np.abs(np.diff(command, 2, axis=0)).max() < 0.02
    assert "--force" in cli("compensate", "twin", "path.csv").stderr
    assert (
        "not an earlier output"
        in cli("compensate", "twin", "path.csv", "--out", "path.csv", "--force").stderr
    )


@pytest.mark.parametrize(("ahead", "share"), [(6, 0.06), (2, 0.25), (0, 0.9)])
def test_streaming_needs_only_a_short_look_ahead(twin, ahead, share):
    stream, wanted = truetwin.Compensator(twin, rate_hz=30), np.degrees(PATH)[:, ::-1]
    assert stream.names[0] == "gripper.pos"
    stream.step(wanted[-1])
    stream.reset()
    command = np.array([stream.step(wanted[k : k + 1 + ahead]) for k in range(len(wanted))])
    assert error_mm(np.radians(command)[:, ::-1]) < share * error_mm(PATH)
    with pytest.raises(truetwin.TruetwinError, match="one finite number for each"):
        stream.step([1, 2, 3])


def test_what_cannot_be_followed_is_named_and_the_commands_stay_within_limits(twin, tmp_path):
    path = PATH.copy()
    path[:, 0] = 2.2 * np.sin(TIME_S / 3)
    path[:, 4] += np.clip(4.5 * (TIME_S - 3), 0, 1.5)
    result = truetwin.compensate(twin, write_path(tmp_path, np.degrees(path)))
    # The path starts at full speed, which may or may not be a shortfall of one frame.
    jump, beyond = (
        max((s for s in result.cannot_follow if s.joint == j), key=lambda s: s.to_s - s.from_s)
        for j in ("wrist_roll", "shoulder_pan")
    )
    assert (jump.cause, beyond.cause) == ("dynamics", "range")
    assert jump.from_s <= 3.1 < jump.to_s < 4
    assert beyond.from_s == pytest.approx(3 * np.arcsin(twin.limits[0, 1] / 2.2), abs=0.15)
    (command,) = (episode.command for episode in result.recording.episodes)
    assert ((twin.limits[:, 0] <= command) & (command <= twin.limits[:, 1])).all()
    assert any("leave the poses that the fit has seen" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("pattern", "factor"),
    [("{}_rad", 1), ("{} (deg)", 180 / np.pi), ("{}_target", 180 / np.pi), ("{}", 180 / np.pi)],
)
def test_a_paths_columns_and_units(twin, tmp_path, pattern, factor):
    file = write_path(tmp_path, factor * PATH[:40], TIME_S[:40], pattern=pattern)
    (episode,) = truetwin.compensate(twin, file).recording.episodes
    np.testing.assert_allclose(episode.position, PATH[:40], atol=1e-9)


def test_sparse_waypoints_are_filled_in(twin, tmp_path):
    rows = [0, 10, 25, 45, 60]
    (episode,) = truetwin.compensate(
        twin, write_path(tmp_path, np.degrees(PATH[rows]), TIME_S[rows])
    ).recording.episodes
    np.testing.assert_allclose(episode.time_s, np.arange(101) / 50)
    np.testing.assert_allclose(episode.position[75], PATH[45])


def test_a_flawed_path_is_refused_and_not_repaired(twin, tmp_path):
    holed = np.degrees(PATH)
    holed[20, 2] = np.nan
    for path, time_s, names, cause in (
        (holed, TIME_S, SO101_JOINTS, "NaN"),
        (np.degrees(PATH), ["#DIV/0!", *TIME_S[1:]], SO101_JOINTS, "line 2.*not a number"),
        (np.degrees(PATH), np.minimum(TIME_S, 5.9), SO101_JOINTS, "cannot be followed as it is"),
        (np.degrees(PATH)[:, :5], TIME_S, SO101_JOINTS[:5], "lacks gripper"),
    ):
        with pytest.raises(truetwin.TruetwinError, match=cause):
            truetwin.compensate(
                twin, write_path(tmp_path, path, time_s, names), tmp_path / "out.csv"
            )
    assert [file.name for file in tmp_path.iterdir()] == ["path.csv"]


def test_flipped_commands_come_back_with_the_logs_sign():
    channels = (
        Channel("a", "a", "deg", 2.0, flipped=True),
        Channel("b", "b", "percent", 0.01, 3.0, flipped=True),
    )
    np.testing.assert_allclose(
        Recording(("a", "b"), (), channels).as_commands(np.array([[8, 3.2]])), [[-4, 80]]
    )


def test_a_soft_coupled_arm_in_mujoco():
    panda = builtin("panda")
    servo = {"servo": {"gain": 40.0}, "damping": {"coefficient": 4.0}, "armature": {"inertia": 0.2}}
    spring = {
        "stiffness": 400,
        "damping": 35,
        "angular_stiffness": 15,
        "angular_damping": 2,
        "shift": 0,
    }
    arm = {"gravity_compensation": {"share": 0.95}, "cartesian_impedance": spring}
    twin = make_twin(
        panda,
        SERVO | servo,
        arm,
        gripper={"servo": {"gain": 900.0}, "damping": {"coefficient": 90.0}},
    )
    time_s = np.arange(90) / 15
    path = rest_pose(panda) - np.append(np.full(7, 0.15), 0.01) * (
        1 - np.cos(np.outer(time_s, np.linspace(1, 2, 8)))
    )
    stream = truetwin.Compensator(twin, 15)
    plain = truetwin.Episode("", time_s, path, time_s, path)
    streamed = replace(plain, command=np.array([stream.step(path[k : k + 6]) for k in range(90)]))
    before, after = (
        np.abs(q - path)[:, :7].mean() for q in twin.predict([plain, streamed], engine="mujoco")
    )
    assert after < 0.15 * before


def test_a_paths_unit_is_never_a_silent_guess(twin, tmp_path):
    with pytest.raises(truetwin.TruetwinError, match="--units rad or --units deg"):
        truetwin.compensate(twin, write_path(tmp_path, PATH))
    result = truetwin.compensate(
        twin, write_path(tmp_path, PATH, pattern="{}_rad"), tmp_path / "out.csv"
    )
    assert result.out.read_text().startswith("time_s,shoulder_pan (rad),")

    scaled = tuple(replace(c, unit="normalized", scale=0.015, range_ticks=1955) for c in IN_DEGREES)
    path = PATH / 0.015
    path[:, 0] *= 103 / path[:, 0].max()
    result = truetwin.compensate(
        replace(twin, channels=scaled), write_path(tmp_path, path, pattern="{}")
    )
    assert result.recording.as_commands(
        result.recording.episodes[0].command
    ).max() == pytest.approx(100)


def test_the_predicted_error_includes_the_twins_uncertainty(twin, tmp_path):
    unsure = replace(
        twin, uncertainty=replace(twin.uncertainty, covariance=100 * twin.uncertainty.covariance)
    )
    result = truetwin.compensate(unsure, write_path(tmp_path, np.degrees(PATH)))
    errors = [
        np.abs(unsure.sample(k).predict(result.recording)[0] - PATH)[:, :5] for k in range(12)
    ]
    assert result.after.arm.mae == pytest.approx(np.mean(errors), rel=0.5)
