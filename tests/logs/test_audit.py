"""Faults of recording: each is named with its place, and bends nothing that is fitted."""

import math
from dataclasses import replace

import numpy as np
import pytest

import truetwin
from truetwin.commands.inspect.function import examine
from truetwin.logs.audit.gravity import payload_torques
from truetwin.logs.branches import on_one_turn
from truetwin.logs.reading import Logs, open_logs
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.robots.builtin import SO101_JOINTS, builtin
from truetwin.worlds.standin import StandInArm, varied_motions

CHANNELS = tuple(Channel(name, name, "rad", 1.0) for name in SO101_JOINTS)
ELBOW, ROLL = 2, 4


@pytest.fixture(scope="module")
def recorded():
    arm = StandInArm(7)
    return [arm.record(str(k), motion) for k, motion in enumerate(varied_motions(7, 5, 10))]


@pytest.fixture
def episodes(recorded):
    return [replace(e, position=e.position.copy(), command=e.command.copy()) for e in recorded]


@pytest.fixture(scope="module")
def cases(shared):
    return shared / "cases/logs"


@pytest.fixture(scope="module")
def clean_twin(cases):
    return truetwin.fit(cases / "clean.csv").twin


def examined(episodes):
    """Return the findings by kind, and the episodes that a fit would get."""
    recording = Recording(SO101_JOINTS, tuple(episodes), CHANNELS)
    inspection, logs = examine(Logs(recording, builtin("so101"), "", (), ("",) * 6, ()))
    found = {f.kind: f for f in inspection.findings if f.kind != "joint_stop"}
    return found, logs.recording.episodes


def between(episode, from_s, to_s):
    since_s = episode.time_s - episode.time_s[0]
    return (since_s >= from_s) & (since_s <= to_s)


def test_a_sound_arm_has_no_finding_and_loses_no_frame(episodes):
    found, kept = examined(episodes)
    assert not found
    assert [len(e.time_s) for e in kept] == [len(e.time_s) for e in episodes]


def test_a_small_bad_cell_is_dropped_and_nothing_else(episodes):
    episodes[1].position[150, ELBOW] += 0.4
    found, kept = examined(episodes)
    assert list(found) == ["glitch"]
    assert (found["glitch"].joint, found["glitch"].episode) == ("elbow_flex", "1")
    assert np.array_equal(kept[1].position, np.delete(episodes[1].position, 150, axis=0))


def test_a_joint_that_sinks_is_cut_out(episodes):
    rows = between(episodes[3], 4, 6)
    strayed = episodes[3].position[rows, ELBOW] + np.linspace(0, -0.8, rows.sum())
    episodes[3].position[rows, ELBOW] = strayed
    found, kept = examined(episodes)
    assert list(found) == ["torque_drop_out"]
    assert (found["torque_drop_out"].joint, found["torque_drop_out"].episode) == ("elbow_flex", "3")
    pieces = [e for e in kept if e.name.startswith("3")]
    assert len(pieces) == 2
    assert not np.isin(strayed[5:], np.concatenate([e.position[:, ELBOW] for e in pieces])).any()


def test_episodes_saved_as_one_are_parted_at_the_jump(episodes):
    head, tail = episodes[0].frames(slice(170)), episodes[1].frames(slice(90, None))
    position, command = (
        np.vstack([getattr(head, own), getattr(tail, own)]) for own in ("position", "command")
    )
    time_s = np.arange(len(position)) * np.median(np.diff(head.time_s))
    found, kept = examined([Episode("both", time_s, position, time_s, command), *episodes[2:]])
    assert list(found) == ["episodes_joined"]
    assert np.array_equal(kept[0].position, head.position)
    assert np.array_equal(kept[1].position, tail.position)


def test_commands_that_wrap_only_in_the_log_are_put_back(episodes, recorded):
    edge = np.median(episodes[0].command[:, ROLL])
    for episode in episodes:
        episode.command[episode.command[:, ROLL] > edge, ROLL] -= math.tau
    found, kept = examined(episodes)
    assert list(found) == ["leader_wrap"]
    for own, truth in zip(kept, recorded, strict=True):
        assert np.allclose(own.command, truth.command_at(truth.time_s))


def test_clipped_commands_are_clipped_as_the_driver_did(episodes):
    distance, sent = 0.09, []
    for e in episodes:
        for k in range(len(e.time_s) - 1):
            goal = e.position[k] + np.clip(e.command[k] - e.position[k], -distance, distance)
            e.position[k + 1] = e.position[k] + 0.3 * (goal - e.position[k])
        sent.append(e.position + np.clip(e.command - e.position, -distance, distance))
    found, kept = examined(episodes)
    assert "commands_clipped" in found
    assert np.abs(np.vstack([e.command for e in kept]) - np.vstack(sent))[:, :5].max() < 0.01


def test_a_payload_takes_only_its_episodes(episodes):
    for episode in episodes[1:3]:
        episode.position[:] += 0.2 * payload_torques(builtin("so101"), episode.position) / 14
    found, kept = examined(episodes)
    assert list(found) == ["payload"]
    assert [e.name for e in kept] == ["0", "3", "4"]


@pytest.mark.parametrize("joint", [1, 2])
def test_a_zero_that_sag_gives_only_roughly_is_refused(episodes, joint):
    for episode in episodes:
        episode.position[:, joint] += 1.0
        episode.command[:, joint] += 1.0
    finding = examined(episodes)[0]["model_zero"]
    assert finding.fatal
    assert SO101_JOINTS[joint] in finding.message


def test_a_later_log_joins_the_turn_that_the_twin_saw(episodes):
    limits = builtin("so101").limits.copy()
    limits[ROLL, 1] = math.radians(240)
    episodes[0].position[:, ROLL] = episodes[0].command[:, ROLL] = math.radians(-140)
    episodes[1].position[:, ROLL] = episodes[1].command[:, ROLL] = math.radians(150)
    joined = on_one_turn(Recording(SO101_JOINTS, tuple(episodes[:2]), CHANNELS), (), limits)
    angles = [[e.position[0, ROLL], e.command[0, ROLL]] for e in joined.episodes]
    assert np.allclose(np.degrees(angles), [[220, 220], [150, 150]])


@pytest.mark.parametrize(
    ("on", "off"), [("True", "False"), ("1", "0"), ("1.0", "0.0"), ("ON", "off")]
)
def test_rows_without_torque_are_left_out(tmp_path, on, off):
    rows = [f"{k / 50},{math.sin(k / 20)},{math.sin(k / 20 + 0.23)}" for k in range(300)]
    lines = [f"{row},{on if k < 200 else off}" for k, row in enumerate(rows)]
    path = tmp_path / "log.csv"
    path.write_text("\n".join(["time,position,goal_position,Torque_Enable", *lines]))
    inspection = truetwin.inspect(path, options=truetwin.LogOptions(units="rad"))
    assert inspection.frames == 200
    assert "switched off in episode log from 4.0 to 6.0 s" in inspection.findings[0].message


@pytest.mark.parametrize(
    ("name", "kind", "words", "fittable"),
    [
        ("swapped.csv", "swapped", "swapped", False),
        ("mirrored_joint.csv", "mirrored_joint", "shoulder_lift", True),
        ("one_bad_cell.csv", "glitch", "elbow_flex", True),
        ("leader_wraps", "leader_wrap", "episode 0 from 3.4 to 5.2 s", True),
        ("slow_loop", "slow_loop", "in episodes 3, 4, 5.", True),
        ("episodes_run_together", "episodes_joined", "at 12.0 s, episode 0 at 24.0 s", True),
        ("overload", "torque_drop_out", "shoulder_lift", True),
        ("payload_in_half.csv", "payload", "in episodes 0, 2, 4.", True),
    ],
)
def test_each_reported_fault_is_the_only_finding(cases, name, kind, words, fittable):
    inspection = truetwin.inspect(cases / name)
    assert [finding.kind for finding in inspection.findings] == [kind]
    assert words in inspection.findings[0].message
    assert inspection.fittable == fittable


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mirrored_joint.csv", "wraps_at_180.csv", "one_bad_cell.csv"])
def test_a_mended_log_fits_as_well_as_the_clean_one(cases, clean_twin, name):
    twin = truetwin.fit(cases / name).twin
    assert truetwin.replay(twin, cases / name).score.arm.mae < 0.0015
    assert np.allclose(twin.limits[ELBOW], clean_twin.limits[ELBOW])
    assert np.ptp(twin.seen[:, ROLL]) < math.radians(135)


@pytest.mark.parametrize("name", ["so101_tape", "so101_sandrini", "koch", "droid", "franka_csv"])
def test_sound_recordings_have_no_fault(shared, name):
    findings = truetwin.inspect(shared / "data" / name).findings
    assert {f.kind for f in findings} <= {"joint_stop", "meta_mismatch", "unpaired", "gap"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("reversed_commands.csv", "is reversed"),
        ("another_arm.csv", "another arm"),
        ("swapped.csv", "swapped"),
        ("mirrored_joint.csv", "mirrored"),
    ],
)
@pytest.mark.parametrize("command", ["replay", "annotate", "compensate"])
def test_each_command_refuses_unsuitable_logs(cases, clean_twin, tmp_path, command, name, cause):
    run = {
        "replay": lambda logs: truetwin.replay(clean_twin, logs),
        "annotate": lambda logs: truetwin.annotate(logs, clean_twin, tmp_path / "task.yaml"),
        "compensate": lambda logs: truetwin.compensate(clean_twin, logs),
    }[command]
    with pytest.raises(truetwin.TruetwinError, match=cause):
        run(cases / name)


@pytest.mark.parametrize("name", ["droid", "so101_sandrini", "so101_sage/test"])
def test_neither_a_short_log_nor_an_offset_passes_for_another_zero(shared, name):
    logs = open_logs(shared / "data" / name)
    some = logs.recording.episodes[:8]
    parts = [[episode] for episode in some]
    parts += [[replace(e, position=e.position + by) for e in some] for by in (-0.03, 0.03)]
    for part in parts:
        found = examine(replace(logs, recording=logs.recording.with_episodes(part)))[0].findings
        assert not {f.kind for f in found} & {"model_zero", "mirrored_joint"}


@pytest.mark.parametrize("name", ["lift_and_drop", "up_and_down"])
def test_a_servo_that_stalls_is_not_called_swapped(shared, name):
    findings = truetwin.inspect(shared / f"data/bam_pendulum/kp200_{name}.csv").findings
    assert "swapped" not in {finding.kind for finding in findings}
