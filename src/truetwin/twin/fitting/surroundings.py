"""What each joint feels from the rest of the arm, along the measured motion."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Graph, evaluate, needed_by
from truetwin.robots.links import Array
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot
from truetwin.twin.engines.drive import Chain, Drive, Switched
from truetwin.twin.engines.kernel.coupled import Forces, arm_forces
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.pieces import Piece
from truetwin.twin.fitting.problem import Values
from truetwin.twin.mechanism import Landmark
from truetwin.twin.units import JointSize

# A servo can typically accelerate its joint at this many travels per second squared.
_TYPICAL_ACCELERATION = 100.0
_NUDGE = 1e-4  # rad or rad/s, to linearise a controller


def surroundings(robot: Robot, pieces: Sequence[Piece], values: Values) -> list[Floats]:
    """Return for each piece (frames, joints, streams): the single kernel's, bar the command."""
    graph, count = Graph(), len(robot.joint_names)
    q, v, a, u = (np.array(graph.inputs(kind, count)) for kind in "qvau")

    def members(joint: int | None) -> list[Switched]:
        # A contact's force cannot be read off a measured position. Its frames are not scored.
        sites = [s for s in values if s.joint == joint and not s.mechanism.touches()]
        return [Switched(site.mechanism(**values[site])) for site in sites]

    drives = [Drive(members(k), STEP_S) for k in range(count)]

    def forces(target: Array, velocity: Array) -> Forces:
        for k, drive in enumerate(drives):
            joint = drive.joint
            joint.position, joint.target = q[k] + drive.zero, target[k] + drive.zero
            joint.velocity, joint.time_s = velocity[k], graph.node("t", 0)
        return arm_forces(robot, drives, [Chain(members(None)) for _ in robot.tool_sites], terms=6)

    felt = forces(u, v)
    inertia = np.diag(felt.mass)
    coupling = (np.diag(inertia) - felt.mass) @ a
    stiffness, damping = np.zeros((2, count), dtype=object)
    if any(node.op in ("u", "v") for node in needed_by(felt.feedforward)):
        for k, unit in enumerate(_NUDGE * np.eye(count)):
            stiffness[k] = (forces(u + unit, v).feedforward[k] - felt.feedforward[k]) / _NUDGE
            damping[k] = (felt.feedforward[k] - forces(u, v + unit).feedforward[k]) / _NUDGE
    others = felt.feedforward - stiffness * (u - q) + damping * v
    outputs = np.column_stack([inertia, felt.load, coupling, others, stiffness, damping])

    delays_s = [drive.delay_s for drive in drives]
    inputs = {
        "q": np.vstack([piece.position for piece in pieces]),
        "v": np.vstack([piece.velocity for piece in pieces]),
        "a": np.vstack([piece.acceleration for piece in pieces]),
        "u": np.vstack([_delayed_commands(piece, delays_s) for piece in pieces]),
        "t": np.concatenate([piece.time_s for piece in pieces])[:, None],
    }
    if not needed_by([*stiffness, *damping]):  # Only their small differences need float64.
        inputs = {kind: own.astype(np.float32) for kind, own in inputs.items()}
    table = evaluate(list(outputs.ravel()), inputs).astype(np.float32)
    ends = np.cumsum([len(piece.time_s) for piece in pieces])
    return list(np.split(table.reshape(-1, *outputs.shape), ends[:-1]))


def _delayed_commands(piece: Piece, delays_s: Sequence[float]) -> Floats:
    line = piece.timeline
    steps = np.arange(len(line.command))
    return np.column_stack(
        [
            np.interp(line.frame_step - delay_s / STEP_S, steps, command)
            for delay_s, command in zip(delays_s, line.command.T, strict=True)
        ]
    )


def joint_sizes(robot: Robot, pieces: Sequence[Piece], felt: Sequence[Floats]) -> list[JointSize]:
    """Estimate each joint's travel and torque from the masses. The model's gains are not used."""
    inertia, load = np.vstack(felt)[:, :, :2].astype(float).transpose(2, 0, 1)
    inertia = np.median(inertia, axis=0) + robot.model.dof_armature[robot.dof_ids]
    hinges = ~robot.slides
    if hinges.any():  # Where a model has no armature, its wrist seems to need no motor at all.
        inertia[hinges] = np.maximum(inertia[hinges], 0.05 * inertia[hinges].max())
    position = np.vstack([piece.position for piece in pieces])
    moved = np.ptp(position, axis=0)
    span = np.diff(robot.limits, axis=1)[:, 0]
    travel = np.where(hinges, 1.0, np.where(np.isfinite(span), span, np.maximum(moved, 0.01)))
    weight = np.percentile(np.abs(load), 95, axis=0)
    torque = np.maximum(_TYPICAL_ACCELERATION * travel * inertia, 3 * weight)
    shared = _arm_landmarks(robot, position)
    return [
        JointSize(
            float(travel[k]), float(torque[k]), {"lowest": min(own), "highest": max(own), **shared}
        )
        for k, own in enumerate(np.array([position.min(axis=0), position.max(axis=0)]).T.tolist())
    ]


def _arm_landmarks(robot: Robot, position: Floats) -> dict[Landmark, float]:
    grippers = position[:, ~robot.arm_joints]
    heights = tool_positions(robot, position)[:, :, 2] if robot.has_geometry else np.zeros(1)
    middle = np.percentile(grippers, [5, 95]).mean() if grippers.size else 0.0
    return {"lowest_tool": float(heights.min()), "mid_gripper": float(middle)}
