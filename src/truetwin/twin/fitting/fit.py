"""Fit a twin, and measure it on motion that it has not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.progress import Progress, portion, silent
from truetwin.core.workers.threads import Threads
from truetwin.errors import LogError
from truetwin.logs.recording import Episode, Recording
from truetwin.robots.robot import Robot, compile_spec
from truetwin.robots.zeros import with_zeros
from truetwin.twin.engines.plain import position_actuators, replay_plain
from truetwin.twin.envelope import Envelope
from truetwin.twin.export.mjcf import native_spec
from truetwin.twin.fitting.costs import Cost, costs
from truetwin.twin.fitting.estimate import Estimate, first_estimate, improve
from truetwin.twin.fitting.filmed import with_rig
from truetwin.twin.fitting.limits import widen_limits
from truetwin.twin.fitting.prepared import MOST_MOTION_S, PreparedEpisodes
from truetwin.twin.fitting.split import hold_out
from truetwin.twin.fitting.stalls import stalls
from truetwin.twin.fitting.strength import as_strong_as, notes_on_strength, within_model
from truetwin.twin.fitting.uncertainty import parameter_spread, with_bands
from truetwin.twin.mechanism import AnyMechanism
from truetwin.twin.scores import HeldOutScores, score
from truetwin.twin.twin import Twin
from truetwin.vision.camera import Rig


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
    rig: Rig | None = None,
    search: bool = True,
    extra: Sequence[AnyMechanism] = (),
    seed: int = 0,
    workers: int | None = None,
    progress: Progress = silent,
) -> Calibration:
    """Fit on most episodes and test on the others; then refine on all of them.

    Zeros that the `rig` has from video are taken as they are, and none is looked for in the sag.
    """
    stock, zeros = robot, np.array(list(rig.zeros_rad.values()) if rig else [0.0])
    robot, settled = with_zeros(stock, zeros), ["zero_angle"] * bool(zeros.any())
    fitted, held_out = hold_out(recording.episodes, seed)
    if not held_out:
        raise LogError(f"The episodes of {recording.source} are too short to hold any motion out.")

    def as_twin(fit: Estimate, limits: Floats) -> Twin:
        full = within_model(bench, fit.full)
        native = as_strong_as(bench, fit.native, full.torque_limits(len(limits)))
        effects, exported = full.effects(robot, fit.gains), native.effects(robot)
        return Twin(robot, effects, limits, recording.channels, exported)

    with Threads(workers) as threads:
        limits, _ = widen_limits(robot, fitted)
        bench = PreparedEpisodes(robot, limits, fitted, threads, extra, settled)
        fit = first_estimate(bench, seed, search, portion(progress, 0.0, 0.15))
        fit = improve(bench, fit, search, portion(progress, 0.15, 0.6))
        progress("Testing on held-out motion", 0.6)
        trial = _validate(as_twin(fit, limits), held_out, workers)

        limits, notes = widen_limits(robot, recording.episodes, recording.channels)
        bench = PreparedEpisodes(robot, limits, recording.episodes, threads, extra, settled)
        fit = improve(bench, fit, search, portion(progress, 0.65, 0.93))
        progress("Measuring the uncertainty", 0.93)
        twin = as_twin(fit, limits)
        twin = replace(twin, envelope=Envelope.of(twin.geometry, recording.episodes, twin.travel))
        twin = replace(twin, uncertainty=parameter_spread(twin, bench))
        ranked = costs(twin, bench.whole_arm)
    seen = score(twin.geometry, held_out, twin.predict(held_out, workers=workers))
    optimism = float(np.clip(trial.validation.after.arm.mae / max(seen.arm.mae, 1e-9), 1, 3))
    travel = np.array([size.travel for size in bench.whole_arm.sizes])
    twin = with_bands(twin, recording.episodes, optimism, travel)
    if recording.duration_s > MOST_MOTION_S:
        notes.append(f"The fit used {MOST_MOTION_S / 3600:g} hours, spread over the recording.")
    notes += notes_on_strength(robot, twin.effects)
    notes += _left_out(twin, recording.episodes, extra)
    twin = replace(twin, validation=trial.validation, notes=tuple(notes))
    return replace(trial, twin=with_rig(twin, stock, rig) if rig else twin, costs=ranked)


def _left_out(twin: Twin, episodes: Sequence[Episode], extra: Sequence[AnyMechanism]) -> list[str]:
    """Say which frames and which of the user's mechanisms the twin makes no use of."""
    counts = np.sum([own.any(axis=0) for own in stalls(episodes, twin.robot)], axis=0)
    kept = {effect.name for effect in twin.effects}
    names = {channel.joint: channel.name for channel in twin.channels}
    return [
        f"{names.get(joint, joint)} is held open, as by an object, in {count} of {len(episodes)}"
        " episodes. Ignore it if it grasps things: those frames count in its errors, but are not"
        " fitted."
        for joint, count in zip(twin.joint_names, counts, strict=True)
        if count
    ] + [
        f"Your mechanism {own.name} was tried, and is left out: it explains too little of the"
        " frames that are fitted."
        for own in extra
        if own.name not in kept
    ]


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
