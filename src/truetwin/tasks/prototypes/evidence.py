"""The record of how a source trajectory was cut from a DROID recording, and its verification."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, InstanceOf, TypeAdapter

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError, first_line
from truetwin.tasks.prototypes import checks, droid, files
from truetwin.tasks.prototypes.checks import Rigid, Text, Whole
from truetwin.tasks.prototypes.droid import ARM_JOINTS, ArmNames, DroidEpisode
from truetwin.tasks.prototypes.files import MAX_MANIFEST_BYTES, StrPath
from truetwin.tasks.prototypes.trajectory import Real2SimTrajectory

_GRIPPER = "calibrated_gripper_qpos"
_Rows = Annotated[Floats, checks.array(None, None)]


class _Calibration(BaseModel):
    """The two matrices among a calibration's free-form keys."""

    world_from_base: Rigid
    reported_link_to_tcp: Rigid


class _Cut(storage.Record):
    """The evidence's `metadata`: how one unit was cut from the recording."""

    schema_: Literal["droid-unit-evidence/v1"] = Field(alias="schema")
    source_id: Text
    unit_id: Text
    source_revision: checks.Sha256
    start: Whole
    stop: Whole
    arm_joint_names: ArmNames
    annotation: Any
    calibration: _Calibration


@checks.arguments
def save_droid_unit_evidence(
    episode: InstanceOf[DroidEpisode],
    destination: StrPath,
    *,
    source_id: Text,
    unit_id: Text,
    start: Whole,
    stop: Whole,
    arm_joint_names: ArmNames,
    calibrated_gripper_qpos: _Rows,
    annotation: Mapping[Any, object],
    calibration: Mapping[Any, object],
) -> Path:
    """Write a new NPZ file with all of the episode's streams, and how one unit was cut from them.

    `annotation` and `calibration` are free-form JSON, in which arrays become lists. `calibration`
    must hold the matrices `world_from_base` and `reported_link_to_tcp`.
    """
    path = Path(destination)
    with checks.within(path):
        droid.check_range(episode, start, stop)
        checks.check_shape(_GRIPPER, calibrated_gripper_qpos, (len(episode.timestamps), None))
        metadata = {
            "schema": "droid-unit-evidence/v1",
            "source_id": source_id,
            "unit_id": unit_id,
            "source_revision": episode.sha256,
            "start": start,
            "stop": stop,
            "arm_joint_names": arm_joint_names,
            "annotation": annotation,
            "calibration": calibration,
        }
        _Cut.model_validate(metadata)
        arrays = _streams(episode) | {
            _GRIPPER: calibrated_gripper_qpos,
            "metadata": _encode(metadata),
        }
    with files.write_once(path, folder=False) as draft:
        files.write_npz(draft, arrays)
    return path


@checks.arguments
def verify_droid_unit_evidence(
    evidence: StrPath, original_recording: StrPath, source: InstanceOf[Real2SimTrajectory]
) -> None:
    """Raise unless the evidence is of this recording, and `source` is the unit that it describes.

    Phases and the poses of the object and target are the caller's judgement, and are not verified.
    """
    stored = files.read_arrays(Path(evidence))
    episode = droid.load_droid_episode(original_recording)
    with checks.within(evidence):
        cut = _decode(stored.get("metadata"))
        if cut.source_revision != episode.sha256:
            raise PrototypeError(
                f"{original_recording} does not have the SHA-256 digest given here. Pass the"
                " original recording, unchanged."
            )
        _compare(stored, cut, episode, source)


def check_unit_evidence(evidence: Path, source: Real2SimTrajectory) -> None:
    """Raise unless `source` is the unit that the evidence describes. No recording is needed."""
    stored = files.read_arrays(evidence)
    with checks.within(evidence):
        cut = _decode(stored.get("metadata"))
        streams: dict[str, Any] = {f.name: stored.get(f.name) for f in fields(DroidEpisode)}
        streams["sha256"] = cut.source_revision
        _compare(stored, cut, DroidEpisode(**streams), source)


def _compare(
    stored: Mapping[str, Any], cut: _Cut, episode: DroidEpisode, source: Real2SimTrajectory
) -> None:
    streams = _streams(episode)
    checks.check_names(stored, (*streams, _GRIPPER, "metadata"))
    for name, stream in streams.items():
        if not checks.agree(stored[name], stream):
            raise PrototypeError(f"{name} differs from the recording. Save the evidence again.")
    with checks.within(_GRIPPER):
        gripper = TypeAdapter(_Rows).validate_python(stored[_GRIPPER])
    checks.check_shape(_GRIPPER, gripper, (len(episode.timestamps), None))
    for name, expected in _described(source, episode, cut, gripper).items():
        if not _same(getattr(source, name), expected):
            raise PrototypeError(
                f"unit {source.unit_id!r} differs in {name} from the unit described here. Pass its"
                " own evidence, or build it again from the recording."
            )


def _described(
    source: Real2SimTrajectory, episode: DroidEpisode, cut: _Cut, gripper: Floats
) -> dict[str, Any]:
    """Return the fields that the evidence decides. It does not name the gripper's joints."""
    return {
        "source_id": cut.source_id,
        "unit_id": cut.unit_id,
        "joint_names": (*cut.arm_joint_names, *source.joint_names[ARM_JOINTS:]),
        "joint_units": (*droid.ARM_UNITS, *source.joint_units[ARM_JOINTS:]),
        **droid.recorded_fields(episode, cut.start, cut.stop, gripper),
        "world_from_pose_frame": cut.calibration.world_from_base,
        "observed_link_to_tcp": cut.calibration.reported_link_to_tcp,
    }


def _same(found: object, expected: object) -> bool:
    if isinstance(expected, np.ndarray):
        return checks.agree(found, expected)
    return not isinstance(found, np.ndarray) and found == expected


def _streams(episode: DroidEpisode) -> dict[str, Any]:
    values = {field.name: getattr(episode, field.name) for field in fields(episode)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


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


def _decode(array: Any) -> _Cut:
    if array is None or array.nbytes > MAX_MANIFEST_BYTES:
        raise PrototypeError(
            "its metadata is missing, or above 1 MiB. Give a file that save_droid_unit_evidence"
            " wrote."
        )
    return _Cut.model_validate(storage.parse_json(array.tobytes(), "its metadata", PrototypeError))
