"""An episode on the simulation's fixed time grid."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.recording import Episode

STEP_S = 0.005

_ON_THE_GRID = 1e-4  # steps; float32 timestamps miss the grid by less than this


@dataclass(frozen=True, eq=False)
class Timeline:
    """All that a prediction may use: the commands, the frame times and one measured state."""

    command: Floats  # (steps, joints) the mean over each step
    start: Floats  # (joints,) the reading at `first_step`
    start_velocity: Floats  # (joints,) zero, except for a stretch cut from an episode
    frame_step: Ints  # (frames,) the first step at or after each frame
    frame_blend: Floats  # (frames,) how far the frame lies before that step, 0 to 1
    first_step: int = 0
    start_s: float = 0.0  # the time of `first_step` in its episode

    @classmethod
    def of(cls, episode: Episode, step_s: float = STEP_S) -> "Timeline":
        """Lay an episode on the grid that begins at its first state."""
        frame_steps = (episode.time_s - episode.time_s[0]) / step_s
        frame_step = np.ceil(frame_steps - _ON_THE_GRID).astype(np.int64)
        sent = (episode.command_time_s - episode.time_s[0]) / step_s
        command = episode.command
        if sent[0] > 1:  # Until the first command arrives, a servo holds its position.
            sent, command = np.append(0.0, sent), np.vstack([episode.position[0], command])
        held = _mean_of_held(sent, command, int(frame_step[-1]) + 1)
        start = episode.position[0]
        blend = np.maximum(frame_step - frame_steps, 0)
        return cls(held, start, np.zeros_like(start), frame_step, blend)

    def at_frames(self, per_step: Floats) -> Floats:
        """Interpolate values at the start of each step, (steps, columns), to the frames."""
        after, before = per_step[self.frame_step], per_step[np.maximum(self.frame_step - 1, 0)]
        return np.asarray(after + self.frame_blend[:, None] * (before - after))


def _mean_of_held(sent: Floats, command: Floats, steps: int) -> Floats:
    """Average held commands over each step.

    Sampling them would round their times to the grid, and interpolating between them would shift
    them by half a period. Each change is shared between the two steps around it instead.
    """
    when = np.clip(sent[1:], 0, steps)
    step = np.floor(when).astype(np.int64)
    late = (when - step)[:, None]
    change = np.diff(command, axis=0)
    increments = np.zeros((steps + 2, command.shape[1]))
    np.add.at(increments, step, change * (1 - late))
    np.add.at(increments, step + 1, change * late)
    return np.asarray(command[0] + np.cumsum(increments[:steps], axis=0))
