"""Ways in which a real table differs from day to day, to learn what a policy is brittle to."""

import math
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.errors import TaskError
from truetwin.robots.poses import pose_of, turned
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import TaskSpec
from truetwin.twin.twin import Twin
from truetwin.vision.pictures.variety import Setup

_BUMP_DEG, _BUMP_M = 3.0, 0.01
_LATER_S = 0.1
_STRENGTH = 0.7
_SMALLER, _HEAVIER = 0.8, 2.0

STRESSES = {
    "bumped-camera": f"Each camera is turned by {_BUMP_DEG:g}°, and a fixed one is also moved by"
    f" {1000 * _BUMP_M:g} mm.",
    "late-image": f"Each image is {1000 * _LATER_S:g} ms older.",
    "weak-servo": f"Each servo has {_STRENGTH:.0%} of its gain and of its torque.",
    "other-object": f"Each object has {_SMALLER:.0%} of its size, {_HEAVIER:g} times its mass,"
    " and another colour.",
}
OF_CAMERAS = ("bumped-camera", "late-image")

_STRONG = ("servo.gain", "torque_limit.limit", "impedance.stiffness", "angular_stiffness")
_COLOURS = np.array([(0.15, 0.3, 0.85), (0.9, 0.8, 0.15)])  # No colour is near both.


def checked(stress: str | None) -> str | None:
    """Refuse a name that is not known."""
    if stress is not None and stress not in STRESSES:
        raise TaskError(f"There is no stress {stress!r}. Choose from {', '.join(STRESSES)}.")
    return stress


def weakened(twin: Twin) -> Twin:
    """Return the twin of `weak-servo`."""
    values = twin.parameters.items()
    return twin.with_parameters({n: _STRENGTH * x for n, x in values if n.endswith(_STRONG)})


def with_other_objects(task: TaskSpec, scene: Tabletop) -> TaskSpec:
    """Return the task of `other-object`. A model of the user's keeps its size."""
    objects = dict(task.objects)
    for item, mass_kg in zip(scene.items, scene.masses_kg, strict=True):
        sizes = objects[item.name].model_dump(include={"width_m", "length_m", "height_m", "wall_m"})
        changes = {key: _SMALLER * size for key, size in sizes.items() if size}
        objects[item.name] = objects[item.name].model_copy(
            update=changes | {"mass_kg": _HEAVIER * mass_kg}
        )
    return task.model_copy(update={"objects": objects})


def filming_under(
    stress: str | None, setup: Setup, of_objects: Bools, rng: np.random.Generator
) -> Setup:
    """Return how a camera films. `of_objects` marks the figure's parts that are loose objects."""
    pinhole = setup.pinhole
    if stress == "late-image":
        return replace(setup, pinhole=replace(pinhole, late_s=pinhole.late_s + _LATER_S))
    if stress == "bumped-camera":
        axis, way = (v / np.linalg.norm(v) for v in rng.standard_normal((2, 3)))
        bump = pose_of(turned(math.radians(_BUMP_DEG) * axis), _BUMP_M * pinhole.is_fixed * way)
        return replace(setup, pinhole=replace(pinhole, pose=pinhole.pose @ bump))
    if stress == "other-object":
        furthest = np.linalg.norm(setup.colours[:, None] - _COLOURS, axis=-1).argmax(axis=1)
        colours = np.where(of_objects[:, None], _COLOURS[furthest], setup.colours)
        return replace(setup, colours=colours)
    return setup
