"""The cost of a batched model against groups of observations."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from truetwin.core.arrays import Floats, Ints
from truetwin.core.inference.loss import block_losses, weighted_differences
from truetwin.core.inference.parameter import Space


@dataclass(frozen=True, eq=False)
class Group:
    """Observations that are predicted together, such as a stretch of one episode."""

    inputs: Any  # whatever the model needs to predict them
    observed: Floats  # (samples,) float32
    scale: Floats  # (samples,) float32: beyond this, an error starts to count as an outlier
    weight: Floats  # (samples,) float32: lower where neighbours are alike, and 0 to skip
    edges: Ints  # (blocks + 1,) cuts it into blocks, whose errors are taken as independent
    episode: int  # groups of one episode may share errors that last longer than a block

    def losses(self, predicted: Floats) -> Floats:
        """Return (blocks, candidates), from (samples, candidates)."""
        predicted = np.ascontiguousarray(predicted, np.float32)
        return block_losses(predicted, self.observed, self.scale, self.weight, self.edges)


Model = Callable[[Floats], Callable[[Any], Floats]]
"""Takes values (candidates, parameters); then a group's inputs; gives (samples, candidates)."""

Mapper = Callable[[Callable[[Group], Any], Sequence[Group]], Iterable[Any]]


@dataclass(frozen=True)
class Slopes:
    """A Gauss-Newton model of the loss around one point, in parts that add up."""

    gradient: Floats  # (parts, parameters)
    curvature: Floats  # (parts, parameters, parameters)

    def summed(self, labels: Ints) -> "Slopes":
        """Add up the parts that share a label, in the order of the labels."""
        members = (np.unique(labels)[:, None] == labels).astype(float)
        return Slopes(members @ self.gradient, np.tensordot(members, self.curvature, axes=1))


@dataclass(frozen=True, eq=False)
class Objective:
    """Robust loss plus prior, in the coordinates of `space`."""

    space: Space
    model: Model
    groups: Sequence[Group]
    mapper: Mapper = map

    @cached_property
    def episodes(self) -> Ints:
        """The episode of each block."""
        return np.concatenate([np.full(len(g.edges) - 1, g.episode) for g in self.groups])

    @cached_property
    def total_weight(self) -> float:
        """The sum of all samples' weights."""
        return sum(float(group.weight.sum()) for group in self.groups)

    def losses(self, points: Floats) -> Floats:
        """Return the loss of each block at each point, (blocks, points), without the prior."""
        predict = self.model(self.space.values(points))
        losses = self.mapper(lambda group: group.losses(predict(group.inputs)), self.groups)
        return np.concatenate(list(losses))

    def costs(self, points: Floats) -> Floats:
        """Return the whole cost at each of (points, parameters)."""
        return np.asarray(self.losses(points).sum(axis=0) + self.space.prior_cost(points))

    def slopes(
        self, point: Floats, probes: Floats, *, by_block: bool = False, one_sided: bool = False
    ) -> Slopes:
        """Linearise by central differences along the rows of `probes`, by group or by block.

        Wide probes smooth over stick-slip and other kinks. `one_sided` differences cost half, for a
        model that remembers its predictions.
        """
        above, below = (self.space.clip(point + sign * probes) for sign in (1, -1))
        if one_sided:
            is_blocked = (above != point + probes).any(axis=1, keepdims=True)
            above, below = np.where(is_blocked, point, above), np.where(is_blocked, below, point)
        predict = self.model(self.space.values(np.vstack([above, below, point])))
        to_axes = np.linalg.pinv(above - below, rcond=1e-9)

        @np.errstate(all="ignore")  # A probe may diverge.
        def products(group: Group) -> list[Floats]:
            predicted = predict(group.inputs)
            rows = weighted_differences(predicted, group.observed, group.scale, group.weight)
            parts = [rows[a:b] for a, b in itertools.pairwise(group.edges)] if by_block else [rows]
            return [part.T @ part for part in parts]

        grams = list(itertools.chain.from_iterable(self.mapper(products, self.groups)))
        gram = np.nan_to_num(grams, posinf=0, neginf=0)
        return Slopes(gram[:, :-1, -1] @ to_axes.T, to_axes @ gram[:, :-1, :-1] @ to_axes.T)
