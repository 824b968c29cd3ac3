"""What a fit does not know: its parameters' spread, its bands, and what it cannot explain."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.belief import covariance_at, narrowed
from truetwin.core.inference.parameter import Parameter
from truetwin.core.inference.quantile import covering, fit_quantile
from truetwin.logs.recording import Episode
from truetwin.twin.bands import LEVEL, SIGNS
from truetwin.twin.effect import Effect
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.fitting.play import BACKLASH, plausible_play
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem
from truetwin.twin.fitting.stalls import near_in_time, stalls
from truetwin.twin.mechanism import NearLandmark
from truetwin.twin.scores import Stretch
from truetwin.twin.twin import Twin
from truetwin.twin.uncertainty import Uncertainty
from truetwin.twin.units import scales_with_gain
from truetwin.twin.unmodelled import miss_of

_BELIEF_SAMPLES = 1.7  # times the steps of a single joint's sample
_BAND_SAMPLES = 15_000
_RESOLUTION = 5e-4  # of the travel: a stop or play is read through one encoder step, however often
_LEAST_RELATIVE_SD = 0.015
_OF_A_MASS_CORRECTION, _UNLOADED_SD = 0.25, 0.45
_FAR_OUTSIDE = 4.0  # half-widths of the band
_NOTICEABLE = 0.01  # of the travel
_LASTING_S, _SAME_EVENT_S = 0.15, 1.0
_MOST_STRETCHES = 30
_SDS_AN_INTERVAL = 3.92  # from end to end, at 95%


def parameter_spread(
    twin: Twin, bench: PreparedEpisodes, earlier: Twin, known: Collection[int]
) -> Uncertainty:
    """Return the twin's uncertainty, with bands of no width yet, and no miss.

    What the `known` episodes say is taken from the `earlier` twin, if that has its parameters.
    """
    problem = bench.whole_arm
    effects = [effect for effect in twin.effects if effect.is_measured]
    values = {effect.site(twin.robot): dict(effect.values) for effect in effects}
    keys = [(effect, key) for effect in effects for key in effect.values]
    priors = {e.label(key): problem.ranges(e.site(twin.robot), e.values)[key] for e, key in keys}
    before = _covariance_before(earlier, priors) if known else None
    told = (
        problem
        if before is None
        else problem.only([p for p in problem.pieces if p.episode not in known])
    )
    weighed = {e.site(twin.robot): dict(e.values) for e in twin.effects if e.name == "link_mass"}
    told = told.sample(_BELIEF_SAMPLES * bench.sample_steps).with_noise_of(values | weighed)
    variation = told.vary(values | weighed, values)
    space, point = variation.space, variation.start
    objective = variation.objective
    covariance = (
        covariance_at(objective, point) if before is None else narrowed(before, objective, point)
    )
    best = space.values(point)
    floors = np.array(
        [np.hypot(_least_doubt(twin, problem, *k), _scale_doubt(twin, problem, *k)) for k in keys]
    )
    floor_sd = np.minimum(space.coordinates(best + floors) - point, space.prior_sd)
    for joint, widths in plausible_play(bench, values).items():
        k = variation.free.index((Site(BACKLASH.mechanism, joint), "width"))
        low, high = space.coordinates(np.outer(widths, np.ones(len(space))))[:, k]
        floor_sd[k] = np.hypot(floor_sd[k], (high - low) / _SDS_AN_INTERVAL)
    moved = np.ptp(np.vstack([piece.position for piece in problem.pieces]), axis=0)
    still = moved < _NOTICEABLE * np.array([size.travel for size in problem.sizes])
    guessed = [e.joint is not None and still[twin.joint_names.index(e.joint)] for e, _ in keys]
    floor_sd = np.where(guessed, space.prior_sd, floor_sd)
    return Uncertainty(
        priors,
        covariance,
        floor_sd,
        np.zeros((len(twin.joint_names), len(SIGNS))),
        np.zeros(len(twin.joint_names)),
    )


def _covariance_before(earlier: Twin, priors: Mapping[str, Parameter]) -> Floats | None:
    """Return an earlier twin's covariance in the order of these priors, if it has them all."""
    if not earlier.uncertainty or not priors.keys() <= earlier.uncertainty.priors.keys():
        return None
    order = [list(earlier.uncertainty.priors).index(name) for name in priors]
    return earlier.uncertainty.covariance[np.ix_(order, order)]


def _least_doubt(twin: Twin, problem: Problem, effect: Effect, key: str) -> float:
    """Return the standard deviation that no amount of data removes.

    A twin moves in whole time steps and a real arm does not. That blurs its timing by a fraction
    of a step, its inertia by the damping over that time, and any other size by a percent or two.
    """
    blur_s = twin.step_s / 4
    if effect.name in ("delay", "lag"):
        return blur_s
    if effect.name == "armature":
        return blur_s * twin.parameters[f"{effect.joint}.damping.coefficient"]
    if effect.name in ("lower_stop", "upper_stop", "backlash") and effect.joint:
        return _RESOLUTION * problem.sizes[twin.joint_names.index(effect.joint)].travel
    is_position = isinstance(effect.mechanism.parameters()[key], NearLandmark)
    return 0.0 if is_position else _LEAST_RELATIVE_SD * abs(effect.values[key])


def _scale_doubt(twin: Twin, problem: Problem, effect: Effect, key: str) -> float:
    """Return how far a torque-like value may be off together with all others of its joint.

    Their common scale rests on the model's masses. A corrected mass shows that those are wrong,
    and at a joint that gravity does not load, the least flaw in the model sets the scale.
    """
    if effect.joint is None or not scales_with_gain(effect.mechanism.parameters()[key].unit):
        return 0.0
    moving_kg = max(twin.robot.moving_mass_kg, 1e-9)
    corrections = [
        abs(e.values["change"]) for e in twin.effects if e.name == "link_mass" and e.is_measured
    ]
    corrections += [e.values["mass"] / moving_kg for e in twin.effects if e.name == "payload"]
    unloaded = problem.sizes[twin.joint_names.index(effect.joint)].gain is not None
    share = max(_OF_A_MASS_CORRECTION * sum(corrections), _UNLOADED_SD * unloaded)
    return share * abs(effect.values[key])


def with_bands(
    twin: Twin,
    episodes: Sequence[Episode],
    optimism: float,
    travel: Floats,
    earlier: Twin,
    known: Collection[int],
) -> Twin:
    """Fit the bands and the miss to the twin's errors, and list stretches far outside the bands.

    `optimism` is how much larger errors are on motion that was not fitted. For the `known`
    episodes, the `earlier` twin's results stand, and count by their share of the frames.
    """
    assert twin.uncertainty is not None
    known = known if earlier.uncertainty else ()
    frames = np.array([len(episode.time_s) for episode in episodes])
    old_share = frames[list(known)].sum() / frames.sum()
    episodes = [episode for k, episode in enumerate(episodes) if k not in known]
    predictions = twin.predict(episodes)
    signs = twin.difficulty(episodes)
    errors = [np.abs(p - e.position) for p, e in zip(predictions, episodes, strict=True)]
    held = stalls(episodes, twin.robot)
    rows = slice(None, None, max(sum(map(len, errors)) // _BAND_SAMPLES, 1))
    sizes, sample = (np.vstack([own[rows] for own in table]) for table in (errors, signs))
    alike = ~twin.robot.slides & ~np.vstack(held).any(axis=0)
    weights = optimism * band_weights(sample, sizes, alike)

    # No error can show what happens at speeds never seen. There, each lag is doubted by half,
    # unless the firmware says what it is.
    vouched = {effect.joint for effect in twin.effects if effect.name == "derivative_action"}
    weights[:, SIGNS.index("unseen_speed")] = [
        lag_s(twin, name) * (0.1 if name in vouched else 0.5) for name in twin.joint_names
    ]

    miss = optimism * miss_of(np.vstack(errors), np.vstack(held))
    if known and earlier.uncertainty:
        weights += old_share * (earlier.uncertainty.band_weights - weights)
        miss += old_share * (earlier.uncertainty.miss - miss)

    stretches = []
    for episode, error, own, stalled in zip(episodes, errors, signs, held, strict=True):
        ordinary = np.maximum(_FAR_OUTSIDE * np.sum(own * weights, axis=-1), _NOTICEABLE * travel)
        stretches += _stretches(twin, episode, error, (error > ordinary) & ~stalled, travel)
    stretches.sort(key=lambda pair: -pair[0])
    unexplained = (*(stretch for _, stretch in stretches), *(earlier.unexplained if known else ()))
    return replace(
        twin,
        uncertainty=replace(twin.uncertainty, band_weights=weights, miss=miss),
        unexplained=unexplained[:_MOST_STRETCHES],
    )


def lag_s(twin: Twin, joint: str) -> float:
    """Return how far a joint trails a steady motion of its commands."""
    values = twin.parameters
    late_s = sum(values.get(f"{joint}.{key}", 0.0) for key in ("delay.time", "lag.time_constant"))
    late_s -= values.get(f"{joint}.derivative_action.time", 0.0)
    return late_s + values[f"{joint}.damping.coefficient"] / values[f"{joint}.servo.gain"]


def band_weights(signs: Floats, errors: Floats, alike: Bools) -> Floats:
    """Return (joints, signs). Joints that are `alike` share their weights, but for a factor.

    Each alone has too few hard frames, and would learn its own by heart.
    """
    weights = np.zeros(signs.shape[1:])
    for k in np.flatnonzero(~alike):
        weights[k] = fit_quantile(signs[:, k], errors[:, k], LEVEL)
    if alike.any():
        sizes = np.sqrt(np.quantile(errors[:, alike], LEVEL, axis=0) + 1e-9)
        pooled = errors[:, alike] / sizes * sizes.mean()
        weights[alike] = fit_quantile(
            signs[:, alike].reshape(-1, len(SIGNS)), pooled.ravel(), LEVEL
        )
    return covering(weights, signs, errors, LEVEL)


def _stretches(
    twin: Twin, episode: Episode, error: Floats, outside: Bools, travel: Floats
) -> list[tuple[float, Stretch]]:
    """Return an episode's unexplained events, each with a size to rank it by."""
    time_s, any_outside = episode.time_s - episode.time_s[0], np.asarray(outside.any(axis=1))
    joined = near_in_time(time_s, any_outside, _SAME_EVENT_S / 2, _SAME_EVENT_S / 2)
    found = []
    for first, stop in np.flatnonzero(np.diff(joined, prepend=False, append=False)).reshape(-1, 2):
        rows = first + np.flatnonzero(any_outside[first:stop])
        if len(rows) and time_s[rows[-1]] - time_s[rows[0]] >= _LASTING_S:
            excess = np.where(outside[rows], error[rows], 0.0)
            joint = int(np.argmax((excess / travel).sum(axis=0)))
            stretch = Stretch(
                episode=episode.name,
                joint=twin.joint_names[joint],
                from_s=time_s[rows[0]],
                to_s=time_s[rows[-1]],
                peak_error=excess[:, joint].max(),
            )
            found.append((float((excess / travel).sum()), stretch))
    return found
