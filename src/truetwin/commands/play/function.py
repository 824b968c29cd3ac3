"""`play`: send a file of commands to a real arm or to its twin, and record what it does."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.control.motions import read_motion, refuse
from truetwin.control.playing import follower
from truetwin.control.playing.arm import PlayableArm, TwinArm
from truetwin.control.playing.lerobot_units import Ranges, follower_channels
from truetwin.control.playing.player import Departure, Player
from truetwin.control.playing.routes import Route
from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.errors import LogError, TwinError
from truetwin.logs.formats.commands import LogWriter
from truetwin.logs.identify import open_robot, so101_roles
from truetwin.logs.reading import LogOptions
from truetwin.logs.recording import Channel, Episode, Recording
from truetwin.logs.units.ranges import LEROBOT_TICK_RAD
from truetwin.robots.builtin import BUILTIN_NAMES, SO101_JOINTS, builtin, rest_pose
from truetwin.robots.selection import driving
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.probing.ensemble import typical_twin
from truetwin.twin.safety.check import SafetyCheck
from truetwin.twin.store import as_twin
from truetwin.twin.twin import Twin
from truetwin.twin.units import spell_position

_FOLDED_RAD = 0.5  # from the usual rest pose, at the shoulder and the elbow
_SLOWEST_RATE_HZ = 5.0


@dataclass(frozen=True)
class PlayResult:
    """What was played, and how it ended."""

    port: str | None  # None in the twin
    log: Path | None  # None if no row was recorded
    frames: int
    departure: Departure | None
    stopped: str | None  # the departure, in words
    released: bool  # whether the arm came to rest, so that its torque was switched off

    @property
    def completed(self) -> bool:
        """Whether all was played, and the arm is at rest."""
        return self.departure is None and self.released

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"log": self.log and str(self.log), "completed": self.completed}


def play(
    twin: Twin | str | os.PathLike[str],
    file: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    port: str | None = None,
    id: str | None = None,
    table_height: float | None = None,
    max_speed: float | None = None,
    options: LogOptions | None = None,
    mechanisms: MechanismFiles = (),
) -> PlayResult:
    """Check commands, play them on the SO-101 at `port` or else in the twin, and log them in `out`.

    `twin` may also be a robot's name or model, for an arm that has no twin yet. The log is a new
    file, by default beside `file`. An unsafe motion raises `UnsafeMotionError`, and nothing moves.
    """
    output = storage.Output(_unused_name(Path(file)) if out is None else out)
    twin = _twin_or_typical(twin, mechanisms)
    roles = so101_roles(twin.robot)
    if port is not None and sorted(roles.values()) != sorted(SO101_JOINTS):
        raise TwinError(
            f"--port drives one SO-101 or SO-100, and this twin is of {twin.robot.name}. Leave it"
            " out to play in the twin."
        )
    commands = _read_commands(file, options, twin)

    def checked(recording: Recording, channels: Sequence[Channel]) -> SafetyCheck:
        check = SafetyCheck(twin, table_height, max_speed, channels)
        for episode in recording.episodes:
            refuse(check.of_commands(episode.time_s, episode.command), recording, episode)
        return check

    check = checked(commands, commands.channels)
    if port is None:
        start = twin.envelope.rest if twin.envelope else commands.episodes[0].command[0]
        return _play(TwinArm(twin, start), check, commands, [start], _si_channels(twin), output)

    with follower.connected(port, id) as arm:
        channels = follower_channels(twin, roles, arm.ranges, commands.channels)
        arm.speak(twin.joint_names, channels)
        commands = _in_the_arms_ranges(commands, roles, arm.ranges)
        check = checked(commands, channels)  # now with the arm's own ranges
        logged = [replace(c, name=roles[c.joint], offset=_logged_zero(c)) for c in channels]
        rests = _rests(twin, roles, arm.read())
        return replace(_play(arm, check, commands, rests, logged, output), port=port)


def _play(
    arm: PlayableArm,
    check: SafetyCheck,
    commands: Recording,
    rests: Sequence[Floats],
    logged: Sequence[Channel],
    output: storage.Output,
) -> PlayResult:
    motions = [Route.of(check, episode.time_s, episode.command) for episode in commands.episodes]
    player, names = Player(arm, check, motions, rests), [e.name for e in commands.episodes]
    with output.record() as file:
        log = LogWriter(
            file, replace(commands, channels=tuple(logged)), names, isinstance(arm, TwinArm)
        )
        departure = player.play(log)
    words = _describe(departure, check.twin, names) if departure else None
    path = output.path if log.rows else None
    return PlayResult(None, path, log.rows, departure, words, player.released)


def _twin_or_typical(twin: Twin | str | os.PathLike[str], mechanisms: MechanismFiles) -> Twin:
    if isinstance(twin, Twin):
        return twin
    path = Path(twin)
    is_builtin = str(twin).lower() in BUILTIN_NAMES and not path.is_dir()
    if not (is_builtin or path.suffix.lower() in (".xml", ".urdf", ".mjcf")):
        return as_twin(twin, mechanisms)
    robot = open_robot(os.fspath(twin))
    return typical_twin(driving(robot, robot.joint_names))


def _read_commands(
    file: str | os.PathLike[str], options: LogOptions | None, twin: Twin
) -> Recording:
    """Return episodes whose states are their commands, with times from zero."""
    opened = read_motion(file, options, twin, "commands")
    recording, episodes = opened.recording, []
    if not recording.episodes[0].command.shape[1]:
        raise LogError(f"{file} has only measured states. `compensate` finds commands for them.")
    unstated = [c.name for c in recording.channels if c.name not in opened.stated_units]
    if opened.is_drawn and unstated and not (options and options.units):
        raise LogError(
            f"{file} does not state the unit of {unstated[0]}, and degrees look just like"
            f' -100..100. Name the column as in "{unstated[0]} (deg)", or pass --units.'
        )
    for own in recording.episodes:
        time_s = own.command_time_s - own.command_time_s[0]
        if len(time_s) < 2 or np.median(np.diff(time_s)) > 1.01 / _SLOWEST_RATE_HZ:
            raise LogError(
                f"{file} has under {_SLOWEST_RATE_HZ:g} rows a second, so the arm would leap from"
                " each to the next. `compensate` fills such waypoints in."
            )
        lines = own.lines if opened.is_drawn else None
        episodes.append(Episode(own.name, time_s, own.command, time_s, own.command, lines=lines))
    return recording.with_episodes(episodes)


def _in_the_arms_ranges(commands: Recording, roles: dict[str, str], ranges: Ranges) -> Recording:
    """Where neither the twin nor a flag gave the range that -100..100 spans, it is the arm's."""
    factors = np.ones(len(commands.joint_names))
    for channel in commands.channels:
        if channel.unit == "normalized" and not channel.range_ticks:
            low, high = ranges[roles[channel.joint]]
            scale = (high - low) * LEROBOT_TICK_RAD / 200
            factors[commands.joint_names.index(channel.joint)] = scale / abs(channel.scale)
    return commands.with_episodes(
        [replace(episode, command=episode.command * factors) for episode in commands.episodes]
    )


def _rests(twin: Twin, roles: dict[str, str], found_at: Floats) -> list[Floats]:
    """Return folded poses, the arm's own first. From any other, it would fall."""
    order = [SO101_JOINTS.index(roles[joint]) for joint in twin.joint_names]
    # The twin's model may count a joint the other way than the maker's, or from another zero.
    model, joints = twin.geometry.model, twin.geometry.joint_ids
    signs, origins = (
        np.sign(model.jnt_axis[joints].sum(axis=1)),
        model.qpos0[twin.geometry.qpos_ids],
    )
    usual = origins + signs * np.asarray(rest_pose(builtin("so101")))[order]
    folding = np.isin(order, [SO101_JOINTS.index(own) for own in ("shoulder_lift", "elbow_flex")])
    own = [found_at, *([twin.envelope.rest] if twin.envelope else [])]
    return [*(pose for pose in own if np.abs(pose - usual)[folding].max() < _FOLDED_RAD), usual]


def _logged_zero(channel: Channel) -> float:
    """Degrees are logged from the twin's zeros, which differ from LeRobot's for a twin of ticks."""
    return 0.0 if channel.unit == "deg" else channel.offset


def _si_channels(twin: Twin) -> list[Channel]:
    """Name the joints so that a log of them shows which robot it is."""
    prefix = "panda_" if twin.robot.name == "panda" else ""
    return [
        Channel(prefix + name, name, "m" if slides else "rad", 1.0)
        for name, slides in zip(twin.joint_names, twin.robot.slides, strict=True)
    ]


def _unused_name(file: Path) -> Path:
    """A recording cannot be made again, so each gets a name of its own."""
    file = file.absolute() if not file.name else file
    stem, number = file.name.removesuffix(".csv"), 1
    while (log := file.with_name(f"{stem}.log{number if number > 1 else ''}.csv")).exists():
        number += 1
    return log


def _describe(departure: Departure, twin: Twin, episodes: Sequence[str]) -> str:
    slides = twin.robot.slides[twin.joint_names.index(departure.joint)]
    place = "On the way to the start"
    if departure.motion is not None:
        place = f"At {departure.time_s:.2f} s"
        place += f" of episode {episodes[departure.motion]}" * (len(episodes) > 1)
    return (
        f"{place}, {departure.joint} was {spell_position(departure.error, slides)} from where the"
        " twin has it, so the arm was stopped. Look for an obstacle, or a servo that cut out."
    )
