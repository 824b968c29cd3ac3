"""Parameters of the engine that might explain an onset."""

from collections.abc import Iterator
from dataclasses import replace

from truetwin.explore.discovery.forces import GRAVITY, gates
from truetwin.explore.discovery.laws import Force, Law, Setting, Theory, with_law
from truetwin.explore.discovery.onsets import Onset
from truetwin.explore.discovery.vocabulary import Vocabulary, is_presumed, split, traits_of

_GATES = 7
_DAMPING_PER_S, _JOINT_FRICTION_WEIGHTS = (0.03, 0.15, 0.7, 3.0, 12.0), (0.002, 0.01, 0.05, 0.25)
_FRICTIONS, _MASSES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.8, 1.4), (0.2, 0.45, 2.2, 5.0)


def new_settings(theory: Theory, kinds: Vocabulary, kind: str) -> Iterator[Law]:
    """Yield each parameter of a kind that the theory leaves alone, at a few values."""
    mass_kg = kinds[kind].mass_kg
    options = {
        Setting("friction"): _FRICTIONS,
        Setting("damping"): [mass_kg * own for own in _DAMPING_PER_S],
        Setting("mass"): [mass_kg * own for own in _MASSES],
        Setting("joint_friction"): [mass_kg * GRAVITY * own for own in _JOINT_FRICTION_WEIGHTS],
    }
    for setting, values in options.items():
        absent = all(law.key != (setting, kind) for law in theory)
        if absent and (setting.name != "joint_friction" or kinds[kind].joints):
            yield from (Law(kind, setting, values={"amount": own}) for own in values)


def uneven_settings(theory: Theory, kinds: Vocabulary, onset: Onset) -> Iterator[Law]:
    """Yield parameters that differ from thing to thing, or that change at an onset."""
    kind, conditions = kinds[onset.kind], [own.law for own in gates(kinds, onset) if own.law.when]
    usuals = {
        "friction": kind.friction,
        "damping": kind.damping or kind.mass_kg * 1e-3,
        "mass": kind.mass_kg,
    }
    for name, usual in usuals.items():
        plain = Law(onset.kind, Setting(name), values={"amount": usual})  # type: ignore[arg-type]
        law = next((own for own in theory if own.key == plain.key), plain)
        factors = (
            (30, 300, 3000)
            if law is plain and name == "damping" and not kind.damping
            else (0.1, 0.4, 2.5, 6)
        )
        by_name = [("subject", "")] * (len(kind.names) > 1)
        for per in (*traits_of(law, kinds), *by_name) if not law.when else ():
            richer = split(law, per, kinds)  # type: ignore[arg-type]
            case = onset.footage.reading(onset.name, per[1])[0] if per[1] else onset.name
            slot = f"amount:{case}"
            yield from (richer.having({slot: richer.values[slot] * own}) for own in factors)
        usual = law.values.get("usual", law.values[law.amounts[0]])
        for gate in list(dict.fromkeys(own for own in conditions if not own.timing))[:_GATES]:
            for factor in factors:
                values = {"amount": usual * factor, "usual": usual}
                yield replace(gate.having(values), effect=law.effect)


def with_presumptions(theory: Theory, kinds: Vocabulary) -> Theory:
    """Presume that what is pushed has some drag, and that unlike things push and weigh unlike.

    Short recordings cannot show these. Left out, they would be taken for certainly absent.
    """
    for law in theory:
        if isinstance(law.effect, Force):
            drag = Law(
                law.subject, Setting("damping"), values={"amount": kinds[law.subject].mass_kg / 2}
            )
            if is_presumed(drag, theory, kinds) and all(own.key != drag.key for own in theory):
                theory += (drag,)
            sources = [own for own in traits_of(law, kinds) if own[0] == "other"]
            if sources and not law.per:
                theory = with_law(theory, split(law, sources[0], kinds))
            if is_presumed(mass := Law(law.subject, Setting("mass")), theory, kinds):
                mass = mass.having({"amount": kinds[law.subject].mass_kg})
                mass = next((own for own in theory if own.key == mass.key), mass)
                per = mass.per or next(iter(traits_of(mass, kinds)), None)
                theory = with_law(theory, mass if per == mass.per else split(mass, per, kinds))
    return theory
