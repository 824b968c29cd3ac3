"""Start a joint again from another one that has a limit on acceleration.

A stiff servo behind such a limit is hard to find by descent. Without the limit, a fit settles on
absurd gains that mimic it, and then has no use for it. But an arm's joints share their firmware.
"""

from collections.abc import Collection, Mapping

from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.joint_fit import site
from truetwin.twin.fitting.prepared import PreparedEpisodes, rescaled
from truetwin.twin.fitting.problem import Problem, Values, own_values

_PROFILE, _SPEED = site("acceleration_limit"), site("speed_limit")
_LENT = (_PROFILE, *map(site, ("servo", "damping", "armature", "delay")))
_SURE = 0.25  # of a joint's held-out loss, for its limit to be the firmware's and not a patch
_LEAST_GAIN = 0.05  # of the loss. A tie would lend a stiffness that nothing shows.


def from_siblings(
    bench: PreparedEpisodes, values: Values, gains: Mapping[Site, float], joints: Collection[int]
) -> tuple[Values, list[int]]:
    """Return the values, and those of the `joints` that do better from such a start."""
    free = [k for k in bench.moving if not (k in bench.priors or bench.robot.slides[k])]
    donors = [k for k in free if gains.get(Site(_PROFILE.mechanism, k), 0.0) > _SURE]
    sizes, restarted = bench.whole_arm.sizes, list[int]()

    def restart(problem: Problem, own: Values) -> Values:
        joint, problem = problem.joints[0], problem.with_noise_of(own)
        lent = {s: x for s, x in own_values(values, donors[0]).items() if s in _LENT}
        start = rescaled(lent, 0, sizes[joint].torque / sizes[donors[0]].torque)
        tried = problem.refine(start | {s: x for s, x in own.items() if s == _SPEED}, 10)
        if problem.loss(tried) > (1 - _LEAST_GAIN) * problem.loss(own):
            return own
        restarted.append(joint)
        return tried

    if not donors:
        return values, []
    with bench.only_at([k for k in free if k in joints and k not in donors]):
        return bench.each_joint(values, restart), sorted(restarted)
