"""A twin's folder: `twin.json`, `belief.json`, and the robot's model under `robot/`."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.core.inference.parameter import Parameter
from truetwin.errors import TruetwinError, TwinError
from truetwin.logs.recording import Channel
from truetwin.robots.files import MAX_ASSET_BYTES
from truetwin.robots.reach import travel_of
from truetwin.robots.robot import Robot
from truetwin.twin.bands import SIGNS
from truetwin.twin.custom import MechanismFiles, load_mechanisms
from truetwin.twin.effect import Effect
from truetwin.twin.envelope import Envelope
from truetwin.twin.mechanism import AnyMechanism, ArmMechanism
from truetwin.twin.mechanisms import library
from truetwin.twin.schema import (
    FORMAT,
    StoredBelief,
    StoredChannel,
    StoredEffect,
    StoredEnvelope,
    StoredGroup,
    StoredJoint,
    StoredPrior,
    StoredRobot,
    StoredValue,
    TwinManifest,
)
from truetwin.twin.scores import HeldOutScores
from truetwin.twin.tuning import SettingsGroup, Tuning
from truetwin.twin.twin import Twin
from truetwin.twin.uncertainty import Interval, Uncertainty
from truetwin.twin.unmodelled import miss_from_means
from truetwin.vision.camera import body_names

logger = logging.getLogger(__name__)

MANIFEST = "twin.json"
BELIEF = "belief.json"
REPORT = "report.html"

_MODEL = "robot.xml"
_MAX_MANIFEST_BYTES = 64 * storage.MIB  # belief.json reaches it at about 1,700 parameters.


def write_twin(twin: Twin, folder: Path) -> None:
    """Write a twin into an empty folder, such as a draft of `storage.Output.publish`."""
    robot = twin.robot
    files = {_MODEL: robot.xml.encode(), **robot.assets}
    (folder / "robot").mkdir()
    for name, data in files.items():
        (folder / "robot" / name).write_bytes(data)
    limits = [[float(x) if np.isfinite(x) else None for x in pair] for pair in twin.limits]
    intervals, belief = {}, None
    if twin.uncertainty:
        intervals, belief = twin.intervals, _stored_belief(twin.uncertainty)
        (folder / BELIEF).write_bytes(belief)
    seen = twin.envelope and {key: row.tolist() for key, row in asdict(twin.envelope).items()}
    manifest = TwinManifest(
        **FORMAT.head,
        robot=StoredRobot(
            name=robot.name,
            joints=[
                StoredJoint(name=name, low=low, high=high)
                for name, (low, high) in zip(robot.joint_names, limits, strict=True)
            ],
            tool_sites=list(robot.tool_sites),
            files={name: storage.digest(data) for name, data in files.items()},
        ),
        step_s=twin.step_s,
        channels=[StoredChannel(**asdict(channel)) for channel in twin.channels],
        mechanisms=[_stored(effect, robot, intervals) for effect in twin.effects],
        native_mechanisms=[_stored(effect, robot, {}) for effect in twin.native_effects],
        validation=twin.validation,
        envelope=StoredEnvelope(**seen) if seen else None,
        unexplained=list(twin.unexplained),
        notes=list(twin.notes),
        belief_sha256=storage.digest(belief) if belief else None,
        values_sha256=_digest_of_values(twin),
        groups=[StoredGroup(**asdict(g.tuning), episodes=list(g.episodes)) for g in twin.groups],
        fitted_episodes=list(twin.fitted_episodes),
        rig=twin.rig,
    )
    text = manifest.model_dump_json(indent=2, exclude=None if twin.rig else {"rig"})
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")


def as_twin(twin: Twin | str | os.PathLike[str], mechanisms: MechanismFiles) -> Twin:
    """Return a twin as it is, or else open it."""
    return twin if isinstance(twin, Twin) else load_twin(twin, mechanisms=mechanisms)


def load_twin(path: str | os.PathLike[str], *, mechanisms: MechanismFiles = ()) -> Twin:
    """Open a twin's folder, or its `twin.json`. No code is run but the files in `mechanisms`."""
    file = Path(path) / MANIFEST if Path(path).is_dir() else Path(path)
    if not file.exists():
        raise TwinError(f"There is no twin at {path}: {file} does not exist. `fit` makes one.")
    content = FORMAT.upgraded(storage.read_json(file, _MAX_MANIFEST_BYTES, TwinError), file)
    manifest = storage.validated(TwinManifest, content, file, TwinError)
    known = library() | {mechanism.name: mechanism for mechanism in load_mechanisms(mechanisms)}
    for entry in (*manifest.mechanisms, *manifest.native_mechanisms):
        if entry.name not in known:
            raise TwinError(
                f"{file} has a mechanism {entry.name[:60]!r} that is not built in. If it is yours,"
                " name its file with --mechanism; a twin never runs code by itself."
            )
    try:
        twin = _build(manifest, file.parent, known)
    except TruetwinError as error:
        raise TwinError(f"{file} cannot be used: {error} Restore it, or fit again.") from error
    if manifest.values_sha256 in (None, _digest_of_values(twin)):
        return twin
    logger.warning(
        "%s was edited. Exports now take its values as they are, and its errors are unknown.", file
    )
    return replace(twin, native_effects=(), validation=None)


def _digest_of_values(twin: Twin) -> str:
    return storage.digest(repr(sorted((k, float(x)) for k, x in twin.parameters.items())).encode())


def _build(manifest: TwinManifest, folder: Path, known: Mapping[str, AnyMechanism]) -> Twin:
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
    if any(stretch.joint not in robot.joint_names for stretch in manifest.unexplained):
        raise TwinError("an unexplained stretch names a joint that the robot lacks.")
    for camera in manifest.rig.cameras if manifest.rig else ():
        if camera.parent not in (None, *body_names(robot.model)):
            raise TwinError(f"the camera {camera.name!r} is on a body that the robot lacks.")
    return Twin(
        robot,
        _effects(manifest.mechanisms, robot, known),
        limits,
        channels,
        _effects(manifest.native_mechanisms, robot, known) if manifest.native_mechanisms else (),
        validation,
        tuple(manifest.notes),
        manifest.step_s,
        _envelope(manifest.envelope, len(robot.joint_names)) if manifest.envelope else None,
        _read_belief(
            folder / BELIEF, manifest.belief_sha256, _estimated_miss(robot, limits, validation)
        ),
        tuple(manifest.unexplained),
        manifest.rig,
        tuple(
            SettingsGroup(Tuning(**group.model_dump(exclude={"episodes"})), tuple(group.episodes))
            for group in manifest.groups
        ),
        tuple(manifest.fitted_episodes),
    )


def _estimated_miss(robot: Robot, limits: Floats, validation: HeldOutScores | None) -> Floats:
    errors = validation.after.joints.values() if validation else ()
    mae = np.array([error.mae for error in errors] or [0.0] * len(limits))
    return miss_from_means(mae, robot.arm_joints, travel_of(robot.slides, limits))


def _envelope(stored: StoredEnvelope, joints: int) -> Envelope:
    rows = stored.model_dump()
    per_joint = [row for key, row in rows.items() if key != "seen"] + stored.seen
    if any(len(row) != joints for row in per_joint):
        raise TwinError("its envelope must have one value for each joint.")
    return Envelope(**{key: np.array(row) for key, row in rows.items()})


def _stored_belief(uncertainty: Uncertainty) -> bytes:
    belief = StoredBelief(
        priors={name: StoredPrior(**asdict(p)) for name, p in uncertainty.priors.items()},
        covariance=uncertainty.covariance.tolist(),
        blur=uncertainty.blur.tolist(),
        band_weights=dict(zip(SIGNS, uncertainty.band_weights.T.tolist(), strict=True)),
        miss=uncertainty.miss.tolist(),
    )
    return belief.model_dump_json().encode()


def _read_belief(file: Path, digest: str | None, estimated_miss: Floats) -> Uncertainty | None:
    if digest is None:
        return None
    joints = len(estimated_miss)
    storage.check_digest(file, digest, TwinError, "")
    content = storage.read_json(file, _MAX_MANIFEST_BYTES, TwinError)
    stored = storage.validated(StoredBelief, content, file, TwinError, "")
    try:
        priors = {name: Parameter(**prior.model_dump()) for name, prior in stored.priors.items()}
        weights = [stored.band_weights.get(sign, [0.0] * joints) for sign in SIGNS]
        covariance = np.reshape(stored.covariance, (len(priors), len(priors)))
        blur = np.reshape(stored.blur, len(priors))
        miss = np.reshape(stored.miss or estimated_miss, joints)
        return Uncertainty(
            priors, covariance, blur, np.reshape(weights, (len(SIGNS), joints)).T, miss
        )
    except ValueError as error:
        raise TwinError(f"{file} is damaged.") from error


def _read_robot(stored: StoredRobot, folder: Path) -> Robot:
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


def _stored(effect: Effect, robot: Robot, intervals: Mapping[str, Interval]) -> StoredEffect:
    values = {}
    for key, unit in effect.units(robot).items():
        interval = intervals.get(effect.label(key))
        values[key] = StoredValue(
            value=float(effect.values[key]),
            unit=unit,
            interval=(interval.low, interval.high) if interval else None,
            determined=interval.determined if interval else None,
        )
    return StoredEffect(
        name=effect.name,
        joint=effect.joint,
        parameters=values,
        assumed=effect.assumed,
        held_out_gain=effect.held_out_gain,
    )


def _effects(
    stored: Iterable[StoredEffect], robot: Robot, known: Mapping[str, AnyMechanism]
) -> tuple[Effect, ...]:
    effects: dict[tuple[str, str | None], Effect] = {}
    for entry in stored:
        if (entry.name, entry.joint) in effects:
            raise TwinError(f"{entry.name} of {entry.joint} is listed twice.")
        effects[entry.name, entry.joint] = _effect(entry, robot, known[entry.name])
    for joint in robot.joint_names:
        if ("servo", joint) not in effects:
            raise TwinError(f"{joint} has no servo.")
    return tuple(effects.values())


def _effect(entry: StoredEffect, robot: Robot, mechanism: AnyMechanism) -> Effect:
    place = f"{entry.name} of {entry.joint or 'the arm'}"
    if entry.joint not in ((None,) if issubclass(mechanism, ArmMechanism) else robot.joint_names):
        raise TwinError(f"{place} does not fit the robot's joints.")
    declared = mechanism.parameters()
    if set(entry.parameters) != set(declared):
        raise TwinError(f"{place} must have the parameters {', '.join(declared)}.")
    values = {key: entry.parameters[key].value for key in declared}
    effect = Effect(mechanism, entry.joint, values, entry.assumed, entry.held_out_gain)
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
