"""The limits and cameras that `annotate` proposes."""

from collections.abc import Sequence

import numpy as np

from truetwin.robots.grippers.gripper import Gripper
from truetwin.robots.retiming import MotionLimits
from truetwin.tasks.annotation.holds import Seen, smoothed
from truetwin.tasks.task import Demonstration, Planning, TaskCamera
from truetwin.twin.twin import Twin

_HEADROOM = 1.25  # times the fastest that the arm was seen to move
_TO_TOP_SPEED_S = 0.2  # The acceleration limit reaches the speed limit this soon.


def proposed_planning(twin: Twin, everything: Sequence[Seen]) -> Planning:
    """Allow a little more than the arm was seen to do, but no more than its twin can.

    Joints share the fastest one's figures, since one that hardly moved may have to in a new layout.
    """
    arm = np.flatnonzero(twin.robot.arm_joints)
    travel = twin.travel[arm]
    paths = [(smoothed(seen.path[:, arm], seen.period_s), seen.period_s) for seen in everything]
    peaks = [
        MotionLimits(travel, travel).ratios(*timed)[:, 2:-2].max(axis=(1, 2), initial=0)
        for timed in paths
    ]
    fitted = (twin.envelope.top_speed[arm] / travel).max() if twin.envelope else 0.0
    speed, acceleration = _HEADROOM * np.max(peaks, axis=0)
    speed = max(speed, fitted, 1.0)
    acceleration = max(acceleration, speed / _TO_TOP_SPEED_S)

    def limits(share: float, parameter: str) -> dict[str, float]:
        names = [twin.joint_names[k] for k in arm]
        return {
            name: float(
                f"{min(share * scale, twin.parameters.get(f'{name}.{parameter}', np.inf)):.3g}"
            )
            for name, scale in zip(names, travel, strict=True)
        }

    return Planning(
        speed_limits=limits(speed, "speed_limit.speed"),
        acceleration_limits=limits(acceleration, "acceleration_limit.acceleration"),
    )


def proposed_cameras(
    gripper: Gripper, demonstrations: Sequence[Demonstration]
) -> dict[str, TaskCamera]:
    """Return one camera that faces the arm across the table, and one beside the fingers."""
    spots = [spot for shown in demonstrations for spot in shown.spots]
    middle = np.mean([(*s.xy_m, s.support_height_m) for s in spots] or [(0.3, 0, 0)], axis=0)
    reach_m = max(float(np.hypot(*middle[:2])), 0.1)
    ahead = np.append(middle[:2] / reach_m, 0.0)
    front = middle + reach_m * (1.3 * ahead + [0, 0, 1.0])
    corners_m = gripper.corners_m(0.0)
    side_m, back_m = np.abs(corners_m[:, 1]).max(), 0.75 * corners_m[:, 2].max()

    def point(values: Sequence[float]) -> tuple[float, float, float]:
        x, y, z = (round(float(value), 3) for value in values)
        return x, y, z

    return {
        "front": TaskCamera(
            position_m=point(front),
            look_at_m=point(middle + reach_m * ([0, 0, 0.25] - 0.2 * ahead)),
        ),
        "wrist": TaskCamera(
            mount="gripper",
            position_m=point([0.01, 2.4 * side_m, min(back_m, 0.1)]),
            look_at_m=point([0.01, 0, 0]),
            up=(0, 1, 0),
            fov_deg=70,
        ),
    }
