"""Search the gains of `pd`, `pid` and `computed-torque` on public seeds of `pickup-lag`."""

import numpy as np
from scipy.optimize import minimize

from benchmarks.common import in_parallel
from truetwin.control import PD, PID, ComputedTorque
from truetwin.trials.worker import InProcess
from truetwin.worlds.pickup.world import PickupWorld

WORLD = PickupWorld.named("pickup-lag", "nominal")
SEEDS, EVALUATIONS = range(10), 220
CONTROLLERS = (PID, PD, ComputedTorque)


def shortfall(controller, gains) -> float:
    """How far the episodes are from the gate's limits, and somewhat from those of tracking."""
    tuned = type("Tuned", (controller,), {"GAINS": gains})
    costs = []
    for seed in SEEDS:
        outcome, _ = WORLD.run(seed, InProcess(tuned))
        metrics = outcome.metrics
        gate = max(metrics[name] / most for name, most in WORLD.ladder.rungs["settles"].items())
        unsafe = WORLD.ladder.height(outcome) == 0
        costs.append(np.log(gate) + 0.25 * np.log(metrics["track_rms"]) + unsafe)
    return float(np.mean(costs))


def tune(index: int) -> None:
    controller = CONTROLLERS[index]
    start = np.log(controller.GAINS).ravel()
    simplex = np.vstack([start, start + 0.4 * np.eye(len(start))])
    found = minimize(
        lambda x: shortfall(controller, np.exp(x).reshape(-1, 2)),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": simplex, "maxfev": EVALUATIONS, "fatol": 0.005, "xatol": 0.03},
    )
    gains = np.exp(found.x).reshape(-1, 2).round().astype(int).tolist()
    print(f"{controller.__name__}: {gains}, shortfall {found.fun:.3f}", flush=True)


if __name__ == "__main__":
    in_parallel(tune, range(len(CONTROLLERS)))
