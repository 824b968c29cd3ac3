"""MuJoCo, one step at a time, with welds, and with a memory of steps already taken."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.errors import WorkbenchError
from truetwin.explore.lab.scene import Scene

DIVERGES = "Look for a force that is NaN or huge, or shorten the MJCF's timestep."

_STATE = int(mujoco.mjtState.mjSTATE_INTEGRATION)
_DIVERGED = int(mujoco.mjtWarning.mjWARN_BADQACC)
_REMEMBERED_BYTES = 128 * 2**20
_STILL = 1e-6  # m/s or rad/s, for each second of a step's length


class Memo:
    """States by a hash of all that led to them.

    Candidates of a fit mostly share their physics, wholly if they differ only in a rate of filling,
    and up to the first force otherwise. Those steps are looked up, and only the hooks run again.
    """

    def __init__(self) -> None:
        self._states: OrderedDict[int, Floats] = OrderedDict()
        # To make these anew takes as long as a short replay.
        self.spares: dict[Scene, mujoco.MjData] = {}

    def __deepcopy__(self, _: object) -> "Memo":
        return self

    def get(self, history: int) -> Floats | None:
        """Return the state after a history, if it is known."""
        if (state := self._states.get(history)) is not None:
            self._states.move_to_end(history)
        return state

    def put(self, history: int, state: Floats) -> None:
        """Remember a state, and forget the least used if memory is short."""
        self._states[history] = state
        if len(self._states) * state.nbytes > _REMEMBERED_BYTES:
            self._states.popitem(last=False)


class Engine:
    """Whoever changes `model` or `data`, other than forces and controls, must call `note`."""

    def __init__(self, scene: Scene, qpos: Floats, memo: Memo | None) -> None:
        self.scene, self.memo, self.diverged = scene, memo, False
        self.driven = False  # whether the joints' forces are ours to clear, and not a model's own
        spare = memo.spares.pop(scene, None) if memo else None
        self.data = spare or mujoco.MjData(copy.copy(scene.model))
        self.model = self.data.model
        self._history = hash(scene)
        self._resting: int | None = None  # the history and inputs under which nothing moves
        self._still_with: Floats | None = None  # the activations, if nothing moved a step ago
        self._welds: dict[frozenset[int], int] = {}
        self._spare = [k for k in range(self.model.neq) if "truetwin.weld" in self.model.eq(k).name]
        self._touching: dict[frozenset[int], float] | None = None
        # Parameters by name and body: those that last, those for one step, and those in force.
        self._lasting, self._brief, self._set = (dict[tuple[str, int], float]() for _ in range(3))
        self.before_substep: Callable[[], None] | None = None  # It needs `memo` to be None.
        self.put(qpos, self.data.qvel)

    def retire(self) -> None:
        """Leave the model and its data to the next engine, unless others may have changed them."""
        if self.memo:
            for key in list(self._set):
                self._apply(*key, None)
            mujoco.mj_resetData(self.model, self.data)
            self.memo.spares[self.scene] = self.data

    def note(self, *change: Hashable) -> None:
        """Record a change, so that steps remembered without it are not used."""
        self._history = hash((self._history, repr(change)))

    def put(self, qpos: Floats, qvel: Floats) -> None:
        """Set the positions and velocities."""
        self.data.qpos, self.data.qvel = qpos, qvel
        self.note(self.data.qpos.tobytes(), self.data.qvel.tobytes())
        self._refresh()

    def advance(self) -> None:
        """Run one step under the present forces and controls, and then clear the forces.

        A step in which nothing can move is left out. So plans that differ only in how long they
        wait share a history, too.
        """
        data, time_s = self.data, self.data.time
        if self._brief or self._set != self._lasting:
            wanted, self._brief = self._lasting | self._brief, {}
            for key in sorted(wanted | self._set):
                self._apply(*key, wanted.get(key))
        inputs = data.xfrc_applied.tobytes(), data.qfrc_applied.tobytes(), data.ctrl.tobytes()
        if (history := hash((self._history, inputs))) != self._resting or not self.memo:
            self._step(history)
            self._resting = hash((history, inputs)) if self.memo and self._stays_still() else None
        data.time = time_s + self.scene.period_s
        data.xfrc_applied.fill(0)
        if self.driven:
            data.qfrc_applied.fill(0)

    def depths_m(self) -> dict[frozenset[int], float]:
        """Return how deeply each pair of touching things overlaps, by their root bodies."""
        if self._touching is None:
            mujoco.mj_collision(self.model, self.data)
            contact, self._touching = self.data.contact, {}
            roots = self.model.body_rootid[self.model.geom_bodyid[contact.geom]].tolist()
            for pair, gap_m in zip(map(frozenset, roots), contact.dist.tolist(), strict=True):
                self._touching[pair] = max(self._touching.get(pair, 0.0), -gap_m)
        return self._touching

    @property
    def has_welds(self) -> bool:
        """Whether any weld is in use."""
        return bool(self._welds)

    def is_welded(self, body: int, other: int) -> bool:
        """Tell whether one weld joins two bodies."""
        return frozenset((body, other)) in self._welds

    def is_joined(self, body: int, other: int) -> bool:
        """Tell whether welds join two bodies, perhaps through others or through the ground."""
        roots = self.model.body_weldid  # Bodies without joints share the world's.
        reached, links = {roots[body]}, [{roots[own] for own in pair} for pair in self._welds]
        for _ in links:
            reached = reached.union(*(own for own in links if own & reached))
        return roots[other] in reached

    def weld(self, body: int, other: int, position_m: Floats, quaternion: Floats) -> None:
        """Hold `body` to `other` from now on, as if it stood at this pose in the world."""
        if self.is_welded(body, other):
            return
        if not self._spare:
            raise WorkbenchError("A scene has two welds for each moving thing, and all are in use.")
        model, data = self.model, self.data
        weld = self._welds[frozenset((body, other))] = self._spare.pop()
        inverse, relative = np.empty(4), np.empty(7)
        mujoco.mju_negQuat(inverse, quaternion)
        mujoco.mju_rotVecQuat(relative[:3], data.xpos[other] - position_m, inverse)
        mujoco.mju_mulQuat(relative[3:], inverse, data.xquat[other])
        model.eq_obj1id[weld], model.eq_obj2id[weld] = body, other
        model.eq_data[weld, :10], data.eq_active[weld] = [0, 0, 0, *relative], True
        self.note(body, other, relative.tobytes())

    def unweld(self, body: int, other: int) -> None:
        """Part two bodies, if they are welded."""
        if (weld := self._welds.pop(frozenset((body, other)), None)) is not None:
            self.data.eq_active[weld] = False
            self._spare.append(weld)
            self.note(body, other)

    def set(self, setting: str, body: int, value: float, briefly: bool) -> None:
        """Change a mass, friction, joint_friction or damping: for good, or for the next step."""
        (self._brief if briefly else self._lasting)[setting, body] = value
        if not briefly:
            self._apply(setting, body, value)

    def _apply(self, setting: str, body: int, value: float | None) -> None:
        """None brings back the scene's value."""
        if self._set.get((setting, body)) == value:
            return
        model, usual = self.model, self.scene.model

        def put(array: str, places: object, new: object) -> None:
            getattr(model, array)[places] = getattr(usual, array)[places] if value is None else new

        dofs = np.flatnonzero(model.body_rootid[model.dof_bodyid] == body)
        if setting == "mass":
            share = (value or 0) / max(usual.body_mass[body], 1e-12)
            put("body_inertia", body, usual.body_inertia[body] * share)
            put("body_mass", body, value)
            mujoco.mj_setConst(model, self.scene.scratch)
        elif setting == "friction":
            geoms = model.geom_bodyid == body
            put("geom_friction", (geoms, 0), value)
            put("geom_priority", geoms, np.maximum(usual.geom_priority[geoms], 1))
        elif setting == "joint_friction":
            put("dof_frictionloss", dofs, value)
        else:
            is_free = model.jnt_type[model.dof_jntid[dofs[:1]]] == mujoco.mjtJoint.mjJNT_FREE.value
            put("dof_damping", dofs[:3] if is_free.any() else dofs, value)
        if value is None:
            del self._set[setting, body]
        else:
            self._set[setting, body] = value
        self.note(setting, body, value)

    def _step(self, history: int) -> None:
        model, data, memo, self._history = self.model, self.data, self.memo, history
        if memo and (known := memo.get(history)) is not None:
            mujoco.mj_setState(model, data, known, _STATE)
        elif not self.diverged:
            if self.before_substep:
                for _ in range(self.scene.substeps):
                    self.before_substep()
                    mujoco.mj_step(model, data)
            else:
                mujoco.mj_step(model, data, self.scene.substeps)
            self.diverged = data.warning[_DIVERGED].number > 0
            if memo and not self.diverged:
                state = np.empty(mujoco.mj_stateSize(model, _STATE))
                mujoco.mj_getState(model, data, state, _STATE)
                memo.put(history, state)
        self._refresh()

    def _stays_still(self) -> bool:
        """Tell whether nothing moved at either end of a step, and no command is on its way."""
        least, before, data = _STILL * self.scene.period_s, self._still_with, self.data
        still = max(map(abs, data.qvel.tolist()), default=0.0) < least and not self.model.nhistory
        self._still_with = data.act.copy() if still else None
        return still and before is not None and bool((np.abs(data.act - before) < least).all())

    def _refresh(self) -> None:
        mujoco.mj_kinematics(self.model, self.data)
        self._touching = None
