"""The tools for a world. They act here, where the truth is, and think in the sandbox."""

import base64
import binascii
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated

from pydantic import Field, ValidationError

from truetwin.errors import AssistantError
from truetwin.explore.account import Account, account_of
from truetwin.explore.assistant import situation
from truetwin.explore.assistant.calls import parse_plan, signatures
from truetwin.explore.assistant.client import SandboxClient
from truetwin.explore.assistant.toolbox import Reply
from truetwin.explore.lab.skills import LONGEST_WAIT, Skill
from truetwin.explore.lab.task import Task
from truetwin.explore.workbench import Workbench


class WorldTools:
    """The docstrings of the methods in `functions` are what a language model reads."""

    def __init__(self, link: SandboxClient) -> None:
        self._link = link
        self._bench: Workbench | None = None
        self._finish: Callable[[], str] = str

    def play(self, bench: Workbench, finish: Callable[[], str] = str) -> None:
        """Act in this world from now on. `finish` is called at its end, and adds to the reply."""
        self._bench, self._finish = bench, finish
        self._link.follow(bench)

    def functions(self, images: bool = True) -> list[Callable[..., str | Reply]]:
        """Return the tools."""
        return [
            self.observe,
            self.list_skills,
            self.invoke_skill,
            self.execute_plan,
            self.step,
            self.reset,
            self.give_up,
            self.edit_model,
            self.edit_predicates,
            *[self.render] * images,
        ]

    @property
    def bench(self) -> Workbench:
        """The open world's workbench."""
        if self._bench is None:
            raise AssistantError(
                "No world is open. Call start_world, with an earlier run's seed to go on with it."
            )
        return self._bench

    @property
    def ending(self) -> str | None:
        """None while the run can go on, "" once all is won, and otherwise why it is over."""
        world = self.bench.history.environment
        if world.status == "won":
            return ""
        if reasons := [own["reason"] for own in self.bench.events if own["event"] == "gave up"]:
            return f"it gave up ({reasons[0]})"
        if world.status == "lost" and not self.bench.task.training:
            return world.reason
        return "the budget of steps is used up" if world.steps >= world.budget else None

    def account(self) -> Account:
        """Return what the last model makes of the run; or the base simulator, if that fails."""
        recordings, fault = self.bench.recordings, "its answer was malformed"
        try:
            account = Account.model_validate(self._link.ask("account").value)
            if account.covers(recordings):
                return account
        except AssistantError as error:
            fault = str(error)
        except ValidationError:
            pass
        return account_of(Workbench(recordings)).model_copy(update={"fault": fault})

    def observe(self) -> str:
        """Describe the task, its goal and rules, the things in the scene and their last noisy
        observation. It costs no step, and looking again without a step shows the same."""
        model = "A model is loaded." if self.bench.model else "No model is loaded yet."
        over = "" if self.ending is None else self._verdict()
        return _lines(situation.briefing(self.bench), situation.present(self.bench), model, over)

    def list_skills(self) -> str:
        """List the skills, in the form that invoke_skill and execute_plan take, and the commands
        that make up an action of step."""
        scene = self.bench.task.scene
        return _lines(
            *signatures(scene),
            'Each also takes expect="full(cup)" or expect=["not full(cup)", ...]: predicates that'
            " should hold after it. Lengths are in m and angles in rad.",
            f"An action of step has a number for each of: {', '.join(scene.commands)}.",
        )

    def invoke_skill(self, call: str) -> str:
        """Run one skill in the world, such as Pick("cup") or Wait(20). It costs steps."""
        return self.execute_plan([call])

    def execute_plan(self, plan: list[str], why: str = "") -> str:
        """Run skill calls in the world, in order, until one fails, an expectation fails, or the
        task is won or lost. It costs steps. `why` goes in the journal."""
        bench, task, skills = self._playable(), self.bench.task, parse_plan(plan)
        if any(skill.expect for skill in skills):
            self._link.ask("check", skills)
        done = iter(skills)
        bare = [replace(skill, expect=()) for skill in skills]
        result = bench.execute(bare, why, lambda: self._disappointment(next(done)))
        ran = f"Ran {result.done} of {len(skills)} skills."
        stopped = f"Stopped at skill {result.done} of {len(skills)}: {result.stopped}."
        return self._after(task, stopped if result.stopped else ran)

    def step(
        self, action: list[float], repeat: Annotated[int, Field(ge=1, le=LONGEST_WAIT)] = 1
    ) -> str:
        """Apply one raw action in the world, `repeat` times. list_skills names its numbers. It
        costs a step each time."""
        bench, task, count = self._playable(), self.bench.task, 1
        while bench.step(action) == "running" and count < repeat and self.ending is None:
            count += 1
        return self._after(task, f"Steps taken: {count}.")

    def reset(self) -> str:
        """Start a training task again from its first state, for one step. The recordings stay."""
        self._playable().reset()
        return self._after(self.bench.task, "The task begins again.")

    def give_up(self, reason: str) -> str:
        """End the run unsolved. This cannot be taken back."""
        self._playable().log("gave up", reason=" ".join(reason.split())[:500])
        return _lines(self._verdict(), self._finish())

    def edit_model(self, code: str) -> str:
        """Replace model.py, your simulator of the world, by this whole text and load it. It defines
        one subclass of truetwin.explore.Simulator. After a fault the last model stays."""
        return self._edit("edit_model", code)

    def edit_predicates(self, code: str) -> str:
        """Replace predicates.py by this whole text, and say when each predicate holds in the
        recordings. Functions with @predicate(KINDS) can then be named in a skill's `expect`."""
        return self._edit("edit_predicates", code)

    def render(
        self,
        azimuth_deg: float = 30.0,
        elevation_deg: float = 35.0,
        zoom: Annotated[float, Field(ge=0.1, le=20)] = 1.0,
    ) -> Reply:
        """Draw the present as your model and the observations estimate it. At azimuth 0 the
        camera stands on the x axis and looks back at the origin. It costs no step."""
        name = self.bench.recordings[-1].name
        answer = self._link.ask("render", azimuth_deg, elevation_deg, zoom)
        try:
            return Reply(f"The estimate of the present in {name}.", base64.b64decode(answer.value))
        except (binascii.Error, TypeError, ValueError) as error:
            raise AssistantError("The picture is damaged.") from error

    def _edit(self, method: str, code: str) -> str:
        self._playable()
        answer = self._link.ask(method, code)
        return _lines(answer.printed, str(answer.value))

    def _disappointment(self, skill: Skill) -> str:
        try:
            return str(self._link.ask("disappointment", skill).value) if skill.expect else ""
        except AssistantError as error:
            return f"the expectation after {skill} could not be checked: {error}"

    def _playable(self) -> Workbench:
        if self.ending is not None:
            raise AssistantError(self._verdict())
        return self.bench

    def _after(self, task: Task, outcome: str) -> str:
        bench = self.bench
        if bench.task is not task:
            outcome = _lines(outcome, f"Won: {task.name}.", situation.briefing(bench))
        over: Sequence[str] = () if self.ending is None else (self._verdict(), self._finish())
        return _lines(outcome, situation.present(bench), *over)

    def _verdict(self) -> str:
        return f"The run is over: {self.ending or 'all tasks are won'}."


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
