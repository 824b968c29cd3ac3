"""The record of how a source trajectory was cut from a DROID recording, and its verification."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError, first_line
from truetwin.tasks.prototypes import checks, droid, files
from truetwin.tasks.prototypes.droid import ARM_JOINTS, DroidEpisode
from truetwin.tasks.prototypes.files import MAX_MANIFEST_BYTES, StrPath
from truetwin.tasks.prototypes.trajectory import Real2SimTrajectory

SCHEMA = "droid-unit-evidence/v1"

_GRIPPER = "calibrated_gripper_qpos"
_KEYS = (
    "schema",
    "source_id",
    "unit_id",
    "source_revision",
    "start",
    "stop",
    "arm_joint_names",
    "annotation",
    "calibration",
)
_CALIBRATED_FIELDS = {
    "world_from_base": "world_from_pose_frame",
    "reported_link_to_tcp": "observed_link_to_tcp",
}


def save_droid_unit_evidence(
    episode: DroidEpisode,
    destination: StrPath,
    *,
    source_id: str,
    unit_id: str,
    start: int,
    stop: int,
    arm_joint_names: Sequence[str],
    calibrated_gripper_qpos: Floats,
    annotation: Mapping[str, object],
    calibration: Mapping[str, object],
) -> Path:
    """Write a new NPZ file with all of the episode's streams, and how one unit was cut from them.

    `annotation` and `calibration` are free-form JSON, in which arrays become lists. `calibration`
    must hold the matrices `world_from_base` and `reported_link_to_tcp`.
    """
    checks.instance("episode", episode, DroidEpisode)
    path = Path(destination)
    with checks.within(path):
        start, stop = droid.check_range(episode, start, stop)
        _matrices(calibration)
        metadata = {
            "schema": SCHEMA,
            "source_id": checks.text("source_id", source_id),
            "unit_id": checks.text("unit_id", unit_id),
            "source_revision": episode.sha256,
            "start": start,
            "stop": stop,
            "arm_joint_names": droid.arm_names(arm_joint_names),
            "annotation": _mapping("annotation", annotation),
            "calibration": calibration,
        }
        gripper = checks.array(_GRIPPER, calibrated_gripper_qpos, (len(episode.timestamps), None))
        arrays = {**_streams(episode), _GRIPPER: gripper, "metadata": _encode(metadata)}
    with files.write_once(path, folder=False) as draft:
        files.write_npz(draft, arrays)
    return path


def verify_droid_unit_evidence(
    evidence: StrPath, original_recording: StrPath, source: Real2SimTrajectory
) -> None:
    """Raise unless the evidence is of this recording, and `source` is the unit that it describes.

    Phases and the poses of the object and target are the caller's judgement, and are not verified.
    """
    checks.instance("source", source, Real2SimTrajectory)
    stored = files.read_arrays(Path(evidence))
    episode = droid.load_droid_episode(original_recording)
    with checks.within(evidence):
        metadata = _decode(stored.get("metadata"))
        if metadata["source_revision"] != episode.sha256:
            raise PrototypeError(
                f"{original_recording} does not have the SHA-256 digest given here. Pass the"
                " original recording, unchanged."
            )
        streams = _streams(episode)
        checks.keys("it", stored, (*streams, _GRIPPER, "metadata"))
        for name, stream in streams.items():
            if not checks.agree(stored[name], stream):
                raise PrototypeError(f"{name} differs from the recording. Save the evidence again.")
        gripper = checks.array(_GRIPPER, stored[_GRIPPER], (len(episode.timestamps), None))
        for name, expected in _described(source, episode, metadata, gripper).items():
            if not _same(getattr(source, name), expected):
                raise PrototypeError(
                    f"unit {source.unit_id!r} differs in {name} from the unit described here. Pass"
                    " its own evidence, or build it again from the recording."
                )


def _described(
    source: Real2SimTrajectory, episode: DroidEpisode, metadata: dict[str, Any], gripper: Floats
) -> dict[str, Any]:
    """Return the fields that the evidence decides. It does not name the gripper's joints."""
    return {
        "source_id": metadata["source_id"],
        "unit_id": metadata["unit_id"],
        "joint_names": droid.arm_names(metadata["arm_joint_names"])
        + source.joint_names[ARM_JOINTS:],
        "joint_units": ("rad",) * ARM_JOINTS + source.joint_units[ARM_JOINTS:],
        **droid.recorded_fields(episode, metadata["start"], metadata["stop"], gripper),
        **_matrices(metadata["calibration"]),
    }


def _same(found: object, expected: object) -> bool:
    if isinstance(expected, np.ndarray):
        return checks.agree(found, expected)
    return not isinstance(found, np.ndarray) and found == expected


def _streams(episode: DroidEpisode) -> dict[str, Any]:
    values = {field.name: getattr(episode, field.name) for field in fields(episode)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _mapping(name: str, value: object) -> Mapping[str, object]:
    if not isinstance(value, Mapping):
        raise PrototypeError(f"{name} must be a mapping of names to values.")
    return value


def _matrices(calibration: object) -> dict[str, Floats]:
    given = _mapping("calibration", calibration)
    if missing := [key for key in _CALIBRATED_FIELDS if key not in given]:
        raise PrototypeError(f"calibration lacks {missing[0]}. Add it as a 4x4 matrix.")
    return {field: checks.rigid(key, given[key]) for key, field in _CALIBRATED_FIELDS.items()}


def _encode(metadata: Mapping[str, object]) -> Any:
    try:
        data = json.dumps(metadata, sort_keys=True, allow_nan=False, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise PrototypeError(
            f"annotation and calibration must be plain JSON values: {first_line(error)}."
        ) from error
    files.check_readable("the metadata", len(data), MAX_MANIFEST_BYTES)
    return np.frombuffer(data, np.uint8)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not")


def _decode(array: Any) -> dict[str, Any]:
    fix = "Give a file that save_droid_unit_evidence wrote."
    if array is None or array.nbytes > MAX_MANIFEST_BYTES:
        raise PrototypeError(f"its metadata is missing, or above 1 MiB. {fix}")
    try:
        content = json.loads(array.tobytes())
    except (ValueError, RecursionError) as error:
        raise PrototypeError(f"its metadata is not JSON. {fix}") from error
    metadata = checks.keys("metadata", content, _KEYS)
    checks.choice("schema", metadata["schema"], [SCHEMA])
    return metadata
