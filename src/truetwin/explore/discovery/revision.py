"""Revise a theory: propose laws by regression, and confirm them by simulation."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.evidence import SURPRISE
from truetwin.explore.discovery.explanations import Explanation, Explanations
from truetwin.explore.discovery.feature_laws import revised_features
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.guidance import Guided, first_strays
from truetwin.explore.discovery.language.laws import Theory, price_of, skeleton_of, without
from truetwin.explore.discovery.motion_channel import MotionChannel
from truetwin.explore.discovery.offers import THEORIES, Onset
from truetwin.explore.discovery.pairs import Pairs
from truetwin.explore.discovery.presumptions import drags, with_masses
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.verdicts import Ending
from truetwin.explore.discovery.vocabulary import adapted

_STAGES, _MOST_STEPS = 6, 300_000  # The last are simulated, after which no new law is tried.
_REPLAYED, _FITTED, _GLANCE, _ITERATIONS = 6, 3, 2, 8
_CLOSE, _RIVALS, _BETTER = 5.0, 4, 1.0  # nats behind the best; a count; nats
_LOOK_BACK, _TOGETHER, _PLAIN = 40, 10, 3  # frames
_WORK_A_STEP = 8000  # of a regression, that takes as long as a step of simulation
_NEGLIGIBLE, _NEARLY = 0.1, 0.2  # of a presumed drag; and of a misfit


class Revision:
    """`rivals` are other theories that explain the recordings about as well as the last one found.

    Unless `presuming`, only evidence makes a law.
    """

    def __init__(self, trial: Trial, endings: Sequence[Ending | None], presuming: bool) -> None:
        self._trial, self._endings, self._presuming = trial, endings, presuming
        self.rivals, self._led = list[Theory](), set[object]()
        self._lead: Theory | None = None
        self._others = dict[tuple[str, str], list[Theory]]()  # by subject and feature

    def revised(self, theory: Theory) -> Theory:
        """Return the theory that explains most for its price."""
        trial = self._trial
        found, thorough = [self._presumed(adapted(theory, trial.kinds))], False
        for stage in range(_STAGES):
            # A law that no simulation has confirmed yet may still lead to one that is.
            guide, self._lead = self._lead or found[-1], None
            runs = trial.guided(guide)
            features, rivals = revised_features(guide, runs, self._endings, trial.kinds, thorough)
            self._others |= rivals
            trial.doubt(theory := (*features, *(law for law in guide if not law.feature)))
            found.append(self._with_motion(theory, guide, runs, thorough))
            settled = skeleton_of(found[-1]) == skeleton_of(guide) and not self._lead
            if trial.steps > _MOST_STEPS or (
                thorough and (settled or not self._is_surprised(found[-1]))
            ):
                break
            # Better laws make better footage, on which even those that fit are sought anew.
            thorough = settled or stage > _STAGES - 3 or not self._is_surprised(found[-1])
        theory = found[-1]
        if self._is_surprised(theory):
            options = (
                (*features, *(law for law in own if not law.feature)) for own in found[:0:-1]
            )
            theory = min(options, key=trial.cost)
        theory = self._with_drags(theory) if self._presuming else theory
        self.rivals = list(itertools.islice(self._rivals(theory), _RIVALS))
        return theory

    def _presumed(self, theory: Theory) -> Theory:
        return with_masses(theory, self._trial.kinds) if self._presuming else theory

    def _is_surprised(self, theory: Theory) -> bool:
        return max(self._trial.misfits(theory)) > SURPRISE

    def _with_motion(
        self, theory: Theory, guide: Theory, runs: Sequence[Guided], thorough: bool
    ) -> Theory:
        trial, guesses = self._trial, list[Theory]()
        if surprised := self._is_surprised(theory):
            worst = [int(np.argmax(trial.misfits(theory)))]
            onsets = self._onsets(theory, runs, *worst)
            found = dict.fromkeys(own for one in onsets for own in THEORIES.offered(one, theory))
            guesses = sorted(found, key=lambda own: trial.cost(own, worst))[:_FITTED]
            if guesses and (taken := self._taken(guesses[0], theory)):
                return taken
        strays = {run.footage.scene.things[name].kind for run in runs for name in run.strays}
        lawful = {
            law.subject for law in theory if law.amounts and not (law.feature or law.is_plain)
        }
        for kind in (
            own
            for own in trial.kinds
            if (surprised and own in strays) or (thorough and own in lawful)
        ):
            channel, start = MotionChannel(runs, trial.kinds, kind, guide), theory
            ranked = (search := Explanations(channel, self._presuming)).ranked(theory)
            theory = self._confirmed(theory, ranked, guesses)
            nodes = (node for law in ranked[0].theory if channel.owns(law) for node in law.nodes())
            if self._is_surprised(theory) and any(map(channel.is_own, nodes)):
                # On footage, a thing's own motion can pass for what drives it.
                outer = Explanations(channel, self._presuming, outer=True).ranked(start)
                theory = self._confirmed(theory, outer, ())
            trial.steps += channel.work // _WORK_A_STEP
            here, guesses = search.fitted(theory).cost, []
            self._others[kind, ""] = [own.theory for own in ranked if own.cost < here + _CLOSE]
        return theory

    def _taken(self, guess: Theory, theory: Theory) -> Theory | None:
        """Return a guess that needs no regression to beat it, perhaps fitted."""
        trial, laws = self._trial, without(guess, *theory)
        if trial.cost(guess) > trial.cost(theory) - _BETTER:
            return None
        # What is welded cannot be led anywhere, so a weld comes first. But a thing that merely
        # stops at a fixed one has other explanations.
        stops = all(o.effect.name == "weld" and not trial.kinds[o.other].movable for o in laws)
        if any(not law.amounts for law in laws) and not stops:
            self._lead = guess
            return guess
        before = max(trial.misfits(theory))
        trial.doubt(guess)  # In a cascade, even the truth is only right to within its own doubt.
        if SURPRISE < max(trial.misfits(guess)) < _NEARLY * before:
            trial.doubt(guess := trial.fitted(guess, _GLANCE))
        explains = not self._is_surprised(guess)
        trial.doubt(guess if explains else theory)
        return guess if explains else None

    def _confirmed(
        self, theory: Theory, ranked: Sequence[Explanation], guesses: Sequence[Theory]
    ) -> Theory:
        """Return the best by simulation, of a theory and of those that a regression favours."""
        trial, best = self._trial, ranked[0]
        surprised = self._is_surprised(theory)
        if not surprised and skeleton_of(best.theory) == skeleton_of(theory):
            return theory
        trial.settle(best.theory)
        distinct = {round(own.cost - price_of(own.theory), 1): own for own in ranked[::-1]}
        likely = [own.theory for own in ranked if own in distinct.values() and own.cost < math.inf]
        # A regression can be wrong in the details, so the plainest are heard too.
        plain = sorted(likely[: 2 * _REPLAYED], key=price_of)
        options = list(dict.fromkeys([*likely[:_REPLAYED], *plain[:_FITTED], *guesses, theory]))
        costs = dict(zip(options, trial.costs(options, min(options, key=trial.cost)), strict=True))
        options.sort(key=costs.__getitem__)
        found = [theory]
        for option in dict.fromkeys([*options[: _FITTED - 1], best.theory]):
            leader = min(found, key=trial.cost)
            if trial.steps < _MOST_STEPS and (
                self._is_surprised(leader) or costs[option] < trial.cost(leader) - _BETTER
            ):
                found.append(trial.fitted(option, _GLANCE))
        leader = min(found, key=trial.cost)
        if leader is not theory and self._is_surprised(leader):
            leader = trial.fitted(leader, _ITERATIONS)
            if self._is_surprised(leader) and (moved := trial.scanned(leader)) is not leader:
                leader = trial.fitted(moved, _ITERATIONS)
            trial.settle(leader)
        if (
            skeleton_of(leader) == skeleton_of(theory)
            and self._is_surprised(leader)
            and skeleton_of(best.theory) not in self._led
        ):
            self._led |= {skeleton_of(best.theory), skeleton_of(theory)}
            self._lead = (
                best.theory if skeleton_of(best.theory) != skeleton_of(theory) else self._lead
            )
        return leader

    def _onsets(self, theory: Theory, runs: Sequence[Guided], episode: int) -> Iterator[Onset]:
        """Yield the things that stray first. What strays later may only follow them."""
        trial, trace = self._trial, self._trial.traces[episode]
        scene, predicted = trace.scene, np.nan_to_num(trial.predicted(theory, episode))
        frames = first_strays(trace, predicted)
        strays = {
            name: min(
                (frames[k] for k in scene.columns_of(name) if scene.columns[k] not in scene.slots),
                default=np.inf,
            )
            for name in scene.things
        }
        footage = [own.footage for own in runs]
        raw = [
            replace(
                own.footage,
                values=np.where(np.isfinite(own.observed), own.observed, own.footage.values),
            )
            for own in runs
        ]
        expected = Footage(scene, predicted, trace.times_s)
        for name in sorted(strays, key=strays.__getitem__):
            if strays[name] < min(strays.values()) + _TOGETHER:
                plain = min(int(strays[name]) + _PLAIN, len(predicted) - 1)
                gaps_m = (raw[episode].poses.centres_m - expected.poses.centres_m)[
                    : plain + 1, scene.bodies[name]
                ]
                first = _beginning(gaps_m @ gaps_m[-_PLAIN:].mean(axis=0))
                kind = scene.things[name].kind
                pairs = cache(lambda other, kind=kind: Pairs(footage, trial.kinds, kind, other))
                yield Onset(episode, name, first, plain, expected, raw, pairs)

    def _with_drags(self, theory: Theory) -> Theory:
        """Keep a presumed drag while the recordings leave room for one."""
        trial = self._trial
        mass = {name: kind.settings["mass"] for name, kind in trial.kinds.items()}
        slight = [
            law
            for law in theory
            if law.presumed
            and law.does.setting == "damping"
            and law.amounts[0] < _NEGLIGIBLE * 0.5 * mass[law.subject]
        ]
        theory = without(theory, *slight)
        for drag in drags(theory, trial.kinds) if not slight else ():
            channel = MotionChannel(trial.guided(theory), trial.kinds, drag.subject, theory)
            search = Explanations(channel, presuming=True)
            plain, richer = search.fitted(theory), search.fitted((*theory, drag))
            roomy = richer.theory[-1].amounts[0] > _NEGLIGIBLE * drag.amounts[0]
            if roomy and richer.cost < plain.cost + _BETTER:
                richer_theory = trial.fitted(richer.theory, _GLANCE)
                theory = (
                    richer_theory
                    if trial.cost(richer_theory) < trial.cost(theory) + _CLOSE
                    else theory
                )
        return theory

    def _rivals(self, theory: Theory) -> Iterator[Theory]:
        """Yield the theory with the laws of one channel replaced, where that does no worse."""
        trial, known = self._trial, {skeleton_of(theory)}
        worst = max(trial.misfits(theory, features=True))
        for rank in range(_RIVALS):
            for target, others in self._others.items():
                for other in others[rank : rank + 1]:

                    def is_its(law, target=target):
                        return (
                            (law.subject, law.feature) == target
                            and bool(law.amounts or law.feature)
                            and not law.presumed
                        )

                    rival = (*(law for law in theory if not is_its(law)), *filter(is_its, other))
                    rival = tuple(sorted(rival, key=lambda law: not law.feature))
                    if skeleton_of(rival) not in known:
                        known.add(skeleton_of(rival))
                        if max(trial.misfits(rival, features=True)) < worst + SURPRISE:
                            yield rival


def _beginning(gaps_m: Floats) -> int:
    """Return the first frame of the parabola, line or jump that best ends a series."""
    firsts = np.arange(max(len(gaps_m) - _LOOK_BACK, 1), len(gaps_m))
    ages = (np.arange(len(gaps_m)) - firsts[:, None] + 1.0).clip(0)
    shapes = np.array([ages**2, ages, ages > 0])
    gains = (shapes @ gaps_m) ** 2 / (shapes**2).sum(axis=-1)
    return int(firsts[gains.max(axis=0).argmax()]) if len(firsts) else 0
