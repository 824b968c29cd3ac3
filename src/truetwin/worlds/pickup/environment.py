"""The pickup worlds as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import GradeError
from truetwin.worlds.grading.agent import AgentError
from truetwin.worlds.grading.ladder import EpisodeOutcome
from truetwin.worlds.grading.seeds import PUBLIC_SEEDS
from truetwin.worlds.pickup.episode import PickupEpisode, controller_spec
from truetwin.worlds.pickup.rules import CALLS, PERIOD_S, SEGMENTS
from truetwin.worlds.pickup.world import PickupWorld

_BOUND = 1e4  # far beyond any reading; Gymnasium warns of infinite spaces


class PickupEnv(gymnasium.Env[dict[str, Any], Floats]):
    """Observations are a controller's `obs`, and actions are torques in N m.

    `reset(seed=n)` gives the episode that `grade` runs for n; without one, a public seed is drawn.
    Its info has the controller's `spec`. The last step's has `metrics`, `rungs` and `is_success`.
    """

    def __init__(self, world: str = "pickup-lag", scenario: str = "nominal") -> None:
        self._world = PickupWorld.named(world, scenario)
        self._episode: PickupEpisode | None = None
        limit = np.array(self._world.arm.torque_limit)
        self.action_space = gymnasium.spaces.Box(-limit, limit, dtype=np.float64)
        first = PickupEpisode(self._world.arm, self._world.scenario, 0).observe()
        spaces: dict[str, gymnasium.Space[Any]] = {
            key: gymnasium.spaces.Box(-_BOUND, _BOUND, np.shape(value), np.float64)
            for key, value in first.items()
        }
        spaces["t"] = gymnasium.spaces.Box(0, CALLS * PERIOD_S, (), np.float64)
        spaces["segment"] = gymnasium.spaces.Discrete(SEGMENTS)
        self.observation_space = gymnasium.spaces.Dict(spaces)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """Begin an episode."""
        super().reset(seed=seed)
        self._seed = int(self.np_random.integers(PUBLIC_SEEDS)) if seed is None else seed % 2**32
        arm, scenario = self._world.arm, self._world.scenario
        self._episode = PickupEpisode(arm, scenario, self._seed)
        return _observe(self._episode), {"spec": controller_spec(arm, scenario)}

    def step(self, action: Floats) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        """Send torques for one period."""
        episode, ladder = self._episode, self._world.ladder
        if episode is None or episode.done:
            raise GradeError("There is no episode under way. Call reset first.")
        try:
            episode.advance(action)
        except AgentError as error:
            raise GradeError(f"The policy's action is invalid: {error}.") from error
        info: dict[str, Any] = {}
        if episode.done:
            outcome = EpisodeOutcome(self._seed, episode.metrics())
            rungs = ladder.passed(outcome)
            info = {
                "metrics": outcome.metrics,
                "rungs": rungs,
                "is_success": ladder.gate_rung in rungs,
            }
        return _observe(episode), episode.reward, episode.done, False, info


def _observe(episode: PickupEpisode) -> dict[str, Any]:
    obs = episode.observe()
    return obs | {"t": np.array(obs["t"])}
