"""A twin's folder: `twin.json`, and the robot's model under `robot/`."""

import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import mujoco
import numpy as np
from pydantic import Field, StrictFloat, StringConstraints, ValidationError

from truetwin import storage
from truetwin.errors import TruetwinError, TwinError
from truetwin.logs.recording import Channel
from truetwin.robots.files import MAX_ASSET_BYTES
from truetwin.robots.robot import Robot
from truetwin.twin.effect import Effect
from truetwin.twin.mechanism import ArmMechanism
from truetwin.twin.mechanisms import library
from truetwin.twin.scores import Record, Validation
from truetwin.twin.twin import Twin

FORMAT_VERSION = 1
MANIFEST = "twin.json"
REPORT = "report.html"

_KIND = "truetwin.twin"
_MODEL = "robot.xml"
_MAX_MANIFEST_BYTES = 64 * storage.MIB

_FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class _Joint(Record):
    name: str
    low: float | None
    high: float | None


class _Robot(Record):
    name: str
    joints: list[_Joint] = Field(min_length=1)
    tool_sites: list[str]
    files: dict[_FileName, str]  # SHA-256 of each file under robot/


class _Channel(Record):
    name: str
    joint: str
    unit: str
    scale: float
    offset: float
    range_ticks: int | None
    slides: bool
    flipped: bool


class _Value(Record):
    value: StrictFloat
    unit: str


class _Effect(Record):
    name: str
    joint: str | None
    parameters: dict[str, _Value]
    assumed: bool


class _Manifest(Record):
    format: str
    version: int
    robot: _Robot
    step_s: float = Field(ge=1e-4, le=0.1)
    channels: list[_Channel]
    mechanisms: list[_Effect]
    native_mechanisms: list[_Effect]
    validation: Validation | None
    notes: list[str]


def write_twin(twin: Twin, folder: Path) -> None:
    """Write a twin into an empty folder, such as a draft of `storage.publish_folder`."""
    robot = twin.robot
    files = {_MODEL: robot.xml.encode(), **robot.assets}
    (folder / "robot").mkdir()
    for name, data in files.items():
        (folder / "robot" / name).write_bytes(data)
    limits = [[float(x) if np.isfinite(x) else None for x in pair] for pair in twin.limits]
    manifest = _Manifest(
        format=_KIND,
        version=FORMAT_VERSION,
        robot=_Robot(
            name=robot.name,
            joints=[
                _Joint(name=name, low=low, high=high)
                for name, (low, high) in zip(robot.joint_names, limits, strict=True)
            ],
            tool_sites=list(robot.tool_sites),
            files={name: storage.digest(data) for name, data in files.items()},
        ),
        step_s=twin.step_s,
        channels=[_Channel(**asdict(channel)) for channel in twin.channels],
        mechanisms=[_stored(effect, robot) for effect in twin.effects],
        native_mechanisms=[_stored(effect, robot) for effect in twin.native_effects],
        validation=twin.validation,
        notes=list(twin.notes),
    )
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def files_of_twin(folder: Path) -> list[str]:
    """Name what truetwin wrote in a twin's folder; see `storage.Ownership`."""
    if not storage.marked_by(_KIND.encode())(folder / MANIFEST):
        return []
    try:
        names = list(_read_manifest(folder / MANIFEST).robot.files)
    except TwinError:  # A damaged twin can be replaced too.
        names = [file.name for file in folder.glob("robot/*")]
    return [MANIFEST, REPORT, *(f"robot/{name}" for name in names)]


def load_twin(path: str | os.PathLike[str]) -> Twin:
    """Open a twin's folder, or its `twin.json`. No code in it is run."""
    file = Path(path) / MANIFEST if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise TwinError(f"There is no twin at {path}: {file} does not exist. `fit` makes one.")
    manifest = _read_manifest(file)
    try:
        return _build(manifest, file.parent)
    except TruetwinError as error:
        raise TwinError(f"{file} cannot be used: {error} Restore it, or fit again.") from error


def _read_manifest(file: Path) -> _Manifest:
    content = storage.read_json(file, _MAX_MANIFEST_BYTES, TwinError)
    if not isinstance(content, dict) or content.get("format") != _KIND:
        raise TwinError(f'{file} is not a twin: its "format" is not "{_KIND}".')
    if content.get("version") != FORMAT_VERSION:
        raise TwinError(
            f"{file} has format version {content.get('version')}, and this truetwin reads version"
            f" {FORMAT_VERSION}. Upgrade truetwin."
        )
    try:
        return _Manifest.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise TwinError(
            f"{file} is damaged at {place}: {first['msg'].lower()}. Restore it, or fit again."
        ) from error


def _build(manifest: _Manifest, folder: Path) -> Twin:
    robot = _read_robot(manifest.robot, folder / "robot")
    bounds: Any = [(joint.low, joint.high) for joint in manifest.robot.joints]
    limits = np.array(bounds, dtype=float)
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    if (limits[:, 0] > limits[:, 1]).any():
        raise TwinError("a joint's low limit is above its high one.")
    channels = tuple(Channel(**channel.model_dump()) for channel in manifest.channels)
    mapped = sorted(channel.joint for channel in channels if channel.scale != 0)
    if channels and mapped != sorted(robot.joint_names):
        raise TwinError("its channels must map each joint once, with a scale other than 0.")
    validation = manifest.validation
    scores = (validation.before, validation.after, validation.exported) if validation else ()
    if any(tuple(score.joints) != robot.joint_names for score in scores):
        raise TwinError("its validation is of other joints than the robot's.")
    return Twin(
        robot,
        _effects(manifest.mechanisms, robot),
        limits,
        channels,
        _effects(manifest.native_mechanisms, robot) if manifest.native_mechanisms else (),
        validation,
        tuple(manifest.notes),
        manifest.step_s,
    )


def _read_robot(stored: _Robot, folder: Path) -> Robot:
    files = {}
    for name, digest in stored.files.items():
        files[name] = storage.read_bytes(folder / name, MAX_ASSET_BYTES, TwinError)
        # Git and editors on Windows change line ends, which does no harm to XML.
        if name == _MODEL:
            files[name] = files[name].replace(b"\r\n", b"\n")
        if storage.digest(files[name]) != digest:
            raise TwinError(f"{folder / name} has changed since the fit.")
    if _MODEL not in files:
        raise TwinError(f"it lists no {_MODEL}.")
    names = tuple(joint.name for joint in stored.joints)
    xml = files.pop(_MODEL).decode(errors="replace")
    robot = Robot(stored.name, xml, names, tuple(stored.tool_sites), files)
    wanted = [(mujoco.mjtObj.mjOBJ_JOINT, name) for name in names]
    wanted += [(mujoco.mjtObj.mjOBJ_SITE, name) for name in robot.tool_sites]
    for kind, name in wanted:
        if mujoco.mj_name2id(robot.model, kind, name) < 0:
            raise TwinError(f"its robot has nothing named {name!r}.")
    if (np.diff(robot.joint_ids) <= 0).any():
        raise TwinError("its joints are not in the robot's order.")
    return robot


def _stored(effect: Effect, robot: Robot) -> _Effect:
    units = effect.units(robot)
    values = {k: _Value(value=float(v), unit=units[k]) for k, v in effect.values.items()}
    return _Effect(name=effect.name, joint=effect.joint, parameters=values, assumed=effect.assumed)


def _effects(stored: Iterable[_Effect], robot: Robot) -> tuple[Effect, ...]:
    effects: dict[tuple[str, str | None], Effect] = {}
    for entry in stored:
        if (entry.name, entry.joint) in effects:
            raise TwinError(f"{entry.name} of {entry.joint} is listed twice.")
        effects[entry.name, entry.joint] = _effect(entry, robot)
    for joint in robot.joint_names:
        if ("servo", joint) not in effects:
            raise TwinError(f"{joint} has no servo.")
    return tuple(effects.values())


def _effect(entry: _Effect, robot: Robot) -> Effect:
    mechanism = library().get(entry.name)
    if mechanism is None:
        raise TwinError(f"it has a mechanism {entry.name!r} that this truetwin does not know.")
    place = f"{entry.name} of {entry.joint or 'the arm'}"
    if entry.joint not in ((None,) if issubclass(mechanism, ArmMechanism) else robot.joint_names):
        raise TwinError(f"{place} does not fit the robot's joints.")
    declared = mechanism.parameters()
    if set(entry.parameters) != set(declared):
        raise TwinError(f"{place} must have the parameters {', '.join(declared)}.")
    values = {key: entry.parameters[key].value for key in declared}
    effect = Effect(mechanism, entry.joint, values, entry.assumed)
    for key, unit in effect.units(robot).items():
        if entry.parameters[key].unit != unit:
            raise TwinError(f"{key} in {place} must be in {unit}.")
        if problem := _implausible(effect.values[key], declared[key].low, unit):
            raise TwinError(f"{key} in {place} {problem}, not {effect.values[key]}.")
    return effect


def _implausible(value: float, low: float, unit: str) -> str | None:
    if low > 0 and value <= 0:
        return "must be positive"
    if low == 0 and value < 0:
        return "must be zero or more"
    largest = 1e3 if unit == "s" else 1e12  # A delay is a buffer, and the kernel is float32.
    return f"must be within ±{largest:g}" if abs(value) > largest else None
