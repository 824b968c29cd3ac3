"""Parameters of the engine that might explain an onset."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from truetwin.explore.discovery.forces import GRAVITY, gates
from truetwin.explore.discovery.laws import Force, Law, Near, Setting, Theory, with_law
from truetwin.explore.discovery.onsets import Onset
from truetwin.explore.discovery.trial import WINDOW, Trial
from truetwin.explore.discovery.vocabulary import Vocabulary, is_presumed, split, traits_of
from truetwin.explore.lab.scene import HELD

JOINT_FRICTION_WEIGHTS = (0.002, 0.01, 0.05, 0.25)

_GATES, _DELAYED, _ZONES_M = 7, 2, (0.06, 0.11, 0.2)
_DAMPING_PER_S = (0.03, 0.15, 0.7, 3.0, 12.0)
_FRICTIONS, _MASSES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.8, 1.4), (0.2, 0.45, 2.2, 5.0)
_LOOSER, _STIFFER = 0.1, (2, 5, 15, 50, 200, 1000)  # factors
_SLOPES, _UNDER_WAY_M = (0.05, 0.9), 0.002  # The first are sines.


def new_settings(theory: Theory, kinds: Vocabulary, kind: str) -> Iterator[Law]:
    """Yield each parameter of a kind that the theory leaves alone, at a few values."""
    mass_kg = kinds[kind].mass_kg
    options = {
        Setting("friction"): _FRICTIONS,
        Setting("damping"): [mass_kg * own for own in _DAMPING_PER_S],
        Setting("mass"): [mass_kg * own for own in _MASSES],
        Setting("joint_friction"): [mass_kg * GRAVITY * own for own in JOINT_FRICTION_WEIGHTS],
    }
    for setting, values in options.items():
        absent = all(law.key != (setting, kind) for law in theory)
        if absent and (setting.name != "joint_friction" or kinds[kind].jointed):
            yield from (Law(kind, setting, values={"amount": own}) for own in values)


def uneven_settings(theory: Theory, kinds: Vocabulary, onset: Onset) -> Iterator[Law]:
    """Yield parameters that differ from thing to thing, or that change at an onset or in a zone."""
    kind, found = kinds[onset.kind], [own.law for own in gates(kinds, onset) if own.law.when]
    prompt = list(dict.fromkeys(own for own in found if not own.timing))[:_GATES]
    delayed = list(dict.fromkeys(own for own in found if own.timing))[:_DELAYED]
    for name in ("joint_friction" if kind.jointed else "friction", "damping", "mass"):
        plain = Law(onset.kind, Setting(name), values={"amount": kind.usual(name)})
        law = next((own for own in theory if own.key == plain.key), plain)
        absent = law is plain and not getattr(kind, name, True)
        factors = (
            [30, 300, 3000] if absent else [0.1, 0.4, 2.5, 6, *[30, 0.02] * (name == "damping")]
        )
        by_name = [("subject", "")] * (len(kind.names) > 1)
        for per in (*traits_of(law, kinds), *by_name) if not law.when else ():
            richer = split(law, per, kinds)  # type: ignore[arg-type]
            case = onset.footage.reading(onset.name, per[1])[0] if per[1] else onset.name
            slot = f"amount:{case}"
            yield from (richer.having({slot: richer.values[slot] * own}) for own in factors)
        usual = law.values.get("usual", law.values[law.amounts[0]])
        zones = _zones(onset) if name != "mass" else ()
        for gate in (*prompt, *delayed, *zones):
            for factor in factors:
                values = {"amount": usual * factor, "usual": usual}
                yield replace(gate.having(values), effect=law.effect)
            if law is not plain:  # What was fitted may be a mean of the scene's value and another.
                values = {"amount": usual * 2.5, "usual": kind.usual(name)}
                yield replace(gate.having(values), effect=law.effect)


def in_place_of(trial: Trial, theory: Theory, force: Law, onset: Onset) -> Iterator[Law]:
    """Yield the resistances that, by changing under a force's conditions, would pass for it."""
    kind = trial.kinds[force.subject]
    gate = replace(force.lacking(*force.amounts, "fade", "decay"), per=None)

    def changed(setting: Setting, factors: Sequence[float]) -> Law:
        scenes = kind.usual(setting.name)
        known = next((own.numbers for own in theory if own.key == (setting, gate.subject)), {})
        usual = known.get("usual", known.get("amount", scenes))
        laws = (
            replace(gate.having({"amount": usual * own, "usual": usual}), effect=setting)
            for own in factors
        )
        return min(laws, key=lambda own: trial.loss(with_law(theory, own)))

    friction = Setting("joint_friction" if kind.jointed else "friction")
    if _SLOPES[0] < -onset.direction[2] < _SLOPES[1]:  # What slides downhill may have been let go.
        yield changed(friction, [_LOOSER])
    path_m = onset.footage.centres_m[onset.name][max(onset.first - WINDOW, 0) : onset.first + 1]
    if (path_m[-1] - path_m[0]) @ onset.direction < -_UNDER_WAY_M:  # It may only have been slowed.
        yield from (changed(own, _STIFFER) for own in (friction, Setting("damping")))


def conditional(law: Law, kinds: Vocabulary) -> Law:
    """Return a law that is ready for a condition: failing that, a parameter is the scene's."""
    if law.when or not isinstance(law.effect, Setting):
        return law
    return law.having({"usual": kinds[law.subject].usual(law.effect.name)})


def _zones(onset: Onset) -> list[Law]:
    """Return the conditions of being near each landmark that a thing has run into by itself."""
    footage, scene, found = onset.footage, onset.footage.scene, []
    frames = np.arange(len(footage))
    if scene.things[onset.name].grip:
        frames = frames[1 + np.flatnonzero(footage.reading(onset.name, HELD)).max(initial=-1) :]
    for name, thing in scene.things.items():
        if name != onset.name and name not in scene.free and len(frames) > 1:
            gaps_m = footage.measure(Near(measure="level"), onset.name, name)[frames]
            bare = Law(onset.kind, Setting("friction"), thing.kind, (Near(measure="level"),))
            if gaps_m.min() < _ZONES_M[0]:
                found += [bare.having({"reach": own}) for own in _ZONES_M if own < gaps_m[0]]
    return found


def with_presumptions(theory: Theory, kinds: Vocabulary) -> Theory:
    """Presume that what is pushed has some drag, and that unlike things push and weigh unlike.

    Short recordings cannot show these. Left out, they would be taken for certainly absent.
    """
    for law in theory:
        drag = Law(
            law.subject, Setting("damping"), values={"amount": kinds[law.subject].mass_kg / 2}
        )
        if is_presumed(drag, theory, kinds) and all(own.key != drag.key for own in theory):
            theory += (drag,)
        if isinstance(law.effect, Force):
            sources = [own for own in traits_of(law, kinds) if own[0] == "other"]
            if sources and not law.per:
                theory = with_law(theory, split(law, sources[0], kinds))
            if is_presumed(mass := Law(law.subject, Setting("mass")), theory, kinds):
                mass = mass.having({"amount": kinds[law.subject].mass_kg})
                mass = next((own for own in theory if own.key == mass.key), mass)
                per = mass.per or next(iter(traits_of(mass, kinds)), None)
                theory = with_law(theory, mass if per == mass.per else split(mass, per, kinds))
    return theory
