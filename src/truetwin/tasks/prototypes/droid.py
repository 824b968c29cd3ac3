"""Source trajectories cut from an original DROID recording, with readings and commands apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core import storage
from truetwin.core.arrays import Bools, Floats
from truetwin.errors import LogError, PrototypeError
from truetwin.logs.formats import droid
from truetwin.tasks.prototypes import checks, files
from truetwin.tasks.prototypes.files import StrPath
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory, Skill

ARM_JOINTS = 7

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


@dataclass(frozen=True, eq=False)
class DroidEpisode:
    """The T rows of a `trajectory.h5`, on its own clock and with its skipped commands."""

    sha256: str  # Of the whole file.
    arm_qpos: Floats  # (T, 7) radians
    arm_qvel: Floats | None  # (T, 7)
    reported_poses: Floats  # (T, 7) the flange by the robot's own kinematics: metres, then xyzw
    gripper_closed_fraction: Floats  # (T,) 0 is open, 1 is closed
    arm_commands: Floats  # (T, 7)
    gripper_commands: Floats  # (T,)
    submitted: Bools  # (T,) whether the row's command was sent
    timestamps: Floats  # (T,) seconds from the first reading
    command_timestamps: Floats  # (T,) on the same clock

    def __post_init__(self) -> None:
        checks.sha256("sha256", self.sha256)
        qpos = checks.array("arm_qpos", self.arm_qpos, (None, ARM_JOINTS))
        if (rows := len(qpos)) < 2:
            raise PrototypeError(f"arm_qpos must have two samples or more, not {rows}.")
        checks.keep(
            self,
            arm_qpos=qpos,
            reported_poses=checks.poses("reported_poses", self.reported_poses, rows),
            arm_commands=checks.array("arm_commands", self.arm_commands, qpos.shape),
            submitted=checks.array("submitted", self.submitted, (rows,), bool),
        )
        if self.arm_qvel is not None:
            checks.keep(self, arm_qvel=checks.array("arm_qvel", self.arm_qvel, qpos.shape))
        for name in ("gripper_closed_fraction", "gripper_commands"):
            checks.keep(self, **{name: _fractions(name, getattr(self, name), rows)})
        for name in ("timestamps", "command_timestamps"):
            checks.keep(self, **{name: _ticking(name, getattr(self, name), rows)})


def load_droid_episode(
    trajectory: StrPath, *, max_samples: int = 200_000, max_array_bytes: int = 128 * storage.MIB
) -> DroidEpisode:
    """Read the robot's streams from a `trajectory.h5`. Both budgets are checked before any is."""
    path = Path(trajectory)
    max_samples = checks.whole("max_samples", max_samples, least=2)
    max_array_bytes = checks.whole("max_array_bytes", max_array_bytes, least=1)
    storage.check_size(path, _MAX_FILE_BYTES, PrototypeError)
    try:
        shapes = droid.h5_shapes(path, _ROW_SHAPES)
        with checks.within(path):
            _check_streams(shapes, max_samples, max_array_bytes)
        arrays = droid.read_h5(path, _ROW_SHAPES)
    except LogError as error:
        raise PrototypeError(str(error)) from error
    sha256 = files.digest_of(path)
    with checks.within(path):
        streams = {key: checks.array(key, arrays[key].reshape(s), s) for key, s in shapes.items()}
        pose, began_ms = streams[_POSE], streams[_READ_CLOCK][0]
        quaternions = Rotation.from_euler("xyz", pose[:, 3:].copy()).as_quat()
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


def build_droid_trajectory(
    episode: DroidEpisode,
    *,
    source_id: str,
    unit_id: str,
    skill_id: Skill,
    start: int,
    stop: int,
    arm_joint_names: Sequence[str],
    gripper_joint_names: Sequence[str],
    gripper_joint_units: Sequence[str],
    observed_gripper_qpos: Floats,
    phases: Sequence[PhaseAnnotation],
    world_from_base: Floats,
    reported_link_to_tcp: Floats,
    object_pose: Floats,
    target_pose: Floats | None,
    calibration_revision: str,
    annotation_revision: str,
    robot_geometry_sha256: str | None = None,
    object_geometry_sha256: str | None = None,
    target_geometry_sha256: str | None = None,
) -> Real2SimTrajectory:
    """Make a measured source from the rows `start:stop`, none of whose commands was skipped.

    Args:
        observed_gripper_qpos: (T, G) the gripper's *readings* for the whole episode, converted by
            the caller to the joints in `gripper_joint_names`.
        phases: Counted from `start`.
        reported_link_to_tcp: The TCP in the frame of the flange, which is what DROID reports.
    """
    checks.instance("episode", episode, DroidEpisode)
    with checks.within(f"Unit {unit_id!r}"):
        arm = arm_names(arm_joint_names)
        fingers = checks.names("gripper_joint_names", gripper_joint_names)
        if not fingers:
            raise PrototypeError("gripper_joint_names is empty. Name the gripper's joints.")
        units = checks.items("gripper_joint_units", gripper_joint_units, str)
        shape = len(episode.timestamps), len(fingers)
        gripper = checks.array("observed_gripper_qpos", observed_gripper_qpos, shape)
        recorded = recorded_fields(episode, start, stop, gripper)
        world_from_base = checks.rigid("world_from_base", world_from_base)
        reported_link_to_tcp = checks.rigid("reported_link_to_tcp", reported_link_to_tcp)
    return Real2SimTrajectory(
        **recorded,
        source_id=source_id,
        unit_id=unit_id,
        skill_id=skill_id,
        joint_names=arm + fingers,
        joint_units=("rad",) * ARM_JOINTS + units,
        phases=checks.items("phases", phases, PhaseAnnotation),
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


def arm_names(given: object) -> tuple[str, ...]:
    names = checks.names("arm_joint_names", given)
    if len(names) != ARM_JOINTS:
        raise PrototypeError(f"arm_joint_names must name seven joints, not {len(names)}.")
    return names


def check_range(episode: DroidEpisode, start: object, stop: object) -> tuple[int, int]:
    first = checks.whole("start", start)
    end = checks.whole("stop", stop, least=first + 2)
    if end > (rows := len(episode.timestamps)):
        raise PrototypeError(f"stop must be within the episode's {rows} rows, not {end}.")
    return first, end


def recorded_fields(
    episode: DroidEpisode, start: int, stop: int, gripper_qpos: Floats
) -> dict[str, Any]:
    """Return the fields of a source trajectory that the recording decides, not its annotation."""
    start, stop = check_range(episode, start, stop)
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


def _fractions(name: str, value: object, rows: int) -> Floats:
    values: Floats = checks.array(name, value, (rows,))
    if (bad := np.flatnonzero(np.abs(values - 0.5) > 0.5 + _FRACTION_SLACK)).size:
        raise PrototypeError(
            f"{name} must be from 0 (open) to 1 (closed), not {values[bad[0]]:g} in row {bad[0]}."
        )
    return values


def _ticking(name: str, value: object, rows: int) -> Floats:
    times = checks.clock(name, value, rows)
    if (still := np.flatnonzero(np.diff(times) == 0)).size:
        raise PrototypeError(f"{name} stand still at sample {still[0] + 1}. Repair the clock.")
    return times
