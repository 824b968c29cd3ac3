"""Turn a finger's closed linkage into joint equalities, which kinematics alone can follow."""

from collections.abc import Collection

import mujoco
import numpy as np
from numpy.polynomial import polynomial

from truetwin.core.arrays import Floats
from truetwin.robots.mimics import mimics_of
from truetwin.robots.topology import have_one_axis
from truetwin.robots.welding import loop_of

_STEPS = 17  # small enough for each solution to stay on the branch of the one before
_GAP_WEIGHT = 1e4  # per metre, so that the loop outweighs any spring
_STAY_WEIGHT = 1e-3  # per radian: it only settles what nothing else does
_WIDEST_GAP_M = 1e-3  # A loop that stays further open does not follow this joint.
_CLOSE_ENOUGH = 2e-3  # of the driver's travel
_HIGHEST_POWER = 4  # of MuJoCo's joint equality
_RIGID_SOLIMP = (0.9999, 0.9999, 0.001, 0.5, 2.0)  # Links this light would yield to any grip.
_RIGID_SOLREF = (0.004, 1.0)  # MuJoCo lengthens it to two steps where it must.


def couple_linkages(
    spec: mujoco.MjSpec, model: mujoco.MjModel, driven: Collection[int], fingers: Collection[int]
) -> set[int]:
    """Replace the loops that one driven finger joint moves, and return their passive joints.

    The model must be fresh from this spec.
    """
    linked: set[int] = set()
    leaders = {j: j for j in driven} | {j: m.leader for j, m in mimics_of(model, driven).items()}
    joints, equalities = {j.id: j for j in spec.joints}, {e.id: e for e in spec.equalities}
    for loops, members in _linkages(model):
        drivers = {leaders[joint] for joint in members & leaders.keys()}
        passive = sorted(members - leaders.keys())
        if len(drivers) != 1 or not passive or not have_one_axis(model, passive):
            continue
        (driver,) = drivers
        if driver not in fingers or not model.jnt_limited[driver]:
            continue
        low, high = model.jnt_range[driver] - model.qpos0[model.jnt_qposadr[driver]]
        travel = np.linspace(low, high, _STEPS)
        if (moved := _solve(model, loops, driver, travel, passive)) is None:
            continue
        for joint, follows in zip(passive, moved.T, strict=True):
            if np.abs(follows).max() > _CLOSE_ENOUGH * np.ptp(travel):  # The rest are welded later.
                _tie(spec, joints[joint], joints[driver], _curve(travel, follows))
        for loop in loops:
            spec.delete(equalities[loop])
        linked.update(passive)
    return linked


def _linkages(model: mujoco.MjModel) -> list[tuple[list[int], set[int]]]:
    """Return the constraints and the joints of each set of loops that share joints."""
    found: list[tuple[list[int], set[int]]] = []
    for equality in np.flatnonzero(model.eq_active0).tolist():
        on_loop = np.isin(model.jnt_bodyid, list(loop_of(model, equality)))
        loops, joints = [equality], set(np.flatnonzero(on_loop).tolist())
        for other in [linkage for linkage in found if linkage[1] & joints]:
            found.remove(other)
            loops, joints = other[0] + loops, other[1] | joints
        if joints:
            found.append((loops, joints))
    return found


def _solve(
    model: mujoco.MjModel, loops: list[int], driver: int, travel: Floats, passive: list[int]
) -> Floats | None:
    """Return (steps, passive) from their reference positions, or None if the loops come apart.

    An adaptive finger has a spare freedom, which its springs and stops take up in free air.
    """
    from scipy.optimize import least_squares  # Slow to import, and few models need it.

    data, addresses = mujoco.MjData(model), model.jnt_qposadr[passive]
    limited = model.jnt_limited[passive, None].astype(bool)
    low, high = np.where(limited, model.jnt_range[passive], [-np.inf, np.inf]).T
    springs = np.sqrt(model.jnt_stiffness[passive])

    def gaps_m(position: Floats) -> Floats:
        data.qpos[addresses] = position
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_makeConstraint):
            stage(model, data)
        return np.asarray(data.efc_pos[: data.ne][np.isin(data.efc_id[: data.ne], loops)])

    def residuals(position: Floats, before: Floats) -> Floats:
        stretch = springs * (position - model.qpos_spring[addresses])
        return np.hstack(
            [_GAP_WEIGHT * gaps_m(position), stretch, _STAY_WEIGHT * (position - before)]
        )

    followers, start = mimics_of(model, [driver]), int(np.abs(travel).argmin())
    found = np.tile(np.clip(model.qpos0[addresses], low, high), (len(travel), 1))
    for step in [*range(start, len(travel)), *range(start - 1, -1, -1)]:
        driven = model.qpos0[model.jnt_qposadr[driver]] + travel[step]
        data.qpos[model.jnt_qposadr[driver]] = driven
        for joint, mimic in followers.items():
            data.qpos[model.jnt_qposadr[joint]] = mimic.curve(driven)
        before = found[step - np.sign(step - start)].copy()
        found[step] = least_squares(
            residuals, before, bounds=(low, high), args=(before,), method="dogbox"
        ).x
        if np.abs(gaps_m(found[step])).max(initial=0.0) > _WIDEST_GAP_M:
            return None
    return np.asarray(found - model.qpos0[addresses])


def _curve(travel: Floats, moved: Floats) -> Floats:
    """Return the coefficients of the simplest polynomial that fits. URDF can only state a line."""
    for power in range(1, _HIGHEST_POWER + 1):
        fitted = polynomial.polyfit(travel, moved, power)
        if np.abs(polynomial.polyval(travel, fitted) - moved).max() < _CLOSE_ENOUGH * np.ptp(moved):
            break
    return np.pad(fitted, (0, _HIGHEST_POWER - power))


def _tie(
    spec: mujoco.MjSpec, joint: mujoco.MjsJoint, driver: mujoco.MjsJoint, curve: Floats
) -> None:
    joint.name = joint.name or f"{driver.name}_link_{len(spec.equalities)}"
    # The curve includes its stops, which would otherwise hold the driver back from widened limits.
    joint.limited = mujoco.mjtLimited.mjLIMITED_FALSE
    tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.name, name2=driver.name)
    tie.objtype, tie.active, tie.data[: len(curve)] = mujoco.mjtObj.mjOBJ_JOINT, True, curve
    tie.solimp, tie.solref = _RIGID_SOLIMP, _RIGID_SOLREF
