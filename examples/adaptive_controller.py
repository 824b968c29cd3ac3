"""truetwin's adaptive controller, as a file of your own would offer it to `grade`.

truetwin grade pickup-lag --controller examples/adaptive_controller.py
"""

from truetwin.control import Adaptive


class Controller:
    """Each episode gets a new instance. It sees only `spec` and `obs`."""

    def __init__(self, spec):
        self.adaptive = Adaptive(spec)

    def step(self, obs):
        """Return one torque a joint, in N m."""
        return self.adaptive.step(obs)
