"""Judge a policy by the outcome, from the true state, in many scenes at once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from truetwin.core.arrays import Floats
from truetwin.core.machine_code import bound, compiled
from truetwin.robots.poses import apply, inverse, to_vectors
from truetwin.tasks.scene.acceptance import TOPPLED_DEG, Acceptance
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Tabletop

METRICS = (
    *("lift_shortfall_m", "placement_xy_m", "placement_height_m", "placement_tilt_deg"),
    *("withdrawal_shortfall_m", "placement_excess_m", "stay_shortfall_s", "progress"),
)
"""With several objects, each is the worst one's, but for `progress`: their mean, from 0 to 1.

`placement_excess_m` is how much further from its target it is than its goal allows.
"""

WITHDRAWN_M = 0.015  # how far beyond the object the fingertips must be
_STAY_S = 0.5  # how long a finished task must stay so
_SHORTEST_WAY_M = 0.02
_NEAR = 4.0  # in an object's radii: the distance over which the reward for nearness fades

_GOAL = np.dtype(
    [
        *((name, float) for name in ("moves", "radius_m", "start_m", "highest_m", "way_m")),
        *((name, float) for name in ("lift_m", "within_m", "lets_go", "is_aloft", "is_jointed")),
        *((name, int) for name in ("slot", "base")),  # among the poses told; an item; or -1
        ("middle_m", float, 3),  # of its shape, in its own frame
        ("goal_m", float, 3),  # where that middle is to be; on a base, from the base's origin
        ("target", float, 7),
        ("T_container_world", float, (3, 4)),
        ("container_m", float, 3),  # within this of its middle is inside; zeros for none
        ("is_round", float),
    ]
)


@dataclass(frozen=True, eq=False)
class Goal:
    """Where one object is to end. In a container, with its pose, anywhere inside will do."""

    item: int
    target: Floats
    container: tuple[Shape, Floats] | None = None
    also_m: Sequence[tuple[float, float]] = ()  # other places on the target's level that count
    lift_m: float = math.inf  # It need rise no more than this, whatever the task's limit.
    within_share: float = math.inf  # of its way, if that is less than the task's limit
    lets_go: bool = True
    is_aloft: bool = False  # It is to stay lifted in the gripper, wherever that is.
    base: int | None = None  # The target moves with this item.


def limits_of(limits: Acceptance) -> dict[str, dict[str, float]]:
    """Return the steps to success, each with the most that its metrics may be."""
    return {
        "lifts": {"lift_shortfall_m": 0.0},
        "places": {
            "placement_xy_m": limits.placement_xy_m,
            "placement_excess_m": 0.0,
            "placement_height_m": limits.placement_height_m,
            "placement_tilt_deg": TOPPLED_DEG,
        },
        "lets_go": {"withdrawal_shortfall_m": 0.0},
        "stays": {"stay_shortfall_s": 0.0},
    }


class Referee:
    """`begin` an episode in each scene, and judge once a frame. The arrays then hold that frame.

    `poses` are what a policy is told: each object's, and then each one's target.
    """

    def __init__(self, scene: Tabletop, limits: Acceptance, count: int, places: int = 0) -> None:
        self.scene, self.limits, items = scene, limits, len(scene.items)
        self._goals = np.zeros((count, items), _GOAL)
        self._also_m = np.full((count, items, places, 2), np.inf)
        self._hand, self._first = scene.gripper.fingers.hand, int(scene.object_qpos[0, 0])
        self._constants = np.array(
            [limits.placement_height_m, scene.period_s, *scene.gripper.T_hand_tool[:3, 3]]
        )
        self.metrics, self.tool_m = np.zeros((count, len(METRICS))), np.zeros((count, 3))
        self.poses = np.zeros((count, 14 * len(scene.told(scene.parked(0.0)))), np.float32)

    def begin(self, index: int, objects: Floats, goals: Sequence[Goal]) -> None:
        """Start with objects at these poses. One without a goal may end anywhere."""
        rows, scene = self._goals[index], self.scene
        rows[:], self._also_m[index] = np.zeros((), _GOAL), np.inf
        rows["start_m"] = rows["highest_m"] = objects[:, 2, 3]
        rows["target"], rows["slot"], told = to_vectors(objects), -1, scene.told(objects)
        rows["slot"][told] = np.arange(len(told))
        self.metrics[index, METRICS.index("stay_shortfall_s")] = _STAY_S
        for goal in goals:
            row = rows[goal.item]
            row["moves"], row["target"] = 1, to_vectors(goal.target[None])[0]
            middle_m = row["middle_m"] = scene.middles_m[goal.item]
            ends_m = apply(np.array([objects[goal.item], goal.target]), middle_m[None])[:, 0]
            row["radius_m"], row["way_m"] = scene.radius_m(goal.item), math.dist(*ends_m)
            row["goal_m"], row["base"] = ends_m[1], -1
            if goal.base is not None:
                under = next((g.target for g in goals if g.item == goal.base), objects[goal.base])
                row["goal_m"], row["base"] = ends_m[1] - under[:3, 3], goal.base
            row["lift_m"] = min(goal.lift_m, self.limits.lift_m)
            row["within_m"] = min(
                self.limits.placement_xy_m, goal.within_share * max(row["way_m"], _SHORTEST_WAY_M)
            )
            row["lets_go"], row["is_aloft"] = goal.lets_go, goal.is_aloft
            row["is_jointed"] = scene.items[goal.item].joint is not None
            self._also_m[index, goal.item, : len(goal.also_m)] = np.reshape(goal.also_m, (-1, 2))
            if goal.container:
                shape, pose = goal.container
                row["T_container_world"], row["is_round"] = inverse(pose)[:3], shape.kind != "bin"
                row["container_m"] = shape.half_m + np.array([0, 0, scene.rest_height_m(goal.item)])

    def verdict(self, first: Floats, last: Floats, tool: Floats, goal: Goal) -> dict[str, float]:
        """Return the metrics of one goal, for objects that began and ended at these poses."""
        self.begin(0, first, [goal])
        hand = tool @ inverse(self.scene.gripper.T_hand_tool)
        qpos = np.append(np.zeros(self._first), to_vectors(last))
        xpos, xmat = (
            np.tile(own.ravel(), (1, self._hand + 1, 1)) for own in (hand[:3, 3], hand[:3, :3])
        )
        self.judging(qpos[None], xpos, xmat, slice(1))()
        return dict(zip(METRICS, self.metrics[0].tolist(), strict=True))

    def insist(self, index: int) -> None:
        """From now on, let only the targets themselves count."""
        self._also_m[index] = np.inf

    def judging(
        self, qpos: Floats, xpos: Floats, xmat: Floats, some: slice = slice(None)
    ) -> Callable[[], None]:
        """Return what judges a frame of `some` scenes, from MuJoCo's arrays of those names."""
        return bound(
            _judge,
            qpos[:, self._first :],
            xpos[:, self._hand],
            xmat[:, self._hand],
            self._constants,
            self._goals[some],
            self._also_m[some],
            self.metrics[some],
            self.tool_m[some],
            self.poses[some],
        )


@register_jitable  # type: ignore[untyped-decorator]
def _placed(pose: Floats, point_m: Floats) -> tuple[float, float, float]:
    """Return a point of a thing in the world. Its pose is a position and a quaternion."""
    w, a, b, c = pose[3], pose[4], pose[5], pose[6]
    x, y, z = point_m[0], point_m[1], point_m[2]
    u, v, t = 2 * (b * z - c * y), 2 * (c * x - a * z), 2 * (a * y - b * x)
    return (
        pose[0] + x + w * u + b * t - c * v,
        pose[1] + y + w * v + c * u - a * t,
        pose[2] + z + w * t + a * v - b * u,
    )


@compiled(nogil=True)
def _judge(
    objects: Floats,
    hand_m: Floats,
    hand_axes: Floats,
    constants: Floats,
    goals: NDArray[np.void],
    also_m: Floats,
    metrics: Floats,
    tool_m: Floats,
    poses: Floats,
) -> None:
    most_above_m, period_s = constants[:2]
    items, slots = goals.shape[1], poses.shape[1] // 14
    for k in range(len(goals)):
        tool, out = tool_m[k], metrics[k]
        for axis in range(3):
            tool[axis] = hand_m[k, axis]
            for along in range(3):
                tool[axis] += hand_axes[k, 3 * axis + along] * constants[2 + along]
        out[:6], progress, moved, is_done = 0.0, 0.0, 0, True
        for item in range(items):
            goal, pose = goals[k, item], objects[k, 7 * item : 7 * item + 7]
            slot, base = goal["slot"], 7 * goal["base"]
            for part in range(7 if slot >= 0 else 0):
                poses[k, 7 * slot + part] = -pose[part] if part > 2 and pose[3] < 0 else pose[part]
                poses[k, 7 * (slots + slot) + part] = goal["target"][part]
            if not goal["moves"]:
                continue
            x, y, z = _placed(pose, goal["middle_m"])
            goal["highest_m"] = pose[2] if goal["is_aloft"] else max(goal["highest_m"], pose[2])
            low_m = max(goal["lift_m"] - (goal["highest_m"] - goal["start_m"]), 0.0)
            low_m = min(low_m, goal["lift_m"])
            goal_x, goal_y, goal_z = goal["goal_m"]
            if base >= 0:
                goal_x, goal_y = goal_x + objects[k, base], goal_y + objects[k, base + 1]
                goal_z += objects[k, base + 2]
            aside_m, above_m = math.hypot(x - goal_x, y - goal_y), abs(z - goal_z)
            for place in also_m[k, item]:
                aside_m = min(aside_m, math.hypot(x - place[0], y - place[1]))
            upright = 1 - 2 * (pose[4] ** 2 + pose[5] ** 2)
            tilt_deg = math.degrees(math.acos(min(max(upright, -1.0), 1.0)))
            away_m = math.sqrt((x - tool[0]) ** 2 + (y - tool[1]) ** 2 + (z - tool[2]) ** 2)
            if goal["is_jointed"]:
                aside_m, above_m, tilt_deg = math.hypot(aside_m, above_m), 0.0, 0.0
            if goal["is_aloft"]:
                aside_m, above_m, tilt_deg = max(away_m - goal["radius_m"], 0.0), 0.0, 0.0
            excess_m = max(aside_m - goal["within_m"], 0.0)
            if goal["container_m"][0]:
                T, half = goal["T_container_world"], goal["container_m"]
                across = abs(T[0, 0] * x + T[0, 1] * y + T[0, 3]) / half[0]
                along = abs(T[1, 0] * x + T[1, 1] * y + T[1, 3]) / half[1]
                far = math.hypot(across, along) if goal["is_round"] else max(across, along)
                if far < 1 and z + T[2, 3] < half[2]:
                    aside_m = above_m = tilt_deg = excess_m = 0.0
            close_m = goal["lets_go"] * max(WITHDRAWN_M - (away_m - goal["radius_m"]), 0.0)
            for metric, value in enumerate((low_m, aside_m, above_m, tilt_deg, close_m, excess_m)):
                out[metric] = max(out[metric], value)

            is_placed = excess_m == 0 and above_m <= most_above_m
            is_placed = is_placed and tilt_deg <= TOPPLED_DEG
            is_done = is_done and is_placed and low_m == 0 and close_m == 0
            near = 1 - math.tanh(away_m / (_NEAR * goal["radius_m"]))
            if low_m > 0:
                progress += 0.2 * near + 0.2 * (1 - low_m / goal["lift_m"])
            elif is_placed:
                progress += 1 - 0.1 * close_m / (WITHDRAWN_M + goal["radius_m"])
            else:
                left = math.hypot(aside_m, above_m) / max(goal["way_m"], goal["radius_m"])
                progress += 0.3 + 0.2 * near + 0.4 * (1 - math.tanh(left))
            moved += 1
        # The first frame that is done has lasted a period. Rounding must not cost another.
        left_s = out[6] - period_s if is_done else _STAY_S
        out[6], out[7] = left_s if left_s > 1e-9 else 0.0, progress / max(moved, 1)
