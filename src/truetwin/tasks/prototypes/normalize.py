"""Bring a source trajectory to SI units, the world frame, a model's joints and an even clock."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import InstanceOf
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.core.storage import MIB
from truetwin.errors import PrototypeError
from truetwin.robots.poses import pose_of
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import Items, array
from truetwin.tasks.prototypes.joints import JointLayout, JointSpec
from truetwin.tasks.prototypes.timing import TrajectoryTimeMap, count_ticks, map_to_grid
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory

MAX_SAMPLES = 1_000_000
MAX_OUTPUT_BYTES = 256 * MIB


@dataclass(frozen=True, eq=False)
class NormalizationReport:
    """What normalisation did to the source."""

    joint_source_indices: tuple[int | None, ...]  # Each joint's column in the source, if any.
    corrections: tuple[str, ...]  # Bundles store and verify these, so their wording is fixed.
    time_map: TrajectoryTimeMap
    initial_state_origin: str  # observed, first_measured_sample or reference_assumption


@dataclass(frozen=True, eq=False)
class NormalizedReal2SimUnit:
    """A source trajectory as M samples of all K joints of a model, one each control period."""

    source: InstanceOf[Real2SimTrajectory]
    joint_names: checks.Names
    qpos: Annotated[Floats, array("M", "K")]  # radians and metres
    initial_qpos: Annotated[Floats, array("K")]
    timestamps: Annotated[Floats, array("M")]  # seconds from 0
    phases: Items[InstanceOf[PhaseAnnotation]]
    world_tcp: Annotated[Floats, array("M", 4, 4)] | None
    raw_qvel: Annotated[Floats, array("N", "J")] | None  # the source's samples, joints and units
    report: InstanceOf[NormalizationReport]

    def __post_init__(self) -> None:
        with checks.within("Once normalised"):
            checks.fields(self)


@checks.arguments
def normalize_trajectory(
    source: InstanceOf[Real2SimTrajectory],
    *,
    joints: Items[InstanceOf[JointSpec]],
    control_dt: checks.Period,
    event_tolerance_s: checks.Tolerance = 1e-6,
    mimic_tolerance: checks.Tolerance = 1e-6,
    max_samples: checks.Whole = MAX_SAMPLES,
    max_output_bytes: checks.Whole = MAX_OUTPUT_BYTES,
) -> NormalizedReal2SimUnit:
    """Resample a source for a model with these `joints`, commanded every `control_dt` seconds.

    Args:
        event_tolerance_s: How far the start of a phase, or the last sample, may move to reach the
            grid. Half a period admits any clock. A phase that would vanish is always refused.
        mimic_tolerance: How far a recorded mimic joint may be from its rule, in radians or metres.
        max_samples: The longest grid to make.
        max_output_bytes: The most that the result and its working arrays may need, by an estimate
            made before any of them exists.
    """
    with checks.within(f"Unit {source.unit_id!r}"):
        layout = JointLayout(source, joints)
        count = count_ticks(source, control_dt, max_samples)
        _check_memory(source, count, len(layout.names), max_output_bytes)

        time_map, duplicates = map_to_grid(source, control_dt, event_tolerance_s)
        qpos = time_map.blend(layout.convert("qpos", source.qpos, mimic_tolerance))
        initial_qpos, initial_origin = _initial_state(source, layout, mimic_tolerance)
        corrections = layout.corrections()
        if duplicates:
            corrections.append(f"duplicate samples merged: {duplicates}")
        bounds = [*time_map.execution_event_indices[:-1].tolist(), count]
        return NormalizedReal2SimUnit(
            source=source,
            joint_names=layout.names,
            qpos=qpos,
            initial_qpos=initial_qpos,
            timestamps=np.arange(count) * control_dt,
            phases=tuple(
                replace(phase, start=bounds[k], stop=bounds[k + 1])
                for k, phase in enumerate(source.phases)
            ),
            world_tcp=_world_tcp(source, time_map),
            raw_qvel=source.qvel,
            report=NormalizationReport(
                layout.source_indices, tuple(corrections), time_map, initial_origin
            ),
        )


def _check_memory(source: Real2SimTrajectory, count: int, joints: int, budget: int) -> None:
    # Numbers alive at once for each sample, with a margin: clocks and maps, joints, then poses.
    width = 16 + 5 * joints + (0 if source.eef_poses is None else 80)
    needed = 8 * width * (count + len(source.qpos))
    if needed > budget:
        raise PrototypeError(
            f"{count:,} samples of {joints} joints may need {needed:,} bytes, more than"
            f" max_output_bytes ({budget:,}). Shorten the unit, or raise the limit."
        )


def _initial_state(
    source: Real2SimTrajectory, layout: JointLayout, mimic_tolerance: float
) -> tuple[Floats, str]:
    if source.initial_observed_qpos is not None:
        label, row, origin = "initial_observed_qpos", source.initial_observed_qpos, "observed"
    elif source.origin == "measured":
        label, row, origin = "qpos", source.qpos[0], "first_measured_sample"
    else:
        label, row, origin = "qpos", source.qpos[0], "reference_assumption"
    return layout.convert(label, row[None], mimic_tolerance)[0], origin


def _world_tcp(source: Real2SimTrajectory, time_map: TrajectoryTimeMap) -> Floats | None:
    if source.eef_poses is None:
        return None
    assert source.world_from_pose_frame is not None
    assert source.observed_link_to_tcp is not None
    before, after = (
        Rotation.from_quat(source.eef_poses[k, 3:], scalar_first=source.quaternion_order == "wxyz")
        for k in (time_map.left, time_map.right)
    )
    # A rotation vector takes the short way round, whatever the signs of the quaternions.
    turn = time_map.weight[:, None] * (before.inv() * after).as_rotvec()
    per_metre = 1000 if source.pose_length_unit == "mm" else 1
    position_m = time_map.blend(source.eef_poses[:, :3]) / per_metre
    link = pose_of((before * Rotation.from_rotvec(turn)).as_matrix(), position_m)
    return source.world_from_pose_frame @ link @ source.observed_link_to_tcp
