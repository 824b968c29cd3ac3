"""Fit a twin, and measure it on motion that it has not seen."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion, silent
from truetwin.core.workers.threads import Threads
from truetwin.errors import LogError
from truetwin.logs.recording import Episode, Recording
from truetwin.robots.robot import Robot, compile_spec
from truetwin.robots.zeros import with_zeros
from truetwin.twin.effect import Effect, to_effects
from truetwin.twin.engines.plain import position_actuators, replay_plain
from truetwin.twin.envelope import Envelope
from truetwin.twin.export.mjcf import native_spec
from truetwin.twin.fitting.costs import Cost, costs
from truetwin.twin.fitting.efforts import with_efforts
from truetwin.twin.fitting.estimate import Estimate, first_estimate, improve, with_news
from truetwin.twin.fitting.filmed import with_rig
from truetwin.twin.fitting.known_servos import as_believed
from truetwin.twin.fitting.limits import widen_limits
from truetwin.twin.fitting.notes import notes_on
from truetwin.twin.fitting.prepared import PreparedEpisodes
from truetwin.twin.fitting.residual import residuals
from truetwin.twin.fitting.split import hold_out
from truetwin.twin.fitting.start import estimate_of, fingerprint, keep_firmware, take_over
from truetwin.twin.fitting.strength import as_strong_as, within_model
from truetwin.twin.fitting.uncertainty import parameter_spread, with_bands
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.schema import FittedEpisode
from truetwin.twin.scores import HeldOutScores, score
from truetwin.twin.sightings import MOST_POSES, sightings
from truetwin.twin.tuning import OWN, groups_of
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig

_TESTED_BEFORE = "The held-out errors are those of the earlier twin, on the episodes that are new."
_NOT_ALL_KNOWN = (
    "The earlier twin only gave the first guess: these logs lack some of its episodes, or it does"
    " not list them. What only those showed may be gone."
)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A twin, and the predictions behind its validation."""

    twin: Twin
    validation: HeldOutScores
    held_out: Sequence[Episode]
    before: Sequence[Floats]  # one (frames, joints) for each held-out episode
    after: Sequence[Floats]
    costs: Sequence[Cost] = ()


def calibrate(
    robot: Robot,
    recording: Recording,
    *,
    start: Twin | None = None,
    rig: Rig | None = None,
    search: bool = True,
    extra: Sequence[AnyMechanism] = (),
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Fit on most episodes and test on the others; then refine on all of them.

    Zeros that the `rig` has from video are taken as they are, and none is looked for in the sag.
    With a twin to `start` from, only episodes that it has not seen are tested on.
    """
    stock, zeros = robot, np.array(list(rig.zeros_rad.values()) if rig else [0.0])
    robot, settled = with_zeros(stock, zeros), ["zero_angle"] * bool(zeros.any())
    episodes = recording.episodes
    known = _known_to(start, recording) if start else []
    with Threads(workers) as threads:
        fitter = _Fitter(robot, recording, threads, extra, settled, search)
        limits, notes = widen_limits(robot, episodes, recording.channels)
        bench = PreparedEpisodes(robot, limits, episodes, threads, extra, settled)
        fit, unsettled = None, list(bench.joints)
        if start:
            take_over(bench, start, episodes)
            fit = estimate_of(start, settled)
        if start and fit and known:
            fit, unsettled = with_news(bench, fit, known)
        if start and len(unsettled) <= len(bench.joints) / 2:
            # It has little to learn from the new episodes, and so all of them are its test.
            new = [episode for k, episode in enumerate(episodes) if k not in known]
            trial, earlier = _validate(start, new, workers), start
            notes.append(_TESTED_BEFORE)
        else:
            trial, seen = fitter.trial(bench, start, known, seed, portion(progress, 0.0, 0.65))
            earlier, known = trial.twin, []
            fit, unsettled = with_news(bench, estimate_of(earlier, settled), seen)
        assert fit
        fit = improve(bench, fit, unsettled, search, portion(progress, 0.65, 0.93))
        progress("Measuring the uncertainty", 0.93)
        twin = fitter.twin(bench, fit, unsettled, earlier)
        twin, weighed = with_efforts(twin, bench, episodes)
        twin = replace(
            twin,
            envelope=_envelope(twin, episodes, earlier, known),
            groups=groups_of(bench.tunings, [episode.name for episode in episodes]),
            fitted_episodes=tuple(
                FittedEpisode(name=e.name, fingerprint=fingerprint(e)) for e in episodes
            ),
        )
        notes += weighed
        bench.expect(as_believed(bench.priors))
        twin = replace(twin, uncertainty=parameter_spread(twin, bench, earlier, known))
        ranked = costs(twin, bench.whole_arm, bench.sample_steps)
    held_out = trial.held_out
    fitted = score(twin.geometry, held_out, twin.predict(held_out, workers=workers))
    optimism = float(np.clip(trial.validation.after.arm.mae / max(fitted.arm.mae, 1e-9), 1, 3))
    travel = np.array([size.travel for size in bench.whole_arm.sizes])
    twin = with_bands(twin, episodes, optimism, travel, earlier, known)
    notes += [_NOT_ALL_KNOWN] * bool(start and not _known_to(start, recording))
    twin = replace(
        twin, validation=trial.validation, notes=(*notes, *notes_on(twin, episodes, extra))
    )
    return replace(trial, twin=with_rig(twin, stock, rig) if rig else twin, costs=ranked)


def _known_to(twin: Twin, recording: Recording) -> list[int]:
    """Return the episodes that a twin was fitted to, or none if the recording lacks any."""
    prints = [fingerprint(episode) for episode in recording.episodes]
    own = {episode.fingerprint for episode in twin.fitted_episodes}
    if own >= set(prints):
        raise LogError(
            f"The earlier twin was fitted to every episode that is used of {recording.source}, so"
            " none could test it. Add the new logs, within any --episodes, or fit without --from."
        )
    return [k for k, one in enumerate(prints) if one in own] if own <= set(prints) else []


@dataclass(frozen=True, eq=False)
class _Fitter:
    """What the fit that is tested and the final one have in common."""

    robot: Robot
    recording: Recording
    threads: Threads
    extra: Sequence[AnyMechanism]
    settled: Collection[str]
    search: bool

    def trial(
        self,
        whole: PreparedEpisodes,
        start: Twin | None,
        known: Sequence[int],
        seed: int,
        progress: Progress,
    ) -> tuple[Calibration, list[int]]:
        """Fit without some new episodes and test on them. Also return which were fitted.

        The bench of the `whole` recording takes over the firmware and the groups that were found.
        """
        episodes = self.recording.episodes
        new = tuple(episode for k, episode in enumerate(episodes) if k not in known)
        fitted, held_out = hold_out(new, seed)
        if not held_out:
            source = self.recording.source
            raise LogError(f"The episodes of {source} are too short to hold any motion out.")
        fitted = [*(episodes[k] for k in known), *fitted]
        limits, _ = widen_limits(self.robot, fitted)
        bench = PreparedEpisodes(self.robot, limits, fitted, self.threads, self.extra, self.settled)
        if start:
            take_over(bench, start, fitted)
            fit, unsettled = with_news(bench, estimate_of(start, self.settled), range(len(known)))
        else:
            fit = first_estimate(bench, seed, self.search, portion(progress, 0.0, 0.3))
            unsettled = list(bench.joints)
        fit = improve(bench, fit, unsettled, self.search, portion(progress, 0.3, 0.9))
        progress("Testing on held-out motion", 0.9)
        trial = _validate(self.twin(bench, fit, unsettled, start), held_out, self.threads.count)
        tunings = dict(zip(fitted, bench.tunings, strict=True))
        keep_firmware(whole, trial.twin)
        whole.tune([tunings.get(episode, OWN) for episode in episodes])
        return trial, [k for k, episode in enumerate(episodes) if episode in tunings]

    def twin(
        self,
        bench: PreparedEpisodes,
        fit: Estimate,
        unsettled: Collection[int],
        earlier: Twin | None = None,
    ) -> Twin:
        """Give an estimate its strength and its residuals. Settled joints keep the earlier ones."""
        robot = self.robot
        surface = {s: own for s, own in fit.full.items() if s.mechanism.touches()}
        with bench.only_at(unsettled):
            full = within_model(bench, fit.full)
            with bench.expecting({}):
                limits = full.torque_limits(len(bench.joints))
                native = as_strong_as(bench, fit.native | surface, limits).effects(robot)
            effects = full.effects(robot, fit.gains)
            if self.search:
                learned, gains = residuals(bench, full.fitted | full.assumed)
                effects += to_effects(learned, robot, gains)
        exported = tuple(effect for effect in native if not effect.mechanism.touches())
        if earlier:
            kept = {name for k, name in enumerate(robot.joint_names) if k not in unsettled}
            effects += _local(earlier.effects, kept, lambda effect: not effect.is_measured)
            if earlier.native_effects:
                exported = tuple(
                    e for e in exported if not (e.joint in kept and e.mechanism.is_local())
                )
                exported += _local(earlier.native_effects, kept, lambda effect: True)
        return Twin(robot, effects, bench.limits, self.recording.channels, exported)


def _local(
    effects: Sequence[Effect], joints: Collection[str], wanted: Callable[[Effect], bool]
) -> tuple[Effect, ...]:
    return tuple(e for e in effects if e.joint in joints and e.mechanism.is_local() and wanted(e))


def _envelope(
    twin: Twin, episodes: Sequence[Episode], earlier: Twin, known: Collection[int]
) -> Envelope:
    """Summarise the episodes. Where the `known` ones were is taken from the earlier twin."""
    seen = None
    if known and len(earlier.seen) <= MOST_POSES + 1:
        new = [episode for k, episode in enumerate(episodes) if k not in known]
        seen = np.vstack([earlier.seen, sightings(twin.geometry, new, twin.travel)])
        seen = seen if len(seen) < 2 * MOST_POSES else None
    return Envelope.of(twin.geometry, episodes, twin.travel, seen)


def _validate(twin: Twin, held_out: Sequence[Episode], workers: int | None) -> Calibration:
    robot, names, geometry = twin.robot, twin.joint_names, twin.geometry
    has_servos = position_actuators(robot.model, names) is not None
    before = [
        replay_plain(robot.model, names, e) if has_servos else e.command_at(e.time_s)
        for e in held_out
    ]
    after = twin.predict(held_out, workers=workers)
    exported = compile_spec(native_spec(twin), robot.name)
    validation = HeldOutScores(
        episodes=[episode.name for episode in held_out],
        baseline="stock model" if has_servos else "command",
        before=score(geometry, held_out, before),
        after=score(geometry, held_out, after),
        exported=score(geometry, held_out, [replay_plain(exported, names, e) for e in held_out]),
    )
    return Calibration(twin, validation, held_out, before, after)
