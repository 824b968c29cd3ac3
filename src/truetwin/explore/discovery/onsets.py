"""Where things begin to move otherwise than a theory says."""

from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.laws import Theory
from truetwin.explore.discovery.trial import WINDOW, Trial

_SURPRISING, _LOOK_BACK, _TOGETHER = 4.5, 40, 2  # standard errors, frames and windows


@dataclass(frozen=True, eq=False)
class Onset:
    """A thing strays along `direction` from frame `first`. By frame `plain`, that is sure."""

    episode: int
    name: str
    first: int
    plain: int
    direction: Floats
    footage: Footage  # what happened
    expected: Footage  # what the theory said
    raw: Footage  # what was observed

    @property
    def kind(self) -> str:
        """The thing's kind."""
        return self.footage.scene.things[self.name].kind


def first_surprise(errors: Floats) -> int | None:
    """Return the first window with an error that is large, or that is fair and lasts."""
    sizes = np.abs(errors)
    lasting = np.minimum(sizes, np.vstack([sizes[1:], sizes[-1:]]))
    late = np.flatnonzero(((lasting > _SURPRISING - 1) | (sizes > _SURPRISING + 1)).any(axis=1))
    return int(late[0]) if len(late) else None


def onsets(trial: Trial, theory: Theory, episode: int) -> list[Onset]:
    """Return the things that stray first in an episode. What strays later may only follow them."""
    trace, errors = trial.traces[episode], trial.errors(theory, episode)
    scene, frames = trace.scene, trial.frames[episode]
    windows = {name: first_surprise(errors[:, scene.columns_of(name)]) for name in scene.things}
    if not (strays := {name: own for name, own in windows.items() if own is not None}):
        return []
    predicted = np.nan_to_num(trial.predicted(theory, episode))
    views = Footage.of(trace, predicted), Footage(scene, predicted), Footage(scene, trace.observed)
    found = []
    for name in sorted(strays, key=strays.__getitem__):
        if strays[name] < min(strays.values()) + _TOGETHER:
            plain = min((strays[name] + 1) * WINDOW, frames) - 1
            gaps_m = views[2].centres_m[name][: plain + 1] - views[1].centres_m[name][: plain + 1]
            line_m = gaps_m[-WINDOW // 2 :].mean(axis=0)
            direction = line_m / max(np.linalg.norm(line_m), 1e-9)
            first = _beginning(gaps_m @ direction)
            found.append(Onset(episode, name, first, plain, direction, *views))
    return found


def worst_onsets(trial: Trial, theory: Theory) -> list[Onset]:
    """Return the onsets of the episode that a theory explains least."""
    return onsets(trial, theory, int(np.argmax([own.sum() for own in trial.unexplained(theory)])))


def _beginning(gaps_m: Floats) -> int:
    """Return the first frame of the parabola, line or jump that best ends a series."""
    firsts = np.arange(max(len(gaps_m) - _LOOK_BACK, 1), len(gaps_m))
    ages = (np.arange(len(gaps_m)) - firsts[:, None] + 1.0).clip(0)
    shapes = np.array([ages**2, ages, ages > 0])
    gains = (shapes @ gaps_m) ** 2 / (shapes**2).sum(axis=-1)
    return int(firsts[gains.max(axis=0).argmax()]) if len(firsts) else 0
