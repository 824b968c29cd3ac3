"""How errors count against a theory, and its fit. Errors are in units of the noise."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.loss import robust_loss
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Parameter, Space
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.vocabulary import Vocabulary

SURPRISE = 14.0  # nats in one episode, beyond what noise gives

_OUTLIER, _NOISE_ALONE = 5.0, 2.7  # standard errors
_BY_CHANCE = 0.003  # nats a window, that noise gives even so
_WIDEST, _WIDEST_MASS = 100.0, 10.0  # factors, which a tether makes three standard deviations
_SETTLED = 0.4  # nats
_SCALES, _SHIFTS = (0.5, 0.7, 0.85, 0.94, 0.98, 0.993), (0.2, 0.08, 0.03, 0.01, 0.003)


def loss_of(errors: Floats) -> Floats:
    """Return nats: the normal loss for small errors, and a square root for large ones."""
    return _OUTLIER**2 * robust_loss(errors / _OUTLIER)


def window_means(errors: Floats, frames: int) -> Floats:
    """Return the means of windows along the first axis, in their own standard errors."""
    edges = np.arange(0, len(errors), frames)
    counts = np.diff([*edges, len(errors)]).reshape(-1, *[1] * (errors.ndim - 1))
    return np.asarray(np.add.reduceat(errors, edges) / np.sqrt(counts))


def excess(errors: Floats) -> float:
    """Return the loss beyond what noise alone would give, in short windows or in longer ones."""
    losses = (
        loss_of(own) - loss_of(np.array(_NOISE_ALONE)) for own in (errors, window_means(errors, 4))
    )
    return max(0.0, *(float(own.clip(0).sum()) - _BY_CHANCE * own.size for own in losses))


def softened(loss: Floats | float, samples: float, nats: float) -> Floats:
    """Return a loss in which, beyond what noise gives, a gain counts by its share.

    Where no theory fits, a small lead is luck. Each factor of e is then worth so many `nats`.
    """
    beyond = loss - samples / 2 - math.sqrt(samples)
    return np.asarray(np.minimum(beyond, 0) + nats * np.log1p(np.maximum(beyond, 0) / nats))


def remover(slopes: Floats) -> tuple[Floats, Floats]:
    """Return the shapes of error that some numbers can change, and the share of each that goes."""
    _, sizes, shapes = np.linalg.svd(slopes, full_matrices=False)
    return shapes, 1 - (1 + sizes**2) ** -0.5


def smooth_numbers(law: Law, kinds: Vocabulary) -> Iterator[tuple[int, Parameter]]:
    """Yield the place of each number that has a slope, and a weak tether to where it is."""
    for k, value in enumerate(() if law.measured else law.numbers):
        node = law.constants[k - len(law.amounts)] if k >= len(law.amounts) else None
        constant = node and node.form.constant
        if node and constant and (not constant.smooth or constant.prior == "known"):
            continue
        if node and constant and constant.prior == "place":
            yield (
                k,
                Parameter("", value - 9 * node.spread, value + 9 * node.spread, node.spread, value),
            )
        elif law.does.setting == "mass" and k < len(law.amounts) and not law.factors:
            # Forces and masses can often grow together unseen, so a mass is tied to the scene's.
            usual = kinds[law.subject].settings["mass"]
            yield k, Parameter("", usual / _WIDEST_MASS, usual * _WIDEST_MASS, usual).holding(value)
        else:
            yield k, Parameter("", value / _WIDEST, value * _WIDEST, value)


class Numbers:
    """The smooth numbers of some of a theory's laws, as a point in a `space`."""

    def __init__(self, theory: Theory, free: Callable[[Law], bool], kinds: Vocabulary) -> None:
        found = [
            (k, *own)
            for k, law in enumerate(theory)
            if free(law)
            for own in smooth_numbers(law, kinds)
        ]
        self._theory, self._places = theory, [own[:2] for own in found]
        self.space = Space([own[2] for own in found])
        self.point = self.space.coordinates(
            np.array([theory[k].numbers[j] for k, j in self._places])
        )

    def having(self, values: tuple[float, ...]) -> Theory:
        """Return the theory with these values."""
        numbers = [list(law.numbers) for law in self._theory]
        for (k, j), value in zip(self._places, values, strict=True):
            numbers[k][j] = value
        return tuple(law.having(own) for law, own in zip(self._theory, numbers, strict=True))

    def at(self, point: Floats) -> Theory:
        """Return the theory at a point."""
        return self.having(tuple(self.space.values(self.space.clip(point)).tolist()))

    def slopes(self, errors: Callable[[Theory], Floats], step: float = 0.004) -> Floats:
        """Return (numbers, errors), for a change of one prior standard deviation."""
        here, axes = errors(self._theory), np.eye(len(self.point))
        moved = [errors(self.at(self.point + step * own)) - here for own in axes]
        return np.reshape(moved, (len(axes), len(here))) * self.space.prior_sd[:, None] / step

    def fitted(
        self, errors: Callable[[Theory], Floats], iterations: int, trials: int = 4
    ) -> Theory:
        """Descend with the fitter that the arm uses. More `trials` follow a curved valley."""
        if not len(self.point):
            return self._theory
        errors_at = cache(lambda values: errors(self.having(values)))
        ones = np.ones(len(here := errors(self._theory)), np.float32)
        group = Group(0, 0 * ones, _OUTLIER * ones, _OUTLIER**2 * ones, np.array([0, len(ones)]), 0)

        def model(candidates: Floats) -> Callable[[int], Floats]:
            return lambda _: np.column_stack([errors_at(tuple(own)) for own in candidates.tolist()])

        least = _SETTLED / (float(loss_of(here).sum()) + 1)
        objective = Objective(self.space, model, [group])
        return self.at(minimise(objective, self.point, iterations, trials, least, smooth=True))


def stepped(law: Law, constant: int) -> Iterator[Law]:
    """Yield a law with each of the `steps_of` one of its constants."""
    node = law.constants[min(constant, len(law.constants) - 1)]
    return (law.changed({node: own}) for own in steps_of(node))


def steps_of(node: Expression) -> list[float]:
    """Return values to try for a constant that has no slope, such as a threshold."""
    if not (constant := node.form.constant) or constant.smooth:
        return []
    if constant.prior == "known":
        moved = (
            node.value + own * node.spread for own in (0.15, 0.05, 0.01, 0, -0.01, -0.05, -0.15)
        )
        return sorted(
            {float(f"{own:.{digits}g}") for own in moved for digits in (1, 2, 3)} - {node.value}
        )
    if constant.prior == "place":
        return [node.value + sign * own * node.spread for own in _SHIFTS for sign in (1, -1)]
    return [node.value * own**sign for own in _SCALES for sign in (1, -1)]
