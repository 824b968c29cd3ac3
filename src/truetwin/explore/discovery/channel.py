"""What one kind's motion, or one of its features, says of laws, without running the physics."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cache, lru_cache

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.evidence import excess, loss_of, softened
from truetwin.explore.discovery.filtering import Filter
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.forms.readings import feature
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.offers import SUBJECT, Incident
from truetwin.explore.discovery.pairs import Feature, Member, Pairs, lengths
from truetwin.explore.discovery.vocabulary import Vocabulary

Stretch = tuple[Member, int, int, Floats]  # a subject, its first and last frames, and its errors

OVERHEAD = 4000  # Making a candidate takes as long as handling so many numbers.

_NATS, _ROUNDING = 60.0, 1e-4  # for each factor of e in a misfit; and a share of a factor
_EDGES, _ROWS, _NEAREST = 90, 2, 2  # of a stretch, tried at once; subjects; partners of a kind


class Channel(ABC):
    """Laws are worked out on footage, so no error feeds back, and amounts enter linearly."""

    filter: Filter
    samples: float  # how many errors are noisy
    rubbed: Bools = np.zeros(0, bool)  # for each watched place, whether a friction could hold it

    def __init__(
        self,
        footage: Sequence[Footage],
        kinds: Vocabulary,
        subject: str,
        feature: str = "",
        late: Collection[Feature] = (),
    ) -> None:
        self.kinds, self.subject, self.feature = kinds, subject, feature
        self.pairs = cache(lambda other: Pairs(footage, kinds, subject, other, late))
        self.own = self.pairs("")
        self.work = (
            0  # numbers that regressions have handled. Unlike a clock, it always runs alike.
        )
        self.amounts = lru_cache(maxsize=64)(lambda law: self.pairs(law.other).amounts(law))

    def owns(self, law: Law) -> bool:
        """Tell whether a law acts on it."""
        acts = bool(self.feature) or law.does.has_amount
        return (law.subject, law.feature) == (self.subject, self.feature) and acts

    def is_own(self, node: Expression) -> bool:
        """Tell whether a node reads what the channel is about."""
        if self.feature:
            return node == feature(SUBJECT, text=self.feature)
        return node.parts == (SUBJECT,) and node.form.of_motion

    @abstractmethod
    def innovations(self, theory: Theory) -> Floats:
        """Return the filter's output for the observed less the predicted."""

    def restraint(self, theory: Theory) -> tuple[Floats, Floats, Floats, Floats]:
        """Return for the filter's watched places: the load, its two limits, and an error a unit."""
        return (none := np.zeros(0)), none, none, none

    def setting(self, theory: Theory, name: str) -> Floats:
        """Return one of the engine's parameters in each frame."""
        raise NotImplementedError

    def oddness(self, law: Law) -> float:
        """Return the price of a law's size. It is infinite if that, or a part, is absurd."""
        pairs = self.pairs(law.other)
        edges = (own for own in law.constants if own.form.gives == "truth" and own.spread)
        if any(own.form.constant.prior == "place" and pairs.series(own).all() for own in edges):  # type: ignore[union-attr]
            return math.inf
        # What is all but zero while a law acts has only the simulation's rounding to offer.
        acts, sizes = pairs.gate(law.when), (abs(pairs.series(own)) for own in law.factors)
        if any(own[acts].max(initial=0) < _ROUNDING * np.nanmax(own) for own in sizes):
            return math.inf
        return self._size_price(law)

    @abstractmethod
    def _size_price(self, law: Law) -> float: ...

    def errors(self, theory: Theory) -> Floats:
        """Return the innovations, and then how far each thing that stood still should not have."""
        load, low, high, weights = self.restraint(theory)
        self.work += 5 * OVERHEAD + 10 * len(self.own)
        return np.append(self.innovations(theory), weights * (load.clip(low, high) - load))

    def cost(self, loss: Floats | float) -> Floats:
        """Return the nats by which a loss is set against a price."""
        return softened(loss, self.samples, _NATS)

    def loss(self, theory: Theory) -> float:
        """Return the nats of all errors."""
        return float(loss_of(self.errors(theory)).sum())

    def misfits(self, theory: Theory) -> dict[Member, float]:
        """Return the nats that each subject leaves unexplained in each episode."""
        errors = self._by_window(self.innovations(theory))
        return {own: excess(errors[self._windows(own)]) for own in self.own.slices}

    def incidents(self, theory: Theory) -> Iterator[Incident]:
        """Yield the worst stretches, each alone and then with every thing that may be behind it."""
        for (episode, name, _), first, last, signal in self.stretches(theory):
            footage, middle = self.own.footage[episode], (first + last) // 2
            yield Incident(self.own, Member(episode, name, ""), first, last, self.feature, signal)
            for other, kind in self.kinds.items():
                names = [own for own in footage.names(other) if own != name and not kind.is_button]
                names.sort(key=lambda own: lengths(footage.offset_m(name, own))[middle])
                flipped = [
                    own
                    for own in names
                    if any(np.ptp(footage.column(own, flag)[: last + 1]) for flag in kind.flags)
                ]
                lit = [o for o in flipped if any(footage.column(o, f)[middle] for f in kind.driven)]
                for own in dict.fromkeys([*lit, *flipped, *names][:_NEAREST] + names[:1]):
                    member = Member(episode, name, own)
                    yield Incident(self.pairs(other), member, first, last, self.feature, signal)

    def stretches(self, theory: Theory) -> Iterator[Stretch]:
        """Yield the stretches in which a steady input would explain most."""
        misfits, errors = self.misfits(theory), self._by_window(self.innovations(theory))
        for member in sorted(misfits, key=lambda own: -misfits[own])[:_ROWS]:
            part, windows = self.own.slices[member], self._windows(member)
            if (
                misfits[member] < max(misfits.values()) / 50
                or (frames := part.stop - part.start) < 3
            ):
                continue
            edges = np.unique(np.linspace(1, frames, _EDGES).astype(int))
            for _ in range(2):  # The second look is at single frames.
                first, last = self._best_stretch(member, edges, errors[windows])
                around = np.arange(-(reach := frames // _EDGES + 1), reach + 1)
                edges = np.unique(np.append(first + around, last + 1 + around).clip(1, frames))
            worst = errors[:, (errors[windows] ** 2).sum(axis=0).argmax()]
            yield member, first, last, worst[self.filter.windows[part]]

    def _best_stretch(self, member: Member, edges: Floats, errors: Floats) -> tuple[int, int]:
        part, axes = self.own.slices[member], len(self.filter.table)
        steps = 1.0 * (np.arange(part.stop - part.start) >= edges[:, None])
        found = self.filter.responses(steps, np.ones((steps.shape[1], axes)), self.own.index[part])
        responses = (
            found[0].reshape(len(edges), axes, -1)[..., self._windows(member)].swapaxes(0, 1)
        )
        along, grams = np.einsum("aew,wa->ae", responses, errors), responses @ responses.mT
        sizes = np.diagonal(grams, axis1=1, axis2=2)
        norms = sizes[:, :, None] + sizes[:, None] - 2 * grams
        gains = (along[:, :, None] - along[:, None]) ** 2 / (norms + 1e-9 * sizes.max() + 1e-30)
        first, end = np.unravel_index(np.triu(gains.sum(axis=0), 1).argmax(), grams.shape[1:])
        return int(edges[first]), max(int(edges[end]) - 1, int(edges[first]))

    def _by_window(self, innovations: Floats) -> Floats:
        return innovations.reshape(len(self.filter.table), -1).T

    def _windows(self, member: Member) -> slice:
        first, last = self.filter.windows[self.own.slices[member]][[0, -1]]
        return slice(first, last + 1)
