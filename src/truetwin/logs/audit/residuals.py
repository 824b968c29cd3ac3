"""Faults that show in what the simple servos leave unexplained."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.audit.frames import Fault, Frames
from truetwin.logs.audit.gravity import payload_torques, weight_torques
from truetwin.logs.audit.servo import Motion, SimpleServo
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot

_FITTED_FRAMES = 5000
_JUDGED_FRAMES = 60_000
_LONGEST_STEP_S = 0.25  # between judged frames, however long the log
_SETTLING_S = 0.5  # The commands before an episode are unknown.
_MOVING = 0.1  # travels a second. At rest, friction hides both sag and lag.
_FEWEST_MOVING = 100

# A drop-out, in travels. Contact bends several joints at once, and real arms by up to 0.24.
_OFF_COURSE = 0.04
_FAR_ALONE = 0.1
_FAR = 0.3
_BEYOND_SAG = 1.25
_LASTING_S = 0.3
_HURRYING = 0.5  # travels a second towards the command: the motor is working, at its limit
_AT_A_STOP = 0.03
_AT_THE_TABLE_M = 0.015

_SLOW = 0.8  # of the usual lag. Real episodes keep within a tenth of it.
_BRISK = 0.25  # travels a second. In slower motion, the lag is mostly friction.
_SLOW_EVIDENCE_S = 10.0  # of frames that each fit better by one usual error squared
_EVEN = 1e-3  # of the period; a real clock jitters by more


@dataclass(frozen=True, eq=False)
class Explanation:
    """The simple servo of each judged joint, and what it leaves at the judged frames."""

    frames: Frames
    rows: Ints
    usable: Bools  # (rows,) neither settling, nor in a fault that is known already
    motions: Mapping[int, Motion]
    servos: Mapping[int, SimpleServo]
    residuals: Mapping[int, Floats]

    @classmethod
    def of(
        cls, frames: Frames, robot: Robot, lags_s: Mapping[int, float], faulty: Bools
    ) -> "Explanation":
        """Fit each joint that has a lag to its motion outside the `faulty` frames."""
        rows = frames.rows(_JUDGED_FRAMES, _LONGEST_STEP_S)
        usable = ~faulty[rows] & (frames.since_start_s(rows) > _SETTLING_S)
        weights = None
        if robot.has_geometry:
            weights = weight_torques(robot, frames.position[rows] * frames.travel)
        motions = {
            k: Motion.of(frames, rows, k, None if weights is None else weights[:, k])
            for k in lags_s
        }
        return cls(frames, rows, usable, motions, {}, {}).refitted(lags_s, [])

    def refitted(self, lags_s: Mapping[int, float], faults: list[Fault]) -> "Explanation":
        """Return it fitted anew, without some more faults."""
        usable = self.usable & ~self.frames.within(faults)[self.rows]
        servos = {}
        for joint, motion in self.motions.items():
            moving = usable & (np.abs(motion.speed) > _MOVING)
            kept = np.flatnonzero(moving if moving.sum() >= _FEWEST_MOVING else usable)
            if len(kept) >= _FEWEST_MOVING:
                some = motion.at(kept[:: len(kept) // _FITTED_FRAMES + 1])
                servos[joint] = SimpleServo.fit(self.frames, some, lags_s[joint])
        residuals = {k: servo.residual(self.frames, self.motions[k]) for k, servo in servos.items()}
        return Explanation(self.frames, self.rows, usable, self.motions, servos, residuals)

    def weights(self, joint: int, least_speed: float = _MOVING) -> Floats:
        """Return the weight of each row's residual: none at rest, and little for an outlier."""
        usual, moving = (
            self.servos[joint].usual_error,
            np.abs(self.motions[joint].speed) > least_speed,
        )
        return np.asarray(self.usable * moving / (usual**2 + (self.residuals[joint] / 8) ** 2))

    def by_episode(self, values: Floats) -> Floats:
        """Sum values of the rows over each episode."""
        sums = np.bincount(self.frames.episode[self.rows], values, len(self.frames.start_s))
        return sums.astype(float)

    @property
    def step_s(self) -> float:
        """The usual time between the judged frames."""
        return self.frames.period_s * int(self.rows[1] - self.rows[0])


def drop_outs(seen: Explanation, robot: Robot) -> list[Fault]:
    """Find where a joint stays far from its command, and does nothing about it."""
    frames, faults = seen.frames, []
    downward = _downward_at_the_table(seen, robot)
    astray = {joint: _astray(seen, joint, downward[:, joint]) for joint in seen.servos}
    for joint, distance in astray.items():
        usual = seen.servos[joint].usual_error
        off_course = seen.usable & (np.abs(seen.residuals[joint]) > max(_OFF_COURSE, 3 * usual))
        # A slow joint may overshoot for as long as it lags, and has lost nothing.
        frames_needed = max(round(max(_LASTING_S, 2 * seen.servos[joint].lag_s) / seen.step_s), 1)
        is_sagging = _within_its_sag(seen, joint, off_course)
        for stretch in frames.stretches(seen.rows, off_course, _LASTING_S + seen.step_s):
            if len(stretch) < frames_needed or is_sagging[stretch].all():
                continue
            worst = stretch[np.argsort(distance[stretch])[-frames_needed:]]
            size = float(distance[worst].min())
            others = max(
                (own[worst].mean() for k, own in astray.items() if k != joint), default=0.0
            )
            if size > max(_FAR_ALONE if others < size / 4 else _FAR, 5 * usual):
                faults.append(frames.fault("drop_out", seen.rows[stretch], joint, size))
    return faults


def _within_its_sag(seen: Explanation, joint: int, off_course: Bools) -> Bools:
    """Mark where a very soft servo is no further from its command than it rests elsewhere."""
    motion = seen.motions[joint]
    error = np.abs(motion.error(seen.frames, 0.0))
    resting = error[seen.usable & ~off_course & (np.abs(motion.speed) < _MOVING)]
    sag = np.quantile(resting, 0.98) if len(resting) else 0.0
    return np.asarray((sag > _FAR) & (error < _BEYOND_SAG * sag))


def _downward_at_the_table(seen: Explanation, robot: Robot) -> Floats:
    """Return (rows, joints): the way that lowers a tool, where one is about as low as it gets."""
    poses = seen.frames.position[seen.rows] * seen.frames.travel
    downward = np.zeros_like(poses)
    if robot.has_geometry:
        heights_m = tool_positions(robot, poses)[:, :, 2].min(axis=1)
        low = (
            heights_m < max(heights_m.min(), min(np.quantile(heights_m, 0.1), 0)) + _AT_THE_TABLE_M
        )
        downward[low] = np.sign(payload_torques(robot, poses[low]))
    return downward


def _astray(seen: Explanation, joint: int, downward: Floats) -> Floats:
    """Return the unexplained distance; 0 where a joint hurries, or leans on a stop or table."""
    motion, residual = seen.motions[joint], seen.residuals[joint]
    error, position = motion.error(seen.frames, 0.0), seen.frames.position[seen.rows, joint]
    beyond = np.where(error > 0, position.max() - position, position - position.min())
    excused = (motion.speed * np.sign(error) > _HURRYING) | (beyond < _AT_A_STOP)
    excused |= error * downward > 0
    return np.asarray(np.where(excused, 0.0, np.minimum(np.abs(residual), np.abs(error))))


def lag_shares(seen: Explanation) -> Floats:
    """Return each episode's lag as a share of the fitted one; NaN if it has no brisk motion."""
    surplus, weight = (seen.by_episode(own) for own in _lag_evidence(seen))
    return np.asarray(1 + surplus / np.where(weight > _SLOW_EVIDENCE_S, weight, np.nan))


def slow_loops(seen: Explanation) -> list[Fault]:
    """Find where the arm seems quicker than elsewhere, because more time passed than was stamped.

    Only stamps that count frames can be wrong so. `seen` must be fitted to the episodes on time.
    """
    frames, (surplus, weight) = seen.frames, _lag_evidence(seen)
    shortfall = 2 * (1 - _SLOW)  # A stretch gains by this guess once it is beyond `_SLOW`.
    gains = -2 * shortfall * surplus - shortfall**2 * weight
    edges = np.searchsorted(frames.episode[seen.rows], np.arange(len(frames.start_s) + 1))
    faults = []
    for episode in np.flatnonzero(seen.by_episode(np.maximum(gains, 0)) > _SLOW_EVIDENCE_S):
        own = np.arange(edges[episode], edges[episode + 1])
        total = np.append(0, np.cumsum(gains[own]))
        stop = int(np.argmax(total - np.minimum.accumulate(total)))
        best = own[int(np.argmin(total[: stop + 1])) : stop]
        periods_s = np.diff(frames.time_s[seen.rows[own[0]] : seen.rows[own[-1]] + 1])
        if (
            gains[best].sum() < _SLOW_EVIDENCE_S
            or np.ptp(periods_s) > _EVEN * periods_s.max() + 1e-5
        ):
            continue
        share = float(1 + surplus[best].sum() / weight[best].sum())
        if weight[best].sum() > 0.7 * weight[own].sum():
            faults.append(frames.whole("slow_loop", int(episode), share))
        else:
            faults.append(frames.fault("slow_loop", seen.rows[best], None, share))
    return faults


def _lag_evidence(seen: Explanation) -> tuple[Floats, Floats]:
    """Return for each row the two sums whose ratio is the lag's excess over the fitted one."""
    surplus, weight = np.zeros((2, len(seen.rows)))
    for joint, servo in seen.servos.items():
        trailing = servo.trailing(seen.frames, seen.motions[joint])
        pull = seen.weights(joint, _BRISK) * trailing * seen.step_s
        surplus += pull * seen.residuals[joint]
        weight += pull * trailing
    return surplus, weight
