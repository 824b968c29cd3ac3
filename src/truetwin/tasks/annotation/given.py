"""Take over the scene of another task, so that only the poses are left to find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from truetwin.errors import TaskError
from truetwin.robots.robot import Robot
from truetwin.tasks.annotation.draft import Level, SceneDraft
from truetwin.tasks.task import Demonstration, TaskSpec

KEPT = ("obstacles", "layouts", "acceptance", "allowed_contacts")
"""The keys of the other task that are kept besides its table, its things and its zeros."""


@dataclass(frozen=True, eq=False)
class GivenScene:
    """A task with a demonstration in use, and the models that it names."""

    task: TaskSpec
    sceneries: Mapping[str, Robot]

    def draft(self) -> SceneDraft:
        """Return its scene. What its video showed is looked for in the new one."""
        task, shown = self.task, self.task.used[0]
        levels = tuple(
            Level(spot.support_height_m, spot.receptacle.name if spot.receptacle else None)
            for spot in shown.spots
        )
        filmed = frozenset(["table", *task.objects, *task.receptacles] if task.looks else [])
        return SceneDraft(shown.table_m, task.objects, levels, task.receptacles, filmed=filmed)

    def renamed(self, raws: Sequence[Demonstration]) -> list[Demonstration]:
        """Give the objects of other demonstrations the names that it has for them."""
        ours, theirs = (
            [move.object for move in shown.moves]
            for shown in (next(raw for raw in raws if raw.use), self.task.used[0])
        )
        names = dict(zip(ours, theirs, strict=False))
        if [names.get(name) for name in ours] != theirs:
            raise TaskError(
                f"The demonstrations of --scene move {', '.join(theirs)}, and these move"
                f" {', '.join(ours)}. Leave it out, to make a scene for these."
            )

        def moves_of(raw: Demonstration) -> tuple[object, ...]:
            return tuple(
                move.model_copy(
                    update={
                        "object": names.get(move.object, move.object),
                        "onto": names.get(move.onto or ""),
                    }
                )
                for move in raw.moves
            )

        return [raw.model_copy(update={"moves": moves_of(raw)}) for raw in raws]
