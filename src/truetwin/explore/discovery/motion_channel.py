"""The efforts that led a kind of thing along its path, set against those that laws would give."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.linalg import expm
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.channel import Channel
from truetwin.explore.discovery.filtering import filter_for
from truetwin.explore.discovery.footage import axes_of
from truetwin.explore.discovery.guidance import LEAST_NOISE, Guided
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import Scene

_WINDOW, _STILL_FRAMES, _STILL = 3, 9, 1.2  # The last is times the noise.
# An acceleration that nothing predicts: in noises for a frame squared, and as a share of the known.
_UNREST, _SHARE, _JOLT, _ANYTHING = 0.005, 0.06, 0.3, 100.0
_SLOW, _SELF_DRIVEN = 0.25, 6.0  # noises a frame; and a price
_LARGE, _ABSURD = 5.0, 40.0  # times the largest effort that was needed or withstood
_MASSES, _MOST_FRICTION = (0.05, 20.0), 3.0  # The first are times the scene's.


class MotionChannel(Channel):
    """Arrays are (frames, axes). `theory` is the one under which the runs were guided.

    What dry friction or an obstacle holds still says only that its load is within their limits.
    """

    def __init__(
        self, runs: Sequence[Guided], kinds: Vocabulary, subject: str, theory: Theory
    ) -> None:
        super().__init__([own.footage for own in runs], kinds, subject)
        self._runs, self._kind, first = runs, kinds[subject], self.own.first
        self._effort = lru_cache(maxsize=64)(self._effort_of)
        noise = self._of_columns(
            lambda run: np.maximum(run.footage.scene.noise, LEAST_NOISE) + 0 * run.footage.values
        )
        offsets = self._of_columns(
            lambda run: run.footage.scene.difference(run.observed, run.footage.values)
        )
        ranges = self._of_columns(lambda run: _ranges(run.footage.values))
        inertia, carried = (
            self._of_dofs(lambda run: run.inertia),
            self._of_dofs(lambda run: run.carried),
        )
        below, above = (self._of_dofs(lambda run, k=k: run.footage.blocked[k]) for k in (0, 1))  # type: ignore[misc]
        still = ranges < _STILL * noise
        if self._kind.free:  # Friction has no axes.
            still[:, :2] = still[:, :2].all(axis=1, keepdims=True)
            still[:, 3:] &= still[:, :1]
        self._offsets, self._masses = np.nan_to_num(offsets), self.setting(theory, "mass")
        self._needed = self._of_dofs(lambda run: run.leash) + self._efforts(theory)
        self._load = self._of_dofs(lambda run: run.load) - self._efforts(theory)
        self._weights_n = self.own.gathered(
            lambda own, member: own.weight_borne_n(member.name) if self._kind.free else 0.0
        )
        # Without friction, nothing holds a thing that is only slow.
        holds = (self._grips(theory) > 0) | below | above
        still &= holds | minimum_filter1d(still, 2 * _STILL_FRAMES, axis=0)
        self._qvel = qvel = self._of_dofs(lambda run: run.footage.qvel)
        lost = maximum_filter1d(carried | (~still & np.where(qvel < 0, below, above)), 3, axis=0)
        known = ~still & ~lost
        self._largest = float((np.abs(self._needed) * known / inertia).max(initial=0.0))
        self._inertia, self._known = inertia, known

        steps_s = self.own.steps_s[:, None].clip(1e-4)
        unrest = noise / np.median(steps_s) ** 2
        # The less the leash has to do, the truer the footage is.
        leash = np.abs(self._needed - self._efforts(theory)) + np.abs(self._efforts(theory)) / 4
        near = maximum_filter1d(leash * known / inertia, 3, axis=0)
        # Friction takes hold and lets go within a frame or two of where the path seems to say.
        edges = maximum_filter1d(still, 3, axis=0) & maximum_filter1d(~still, 3, axis=0)
        grips = self._grips(theory) / inertia
        slow = np.abs(qvel) < _SLOW * noise / np.median(steps_s)
        slow = slow.all(axis=1, keepdims=True) & ~still  # Which way friction acts is then in doubt.
        gained = np.diff(qvel, axis=0, append=qvel[-1:]) / np.roll(steps_s, -1, axis=0)
        jolts = np.abs(gained - (self._load + self._needed) / inertia) - 1.5 * grips
        jolts = maximum_filter1d(jolts.clip(0) * known * ~np.roll(first, -1)[:, None], 3, axis=0)
        doubts = _SHARE * near + edges * grips / 2 + _JOLT * (jolts + slow * near.max())
        doubts = np.hypot(_UNREST * unrest, doubts) + _ANYTHING * lost * unrest
        held = not any(own.footage.scene.period_s < 0.6 * np.median(steps_s) for own in runs)
        shares = np.stack([np.roll(known / inertia, 1, axis=0), 0 * inertia], axis=-1)
        shares = shares if held else np.repeat(shares[..., :1] / 2, 2, axis=-1)
        self.filter = filter_for(
            self._transitions(inertia, steps_s[:, 0]),
            shares.swapaxes(0, 1),
            np.roll(doubts, 1, axis=0).T,
            np.where(np.isfinite(offsets), noise, np.inf).T,
            first,
            _WINDOW,
            moving=not held,
        )
        self.samples = float(np.isfinite(offsets).sum() / _WINDOW)

        resting = ~maximum_filter1d(~still | carried | first[:, None], 3, axis=0)
        resting[np.arange(len(first)) % _WINDOW > 0] = False
        self._rests = np.nonzero(resting.T)[::-1]
        self.filter = self.filter._replace(watched=np.flatnonzero(resting.T))
        self._open = np.where(np.array([below, above]), np.inf, 0.0)[:, *self._rests]
        # A steady load would show as it does in a thing that is free to move.
        free = self.filter._replace(table=self.filter.table.copy())
        free.table[..., 6], free.table[..., 7] = (1 / inertia).T, 0
        shown = self._by_window(free.innovations(0 * inertia, 1 + 0 * inertia))
        self._shown = np.abs(shown[self.filter.windows][self._rests]) / 2

    def innovations(self, theory: Theory) -> Floats:
        lighter = (
            (self._masses / self.setting(theory, "mass"))[:, None] if self._masses.all() else 1
        )
        return self.filter.innovations(
            self._offsets, (self._needed - self._efforts(theory)) * lighter
        )

    def restraint(self, theory: Theory) -> tuple[Floats, Floats, Floats, Floats]:
        grips, load = (
            own[self._rests] for own in (self._grips(theory), self._load + self._efforts(theory))
        )
        return load, -grips - self._open[0], grips + self._open[1], self._shown

    def setting(self, theory: Theory, name: str) -> Floats:
        values = np.full(len(self.own), self._kind.settings[name])
        laws = (own for own in theory if self.owns(own) and own.does.setting == name)
        for law in sorted(laws, key=lambda own: not own.is_plain):
            pairs = self.pairs(law.other)
            acts = pairs.gate(law.when)
            values[pairs.index[acts]] = self.amounts(law)[acts].clip(1e-6)
        return values

    def _size_price(self, law: Law) -> float:
        pairs, amounts = self.pairs(law.other), self.amounts(law)
        if not (acts := pairs.gate(law.when)).any():
            return math.inf
        low, high = amounts[acts].min(), amounts[acts].max()
        # On footage, a thing's own motion can always pass for what drives it.
        work = self._efforts((law,)) * self._qvel
        nodes = (node for own in (law.effect, *law.factors) for node in own.walk())
        reads = any(self.is_own(own) and own.form.gives != "point" for own in nodes)
        circular = _SELF_DRIVEN * (reads and work.sum() > np.abs(work).sum() / 3)
        if name := law.does.setting:
            least, most = (own * self._kind.settings["mass"] for own in _MASSES)
            sound = {"mass": least < low <= high < most, "friction": high < _MOST_FRICTION}
            valid = sound.get(name, True) and low > -0.2 * high and high > 0
            return circular * (name == "mass") if valid else math.inf
        usual = self._largest + (self._grips(()) / self._inertia).max() + 1e-9
        ratio = float((np.abs(self._effort(law)) * self._known / self._inertia).max() / usual)
        return math.inf if ratio > _ABSURD else 4 * math.log(max(ratio / _LARGE, 1)) + circular

    def _efforts(self, theory: Theory) -> Floats:
        laws = [own for own in theory if self.owns(own)]
        total = np.zeros(self._offsets.shape)
        for law in (own for own in laws if not own.does.setting):
            total += self._effort(law)
        for name, effect in {
            own.does.setting: own.effect for own in laws if own.does.setting
        }.items():
            change = self.setting(theory, name) - self._kind.settings[name]
            total += change[:, None] * self.own.series(effect)
        return total

    def _effort_of(self, law: Law) -> Floats:
        pairs = self.pairs(law.other)
        each = np.nan_to_num(self.amounts(law)[:, None] * pairs.series(law.effect))
        return np.column_stack([np.bincount(pairs.index, own, len(self.own)) for own in each.T])

    def _grips(self, theory: Theory) -> Floats:
        """Return the most that dry friction withstands."""
        if not self._kind.free:
            return self.setting(theory, "joint_friction")[:, None] + 0 * self._offsets
        grips = (self.setting(theory, "friction") * self._weights_n * self._kind.slides)[:, None]
        scene = self.own.footage[0].scene
        arm_m = max(
            scene.outlines.get(self._kind.names[0], next(iter(scene.outlines.values()))).half_m
        )
        return np.asarray(
            grips * np.append([1, 1, 0, arm_m], np.zeros(9))[: self._offsets.shape[1]]
        )

    def _transitions(self, inertia: Floats, steps_s: Floats) -> Floats:
        """The scene's springs and dampers act on the gap between the leash's path and the truth."""
        springs = (
            self._of_dofs(lambda run, k=k: _springs(run.footage.scene)[k] + 0 * run.inertia)
            for k in (0, 1)
        )  # type: ignore[misc]
        cases = np.stack([*(own / inertia for own in springs), steps_s[:, None] + 0 * inertia], -1)
        rounded = np.exp(np.log(cases.swapaxes(0, 1) + 1e-12).round(2))
        cases, places = np.unique(rounded.reshape(-1, 3), axis=0, return_inverse=True)
        rates = np.zeros((len(cases), 3, 3))
        rates[:, 0, 1], rates[:, 1, :2], rates[:, 1, 2] = 1, -cases[:, :2], 1
        return np.asarray(
            expm(rates * cases[:, 2, None, None])[places.reshape(rounded.shape[:2]), :2]
        )

    def _of_columns(self, read: Callable[[Guided], Floats]) -> Floats:
        return self._gathered(read, 0)

    def _of_dofs(self, read: Callable[[Guided], Floats]) -> Floats:
        return self._gathered(read, 1)

    def _gathered(self, read: Callable[[Guided], Floats], part: int) -> Floats:
        return self.own.gathered(
            lambda own, member: read(self._runs[member.episode])[
                :, [axis[part] for axis in axes_of(own.scene, member.name, self._kind.joints)]
            ]
        )


def _ranges(values: Floats) -> Floats:
    around = (
        own(values, _STILL_FRAMES, axis=0, mode="nearest")
        for own in (maximum_filter1d, minimum_filter1d)
    )
    return np.asarray(np.subtract(*around))


def _springs(scene: Scene) -> Floats:
    """Return (2, nv): the stiffness and the damping of each dof, with its servos'."""
    model = scene.model
    found = np.array([model.jnt_stiffness[model.dof_jntid], model.dof_damping])
    for k in np.flatnonzero(model.actuator_trntype == 0):
        dof = model.jnt_dofadr[model.actuator_trnid[k, 0]]
        found[:, dof] -= model.actuator_biasprm[k, 1:3] * model.actuator_gear[k, 0] ** 2
    return np.asarray(found.clip(0))
