"""Twins in the formats of other simulators."""

from collections.abc import Callable

from truetwin.twin.export.isaaclab import to_isaaclab
from truetwin.twin.export.mjcf import to_mjcf, to_mjlab
from truetwin.twin.export.native import Exported
from truetwin.twin.export.urdf import to_urdf
from truetwin.twin.twin import Twin

FORMATS: dict[str, Callable[[Twin, str], Exported]] = {
    "mjcf": to_mjcf,
    "mjlab": to_mjlab,
    "urdf": to_urdf,
    "isaaclab": to_isaaclab,
}
"""Each takes a twin, and the name of the folder beside the file that will hold its assets."""
