"""A mechanism with its place on the arm and its values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from truetwin.robots.robot import Robot
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.mechanism import AnyMechanism, NearLandmark
from truetwin.twin.units import unit_at


@dataclass(frozen=True)
class Effect:
    """One mechanism of a twin."""

    mechanism: AnyMechanism
    joint: str | None  # None for a mechanism of the whole arm
    values: Mapping[str, float]  # SI
    assumed: bool = False  # from the model or from efforts, because positions say nothing of it
    held_out_gain: float | None = None  # the share of cross-validated loss that it removes

    @property
    def name(self) -> str:
        """The mechanism's name."""
        return self.mechanism.name

    @property
    def is_measured(self) -> bool:
        """Whether its values are physical ones that the logs gave, and so have intervals."""
        return not (self.assumed or self.mechanism.learned)

    def label(self, key: str) -> str:
        """Return a value's name within the twin, such as "elbow_flex.servo.gain"."""
        return f"{self.joint or 'arm'}.{self.name}.{key}"

    def site(self, robot: Robot) -> Site:
        """Return its place in a kernel."""
        index = None if self.joint is None else robot.joint_names.index(self.joint)
        return Site(self.mechanism, index)

    def units(self, robot: Robot) -> dict[str, str]:
        """Return the unit of each value."""
        slides = self.joint is not None and robot.slides[robot.joint_names.index(self.joint)]
        # A mechanism of the whole arm knows one joint's position: the gripper's, which is last.
        return {
            key: unit_at(
                p.unit,
                robot.slides[-1] if self.joint is None and isinstance(p, NearLandmark) else slides,
            )
            for key, p in self.mechanism.parameters().items()
        }


def to_settings(effects: Iterable[Effect], robot: Robot) -> Settings:
    """Return effects in the form that kernels take."""
    return {effect.site(robot): effect.values for effect in effects}


def to_effects(
    settings: Settings, robot: Robot, gains: Mapping[Site, float] | None = None
) -> tuple[Effect, ...]:
    """Return one candidate's settings as effects, by joint and then in the order of acting."""
    last = len(robot.joint_names)
    order = sorted(
        settings,
        key=lambda s: (last if s.joint is None else s.joint, s.mechanism.stage, s.mechanism.name),
    )
    return tuple(
        Effect(
            site.mechanism,
            None if site.joint is None else robot.joint_names[site.joint],
            {key: float(value) for key, value in settings[site].items()},
            held_out_gain=(gains or {}).get(site),
        )
        for site in order
    )
