"""Pieces of MJCF, and of drawing, that the tabletops share. The table's top is at z = 0."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from truetwin.explore.lab.scene import Thing

Ranges = Mapping[str, tuple[float, float]]

GREY, DARK, WOOD = "0.62 0.65 0.7 1", "0.25 0.27 0.3 1", "0.85 0.7 0.45 1"
RED, GREEN, BLUE = "0.85 0.2 0.15 1", "0.15 0.65 0.3 1", "0.15 0.4 0.85 1"
GHOST = 'contype="0" conaffinity="0"'


def draw(ranges: Ranges, rng: np.random.Generator) -> dict[str, float]:
    """Draw each constant evenly on a logarithmic scale."""
    return {name: math.exp(rng.uniform(*np.log(ends))) for name, ends in ranges.items()}


def tabletop(bodies: Iterable[str], substeps: int, solid: str = "", impratio: float = 3) -> str:
    """Return a whole MJCF. `solid` has attributes for the table."""
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{1 / 12 / substeps}" cone="elliptic" impratio="{impratio}"
              jacobian="sparse"/>
      <size memory="2M"/>
      <default>
        <geom friction="0.5" solref="{2 / 12 / substeps} 1" solimp="0.95 0.99 0.001"/>
      </default>
      <worldbody>
        <geom name="table" type="plane" size="1.5 1.5 0.1" rgba="0.95 0.95 0.96 1" {solid}/>
        {"".join(bodies)}
      </worldbody>
    </mujoco>"""


def box(
    size_m: Sequence[float], rgba: str, at_m: Sequence[float] = (0, 0, 0), more: str = ""
) -> str:
    """Return a geom of these whole lengths."""
    half = _text(np.divide(size_m, 2))
    return f'<geom type="box" size="{half}" pos="{_text(at_m)}" rgba="{rgba}" {more}/>'


def site(thing: str, name: str, at_m: Iterable[float]) -> str:
    """Return a named point on a thing."""
    return f'<site name="{thing}.{name}" pos="{_text(at_m)}" size="0.002"/>'


def fixed(name: str, at_m: Sequence[float], *parts: str, yaw: float = 0.0) -> str:
    """Return a body that never moves, and whose pose the agent knows."""
    return f'<body name="{name}" pos="{_text(at_m)}" euler="0 0 {yaw}">{"".join(parts)}</body>'


def loose(name: str, *parts: str) -> str:
    """Return a free body. Where it starts is left to the stage, so that the scene does not tell."""
    return f'<body name="{name}" pos="0 0 2"><freejoint/>{"".join(parts)}</body>'


def button(name: str, x: float, y: float, rgba: str = RED) -> str:
    """Return the body of a switch."""
    return fixed(name, (x, y, 0.015), box((0.04, 0.04, 0.03), rgba))


def switch(name: str, device: str, kind: str = "switch") -> dict[str, Thing]:
    """Return a button that turns itself and a device on and off."""
    return {name: Thing(kind, {"on": 0}, switches=(f"{name}.on", f"{device}.on"))}


def at(name: str, x: float, y: float, z: float, yaw: float | None = None) -> dict[str, float]:
    """Return the columns that put a thing somewhere."""
    turned = {} if yaw is None else {f"{name}.yaw": yaw}
    return {f"{name}.x": x, f"{name}.y": y, f"{name}.z": z, **turned}


def _text(values: Iterable[float]) -> str:
    return " ".join(f"{value:.6f}" for value in values)
