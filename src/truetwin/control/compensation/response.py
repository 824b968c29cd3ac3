"""How the twin answers small commands, and the filters that invert that."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.twin.twin import Twin

_NONLINEAR = {
    *("dry_friction", "load_friction", "stribeck_friction", "dead_band", "backlash", "drift"),
    *("speed_limit", "acceleration_limit", "torque_limit", "lower_stop", "upper_stop", "surface"),
}
_SETTLE_S, _RESPONSE_S = 2.0, 1.5
_NUDGE = 0.01  # of a joint's travel
_SMOOTHING_HZ = 5.0  # where roughness in the commands costs as much as an error of the same size
_CAUTION = 0.08  # shortens each step of learning where the arm hardly answers


@dataclass(frozen=True, eq=False)
class Filters:
    """One step of learning for signals of one length. Each is (frequencies, joints, joints)."""

    of_error: NDArray[Any]
    of_command: NDArray[Any]

    def step(self, error: Floats, command: Floats) -> Floats:
        """Return the change of the commands that lowers |error|² + |roughness|². In travels."""
        length = 2 * (len(self.of_error) - 1)
        # The commands go on level at both ends, and return smoothly, so that wrapping adds no step.
        phase = np.clip(np.linspace(-0.5, 1.5, length - len(command)), 0, 1)[:, None]
        way_back = phase**2 * (3 - 2 * phase)
        command = np.vstack([command, command[-1] + (command[0] - command[-1]) * way_back])
        spectra = (np.fft.rfft(signal, length, axis=0)[..., None] for signal in (error, command))
        change = self.of_error @ next(spectra) - self.of_command @ next(spectra)
        return np.fft.irfft(change[..., 0], length, axis=0)[: len(error)]


@dataclass(frozen=True, eq=False)
class Response:
    """The twin without its friction and limits, near one pose."""

    impulse: Floats  # (frames, joints read, joints commanded), in travels
    period_s: float

    @classmethod
    def of(cls, twin: Twin, pose: Floats, travel: Floats, period_s: float) -> "Response":
        """Measure it on the kernel, so that any mechanism is included."""
        smooth = tuple(effect for effect in twin.effects if effect.name not in _NONLINEAR)
        linear = replace(twin, effects=smooth, limits=np.tile([-np.inf, np.inf], (len(pose), 1)))
        settled = round(_SETTLE_S / period_s)
        time_s = period_s * np.arange(settled + round(_RESPONSE_S / period_s))
        nudges = np.vstack([np.zeros(len(pose)), np.diag(_NUDGE * travel)])
        commands = [pose + nudge * (time_s >= time_s[settled])[:, None] for nudge in nudges]
        still, *moved = linear.predict([Episode("nudge", time_s, c, time_s, c) for c in commands])
        steps = np.stack([(own - still)[settled:] / travel / _NUDGE for own in moved], axis=-1)
        # Without friction a joint may ring on, which the real one does not.
        taper = np.minimum(np.linspace(2, 0, len(steps)), 1)[:, None, None]
        return cls(taper * np.diff(steps, axis=0, prepend=0), period_s)

    def filters(self, frames: int) -> Filters:
        """Return the regularised inverse."""
        length = 2 * (frames // 2 + 2 * len(self.impulse))
        gain = np.fft.rfft(self.impulse, length, axis=0)
        adjoint, unit = gain.conj().transpose(0, 2, 1), np.eye(gain.shape[1])
        # Near the rate of the commands themselves, smoothness has to count for more.
        cutoff_hz = min(_SMOOTHING_HZ, 0.2 / self.period_s)
        roughness = (np.fft.rfftfreq(length, self.period_s) / cutoff_hz)[:, None, None] ** 4
        inverse = np.linalg.inv(adjoint @ gain + (roughness + _CAUTION) * unit)
        return Filters(inverse @ adjoint, inverse * roughness)
