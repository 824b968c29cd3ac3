"""Keep a theory in step with what a workbench has recorded."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from truetwin.errors import WorkbenchError
from truetwin.explore.discovery.feature_laws import revised_features
from truetwin.explore.discovery.laws import Theory, moves_things
from truetwin.explore.discovery.motion_search import revised_motion
from truetwin.explore.discovery.source import Source
from truetwin.explore.discovery.trial import Trial
from truetwin.explore.discovery.vocabulary import adapted, vocabulary_of
from truetwin.explore.workbench import Workbench

_STORED: TypeAdapter[Theory] = TypeAdapter(Theory)


class Theorist:
    """The journal holds the laws as data, so a resumed run needs no code from its folder."""

    def __init__(self, bench: Workbench, fitting: bool) -> None:
        self._bench, self._fitting = bench, fitting
        last: Mapping[str, Any] = next((e for e in bench.events[::-1] if e["event"] == "laws"), {})
        self._seen: tuple[int, int] = tuple(last.get("seen", (0, 0)))
        try:
            theory = _STORED.validate_python(last.get("laws", ()))
        except ValidationError as error:
            raise WorkbenchError(
                "The journal's laws are damaged. Pass --force to start over."
            ) from error
        traces = bench.recordings[: self._seen[0] + 1]
        self._source = Source(theory, vocabulary_of(traces))
        self._adopt(unfitted=bool(last) and bench.events[-1]["event"] in ("laws", "model"))

    def revise(self) -> None:
        """Explain what has been recorded since the last time, and fit the unknowns to all."""
        bench, since = self._bench, self._seen
        self._seen = len(bench.recordings) - 1, len(bench.recordings[-1].observations)
        kinds, theory = vocabulary_of(bench.recordings), self._source.theory
        if not bench.stale:
            theory = self._source.having(bench.believed.values)
        theory, trial = adapted(theory, kinds), Trial(bench.recordings, kinds, bench.replayer)
        for _ in range(2):  # Better motion shows better what was near what.
            footage = list(trial.footage(theory).values())
            motion = tuple(filter(moves_things, theory))
            features = revised_features(theory, footage, bench.history, kinds)
            theory = revised_motion(trial, adapted((*features, *motion), kinds), since)
            if tuple(filter(moves_things, theory)) == motion or not features:
                break
            since = self._seen
        before, self._source = self._source.sentences(), Source(theory, kinds)
        sentences = self._source.sentences()
        bench.log(
            "laws",
            laws=_STORED.dump_python(_plain(theory), mode="json"),
            seen=list(self._seen),
            sentences=sentences,
            found=[own for own in sentences if own not in before],
            dropped=[own for own in before if own not in sentences],
        )
        self._adopt(unfitted=True)

    def _adopt(self, unfitted: bool) -> None:
        self._bench.load(self._source.model())
        if unfitted and self._fitting and (values := self._source.values()):
            self._bench.fit(quiet=True, near=values)


def _plain(theory: Theory) -> Theory:
    return tuple(
        replace(
            law,
            values={k: float(v) for k, v in law.values.items()},
            known={k: float(v) for k, v in law.known.items()},
        )
        for law in theory
    )
