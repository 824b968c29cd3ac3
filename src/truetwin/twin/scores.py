"""How far predictions are from what was measured."""

from collections.abc import Sequence

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.storage import Record
from truetwin.logs.recording import Episode
from truetwin.robots.rigid_body import tool_positions
from truetwin.robots.robot import Robot


class Error(Record):
    """The size of a set of errors, in SI units."""

    mae: float
    rmse: float
    unit: str

    @classmethod
    def of(cls, errors: Floats, unit: str) -> "Error":
        """Summarise errors, leaving out those of frames that have no measurement."""
        known = errors[np.isfinite(errors)]
        return cls(mae=np.abs(known).mean(), rmse=np.sqrt(np.mean(known**2)), unit=unit)


class Score(Record):
    """Free-running errors over a set of episodes."""

    joints: dict[str, Error]
    arm: Error
    """Pooled over the joints that are not a gripper's."""
    tool: Error | None
    """Distance of the tool point from where the encoders put it; not checked with a ruler."""


class HeldOutScores(Record):
    """Errors on motion that the fit had not seen."""

    episodes: list[str]
    baseline: str
    """What `before` measures: "stock model", or "command" if the model has no position servos."""
    before: Score
    after: Score
    exported: Score
    """The exported MJCF, in plain MuJoCo."""


class Stretch(Record):
    """A stretch of a log that nothing in the twin explains."""

    episode: str
    joint: str
    from_s: float
    to_s: float
    peak_error: float


def score(robot: Robot, episodes: Sequence[Episode], predictions: Sequence[Floats]) -> Score:
    """Compare predictions, each (frames, joints), with the episodes' measurements."""
    measured, predicted = np.vstack([e.position for e in episodes]), np.vstack(predictions)
    errors = predicted - measured
    units = ["m" if slides else "rad" for slides in robot.slides]
    hinges = robot.arm_joints & ~robot.slides
    pooled = hinges if hinges.any() else robot.arm_joints
    tool = None
    if robot.has_geometry:
        gap = tool_positions(robot, predicted) - tool_positions(robot, measured)
        tool = Error.of(np.linalg.norm(gap, axis=-1), "m")
    return Score(
        joints={n: Error.of(errors[:, k], units[k]) for k, n in enumerate(robot.joint_names)},
        arm=Error.of(errors[:, pooled], units[int(np.argmax(pooled))]),
        tool=tool,
    )
