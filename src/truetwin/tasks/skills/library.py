"""The skills that there are."""

from collections.abc import Mapping

from truetwin.errors import TaskError
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Tabletop
from truetwin.tasks.skills.drop import DropSkill
from truetwin.tasks.skills.hold import HoldSkill
from truetwin.tasks.skills.place import PlaceSkill
from truetwin.tasks.skills.push import PushSkill
from truetwin.tasks.skills.skill import ArmSkill
from truetwin.tasks.skills.slide import SlideSkill
from truetwin.tasks.skills.stack import StackSkill
from truetwin.tasks.skills.swing import SwingSkill
from truetwin.tasks.task import Move

SKILLS: dict[str, ArmSkill] = {
    skill.name: skill
    for skill in (
        SwingSkill(),
        SlideSkill(),
        PushSkill(),
        HoldSkill(),
        StackSkill(),
        DropSkill(),
        PlaceSkill(),
    )
}
"""An act is offered to them in this order, so the more particular come first."""


def named(move: Move, receptacles: Mapping[str, Shape]) -> ArmSkill:
    """Return a move's skill. Which kind of place it is follows from what it is put on or in."""
    if move.skill not in SKILLS:
        raise TaskError(f"there is no skill {move.skill!r}. Choose from {', '.join(SKILLS)}.")
    family = SKILLS[move.skill].family
    return next(s for s in SKILLS.values() if s.family == family and s.applies(move, receptacles))


def skill_of(move: Move, scene: Tabletop) -> ArmSkill:
    """Return a move's skill, if the move has what that needs."""
    skill = named(move, scene.receptacles)
    given = [name for name in move.frames.model_dump() if name != "end"]
    whole = [[phase for phases in skill.units.values() for phase in phases]]
    whole += [[phase for phase in whole[0] if phase not in skill.ending]]
    if given not in whole:
        raise TaskError(
            f"the skill {skill.name} has the frames {', '.join(whole[0])} and end, and not"
            f" {', '.join(given)}."
        )
    joint = scene.items[scene.item_named(move.object)].joint
    if (joint and joint.kind) != skill.joint:
        needs = f"a joint of the kind {skill.joint}" if skill.joint else "no joint"
        raise TaskError(f"for the skill {skill.name}, {move.object} must have {needs}.")
    for spot in (move.pick, move.place) if joint else ():
        if joint and not joint.range[0] <= spot.travel <= joint.range[1]:
            raise TaskError(f"a travel of {spot.travel:g} is outside the range of {move.object}.")
    return skill
