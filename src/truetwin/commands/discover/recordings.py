"""Make a scene and its recordings of what a tracker wrote: find the inputs, and the noise."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from truetwin.commands.discover.columns import role_of
from truetwin.commands.discover.tracks import Track, TrackOptions, read_track
from truetwin.core import storage
from truetwin.core.arrays import Floats, Ints
from truetwin.errors import LogError, WorkbenchError
from truetwin.explore.lab.scene import ANGLES, HELD, Scene, Thing
from truetwin.explore.lab.trace import Trace

_ORDER, _TRIMMED, _KEPT_SPREAD = 3, 3.0, 0.9866  # The last is a normal's, once it is so trimmed.
_LEAST_NOISE, _MOST_NOISE = {"m": 2e-4, "rad": 1e-3}, {"m": 0.05, "rad": 0.15}
_STEPWISE, _GLITCH = 0.2, 8.0  # the share of rows in which an input changes; times the noise
_FURTHEST_M = 50.0


@dataclass(frozen=True)
class Recordings:
    """`notes` say what was assumed, and what was left out."""

    scene: Scene
    traces: list[Trace]
    notes: list[str]


def read_recordings(
    mjcf: Path,
    paths: Sequence[Path],
    options: TrackOptions,
    inputs: Sequence[str],
    noise: Mapping[str, float],
) -> Recordings:
    """The scene takes one physics step at a time, so that no force is held for a frame."""
    bare = Scene(mjcf, period_s=1.0)
    storage.note_input(mjcf)
    if not bare.columns:
        raise WorkbenchError(f"{mjcf} has no named body with a free joint, or with a named joint.")
    tracks = [read_track(own, bare, options) for own in paths]
    notes = [
        f"Not used: the column {own}."
        for own in dict.fromkeys(c for t in tracks for c in t.ignored)
    ]
    features, driven = _features(bare, tracks, inputs, notes)
    measured = {column for own in tracks for column in own.series} - {*driven, *bare.actuators}
    things = {
        name: Thing(
            thing.kind,
            features.get(name, {}),
            oriented=name not in bare.free or _is_oriented(bare, name, measured),
        )
        for name, thing in bare.things.items()
    }
    period_s = bare.model.opt.timestep
    scene = Scene(mjcf, things, period_s=period_s, inputs=driven)
    found = {own: _noise(scene, own, tracks) for own in scene.columns if own in measured}
    groups = {"m": "position", "rad": "angle", "": ""}
    estimated = {
        c: own
        for c, own in found.items()
        if not {groups[scene.unit(c)], c.rpartition(".")[2]} & set(noise)
    }
    scene = Scene(mjcf, things, noise=estimated | dict(noise), period_s=period_s, inputs=driven)
    names = [
        own.stem if [p.stem for p in paths].count(own.stem) == 1 else str(own) for own in paths
    ]
    return Recordings(
        scene, [_trace(scene, *own, notes) for own in zip(tracks, names, strict=True)], notes
    )


def _is_oriented(scene: Scene, name: str, measured: set[str]) -> bool:
    """A ball turns through every angle, and that says nothing which its path does not."""
    kinds = scene.model.geom_type[scene.model.geom_bodyid == scene.bodies[name]]
    is_ball = (kinds == mujoco.mjtGeom.mjGEOM_SPHERE.value).all()
    return not is_ball and any(f"{name}.{own}" in measured for own in ANGLES)


def _features(
    scene: Scene, tracks: Sequence[Track], inputs: Sequence[str], notes: list[str]
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Move the other columns among the series. Return each thing's features, and the inputs."""
    keys = list(dict.fromkeys(key for own in tracks for key in own.others))
    named = {(role.thing, role.word): own for own in inputs if (role := role_of(own, scene))}
    if stray := [own for key, own in named.items() if key not in keys]:
        raise LogError(f"--input names {stray[0]!r}, which is no further column of the recordings.")
    features, driven = dict[str, dict[str, float]](), []
    for thing, word in keys:
        if lacking := [own.path for own in tracks if (thing, word) not in own.others]:
            raise LogError(
                f"{lacking[0]} has no column {'_'.join(filter(None, (thing, word)))}, which another"
                " recording has. Add it there, or remove it from all."
            )
        series = [own.others[thing, word] for own in tracks]
        changes = np.concatenate([np.diff(own[np.isfinite(own)]) != 0 for own in series])
        is_input = (thing, word) in named or changes.mean() <= _STEPWISE
        if not (is_input or thing) or (
            word == "speed" and not is_input and scene.columns_of(thing)
        ):
            notes.append(f"Not used: the column {word}. If it was set from outside, pass --input.")
            continue
        fixed = [own for own in scene.things if not scene.columns_of(own)]
        owner, word = thing or [*fixed, *scene.things][0], re.sub(rf"^{HELD}$", "is_held", word)
        features.setdefault(owner, {})[word] = 0.0
        for track, own in zip(tracks, series, strict=True):
            track.series[f"{owner}.{word}"] = own
        driven += [f"{owner}.{word}"] * bool(is_input)
    notes += [f"Taken as set from outside: {', '.join(driven)}."] * bool(driven)
    return features, driven


def _wiggles(track: Track, column: str, is_angle: bool) -> tuple[Ints, Floats]:
    """Return the frames that show a column, and differences that leave only noise of a parabola."""
    frames = np.flatnonzero(np.isfinite(series := track.series.get(column, np.zeros(0))))
    if len(frames) <= _ORDER:
        return frames, np.zeros(0)
    times_s, values = (
        np.lib.stride_tricks.sliding_window_view(own, _ORDER + 1)
        for own in (
            track.times_s[frames],
            np.unwrap(series[frames]) if is_angle else series[frames],
        )
    )
    weights = 1 / (times_s[:, :, None] - times_s[:, None] + np.eye(_ORDER + 1)).prod(axis=2)
    return frames, (weights * values).sum(axis=1) / np.linalg.norm(weights, axis=1)


def _noise(scene: Scene, column: str, tracks: Sequence[Track]) -> float:
    unit = scene.unit(column)
    sizes = np.abs(np.concatenate([_wiggles(own, column, unit == "rad")[1] for own in tracks]))
    noise = 1.4826 * float(np.median(sizes)) if len(sizes) else 0.0
    for _ in range(3 if noise else 0):
        noise = float(np.sqrt(np.mean(sizes[sizes <= _TRIMMED * noise] ** 2))) / _KEPT_SPREAD
    values = np.concatenate([own.series.get(column, ()) for own in tracks])
    too_far = unit == "m" and np.nanmax(np.abs(values)) > _FURTHEST_M * max(
        scene.model.stat.extent, 1
    )
    if noise > _MOST_NOISE.get(unit, np.inf) or too_far:
        raise LogError(
            f"In {tracks[0].path}, {column} is too large or too noisy to be in {unit}. Pass"
            " --units, as in --units mm,deg, or put the unit in the column's name."
        )
    return max(noise, _LEAST_NOISE.get(unit, 1e-3 * float(np.nanmax(values) - np.nanmin(values))))


def _trace(scene: Scene, track: Track, name: str, notes: list[str]) -> Trace:
    nothing, glitches = np.full(len(track.times_s), np.nan), 0
    for k, column in enumerate(scene.columns):
        frames, wiggles = _wiggles(track, column, scene.is_angle[k])
        if scene.noise[k] and len(wiggles) > _ORDER:
            # One wrong frame makes four differences large, with signs in turn. An impact does not.
            runs = np.lib.stride_tricks.sliding_window_view(wiggles / scene.noise[k], _ORDER + 1)
            turned = runs * (-1.0) ** np.arange(_ORDER + 1)
            wrong = (turned > _GLITCH / 4).all(axis=1) | (turned < -_GLITCH / 4).all(axis=1)
            wrong &= np.abs(runs[:, 1:-1]).min(axis=1) > _GLITCH / 2
            track.series[column][frames[_ORDER:-_ORDER][wrong]] = np.nan
            glitches += int(wrong.sum())
    notes += [f"Left out of {name}: {glitches} readings that jump and come back."] * bool(glitches)
    for column in scene.commands:  # One that is not written again is as it was.
        series = track.series[column]
        written = np.flatnonzero(np.isfinite(series))
        series[:] = series[
            written[(np.searchsorted(written, np.arange(len(series)), "right") - 1).clip(0)]
        ]
    observed = np.column_stack([track.series.get(own, nothing) for own in scene.columns])
    # An input is seen at the end of the step that sets it.
    sent = [track.series[own][own in scene.inputs :][: len(nothing) - 1] for own in scene.commands]
    actions = np.reshape(sent, (len(sent), len(nothing) - 1)).T
    return Trace(name, scene, list(observed), actions.tolist(), clock_s=track.times_s)
