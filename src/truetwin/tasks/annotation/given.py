"""Take over the scene of another task, so that only the poses are left to find."""

from collections.abc import Mapping
from dataclasses import dataclass

from truetwin.errors import TaskError
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.annotation.groups import EpisodeGroup
from truetwin.tasks.skills.library import SKILLS
from truetwin.tasks.task import Demonstration, TaskSpec

KEPT = ("obstacles", "layouts", "acceptance", "allowed_contacts")
"""The keys of the other task that are kept besides its table, its things and its zeros."""


@dataclass(frozen=True, eq=False)
class GivenScene:
    """A task with a demonstration in use, and the models that it names."""

    task: TaskSpec
    sceneries: Mapping[str, Robot]

    def like(self, group: EpisodeGroup) -> Demonstration:
        """Return its demonstration that is most like a group's: in skills, text and width."""
        ours = [(skill.family, item) for skill, item in zip(group.skills, group.items, strict=True)]
        first, same = group.proposals[0], []
        for shown in self.task.used:
            names = [*dict.fromkeys(move.object for move in shown.moves)]
            families = (SKILLS.get(move.skill, SKILLS["place"]).family for move in shown.moves)
            if ours == [*zip(families, (names.index(m.object) for m in shown.moves), strict=True)]:
                same.append(shown)
        if not same:
            raise TaskError(
                f"Episode {first.seen.episode.name} shows {', '.join(name for name, _ in ours)},"
                " and no demonstration of --scene does that to its objects. Leave it out with"
                " --episodes, or leave out --scene to make a scene for these."
            )
        return min(
            same,
            key=lambda shown: (
                (shown.instruction or self.task.instruction) != first.text,
                round(abs(shown.moves[0].held_width_m - first.acts[0].width_m), 2),
            ),
        )

    def draft(self, group: EpisodeGroup) -> SceneDraft:
        """Return the scene of a group's carries. What its video showed is looked for in the new."""
        task, shown = self.task, self.like(group)
        moves, levels = [shown.moves[k] for k in group.carries], list[Level]()
        for move in moves:
            is_put = SKILLS[move.skill].has_own_place
            levels += [
                Level(spot.support_height_m, spot.receptacle.name if spot.receptacle else None)
                for spot in (move.pick, move.place if is_put else move.pick)
            ]
        objects = {name: task.objects[name] for m in moves for name in (m.object, m.onto) if name}
        filmed = frozenset(["table", *task.objects, *task.receptacles] if task.looks else [])
        return SceneDraft(shown.table_m, objects, tuple(levels), task.receptacles, filmed=filmed)
