"""What differs between two twins of one arm, beyond their uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from truetwin.arrays import Floats
from truetwin.errors import TwinError
from truetwin.logs.recording import Episode
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import PLAIN_SERVO
from truetwin.twin.twin import Twin
from truetwin.twin.units import per_gain_unit

_DRAWS = 2000
_FALSE_ALARMS = 0.01  # the chance of one among all parameters
_LEAST_CHANGE = 0.05  # of a value
_CLEAR_MOTION = 2.0  # times what the twins' uncertainty explains
_LEAST_MOTION = 3e-4  # rad; slides scale it by their range
_LEAST_GAIN = 0.05  # of a mechanism that only one twin has


@dataclass(frozen=True)
class Change:
    """A parameter that moved, or a mechanism that only one twin has (then `parameter` is None)."""

    name: str
    joint: str | None
    parameter: str | None = None
    before: float | None = None
    after: float | None = None
    unit: str = ""
    standard_errors: float | None = None
    only_in: Effect | None = None
    appeared: bool = False


@dataclass(frozen=True)
class MotionChange:
    """How differently one joint answers the same commands: RMS, in SI units."""

    joint: str
    difference: float
    explained: float  # by the twins' uncertainty
    changed: bool


def differences(first: Twin, second: Twin, seed: int) -> tuple[list[MotionChange], list[Change]]:
    """Compare the twins' motion, and where that has changed, their parameters.

    Motion comes first because two sets of parameters can trade off and move alike.
    """
    if first.joint_names != second.joint_names:
        joints = [", ".join(twin.joint_names) for twin in (first, second)]
        raise TwinError(
            f"The twins are of different arms: one has {joints[0]}; the other {joints[1]}."
        )
    motion = _motion_changes(first, second, seed)
    changed: set[str | None] = {change.joint for change in motion if change.changed}
    changed |= {None} if changed else set()
    changes = [*_moved_parameters(first, second, seed), *_other_mechanisms(first, second)]
    return motion, [change for change in changes if change.joint in changed]


def _motion_changes(first: Twin, second: Twin, seed: int) -> list[MotionChange]:
    episode = _common_motion(first, second, seed)
    twins = first, second
    (a,), (b,) = (twin.predict([episode]) for twin in twins)
    difference = np.sqrt(np.mean((a - b) ** 2, axis=0))
    explained = np.sqrt(sum(np.mean(twin.spread([episode])[0] ** 2, axis=0) for twin in twins))
    travel = np.where(first.robot.slides, np.ptp(episode.command, axis=0), 1.0)
    changed = difference > np.maximum(_CLEAR_MOTION * explained, _LEAST_MOTION * travel)
    rows = zip(
        first.joint_names, difference.tolist(), explained.tolist(), changed.tolist(), strict=True
    )
    return [MotionChange(*row) for row in rows]


def _common_motion(first: Twin, second: Twin, seed: int) -> Episode:
    """Return a minute of sweeps within the poses and speeds that both fits have seen."""
    a, b = first.envelope, second.envelope
    if a is None or b is None:
        raise TwinError("Only fitted twins can be compared: these have no uncertainty.")
    low, high = np.maximum(a.low, b.low), np.minimum(a.high, b.high)
    middle, reach = (low + high) / 2, np.maximum(high - low, 0) / 2
    time_s = np.arange(3000) / 50
    pace = np.minimum(0.7 * np.minimum(a.top_speed, b.top_speed) / np.maximum(reach, 1e-9), 6.0)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, len(low))
    swell = 0.55 + 0.45 * np.sin(0.3 * time_s[:, None] + phases)
    command = middle + reach * np.sin(np.cumsum(pace * swell, axis=0) / 50)
    return Episode("sweeps", time_s, command, time_s, command)


def _moved_parameters(first: Twin, second: Twin, seed: int) -> list[Change]:
    a, b = _quantities(first, seed), _quantities(second, seed + 1)
    shared = [key for key in a if key in b]
    bar = -float(ndtri(_FALSE_ALARMS / 2 / max(len(shared), 1)))
    changes: dict[tuple[str | None, str, str], Change] = {}
    for key in shared:
        joint, name, parameter, unit = key
        before, after = float(a[key][0]), float(b[key][0])
        score = _standard_errors(a[key], b[key])
        if score > bar and abs(after - before) > _LEAST_CHANGE * max(abs(before), abs(after)):
            change = Change(name, joint, parameter, before, after, unit, score)
            changes.setdefault((joint, name, parameter.removesuffix(" over gain")), change)
    # A gain that has itself changed drags every ratio with it.
    return sorted(
        (
            c
            for c in changes.values()
            if not ("over gain" in (c.parameter or "") and (c.joint, "servo", "gain") in changes)
        ),
        key=lambda change: -(change.standard_errors or 0),
    )


def _quantities(twin: Twin, seed: int) -> dict[tuple[str | None, str, str, str], Floats]:
    """Return each parameter's best value and then its draws; likewise its ratio to the gain.

    Where gravity does not act, only those ratios are determined.
    """
    values = {
        name: np.append(twin.parameters[name], draws)
        for name, draws in twin.draws(_DRAWS, seed).items()
    }
    quantities, ratios = {}, {}
    for effect in (effect for effect in twin.effects if not effect.assumed):
        for key, unit in effect.units(twin.robot).items():
            if (own := values.get(effect.label(key))) is None:
                continue
            quantities[effect.joint, effect.name, key, unit] = own
            gain = values.get(f"{effect.joint}.servo.gain")
            if gain is not None and (ratio_unit := per_gain_unit(unit)):
                ratios[effect.joint, effect.name, f"{key} over gain", ratio_unit] = own / gain
    return quantities | ratios


def _standard_errors(a: Floats, b: Floats) -> float:
    if min(a.min(), b.min()) > 0:
        a, b = np.log(a), np.log(b)
    return float(abs(a[0] - b[0]) / max(np.hypot(a[1:].std(), b[1:].std()), 1e-12))


def _other_mechanisms(first: Twin, second: Twin) -> list[Change]:
    changes = []
    for own, other, appeared in ((second, first, True), (first, second, False)):
        present = {(e.joint, e.name) for e in other.effects if not e.assumed}
        for effect in own.effects:
            matters = effect.held_out_gain is None or effect.held_out_gain > _LEAST_GAIN
            optional = not effect.assumed and effect.name not in PLAIN_SERVO
            if optional and matters and (effect.joint, effect.name) not in present:
                changes.append(Change(effect.name, effect.joint, only_in=effect, appeared=appeared))
    return changes
