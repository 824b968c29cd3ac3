"""Joints that a model's equality constraints make follow others."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from numpy.polynomial import Polynomial
from numpy.polynomial.polynomial import polyval

from truetwin.core.arrays import Floats


@dataclass(frozen=True)
class Mimic:
    """A joint's position is `multiplier` times that of a driven joint, plus `offset`."""

    leader: int
    multiplier: float
    offset: float
    curve: Polynomial  # of the leader's position; exact, unless it reverses a curved constraint
    curved: bool = False  # The constraint has higher powers, which the line leaves out.


def mimics_of(model: mujoco.MjModel, driven: Collection[int]) -> dict[int, Mimic]:
    """Return the other joints that follow the driven ones, directly or in a chain, by id."""
    on_joints = model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)
    rules = []
    for k in np.flatnonzero(on_joints & (model.eq_obj2id >= 0) & (model.eq_active0 != 0)):
        first, second = int(model.eq_obj1id[k]), int(model.eq_obj2id[k])
        constant, slope, *powers = model.eq_data[k, :5].tolist()
        # MuJoCo's polynomial is between the joints' distances from their reference positions.
        first_ref, second_ref = model.qpos0[model.jnt_qposadr[[first, second]]].tolist()
        offset = first_ref + constant - slope * second_ref
        curve = Polynomial([first_ref + constant, slope, *powers])(Polynomial([-second_ref, 1]))
        rules.append((first, Mimic(second, slope, offset, curve, any(powers))))
        if slope:
            line = Polynomial([-offset / slope, 1 / slope])
            rules.append((second, Mimic(first, 1 / slope, -offset / slope, line, any(powers))))

    known = _following_themselves(driven)
    while ready := [(j, rule) for j, rule in rules if rule.leader in known and j not in known]:
        joint, rule = ready[0]
        via = known[rule.leader]
        offset = rule.multiplier * via.offset + rule.offset
        multiplier, curve = rule.multiplier * via.multiplier, rule.curve(via.curve)
        known[joint] = Mimic(via.leader, multiplier, offset, curve, rule.curved or via.curved)
    return {joint: mimic for joint, mimic in known.items() if joint not in driven}


def _following_themselves(joints: Collection[int]) -> dict[int, Mimic]:
    return {joint: Mimic(joint, 1.0, 0.0, Polynomial([0, 1])) for joint in joints}


class Mimicry:
    """Some driven joints of a model, together with those that mimic them."""

    def __init__(self, model: mujoco.MjModel, driven: Sequence[int]) -> None:
        mimics = _following_themselves(driven) | mimics_of(model, driven)
        self._qpos0 = model.qpos0
        self._qpos, self.dofs = model.jnt_qposadr[list(mimics)], model.jnt_dofadr[list(mimics)]
        self._leaders = [list(driven).index(mimic.leader) for mimic in mimics.values()]
        curves = [mimic.curve.trim().coef for mimic in mimics.values()]
        self._terms = np.array(list(itertools.zip_longest(*curves, fillvalue=0.0)))

    def place(self, data: mujoco.MjData, pose: Floats) -> None:
        """Set the positions of them all, given those of the driven ones."""
        data.qpos[self._qpos] = polyval(pose[self._leaders], self._terms, tensor=False)

    def qpos(self, path: Floats) -> Floats:
        """Return the model's whole `qpos`, (..., nq), for (..., driven joints)."""
        qpos, leaders = np.tile(self._qpos0, (*path.shape[:-1], 1)), path[..., self._leaders]
        # `polyval` rounds curves differently, which would change the dataset that a seed gives.
        powers = (leaders**k * terms for k, terms in enumerate(self._terms[1:], 1))
        qpos[..., self._qpos] = self._terms[0] + sum(powers)
        return qpos
