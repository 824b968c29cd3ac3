"""What the scene lacks: the rail's drag, and the magnet's pull."""

import math

from truetwin.explore import Simulator, unknown


class Magnet(Simulator):
    pull_n = unknown(0.05, 20, "N")
    reach_m = unknown(0.02, 0.5, "m")
    drag = unknown(0.01, 5, "N s/m")

    def setup(self) -> None:
        self["cart"].set_damping(self.drag)

    def mechanisms(self) -> None:
        cart, magnet = self["cart"], self["magnet"]
        if magnet["on"]:
            cart.push((self.pull_n * math.exp(-cart.distance_m(magnet) / self.reach_m), 0, 0))
