"""Between a simulation's joints and a dataset's columns; compiled, since it runs each frame."""

from collections.abc import Callable, Sequence

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.machine_code import bound, compiled
from truetwin.logs.recording import Channel, Recording
from truetwin.logs.units.ranges import encoder_step

_FEWEST_STEPS = 20


class ColumnUnits:
    """`sent` are the action's columns, and `shown` the state's. Arrays are (..., joints)."""

    def __init__(
        self,
        recording: Recording,
        sent: Sequence[Channel],
        shown: Sequence[Channel],
        bounds: tuple[Floats, Floats],
    ) -> None:
        self._sent, self._shown = (
            np.array([recording.joint_names.index(c.joint) for c in own]) for own in (sent, shown)
        )
        mappings = np.array([channel.command_mapping for channel in sent])
        self._sending = np.column_stack([mappings, np.transpose(bounds)[self._sent]])
        scale, offset = np.array([(channel.scale, channel.offset) for channel in shown]).T
        # An encoder's steps are part of what a policy sees, and tell a reader the units.
        first = recording.episodes[0].position[recording.episodes[0].has_reading][0, self._shown]
        read = np.vstack([episode.position[episode.has_reading] for episode in recording.episodes])
        steps = [
            encoder_step(channel) or _lattice(read[:, joint])[1] / abs(channel.scale)
            for channel, joint in zip(shown, self._shown, strict=True)
        ]
        self._showing = np.column_stack([scale, offset, (first - offset) / scale, steps])
        # A leader has steps of its own.
        commands = np.vstack([episode.command for episode in recording.episodes]).T
        lattices = [_lattice(joint) for joint in commands] or [(0.0, 0.0)] * len(shown)
        self._bounds, (self._origins, self._steps) = bounds, np.transpose(lattices)

    def as_sent(self, command: Floats) -> Floats:
        """Return commands within the bounds, and on the steps that the recorded ones have."""
        low, high = self._bounds
        steps = np.rint((command.clip(low, high) - self._origins) / np.maximum(self._steps, 1e-12))
        stepped = np.where(
            self._steps, self._origins + steps * self._steps, command.clip(low, high)
        )
        stepped += self._steps * ((stepped < low).astype(int) - (stepped > high))
        return np.asarray(stepped)

    def on_ticks(self, readings: Floats) -> Floats:
        """Return (frames, joints) as `state` rounds them, in SI units."""
        rounded = np.empty_like(readings)
        rounded[:, self._shown] = self.state(readings) * self._showing[:, 0] + self._showing[:, 1]
        return rounded

    def action(self, command: Floats) -> Floats:
        """Return commands as the dataset's actions."""
        scale, offset, *_ = self._sending.T
        return np.asarray((command[..., self._sent] - offset) / scale)

    def command(self, action: Floats) -> Floats:
        """Reverse `action`, and keep within the bounds."""
        rows = np.array(action, float, ndmin=2)
        self.sending(rows, command := np.empty_like(rows))()
        return command.reshape(np.shape(action))

    def state(self, readings: Floats) -> Floats:
        """Return readings as the log would hold them."""
        rows = np.array(readings, float, ndmin=2)
        self.showing(rows, state := np.empty_like(rows))()
        return state.reshape(np.shape(readings))

    def sending(self, actions: Floats, commands: Floats) -> Callable[[], bool]:
        """Return `command` between two arrays of (rows, joints). It tells if all was finite."""
        return bound(_send, actions, self._sent, self._sending, commands)

    def showing(self, readings: Floats, states: Floats) -> Callable[[], None]:
        """Return `state` between two such arrays."""
        return bound(_show, readings, self._shown, self._showing, states)


def _lattice(values: Floats) -> tuple[float, float]:
    """Return one of the values, and the step that they all lie on; or 0 if they show none."""
    seen = np.unique(values[np.isfinite(values)])
    gaps = np.diff(seen)
    if len(gaps) < _FEWEST_STEPS:
        return 0.0, 0.0
    counts = np.rint(gaps / np.quantile(gaps, 0.1))
    near = counts <= _FEWEST_STEPS
    step = gaps[near].sum() / max(counts[near].sum(), 1)
    is_even = np.mean(np.abs(gaps[near] / step - counts[near]) < 0.02) > 0.95
    return float(seen[len(seen) // 2]), float(step) * bool(is_even)


@compiled()
def _send(actions: Floats, joints: Ints, table: Floats, commands: Floats) -> bool:
    is_finite = True
    for row in range(len(actions)):
        for column, (scale, offset, low, high) in enumerate(table):
            is_finite &= np.isfinite(actions[row, column])
            commands[row, joints[column]] = min(
                max(actions[row, column] * scale + offset, low), high
            )
    return is_finite


@compiled()
def _show(readings: Floats, joints: Ints, table: Floats, states: Floats) -> None:
    for row in range(len(readings)):
        for column, (scale, offset, origin, step) in enumerate(table):
            value = (readings[row, joints[column]] - offset) / scale
            states[row, column] = (
                origin + np.rint((value - origin) / step) * step if step else value
            )
