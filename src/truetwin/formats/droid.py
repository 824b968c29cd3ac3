"""DROID episodes: the recorder's `trajectory.h5`, and the JSON that Ctrl-World derives from it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from truetwin import storage
from truetwin.arrays import Bools, Floats
from truetwin.errors import LogError, first_line
from truetwin.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Episode

HDF5_MARK = b"\x89HDF\r\n\x1a\n"
NOMINAL_RATE_HZ = 15.0
MAX_ROWS = 1_000_000

_MAX_JSON_BYTES = 128 * storage.MIB
_JSON_STATE, _JSON_ACTION = "observation.state.joint_position", "action.joint_position"
_ARM = tuple(f"joint{k}" for k in range(1, 8))


def is_droid_json(path: Path) -> bool:
    """Tell an episode from any other JSON file."""
    if path.stat().st_size > _MAX_JSON_BYTES:
        return False
    data = path.read_bytes()
    return _JSON_STATE.encode() in data or (b'"episode_id"' in data and b'"video_length"' in data)


def read_droid_json(path: Path, options: ReadOptions) -> RawLog:
    """Read an episode that has no clock. The recorder's loop gives the timing."""
    content = storage.read_json(path, _MAX_JSON_BYTES, LogError)
    keys = options.single("state") or _JSON_STATE, options.single("command") or _JSON_ACTION
    if not isinstance(content, dict) or keys[0] not in content:
        present = ", ".join(list(content)[:30]) if isinstance(content, dict) else "no keys"
        raise LogError(f"{path} is not a DROID episode: it lacks {keys[0]!r}, and has {present}.")
    grippers = "observation.state.gripper_position", "action.gripper_position"
    wanted = [*keys, *grippers]
    state, action, *gripper = (_numbers(path, key, content.get(key)) for key in wanted)
    time_s = np.arange(len(state)) / (options.rate_hz or NOMINAL_RATE_HZ)
    # With no clock to say when in its period each command went out, the fitted delay absorbs it.
    return _log(path, path.stem, time_s, time_s, (state, action, *gripper), "DROID JSON")


def read_droid_h5(path: Path, options: ReadOptions) -> RawLog:
    """Read an episode on its own clocks, without the commands that were never sent."""
    import h5py

    state_key = options.single("state") or "observation/robot_state/joint_positions"
    try:
        with h5py.File(path, "r") as file:

            def read(key: str) -> Floats:
                return _dataset(file, key, path)

            streams = (
                read(state_key),
                read(options.single("command") or "action/joint_position"),
                read("observation/robot_state/gripper_position"),
                read("action/gripper_position"),
            )
            clocks = "robot_state/read_start", "robot_state/read_end", "control/control_start"
            began, ended, sent = (read(f"observation/timestamp/{key}").ravel() for key in clocks)
            skipped = read("observation/timestamp/skip_action").ravel() > 0
            if not len(skipped):
                skipped = read("observation/controller_info/movement_enabled").ravel() == 0
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise LogError(f"{path} is damaged or cut short: {first_line(error)}") from error

    rows = len(streams[0])
    if not rows:
        raise LogError(f"{path} is not a DROID trajectory: it has no {state_key}. See --state.")
    if any(len(column) not in (0, rows) for column in (began, ended, sent, skipped)):
        raise LogError(f"{path} is damaged: its clocks and its states differ in length.")
    if len(began):
        time_s = ((began + ended) / 2 if len(ended) else began) - began[0]
        time_s, sent_s = time_s / 1000, (sent - began[0]) / 1000 if len(sent) else time_s / 1000
    else:
        time_s = sent_s = np.arange(rows) / (options.rate_hz or NOMINAL_RATE_HZ)
    name = path.resolve().parent.name if path.stem == "trajectory" else path.stem
    log = _log(path, name, time_s, sent_s, streams, "DROID")
    return _without(log, skipped) if skipped.any() and log.command_names else log


def _dataset(file: Any, key: str, path: Path) -> Floats:
    """Return a dataset, or no rows if it is absent. Nothing outside the file is read."""
    import h5py

    node = file
    for part in key.strip("/").split("/"):
        if not isinstance(node, h5py.Group) or not isinstance(
            node.get(part, getlink=True), h5py.HardLink
        ):
            return np.empty((0, 0))
        node = node[part]
    if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual:
        raise LogError(f"In {path}, {key} is not an array stored in the file.")
    if node.dtype.kind not in "biuf" or not 1 <= node.ndim <= 2 or node.size > 8 * MAX_ROWS:
        raise LogError(f"In {path}, {key} must be up to {MAX_ROWS:,} rows of numbers.")
    return _numbers(path, key, node[()])


def _numbers(path: Path, key: str, value: Any) -> Floats:
    try:
        array = np.asarray([] if value is None else value, dtype=float)
        return array.reshape(len(array), -1) if len(array) else np.empty((0, 0))
    except (TypeError, ValueError, OverflowError) as error:
        raise LogError(f"In {path}, {key} is not rows of numbers of one length.") from error


def _log(
    path: Path, name: str, time_s: Floats, sent_s: Floats, streams: tuple[Floats, ...], label: str
) -> RawLog:
    state, action, gripper_state, gripper_action = streams
    rows = len(state)
    if any(len(stream) not in (0, rows) for stream in streams):
        raise LogError(f"{path} is damaged: its states and its commands differ in length.")
    if state.shape[1] != len(_ARM) or action.shape[1] not in (0, len(_ARM)):
        raise LogError(f"{path} does not have a Franka's seven joints in its states and commands.")
    names, units = _ARM, dict.fromkeys(_ARM, "rad")
    if len(action) and gripper_state.shape == gripper_action.shape == (rows, 1):
        state, action = np.hstack([state, gripper_state]), np.hstack([action, gripper_action])
        names, units = (*_ARM, "gripper"), {**units, "gripper": "closed-fraction"}
    episode = Episode(name, time_s, state, sent_s, action if len(action) else np.empty((rows, 0)))
    commands = names if len(action) else ()
    return RawLog(str(path), label, names, commands, {0: episode}, units=units, robot="panda")


def _without(log: RawLog, skipped: Bools) -> RawLog:
    """Drop commands that were not sent. The arm kept its previous target then."""
    episode = log.episodes[0]
    sent = replace(
        episode, command_time_s=episode.command_time_s[~skipped], command=episode.command[~skipped]
    )
    message = (
        f"Episode {episode.name} has {skipped.sum()} skipped commands; the previous one is held."
    )
    finding = Finding("skipped_commands", message, episode=episode.name)
    return replace(log, episodes={0: sent}, findings=(finding,))
