"""What laws can be about: the kinds of thing in the recordings, and what each kind has."""

import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from truetwin.explore.discovery.language.laws import Law, Theory
from truetwin.explore.lab.scene import HELD, Scene
from truetwin.explore.lab.trace import Trace

_MOST_TRAIT_VALUES = 8
_TOUCHING_M = 0.002


@dataclass(frozen=True)
class Kind:
    """Only what every thing of the kind has, in every scene."""

    names: tuple[str, ...]
    features: tuple[str, ...]
    flags: tuple[str, ...]  # the features that are exactly 0 or 1
    driven: tuple[str, ...]  # those that buttons, inputs or the hand set
    traits: Mapping[str, tuple[float, ...]]  # those that never change, and tell things apart
    joints: tuple[str, ...]
    hinges: tuple[str, ...]  # among the joints
    sites: tuple[str, ...]
    free: bool
    oriented: bool
    slides: bool  # It is free, and no ball.
    is_button: bool  # Its flag only mirrors that of a device which it switches.
    settings: Mapping[str, float]  # the engine's parameters, as the scene has them

    @property
    def movable(self) -> bool:
        """Whether it has any joint."""
        return self.free or bool(self.joints)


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


def kind_of(role: str, name: str, law: Law, kinds: Vocabulary) -> Kind | None:
    """Return the kind of a law's subject or other, or of a thing that it names."""
    if role == "named":
        return next((own for own in kinds.values() if name in own.names), None)
    return kinds.get(law.other if role == "other" else law.subject)


def adapted(theory: Theory, kinds: Vocabulary) -> Theory:
    """Drop the laws that speak of what some thing lacks, and give each new trait an amount."""
    return tuple(with_every_case(law, kinds) for law in theory if _is_sayable(law, kinds))


def with_every_case(law: Law, kinds: Vocabulary) -> Law:
    """Return a law with an amount for each value of its trait, or each name, that has been seen."""
    if law.per is None or not (kind := kind_of(law.per.parts[0].name, "", law, kinds)):
        return law
    usual = law.sign * statistics.geometric_mean(map(abs, law.amounts))
    if not (cases := kind.traits.get(law.per.text) if law.per.text else kind.names):
        return replace(law, per=None, cases=(), amounts=(usual,))
    known = dict(zip(law.cases, law.amounts, strict=False))
    return replace(law, cases=cases, amounts=tuple(known.get(own, usual) for own in cases))


def _is_sayable(law: Law, kinds: Vocabulary) -> bool:
    needs = [
        (kind_of(node.parts[0].name, node.parts[0].text, law, kinds), node.text)
        for node in law.nodes()
        if node.form.takes[:1] == ("thing",)
    ]
    return all(
        kind and word in ("", "x", "y", "z", *kind.features, *kind.joints, *kind.sites)
        for kind, word in needs
    )


def _kind(members: Sequence[tuple[Trace, str]]) -> Kind:
    def shared(lists: Sequence[Sequence[str]]) -> tuple[str, ...]:
        return tuple(own for own in lists[0] if all(own in others for others in lists))

    def suffixes(columns: Iterable[str], name: str) -> list[str]:
        return [own.removeprefix(f"{name}.") for own in columns if own.startswith(f"{name}.")]

    features = shared([suffixes(trace.scene.slots, name) for trace, name in members])
    flags, driven, traits = [], [], dict[str, tuple[float, ...]]()
    for feature in features:
        columns = [(trace, f"{name}.{feature}") for trace, name in members]
        series = [(own := trace[column])[np.isfinite(own)] for trace, column in columns]
        exact = not any(trace.scene.noise[trace.scene.index(column)] for trace, column in columns)
        values = tuple(np.unique(np.concatenate(series)).tolist())
        if exact and set(values) <= {0, 1}:
            flags.append(feature)
        if feature == HELD or any(column in _driven(trace.scene) for trace, column in columns):
            driven.append(feature)
        elif exact and 1 < len(values) <= _MOST_TRAIT_VALUES:
            traits |= {feature: values} if all(len(set(own)) < 2 for own in series) else {}
    trace, name = members[0]
    scene, joints = trace.scene, shared([suffixes(t.scene.joints, n) for t, n in members])
    model, body, thing = scene.model, scene.bodies[name], scene.things[name]
    dofs, geoms = model.body_rootid[model.dof_bodyid] == body, model.geom_bodyid == body
    return Kind(
        tuple(dict.fromkeys(name for _, name in members)),
        features,
        tuple(flags),
        tuple(driven),
        traits,
        joints,
        tuple(own for own in joints if scene.unit(f"{name}.{own}") == "rad"),
        shared([sites_of(trace.scene, name) for trace, name in members]),
        name in scene.free,
        thing.oriented,
        name in scene.free and (model.geom_type[geoms] != mujoco.mjtGeom.mjGEOM_SPHERE.value).any(),
        any(column.rpartition(".")[0] != name for column in thing.switches),
        {
            "mass": float(model.body_mass[body]),
            "friction": _friction(trace, body),
            "damping": float(model.dof_damping[dofs].max(initial=0.0)),
            "joint_friction": float(model.dof_frictionloss[dofs].max(initial=0.0)),
        },
    )


def _friction(trace: Trace, body: int) -> float:
    """Return that of what a thing first stands on, since both geoms have a say."""
    scene, seen = trace.scene, trace.observations[0]
    model, data = scene.model, mujoco.MjData(scene.model)
    known = {c: own for c, own in zip(scene.columns, seen, strict=True) if np.isfinite(own)}
    data.qpos = scene.state(known)[: model.nq]
    for name, (address, _) in scene.free.items():
        data.qpos[address + 2] -= _TOUCHING_M + 3 * scene.noise[scene.index(f"{name}.z")]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    met = data.contact.friction[(model.geom_bodyid[data.contact.geom] == body).any(axis=1), 0]
    own = model.geom_friction[model.geom_bodyid == body, 0]
    return float((met if len(met) else own).max(initial=0.01))


def _driven(scene: Scene) -> set[str]:
    return {*scene.inputs, *(own for thing in scene.things.values() for own in thing.switches)}
