"""Source trajectories cut from an original DROID recording, with readings and commands apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, InstanceOf
from scipy.spatial.transform import Rotation

from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats
from truetwin.errors import LogError, PrototypeError
from truetwin.logs.formats import droid
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import Items, Names, Rigid, Whole, array
from truetwin.tasks.prototypes.files import StrPath
from truetwin.tasks.prototypes.trajectory import (
    JointUnit,
    PhaseAnnotation,
    Real2SimTrajectory,
    Skill,
)

ARM_JOINTS = 7
ARM_UNITS: Sequence[JointUnit] = ["rad"] * ARM_JOINTS

_VELOCITY = "observation/robot_state/joint_velocities"
_POSE = "observation/robot_state/cartesian_position"
_READ_CLOCK, _, _COMMAND_CLOCK = droid.H5_CLOCKS
_ROW_SHAPES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((droid.H5_STATE, droid.H5_ACTION, _VELOCITY), (ARM_JOINTS,)),
    _POSE: (6,),
    **dict.fromkeys((*droid.H5_GRIPPERS, _READ_CLOCK, _COMMAND_CLOCK, *droid.H5_FLAGS), ()),
}
_MAX_FILE_BYTES = 65_536 * storage.MIB  # It may hold images. They are hashed, and never loaded.
_FRACTION_SLACK = 0.01  # The fraction comes from a measured width, which can overshoot.


def _fractions(values: Floats) -> Floats:
    if (bad := np.flatnonzero(np.abs(values - 0.5) > 0.5 + _FRACTION_SLACK)).size:
        raise PrototypeError(
            f"it must be from 0 (open) to 1 (closed), not {values[bad[0]]:g} in row {bad[0]}."
        )
    return values


def _ticking(times: Floats) -> Floats:
    if (still := np.flatnonzero(np.diff(times) == 0)).size:
        raise PrototypeError(f"they stand still at sample {still[0] + 1}. Repair the clock.")
    return times


def _seven(names: Sequence[str]) -> Sequence[str]:
    if len(names) != ARM_JOINTS:
        raise PrototypeError(f"it must name seven joints, not {len(names)}.")
    return names


ArmNames = Annotated[Names, AfterValidator(_seven)]
_ArmRows = Annotated[Floats, array("N", ARM_JOINTS), checks.TWO_SAMPLES]
_Fractions = Annotated[Floats, array("N"), AfterValidator(_fractions)]
_Times = Annotated[checks.Clock, AfterValidator(_ticking)]


@dataclass(frozen=True, eq=False)
class DroidEpisode:
    """The N rows of a `trajectory.h5`, on its own clock and with its skipped commands."""

    sha256: checks.Sha256  # Of the whole file.
    arm_qpos: _ArmRows  # radians
    arm_qvel: _ArmRows | None
    reported_poses: checks.Poses  # the flange by the robot's own kinematics: metres, then xyzw
    gripper_closed_fraction: _Fractions  # 0 is open, 1 is closed
    arm_commands: _ArmRows
    gripper_commands: _Fractions
    submitted: Annotated[Bools, array("N", dtype=bool)]  # whether the row's command was sent
    timestamps: _Times  # seconds from the first reading
    command_timestamps: _Times  # on the same clock

    def __post_init__(self) -> None:
        with checks.within("The episode"):
            checks.fields(self)


@checks.arguments
def load_droid_episode(
    trajectory: StrPath, *, max_samples: Whole = 200_000, max_array_bytes: Whole = 128 * storage.MIB
) -> DroidEpisode:
    """Read the robot's streams from a `trajectory.h5`. Both budgets are checked before any is."""
    path = Path(trajectory)
    storage.check_size(path, _MAX_FILE_BYTES, PrototypeError)
    try:
        shapes = droid.h5_shapes(path, _ROW_SHAPES)
        with checks.within(path):
            _check_streams(shapes, max_samples, max_array_bytes)
        arrays = droid.read_h5(path, _ROW_SHAPES)
    except LogError as error:
        raise PrototypeError(str(error)) from error
    sha256 = storage.file_digest(path)
    with checks.within(path):
        streams = {key: arrays[key].reshape(shape) for key, shape in shapes.items()}
        for key, stream in streams.items():
            checks.check_finite(key, stream)
        pose, began_ms = streams[_POSE], streams[_READ_CLOCK][0]
        quaternions = Rotation.from_euler("xyz", pose[:, 3:]).as_quat()
        gripper, gripper_commands = (streams[key] for key in droid.H5_GRIPPERS)
        return DroidEpisode(
            sha256=sha256,
            arm_qpos=streams[droid.H5_STATE],
            arm_qvel=streams.get(_VELOCITY),
            reported_poses=np.hstack([pose[:, :3], quaternions]),
            gripper_closed_fraction=gripper,
            arm_commands=streams[droid.H5_ACTION],
            gripper_commands=gripper_commands,
            submitted=~droid.skipped_rows(arrays),
            timestamps=(streams[_READ_CLOCK] - began_ms) / 1000,
            command_timestamps=(streams[_COMMAND_CLOCK] - began_ms) / 1000,
        )


@checks.arguments
def build_droid_trajectory(
    episode: InstanceOf[DroidEpisode],
    *,
    source_id: str,
    unit_id: str,
    skill_id: Skill,
    start: Whole,
    stop: Whole,
    arm_joint_names: ArmNames,
    gripper_joint_names: Names,
    gripper_joint_units: Items[JointUnit],
    observed_gripper_qpos: Annotated[Floats, array(None, None)],
    phases: Items[InstanceOf[PhaseAnnotation]],
    world_from_base: Rigid,
    reported_link_to_tcp: Rigid,
    object_pose: Rigid | None,
    target_pose: Rigid | None,
    calibration_revision: str,
    annotation_revision: str,
    robot_geometry_sha256: str | None = None,
    object_geometry_sha256: str | None = None,
    target_geometry_sha256: str | None = None,
) -> Real2SimTrajectory:
    """Make a measured source from the rows `start:stop`, none of whose commands was skipped.

    Args:
        observed_gripper_qpos: (N, G) the gripper's *readings* for the whole episode, converted by
            the caller to the joints in `gripper_joint_names`.
        phases: Counted from `start`.
        reported_link_to_tcp: The TCP in the frame of the flange, which is what DROID reports.
    """
    with checks.within(f"Unit {unit_id!r}"):
        if not gripper_joint_names:
            raise PrototypeError("gripper_joint_names is empty. Name the gripper's joints.")
        shape = len(episode.timestamps), len(gripper_joint_names)
        checks.check_shape("observed_gripper_qpos", observed_gripper_qpos, shape)
        recorded = recorded_fields(episode, start, stop, observed_gripper_qpos)
    return Real2SimTrajectory(
        **recorded,
        source_id=source_id,
        unit_id=unit_id,
        skill_id=skill_id,
        joint_names=(*arm_joint_names, *gripper_joint_names),
        joint_units=(*ARM_UNITS, *gripper_joint_units),
        phases=phases,
        world_from_pose_frame=world_from_base,
        observed_link_to_tcp=reported_link_to_tcp,
        object_pose=object_pose,
        target_pose=target_pose,
        calibration_revision=calibration_revision,
        annotation_revision=annotation_revision,
        robot_geometry_sha256=robot_geometry_sha256,
        object_geometry_sha256=object_geometry_sha256,
        target_geometry_sha256=target_geometry_sha256,
    )


def check_range(episode: DroidEpisode, start: int, stop: int) -> None:
    """Refuse a range of less than two rows, or one that leaves the episode."""
    if stop < start + 2:
        raise PrototypeError(f"stop must be {start + 2} or more, not {stop}.")
    if stop > (rows := len(episode.timestamps)):
        raise PrototypeError(f"stop must be within the episode's {rows} rows, not {stop}.")


def recorded_fields(
    episode: DroidEpisode, start: int, stop: int, gripper_qpos: Floats
) -> dict[str, Any]:
    """Return the fields of a source trajectory that the recording decides, not its annotation."""
    check_range(episode, start, stop)
    # Command k goes out between readings k and k + 1, so the last row's belongs to the next unit.
    states, steps = slice(start, stop), slice(start, stop - 1)
    if (skipped := np.flatnonzero(~episode.submitted[steps])).size:
        raise PrototypeError(
            f"the command of row {start + skipped[0]} was skipped, not submitted. Choose a start"
            " and stop that leave it out."
        )
    qpos = np.hstack([episode.arm_qpos[states], gripper_qpos[states]])
    return {
        "source_revision": episode.sha256,
        "origin": "measured",
        "qpos": qpos,
        "initial_observed_qpos": qpos[0],
        "qvel": None,  # The gripper's was not measured, and zeros would pass for a reading.
        "timestamps": episode.timestamps[states] - episode.timestamps[start],
        "time_unit": "s",
        "eef_poses": episode.reported_poses[states],
        "pose_length_unit": "m",
        "quaternion_order": "xyzw",
        "pose_origin": "fk_derived",
        "commands": np.column_stack([episode.arm_commands[steps], episode.gripper_commands[steps]]),
        # Stored units are verified against this text, so its wording is fixed.
        "command_representation": "arm targets in rad, then the gripper's closed fraction",
        "command_alignment": "between_states",
    }


def _check_streams(shapes: dict[str, tuple[int, ...]], max_samples: int, max_bytes: int) -> None:
    optional = [_VELOCITY, *(droid.H5_FLAGS if shapes.keys() & droid.H5_FLAGS else ())]
    if missing := [key for key in _ROW_SHAPES if key not in shapes and key not in optional]:
        raise PrototypeError(
            f"{missing[0]} is not stored in it. Give the trajectory.h5 that DROID's recorder wrote."
        )
    rows = shapes[droid.H5_STATE][0]
    if not 2 <= rows <= max_samples:
        raise PrototypeError(f"it must have 2 to max_samples ({max_samples:,}) rows, not {rows:,}.")
    for key, shape in shapes.items():
        if shape != (expected := (rows, *_ROW_SHAPES[key])):
            raise PrototypeError(f"{key} must have the shape {expected}, not {shape}.")
    if (needed := 8 * sum(map(math.prod, shapes.values()))) > max_bytes:
        raise PrototypeError(
            f"its streams need {needed:,} bytes, more than max_array_bytes ({max_bytes:,}). Raise"
            " the limit."
        )
