"""The conditions that held where something unexplained began, each with a price in nats.

A price says how unlikely a cause is beforehand. A device that has been switched on, or a thing that
has been brought close, is presumed to matter until the data say otherwise: its price is negative.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from truetwin.core.arrays import Bools
from truetwin.explore.discovery.footage import Footage, run_lengths
from truetwin.explore.discovery.laws import Above, Condition, Flag, Law, Near, Touching, Who
from truetwin.explore.discovery.vocabulary import HEIGHT, TILT, Vocabulary
from truetwin.explore.lab.scene import HELD

_SWITCHED_ON, _FLAG, _NAMED, _TOUCH, _CROSSING, _THRESHOLD = -0.5, 2.0, 3.0, 1.0, 2.5, 2.5
_THIRD = 3.5  # for a meeting of two things that acts on neither
_CLOSE_M, _CLOSEST_M, _CARRIED_M = 0.15, 0.012, 0.02
_RAN_OUT = 0.02  # of its change
_MEASURES = {"space": 0.0, "level": 0.5, "beam": 1.5}
_NEAREST, _STEADILY = 3, 6  # The last is in frames.
STIRS = {HEIGHT: 0.03, TILT: 0.2}  # the least change that is not noise


@dataclass(frozen=True)
class Suspect:
    """`values` has a first reach or threshold. The condition has held for `age` frames."""

    condition: Condition
    price: float
    age: int
    values: Mapping[str, float] = field(default_factory=dict, compare=False)

    @property
    def is_about_other(self) -> bool:
        """Whether it involves the other thing."""
        return not isinstance(self.condition, Flag | Above) or self.condition.who == "other"

    def fits(self, law: Law) -> bool:
        """Tell whether a law has room for it: there is one reach, and one threshold."""
        return self.condition not in law.when and not set(self.values) & set(law.numbers)

    def added_to(self, law: Law) -> Law:
        """Return a law with this condition too. Flags come first, since they are cheap to test."""
        when = sorted((*law.when, self.condition), key=lambda own: not isinstance(own, Flag))
        return replace(law.having(self.values), when=tuple(when))


def lone_things(footage: Footage, kinds: Vocabulary, *besides: str) -> list[str]:
    """Return the third things that have no like, so that a law can name them."""
    names = (own.names[0] for own in kinds.values() if len(own.names) == 1)
    return [own for own in names if own in footage.scene.things and own not in besides]


def least_change(footage: Footage, name: str, reading: str) -> float:
    """Return the least change of a reading that is not noise."""
    scene = footage.scene
    return STIRS.get(reading) or 4 * float(scene.noise[scene.index(f"{name}.{reading}")])


class Incident:
    """One thing, while something happens to it from frame `first` to frame `last`."""

    def __init__(
        self, footage: Footage, kinds: Vocabulary, name: str, first: int, last: int
    ) -> None:
        self._footage, self._kinds, self._name = footage, kinds, name
        self._first, self._last, self._middle = first, last, (first + last) // 2

    def partners(self) -> list[str]:
        """Return the things that may be behind it: each kind's nearest, and any that changed."""
        footage, found = self._footage, []
        for kind, own in self._kinds.items():
            names = [name for name in footage.names(kind) if name != self._name]
            names.sort(key=lambda name: footage.measure(Near(), self._name, name)[self._middle])
            found += names[:2] + [
                name
                for name in names[2:]
                if any(np.ptp(footage.reading(name, flag)[: self._last + 1]) for flag in own.flags)
            ]
        return found

    def suspects(self, other: str) -> list[Suspect]:
        """Return the conditions on the thing, and on it and another if one is named."""
        found = [*self.flags(other), *self._readings("subject", self._name)]
        if other:
            found += self._readings("other", other)
            found += [
                replace(own, price=own.price + _NAMED)
                for name in self._lone_things(other)
                for own in self._readings("subject", name, named=True)
            ]
            found += self._closeness("", other)
            thirds = [
                own for name in self._lone_things(other) for own in self._closeness(name, other)
            ]
            recent = [own for own in thirds if own.age <= self._middle]
            found += [
                replace(own, price=max(own.price, -1) + _THIRD)
                for own in sorted(recent, key=lambda own: own.price)[:_NEAREST]
            ]
        return found

    def flags(self, other: str) -> list[Suspect]:
        """Return only the flags among them."""
        others = self._flags("other", other) if other else ()
        return [*self._flags("subject", self._name), *others, *self._switches(other)]

    def _flags(self, who: Who, name: str) -> Iterator[Suspect]:
        kind = self._kinds[self._footage.scene.things[name].kind]
        for flag in () if self._is_button(name) else kind.flags:
            series = self._footage.reading(name, flag)
            wanted = bool(series[self._middle])
            switched = wanted and flag in kind.driven and flag != HELD
            price = _SWITCHED_ON if switched else _FLAG
            yield Suspect(Flag(who, flag, wanted), price, self._age(series == wanted))

    def _switches(self, other: str) -> Iterator[Suspect]:
        """Yield the flags of third things: switches, and those of a thing that has no like."""
        scene = self._footage.scene
        switched = (column for thing in scene.things.values() for column in thing.switches)
        own_flags = (
            f"{name}.{own}"
            for name in self._lone_things(other)
            for own in self._kinds[scene.things[name].kind].flags
            if own != HELD
        )
        for column in dict.fromkeys((*switched, *scene.inputs, *own_flags)):
            name, _, feature = column.rpartition(".")
            series = self._footage.reading(name, feature)
            third = name not in (self._name, other) and not self._is_button(name)
            if third and np.ptp(series) and set(series) <= {0, 1}:
                wanted = bool(series[self._middle])
                flag = Flag("subject", feature, wanted, name)
                yield Suspect(flag, _NAMED, self._age(series == wanted))

    def _readings(self, who: Who, name: str, named: bool = False) -> Iterator[Suspect]:
        for reading in self._kinds[self._footage.scene.things[name].kind].readings:
            if named and reading in STIRS:
                continue
            series = self._footage.reading(name, reading)[: self._last + 1]
            least, past = least_change(self._footage, name, reading), series[: self._first + 1]
            now, before = series[self._first], series[max(self._first - 1, 0)]
            for wanted, sign in ((True, 1), (False, -1)):
                moving = sign * (now - series[max(self._first - _NEAREST, 0)]) > least / 4
                moving |= bool((sign * np.diff(past[-_STEADILY - 1 :]) > least / 200).all())
                # A quantity may also be on its way back. Whatever is carried goes up and down.
                returning = moving and reading not in STIRS
                if (sign * (now - (past if returning else past[:1]))).max() > least:
                    # If it came to rest beyond the threshold, that lies anywhere on its way.
                    threshold = (now + before) / 2 if moving else now - (now - series[0]) / 5
                    yield Suspect(
                        Above(who, reading, wanted, name * named),
                        _THRESHOLD + 2 * (reading in STIRS),
                        self._age((series > threshold) == wanted),
                        {"threshold": float(threshold)},
                    )
                # It may also be what ran out, or filled up, as the change ended.
                if reading not in STIRS and (spent := sign * (now - series[-1])) > least:
                    threshold = series[-1] + sign * _RAN_OUT * spent
                    condition = Above(who, reading, wanted, name * named)
                    age = self._age((series > threshold) == wanted)
                    yield Suspect(condition, _THRESHOLD + 1, age, {"threshold": float(threshold)})

    def _lone_things(self, other: str) -> list[str]:
        return lone_things(self._footage, self._kinds, self._name, other)

    def _closeness(self, third: str, other: str) -> list[Suspect]:
        things = self._footage.scene.things
        kinds = [self._kinds[things[own].kind] for own in (third or self._name, other)]
        if all(len(own.names) == 1 and not own.movable for own in kinds):
            return []  # It is so in all of an episode or none, and would only stand for that.
        found = sorted(self._nearness(third, other), key=lambda own: own.price)[:_NEAREST]
        touching = self._footage.measure(Touching(third), self._name, other) > 0
        return found + [Suspect(Touching(third), _TOUCH, self._age(touching))] * int(
            touching[self._middle]
        )

    def _nearness(self, third: str, other: str) -> Iterator[Suspect]:
        things = self._footage.scene.things
        sites = [(*self._kinds[things[own].kind].sites, "") for own in (third or self._name, other)]
        for *ends, measure in itertools.product(*sites, _MEASURES):
            near = Near(ends[0], ends[1], measure, third)  # type: ignore[arg-type]
            series = self._footage.measure(near, self._name, other)
            far_m = float(np.quantile(series[self._first : self._last + 1], 0.8))
            before_m = float(series[max(self._first - 1, 0)])
            if far_m > _CLOSE_M * (1 if measure == "beam" else 4):
                continue
            if measure == "beam":  # What is right at a point is as much behind it as in front.
                level = self._footage.measure(replace(near, measure="level"), self._name, other)
                if level[self._middle] < 2 * _CLOSEST_M:
                    continue
            reach_m = max(1.3 * far_m, _CLOSEST_M)
            brought = series[0] > 2 * far_m + _CARRIED_M
            price = 0.7 * math.log(max(far_m, _CLOSEST_M) / _CLOSE_M) + _MEASURES[measure]
            price += 0.1 * sum(
                not end and len(own) > 1 for end, own in zip(ends, sites, strict=True)
            )
            now_m = float(series[self._first])
            if crossing := before_m > now_m + _CLOSEST_M / 4:
                reach_m = max((before_m + now_m) / 2, _CLOSEST_M)
            price += _CROSSING * (crossing or not brought)
            yield Suspect(near, price, self._age(series < reach_m), {"reach": reach_m})

    def _is_button(self, name: str) -> bool:
        """Tell whether a thing's flag only mirrors that of a device which it switches."""
        switched = self._footage.scene.things[name].switches
        return any(column.rpartition(".")[0] != name for column in switched)

    def _age(self, gate: Bools) -> int:
        return int(run_lengths(gate[: self._middle + 1])[-1])
