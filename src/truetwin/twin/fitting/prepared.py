"""The fitting problems that one recording poses: one for each joint, and one for the whole arm."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.parameter import Parameter
from truetwin.core.workers.threads import Threads
from truetwin.logs.recording import Episode
from truetwin.robots.actuators import torque_limits
from truetwin.robots.robot import Robot
from truetwin.robots.zeros import with_zeros
from truetwin.twin.effect import to_effects
from truetwin.twin.engines.kernel.engine import KernelRun
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.engines.kernel.single import STREAMS, single_kernel
from truetwin.twin.engines.kernel.stepping import start_values
from truetwin.twin.engines.runner import drive_of
from truetwin.twin.engines.simulator import KernelSimulator
from truetwin.twin.engines.timeline import STEP_S
from truetwin.twin.fitting.pieces import Piece, clear_of, cut, heights_m, spread
from truetwin.twin.fitting.problem import Problem, Values, at_joint, own_values
from truetwin.twin.fitting.surroundings import joint_sizes, surroundings
from truetwin.twin.mechanism import AnyMechanism, Mechanism
from truetwin.twin.mechanisms import library, library_for
from truetwin.twin.tuning import OWN, Tuning
from truetwin.twin.units import scaled

MOST_MOTION_S = 7200.0  # More changes the values little, and would only cost time and memory.

_SAMPLE_SHARE, _SAMPLE_STEPS = 0.2, (21_000, 40_000)  # of the motion; the least and the most
_MOVES = 0.05  # of a joint's travel
_FELT = ("delay", "servo", "damping")
_FELT_CHANGE, _FELT_DELAY_S = 0.05, 0.002
_LOADED = 0.06  # of a joint's torque
_FIRST_NOISE = 0.02  # of a joint's travel, until there is a fit to measure it by

Priors = Mapping[int, Mapping[tuple[str, str], Parameter]]
"""Ranges by joint, and then by mechanism and parameter."""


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
        self.robot, self.limits, self._threads = robot, limits, threads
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
        self.tunings: Sequence[Tuning] = [OWN] * len(episodes)
        self.durations_s = np.array([episode.duration_s for episode in episodes])
        self.sample_steps = float(
            np.clip(_SAMPLE_SHARE * sum(piece.steps for piece in pieces), *_SAMPLE_STEPS)
        )
        """Of one joint, for all but the last descent."""
        self.duration_s = STEP_S * sum(piece.steps for piece in pieces)
        self.is_short = sum(piece.steps for piece in pieces) <= self.sample_steps
        loads = np.percentile(
            np.abs(np.vstack([own[:, :, 1] for own in self._nominal])), 95, axis=0
        )
        self.loaded = [k for k in self.joints if loads[k] > _LOADED * sizes[k].torque]
        """The joints whose torques gravity measures."""
        moved = np.max([np.ptp(piece.position, axis=0) for piece in pieces], axis=0)
        self.moving = [k for k in self.joints if moved[k] > _MOVES * sizes[k].travel]
        # The single joints' problems are kept for as long as their surroundings stay the same.
        self._felt_by: Values | None = None
        self._heights_m: dict[bytes, list[Floats]] = {}  # by the zeros
        self._active: Collection[int] = self.joints
        self._posed_for: object = None
        self._runs: list[list[KernelRun]] = []
        self._problems: list[Problem] = []

    def tune(self, tunings: Sequence[Tuning]) -> None:
        """Say with which settings each episode was recorded."""
        if tunings != self.tunings:
            pieces = [replace(p, tuning=tunings[p.episode]) for p in self.whole_arm.pieces]
            self.tunings, self.whole_arm = tunings, replace(self.whole_arm, pieces=pieces)

    def expect(self, priors: Priors) -> None:
        """Narrow the ranges of some joints' values, and free all others."""
        sizes = [
            replace(own, priors=priors.get(k, {})) for k, own in enumerate(self.whole_arm.sizes)
        ]
        self.whole_arm = replace(self.whole_arm, sizes=sizes)

    @property
    def priors(self) -> dict[int, Mapping[tuple[str, str], Parameter]]:
        """What `expect` was given."""
        return {k: own.priors for k, own in enumerate(self.whole_arm.sizes) if own.priors}

    @contextmanager
    def expecting(self, priors: Priors) -> Iterator[None]:
        """Set other priors for a while."""
        before = self.priors
        self.expect(priors)
        yield
        self.expect(before)

    @contextmanager
    def only_at(self, joints: Collection[int]) -> Iterator[None]:
        """For a while, let `each_joint` leave all other joints as they are."""
        before, self._active = self._active, joints
        yield
        self._active = before

    def each_joint(
        self,
        values: Values,
        fit: Callable[[Problem, Values], Values],
        report: Callable[[float], None] = lambda share: None,
        most_steps: float | None = None,
    ) -> Values:
        """Refit each joint's own mechanisms, with the others moving as they were measured.

        `fit` gets and gives them at joint 0, with a sample of the pieces if they are too long.
        Contact with a surface is not scored.
        """
        shared = {site: own for site, own in values.items() if not site.mechanism.is_local()}
        problems, finished = self.single_joints(values), itertools.count(1)

        def work(joint: int) -> Values:
            own = own_values(values, joint)
            if joint in self._active:
                own = fit(problems[joint].sample(most_steps or self.sample_steps, own), own)
            report(next(finished) / len(self.joints))
            return at_joint(own, 0, joint)

        fits = self._threads.map(work, self.joints)
        return {site: own for fitted in fits for site, own in fitted.items()} | shared

    def single_joints(self, values: Values) -> list[Problem]:
        """Return each joint's problem, in the surroundings that `values` give it."""
        arm = self.whole_arm
        shared = {site: own for site, own in values.items() if not site.mechanism.is_local()}
        # Only a controller of the whole arm feels the joints' own values.
        felt_by = {site: own for site, own in shared.items() if not site.mechanism.touches()}
        if any(site.mechanism.fills("torque") for site in shared):
            felt_by |= {s: own for s, own in values.items() if s.mechanism.name in _FELT}
        if self._felt_by is None or not _feel_alike(felt_by, self._felt_by):
            felt = surroundings(self.robot, arm.pieces, felt_by) if felt_by else self._nominal
            self._felt_by, self._runs = felt_by, []
            for joint in self.joints:
                pairs = zip(arm.pieces, felt, strict=True)
                self._runs.append([self._run(joint, *both) for both in pairs])
        if (posed_for := (shared, self._felt_by, arm.sizes, self.tunings)) != self._posed_for:
            pieces, self._posed_for = self.clear_pieces(values), posed_for
            self._problems = [
                Problem(self._single, pieces, runs, [k], [size], arm.noise[[k]], self._threads)
                for k, (runs, size) in enumerate(zip(self._runs, arm.sizes, strict=True))
            ]
        return self._problems

    def clear_pieces(self, values: Values) -> Sequence[Piece]:
        """Return the pieces, without scoring contact with the surface that `values` may have."""
        surface, pieces = values.get(Site(library()["surface"], None)), self.whole_arm.pieces
        if not surface:
            return pieces
        effects = to_effects(values, self.robot)
        zeros = np.array([drive_of(effects, name, STEP_S).zero for name in self.robot.joint_names])
        if (key := zeros.tobytes()) not in self._heights_m:
            self._heights_m = {key: heights_m(with_zeros(self.robot, zeros), pieces)}
        return clear_of(surface["height"], self.robot, pieces, self._heights_m[key])

    def share_gains(self, values: Values) -> Values:
        """Tie the gain of joints that gravity does not load to that of like motors that it does.

        Such a joint moves the same with all its torques and inertias doubled, so its scale would
        otherwise be arbitrary, and wrong as soon as it touched something.
        """
        sizes, servo = list(self.whole_arm.sizes), library()["servo"]
        if Site(library()["gravity_compensation"], None) in values:
            return values
        loaded = self.loaded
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

    def loaded_gain(self, values: Values) -> float:
        """Return the mean gain of the joints that gravity loads, or else of all."""
        gains = [values[Site(library()["servo"], k)]["gain"] for k in self.loaded or self.joints]
        return float(np.exp(np.log(gains).mean()))

    def typical_inertia(self, joint: int) -> float:
        """Return the median inertia of the links that a joint moves."""
        return float(np.median(np.concatenate([felt[:, joint, 0] for felt in self._nominal])))

    def _run(self, joint: int, piece: Piece, felt: Floats) -> KernelRun:
        line = piece.timeline
        steps, frames = np.arange(len(line.command)), line.frame_step - line.frame_blend
        streams = np.zeros((len(steps), len(STREAMS)), np.float32)
        streams[:, 0] = line.command[:, joint]
        for k in np.flatnonzero(felt[:, joint].any(axis=0)):
            streams[:, k + 1] = np.interp(steps, frames, felt[:, joint, k])
        start = start_values(line, self.limits, [joint])
        return self._single.prepare(start, streams, line.frame_step, line.frame_blend)


def _feel_alike(values: Values, other: Values) -> bool:
    """Tell whether the joints would feel about the same from the rest of the arm."""
    if values.keys() != other.keys():
        return False
    return all(
        math.isclose(value, other[site][key], rel_tol=_FELT_CHANGE, abs_tol=_FELT_DELAY_S)
        if site.mechanism.is_local()
        else value == other[site][key]
        for site, own in values.items()
        for key, value in own.items()
    )


def rescaled(values: Values, joint: int, factor: float) -> Values:
    """Return one joint's mechanisms with all their torques and inertias multiplied."""
    return {
        site: scaled(site.mechanism, own, factor)
        for site, own in values.items()
        if site.joint == joint
    }
