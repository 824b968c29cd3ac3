"""The names of the values in which a policy sees a scene."""

from collections.abc import Sequence


def pose_names(objects: Sequence[str]) -> tuple[str, ...]:
    """Name each object's pose, and then each one's target's."""
    things = [*objects, *(f"{name}_target" for name in objects)]
    parts = "x", "y", "z", "qw", "qx", "qy", "qz"
    return tuple(f"{thing}.{part}" for thing in things for part in parts)


def objects_named(names: Sequence[str]) -> list[str]:
    """Reverse `pose_names`. Other names are of no objects."""
    objects = [name.removesuffix(".x") for name in names[: len(names) // 2 : 7]]
    return objects if tuple(names) == pose_names(objects) else []
