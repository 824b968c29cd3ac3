"""LeRobot's commands load this by `--robot.discover_packages_path=truetwin.control.lerobot`."""

from dataclasses import dataclass

from lerobot.robots import RobotConfig
from lerobot.robots.so_follower import SO101Follower, SO101FollowerConfig

from truetwin.control.compensation.robot import CompensatedRobot


@RobotConfig.register_subclass("compensated_so101")
@dataclass
class CompensatedSO101Config(SO101FollowerConfig):  # type: ignore[misc]
    """Those of `so101_follower`, and those of `CompensatedRobot`."""

    twin: str = "twin"
    fps: float = 30.0
    table_height: float | None = None
    max_speed: float | None = None


class CompensatedSO101(CompensatedRobot):
    """LeRobot finds it by its configuration's name."""

    def __init__(self, config: CompensatedSO101Config) -> None:
        super().__init__(
            SO101Follower(config),
            config.twin,
            config.fps,
            table_height=config.table_height,
            max_speed=config.max_speed,
        )
