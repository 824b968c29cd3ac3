"""The program in the sandbox: the model's files, its Python, and a workbench of the recordings.

Requests arrive pickled, since their sender is trusted. Answers leave as JSON, since this is not.
"""

import base64
import contextlib
import json
import os
import pickle
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from truetwin import explore
from truetwin.core import storage
from truetwin.core.text import decode
from truetwin.core.workers.host import private_pipes
from truetwin.errors import AssistantError, WorkbenchError
from truetwin.explore.account import account_of
from truetwin.explore.assistant.interpreter import Interpreter, capturing, described, time_limit
from truetwin.explore.assistant.picture import picture
from truetwin.explore.assistant.sandbox import PRIVATE
from truetwin.explore.history import Event
from truetwin.explore.lab.skills import Skill
from truetwin.explore.lab.task import Task
from truetwin.explore.lab.trace import Trace
from truetwin.explore.models import load_predicates
from truetwin.explore.workbench import Workbench

MODEL, PREDICATES = Path("model.py"), Path("predicates.py")

_MOST_BYTES, _PAGE, _MOST_NAMES = 16 * storage.MIB, 10_000, 200


class _Mirror(Workbench):
    """It thinks about what was done in the world, and cannot act there."""

    def __init__(self, recordings: list[Trace], tasks: list[Task]) -> None:
        super().__init__(recordings)
        self._tasks = tasks

    @property
    def task(self) -> Task:
        return self._tasks[-1]

    @property
    def history(self) -> NoReturn:
        raise WorkbenchError("Python cannot act. Use the tools execute_plan, step and reset.")


class SandboxSession:
    """Each public method answers one kind of request."""

    def __init__(self) -> None:
        self._python = Interpreter()
        self._recordings, self._tasks = list[Trace](), list[Task]()
        self._bench: _Mirror | None = None
        self._told = 0  # of the workbench's events

    @property
    def bench(self) -> _Mirror:
        """The workbench of the open world."""
        assert self._bench is not None
        return self._bench

    def take(self, episodes: Mapping[int, tuple[bytes, Mapping[str, Any]]]) -> None:
        """Bring the recordings up to date, in place, so that the model's variables stay right."""
        for k, (task, fields) in episodes.items():
            if k == len(self._recordings):
                self._tasks.append(pickle.loads(task))
                self._recordings.append(Trace("", self._tasks[k].scene, []))
            vars(self._recordings[k]).update(fields)
        if self._recordings and self._bench is None:
            self._bench = _Mirror(self._recordings, self._tasks)
            public = {name: getattr(explore, name) for name in dir(explore)}
            self._python.names |= {**public, "bench": self._bench}

    def news(self) -> dict[str, Any]:
        """Return what the journal has not been told."""
        if self._bench is None:
            return {}
        events, self._told = self.bench.events[self._told :], len(self.bench.events)
        kept = [own for own in events if own["event"] in ("model", "fit", "note")]
        rollouts, self.bench.replayer.rollouts = self.bench.rollouts, 0
        return {"events": kept, "rollouts": rollouts}

    def restore(self, text: str | None, events: Sequence[Event]) -> None:
        """Take up the model, its fits and the predicates of an earlier process."""
        self.bench.events += events
        self._told = len(self.bench.events)
        if text is not None:
            same = not storage.fault(MODEL, storage.digest(text.encode()))
            self.write(file := str(MODEL if same else PRIVATE / MODEL), text)
            self.bench.load(file)
        if PREDICATES.is_file():
            self.bench.learn(PREDICATES)

    def edit_model(self, code: str) -> str:
        """Load new code. Its file is written only then, so a fault leaves the last one whole."""
        self.write(draft := str(PRIVATE / MODEL), code)
        Workbench(self._recordings).load(draft)
        self.write(str(MODEL), code)
        self.bench.load(MODEL)
        if unknowns := ", ".join(self.bench.believed.names):
            state = "call bench.fit() before you plan" if self.bench.stale else "they are fitted"
            return f"Loaded {MODEL}. Its unknowns are {unknowns}; {state}."
        return f"Loaded {MODEL}. It has no unknowns."

    def edit_predicates(self, code: str) -> str:
        """Load new predicates, and say when each holds in the recordings."""
        self.write(draft := str(PRIVATE / PREDICATES), code)
        names = ", ".join(load_predicates(draft))
        self.write(str(PREDICATES), code)
        self.bench.learn(PREDICATES)
        lines = [
            f"{own.recording}: {own.claim} is {own.at_first} at first"
            + (f", and flips at steps {list(own.changes)}" if own.changes else " and throughout")
            for own in self.bench.predicates()
        ]
        return "\n".join([f"Loaded {names}. As the model replays the recordings:", *lines])

    def check(self, plan: Sequence[Skill]) -> None:
        """Refuse a plan whose expectations make no sense."""
        self.bench.check(plan)

    def disappointment(self, skill: Skill) -> str:
        """Name an expectation of a skill that does not hold now."""
        return self.bench.disappointment(skill)

    def python(self, code: str) -> None:
        """Run the model's code."""
        self._python.run(code)

    def render(self, azimuth_deg: float, elevation_deg: float, zoom: float) -> str:
        """Return a PNG of the estimate of the present, in base64."""
        estimate = self.bench.belief(1).estimate
        return base64.b64encode(picture(estimate, azimuth_deg, elevation_deg, zoom)).decode()

    def account(self) -> dict[str, Any]:
        """Return what a report needs of the model."""
        return account_of(self.bench).model_dump()

    def read(self, path: str, start: int) -> str:
        """Return a page of a text file, or the names in a folder."""
        if (file := Path(path)).is_dir():
            names = sorted(own.name + "/" * own.is_dir() for own in file.iterdir())
            shown = [name for name in names if name != f"{PRIVATE}/"][start:]
            rest = f"\n[More: read on with start={start + _MOST_NAMES}.]"
            return "\n".join(shown[:_MOST_NAMES]) + rest * (len(shown) > _MOST_NAMES) or "Empty."
        if "\0" in (text := decode(storage.read_bytes(file, _MOST_BYTES, AssistantError))):
            raise AssistantError(f"{path} is not text. Open it with run_python.")
        rest = f"\n[{len(text):,} characters in all: read on with start={start + _PAGE}.]"
        return text[start : start + _PAGE] + rest * (len(text) > start + _PAGE)

    def write(self, path: str, text: str) -> None:
        """Write a text file."""
        (file := Path(path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Carry out a request, whatever goes wrong in it."""
        value, error = None, ""
        with capturing() as printed:
            try:
                self.take(request["episodes"])
                with time_limit(request["seconds"]):
                    value = getattr(self, request["method"])(*request["arguments"])
            except BaseException as cause:
                error = described(cause).replace(PRIVATE + os.sep, "")
        return {"value": value, "printed": printed.text(), "error": error, **self.news()}


def main() -> None:
    """Answer until the requests end."""
    (requests, answers), session = private_pipes(), SandboxSession()
    sys.path.append(str(Path.cwd()))  # The model's files may import each other.
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            answers.write(json.dumps(session.answer(pickle.load(requests))).encode() + b"\n")
            answers.flush()


if __name__ == "__main__":
    main()
