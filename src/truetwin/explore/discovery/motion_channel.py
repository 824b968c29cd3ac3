"""The efforts that led a kind of thing along its path, set against those that laws would give."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import expm
from scipy.ndimage import maximum_filter1d

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.channel import Channel
from truetwin.explore.discovery.filtering import filter_for
from truetwin.explore.discovery.footage import Footage, axes_of
from truetwin.explore.discovery.guidance import LEAST_NOISE, Guided
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.pairs import Member
from truetwin.explore.discovery.vocabulary import Vocabulary
from truetwin.explore.lab.scene import ANGLES, Scene

_WINDOW, _STILL_FRAMES, _STILL = 3, 9, 1.2  # The last is times the noise.
# An acceleration that nothing predicts: in noises for a frame squared, and as a share of the known.
_UNREST, _SHARE, _JOLT, _ANYTHING = 0.005, 0.06, 0.3, 100.0
_SLOW, _CREEPING, _SELF_DRIVEN = 0.25, 0.6, 6.0  # noises a frame; and a price
_LARGE, _ABSURD = 5.0, 40.0  # times the largest effort that was needed or withstood
_ASKEW, _BORNE = 0.05, 0.15  # rad; and a share of a weight
_MASSES, _SLIPPERY, _MOST_FRICTION = (0.05, 20.0), 0.1, 3.0  # The first two are times the scene's.


class MotionChannel(Channel):
    """Arrays are (frames, axes). `theory` is the one under which the runs were guided.

    What dry friction or an obstacle holds still says only that its load is within their limits.
    """

    def __init__(
        self, runs: Sequence[Guided], kinds: Vocabulary, subject: str, theory: Theory
    ) -> None:
        super().__init__([own.footage for own in runs], kinds, subject)
        self._runs, self._kind = runs, kinds[subject]
        self._effort = lru_cache(maxsize=64)(self._effort_of)
        self._inertia, self._qvel = (
            self._of(lambda o: o.inertia),
            self._of(lambda o: o.footage.qvel),
        )
        self._weights_n = self.own.gathered(
            lambda own, member: own.weight_borne_n(member.name) if self._kind.free else 0.0
        )
        self._masses, leash = self.setting(theory, "mass"), self._of(lambda own: own.leash)
        self._needed = leash + self._efforts(theory)
        self._load = self._of(lambda own: own.load) - self._efforts(theory)
        offsets = self._of(lambda o: o.footage.scene.difference(o.observed, o.footage.values), 0)
        noise = self._of(
            lambda o: o.footage.scene.noise.clip(LEAST_NOISE) + 0 * o.footage.values, 0
        )
        self._offsets, self.samples = np.nan_to_num(offsets), np.isfinite(offsets).sum() / _WINDOW

        blocked = np.array([self._of(lambda own, k=k: own.footage.blocked[k]) for k in (0, 1)])  # type: ignore[misc]
        carried, grips = self._of(lambda own: own.carried), self._grips(theory)
        still = self._stillness(noise, (grips > 0) | blocked.any(axis=0))
        carried |= self.own.gathered(self._tips)[:, None] > 0
        lost = _around(carried | (~still & np.where(self._qvel < 0, *blocked)))
        self._known = ~still & ~lost
        # The less the leash has to do, the truer the footage is.
        unsure = np.abs(leash) + np.abs(self._efforts(theory)) / 4
        if self._kind.free:  # To bear a weight is less doubtful work.
            lifting = np.abs(self._needed + self._load) + _BORNE * np.abs(self._load)
            unsure[:, 2] = np.minimum(unsure, lifting)[:, 2]
        doubts = self._doubts(noise, still, grips / self._inertia, unsure, lost)
        # A simulator with one step a frame holds each force until the next.
        held = all(own.footage.scene.period_s > 0.6 * self._frame_s for own in runs)
        shares = np.roll(self._known / self._inertia, 1, axis=0).T[..., None]
        self.filter = filter_for(
            self._transitions(theory),
            shares * ((1, 0) if held else (0.5, 0.5)),
            np.roll(doubts, 1, axis=0).T,
            np.where(np.isfinite(offsets), noise, np.inf).T,
            self.own.first,
            _WINDOW,
            moving=not held,
        )
        # A load that came just before an episode's end has had no time to show.
        ends = _around(np.roll(self.own.first, -1), _STILL_FRAMES + 2)[:, None]
        self._watch(~_around(~still | carried | self.own.first[:, None]) & ~ends, blocked)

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
        if not amounts[acts := pairs.gate(law.when)].any():
            return math.inf
        low, high = amounts[acts].min(), amounts[acts].max()
        if name := law.does.setting:
            least, most = (own * self._kind.settings["mass"] for own in _MASSES)
            sound = {"mass": least < low <= high < most, "friction": high < _MOST_FRICTION}
            valid = sound.get(name, True) and low > -0.2 * high and high > 0
            # On footage, any glide can pass for a push against friction or a damper.
            slippery = name != "mass" and low < _SLIPPERY * self._kind.settings[name]
            # A mass hardly depends on where things are, but on footage it can pass for a friction.
            placed = name == "mass" and any(own.form.of_motion for own in law.nodes())
            return _SELF_DRIVEN * (slippery + 2 * placed) if valid else math.inf
        # On footage, a thing's own motion can always pass for what drives it.
        work = self._efforts((law,)) * self._qvel
        nodes = (node for own in (law.effect, *law.factors) for node in own.walk())
        reads = {own.name for own in nodes if self.is_own(own) and own.form.gives != "point"}
        circular = _SELF_DRIVEN * (bool(reads) and work.sum() > np.abs(work).sum() / 3)
        circular *= 3 if "heading" in reads else 1  # It could not even begin.
        usual = (
            (np.abs(self._needed) * self._known + self._grips(())) / self._inertia
        ).max() + 1e-9
        ratio = float((np.abs(self._effort(law)) * self._known / self._inertia).max() / usual)
        return math.inf if ratio > _ABSURD else 4 * math.log(max(ratio / _LARGE, 1)) + circular

    def _efforts(self, theory: Theory) -> Floats:
        laws = [own for own in theory if self.owns(own)]
        total = np.zeros(self._inertia.shape)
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
            return np.asarray(self.setting(theory, "joint_friction")[:, None] + 0 * self._inertia)
        grips = (self.setting(theory, "friction") * self._weights_n * self._kind.slides)[:, None]
        scene = self.own.footage[0].scene
        arm_m = max(
            scene.outlines.get(self._kind.names[0], next(iter(scene.outlines.values()))).half_m
        )
        return np.asarray(
            grips * np.append([1, 1, 0, arm_m], np.zeros(9))[: self._inertia.shape[1]]
        )

    @property
    def _frame_s(self) -> float:
        return max(float(np.median(self.own.steps_s)), 1e-4)

    def _tips(self, footage: Footage, member: Member) -> Bools:
        """Return where a thing tips, or has tipped otherwise than on the leash."""
        scene, run = footage.scene, self._runs[member.episode]
        if not (self._kind.slides and self._kind.oriented):
            return np.zeros(len(footage), bool)
        columns = [scene.index(f"{member.name}.{own}") for own in ANGLES[:2]]
        gaps = np.abs(scene.difference(run.observed, footage.values))[:, columns]
        turning = _ranges(footage.values[:, columns], 3) > _ASKEW  # more than a sliding box rocks
        return np.asarray(_around((gaps > _ASKEW + 4 * scene.noise[columns]) | turning, 9).any(1))

    def _stillness(self, noise: Floats, holds: Bools) -> Bools:
        """Return where each axis stands still. Unless something `holds` it, that must last."""
        places = self._of(lambda own: own.footage.values, 0)
        still: Bools = _ranges(places, _STILL_FRAMES) < _STILL * noise
        if self._kind.free:  # Friction has no axes.
            still[:, :2] = still[:, :2].all(axis=1, keepdims=True)
            still[:, 3:] &= still[:, :1]
            still[:, 2] &= holds[:, 2]  # What hovers is not at rest for want of a force.
        return np.asarray(still & (holds | ~_around(~still, 2 * _STILL_FRAMES)))

    def _doubts(
        self, noise: Floats, still: Bools, grips: Floats, unsure: Floats, lost: Bools
    ) -> Floats:
        """Return the accelerations that no law is to be blamed for."""
        near, qvel = _around(unsure * self._known / self._inertia), self._qvel
        # Friction takes hold within a frame or two of where the path says, and either way if slow.
        edges = _around(still) & _around(~still)
        pace = (np.abs(qvel) * self._frame_s / noise).max(axis=1, keepdims=True)
        slow = (pace < _SLOW) & ~still
        slow &= (self._weights_n > 0)[:, None] | (not self._kind.free)  # Nothing rubs in the air.
        # An impact shows as a change of speed that no effort accounts for.
        steps_s, last = np.roll(self.own.steps_s, -1)[:, None], np.roll(self.own.first, -1)[:, None]
        gained = np.diff(qvel, axis=0, append=qvel[-1:]) / steps_s.clip(1e-4)
        jolts = np.abs(gained - (self._load + self._needed) / self._inertia) - 1.5 * grips
        jolts = _around(jolts.clip(0) * self._known * ~last)
        # A smooth path creeps where the truth has stuck, and most of all at its loose end.
        creeps = _around(((pace < _CREEPING) | _around(last, 7)) & ~still)
        doubts = _SHARE * near + (edges / 2 + creeps) * grips + _JOLT * (jolts + slow * near.max())
        # An effort may vary with the place, which footage has only to within the noise.
        spans = np.ptp(self._of(lambda own: own.footage.values, 0), axis=0)
        doubts = np.hypot(doubts, near.max(axis=0) * ~still * noise / (spans + noise / _SHARE))
        unrest = noise / self._frame_s**2
        return np.asarray(np.hypot(_UNREST * unrest, doubts) + _ANYTHING * lost * unrest)

    def _watch(self, resting: Bools, blocked: Bools) -> None:
        """Prepare `restraint`, for one resting frame of each window."""
        resting[np.arange(len(resting)) % _WINDOW > 0] = False
        axes, frames = np.nonzero(resting.T)
        self._rests, self._open = (frames, axes), np.where(blocked, np.inf, 0.0)[:, frames, axes]
        self.rubbed = (axes != 2) | (not self._kind.free)
        self.filter = self.filter._replace(watched=np.flatnonzero(resting.T))
        # A steady load would show as it does in a thing that is free to move.
        free, ones = self.filter._replace(table=self.filter.table.copy()), np.ones(resting.shape)
        free.table[..., 6], free.table[..., 7] = (1 / self._inertia).T, 0
        shown = self._by_window(free.innovations(0 * ones, ones))
        self._shown = np.abs(shown[self.filter.windows][self._rests]) / 2

    def _transitions(self, theory: Theory) -> Floats:
        """The model's springs and dampers act on the gap between the leash's path and the truth."""
        springs = self._of(lambda own: _springs(own.footage.scene) / own.inertia[:, None])
        drag = (self.setting(theory, "damping") - self._kind.settings["damping"]).clip(0)
        axes = slice(3 if self._kind.free else None)
        springs[:, 1, axes] += drag[:, None] / self._inertia[:, axes]
        steps_s = self.own.steps_s[:, None, None].clip(1e-4) + 0 * springs[:, :1]
        cases = np.concatenate([springs, steps_s], axis=1).transpose(2, 0, 1)
        rounded = np.exp(np.log(cases + 1e-12).round(2)).reshape(-1, 3)
        distinct, places = np.unique(rounded, axis=0, return_inverse=True)
        rates = np.zeros((len(distinct), 3, 3))
        rates[:, 0, 1], rates[:, 1, :2], rates[:, 1, 2] = 1, -distinct[:, :2], 1
        moves = expm(rates * distinct[:, 2, None, None])
        return np.asarray(moves[places.reshape(cases.shape[:2]), :2])

    def _of(self, read: Callable[[Guided], Any], by: int = 1) -> Any:
        """Join the subjects' axes of what is read of each run: `by` column 0, or by dof 1."""

        def chosen(footage: Footage, member: Member) -> Any:
            axes = axes_of(footage.scene, member.name, self._kind.joints)
            return read(self._runs[member.episode])[..., [own[by] for own in axes]]

        return self.own.gathered(chosen)


def _around(values: Any, frames: int = 3) -> Any:
    """Return the largest value, or any truth, among the frames around each."""
    return maximum_filter1d(values, frames, axis=0, mode="nearest")


def _ranges(values: Floats, frames: int) -> Any:
    return _around(values, frames) + _around(-values, frames)


def _springs(scene: Scene) -> Floats:
    """Return (2, nv): the stiffness and the damping of each dof, with its servos'."""
    model = scene.model
    found = np.array([model.jnt_stiffness[model.dof_jntid], model.dof_damping])
    for k in np.flatnonzero(model.actuator_trntype == 0):
        dof = model.jnt_dofadr[model.actuator_trnid[k, 0]]
        found[:, dof] -= model.actuator_biasprm[k, 1:3] * model.actuator_gear[k, 0] ** 2
    return np.asarray(found.clip(0))
