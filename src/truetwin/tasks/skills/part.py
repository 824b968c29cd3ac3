"""Open or close a part on a joint, by its handle or by pressing it."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.poses import apply, inverse, pose_of, tilt_of, upright, yaw_of
from truetwin.tasks.annotation.acts import Act, spot_at
from truetwin.tasks.planning.grasp import nearest_axis
from truetwin.tasks.scene.articulation import Articulation
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.stroke import StrokeSkill, Touch, leading_m
from truetwin.tasks.task import Move, Object

if TYPE_CHECKING:
    from truetwin.tasks.planning.script import Step

WORDS = r"open\w*|clos(e|es|ing)|shut\w*|pull\w*|drawer|door|lid|laptop|cabinet"

_HANDLE_M = 0.02  # the least length and height of an assumed handle
_PLATE_M, _BORDER_M = 0.008, 0.025  # an assumed plate's thickness, and how far it reaches around
_PLAY = 0.15  # A part goes this much further than it was seen to, unless it ends shut.
_FLAT = math.radians(5)


class PartSkill(StrokeSkill):
    """A part's frame is upright at a travel of zero: where it begins, or where it lies flat."""

    within_share = 0.2

    @abstractmethod
    def assumed(self, act: Act) -> Floats:
        """Return the part's poses through an act, from the gripper's alone."""

    @abstractmethod
    def fitted(self, ways: Floats) -> tuple[Articulation, float]:
        """Return the joint that best gives these T_mount_part, and how far it misses, in metres."""

    def poses(self, act: Act) -> tuple[Floats, Floats]:
        """Return the mount, and T_mount_part through an act."""
        rows, still = np.arange(act.first, act.last + 1), act.seen.frames_in(0.4)
        rows[[0, -1]] = max(act.first - still, 0), min(act.last + still, len(act.seen.path) - 1)
        poses = act.track.poses[rows] if act.track else self.assumed(act)
        zero = poses[-1 if tilt_of(poses[-1]) + _FLAT < tilt_of(poses[0]) else 0]
        mount = upright(zero[:3, 3], yaw_of(zero))
        return mount, inverse(mount) @ poses @ inverse(zero) @ mount

    def propose(self, acts: Sequence[Act], table_m: float | None) -> tuple[Object, list[Move]]:
        mounts, ways = zip(*map(self.poses, acts), strict=True)
        joint = self.fitted(np.concatenate(ways))[0]
        travels = np.array([joint.travel_of(way[[0, -1]]) for way in ways])
        low, high = min(travels.min(), 0.0), max(travels.max(), 0.0)
        is_shut = np.abs(travels[:, 1]).max() < 1e-6  # It ends against its stop.
        ends = [
            own + by * _PLAY * (high - low) * (not is_shut or abs(own) > 1e-6)
            for own, by in ((low, -1), (high, 1))
        ]
        joint = joint.model_copy(update={"range": tuple(np.round(ends, 4).tolist())})
        poses = [mount @ way for mount, way in zip(mounts, ways, strict=True)]
        tips_m = np.vstack(
            [
                apply(inverse(own[k]), act.point_m(act.first + k)[None])
                for act, own in zip(acts, poses, strict=True)
                for k in np.linspace(0, len(own) - 1, 5).astype(int).tolist()
            ]
        )
        middle_m = np.median(tips_m, axis=0)
        if acts[0].hold:
            across = np.abs(
                nearest_axis((inverse(poses[0][0]) @ acts[0].seen.tool[acts[0].first])[:3, 0])
            )
            width_m = float(np.median([act.width_m for act in acts]))
            size_m = np.where(across, width_m, max(width_m, _HANDLE_M))
        else:
            way = np.median(np.sign(np.diff(travels))) or 1
            inward = nearest_axis(way * joint.sweep_m(middle_m))
            gap_m = max(float(a.seen.gripper.gap_m(a.seen.opening[a.last])) for a in acts)
            around_m = _BORDER_M + gap_m / 2  # Either finger may be the one that presses.
            low_m, high_m = tips_m.min(axis=0) - around_m, tips_m.max(axis=0) + around_m
            if joint.kind == "hinge":  # It reaches to its hinge.
                across = np.abs(joint.direction) < 0.5
                is_beyond = across & (middle_m > joint.pivot_m)
                low_m = np.where(is_beyond, joint.pivot_m, low_m)
                high_m = np.where(across & ~is_beyond, joint.pivot_m, high_m)
            depth_m = leading_m(acts, poses, inward, _BORDER_M) + _PLATE_M / 2
            middle_m = np.where(inward, depth_m * inward, (low_m + high_m) / 2)
            size_m = np.where(inward, _PLATE_M, high_m - low_m)
        x, y, z = middle_m.round(4).tolist()
        sizes = dict(
            zip(("width_m", "length_m", "height_m"), size_m.round(4).tolist(), strict=True)
        )
        thing = Object(**sizes, joint=joint, offset_m=(x, y, z), mass_kg=0.05)
        moves = []
        for act, mount, ends in zip(acts, mounts, travels.round(4).tolist(), strict=True):
            foot_m = mount[2, 3] + z - size_m[2] / 2
            spots = (spot_at(mount, foot_m).model_copy(update={"travel": end}) for end in ends)
            moves.append(act.move(self.marks(act), 0.0, *spots))
        return thing, moves

    def following(self, move: Move, earlier: Move, thing: Object) -> Move:
        """It is taken to go back as far as it can, and no further than was shown."""
        assert thing.joint
        back = math.copysign(
            move.place.travel - move.pick.travel, earlier.pick.travel - earlier.place.travel
        )
        travel = float(np.clip(earlier.place.travel + back, *thing.joint.range).round(4))
        place = earlier.place.model_copy(update={"travel": travel})
        return move.model_copy(update={"pick": earlier.place, "place": place})

    def heading(self, scene: Tabletop, move: Move, point_m: Floats) -> Floats:
        item = scene.item_named(move.object)
        sweep_m = _joint(scene, item).sweep_m(scene.middles_m[item])
        return np.asarray(math.copysign(1, move.place.travel - move.pick.travel) * sweep_m)

    def target(self, step: "Step", now: Floats, offset: Floats, scene: Tabletop) -> Floats:
        return np.asarray(self.path(step, now[step.item], now[step.item], np.ones(1), scene)[0])

    def path(
        self, step: "Step", start: Floats, end: Floats, shares: Floats, scene: Tabletop
    ) -> Floats:
        travel = step.move.place.travel - step.move.pick.travel
        return np.asarray(start @ _joint(scene, step.item).pose(shares * travel))

    def facing(self, carried: Floats, touch: Touch) -> Floats:
        """The fingers slide on what they press, and need not turn with it."""
        return pose_of(np.tile((carried[0] @ touch.T_object_tool)[:3, :3], (len(carried), 1, 1)), 0)


def _joint(scene: Tabletop, item: int) -> Articulation:
    joint = scene.items[item].joint
    assert joint
    return joint
