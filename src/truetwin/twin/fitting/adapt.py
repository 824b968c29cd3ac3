"""Update a twin from an episode's first frames: settings, offsets, payload and state."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Bools, Floats
from truetwin.core.inference.least_squares import minimise
from truetwin.core.inference.objective import Group, Objective
from truetwin.core.inference.parameter import Parameter, Space
from truetwin.logs.recording import Episode
from truetwin.twin.effect import to_settings
from truetwin.twin.engines.kernel.engine import KernelRun
from truetwin.twin.engines.kernel.layout import Settings, Site
from truetwin.twin.engines.timeline import Timeline
from truetwin.twin.fitting.stalls import stalls
from truetwin.twin.mechanisms import library
from truetwin.twin.tuning import likeliest, tuned
from truetwin.twin.twin import Twin

_USUAL_ERROR = 0.002  # of a joint's travel: the least assumed, since one prefix is a small sample
_CLEAR_OFFSET = 2.0  # usual errors. A smaller one is more likely the twin's own error in that pose.
_CLEAR_PAYLOAD = 0.3  # of the loss that offsets alone leave
_INDEPENDENT_S, _SHORTEST_S = 0.5, 0.8


@dataclass(frozen=True, eq=False)
class Adaptation:
    """How an episode differs from the twin, and its prediction with that taken in."""

    episode: str
    frames: int  # in the prefix
    offsets: Floats  # (joints,) zero where the prefix shows none clearly
    payload_kg: float  # beyond the twin's own
    prediction: Floats  # (all frames, joints)
    group: int = 0  # of the twin's settings


def adapt(twin: Twin, episode: Episode, share: float) -> Adaptation:
    """Fit to the prefix, and predict the rest from its last measured state."""
    frames = min(max(round(share * len(episode.time_s)), 1), len(episode.time_s) - 1)
    prefix = episode.frames(slice(frames))
    prefix = prefix.frames(prefix.has_reading)
    group = _likeliest_group(twin, prefix) if prefix.duration_s >= _SHORTEST_S else 0
    usual, twin = _usual(twin), twin.in_group(group)
    changes = (
        _changes(twin, prefix, usual)
        if prefix.duration_s >= _SHORTEST_S
        else np.zeros(len(twin.limits) + 1)
    )

    simulator, whole = twin.simulator, Timeline.of(episode, twin.step_s)
    candidate = simulator.kernel.pack(_settings(twin, changes[None]))
    prediction = simulator.kernel.rollout(candidate, simulator.prepare(whole))[:, :, 0].astype(
        float
    )
    last = int(np.flatnonzero(episode.has_reading[:frames])[-1])
    if last > 0:
        # The twin's own speed is smoother than a difference of encoder readings.
        velocity = np.diff(prediction[last - 1 : last + 1], axis=0)[0]
        first_step = int(whole.frame_step[last])
        rest = replace(
            whole,
            start=episode.position[last],
            start_velocity=velocity / (episode.time_s[last] - episode.time_s[last - 1]),
            frame_step=whole.frame_step[last:],
            frame_blend=whole.frame_blend[last:],
            first_step=first_step,
            start_s=first_step * twin.step_s,
        )
        prediction[last:] = simulator.kernel.rollout(candidate, simulator.prepare(rest))[:, :, 0]
    return Adaptation(episode.name, frames, changes[:-1], float(changes[-1]), prediction, group)


def _likeliest_group(twin: Twin, prefix: Episode) -> int:
    """Return the group that predicts the prefix best. The twin's own must be beaten clearly."""
    if not twin.groups:
        return 0
    settings = tuned(to_settings(twin.effects, twin.robot), *(own.tuning for own in twin.groups))
    (readings,) = twin.roll_out(settings, [prefix], np.array, workers=1)
    measured = np.where(stalls([prefix], twin.robot)[0], np.nan, prefix.position)
    return likeliest(readings, measured, _usual(twin))


def _usual(twin: Twin) -> Floats:
    errors = twin.validation.after.joints.values() if twin.validation else ()
    return np.asarray(np.maximum(_USUAL_ERROR * twin.travel, [own.mae for own in errors] or 0.0))


def _changes(twin: Twin, prefix: Episode, usual: Floats) -> Floats:
    """Return each joint's offset and then the payload, leaving out whatever is not clear."""
    robot, kernel = twin.robot, twin.simulator.kernel
    arm_kg = robot.moving_mass_kg
    own_kg = twin.parameters.get("arm.payload.mass", 0.0)
    priors = [Parameter("rad", -0.3 * size, 0.3 * size, 0.03 * size) for size in twin.travel]
    priors.append(Parameter("kg", -own_kg, 2 * arm_kg, 0.1 * arm_kg))

    weight = ~stalls([prefix], robot)[0] * np.median(np.diff(prefix.time_s)) / _INDEPENDENT_S
    columns = prefix.position, np.broadcast_to(3 * usual, weight.shape), 10 * weight
    observed, scale, weight = (column.astype(np.float32).ravel() for column in columns)
    run = twin.simulator.prepare(Timeline.of(prefix, twin.step_s))
    group = Group(run, observed, scale, weight, np.array([0, len(observed)]), 0)

    def fit(free: Bools) -> tuple[Floats, float]:
        def model(values: Floats) -> Callable[[KernelRun], Floats]:
            packed = kernel.pack(_settings(twin, values @ np.eye(len(free))[free]))
            return lambda run: kernel.rollout(packed, run).reshape(-1, len(values))

        objective = Objective(Space(list(itertools.compress(priors, free))), model, [group])
        point = minimise(objective, np.zeros(free.sum()), iterations=10)
        changes = objective.space.values(point) @ np.eye(len(free))[free]
        return changes, float(objective.losses(point[None]).sum())

    changes, loss = fit(np.append(np.ones(len(usual), dtype=bool), False))
    if robot.has_geometry:
        loaded, loaded_loss = fit(np.ones(len(priors), dtype=bool))
        changes = loaded if loaded_loss < (1 - _CLEAR_PAYLOAD) * loss else changes
    clear = np.abs(changes) > np.append(_CLEAR_OFFSET * usual, 0.0)
    # While a joint sticks, any offset within its friction fits as well as none.
    clear[:-1] &= np.ptp(prefix.position, axis=0) > _CLEAR_OFFSET * usual
    return fit(clear)[0] if clear.any() else np.zeros(len(priors))


def _settings(twin: Twin, changes: Floats) -> Settings:
    """Add (candidates, joints + 1) changes to the twin's own values."""
    settings = dict(to_settings(twin.effects, twin.robot))
    sites = [Site(library()["zero_offset"], joint) for joint in range(len(twin.joint_names))]
    for site, change in zip([*sites, Site(library()["payload"], None)], changes.T, strict=True):
        (key,) = site.mechanism.parameters()
        settings[site] = {key: settings.get(site, {key: 0.0})[key] + change}
    return settings
