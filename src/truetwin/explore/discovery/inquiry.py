"""Find laws in recordings alone, test them on what they were not fitted to, and advise."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from truetwin.core.arrays import Floats
from truetwin.core.inference.information import disagreement, information
from truetwin.core.progress import Progress
from truetwin.explore.discovery.confirmation import GLANCE
from truetwin.explore.discovery.language.laws import Theory, without
from truetwin.explore.discovery.language.source import Source
from truetwin.explore.discovery.revision import Revision
from truetwin.explore.discovery.standing import (
    TOLERANCE,
    Standing,
    fault_of,
    standing_of,
    worst_error,
)
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import vocabulary_of
from truetwin.explore.lab.scene import POSITION
from truetwin.explore.lab.simulator import Simulator
from truetwin.explore.lab.trace import Trace
from truetwin.explore.workbench import Workbench

_FOLDS, _DRAWS, _ADVICE, _VARIED = 4, 3, 3, 2
_UNLIKELY = 3.0  # nats: odds of 1 to 20


@dataclass(frozen=True)
class Findings:
    """`held_out` has each recording's worst error, by numbers that were fitted without it."""

    source: Source
    standing: Standing
    held_out: dict[str, float]
    rivals: list[str]
    advice: list[str]


def inquire(bench: Workbench, progress: Progress) -> Findings:
    """Leave the workbench with the model loaded and fitted."""
    traces, kinds = bench.recordings, vocabulary_of(bench.recordings)
    progress("Seeking laws", 0.0)
    revision = Revision(trial := Trial(traces, kinds, bench.replayer), [None] * len(traces), False)
    source = Source(revision.revised(()))
    progress("Fitting them", 0.6)
    bench.load(source.model())
    if names := bench.believed.names:
        bench.fit(quiet=True, near={name: source.values()[name] for name in names})
    theory, trial = source.having(bench.believed.values), Trial(traces, kinds, bench.replayer)
    trial.settle(theory)
    if fault := fault_of(trial, theory):
        places = [f"Look at what happened here: {own}." for own in bench.residuals()[:_ADVICE]]
        simpler = "Record one thing at a time, from rest, with a column for all that you switch."
        return Findings(source, standing_of(fault, ()), {}, [], [*places, simpler])
    progress("Testing them", 0.8)
    held_out = dict(_held_out(trial, theory)) if len(traces) > 1 else {}
    doubts = [
        f"fitted without {k}, they miss it by {own:.1f} times its noise"
        for k, own in held_out.items()
        if own > TOLERANCE
    ]
    advice = []
    for number, law in enumerate(theory, 1):
        shown = [
            own.name
            for k, own in enumerate(traces)
            if worst_error(trial, without(theory, law), k)[0] > TOLERANCE
        ]
        if len(shown) < 2:
            doubts.append(f"only one recording shows law {number}")
            advice.append(f"Another like {(shown or [traces[0].name])[0]}, to test law {number}.")
    known = source.sentences()
    fitted = (trial.fitted(own, GLANCE) for own in revision.rivals)
    likely = [own for own in fitted if trial.cost(own) < trial.cost(theory) + _UNLIKELY]
    rivals = [
        " ".join(s for s in Source(own).sentences() if s not in known) or "One law fewer."
        for own in likely
    ]
    ranked = sorted(_variations(bench, likely), key=lambda own: (-len(own[2]), -own[1]))
    parted = set[int]()
    for words, nats, parts in ranked:
        if (new := sorted(set(parts) - parted)) or (
            nats > 1 and len(advice) < _ADVICE and not parted
        ):
            numbers = ", ".join(str(own + 1) for own in new)
            aim = f"rule rival {numbers} in or out" if new else "narrow the intervals"
            advice.append(f"{words}, to {aim}.")
            parted |= set(new) or {-1}
    doubts += ["other laws fit as well"] * bool(parted - {-1})
    return Findings(source, standing_of("", doubts), held_out, rivals, advice)


def _held_out(trial: Trial, theory: Theory) -> Iterator[tuple[str, float]]:
    """A number that no other recording shows stays as it is."""
    for fold in range(min(len(trial.traces), _FOLDS)):
        others = [own for k, own in enumerate(trial.traces) if k % _FOLDS != fold]
        fitted = Trial(others, trial.kinds, trial.replayer).fitted(theory, 2)
        for k in trial.episodes[fold::_FOLDS]:
            yield trial.traces[k].name, worst_error(trial, fitted, k)[0]


def _variations(
    bench: Workbench, rivals: Sequence[Theory]
) -> Iterator[tuple[str, float, list[int]]]:
    """Yield recordings that could be made, with the nats of each and the rivals that it parts."""
    assert bench.model
    rng, physics, fit = (
        np.random.default_rng(bench.replayer.seed),
        bench.model.physics,
        bench.believed,
    )
    models = [(physics, fit.values), *((physics, fit.draw(rng)) for _ in range(_DRAWS))]
    models += [(own.model(all_unknown=True).physics, own.values()) for own in map(Source, rivals)]
    for trace in bench.recordings[:_VARIED]:
        for words, place, dof, shift, speed in _changes(trace):

            def run(physics: type[Simulator], values: Mapping[str, float]) -> Floats:
                sim = bench.replayer.start(physics, values, trace, None)  # noqa: B023
                qpos, qvel = sim.engine.data.qpos, sim.engine.data.qvel
                qpos[place], qvel[dof] = qpos[place] + shift, qvel[dof] + speed  # noqa: B023
                sim.engine.put(qpos, qvel)
                return sim.scene.observe(np.array([*bench.replayer.follow(sim, trace)]))  # noqa: B023

            runs, scene = np.array([run(*own) for own in models]), trace.scene
            gaps = np.nan_to_num(
                scene.difference(runs, runs[0]) / np.where(scene.noise, scene.noise, np.inf)
            )
            gaps *= np.isfinite(trace.observed)
            apart = np.sqrt((gaps**2).mean(axis=1)).max(axis=1)
            nats = information(disagreement(gaps[: _DRAWS + 1].reshape(_DRAWS + 1, -1).T))
            least = TOLERANCE + 2 * apart[: _DRAWS + 1].max()
            yield (
                f"One like {trace.name}, but with {words}",
                float(nats),
                np.flatnonzero(apart[_DRAWS + 1 :] > least).tolist(),
            )


def _changes(trace: Trace) -> Iterator[tuple[str, int, int, float, float]]:
    """Yield other starts for the thing that moves most: elsewhere, or faster."""
    scene, observed = trace.scene, trace.observed
    axes = {
        f"{name}.{axis}": (place + k, dof + k)
        for name, (place, dof) in scene.free.items()
        for k, axis in enumerate(POSITION[:2])
    } | scene.joints
    series = {own: trace[own][np.isfinite(observed[:, scene.index(own)])] for own in axes}
    spans = {own: float(np.ptp(values)) if len(values) else 0.0 for own, values in series.items()}
    most = max(spans, key=spans.__getitem__)
    shift, speed = (
        float(f"{own:.1g}") for own in (spans[most] / 3, 3 * spans[most] / trace.times_s[-1])
    )
    for column in (
        own for own in axes if own.rpartition(".")[0] == most.rpartition(".")[0] and shift
    ):
        unit = scene.unit(column)
        yield f"{column} {shift:g} {unit} greater at the start", *axes[column], shift, 0.0
        yield f"{column} changing {speed:g} {unit}/s faster at the start", *axes[column], 0.0, speed
