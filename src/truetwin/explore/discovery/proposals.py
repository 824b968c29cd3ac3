"""Grow laws a part at a time, keeping the few that explain most for their price."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from truetwin.explore.discovery.channel import Channel
from truetwin.explore.discovery.evidence import steps_of
from truetwin.explore.discovery.forms.flags import on
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Theory
from truetwin.explore.discovery.offers import (
    CONDITIONS,
    EFFECTS,
    FACTORS,
    OTHER,
    TIMINGS,
    Incident,
    Offer,
)
from truetwin.explore.discovery.regression import Draft, Regression
from truetwin.explore.discovery.sums import sums

_ROUNDS, _BEAM, _KEPT, _WIDE = 5, 4, 3, 6
_MOST_CONDITIONS, _MOST_FACTORS = 4, 2
_MOST_TERMS, _DEAREST = 1200, 8.0  # that may be summed; and the price of a product among them
_GROWN_TERMS = 12
_LIKELY = 1.5  # the price of a condition that is tried with a delay from the start
_MOST_WORK = 250_000_000  # of a channel's, for one search
_HOPELESS = 12.0  # nats behind the best
_SHARPER = 1.0  # nats. A threshold that gains less has only found a gap in the noise.


def proposals(channel: Channel, theory: Theory, most: int, outer: bool, wide: bool) -> list[Theory]:
    """Return the likeliest additions to a theory, each of one law or a few.

    If `outer`, none of them reads what it changes. If `wide`, the best for each quantity is added.
    """
    return _Search(channel, theory, outer).best(most, wide)


class _Search:
    def __init__(self, channel: Channel, theory: Theory, outer: bool) -> None:
        self._theory, self._incidents = theory, list(channel.incidents(theory))
        self._regression, self._pool = Regression(channel, theory), dict[object, Draft]()

        self._work = channel.work

        def kept(offers: Callable[[Incident], list[Offer]]) -> Callable[[Incident], list[Offer]]:
            def allowed(offer: Offer) -> bool:
                return not (outer and any(map(channel.is_own, offer.expression.walk())))

            return cache(lambda incident: list(filter(allowed, offers(incident))))

        self._conditions, self._factors, self._effects = map(
            kept, (_conditions, _factors, _effects)
        )

    @property
    def _spent(self) -> float:
        return (self._regression.channel.work - self._work) / _MOST_WORK

    def best(self, most: int, wide: bool) -> list[Theory]:
        self._begin()
        grown = set[object]()
        for turn in range(_ROUNDS):
            ranked = self._ranked(partly=turn < 2)
            hopeful = [d for d in ranked if turn < 2 or d.cost < ranked[0].cost + _HOPELESS]
            # On footage, where a thing is can pass for the cause of its getting there. So what
            # was switched on is heard first.
            hopeful = list(dict.fromkeys([*self._switched()[: turn < 2], *hopeful]))
            beam = _BEAM if self._spent < 1 else int(turn < 3)
            for draft in [own for own in hopeful if own.law.skeleton not in grown][:beam]:
                grown.add(draft.law.skeleton)
                self._keep([draft := self._polished(draft)], anyway=True)
                for family in self._neighbours(draft):
                    self._keep(self._regression.sized(family, _KEPT))
        polished = sorted(map(self._polished, self._ranked()[: most + 2]), key=lambda own: own.cost)
        leaders = {frozenset(map(_leaves_of, own.shape)): own for own in self._ranked()[::-1]}
        others = sorted(leaders.values(), key=lambda own: own.cost)[: _WIDE * wide]
        others += self._switched()[: not any(map(_is_switched, polished[:most]))]
        least = min((own.cost for own in polished), default=math.inf) + _HOPELESS / 2
        # The variants of one effect must not crowd out another that does nearly as well.
        effects = {own.law.does: own for own in self._ranked()[::-1] if own.cost < least}
        others += [effects[o] for o in effects if all(o is not d.law.does for d in polished[:most])]
        found = [
            (*own.helpers, own.law) for own in (*polished[:most], *map(self._polished, others))
        ]
        return found + sums(self._regression, self._terms(), least)[: most - 1]

    def _switched(self) -> list[Draft]:
        return list(filter(_is_switched, self._ranked()))

    def _terms(self) -> list[Draft]:
        """Return the laws that have no number but their amount, the cheapest first."""
        found = {}
        for incident in {own.pairs: own for own in self._incidents[::-1]}.values():
            bare = [own for own in self._factors(incident) if not _has_constant(own)]
            products = [
                own
                for own in itertools.combinations(bare, 2)
                if sum(one.price for one in own) < _DEAREST and _go_together(*own)
            ]
            gates = [own for own in self._conditions(incident) if not _has_constant(own)]
            effects = [Draft(incident, own) for own in self._effects(incident)]
            for draft in effects:
                if _adds_up(draft, anyhow=True):
                    for when, shape in itertools.product(
                        ((), *zip(gates)), ((), *zip(bare), *products)
                    ):
                        if draft.law.does.setting and (shape or not when):
                            continue
                        if not incident.pairs.other or any(
                            map(_has_other, (draft.effect, *when, *shape))
                        ):
                            price = draft.price + sum(own.price for own in (*when, *shape))
                            found[draft, when, shape] = price
        longest = max((len(own.pairs) for own in self._incidents), default=1)
        cheapest = sorted(found, key=found.__getitem__)[
            : min(_MOST_TERMS, _MOST_WORK // 100 // longest)
        ]
        terms = [replace(own, conditions=when, factors=shape) for own, when, shape in cheapest]
        # A law that has been grown alone may have taken on a condition to stand in for another law.
        for draft in self._ranked()[:_GROWN_TERMS]:
            for rest in itertools.combinations(draft.conditions, max(len(draft.conditions) - 1, 0)):
                timed = self._timed(fewer := replace(draft, conditions=rest, timing=None))
                name = draft.timing.name if draft.timing else ""
                terms += [
                    draft,
                    *([own for own in timed if own.timing and own.timing.name == name] or [fewer]),
                ]
        return [own for own in terms if _adds_up(own)]

    def _begin(self) -> None:
        """Try each effect under each one condition, and with each one factor."""
        shaped = set[object]()
        for incident in self._incidents:
            drafts = [Draft(incident, own) for own in self._effects(incident)]
            for draft in drafts if self._spent < 0.7 else ():
                gated = [replace(draft, conditions=(own,)) for own in self._conditions(incident)]
                timed = [*self._timed(draft)] if not incident.pairs.other else []
                likely = (own for own in gated if own.conditions[0].price < _LIKELY)
                timed += [own for one in likely for own in itertools.islice(self._timed(one), 1)]
                self._keep(self._regression.sized([draft, *gated, *timed], _KEPT))
                key = incident.pairs, draft.effect
                if draft.law.does.has_amount and key not in shaped:
                    shaped.add(key)
                    # What is about the subject alone is tried without an other thing.
                    alone = not incident.pairs.other or _has_other(draft.effect)
                    factors = (own for own in self._factors(incident) if alone or _has_other(own))
                    sized = self._regression.sized(
                        [replace(draft, factors=(own,)) for own in factors], 2
                    )
                    self._keep(sized)

    def _neighbours(self, draft: Draft) -> Iterator[list[Draft]]:
        incident, conditions, factors = draft.incident, draft.conditions, draft.factors
        used = {_group(own) for own in conditions}
        fewer = [tuple(c for c in conditions if c is not own) for own in conditions]
        more = [(*conditions, own) for own in self._conditions(incident) if _group(own) not in used]
        other = [
            (*rest, own)
            for rest, gone in zip(fewer, conditions, strict=True)
            for own in self._conditions(incident)
            if own != gone and (_group(own) == _group(gone) or _group(own) not in used)
        ]
        changes = [*fewer, *other, *more * (len(conditions) < _MOST_CONDITIONS)]
        gated = [replace(draft, conditions=own, timing=None) for own in changes]
        kept = {"in a row", draft.timing.name if draft.timing else ""}
        # A delay and a second condition may each explain nothing without the other.
        switched = not factors and len(conditions) == 1 and _is_switched(draft)
        if draft.timing or switched or not draft.law.does.has_amount:
            gated += [
                own
                for one in gated
                for own in self._timed(one)
                if own.timing and own.timing.name in kept
            ]
        yield gated
        yield [replace(draft, timing=None), *self._timed(draft)]
        yield [replace(draft, effect=own) for own in self._effects(incident) if own != draft.effect]
        if draft.law.does.has_amount:
            rests = [tuple(f for f in factors if f is not own) for own in factors]
            rests += [factors] * (len(factors) < _MOST_FACTORS)
            options = [
                (*rest, own)
                for rest in rests
                for own in self._factors(incident)
                if all(_go_together(own, one) for one in rest)
            ]
            yield [replace(draft, factors=own) for own in (*rests, *options)]

    def _timed(self, draft: Draft) -> Iterator[Draft]:
        when = tuple(own.expression for own in draft.conditions)
        for timing in TIMINGS.offered(draft.incident, when):
            if draft.law.does.has_amount or not timing.factors:
                yield replace(draft, timing=timing)

    def _polished(self, draft: Draft) -> Draft:
        """Settle the smooth constants by Newton's steps, and the others by trying values."""
        for turn in range(4):
            before = draft.cost
            draft = next(iter(self._regression.sized([draft], 1, turn)), draft)
            for k in range(len(draft.law.constants)):
                node = draft.law.constants[min(k, len(draft.law.constants) - 1)]
                tried = [draft.changed({node: own}) for own in steps_of(node)]
                for own in self._regression.sized(tried, 1, turn)[:1]:
                    draft = own if own.cost < draft.cost - _SHARPER else draft
            if abs(before - draft.cost) < 0.3 and (turn or len(draft.law.constants) < 2):
                break
        return draft

    def _keep(self, drafts: Iterable[Draft], anyway: bool = False) -> None:
        known = {law.skeleton for law in self._theory}
        for draft in drafts:
            earlier = self._pool.get(key := draft.law.skeleton)
            if key not in known and (anyway or not earlier or draft.cost < earlier.cost):
                self._pool[key] = draft

    def _ranked(self, partly: bool = False) -> Sequence[Draft]:
        """With `partly`, a draft may still lack what it needs its other thing for."""
        whole = (
            own
            for own in self._pool.values()
            if partly or not own.law.other or OTHER in own.law.nodes()
        )
        ranked = sorted(whole, key=lambda own: own.cost)
        # At first, the best for each other thing and for each effect get their chance.
        leaders = {(own.law.other, own.effect.expression.name): own for own in ranked[::-1]}
        return [own for own in ranked if not partly or own in leaders.values()]


def _conditions(incident: Incident) -> list[Offer]:
    return list(dict.fromkeys(CONDITIONS.offered(incident)))


def _effects(incident: Incident) -> list[Offer]:
    """Of forces that did just the same, as on a rail, the cheapest speaks for all."""
    found: dict[object, Offer] = {}
    for offer in sorted(EFFECTS.offered(incident), key=lambda own: own.price):
        key: object = offer
        if not (incident.feature or Draft(incident, offer).law.does.setting):
            basis = np.nan_to_num(incident.pairs.series(offer.expression))
            if (size := basis.flat[np.abs(basis).argmax()]) == 0 or abs(size) < 1e-6:
                continue
            key = ((basis / size).round(3) + 0.0).tobytes()
        found.setdefault(key, offer)
    return list(found.values())


def _adds_up(draft: Draft, anyhow: bool = False) -> bool:
    """Tell whether a law's effect is linear in one amount. With `anyhow`, if it had a condition."""
    does = draft.law.does
    switched = does.setting != "mass" and not draft.shape and (anyhow or bool(draft.when))
    return does.has_amount and not (does.way or draft.trait) and (switched or not does.setting)


def _is_switched(draft: Draft) -> bool:
    return any(own.expression.form is on for own in draft.conditions)


def _has_constant(offer: Offer) -> bool:
    return any(own.form.constant for own in offer.expression.walk())


def _go_together(one: Offer, other: Offer) -> bool:
    """Two factors of one quantity could be bent into any curve, and would say nothing."""
    return not _leaves_of(one.expression) & _leaves_of(other.expression)


def _leaves_of(factor: Expression) -> frozenset[Expression]:
    """Return the quantities that a factor is made of."""
    nodes = (own for own in factor.walk() if own.form.gives == "number")
    return frozenset(own for own in nodes if "number" not in own.form.takes)


def _factors(incident: Incident) -> list[Offer]:
    return [*itertools.chain(*(FACTORS.offered(incident, own) for own in incident.quantities))]


def _has_other(offer: Offer) -> bool:
    return OTHER in offer.expression.walk()


def _group(condition: Offer) -> object:
    """A law needs only one way in which two things meet."""
    things = frozenset(own for own in condition.expression.walk() if own.form.gives == "thing")
    return things if len(things) > 1 else condition.expression.skeleton
