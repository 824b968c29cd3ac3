"""What laws can be about: the kinds of thing in the recordings, and what each kind has."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.explore.discovery.laws import (
    Above,
    Flag,
    Force,
    Law,
    Near,
    Setting,
    Theory,
    Weld,
    Who,
    releases,
)
from truetwin.explore.lab.scene import HELD, Scene
from truetwin.explore.lab.trace import Trace

HEIGHT, TILT = "z", "tilt"

_MOST_TRAIT_VALUES, _NEGLIGIBLE = 8, 1e-3


@dataclass(frozen=True)
class Kind:
    """Only what every thing of the kind has, in every scene."""

    names: tuple[str, ...]
    features: tuple[str, ...]
    flags: tuple[str, ...]  # the features that are exactly 0 or 1
    driven: tuple[str, ...]  # those that buttons, inputs or the hand set
    traits: Mapping[str, tuple[float, ...]]  # those that never change, and tell things apart
    joints: tuple[str, ...]
    sites: tuple[str, ...]
    movable: bool
    mass_kg: float
    friction: float
    damping: float
    joint_friction: float
    jointed: bool  # It moves, but not freely.

    def usual(self, setting: str) -> float:
        """Return the scene's value of a parameter, or a negligible one in place of none."""
        if setting == "mass":
            return self.mass_kg
        return float(getattr(self, setting) or _NEGLIGIBLE * self.mass_kg)

    @property
    def readings(self) -> tuple[str, ...]:
        """What can pass a threshold."""
        amounts = (own for own in self.features if own not in (*self.flags, *self.traits))
        return (*amounts, *self.joints, *((HEIGHT, TILT) if self.movable else ()))


Vocabulary = Mapping[str, Kind]


def vocabulary_of(traces: Sequence[Trace]) -> Vocabulary:
    """Return the kinds in the order of the scenes, so that no choice depends on a spelling."""
    members: dict[str, list[tuple[Trace, str]]] = {}
    for trace in traces:
        for name, thing in trace.scene.things.items():
            members.setdefault(thing.kind, []).append((trace, name))
    return {kind: _kind(own) for kind, own in members.items()}


def sites_of(scene: Scene, name: str) -> list[str]:
    """Return a thing's sites, as `Body.site_m` takes them."""
    model = scene.model
    own = np.flatnonzero(model.body_rootid[model.site_bodyid] == scene.bodies[name])
    return [site.removeprefix(f"{name}.") for k in own if (site := model.site(k).name)]


def adapted(theory: Theory, kinds: Vocabulary) -> Theory:
    """Drop the laws that speak of what some thing lacks, and give each new trait an amount."""
    kept = [_with_every_amount(law, kinds) for law in theory if _is_sayable(law, kinds)]
    latches = {(law.subject, law.other, law.effect) for law in kept}
    return tuple(
        law
        for law in kept
        if not (isinstance(law.effect, Weld) and law.effect.latch)
        or (law.subject, law.other, law.effect.latch) in latches
    )


def is_presumed(law: Law, theory: Theory, kinds: Vocabulary) -> bool:
    """Tell whether a law is a pushed kind's drag, if it has none; or its mass, if that varies.

    What a friction lets go on a rail has drag too.
    """
    if law.when:
        return False
    freed = any(releases(own) and own.subject == law.subject for own in theory)
    pushed = any(isinstance(own.effect, Force) and own.subject == law.subject for own in theory)
    carries = any(isinstance(own.effect, Weld) and own.other == law.subject for own in theory)
    weighed = law.effect == Setting("mass") and bool(carries or kinds[law.subject].traits)
    dragged = law.effect == Setting("damping") and not kinds[law.subject].damping
    return (pushed and (weighed or dragged)) or (freed and dragged and kinds[law.subject].jointed)


def traits_of(law: Law, kinds: Vocabulary) -> list[tuple[Who, str]]:
    """Return what a law's amount may depend on."""
    roles: tuple[Who, ...] = ("other", "subject") if law.other else ("subject",)
    return [(who, trait) for who in roles for trait in kinds[law.kind_of(who)].traits]


def split(law: Law, per: tuple[Who, str] | None, kinds: Vocabulary) -> Law:
    """Return a law with one amount for each value of a trait, or with just one."""
    usual = statistics.geometric_mean(law.values[slot] for slot in law.amounts)
    plain = law.lacking(*law.amounts).having({"amount": usual})
    return _with_every_amount(replace(plain, per=per), kinds)


def _with_every_amount(law: Law, kinds: Vocabulary) -> Law:
    if law.per is None:
        return law
    kind, trait = kinds[law.kind_of(law.per[0])], law.per[1]
    if trait and trait not in kind.traits:
        return split(law, None, kinds)
    usual = statistics.geometric_mean(law.values[slot] for slot in law.amounts)
    slots = [f"amount:{own}" for own in (kind.traits[trait] if trait else kind.names)]
    return law.lacking(*law.amounts).having({own: law.values.get(own, usual) for own in slots})


def _is_sayable(law: Law, kinds: Vocabulary) -> bool:
    if not {law.subject, law.other or law.subject} <= set(kinds):
        return False
    needs = [(law.subject, getattr(law.effect, "feature", ""))]
    for own in law.when:
        name = getattr(own, "name", "")
        named = next((key for key, kind in kinds.items() if name in kind.names), "")
        if isinstance(own, Near):
            needs += [(named if name else law.subject, own.own_site), (law.other, own.other_site)]
        elif isinstance(own, Above):
            needs.append((named if name else law.kind_of(own.who), own.reading))
        elif isinstance(own, Flag):
            needs.append((named if name else law.kind_of(own.who), own.feature))
    return all(
        kind in kinds and word in (*kinds[kind].features, *kinds[kind].readings, *kinds[kind].sites)
        for kind, word in needs
        if word
    )


def _kind(members: Sequence[tuple[Trace, str]]) -> Kind:
    def shared(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
        return tuple(own for own in lists[0] if all(own in others for others in lists))

    def suffixes(columns: Iterable[str], name: str) -> list[str]:
        return [own.removeprefix(f"{name}.") for own in columns if own.startswith(f"{name}.")]

    features = shared([suffixes(trace.scene.slots, name) for trace, name in members])
    flags, driven, traits = [], [], {}
    for feature in features:
        columns = [(trace, f"{name}.{feature}") for trace, name in members]
        series = [trace[column] for trace, column in columns]
        exact = not any(trace.scene.noise[trace.scene.index(column)] for trace, column in columns)
        values = tuple(np.unique(np.concatenate(series)).tolist())
        if exact and set(values) <= {0, 1}:
            flags.append(feature)
        if feature == HELD or any(column in _driven(trace.scene) for trace, column in columns):
            driven.append(feature)
        elif exact and 1 < len(values) <= _MOST_TRAIT_VALUES and not any(map(np.ptp, series)):
            traits[feature] = values
    scene, name = members[0][0].scene, members[0][1]
    model, body = scene.model, scene.bodies[name]
    return Kind(
        tuple(dict.fromkeys(name for _, name in members)),
        features,
        tuple(flags),
        tuple(driven),
        traits,
        shared([suffixes(trace.scene.joints, name) for trace, name in members]),
        shared([sites_of(trace.scene, name) for trace, name in members]),
        bool((model.body_rootid[model.dof_bodyid] == body).any()),
        float(model.body_subtreemass[body]),
        float(model.geom_friction[model.geom_bodyid == body, 0].max(initial=0.01)),
        float(model.dof_damping[model.dof_bodyid == body].max(initial=0.0)),
        float(model.dof_frictionloss[model.dof_bodyid == body].max(initial=0.0)),
        name not in scene.free and bool((model.dof_bodyid == body).any()),
    )


def _driven(scene: Scene) -> set[str]:
    return {*scene.inputs, *(own for thing in scene.things.values() for own in thing.switches)}
