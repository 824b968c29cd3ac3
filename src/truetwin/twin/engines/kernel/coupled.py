"""The kernel for the whole arm: full rigid-body dynamics, free-running."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.symbolic import Value
from truetwin.robots.links import Array, build_tree
from truetwin.robots.rigid_body import Pose
from truetwin.robots.robot import Robot
from truetwin.twin.engines.drive import Chain, Drive, arm_torques, arm_view
from truetwin.twin.engines.kernel.engine import Kernel
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.kernel.stepping import Memory, TracedJoint, advance


@dataclass(frozen=True)
class Forces:
    """What the links and the mechanisms of the whole arm do to the joints."""

    mass: Array  # (joints, joints)
    load: Array  # (joints,) gravity, Coriolis, springs and contact
    feedforward: Array  # (joints,) added by the controller
    outside: Array  # (joints,) the part of the load that mechanisms add
    payloads_kg: list[Value]  # one an arm


def arm_forces(
    robot: Robot, drives: Sequence[Drive], chains: Sequence[Chain], terms: int
) -> Forces:
    """Evaluate the rigid-body model where the drives' joints now are. Each arm has one chain."""
    joints = [drive.joint for drive in drives]
    nominal = build_tree(robot)
    pose = Pose(nominal, [joint.position for joint in joints], terms)
    arms = [
        arm_view(t, drives, pose.tool_position_m(t), pose.tool_jacobian(t), pose.gravity(nominal))
        for t in nominal.tools
    ]
    payloads = [chain.run("payload", 0.0, arm) for chain, arm in zip(chains, arms, strict=True)]
    tree = nominal.adjusted([drive.link_mass for drive in drives], payloads)
    springs = [
        link.stiffness * (link.spring_rest - joint.position)
        for link, joint in zip(tree.links, joints, strict=True)
    ]
    load = pose.gravity(tree) - pose.coriolis(tree, [j.velocity for j in joints]) + springs
    mass, total = pose.mass_matrix(tree), arm_torques("load", load, tree.tools, chains, arms)
    none = np.zeros(len(joints), dtype=object)
    feedforward = arm_torques("torque", none, tree.tools, chains, arms)
    return Forces(mass, total, feedforward, total - load, payloads)


def coupled_kernel(
    robot: Robot, sites: Sequence[Site], step_s: float, dtype: type = np.float32
) -> Kernel:
    """Compile the robot with these mechanisms. Its streams are the joints' commands."""
    layout = Layout(sites)
    program = coupled_program(robot, layout, step_s, dtype)
    # One 256-bit register: the dynamics have enough independent work to fill the pipeline.
    return Kernel(program, layout, 32 // np.dtype(dtype).itemsize, dtype, robot.name)


def coupled_program(robot: Robot, layout: Layout, step_s: float, dtype: type) -> Program:
    """Trace one step of the whole arm. Its starts are those of `stepping.start_values`."""
    program = Program()
    memory = Memory(program)
    drives = [Drive(layout.bind(program, k), step_s) for k in range(len(robot.joint_names))]
    joints = [TracedJoint.begin(program, memory, drive, k) for k, drive in enumerate(drives)]
    chains = [Chain(layout.bind(program, None)) for _ in robot.tool_sites]
    for chain in chains:
        memory.keep_mechanisms(chain)

    forces = arm_forces(robot, drives, chains, terms=6 if dtype is np.float32 else 11)
    pushes = [d.push(forces.feedforward[k], forces.load[k]) for k, d in enumerate(drives)]
    motor, friction = np.array(pushes, dtype=object).T
    advance(program, joints, forces.mass, motor + forces.load, friction)
    memory.commit()
    return program
