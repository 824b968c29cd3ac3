"""DROID episodes: the recorder's `trajectory.h5`, and the JSON that Ctrl-World derives from it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats
from truetwin.core.text import decode
from truetwin.errors import LogError, first_line
from truetwin.logs.columns import listed
from truetwin.logs.footage import CameraFootage, DatasetFiles
from truetwin.logs.formats.decoding import read_video
from truetwin.logs.formats.format import LogFormat, LogPath, head_of
from truetwin.logs.formats.options import ReadOptions
from truetwin.logs.raw import Finding, RawLog
from truetwin.logs.recording import Episode

_HDF5_MARK = b"\x89HDF\r\n\x1a\n"
NOMINAL_RATE_HZ = 15.0
MAX_ROWS = 1_000_000

H5_STATE = "observation/robot_state/joint_positions"
H5_ACTION = "action/joint_position"
H5_GRIPPERS = "observation/robot_state/gripper_position", "action/gripper_position"
H5_CLOCKS = tuple(
    f"observation/timestamp/{name}"
    for name in ("robot_state/read_start", "robot_state/read_end", "control/control_start")
)
H5_FLAGS = "observation/timestamp/skip_action", "observation/controller_info/movement_enabled"

_MAX_JSON_BYTES = 128 * storage.MIB
_JSON_STATE = "observation.state.joint_position"
_JSON_ACTION = "action.joint_position"
_ARM = tuple(f"joint{k}" for k in range(1, 8))
_CAMERAS = "exterior_1", "exterior_2", "wrist"  # in the order of an episode's videos
_ROWS_A_FRAME = 3  # Ctrl-World kept every third frame, whatever rate its files state.


def _recognises(found: LogPath) -> bool:
    path = found.path
    if found.is_folder:
        return False
    if _is_h5(path, found.head):
        # DROID keeps other HDF5 files beside its trajectories.
        return found.is_named or not path.stem.startswith("trajectory_im")
    if path.suffix == ".json" and path.stem.isdigit() and not found.is_named:
        return True  # Ignoring a damaged episode would renumber the others.
    return found.is_json and (found.is_named or _is_episode(path))


def _is_h5(path: Path, head: bytes) -> bool:
    return head.startswith(_HDF5_MARK) or path.suffix in (".h5", ".hdf5")


def _is_episode(path: Path) -> bool:
    """Tell an episode from any other JSON file."""
    if path.stat().st_size > _MAX_JSON_BYTES:
        return False
    text = decode(path.read_bytes())
    return _JSON_STATE in text or ('"episode_id"' in text and '"video_length"' in text)


def read_droid(path: Path, options: ReadOptions) -> RawLog:
    """Read an episode of either kind."""
    return (_read_trajectory if _is_h5(path, head_of(path)) else _read_json)(path, options)


def _read_json(path: Path, options: ReadOptions) -> RawLog:
    """Read an episode that has no clock. The recorder's loop gives the timing."""
    content = storage.read_json(path, _MAX_JSON_BYTES, LogError)
    keys = options.single("state") or _JSON_STATE, options.single("command") or _JSON_ACTION
    content = content if isinstance(content, dict) else {}
    for key in keys:
        if key not in content and key != _JSON_ACTION:
            present = listed(list(content), 30) or "no keys"
            raise LogError(f"{path} is not a DROID episode: it lacks {key!r}, and has {present}.")
    grippers = "observation.state.gripper_position", "action.gripper_position"
    wanted = [*keys, *grippers]
    state, action, *gripper = (_numbers(path, key, content.get(key)) for key in wanted)
    time_s = np.arange(len(state)) / (options.rate_hz or NOMINAL_RATE_HZ)
    # With no clock to say when in its period each command went out, the fitted delay absorbs it.
    log = _log(path, path.stem, time_s, time_s, (state, action, *gripper), "DROID JSON")
    texts = given if isinstance(given := content.get("texts"), list) else [given]
    text = next((own for own in texts if isinstance(own, str) and own.strip()), "")
    footage = _footage(path, content.get("videos"))
    return replace(log, episodes={0: replace(log.episodes[0], footage=footage, text=text)})


def _footage(path: Path, listed_videos: object) -> tuple[CameraFootage, ...]:
    """Find the videos of SPLIT/N.json: those in videos/SPLIT/N, or else those that it lists."""
    split = Path(os.path.normpath(path.absolute())).parent
    # Ctrl-World itself keeps the splits one folder further down.
    root = split.parent.parent if split.parent.name == "annotation" else split.parent
    folder = f"videos/{split.name}/{path.stem}"
    names: list[object] = []
    if (root / folder).is_dir():
        names = [f"{folder}/{k}.mp4" for k in range(len(_CAMERAS))]
    elif isinstance(listed_videos, list):
        names = [own.get("video_path") if isinstance(own, dict) else None for own in listed_videos]
    return tuple(
        CameraFootage(camera, partial(read_video, DatasetFiles(root), name, None), _ROWS_A_FRAME)
        for camera, name in zip(_CAMERAS, names, strict=False)
        if isinstance(name, str)
    )


def _read_trajectory(path: Path, options: ReadOptions) -> RawLog:
    """Read an episode on its own clocks, without the commands that were never sent."""
    keys = options.single("state") or H5_STATE, options.single("command") or H5_ACTION
    arrays = read_h5(path, [*keys, *H5_GRIPPERS, *H5_CLOCKS, *H5_FLAGS])
    for key in keys:
        if not len(arrays[key]) and key != H5_ACTION:
            raise LogError(
                f"{path} is not a DROID trajectory: it has no {key}. Name its datasets with --state"
                " and --command."
            )
    rows = len(arrays[keys[0]])
    began, ended, sent = (arrays[key].ravel() for key in H5_CLOCKS)
    skipped = skipped_rows(arrays)
    if any(len(column) not in (0, rows) for column in (began, ended, sent, skipped)):
        raise LogError(f"{path} is damaged: its clocks and its states differ in length.")
    if len(began):
        read = (began + ended) / 2 if len(ended) else began
        time_s, sent_s = ((ms - read[0]) / 1000 for ms in (read, sent if len(sent) else read))
    else:
        time_s = sent_s = np.arange(rows) / (options.rate_hz or NOMINAL_RATE_HZ)
    name = path.resolve().parent.name if path.stem == "trajectory" else path.stem
    streams = tuple(arrays[key] for key in (*keys, *H5_GRIPPERS))
    log = _log(path, name, time_s, sent_s, streams, "DROID")
    return _without(log, skipped) if skipped.any() and log.command_names else log


def read_h5(path: Path, keys: Iterable[str]) -> dict[str, Floats]:
    """Read datasets as rows of numbers. One that is absent has no rows."""
    with _datasets(path, keys) as found:
        return {
            key: _numbers(path, key, None if node is None else node[()])
            for key, node in found.items()
        }


def h5_shapes(path: Path, keys: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the datasets that are present, without reading them."""
    with _datasets(path, keys) as found:
        return {key: node.shape for key, node in found.items() if node is not None}


def skipped_rows(arrays: Mapping[str, Floats]) -> Bools:
    """Tell which commands were never sent, by the first of `H5_FLAGS` that was recorded."""
    skipped, enabled = (arrays[key].ravel() for key in H5_FLAGS)
    return skipped > 0 if len(skipped) else enabled == 0


@contextmanager
def _datasets(path: Path, keys: Iterable[str]) -> Iterator[dict[str, Any]]:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            yield {key: _dataset(file, key, path) for key in keys}
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise LogError(f"{path} is damaged or cut short: {first_line(error)}") from error


def _dataset(file: Any, key: str, path: Path) -> Any:
    """Find a dataset, or None if it is absent. Nothing outside the file is read."""
    import h5py

    node = file
    for part in key.strip("/").split("/"):
        if not isinstance(node, h5py.Group) or not isinstance(
            node.get(part, getlink=True), h5py.HardLink
        ):
            return None
        node = node[part]
    if not isinstance(node, h5py.Dataset) or node.external or node.is_virtual:
        raise LogError(f"In {path}, {key} is not an array stored in the file.")
    if node.dtype.kind not in "biuf" or not 1 <= node.ndim <= 2 or node.size > 8 * MAX_ROWS:
        raise LogError(f"In {path}, {key} must be up to {MAX_ROWS:,} rows of numbers.")
    return node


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
    times, commands = episode.command_time_s[~skipped], episode.command[~skipped]
    if skipped[0] and len(commands):  # Until the first one is sent, the arm holds its pose.
        times = np.append(episode.time_s[0], times)
        commands = np.vstack([episode.position[:1], commands])
    sent = replace(episode, command_time_s=times, command=commands)
    message = (
        f"Episode {episode.name} has {skipped.sum()} skipped commands; the previous one is held."
    )
    finding = Finding("skipped_commands", message, episode=episode.name)
    return replace(log, episodes={0: sent}, findings=(finding,))


FORMAT = LogFormat("DROID episodes", _recognises, read_droid)
