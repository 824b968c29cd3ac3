"""The time since an event, as a delay or as a factor."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy.signal import lfilter

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.discovery.forms.flags import off, on
from truetwin.explore.discovery.forms.operators import fading, square
from truetwin.explore.discovery.language.expressions import Constant, Expression, Form, first_unit
from truetwin.explore.discovery.language.units import SECOND
from truetwin.explore.discovery.offers import (
    FACTORS,
    NUMBER,
    SUBJECT,
    TIMINGS,
    Incident,
    Offer,
    Timing,
)
from truetwin.explore.discovery.pairs import At

_IDLE = 2.5  # times the price. A count from the start can explain any moment, and so explains none.


def _since(at: At, steps_s: Floats, restarts: Bools) -> Floats:
    sums = np.cumsum(steps_s)
    return np.asarray(sums - np.maximum.accumulate(np.where(restarts | at.pairs.first, sums, 0)))


def _lapse(at: At, gate: Bools) -> Floats:
    gate, steps_s = gate & ~at.pairs.first, at.pairs.steps_s
    return np.where(_since(at, 1.0 * gate, at.pairs.first) > 0, _since(at, steps_s, gate), np.inf)


def _lagged(at: At, gate: Floats) -> Floats:
    found, gate = np.zeros(len(gate)), np.where(at.pairs.first, 0.0, gate)
    for part in at.pairs.slices.values():
        kept = math.exp(-at.pairs.steps_s[part][1:].mean() / at.value) if len(gate[part]) > 1 else 0
        found[part] = lfilter([1 - kept], [1, -kept], gate[part])
    return found


def _clock(name: str, words: str, series: object) -> Form:
    code = f"self.{name}_s(key, {{0}})"
    return Form(name, ("truth",), "number", code, words, series, unit=SECOND, local=f"{name}_s")  # type: ignore[arg-type]


always = Form("always", (), "truth", "True", "the episode runs", lambda at: ~at.pairs.first)
both = Form(
    "both",
    ("truth", "truth"),
    "truth",
    "{0} and {1}",
    "{0} and {1}",
    lambda _, a, b: a & b,
    local="holds",
)
unless = Form(
    "unless", ("truth",), "truth", "not {tight[0]}", "it is not so that {0}", lambda _, a: ~a
)
age = _clock("age", "the time for which {0}", lambda at, gate: _since(at, at.pairs.steps_s, ~gate))
total = _clock(
    "total",
    "the time in all for which {0}",
    lambda at, gate: _since(at, at.pairs.steps_s * gate, at.pairs.first),
)
lapse = _clock("lapse", "the time since {0}", _lapse)
lagged = Form(
    "lagged",
    ("truth",),
    "number",
    "self.lagged(key, bool({0}), {value})",
    "a level that rises while {0}, and falls otherwise",
    _lagged,
    constant=Constant("lag", "scale", unit=SECOND),
    local="level",
)
delayed = Form(
    "delayed",
    ("number",),
    "number",
    "self.lagged(key, {0}, {value})",
    "a level that follows {0}",
    _lagged,
    unit=first_unit,
    constant=lagged.constant,
    local="level",
)
passed = Form(
    "passed",
    ("number",),
    "truth",
    "{0} > {value}",
    "{0} has passed a delay",
    lambda at, time_s: time_s > at.value,
    constant=Constant("delay", "scale", smooth=False),
)
wave = Form(
    "wave",
    ("number",),
    "number",
    "math.sin(math.tau * {0} / {value})",
    "a sine wave in {0}",
    lambda at, time_s: np.sin(math.tau * time_s / at.value),
    constant=Constant("period", "scale"),
)


def all_of(conditions: tuple[Expression, ...]) -> Expression:
    """Return one condition for several, or for none."""
    return functools.reduce(both, conditions) if conditions else always()


@FACTORS
def _followers(incident: Incident, quantity: Offer) -> Iterator[Offer]:
    """What is set from outside may take effect through a store that nothing shows."""
    own = quantity.expression
    if own.name == "command" or any(own.text in role.kind.driven for role in incident.roles):
        length_s = float(incident.pairs.steps_s[1]) * (incident.last - incident.first + 1)
        level = delayed(own, value=length_s / 4)
        for factor, price in (
            (level, 0),
            (square(level), 1),
            (delayed(square(own), value=level.value), 1),
        ):
            yield Offer(factor, quantity.price + NUMBER + 3 + price)


@TIMINGS
def _timings(incident: Incident, conditions: tuple[Expression, ...]) -> Iterator[Timing]:
    holds, first = all_of(conditions), incident.first
    if (word := incident.feature) in incident.kind.flags:  # Time counts until the flag flips.
        waits = on if incident.series(on(SUBJECT, text=word))[first] else off
        holds = all_of((waits(SUBJECT, text=word), *conditions))
    times_s = incident.footage.times_s
    step_s = float(times_s[-1]) / max(len(times_s) - 1, 1)
    age_s, total_s = (float(incident.series(own(holds))[first]) for own in (age, total))
    idle = _IDLE if total_s > times_s[first] - 3 * step_s else 1.0
    if age_s > 1.5 * step_s:
        yield Timing("in a row", (passed(age(holds), value=age_s - step_s / 2),), (), 4 * idle)
    if total_s > 1.5 * step_s and age_s:
        counted = passed(total(holds), value=total_s - step_s / 2)
        yield Timing("in all", (*conditions, counted), (), 5 * idle)
    for share in (1.0,) if age_s else (0.5, 0.85) if total_s else ():
        once = passed(total(holds), value=max(share * total_s - step_s / 2, step_s / 2))
        yield Timing("once", (once,), (), 6 * idle)
    length_s = (incident.last - first + 1) * step_s
    for time_s in (length_s / 4, 1.5 * length_s) if conditions else ():
        yield Timing(
            "decays", conditions, (fading(age(holds), value=time_s),), NUMBER + 2 * idle**2
        )
        yield Timing(
            "is spent", conditions, (fading(total(holds), value=time_s),), NUMBER + 3 * idle**2
        )
        yield Timing("lingers", (), (fading(lapse(holds), value=time_s),), NUMBER + 2 * idle**2)
        yield Timing("lags", (), (lagged(holds, value=time_s),), NUMBER + 2 * idle**2)
    yield Timing("grows", conditions, (age(holds),), 5 * idle)
    powers = np.abs(np.fft.rfft(incident.signal, size := 8 * len(incident.signal)))
    if (peak := int(powers.argmax())) > 16:  # At least two cycles have been seen.
        yield Timing("swings", conditions, (wave(age(holds), value=size * step_s / peak),), 7.0)
