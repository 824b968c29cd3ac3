"""Put every stream on one time base: the clock that stamped the states.

The recorder's clock is the only one that all messages share, so it is the bridge between the
others. It is not the base itself: it has the jitter of delivery, and a simulation may run slower.
"""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.logs.formats.ros.streams import JointTrajectory, TopicStream
from truetwin.logs.raw import Finding

SAME_CLOCK_S = 0.25
"""Stamps that agree this well with the arrival differ by delivery, not by their clock."""

_LONGEST_DELIVERY_S = 0.05
_LONGEST_NOTICE_S = 60.0  # between a trajectory's arrival and its stamp
_RESET_S = 1.0
_SMOOTHING_S = 0.5


class TimeBase:
    """Seconds since the first state."""

    def __init__(self, reference: TopicStream) -> None:
        self.findings: list[Finding] = []
        self._reference = reference
        self._first_received_ns = self._first_stamp_ns = int(reference.received_ns[0])
        self._knots: tuple[Floats, Floats] = np.zeros(1), np.zeros(1)
        stamped = self._usable(reference)
        if not stamped.any():
            return
        received_ns, stamp_ns = reference.received_ns[stamped], reference.stamp_ns[stamped]
        self._first_stamp_ns = int(stamp_ns[0]) - (int(received_ns[0]) - self._first_received_ns)
        delivery_s = np.quantile((received_ns - stamp_ns) / 1e9, [0.1, 0.9])
        if delivery_s[0] >= 0 and delivery_s[1] <= _LONGEST_DELIVERY_S:
            self._first_received_ns = self._first_stamp_ns  # The recorder has the same clock.
        else:
            received_s = self._received_s(received_ns)
            self._knots = _smoothed(received_s, self._stamp_s(stamp_ns) - received_s)

    def times(self, stream: TopicStream) -> Floats:
        """Return the time of each message."""
        arrival_s = self.arrival(stream.received_ns)
        stamped = self._usable(stream)
        if not stamped.any():
            if self._reference.stamp_ns.any() and stream is not self._reference:
                self._note(stream.topic.name, "has no usable stamps")
            return arrival_s
        stamp_s = self._stamp_s(stream.stamp_ns[stamped])
        lead_s = stamp_s - arrival_s[stamped]
        if stream is not self._reference and abs(np.median(lead_s)) > SAME_CLOCK_S:
            self._note(stream.topic.name, _another_clock(lead_s))
            # Counted from its own first stamp, or clocks 50 years apart would cost precision.
            stamp_s = (stream.stamp_ns[stamped] - stream.stamp_ns[stamped][0]) / 1e9
            received_s = self._received_s(stream.received_ns[stamped])
            stamp_s += np.interp(received_s, *_smoothed(received_s, arrival_s[stamped] - stamp_s))
        arrival_s[stamped] = rounded(stamp_s)
        return arrival_s

    def starts(self, topic: str, trajectories: Sequence[JointTrajectory]) -> tuple[Floats, Floats]:
        """Return when each trajectory arrived, and when it starts: its stamp may lie ahead."""
        received_ns, stamp_ns = np.array([(t.received_ns, t.stamp_ns) for t in trajectories]).T
        arrival_s, stamp_s = self.arrival(received_ns), self._stamp_s(stamp_ns)
        stamped = stamp_ns != 0
        lead_s = (stamp_s - arrival_s)[stamped]
        if stamped.any() and abs(np.median(lead_s)) > _LONGEST_NOTICE_S:
            self._note(topic, _another_clock(lead_s))
            notice_s = np.median((stamp_ns - received_ns)[stamped]) / 1e9
            stamp_s = self.arrival(stamp_ns) if abs(notice_s) <= _LONGEST_NOTICE_S else arrival_s
        return arrival_s, np.where(stamped, rounded(stamp_s), arrival_s)

    def arrival(self, received_ns: Ints) -> Floats:
        """Convert from the recorder's clock."""
        received_s = self._received_s(received_ns)
        return rounded(received_s + np.interp(received_s, *self._knots))

    def _received_s(self, received_ns: Ints) -> Floats:
        return (received_ns - self._first_received_ns) / 1e9

    def _stamp_s(self, stamp_ns: Ints) -> Floats:
        return (stamp_ns - self._first_stamp_ns) / 1e9

    def _usable(self, stream: TopicStream) -> Bools:
        """Mark the stamps that tell the time."""
        stamped: Bools = stream.stamp_ns != 0
        stamps = stream.stamp_ns[stamped]
        if len(stamps) < 4:
            return stamped
        # A lone wild stamp is left to the repair of episodes.
        steady = np.median([stamps[:-2], stamps[1:-1], stamps[2:]], axis=0)
        if stamps.min() == stamps.max() or np.diff(steady).min() < -_RESET_S * 1e9:
            self._note(stream.topic.name, "has stamps that stand still or start again")
            return np.zeros_like(stamped)
        return stamped

    def _note(self, topic: str, problem: str) -> None:
        message = f"{topic} {problem}, so it is timed by when the recorder received it."
        self.findings.append(Finding("clock", message))


def rounded(time_s: Floats) -> Floats:
    """Round to nanoseconds, so that times which were equal in the bag stay equal."""
    return np.round(time_s, 9)


def _another_clock(lead_s: Floats) -> str:
    return f"is stamped by a clock {abs(np.median(lead_s)):.3g} s from that of the states"


def _smoothed(time_s: Floats, offset_s: Floats) -> tuple[Floats, Floats]:
    """Return knots that follow the drift between two clocks, but not the jitter of delivery."""
    order = np.argsort(time_s, kind="stable")
    pairs = np.stack([time_s[order], offset_s[order]], axis=1)
    edges = np.flatnonzero(np.diff(pairs[:, 0] // _SMOOTHING_S)) + 1
    medians = [np.median(block, axis=0) for block in np.split(pairs, edges)]
    knots = np.array([pairs[0], *medians, pairs[-1]])
    return knots[:, 0], knots[:, 1]
