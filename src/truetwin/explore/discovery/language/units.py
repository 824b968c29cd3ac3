"""Units, as powers of named bases. A feature is a base of its own."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    """`Unit.of(m=1, s=-1)` is a speed."""

    powers: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, /, **powers: float) -> "Unit":
        """Return the product of some bases."""
        return cls(tuple(sorted((base, float(own)) for base, own in powers.items() if own)))

    def __mul__(self, other: "Unit") -> "Unit":
        powers = Counter(dict(self.powers))
        powers.update(dict(other.powers))
        return Unit.of(**powers)

    def __pow__(self, power: float) -> "Unit":
        return Unit.of(**{base: own * power for base, own in self.powers})

    def __str__(self) -> str:
        above, below = (
            " ".join(
                base + f"^{sign * own:g}" * (sign * own != 1)
                for base, own in self.powers
                if sign * own > 0
            )
            for sign in (1, -1)
        )
        below = f"({below})" if " " in below else below
        return f"{above or 1}/{below}" if below else above


NONE, METRE, SECOND, RADIAN = Unit(), Unit.of(m=1), Unit.of(s=1), Unit.of(rad=1)
NEWTON, PER_SECOND = Unit.of(N=1), Unit.of(s=-1)
