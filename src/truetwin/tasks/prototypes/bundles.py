"""Trajectory and prototype bundles, in EmbodiChain's layout. docs/prototypes.md describes it."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import InstanceOf, PlainValidator, StrictInt

from truetwin.core import storage
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks, files
from truetwin.tasks.prototypes.checks import Sha256, Tolerance, build
from truetwin.tasks.prototypes.files import MAX_MANIFEST_BYTES, MAX_NPZ_BYTES, StrPath
from truetwin.tasks.prototypes.joints import JointSpec
from truetwin.tasks.prototypes.normalize import MAX_OUTPUT_BYTES, MAX_SAMPLES, normalize_trajectory
from truetwin.tasks.prototypes.prototype import SkillMotionPrototype, build_motion_prototype
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory

Manifest = TypeVar("Manifest", bound=storage.Record)

SCHEMA_VERSION = 1

_TRAJECTORY, _TRAJECTORY_NPZ = "trajectory.json", "trajectory.npz"
_PROTOTYPE, _PROTOTYPE_NPZ = "prototype.json", "normalized.npz"
_SOURCE = f"source/{_TRAJECTORY}"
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

_FileName = Annotated[
    str, checks.matching(r"(?a)\w[\w .-]{0,99}", "the bare name of a file beside the manifest")
]
_StoredPhase = Annotated[PhaseAnnotation, PlainValidator(lambda keys: build(PhaseAnnotation, keys))]
_StoredJoint = Annotated[JointSpec, PlainValidator(lambda keys: build(JointSpec, keys))]


class _SourceFields(storage.Record, extra="allow"):
    """`Real2SimTrajectory` checks the other keys, once it has its arrays too."""

    phases: tuple[_StoredPhase, ...]


class _TrajectoryManifest(storage.Record):
    schema_version: StrictInt
    array_file: _FileName
    sha256: Sha256
    metadata: _SourceFields


class _PrototypeManifest(storage.Record):
    schema_version: StrictInt
    source_manifest: Literal["source/trajectory.json"]
    source_manifest_sha256: Sha256
    normalized_file: _FileName
    normalized_sha256: Sha256
    joints: tuple[_StoredJoint, ...]
    control_dt: checks.Period
    event_tolerance_s: Tolerance
    mimic_tolerance: Tolerance
    corrections: tuple[str, ...]
    max_event_error_s: Tolerance


@checks.arguments
def save_trajectory(source: InstanceOf[Real2SimTrajectory], directory: StrPath) -> Path:
    """Write a source into a new or empty folder, and return the path of its manifest."""
    with files.write_once(Path(directory), folder=True) as draft:
        _write_trajectory(source, draft)
    return Path(directory) / _TRAJECTORY


def load_trajectory(manifest: StrPath) -> Real2SimTrajectory:
    """Open a `trajectory.json`, or its folder, and check the arrays against their digest."""
    path, content = _read_manifest(manifest, _TRAJECTORY, _TrajectoryManifest)
    npz = path.with_name(content.array_file)
    files.check_digest(npz, content.sha256, MAX_NPZ_BYTES)
    metadata, arrays = dict(content.metadata), files.read_arrays(npz)
    with checks.within(path):
        if misplaced := (metadata.keys() & _ARRAYS) | (arrays.keys() & _METADATA):
            raise PrototypeError(
                f"{min(misplaced)} is in the wrong file. Put arrays in {npz.name}, and all else in"
                " metadata."
            )
        return build(Real2SimTrajectory, metadata | arrays)


@checks.arguments
def prepare_prototype(
    source: InstanceOf[Real2SimTrajectory],
    *,
    joints: checks.Items[InstanceOf[JointSpec]],
    control_dt: checks.Period,
    directory: StrPath,
    event_tolerance_s: Tolerance = 1e-6,
    mimic_tolerance: Tolerance = 1e-6,
    max_samples: checks.Whole = MAX_SAMPLES,
    max_output_bytes: checks.Whole = MAX_OUTPUT_BYTES,
) -> Path:
    """Build a prototype, and write it with a copy of its source into a new or empty folder.

    The options are those of `normalize_trajectory`. Returns the path of the manifest, whose digest
    pins every file of the bundle.
    """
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
            "control_dt": control_dt,
            "event_tolerance_s": event_tolerance_s,
            "mimic_tolerance": mimic_tolerance,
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
    path, content = _read_manifest(manifest, _PROTOTYPE, _PrototypeManifest)
    npz = path.with_name(content.normalized_file)
    files.check_digest(path.parent / _SOURCE, content.source_manifest_sha256, MAX_MANIFEST_BYTES)
    files.check_digest(npz, content.normalized_sha256, MAX_NPZ_BYTES)
    source = load_trajectory(path.parent / _SOURCE)
    with checks.within(path):
        unit = normalize_trajectory(
            source,
            joints=content.joints,
            control_dt=content.control_dt,
            event_tolerance_s=content.event_tolerance_s,
            mimic_tolerance=content.mimic_tolerance,
            max_samples=max_samples,
            max_output_bytes=max_output_bytes,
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


def _verify(prototype: SkillMotionPrototype, content: _PrototypeManifest, npz: Path) -> None:
    expected, report = _normalized_arrays(prototype), prototype.unit.report
    # What the caller's budgets let us build is also all that is worth reading.
    limit = sum(array.nbytes for array in expected.values()) + storage.MIB
    stored = files.read_arrays(npz, limit)
    with checks.within(npz.name):
        checks.check_names(stored, expected)
    agrees = {f"{key} in {npz.name}": checks.agree(stored[key], expected[key]) for key in expected}
    error_s = report.time_map.max_event_error_s
    agrees["max_event_error_s"] = checks.agree(content.max_event_error_s, error_s)
    agrees["corrections"] = content.corrections == report.corrections
    for name, same in agrees.items():
        if not same:
            raise PrototypeError(
                f"{name} does not match what the source gives. Restore the bundle, or prepare it"
                f" again from {_SOURCE}."
            )


def _read_manifest(given: StrPath, name: str, model: type[Manifest]) -> tuple[Path, Manifest]:
    path = Path(given) / name if Path(given).is_dir() else Path(given)
    content = storage.read_json(path, MAX_MANIFEST_BYTES, PrototypeError)
    if not isinstance(content, dict) or "schema_version" not in content:
        raise PrototypeError(f"{path} has no schema_version. Give the path of a bundle's {name}.")
    storage.check_version(content["schema_version"], SCHEMA_VERSION, path, PrototypeError)
    return path, storage.validated(model, content, path, PrototypeError)
