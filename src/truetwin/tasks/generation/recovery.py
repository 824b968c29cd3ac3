"""An expert that follows a plan, and finds its way back when the arm is pushed or stalls."""

from collections.abc import Iterator
from dataclasses import astuple, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.tasks.planning.planner import Plan
from truetwin.tasks.planning.shaping import straight_samples
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.disturbances import Disturbance, Disturber
from truetwin.tasks.scene.execution import ArmSimulation
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.twin.twin import Twin

_EASING = 0.6  # the share of an offset that a command leaves for later, so that the arm glides back
_CLOSE = 0.04  # rad. Within this of the path, friction would hold an eased command.
_LONGEST_LEAD = 0.2  # rad. A command further from the arm would jerk it back.
_ON_PATH_M = 0.004  # Within this, the tool may go down to the object, or close or open.
_ASTRAY_M = 0.007  # Further to the side, a finger could hit the object on the way down.
_NEARBY_S = 0.15  # An arm that only lags or leads by this much is still on the path.
_PATIENCE_S = 1.5  # After waiting this long in all, the expert goes on, so that the episode ends.


class Recovery:
    """One disturbed episode. `commands` are the plan's, compensated for `twin`.

    Afterwards, `actions` has what the expert commanded in each frame: never the disturbance. And
    `samples` has the sample of `commands` behind each, or -1 where it waited or went back.
    """

    def __init__(
        self, scene: Tabletop, twin: Twin, plan: Plan, commands: Floats, rng: np.random.Generator
    ) -> None:
        self._scene, self._twin, self._plan, self._commands = scene, twin, plan, commands
        self._path = np.pad(plan.path, ((0, len(commands) - len(plan.path)), (0, 0)), "edge")
        self._path_m = scene.gripper.poses(self._path)[:, :3, 3]
        at = plan.events[int(rng.integers(len(plan.events)))]
        # The gate is where the way down begins. The expert passes it only on the path.
        if rng.uniform() < 0.5:
            self._gate = at.close - straight_samples(at.close - at.approach, scene.period_s)
            first, self._last = (3 * at.approach + self._gate) // 4, at.close - 1
        else:
            first, self._gate, self._last = at.transport, at.lower, at.release - 1
        self.start = int(rng.integers(first, self._last + 1))
        self.disturbance = Disturbance.draw(rng, scene.period_s)
        self.actions: list[Floats] = []
        self.samples: list[int] = []

    def steer(self, bench: ArmSimulation, low: Floats, high: Floats) -> Iterator[Floats]:
        """Yield what reaches the servos, watching the bench. Commands stay within the bounds."""
        twin, zeros, period_s = self._twin, self._twin.zeros, self._scene.period_s
        disturber = Disturber(bench, self._scene.gripper, twin.gains)
        sample, reached, patience = 0, -1, round(_PATIENCE_S / period_s)
        while sample < len(self._commands):
            if sample == self.start > reached:
                disturber.begin(self.disturbance)
            action, following = self._commands[sample], sample + 1
            if max(sample, reached) >= self.start and sample <= self._last:
                links = bench.reading + zeros
                offset = (links - self._path[sample]) * twin.robot.arm_joints
                eased = _EASING * (offset - offset.clip(-_CLOSE, _CLOSE))
                left = offset - np.clip(offset - eased, -_LONGEST_LEAD, _LONGEST_LEAD)
                action = np.clip(action + left, low, high)
                if patience > 0 or disturber.active:
                    following = self._following(sample, links, disturber.active)
                    patience -= following <= sample and not disturber.active
            self.actions.append(action)
            self.samples.append(sample if sample > reached else -1)
            sample, reached = following, max(sample, reached)
            yield disturber.deliver(action)

    def as_run(self) -> Plan:
        """Return the plan with its events at the frames in which they came about."""
        frames = np.flatnonzero(np.array(self.samples) >= 0)
        events = [Events(*frames[list(astuple(at))].tolist()) for at in self._plan.events]
        return replace(self._plan, events=events)

    def _following(self, sample: int, links: Floats, disturbed: bool) -> int:
        nearby = round(_NEARBY_S / self._scene.period_s)
        here_m = self._scene.gripper.poses(links[None])[0, :3, 3]
        gaps_m = self._path_m[max(sample - nearby, 0) : sample + nearby + 1] - here_m
        if sample > self._gate and np.linalg.norm(gaps_m[:, :2], axis=1).min() > _ASTRAY_M:
            return self._gate  # Beside the object, the only safe way back is from above.
        astray = disturbed or np.linalg.norm(gaps_m, axis=1).min() > _ON_PATH_M
        return sample if astray and sample in (self._gate, self._last) else sample + 1
