"""A task as a Gymnasium environment, in its dataset's names and units."""

import os
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import gymnasium
import mujoco
import numpy as np
from numpy.typing import ArrayLike

from truetwin.core.arrays import Pixels
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, IMAGES, STATE
from truetwin.tasks.environment.interface import FAR, Task, dealer_of, spaces_of
from truetwin.tasks.environment.opening import Sizes
from truetwin.tasks.environment.viewfinder import Viewfinder
from truetwin.tasks.scene.execution import TwinBench
from truetwin.tasks.scene.referee import METRICS
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.engines.plain import no_log_file
from truetwin.twin.twin import Twin

Observation = dict[str, Any]
Info = dict[str, Any]


class TaskEnv(gymnasium.Env[Observation, Any]):
    """Each reset draws a twin and a layout. An episode ends when the task is done and stays so.

    After a reset, `model` and `data` are the running simulation, and `drawn` is the twin in it.

    Args:
        task: The task's file, or the folder that it was exported to.
        twin: Replaces the task's own.
        cameras: Names of the task's cameras, or `()` for no images. By default, the dataset's.
        episode: Start as this demonstration did, with the fitted twin; or "any". It is also an
            option of `reset`.
        reward: Replaces the method of that name.
        seconds: The time limit. By default, twice the usual demonstration's length.
        stress: One of `grade`'s: bumped-camera, late-image, weak-servo or other-object.
        told: Whether the policy reads its targets from the poses. If not, a target that no camera
            could show is met at any demonstrated place. By default it does, unless there are
            images and the dataset too has cameras and no poses.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"]}  # type: ignore[misc]

    def __init__(
        self,
        task: Task,
        *,
        twin: Twin | str | os.PathLike[str] | None = None,
        mechanisms: MechanismFiles = (),
        cameras: Iterable[str] | Sizes | None = None,
        vary_looks: bool = False,
        episode: str | int | None = None,
        reward: Callable[[Observation, Info], float] | None = None,
        seconds: float | None = None,
        stress: str | None = None,
        told: bool | None = None,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise TaskError(f'render_mode is "rgb_array" or None, not {render_mode!r}.')
        self.dealer = dealer_of(task, twin, mechanisms, cameras, vary_looks, stress, told, seconds)
        schema = self.dealer.brief.schema
        self.observation_space, self.action_space = spaces_of(self.dealer)
        self.state_names, self.action_names = (schema.vectors[k].names for k in (STATE, ACTION))
        self.pose_names, self.episodes = schema.vectors[ENVIRONMENT].names, self.dealer.episodes
        self.task = self.task_description = schema.task
        self.fps, self.render_mode = schema.fps, render_mode
        self.metadata = self.metadata | {"render_fps": schema.fps}  # type: ignore[misc]
        self.max_steps = self._max_episode_steps = self.dealer.most_steps  # LeRobot reads this.
        self.referee, self._episode = self.dealer.referee(1), episode
        self._reward, self._cameras = reward or self.reward, list(schema.cameras)
        self._bench: TwinBench | None = None
        rows, features = np.zeros((3, 1, len(self.action_names))), self.dealer.cell.features
        state = np.zeros_like(rows[0], np.float32)
        self._send, self._show = (
            features.sending(rows[0], rows[1]),
            features.showing(rows[2], state),
        )
        (self._action, self._command, self._reading), self._state = rows[:, 0], state[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        """Begin an episode. The same seed gives the same one."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"episode"}:
            raise TaskError(f"reset has no option {min(unknown)!r}. Its only one is episode.")
        episode = (options or {}).get("episode", self._episode)
        self.deal = deal = self.dealer.deal(int(self.np_random.integers(2**63)), episode)
        self._bench = bench = TwinBench(self.dealer.scene, deal.twin, deal.arrangement, deal.start)
        self.model, self.data, self.drawn = bench.model, bench.data, deal.twin
        self._qpos = bench.data.qpos
        self.task = self.task_description = self.dealer.text_of(deal)
        self._judge = self.referee.judging(
            self._qpos[None], bench.data.xpos[None], bench.data.xmat[None]
        )
        self.viewfinder, self._taken = Viewfinder(self.dealer, deal), 0
        mujoco.mj_kinematics(self.model, self.data)
        self.referee.begin(0, deal.arrangement.objects, deal.goals)
        self._look(bench)
        about = {"demonstration": self.episodes[deal.which], "parameters": deal.twin.parameters}
        return self._observe(), self._info(False) | about

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        """Send one action, and run until the next is due. Beyond its range, it is clipped."""
        if (bench := self._bench) is None:
            raise TaskError("Call reset before step.")
        if fits := np.shape(action) == self._action.shape:
            self._action[:] = action
        if not (fits and self._send()):
            names = ", ".join(self.action_names)
            raise TaskError(f"An action must be one finite number for each of {names}.")
        with no_log_file():
            bench.step(self._command)
        self._taken += 1
        diverged = not self._qpos.dot(self._qpos) < FAR**2
        if not diverged:  # Otherwise the episode is cut short as it last was.
            self._look(bench)
        observation, info = self._observe(), self._info(diverged)
        done, reward = info["is_success"], float(self._reward(observation, info))
        return (
            observation,
            reward,
            done,
            not done and (diverged or self._taken >= self.max_steps),
            info,
        )

    def reward(self, observation: Observation, info: Info) -> float:
        """Return the progress less one. It is never positive, so that finishing early pays."""
        return float(info["metrics"]["progress"] - 1)

    def render(self) -> Pixels | None:
        """Return the scene as an onlooker sees it."""
        return self.viewfinder.picture(None) if self.render_mode else None

    def pictures(self) -> Observation:
        """Return the images of the present observation."""
        return {key: self.viewfinder.picture(key.removeprefix(IMAGES)) for key in self._cameras}

    def _look(self, bench: TwinBench) -> None:
        self._reading[:] = bench.reading
        self._show()
        self.viewfinder.qpos.append(self._qpos.copy())
        self._judge()

    def _observe(self) -> Observation:
        seen = {STATE: self._state.copy(), ENVIRONMENT: self.referee.poses[0].copy()}
        return seen | self.pictures() if self._cameras else seen

    def _info(self, diverged: bool) -> Info:
        metrics = dict(zip(METRICS, self.referee.metrics[0].tolist(), strict=True))
        return {
            "is_success": metrics["stay_shortfall_s"] == 0,
            "metrics": metrics,
            "tool_m": self.referee.tool_m[0].copy(),
            "diverged": diverged,
        }
