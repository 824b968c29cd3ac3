"""How the fingers take one object: worked out once from the demonstration and the geometry."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import shrink
from truetwin.errors import TaskError
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import ease, inverse, pose_of, turn_onto
from truetwin.tasks.scene.projection import Projector
from truetwin.tasks.scene.shapes import HOLLOW
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.twin.engines.drive import Drive
from truetwin.twin.engines.runner import drive_of
from truetwin.twin.twin import Twin

SIDEWAYS = np.radians(50)  # A gripper that is tilted further comes from the side.

_SIDE_ROOM_M = 0.006  # the least on each side of the object, before closing
_SIDE_ROOM_SHARE = 0.25  # the same as a share of its width, if that is more
_AMPLE_M = 0.014  # on each side, where there is space. A policy aims less well than a plan.
_LONGEST_SIDESTEP_M = 0.014  # of the tool, to give a fixed finger that room
_LEAST_SQUEEZE = 0.01  # of the gripper's travel
_ROUNDING_M = 0.0002  # of places in a task
_GRAVITY = 9.81  # m/s²
_SAFETY = 3.0  # The grip must bear this many times the weight, since a carry shakes it.


@dataclass(frozen=True, eq=False)
class Grasp:
    """Openings are shares of the gripper's travel."""

    T_object_tool: Floats
    contact: float  # the opening at which both pads touch
    clear: float  # the least opening with room around the object
    squeezed: float  # the command while holding
    fingertip_m: float  # above the support
    ample: float  # the opening that plans have, if the support allows it

    def sidestep_m(self, gripper: Gripper, opening: float) -> float:
        """Return how far the tool stands aside while open, so that a fixed finger has room too."""
        moved_m = gripper.centre_m(opening)[0] - gripper.centre_m(self.contact)[0]
        return float(np.clip(moved_m, 0, _LONGEST_SIDESTEP_M))

    def widest(self, gripper: Gripper, T_world_tool: Floats) -> float:
        """Return the opening nearest to `ample` at which a tilted finger stays off the support."""
        floor_m = gripper.lowest_m(T_world_tool, self.clear) - 0.2 * self.fingertip_m
        for opening in np.linspace(self.ample, self.clear, 6).tolist():
            on_the_way = (opening, (opening + self.clear) / 2)
            if all(gripper.lowest_m(T_world_tool, share) >= floor_m for share in on_the_way):
                break
        return float(opening)

    def lowest_m(self, gripper: Gripper, T_world_tool: Floats) -> float:
        """Return the height of the gripper's lowest point, from open to closed on the object."""
        return min(gripper.lowest_m(T_world_tool, share) for share in (self.contact, self.clear))

    def held(self, T_world_object: Floats, T_world_tool: Floats, gripper: Gripper) -> Floats:
        """Return the tool in the object's frame, once the pads have turned it square to them."""
        across = T_world_object[:3, :3] @ self.T_object_tool[:3, 0]
        turn = turn_onto(across, T_world_tool[:3, 0])
        pivot_m = gripper.grasp_point_m(T_world_tool, self.contact)
        return np.asarray(
            inverse(pose_of(turn, pivot_m - turn @ pivot_m) @ T_world_object) @ T_world_tool
        )

    def can_hold(self, twin: Twin, scene: Tabletop, item: int, wide: float, close_s: float) -> bool:
        """Tell whether a twin's fingers close from `wide` in time, and hard enough to carry."""
        gripper, zeros, work = scene.gripper, twin.zeros, 0.0
        for k, joint in enumerate(gripper.joints):
            start, contact, sent, closed, opened = (
                gripper.position([wide, self.contact, self.squeezed, 0, 1])[:, k] - zeros[joint]
            )
            drive = drive_of(twin.effects, twin.joint_names[joint], twin.step_s)
            if not _arrives(drive, start, contact, sent, close_s):
                return False
            drive.start(contact, sent, 0.0)
            drive.aim(sent)
            motor, friction = drive.push(0.0, 0.0)
            work += max(abs(motor) - friction, 0.0) * abs(opened - closed)
        gaps_m = gripper.gap_m([self.contact - 0.01, self.contact + 0.01])
        grip_n = work / max((gaps_m[1] - gaps_m[0]) / 0.02, 1e-3)
        weight_n = scene.masses_kg[item] * _GRAVITY
        return bool(2 * scene.items[item].friction * grip_n >= _SAFETY * weight_n)


def _arrives(drive: Drive, start: float, contact: float, sent: float, within_s: float) -> bool:
    """Run a weightless finger, whose command moves over the first half of the time."""
    joint, step_s = drive.joint, drive.joint.step_s
    if drive.armature > drive.damping * within_s / 2:  # It would bounce off the object.
        return False
    drive.start(start, start, 0.0)
    shares = ease((np.arange(0, 0.9 * within_s, step_s) - drive.delay_s) / (within_s / 2))
    for command in (start + shares * (sent - start)).tolist():
        drive.aim(command)
        motor, friction = drive.push(0.0, 0.0)
        momentum = shrink(drive.armature * joint.velocity + step_s * motor, step_s * friction)
        joint.velocity = momentum / (drive.armature + step_s * drive.damping + 1e-9)
        joint.position += step_s * joint.velocity
        if (joint.position - drive.zero - contact) * (sent - start) >= 0:
            return True
    return False


def nearest_axis(direction: Floats) -> Floats:
    """Return the one of ±x, ±y and ±z that is nearest to a direction."""
    axis = np.abs(direction).argmax()
    return np.asarray(np.eye(3)[axis] * np.copysign(1, direction[axis]))


def fit_grasp(
    scene: Tabletop, item: int, shown: Floats, held: float, sent: float, fingertip_m: float | None
) -> Grasp:
    """Square a demonstrated T_object_tool to the object, and centre it between the pads.

    `held` and `sent` are the measured and the commanded opening while the real object was held.
    Without a `fingertip_m`, the height is as shown.
    """
    gripper, thing = scene.gripper, scene.items[item]
    across: Floats = shown[:3, 0] * [1, 1, fingertip_m is None]
    middle_m = scene.middles_m[item]
    across /= np.linalg.norm(across)
    across = nearest_axis(across) if thing.shape.kind == "box" else across
    rotation = turn_onto(shown[:3, 0], across) @ shown[:3, :3]
    point_m = gripper.grasp_point_m(shown, held)
    if thing.shape.kind != "mjcf":
        # A round thing is held across its middle, or it squirts out; a box well within its ends.
        along, is_round = np.cross([0, 0, 1], across), len(thing.shape.size_m) == 2
        most_m = _ROUNDING_M if is_round else float(thing.shape.half_m @ np.abs(along)) / 2
        aside_m = along @ (point_m - middle_m)
        point_m = point_m - along * (aside_m - np.clip(aside_m, -most_m, most_m))
        if thing.shape.kind not in HOLLOW:
            point_m = point_m - across * (across @ (point_m - middle_m))

    projector, widest_m = Projector(scene, item), float(gripper.gap_m(1.0))
    narrowest_m = min(float(gripper.gap_m(held)) + _SIDE_ROOM_M, widest_m)
    for gap_m in np.linspace(narrowest_m, widest_m, 12):
        opening = gripper.opening_for(gap_m)
        pose = pose_of(rotation, point_m - rotation @ gripper.centre_m(opening))
        lowest_m = gripper.lowest_m(pose, held) + scene.rest_height_m(item)
        tip_m = max(lowest_m, 0.0) if fingertip_m is None else fingertip_m
        pose[2, 3] += 0.0 if fingertip_m is None else tip_m - lowest_m
        if found := projector.centre(inverse(pose), opening):
            break
    else:
        raise TaskError(
            f"the fingers cannot close on {thing.name}. They open to {1000 * widest_m:.0f} mm, and"
            f" their tips are {1000 * tip_m:.1f} mm above its foot. Check its size, where it"
            " is picked, and fingertip_height_m."
        )
    contact, shift_m = found
    pose[:3, 3] -= shift_m * rotation[:, 0]
    width_m = float(gripper.gap_m(contact))
    clear = gripper.opening_for(width_m + 2 * max(_SIDE_ROOM_M, _SIDE_ROOM_SHARE * width_m))
    is_inside = thing.shape.kind in HOLLOW and width_m < thing.shape.half_m[:2].min()
    room_m = min(_AMPLE_M, (thing.shape.half_m[:2].min() - width_m) / 2) if is_inside else _AMPLE_M
    ample = max(gripper.opening_for(width_m + 2 * room_m), clear)
    squeezed = contact - max(held - sent, _LEAST_SQUEEZE)
    return Grasp(pose, contact, clear, squeezed, tip_m, ample)
