"""Hold an arm's servos to what is known of their firmware, unless the logs contradict it.

Slow motion cannot tell a delay from inertia or from a profile, and a free fit picks any mix. Fast
motion then shows which it was. The firmware says so beforehand.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.inference.parameter import Parameter
from truetwin.robots.actuators import torque_limits
from truetwin.robots.reach import rated_speed
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.firmware import Firmware
from truetwin.twin.fitting.groups import with_groups
from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.prepared import PreparedEpisodes, Priors, rescaled
from truetwin.twin.fitting.problem import Problem, Values, at_joint, own_values
from truetwin.twin.tuning import OWN

_GAIN, _DAMPING, _ARMATURE, _DELAY = map(site, ("servo", "damping", "armature", "delay"))
PROFILE, _DERIVATIVE = site("acceleration_limit"), site("derivative_action")
_FRICTIONS = {
    site("dry_friction"): {"threshold": 0.006},  # times the gain
    site("load_friction"): {"motor_share": 0.2, "load_share": 0.2},
    site("stribeck_friction"): {"excess": 0.5, "speed": 0.08},
}
_ARM_TOLERATED, _JOINT_TOLERATED = 0.1, 0.35  # of the loss of a free fit
# By luck, a fit that may leave the firmware gains a share of about 4 s over the logs' length.
# Twice that is allowed.
_LUCK_S = 8.0
_GEAR_LOSS = Parameter("1", 0.0, 0.7, 0.2, centre=0.2)
_SMALL_ERROR = 1e-3  # of a joint's travel; no difference below it counts
_STRONGER = 1.3
_DOUBT = 3.0  # times as wide, so that the end of a fit's range is one standard deviation
_PROVEN = 0.03  # of the loss


@dataclass(frozen=True)
class KnownServos:
    """Values that keep to the firmware at some joints, and what its profile gains there."""

    values: Values
    gains: Mapping[Site, float]


def with_firmware(bench: PreparedEpisodes, firmware: Firmware, free: Values) -> KnownServos:
    """Refit from the firmware's values. If they hold, the bench keeps its priors and groups."""
    # Friction and gain trade off, and the motor's back-EMF must leave it its rated speed.
    stall = float(np.min(torque_limits(bench.robot)))
    strongest = _STRONGER * stall / (rated_speed(bench.robot) * firmware.lag_s)
    gain = float(np.clip(min(bench.loaded_gain(free), strongest), *firmware.gains))
    lags_s = [_lag_s(own_values(free, joint)) for joint in bench.moving]
    delay_s = max(float(np.median(lags_s or 0.0)) - firmware.lag_s, 0.0) + firmware.derivative_s / 2
    bench.expect({k: _priors(bench, firmware, k, gain, None) for k in bench.joints})
    values = bench.each_joint(
        free, lambda problem, own: _fitted(problem, _start(firmware, own, gain, delay_s), 6)
    )
    values = with_groups(bench, values)
    if not all(Site(PROFILE.mechanism, joint) in values for joint in bench.joints) and (
        set(bench.tunings) == {OWN}
    ):
        return _rejected(bench, free)

    # One packet carries all the goals, so the joints share their delay.
    delays_s = [own_values(values, joint)[_DELAY]["time"] for joint in bench.moving]
    delay_s = max(float(np.median(delays_s or delay_s)), 1e-3)
    bench.expect({k: _priors(bench, firmware, k, gain, delay_s) for k in bench.joints})
    values = bench.each_joint(
        values, lambda problem, own: _fitted(problem, own | {_DELAY: {"time": delay_s}}, 8)
    )
    return _judged(bench, values, free)


def priors_around(
    bench: PreparedEpisodes, firmware: Firmware, values: Values
) -> dict[int, dict[tuple[str, str], Parameter]]:
    """Return the priors of the joints that an earlier fit held to the firmware."""
    held = [k for k in bench.joints if Site(_DERIVATIVE.mechanism, k) in values]
    owns = {k: own_values(values, k) for k in held}
    delays_s = [own[_DELAY]["time"] for own in owns.values() if _DELAY in own]
    delay_s = max(float(np.median(delays_s or 0.0)), 1e-3)
    return {k: _priors(bench, firmware, k, owns[k][_GAIN]["gain"], delay_s) for k in held}


def as_believed(priors: Priors) -> Priors:
    """Return the priors for a belief: the firmware's own settings, less sure, and the gears.

    Without them, slow logs would give draws with a tenth of the acceleration, or gears that lock.
    The gain, the damping and the delay are left to the logs, so that a change of them shows.
    """

    def widened(own: Parameter) -> Parameter:
        factor = (own.high / own.typical) ** _DOUBT
        return replace(own, low=own.typical / factor, high=own.typical * factor)

    settings = PROFILE.mechanism.name, _DERIVATIVE.mechanism.name
    return {
        joint: {key: widened(own) for key, own in ranges.items() if key[0] in settings}
        | {key: own for key, own in ranges.items() if own is _GEAR_LOSS}
        for joint, ranges in priors.items()
    }


def _priors(
    bench: PreparedEpisodes, firmware: Firmware, joint: int, gain: float, delay_s: float | None
) -> dict[tuple[str, str], Parameter]:
    """Return the narrow ranges of one joint's values, by mechanism and parameter."""
    # Only gravity tells gains apart. A gripper's angle is scaled by its calibration.
    scale = 1.4 if joint in bench.loaded else 1.02
    travel = 1.1 if bench.robot.arm_joints[joint] else 1.5
    ranges = {
        (_GAIN, "gain"): (gain, scale),
        (_DAMPING, "coefficient"): (gain * firmware.lag_s, 1.3 * scale),
        (_ARMATURE, "inertia"): (gain * firmware.inertia_s2, 2.5),
        (PROFILE, "acceleration"): (firmware.acceleration_rad_s2, travel),
        (_DERIVATIVE, "time"): (firmware.derivative_s, 1.05),
    } | ({(_DELAY, "time"): (delay_s, 1 + 0.003 / delay_s)} if delay_s else {})
    # Where no load shows what the gears lose, they are like any others.
    gears = {("load_friction", key): _GEAR_LOSS for key in ("motor_share", "load_share")}
    return gears | {
        (own.mechanism.name, key): Parameter(
            own.mechanism.parameters()[key].unit, usual / factor, usual * factor, usual
        )
        for (own, key), (usual, factor) in ranges.items()
    }


def _lag_s(own: Values) -> float:
    return own[_DELAY]["time"] + own[_DAMPING]["coefficient"] / own[_GAIN]["gain"]


def _start(firmware: Firmware, free: Values, gain: float, delay_s: float) -> Values:
    kept = {s: own for s, own in free.items() if s.mechanism.name == "zero_offset"}
    return (
        kept
        | rescaled(_FRICTIONS, 0, gain)
        | {
            _GAIN: {"gain": gain},
            _DAMPING: {"coefficient": gain * firmware.lag_s},
            _ARMATURE: {"inertia": gain * firmware.inertia_s2},
            _DELAY: {"time": delay_s},
            PROFILE: {"acceleration": firmware.acceleration_rad_s2},
            _DERIVATIVE: {"time": firmware.derivative_s},
        }
    )


def _fitted(problem: Problem, values: Values, iterations: int) -> Values:
    is_whole = problem.counts is None  # and so short, and cheap to fit well
    return problem.with_noise_of(values).refine(values, iterations * (1 + 2 * is_whole))


def _judged(bench: PreparedEpisodes, held: Values, free: Values) -> KnownServos:
    """Compare with the free fit, and with one that starts from the firmware and may leave it."""
    expected = bench.priors
    bench.expect({})
    released = bench.each_joint(held, lambda problem, own: _fitted(problem, own, 6))
    losses = np.zeros((len(bench.joints), 3))
    for k, problem in enumerate(bench.single_joints(held)):
        problem = problem.with_noise_of(own_values(held, k))
        losses[k] = [problem.loss(own_values(own, k)) for own in (held, free, released)]
        losses[k] += problem.loss_of_error(_SMALL_ERROR)
    losses[:, 2] *= 1 + _LUCK_S / bench.duration_s
    excess = losses[:, 0] / np.maximum(losses[:, 1:].min(axis=1), 1e-12) - 1
    if np.median(excess[bench.moving or slice(None)]) > _ARM_TOLERATED:
        return _rejected(bench, free)
    values, gains = dict(held), {}
    for k in bench.joints:
        if excess[k] > _JOINT_TOLERATED:
            del expected[k]
            values = {
                s: own for s, own in values.items() if s.joint != k or not s.mechanism.is_local()
            }
            values |= at_joint(
                own_values(free if losses[k, 1] < losses[k, 2] else released, k), 0, k
            )
        elif (gain := 1 - losses[k, 0] / losses[k, 1]) > _PROVEN:
            gains[Site(PROFILE.mechanism, k)] = float(gain)
    bench.expect(expected)
    return KnownServos(values, gains)


def _rejected(bench: PreparedEpisodes, free: Values) -> KnownServos:
    bench.expect({})
    bench.tune([OWN] * len(bench.tunings))
    return KnownServos(free, {})
