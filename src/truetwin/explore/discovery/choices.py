"""What the agent has chosen so far, read from the journal, so that a resumed run chooses alike."""

from collections.abc import Callable, Iterable

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.sketches import merged
from truetwin.explore.history import Event
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Sketch
from truetwin.explore.workbench import Workbench

_ALIKE = 0.04  # of each choice's range
_PATIENCE = 2**6  # After six revisions in one task, each waits for twice as many experiments.


def _ends_episode(event: Event) -> bool:
    return event["event"] == "reset" or event.get("status") == "won"


class Choices:
    """A reading of one moment."""

    def __init__(self, bench: Workbench) -> None:
        # Leave out a choice that an interruption parted from its plan.
        pairs = zip(bench.events, [*bench.events[1:], {}], strict=False)
        self._events = [
            e for e, then in pairs if e["event"] != "choice" or then.get("event") == "plan"
        ]
        self._task = self._since(lambda own: own.get("status") == "won")
        self.episode = self._since(_ends_episode)
        self.aims = [own["aim"] for own in self.episode if own["event"] == "choice"]
        self.attempts = bench.history.tasks.count(bench.task)

    @property
    def has_news(self) -> bool:
        """Whether anything but a look at a known task has happened since the last revision."""
        kinds = [own["event"] for own in self._events if own["event"] in ("laws", "choice")]
        return kinds[-1:] != ["laws"]

    @property
    def was_mended(self) -> bool:
        """Whether a law was found partway through the last episode in which it chose a plan."""
        mended = acting = False
        for own in self._events:
            if own["event"] == "choice":
                mended, acting = mended and acting, True
            elif _ends_episode(own):
                acting = False
            elif own["event"] == "laws" and own.get("found"):
                mended = True
        return mended

    @property
    def is_resting(self) -> bool:
        """Whether to gather more before it thinks again. The longer thought is vain, the rarer."""
        vain, gathered = 0, 0
        for own in self._task:
            if own["event"] == "laws":
                vain, gathered = vain + 1, 0
            gathered += own["event"] == "choice"
        return gathered < (1 << vain) // _PATIENCE

    @property
    def spare_experiments(self) -> int:
        """How many it has run in this task, though it could have won."""
        return sum(bool(own.get("put_off")) for own in self._task)

    @property
    def put_off(self) -> list[tuple[str, Floats]]:
        """The sketch's name and shares that would have won, if it chose to learn more instead."""
        last = [own.get("put_off") for own in self._task if own["event"] == "choice"][-1:]
        return [(name, np.array(shares)) for name, shares in filter(None, last)]

    def abandoned(self) -> list[Skill] | None:
        """Return what was left of this episode's last plan, if it had one."""
        calls: list[Event] | None = None
        for event in self.episode:
            if event["event"] == "choice":
                calls = []
            elif event["event"] == "plan" and calls is not None:
                calls = event["calls"]
            elif event["event"] == "skill" and calls:
                calls = calls[1:]
        return None if calls is None else [Skill.from_dict(own) for own in calls]

    def winners(self) -> list[tuple[str, Floats]]:
        """Return the sketches' names and shares that began each episode which was won."""
        chosen, found = list[tuple[str, Floats]](), []
        for event in self._events:
            if event["event"] == "choice":
                chosen.append((event["sketch"], np.array(event["shares"])))
            elif _ends_episode(event):
                found += chosen * (event["event"] != "reset")
                chosen = []
        return found

    def hints(self, sketch: Sketch, put_off: bool = False) -> list[Floats]:
        """What has won before is a good place to search from."""
        return [
            own
            for name, own in (*self.winners(), *self.put_off * put_off)
            if (name, len(own)) == (sketch.name, len(sketch.choices))
        ]

    def aimed(self) -> list[tuple[str, Floats]]:
        """Return the sketches' names and shares with which it has tried to win this task."""
        chosen = (own for own in self._task if own.get("aim") in ("win", "guess"))
        return [(own["sketch"], np.array(own["shares"])) for own in chosen]

    def tried(self, sketch: Sketch) -> list[Floats]:
        """Return the shares with which a sketch has been run in this task."""
        chosen = (
            own for own in self._task if own["event"] == "choice" and own["sketch"] == sketch.name
        )
        return [
            np.array(own["shares"]) for own in chosen if len(own["shares"]) == len(sketch.choices)
        ]

    def repeats(self, sketch: Sketch, shares: Floats) -> int:
        """Count the earlier runs of a sketch that were much the same."""
        return sum(bool((abs(own - shares) < _ALIKE).all()) for own in self.tried(sketch))

    def has_run(self, plan: Iterable[Skill]) -> bool:
        """Tell whether just this plan has been run in this task."""
        plans = (map(Skill.from_dict, own["calls"]) for own in self._task if own["event"] == "plan")
        return list(map(str, merged(plan))) in (list(map(str, merged(own))) for own in plans)

    def _since(self, ends: Callable[[Event], bool]) -> list[Event]:
        return self._events[
            max((k + 1 for k, own in enumerate(self._events) if ends(own)), default=0) :
        ]
