"""Find a robot's arm in another model, and check that it is the same arm.

Models of one arm may place it anywhere, and give its bodies any frames. So only what no frame
changes is compared: the angles and distances between the joints' axes, at the same positions.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Bools, Floats
from truetwin.errors import RobotError
from truetwin.robots.reach import random_poses
from truetwin.robots.robot import Robot
from truetwin.robots.topology import ancestry

_POSES = 6
# Models that were converted or rounded differ by less. More moves the tool by millimetres.
_ANGLE_RAD = math.radians(0.3)
_DISTANCE_M = 0.002
_PARALLEL = 1e-3  # the sine of the angle between two axes
_SAME_CENTRE_M = 5e-4  # Bodies whose centres of mass have the same coordinates share their frame.
_SCAN_POINTS = 73  # one every 5° of a hinge's zero
_LONGEST_SLIDE_M = 1.0  # the furthest that a slide's zero is looked for
_SLIGHT = 1e-3  # the weight of what only breaks a tie


@dataclass(frozen=True, eq=False)
class _Lines:
    """Axes in the world, at each of some poses."""

    direction: Floats  # (poses, lines, 3)
    point_m: Floats  # (poses, lines, 3)


class ArmMatch:
    """One arm of a robot, and the joints of a scene that stand for its joints.

    Raises a `RobotError` that names the first joint to differ. `shifts` is the robot's position
    minus the scene's, where both stand alike. It may only be near zero, or near one of `zeros`,
    as in a model that was exported with them.
    """

    def __init__(
        self, robot: Robot, arm: list[int], scene: mujoco.MjModel, joints: list[int], zeros: Floats
    ) -> None:
        self._names = [robot.joint_names[k] for k in arm]
        self._slides = robot.slides[arm]
        self._poses = random_poses(robot, _POSES)[:, arm]
        self._ours = _Skeleton(robot.model, robot.joint_ids[arm].tolist())
        self._theirs = _Skeleton(scene, joints)
        ends = zip(self._ours.ends, self._theirs.ends, strict=True)
        # No axis shows the zero of the first joint or the last, but the frames beside them do.
        self._frames = [k for k, both in enumerate(ends) if self._share_a_frame(k, *both)]
        self._wanted = self._ours.lines(self._poses, self._frames)
        self.shifts: Floats = np.zeros(len(arm))
        while (line := self._first_mismatch(self.shifts)) < len(self._owners):
            self._explain(line, zeros[arm])

    def in_scene(self, point_m: Floats) -> Floats:
        """Return where a point of the robot's world is in the scene's."""
        rotation, origin_m = self._placement()
        return np.asarray(rotation.apply(point_m) + origin_m)

    def in_body(self, joint: int, local_m: Floats) -> Floats:
        """Return a point of a joint's body in the frame that the scene gives that body."""
        ours = self._ours.body_at(self._poses[0], joint)
        point_m = self.in_scene(ours[1] + ours[0] @ local_m)
        theirs = self._theirs.body_at(self._poses[0] - self.shifts, joint)
        return np.asarray((point_m - theirs[1]) @ theirs[0])

    @property
    def _owners(self) -> list[int]:
        """Of each line, the joint whose axis it is, or else that moves its frame; -1 for none."""
        ends = [self._ours.end_joints[k] for k in self._frames if k]
        return [*[-1] * (3 * (0 in self._frames)), *range(len(self._names)), *np.repeat(ends, 3)]

    @property
    def _located(self) -> Bools:
        """Which lines have a place. A slide's axis has only a direction."""
        located, first = np.ones(len(self._owners), dtype=bool), 3 * (0 in self._frames)
        located[first : first + len(self._names)] = ~self._slides
        return located

    def _share_a_frame(self, end: int, ours: int, theirs: int) -> bool:
        if not (ours and theirs):
            return False
        a, b = self._ours, self._theirs
        joint = max(a.end_joints[end], 0)
        axes = (skeleton.axis_in(body, joint) for skeleton, body in ((a, ours), (b, theirs)))
        apart_m = np.linalg.norm(a.model.body_ipos[ours] - b.model.body_ipos[theirs])
        is_telling = np.linalg.norm(a.model.body_ipos[ours]) > 2 * _SAME_CENTRE_M
        same_name = b.model.body(theirs).name.endswith(a.model.body(ours).name)
        same_axis = abs(np.dot(*axes)) > math.cos(_ANGLE_RAD)
        return bool(same_axis and apart_m < _SAME_CENTRE_M and (is_telling or same_name))

    def _differences(self, shifts: Floats, flipped: int | None = None) -> tuple[Floats, Floats]:
        """Return how far each line's angle, and distance, to those before it are off: (lines,)."""
        poses = self._poses - shifts
        signs = np.where(np.arange(len(shifts)) == flipped, -1.0, 1.0)
        lines = self._theirs.lines(poses * signs, self._frames, signs)
        wanted, parallel = _relations(self._wanted, None)
        found, _ = _relations(lines, parallel)
        off = np.tril(np.abs(found - wanted).max(axis=1))
        return off[0].max(axis=1), (off[1] * np.outer(self._located, self._located)).max(axis=1)

    def _mismatch(self, shifts: Floats, flipped: int | None = None) -> Floats:
        angle, distance_m = self._differences(shifts, flipped)
        return np.asarray(np.maximum(angle / _ANGLE_RAD, distance_m / _DISTANCE_M))

    def _first_mismatch(self, shifts: Floats, flipped: int | None = None) -> int:
        return int(np.argmax(np.append(self._mismatch(shifts, flipped), np.inf) > 1))

    def _explain(self, line: int, zeros: Floats) -> None:
        """Take up a shift that one of the `zeros` accounts for, or raise what differs."""
        owner = self._owners[line]
        is_axis = self._owners.index(owner) == line
        carrier = self._ours.parents[owner] if is_axis else owner
        suspects = [joint for joint in (owner, carrier) if joint >= 0]
        reach, flipped = max((self._first_mismatch(self.shifts, k), k) for k in suspects)
        # The zero of a joint may show only at the second axis after it, if the first is in line.
        above = [carrier, self._ours.parents[carrier]] if carrier >= 0 else []
        shifted = [(k, self._best_shifts(k, line)) for k in above if k >= 0]
        for joint, shifts in shifted:
            if self._first_mismatch(shifts) > max(reach, line):
                if self.shifts[joint] or abs(shifts[joint] - zeros[joint]) > abs(zeros[joint]) / 2:
                    size = _spelled(abs(shifts[joint]), self._slides[joint])
                    raise RobotError(f"the zero of {self._names[joint]} differs by {size}")
                self.shifts = shifts
                return
        if reach > line:
            raise RobotError(f"{self._names[flipped]} moves the other way")
        angle, distance_m = (off[line] for off in self._differences(self.shifts))
        size = _spelled(angle, False) if angle > _ANGLE_RAD else _spelled(distance_m, True)
        raise RobotError(f"the axis of {self._names[owner]} is off by {size}")

    def _best_shifts(self, joint: int, line: int) -> Floats:
        """Return the shifts, with one joint's changed so that the lines up to this one agree."""

        def changed(shift: float) -> Floats:
            return np.where(np.arange(len(self.shifts)) == joint, shift, self.shifts)

        def mismatch(shift: float) -> float:
            return float(self._mismatch(changed(shift))[: line + 1].max())

        most = _LONGEST_SLIDE_M if self._slides[joint] else math.pi
        grid, step = np.linspace(-most, most, _SCAN_POINTS, retstep=True)
        near = min(grid.tolist(), key=mismatch)
        bounds = near - float(step), near + float(step)
        return changed(float(minimize_scalar(mismatch, bounds=bounds, method="bounded").x))

    def _placement(self) -> tuple[Rotation, Floats]:
        """Return the rigid motion that lays the robot's axes on the scene's."""
        ours, theirs = self._wanted, self._theirs.lines(self._poses - self.shifts, self._frames)
        directions = theirs.direction.reshape(-1, 3)
        # Where all axes are parallel, a slight wish not to turn at all settles the rest.
        still = _SLIGHT * np.eye(3)
        rotation, *_ = Rotation.align_vectors(
            np.vstack([directions, still]), np.vstack([*ours.direction, still])
        )
        gaps_m = theirs.point_m.reshape(-1, 3) - rotation.apply(ours.point_m.reshape(-1, 3))
        # A gap along an axis means nothing, but settles a direction that nothing else does.
        along = np.einsum("ij,ik->ijk", directions, directions)
        across = np.eye(3) - 0.999 * along
        across[~np.tile(self._located, _POSES)] = _SLIGHT * np.eye(3)
        squares = across @ across
        return rotation, np.linalg.solve(squares.sum(0), np.einsum("ijk,ik->j", squares, gaps_m))


class _Skeleton:
    """The axes of some joints of a model. Its `ends` are the base, and the bodies at the tips."""

    def __init__(self, model: mujoco.MjModel, joints: Sequence[int]) -> None:
        self.model, self._data, self._joints = model, mujoco.MjData(model), list(joints)
        self._bodies = bodies = model.jnt_bodyid[self._joints].tolist()
        self.parents = [
            max((j for j in range(k) if bodies[j] in ancestry(model, body)), default=-1)
            for k, body in enumerate(bodies)
        ]
        tips = [k for k in range(len(bodies)) if k not in self.parents]
        self.end_joints = [-1, *tips]
        self.ends = [int(model.body_parentid[bodies[0]]), *(bodies[k] for k in tips)]

    def lines(self, poses: Floats, frames: Sequence[int], signs: Floats | float = 1.0) -> _Lines:
        """Return the axes of the base's frame, the joints and the tips' frames, of those listed."""
        directions, points = [], []
        for pose in poses:
            data = self._posed(pose)
            axes = [
                (data.xaxis[self._joints] * np.reshape(signs, (-1, 1)), data.xanchor[self._joints])
            ]
            for end in frames:
                body = self.ends[end]
                frame = data.xmat[body].reshape(3, 3).T, np.tile(data.xpos[body], (3, 1))
                axes.insert(len(axes) if end else 0, frame)
            directions.append(np.vstack([direction for direction, _ in axes]))
            points.append(np.vstack([point for _, point in axes]))
        return _Lines(np.array(directions), np.array(points))

    def body_at(self, pose: Floats, joint: int) -> tuple[Floats, Floats]:
        """Return the rotation and the origin of a joint's body."""
        body = self._posed(pose).body(self._bodies[joint])
        return body.xmat.reshape(3, 3).copy(), body.xpos.copy()

    def axis_in(self, body: int, joint: int) -> Floats:
        """Return a joint's axis in the frame of a body beside it."""
        data = self._posed(np.zeros(len(self._joints)))
        return np.asarray(data.xaxis[self._joints[joint]] @ data.xmat[body].reshape(3, 3))

    def _posed(self, pose: Floats) -> mujoco.MjData:
        self._data.qpos[self.model.jnt_qposadr[self._joints]] = pose
        mujoco.mj_kinematics(self.model, self._data)
        return self._data


def _relations(lines: _Lines, parallel: Bools | None) -> tuple[Floats, Bools]:
    """Return each two lines' angle and distance, (2, poses, lines, lines), and which are parallel.

    The distance of skew lines is taken times the sine of their angle, which keeps it smooth.
    """
    first, second = lines.direction[:, :, None], lines.direction[:, None]
    normal, apart_m = np.cross(first, second), lines.point_m[:, :, None] - lines.point_m[:, None]
    sine = np.linalg.norm(normal, axis=-1)
    parallel = sine < _PARALLEL if parallel is None else parallel
    beside_m = np.linalg.norm(np.cross(apart_m, first), axis=-1)
    distance_m = np.where(parallel, beside_m, np.sum(apart_m * normal, axis=-1))
    return np.array([np.arctan2(sine, np.sum(first * second, axis=-1)), distance_m]), parallel


def _spelled(size: float, is_length: bool | np.bool_) -> str:
    return f"{1000 * size:.1f} mm" if is_length else f"{math.degrees(size):.1f}°"
