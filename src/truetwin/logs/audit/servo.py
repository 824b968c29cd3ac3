"""The simple servo that every frame is held against.

    command(t - delay) - position = lag v + inertia a + friction sign(v) - sag load + offset

It is linear in all but the delay, so it is fitted in milliseconds, and robustly.
"""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.logs.audit.frames import Frames

_DELAY_SHARES = (0.1, 0.45, 0.8, 1.0)  # of the joint's whole lag
_SPAN_S = 0.03  # Over less, an encoder's steps would swamp the speed.
_MOVING = 0.03  # travels a second
_REWEIGHINGS = 6
_OUTLIER = 3.0  # usual errors
_FINEST_ERROR = 4e-4  # of a travel: what rounding to a hobby servo's ticks leaves

_TIMING = slice(0, 2)  # of the terms
_STEADY = slice(3, 5)


@dataclass(frozen=True, eq=False)
class Motion:
    """One joint at some frames. `terms` are (frames, terms), in the order of the equation."""

    rows: Ints
    joint: int
    terms: Floats

    @classmethod
    def of(cls, frames: Frames, rows: Ints, joint: int, weight: Floats | None) -> "Motion":
        """`weight` is gravity's torque at those frames. Without a model, it is some sinusoid."""
        span_s, position = max(frames.period_s, _SPAN_S), frames.position[:, joint]
        now = position[rows]
        before, after = (frames.earlier(position, rows, own) for own in (span_s, -span_s))
        speed = (after - before) / (2 * span_s)
        acceleration = (after - 2 * now + before) / span_s**2
        direction = np.tanh(speed / _MOVING)
        if weight is None:
            loads = [np.sin(now), np.cos(now)]
        else:  # Gears rub more under load.
            loads = [-weight, np.abs(weight) * direction]
        terms = np.column_stack([speed, acceleration, direction, np.ones(len(rows)), *loads])
        return cls(rows, joint, terms)

    def at(self, kept: Ints) -> "Motion":
        """Return it at some of its frames."""
        return Motion(self.rows[kept], self.joint, self.terms[kept])

    @property
    def speed(self) -> Floats:
        """In travels a second."""
        return self.terms[:, 0]

    def error(self, frames: Frames, delay_s: float) -> Floats:
        """Return how far the joint is from the command that has reached it."""
        command = frames.earlier(frames.command[:, self.joint], self.rows, delay_s)
        return np.asarray(command - frames.position[self.rows, self.joint])


@dataclass(frozen=True, eq=False)
class SimpleServo:
    """A fit of the equation to one joint."""

    lag_s: float
    delay_s: float
    coefficients: Floats
    usual_error: float

    @classmethod
    def fit(cls, frames: Frames, motion: Motion, lag_s: float) -> "SimpleServo":
        """Fit it to a joint that trails its commands by about `lag_s` in all."""
        delays_s = [share * max(lag_s, 0.0) for share in _DELAY_SHARES]
        fits = [robust_fit(motion.terms, motion.error(frames, own)) for own in delays_s]
        best = int(np.argmin([usual for _, usual in fits]))
        return cls(lag_s, delays_s[best], *fits[best])

    def steady(self, motion: Motion) -> Floats:
        """Return the part of the error that is there whichever way the joint moves."""
        return np.asarray(motion.terms[:, _STEADY] @ self.coefficients[_STEADY])

    def residual(self, frames: Frames, motion: Motion) -> Floats:
        """Return the error that the equation does not explain."""
        return np.asarray(motion.error(frames, self.delay_s) - motion.terms @ self.coefficients)

    def trailing(self, frames: Frames, motion: Motion) -> Floats:
        """Return how far the joint trails its newest command because it takes time to follow."""
        late = motion.error(frames, 0.0) - motion.error(frames, self.delay_s)
        return np.asarray(late + motion.terms[:, _TIMING] @ self.coefficients[_TIMING])


def robust_fit(terms: Floats, wanted: Floats) -> tuple[Floats, float]:
    """Return coefficients that outliers hardly move, and the size of the other errors."""
    sizes = np.sqrt(np.mean(terms**2, axis=0)) + 1e-12
    scaled, weights = terms / sizes, np.ones(len(wanted))
    ridge, rank = 1e-8 * len(wanted) * np.eye(len(sizes)), 3 * len(wanted) // 4
    for _ in range(_REWEIGHINGS):
        weighted = scaled.T * weights
        coefficients = np.linalg.solve(weighted @ scaled + ridge, weighted @ wanted)
        errors = np.abs(wanted - scaled @ coefficients)
        # A joint at rest repeats one error, so the median would call all its motion an outlier.
        upper_quartile = np.partition(errors, rank)[rank]
        usual = max(float(np.minimum(errors, upper_quartile).mean()) * 1.5, _FINEST_ERROR)
        weights = 1 / (1 + (errors / (_OUTLIER * usual)) ** 2)
    return coefficients / sizes, usual
