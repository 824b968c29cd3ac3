"""One feature of a kind of thing, set against what laws would make of it.

It follows what `source` writes, step for step, and a test holds the two equal.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.core.machine_code import compiled
from truetwin.explore.discovery.channel import Channel, Stretch
from truetwin.explore.discovery.filtering import filter_for
from truetwin.explore.discovery.footage import Footage
from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.discovery.pairs import Feature, Pairs
from truetwin.explore.discovery.vocabulary import Vocabulary

_FLAG_NOISE, _EXACT_NOISE = 0.25, 0.01  # of the range: what stands in for no noise at all
_WINDOW, _PATIENCE = 3, 12  # frames
_NUDGE, _SELF_DRIVEN, _DIGIT = 0.01, 40.0, 2.5  # of the range; and two prices
_UNREST, _ENDING = 0.03, 3.0  # noises a frame; and how much more a last frame's flag weighs


class FeatureChannel(Channel):
    """`seen` has (frames,) for each episode's number and thing. A `noise` of 0 is exact."""

    def __init__(
        self,
        footage: Sequence[Footage],
        kinds: Vocabulary,
        feature: Feature,
        seen: Mapping[tuple[int, str], Floats],
        noise: float,
        late: Collection[Feature],
    ) -> None:
        super().__init__(footage, kinds, *feature, late)
        self._observed = self.own.gathered(lambda _, member: seen[member[:2]])
        self._smooth = self.own.gathered(lambda own, member: own.column(member.name, feature[1]))
        first, steps_s, is_seen = self.own.first, self.own.steps_s, np.isfinite(self._observed)
        values = np.unique(self._observed[is_seen])
        self._flips = not noise and len(values) <= 2
        noise = noise or float(np.ptp(values)) * (_FLAG_NOISE if self._flips else _EXACT_NOISE)
        self._nudge = _NUDGE * (noise + float(np.ptp(values)))
        self._nudged = cache(
            lambda own: Pairs(footage, kinds, feature[0], own, late, {feature[1]: self._nudge})
        )
        self._steps = lru_cache(maxsize=64)(self._steps_of)
        motion, shares = np.zeros((1, len(first), 2, 3)), np.zeros((1, len(first), 2))
        motion[..., 0, 0], motion[..., 0, 2], shares[..., 1] = not self._flips, steps_s, 1
        noises = np.where(is_seen, noise, np.inf)[None]
        # A flag that flips as a task is lost shows for one frame.
        noises[:, np.roll(first, -1)] /= _ENDING if self._flips else 1
        doubts = (_UNREST * noise * (not self._flips) / steps_s.clip(1e-4))[None]
        self.filter = filter_for(
            motion, shares, doubts, noises, first, 1 if self._flips else _WINDOW
        )
        self.samples = float(is_seen.sum() / _WINDOW) * (not self._flips)

    def predicted(self, theory: Theory) -> Floats:
        """Return the feature in each frame.

        A flag that stays wrong is put right. Otherwise a law that sets it would look harmful until
        the one that clears it had been found too.
        """
        laws = [own for own in theory if self.owns(own)]
        steps, table = np.zeros((len(laws), 2, len(self.own))), np.zeros((len(laws), 3))
        for k, law in enumerate(laws):
            steps[k], table[k] = (
                self._steps(law),
                (law.does.has_amount, law.does.way, law.effect.value),
            )
        truth = self._observed if self._flips else self._smooth
        return _run(steps, table, self.own.first, truth, self._flips)

    def innovations(self, theory: Theory) -> Floats:
        gaps = np.nan_to_num(self._observed - self.predicted(theory))[:, None]
        return self.filter.innovations(gaps, 0 * gaps)

    def drives_itself(self, law: Law) -> bool:
        """On footage, a feature's own change can always pass for what drives it."""
        slopes = self._steps(law)[1] * (law.does.way or 1)
        return bool(slopes.max() > -0.2 * slopes.min())

    def _size_price(self, law: Law) -> float:
        amounts = self.amounts(law)  # What is said to fall to a limit must not rise.
        if law.does.way and amounts.min() < -0.05 * amounts.max():
            return math.inf
        circular = _SELF_DRIVEN * self.drives_itself(law)
        # Limits tend to be round. A goal may lie just under one, hidden by noise.
        digits = len(f"{law.effect.value:.6e}".partition("e")[0].rstrip("0").strip("-.")) - 2
        digits = max(digits, 0) + (law.effect.value not in (0, 1))
        return circular + _DIGIT * digits * bool(law.does.way)

    def _steps_of(self, law: Law) -> Floats:
        """Return (2, frames): a law's change, and its slope in the feature's own value."""
        pairs, amounts = self.pairs(law.other), self.amounts(law)
        slopes = 0 * amounts
        if any(node.text == self.feature for own in law.factors for node in own.walk()):
            nudged = self._nudged(law.other).amounts(replace(law, when=()))
            slopes = (nudged * pairs.gate(law.when) - amounts) / self._nudge
        sums = [np.bincount(pairs.index, own, len(self.own)) for own in (amounts, slopes)]
        return np.asarray(sums * self.own.steps_s)

    def stretches(self, theory: Theory) -> Iterator[Stretch]:
        if not self._flips:
            yield from super().stretches(theory)
            return
        missed, found = self._observed - self.predicted(theory), dict[float, list[Stretch]]()
        for member, part in self.own.slices.items():
            jumps = np.diff(self._observed[part], prepend=self._observed[part][0])
            for frame in np.flatnonzero(jumps * missed[part] > 0).tolist():
                found.setdefault(jumps[frame], []).append((member, frame, frame, np.zeros(1)))
        for own in found.values():
            yield from own[:1] + own[1:][-1:]


@compiled()
def _run(steps: Floats, table: Floats, first: Bools, truth: Floats, forgiving: bool) -> Floats:
    """A row of `table` says whether a law has an amount, its way to a limit, and its constant."""
    predicted, value, wrong = np.empty(len(first)), 0.0, 0
    for frame in range(len(first)):
        if first[frame]:
            value, wrong = truth[frame], 0
        elif forgiving and wrong >= _PATIENCE:
            value, wrong = truth[frame - 1], 0
        for law in range(len(table)):
            step = steps[law, 0, frame] + steps[law, 1, frame] * (value - truth[frame - 1])
            way, limit = table[law, 1], table[law, 2]
            if not table[law, 0]:
                value = limit if step else value
            else:  # Far from the footage, a slope could turn a fall into a rise.
                value += way * max(min(step, way * (limit - value)), 0) if way else step
        predicted[frame] = value = min(max(value, -1e12), 1e12)
        wrong = wrong + 1 if value != truth[frame] else 0
    return predicted
