"""A skill's motion, tied to its object and target so that it can follow them across a table."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import InstanceOf
from scipy.spatial.transform import Rotation

from truetwin.core.arrays import Floats
from truetwin.errors import PrototypeError
from truetwin.tasks.prototypes import checks
from truetwin.tasks.prototypes.checks import Rigid
from truetwin.tasks.prototypes.normalize import NormalizedReal2SimUnit

_PHASES = {
    "pick_up": {"approach": "object", "close": "object", "lift": "gravity"},
    "move_held_object": {"transport": "target"},
    "place": {"approach": "target", "release": "target", "retract": "target"},
    "move_in_contact": {"approach": "object", "close": "object", "transport": "object"},
    "let_go": {"release": "target", "retract": "target"},
}
_OF_THE_OBJECT = ("pick_up", "move_in_contact")  # The others move with the target.
_NEVER_FREE = ("close", "lift", "release")
_LEVEL_RAD = 1e-5  # A matrix typed with six decimals may seem tilted by this much,
_LEVEL_M = 1e-6  # or raised.
_REGRASP_TILT_RAD = math.radians(2)


@dataclass(frozen=True, eq=False)
class SkillMotionPrototype:
    """A normalised unit and its grasp. It still needs IK and collision checks to become a plan."""

    unit: InstanceOf[NormalizedReal2SimUnit]
    object_to_tcp: Rigid | None  # the TCP in the object's frame; None without TCP poses

    def __post_init__(self) -> None:
        with checks.within("The prototype"):
            checks.fields(self)
        _check_skill(self.unit)
        if (self.object_to_tcp is None) != (self.unit.world_tcp is None):
            raise PrototypeError("Give object_to_tcp if the unit has TCP poses, and else None.")


@checks.arguments
def build_motion_prototype(unit: InstanceOf[NormalizedReal2SimUnit]) -> SkillMotionPrototype:
    """Fix the grasp: where `close` ends, or else at sample 0."""
    _check_skill(unit)
    if unit.world_tcp is None:
        return SkillMotionPrototype(unit, None)
    assert unit.source.object_pose is not None
    grasp = unit.phases[-1].start if unit.source.skill_id in _OF_THE_OBJECT else 0
    return SkillMotionPrototype(
        unit, np.linalg.inv(unit.source.object_pose) @ unit.world_tcp[grasp]
    )


@checks.arguments
def retarget_motion_prototype(
    prototype: InstanceOf[SkillMotionPrototype],
    *,
    object_pose: Rigid | None = None,
    target_pose: Rigid | None = None,
    held_object_to_tcp: Rigid | None = None,
    object_supported_regrasp: bool = False,
) -> Floats:
    """Return new TCP poses (M, 4, 4) in the world, for a scene moved in x, y and yaw.

    Args:
        object_pose: Where the object is now. A pick needs it.
        target_pose: Where the target is now. Transport and place need it.
        held_object_to_tcp: The grasp as it is now. Transport and place need it, and move the TCP
            so that the *object* takes the demonstrated path.
        object_supported_regrasp: The caller has checked that the object rests on a support. A pick
            then also follows a change of height and up to 2 degrees of tilt, and still lifts
            along gravity.
    """
    unit = prototype.unit
    source = unit.source
    with checks.within(f"Unit {source.unit_id!r}"):
        if unit.world_tcp is None or prototype.object_to_tcp is None:
            raise PrototypeError("it has no TCP poses to retarget. Give its source eef_poses.")
        if source.skill_id in _OF_THE_OBJECT:
            shift = _shift("object_pose", object_pose, source.object_pose, object_supported_regrasp)
            return _pick(unit.world_tcp, shift, lift=unit.phases[-1].start)
        if object_supported_regrasp:
            raise PrototypeError("object_supported_regrasp is for pick_up only. Leave it out.")
        shift = _shift("target_pose", target_pose, source.target_pose, regrasp=False)
        if held_object_to_tcp is None:
            raise PrototypeError(
                "held_object_to_tcp is missing. Pass the grasp as it is now, or the prototype's"
                " object_to_tcp if it has not changed."
            )
        return shift @ unit.world_tcp @ np.linalg.solve(prototype.object_to_tcp, held_object_to_tcp)


def _check_skill(unit: NormalizedReal2SimUnit) -> None:
    source = unit.source
    skill, references = source.skill_id, _PHASES[source.skill_id]
    with checks.within(f"Unit {source.unit_id!r}"):
        if (names := [phase.name for phase in unit.phases]) != list(references):
            raise PrototypeError(f"{skill} must have the phases {list(references)}, not {names}.")
        for phase in unit.phases:
            if phase.reference != references[phase.name]:
                raise PrototypeError(
                    f"phase {phase.name!r} must have the reference {references[phase.name]!r},"
                    f" not {phase.reference!r}."
                )
            if phase.name in _NEVER_FREE and phase.kind == "free":
                raise PrototypeError(f"phase {phase.name!r} must be contact or hold, not free.")
        for name in ("object_pose",) if skill in _OF_THE_OBJECT else ("object_pose", "target_pose"):
            if getattr(source, name) is None:
                raise PrototypeError(f"{skill} needs {name}. Give it in the source trajectory.")


def _shift(name: str, now: Floats | None, before: Floats | None, regrasp: bool) -> Floats:
    """Return the motion of the world that takes an anchor from where it was to where it is."""
    if now is None:
        raise PrototypeError(f"{name} is missing. Pass it as a 4x4 pose in the world.")
    assert before is not None
    shift: Floats = now @ np.linalg.inv(before)
    # An arc cosine, as in `tilt_of`, would magnify the rounding of a typed matrix.
    tilt_rad = math.atan2(math.hypot(*shift[:2, 2]), shift[2, 2])
    if tilt_rad > _LEVEL_RAD + (_REGRASP_TILT_RAD if regrasp else 0):
        allowed = "A regrasp allows 2 degrees" if regrasp else "Change only x, y and yaw"
        raise PrototypeError(
            f"{name} has a tilt of {math.degrees(tilt_rad):.3g} degrees from the demonstrated"
            f" pose. {allowed}."
        )
    if not regrasp and abs(rise_m := now[2, 3] - before[2, 3]) > _LEVEL_M:
        raise PrototypeError(
            f"{name} differs in height by {1000 * rise_m:.3g} mm from the demonstrated pose. Change"
            " only x, y and yaw; a pick from another support needs object_supported_regrasp."
        )
    return shift


def _pick(world_tcp: Floats, shift: Floats, lift: int) -> Floats:
    poses = shift @ world_tcp
    # The hand tilts with the object, but the path of the lift only turns about the vertical.
    yaw = math.atan2(shift[1, 0] - shift[0, 1], shift[0, 0] + shift[1, 1])
    travel = world_tcp[lift:, :3, 3] - world_tcp[lift, :3, 3]
    poses[lift:, :3, 3] = poses[lift, :3, 3] + Rotation.from_euler("z", yaw).apply(travel)
    return poses
