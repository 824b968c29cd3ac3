"""Find out whether a controller of the whole arm sits above the joints' servos."""

import numpy as np

from truetwin.calibrate.bench import Bench
from truetwin.calibrate.joint_fit import fit_servo
from truetwin.calibrate.problem import Values, at_joint
from truetwin.calibrate.together import polish
from truetwin.twin.kernel.layout import Site
from truetwin.twin.mechanisms import library

_CLEAR_GAIN = 0.1  # of the cost


def plain_arm(bench: Bench, seed: int) -> Values:
    """Fit a servo to each joint, under the controller that the motion calls for."""
    values = _servos(bench, {}, seed)
    if not bench.robot.has_geometry:
        return values
    compensated = _servos(bench, _typical("gravity_compensation"), seed)
    if _gain(bench, values, compensated) < _CLEAR_GAIN:
        return values
    # Only a torque-controlled arm compensates gravity, and only such an arm can have the rest.
    values = polish(bench.whole_arm, compensated)
    sprung = polish(
        bench.whole_arm,
        _servos(bench, _typical("gravity_compensation", "cartesian_impedance"), seed),
    )
    return sprung if _gain(bench, values, sprung) > _CLEAR_GAIN / 2 else values


def _typical(*names: str) -> Values:
    """Return mechanisms of the whole arm at the centres of their priors."""
    return {
        Site(mechanism, None): {
            k: p.typical * (p.low > 0) for k, p in mechanism.parameters().items()
        }
        for mechanism in (library()[name] for name in names)
    }


def _servos(bench: Bench, controller: Values, seed: int) -> Values:
    bench = bench.under(controller)

    def fit(joint: int) -> Values:
        return at_joint(
            fit_servo(bench.one_joint(joint), bench.typical_inertia(joint), seed), 0, joint
        )

    fits = bench.threads.map(fit, bench.joints)
    return controller | {site: own for values in fits for site, own in values.items()}


def _gain(bench: Bench, simpler: Values, richer: Values) -> float:
    problem = bench.whole_arm.with_noise_of(simpler)
    return float(1 - problem.cost(richer) / np.maximum(problem.cost(simpler), 1e-12))
