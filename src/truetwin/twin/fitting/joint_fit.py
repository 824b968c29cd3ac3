"""Fit one joint, with no starting guess."""

from collections.abc import Collection, Iterable

import numpy as np
from scipy.stats import qmc

from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.first_look import rough_lag_s, rough_sag
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.fitting.speed_limits import with_sound_speed_limit
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.mechanisms import library

# What a first guess is drawn from, log-uniformly. Drawing behaviour rather than raw parameters
# wastes no draws on servos that are far too weak or too stiff for their load.
_BEHAVIOUR = {
    "armature": (1e-3, 0.1),  # of the joint's size, as `Armature` declares it
    "frequency_rad_s": (3.0, 150.0),
    "lag_s": (0.004, 0.5),  # damping over gain
    "delay_s": (0.002, 0.3),
    "stuck_error": (2e-4, 0.06),  # friction over gain, in travels
}
_GUESSES = 1024
_STARTS = 4
_SURVEY_STEPS = 20_000
_SCAN_POINTS = 32
_LIMIT_GAIN, _TRIAL_GAIN = 0.03, 0.1  # of the loss


def site(name: str) -> Site:
    """Return a built-in mechanism's place in the single kernel."""
    return Site(library()[name], 0)


def fit_servo(problem: Problem, link_inertia: float, seed: int, may_sag: bool) -> Values:
    """Find a delayed servo with dry friction: survey widely, then descend from the best few."""
    survey = problem.sample(_SURVEY_STEPS)
    low, high = np.log(list(_BEHAVIOUR.values())).T
    draws = qmc.Sobol(len(low), rng=np.random.default_rng(seed)).random(_GUESSES)
    armature, frequency, lag_s, delay_s, stuck_error = np.exp(low + draws * (high - low)).T
    size = problem.sizes[0]
    armature *= size.torque / size.travel
    gain = (link_inertia + armature) * frequency**2
    seen_lag_s = rough_lag_s(survey)
    if seen_lag_s > _BEHAVIOUR["delay_s"][1]:
        delay_s[::2] = np.maximum(seen_lag_s - lag_s - delay_s / 2, delay_s)[::2]
    guesses = {
        ("servo", "gain"): gain,
        ("damping", "coefficient"): gain * lag_s,
        ("armature", "inertia"): armature,
        ("delay", "time"): delay_s,
        ("dry_friction", "threshold"): gain * stuck_error * size.travel,
    }
    values = {site(name): survey.neutral(site(name)) for name, _ in guesses}
    values[site("delay")] = {"time": float(delay_s.max())}  # so that its range holds them all
    if may_sag and (sag := rough_sag(survey, seen_lag_s)) is not None:
        guesses |= {
            ("gravity_sag", "sine"): gain * sag[0],
            ("gravity_sag", "cosine"): gain * sag[1],
        }
        values[site("gravity_sag")] = survey.neutral(site("gravity_sag"))
    variation = survey.vary(values)
    space = variation.space
    points = space.clip(space.coordinates(np.column_stack(list(guesses.values()))))
    costs = np.concatenate([variation.objective.costs(part) for part in np.split(points, 8)])
    starts = [variation.values_at(points[k]) for k in np.argsort(costs)[:_STARTS]]
    survey = survey.with_noise_of(starts[0])
    best = min((survey.refine(start, iterations=6) for start in starts), key=survey.loss)
    return survey.with_noise_of(best).refine(best, iterations=4)


def scan(problem: Problem, values: Values, added: Site) -> Values:
    """Add a mechanism, at the best of many values across its range.

    Descent alone would never find a limit that is not yet reached, because it has no slope.
    """
    variation = problem.vary({**values, added: problem.neutral(added)}, [added])
    space = variation.space
    shares = qmc.Halton(len(space), scramble=False).random(_SCAN_POINTS)
    points = space.low + shares * (space.high - space.low)
    points[0] = variation.start  # the prior's centre, for a silent recording
    return variation.values_at(points[np.argmin(variation.objective.costs(points))])


def extend(
    problem: Problem,
    values: Values,
    mechanisms: Iterable[AnyMechanism],
    on_trial: Collection[str] = (),
) -> Values:
    """Add mechanisms and fit everything together.

    Limits, and those named in `on_trial`, join only if they clearly gain. A limit just below the
    fastest motion always gains a little, and ruins every faster one.
    """
    problem = problem.with_noise_of(values)
    absent = [Site(mechanism, 0) for mechanism in mechanisms if Site(mechanism, 0) not in values]
    trials = [s for s in absent if s.mechanism.only_when_reached or s.mechanism.name in on_trial]
    starts = [values]
    for added in (site for site in absent if site not in trials):
        starts[0] = scan(problem, starts[0], added)
    if site("load_friction") in absent:
        starts.append(_with_geared_friction(problem, starts[0]))
        starts = sorted((problem.refine(start, iterations=8) for start in starts), key=problem.loss)
    values = problem.refine(starts[0], iterations=10)
    for added in trials:
        loss, scanned = problem.loss(values), scan(problem, values, added)
        gain = _LIMIT_GAIN if added.mechanism.only_when_reached else _TRIAL_GAIN
        if problem.loss(scanned) < (1 - _LIMIT_GAIN / 10) * loss:
            tried = with_sound_speed_limit(problem, problem.refine(scanned, iterations=8))
            values = tried if problem.loss(tried) < (1 - gain) * loss else values
    return values


def _with_geared_friction(problem: Problem, values: Values) -> Values:
    """Return a second start, in which much of the friction comes from the load on the gears.

    A scan never finds it, because constant friction has already taken that part.
    """
    geared = values | {site("load_friction"): {"motor_share": 0.25, "load_share": 0.25}}
    if (sticky := site("stribeck_friction")) in values:
        geared[sticky] = problem.neutral(sticky) | {"excess": 0.3}
    return scan(problem, geared, site("dry_friction"))
