"""A controller's own model of a serial arm, built from its `spec`."""

import copy
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import mujoco
import numpy as np
from scipy.linalg import lapack

from truetwin.core.arrays import Floats

Spec = Mapping[str, Any]

_TWO_LINKS = """<mujoco><compiler angle="radian"/><option gravity="0 {down} 0"/><worldbody>
<body><joint damping="{b[0]}"/>
  <inertial pos="{c[0]} 0 0" mass="{m[0]}" diaginertia="{i[0]} {i[0]} {i[0]}"/>
  <body pos="{l[0]} 0 0"><joint damping="{b[1]}" range="-{limit} {limit}"/>
    <inertial pos="{c[1]} 0 0" mass="{m[1]}" diaginertia="{i[1]} {i[1]} {i[1]}"/>
    <site name="tip" pos="{l[1]} 0 0"/>
</body></body></worldbody></mujoco>"""
_DAMPING_M = 0.01  # keeps joint speeds finite near a singular pose


class ArmModel:
    """Rigid-body dynamics with adjustable masses. `place` sets the state that the rest is about.

    A spec gives either two links in a plane, or `model_xml` and `tip_site`.
    """

    def __init__(self, spec: Spec) -> None:
        xml = spec["model_xml"] if "model_xml" in spec else _two_links(spec)
        self._model = model = copy.copy(_with_payload(xml, spec.get("tip_site", "tip")))
        self._data = mujoco.MjData(model)
        self.joints, self.axes = model.nv, 3 if "model_xml" in spec else 2
        self.limits = np.where(model.jnt_limited[:, None], model.jnt_range, [-np.inf, np.inf])
        self._links, self._payload = model.jnt_bodyid.copy(), model.body("payload").id
        self._link_masses = model.body_mass[self._links], model.body_inertia[self._links]
        self._factors, self._carries = np.ones(self.joints), np.triu(np.ones((self.joints,) * 2))
        # A link's own wrench is what its parent gives it, less what it gives its children.
        self._own_wrench = np.eye(model.nbody)[self._links] - (
            model.body_parentid == self._links[:, None]
        )
        self._jacobian, self._mass = np.zeros((3, self.joints)), np.zeros((self.joints,) * 2)
        self.load(0.0)

    def load(self, payload_kg: float, link_factors: Floats | None = None) -> None:
        """Set the point mass at the tip, and each link's mass as a multiple of the spec's."""
        model = self._model
        model.body_mass[self._payload] = payload_kg
        if link_factors is not None:
            self._factors = link_factors
            model.body_mass[self._links] = self._link_masses[0] * link_factors
            model.body_inertia[self._links] = self._link_masses[1] * link_factors[:, None]

    def place(self, q: Floats, qd: Floats) -> None:
        """Move the model to a state."""
        self._data.qpos, self._data.qvel = q, qd
        mujoco.mj_fwdPosition(self._model, self._data)
        mujoco.mj_fwdVelocity(self._model, self._data)

    def mass(self) -> Floats:
        """Return M of M qdd + n = tau."""
        mujoco.mj_fullM(self._model, self._data, self._mass)
        return self._mass.copy()

    def bias(self) -> Floats:
        """Return n: gravity, Coriolis and viscous torques."""
        return np.asarray(self._data.qfrc_bias - self._data.qfrc_passive)

    def mean_acceleration(
        self, q: Floats, qd: Floats, guess: Floats, torque: Floats, span_s: float
    ) -> Floats:
        """Return qdd over a short span, given a guess of it. The arm is left at its middle."""
        self.place(q + span_s / 2 * qd + span_s**2 / 6 * guess, qd + span_s / 2 * guess)
        result = np.empty((1, self.joints))
        mujoco.mj_solveM(self._model, self._data, result, (torque - self.bias())[None])
        return np.asarray(result[0])

    def tip(self) -> tuple[Floats, Floats, Floats]:
        """Return the tip's position, its Jacobian J, and its acceleration at qdd = 0."""
        model, data, body = self._model, self._data, self._payload
        point = data.xpos[body]
        mujoco.mj_jacDot(model, data, self._jacobian, None, point, body)
        drift = self._jacobian @ data.qvel
        mujoco.mj_jac(model, data, self._jacobian, None, point, body)
        return point[: self.axes].copy(), self._jacobian[: self.axes].copy(), drift[: self.axes]

    def mass_slopes(self, qdd: Floats) -> Floats:
        """Return how the torque for qdd grows with the payload and each link's factor."""
        model, data = self._model, self._data
        _, jacobian, drift = self.tip()
        payload = (jacobian @ qdd + drift - model.opt.gravity[: self.axes]) @ jacobian
        data.qacc = qdd
        mujoco.mj_rnePostConstraint(model, data)
        links = data.cdof @ (self._own_wrench @ data.cfrc_int).T * self._carries / self._factors
        return np.concatenate([payload[:, None], links], axis=1)

    def state_slopes(self, qdd: Floats) -> Floats:
        """Return how the torque for qdd grows with q and qd, (joints, 2 joints). Call it last."""
        slopes = np.empty((2 * self.joints, self.joints))
        by_q, by_qd = slopes[: self.joints], slopes[self.joints :]
        self._data.qacc = qdd
        unused = [None] * 5
        mujoco.mjd_inverseFD(self._model, self._data, 1e-6, False, by_q, by_qd, *unused)
        return slopes.T


def damped_inverse(jacobian: Floats) -> Floats:
    """Return the map from the tip's motion to the least motion of the joints that gives it."""
    unit = np.eye(len(jacobian))
    inverse = lapack.dposv(jacobian @ jacobian.T + _DAMPING_M**2 * unit, unit)[1]
    # One step of refinement leaves no damping to speak of in ordinary poses.
    return np.asarray(jacobian.T @ (inverse + _DAMPING_M**2 * inverse @ inverse))


def _two_links(spec: Spec) -> str:
    keys = {
        "l": "link_length",
        "m": "link_mass",
        "c": "link_com",
        "i": "link_inertia",
        "b": "friction",
    }
    pairs = {short: [float(x) for x in spec[key]] for short, key in keys.items()}
    return _TWO_LINKS.format(
        down=-float(spec["gravity"]), limit=float(spec["elbow_limit"]), **pairs
    )


@lru_cache(maxsize=4)
def _with_payload(xml: str, tip_site: str) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(xml)
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER  # for mjd_inverseFD
    tip = spec.site(tip_site)
    body = tip.parent.add_body(name="payload", pos=tip.pos, ipos=[0, 0, 0], explicitinertial=True)
    body.mass, body.inertia = 1.0, [1e-9] * 3
    return spec.compile()
