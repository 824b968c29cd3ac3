"""An exported task, as LeRobot's commands expect a simulator."""

import os
from pathlib import Path
from typing import Any

import gymnasium

from truetwin.core import storage
from truetwin.logs.formats.lerobot.schema import ACTION, ENVIRONMENT, IMAGES, STATE
from truetwin.tasks.environment.dealer import Dealer
from truetwin.tasks.environment.single import Observation, TaskEnv
from truetwin.tasks.packing import TASK

_OF_AN_ENV = ("episode", "reward", "render_mode")  # The other options shape the dealer.

# LeRobot builds each environment of a batch twice, and a task takes seconds to open.
_dealers: dict[str, Dealer] = {}


class LeRobotEnv(gymnasium.ObservationWrapper[Observation, Any, Observation]):
    """`TaskEnv` of a folder, with its observations under LeRobot's keys for simulators.

    With `follower_names`, the joints are named as on LeRobot's robots, and not as in the dataset.
    """

    def __init__(
        self, folder: str | os.PathLike[str], follower_names: bool = False, **options: Any
    ) -> None:
        self._follower_names = follower_names
        own = {key: options.pop(key) for key in _OF_AN_ENV if key in options}
        file = Path(folder).absolute() / TASK
        key = repr((file, file.is_file() and storage.file_digest(file), options))
        if key not in _dealers:
            _dealers.clear()
            _dealers[key] = TaskEnv(file, **options).dealer
        self._inner = inner = TaskEnv(_dealers[key], **{"render_mode": "rgb_array", **own})
        super().__init__(inner)
        assert isinstance(inner.observation_space, gymnasium.spaces.Dict)
        spaces = self.observation(dict(inner.observation_space))
        if "pixels" in spaces:
            spaces["pixels"] = gymnasium.spaces.Dict(spaces["pixels"])
        self.observation_space = gymnasium.spaces.Dict(spaces)
        # LeRobot does not look for these behind a wrapper.
        self._max_episode_steps = inner.max_steps

    @property
    def task_description(self) -> str:
        """The present episode's task in words."""
        return self._inner.task_description

    task = task_description

    def observation(self, observation: Observation) -> Observation:
        """Rename the keys."""
        pixels = {k.removeprefix(IMAGES): v for k, v in observation.items() if k.startswith(IMAGES)}
        renamed = {"agent_pos": observation[STATE], "environment_state": observation[ENVIRONMENT]}
        return renamed | ({"pixels": pixels} if pixels else {})

    def sim_settings(self) -> dict[str, Any]:
        """Return what LeRobot asks of an `env.py` by that name."""
        inner = self._inner
        assert isinstance(inner.observation_space, gymnasium.spaces.Dict)
        shapes = {key: space.shape for key, space in inner.observation_space.items()}
        names = {STATE: list(inner.state_names), ACTION: list(inner.action_names)}
        if self._follower_names:
            channels = inner.dealer.cell.features.channels
            names = {key: [f"{own.joint}.pos" for own in channels[key]] for key in names}
        return {
            "fps": inner.fps,
            "control_mode": "position",
            "semantics": "truetwin-position-v1",
            "state_names": names[STATE],
            "action_names": names[ACTION],
            "robot_type": inner.dealer.brief.schema.robot_type or "",
            "features": shapes | {ACTION: inner.action_space.shape},
        }
