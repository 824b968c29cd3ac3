"""Read what a tracker wrote, as named series in SI units."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.spatial.transform import Rotation

from truetwin.commands.discover.columns import (
    LENGTHS,
    QUATERNION,
    Role,
    looks_like_a_pose,
    role_of,
)
from truetwin.core.arrays import Floats
from truetwin.errors import LogError
from truetwin.explore.lab.scene import ANGLES, POSITION, Scene
from truetwin.logs.formats.table.cells import Cells, NotANumberError, read_cells, to_numbers
from truetwin.logs.formats.table.header import time_columns, time_unit_of
from truetwin.logs.formats.table.time import read_times

_LEAST_ROWS, _FURTHEST, _OFF_ZERO_M = 12, 1e9, 0.002
_SWITCHES = {"true": "1", "on": "1", "yes": "1", "false": "0", "off": "0", "no": "0"}


@dataclass(frozen=True)
class TrackOptions:
    """The flags of the same names."""

    units: str | None = None
    time: str | None = None
    time_unit: str | None = None
    rate: float | None = None


@dataclass
class Track:
    """`series` are by the scene's columns and commands, and `others` by thing and word."""

    path: Path
    times_s: Floats
    series: dict[str, Floats] = field(default_factory=dict)
    others: dict[tuple[str, str], Floats] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)


def read_track(path: Path, scene: Scene, options: TrackOptions) -> Track:
    """Read a table with one row a frame. The rows are put in the order of their times."""
    cells = read_cells(path, lambda header: any(role_of(o, scene).what == "place" for o in header))
    clock, times_s = _clock(cells, options)
    roles = {k: role_of(cell, scene) for k, cell in enumerate(cells.header) if k not in clock}
    _check(cells, roles, scene)
    timed = np.flatnonzero(np.isfinite(times_s))
    rows = timed[np.unique(times_s[timed], return_index=True)[1]]
    times_s = times_s[rows]
    if len(rows) < _LEAST_ROWS:
        raise LogError(
            f"{path} has {len(rows)} frames at different times, and needs {_LEAST_ROWS}."
        )
    track, turns, unseen = Track(path, times_s - times_s[0]), dict[tuple[str, str], Floats](), []
    length_unit, angle_unit = _units(options.units)
    for k, role in roles.items():
        values = _numbers(cells, k, role)
        if values is None or (role.what == "place" and not scene.columns_of(role.thing)):
            track.ignored += [cells.header[k]] * bool(cells.header[k])
        elif role.what == "place":
            column = f"{role.thing}.{role.word}"
            is_angle = role.word in ANGLES or scene.unit(column) == "rad"
            unit = role.unit or (angle_unit if is_angle else length_unit)
            if (unit in LENGTHS) == is_angle:
                raise LogError(f"{path}: {cells.header[k]!r} cannot be in {unit}.")
            track.series[column] = values[rows] * LENGTHS.get(
                unit, np.pi / 180 if unit == "deg" else 1
            )
        elif role.what == "command":
            track.series[role.word] = values[rows]
        elif role.what == "seen":
            unseen.append((role.thing, values[rows] == 0))
        else:
            (turns if role.what == "quaternion" else track.others)[role.thing, role.word] = values[
                rows
            ]
    for thing in dict.fromkeys(name for name, _ in turns if name in scene.free):
        track.series |= _angles(path, thing, turns)
    for thing in scene.free:
        places = [
            own for axis in POSITION if (own := track.series.get(f"{thing}.{axis}")) is not None
        ]
        # Some trackers write zeros for what they have lost. A true zero does not come by a jump.
        lost, far = ~np.any(places, axis=0), np.abs(places).max(axis=0, initial=0)
        if places and 0 < lost.mean() < 0.5 and np.nanmin(far[~lost]) > _OFF_ZERO_M:
            unseen.append((thing, lost))
    for thing, lost in unseen:
        for column in set(track.series) - set(scene.actuators):
            if thing in ("", column.rpartition(".")[0]):
                track.series[column][lost] = np.nan
    return track


def _clock(cells: Cells, options: TrackOptions) -> tuple[list[int], Floats]:
    """Return the columns that tell the time, and each row's in seconds."""
    header, found = list(cells.header), time_columns(cells.header)
    if options.rate is not None:
        if not 0 < options.rate < 1e5:
            raise LogError(f"--rate must be a number of frames a second, not {options.rate}.")
        return found, np.arange(len(cells.line_numbers)) / options.rate
    if options.time and options.time not in header:
        raise LogError(f"{cells.path} has no column {options.time!r}. It has: {', '.join(header)}.")
    chosen = [header.index(options.time)] if options.time else found
    if len(chosen) != 1:
        cause = (
            f"several time columns: {', '.join(header[k] for k in chosen)}"
            if chosen
            else "no time column"
        )
        raise LogError(f"{cells.path} has {cause}. Pass --time, or --rate.")
    times_s = read_times(cells, chosen[0], options.time_unit or time_unit_of(header[chosen[0]]))
    if len(endless := np.flatnonzero(np.isinf(times_s))):
        raise cells.error(int(endless[0]), chosen[0], "is not a time")
    steps_s = np.diff(times_s)
    usual_s = float(np.nanmedian(np.abs(steps_s))) if np.isfinite(steps_s).any() else 0.0
    if (
        len(jumps := np.flatnonzero((steps_s < -5 * usual_s) | (steps_s > 300 * usual_s)))
        and usual_s
    ):
        problem = "is far from the time before it. If a new recording begins here, give it a file"
        raise cells.error(int(jumps[0]) + 1, chosen[0], problem)
    return [*found, *chosen], times_s


def _check(cells: Cells, roles: dict[int, Role], scene: Scene) -> None:
    movers = ", ".join(name for name in scene.things if scene.columns_of(name)) or "none"
    known = [(own.what, own.thing, own.word) for own in roles.values()]
    for k, role in roles.items():
        cell, is_pose = cells.header[k], role.what in ("place", "quaternion")
        if (is_pose and not role.thing) or looks_like_a_pose(role):
            raise LogError(
                f"{cells.path}: it is not clear what {cell!r} is. Name it THING_x, _y or _z,"
                f" THING_qw to _qz, or THING_JOINT. The things that can move are: {movers}."
            )
        if (
            role.what not in ("ignored", "seen")
            and known.count((role.what, role.thing, role.word)) > 1
        ):
            raise LogError(
                f"{cells.path}: {cell!r} and another column are both {role.thing}'s {role.word}."
            )
        is_jointed = bool(scene.columns_of(role.thing)) and role.thing not in scene.free
        if is_pose and is_jointed and f"{role.thing}.{role.word}" not in scene.joints:
            raise LogError(
                f"{cells.path}: {role.thing} moves on joints, so give those in place of {cell!r}:"
                f" {', '.join(scene.joints)}."
            )
    if not any(own.what == "place" and scene.columns_of(own.thing) for own in roles.values()):
        raise LogError(
            f"{cells.path} has no column of a thing that can move, such as THING_x or THING_JOINT."
            f" Those things are: {movers}."
        )
    if missing := set(scene.actuators) - {
        own.word for own in roles.values() if own.what == "command"
    }:
        raise LogError(f"{cells.path} has no column {min(missing)!r} for that actuator's commands.")


def _units(given: str | None) -> tuple[str, str]:
    words = [own.strip() for own in (given or "m").split(",")]
    if stray := set(words) - {*LENGTHS, "rad", "deg"}:
        raise LogError(
            f"--units takes m, cm or mm, and rad or deg, as in mm,deg; not {min(stray)!r}."
        )
    return next((own for own in words if own in LENGTHS), "m"), "deg" if "deg" in words else "rad"


def _numbers(cells: Cells, column: int, role: Role) -> Floats | None:
    """Return nothing for a column of remarks, or an empty one."""
    if role.what == "ignored":
        return None
    if role.what in ("other", "seen"):
        words = [own.casefold() for own in cells.text(column).to_pylist()]
        try:
            values = to_numbers(pa.array([_SWITCHES.get(own, own) for own in words]))
        except NotANumberError as error:
            if not any(own in _SWITCHES or own[:1].isdigit() for own in words):
                return None
            raise cells.error(error.index, column, "is not a number") from None
    else:
        values = cells.numbers(column)
    if len(huge := np.flatnonzero(np.abs(values) > _FURTHEST)):
        raise cells.error(int(huge[0]), column, "is too large")
    return np.array(values) if np.isfinite(values).any() else None


def _angles(path: Path, thing: str, turns: dict[tuple[str, str], Floats]) -> dict[str, Floats]:
    if missing := [own for own in QUATERNION if (thing, own) not in turns]:
        raise LogError(f"{path} has part of {thing}'s quaternion, but not its {missing[0]}.")
    quaternions = np.column_stack([turns[thing, own] for own in QUATERNION])
    seen, angles = (
        np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 0.1,
        np.nan * quaternions[:, 1:],
    )
    if not seen.any():
        raise LogError(f"{path}: {thing}'s quaternions are not of length 1.")
    turned = Rotation.from_quat(quaternions[seen], scalar_first=True)
    angles[seen] = turned.as_euler("xyz", suppress_warnings=True)
    return {f"{thing}.{word}": own for word, own in zip(ANGLES, angles.T, strict=True)}
