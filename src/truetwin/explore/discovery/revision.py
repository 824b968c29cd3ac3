"""Revise a theory: propose laws by regression, and confirm them by simulation."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.confirmation import (
    BETTER,
    GLANCE,
    ITERATIONS,
    confirmed,
    taken,
)
from truetwin.explore.discovery.evidence import SURPRISE
from truetwin.explore.discovery.explanations import Explanations
from truetwin.explore.discovery.feature_laws import revised_features
from truetwin.explore.discovery.guidance import Guided
from truetwin.explore.discovery.language.laws import Law, Theory, price_of, skeleton_of, without
from truetwin.explore.discovery.motion_channel import MotionChannel
from truetwin.explore.discovery.offers import THEORIES
from truetwin.explore.discovery.onsets import onsets
from truetwin.explore.discovery.pairs import Feature
from truetwin.explore.discovery.presumptions import drags, is_negligible, with_masses
from truetwin.explore.discovery.pruning import motion_laws, pruned, resized, ungated
from truetwin.explore.discovery.trial import MOST_STEPS, Trial
from truetwin.explore.discovery.verdicts import Ending
from truetwin.explore.discovery.vocabulary import adapted

_STAGES, _GUESSES, _RIVALS = 6, 3, 4
_CLOSE, _CLEARLY = 5.0, 30.0  # nats
_SLIGHT, _HEAVY = 0.2, 10.0  # times the drag that is presumed
_WORK_A_STEP = 8000  # of a regression, that takes as long as a step of simulation


class Revision:
    """`rivals` are other theories that explain the recordings about as well as the last one found.

    Unless `presuming`, only evidence makes a law.
    """

    def __init__(self, trial: Trial, endings: Sequence[Ending | None], presuming: bool) -> None:
        self._trial, self._endings, self._presuming = trial, endings, presuming
        self.rivals, self._guides = list[Theory](), set[object]()
        self._lead: Theory | None = None  # the next guide, if that is not the best so far
        self._others = dict[Feature, list[Theory]]()  # The feature "" is the motion.

    def revised(self, theory: Theory, rivalled: bool = True) -> Theory:
        """Return the theory that explains most for its price.

        One that was not `rivalled` before, and still leaves only noise, is not sought anew.
        """
        trial, theory, thorough = self._trial, adapted(theory, self._trial.kinds), False
        found = [with_masses(theory, trial.kinds) if self._presuming else theory]
        for stage in range(_STAGES):
            guide, self._lead = self._lead or found[-1], None
            self._guides.add(skeleton_of(guide))
            runs = trial.guided(guide)
            features, rivals = revised_features(guide, runs, self._endings, trial.kinds, thorough)
            self._others |= rivals
            trial.doubt(theory := _with_features(guide, features))
            theory = self._by_motion(theory, rivals)
            found.append(theory := self._with_motion(theory, guide, runs, thorough))
            settled = skeleton_of(theory) == skeleton_of(guide) and not self._lead
            done = settled or not trial.is_surprised(theory)
            unshaken = stage == 0 and settled and not (rivalled or trial.is_surprised(theory))
            if trial.steps > MOST_STEPS or (thorough and done) or unshaken:
                break
            # Better laws make better footage, on which even those that fit are sought anew.
            thorough = done or stage > _STAGES - 3
        if trial.is_surprised(theory):
            features = tuple(law for law in theory if law.feature)
            theory = min((_with_features(own, features) for own in found[::-1]), key=trial.cost)
        theory = pruned(trial, theory, last_word=not self._presuming)
        theory = self._with_drags(theory) if self._presuming else theory
        self.rivals = list(itertools.islice(self._rivals(theory), _RIVALS))
        # Laws of features were chosen on footage, and simulation has the last word on them too.
        best = min(
            (theory, *self.rivals), key=lambda own: trial.cost(own) - _CLEARLY * (own is theory)
        )
        self.rivals = [own for own in self.rivals if own is not best]
        return best

    def _by_motion(self, theory: Theory, rivals: Mapping[Feature, list[Theory]]) -> Theory:
        """A feature that moves things may show more finely in their motion than in itself."""
        trial = self._trial
        read = {
            node.text
            for law in theory
            if not law.feature
            for own in law.factors
            for node in own.walk()
        }
        for target in (own for own in rivals if own[1] in read):
            options = (_replaced(theory, target, own) for own in rivals[target])
            theory = min((trial.fitted(own, GLANCE) for own in options), key=trial.cost)
        return theory

    def _with_motion(
        self, theory: Theory, guide: Theory, runs: Sequence[Guided], thorough: bool
    ) -> Theory:
        trial, guesses, kinds = self._trial, list[Theory](), set[str]()
        if trial.is_surprised(theory):
            worst = [int(np.argmax(trial.misfits(theory)))]
            found = (THEORIES.offered(own, theory) for own in onsets(trial, theory, runs, *worst))
            guesses = list(dict.fromkeys(itertools.chain(*found)))
            guesses = sorted(guesses, key=lambda own: trial.cost(own, worst))[:_GUESSES]
            if guesses and (better := taken(trial, guesses[0], theory)):
                self._lead = better if trial.is_surprised(better) else None
                return better
            kinds = {run.footage.scene.things[name].kind for run in runs for name in run.strays}
        moving = motion_laws(theory)
        counts = Counter(law.subject for law in moving)  # One plain law alone has no shorter rival.
        kinds |= {
            o.subject for o in moving if thorough and (counts[o.subject] > 1 or not o.is_plain)
        }
        for kind in (own for own in trial.kinds if own in kinds):
            channel = MotionChannel(runs, trial.kinds, kind, guide)
            theory, guesses = self._searched(channel, theory, guesses, thorough), []
            trial.steps += channel.work // _WORK_A_STEP
        return theory

    def _searched(
        self, channel: MotionChannel, start: Theory, guesses: Sequence[Theory], thorough: bool
    ) -> Theory:
        """Search one kind's motion, and more widely for as long as simulation is surprised."""
        trial, search = self._trial, Explanations(channel, self._presuming)
        ranked = search.ranked(start, anyway=thorough and not trial.is_surprised(start))
        theory, best = confirmed(trial, start, ranked, guesses), ranked[0].theory
        # A slight drag hides in the doubts of footage, and what it leaves would be patched.
        patched = trial.is_surprised(theory) or price_of(theory) > price_of(best)
        for drag in (own for own in drags(best, trial.kinds) if patched and channel.owns(own)):
            slight = replace(drag, amounts=(_SLIGHT * drag.amounts[0],), presumed=False)
            theory = min(theory, trial.fitted((*best, slight), ITERATIONS), key=trial.cost)
            if trial.is_surprised(theory):  # A heavy one hides too: a push then only balances it.
                heavy = replace(slight, amounts=(_HEAVY * drag.amounts[0],))
                laws = (ungated(own) if channel.owns(own) else own for own in best)
                option = resized(channel, (*laws, heavy))
                theory = min(theory, trial.fitted(option, ITERATIONS), key=trial.cost)
        # On footage, a thing's own motion can pass for what drives it, and a fault can hide. If
        # it hid so well that nothing was sought, laws that read the motion are yet to be heard.
        for outer in (True, False)[: 1 + thorough] if len(ranked) > 1 else (False, True):
            if trial.is_surprised(theory) and any(map(channel.owns, best)):
                search = Explanations(channel, self._presuming, outer, wide=True)
                theory = confirmed(trial, theory, ranked := search.ranked(theory), ())
        stuck = skeleton_of(theory) == skeleton_of(start) and trial.is_surprised(theory)
        if stuck and skeleton_of(best) not in self._guides | {skeleton_of(theory)}:
            self._lead = best  # What no simulation has confirmed may still lead to what is.
        close = search.fitted(theory).cost + _CLOSE
        self._others[channel.subject, ""] = [own.theory for own in ranked if own.cost < close]
        return theory

    def _with_drags(self, theory: Theory) -> Theory:
        """Keep a presumed drag while the recordings leave room for one."""
        trial = self._trial
        if slight := [law for law in theory if is_negligible(law, trial.kinds)]:
            return without(theory, *slight)
        for drag in drags(theory, trial.kinds):
            channel = MotionChannel(trial.guided(theory), trial.kinds, drag.subject, theory)
            richer = Explanations(channel, presuming=True).fitted((*theory, drag)).theory
            if not any(is_negligible(law, trial.kinds) for law in richer):
                richer = trial.fitted(richer, GLANCE)
                theory = richer if trial.cost(richer) < trial.cost(theory) + BETTER else theory
        return theory

    def _rivals(self, theory: Theory) -> Iterator[Theory]:
        """Yield the theory with the laws of one channel replaced, where that does no worse."""
        trial, known = self._trial, {skeleton_of(theory)}
        worst = max(trial.misfits(theory, features=True))
        for rank, (target, others) in itertools.product(range(_RIVALS), self._others.items()):
            for other in others[rank : rank + 1]:
                rival = _replaced(theory, target, other)
                if skeleton_of(rival) not in known:
                    known.add(skeleton_of(rival))
                    if max(trial.misfits(rival, features=True)) < worst + SURPRISE:
                        yield rival


def _with_features(theory: Theory, features: Theory) -> Theory:
    return *features, *(law for law in theory if not law.feature)


def _replaced(theory: Theory, target: Feature, other: Theory) -> Theory:
    """Return a theory with another's laws about a subject's feature, or about its motion."""

    def is_its(law: Law) -> bool:
        acts = bool(law.amounts or law.feature) and not law.presumed
        return acts and (law.subject, law.feature) == target

    place = next((k for k, law in enumerate(theory) if is_its(law)), len(theory))
    rest = itertools.filterfalse(is_its, theory[place:])
    return *theory[:place], *filter(is_its, other), *rest
