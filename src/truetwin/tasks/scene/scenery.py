"""A task's objects and obstacles as a scene."""

import math
from collections.abc import Mapping
from pathlib import Path

from truetwin.core.arrays import Floats
from truetwin.errors import RobotError, TaskError
from truetwin.robots.files import read_scenery
from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.poses import upright
from truetwin.robots.robot import Robot
from truetwin.tasks.scene.collisions import FINGERS
from truetwin.tasks.scene.tabletop import SUPPORT, Item, Obstacle, Shape, Tabletop
from truetwin.tasks.task import Solid, TaskSpec


def read_sceneries(task: TaskSpec, folder: Path) -> dict[str, Robot]:
    """Read the models that a task names. Their paths start at the task's folder."""
    solids: list[Solid] = [*task.objects.values(), *task.obstacles.values()]
    for file in (solid.file for solid in solids if solid.file):
        if Path(file).suffix.lower() in (".stl", ".obj", ".msh"):
            raise TaskError(
                f'{file} is a bare mesh. Name an MJCF file that has it as a <geom type="mesh">.'
            )
    try:
        return {solid.file: read_scenery(folder / solid.file) for solid in solids if solid.file}
    except RobotError as error:
        raise TaskError(f"A model of the task cannot be used: {error}") from error


def build_scene(
    task: TaskSpec, gripper: Gripper, sceneries: Mapping[str, Robot], period_s: float, seen: Floats
) -> Tabletop:
    """Return the scene, with enough stands for any of the demonstrations; see `Tabletop`."""
    model = gripper.robot.model
    taken = {SUPPORT, FINGERS, "table", *(model.body(body).name for body in range(model.nbody))}
    for name in (*task.objects, *task.obstacles):
        if name in taken:
            raise TaskError(
                f"The name {name} is taken in the scene. Rename that object or obstacle."
            )
        taken.add(name)

    def shape(solid: Solid) -> Shape:
        sizes = solid.width_m, solid.length_m if solid.shape == "box" else None, solid.height_m
        scenery = sceneries[solid.file] if solid.file else None
        return Shape(solid.shape, tuple(filter(None, sizes)), scenery, solid.body, solid.color)

    items = [
        Item(
            name,
            shape(thing),
            thing.friction,
            thing.density_kg_m3,
            thing.least_mass_kg,
            thing.mass_kg,
        )
        for name, thing in task.objects_in_use.items()
    ]
    obstacles = [
        Obstacle(
            name,
            shape(fixed),
            upright(fixed.position_m, math.radians(fixed.yaw_deg)),
            fixed.supports,
        )
        for name, fixed in task.obstacles.items()
    ]
    moves = max(len(shown.moves) for shown in task.used) * task.planning.repeat
    return Tabletop(gripper, items, obstacles, moves + len(items), period_s, seen)
