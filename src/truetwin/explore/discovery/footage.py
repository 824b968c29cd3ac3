"""An episode frame by frame: where each thing was, and how it moved."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import mujoco
import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.explore.lab.scene import Scene

_NEARLY, _LEAST_GAP_M, _FACING = 3.0, 0.002, 0.5  # times the noise; a length; and a cosine


class Poses(NamedTuple):
    """Each is (frames, bodies or sites, ...)."""

    origins_m: Floats
    centres_m: Floats
    axes: Floats  # a body's own, as rows
    sites_m: Floats


@dataclass(frozen=True, eq=False)
class Footage:
    """`values` are (frames, columns), as free of noise as they can be made."""

    scene: Scene
    values: Floats
    times_s: Floats
    qvel: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    actions: Floats = field(default_factory=lambda: np.zeros((0, 0)))  # that led to each frame
    # (frames, nv): the acceleration that all forces but gravity and contacts give.
    felt: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    welded: tuple[frozenset[str], ...] = ()  # pairs of things, at any time

    def __len__(self) -> int:
        return len(self.values)

    def names(self, kind: str) -> list[str]:
        """Return the things of a kind."""
        return [name for name, thing in self.scene.things.items() if thing.kind == kind]

    def column(self, name: str, word: str) -> Floats:
        """Return a thing's feature or joint."""
        return self.values[:, self.scene.index(f"{name}.{word}")]

    def point_m(self, name: str, site: str = "") -> Floats:
        """Return (frames, 3) for a thing's site, or its origin."""
        sites, poses = self.scene.sites, self.poses
        if not site:
            return poses.origins_m[:, self.scene.bodies[name]]
        return poses.sites_m[:, sites[f"{name}.{site}" if f"{name}.{site}" in sites else site]]

    def offset_m(self, name: str, other: str) -> Floats:
        """Return (frames, 3): a thing's origin in another's frame."""
        axes = self.poses.axes[:, self.scene.bodies[other]]
        return np.asarray(np.einsum("fij,fj->fi", axes, self.point_m(name) - self.point_m(other)))

    def weight_borne_n(self, name: str) -> Floats:
        """Return a free thing's weight in the frames in which it stands on something, or 0."""
        model, (_, dof) = self.scene.model, self.scene.free[name]
        weight_n = -model.opt.gravity[2] * model.body_subtreemass[self.scene.bodies[name]]
        return np.asarray(weight_n * self.blocked[0, :, dof + 2])

    def felt_per_kg(self, name: str) -> Floats:
        """Return (frames, nv): the efforts that one more kilogram of a thing would take up."""
        model, body = self.scene.model, self.scene.bodies[name]
        moving, turning = np.split(self.jacobians[name], 2, axis=1)
        radius_m2 = model.body_inertia[body].mean() / max(model.body_mass[body], 1e-12)
        inertia = (moving**2).sum(axis=1) + radius_m2 * (turning**2).sum(axis=1)
        return np.asarray(inertia * self.felt)

    @cached_property
    def poses(self) -> Poses:
        """Where all bodies and sites were."""
        frames = [
            [own.copy() for own in (data.xpos, data.xipos, data.xmat, data.site_xpos)]
            for data in self._posed(self.scene.model)
        ]
        origins_m, centres_m, turns, sites_m = map(np.array, zip(*frames, strict=True))
        return Poses(origins_m, centres_m, turns.reshape(len(self), -1, 3, 3).mT, sites_m)

    @cached_property
    def jacobians(self) -> dict[str, Floats]:
        """(frames, 6, nv) for each thing: how its centre moves and turns with each dof."""
        model, bodies = self.scene.model, self.scene.bodies
        found = {name: np.zeros((len(self), 6, model.nv)) for name in bodies}
        moving = [name for name, body in bodies.items() if model.body_dofnum[body]]
        for k, data in enumerate(self._posed(model)):
            mujoco.mj_comPos(model, data)
            for name in moving:
                own = found[name][k]
                mujoco.mj_jacBodyCom(model, data, own[:3], own[3:], bodies[name])
        return found

    @cached_property
    def contacts(self) -> list[set[frozenset[int]]]:
        """The pairs of root bodies that touch in each frame."""
        model, found = self.scene.model, []
        for data in self._posed(model):
            mujoco.mj_collision(model, data)
            roots = model.body_rootid[model.geom_bodyid[data.contact.geom]].tolist()
            found.append(set(map(frozenset, roots)))
        return found

    @cached_property
    def blocked(self) -> Bools:
        """(2, frames, nv): whether something is in a dof's way, downwards and then upwards."""
        scene, model = self.scene, copy.copy(self.scene.model)
        lengths = [k for k, own in enumerate(scene.columns) if scene.unit(own) == "m"]
        model.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_OVERRIDE.value
        model.opt.o_margin = max(_NEARLY * scene.noise[lengths].max(initial=0), _LEAST_GAP_M)
        found, own = np.zeros((2, len(self), model.nv), bool), np.zeros((3, model.nv))
        turning = [dof + 5 for _, dof in scene.free.values()]
        for k, data in enumerate(self._posed(model)):
            mujoco.mj_comPos(model, data)
            mujoco.mj_collision(model, data)
            bodies = model.geom_bodyid[data.contact.geom]
            for j in np.unique(data.contact.geom @ [model.ngeom, 1], return_index=True)[1]:
                for sign, body in zip((-1, 1), bodies[j], strict=True):
                    if model.body_weldid[body]:
                        mujoco.mj_jac(model, data, own, None, data.contact.pos[j], body)
                        parting = sign * data.contact.frame[j, :3] @ own
                        least = _FACING * np.sqrt((own * own).sum(axis=0)) + 1e-9
                        found[:, k] |= [parting > least, parting < -least]
        found[:, :, turning] = False
        for column, (_, dof) in scene.joints.items():
            if model.jnt_limited[joint := model.dof_jntid[dof]]:
                gaps = self.values[:, (k := scene.index(column))] - model.jnt_range[joint, :, None]
                found[:, :, dof] |= gaps * [[1], [-1]] < _NEARLY * scene.noise[k]
        return found

    def _posed(self, model: mujoco.MjModel) -> Iterator[Any]:
        data = mujoco.MjData(model)
        for data.qpos[:] in self.scene.states(self.values)[:, : model.nq]:
            mujoco.mj_kinematics(model, data)
            yield data


def axes_of(scene: Scene, name: str, joints: Sequence[str] | None = None) -> list[tuple[int, int]]:
    """Return the column and the dof of each way in which a thing is followed: on these joints."""
    own = (column for column in scene.joints if column.rpartition(".")[0] == name)
    columns = own if joints is None else (f"{name}.{joint}" for joint in joints)
    found = [(column, scene.joints[column][1]) for column in columns]
    if name in scene.free:
        first, yaws = scene.free[name][1], scene.things[name].oriented
        words = {"x": 0, "y": 1, "z": 2} | ({"yaw": 5} if yaws else {})
        found = [(f"{name}.{word}", first + k) for word, k in words.items()] + found
    return [(scene.index(column), dof) for column, dof in found]
