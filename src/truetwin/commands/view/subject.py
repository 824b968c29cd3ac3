"""What the page shows, in one form for a twin, a task and a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Channel, Episode
from truetwin.robots.kinematics import full_qpos
from truetwin.robots.robot import Robot
from truetwin.vision.pictures.figure import Figure
from truetwin.vision.pictures.stage import TableDisc
from truetwin.vision.pictures.variety import Setup


@dataclass(frozen=True, eq=False)
class ShownEpisode:
    """Positions are those of the links: readings, plus the twin's zeros."""

    time_s: Floats  # (samples,) on the clock of `logged`
    qpos: Floats  # (samples, nq) of the figure's model
    data: mujoco.MjData  # with the table and all that stands on it in place
    table: TableDisc
    setups: Mapping[str, Setup]  # by camera
    note: str
    succeeded: bool | None = None
    logged: Episode | None = None  # for its footage
    real_path: Floats | None = None  # (samples, joints) of the real arm

    def sample_at(self, time_s: float) -> int:
        """Return the sample that is nearest to a time."""
        return int(np.abs(self.time_s - time_s).argmin())


@dataclass(frozen=True, eq=False)
class Subject:
    """Episodes are loaded as they are picked. Without any, `load(0)` gives a still."""

    kind: Literal["twin", "task", "dataset"]
    name: str
    robot: Robot
    figure: Figure
    channels: Sequence[Channel]  # one a slider
    limits: Floats  # (joints, 2) of the readings
    zeros: Floats
    episodes: Sequence[str]
    load: Callable[[int], ShownEpisode] = field(repr=False)

    def readings(self, qpos: Floats) -> Floats:
        """Return what the encoders read in a state."""
        return np.asarray(qpos[..., self.robot.qpos_ids] - self.zeros)

    def posed(self, qpos: Floats, path: Floats) -> Floats:
        """Return a state with the arm's joints at these positions, and all else as it was."""
        arm = full_qpos(self.robot, path[None])[0]
        return np.concatenate([arm, qpos[len(arm) :]])

    def poses(self, episode: ShownEpisode, qpos: Floats) -> Floats:
        """Return each body's pose, (bodies, 4, 4)."""
        episode.data.qpos[:] = qpos
        return self.figure.poses(episode.data)


def channels_of(robot: Robot, known: Sequence[Channel]) -> Sequence[Channel]:
    """Return the user's names and units, or else the model's."""
    joints = zip(robot.joint_names, robot.slides, strict=True)
    return known or [Channel(name, name, "m" if slides else "rad", 1.0) for name, slides in joints]


def path_at(episode: Episode, time_s: Floats) -> Floats | None:
    """Return the readings at other times, bridging those that are missing; None if all are."""
    known = episode.has_reading
    if not known.any():
        return None
    columns = episode.position[known].T
    return np.column_stack([np.interp(time_s, episode.time_s[known], own) for own in columns])
