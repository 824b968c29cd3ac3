"""All frames of each pair of things that a law is about, end to end, to work expressions out on."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.footage import Footage, axes_of
from truetwin.explore.discovery.language.expressions import Expression
from truetwin.explore.discovery.language.laws import Law
from truetwin.explore.discovery.vocabulary import Vocabulary

Feature = tuple[str, str]  # a kind, and one of its features


class At(NamedTuple):
    """What a form's `series` is given before its parts."""

    pairs: "Pairs"
    text: str
    value: float


class Member(NamedTuple):
    """One pair in one episode. `other` may be ""."""

    episode: int
    name: str
    other: str


class Pairs:
    """Laws see the `late` features as the step before left them, since theirs act later.

    `nudges` are added to the subject's own features.
    """

    def __init__(
        self,
        footage: Sequence[Footage],
        kinds: Vocabulary,
        subject: str,
        other: str = "",
        late: Collection[Feature] = (),
        nudges: Mapping[str, float] | None = None,
    ) -> None:
        self.footage, self.kinds, self.late = footage, kinds, late
        self.subject, self.other, self.nudges = subject, other, nudges or {}
        rows = [(k, name) for k, own in enumerate(footage) for name in own.names(subject)]
        members = [
            Member(k, name, partner)
            for k, name in rows
            for partner in (footage[k].names(other) if other else [""])
            if partner != name
        ]
        ends = np.cumsum([0, *(len(footage[own.episode]) for own in members)]).tolist()
        self.slices = {own: slice(*ends[k : k + 2]) for k, own in enumerate(members)}
        starts = dict(zip(rows, np.cumsum([0, *(len(footage[k]) for k, _ in rows)]), strict=False))
        frames = self.gathered(lambda own, _: np.arange(len(own)))
        self.first: Bools = frames == 0
        # Where each frame lies among the subjects' own, which is how a channel has them.
        self.index = (frames + self.gathered(lambda _, own: starts[own[:2]])).astype(np.int64)
        self.steps_s = self.gathered(lambda own, _: np.diff(own.times_s, prepend=0.0))
        self.series: Callable[[Expression], Any] = lru_cache(maxsize=800)(self._series)

    def __len__(self) -> int:
        return len(self.first)

    def gathered(self, read: Callable[[Footage, Member], Any]) -> Floats:
        """Join what is read of each pair: a number, or an array with frames first."""
        parts = [(self.footage[own.episode], own) for own in self.slices]
        found = [
            own if np.ndim(own := read(*part)) else np.full(len(part[0]), own) for part in parts
        ]
        return np.concatenate(found) if found else np.zeros(0)

    def gate(self, when: Sequence[Expression]) -> Bools:
        """Return where all conditions hold. No law acts before the first step."""
        gate = ~self.first
        for own in when:
            gate = gate & self.series(own)
        return gate

    def shape(self, when: Sequence[Expression], factors: Sequence[Expression]) -> Floats:
        """Return what a law's amount is multiplied by."""
        gate, product = self.gate(when), 1.0
        for own in factors:
            product = product * self.series(own)
        return np.where(gate & np.isfinite(product), product, 0.0)

    def amounts(self, law: Law) -> Floats:
        """Return a law's amount in each frame; 1 where one without an amount acts."""
        size: Any = law.amounts[0] if law.amounts else 1.0
        if law.per:
            size = np.select([self.series(law.per) == own for own in law.cases], law.amounts, size)
        return np.asarray(size * self.shape(law.when, law.factors))

    @np.errstate(all="ignore")
    def _series(self, node: Expression) -> Any:
        parts = map(self.series, node.parts)
        return node.form.series(At(self, node.text, node.value), *parts)


class Filmed:
    """A thing in all frames, as a `Body` is in one. Where it is absent, all is NaN."""

    def __init__(self, pairs: Pairs, name_of: Callable[[Member], str]) -> None:
        self.pairs, self.name_of = pairs, name_of

    def read(self, read: Callable[[Footage, str], Any], *shape: int) -> Floats:
        """Join what is read of it in each episode, which is (frames, *shape)."""

        def present(footage: Footage, member: Member) -> Any:
            if (name := self.name_of(member)) in footage.scene.things:
                return read(footage, name)
            return np.full((len(footage), *shape), np.nan)

        return self.pairs.gathered(present)

    def column(self, word: str) -> Floats:
        """Return a feature or a joint."""

        def read(footage: Footage, name: str) -> Floats:
            own = footage.column(name, word)
            is_late = (footage.scene.things[name].kind, word) in self.pairs.late
            return np.append(own[0], own[:-1]) if is_late else own

        is_subject = all(self.name_of(own) == own.name for own in self.pairs.slices)
        return self.read(read) + is_subject * self.pairs.nudges.get(word, 0.0)

    def point_m(self, site: str = "") -> Floats:
        """Return (frames, 3)."""
        return self.read(lambda own, name: own.point_m(name, site), 3)

    @cached_property
    def axes(self) -> Floats:
        """(frames, axis, 3)."""
        return self.read(lambda own, name: own.poses.axes[:, own.scene.bodies[name]], 3, 3)

    @cached_property
    def velocity(self) -> Floats:
        """(frames, 3)."""

        def read(footage: Footage, name: str) -> Floats:
            if place := footage.scene.free.get(name):
                return footage.qvel[:, place[1] : place[1] + 3]
            return np.asarray(np.einsum("fij,fj->fi", footage.jacobians[name][:, :3], footage.qvel))

        return self.read(read, 3)

    def along_axes(self, read: Callable[[Footage, str], Floats]) -> Floats:
        """Keep the subject's followed dofs of something that is (frames, ..., nv)."""
        joints = self.pairs.kinds[self.pairs.subject].joints

        def chosen(footage: Footage, name: str) -> Floats:
            return read(footage, name)[
                ..., [dof for _, dof in axes_of(footage.scene, name, joints)]
            ]

        return self.read(chosen)

    @cached_property
    def jacobian(self) -> Floats:
        """(frames, 6, axes): what a force and a torque on the subject do to each of its axes."""
        return self.along_axes(lambda own, name: own.jacobians[name])


def lengths(vectors: Floats) -> Floats:
    """Return the length of each row."""
    return np.asarray(np.sqrt(np.einsum("fi,fi->f", vectors, vectors)))
