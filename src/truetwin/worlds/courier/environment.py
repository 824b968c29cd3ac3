"""The courier world as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.courier import rules
from truetwin.courier.routes import shortest_delivery
from truetwin.errors import GradeError
from truetwin.worlds.courier.scenarios import SPLITS, draw_scenarios
from truetwin.worlds.grading.options import one_of


class CourierEnv(gymnasium.Env[Floats, Any]):
    """Observations are the 397 values, and actions are 0 to 5. Each info has the `action_mask`.

    A masked action wastes its step. The reward is the episode's score, of 1, on delivery.
    """

    def __init__(self, split: str = "live") -> None:
        self._split = SPLITS[one_of(SPLITS, split, "split")]
        self._states: rules.States | None = None
        self._ended = False
        self.action_space = gymnasium.spaces.Discrete(len(rules.ACTIONS))
        self.observation_space = gymnasium.spaces.Box(-1, 1, (rules.OBSERVED,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Begin an episode on a new map."""
        super().reset(seed=seed)
        self._scenario = draw_scenarios(self._split, 1, self.np_random)
        self._states, self._steps, self._ended = self._scenario.starts, 0, False
        return rules.observe(self._states)[0], {"action_mask": self.action_masks()}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        """Play one action."""
        if self._states is None or self._ended:
            raise GradeError("There is no episode under way. Call reset first.")
        if not self.action_space.contains(action):
            raise GradeError(f"The action must be an integer from 0 to 5, not {action!r}.")
        if legal := self.action_masks()[int(action)]:
            stalled = self._scenario.stalls[:, self._steps]
            self._states = rules.advance(self._states, np.array([int(action)]), stalled)
        self._steps += 1
        delivered = bool(legal and action == rules.DROPOFF)
        truncated = not delivered and self._steps == rules.MOST_STEPS
        self._ended = delivered or truncated
        reward = 0.0
        if delivered:
            reward = 0.9 + 0.1 * int(shortest_delivery(self._scenario.starts)[0]) / self._steps
        info = {"action_mask": self.action_masks(), "is_success": delivered}
        return rules.observe(self._states)[0], reward, delivered, truncated, info

    def action_masks(self) -> Bools:
        """Return which of the six actions are legal now."""
        if self._states is None:
            raise GradeError("There is no episode under way. Call reset first.")
        return np.array(rules.legal_actions(self._states)[0])
