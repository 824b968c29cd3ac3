"""From an annotated demonstration to the motion prototypes of its skills."""

import itertools
from dataclasses import astuple, dataclass, replace
from pathlib import Path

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
from truetwin.tasks.prototypes.trajectory import (
    PhaseAnnotation,
    PhaseKind,
    Real2SimTrajectory,
    Reference,
    Skill,
)
from truetwin.tasks.scene.acceptance import Events
from truetwin.tasks.scene.scenery import spot_pose
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.task import Move, Planning, Spot

_COMMANDS = "joint positions, in the units of qpos"

# Each skill's phases: ours, then the bundle's name, kind and reference for it.
SKILLS: dict[Skill, dict[str, tuple[str, PhaseKind, Reference]]] = {
    "pick_up": {
        "approach": ("approach", "free", "object"),
        "close": ("close", "contact", "object"),
        "lift": ("lift", "hold", "gravity"),
    },
    "move_held_object": {"transport": ("transport", "free", "target")},
    "place": {
        "lower": ("approach", "free", "target"),
        "release": ("release", "contact", "target"),
        "retract": ("retract", "free", "target"),
    },
}


@dataclass(frozen=True, eq=False)
class Unit:
    """One skill of one demonstration, on the control grid."""

    name: str  # of its bundle within a dataset
    prototype: SkillMotionPrototype
    sent_opening: Floats  # (samples,) as commanded
    joints: tuple[JointSpec, ...]
    period_s: float

    def save(self, folder: Path) -> None:
        """Write its bundle."""
        prepare_prototype(
            self.prototype.unit.source,
            joints=self.joints,
            control_dt=self.period_s,
            directory=folder / self.name,
            event_tolerance_s=self.period_s / 2,
        )


def units_of(
    seen: Seen, move: Move, item: int, scene: Tabletop, planning: Planning, label: str
) -> list[Unit]:
    """Return the pick, the transport and the place of one move."""
    events, gripper, episode = _events(seen, move), scene.gripper, seen.episode
    robot, opening = gripper.robot, gripper.opening_for(move.held_width_m)

    def as_seen(spot: Spot, frame: int) -> Floats:
        """Put the object under the fingertips, since a measured table may not agree with them."""
        support_m = gripper.lowest_m(seen.tool[frame], opening) - move.fingertip_height_m
        return spot_pose(spot, support_m + scene.rest_height_m(item))

    picked, target = as_seen(move.pick, events.lift), as_seen(move.place, events.release)
    carried = seen.tool @ inverse(seen.tool[events.lift]) @ picked
    spans = events.phases() | {"retract": (events.retract, events.end + 1)}
    joints, units = _joint_specs(robot), []
    for skill, phases in SKILLS.items():
        first, stop = spans[next(iter(phases))][0], spans[list(phases)[-1]][1]
        source = Real2SimTrajectory(
            source_id=episode.name,
            source_revision=seen.digest,
            unit_id=f"{label}-{skill}",
            skill_id=skill,
            origin="measured",
            joint_names=robot.joint_names,
            joint_units=tuple("m" if slides else "rad" for slides in robot.slides),
            qpos=episode.position[first:stop],
            timestamps=episode.time_s[first:stop],
            time_unit="s",
            phases=tuple(
                _phase(skill, phase, spans[phase][0] - first, spans[phase][1] - first, planning)
                for phase in phases
            ),
            eef_poses=to_vectors(seen.tool[first:stop]),
            pose_length_unit="m",
            quaternion_order="wxyz",
            pose_origin="fk_derived",
            world_from_pose_frame=np.eye(4),
            observed_link_to_tcp=np.eye(4),
            object_pose=picked if skill == "pick_up" else carried[first],
            target_pose=None if skill == "pick_up" else target,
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
        units.append(Unit(name, build_motion_prototype(unit), sent, joints, scene.period_s))
    return units


def _events(seen: Seen, move: Move) -> Events:
    numbers, given = seen.episode.frame_numbers, Events(**move.frames.model_dump())
    if given.end > numbers[-1]:
        raise TaskError(f"end is frame {given.end}, but the last frame is {numbers[-1]}.")
    events = Events(*np.searchsorted(numbers, astuple(given)).tolist())
    for (name, (first, stop)), frames in zip(
        events.phases().items(), itertools.pairwise(astuple(given)), strict=True
    ):
        if stop - first < SHORTEST_PHASE:
            raise TaskError(
                f"the phase {name} is too short: it runs from frame {frames[0]} to {frames[1]},"
                f" and needs at least {SHORTEST_PHASE} frames."
            )
    return events


def _phase(skill: Skill, ours: str, start: int, stop: int, planning: Planning) -> PhaseAnnotation:
    operators = ("joint_residual", "task_space_residual") * (ours in planning.vary_phases)
    operators += ("retime",) * (ours in planning.retime_phases)
    chosen = next((value for key, value in planning.phase_authority.items() if key == ours), None)
    authority = (chosen or "eef_pose") if planning.authority == "hybrid" else planning.authority
    name, kind, reference = SKILLS[skill][ours]
    return PhaseAnnotation(name, start, stop, kind, reference, operators, authority)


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
