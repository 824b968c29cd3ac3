"""A torque-controlled Panda in MuJoCo, with its fingers fixed and no contacts."""

import copy
import math
from functools import cache
from typing import Any, ClassVar

import mujoco
import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.builtin import builtin
from truetwin.robots.robot import spec_to_xml
from truetwin.worlds.pickup.rules import SEGMENTS, STEP_S

_TIP = "pinch"
_REST = np.array([0.0, -0.3, 0.0, -2.2, 0.0, 1.9, 0.785])
_REGION = np.array([[0.35, -0.35, 0.15], [0.65, 0.35, 0.6]])


class Panda:
    """See `rules.Plant`."""

    joints: ClassVar[int] = 7
    payload_range: ClassVar[tuple[float, float]] = (0.5, 2.0)
    torque_limit: ClassVar[tuple[float, ...]] = (87.0, 87.0, 87.0, 87.0, 12.0, 12.0, 12.0)

    def __init__(self, tip: Floats, mass_factors: Floats) -> None:
        self._model = model = copy.copy(_loadable_model())
        model.body_mass[model.jnt_bodyid] *= mass_factors
        model.body_inertia[model.jnt_bodyid] *= mass_factors[:, None]
        self._data = data = mujoco.MjData(model)
        self._site, self._jacobian = model.site(_TIP).id, np.zeros((3, model.nv))
        self.payload_kg = 0.0
        data.qpos = _REST
        for _ in range(30):
            gap = tip - self.tip()[0]
            data.qpos += np.linalg.pinv(self._jacobian) @ (gap / max(np.linalg.norm(gap) / 0.05, 1))

    @property
    def payload_kg(self) -> float:
        return float(self._model.body("payload").mass[0])

    @payload_kg.setter
    def payload_kg(self, mass_kg: float) -> None:
        self._model.body("payload").mass = mass_kg
        mujoco.mj_setConst(self._model, mujoco.MjData(self._model))

    @staticmethod
    def describe() -> dict[str, Any]:
        return {"model_xml": _nominal_xml(), "tip_site": _TIP, "rest_pose": _REST.copy()}

    @staticmethod
    def waypoints(rng: np.random.RandomState) -> Floats:
        points: list[Floats] = []
        while len(points) <= SEGMENTS:
            point = rng.uniform(*_REGION)
            if not points or 0.2 <= math.dist(point, points[-1]) <= 0.45:
                points.append(point)
        return np.array(points)

    def state(self) -> tuple[Floats, Floats]:
        return self._data.qpos.copy(), self._data.qvel.copy()

    def holding_torque(self) -> Floats:
        mujoco.mj_forward(self._model, self._data)
        return np.array(self._data.qfrc_bias)

    def advance(self, torques: Floats) -> bool:
        self._data.qfrc_applied = (torques[0] + 4 * torques[1] + torques[2]) / 6
        mujoco.mj_step(self._model, self._data)
        return bool(self._data.nefc)  # The joints' limits are the only constraints.

    def tip(self) -> tuple[Floats, Floats]:
        model, data = self._model, self._data
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_jacSite(model, data, self._jacobian, None, self._site)
        return data.site_xpos[self._site].copy(), self._jacobian @ data.qvel

    def coupling(self, acceleration: Floats) -> float:
        model, data = self._model, self._data
        mass = np.zeros((model.nv, model.nv))
        mujoco.mj_forward(model, data)
        mujoco.mj_fullM(model, data, mass)
        mujoco.mj_jacSubtreeCom(model, data, self._jacobian, 0)
        weight = -model.body_subtreemass[0] * model.opt.gravity @ self._jacobian
        np.fill_diagonal(mass, 0)
        return float(np.abs(mass @ acceleration + data.qfrc_bias - weight).max())

    def skeleton(self) -> Floats:
        tip = self.tip()[0]
        return np.vstack([np.zeros(3), self._data.xanchor, tip])[:, ::2]


@cache
def _nominal_xml() -> str:
    spec = builtin("panda").spec()
    fingers = [joint for joint in spec.joints if joint.name.startswith("gripper")]
    for element in (*spec.actuators, *spec.equalities, *fingers):
        spec.delete(element)
    spec.option.timestep, spec.option.integrator = STEP_S, mujoco.mjtIntegrator.mjINT_RK4
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    return spec_to_xml(spec)


@cache
def _loadable_model() -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(_nominal_xml())
    tip = spec.site(_TIP)
    tip.parent.add_body(
        name="payload",
        pos=tip.pos,
        ipos=[0, 0, 0],
        mass=1.0,
        inertia=[1e-9] * 3,
        explicitinertial=True,
    )
    return spec.compile()
