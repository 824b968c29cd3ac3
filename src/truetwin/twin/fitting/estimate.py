"""Estimate a twin's mechanisms from the episodes on a bench."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from truetwin.core.progress import Progress, portion
from truetwin.twin.engines.kernel.layout import Site
from truetwin.twin.firmware import firmware_of
from truetwin.twin.fitting.controller import plain_arm
from truetwin.twin.fitting.discover import Discovery, arm_sites, discover, with_contacts
from truetwin.twin.fitting.groups import regrouped, with_groups
from truetwin.twin.fitting.joint_fit import extend
from truetwin.twin.fitting.known_servos import with_firmware
from truetwin.twin.fitting.native import native_values
from truetwin.twin.fitting.news import unsettled_joints
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.problem import Problem, Values
from truetwin.twin.fitting.together import polish
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.mechanisms import library


@dataclass(frozen=True)
class Estimate:
    """The complete twin's values, and those refitted for exports."""

    full: Values
    native: Values
    gains: Mapping[Site, float] = field(default_factory=dict)  # of what the search found


def first_estimate(
    bench: PreparedEpisodes, seed: int, search: bool, progress: Progress
) -> Estimate:
    """Fit a plain servo to each joint, and offer it the standard mechanisms all at once.

    One at a time they would mislead: the friction terms, above all, only pay off together.
    """
    progress("Looking for a first guess", 0.0)
    plain = bench.share_gains(plain_arm(bench, seed))
    usual = [m for m in bench.mechanisms if m.is_local() and m.standard and not m.only_when_reached]
    start = with_contacts(bench, plain) if search else plain
    full = _with_all(bench, start, usual, portion(progress, 0.5, 0.8))
    native = {site: own for site, own in plain.items() if site.mechanism.native}
    if firmware := firmware_of(bench.robot):
        progress("Trying the servos' firmware", 0.8)
        known = with_firmware(bench, firmware, full)
        if bench.priors:
            return Estimate(known.values, native, known.gains if search else {})
    return Estimate(with_groups(bench, full), native)


def with_news(
    bench: PreparedEpisodes, earlier: Estimate, known: Collection[int]
) -> tuple[Estimate, list[int]]:
    """Group the episodes that are not `known`, and return the joints of which they show more."""
    full = bench.share_gains(earlier.full)
    if known:
        full = regrouped(bench, full, known)
    return replace(earlier, full=full), unsettled_joints(bench, full, known)


def improve(
    bench: PreparedEpisodes,
    earlier: Estimate,
    unsettled: Collection[int],
    search: bool,
    progress: Progress,
) -> Estimate:
    """Search for mechanisms, or else fit the standard set; then refit what exports can hold.

    Only the `unsettled` joints may change their mechanisms.
    """
    start = bench.share_gains(earlier.full)
    standard = [m for m in bench.mechanisms if m.is_local() and m.standard]
    gains: Mapping[Site, float] = {}
    if search:
        found = Discovery(start, dict(earlier.gains))
        found = discover(bench, found, unsettled, portion(progress, 0.0, 0.8))
        full, gains = found.model, found.gains
    elif not unsettled:
        full = start
    else:
        own = [m for m in bench.mechanisms if m.name not in library()]
        given = {
            s: bench.whole_arm.neutral(s)
            for s in arm_sites(bench, [m for m in own if not m.is_local()])
        }
        mechanisms = [*standard, *(mechanism for mechanism in own if mechanism.is_local())]
        # A user's mechanism may have no value at which it does nothing, so each joint must want it.
        on_trial = [mechanism.name for mechanism in own]
        full = _with_all(bench, given | start, mechanisms, portion(progress, 0.0, 0.7), on_trial)
    progress("Fitting the joints together", 0.8)
    if len(unsettled) > len(bench.joints) / 2:
        full = with_groups(bench, full)
    full = bench.each_joint(full, partial(_on_all_pieces, unsettled), most_steps=math.inf)
    # With much motion, the joints' own fits are hard to better, unless something ties them.
    tied = any(not (site.mechanism.is_local() or site.mechanism.touches()) for site in full)
    if unsettled and (tied or bench.is_short):
        full = polish(bench.whole_arm, full)

    progress("Refitting for exports", 0.9)
    with bench.only_at(unsettled):
        return Estimate(full, native_values(bench, full, earlier.native), gains)


def _on_all_pieces(unsettled: Collection[int], problem: Problem, values: Values) -> Values:
    """Descend a little further. All else saw a sample, and the motion of an earlier fit."""
    # A speed limit was vetted, and so was the scale of a settled joint.
    held, iterations = ["speed_limit"], 3
    if problem.joints[0] not in unsettled:
        held, iterations = [*held, "servo"], 1
    free = [site for site in values if site.mechanism.name not in held]
    return problem.with_noise_of(values).refine(values, iterations, free)


def _with_all(
    bench: PreparedEpisodes,
    values: Values,
    mechanisms: Sequence[AnyMechanism],
    progress: Progress,
    on_trial: Collection[str] = (),
) -> Values:
    progress("Fitting each joint", 0.0)
    return bench.each_joint(
        values,
        lambda problem, own: extend(problem, own, mechanisms, on_trial),
        lambda share: progress("Fitting each joint", share),
    )
