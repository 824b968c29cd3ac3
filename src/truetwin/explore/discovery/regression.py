"""Size many candidate laws at once, by regression on what a theory leaves unexplained."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.channel import OVERHEAD, Channel
from truetwin.explore.discovery.evidence import Numbers, loss_of, remover
from truetwin.explore.discovery.forms.readings import feature
from truetwin.explore.discovery.forms.settings import settings_of
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Effect, Law, Theory
from truetwin.explore.discovery.offers import LAW, OTHER, PARTNER, Incident, Offer, Timing
from truetwin.explore.discovery.pairs import Pairs

_NUDGE, _LONGEST = 0.003, {"scale": 0.8, "place": 3.0}  # in logarithms, or in spreads
_KEPT = 0.4  # of a shape, that a step in a scale must leave
_HELPED, _HELD = 7.0, 0.1  # nats for needing a plain drag or friction too; and a share of a loss
_EASED = 0.9  # of the scene's drag or friction: the most that a helper takes away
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
    ratios: tuple[float, ...] = ()  # of the amounts for each value of its `trait`

    @property
    def when(self) -> tuple[Expression, ...]:
        """Its conditions, with their timing."""
        return self.timing.when if self.timing else tuple(own[0] for own in self.conditions)

    @property
    def shape(self) -> tuple[Expression, ...]:
        """All its factors."""
        return *(self.timing.factors if self.timing else ()), *(own[0] for own in self.factors)

    @property
    def trait(self) -> Expression | None:
        """Things that look unlike are presumed to push unlike."""
        pairs, does = self.incident.pairs, cast(Effect, self.effect.expression.form)
        traits = pairs.kinds[pairs.other].traits if pairs.other else {}
        return next(
            (feature(OTHER, text=own) for own in traits if not (does.setting or does.on_feature)),
            None,
        )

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
        total += (
            len(incident.pairs.kinds[incident.pairs.other].traits[self.trait.text])
            if self.trait
            else 0
        )
        return total + (self.timing.price if self.timing else 0.0)

    @cached_property
    def law(self) -> Law:
        """It as a law."""
        pairs, effect = self.incident.pairs, self.effect.expression
        law = Law(pairs.subject, effect, pairs.other, self.when, self.shape, price=self.price)
        if self.ratios and (trait := self.trait):
            amounts, cases = (
                (self.amount * own for own in self.ratios),
                pairs.kinds[pairs.other].traits,
            )
            return replace(law, amounts=tuple(amounts), per=trait, cases=cases[trait.text])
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
        effect = Offer(self.effect.expression.having(values), self.effect.price)
        return replace(self, effect=effect, conditions=conditions, timing=timing, factors=factors)


class Regression:
    """The theory's own numbers follow each candidate by a linear step."""

    def __init__(self, channel: Channel, theory: Theory) -> None:
        self.channel, self._theory, self._restraint = channel, theory, channel.restraint(theory)
        follow = Numbers(
            theory, lambda o: channel.owns(o) and o.does.setting != "mass", channel.kinds
        )
        slopes = follow.slopes(channel.innovations)
        self._shapes, self._removed = remover(slopes)
        self.errors = self._left(channel.innovations(theory))
        # A drag or a friction can hide a push, or pass for its fading.
        offers = () if channel.feature else settings_of(channel.kinds[channel.subject])
        laws = (Law(channel.subject, own, price=LAW + price) for own, price in offers)
        known, own = {own.skeleton for own in theory}, channel.own
        self.helpers = [o for o in laws if o.does.setting != "mass" and o.skeleton not in known]
        made = [self.responses(own, law.effect, np.ones((1, len(own))))[0] for law in self.helpers]
        self.helps = np.reshape(made, (len(made), len(self.errors)))

    def responses(self, pairs: Pairs, effect: Expression, shapes: Floats) -> tuple[Floats, Floats]:
        """Return what each shape of an effect would explain, and its loads on what stood still."""
        basis = np.nan_to_num(pairs.series(effect))
        self.channel.work += len(shapes) * (OVERHEAD + 2 * basis.size)
        responses, loads = self.channel.filter.responses(shapes, basis, pairs.index)
        return self._left(responses), loads

    def helping(self, law: Law, change: float) -> Law:
        """Return a parameter's law, by how far it is from the value that the theory gives."""
        plain = tuple(own for own in self._theory if own.is_plain)
        usual = self.channel.setting(plain, law.does.setting)[0]
        return replace(law, amounts=(float(usual + change),))

    def sized(self, drafts: Sequence[Draft], most: int, turn: int = 0) -> list[Draft]:
        """Return the best drafts for each effect, with their amounts and costs.

        One constant of each takes a Newton step; the `turn` says which.
        """
        found = []
        for _, alike in itertools.groupby(drafts, lambda own: (own.incident.pairs, own.effect)):
            own = list(alike)
            if own[0].law.does.has_amount:
                found += self._regressed(own, most, turn)
            else:
                found += sorted(map(self._tried, own), key=lambda own: own.cost)[:most]
        return sorted(found, key=lambda own: own.cost)

    def _tried(self, draft: Draft) -> Draft:
        loss = self.channel.loss((*self._theory, draft.law))
        self.channel.work += 4 * len(draft.incident.pairs)
        return replace(draft, cost=float(self.channel.cost(loss)) + draft.price)

    @np.errstate(all="ignore")
    def _regressed(self, drafts: list[Draft], most: int, turn: int) -> list[Draft]:
        channel, does, nodes = (
            self.channel,
            drafts[0].law.does,
            [_constant(d, turn) for d in drafts],
        )
        (shapes, slopes, gone), loads, means, ratios = self._columns(drafts, nodes)
        priors = [own.form.constant.prior if own and own.form.constant else "" for own in nodes]
        longest = np.array([_LONGEST.get(own, 0) for own in priors])
        rows = np.stack([shapes, slopes, self.errors + gone], axis=1)
        whole, across = rows @ rows.mT, rows @ self.helps.T
        load, low, high, weights = self._restraint
        options = []
        for chosen in itertools.product((False, True), repeat=len(self.helpers)):
            helps = self.helps[list(chosen)] if chosen else self.helps
            shares = (
                across[..., list(chosen)] @ np.linalg.pinv(helps @ helps.T)
                if any(chosen)
                else across[..., :0]
            )
            gram = whole - shares @ across[..., list(chosen)].mT if any(chosen) else whole
            (ff, fs, fe), (_, ss, se), (_, _, ee) = gram.transpose(1, 2, 0)
            steps = np.nan_to_num((ff * se - fs * fe) / (ss * fe - fs * se)).clip(-longest, longest)
            # No scale can turn a shape over, though its tangent would.
            least_kept = np.where(np.equal(priors, "scale"), _KEPT * ff, -np.inf)
            steps = np.where(ff + steps * fs < least_kept, (least_kept - ff) / fs, steps)
            sizes = ff + 2 * steps * fs + steps**2 * ss
            amounts = (fe + steps * se) / np.where(sizes > 1e-9 * whole[:, 0, 0], sizes, np.nan)
            changes = shares[:, 2] - amounts[:, None] * (
                shares[:, 0] + steps[:, None] * shares[:, 1]
            )
            laws = list(itertools.compress(self.helpers, chosen))
            loaded = load - loads[2] + amounts[:, None] * (loads[0] + steps[:, None] * loads[1])
            # A helper may be the friction that holds what stands still, and a friction is meant to.
            holds = any("friction" in own.does.setting for own in laws)
            share = 0.0 if "friction" in does.setting else _HELD if holds else 1.0
            strains = loss_of(weights * (loaded.clip(low, high) - loaded))
            stuck = strains @ np.where(channel.rubbed, share, 1.0)
            losses = (ee - amounts * (fe + steps * se)).clip(0) / 2
            if does.setting == "mass":  # Without a mass, any motion would need no force at all.
                shares = amounts * (means[0] + steps * means[1]) + 1 - means[2]
                losses = np.where(shares > 0, losses / shares.clip(max=1) ** 2, np.inf)
            costs = channel.cost(losses + stuck) + _HELPED * len(laws)
            least = [-_EASED * channel.kinds[o.subject].settings[o.does.setting] for o in laws]
            sound = np.isfinite(costs) & (amounts != 0) & ((amounts > 0) | (not does.way))
            costs = np.where(sound & (changes > least).all(axis=1), costs, np.inf)
            options.append((costs + [own.price for own in drafts], amounts, steps, changes, laws))
        costs, found = np.array([own[0] for own in options]), list[Draft]()
        for k in np.argsort(costs.min(axis=0), kind="stable")[: 3 * most]:
            *parts, laws = options[costs[:, k].argmin()]
            cost, amount, step, changes = (own[k] for own in parts)
            if cost < math.inf and len(found) < most:
                draft = (
                    drafts[k].changed({node: _moved(node, step)})
                    if (node := nodes[k])
                    else drafts[k]
                )
                draft = replace(
                    draft,
                    amount=float(amount),
                    ratios=tuple(ratios[k].tolist()),
                    helpers=tuple(map(self.helping, laws, changes)),
                )
                if (oddness := channel.oddness(draft.law)) < math.inf:
                    found.append(replace(draft, cost=float(cost) + oddness))
        return found

    def _columns(
        self, drafts: Sequence[Draft], nodes: Sequence[Expression | None]
    ) -> tuple[Floats, ...]:
        """Return responses, loads and means: of each shape, its slope, and what it replaces.

        A mean is over the frames in which the draft acts, as a share of a parameter's value.
        """
        pairs, setting = drafts[0].incident.pairs, drafts[0].law.does.setting
        rows = {(0, k): pairs.shape(own.when, own.shape) for k, own in enumerate(drafts)}
        present = self.channel.setting(self._theory, setting)[pairs.index] if setting else 0
        for k, (draft, node) in enumerate(zip(drafts, nodes, strict=True)):
            if node:
                nudged = [own.having({node: _moved(node, _NUDGE)}) for own in draft.shape]
                rows[1, k] = (pairs.shape(draft.when, nudged) - rows[0, k]) / _NUDGE
            if np.any(present):
                rows[2, k] = pairs.gate(draft.when) * present
        shapes = np.array(list(rows.values()))
        ratios: Floats = np.zeros((len(drafts), 0))
        if trait := drafts[0].trait:
            cases = np.array(
                [pairs.series(trait) == own for own in pairs.kinds[pairs.other].traits[trait.text]]
            )
            ratios = self._ratios(drafts[0], shapes[: len(drafts)], cases)
            shapes *= (ratios @ cases)[[k for _, k in rows]]
        made = self.responses(pairs, drafts[0].effect.expression, shapes)
        responses, loads = (np.zeros((3, len(drafts), own.shape[1])) for own in made)
        responses[*zip(*rows, strict=True)], loads[*zip(*rows, strict=True)] = made
        means = np.zeros((3, len(drafts)))
        for (part, k), row in rows.items() if setting == "mass" else ():
            means[part, k] = (row / present).sum() / pairs.gate(drafts[k].when).sum()
        return responses, loads, means, ratios

    def _ratios(self, draft: Draft, shapes: Floats, cases: Floats) -> Floats:
        """Return (shapes, cases): each case's amount over the common one."""
        parts: Floats = (shapes[:, None] * cases).reshape(-1, shapes.shape[1])
        rows = np.vstack(
            [self.responses(draft.incident.pairs, draft.effect.expression, parts)[0], self.errors]
        )
        rows -= rows @ np.linalg.pinv(self.helps[:1]) @ self.helps[:1]
        parts, errors = rows[:-1].reshape(len(shapes), len(cases), -1), rows[-1]
        whole = parts.sum(axis=1)
        parts = parts * np.nan_to_num(whole @ errors / (whole**2).sum(axis=1))[:, None, None]
        # What shows little stays near the rest.
        ratios = np.linalg.solve(
            parts @ parts.mT + np.eye(len(cases)), (parts @ errors + 1)[..., None]
        )
        return np.asarray(ratios[..., 0].clip(0.05, 20))

    def _left(self, rows: Floats) -> Floats:
        """Return rows without what the theory's own numbers could explain."""
        return np.asarray(rows - (rows @ self._shapes.T * self._removed) @ self._shapes)


def _constant(draft: Draft, turn: int) -> Expression | None:
    """Return one of the smooth constants of a draft's factors."""
    nodes = [
        n for own in draft.shape for n in own.walk() if n.form.constant and n.form.constant.smooth
    ]
    return nodes[-1 - turn % len(nodes)] if nodes else None


def _moved(node: Expression, step: float) -> float:
    is_scale = node.form.constant and node.form.constant.prior == "scale"
    return node.value * math.exp(step) if is_scale else node.value + step * node.spread
