"""Size many candidate laws at once, by regression on what a theory leaves unexplained."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.channel import Channel
from truetwin.explore.discovery.evidence import Numbers, loss_of
from truetwin.explore.discovery.forms.settings import settings_of
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.offers import LAW, PARTNER, Incident, Offer, Timing

_NUDGE, _LONGEST = 0.003, {"scale": 0.8, "place": 3.0}  # in logarithms, or in spreads
_HELPED = 7.0  # nats, for needing a plain drag or friction too
_TOGETHER = 2.0  # nats off, where a force along a line fades along it


@dataclass(frozen=True)
class Draft:
    """A law in the making. `helpers` are plain resistances that its `cost` counts on."""

    incident: Incident
    effect: Offer
    conditions: tuple[Offer, ...] = ()
    timing: Timing | None = None
    factors: tuple[Offer, ...] = ()
    amount: float = 0.0
    cost: float = math.inf
    helpers: Theory = ()

    @property
    def when(self) -> tuple[Expression, ...]:
        """Its conditions, with their timing."""
        return self.timing.when if self.timing else tuple(own[0] for own in self.conditions)

    @property
    def shape(self) -> tuple[Expression, ...]:
        """All its factors."""
        return *(self.timing.factors if self.timing else ()), *(own[0] for own in self.factors)

    @cached_property
    def price(self) -> float:
        """That of its form."""
        incident, other = self.incident, bool(self.incident.pairs.other)
        total = LAW + PARTNER * other + sum(own.price for own in (self.effect, *self.factors))
        # Many a push begins as two things happen to be near.
        total += sum(
            price if incident.feature or own.form.takes == ("thing",) else max(price, 0.5)
            for own, price in self.conditions
        )
        if "towards" in self.effect.expression.parts[-1].name:
            nodes = (node for own in self.factors for node in own.expression.walk())
            total -= _TOGETHER * any("distance" in own.name for own in nodes)
        return total + (self.timing.price if self.timing else 0.0)

    @cached_property
    def law(self) -> Law:
        """It as a law."""
        pairs, effect = self.incident.pairs, self.effect.expression
        law = Law(pairs.subject, effect, pairs.other, self.when, self.shape, price=self.price)
        return replace(law, amounts=(self.amount,)) if law.does.has_amount else law

    def changed(self, values: Mapping[Expression, float]) -> "Draft":
        """Return it with the constants of some nodes changed."""
        conditions, factors = (
            tuple(Offer(own.having(values), price) for own, price in part)
            for part in (self.conditions, self.factors)
        )
        if timing := self.timing:
            when, timed = (tuple(own.having(values) for own in part) for part in timing[1:3])
            timing = timing._replace(when=when, factors=timed)
        return replace(self, conditions=conditions, timing=timing, factors=factors)


class Regression:
    """The theory's own numbers follow each candidate by a linear step."""

    def __init__(self, channel: Channel, theory: Theory) -> None:
        self._channel, self._theory = channel, theory
        self._errors, self._restraint = channel.innovations(theory), channel.restraint(theory)
        slopes = Numbers(theory, channel.owns, channel.kinds).slopes(channel.innovations)
        # A drag or a friction can hide a push, or pass for its fading.
        offers = () if channel.feature else settings_of(channel.kinds[channel.subject])
        laws = (Law(channel.subject, own, price=LAW + price) for own, price in offers)
        known = {own.skeleton for own in theory}
        self._helpers = [
            own for own in laws if own.does.setting != "mass" and own.skeleton not in known
        ]
        own, ones = channel.own, np.ones((1, len(channel.own)))
        self._helps = np.reshape(
            [channel.filter.responses(ones, own.series(law.effect), own.index)[0] for law in self._helpers],
            (len(self._helpers), len(self._errors)),
        )
        self._plain = _remover(slopes)
        self._solver = np.linalg.pinv(self._left(self._helps), rcond=1e-6)

    def sized(self, drafts: Sequence[Draft], most: int, turn: int = 0) -> list[Draft]:
        """Return the best drafts for each effect, with their amounts and costs.

        One constant of each takes a Newton step; the `turn` says which.
        """

        def group(draft: Draft) -> tuple[object, Expression]:
            return draft.incident.pairs, draft.effect.expression

        found = []
        for _, alike in itertools.groupby(drafts, group):
            own = list(alike)
            if own[0].law.does.has_amount:
                found += self._regressed(own, most, turn)
            else:
                found += sorted(map(self._tried, own), key=lambda own: own.cost)[:most]
        return sorted(found, key=lambda own: own.cost)

    def _tried(self, draft: Draft) -> Draft:
        loss = self._channel.loss((*self._theory, draft.law))
        return replace(draft, cost=float(self._channel.cost(loss)) + draft.price)

    @np.errstate(all="ignore")
    def _regressed(self, drafts: list[Draft], most: int, turn: int) -> list[Draft]:
        channel, pairs, does = self._channel, drafts[0].incident.pairs, drafts[0].law.does
        basis = np.nan_to_num(pairs.series(drafts[0].effect.expression))
        nodes = [_constant(own, turn) for own in drafts]
        moves = [k for k, own in enumerate(nodes) if own]
        rows = [pairs.shape(own.when, own.shape) for own in drafts]
        for draft, node in ((d, n) for d, n in zip(drafts, nodes, strict=True) if n):
            nudged = {node: _moved(node, _NUDGE)}
            rows.append(pairs.shape(draft.when, [own.having(nudged) for own in draft.shape]))
        if does.setting:  # Its amount takes the place of the present value.
            present = channel.setting(self._theory, does.setting)[pairs.index]
            rows += [pairs.gate(own.when) * present for own in drafts]
        responses, loads = channel.filter.responses(np.array(rows), basis, pairs.index)
        count, end = len(drafts), len(drafts) + len(moves)
        for part in (responses, loads):
            part[count:end] = (part[count:end] - part[moves]) / _NUDGE
        errors = self._errors + (responses[end:] if does.setting else np.zeros((count, 1)))
        load, low, high, weights = self._restraint
        load = load - (loads[end:] if does.setting else 0)
        longest = np.array([_LONGEST[own.form.constant.prior] for own in nodes if own and own.form.constant])

        options, errors, responses = [], self._left(errors), self._left(responses[:end])
        for helped in (False, True)[: 1 + bool(self._helpers)]:
            left, made = (own - own @ self._solver @ self._left(self._helps) if helped else own for own in (errors, responses))
            steps, columns, pushes = np.zeros(count), made[:count].copy(), loads[:count].copy()
            steps[moves] = _newton(columns[moves], made[count:], left[moves]).clip(-longest, longest)
            columns[moves] += steps[moves, None] * made[count:]
            pushes[moves] += steps[moves, None] * loads[count:end]
            amounts = _dot(columns, left) / _dot(columns, columns)
            loaded = load + amounts[:, None] * pushes
            losses = loss_of(left - amounts[:, None] * columns).sum(axis=1)
            losses += loss_of(weights * (loaded.clip(low, high) - loaded)).sum(axis=1)
            costs = channel.cost(losses) + _HELPED * helped
            sound = np.isfinite(costs) & (amounts != 0) & ((amounts > 0) | (not does.way))
            helps = np.zeros((count, 0))
            if helped:
                whole = responses[:count].copy()
                whole[moves] += steps[moves, None] * responses[count:]
                helps = (errors - amounts[:, None] * whole) @ self._solver
            options.append((np.where(sound, costs, np.inf), amounts, steps, helps))
        costs = np.array([own[0] for own in options]) + [own.price for own in drafts]
        found = []
        for k in np.argsort(costs.min(axis=0), kind="stable")[: 2 * most]:
            _, amount, step, helps = (part[k] for part in options[costs[:, k].argmin()])
            if (cost := float(costs[:, k].min())) < math.inf and len(found) < most:
                node = nodes[k]
                draft = drafts[k].changed({node: _moved(node, step)}) if node else drafts[k]
                draft = replace(draft, amount=float(amount), helpers=self._helping(helps))
                if (oddness := channel.oddness(draft.law)) < math.inf:
                    found.append(replace(draft, cost=cost + oddness))
        return found

    def _helping(self, changes: Floats) -> Theory:
        usual = self._channel.kinds[self._channel.subject].settings
        values = [(law, usual[law.does.setting] + own) for law, own in zip(self._helpers, changes, strict=False)]
        return tuple(replace(law, amounts=(float(own),)) for law, own in values if own > 0)

    def _left(self, rows: Floats) -> Floats:
        """Return rows without what the theory's own numbers could explain."""
        shapes, removed = self._plain
        return np.asarray(rows - (rows @ shapes.T * removed) @ shapes)


def _remover(slopes: Floats) -> tuple[Floats, Floats]:
    _, sizes, shapes = np.linalg.svd(slopes, full_matrices=False)
    return shapes, 1 - (1 + sizes**2) ** -0.5


def _dot(these: Floats, those: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", these, those))


def _newton(shapes: Floats, slopes: Floats, errors: Floats) -> Floats:
    """Return how far a constant should move, from a regression on a shape and its slope."""
    across, along, aside = _dot(shapes, slopes), _dot(shapes, errors), _dot(slopes, errors)
    amounts = _dot(slopes, slopes) * along - across * aside
    return np.nan_to_num((_dot(shapes, shapes) * aside - across * along) / amounts)


def _constant(draft: Draft, turn: int) -> Expression | None:
    """Return one of the smooth constants of a draft's factors."""
    nodes = [n for own in draft.shape for n in own.walk() if n.form.constant and n.form.constant.smooth]
    return nodes[-1 - turn % len(nodes)] if nodes else None


def _moved(node: Expression, step: float) -> float:
    is_scale = node.form.constant and node.form.constant.prior == "scale"
    return node.value * math.exp(step) if is_scale else node.value + step * node.spread
