"""The public face of forecasting."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from truetwin.core import storage
from truetwin.core.progress import Progress, silent
from truetwin.core.workers.threads import Threads
from truetwin.errors import ForecastError
from truetwin.forecast import store
from truetwin.forecast.forest import Forest
from truetwin.forecast.method import Context
from truetwin.forecast.methods import METHODS
from truetwin.forecast.methods.retrieval import Library
from truetwin.forecast.model import LEAST_PREFIX, Forecast, Model
from truetwin.forecast.prefix import Adapter
from truetwin.forecast.scale import Scale
from truetwin.forecast.servo import Servos
from truetwin.forecast.training import AUTO, some_of, train
from truetwin.forecast.trajectory import Trajectory
from truetwin.forecast.validation import BLEND, Validation

logger = logging.getLogger(__name__)

CHOICES = (AUTO, *METHODS, BLEND)

# Their names and fields are part of the stored format.
_STORED = {
    c.__name__: c for c in (Model, Scale, Adapter, Forest, Servos, Library, *METHODS.values())
}


class Forecaster:
    """Predicts the real states after a prefix. After `fit`, `validation` has the held-out scores.

    `prefix_share` is the share of rows that the trajectories to come will show.
    """

    def __init__(
        self,
        method: str = AUTO,
        *,
        prefix_share: float = 0.3,
        budget_minutes: float = 25.0,
        seed: int = 0,
        workers: int | None = None,
    ) -> None:
        check_settings(method, prefix_share, budget_minutes)
        self._method, self._prefix_share, self._seed = method, prefix_share, seed
        self._budget_s, self._workers = 60 * budget_minutes, workers
        self._fitted: Model | None = None
        self.validation: Validation | None = None

    @property
    def method(self) -> str:
        """The method in use; before a fit, the one asked for."""
        return self._fitted.choice if self._fitted else self._method

    def fit(
        self, training: Sequence[Trajectory], *, thorough: bool = False, progress: Progress = silent
    ) -> "Forecaster":
        """Learn from observed trajectories. If `thorough`, every one of them is validated on."""
        training = _checked(training)
        with Threads(self._workers) as threads:
            deadline = time.monotonic() + self._budget_s
            context = Context(threads, self._prefix_share, self._seed % 2**32, deadline)
            self._fitted, self.validation = train(
                training, self._method, context, thorough, progress
            )
        return self

    def predict(self, trajectories: Sequence[Trajectory]) -> list[Forecast]:
        """Predict the rows after each trajectory's prefix."""
        model, trajectories = self._model, _checked(trajectories)
        for trajectory in trajectories:
            if (joints := trajectory.simulated.shape[1]) != len(model.scale.unit):
                raise ForecastError(
                    f"Trajectory {trajectory.name} has {joints} joints, and the training"
                    f" trajectories had {len(model.scale.unit)}."
                )
        cautions: dict[str, Callable[[Trajectory], object]] = {
            "The prefix has one row or none, so the global model is used, with rough bands": (
                lambda t: t.prefix < min(LEAST_PREFIX, len(t.time))
            ),
            "The times seem to be in another unit, and are rescaled": model.scale.other_clock,
            "The states lie far outside the training's; check the unit": model.scale.is_far_outside,
        }
        for words, applies in cautions.items():
            if names := [t.name for t in trajectories if applies(t)]:
                logger.warning("%s: %s.", words, some_of(names))
        with Threads(self._workers) as threads:
            return threads.map(model.forecast, trajectories)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write one NPZ file. It holds no code."""
        with storage.Output(path, "forecaster", force).publish() as draft:
            store.write(draft, self._model)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, workers: int | None = None) -> "Forecaster":
        """Open what `save` wrote."""
        model = store.read(Path(path), _STORED)
        try:  # Parts that do not fit together should fail here, and not in the user's first call.
            pose = np.tile(model.scale.centre, (4, 1))
            for rows in (0, 2):
                trial = model.forecast(Trajectory("", np.arange(4.0), pose, pose[:rows]))
                if not np.isfinite(trial.low).all():
                    raise ValueError("it predicts no number")
            forecaster = cls(model.choice, workers=workers)
        except Exception as error:
            raise store.damaged(Path(path), error) from error
        forecaster._fitted = model
        return forecaster

    @property
    def _model(self) -> Model:
        if self._fitted is None:
            raise ForecastError("This forecaster has not been fitted. Call fit or load first.")
        return self._fitted


def check_settings(method: str, prefix_share: float, budget_minutes: float) -> None:
    """Refuse settings that make no sense."""
    if method not in CHOICES:
        raise ForecastError(f"There is no method {method!r}. Choose from {', '.join(CHOICES)}.")
    if not 0 < prefix_share < 1:
        raise ForecastError(f"The prefix is a share between 0 and 1, not {prefix_share}.")
    if not budget_minutes > 0:
        raise ForecastError(f"The budget must be above 0 minutes, not {budget_minutes}.")


def _checked(trajectories: Sequence[Trajectory]) -> list[Trajectory]:
    listed = list(trajectories) if isinstance(trajectories, Iterable) else [trajectories]
    if not all(isinstance(item, Trajectory) for item in listed):
        raise ForecastError("Pass a list of Trajectory objects, as read_trajectories(path) gives.")
    return listed
