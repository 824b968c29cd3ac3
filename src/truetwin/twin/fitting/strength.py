"""Hold a twin to the strength of the robot's model, unless the logs prove more.

Positions fix the ratios of a joint's gain, damping and friction far better than their common
scale, and say nothing of loads that the arm never bore. In free air neither matters. In contact
they decide what the twin lifts and what it crushes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.actuators import torque_limits
from truetwin.robots.reach import rated_speed
from truetwin.robots.robot import Robot
from truetwin.twin.effect import Effect, to_effects
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.prepared import PreparedEpisodes, rescaled
from truetwin.twin.fitting.problem import Problem, Values

_TOLERATED = 0.05  # of a joint's loss or its squared error. What costs more, the logs contradict.
_HARMLESS = 0.01  # likewise, for what can be had without giving anything up
_SMALL_ERROR = 1e-3  # of a joint's travel
_SAME_SCALE = 1.1  # A smaller change of scale is not worth a refit.
_FRICTION_SHARE = 1 / 3  # of the torque limit, so that a load of twice the limit drives it back
_DAMPING_SHARE = 0.6  # of the torque limit, at the top speed seen; the rest carries the arm
_RAISE = 1.25  # the steps in which a limit grows until the logs no longer contradict it
_MOST_RAISES = 30
_SHARES_TRIED = 6

_GAIN, _DAMPING, _QUADRATIC = map(site, ("servo", "damping", "quadratic_damping"))
_LIMIT, _DERIVATIVE, _FRICTION = map(site, ("torque_limit", "derivative_gain", "friction_limit"))


@dataclass(frozen=True)
class Strength:
    """Fitted values on a sound scale, and the limits that are assumed beside them."""

    fitted: Values
    assumed: Values

    def effects(
        self, robot: Robot, gains: Mapping[Site, float] | None = None
    ) -> tuple[Effect, ...]:
        """Return both kinds as a twin's effects."""
        assumed = (replace(effect, assumed=True) for effect in to_effects(self.assumed, robot))
        return (*to_effects(self.fitted, robot, gains), *assumed)

    def torque_limits(self, joints: int) -> Floats:
        """Return the load at which each joint stalls."""
        values, absent = self.fitted | self.assumed, {"limit": np.inf}
        sites = (Site(_LIMIT.mechanism, joint) for joint in range(joints))
        return np.array([values.get(own, absent)["limit"] for own in sites])


def within_model(bench: PreparedEpisodes, values: Values) -> Strength:
    """Give each joint the model's torque limit, or the least above it that the logs allow."""
    limits, assumed = torque_limits(bench.robot), set[Site]()

    def limit(problem: Problem, own: Values) -> Values:
        joint = problem.joints[0]
        if np.isinf(limits[joint]):
            return own
        problem = problem.with_noise_of(own)
        if _LIMIT not in own or own[_LIMIT]["limit"] > limits[joint]:
            own = _with_least_limit(bench, problem, own, limits[joint])
            assumed.update(Site(s.mechanism, joint) for s in (_LIMIT, _DERIVATIVE))
        assumed.add(Site(_FRICTION.mechanism, joint))
        return _with_least_friction_limit(problem, own, max(limits[joint], own[_LIMIT]["limit"]))

    return _parted(bench.each_joint(_on_a_sound_scale(bench, values, limits), limit), assumed)


def as_strong_as(bench: PreparedEpisodes, values: Values, limits: Floats) -> Strength:
    """Refit the values for exports, so that their joints stall at the same loads as the twin's."""

    def limit(problem: Problem, own: Values) -> Values:
        wanted = float(limits[problem.joints[0]])
        if np.isinf(wanted):
            return {s: values for s, values in own.items() if s != _LIMIT}
        problem, starts = problem.with_noise_of(own), [own]
        if _LIMIT in own:  # It often stands in for a speed limit, which a common scale keeps.
            starts.append(rescaled(own, 0, wanted / own[_LIMIT]["limit"]))
        tried = [_with_limit(bench, problem, start, wanted) for start in starts]
        if _LIMIT not in own and _harm_to(problem, own)(tried[0]) < _HARMLESS:
            return tried[0]
        free = [s for s in tried[0] if s.mechanism.standard and s != _LIMIT] + [_DERIVATIVE]
        if _QUADRATIC in own:  # It was sized by the gain, and takes its part of the torque limit.
            free = [_QUADRATIC, *(s for s in free if s not in (_GAIN, site("armature")))]
        return min((problem.refine(start, 8, free) for start in tried), key=problem.loss)

    limited = bench.each_joint(_on_a_sound_scale(bench, values, limits), limit)
    mechanisms = _LIMIT.mechanism, _DERIVATIVE.mechanism
    return _parted(limited, [s for s in limited if s.mechanism in mechanisms])


def notes_on_strength(robot: Robot, effects: Sequence[Effect]) -> list[str]:
    """Name the joints that the logs prove stronger than the model has them."""
    stock = dict(zip(robot.joint_names, torque_limits(robot).tolist(), strict=True))
    return [
        f"{e.joint} could not move as it did within the model's limit of {stock[e.joint]:.3g}"
        f" {e.units(robot)['limit']}. The twin's is {e.values['limit']:.3g}."
        for e in effects
        if e.joint and e.mechanism is _LIMIT.mechanism and e.values["limit"] > stock[e.joint]
    ]


def _on_a_sound_scale(bench: PreparedEpisodes, values: Values, limits: Floats) -> Values:
    """Shrink the joints whose damping alone would use up their torque before their rated speed.

    Joints that gravity loads go first. The others then take the gain of like motors.
    """
    speed = rated_speed(bench.robot)

    def shrink(problem: Problem, own: Values) -> Values:
        size = problem.sizes[0]
        if size.gain is not None:
            return own
        joint = problem.joints[0]
        if (
            _LIMIT in own
            and joint not in bench.loaded
            and own[_LIMIT]["limit"] < limits[joint] < np.inf
        ):
            # Nothing measures its torques, so all that its limit shows is a top speed.
            return _first_tolerated(problem, own, [limits[joint] / own[_LIMIT]["limit"]])
        needed = own[_DAMPING]["coefficient"] * speed * size.travel
        factor = min(limits[joint] / needed, 1.0)
        return _first_tolerated(problem, own, [factor, factor ** (2 / 3), factor ** (1 / 3)])

    def follow(problem: Problem, own: Values) -> Values:
        if (gain := problem.sizes[0].gain) is None:
            return own
        factor = gain / own[_GAIN]["gain"]
        if _LIMIT in own:
            factor = min(factor, limits[problem.joints[0]] / own[_LIMIT]["limit"])
        return _first_tolerated(problem, own, [factor])

    return bench.each_joint(bench.share_gains(bench.each_joint(values, shrink)), follow)


def _first_tolerated(problem: Problem, values: Values, factors: Sequence[float]) -> Values:
    """Return the values refitted on the first of these scales that the logs do not contradict."""
    factors = [factor for factor in factors if not 1 / _SAME_SCALE < factor < _SAME_SCALE]
    if not factors:
        return values
    problem = problem.with_noise_of(values)
    harm = _harm_to(problem, values)
    tried = (_refitted(problem, rescaled(values, 0, factor)) for factor in factors)
    return next((own for own in tried if harm(own) < _TOLERATED), values)


def _with_least_limit(
    bench: PreparedEpisodes, problem: Problem, values: Values, limit: float
) -> Values:
    harm = _harm_to(problem, values)
    for _ in range(_MOST_RAISES):
        limited = _with_limit(bench, problem, values, limit)
        # If the joint is now too slow, less of its damping can be friction.
        shares = np.linspace(limited[_DERIVATIVE]["share"], 1, _SHARES_TRIED, endpoint=False)
        tried = [limited | {_DERIVATIVE: {"share": share}} for share in shares.tolist()]
        harms = np.array([harm(own) for own in tried])
        limited = tried[np.argmax(harms <= harms.min() + _HARMLESS)]
        if harm(limited) >= _TOLERATED:
            limited = _refitted(problem, limited)
        if harm(limited) < _TOLERATED:
            break
        limit *= _RAISE
    return limited


def _with_limit(bench: PreparedEpisodes, problem: Problem, values: Values, limit: float) -> Values:
    """Set the torque limit, and how much of the damping remains once the motor saturates."""
    joint, damping = problem.joints[0], values[_DAMPING]["coefficient"]
    if _LIMIT in values:  # The top speed stays what the fit found.
        passive = damping * limit / values[_LIMIT]["limit"]
    else:
        speeds = np.concatenate([piece.velocity[:, joint] for piece in problem.pieces])
        top_speed = float(np.percentile(np.abs(speeds), 99.9))
        modelled = float(bench.robot.model.dof_damping[bench.robot.dof_ids[joint]])
        rated = limit / (rated_speed(bench.robot) * problem.sizes[0].travel)
        passive = min(modelled or rated, rated, _DAMPING_SHARE * limit / max(top_speed, 1e-9))
    return values | {
        _LIMIT: {"limit": limit},
        _DERIVATIVE: {"share": max(1 - passive / damping, 0)},
    }


def _with_least_friction_limit(problem: Problem, values: Values, torque_limit: float) -> Values:
    harm, limit = _harm_to(problem, values), _FRICTION_SHARE * torque_limit
    for _ in range(_MOST_RAISES):
        limited = values | {_FRICTION: {"limit": limit}}
        if harm(limited) >= _TOLERATED:
            limited = _refitted(problem, limited, _DAMPING)
        if harm(limited) < _TOLERATED:
            break
        limit *= _RAISE
    return limited


def _refitted(problem: Problem, values: Values, *also: Site) -> Values:
    """Refit what trades off against gravity. Stops, limits and timing have no cause to move."""
    free = [s for s in values if s.mechanism.searched and s.mechanism.fills("friction")]
    return problem.refine(values, 8, [*free, site("armature"), site("zero_offset"), *also])


def _harm_to(problem: Problem, fitted: Values) -> Callable[[Values], float]:
    """Return a measure of the share by which other values fit worse.

    The robust loss would overlook the rare, fast move that proves a joint's strength. So the plain
    squared error counts too.
    """

    def costs(values: Values) -> Floats:
        return np.array([problem.loss(values), problem.squared_error(values)])

    before = costs(fitted)
    # On exact logs any change would cost a large share, though it is far below an encoder's tick.
    least = np.array([problem.loss_of_error(_SMALL_ERROR), _SMALL_ERROR**2])
    return lambda values: float(((costs(values) - before) / (before + least)).max())


def _parted(values: Values, assumed: Collection[Site]) -> Strength:
    return Strength(
        {s: own for s, own in values.items() if s not in assumed},
        {s: own for s, own in values.items() if s in assumed},
    )
