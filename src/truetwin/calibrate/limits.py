"""The model's limits, loosened to admit what the arm really did."""

from collections.abc import Sequence

import numpy as np

from truetwin.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot
from truetwin.twin.effect import Effect
from truetwin.twin.mechanisms import library
from truetwin.twin.runner import actuators_of
from truetwin.twin.units import spell_position

# Of the model's range. A log that passes a limit shows that it is wrong, not where the real one is.
_MARGIN = 0.02
_ROUNDING = 1e-3  # of the model's range
_TORQUE_HEADROOM = 3.0


def widen_limits(robot: Robot, episodes: Sequence[Episode]) -> tuple[Floats, list[str]]:
    """Return the limits, (joints, 2), and a note on each joint whose limits were widened."""
    position = np.vstack([episode.position for episode in episodes])
    seen = np.column_stack([position.min(axis=0), position.max(axis=0)])
    limits, notes = robot.limits, []
    for k, name in enumerate(robot.joint_names):
        span = limits[k, 1] - limits[k, 0]
        for side, outward in enumerate((-1, 1)):
            excess = outward * (seen[k, side] - limits[k, side])
            if excess > _ROUNDING * span:
                reached, stock = (
                    spell_position(x[k, side], robot.slides[k]) for x in (seen, limits)
                )
                notes.append(
                    f"{name} reaches {reached}, past the model's limit of {stock}."
                    " The twin's limit is widened."
                )
                limits[k, side] = seen[k, side] + outward * _MARGIN * span
            elif excess > 0:
                limits[k, side] = seen[k, side]
    return limits, notes


def assumed_torque_limits(
    robot: Robot, effects: Sequence[Effect], episodes: Sequence[Episode]
) -> tuple[Effect, ...]:
    """Give each joint whose torque limit the log never reached the model's, kept clear of the log.

    Without one, a gripper that closes on an object would squeeze without bound.
    """
    present = {(effect.joint, effect.name): effect.values for effect in effects}
    errors = np.vstack([e.command_at(e.time_s) - e.position for e in episodes])
    large_error = np.percentile(np.abs(errors), 99.9, axis=0)
    assumed = []
    for k, name in enumerate(robot.joint_names):
        stock = stock_torque_limit(robot, robot.joint_ids[k])
        if (name, "torque_limit") not in present and np.isfinite(stock):
            used = present[name, "servo"]["gain"] * float(large_error[k])
            limit = {"limit": max(stock, _TORQUE_HEADROOM * used)}
            assumed.append(Effect(library()["torque_limit"], name, limit, assumed=True))
    return tuple(assumed)


def stock_torque_limit(robot: Robot, joint: int) -> float:
    """Return the most torque that the model gives the joint with this id; infinite if unstated."""
    model = robot.model
    limits = [model.jnt_actfrcrange[joint, 1]] if model.jnt_actfrclimited[joint] else []
    limits += [
        model.actuator_forcerange[k, 1] * abs(model.actuator_gear[k, 0])
        for k in actuators_of(model, joint)
        if model.actuator_forcelimited[k]
    ]
    return float(min(limits, default=np.inf))
