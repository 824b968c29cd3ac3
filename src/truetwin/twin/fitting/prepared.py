"""The fitting problems that one recording poses: one for each joint, and one for the whole arm."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.workers.threads import Threads
from truetwin.logs.recording import Episode
from truetwin.robots.actuators import torque_limits
from truetwin.robots.robot import Robot
from truetwin.robots.zeros import with_zeros
from truetwin.twin.effect import to_effects
from truetwin.twin.engines.kernel.engine import KernelRun
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.engines.kernel.single import single_kernel
from truetwin.twin.engines.kernel.stepping import start_values
from truetwin.twin.engines.runner import drive_of
from truetwin.twin.engines.simulator import KernelSimulator
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.pieces import Piece, clear_of, cut, spread
from truetwin.twin.fitting.problem import Problem, Values, at_joint
from truetwin.twin.fitting.surroundings import joint_sizes, surroundings
from truetwin.twin.mechanism import AnyMechanism, Mechanism
from truetwin.twin.mechanisms import library, library_for
from truetwin.twin.units import scaled

MOST_MOTION_S = 7200.0  # More changes the values little, and would only cost time and memory.

_LOADED = 0.06  # of a joint's torque
_FIRST_NOISE = 0.02  # of a joint's travel, until there is a fit to measure it by


class PreparedEpisodes:
    """Episodes, prepared for both kernels."""

    def __init__(
        self,
        robot: Robot,
        limits: Floats,
        episodes: Sequence[Episode],
        threads: Threads,
        extra: Sequence[AnyMechanism] = (),
        settled: Collection[str] = (),  # mechanisms that are not to be searched for
    ) -> None:
        self.robot, self._limits, self._threads = robot, limits, threads
        self.joints = range(len(robot.joint_names))
        known = [*library_for(robot), *extra]
        self.mechanisms = [m for m in known if m.searched and m.name not in settled]
        pieces = spread(cut(episodes, robot, STEP_S), MOST_MOTION_S / STEP_S)
        self._nominal = surroundings(robot, pieces, {})
        sizes = joint_sizes(robot, pieces, self._nominal)
        noise = _FIRST_NOISE * np.array([size.travel for size in sizes])
        local = [m for m in known if issubclass(m, Mechanism) and m.is_local()]
        self._single = single_kernel(local, STEP_S)
        simulator = KernelSimulator(robot, limits, STEP_S, extra)
        runs = [simulator.prepare(piece.timeline) for piece in pieces]
        self.whole_arm = Problem(simulator.kernel, pieces, runs, self.joints, sizes, noise, threads)

    def each_joint(
        self,
        values: Values,
        fit: Callable[[Problem, Values], Values],
        report: Callable[[float], None] = lambda share: None,
    ) -> Values:
        """Refit each joint's own mechanisms, with the others moving as they were measured.

        `fit` gets and gives them at joint 0. Contact with a surface is not scored.
        """
        arm = self.whole_arm
        shared = {site: own for site, own in values.items() if not site.mechanism.is_local()}
        local = {site: own for site, own in values.items() if site not in shared}
        changes_streams = any(not site.mechanism.touches() for site in shared)
        felt = surroundings(self.robot, arm.pieces, values) if changes_streams else self._nominal
        pieces = self.clear_pieces(values)
        finished = itertools.count(1)

        def work(joint: int) -> Values:
            runs = [self._run(joint, *both) for both in zip(pieces, felt, strict=True)]
            size, noise = arm.sizes[joint], arm.noise[[joint]]
            problem = Problem(self._single, pieces, runs, [joint], [size], noise, self._threads)
            fitted = fit(problem, at_joint(local, joint, 0))
            report(next(finished) / len(self.joints))
            return at_joint(fitted, 0, joint)

        fits = self._threads.map(work, self.joints)
        return {site: own for fitted in fits for site, own in fitted.items()} | shared

    def clear_pieces(self, values: Values) -> Sequence[Piece]:
        """Return the pieces, without scoring contact with the surface that `values` may have."""
        surface, pieces = values.get(Site(library()["surface"], None)), self.whole_arm.pieces
        if not surface:
            return pieces
        effects = to_effects(values, self.robot)
        zeros = np.array([drive_of(effects, name, STEP_S).zero for name in self.robot.joint_names])
        return clear_of(surface["height"], with_zeros(self.robot, zeros), pieces)

    def share_gains(self, values: Values) -> Values:
        """Tie the gain of joints that gravity does not load to that of like motors that it does.

        Such a joint moves the same with all its torques and inertias doubled, so its scale would
        otherwise be arbitrary, and wrong as soon as it touched something.
        """
        sizes, servo = list(self.whole_arm.sizes), library()["servo"]
        if Site(library()["gravity_compensation"], None) in values:
            return values
        loads = np.percentile(np.abs(np.vstack(self._nominal)[:, :, 1]), 95, axis=0)
        loaded = [k for k in self.joints if loads[k] > _LOADED * sizes[k].torque]
        armatures = self.robot.model.dof_armature[self.robot.dof_ids]
        motors = list(zip(armatures, torque_limits(self.robot), self.robot.slides, strict=True))
        values = dict(values)
        for joint in (k for k in self.joints if k not in loaded and armatures[k] > 0):
            if gains := [
                values[Site(servo, k)]["gain"] for k in loaded if motors[k] == motors[joint]
            ]:
                gain = float(np.exp(np.log(gains).mean()))
                own = values[Site(servo, joint)]["gain"]
                values |= rescaled(values, joint, float(np.clip(own, gain / 2, gain * 2)) / own)
                sizes[joint] = replace(sizes[joint], gain=gain)
        self.whole_arm = replace(self.whole_arm, sizes=sizes)
        return values

    def typical_inertia(self, joint: int) -> float:
        """Return the median inertia of the links that a joint moves."""
        return float(np.median(np.concatenate([felt[:, joint, 0] for felt in self._nominal])))

    def _run(self, joint: int, piece: Piece, felt: Floats) -> KernelRun:
        line = piece.timeline
        steps, frames = np.arange(len(line.command)), line.frame_step - line.frame_blend
        others = [np.interp(steps, frames, stream) for stream in felt[:, joint].T]
        streams = np.column_stack([line.command[:, joint], *others])
        start = start_values(line, self._limits, [joint])
        return self._single.prepare(start, streams, line.frame_step, line.frame_blend)


def rescaled(values: Values, joint: int, factor: float) -> Values:
    """Return one joint's mechanisms with all their torques and inertias multiplied."""
    return {
        site: scaled(site.mechanism, own, factor)
        for site, own in values.items()
        if site.joint == joint
    }
