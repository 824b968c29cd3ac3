"""An expert that follows a plan, and finds its way back after a push, a stall or a miss."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.robots.poses import ease
from truetwin.tasks.planning.planner import Plan
from truetwin.tasks.planning.shaping import straight_samples
from truetwin.tasks.planning.tidying import resampled
from truetwin.tasks.planning.variation import joint_shift
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.disturbances import Disturbance, Disturber
from truetwin.tasks.scene.execution import ArmSimulation
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.twin.twin import Twin

_ASTRAY_M = 0.004  # Further to the side, a finger could hit the object on the way down.
_BACK_S, _BACK_SPEED = 0.4, 2.0  # The way back takes this long, and then more at this rad/s.
# Most failures are missed grasps. A miss puts the arm where one would have left it:
_MISS_SHARE, _CARRIED_ON = 0.5, 0.35  # of disturbances; and of those, well on the way to the target
_MISS_ASIDE_M, _MISS_ABOVE_M = 0.025, (-0.012, 0.04)  # from where the way down begins
_MISS_S, _MISS_SPEED = 0.35, 2.0  # the least that it takes, and its rad/s


class Recovery:
    """One disturbed episode. `commands` are the plan's, compensated for `twin`.

    Afterwards, `actions` has what the expert commanded in each frame: never the disturbance. And
    `samples` has the sample of `commands` behind each, or -1 where it waited or went back.
    """

    def __init__(
        self, scene: Tabletop, twin: Twin, plan: Plan, commands: Floats, rng: np.random.Generator
    ) -> None:
        self._scene, self._twin, self._plan, self._commands = scene, twin, plan, commands
        at = plan.events[int(rng.integers(len(plan.events)))]
        # The gate is where the way down begins. The expert passes it only on the path.
        misses = rng.uniform() < _MISS_SHARE
        if misses or rng.uniform() < 0.5 or at.lower == at.release:
            self._gate = at.close - straight_samples(at.close - at.approach, scene.period_s)
            first, last = (3 * at.approach + self._gate) // 4, at.close - 1
        else:
            first, self._gate, last = at.transport, at.lower, at.release - 1
        self.start = int(rng.integers(first, last + 1))
        self.disturbance = Disturbance.draw(rng, scene.period_s)
        if misses:
            self.start, self.disturbance = self._gate, self._miss(at, rng)
        self.actions: list[Floats] = []
        self.samples: list[int] = []

    def steer(
        self, bench: ArmSimulation, compensated: Callable[[Floats], Floats]
    ) -> Iterator[Floats]:
        """Yield what reaches the servos. `compensated` gives the commands for a path of the links.

        It does not steer back by feedback: friction would hold the arm short of its path, and the
        expert's wait for it would teach a policy to wait.
        """
        disturber, sample = Disturber(bench, self._scene.gripper, self._twin.gains), 0
        for frame in range(self.start + self.disturbance.frames):
            if frame == self.start:
                disturber.begin(self.disturbance)
            sample = min(frame, max(self._gate, self.start))
            self.actions.append(self._commands[sample])
            self.samples.append(sample if sample == frame else -1)
            yield disturber.deliver(self.actions[-1])
        path, samples = self._way_back(sample, bench.reading + self._twin.zeros)
        commands = compensated(path)
        samples = np.append(samples, samples[-1] + 1 + np.arange(len(commands) - len(path)))
        for command, later in zip(commands, samples.tolist(), strict=True):
            self.actions.append(command)
            self.samples.append(later if later > sample else -1)
            sample = max(sample, later)
            yield disturber.deliver(command)

    def as_run(self) -> Plan:
        """Return the plan with its events at the frames in which they came about."""
        frames = np.flatnonzero(np.array(self.samples) >= 0)
        events = [Events(*frames[list(astuple(at))].tolist()) for at in self._plan.events]
        return replace(self._plan, events=events)

    def _miss(self, at: Events, rng: np.random.Generator) -> Disturbance:
        """Close the fingers over the object, or carry on as if they had it."""
        gripper, gate = self._scene.gripper, self._commands[self._gate]
        arm, wrong = gripper.kinematics.joints, self._commands[at.lift].copy()
        if rng.uniform() < _CARRIED_ON and at.lift < at.transport:
            wrong = self._commands[rng.integers(at.transport, at.lower)]
        else:
            shift_m = np.append(rng.uniform(-1, 1, 2) * _MISS_ASIDE_M, rng.uniform(*_MISS_ABOVE_M))
            jacobian = gripper.kinematics.linearised(self._plan.path[[self._gate]][:, arm])[1]
            wrong[arm] = gate[arm] + joint_shift(jacobian, shift_m)[0]
        seconds = _MISS_S + np.abs(wrong - gate)[arm].max() / _MISS_SPEED
        shares = ease(
            np.arange(1, round(seconds / self._scene.period_s) + 1)
            * self._scene.period_s
            / (0.6 * seconds)
        )
        return Disturbance(
            "miss", len(shares), np.zeros(3), gate + shares[:, None] * (wrong - gate)
        )

    def _way_back(self, sample: int, links: Floats) -> tuple[Floats, Ints]:
        """Return the rest of the path from where the arm is, and the plan's sample of each row."""
        gripper, path, gate = self._scene.gripper, self._plan.path, self._gate
        here_m, planned_m = gripper.poses(np.array([links, path[sample]]))[:, :2, 3]
        if sample > gate and math.dist(here_m, planned_m) < _ASTRAY_M:
            gate = sample  # Otherwise, the only safe way back is from above.
        first = min(sample, gate)
        offset = (links - path[first]) * gripper.robot.arm_joints
        count = math.ceil((_BACK_S + np.abs(offset).max() / _BACK_SPEED) / self._scene.period_s)
        clock = np.linspace(first, min(first + count - 1, gate), count)
        back, _ = resampled(path, np.arange(len(path), dtype=float), clock)
        back += offset * (1 - ease(np.arange(count) / (count - 1)))[:, None]
        rest = np.arange(int(clock[-1]) + 1, len(path))
        return np.vstack([back, path[rest]]), np.append(np.floor(clock + 1e-9).astype(int), rest)
