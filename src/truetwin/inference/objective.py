"""The cost of a batched model against groups of observations."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from truetwin.arrays import Floats
from truetwin.inference.loss import influence, total_loss
from truetwin.inference.parameter import Space


@dataclass(frozen=True, eq=False)
class Group:
    """Observations that are predicted together, such as a stretch of one episode."""

    inputs: Any  # whatever the model needs to predict them
    observed: Floats  # (samples,) float32
    scale: Floats  # (samples,) float32: the size of an ordinary error
    weight: Floats  # (samples,) float32: below 1 where neighbours are alike, and 0 to skip


Model = Callable[[Floats], Callable[[Any], Floats]]
"""Takes values (candidates, parameters); then a group's inputs; gives (samples, candidates)."""

Mapper = Callable[[Callable[[Group], Any], Sequence[Group]], Iterable[Any]]


@dataclass(frozen=True)
class Slopes:
    """A Gauss-Newton model of each group's cost around one point."""

    gradient: Floats  # (groups, parameters)
    curvature: Floats  # (groups, parameters, parameters)


@dataclass(frozen=True, eq=False)
class Objective:
    """Robust loss plus prior, in the coordinates of `space`."""

    space: Space
    model: Model
    groups: Sequence[Group]
    mapper: Mapper = map

    def group_costs(self, points: Floats) -> Floats:
        """Return the loss of each group at each point, (groups, points), without the prior."""
        predict = self.model(self.space.values(points))

        def loss(group: Group) -> Any:
            predicted = np.ascontiguousarray(predict(group.inputs), np.float32)
            return total_loss(predicted, group.observed, group.scale, group.weight)

        return np.array(list(self.mapper(loss, self.groups)))

    def costs(self, points: Floats) -> Floats:
        """Return the whole cost at each of (points, parameters)."""
        return np.asarray(self.group_costs(points).sum(axis=0) + self.space.prior_cost(points))

    def slopes(self, point: Floats, steps: Floats) -> Slopes:
        """Linearise by central differences. Wide steps smooth over stick-slip and other kinks."""
        size = len(point)
        above, below = (self.space.clip(point + sign * np.diag(steps)) for sign in (1, -1))
        predict = self.model(self.space.values(np.vstack([above, below, point])))
        span = np.diag(above - below)

        @np.errstate(all="ignore")  # A probe may diverge.
        def products(group: Group) -> Any:
            predicted = predict(group.inputs)
            error = predicted[:, -1] - group.observed
            columns = predicted[:, : size + 1] - predicted[:, size:]
            columns[:, -1] = error
            weight = group.weight * influence(error / group.scale)
            columns *= (np.sqrt(weight) / group.scale)[:, None]
            return np.nan_to_num(columns.T @ columns, posinf=0, neginf=0)

        gram = np.array(list(self.mapper(products, self.groups)), float)
        return Slopes(gram[:, :-1, -1] / span, gram[:, :-1, :-1] / np.outer(span, span))
