"""What a quantity may go through before it multiplies an amount."""

from collections.abc import Callable, Iterator

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.explore.discovery.language.expressions import Constant, Expression, Form, first_unit
from truetwin.explore.discovery.language.units import NONE, RADIAN, Unit
from truetwin.explore.discovery.offers import FACTORS, NUMBER, Incident, Offer, spread_of

_NEARLY_ZERO = 0.03  # of a quantity's range: how far noise may take it below
_PRICE, _LEAST = 2.0, 0.5


def _operator(
    name: str,
    code: str,
    words: str,
    series: Callable[[Floats, float], Floats],
    power: float,
    constant: Constant | None = None,
) -> Form:
    """Its unit is a `power` of its part's."""
    return Form(
        name,
        ("number",),
        "number",
        code,
        words,
        lambda at, own: series(own, at.value),
        unit=lambda own: first_unit(own) ** power,
        constant=constant,
    )


def _of_an_angle(own: Expression) -> Unit:
    if first_unit(own) != RADIAN:
        raise TypeError(f"{own.name} takes an angle")
    return NONE


def _inverse(power: int, words: str) -> Form:
    code = f"1 / max({{0}}, 1e-3){f' ** {power}' * (power > 1)}"
    return _operator(
        f"inverse_{power}", code, words + " of {0}", lambda x, _: x.clip(1e-3) ** -power, -power
    )


_ZERO, _FADE = Constant("zero", "place"), Constant("fade", "scale")
square = _operator("square", "{tight[0]} ** 2", "the square of {0}", lambda x, _: x * x, 2)
signed_square = _operator(
    "signed_square", "{tight[0]} * abs({0})", "the signed square of {0}", lambda x, _: x * abs(x), 2
)
cube = _operator("cube", "{tight[0]} ** 3", "the cube of {0}", lambda x, _: x**3, 3)
fourth = _operator("fourth", "{tight[0]} ** 4", "the fourth power of {0}", lambda x, _: x**4, 4)
root = _operator(
    "root", "math.sqrt(max({0}, 0))", "the square root of {0}", lambda x, _: x.clip(0) ** 0.5, 0.5
)
inverses = [
    _inverse(k, f"the inverse{own}")
    for k, own in enumerate(("", " square", " cube", " fourth power"), 1)
]
offset = _operator("offset", "{0} - {value}", "{0} less a constant", lambda x, c: x - c, 1, _ZERO)
surplus = _operator(
    "surplus",
    "max({0} - {value}, 0)",
    "how far {0} is above a constant",
    lambda x, c: (x - c).clip(0),
    1,
    _ZERO,
)
shortfall = _operator(
    "shortfall",
    "max({value} - {tight[0]}, 0)",
    "how far {0} is below a constant",
    lambda x, c: (c - x).clip(0),
    1,
    _ZERO,
)
capped = _operator(
    "capped", "min({0}, {value})", "{0}, up to a limit", np.minimum, 1, Constant("limit", "scale")
)
fading = _operator(
    "fading",
    "math.exp(min(-{tight[0]} / {value}, 20))",
    "an exponential decay with {0}",
    lambda x, c: np.exp((-x / c).clip(max=20)),
    0,
    _FADE,
)
growing = _operator(
    "growing",
    "math.exp(min({tight[0]} / {value}, 20))",
    "an exponential growth with {0}",
    lambda x, c: np.exp((x / c).clip(max=20)),
    0,
    Constant("growth", "scale"),
)
softened = _operator(
    "softened",
    "1 / (1 + ({tight[0]} / {value}) ** 2)",
    "a softened inverse square of {0}",
    lambda x, c: 1 / (1 + (x / c) ** 2),
    0,
    _FADE,
)
bell = _operator(
    "bell",
    "math.exp(-(({tight[0]} / {value}) ** 2))",
    "a bell curve in {0}",
    lambda x, c: np.exp(-((x / c) ** 2)),
    0,
    _FADE,
)
sine, cosine = (
    Form(
        name,
        ("number",),
        "number",
        f"math.{name[:3]}({{0}})",
        f"the {name} of {{0}}",
        lambda _, angle, function=function: function(angle),
        unit=_of_an_angle,
    )
    for name, function in (("sine", np.sin), ("cosine", np.cos))
)


@FACTORS
def _operated(incident: Incident, quantity: Offer) -> Iterator[Offer]:
    own, series = quantity.expression, incident.pairs.series(quantity.expression)
    spread, low, high = spread_of(series), float(np.nanmin(series)), float(np.nanmax(series))
    positive, is_distance = low > -_NEARLY_ZERO * spread, own.form.takes[:1] == ("point",)
    middle, size = (low + high) / 2, max(high, -low)
    # A coordinate's zero means nothing, and a distance pushes less as it grows.
    found = [(own, 3.0 * (own.name == "coordinate") + 1.5 * is_distance)]
    if own.name != "coordinate":
        found += [(square(own), 1.0 * (own.name != "speed") + 1.5 * is_distance), (cube(own), 3.5)]
        found += [(root(own), 1.5), (fourth(own), 4.5)] if positive else [(signed_square(own), 1.5)]
    if low > _NEARLY_ZERO * spread:
        prices = (1.5, 0.0, 2.0, 2.5) if is_distance else (2.0, 3.0)
        found += [(form(own), price) for form, price in zip(inverses, prices, strict=False)]
    if own.unit == RADIAN:
        found += [(sine(own), 0.0), (cosine(own), 0.5)]
    shifted = offset(own, value=middle - spread, spread=spread)
    found += [(shifted, NUMBER - 1), (signed_square(shifted), NUMBER + 2)]
    for share in (0.3, 0.9):
        found.append((surplus(own, value=high - share * spread, spread=spread), NUMBER))
        found.append((shortfall(own, value=low + share * spread, spread=spread), NUMBER))
    found.append((shortfall(own, value=high + spread / 2, spread=spread), NUMBER - 1.5))
    for share in (0.25, 1.0):
        found.append((fading(own, value=share * size), NUMBER - 1.5 * is_distance))
        found += [
            (form(own, value=share * size), NUMBER + 1.5 * (not is_distance))
            for form in (softened, bell)
        ]
    for gap in (
        surplus(own, value=low - spread, spread=spread),
        shortfall(own, value=high + spread, spread=spread),
    ):
        found += [(form(gap), NUMBER + 1.5) for form in inverses[:2]]
    found += [(growing(own, value=size / 2), NUMBER + 2), (capped(own, value=size / 2), NUMBER + 1)]
    sunk = shortfall(own, value=low + 0.8 * spread, spread=spread)
    found.append((capped(sunk, value=spread / 2), 2 * NUMBER))
    for factor, price in found:
        numbers = sum(bool(node.form.constant) for node in factor.walk())
        yield Offer(factor, max(_PRICE + quantity.price + price, NUMBER * numbers, _LEAST))
