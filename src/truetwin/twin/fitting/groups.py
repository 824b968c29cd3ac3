"""Find the episodes that were recorded with other servo settings than the rest."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from truetwin.core.arrays import Bools, Floats, Ints
from truetwin.twin.firmware import FACTORY_ACCELERATION_RAD_S2, STS3215
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values, own_values
from truetwin.twin.tuning import NO_PROFILE, OWN, Tuning, tuned_values

_MOST_GROUPS, _MOST_ROUNDS = 3, 4
_ACCELERATIONS = (NO_PROFILE, STS3215.acceleration_rad_s2, FACTORY_ACCELERATION_RAD_S2)
_FIRST_TRIES = (
    *(Tuning(acceleration_rad_s2=own) for own in _ACCELERATIONS),
    *(Tuning(gain_factor=own) for own in (0.5, 0.75, 1.35, 2.0)),
    *(Tuning(extra_delay_s=own) for own in (-0.07, -0.033, -0.015, 0.015, 0.033, 0.07)),
)
_FACTORS = (0.7, 0.85, 0.95, 1.0, 1.05, 1.18, 1.4)
_SHIFTS_S = (-0.02, -0.009, -0.003, 0.0, 0.003, 0.009, 0.02)
# The shares of their loss that a group must remove:
_OF_ALL, _OF_MEMBERS, _OF_A_JOINT = 0.04, 0.15, 0.05
_FEWEST_JOINTS = 3
_USUAL_CAUSE = 2.0  # An STS3215 forgets its acceleration when it is switched off.
_ANOTHER_SETTING = 0.1  # of the members' loss, for each setting that differs
_TELLING = 0.03  # of an episode's loss; with less between two groups it stays in the first
_PREFERRED = 0.2  # of the motion


class _Judge:
    """The loss of some tunings on each episode. Values and the size of usual errors are fixed."""

    def __init__(self, bench: PreparedEpisodes, values: Values) -> None:
        self._episodes = len(bench.tunings)
        self._joints = [
            (problem.with_noise_of(own), own)
            for problem in bench.single_joints(values)
            for own in [own_values(values, problem.joints[0])]
        ]
        # A joint that still lacks a mechanism must not drown out the others.
        totals = np.array([problem.loss(own) for problem, own in self._joints]) + 1e-12
        self._weights = np.minimum(np.median(totals[bench.moving or slice(None)]) / totals, 1.0)

    def losses(self, tunings: Sequence[Tuning], among: Bools | None = None) -> Floats:
        """Return (joints, episodes, tunings), with zeros for episodes that are not `among`."""
        table = np.zeros((len(self._joints), self._episodes, len(tunings)))
        for row, (problem, own) in zip(table, self._joints, strict=True):
            pieces = [p for p in problem.pieces if among is None or among[p.episode]]
            if pieces:
                losses = problem.losses_when_tuned(own, tunings, pieces)
                np.add.at(row, [piece.episode for piece in pieces], losses)
        return np.asarray(table * self._weights[:, None, None])


def with_groups(bench: PreparedEpisodes, values: Values) -> Values:
    """Group the episodes and refit in turn. Values that were fitted to a mix hide a part of it."""
    for _ in range(_MOST_ROUNDS):
        before, values = bench.tunings, regrouped(bench, values)
        if set(bench.tunings) == set(before):
            break
        values = bench.each_joint(values, _on_the_default)
    return values


def _on_the_default(problem: Problem, values: Values) -> Values:
    """Refit without the other groups, whose settings are still rough and would hold it back."""
    own = problem.in_own_group().with_noise_of(values)
    return own.refine(values, 15 if problem.counts is None else 5)


def regrouped(bench: PreparedEpisodes, values: Values, known: Collection[int] = ()) -> Values:
    """Put each of the bench's episodes into its group, and return the default group's values.

    The default is the largest. Where the servos are known, it is the one with LeRobot's settings
    unless that is rare. The `known` episodes stay where they are, unless a new group turns up.
    """
    if len(bench.tunings) < 2:
        return values
    judge = _Judge(bench, values)
    groups = list(dict.fromkeys([OWN, *bench.tunings]))
    tries = [
        t for t in _FIRST_TRIES if t.acceleration_rad_s2 is None or not bench.robot.slides.all()
    ]
    new = ~np.isin(np.arange(len(bench.tunings)), list(known))
    table, before = judge.losses([*groups, *tries], new), len(groups)
    losses, tried = table[..., : len(groups)], table[..., len(groups) :]
    while len(groups) < _MOST_GROUPS:
        best = np.take_along_axis(losses, _choice(losses)[None, :, None], axis=-1)
        promise = np.maximum((best - tried).sum(axis=0), 0).sum(axis=0)
        promise[0] *= _USUAL_CAUSE if bench.priors else 1
        lead = int(promise.argmax())
        if not _is_a_group(best[..., 0], tried[..., lead], len(bench.moving), len(groups)):
            break
        groups.append(tries[lead])
        losses = np.concatenate([losses, tried[..., [lead]]], axis=-1)
    if known and len(groups) == before:
        choices = zip(bench.tunings, _choice(losses), new, strict=True)
        bench.tune([groups[k] if is_new else own for own, k, is_new in choices])
        return values
    if len(groups) > 1:
        chosen = _choice(losses)
        groups = [OWN, *(_adjusted(judge, g, chosen == k) for k, g in enumerate(groups) if k)]
        groups = list(dict.fromkeys(groups))
        losses = _without_idle(judge.losses(groups))
    chosen = _choice(losses)
    seconds = np.bincount(chosen, bench.durations_s, len(groups))
    default = 0 if bench.priors and seconds[0] > _PREFERRED * seconds.sum() else seconds.argmax()
    bench.tune([_seen_from(groups[default], groups[k], values) for k in chosen])
    return tuned_values(values, groups[default])


def _choice(losses: Floats) -> Ints:
    """Return each episode's best group, from (joints, episodes, groups)."""
    totals = losses.sum(axis=0)
    totals[:, 0] *= 1 - _TELLING
    return np.asarray(totals.argmin(axis=1))


def _is_a_group(present: Floats, other: Floats, joints: int, groups: int) -> bool:
    """Judge a tuning by its losses and the present ones, both (joints, episodes).

    A setting shows at several of the `joints` that move, and none gainsays it. A load or a worn
    gear shows at one or two.
    """
    gains = present - other
    members = gains.sum(axis=0) > _TELLING * present.sum(axis=0)
    gain = gains[:, members].sum()
    if gain <= max(groups * _OF_ALL * present.sum(), _OF_MEMBERS * present[:, members].sum()):
        return False
    shares = gains[:, members].sum(axis=1) / (present[:, members].sum(axis=1) + 1e-12)
    agree = np.sum(shares > _OF_A_JOINT) >= min(_FEWEST_JOINTS, joints)
    return bool(agree and shares.min() > -2 * _OF_A_JOINT)


def _adjusted(judge: _Judge, tuning: Tuning, members: Bools) -> Tuning:
    """Fit the gain and the delay to a group's episodes. Each that differs must gain clearly."""
    factors = {1.0, *(round(tuning.gain_factor * own, 2) for own in _FACTORS)}
    delays_s = {0.0, *(round(tuning.extra_delay_s + own, 3) for own in _SHIFTS_S)}
    tried = [
        replace(tuning, gain_factor=factor, extra_delay_s=delay_s)
        for factor, delay_s in itertools.product(sorted(factors), sorted(delays_s))
    ]
    changes = np.array([(own.gain_factor != 1) + (own.extra_delay_s != 0) for own in tried])
    losses = judge.losses(tried, members).sum(axis=(0, 1))
    return tried[int(np.argmin(losses * (1 + _ANOTHER_SETTING) ** changes))]


def _without_idle(losses: Floats) -> Floats:
    """Bar the groups that no longer gain, now that the values fit better."""
    for k in range(losses.shape[-1] - 1, 0, -1):
        others = np.delete(losses, k, axis=-1).sum(axis=0).min(axis=1)
        gain = np.maximum(others - losses[..., k].sum(axis=0), 0).sum()
        if gain < _OF_ALL / 4 * others.sum():
            losses[..., k] = np.inf
    return losses


def _seen_from(default: Tuning, other: Tuning, values: Values) -> Tuning:
    """Return how one tuning differs from another. Both are relative to `values`."""
    acceleration = other.acceleration_rad_s2
    if acceleration == default.acceleration_rad_s2:
        acceleration = None
    elif acceleration is None:
        limits = [v["acceleration"] for s, v in values.items() if "acceleration" in v]
        acceleration = float(np.median(limits or NO_PROFILE))
    factor = other.gain_factor / default.gain_factor
    return Tuning(factor, other.extra_delay_s - default.extra_delay_s, acceleration)
