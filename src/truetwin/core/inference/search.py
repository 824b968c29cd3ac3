"""Choose a model's structure: add what gains on held-out data, and drop what no longer does."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from truetwin.core.inference.validation import HeldOut, gain_of

Model = TypeVar("Model")
Part = TypeVar("Part")  # hashable

_MOST_ROUNDS = 4
_RIVALS = 3
_MISSES_A_ROUND = 2


class Structures(Protocol[Model, Part]):
    """A family of fitted models that differ in which optional parts they have."""

    def parts(self, model: Model) -> Sequence[Part]:
        """Return the optional parts that a model has."""

    def leads(self, model: Model, barred: Collection[Part]) -> Sequence[Part]:
        """Return the absent parts that look worth a full test, the most promising first."""

    def add(self, model: Model, part: Part) -> Model:
        """Return the model refitted with a part, or without it if the data cannot support it."""

    def drop(self, model: Model, part: Part) -> Model:
        """Return the model refitted without a part."""

    def settle(self, model: Model) -> Model:
        """Fit a model thoroughly. Held-out losses from before and after need not compare."""

    def held_out(self, model: Model) -> HeldOut:
        """Cross-validate a model."""

    def least_gain(self, part: Part, losses: HeldOut, joining: bool) -> float:
        """Return the smallest gain on these losses that justifies a part joining, or staying."""


@dataclass(frozen=True)
class Found(Generic[Model, Part]):
    """A model, and the share of the held-out loss that each of its parts removes."""

    model: Model
    gains: dict[Part, float]


def search(
    structures: Structures[Model, Part],
    model: Model,
    usual: Collection[Part] = (),
    sure: Collection[Part] = (),
) -> Found[Model, Part]:
    """Prune and grow in turn, until neither changes the model.

    A part that stood in for the true one goes once that has joined. The `usual` parts are judged
    last: while a large effect is still missing they seem useless, and others would replace them.
    The `sure` parts stay whatever they gain.
    """
    late = {*usual, *sure}
    found = _prune(structures, structures.settle(model), lambda part: part not in late, sure)
    dropped: set[Part] = set()
    for _ in range(_MOST_ROUNDS):
        grown = _grow(structures, found.model, dropped)
        if grown is found.model:
            break
        found = _prune(structures, structures.settle(grown), lambda part: part not in late, sure)
        dropped |= set(structures.parts(grown)) - set(structures.parts(found.model))
    last = _prune(structures, found.model, lambda part: part in late, sure)
    return Found(last.model, found.gains | last.gains)


def _grow(structures: Structures[Model, Part], model: Model, barred: set[Part]) -> Model:
    leads = structures.leads(model, barred)
    if not leads:
        return model
    losses, misses = structures.held_out(model), 0
    # A lead can look best only because a rival for the same effect was slower to fit.
    rivals = {part: _with(structures, model, part) for part in leads[:_RIVALS]}
    ranked = sorted(rivals, key=lambda part: float(rivals[part][1].without_episode.sum()))
    start = model
    for part in [*ranked, *leads[_RIVALS:]]:
        fresh = model is start and part in rivals
        richer, richer_losses = rivals[part] if fresh else _with(structures, model, part)
        gain = gain_of(losses, richer_losses, structures.least_gain(part, losses, True))
        if gain.proven and part in structures.parts(richer):
            model, losses = richer, richer_losses
        elif (misses := misses + 1) == _MISSES_A_ROUND:
            break
    return model


def _with(structures: Structures[Model, Part], model: Model, part: Part) -> tuple[Model, HeldOut]:
    richer = structures.add(model, part)
    return richer, structures.held_out(richer)


def _prune(
    structures: Structures[Model, Part],
    model: Model,
    judged: Callable[[Part], bool],
    sure: Collection[Part],
) -> Found[Model, Part]:
    """Drop each part that does not earn its place. Staying takes less proof than joining."""
    gains: dict[Part, float] = {}
    parts = list(filter(judged, structures.parts(model)))
    if not parts:
        return Found(model, gains)
    losses = structures.held_out(model)
    for part in parts:
        simpler = structures.drop(model, part)
        simpler_losses = structures.held_out(simpler)
        gain = gain_of(simpler_losses, losses, structures.least_gain(part, simpler_losses, False))
        if gain.likely:
            gains[part] = gain.share
        elif part not in sure:
            model, losses = simpler, simpler_losses
    return Found(model, gains)
