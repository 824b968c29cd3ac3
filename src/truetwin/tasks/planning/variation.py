"""Vary a plan by a recipe, only where its source's phases allow that."""

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.tasks.planning.script import Script
from truetwin.tasks.planning.shaping import straight_samples
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Recipe

_DAMPING_M = 0.02  # keeps a shift in space small in the joints, near full stretch


def stretches_to_retime(script: Script) -> list[tuple[int, int]]:
    """Return the first and last sample of each phase, or connecting move, that may be retimed."""
    bridges = [
        (s.events.approach, s.starts[0]) for s in script.steps if s.events.approach < s.starts[0]
    ]
    return bridges + [(first, last) for _, first, last in _permitted(script, "retime")]


def may_slow(script: Script) -> Bools:
    """Mark the intervals that may take longer to meet a limit. A lift goes with its transport."""
    marked = np.ones(len(script.path) - 1, bool)
    for step in script.steps:
        for name, (first, last) in step.events.phases().items():
            like = {"close": "approach", "lift": "transport", "release": "retract"}.get(name, name)
            marked[max(first, step.starts[0]) : last] = "retime" in step.operators[like]
    return marked


def variation(
    arm: Floats,
    script: Script,
    scene: Tabletop,
    recipe: Recipe,
    rng: np.random.Generator,
    loose: Bools,
) -> Floats:
    """Return a change to (samples, arm's joints): a bump in each free phase, where `loose`."""
    kinematics, change = scene.gripper.kinematics, np.zeros(arm.shape)
    ranges = np.minimum(np.diff(scene.gripper.robot.limits[kinematics.joints])[:, 0], 2 * np.pi)
    for operator, size in (
        ("joint_residual", recipe.joint_share),
        ("task_space_residual", recipe.task_space_m),
    ):
        for name, first, last in _permitted(script, operator) if size else ():
            straight = straight_samples(last - first, scene.period_s)
            samples = np.arange(
                first + (straight if name == "retract" else 1),
                last - (straight if name == "approach" else 1),
            )
            samples = samples[loose[samples]]
            bump = np.sin(np.linspace(0, np.pi, len(samples)))[:, None] ** 2
            bump[[0, -1][: len(bump)]] = 0
            if operator == "joint_residual":
                change[samples] += bump * size * ranges * rng.uniform(-1, 1, len(ranges))
            elif len(samples):
                direction = rng.normal(size=3)
                shift_m = size * rng.uniform() ** (1 / 3) * direction / np.linalg.norm(direction)
                change[samples] += bump * joint_shift(
                    kinematics.linearised(arm[samples])[1], shift_m
                )
    return change


def joint_shift(jacobian: Floats, shift_m: Floats) -> Floats:
    """Move the tool, and turn it as little as the arm allows."""
    slopes = jacobian * np.array([1, 1, 1, 0.05, 0.05, 0.05])[:, None]
    normal = slopes.mT @ slopes + _DAMPING_M**2 * np.eye(slopes.shape[2]) / 4
    return np.asarray(np.linalg.solve(normal, slopes[:, :3].mT @ shift_m[:, None])[..., 0])


def _permitted(script: Script, operator: str) -> list[tuple[str, int, int]]:
    found = []
    for step in script.steps:
        shown = step.starts[-1] + len(step.places[-1])  # The plan may go on where the log ends.
        for name, (first, last) in step.events.phases().items():
            if first < last and operator in step.operators[name]:
                found.append(
                    (name, max(first, step.starts[0]), last if first >= shown else min(last, shown))
                )
    return found
