"""The fitting problems that one recording poses: one for each joint, and one for the whole arm."""

import copy
from collections.abc import Sequence

import numpy as np

from truetwin.arrays import Floats
from truetwin.calibrate.pieces import Piece, cut, spread
from truetwin.calibrate.problem import Problem, Values
from truetwin.calibrate.surroundings import joint_sizes, surroundings
from truetwin.logs.recording import Episode
from truetwin.robots.robot import Robot
from truetwin.trials.threads import Threads
from truetwin.twin.kernel.engine import Run
from truetwin.twin.kernel.single import single_kernel
from truetwin.twin.kernel.stepping import start_values
from truetwin.twin.mechanism import Mechanism
from truetwin.twin.mechanisms import library
from truetwin.twin.simulator import Simulator
from truetwin.twin.timeline import STEP_S

MOST_MOTION_S = 7200.0  # More changes the values little, and would only cost time and memory.

_FIRST_NOISE = 0.02  # of a joint's travel, until there is a fit to measure it by


class Bench:
    """Episodes, prepared for both kernels."""

    def __init__(
        self, robot: Robot, limits: Floats, episodes: Sequence[Episode], threads: Threads
    ) -> None:
        self.robot, self.limits, self.threads = robot, limits, threads
        self.pieces = spread(cut(episodes, ~robot.arm_joints, STEP_S), MOST_MOTION_S / STEP_S)
        self._felt = surroundings(robot, self.pieces, {})
        self.sizes = joint_sizes(robot, self.pieces, self._felt)
        self._noise = _FIRST_NOISE * np.array([size.travel for size in self.sizes])
        of_joints = [m for m in library().values() if issubclass(m, Mechanism) and m.is_local()]
        self._single = single_kernel(of_joints, STEP_S)
        simulator = Simulator(robot, limits, STEP_S)
        runs = [simulator.prepare(piece.timeline) for piece in self.pieces]
        self.whole_arm = Problem(
            simulator.kernel, self.pieces, runs, self.joints, self.sizes, self._noise, threads
        )

    @property
    def joints(self) -> range:
        """The indices of the robot's joints."""
        return range(len(self.robot.joint_names))

    def under(self, values: Values) -> "Bench":
        """Return the bench with its single joints feeling these mechanisms of the whole arm."""
        bench = copy.copy(self)
        if not all(site.mechanism.is_local() for site in values):
            bench._felt = surroundings(self.robot, self.pieces, values)
        return bench

    def one_joint(self, joint: int) -> Problem:
        """Return the problem of one joint, with the others moving as they were measured."""
        runs = [self._run(joint, *both) for both in zip(self.pieces, self._felt, strict=True)]
        sizes, noise = [self.sizes[joint]], self._noise[[joint]]
        return Problem(self._single, self.pieces, runs, [joint], sizes, noise, self.threads)

    def typical_inertia(self, joint: int) -> float:
        """Return the median inertia of the links that a joint moves."""
        return float(np.median(np.concatenate([felt[:, joint, 0] for felt in self._felt])))

    def _run(self, joint: int, piece: Piece, felt: Floats) -> Run:
        line = piece.timeline
        steps, frames = np.arange(len(line.command)), line.frame_step - line.frame_blend
        others = [np.interp(steps, frames, stream) for stream in felt[:, joint].T]
        own = [joint]
        start = start_values(
            line.first_step, line.start[own], line.start_velocity[own], self.limits[own]
        )
        streams = np.column_stack([line.command[:, joint], *others])
        return self._single.prepare(start, streams, line.frame_step, line.frame_blend)
