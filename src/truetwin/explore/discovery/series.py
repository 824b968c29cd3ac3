"""Run laws about one feature over footage, without the physics: a thousand times faster.

It follows what `source` writes, step for step, and a test holds the two equal.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.core.machine_code import compiled
from truetwin.explore.discovery.footage import Footage, holds, run_lengths
from truetwin.explore.discovery.laws import Above, Condition, Flag, Latch, Law, Rate, Theory

Feature = tuple[str, str]  # a kind, and one of its features

_PATIENCE, _LOST = 12, 3.0  # frames, and standard errors


class Series:
    """A feature of each thing of a kind, in all episodes, end to end.

    `seen` has (frames,) for each episode's number and thing. Laws see the `late` features as the
    step before left them, since theirs come later in the model.
    """

    def __init__(
        self,
        footage: Sequence[Footage],
        feature: Feature,
        seen: Mapping[tuple[int, str], Floats],
        noise: float,
        late: Collection[Feature],
    ) -> None:
        self.footage, self.feature, self.noise, self._late = footage, feature, noise, late
        self.observed = np.concatenate(list(seen.values()))
        self.is_flag = set(np.unique(self.observed)) <= {0, 1}
        edges = np.cumsum([0, *map(len, seen.values())]).tolist()
        self.rows = {row: slice(*edges[k : k + 2]) for k, row in enumerate(seen)}
        self._first = np.isin(np.arange(len(self.observed)), edges)
        self.smooth = np.concatenate([footage[k].reading(name, feature[1]) for k, name in seen])
        self._layouts: dict[str, tuple[list[tuple[int, str, str]], Ints]] = {}
        self._measured: dict[tuple[str, Condition], Floats] = {}

    def errors(self, theory: Theory, forgiving: bool = True) -> Floats:
        """Return the observed less the predicted, in units of the noise.

        If `forgiving`, a prediction that stays wrong is put right. Otherwise a law that sets a
        flag would look harmful until the one that clears it had been found too.
        """
        steps, table = np.zeros((len(theory), len(self.observed))), np.zeros((len(theory), 2))
        for k, law in enumerate(theory):
            sizes = self.acts(law) * (self._amounts(law) if isinstance(law.effect, Rate) else 1.0)
            steps[k] = np.bincount(self._layout(law.other)[1], sizes, len(self.observed))
            if isinstance(effect := law.effect, Rate):
                limit = law.known.get("limit", effect.sign * np.inf)
                table[k] = effect.sign, limit
            elif isinstance(effect, Latch):
                table[k, 1] = effect.value
        lost = _LOST * self.noise if forgiving else np.inf
        predicted = _run(steps, table, self._first, self.smooth, lost)
        return np.asarray((self.observed - predicted) / self.noise)

    def tell_footage(self, theory: Theory) -> None:
        """Put a prediction in the noisy feature's place, so that a threshold on it is sharp."""
        predicted = self.observed - self.noise * self.errors(theory)
        for (k, name), row in self.rows.items():
            footage = self.footage[k]
            footage.values[:, footage.scene.index(f"{name}.{self.feature[1]}")] = predicted[row]

    def acts(self, law: Law) -> Bools:
        """Return where a law acts, for each pair of things in turn."""
        frames, gate, numbers = self._layout(law.other)[1], self._gate(law), law.numbers
        if law.timing == "in all":
            sums = np.cumsum(gate.astype(int))
            sums -= np.maximum.accumulate(np.where(self._first[frames], sums, 0))
            return np.asarray(gate & (sums >= numbers["steps"]))
        return np.asarray(run_lengths(gate) >= numbers["steps"]) if law.timing else gate

    def share_within(self, law: Law, wider: Law) -> float:
        """Return the share of a law's acts that fall in frames in which another acts too."""
        own, others = (self._layout(one.other)[1][self.acts(one)] for one in (law, wider))
        covered = np.bincount(others, minlength=len(self.observed)) > 0
        return float(covered[own].mean()) if len(own) else 0.0

    def lasted(self, law: Law, episode: int, name: str, other: str, frame: int) -> int:
        """Return the count that a law's timing has reached in a frame, for one pair."""
        gate = self._gate(law)[self.part(law.other, episode, name, other)][: frame + 1]
        return int(gate[-1] * gate.sum() if law.timing == "in all" else run_lengths(gate)[-1])

    def measured(self, condition: Condition, other: str) -> Floats:
        """Return what a condition looks at, for each pair of things in turn."""
        if (other, condition) not in self._measured:
            parts: list[Floats] = [np.empty(0)]
            for k, name, partner in self._layout(other)[0]:
                own = self.footage[k].measure(condition, name, partner)
                late = self._is_late(condition, self.footage[k], other)
                parts.append(np.append(own[0], own[:-1]) if late else own)
            self._measured[other, condition] = np.concatenate(parts)
        return self._measured[other, condition]

    def part(self, kind: str, episode: int, name: str, other: str) -> slice:
        """Return where one pair lies in what `acts` and `measured` return."""
        pairs = self._layout(kind)[0]
        start = sum(len(self.footage[k]) for k, *_ in pairs[: pairs.index((episode, name, other))])
        return slice(start, start + len(self.footage[episode]))

    def _amounts(self, law: Law) -> Floats | float:
        if law.per is None:
            return law.numbers["amount"]
        traits = self.measured(Flag(*law.per), law.other)
        cases = [traits == float(slot.partition(":")[2]) for slot in law.amounts]
        return np.select(cases, [law.values[slot] for slot in law.amounts])

    def _gate(self, law: Law) -> Bools:
        frames, numbers = self._layout(law.other)[1], law.numbers
        gate = ~self._first[frames]
        for own in law.when:
            gate &= holds(own, self.measured(own, law.other), numbers)
        if isinstance(law.effect, Latch) and self.is_flag:
            gate &= self.observed[frames - 1] != law.effect.value
        return gate

    def _layout(self, other: str) -> tuple[list[tuple[int, str, str]], Ints]:
        """Return the pairs, and for each of their frames the place of the subject's."""
        if other not in self._layouts:
            pairs = [
                (k, *pair)
                for k, own in enumerate(self.footage)
                for pair in own.pairs(self.feature[0], other)
            ]
            places = np.arange(len(self.observed))
            parts = [places[self.rows[k, name]] for k, name, _ in pairs]
            self._layouts[other] = pairs, np.concatenate([places[:0], *parts])
        return self._layouts[other]

    def _is_late(self, condition: Condition, footage: Footage, other: str) -> bool:
        if not isinstance(condition, Flag | Above):
            return False
        kind = self.feature[0] if condition.who == "subject" else other
        word = condition.reading if isinstance(condition, Above) else condition.feature
        named = footage.scene.things.get(condition.name)
        return (named.kind if named else kind, word) in self._late


@compiled()
def _run(steps: Floats, table: Floats, first: Bools, smooth: Floats, lost: float) -> Floats:
    """A row of `table` has a rate's sign and limit, or 0 and a latch's value."""
    predicted, value, wrong = np.empty(len(first)), 0.0, 0
    for frame in range(len(first)):
        if first[frame]:
            value, wrong = smooth[frame], 0
        elif wrong >= _PATIENCE:
            value, wrong = smooth[frame - 1], 0
        for law in range(len(table)):
            step, sign, limit = steps[law, frame], table[law, 0], table[law, 1]
            if step > 0:
                value = value + sign * min(step, max(sign * (limit - value), 0)) if sign else limit
        predicted[frame] = value
        wrong = wrong + 1 if abs(value - smooth[frame]) > lost else 0
    return predicted
