"""The parts of a time step that the coupled and the single-joint kernel share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Symbol, Value, clip, maximum, minimum, shrink, switch
from truetwin.robots.links import Array
from truetwin.robots.rigid_body import invert
from truetwin.twin.engines.drive import Chain, Drive
from truetwin.twin.engines.kernel.program import Program
from truetwin.twin.engines.timeline import Timeline

_SWEEPS = 2  # Friction starts from last step's solution, so it converges over successive steps.


class Memory:
    """Makes attributes of mechanisms and joints last from step to step."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._kept: list[tuple[object, str, Symbol, Value]] = []

    def keep(self, owner: object, *names: str, enabled: Value = True) -> None:
        """Turn attributes into states that begin at their present values."""
        for name in names:
            state = self._program.state(getattr(owner, name))
            setattr(owner, name, state)
            self._kept.append((owner, name, state, enabled))

    def keep_mechanisms(self, chain: Chain) -> None:
        """Keep all that a chain's mechanisms declare as memory."""
        for member in chain.members:
            self.keep(member.mechanism, *member.mechanism.memory, enabled=member.enabled)

    def commit(self) -> None:
        """End the step: the attributes' present values become the next step's."""
        for owner, name, state, enabled in self._kept:
            self._program.update(state, switch(enabled, getattr(owner, name), state))


@dataclass(frozen=True)
class TracedJoint:
    """A drive whose joint is part of a program's state."""

    drive: Drive
    low: Value
    high: Value

    @classmethod
    def begin(cls, program: Program, memory: Memory, drive: Drive, index: int) -> "TracedJoint":
        """Start the joint and aim it. Stream `index` is its command; see `start_values`."""
        _, start_s, *starts = program.graph.inputs("start", 4 * index + 6)
        reading, velocity, low, high = starts[4 * index :]
        delay_steps = drive.delay_s / drive.joint.step_s
        command = program.delayed(index, delay_steps)
        drive.start(reading, program.graph.node("past", index, delay_steps), start_s)
        drive.joint.velocity = velocity
        drive.joint.time_s = start_s + program.steps_taken * drive.joint.step_s
        program.first_outputs.append(reading)
        memory.keep(drive.joint, "position", "velocity")
        memory.keep_mechanisms(drive)
        drive.aim(command)
        return cls(drive, *drive.stops(low, high))


def start_values(timeline: Timeline, limits: Floats, joints: Sequence[int]) -> Floats:
    """Arrange the first state of some joints as `TracedJoint.begin` reads it."""
    each = np.column_stack([timeline.start, timeline.start_velocity, limits])[list(joints)]
    return np.append([timeline.first_step, timeline.start_s], each)


def advance(
    program: Program, joints: Sequence[TracedJoint], mass: Array, torque: Array, friction: Array
) -> None:
    """Move the joints one step, and record their readings as the program's outputs.

    This is MuJoCo's Euler step: (M + h D) (v' - v) = h (torque - D v) + impulse, q' = q + h v'.
    Friction and stops give the impulse, by projected Gauss-Seidel.
    """
    drives = [joint.drive for joint in joints]
    step_s = drives[0].joint.step_s
    velocity = np.array([drive.joint.velocity for drive in drives])
    damping = np.array([drive.damping for drive in drives])
    effective = mass + np.diag(np.array([drive.armature for drive in drives]) + step_s * damping)
    mobility = invert(effective)

    # One joint alone is solved exactly in one sweep, and needs no start.
    coupled = len(joints) > 1
    last: list[Value] = [program.state(0.0) if coupled else 0.0 for _ in joints]
    impulse = np.array(last, dtype=object)
    free = velocity + mobility @ (step_s * (torque - damping * velocity))
    for _ in range(_SWEEPS if coupled else 1):
        for k, joint in enumerate(joints):
            impulse[k] = 0.0
            unheld = free[k] + mobility[k] @ impulse
            position = joint.drive.joint.position
            # A joint that starts beyond a stop may come back, but is not thrown back.
            slowest = minimum((joint.low - position) / step_s, 0.0)
            fastest = maximum((joint.high - position) / step_s, 0.0)
            held = shrink(unheld, mobility[k, k] * (step_s * friction[k]))
            velocity[k] = clip(held, slowest, fastest)
            impulse[k] = (velocity[k] - unheld) / mobility[k, k]

    for k, drive in enumerate(drives):
        if coupled:
            program.update(last[k], impulse[k])
        drive.joint.velocity = velocity[k]
        drive.joint.position = drive.joint.position + step_s * velocity[k]
        program.outputs.append(drive.read())
