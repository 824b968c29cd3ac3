"""Take an arm to the start of each motion, through it, and back to rest."""

import itertools
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from truetwin.control.playing.arm import PlayableArm
from truetwin.control.playing.routes import Route, route
from truetwin.core.arrays import Floats
from truetwin.errors import ArmError
from truetwin.twin.safety.check import SETTLE_S, SafetyCheck
from truetwin.twin.safety.hazard import Hazard
from truetwin.twin.units import spell_position

logger = logging.getLogger(__name__)

Record = Callable[[int, float, Floats, Floats], None]
"""Takes the motion's number, the time in it, the readings, and the command then sent."""

_FAR = 0.2  # of a joint's travel, from the twin. A servo is near its full torque at that error.
_TIMING_DOUBT_S = 0.15  # The arm may be this much earlier or later than the twin.
_FAR_FOR_S = 0.06  # and for two readings at least, so that one odd reading stops nothing
_MOST_CATCHING_UP_S = 0.05  # A longer delay postpones all that follows; catching up would jerk.
_BACK_OFF_S = 1.0
_GRIPPING = 0.01  # of a finger's travel, by which it stands short of its command
_MOST_RECENT = 5000


@dataclass(frozen=True)
class Departure:
    """The arm left the twin's prediction, as if it had met something."""

    joint: str
    motion: int | None  # None on the way to a start
    time_s: float
    error: float


class _DepartedError(Exception):
    def __init__(self, departure: Departure) -> None:
        self.departure = departure


class Player:
    """Plans every ramp when it is made, so that a refusal leaves the arm untouched.

    `rests` are poses in which the arm can stand without torque, the best first. After `play`,
    `released` tells whether it reached one.
    """

    def __init__(
        self,
        arm: PlayableArm,
        check: SafetyCheck,
        motions: Sequence[Route],
        rests: Sequence[Floats],
    ) -> None:
        self._arm, self._check, self._motions, self._rests = arm, check, motions, rests
        self._twin, self._is_arm = check.twin, check.twin.robot.arm_joints
        reading, self._sent = arm.read(), arm.goal()
        if hazard := check.unit(np.zeros(1), reading[None]):
            raise ArmError(f"The arm is not where the twin can be: {hazard.what}")
        self._refuse_to_let_go(reading, motions[0].command[0])
        check.note_reading(reading)
        # A powered joint may be pushing at a goal that it never reached. Only a grip is kept up.
        self._sent = np.where(self._is_arm, reading, self._sent)
        starts = [(self._sent, reading), *((own.command[-1], own.expected[-1]) for own in motions)]
        self._ramps = [self._ramp(*starts[k], own.command[0]) for k, own in enumerate(motions)]
        self._recent: deque[tuple[float, Floats]] = deque(maxlen=_MOST_RECENT)
        self.released = False

    def play(self, record: Record) -> Departure | None:
        """Play all the motions, and return what stopped them early. Ctrl-C is raised at rest."""
        departure = None
        self._arm.engage()
        try:
            for number, (ramp, motion) in enumerate(zip(self._ramps, self._motions, strict=True)):
                for move in ramp:
                    self._follow(move)
                self._follow(motion, number, partial(record, number))
        except _DepartedError as stop:
            departure = stop.departure
        except KeyboardInterrupt:
            logger.warning("Bringing the arm to rest. Press Ctrl-C again to hold it where it is.")
            raise
        finally:
            self._come_to_rest(back_off=departure is not None)
        return departure

    def _ramp(self, start: Floats, reading: Floats, goal: Floats) -> list[Route]:
        """Return the way to a motion's start. Fingers that must open do so only once there."""
        opening = ~self._is_arm & (self._twin.robot.closing * (goal - start) <= 0)
        stops, moves = [start, np.where(opening, start, goal), goal], list[Route]()
        for here, there in itertools.pairwise(stops):
            if isinstance(way := route(self._check, here, there, reading), Hazard):
                raise way.error("The way from where the arm stands to the start")
            moves.append(way)
            reading = way.expected[-1]
        return moves

    def _refuse_to_let_go(self, reading: Floats, first: Floats) -> None:
        squeeze = self._twin.robot.closing * (self._sent - [reading, first]) / self._twin.travel
        if (loosens := (squeeze > _GRIPPING).all(axis=0)).any():
            raise ArmError(
                f"{self._twin.joint_names[int(np.argmax(loosens))]} is holding something, and the"
                " commands begin more open. Take it out, or switch the arm off and on."
            )

    def _follow(
        self,
        move: Route,
        number: int | None = None,
        record: Callable[[float, Floats, Floats], None] | None = None,
    ) -> None:
        """Send each command at its time, and stop pushing if the arm leaves the prediction."""
        arm, row, far_since_s = self._arm, 0, np.inf
        began_s = planned_s = arm.now_s()
        while row < len(move.time_s):
            arm.wait_until(planned_s + move.time_s[row])
            reading, now_s = arm.read(), arm.now_s()
            planned_s = max(planned_s, now_s - move.time_s[row] - _MOST_CATCHING_UP_S)
            # A bus that is slower than the file gets the newest command that is due.
            row = max(row, int(np.searchsorted(move.time_s, now_s - planned_s)) - 1)
            error = self._distance_from(move, move.time_s[row], reading)
            far_since_s = min(far_since_s, now_s) if error.max() > _FAR else np.inf
            if now_s - far_since_s >= _FAR_FOR_S:
                self._send(np.where(self._is_arm, reading, self._sent))
                joint = int(np.argmax(error))
                size = float(error[joint] * self._twin.travel[joint])
                name, at_s = self._twin.joint_names[joint], float(move.time_s[row])
                raise _DepartedError(Departure(name, number, at_s, size))
            self._send(move.command[row])
            self._recent.append((now_s, reading))
            if record:
                record(now_s - began_s, reading, move.command[row])
            row += 1

    def _distance_from(self, move: Route, time_s: float, reading: Floats) -> Floats:
        """Return how far each joint is from where the twin is at about that time, in travels."""
        times = move.expected_time_s
        first, last = np.searchsorted(times, [time_s - _TIMING_DOUBT_S, time_s + _TIMING_DOUBT_S])
        near = move.expected[max(first - 1, 0) : last + 1]
        apart = np.maximum(near.min(axis=0) - reading, reading - near.max(axis=0))
        return np.asarray(apart / self._twin.travel * self._is_arm)  # An object may stop a finger.

    def _send(self, command: Floats) -> None:
        self._arm.send(command)
        self._sent = command

    def _come_to_rest(self, back_off: bool) -> None:
        """Release the torque at rest. Whatever goes wrong on the way, it stays on."""
        try:
            recent = [own for at_s, own in self._recent if at_s > self._arm.now_s() - _BACK_OFF_S]
            self._arm.wait_until(self._arm.now_s() + SETTLE_S)
            self._check.note_reading(self._arm.read())
            if back_off and recent:  # The model does not know what the arm met, or where it ends.
                self._go_to([recent[0]])
            if self._go_to(self._rests):
                self._arm.release()
                self.released = True
        except _DepartedError as stop:
            joint = self._twin.joint_names.index(stop.departure.joint)
            size = spell_position(stop.departure.error, self._twin.robot.slides[joint])
            logger.warning("On the way to rest, %s fell %s behind.", stop.departure.joint, size)
        finally:
            if not self.released:
                logger.warning(
                    "The arm did not reach a rest pose, so its torque is still on. Support it, and"
                    " then switch its power off."
                )

    def _go_to(self, poses: Sequence[Floats]) -> bool:
        """Move to the first of these poses that can be reached. The fingers may only close."""
        opens = self._twin.robot.closing * (np.array(poses) - self._sent) <= 0
        for pose, would_open in zip(poses, opens, strict=True):
            for held in (~self._is_arm, ~self._is_arm & would_open):
                goal = np.where(held, self._sent, pose)
                way = route(self._check, self._sent, goal, self._arm.read())
                if isinstance(way, Route):
                    self._follow(way)
                    return True
        return False
