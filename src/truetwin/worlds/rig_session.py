"""One run through a rig's tasks. There is no truth here, so the judge goes by an estimate."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TypeVar

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import TruetwinError, WorkbenchError, first_line
from truetwin.explore.lab.rig import RigWorld
from truetwin.explore.lab.scene import POSITION
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.task import Task
from truetwin.explore.stillness import estimate_first
from truetwin.worlds.episodes import Episodes

Result = TypeVar("Result")

_RECENT, _SLOPE, _STILL = 40, 5, 8  # frames: that are kept; that give a speed; and that show rest


class RigSession(Episodes):
    """An `Environment` that does not wait while the agent thinks. `truths` are estimates."""

    waits = False

    def __init__(self, world: RigWorld) -> None:
        self._rig, self._seen = world.rig, list[Floats]()
        with ExitStack() as failing:
            failing.callback(self.close)
            super().__init__(world.tasks, world.budget)
            failing.pop_all()

    def observe(self) -> Floats:
        """Return the scene's columns, as the rig last gave them."""
        return self._seen[-1].copy()

    def step(self, action: Sequence[float]) -> None:
        """Apply one action. Nothing is left running once an episode is over."""
        super().step(action)
        if self.status != "running" or self.steps >= self.budget:
            self._come_to_rest()

    def close(self) -> None:
        """Bring the commands back to rest, and let the rig go."""
        try:
            self._come_to_rest()
        finally:
            getattr(self._rig, "close", lambda: None)()

    def _start(self, task: Task) -> Simulator:
        self._come_to_rest()
        self._ask(lambda: self._rig.reset(task.name))
        sim, self._seen = Simulator(task.scene), []
        self._look(sim)
        if unseen := [
            c for c, own in zip(task.scene.columns, self._seen[0], strict=True) if np.isnan(own)
        ]:
            raise WorkbenchError(
                f"After a reset, the rig must observe every column, and {unseen[0]!r} is missing."
            )
        return sim

    def _come_to_rest(self) -> None:
        if self.truths and self._sim.action != self._sim.resting():
            self._act(self._sim.resting())

    def _take(self, action: Sequence[float]) -> None:
        self._act(action)
        self._sim.step(action)
        self._look(self._sim)

    def _act(self, action: Sequence[float]) -> None:
        commands = dict(zip(self._sim.scene.commands, map(float, action), strict=True))
        self._sim.action = list(action)  # From here on it must be undone, even if the rig fails.
        self._ask(lambda: self._rig.act(commands))

    def _look(self, sim: Simulator) -> None:
        """Put the base simulator where the recent observations say that things are."""
        scene, given = sim.scene, self._ask(self._rig.observe)
        if not isinstance(given, Mapping):
            raise WorkbenchError(f"A rig's observe() returns a dict by column, not {given!r}.")
        row = np.full(len(scene.columns), np.nan)
        row[[scene.index(own) for own in given]] = self._ask(
            lambda: [float(own) for own in given.values()]
        )
        row[~np.isfinite(row)] = np.nan
        expected = scene.observe(sim.state()[None])[0]
        for k in map(scene.index, scene.inputs):  # They are known, and a rig need not echo them.
            row[k] = expected[k]
        self._seen = [*self._seen[1 - _RECENT :], row]
        recent = np.array(self._seen[::-1])
        still = estimate_first(scene, recent)
        values, rates = np.where(np.isfinite(still.mean), still.mean, expected), np.zeros(len(row))
        moving = (scene.noise > 0) & (still.frames < min(_STILL, len(recent)))
        for k in np.flatnonzero(moving).tolist():
            if len(frames := np.flatnonzero(np.isfinite(recent[:_SLOPE, k]))) > 1:
                gaps = scene.difference(recent[frames], values)[:, k]
                rates[k], offset = np.polyfit(-scene.period_s * frames, gaps, 1)
                values[k] += offset
        qvel = sim.engine.data.qvel
        qvel[[dof for _, dof in scene.joints.values()]] = rates[[*map(scene.index, scene.joints)]]
        for name, (_, dof) in scene.free.items():
            qvel[dof : dof + 6] = (
                *(rates[scene.index(f"{name}.{own}")] for own in POSITION),
                0,
                0,
                0,
            )
        sim.put(scene.states(values[None], sim.state())[0])

    def _ask(self, call: Callable[[], Result]) -> Result:
        try:
            return call()
        except TruetwinError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {first_line(error)}"
            raise WorkbenchError(f"The rig failed at step {self.steps:,}. {cause}") from error
