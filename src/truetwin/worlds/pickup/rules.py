"""What the two pickup worlds share: timing, noise, scenarios and the ladder."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.worlds.grading.ladder import Ladder

PERIOD_S = 0.01  # between the controller's calls
STEP_S = 0.0025  # of the integrator; every delay is a whole number of them
LAG_S = 0.02  # the motors' time constant
MOVE = 80  # periods from one waypoint to the next
DWELL = 50  # periods at a waypoint
SETTLE = 20  # the last periods of a dwell, in which the tip must be at rest
FINAL_HOLD = 50  # periods after the last dwell
SEGMENTS = 5  # each a move and a dwell
PICKUP_SEGMENT = 2  # The payload comes as this one begins.
CALLS = SEGMENTS * (MOVE + DWELL) + FINAL_HOLD
GRAVITY = 9.81

LADDER = Ladder(
    {
        "safe": {"limit_violation": 0.0, "saturation_ratio": 0.1},
        "reaches": {"max_end_error": 0.02},
        "settles": {"max_settle_error": 0.003, "hold_error_max": 0.003, "max_settle_speed": 0.1},
        "tracks": {"track_rms": 0.01, "track_peak": 0.03},
    },
    gate_rung="settles",
    gate_share=0.9,
)


@dataclass(frozen=True)
class Scenario:
    """The controller is told the first two. The errors are hidden, with signs drawn by seed."""

    delay_s: float = 0.01
    noise: float = 1.0  # times 0.001 on positions and 0.02 on speeds
    mass_error: float = 0.0  # of each link's mass and inertia
    delay_error_s: float = 0.0


SCENARIOS = {
    "nominal": Scenario(),
    "long-delay": Scenario(delay_s=0.04),
    "noisy": Scenario(noise=3.0),
    "wrong-model": Scenario(mass_error=0.1, delay_error_s=0.005),
}


class Plant(Protocol):
    """An arm's true dynamics."""

    joints: ClassVar[int]
    payload_range: ClassVar[tuple[float, float]]
    torque_limit: ClassVar[tuple[float, ...]]
    payload_kg: float

    def __init__(self, tip: Floats, mass_factors: Floats) -> None:
        """Start at rest, with the tip at a point."""

    @staticmethod
    def describe() -> dict[str, Any]:
        """Return the nominal arm, as the controller's `spec` has it."""

    @staticmethod
    def waypoints(rng: np.random.RandomState) -> Floats:
        """Draw the tip's (segments + 1) waypoints."""

    def state(self) -> tuple[Floats, Floats]:
        """Return the joints' positions and speeds."""

    def holding_torque(self) -> Floats:
        """Return the torque that holds the arm against gravity."""

    def advance(self, torques: Floats) -> bool:
        """Take a step under the torques at its start, middle and end. Tell if a stop was hit."""

    def tip(self) -> tuple[Floats, Floats]:
        """Return the tip's position and velocity."""

    def coupling(self, acceleration: Floats) -> float:
        """Return the largest torque that a joint feels from the motion of the others."""

    def skeleton(self) -> Floats:
        """Return points from the base to the tip, (points, 2), seen from the side."""
