"""Changes to a feature: at a rate, or all at once."""

import math
from collections.abc import Iterator

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.forms.readings import feature
from truetwin.explore.discovery.language.expressions import Constant, Expression
from truetwin.explore.discovery.language.laws import Effect
from truetwin.explore.discovery.language.units import NONE, PER_SECOND, Unit
from truetwin.explore.discovery.offers import EFFECTS, NUMBER, SUBJECT, Incident, Offer
from truetwin.explore.discovery.pairs import At, Filmed

_SUDDEN, _AFTER = 2, 12  # frames
_STEP = "{amount} * self.scene.period_s"


def _per_second(own: Expression) -> Unit:
    return Unit.of(**{own.text: 1}) * PER_SECOND


def _short_of(sign: int) -> Effect:
    def series(at: At, thing: Filmed) -> Floats:
        own = thing.column(at.text)
        return np.asarray(sign * (sign * (at.value - own) > 0.02 * np.ptp(own))[:, None], float)

    less, plus, nearer = ("<", "+", "min") if sign > 0 else (">", "-", "max")
    return Effect(
        "rise" if sign > 0 else "fall",
        ("thing",),
        "effect",
        f"if {{0}}[{{text}}] {less} {{value}}:\n    value = {{0}}[{{text}}] {plus} {_STEP}\n"
        f"    {{0}}[{{text}}] = {nearer}(value, {{value}})",
        f"{{0}}'s {{text}} {'rises' if sign > 0 else 'falls'} as far as {{value}}",
        series,
        unit=_per_second,
        constant=Constant("limit", "known", smooth=False, unit=NONE),
        on_feature=True,
        way=sign,
    )


rate = Effect(
    "rate",
    ("thing",),
    "effect",
    f"{{0}}[{{text}}] += {_STEP}",
    "{0}'s {text} [rises|falls]",
    lambda at, _: np.ones((len(at.pairs), 1)),
    unit=_per_second,
    on_feature=True,
)
rise, fall = _short_of(1), _short_of(-1)
latch = Effect(
    "latch",
    ("thing",),
    "effect",
    "{0}[{text}] = {value}",
    "{0}'s {text} becomes {value}",
    lambda *_: None,
    constant=Constant("value", "known", unit=NONE),
    on_feature=True,
    has_amount=False,
)


@EFFECTS
def _changes(incident: Incident) -> Iterator[Offer]:
    if not (word := incident.feature):
        return
    (episode, name, _), pairs = incident.member, incident.pairs
    after = pairs.footage[episode].column(name, word)[incident.last : incident.last + _AFTER]
    scene, seen = pairs.footage[episode].scene, pairs.series(feature(SUBJECT, text=word))
    noise = float(scene.noise[scene.index(f"{name}.{word}")])
    noise *= len(np.unique(seen)) > 2  # Or else only a verdict has shown it.
    level = roundest(float(after.mean() if noise else after[0]), 3 * noise / len(after) ** 0.5)
    if incident.last - incident.first < _SUDDEN:
        yield Offer(latch(SUBJECT, text=word, value=level), NUMBER * bool(noise))
    if word in incident.kind.flags or len(np.unique(seen)) < 3:
        return
    yield Offer(rate(SUBJECT, text=word), 0.0)
    if seen.min() > -3 * noise - 1e-9:  # An amount seldom falls below nothing.
        yield Offer(fall(SUBJECT, text=word, value=0.0), -0.5)
    level = roundest(float(after.mean()), 3 * noise / len(after) ** 0.5 + 1e-3 * np.ptp(seen))
    for form in (rise, fall) if level and len(after) > _SUDDEN else ():
        yield Offer(form(SUBJECT, text=word, value=level, spread=np.ptp(seen)), 0.5)


def roundest(value: float, doubt: float) -> float:
    """Return the number with fewest digits within `doubt` of a value. Limits tend to be round."""
    if abs(value) <= doubt:
        return 0.0
    first = -math.floor(math.log10(abs(value)))
    options = (round(value, digits) for digits in range(first - 1, first + 5))
    return next((own for own in options if abs(own - value) <= doubt), value)
