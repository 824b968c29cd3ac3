"""Many samples of a twin that touch nothing, stepped on the kernel."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.robot import Robot
from truetwin.twin.engines.kernel.coupled import coupled_program
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.stepper import Stepper, StepperCode
from truetwin.twin.engines.servos import remembered_steps
from truetwin.twin.engines.simulator import limits_from
from truetwin.twin.twin import Twin

_LANES = 8  # one 256-bit register


class FreeArms:
    """`begin` some arms, and then `hold` commands."""

    def __init__(self, twin: Twin, count: int, period_s: float) -> None:
        self._twin = twin
        self._effects = [effect for effect in twin.sampled_effects if not effect.mechanism.scene]
        sites: Any = tuple(effect.site(twin.robot) for effect in self._effects)
        code, self._layout = _compiled(twin.robot, sites, twin.step_s)
        self._stepper = Stepper(code, count, remembered_steps(twin, twin.step_s, period_s))

    def begin(self, arms: Ints, samples: Mapping[str, Floats], reading: Floats) -> None:
        """Put arms at rest in one pose, each with its own of `Twin.samples`."""
        settings = {
            e.site(self._twin.robot): {key: samples[e.label(key)] for key in e.values}
            for e in self._effects
        }
        self._stepper.restart(arms, self._layout.table(settings, np.float32))
        each = np.column_stack([reading, 0 * reading, limits_from(self._twin.limits, reading)])
        self._stepper.starts[:, arms] = np.append([0.0, 0.0], each)[:, None]

    def hold(self, commands: Floats, steps: int) -> Floats:
        """Send (arms, joints), take some steps, and return the readings."""
        self._stepper.feed(commands.T, steps)
        self._stepper.run(steps)
        return self._stepper.outputs.T.copy()


@lru_cache(maxsize=8)
def _compiled(robot: Robot, sites: tuple[Site, ...], step_s: float) -> tuple[StepperCode, Layout]:
    layout, joints = Layout(sites), len(robot.joint_names)
    program, inputs = (
        coupled_program(robot, layout, step_s, np.float32),
        (len(layout), 2 + 4 * joints, joints),
    )
    return StepperCode.of(program, inputs, _LANES, np.float32, robot.name), layout
