"""The arms that episodes run on: draws from the twin's belief, and commands that suit each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from truetwin.control.compensation.learner import Learner
from truetwin.core.arrays import Floats
from truetwin.logs.recording import Channel, Episode
from truetwin.tasks.planning.script import Script, Step
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.twin.envelope import excursions
from truetwin.twin.safety.bounds import command_bounds
from truetwin.twin.twin import Twin

_SETTLE_S = 0.2  # after the plan's last sample
_MOST_DRAWS = 32  # The search must end, also where no draw can hold the object.


class Arms:
    """`usual_pose` is one in which the arm works, of its links."""

    def __init__(
        self, twin: Twin, scene: Tabletop, channels: Sequence[Channel], usual_pose: Floats
    ) -> None:
        self._twin, self._scene, self._channels, self._pose = twin, scene, channels, usual_pose

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lowest and the highest commands, by the stops and the calibration."""
        low, high = command_bounds(self._twin, self._channels).T
        return low, high

    def draw(self, script: Script, rng: np.random.Generator) -> tuple[Twin, int | None]:
        """Return a twin whose gripper can hold the objects, as the real one did; and its seed.

        Free motion says little of a gripper's strength, so the belief holds grippers that are far
        too weak or slow. If no draw will do, the first one runs, and drops the object.
        """
        if self._twin.uncertainty is None:
            return self._twin, None
        seeds = rng.integers(2**32, size=_MOST_DRAWS).tolist()
        for seed in [*seeds, seeds[0]]:
            drawn = self._twin.sample(seed)
            if all(self._holds(drawn, step) for step in script.steps):
                break
        return drawn, seed

    def commands(self, drawn: Twin, path: Floats) -> Floats:
        """Return what makes a draw's links follow a plan, and then wait a moment."""
        period_s = self._scene.period_s
        readings = np.pad(path, ((0, round(_SETTLE_S / period_s)), (0, 0)), "edge") - drawn.zeros
        time_s = period_s * np.arange(len(readings))
        return self._learner.solve_for(drawn, time_s, readings, ~drawn.robot.arm_joints)

    def beyond_fit(self, commands: Floats) -> list[tuple[str, str]]:
        """Name the joints whose commands leave the poses, or the speeds, that the fit has seen."""
        twin, time_s = self._twin, self._scene.period_s * np.arange(len(commands))
        episode = Episode("", time_s, commands, time_s, commands)
        found = excursions(twin.envelope, [episode]) if twin.envelope else []
        return [(twin.joint_names[excursion.joint], excursion.kind) for excursion in found]

    def _holds(self, drawn: Twin, step: Step) -> bool:
        if not step.skill.lifts:
            return True
        close_s = (step.events.lift - step.events.close) * self._scene.period_s
        return step.grasp.can_hold(drawn, self._scene, step.item, step.grasp.ample, close_s)

    @cached_property
    def _learner(self) -> Learner:
        twin = self._twin
        bare = replace(twin, effects=tuple(e for e in twin.effects if not e.mechanism.scene))
        return Learner(bare, self._pose - twin.zeros, self._scene.period_s, self._channels, 0)
