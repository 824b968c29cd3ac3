"""Search the gains of `pd`, `pid` and `computed-torque` on public seeds of each pickup world."""

import itertools
import sys

import numpy as np
from scipy.optimize import minimize

from benchmarks.common import in_parallel
from truetwin.control import PD, PID, ComputedTorque
from truetwin.worlds.grading.agent import InProcess
from truetwin.worlds.pickup.world import PickupWorld

WORLDS = {"pickup-lag": ("GAINS", 10), "panda-pickup": ("PANDA_GAINS", 4)}  # and how many seeds
EVALUATIONS = 220
CONTROLLERS = (PID, PD, ComputedTorque)


def shortfall(name: str, controller, gains) -> float:
    """How far the episodes are from the gate's limits, and somewhat from those of tracking."""
    world, (field, seeds) = PickupWorld.named(name, "nominal"), WORLDS[name]
    tuned = type("Tuned", (controller,), {field: gains})
    costs = []
    for seed in range(seeds):
        outcome, _ = world.run(seed, InProcess(tuned))
        metrics = outcome.metrics
        gate = max(metrics[key] / most for key, most in world.ladder.rungs["settles"].items())
        unsafe = world.ladder.height(outcome) == 0
        costs.append(np.log(gate) + 0.25 * np.log(metrics["track_rms"]) + unsafe)
    return float(np.mean(costs))


def tune(job: tuple) -> None:
    name, controller = job
    start = np.log(getattr(controller, WORLDS[name][0])).ravel()
    simplex = np.vstack([start, start + 0.4 * np.eye(len(start))])
    found = minimize(
        lambda x: shortfall(name, controller, np.exp(x).reshape(-1, 2)),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "maxfev": EVALUATIONS, "fatol": 0.005, "xatol": 0.03},
    )
    gains = np.exp(found.x).reshape(-1, 2).round().astype(int).tolist()
    print(f"{name}, {controller.__name__}: {gains}, shortfall {found.fun:.3f}", flush=True)


if __name__ == "__main__":
    in_parallel(tune, list(itertools.product(sys.argv[1:] or WORLDS, CONTROLLERS)))
