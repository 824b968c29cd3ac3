"""Bring a source trajectory to SI units, the world frame, a model's joints and an even clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.core.storage import MIB
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks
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

    def __post_init__(self) -> None:
        columns, corrections = tuple(self.joint_source_indices), tuple(self.corrections)
        checks.keep(self, joint_source_indices=columns, corrections=corrections)


@dataclass(frozen=True, eq=False)
class NormalizedReal2SimUnit:
    """A source trajectory as M samples of all K joints of a model, one each control period."""

    source: Real2SimTrajectory
    joint_names: tuple[str, ...]
    qpos: Floats  # (M, K) radians and metres
    initial_qpos: Floats  # (K,)
    timestamps: Floats  # (M,) seconds from 0
    phases: tuple[PhaseAnnotation, ...]
    world_tcp: Floats | None  # (M, 4, 4)
    raw_qvel: Floats | None  # As in the source: its samples, its joints and its units.
    report: NormalizationReport

    def __post_init__(self) -> None:
        names = checks.names("joint_names", self.joint_names)
        qpos = checks.array("qpos", self.qpos, (None, len(names)))
        checks.keep(
            self,
            joint_names=names,
            qpos=qpos,
            initial_qpos=checks.array("initial_qpos", self.initial_qpos, (len(names),)),
            timestamps=checks.clock("timestamps", self.timestamps, len(qpos)),
            phases=checks.items("phases", self.phases, PhaseAnnotation),
        )
        if self.world_tcp is not None:
            poses = checks.array("world_tcp", self.world_tcp, (len(qpos), 4, 4))
            checks.keep(self, world_tcp=poses)
        if self.raw_qvel is not None:
            checks.keep(self, raw_qvel=checks.array("raw_qvel", self.raw_qvel, (None, None)))


def normalize_trajectory(
    source: Real2SimTrajectory,
    *,
    joints: Sequence[JointSpec],
    control_dt: float,
    event_tolerance_s: float = 1e-6,
    mimic_tolerance: float = 1e-6,
    max_samples: int = MAX_SAMPLES,
    max_output_bytes: int = MAX_OUTPUT_BYTES,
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
    checks.instance("source", source, Real2SimTrajectory)
    with checks.within(f"Unit {source.unit_id!r}"):
        control_dt = checks.number("control_dt", control_dt)
        if control_dt <= 0:
            raise PrototypeError(f"control_dt must be above 0, not {control_dt:g}.")
        event_tolerance_s = checks.number("event_tolerance_s", event_tolerance_s, least=0)
        mimic_tolerance = checks.number("mimic_tolerance", mimic_tolerance, least=0)
        layout = JointLayout(source, joints)
        count = count_ticks(source, control_dt, checks.whole("max_samples", max_samples, least=2))
        budget = checks.whole("max_output_bytes", max_output_bytes, least=1)
        _check_memory(source, count, len(layout.names), budget)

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
    link = np.tile(np.eye(4), (len(turn), 1, 1))
    link[:, :3, :3] = (before * Rotation.from_rotvec(turn)).as_matrix()
    link[:, :3, 3] = time_map.blend(source.eef_poses[:, :3]) / per_metre
    return source.world_from_pose_frame @ link @ source.observed_link_to_tcp
