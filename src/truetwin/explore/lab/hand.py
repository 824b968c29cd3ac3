"""The arm in a running simulation: it follows actions, holds things and presses buttons."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.lab import arm as panda
from truetwin.explore.lab.body import Body
from truetwin.explore.lab.engine import Engine
from truetwin.explore.lab.scene import HELD

UPRIGHT = math.radians(15)  # the most that a thing may lean and still be grasped

_SERVOS = 9  # They come last, in qpos and among the actuators.
_LONGEST_STEP_M, _LARGEST_TURN = 0.1, 0.6
_GRASPS_M, _GRASPS_HEIGHT_M, _GRASPS_YAW = 0.025, 0.06, math.radians(25)
_PRESSES_M, _PRESSED_M, _LET_GO_M = 0.015, 0.006, 0.012


class SimulatedHand:
    """`aim` is the last pose commanded, and `pose` the one reached: x, y, z, yaw and opening."""

    def __init__(self, engine: Engine, features: list[float], bodies: Mapping[str, Body]) -> None:
        self._engine, self._features, self._bodies = engine, features, bodies
        self._hand = engine.model.body(panda.PREFIX + "hand").id
        self._tips = engine.model.site(panda.PREFIX + "fingertips").id
        self._root = int(engine.model.body_rootid[self._hand])
        self._buttons = {
            name: top_of(engine, bodies[name]).tolist()
            for name, thing in engine.scene.things.items()
            if thing.switches
        }
        self._pressed: set[str] = set()
        self._gripping = False
        self.holding: Body | None = None
        self.aim = self.pose
        engine.data.act[-_SERVOS:] = engine.data.qpos[-_SERVOS:]

    @property
    def pose(self) -> list[float]:
        """Where the fingertips are."""
        return self._features[: len(panda.READINGS)]

    def touches(self, body: Body) -> bool:
        """Tell whether any part of the arm is in contact with a thing."""
        return frozenset((self._root, body.id)) in self._engine.depths_m()

    def deepest_m(self) -> float:
        """Return how far the arm, or what it holds, is pressed into anything."""
        own = {self._root, self.holding.id if self.holding else self._root}
        depths_m = self._engine.depths_m().items()
        return max((depth for pair, depth in depths_m if len(pair & own) == 1), default=0.0)

    def command(self, action: Sequence[float]) -> None:
        """Before a step: head for the action's pose as fast as is allowed, if it is in reach."""
        *target, grip = action
        excess = max(
            math.dist(target[:3], self.aim[:3]) / _LONGEST_STEP_M,
            abs(target[3] - self.aim[3]) / _LARGEST_TURN,
        )
        if excess > 1:
            target = [a + (b - a) / excess for a, b in zip(self.aim, target, strict=True)]
        data, joints = self._engine.data, panda.joints_for(*target)
        if joints is None:
            data.ctrl[-_SERVOS:] = 0
        else:
            self.aim = target
            data.ctrl[-_SERVOS:] = (joints - data.act[-_SERVOS:]) / self._engine.scene.period_s
        if (grip > 0.5) != self._gripping:
            self._gripping = not self._gripping
            self._grasp() if self._gripping else self._let_go()

    def sense(self) -> None:
        """After a step: read the arm's pose, and flip what a pressed button switches."""
        data, scene = self._engine.data, self._engine.scene
        joints, (x, y, z) = data.qpos[-_SERVOS:].tolist(), data.site_xpos[self._tips].tolist()
        self._features[: len(panda.READINGS)] = x, y, z, panda.yaw_of(joints), sum(joints[-2:])
        for name, top in self._buttons.items():
            over = math.hypot(x - top[0], y - top[1]) < _PRESSES_M
            if not over or z > top[2] + _LET_GO_M:
                self._pressed.discard(name)
            elif z < top[2] + _PRESSED_M and name not in self._pressed:
                self._pressed.add(name)
                for slot in (scene.slots[column] for column in scene.things[name].switches):
                    self._features[slot] = float(not self._features[slot])

    def _grasp(self) -> None:
        """Attach a thing between the fingers, and centre it there as closing fingers would.

        So a replay that began a little off is right again from the first grasp on.
        """
        x, y, z, yaw, _ = self.pose
        for name, thing in self._engine.scene.things.items():
            body = self._bodies[name]
            if thing.grip is None or body.tilt > UPRIGHT:
                continue
            point = body.position_m + thing.grip.point_m @ body.axes
            turn = math.remainder(yaw - body.yaw, math.pi)
            near = math.hypot(point[0] - x, point[1] - y) < _GRASPS_M
            if near and abs(point[2] - z) < _GRASPS_HEIGHT_M and abs(turn) < _GRASPS_YAW:
                spin = complex(math.cos(body.yaw + turn), math.sin(body.yaw + turn))
                centre = complex(x, y) - spin * complex(*thing.grip.point_m[:2])
                half = spin**0.5
                position_m = np.array([centre.real, centre.imag, body["z"]])
                self._engine.weld(
                    body.id, self._hand, position_m, np.array([half.real, 0, 0, half.imag])
                )
                self.holding, body[HELD] = body, 1
                return

    def _let_go(self) -> None:
        if self.holding:
            self._engine.unweld(self.holding.id, self._hand)
            self.holding[HELD], self.holding = 0, None


def top_of(engine: Engine, body: Body) -> Floats:
    """Return the point above an upright thing's origin, level with its top."""
    return np.asarray(body.position_m + np.array([0, 0, engine.scene.tops_m[body.name]]))
