"""An episode frame by frame: where each thing was, and when a law's conditions held."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import mujoco
import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter1d

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.explore.discovery.laws import Above, Condition, Flag, Law, Near
from truetwin.explore.discovery.vocabulary import HEIGHT, TILT
from truetwin.explore.lab.scene import Scene
from truetwin.explore.lab.trace import Trace

_SMOOTHING, _DOUBTED, _JUMP = 5, 4.0, 3.0  # frames; and standard errors, twice
_FAR_M = 10.0


class Footage:
    """`values` are (frames, columns), as free of noise as they can be made."""

    def __init__(self, scene: Scene, values: Floats) -> None:
        self.scene, self.values, self.states = scene, values, scene.states(values)
        model, data = scene.model, mujoco.MjData(scene.model)
        bodies, origins, centres, axes, sites = list(scene.bodies.values()), [], [], [], []
        for qpos in self.states[:, : model.nq]:
            data.qpos = qpos
            mujoco.mj_kinematics(model, data)
            origins.append(data.xpos[bodies])
            centres.append(data.xipos[bodies])
            axes.append(data.xmat[bodies])
            sites.append(data.site_xpos.copy())
        self._sites = np.array(sites)
        self._origins = dict(zip(scene.bodies, np.swapaxes(origins, 0, 1), strict=True))
        self.centres_m = dict(zip(scene.bodies, np.swapaxes(centres, 0, 1), strict=True))
        rows = np.reshape(axes, (len(values), -1, 3, 3)).transpose(1, 0, 3, 2)
        self.axes: dict[str, Floats] = dict(zip(scene.bodies, rows, strict=True))

    @classmethod
    def of(cls, trace: Trace, predicted: Floats) -> "Footage":
        """Trust a model's predictions, which have no noise, until the observations refute them."""
        scene, observed = trace.scene, trace.observed[: len(predicted)]
        errors = scene.difference(observed, predicted := np.nan_to_num(predicted))
        smooth = uniform_filter1d(errors, _SMOOTHING, axis=0, mode="reflect")
        wrong = np.abs(smooth) * np.sqrt(_SMOOTHING) > _DOUBTED * scene.noise
        wrong = binary_dilation(wrong, np.ones((_SMOOTHING, 1), bool))
        mended = np.where(np.abs(errors - smooth) > _JUMP * scene.noise, errors, smooth)
        return cls(scene, np.where(scene.noise > 0, predicted + wrong * mended, observed))

    def __len__(self) -> int:
        return len(self.values)

    def names(self, kind: str) -> list[str]:
        """Return the things of a kind."""
        return [name for name, thing in self.scene.things.items() if thing.kind == kind]

    def pairs(self, subject: str, other: str) -> Iterator[tuple[str, str]]:
        """Yield the things that a law about two kinds is applied to. The other may be ""."""
        for name in self.names(subject):
            yield from (
                (name, own) for own in (self.names(other) if other else [""]) if own != name
            )

    def point_m(self, name: str, site: str = "") -> Floats:
        """Return (frames, 3) for a thing's site, or its origin."""
        if not site:
            return np.asarray(self._origins[name])
        sites = self.scene.sites
        return np.asarray(self._sites[:, sites.get(f"{name}.{site}", sites.get(site))])

    def offset_m(self, name: str, other: str) -> Floats:
        """Return (frames, 3): a thing's origin in another's frame."""
        line = self.point_m(name) - self.point_m(other)
        return np.asarray(np.einsum("fij,fj->fi", self.axes[other], line))

    def reading(self, name: str, reading: str) -> Floats:
        """Return a feature, a joint, the height or the tilt."""
        if reading == TILT:
            return np.asarray(np.arccos(self.axes[name][:, 2, 2].clip(-1, 1)))
        if reading == HEIGHT:
            return self.point_m(name)[:, 2]
        return self.values[:, self.scene.index(f"{name}.{reading}")]

    def measure(self, condition: Condition, name: str, other: str) -> Floats:
        """Return what a condition looks at: a flag, a reading, a distance or a contact."""
        if isinstance(condition, Flag | Above):
            thing = condition.name or {"subject": name, "other": other}[condition.who]
            if thing not in self.scene.things:
                return np.full(len(self), np.nan)
            return self.reading(
                thing, condition.feature if isinstance(condition, Flag) else condition.reading
            )
        if (name := condition.name or name) not in self.scene.things:
            return np.full(len(self), np.nan)
        if not isinstance(condition, Near):
            pair = frozenset((self.scene.bodies[name], self.scene.bodies[other]))
            return np.array([pair in own for own in self._contacts], float)
        line = self.point_m(name, condition.own_site) - self.point_m(other, condition.other_site)
        if condition.measure == "beam":
            aside, ahead, _ = np.einsum("fij,fj->if", self.axes[other], line)
            return np.where(ahead > 0, np.abs(aside), _FAR_M)
        line = line[:, : 2 if condition.measure == "level" else 3]
        return np.asarray(np.sqrt(np.einsum("fi,fi->f", line, line)))

    def acts(self, law: Law, name: str, other: str) -> Bools:
        """Return the frames in which a law's conditions have held for long enough."""
        gate, numbers = np.ones(len(self), bool), law.numbers
        for own in law.when:
            gate &= holds(own, self.measure(own, name, other), numbers)
        if law.timing in ("in all", "once"):
            return np.asarray((gate | (law.timing == "once")) & (gate.cumsum() >= numbers["steps"]))
        return run_lengths(gate) >= numbers.get("steps", 1)

    @cached_property
    def _contacts(self) -> list[set[frozenset[int]]]:
        model, data, found = self.scene.model, mujoco.MjData(self.scene.model), []
        for qpos in self.states[:, : model.nq]:
            data.qpos = qpos
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            roots = model.body_rootid[model.geom_bodyid[data.contact.geom]].tolist()
            found.append(set(map(frozenset, roots)))
        return found


class Moment(NamedTuple):
    """One frame of an episode, and the things that a law is about there. `other` may be ""."""

    footage: Footage
    name: str
    other: str
    frame: int


def first_act(law: Law, footage: Footage) -> Moment | None:
    """Return where a law first acts; if on several pairs at once, then on the closest."""
    acts = [
        (int(frames[0]), float(footage.measure(Near(), *pair)[frames[0]]) if pair[1] else 0, pair)
        for pair in footage.pairs(law.subject, law.other)
        if len(frames := np.flatnonzero(footage.acts(law, *pair)))
    ]
    frame, _, pair = min(acts, key=lambda own: own[:2], default=(0, 0, None))
    return pair and Moment(footage, *pair, frame)


def holds(condition: Condition, measured: Floats, numbers: Mapping[str, float]) -> Bools:
    """Return where a condition holds, given what `Footage.measure` returned for it."""
    if isinstance(condition, Near):
        return np.asarray(measured < numbers["reach"])
    limit = numbers["threshold"] if isinstance(condition, Above) else 0.5
    return np.asarray(measured > limit if getattr(condition, "wanted", True) else measured <= limit)


def run_lengths(gate: Bools) -> Ints:
    """Count the frames in a row, up to each, for which a gate has been open."""
    frames = np.arange(gate.shape[-1])
    return np.asarray(frames - np.maximum.accumulate(np.where(gate, -1, frames), axis=-1))
