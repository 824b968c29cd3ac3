"""The model-free twin, with the simulated motion as its command."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.symbolic import Value
from truetwin.forecast.method import Context, at_times, evenly
from truetwin.forecast.scale import lags_s
from truetwin.forecast.sharing import WITHOUT_PROFILE, alike, with_shared_profile
from truetwin.forecast.trajectory import Trajectory
from truetwin.logs.recording import Episode
from truetwin.robots.builtin import without_model
from truetwin.twin.engines.kernel.engine import Kernel, KernelRun
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.engines.kernel.single import STREAMS, single_kernel
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.fitting.joint_fit import extend, scan
from truetwin.twin.fitting.pieces import cut
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.mechanism import Joint, Mechanism, parameter
from truetwin.twin.mechanisms import library
from truetwin.twin.tuning import OWN, likeliest, tuned
from truetwin.twin.units import JointSize

_STEP_S, _SMOOTHING_S = 0.01, 0.01
_USUAL = np.array(0.006)  # error
_SAMPLE_ROWS, _SAMPLE_STEPS = 200_000, 60_000
_OWN_LAG_S = 0.06  # of the first guess
_LEAD_S = 0.05  # The command is advanced, so that the delay can also make the real joint lead.

# Stored forecasters hold their values in this order.
_START = {
    "servo": {"gain": 5.0},
    "damping": {"coefficient": 0.3},
    "armature": {"inertia": 0.003},
    "delay": {"time": _LEAD_S},
    "dry_friction": {"threshold": 0.04},
    "zero_offset": {"angle": 0.0},
    "spring": {"share": 0.0},
    "load_friction": {"motor_share": 0.1, "load_share": 0.1},
    "stribeck_friction": {"excess": 0.3, "speed": 0.1},
    "speed_limit": {"speed": math.inf},
    "acceleration_limit": {"acceleration": math.inf},
}
_FRICTIONS = ("load_friction", "stribeck_friction")
_LIMITS = ("speed_limit", "acceleration_limit")  # infinite if the data shows none


class Spring(Mechanism):
    """The joint travels less or more than its command, as when gravity pulls like a spring."""

    name = "spring"
    stage = 24
    share = parameter("1", -0.5, 0.5, 0.05)

    def command(self, joint: Joint, target: Value) -> Value:
        return target * (1 + self.share)


class Unfilter(Mechanism):
    """Recover the command from the simulation, which followed it as a mass on a spring does."""

    name = "unfilter"
    stage = 5
    memory = ("once", "twice")
    by_speed = parameter("s", 0.0, 0.3, 0.03)
    by_acceleration = parameter("s^2", 0.0, 0.03, 0.001)
    once: Value
    twice: Value

    def start(self, joint: Joint) -> None:
        self.once = self.twice = joint.target

    def command(self, joint: Joint, target: Value) -> Value:
        share = joint.step_s / (_SMOOTHING_S + joint.step_s)
        self.once = self.once + share * (target - self.once)
        self.twice = self.twice + share * (self.once - self.twice)
        speed = (self.once - self.twice) / _SMOOTHING_S
        acceleration = (target - 2 * self.once + self.twice) / _SMOOTHING_S**2
        return self.twice + self.by_speed * speed + self.by_acceleration * acceleration


@dataclass(frozen=True, eq=False)
class Servos:
    """One servo a joint."""

    lead_s: Floats  # (joints,) how far ahead each reads the simulation
    values: Floats  # (joints, parameters)
    unfilters: Floats | None = None  # (joints, 2)
    profile_varies: bool = False  # Some trajectories were recorded without the acceleration limit.

    @classmethod
    def fit(cls, training: Sequence[Trajectory], context: Context) -> "Servos":
        """Fit each joint on a sample of the motion."""
        lag_s = lags_s(training)
        lead_s, joints = _LEAD_S + np.maximum(_OWN_LAG_S - lag_s, 0), len(lag_s)
        robot = without_model([f"joint_{k}" for k in range(joints)], [False] * joints)
        pieces = cut([_episode(t, lead_s) for t in evenly(training, _SAMPLE_ROWS)], robot, _STEP_S)

        def problem(joint: int) -> Problem:
            runs = [_run(piece.timeline, joint) for piece in pieces]
            size, noise = JointSize(1.0, 1.0), np.array([0.02])
            return Problem(_kernel(), pieces, runs, [joint], [size], noise, context.threads)

        problems: Sequence[Problem] = [problem(joint) for joint in range(joints)]
        fits: Sequence[Values] = context.each_joint(
            lambda k: _fit_one(problems[k].sample(_SAMPLE_STEPS), context), joints
        )
        problems, fits = with_shared_profile(problems, fits, context, _SAMPLE_STEPS)
        fits = alike(problems, fits, context, _SAMPLE_STEPS)
        values = [
            [x for name, own in _START.items() for x in fit.get(_site(name), own).values()]
            for fit in fits
        ]
        varies = any(piece.tuning != OWN for piece in problems[0].pieces)
        unfilters = np.array([list(fit[_UNFILTER].values()) for fit in fits])
        return cls(lead_s, np.array(values), unfilters, varies)

    def follow(self, trajectory: Trajectory) -> Floats:
        """Return (rows, joints), from the first real state if there is one."""
        timeline, kernel = Timeline.of(_episode(trajectory, self.lead_s), _STEP_S), _kernel()
        tunings, columns = [OWN, *[WITHOUT_PROFILE] * self.profile_varies], []
        for joint, values in enumerate(self.values):
            named = _named(values)
            if self.unfilters is not None:
                keys = Unfilter.parameters()
                named[_UNFILTER] = dict(zip(keys, self.unfilters[joint].tolist(), strict=True))
            packed = kernel.pack(tuned(named, *tunings))
            columns.append(kernel.rollout(packed, _run(timeline, joint))[:, 0])
        followed = np.stack(columns, axis=1).astype(float)
        return followed[..., likeliest(followed[: trajectory.prefix], trajectory.observed, _USUAL)]


_UNFILTER = Site(Unfilter, 0)


def _fit_one(problem: Problem, context: Context) -> Values:
    start = {_site(name): dict(own) for name, own in _START.items() if name not in _LIMITS}
    start[_UNFILTER] = {"by_speed": 0.03, "by_acceleration": 0.001}
    plain = {site: own for site, own in start.items() if site.mechanism.name not in _FRICTIONS}
    plain = problem.refine(scan(problem, plain, _site("dry_friction")), iterations=3)
    plain = problem.refine(min(plain, scan(problem, plain, _site("delay")), key=problem.loss), 3)
    context.check_time()
    return extend(problem, start | plain, [library()[name] for name in _LIMITS])


def _episode(trajectory: Trajectory, lead_s: Floats) -> Episode:
    time_s, simulated = trajectory.time, trajectory.simulated
    steps_s = np.arange(0, time_s[-1] + _STEP_S, _STEP_S)
    command = at_times(steps_s[:, None] + lead_s, time_s, simulated)
    position = np.vstack([trajectory.observed, simulated[trajectory.prefix :]])
    return Episode(trajectory.name, time_s, position, steps_s, command)


def _run(timeline: Timeline, joint: int) -> KernelRun:
    streams = np.zeros((len(timeline.command), len(STREAMS)), np.float32)
    streams[:, 0] = timeline.command[:, joint]
    moving = timeline.start[joint], timeline.start_velocity[joint]
    start = np.array([timeline.first_step, timeline.start_s, *moving, -1e9, 1e9])
    return _kernel().prepare(start, streams, timeline.frame_step, timeline.frame_blend)


def _site(name: str) -> Site:
    return Site(Spring if name == Spring.name else library()[name], 0)


def _named(values: Floats) -> Values:
    keys = [(name, key) for name, own in _START.items() for key in own]
    given = dict(zip(keys, values.tolist(), strict=True))
    if not 0 <= given["delay", "time"] <= 1:
        raise ValueError("a delay is out of range")
    named = {_site(name): {key: given[name, key] for key in own} for name, own in _START.items()}
    return {site: own for site, own in named.items() if math.inf not in own.values()}


@cache
def _kernel() -> Kernel:
    mechanisms = [Unfilter, *(_site(name).mechanism for name in _START)]
    return single_kernel([m for m in mechanisms if issubclass(m, Mechanism)], _STEP_S)
