"""The kernel for one joint, with the rest of the arm moving as it was measured.

Given the measured motion, a joint is a one-dimensional problem with known inertia, load and
coupling. That is some thirty times cheaper than the whole arm, and the same for every robot.
"""

from collections.abc import Sequence

import numpy as np

from truetwin.twin.engines.drive import Drive
from truetwin.twin.engines.kernel.engine import Kernel
from truetwin.twin.engines.kernel.layout import Layout, Site
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.kernel.stepping import Memory, TracedJoint, advance
from truetwin.twin.mechanism import Mechanism

STREAMS = ("command", "inertia", "load", "coupling", "feedforward", "stiffness", "damping")
"""The last three are a controller of the whole arm, linear in this joint's error and speed."""

# Two registers at once, because one joint's step is a single chain of dependent operations.
LANES = 16


def single_kernel(mechanisms: Sequence[type[Mechanism]], step_s: float) -> Kernel:
    """Compile one joint with these mechanisms, all at joint 0. Its streams are `STREAMS`."""
    program, layout = Program(), Layout([Site(mechanism, 0) for mechanism in mechanisms])
    memory = Memory(program)
    streams = program.graph.inputs("stream", len(STREAMS))
    _, inertia, load, coupling, feedforward, stiffness, damping = streams
    joint = TracedJoint.begin(program, memory, Drive(layout.bind(program, 0), step_s), 0)
    own = joint.drive.joint
    controller = feedforward + stiffness * (own.target - own.position) - damping * own.velocity
    motor, friction = joint.drive.push(controller, load)
    torque = np.array([motor + load + coupling])
    advance(program, [joint], np.array([[inertia]]), torque, np.array([friction]))
    memory.commit()
    return Kernel(program, layout, LANES, np.float32, "a single joint")
