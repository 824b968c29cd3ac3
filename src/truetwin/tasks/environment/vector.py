"""`TaskEnv`, many at a time, in one of MuJoCo's batches."""

import os
from collections.abc import Callable, Iterable

import mujoco
import numpy as np
from gymnasium.vector import AutoresetMode

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.lockstep import Infos, LockstepEnv
from truetwin.errors import TaskError
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, IMAGES, STATE
from truetwin.tasks.environment.interface import FAR, Task, dealer_of, spaces_of
from truetwin.tasks.environment.opening import Sizes
from truetwin.tasks.environment.single import Observation
from truetwin.tasks.environment.viewfinder import Viewfinder
from truetwin.tasks.scene.referee import METRICS
from truetwin.twin.custom import MechanismFiles
from truetwin.twin.engines.batched import BatchedTwins
from truetwin.twin.engines.scene_arm import SceneArm
from truetwin.twin.twin import Twin


class TaskVectorEnv(LockstepEnv):
    """The arguments are `TaskEnv`'s. Each array has a first axis of `num_envs`, in a reward too.

    `batch` is MuJoCo's, on `threads` threads: by default, one a core. `drawn` has each one's twin.
    """

    def __init__(
        self,
        task: Task,
        num_envs: int,
        *,
        twin: Twin | str | os.PathLike[str] | None = None,
        mechanisms: MechanismFiles = (),
        cameras: Iterable[str] | Sizes | None = None,
        vary_looks: bool = False,
        episode: str | int | None = None,
        reward: Callable[[Observation, Infos], Floats] | None = None,
        seconds: float | None = None,
        stress: str | None = None,
        told: bool | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
    ) -> None:
        self.dealer = dealer_of(task, twin, mechanisms, cameras, vary_looks, stress, told, seconds)
        super().__init__(num_envs, spaces_of(self.dealer), autoreset_mode, TaskError)
        scene, schema, like = (
            self.dealer.scene,
            self.dealer.brief.schema,
            self.dealer.deal(0, episode),
        )
        self.state_names, self.action_names = (schema.vectors[k].names for k in (STATE, ACTION))
        self.task_description, self.fps = schema.task, schema.fps
        self.max_steps, self.drawn = self.dealer.most_steps, [like.twin] * num_envs
        arm = SceneArm.built_on(scene.model, like.twin.robot)
        self._arms = BatchedTwins(arm, like.twin, num_envs, scene.period_s, threads)
        self.batch, self._data = self._arms.batch, mujoco.MjData(scene.model)
        self._arrays = self.batch.qpos, self.batch.xpos, self.batch.xmat
        self._referee, self._episode = self.dealer.referee(num_envs), episode
        self._reward, self._cameras = reward or self.reward, list(schema.cameras)
        self._viewfinders = [Viewfinder(self.dealer, like)] * num_envs
        self._reading, self._taken = np.zeros((num_envs, len(like.start))), np.zeros(num_envs, int)

    def reward(self, observations: Observation, infos: Infos) -> Floats:
        """Return each one's progress less one."""
        return np.asarray(infos["metrics"]["progress"] - 1)

    def _restart(self, envs: Ints) -> None:
        scene, data = self.dealer.scene, self._data
        for env in envs.tolist():
            deal = self.dealer.deal(int(self.np_random.integers(2**63)), self._episode)
            mujoco.mj_resetData(scene.model, data)
            scene.begin(data, deal.arrangement, deal.start)
            self._reading[env], self._taken[env] = deal.start - deal.twin.zeros, 0
            self._arms.begin(env, deal.twin, data, self._reading[env])
            self.drawn[env], self._viewfinders[env] = deal.twin, Viewfinder(self.dealer, deal)
            self._viewfinders[env].qpos.append(data.qpos.copy())
            self._referee.begin(env, deal.arrangement.objects, deal.goals)
            self._judge(slice(env, env + 1))

    def _advance(self, actions: Floats) -> tuple[Observation, Floats, Bools, Bools, Infos]:
        cell, qpos = self.dealer.cell, self._arrays[0]
        commands, before = cell.features.command(actions), qpos.copy()
        reading = self._arms.hold(commands, self.dealer.scene.steps_a_command)
        # An episode that diverges is cut short as it last was.
        diverged = ~(np.abs(qpos).max(axis=1) < FAR)
        qpos[diverged], self._reading[~diverged] = before[diverged], reading[~diverged]
        self._taken += 1
        self._judge(slice(None))
        for viewfinder, own in zip(self._viewfinders if self._cameras else (), qpos, strict=False):
            viewfinder.qpos.append(own.copy())
        metrics = dict(zip(METRICS, np.nan_to_num(self._referee.metrics.T), strict=True))
        done, tool_m = (metrics["stay_shortfall_s"] == 0) & ~diverged, self._referee.tool_m
        infos = {"is_success": done, "metrics": metrics, "diverged": diverged}
        observations, infos = self._observe(), infos | {"tool_m": np.nan_to_num(tool_m)}
        truncated = ~done & (diverged | (self._taken >= self.max_steps))
        return observations, np.asarray(self._reward(observations, infos)), done, truncated, infos

    def _judge(self, some: slice) -> None:
        qpos, xpos, xmat = (array[some] for array in self._arrays)
        self._referee.judging(qpos, xpos, xmat, some)()

    def _observe(self) -> Observation:
        state = self.dealer.cell.features.state(self._reading).astype(np.float32)
        return {STATE: state, ENVIRONMENT: self._referee.poses.copy()} | {
            key: np.array([own.picture(key.removeprefix(IMAGES)) for own in self._viewfinders])
            for key in self._cameras
        }
