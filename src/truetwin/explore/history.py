"""All that has been done in a world: its recordings, and the events that would redo it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from truetwin.errors import WorkbenchError
from truetwin.explore.lab.skills import Skill, SkillError
from truetwin.explore.lab.task import Task
from truetwin.explore.lab.trace import Trace
from truetwin.explore.lab.world import Environment

Event = Mapping[str, Any]


class History:
    """Acts in an environment. Each act returns an event, which `redo` can repeat."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.traces: list[Trace] = []
        self.tasks: list[Task] = []  # of each trace
        self.verdicts: list[str] = []  # likewise
        self.reasons: list[str] = []  # why each was lost, if it was
        self._begin()

    def invoke(self, skill: Skill) -> Event:
        """Run a skill until it ends or fails, the episode is decided, or the steps run out."""
        environment, trace, failure = self.environment, self.traces[-1], ""
        if environment.status != "running":
            raise WorkbenchError(f"This episode is over: it is {environment.status}.")
        first = len(trace.actions)
        try:
            for action in environment.actions(skill):
                if environment.steps >= environment.budget:
                    raise SkillError("the budget of steps is used up")
                trace.skills[first] = str(skill)
                self._step(action)
                if environment.status != "running":
                    break
        except SkillError as error:
            failure = str(error)
        return self._after({"event": "skill", "call": skill.to_dict(), "failure": failure})

    def step(self, action: Sequence[float]) -> Event:
        """Apply one action."""
        first = len(self.traces[-1].actions)
        self._step(action)
        self.traces[-1].skills[first] = ""
        return self._after({"event": "step", "action": list(map(float, action))})

    def reset(self) -> Event:
        """Start a training task again."""
        self.environment.reset()
        self._begin()
        return self._after({"event": "reset"})

    def redo(self, event: Event) -> None:
        """Repeat an event of an earlier run, and check that the world answers as it did."""
        ways: dict[str, Callable[[], Event]] = {
            "skill": lambda: self.invoke(Skill.from_dict(event["call"])),
            "step": lambda: self.step(event["action"]),
            "reset": self.reset,
        }
        if event["event"] in ways:
            again = ways[event["event"]]()
            if any(again[key] != event[key] for key in ("steps", "status")):
                raise WorkbenchError(
                    f"The world no longer behaves as it did by step {event['steps']}."
                )

    def _step(self, action: Sequence[float]) -> None:
        self.environment.step(action)
        self.traces[-1].actions.append(list(action))
        self.traces[-1].observations.append(self.environment.observe())

    def _after(self, event: Event) -> Event:
        environment = self.environment
        self.verdicts[-1], self.reasons[-1] = environment.status, environment.reason
        facts = {"task": environment.task.name, "steps": environment.steps}
        event = {**event, **facts, "status": environment.status, "reason": environment.reason}
        if environment.status == "won" and environment.tasks_left:
            environment.advance()
            self._begin()
        return event

    def _begin(self) -> None:
        task = self.environment.task
        name = f"{task.name}, attempt {self.tasks.count(task) + 1}"
        self.traces.append(Trace(name, task.scene, [self.environment.observe()]))
        self.tasks.append(task)
        self.verdicts.append("running")
        self.reasons.append("")
