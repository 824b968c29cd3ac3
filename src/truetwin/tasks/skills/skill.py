"""What each skill says: how to recognise it in a log, how it moves, and when it has succeeded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from truetwin.core.arrays import Floats
from truetwin.tasks.annotation.acts import Act
from truetwin.tasks.annotation.draft import SceneDraft
from truetwin.tasks.annotation.holds import Seen
from truetwin.tasks.planning.grasp import Grasp
from truetwin.tasks.prototypes.trajectory import PhaseKind, Reference, Skill
from truetwin.tasks.scene.acceptance import TOPPLED_DEG, Acceptance, Events, Violation
from truetwin.tasks.scene.referee import Goal, Referee
from truetwin.tasks.scene.shapes import Shape
from truetwin.tasks.scene.tabletop import Arrangement, Tabletop
from truetwin.tasks.task import Move, Object

if TYPE_CHECKING:  # A step has its skill.
    from truetwin.tasks.planning.script import Step
    from truetwin.tasks.planning.shaping import Anchors, Shaper

Units = Mapping[Skill, Mapping[str, tuple[str, PhaseKind, Reference]]]
"""By prototype bundle, its phases: ours, then the bundle's name, kind and reference for it."""

_KEPT = ("placement_xy_m", "placement_height_m", "placement_tilt_deg")

Verdict = tuple[dict[str, float], list[Violation]]


class ArmSkill(ABC):
    """A skill keeps no state. Of the skills of one `family`, the scene decides which applies."""

    name: ClassVar[str]
    family: ClassVar[str]
    sentence: ClassVar[str]  # a dataset's task text, where the logs have none
    units: ClassVar[Units]
    ending: ClassVar[Mapping[str, float]] = {}  # phases that a log may lack, and their seconds
    joint: ClassVar[str | None] = None  # the kind that its object has
    lifts: ClassVar[bool] = True  # The object leaves its support.
    falls: ClassVar[bool] = False  # A step of the physics takes it deep into what it lands on.
    has_own_place: ClassVar[bool] = (
        False  # Its place moves with a layout's target, and not its pick.
    )

    # Recognising it

    def stroke(self, seen: Seen) -> tuple[int, int] | None:
        """Return the rows in which it may be done, in a log that shows no hold and no poses."""
        return None

    @abstractmethod
    def is_shown(self, act: Act) -> bool:
        """Tell whether an act is this skill."""

    @abstractmethod
    def marks(self, act: Act) -> dict[str, int]:
        """Return the rows at which its phases begin, but for the approach."""

    @abstractmethod
    def propose(self, acts: Sequence[Act], table_m: float | None) -> tuple[Object, list[Move]]:
        """Return the object of one act in several episodes, and each one's move."""

    def furnished(self, draft: SceneDraft, spot: int, acts: Sequence[Act]) -> SceneDraft:
        """Add to a scene what the place at this spot needs."""
        return draft

    def finished(self, move: Move, act: Act) -> Move:
        """Return a move as the task has it, once its scene is settled."""
        return move.model_copy(update={"skill": self.name})

    def following(self, move: Move, earlier: Move, thing: Object) -> Move:
        """Return a move of an object that an earlier one has described."""
        return move

    def applies(self, move: Move, receptacles: Mapping[str, Shape]) -> bool:
        """Tell whether a move of its family is this skill."""
        return True

    # Moving with its object

    @abstractmethod
    def grasp(self, scene: Tabletop, move: Move, seen: Seen, at: Events) -> Grasp:
        """Work out how the gripper takes or touches the object. `at` counts the rows of `seen`."""

    def target(self, step: "Step", now: Floats, offset: Floats, scene: Tabletop) -> Floats:
        """Return where the object goes, unless it `has_own_place`. `now` has all objects' poses."""
        raise NotImplementedError

    @abstractmethod
    def shape(self, shaper: "Shaper") -> "Anchors":
        """Set the tool's goals through one step."""

    # Succeeding

    @abstractmethod
    def goal(self, move: Move, target: Floats, arrangement: Arrangement, scene: Tabletop) -> Goal:
        """Return what a policy, or a replay, must bring about."""

    def judge(
        self, referee: Referee, step: "Step", goal: Goal, tool: Floats, objects: Floats, at: Events
    ) -> Verdict:
        """Judge a generated episode by its measured poses."""
        return outcome(referee, goal, objects[at.approach], objects[at.end], tool[at.end], at.end)


def outcome(
    referee: Referee, goal: Goal, first: Floats, last: Floats, tool: Floats, sample: int
) -> Verdict:
    """Judge where an object ended. `first` and `last` are the poses of all the objects."""
    metrics, limits = referee.verdict(first, last, tool, goal), referee.limits
    name = referee.scene.items[goal.item].name
    kept = {key: value for key, value in metrics.items() if key in _KEPT}
    return kept, [Violation(*found, sample) for found in _amiss(metrics, goal, limits, name)][:1]


def _amiss(
    metrics: Mapping[str, float], goal: Goal, limits: Acceptance, name: str
) -> list[tuple[str, str]]:
    aside_mm, above_mm = (1000 * metrics[f"placement_{key}_m"] for key in ("xy", "height"))
    where = "outside its container" if goal.container else f"{aside_mm:.0f} mm aside"
    checks = (
        (goal.is_aloft and metrics["lift_shortfall_m"] > 0, "lift", "is not held up"),
        (metrics["placement_excess_m"] > 0, "placement", f"ends {where}"),
        (metrics["placement_tilt_deg"] > TOPPLED_DEG, "toppled", "falls over"),
        (
            metrics["placement_height_m"] > limits.placement_height_m,
            "placement",
            f"ends {where}" if goal.container else f"ends {above_mm:.0f} mm off its support",
        ),
    )
    return [(reason, f"{name} {what}") for is_so, reason, what in checks if is_so]
