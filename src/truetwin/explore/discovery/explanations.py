"""Search among theories on one channel: add a law, put another in one's place, or drop one."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from truetwin.explore.discovery.channel import Channel
from truetwin.explore.discovery.evidence import SURPRISE, Numbers, stepped
from truetwin.explore.discovery.language.laws import (
    Law,
    Theory,
    price_of,
    skeleton_of,
    swapped,
    without,
)
from truetwin.explore.discovery.offers import NUMBER
from truetwin.explore.discovery.presumptions import splits, with_masses
from truetwin.explore.discovery.proposals import proposals
from truetwin.explore.discovery.pruning import ORNATE, bare

_ROUNDS, _PROPOSED, _MOST_LAWS, _ITERATIONS = 5, 4, 5, 6
_MOST_WORK = 450_000_000  # of the channel's in one climb, after which no search begins
_BETTER = 0.5  # nats


class Explanation(NamedTuple):
    """`cost` has the price of its laws, and what they leave unexplained."""

    cost: float
    theory: Theory


class Explanations:
    """Each form of theory is fitted once. Unless `presuming`, only evidence makes a law.

    If `outer`, no new law reads what it changes. If `wide`, more is sought, and even where the
    channel sees nothing amiss.
    """

    def __init__(
        self, channel: Channel, presuming: bool, outer: bool = False, wide: bool = False
    ) -> None:
        self._wide = wide
        self._channel, self._presuming, self._outer = channel, presuming, outer
        self._most_work = 0
        self._found, self._searched = dict[object, Explanation](), set[object]()

    def ranked(self, theory: Theory, anyway: bool = True) -> list[Explanation]:
        """Return every theory that was tried, the best first.

        Unless asked to `anyway`, it seeks no other where this one leaves only noise.
        """
        before = self._own(theory)
        if not (anyway or self.is_surprised((fitted := self.fitted(theory)).theory)):
            return [fitted]
        best = self._climbed(theory)
        # Patches on a wrong first law seldom add up.
        patched = self.is_surprised(best.theory) or len(self._own(best.theory)) > len(before)
        if before and (patched or self._wide or sum(law.is_plain for law in before) > 1):
            self._climbed(without(theory, *filter(self._channel.owns, theory)))
        # An ornate law may stand in for a plain one and another that was never tried beside it.
        best = self._likeliest()[0]
        laws = self._own(best.theory)
        bent = any(law.factors and law.constants for law in laws)
        if (bent or price_of(laws) > ORNATE) and not self._channel.feature:
            rest = without(best.theory, *laws)
            pushes = (own for found in self._likeliest() for own in self._own(found.theory))
            plain = [own for own in map(bare, pushes) if own.when and not own.does.setting]
            # What bends a force may also have made a wrong direction look right.
            other = (own for own in plain if own.effect != plain[0].effect)
            for push in (*plain[:1], *itertools.islice(other, bent)):
                self._climbed((*rest, push))
        return self._likeliest()

    def _likeliest(self) -> list[Explanation]:
        return sorted(self._found.values(), key=lambda own: own.cost)

    def is_surprised(self, theory: Theory) -> bool:
        """Tell whether a theory leaves more than noise."""
        return max(self._channel.misfits(theory).values(), default=0) > SURPRISE

    def fitted(self, theory: Theory) -> Explanation:
        """Fit a theory's numbers on the channel."""
        channel = self._channel
        theory = with_masses(theory, channel.kinds) if self._presuming else theory
        known = self._found.get(key := skeleton_of(theory))
        if known and not any(law.constants for law in self._own(theory)):
            return known
        theory = Numbers(theory, self._is_free, channel.kinds).fitted(channel.errors, _ITERATIONS)
        cost = self._cost(theory)
        if not known or cost < known.cost - _BETTER:
            self._found[key] = Explanation(cost, theory)
        return self._found[key]

    def _cost(self, theory: Theory) -> float:
        oddness = sum(map(self._channel.oddness, self._own(theory)))
        return float(self._channel.cost(self._channel.loss(theory))) + price_of(theory) + oddness

    def _climbed(self, theory: Theory) -> Explanation:
        best, self._most_work = self._pruned(self.fitted(theory)), self._channel.work + _MOST_WORK
        for _ in range(_ROUNDS):
            start, best = best, self._scanned(best)
            for option in self._options(best.theory):
                if (found := self.fitted(option)).cost < math.inf:
                    best = min(best, self._pruned(found), key=lambda own: own.cost)
            best = self._scanned(best)
            if best.cost > start.cost - _BETTER:
                break
        return best

    def _scanned(self, found: Explanation) -> Explanation:
        """Try other values for the constants that have no slope."""
        channel, theory = self._channel, found.theory
        for k in (k for k, law in enumerate(theory) if channel.owns(law)):
            for j in range(len(theory[k].constants)):
                laws = [theory[k], *stepped(theory[k], j)]
                options = [swapped(theory, laws[0], own) for own in laws * (len(laws) > 1)]
                costs = [self._cost(own) for own in options]
                if costs and min(costs) < costs[0] - 2 * _BETTER:
                    theory = options[costs.index(min(costs))]
        return found if theory is found.theory else self.fitted(theory)

    def _options(self, theory: Theory) -> Iterator[Theory]:
        own = self._own(theory)
        surprised = self._wide or self.is_surprised(theory)
        replaced = [law for law in own if surprised or not (law.is_plain or law.also)]
        for gone in (*[None] * (surprised and len(own) < _MOST_LAWS), *replaced):
            base = self.fitted(without(theory, gone)).theory if gone else theory
            key = skeleton_of(base)
            if key not in self._searched and self._channel.work < self._most_work:
                self._searched.add(key)
                for laws in proposals(self._channel, base, _PROPOSED, self._outer, self._wide):
                    # A law that is put back keeps what went with it.
                    if (
                        gone
                        and gone.also
                        and (laws[-1].effect, laws[-1].other) == (gone.effect, gone.other)
                    ):
                        laws = (replace(laws[-1], also=gone.also, price=laws[-1].price + NUMBER),)
                    yield (*base, *laws)
        for law in own if surprised else ():
            yield from (swapped(theory, law, new) for new in splits(law, self._channel.kinds))

    def _pruned(self, found: Explanation) -> Explanation:
        for law in self._own(found.theory):
            rest = tuple(own for own in found.theory if own.skeleton != law.skeleton)
            if (simpler := self.fitted(rest)).cost < found.cost and not law.also:
                found = simpler
        return found

    def _is_free(self, law: Law) -> bool:
        """Only a simulation can tell a presumed mass from the forces that it scales with."""
        return self._channel.owns(law) and not (
            law.presumed and law.does.setting == "mass" and not law.per
        )

    def _own(self, theory: Theory) -> Theory:
        return tuple(law for law in theory if self._channel.owns(law) and not law.presumed)
