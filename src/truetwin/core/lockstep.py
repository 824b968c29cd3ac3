"""Gymnasium's rules for a vector environment, for simulations that all step in one call."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.errors import TruetwinError

Infos = dict[str, Any]


class LockstepEnv(gymnasium.vector.VectorEnv[Any, Any, Any], ABC):
    """It follows any of Gymnasium's three ways to reset an episode that has ended."""

    def __init__(
        self,
        num_envs: int,
        spaces: tuple[gymnasium.Space[Any], gymnasium.Space[Any]],
        autoreset_mode: AutoresetMode | str,
        error: type[TruetwinError],
    ) -> None:
        modes = [mode.value for mode in AutoresetMode]
        if getattr(autoreset_mode, "value", autoreset_mode) not in modes:
            raise error(f"autoreset_mode is one of {', '.join(modes)}, not {autoreset_mode!r}.")
        if not isinstance(num_envs, int | np.integer) or num_envs < 1:
            raise error(f"num_envs must be a whole number from 1 up, not {num_envs!r}.")
        self.num_envs, self._error = int(num_envs), error
        self.metadata = {"autoreset_mode": AutoresetMode(autoreset_mode)}
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space, self.action_space = (batch_space(s, self.num_envs) for s in spaces)
        self._ended: Bools | None = None

    def reset(self, *, seed: int | None = None, options: Infos | None = None) -> tuple[Any, Infos]:
        """Begin every episode, or those in the option `reset_mask`."""
        super().reset(seed=seed)
        chosen = np.ones(self.num_envs, bool)
        if self._ended is None:
            self._ended = ~chosen
        elif options and "reset_mask" in options:
            chosen = np.asarray(options["reset_mask"], bool)
        self._restart(np.flatnonzero(chosen))
        self._ended &= ~chosen
        return self._observe(), {}

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, Infos]:
        """Hold one action in each for a control period."""
        if self._ended is None:
            raise self._error("Call reset before step.")
        actions = np.asarray(actions)
        if actions.shape != self.action_space.shape or not np.isfinite(actions).all():
            raise self._error(f"The actions must be finite, of shape {self.action_space.shape}.")
        observations, rewards, terminated, truncated, infos = self._advance(actions)
        mode, stale = self.metadata["autoreset_mode"], self._ended
        if mode == AutoresetMode.NEXT_STEP and stale.any():  # Their step counts for nothing.
            self._restart(np.flatnonzero(stale))
            observations, rewards = self._observe(), np.where(stale, 0.0, rewards)
            terminated, truncated = terminated & ~stale, truncated & ~stale
            infos["is_success"] = infos["is_success"] & ~stale
        self._ended = ended = terminated | truncated
        infos = _masked(infos, np.ones_like(ended))
        if mode == AutoresetMode.SAME_STEP and ended.any():
            last = np.full(self.num_envs, None)
            for k, observation in enumerate(iterate(self.observation_space, observations)):
                last[k] = observation if ended[k] else None
            infos |= {"final_obs": last, "_final_obs": ended}
            infos |= {"final_info": dict(infos), "_final_info": ended}
            self._restart(np.flatnonzero(ended))
            observations = self._observe()
        return observations, rewards, terminated, truncated, infos

    @abstractmethod
    def _restart(self, envs: Ints) -> None:
        """Begin a new episode in some."""

    @abstractmethod
    def _advance(self, actions: Floats) -> tuple[Any, Floats, Bools, Bools, Infos]:
        """Step them all. The infos have `is_success`."""

    @abstractmethod
    def _observe(self) -> Any:
        """Return what each sees now."""


def _masked(infos: Infos, present: Bools) -> Infos:
    """Gymnasium's wrappers look for each key's mask under its name with an underscore."""
    nested = {k: _masked(v, present) if isinstance(v, dict) else v for k, v in infos.items()}
    return nested | {f"_{key}": present for key in infos}
