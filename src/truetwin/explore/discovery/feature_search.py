"""Search for the laws that change one feature."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from truetwin.core.inference.validation import HeldOut
from truetwin.explore.discovery.changes import Change, changes, roundest
from truetwin.explore.discovery.evidence import as_blocks, excess, loss_of, window_means
from truetwin.explore.discovery.laws import Above, Flag, Law, Near, Rate, Theory
from truetwin.explore.discovery.series import Series
from truetwin.explore.discovery.suspects import Incident, Suspect
from truetwin.explore.discovery.vocabulary import Vocabulary, split, traits_of

UNEXPLAINED = 12.0  # nats, which is also the price of a law

_WINDOW, _LAST_FRAME = 3, 4  # A change that ends an episode is seen once, and counts as often.
_PRICES = {"": 0.0, "in a row": 4.0, "in all": 5.0}
_OTHER_PRICE, _NUMBER_PRICE = 1.5, 4.0
_BEAM, _DEPTH, _POLISHED, _SEEDS = 10, 4, 8, 2
_SCALES = (0.5, 0.7, 0.85, 0.94, 0.98, 1.02, 1.06, 1.18, 1.4, 2.0)
_SHIFTS = (-0.1, -0.03, -0.01, 0.01, 0.03, 0.1)
_LEAST_REACH_M = 0.008  # Less would turn on the errors of the footage.
_REACH_NATS = 3.0  # A reach that gains less has only found a gap in the noise.
_HOLDS_BACK = 2.5  # times the noise. A limit that does less only mends a slightly wrong rate.
_THROUGHOUT = 0.9
_REACHES = (1.0, 1.5, 2.5, 5.0)


@dataclass(frozen=True)
class _Guess:
    law: Law
    change: Change
    other: str  # the thing that it blames for that change
    price: float
    loss: float = 0.0

    @property
    def cost(self) -> float:
        # A count from the episode's start can explain any moment, and so explains none.
        idle = not self.law.when or self.law.values.get("steps", 0) > self.change.first - _WINDOW
        return self.loss + self.price + _PRICES[self.law.timing] * (1 + 1.5 * idle)


def _among(before: Theory, after: Theory, law: Law) -> Theory:
    return (*before, law, *after)


class FeatureLaws:
    """The `Structures` of `inference.search`, with a law as a part.

    If `plain`, a rate has no delay, no threshold, and no limit but zero.
    """

    def __init__(self, series: Series, kinds: Vocabulary, exact: bool, plain: bool = False) -> None:
        self._series, self._kinds, self._exact, self._plain = series, kinds, exact, plain

    def plainer(self) -> "FeatureLaws":
        """Return the same search among plain laws."""
        return FeatureLaws(self._series, self._kinds, self._exact, plain=True)

    def cost(self, theory: Theory) -> float:
        """Return a theory's loss, and the price of its numbers."""
        numbers = (slot for law in theory for slot, value in law.numbers.items() if value)
        return self._loss(theory) + _NUMBER_PRICE * sum(slot != "reach" for slot in numbers)

    def misfit(self, theory: Theory) -> float:
        """Return the nats that a theory leaves unexplained, in its worst episode."""
        blocks = self.held_out(theory)
        return float(np.bincount(blocks.episodes, blocks.without_block).max())

    def parts(self, model: Theory) -> Sequence[Law]:
        return model

    def leads(self, model: Theory, barred: Collection[Law]) -> Sequence[Law]:
        """Return the best law for each effect that is still unexplained."""
        if self.misfit(model) < UNEXPLAINED:
            return []
        seeds: dict[object, list[Change]] = {}
        for change in changes(self._series, model, self._exact):
            seeds.setdefault(change.effect, []).append(change)
        found = []
        for own in seeds.values():
            chosen = sorted(own, key=lambda change: -abs(change.size))[:_SEEDS]
            guesses = [guess for change in chosen for guess in self._explanations(model, change)]
            fresh = [guess for guess in guesses if guess.law not in (*model, *barred)]
            found += sorted(fresh, key=lambda guess: guess.cost)[:1]
        return [guess.law for guess in sorted(found, key=lambda guess: guess.cost)]

    def add(self, model: Theory, part: Law) -> Theory:
        """A rate that goes on throughout another was part of what that one seemed to be."""
        laws, new = list(model), part.effect
        for k, law in enumerate(model):
            if isinstance(old := law.effect, Rate) and isinstance(new, Rate) and not part.per:
                shift = -old.sign * new.sign * part.values["amount"]
                rest = {slot: law.values[slot] + shift for slot in law.amounts}
                if min(rest.values()) > 0 and self._series.share_within(law, part) > _THROUGHOUT:
                    laws[k] = law.having(rest)
        return (*laws, part)

    def reconsidered(self, model: Theory) -> Theory:
        """Seek each law again beside the others, whose absence may have bent it."""
        for law in model if len(model) > 1 else ():
            k, rest = model.index(law), tuple(own for own in model if own != law)
            leads = (own for own in self.leads(rest, ()) if own.effect == law.effect)
            if (lead := next(leads, law)) != law or lead.known != law.known:
                other = self.settle((*rest[:k], lead, *rest[k:]))
                if self._loss(other) < self._loss(model) + UNEXPLAINED / 4:
                    model = other
        return model

    def drop(self, model: Theory, part: Law) -> Theory:
        return self.settle(tuple(law for law in model if law != part))

    def settle(self, model: Theory) -> Theory:
        for k, law in enumerate(model):
            before, after = model[:k], model[k + 1 :]
            model = (*before, self._polished(partial(_among, before, after), law), *after)
        return model

    def held_out(self, model: Theory) -> HeldOut:
        errors, episodes = self._series.errors(model), []
        for row in self._series.rows.values():
            ending = np.repeat(errors[row][-1], _WINDOW * _LAST_FRAME * self._exact)
            episodes.append(excess(window_means(np.append(errors[row], ending), _WINDOW)))
        return as_blocks(episodes)

    def least_gain(self, part: Law, losses: HeldOut, joining: bool) -> float:
        return UNEXPLAINED / (1 if joining else 2)

    def _explanations(self, model: Theory, change: Change) -> list[_Guess]:
        """Grow conjunctions of what held at a change, keeping the few that do best everywhere."""
        footage, kind = self._series.footage[change.episode], self._series.feature[0]
        incident = Incident(footage, self._kinds, change.name, change.first, change.last)
        suspects = {
            other: list(filter(self._is_admissible, incident.suspects(other)))
            for other in ("", *incident.partners())
        }
        plain = Law(kind, change.effect)
        if isinstance(change.effect, Rate):
            plain = plain.having({"amount": abs(change.size) / (change.last - change.first + 1)})
        beam = [
            _Guess(
                replace(plain, other=other and footage.scene.things[other].kind),
                change,
                other,
                _OTHER_PRICE * bool(other),
            )
            for other in suspects
        ]
        tried = {("", frozenset[object]()): self._timed(model, beam[0])}
        for _ in range(_DEPTH):
            grown = []
            for guess in beam:
                for own in suspects[guess.other]:
                    key = guess.other, frozenset((*guess.law.when, own.condition))
                    needs_other = guess.law.when or not guess.other or own.is_about_other
                    if own.fits(guess.law) and needs_other and key not in tried:
                        richer = replace(guess, law=own.added_to(guess.law))
                        tried[key] = self._timed(
                            model, replace(richer, price=guess.price + own.price)
                        )
                        grown.append(tried[key])
            beam = sorted(grown, key=lambda guess: guess.cost)[:_BEAM]
        best = sorted(tried.values(), key=lambda guess: guess.cost)[:_POLISHED]
        return [self._finished(model, own) for guess in best for own in self._rivals(model, guess)]

    def _is_admissible(self, suspect: Suspect) -> bool:
        """A feature's own value is no cause of its change."""
        own = suspect.condition
        if self._plain and isinstance(own, Above):
            return False
        word = own.feature if isinstance(own, Flag) else getattr(own, "reading", "")
        return word != self._series.feature[1] or bool(own.name) or suspect.is_about_other

    def _timed(
        self, model: Theory, guess: _Guess, timings: Sequence[str] = ("", "in a row")
    ) -> _Guess:
        """Choose a reach, a delay and a limit with which the law acts just as the change did."""
        change, law, options = guess.change, guess.law.lacking("steps"), []
        where = change.episode, change.name, guess.other
        for reach_m, timing in itertools.product(self._reaches(guess), timings):
            own = replace(law.having({"reach": reach_m} if reach_m else {}), timing=timing)  # type: ignore[arg-type]
            if timing:
                if self._plain or (steps := self._series.lasted(own, *where, change.first)) < 2:
                    continue
                own = own.having({"steps": steps - 0.5})
            for known, price in self._limits(own, guess):
                sized = self._resized(model, replace(own, known=known))
                loss = self._loss(self.add(model, sized)) + price
                options.append(replace(guess, law=sized, loss=loss))
        return min(options, key=lambda own: own.cost, default=replace(guess, loss=np.inf))

    def _limits(self, law: Law, guess: _Guess) -> list[tuple[dict[str, float], float]]:
        """Return each with a price. A fall may end at a level that has barely been reached."""
        if not isinstance(law.effect, Rate):
            return [({}, 0.0)]
        series, change = self._series, guess.change
        floor = {"limit": 0.0} if series.smooth.min() > -3 * series.noise else {}
        if self._plain:
            return [(floor if law.effect.sign < 0 else {}, 0.0)]
        acts = series.acts(law)[series.part(law.other, change.episode, change.name, guess.other)]
        if acts[change.last : change.last + _LAST_FRAME].sum() == _LAST_FRAME:
            return [({"limit": change.level}, 0.0)]
        if law.effect.sign > 0:
            return [({}, 0.0)]
        return [(floor, 0.0), ({"limit": change.level}, UNEXPLAINED / 4)]

    def _resized(self, model: Theory, law: Law) -> Law:
        """Take one Newton step on a rate, which a noisy change gives only roughly."""
        if not isinstance(law.effect, Rate):
            return law
        amount = law.values["amount"]
        here, there = (
            self._series.errors(self.add(model, law.having({"amount": amount * own})))
            for own in (1, 1.02)
        )
        slope = (here - there) / 0.02
        step = slope @ here.clip(-5, 5) / (slope @ slope + 1)
        return law.having({"amount": amount * (1 + float(np.clip(step, -0.3, 0.3)))})

    def _reaches(self, guess: _Guess) -> list[float]:
        near = next((own for own in guess.law.when if isinstance(own, Near)), None)
        if near is None:
            return [0.0]
        series, change = self._series, guess.change
        part = series.part(guess.law.other, change.episode, change.name, guess.other)
        distances_m = series.measured(near, guess.law.other)[part]
        least_m = max(
            1.3 * float(np.quantile(distances_m[change.first : change.last + 1], 0.8)), 0.012
        )
        before_m, now_m = distances_m[change.first - 1 : change.first + 1].tolist()
        crossing_m = [max((before_m + now_m) / 2, _LEAST_REACH_M)] * (before_m > now_m + 0.003)
        return [*(float(least_m * own) for own in _REACHES), *crossing_m]

    def _rivals(self, model: Theory, guess: _Guess) -> Iterator[_Guess]:
        """The first guess at a noisy change may be a few frames off, so try each timing."""
        for timing in _PRICES:
            if (own := self._timed(model, guess, [timing])).loss < np.inf:
                yield own

    def _finished(self, model: Theory, guess: _Guess) -> _Guess:
        joined = partial(self.add, model)
        law, price = self._polished(joined, guess.law), guess.price
        if isinstance(law.effect, Rate):
            for per in traits_of(law, self._kinds):
                richer = self._polished(joined, split(law, per, self._kinds))
                if self._loss(joined(richer)) < self._loss(joined(law)) - UNEXPLAINED:
                    law, price = richer, guess.price + UNEXPLAINED / 2
        return replace(guess, law=law, price=price, loss=self._loss(joined(law)))

    def _polished(self, joined: Callable[[Law], Theory], law: Law) -> Law:
        loss = self._loss(joined(law))
        for _ in range(12):
            before = loss
            for own in self._neighbours(law):
                sound = own.values.get("reach", 1) >= _LEAST_REACH_M
                least = 1e-3 if own.values.get("reach") == law.values.get("reach") else _REACH_NATS
                if sound and (new := self._loss(joined(own))) < loss - least:
                    law, loss = own, new
            if loss > before - 0.05:
                break
        return self._rounded(joined, law, loss)

    def _neighbours(self, law: Law) -> Iterator[Law]:
        values = law.values
        for slot in (own for own in values if own != "steps"):
            yield from (law.having({slot: values[slot] * own}) for own in _SCALES)
        if "threshold" in values:  # It may lie near zero, or on its other side.
            yield from (law.having({"threshold": values["threshold"] + own}) for own in _SHIFTS)
        if "limit" in law.known and not self._plain:
            shifts = self._series.noise * np.array([-1, -0.3, -0.1, 0.1, 0.3, 1])
            yield from (replace(law, known={"limit": law.known["limit"] + own}) for own in shifts)
        # A later start trades off with a faster rate, and a longer wait with a longer reach.
        partners = [*law.amounts, *({"reach"} & set(values))]
        for shift in (-4, -2, -1, 1, 2, 4) if law.timing else ():
            if values["steps"] + shift > 1:
                yield (later := law.having({"steps": values["steps"] + shift}))
                for slot, scale in itertools.product(partners, (1.05, 1.15, 1.4)):
                    yield later.having({slot: values[slot] * scale ** np.sign(shift)})

    def _rounded(self, joined: Callable[[Law], Theory], law: Law, loss: float) -> Law:
        """Prefer no limit, or a round one. A goal may lie just under one, hidden by noise."""
        if law.known.get("limit"):
            theories = joined(law), joined(free := replace(law, known={}))
            with_it, without = (self._series.errors(own, forgiving=False) for own in theories)
            slight = not self._exact and np.abs(with_it - without).max() < _HOLDS_BACK
            if slight or self._loss(theories[1]) < loss + 4:
                return free
        for doubt in self._series.noise * np.array([1, 0.3, 0.1, 0.03]) if law.known else ():
            own = replace(law, known={"limit": roundest(float(law.known["limit"]), doubt)})
            if self._loss(joined(own)) < loss + 4:
                return own
        return law

    def _loss(self, model: Theory) -> float:
        return float(loss_of(self._series.errors(model)).sum())
