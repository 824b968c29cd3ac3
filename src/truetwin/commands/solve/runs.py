"""One run through a world, whoever plays it: its workbench, its folder and its result."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from truetwin.core import storage
from truetwin.errors import OutputError, WorkbenchError
from truetwin.explore.account import Account
from truetwin.explore.history import Event
from truetwin.explore.lab.rig import RigWorld
from truetwin.explore.run_folder import MANIFEST, REPORT, RunFolder, open_run
from truetwin.explore.workbench import Workbench
from truetwin.worlds.rig_session import RigSession
from truetwin.worlds.tabletops.session import Session
from truetwin.worlds.world_file import opened

logger = logging.getLogger(__name__)

NO_RIG = "A language model cannot play on a rig, which would run on while it thinks."


@dataclass(frozen=True)
class TaskResult:
    """How one task went."""

    name: str
    training: bool
    status: str  # won, lost, unsolved or not reached
    attempts: int
    steps: int


@dataclass(frozen=True)
class SolveResult:
    """`reason` says why it is unsolved.

    `laws` are what the agent found, in words, and `model` is their file. `unknowns` has each fitted
    value with its 90% interval, and `unexplained` says where the model leaves the recordings.
    `explained` is true only of laws that have stood a test and have no rival; `standing` says why
    not. Only a language model has `turns` and `tokens`.
    """

    world: str
    agent: str
    seed: int
    solved: bool
    reason: str
    steps: int
    budget: int
    rollouts: int
    tasks: tuple[TaskResult, ...]
    laws: tuple[str, ...]
    unknowns: dict[str, dict[str, Any]]
    unexplained: tuple[str, ...]
    model: Path | None
    report: Path | None
    turns: int | None = None
    tokens: int | None = None
    explained: bool = False
    standing: str = ""

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return dict(json.loads(json.dumps(asdict(self), default=os.fspath)))


class WorldRun:
    """Joins a world, which knows the truth, to the workbench of the agent, which does not."""

    def __init__(
        self,
        world: str | os.PathLike[str] | RigWorld,
        seed: int,
        agent: str,
        out: Path | None = None,
    ) -> None:
        self._inputs = storage.Inputs()
        self.source, self._seed, self._agent = opened(world, seed), seed, agent
        made = self.source.world
        if isinstance(made, RigWorld) and out and (out / MANIFEST).exists():
            getattr(made.rig, "close", lambda: None)()
            raise OutputError(
                f"{out} holds a run. What a rig did cannot be done again, so its run is neither"
                " resumed nor replaced. Choose another --out."
            )
        self._session = RigSession(made) if isinstance(made, RigWorld) else Session(made, seed)
        self.bench = Workbench(self._session, seed=seed)
        self.folder: RunFolder | None = None
        self.bench.listener = self._record

    @contextmanager
    def kept_in(self, path: Path, force: bool = False) -> Iterator[RunFolder]:
        """Redo what a folder's journal holds, and add to it from now on."""
        bench, source = self.bench, self.source
        identity = {"world": source.name, "agent": self._agent, "seed": self._seed}
        identity |= {"world's digest": source.digest} if source.file else {}
        with open_run(path, identity, force, tuple(self._inputs.files)) as folder:
            try:
                bench.restore(folder.events)
            except WorkbenchError as error:
                raise WorkbenchError(
                    f"{path} cannot be resumed. {error} Pass --force to start over."
                ) from error
            folder.keep(bench.recordings)
            self.folder = folder
            yield folder

    def close(self) -> None:
        """Bring a rig to rest."""
        self._session.close()

    def finish(
        self, reason: str, account: Account, turns: int | None = None, tokens: int | None = None
    ) -> SolveResult:
        """Sum it up, and write the report if it has a folder."""
        bench, session, folder = self.bench, self._session, self.folder
        laws = [event["sentences"] for event in bench.events if event["event"] == "laws"]
        verdict: Event = next((own for own in bench.events if own["event"] == "verdict"), {})
        model = folder.last_model if folder else None
        result = SolveResult(
            self.source.name,
            self._agent,
            self._seed,
            session.status == "won",
            reason,
            session.steps,
            session.budget,
            bench.events[-1]["rollouts"] if bench.events else 0,
            tuple(self._tasks()),
            tuple(laws[-1] if laws else ()),
            {
                name: dict(zip(("value", "low", "high"), unknown.fitted, strict=True))
                | {"unit": unknown.unit, "determined": unknown.determined}
                for name, unknown in account.unknowns.items()
            },
            tuple(account.residuals),
            folder.path / model if folder and model else None,
            folder.path / REPORT if folder else None,
            turns,
            tokens,
            verdict.get("explains", False),
            verdict.get("words", ""),
        )
        if folder:
            from truetwin.commands.solve.report import render_run

            constants = (
                getattr(self.source.world, "constants", {}) if self._agent == "true-form" else {}
            )
            page = render_run(result.to_dict(), bench, account, session.truths, constants)
            folder.finish({**result.to_dict(), "model": model, "report": REPORT}, page)
        return result

    def _record(self, event: Event) -> None:
        if self.folder:
            self.folder.append(event)
            self.folder.keep(self.bench.recordings)
        news = [f"Found: {law}" for law in event.get("found", ())]
        if event.get("status") in ("won", "lost"):
            news.append(f"{event['status'].capitalize()}: {event['task']}.")
        for line in news:
            logger.info("Step %s. %s", f"{self._session.steps:,}", line)

    def _tasks(self) -> Iterator[TaskResult]:
        history = self.bench.history
        for task in self.source.world.tasks:
            episodes = [k for k, played in enumerate(history.tasks) if played is task]
            verdict = history.verdicts[episodes[-1]] if episodes else "not reached"
            # Each attempt after the first began with a reset, which costs a step.
            steps = sum(len(history.traces[k].actions) for k in episodes) + len(episodes[1:])
            status = verdict.replace("running", "unsolved")
            yield TaskResult(task.name, task.training, status, len(episodes), steps)
