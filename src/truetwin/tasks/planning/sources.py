"""From an annotated demonstration to the motion prototypes of its skills."""

import itertools
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from truetwin.core import storage
from truetwin.core.arrays import Floats
from truetwin.errors import TaskError
from truetwin.robots.mimics import mimics_of
from truetwin.robots.poses import inverse, to_vectors
from truetwin.robots.robot import Robot
from truetwin.robots.topology import is_slide
from truetwin.tasks.annotation.holds import SHORTEST_PHASE, Seen
from truetwin.tasks.prototypes.bundles import prepare_prototype
from truetwin.tasks.prototypes.joints import JointSpec
from truetwin.tasks.prototypes.normalize import normalize_trajectory
from truetwin.tasks.prototypes.prototype import SkillMotionPrototype, build_motion_prototype
from truetwin.tasks.prototypes.trajectory import PhaseAnnotation, Real2SimTrajectory
from truetwin.tasks.recorder.sources import attach_bundle
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.scenery import resting_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.pick import as_seen
from truetwin.tasks.skills.skill import ArmSkill
from truetwin.tasks.supplied import SuppliedBundle
from truetwin.tasks.task import Move, Planning

_COMMANDS = "joint positions, in the units of qpos"


@dataclass(frozen=True, eq=False)
class Unit:
    """One skill of one demonstration, on the control grid."""

    name: str  # of its bundle within a dataset
    phases: tuple[str, ...]  # our names for its own
    prototype: SkillMotionPrototype
    readings: Floats  # (samples, the twin's joints)
    sent_opening: Floats  # (samples,) as commanded
    joints: tuple[JointSpec, ...]
    period_s: float
    supplied: SuppliedBundle | None = None

    def save(self, folder: Path) -> None:
        """Write its bundle, or copy the user's own with its evidence."""
        if self.supplied:
            attach_bundle(self.supplied.folder, folder / self.name, *self.supplied.evidence)
            return
        prepare_prototype(
            self.prototype.unit.source,
            joints=self.joints,
            control_dt=self.period_s,
            directory=folder / self.name,
            event_tolerance_s=self.period_s / 2,
        )


def units_of(
    seen: Seen, move: Move, skill: ArmSkill, scene: Tabletop, planning: Planning, label: str
) -> list[Unit]:
    """Return the parts of one move that its log has."""
    events, gripper, episode = rows_of(seen, move), scene.gripper, seen.episode
    robot, item, given = gripper.robot, scene.item_named(move.object), move.frames.model_dump()
    picked, target = (
        as_seen(scene, move, spot, seen.tool[row])
        if skill.lifts
        else resting_pose(spot, item, scene)
        for spot, row in ((move.pick, events.lift), (move.place, events.release))
    )
    carried = seen.tool @ inverse(seen.tool[events.lift]) @ picked
    spans = {n: (a, b + (b == events.end)) for n, (a, b) in events.phases().items() if n in given}
    joints, units = _joint_specs(robot), list[Unit]()
    for kind, phases in skill.units.items():
        if not spans.keys() >= phases.keys():
            break
        first, stop = spans[next(iter(phases))][0], spans[list(phases)[-1]][1]
        annotations = tuple(
            PhaseAnnotation(
                name,
                spans[ours][0] - first,
                spans[ours][1] - first,
                sort,
                reference,
                operators_of(ours, skill, planning),
                authority_of(ours, planning),
            )
            for ours, (name, sort, reference) in phases.items()
        )
        source = Real2SimTrajectory(
            source_id=episode.name,
            source_revision=seen.digest,
            unit_id=f"{label}-{kind}",
            skill_id=kind,
            origin="measured",
            joint_names=robot.joint_names,
            joint_units=tuple("m" if slides else "rad" for slides in robot.slides),
            qpos=episode.position[first:stop],
            timestamps=episode.time_s[first:stop],
            time_unit="s",
            phases=annotations,
            eef_poses=to_vectors(seen.tool[first:stop]),
            pose_length_unit="m",
            quaternion_order="wxyz",
            pose_origin="fk_derived",
            world_from_pose_frame=np.eye(4),
            observed_link_to_tcp=np.eye(4),
            object_pose=carried[first] if units else picked,
            target_pose=target if units else None,
            commands=None if seen.commands is None else seen.commands[first : stop - 1],
            command_representation=_COMMANDS if seen.is_commanded else None,
            command_alignment="between_states" if seen.is_commanded else None,
            annotation_revision=storage.digest(move.model_dump_json().encode())[:16],
            robot_geometry_sha256=gripper.digest,
            object_geometry_sha256=scene.object_digests[item],
            target_geometry_sha256=scene.support_digest,
        )
        unit = normalize_trajectory(
            source, joints=joints, control_dt=scene.period_s, event_tolerance_s=scene.period_s / 2
        )
        for ours, phase in zip(phases, unit.phases, strict=True):
            if phase.stop - phase.start < SHORTEST_PHASE:
                raise TaskError(
                    f"the phase {ours} is too short for a rate of {1 / scene.period_s:g} fps."
                )
        sent = unit.report.time_map.blend(seen.sent_opening[first:stop, None])[:, 0]
        name = f"sources/{source.unit_id}"
        units.append(
            Unit(
                name,
                tuple(phases),
                build_motion_prototype(unit),
                unit.qpos[:, : len(robot.joint_names)],
                sent,
                joints,
                scene.period_s,
            )
        )
    return units


def supplied_units(
    seen: Seen,
    move: Move,
    skill: ArmSkill,
    bundles: Sequence[SuppliedBundle],
    period_s: float,
    label: str,
) -> list[Unit]:
    """Return a user's own bundles of one move, which the task must still describe."""
    starts = [own.first + phase.start for own in bundles for phase in own.prototype.unit.phases]
    if list(move.frames.model_dump().values())[:-1] != starts or move.skipped:
        raise TaskError(
            "its frames are not those of its bundles. Change those, and annotate again."
        )
    if abs(seen.period_s / period_s - 1) > 1e-3:
        raise TaskError(
            f"its bundles have {1 / seen.period_s:.4g} fps. Set the task's fps to that."
        )
    units = []
    for own, (kind, phases) in zip(bundles, skill.units.items(), strict=False):
        rows = slice(own.first, own.first + len(own.prototype.unit.qpos))
        motion = own.prototype, seen.episode.position[rows], seen.sent_opening[rows]
        units.append(Unit(f"sources/{label}-{kind}", tuple(phases), *motion, (), period_s, own))
    return units


def rows_of(seen: Seen, move: Move) -> Events:
    """Return a move's events among the rows that have a reading, if each phase is long enough."""
    numbers, given = seen.episode.frame_numbers, move.at
    if given.end > numbers[-1]:
        raise TaskError(f"end is frame {given.end}, but the last frame is {numbers[-1]}.")
    events = Events(*np.searchsorted(numbers, astuple(given)).tolist())
    for (name, (first, stop)), frames in zip(
        events.phases().items(), itertools.pairwise(astuple(given)), strict=True
    ):
        if stop - first < SHORTEST_PHASE and getattr(move.frames, name) is not None:
            raise TaskError(
                f"the phase {name} is too short: it runs from frame {frames[0]} to {frames[1]},"
                f" and needs at least {SHORTEST_PHASE} frames."
            )
    return events


def operators_of(phase: str, skill: ArmSkill, planning: Planning) -> tuple[str, ...]:
    """Return the ways in which plans may vary a phase."""
    may_vary = phase in planning.vary_phases and (skill.lifts or phase != "transport")
    operators = ("joint_residual", "task_space_residual") * may_vary
    return operators + ("retime",) * (phase in planning.retime_phases)


def authority_of(phase: str, planning: Planning) -> Literal["qpos", "eef_pose"]:
    """Return which of the demonstrated streams a phase follows."""
    chosen = next((value for key, value in planning.phase_authority.items() if key == phase), None)
    return (chosen or "eef_pose") if planning.authority == "hybrid" else planning.authority


def _joint_specs(robot: Robot) -> tuple[JointSpec, ...]:
    """Return the driven joints, and then those that mimic them."""
    model, driven = robot.model, robot.joint_ids.tolist()

    def spec(joint: int) -> JointSpec:
        name = model.joint(joint).name or f"joint {joint}"
        return JointSpec(name, "prismatic" if is_slide(model, joint) else "revolute")

    followers = [
        replace(
            spec(k),
            mimic_driver=spec(mimic.leader).name,
            mimic_multiplier=mimic.multiplier,
            mimic_offset=mimic.offset,
        )
        for k, mimic in mimics_of(model, driven).items()
    ]
    return (*map(spec, driven), *followers)
