"""Call into the sandbox: keep its process alive and up to date, and believe little that it says."""

import contextlib
import io
import json
import pickle
import sys
from dataclasses import replace
from typing import Annotated, Any, Literal

import cloudpickle
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt

from truetwin.core import storage, user_code
from truetwin.errors import AssistantError, first_line
from truetwin.explore.assistant.sandbox import Child, Sandbox
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Task
from truetwin.explore.models import ResidualModel
from truetwin.explore.workbench import Workbench

_STARTING_S, _GRACE_S = 120.0, 3.0
_MOST_BYTES = 128 * storage.MIB
_AFRESH = "Python starts afresh, with the last model and its fit, but without your variables."


class _Loaded(BaseModel):
    event: Literal["model"]
    text: str = Field(max_length=storage.MIB)


class _Noted(BaseModel):
    event: Literal["note"]
    text: str = Field(max_length=10_000)


class _Fitted(BaseModel):
    event: Literal["fit"]
    digest: str
    frames: NonNegativeInt
    warnings: list[str]
    values: dict[str, FiniteFloat]
    intervals: dict[str, tuple[FiniteFloat, FiniteFloat]]
    covariance: list[list[FiniteFloat]]
    scans: dict[str, tuple[list[FiniteFloat], list[FiniteFloat], list[list[FiniteFloat]]]]


class Answer(BaseModel):
    """What a method of the session returned, and what was printed meanwhile."""

    value: Any
    printed: str
    error: str
    events: list[Annotated[_Loaded | _Noted | _Fitted, Field(discriminator="event")]] = []
    rollouts: NonNegativeInt = 0


class SandboxClient:
    """The models and fits that it hears of go in the workbench's journal, as text and numbers."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._child: Child | None = None
        self._bench: Workbench | None = None
        self._sent: dict[int, int] = {}  # frames, by episode

    def follow(self, bench: Workbench) -> None:
        """Mirror another world from now on."""
        self.close()
        self._bench = bench

    def ask(self, method: str, *arguments: Any) -> Answer:
        """Call a method of the session. Whatever goes wrong there is an `AssistantError`."""
        seconds, notice = self._sandbox.containment.timeout_s, ""
        if self._child is None or not self._child.alive:
            notice = self._restart(seconds)
        said = self._exchange(method, arguments, seconds)
        printed = "\n".join(filter(None, (notice, said.printed, said.error)))
        if said.error:
            raise AssistantError(printed)
        return said.model_copy(update={"printed": printed})

    def close(self) -> None:
        """End the sandboxed process."""
        if self._child is not None:
            self._child.end()
        self._child = None

    def _restart(self, seconds: float) -> str:
        """Return what could not be taken up, since that must not block the edit that mends it."""
        self._start()
        if (bench := self._bench) is None:
            return ""
        events = [own for own in bench.events if own["event"] in ("model", "fit")]
        try:
            fault = self._exchange(
                "restore", (bench.model and bench.model.text, events), seconds
            ).error
        except AssistantError as error:
            fault = first_line(error)
            self._start()
        return fault and f"The last model or predicates could not be loaded again: {fault}"

    def _start(self) -> None:
        self.close()
        self._child, self._sent = self._sandbox.start("truetwin.explore.assistant.session"), {}
        if fault := self._exchange("take", ({},), _STARTING_S).error:
            self.close()
            raise AssistantError(f"The sandbox cannot open this task: {fault}")

    def _exchange(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Answer:
        child = self._child
        assert child is not None
        request = {"method": method, "arguments": arguments, "seconds": seconds}
        line, data = b"", pickle.dumps({**request, "episodes": self._episodes()})
        with child.deadline(seconds + _GRACE_S), contextlib.suppress(OSError, ValueError):
            child.input.write(data)
            child.input.flush()
            line = child.output.readline(_MOST_BYTES)
        try:
            said = Answer.model_validate(json.loads(line))
        except (ValueError, RecursionError):
            (code, words), self._child = child.end(1.0), None
            cause = "gave an answer that cannot be read" if line else f"crashed with code {code}"
            cause = f"ran past the time limit of {seconds:g} s" if child.expired else cause
            raise AssistantError(f"The code {cause}. {_AFRESH}\n{_gist(words)}".strip()) from None
        self._journal(said)
        return said

    def _episodes(self) -> dict[int, tuple[bytes, dict[str, Any]]]:
        """Return the recordings that have grown, and the tasks of new ones."""
        history, found = self._bench and self._bench.history, {}
        for k, trace in enumerate(history.traces if history else ()):
            if history and self._sent.get(k) != len(trace.observations):
                task = b"" if k in self._sent else public(history.tasks[k])
                found[k] = task, {key: own for key, own in vars(trace).items() if key != "scene"}
                self._sent[k] = len(trace.observations)
        return found

    def _journal(self, said: Answer) -> None:
        if (bench := self._bench) is None:
            return
        bench.replayer.rollouts += said.rollouts
        for event in said.events:
            if isinstance(event, _Loaded):
                bench.load(unrun(event.text))
            else:
                bench.log(**event.model_dump(mode="json"))


def unrun(text: str) -> ResidualModel:
    """Return a model that a workbench records and counts as loaded, but whose code never runs."""
    return ResidualModel(Simulator, text)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> object:
        if isinstance(value, type) and issubclass(value, Simulator) and value is not Simulator:
            raise AssistantError(
                f"A goal or a rule refers to {value.__name__}, which would give the truth away."
            )
        return super().reducer_override(value)


def public(task: Task) -> bytes:
    """Pickle a task without its sketches, and with just the code that its predicates need."""
    homes = ("truetwin.worlds.", user_code.PREFIX)
    modules = [
        own
        for name, own in list(sys.modules.items())
        if name.startswith(homes) and name not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(buffer := io.BytesIO()).dump(replace(task, sketches=()))
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


def _gist(words: str) -> str:
    """Keep the first lines of a fatal error's dump, which say where it was."""
    _, mark, dump = words.rpartition("Fatal Python error")
    return "\n".join((mark + dump).splitlines()[:8]) if mark else words[-500:]
