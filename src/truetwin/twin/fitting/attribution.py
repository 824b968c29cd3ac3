"""Which parameters lie behind a difference in two twins' motion.

The first twin takes over the second's mechanisms, one cause at a time, and always the one that
brings its motion closest. Values that merely trade off between the fits bring it no closer.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.logs.recording import Episode
from truetwin.twin.effect import Effect, to_settings
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.mechanisms import library
from truetwin.twin.twin import Twin
from truetwin.twin.units import per_gain_unit, scaled

_LEAST_SHARE = 0.2  # of a joint's squared difference, for a cause to be named
_MOST_CAUSES = 12  # two for each joint of a usual arm
_PAYLOAD_REACHES = (
    1.0,
    0.15,
    0.02,
)  # of the arm's moving mass; each scan is around the last's best
_PAYLOAD_STEPS = 15
_FAR = 1e6  # the squared distance of a twin that has become unstable
_DRAWS = 2000
_CLEAR = 3.0  # standard errors, for a cause's further parameters to be named

_Place = tuple[str | None, str]  # a joint or the arm, and a mechanism's name or topic
_Effects = Mapping[_Place, Effect]
_LOAD: _Place = None, "load at the tool"  # a cause that is fitted here, and not taken over


@dataclass(frozen=True)
class ParameterChange:
    """A parameter that moved, or a mechanism that only one twin has (then `parameter` is None)."""

    name: str
    joint: str | None
    parameter: str | None = None
    before: float | None = None
    after: float | None = None
    unit: str = ""
    standard_errors: float | None = None
    only_in: Effect | None = None
    appeared: bool = False
    share: float = 0.0  # of a joint's squared difference that its cause explains


def attribute(
    first: Twin, second: Twin, episode: Episode, bar: Floats, seed: int
) -> list[ParameterChange]:
    """Return the changes that explain the joints whose RMS difference passes their `bar`."""
    (goal,) = second.predict([episode])
    both = replace(first, effects=(*first.effects, *second.effects))  # for all their mechanisms

    def gaps(settings: Settings) -> Floats:
        """Return the mean squared distance from the second twin, (candidates, joints)."""
        (errors,) = both.roll_out(settings, [episode], lambda x: x - goal[:, :, None], workers=1)
        return np.asarray(np.nan_to_num(np.mean(errors**2, axis=0).T, nan=_FAR, posinf=_FAR))

    def gap(effects: _Effects) -> Floats:
        return np.asarray(gaps(to_settings(effects.values(), first.robot))[0])

    now, theirs = _by_place(first), _by_place(second)
    left = gap(now)
    weights = (left > bar**2) / np.maximum(left, bar**2)
    causes = list(dict.fromkeys(_cause(e) for e in both.effects if e.is_measured))
    causes += [_LOAD] * first.robot.has_geometry
    draws = _draws(first, seed), _draws(second, seed + 1)
    changes: list[ParameterChange] = []
    for _ in range(_MOST_CAUSES):
        unsolved = weights * (left > bar**2)
        if not (unsolved.any() and causes):
            break
        tried = {
            cause: _loaded(now, first, gaps, unsolved)
            if cause == _LOAD
            else _taking(cause, now, theirs, first, second)
            for cause in causes
        }
        remains = {cause: gap(effects) for cause, effects in tried.items()}
        cause = causes[int(np.argmin([remains[own] @ unsolved for own in causes]))]
        if (share := float(np.max((left - remains[cause]) * unsolved))) < _LEAST_SHARE:
            break
        if cause == _LOAD:
            masses = _payload_kg(now), _payload_kg(tried[cause])
            named = [ParameterChange("payload", None, "mass", *masses, "kg")]
        else:
            named = _changes(cause, first, second, draws)
        changes += [replace(change, share=min(share, 1.0)) for change in named]
        now, left = tried[cause], remains[cause]
        causes.remove(cause)
    return changes


def _loaded(
    now: _Effects, twin: Twin, gaps: Callable[[Settings], Floats], weights: Floats
) -> _Effects:
    """Return the effects with the payload that brings the motion closest.

    The second twin's own may be far off, since a fit can also put a payload down to weaker servos.
    """
    payload, settings = library()["payload"], to_settings(now.values(), twin.robot)
    best_kg = _payload_kg(now)
    for reach in _PAYLOAD_REACHES:
        masses = best_kg + reach * twin.robot.moving_mass_kg * np.linspace(-1, 1, _PAYLOAD_STEPS)
        left = gaps({**settings, Site(payload, None): {"mass": masses}})
        best_kg = float(masses[np.argmin(left @ weights)])
    return {**now, (None, "payload"): Effect(payload, None, {"mass": best_kg})}


def _payload_kg(effects: _Effects) -> float:
    return effects[None, "payload"].values["mass"] if (None, "payload") in effects else 0.0


def _by_place(twin: Twin) -> _Effects:
    return {(effect.joint, effect.name): effect for effect in twin.effects}


def _cause(effect: Effect) -> _Place:
    """Two fits may put one mass in different links, so masses count as the whole arm's."""
    mechanism = effect.mechanism
    if mechanism.fills("payload") or mechanism.fills("link_mass"):
        return None, "mass"
    return effect.joint, mechanism.topic or effect.name


def _taking(cause: _Place, now: _Effects, theirs: _Effects, *twins: Twin) -> _Effects:
    """Return the effects with those of one cause replaced by the second twin's."""
    joint, topic = cause
    kept = {place: effect for place, effect in now.items() if _cause(effect) != cause}
    taken = {place: effect for place, effect in theirs.items() if _cause(effect) == cause}
    if all(twin.knows_scale(joint) for twin in twins):
        return kept | taken
    # The two fits' scales are arbitrary. The gain bridges them, and for the gain the damping does.
    name, key = ("damping", "coefficient") if topic == "servo" else ("servo", "gain")
    factor = now[joint, name].values[key] / theirs[joint, name].values[key]
    return kept | {
        place: replace(effect, values=scaled(effect.mechanism, effect.values, factor))
        for place, effect in taken.items()
    }


def _draws(twin: Twin, seed: int) -> dict[str, Floats]:
    """Return each parameter's best value, and then its draws."""
    drawn = twin.draws(_DRAWS, seed)
    return {
        name: np.append(value, drawn.get(name, np.full(_DRAWS, value)))
        for name, value in twin.parameters.items()
    }


def _changes(
    cause: _Place, first: Twin, second: Twin, draws: tuple[Mapping[str, Floats], ...]
) -> list[ParameterChange]:
    """Name a cause's new and lost mechanisms, and the parameters that clearly moved."""
    old, new = (
        {place: e for place, e in _by_place(twin).items() if _cause(e) == cause and e.is_measured}
        for twin in (first, second)
    )
    lone = [
        ParameterChange(effect.name, effect.joint, only_in=effect, appeared=place in new)
        for place, effect in (new | old).items()
        if (place in old) != (place in new)
    ]
    absolute = first.knows_scale(cause[0]) and second.knows_scale(cause[0])
    moved = [
        change
        for place in old
        if place in new
        for change in _moves(old[place], first, draws, absolute)
    ]
    moved.sort(key=lambda change: -(change.standard_errors or 0.0))
    return [c for c in moved if (c.standard_errors or 0.0) > _CLEAR] + lone or moved[:1]


def _moves(
    effect: Effect, twin: Twin, draws: tuple[Mapping[str, Floats], ...], absolute: bool
) -> Iterator[ParameterChange]:
    for key, unit in effect.units(twin.robot).items():
        parameter, over = key, None
        if not absolute and effect.name == "servo":
            parameter, unit, over = "gain over damping", "1/s", "damping.coefficient"
        elif not absolute and (ratio_unit := per_gain_unit(unit)):
            parameter, unit, over = f"{key} over gain", ratio_unit, "servo.gain"
        a, b = (
            own[effect.label(key)] / (own[f"{effect.joint}.{over}"] if over else 1) for own in draws
        )
        score = _standard_errors(a, b)
        yield ParameterChange(
            effect.name, effect.joint, parameter, float(a[0]), float(b[0]), unit, score
        )


def _standard_errors(a: Floats, b: Floats) -> float:
    if min(a.min(), b.min()) > 0:
        a, b = np.log(a), np.log(b)
    return float(abs(a[0] - b[0]) / max(np.hypot(a[1:].std(), b[1:].std()), 1e-12))
