"""Check that poses keep an arm clear of the table and of itself."""

import mujoco
import numpy as np

from truetwin.arrays import Floats
from truetwin.robots.robot import Robot, compile_spec

TABLE = "the table"

Pair = tuple[str, str]

_SURVEY_POSES = 64
_SLACK_M = 0.003


class Clearance:
    """Distances between the model's collision shapes, and from them and the tools to a plane.

    Some parts are close by design, such as a shoulder and the table. A pair that is within the
    margin in most poses only has to keep the distance that it usually has.
    """

    def __init__(
        self, robot: Robot, table_height_m: float, table_margin_m: float, self_margin_m: float
    ) -> None:
        spec = robot.spec()
        every_kind = 2**31 - 1
        spec.worldbody.add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            size=[0, 0, 1],
            pos=[0, 0, table_height_m],
            contype=every_kind,
            conaffinity=every_kind,
            margin=table_margin_m,
            gap=0,
        )
        for site in map(spec.site, robot.tool_sites):  # in case the model has no shapes at all
            site.parent.add_geom(
                type=mujoco.mjtGeom.mjGEOM_SPHERE,
                size=[1e-3, 0, 0],
                pos=site.pos,
                contype=0,
                conaffinity=2**30,
                mass=0,
            )
        for geom in spec.geoms:
            geom.margin, geom.gap = max(geom.margin, self_margin_m), 0
        self._model = compile_spec(spec, robot.name)
        self._model.opt.disableflags = 0
        self._data, self._qpos = mujoco.MjData(self._model), robot.qpos_ids
        self._margins = table_margin_m, self_margin_m
        self._mimics = robot.model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)
        self._required = self._survey(robot)

    def distances(self, pose: Floats) -> dict[Pair, float]:
        """Return the distance of each pair of bodies that is within its margin."""
        model, data = self._model, self._data
        data.qpos[self._qpos] = pose
        for k in np.flatnonzero(self._mimics):
            follower, leader = model.jnt_qposadr[[model.eq_obj1id[k], model.eq_obj2id[k]]]
            if follower not in self._qpos:
                moved = data.qpos[leader] - model.qpos0[leader]
                data.qpos[follower] = model.qpos0[follower] + np.polyval(
                    model.eq_data[k, 4::-1], moved
                )
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        found: dict[Pair, float] = {}
        for bodies, distance in zip(
            model.geom_bodyid[data.contact.geom], data.contact.dist, strict=True
        ):
            first, second = (self._name(body) for body in sorted(bodies, reverse=True))
            found[first, second] = min(found.get((first, second), np.inf), float(distance))
        return found

    def violation(self, poses: Floats, excused_pose: Floats | None = None) -> Pair | None:
        """Return the first pair that comes too close in (poses, joints), if any.

        Pairs may be as close as they are in `excused_pose`: a folded arm rests against itself.
        """
        excused = {} if excused_pose is None else self.distances(excused_pose)
        for pose in poses:
            for pair, distance in self.distances(pose).items():
                required = self._required.get(pair, self._margin(pair))
                if distance < min(required, excused.get(pair, np.inf) - _SLACK_M):
                    return pair
        return None

    def _margin(self, pair: Pair) -> float:
        return self._margins[0] if TABLE in pair else self._margins[1]

    def _name(self, body: int) -> str:
        return TABLE if body == 0 else self._model.body(body).name or f"body {body}"

    def _survey(self, robot: Robot) -> dict[Pair, float]:
        low, high = np.where(np.isfinite(robot.limits), robot.limits, [-np.pi, np.pi]).T
        poses = np.random.default_rng(0).uniform(low, high, (_SURVEY_POSES, len(low)))
        seen = [self.distances(pose) for pose in poses]
        required = {}
        for pair in {pair for distances in seen for pair in distances}:
            usual = float(np.quantile([d.get(pair, 1.0) for d in seen], 0.9, method="lower"))
            if usual < self._margin(pair):
                # Overlap by design is excused, but never a table that the arm could dig into.
                near = float(np.quantile([d.get(pair, 1.0) for d in seen], 0.1)) - _SLACK_M
                required[pair] = max(near, min(usual - _SLACK_M, 0.0)) if TABLE in pair else near
        return required
