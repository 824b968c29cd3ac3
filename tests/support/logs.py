"""One SO-101 motion, and writers for every log format. They share no code with the readers."""

import json
import math
from dataclasses import dataclass, replace

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import truetwin

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
POS_NAMES = tuple(f"{joint}.pos" for joint in JOINTS)
SAGE_NAMES = ("Rotation", "Pitch", "Elbow", "Wrist_Pitch", "Wrist_Roll", "Jaw")
FPS = 30
LAG_FRAMES = 4
TICK = math.tau / 4096
JAW_CLOSED, JAW_OPEN = -0.174533, 1.7453292

RANGES = np.array([2688, 2345, 1901, 2234, 4095, 1452])
LOW = np.array([704, 875, 1097, 931, 0, 2030])  # The arm's ranges are centred on tick 2048.
MIDDLE = LOW + RANGES / 2


@dataclass(frozen=True)
class Motion:
    """One episode, as (frames, joints) in any one unit."""

    state: np.ndarray
    command: np.ndarray
    time_s: np.ndarray

    def map(self, change):
        return replace(self, state=change(self.state), command=change(self.command))

    def columns(self, columns):
        return self.map(lambda values: values[:, columns])

    def beside(self, other):
        state, command = (self.state, other.state), (self.command, other.command)
        return Motion(np.hstack(state), np.hstack(command), self.time_s)

    def edit(self, field, index, value):
        """Return the motion with some entries of one array replaced."""
        values = getattr(self, field).astype(float)
        values[index] = value
        return replace(self, **{field: values})

    def to(self, unit):
        """Convert from ticks."""
        return self.map(lambda ticks: from_ticks(ticks, unit))


def waves(seed=0, frames=150, joints=6):
    """Return smooth commands within -1..1, and states that lag behind them and fall short."""
    rng = np.random.default_rng(seed)
    time_s = np.arange(frames) / FPS
    speed, phase = rng.uniform(1.3, 2.2, joints), rng.uniform(0, 6, joints)
    command = np.sin(time_s[:, None] * speed + phase)
    state = 0.97 * np.sin((time_s[:, None] - LAG_FRAMES / FPS) * speed + phase)
    return Motion(state, command, time_s)


def ticks(seed=0, frames=150, ranges=RANGES, low=LOW):
    """Return an SO-101's motion in whole ticks. In degrees it stays within -100..100."""
    reach = np.minimum(0.4 * ranges, 900)
    return waves(seed, frames).map(lambda x: np.round(low + ranges / 2 + reach * x))


def from_ticks(values, unit, ranges=RANGES, low=LOW):
    """Convert by LeRobot's formulas. "rad" is the truth that every other unit should read as."""
    share = (values - low) / ranges
    centred = values - (low + ranges / 2)
    arm, gripper = {
        "ticks": (values, values),
        "rad": (centred * TICK, JAW_CLOSED + (values - low) * TICK),
        "sage": (centred * TICK, (values - low) * TICK / (JAW_OPEN - JAW_CLOSED)),
        "deg": (centred * 360 / 4095, 100 * share),
        "normalized": (200 * share - 100, 100 * share),
        "old-deg": (centred * 360 / 4096 * [1, -1, 1, 1, 1, 1] + [0, 90, 90, 0, 0, 0], 100 * share),
    }[unit]
    return np.column_stack([arm[:, :5], gripper[:, 5]])


def table_rows(motion, names=JOINTS, state="{}_pos", command="{}_cmd", number="{:.9f}"):
    """Return a table's header and rows, as text."""
    header = ["time", *(state.format(n) for n in names), *(command.format(n) for n in names)]
    values = np.hstack([motion.state, motion.command])
    rows = zip(motion.time_s, values, strict=True)
    return [header, *([f"{t:.6f}", *map(number.format, row)] for t, row in rows)]


def write_rows(path, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(delimiter.join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def write_table(path, motion, names=JOINTS, **layout):
    return write_rows(path, table_rows(motion, names, **layout))


def lerobot_table(motions, first=0):
    """Return LeRobot's rows, with a camera embedded."""

    def vectors(arrays):
        values = np.vstack(arrays).astype(np.float32)
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])

    lengths = [len(motion.time_s) for motion in motions]
    return pa.table(
        {
            "action": vectors([motion.command for motion in motions]),
            "observation.state": vectors([motion.state for motion in motions]),
            "observation.images.top": [{"bytes": b"not an image", "path": "a.png"}] * sum(lengths),
            "timestamp": np.concatenate([m.time_s for m in motions]).astype(np.float32),
            "frame_index": np.concatenate([np.arange(length) for length in lengths]),
            "episode_index": first + np.repeat(np.arange(len(motions)), lengths),
        }
    )


def write_lerobot(folder, motions, names=POS_NAMES, version="v3.0", action_names=None, **info):
    """Write a dataset: a file for each episode in v2, and for each two in v3."""
    (folder / "data/chunk-000").mkdir(parents=True)
    step = 2 if version == "v3.0" else 1
    for first in range(0, len(motions), step):
        name = f"file-{first // 2:03d}" if version == "v3.0" else f"episode_{first:06d}"
        table = lerobot_table(motions[first : first + step], first)
        pq.write_table(table, folder / f"data/chunk-000/{name}.parquet")
    content = {
        "codebase_version": version,
        "fps": FPS,
        "total_episodes": len(motions),
        "total_frames": sum(len(motion.time_s) for motion in motions),
        "features": {
            "observation.state": {"dtype": "float32", "names": names},
            "action": {"dtype": "float32", "names": action_names or names},
        },
    }
    (folder / "meta").mkdir()
    (folder / "meta/info.json").write_text(json.dumps(content | info))
    return folder


def write_parquet(path, table):
    pq.write_table(table, path)
    return path


def write_arrow(path, table, stream=True):
    with (pa.ipc.new_stream if stream else pa.ipc.new_file)(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=100)
    return path


def write_sage(folder, motion, names=SAGE_NAMES, per_second=1e6, command_time_s=None):
    sent = motion.time_s if command_time_s is None else command_time_s
    for name, kind, times, values in (
        ("control.csv", "CONTROL", sent, motion.command),
        ("state_motor.csv", "STATE_MOTOR", motion.time_s, motion.state),
    ):
        pairs = zip(times, values.tolist(), strict=True)
        rows = [[kind, str(t * per_second), f'"{q}"'] for t, q in pairs]
        write_rows(folder / name, [["type", "timestamp", "positions"], *rows])
    (folder / "joint_list.txt").write_text("\n".join(names) + "\n")
    return folder


def panda(seed=0, frames=60):
    """Return a Franka's motion at 15 Hz, in radians and with the gripper's closed fraction."""
    home = np.array([0, -0.4, 0, -2.0, 0, 1.8, 0.5, 0.5])
    motion = waves(seed, frames, 8).map(lambda x: home + 0.4 * x)
    return replace(motion, time_s=np.arange(frames) / 15)


def write_droid_json(path, motion):
    content = {
        "observation.state.joint_position": motion.state[:, :7].tolist(),
        "observation.state.gripper_position": motion.state[:, 7].tolist(),
        "action.joint_position": motion.command[:, :7].tolist(),
        "action.gripper_position": motion.command[:, 7].tolist(),
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_droid_h5(path, motion, skipped=(), without=()):
    """Write a trajectory in which a reading takes 4 ms, and the command leaves 50 ms after it."""
    read_ms = 1_700_000_000_000 + np.round(1000 * motion.time_s).astype(np.int64)
    skip = np.isin(np.arange(len(read_ms)), skipped)
    datasets = {
        "observation/robot_state/joint_positions": motion.state[:, :7],
        "observation/robot_state/gripper_position": motion.state[:, 7],
        "action/joint_position": motion.command[:, :7],
        "action/gripper_position": motion.command[:, 7],
        "observation/timestamp/robot_state/read_start": read_ms - 2,
        "observation/timestamp/robot_state/read_end": read_ms + 2,
        "observation/timestamp/control/control_start": read_ms + 50,
        "observation/timestamp/skip_action": skip,
        "observation/controller_info/movement_enabled": ~skip,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in datasets.items():
            if not any(part in key for part in without):
                file[key] = values
    return path


def write_calibration(path, ranges=RANGES, low=LOW):
    content = {
        joint: {"drive_mode": 0, "homing_offset": -913, "range_min": a, "range_max": a + span}
        for joint, a, span in zip(JOINTS, low.tolist(), ranges.tolist(), strict=True)
    }
    path.write_text(json.dumps(content))
    return path


def write_old_calibration(path, gripper_range=RANGES[5]):
    """Write the calibration that takes `ticks()` to the old degrees."""
    content = {
        "motor_names": JOINTS,
        "drive_mode": [0, 1, 0, 0, 0, 0],
        "homing_offset": [-2048, 3072, -1024, -2048, -2048, 0],
        "start_pos": [2048] * 5 + [int(LOW[5])],
        "end_pos": [3072] * 5 + [int(LOW[5] + gripper_range)],
        "calib_mode": ["DEGREE"] * 5 + ["LINEAR"],
    }
    path.write_text(json.dumps(content))
    return path


def read(logs, robot=None, **options):
    return truetwin.read_logs(logs, robot=robot, options=truetwin.LogOptions(**options))


def inspect(logs, robot=None, **options):
    return truetwin.inspect(logs, robot=robot, options=truetwin.LogOptions(**options))


def refusal(logs, robot=None, **options):
    """Return the message with which logs are refused."""
    with pytest.raises(truetwin.TruetwinError) as caught:
        read(logs, robot, **options)
    return str(caught.value)


def kinds(inspection):
    return [finding.kind for finding in inspection.findings]


def names_of(recording):
    return [episode.name for episode in recording.episodes]


def assert_reads_as(recording, *motions, atol=1e-6):
    """Compare a recording with motions in SI units."""
    assert len(recording.episodes) == len(motions)
    for episode, motion in zip(recording.episodes, motions, strict=True):
        np.testing.assert_allclose(episode.time_s - episode.time_s[0], motion.time_s, atol=1e-3)
        np.testing.assert_allclose(episode.position, motion.state, atol=atol, rtol=0)
        np.testing.assert_allclose(episode.command, motion.command, atol=atol, rtol=0)
