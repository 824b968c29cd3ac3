"""Propose and judge the laws that move things: welds, forces and the engine's parameters."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.inference.validation import HeldOut
from truetwin.explore.discovery import forces, refits, settings, welds
from truetwin.explore.discovery.amendments import amends
from truetwin.explore.discovery.details import details, narrowed
from truetwin.explore.discovery.evidence import as_blocks
from truetwin.explore.discovery.footage import Footage, first_act
from truetwin.explore.discovery.laws import (
    Flag,
    Force,
    Law,
    Setting,
    Theory,
    Weld,
    moves_things,
    with_law,
)
from truetwin.explore.discovery.onsets import Onset, worst_onsets
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import is_presumed
from truetwin.explore.lab.scene import HELD

PRICE = 20.0  # nats, for a law or a detail
MOST_STEPS = 400_000  # simulated in one revision, after which no new law is tried

_PRICE_FACTOR, _SIZE_FACTOR = 1.12, 1.3  # on what a law leaves: for a nat of price, and a part
_MOSTLY, _PLAINLY, _PARTLY = 0.75, 0.55, 0.15  # shares of what is unexplained
_SURELY_NEEDED, _FITTED = 40, 3
_NOTHING = 5.0  # nats, left unexplained


@dataclass(frozen=True)
class _Detail:
    """A part of a force that can go while the force stays."""

    key: Hashable
    slot: str  # fade or decay


Part = Law | _Detail


def size_of(theory: Theory) -> int:
    """Count its values and conditions."""
    return sum(len(own.values.keys() - {"usual"}) + len(own.when) for own in theory)


def _switched(law: Law) -> bool:
    return any(isinstance(own, Flag) and own.feature != HELD for own in law.when)


def _sort_of(law: Law) -> Hashable:
    return law.effect, law.per, _switched(law)


def _snaps(law: Law) -> bool:
    return isinstance(law.effect, Weld) and law.effect.snaps


class MotionLaws:
    """The `Structures` of `inference.search`. `surprised` is the theory as it met the surprise."""

    def __init__(self, trial: Trial, surprised: Theory) -> None:
        self._surprised, self._last = surprised, list[Law]()
        self._trial, self._kinds, self._added = trial, trial.kinds, dict[Hashable, Theory]()

    def parts(self, model: Theory) -> Sequence[Part]:
        laws = [law for law in model if moves_things(law)]
        forced = [law for law in laws if isinstance(law.effect, Force)]
        details = [
            _Detail(law.key, s) for law in forced for s in ("fade", "decay") if s in law.values
        ]
        return [
            *details,
            *(own for own in laws if not is_presumed(own, model, self._kinds)),
        ]

    def leads(self, model: Theory, barred: Collection[Part]) -> Sequence[Part]:
        """Try what is plainest first: a weld or a parameter that explains most needs no force."""
        trial = self._trial
        worst = max(own.sum() for own in trial.unexplained(model))
        if worst < PRICE or trial.effort.steps > MOST_STEPS:
            return []
        # A refit smears a surprise over all that came before it, and so hides where it began.
        base = self._surprised if model == self._surprised else model
        left, found = trial.left(base), worst_onsets(trial, base)
        found = list({own.kind: own for own in reversed(found)}.values())[::-1]
        movers = self._movers(model, found)

        def ranked(laws: Iterable[Law], refit: bool) -> list[tuple[float, Law]]:
            fresh = [law for law in laws if law not in (*barred, *model)]
            fresh = list({(law, *law.values.items()): law for law in fresh}.values())
            return [(gain / left, law) for gain, law in self._screened(base, fresh, refit)]

        joins = ranked((law for own in found for law in self._welds(model, own)), False)
        # What snaps may be pushed from the same moment on, so less is asked of it.
        welded = [law for share, law in joins[:1] if share > (_PARTLY if _snaps(law) else _PLAINLY)]
        if welded and (_snaps(welded[0]) or self._kinds[welded[0].other].movable):
            return welded  # A thing that merely stops has other explanations to beat.
        plain = (
            law for own in movers for law in settings.new_settings(model, self._kinds, own.kind)
        )
        small = [own for own in ranked(plain, True)[:2] if own[0] > _PARTLY]
        unforced = not any(isinstance(law.effect, Force) for law in model)
        if unforced and (helpful := [law for _, law in small if self._helps(model, law)]):
            least = min(trial.left(self.add(model, own)) for own in helpful)
            # What seems a plain parameter may be the mean of two, between which something switches.
            gated = self.switched_settings(base, movers[0], barred) if least > PRICE else []
            enough = (1 - _MOSTLY) * least
            gated = [law for law in gated if trial.left(self.add(model, law)) < enough]
            return self.plainest(model, gated) or helpful
        screened = ranked((law for own in movers for law in details(trial, base, own)), True)
        screened = [own for own in screened if own[0] > _PARTLY]
        small += {_sort_of(own[1]): own for own in screened[::-1]}.values()
        likely = [law for _, law in sorted(small, key=lambda own: -own[0])][: _FITTED + 1]
        mends = [law for _, law in screened if amends(law, model)][:1]
        # One more condition that explains it all is plainer than any new force, and found sooner.
        if not mends or trial.left(self.add(model, mends[0])) >= _NOTHING:
            rivals = [*self._rivals(model, base, movers, barred, [*likely, *mends]), *welded]
            mends = self.plainest(model, rivals)
        self._last = mends
        return mends

    def switched_settings(
        self, model: Theory, onset: Onset, barred: Collection[Part] = ()
    ) -> list[Law]:
        """Return each parameter of a thing that strays, under the switch that suits it best."""
        uneven = settings.uneven_settings(model, self._kinds, onset)
        fresh = [law for law in uneven if _switched(law) and law not in (*barred, *model)]
        best: dict[Hashable, Law] = {}
        for _, law in self._screened(model, fresh, True):
            best.setdefault(law.effect, law)
        return list(best.values())

    def plainest(self, model: Theory, laws: Sequence[Law]) -> list[Law]:
        """Return the law that leaves least for its size, if any helps."""
        return self._best(model, [(_SIZE_FACTOR ** self._size(model, own), own) for own in laws])

    def with_amendment(self, model: Theory) -> Theory:
        """The search wants a gain to repeat. A change to a known law need only suffice."""
        for law in self._last:
            if any(own.key == law.key and own != law for own in model):
                richer, left = self.add(model, law), self._trial.left
                if left(richer) < min(_NOTHING, left(model) - PRICE / 2):
                    return refits.settled(self._trial, richer)
        return model

    def add(self, model: Theory, part: Part) -> Theory:
        assert isinstance(part, Law)
        key = model, part, *(tuple(law.numbers.items()) for law in (*model, part))
        if key not in self._added:
            bases = (model, self._surprised) if model == self._surprised else (model,)
            self._added[key] = refits.joined(self._trial, bases, part)
        return self._added[key]

    def drop(self, model: Theory, part: Part) -> Theory:
        if isinstance(part, Law):
            simpler = tuple(law for law in model if law.key != part.key)
        else:
            simpler = tuple(
                replace(law.lacking(part.slot), effect=replace(law.effect, **{part.slot: ""}))  # type: ignore[arg-type]
                if law.key == part.key
                else law
                for law in model
            )
        harm = self._trial.loss(simpler) - self._trial.loss(model)
        return (
            self._trial.fitted(simpler, 4) if PRICE / 2 < harm < _SURELY_NEEDED * PRICE else simpler
        )

    def settle(self, model: Theory) -> Theory:
        trial = self._trial
        if any(map(_snaps, model)):
            shown = (own for own, frames in zip(trial.traces, trial.frames, strict=True) if frames)
            raw = [Footage(own.scene, own.observed) for own in shown]
            footage = list(trial.footage(model).values())
            model = tuple(
                welds.measured(law, raw, footage) if _snaps(law) else law for law in model
            )
        if model == self._surprised:  # Its welds have just been measured anew.
            pairs = zip(self._surprised, model, strict=True)
            self._surprised = tuple(replace(old, known=new.known) for old, new in pairs)
        model = refits.settled(trial, model)
        trial.doubt(model)
        return model

    def held_out(self, model: Theory) -> HeldOut:
        return as_blocks(self._trial.unexplained(model))

    def least_gain(self, part: Part, losses: HeldOut, joining: bool) -> float:
        return PRICE / (1 if joining else 2)

    def _movers(self, model: Theory, found: list[Onset]) -> list[Onset]:
        """Leave out what is welded to a heavier thing, and only goes along with it."""
        riders = {
            min((law.subject, law.other), key=lambda kind: self._kinds[kind].mass_kg)
            for law in model
            if isinstance(law.effect, Weld) and law.subject != law.other
        }
        return [own for own in found if own.kind not in riders] or found

    def _welds(self, model: Theory, onset: Onset) -> Iterable[Law]:
        yield from welds.new_welds(model, self._kinds, onset)
        for law in model:
            if isinstance(law.effect, Weld) and law.when:
                yield replace(law, effect=replace(law.effect, lets_go=True))

    def _rivals(
        self,
        model: Theory,
        base: Theory,
        movers: Sequence[Onset],
        barred: Collection[Part],
        likely: Sequence[Law],
    ) -> list[Law]:
        """Return new forces and frictions, beside the `likely` details."""
        pushes = [law for own in movers[:2] for law in self._forces(model, base, own, barred)]
        # A screening cannot see what a friction is worth until the forces have changed with it.
        frictions = [
            law
            for own in movers[:1]
            for law in refits.resistances(self._trial, model, own.kind)
            if law not in likely and all(law.key != other.key for other in model)
        ]
        for law in (own for own in pushes if own.when and own.subject == movers[0].kind):
            frictions += settings.in_place_of(self._trial, model, law, movers[0])
        return [*pushes, *likely, *(law for law in frictions if law not in barred)]

    def _forces(
        self, model: Theory, base: Theory, onset: Onset, barred: Collection[Part]
    ) -> list[Law]:
        """Many forces match the first frames. A few are fitted to what follows, with fades too."""
        sized = [own for own in forces.new_forces(self._trial, base, onset) if own[1] not in barred]
        early, alone = (forces.around(self._trial, onset, own) for own in (False, True))
        found = [own for own in forces.likeliest(early, base, sized) if own[1] not in model][
            :_FITTED
        ]
        for price, law in forces.likeliest(alone, base, sized)[:2]:
            found += [(price + 2, own) for own in narrowed(early, base, law, onset)]
        plainest = sorted(found, key=lambda own: len(own[1].when))[:1]
        known = [
            (0.0, own)
            for own in model
            if isinstance(own.effect, Force) and own.subject == onset.kind
        ]
        for price, law in (*found, *known):
            if "fade" not in law.values and (act := first_act(law, onset.footage)):
                found.append((price + 3, forces.faded(law, forces.fades(law)[0], *act)))
        for price, law in (*plainest, *known):
            if "decay" not in law.values:
                found.append((price + 3, forces.decaying(law, "while", 10.0)))
        return self._best(model, [(_PRICE_FACTOR**price, law) for price, law in found])

    def _size(self, model: Theory, law: Law) -> int:
        richer = settings.with_presumptions(with_law(model, law), self._kinds)
        # What only slows a thing is likelier to be friction than a change of mass, or than a push
        # that needs no switch.
        unswitched = (
            len(richer) > len(model) and isinstance(law.effect, Force) and not _switched(law)
        )
        changes = isinstance(law.effect, Setting) and bool(law.when)
        # One run fits a delay as well as a zone, but a delay can be made to fit any moment.
        odd = changes * ((law.effect == Setting("mass")) + bool(law.timing))
        return size_of(richer) + unswitched + odd

    def _best(self, model: Theory, options: Sequence[tuple[float, Law]]) -> list[Law]:
        """Return the law that leaves least, times its factor, if any helps.

        Where none fits exactly, a small lead is luck, and the plainer law is the better bet.
        """
        best, least = list[Law](), np.inf
        for factor, law in sorted(options, key=lambda own: own[0]):
            if PRICE * factor < least and self._helps(model, law):  # Else no fit could win.
                cost = (self._trial.left(self.add(model, law)) + PRICE) * factor
                best, least = ([law], cost) if cost < least else (best, least)
        return best

    def _helps(self, model: Theory, law: Law) -> bool:
        """After a collision, almost any law that needs no switch can be made to help a little."""
        share = 1 - self._trial.left(self.add(model, law)) / self._trial.left(model)
        plain = isinstance(law.effect, Setting) and not (law.when or law.per)
        amends = isinstance(law.effect, Force) and any(own.key == law.key for own in model)
        return share > (_PARTLY if _switched(law) or plain or amends else _MOSTLY)

    def _screened(self, model: Theory, laws: Sequence[Law], refit: bool) -> list[tuple[float, Law]]:
        """Return what each form of law gains, with one replay each, and the best first.

        With `refit`, the other values follow by one linear step.
        """
        trial, gains = self._trial, dict[Law, tuple[float, Law]]()
        slopes = trial.slopes(model) * refit if laws else np.zeros((0, 0))
        inverse = np.linalg.inv(slopes.T @ slopes + 10 * np.eye(slopes.shape[1]))

        def loss(theory: Theory) -> float:
            pull = slopes.T @ (residuals := trial.residuals(theory))
            return float(residuals @ residuals - pull @ inverse @ pull) / 2

        for k, law in enumerate(laws):
            # Of two that do about as well, the earlier and the shorter is the likelier.
            price = 3 * (len(law.values) + len(law.when)) * refit + (k if not refit else 0)
            gain = loss(model) - loss(with_law(model, law)) - price
            if law not in gains or gain > gains[law][0]:
                gains[law] = gain, law
        return sorted(gains.values(), key=lambda own: -own[0])
