"""Estimate a twin's mechanisms from the episodes on a bench."""

import itertools
from dataclasses import dataclass

from truetwin.calibrate.bench import Bench
from truetwin.calibrate.controller import plain_arm
from truetwin.calibrate.joint_fit import extend
from truetwin.calibrate.problem import Values, at_joint
from truetwin.calibrate.together import polish
from truetwin.progress import Progress, portion
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.mechanisms import library


@dataclass(frozen=True)
class Estimate:
    """The complete twin's values, and those refitted for exports."""

    full: Values
    native: Values


def estimate(bench: Bench, earlier: Estimate | None, seed: int, progress: Progress) -> Estimate:
    """Fit from nothing, or refine an estimate from fewer episodes."""
    if earlier is None:
        progress("Looking for a first guess", 0.0)
        plain = plain_arm(bench, seed)
        earlier = Estimate(plain, {s: own for s, own in plain.items() if s.mechanism.native})
    local = [mechanism for mechanism in library().values() if mechanism.is_local()]
    full = _each_joint(bench, earlier.full, local, portion(progress, 0.2, 0.6))
    progress("Fitting the joints together", 0.6)
    full = polish(bench.whole_arm, full)
    native = [mechanism for mechanism in local if mechanism.native]
    return Estimate(full, _each_joint(bench, earlier.native, native, portion(progress, 0.8, 1.0)))


def _each_joint(
    bench: Bench, values: Values, mechanisms: list[AnyMechanism], progress: Progress
) -> Values:
    bench, finished = bench.under(values), itertools.count(1)

    def fit(joint: int) -> Values:
        fitted = extend(bench.one_joint(joint), at_joint(values, joint, 0), mechanisms)
        progress("Fitting each joint", next(finished) / len(bench.joints))
        return at_joint(fitted, 0, joint)

    progress("Fitting each joint", 0.0)
    fits = bench.threads.map(fit, bench.joints)
    return values | {site: own for fitted in fits for site, own in fitted.items()}
