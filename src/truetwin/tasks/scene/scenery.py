"""A task's objects and obstacles as a scene."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import RobotError, TaskError
from truetwin.logs.recording import Episode
from truetwin.robots.files import read_scenery
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.grippers.mounting import with_gripper_turned
from truetwin.robots.poses import upright
from truetwin.robots.robot import Robot
from truetwin.tasks.scene.collisions import FINGERS
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import SUPPORT, Item, Obstacle, Tabletop
from truetwin.tasks.task import Move, Object, Solid, Spot, TaskSpec
from truetwin.twin.sightings import sightings
from truetwin.twin.twin import Twin

_UNDER_A_BASE_M = 0.02  # With less room under it, a base stands on the table.


def model_files(task: TaskSpec) -> list[str]:
    """Name each model of a task once, in the order in which a dataset keeps them."""
    solids: list[Solid] = [*task.objects.values(), *task.obstacles.values()]
    return list(dict.fromkeys(solid.file for solid in solids if solid.file))


def read_sceneries(task: TaskSpec, folder: Path) -> dict[str, Robot]:
    """Read the models that a task names. Their paths start at the task's folder."""
    files = model_files(task)
    for file in files:
        if Path(file).suffix.lower() in (".stl", ".obj", ".msh"):
            raise TaskError(
                f'{file} is a bare mesh. Name an MJCF file that has it as a <geom type="mesh">.'
            )
    try:
        return {file: read_scenery(folder / file) for file in files}
    except RobotError as error:
        raise TaskError(f"A model of the task cannot be used: {error}") from error


def shape_of(solid: Solid, sceneries: Mapping[str, Robot]) -> Shape:
    """Return the shape that a task describes."""
    scenery = sceneries[solid.file] if solid.file else None
    sizes = solid.wall_m or 0.0, solid.offset_m if isinstance(solid, Object) else (0.0, 0.0, 0.0)
    return Shape(solid.shape, solid.size_m, scenery, solid.body, solid.color, *sizes)


def spot_pose(spot: Spot, height_m: float) -> Floats:
    """Return the pose of an object whose origin is at this height."""
    return upright([*spot.xy_m, height_m], math.radians(spot.yaw_deg))


def mount_pose(spot: Spot, item: int, scene: Tabletop) -> Floats:
    """Return the pose of an object that stands at a spot; of a part, at a travel of zero."""
    return spot_pose(spot, spot.support_height_m + scene.rest_height_m(item))


def resting_pose(spot: Spot, item: int, scene: Tabletop) -> Floats:
    """Return the pose of an object at a spot."""
    pose, joint = mount_pose(spot, item, scene), scene.items[item].joint
    return pose @ joint.pose(spot.travel) if joint else pose


def base_spot(move: Move, scene: Tabletop, table_m: float) -> Spot:
    """Return where an object stands that a move stacks on, and that none has placed."""
    assert move.onto
    foot_m = move.place.support_height_m - np.ptp(
        scene.outlines_m[scene.item_named(move.onto)][:, 2]
    )
    is_raised = foot_m > table_m + _UNDER_A_BASE_M
    return move.place.model_copy(update={"support_height_m": foot_m if is_raised else table_m})


def receptacle_pose(spot: Spot, scene: Tabletop) -> Floats:
    """Return the pose of a spot's receptacle, such that it bears the object at the spot."""
    assert spot.receptacle
    shape = scene.receptacles[spot.receptacle.name]
    middle_m = spot.support_height_m - shape.seat_m + shape.size_m[-1] / 2
    return upright([*spot.receptacle.xy_m, middle_m], math.radians(spot.receptacle.yaw_deg))


def twin_in(task: TaskSpec, twin: Twin) -> Twin:
    """Return a twin with the task's zeros, and with its gripper where the task has it."""
    if task.gripper_turn_deg:
        robot = with_gripper_turned(twin.robot, math.radians(task.gripper_turn_deg))
        twin = replace(twin, robot=robot)
    return twin.rezeroed(task.zeros_rad)


def poses_seen(twin: Twin, episodes: Sequence[Episode]) -> Floats:
    """Return poses of the links that the real arm took, in the fit or in these episodes."""
    shown = sightings(twin.geometry, episodes, twin.travel)
    return np.asarray(np.vstack([twin.seen, shown]) + twin.zeros)


def build_scene(
    task: TaskSpec, gripper: Gripper, sceneries: Mapping[str, Robot], period_s: float, seen: Floats
) -> Tabletop:
    """Return the scene, with enough stands for any of the demonstrations; see `Tabletop`."""
    model = gripper.robot.model
    taken = {SUPPORT, FINGERS, "table", *(model.body(body).name for body in range(model.nbody))}
    for name in (*task.objects, *task.receptacles, *task.obstacles):
        if name in taken:
            raise TaskError(f"The name {name} is taken in the scene. Give that thing another.")
        taken.add(name)

    items = [
        Item(
            name,
            shape_of(thing, sceneries),
            thing.friction,
            thing.density_kg_m3,
            thing.least_mass_kg,
            thing.mass_kg,
            thing.joint,
            None if name in task.objects_told else thing.stands_for,
        )
        for name, thing in task.objects_in_use.items()
    ]
    obstacles = [
        Obstacle(
            name,
            shape_of(fixed, sceneries),
            upright(fixed.position_m, math.radians(fixed.yaw_deg)),
            fixed.supports,
        )
        for name, fixed in task.obstacles.items()
    ]
    moves = max(len(shown.moves) for shown in task.used) * task.planning.repeat
    receptacles = {name: shape_of(solid, sceneries) for name, solid in task.receptacles.items()}
    return Tabletop(gripper, items, obstacles, moves + len(items), period_s, seen, receptacles)
