"""Remove joints from a model, with everything that refers to them."""

from collections.abc import Collection

import mujoco

from truetwin.robots.topology import ancestry, joints_of_tendon

_OBJ, _TRN, _EQ = mujoco.mjtObj, mujoco.mjtTrn, mujoco.mjtEq
_TARGETS = {
    int(_TRN.mjTRN_JOINT): _OBJ.mjOBJ_JOINT,
    int(_TRN.mjTRN_JOINTINPARENT): _OBJ.mjOBJ_JOINT,
    int(_TRN.mjTRN_TENDON): _OBJ.mjOBJ_TENDON,
}
_COUPLED = {int(_EQ.mjEQ_JOINT): _OBJ.mjOBJ_JOINT, int(_EQ.mjEQ_TENDON): _OBJ.mjOBJ_TENDON}


def weld(spec: mujoco.MjSpec, model: mujoco.MjModel, joints: Collection[int]) -> None:
    """Hold joints at their reference positions. The model must be fresh from this spec."""
    # By kind and id, since elements may have no name, or share one across kinds.
    gone = {int(_OBJ.mjOBJ_JOINT): set(joints)}

    def is_gone(kind: int | None, *ids: int) -> bool:
        return kind is not None and not gone.get(int(kind), set()).isdisjoint(ids)

    tendons = [t for t in spec.tendons if is_gone(_OBJ.mjOBJ_JOINT, *joints_of_tendon(model, t.id))]
    gone[int(_OBJ.mjOBJ_TENDON)] = {tendon.id for tendon in tendons}
    actuators = [
        a
        for a in spec.actuators
        if is_gone(_TARGETS.get(int(a.trntype)), model.actuator_trnid[a.id, 0])
    ]
    gone[int(_OBJ.mjOBJ_ACTUATOR)] = {actuator.id for actuator in actuators}
    sensors = [
        s for s in spec.sensors if is_gone(model.sensor_objtype[s.id], model.sensor_objid[s.id])
    ]
    bodies = {model.jnt_bodyid[joint] for joint in joints}
    equalities = [
        e
        for e in spec.equalities
        if is_gone(_COUPLED.get(int(e.type)), model.eq_obj1id[e.id], model.eq_obj2id[e.id])
        or bodies & loop_of(model, e.id)
    ]
    welded = [joint for joint in spec.joints if joint.id in joints]
    for element in [*spec.keys, *sensors, *actuators, *equalities, *tendons, *welded]:
        spec.delete(element)


def loop_of(model: mujoco.MjModel, equality: int) -> set[int]:
    """Return the bodies of the linkage that a constraint closes. Welded in part, it would jam."""
    if int(model.eq_type[equality]) not in (_EQ.mjEQ_CONNECT, _EQ.mjEQ_WELD):
        return set()
    ends = [model.eq_obj1id[equality], model.eq_obj2id[equality]]
    if model.eq_objtype[equality] == _OBJ.mjOBJ_SITE:
        ends = model.site_bodyid[ends]
    return set(ancestry(model, ends[0])) ^ set(ancestry(model, ends[1]))
