"""Refit a twin with only what plain simulators can express."""

import math
from dataclasses import replace

from truetwin.core.inference.parameter import Parameter
from truetwin.twin.fitting.joint_fit import extend, site
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values, own_values

_GAIN, _DAMPING, _ARMATURE = site("servo"), site("damping"), site("armature")
_PROFILE, _QUADRATIC = site("acceleration_limit"), site("quadratic_damping")
_INTEGRAL, _OFFSET = site("integral_action"), site("zero_offset")
_UNPRIMED = Parameter("1", 0.0, 1e-6, 1e-6)  # MuJoCo's integral starts at zero.
_LENIENCE = 4.0  # times the errors that a twin's fit takes as ordinary


def native_values(bench: PreparedEpisodes, full: Values, earlier: Values) -> Values:
    """Return the values for exports, from the `earlier` ones. They keep the twin's stops."""
    start = {s: own for s, own in earlier.items() if s.mechanism.standard}
    start |= {s: own for s, own in full.items() if s.mechanism.native and not s.mechanism.standard}
    surface = {s: own for s, own in full.items() if s.mechanism.touches()}
    # An export may use any standard term to make up for what it lacks.
    exportable = [m for m in bench.mechanisms if m.is_local() and m.standard and m.native]

    def fit(problem: Problem, own: Values) -> Values:
        twins = own_values(full, problem.joints[0])
        problem = problem.in_own_group()
        own = {s: values for s, values in own.items() if s != _INTEGRAL}
        if _PROFILE in twins:
            own |= {s: twins[s] for s in (_GAIN, _DAMPING, _ARMATURE)}
            own[_QUADRATIC] = {"coefficient": _profile_as_damping(twins)}
        # An offset easily stands in for sag or friction here, and then fails in other poses.
        offered = [*exportable, *[_INTEGRAL.mechanism] * (_INTEGRAL in twins)]
        own = extend(problem, own, offered, ["zero_offset", "integral_action"])
        if _INTEGRAL in own and _OFFSET in own:
            del own[_OFFSET]  # A <pid> would work it off.
        return own

    with bench.expecting({k: _priors(own_values(full, k)) for k in bench.joints}):
        fitted = bench.each_joint(start | surface, fit)
        fitted = bench.each_joint(fitted, _on_all_pieces, most_steps=math.inf)
    return {s: own for s, own in fitted.items() if s not in surface}


def _on_all_pieces(problem: Problem, values: Values) -> Values:
    """Descend further. An export's large errors are what it lacks, and not outliers to ignore."""
    problem = problem.in_own_group().with_noise_of(values)
    return replace(problem, noise=_LENIENCE * problem.noise).refine(values, 8)


def _profile_as_damping(twins: Values) -> float:
    return twins[_GAIN]["gain"] / (2 * twins[_PROFILE]["acceleration"])


def _priors(twins: Values) -> dict[tuple[str, str], Parameter]:
    """Keep a joint with a profile close to the twin in what only fast motion would show."""
    priors = {("integral_action", "primed"): _UNPRIMED}
    if _PROFILE in twins:
        for own, key, usual, factor in (
            (_GAIN, "gain", twins[_GAIN]["gain"], 1.3),
            (_ARMATURE, "inertia", twins[_ARMATURE]["inertia"], 3.0),
            (_QUADRATIC, "coefficient", _profile_as_damping(twins), 1.4),
        ):
            unit = own.mechanism.parameters()[key].unit
            priors[own.mechanism.name, key] = Parameter(unit, usual / factor, usual * factor, usual)
    return priors
