"""A stand-in arm at a table of its own, with its own operator and its own judge.

Nothing here is the twin's or a task's: not the scene, the contacts, the kinematics or the test of
success. Only the maker's frames and shapes of the SO-101 are the same, as they are for a real one.
"""

import math
from collections.abc import Callable
from importlib import resources

import mujoco
import numpy as np

from truetwin.worlds.standin import TICK_RAD, Faults, Firmware, install

FPS = 30
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
STATE, POSES, ACTION = "observation.state", "observation.environment_state", "action"
CUBE_M = 0.028
REST = np.array([0.0, -1.5, 1.35, 1.2, 0.0, -0.13])
SPOTS = np.array([(0.22, 0.075, -0.5), (0.21, -0.08, -1.1)])  # x, y and yaw of the cube and target

# Degrees, and for the gripper a percentage of 1,300 ticks.
SCALE = np.append(np.full(5, TICK_RAD * 4095 / 360), 13 * TICK_RAD)
OFFSET = np.append(np.zeros(5), -114 * TICK_RAD)

_TABLE = f"""
<geom type="plane" size="1 1 1" friction="0.6"/>
<body name="cube"><freejoint/>
  <geom type="box" size="{CUBE_M / 2} {CUBE_M / 2} {CUBE_M / 2}" mass="0.022" condim="4"
        friction="0.9 0.002" priority="1" solref="0.006 1" solimp="0.95 0.99 0.001"/>
</body>
</worldbody><option cone="elliptic" impratio="5" integrator="implicitfast"/>"""
_ARM = resources.files("truetwin.robots").joinpath("models/so101.xml").read_text()
_OPEN, _SHUT = 0.5, 0.06  # the jaw, in radians, around the cube and pressing it
_BETWEEN_PADS_M = np.array([-0.0079 + CUBE_M / 2 + 0.003, 0.0, -0.1])  # in the gripper's body


def pose_vector(spot: np.ndarray) -> list[float]:
    x, y, yaw = spot
    return [x, y, CUBE_M / 2, math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)]


class Table:
    """One episode. `spots` are the cube's and its target's."""

    def __init__(self, arm: int, spots: np.ndarray) -> None:
        faults = Faults.draw(arm)
        self.model = install(
            faults, mujoco.MjModel.from_xml_string(_ARM.replace("</worldbody>", _TABLE))
        )
        self.data, self._target = mujoco.MjData(self.model), np.array(pose_vector(spots[1]))
        self.data.qpos[6:] = pose_vector(spots[0])
        self._firmware = Firmware(faults, self.model, self.data, REST, REST)
        self._reading, self._was_lifted, self._settled = self._firmware.hold(REST, 0.0), False, 0

    def observe(self) -> dict[str, np.ndarray]:
        cube = self.data.qpos[6:].copy()
        cube[3:] *= math.copysign(1, cube[3])
        return {STATE: (self._reading - OFFSET) / SCALE, POSES: np.append(cube, self._target)}

    def step(self, action: np.ndarray) -> bool:
        """Tell whether the cube was lifted, and has stood alone on its target for half a second."""
        command = np.clip(action * SCALE + OFFSET, *self.model.jnt_range[:6].T)
        self._reading = self._firmware.hold(command, 1 / FPS)
        cube, tips_m = self.data.body("cube"), self.data.site("gripperframe").xpos
        self._was_lifted |= cube.xpos[2] > CUBE_M / 2 + 0.03
        off_m = cube.xpos - self._target[:3]
        stands = np.hypot(*off_m[:2]) < 0.025 and abs(off_m[2]) < 0.01 and cube.xmat[8] > 0.94
        alone = np.linalg.norm(tips_m - cube.xpos) > 0.04
        self._settled = self._settled + 1 if self._was_lifted and stands and alone else 0
        return self._settled >= FPS / 2


def succeeds(arm: int, spots: np.ndarray, step: Callable, seconds: float) -> bool:
    table = Table(arm, spots)
    return any(table.step(np.asarray(step(table.observe()))) for _ in range(round(seconds * FPS)))


class Operator:
    """Moves through waypoints from the poses that it first sees, and may correct by the encoders.

    `aim_m` shifts its grasp, in the cube's frame. `pace` multiplies its speed.
    """

    _model = mujoco.MjModel.from_xml_string(_ARM)

    def __init__(self, pace=1.0, aim_m=(0.0, 0.0, 0.0), correction=0.0, shut=_SHUT, shaky_m=0.0):
        self._pace, self._aim_m, self._correction = pace, np.array(aim_m), correction
        self._shut, self._shaky_m, self._data = shut, shaky_m, mujoco.MjData(self._model)
        self.reset()

    def reset(self) -> None:
        self.path, self._frame, self._added = None, 0, np.zeros(6)

    def __call__(self, observation) -> np.ndarray:
        reading = observation[STATE] * SCALE + OFFSET
        if self.path is None:
            self.path = self._plan(reading, *np.reshape(observation[POSES], (2, 7)).astype(float))
        wanted, before = (
            self.path[np.clip(self._frame - k, 0, len(self.path) - 1)] for k in (0, 3)
        )
        self._added[:5] += self._correction / FPS * np.clip(before - reading, -0.03, 0.03)[:5]
        self._frame += 1
        return (wanted + self._added - OFFSET) / SCALE

    def _plan(self, start, cube, target) -> np.ndarray:
        # Seeded by the layout, so that it is the same operator wherever it runs.
        rng = np.random.default_rng(int(1e6 * abs(cube[0])))
        aim_m = self._aim_m + rng.normal(0, self._shaky_m, 3) * [1, 1, 0.3]
        stops = [(start, 0.3)]
        for pose, above_m, jaw, seconds in (
            (cube, 0.055, _OPEN, 1.5),
            (cube, 0.0, _OPEN, 1.0),
            (cube, 0.0, _OPEN, 0.2),
            (cube, 0.0, self._shut, 0.5),
            (cube, 0.0, self._shut, 0.3),
            (cube, 0.055, self._shut, 0.7),
            (target, 0.055, self._shut, 1.0),
            (target, 0.001, self._shut, 1.0),
            (target, 0.001, _OPEN, 0.6),
            (target, 0.06, _OPEN, 0.7),
        ):
            arm = self._reach(pose, aim_m + np.array([0, 0, above_m]))
            stops.append((np.append(arm, jaw), seconds * rng.uniform(0.9, 1.1)))
        poses, lengths_s = map(np.array, zip(*stops, (REST, 1.4), (REST, 0.3), strict=True))
        lengths_s = lengths_s / self._pace
        ends_s = np.cumsum(lengths_s)
        done = np.clip(
            (np.arange(0, ends_s[-1], 1 / FPS)[:, None] - ends_s[:-1]) / lengths_s[1:], 0, 1
        )
        return poses[0] + (done**2 * (3 - 2 * done)) @ np.diff(poses, axis=0)

    def _reach(self, pose, shift_m) -> np.ndarray:
        """Return the five joints that hold the gripper upright around a pose, by Gauss-Newton."""
        model, data, hand = self._model, self._data, self._model.body("gripper").id
        yaw = 2 * math.atan2(pose[6], pose[3])
        axes = np.array(
            [[math.cos(yaw), -math.sin(yaw), 0], [math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]]
        )
        goal_m, weights = pose[:3] + axes @ shift_m, np.array([1, 1, 1, 0.01, 0.01, 0.03])
        data.qpos[:5], jacobian = [0.0, 0.2, -0.2, 1.5, 0.0], np.empty((6, 6))
        for _ in range(15):
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            now = data.xmat[hand].reshape(3, 3)
            point_m = data.xpos[hand] + now @ _BETWEEN_PADS_M
            turn = np.cross(now.T, axes.T).sum(axis=0) / 2
            mujoco.mj_jac(model, data, jacobian[:3], jacobian[3:], point_m, hand)
            error = weights * np.append(goal_m - point_m, turn)
            step = np.linalg.lstsq(weights[:, None] * jacobian[:, :5], error, rcond=1e-4)[0]
            low, high = model.jnt_range[:5].T
            data.qpos[:5] = np.clip(data.qpos[:5] + step.clip(-0.4, 0.4), low + 0.05, high - 0.05)
        return data.qpos[:5].copy()


def demonstration(arm: int, spots: np.ndarray) -> tuple[dict[str, np.ndarray], bool]:
    """Return an episode's frames, and whether it succeeded."""
    table, operator, frames, done = (
        Table(arm, spots),
        Operator(correction=3.0, shaky_m=0.001),
        [],
        False,
    )
    while not frames or len(frames) < len(operator.path):
        seen = table.observe()
        frames.append(seen | {ACTION: operator(seen)})
        done |= table.step(frames[-1][ACTION])
    return {key: np.array([frame[key] for frame in frames]) for key in frames[0]}, done
