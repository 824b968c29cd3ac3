"""Free-running predictions of a whole arm on the kernel."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.robots.robot import Robot
from truetwin.twin.engines.kernel.coupled import coupled_kernel
from truetwin.twin.engines.kernel.engine import Kernel, KernelRun
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.engines.kernel.stepping import start_values
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.mechanism import AnyMechanism, ArmMechanism
from truetwin.twin.mechanisms import library_for


def limits_from(limits: Floats, start: Floats) -> Floats:
    """Widen (joints, 2) limits to hold a first state, which shows that the arm can be there."""
    return np.column_stack([np.minimum(limits[:, 0], start), np.maximum(limits[:, 1], start)])


_traced: Callable[..., Kernel] = lru_cache(maxsize=8)(coupled_kernel)


class KernelSimulator:
    """A robot's coupled kernel. It holds the whole library, so that each robot compiles once."""

    def __init__(
        self,
        robot: Robot,
        limits: Floats,
        step_s: float,
        extra: Iterable[AnyMechanism] = (),
        dtype: type = np.float32,
    ) -> None:
        joints = range(len(robot.joint_names))
        sites = [
            Site(mechanism, joint)
            for mechanism in dict.fromkeys([*library_for(robot), *extra])
            for joint in ([None] if issubclass(mechanism, ArmMechanism) else joints)
        ]
        self.kernel = _traced(robot, tuple(sites), step_s, dtype)
        self._limits = limits

    def prepare(self, timeline: Timeline) -> KernelRun:
        """Return the kernel's inputs for an episode, or a stretch of one."""
        limits = limits_from(self._limits, timeline.start)
        start = start_values(timeline, limits, range(len(limits)))
        return self.kernel.prepare(
            start, timeline.command, timeline.frame_step, timeline.frame_blend
        )
