"""Trajectory and prototype bundles, in EmbodiChain's layout. docs/prototypes.md describes it."""

import re
import reprlib
from collections.abc import Collection, Sequence
from dataclasses import MISSING, asdict, fields
from pathlib import Path
from typing import Any, TypeVar

from truetwin.core import storage
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks, files
from truetwin.tasks.prototypes.files import MAX_MANIFEST_BYTES, MAX_NPZ_BYTES, StrPath
from truetwin.tasks.prototypes.joints import JointSpec
from truetwin.tasks.prototypes.normalize import MAX_OUTPUT_BYTES, MAX_SAMPLES, normalize_trajectory
from truetwin.tasks.prototypes.prototype import SkillMotionPrototype, build_motion_prototype
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory

T = TypeVar("T", JointSpec, PhaseAnnotation)

SCHEMA_VERSION = 1

_TRAJECTORY, _TRAJECTORY_NPZ = "trajectory.json", "trajectory.npz"
_PROTOTYPE, _PROTOTYPE_NPZ = "prototype.json", "normalized.npz"
_SOURCE = f"source/{_TRAJECTORY}"
_SETTINGS = ("control_dt", "event_tolerance_s", "mimic_tolerance")
_TRAJECTORY_KEYS = ("array_file", "sha256", "metadata")
_PROTOTYPE_KEYS = (
    "source_manifest",
    "source_manifest_sha256",
    "normalized_file",
    "normalized_sha256",
    "joints",
    *_SETTINGS,
    "corrections",
    "max_event_error_s",
)
_ARRAYS = (
    "qpos",
    "timestamps",
    "qvel",
    "initial_observed_qpos",
    "commands",
    "eef_poses",
    "world_from_pose_frame",
    "observed_link_to_tcp",
    "object_pose",
    "target_pose",
)
_METADATA = tuple(field.name for field in fields(Real2SimTrajectory) if field.name not in _ARRAYS)


def save_trajectory(source: Real2SimTrajectory, directory: StrPath) -> Path:
    """Write a source into a new or empty folder, and return the path of its manifest."""
    checks.instance("source", source, Real2SimTrajectory)
    with files.write_once(Path(directory), folder=True) as draft:
        _write_trajectory(source, draft)
    return Path(directory) / _TRAJECTORY


def load_trajectory(manifest: StrPath) -> Real2SimTrajectory:
    """Open a `trajectory.json`, or its folder, and check the arrays against their digest."""
    path, content = _read_manifest(manifest, _TRAJECTORY, _TRAJECTORY_KEYS)
    with checks.within(path):
        npz = path.with_name(_file_name("array_file", content["array_file"]))
        sha256 = checks.sha256("sha256", content["sha256"])
        metadata = _arguments("metadata", content["metadata"], Real2SimTrajectory, _METADATA)
        metadata["phases"] = _records("phases", metadata["phases"], PhaseAnnotation)
    files.check_digest(npz, sha256, MAX_NPZ_BYTES)
    arrays = _arguments(str(npz), files.read_arrays(npz), Real2SimTrajectory, _ARRAYS)
    with checks.within(path):
        return Real2SimTrajectory(**metadata, **arrays)


def prepare_prototype(
    source: Real2SimTrajectory,
    *,
    joints: Sequence[JointSpec],
    control_dt: float,
    directory: StrPath,
    event_tolerance_s: float = 1e-6,
    mimic_tolerance: float = 1e-6,
    max_samples: int = MAX_SAMPLES,
    max_output_bytes: int = MAX_OUTPUT_BYTES,
) -> Path:
    """Build a prototype, and write it with a copy of its source into a new or empty folder.

    The options are those of `normalize_trajectory`. Returns the path of the manifest, whose digest
    pins every file of the bundle.
    """
    joints = checks.items("joints", joints, JointSpec)
    unit = normalize_trajectory(
        source,
        joints=joints,
        control_dt=control_dt,
        event_tolerance_s=event_tolerance_s,
        mimic_tolerance=mimic_tolerance,
        max_samples=max_samples,
        max_output_bytes=max_output_bytes,
    )
    arrays = _normalized_arrays(build_motion_prototype(unit))
    with files.write_once(Path(directory), folder=True) as draft:
        content = {
            "schema_version": SCHEMA_VERSION,
            "source_manifest": _SOURCE,
            "source_manifest_sha256": _write_trajectory(source, (draft / _SOURCE).parent),
            "normalized_file": _PROTOTYPE_NPZ,
            "normalized_sha256": files.write_npz(draft / _PROTOTYPE_NPZ, arrays),
            "joints": [asdict(joint) for joint in joints],
            "control_dt": float(control_dt),
            "event_tolerance_s": float(event_tolerance_s),
            "mimic_tolerance": float(mimic_tolerance),
            "corrections": unit.report.corrections,
            "max_event_error_s": unit.report.time_map.max_event_error_s,
        }
        files.write_json(draft / _PROTOTYPE, content)
    return Path(directory) / _PROTOTYPE


def load_prototype(
    manifest: StrPath, *, max_samples: int = MAX_SAMPLES, max_output_bytes: int = MAX_OUTPUT_BYTES
) -> SkillMotionPrototype:
    """Open a `prototype.json`, or its folder, within the caller's budgets.

    The prototype is built again from the bundled source, and must equal what was stored.
    """
    path, content = _read_manifest(manifest, _PROTOTYPE, _PROTOTYPE_KEYS)
    with checks.within(path):
        checks.choice("source_manifest", content["source_manifest"], [_SOURCE])
        source_sha256 = checks.sha256("source_manifest_sha256", content["source_manifest_sha256"])
        npz = path.with_name(_file_name("normalized_file", content["normalized_file"]))
        npz_sha256 = checks.sha256("normalized_sha256", content["normalized_sha256"])
        joints = _records("joints", content["joints"], JointSpec)
    files.check_digest(path.parent / _SOURCE, source_sha256, MAX_MANIFEST_BYTES)
    files.check_digest(npz, npz_sha256, MAX_NPZ_BYTES)
    source = load_trajectory(path.parent / _SOURCE)
    with checks.within(path):
        unit = normalize_trajectory(
            source,
            joints=joints,
            max_samples=max_samples,
            max_output_bytes=max_output_bytes,
            **{key: content[key] for key in _SETTINGS},
        )
        prototype = build_motion_prototype(unit)
        _verify(prototype, content, npz)
    return prototype


def _write_trajectory(source: Real2SimTrajectory, folder: Path) -> str:
    folder.mkdir(exist_ok=True)
    arrays = {name: value for name in _ARRAYS if (value := getattr(source, name)) is not None}
    metadata = {name: getattr(source, name) for name in _METADATA}
    content = {
        "schema_version": SCHEMA_VERSION,
        "array_file": _TRAJECTORY_NPZ,
        "sha256": files.write_npz(folder / _TRAJECTORY_NPZ, arrays),
        "metadata": metadata | {"phases": [asdict(phase) for phase in source.phases]},
    }
    return files.write_json(folder / _TRAJECTORY, content)


def _normalized_arrays(prototype: SkillMotionPrototype) -> dict[str, Any]:
    unit, time_map = prototype.unit, prototype.unit.report.time_map
    arrays = {
        "qpos": unit.qpos,
        "initial_qpos": unit.initial_qpos,
        "timestamps": unit.timestamps,
        "source_left": time_map.left,
        "source_right": time_map.right,
        "source_weight": time_map.weight,
        "source_event_indices": time_map.source_event_indices,
        "execution_event_indices": time_map.execution_event_indices,
        "world_tcp": unit.world_tcp,
        "object_to_tcp": prototype.object_to_tcp,
    }
    return {name: array for name, array in arrays.items() if array is not None}


def _verify(prototype: SkillMotionPrototype, content: dict[str, Any], npz: Path) -> None:
    expected, report = _normalized_arrays(prototype), prototype.unit.report
    # What the caller's budgets let us build is also all that is worth reading.
    limit = sum(array.nbytes for array in expected.values()) + storage.MIB
    stored = checks.keys(npz.name, files.read_arrays(npz, limit), expected)
    agrees = {f"{key} in {npz.name}": checks.agree(stored[key], expected[key]) for key in expected}
    error_s = checks.number("max_event_error_s", content["max_event_error_s"])
    agrees["max_event_error_s"] = checks.agree(error_s, report.time_map.max_event_error_s)
    agrees["corrections"] = content["corrections"] == list(report.corrections)
    for name, same in agrees.items():
        if not same:
            raise PrototypeError(
                f"{name} does not match what the source gives. Restore the bundle, or prepare it"
                f" again from {_SOURCE}."
            )


def _read_manifest(given: StrPath, name: str, keys: Collection[str]) -> tuple[Path, dict[str, Any]]:
    path = Path(given) / name if Path(given).is_dir() else Path(given)
    content = storage.read_json(path, MAX_MANIFEST_BYTES, PrototypeError)
    # The version comes first, since a later one will have keys that are unknown here.
    version = content.get("schema_version") if isinstance(content, dict) else None
    if version is None:
        raise PrototypeError(f"{path} has no schema_version. Give the path of a bundle's {name}.")
    if type(version) is not int or version != SCHEMA_VERSION:
        raise PrototypeError(
            f"{path} has schema_version {reprlib.repr(version)}, and this truetwin reads the whole"
            f" number {SCHEMA_VERSION}. Restore the file, or upgrade truetwin."
        )
    return path, checks.keys(str(path), content, ("schema_version", *keys))


def _file_name(key: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"\w[\w .-]{0,99}", value, re.ASCII):
        raise PrototypeError(
            f"{key} must be the bare name of a file beside the manifest, not {reprlib.repr(value)}."
        )
    return value


def _arguments(name: str, value: object, kind: type, allowed: Collection[str]) -> dict[str, Any]:
    """Check stored keys against a record's fields. Its constructor checks the values."""
    required = [f.name for f in fields(kind) if f.name in allowed and f.default is MISSING]
    return checks.keys(name, value, required, [key for key in allowed if key not in required])


def _records(name: str, values: object, kind: type[T]) -> tuple[T, ...]:
    allowed = [field.name for field in fields(kind)]
    return tuple(
        kind(**_arguments(f"{name}[{k}]", value, kind, allowed))
        for k, value in enumerate(checks.items(name, values, object))
    )
